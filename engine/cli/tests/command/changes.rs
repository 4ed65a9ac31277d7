use std::io::{BufRead, BufReader};

use seekless::{Db, KeyspaceOptions, MergeOperator, Options};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn open(sandbox: &Sandbox) -> Db {
    Db::open_with(sandbox.path("db"), Options::default().feed_retention_bytes(1 << 20)).unwrap()
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap()
}

#[test]
fn each_commit_is_one_line() {
    let sandbox = Sandbox::new();
    let db = open(&sandbox);
    let appending = KeyspaceOptions::default().merge_operator(MergeOperator::append());
    let notes = db.keyspace_with("notes", appending).unwrap();
    let mut batch = db.batch();
    batch.put(&db, "apple", [0xff]);
    batch.merge(&notes, "list", "\x1b");
    batch.delete(&db, "pear");
    batch.delete_range(&db, "a".."b");
    batch.commit().unwrap();
    db.drop_keyspace("notes").unwrap();
    let id = format!("{:016x}", db.id());
    db.close().unwrap();
    // The command's own writes keep the program's retention.
    sandbox.run("put db plum blue --ttl 1h");

    let lines: Vec<_> = sandbox.run("changes db --from 0").lines().map(parse).collect();
    let changes = json!([
        {"op": "put", "keyspace": "default", "key": "apple", "value_hex": "ff"},
        {"op": "merge", "keyspace": "notes", "key": "list", "operand": "\x1b"},
        {"op": "delete", "keyspace": "default", "key": "pear"},
        {"op": "delete_range", "keyspace": "default", "start": "a", "end": "b"},
    ]);
    assert_eq!(lines[0], json!({"position": 4, "previous": 0, "database": id, "changes": changes}));
    assert_eq!(lines[1]["changes"], json!([{"op": "drop_keyspace", "keyspace": "notes"}]));
    assert!(lines[2]["changes"][0]["expires_at_ms"].is_u64());
    assert_eq!(sandbox.run(&format!("changes db --from 6 --database {id}")), "");
}

#[test]
fn it_follows_until_it_meets_an_ingest() {
    let sandbox = Sandbox::new();
    drop(open(&sandbox));
    let mut child = sandbox.command("changes db --from 0 --follow").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for position in 1..4 {
        open(&sandbox).put("apple", "red").unwrap();
        assert_eq!(parse(&lines.next().unwrap().unwrap())["position"], position);
    }
    let mut ingest = open(&sandbox).ingest().unwrap();
    ingest.put("pear", "green").unwrap();
    ingest.commit().unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("position 4 is an ingest"));
}

#[test]
fn a_position_that_it_cannot_go_on_from_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.run("put db apple red");
    sandbox.fails("changes db --from 0", "no longer kept");
    sandbox.fails("changes db --from 2", "only at position 1");
    sandbox.fails("changes db --from 1 --database 00ff", "is now database");
    sandbox.fails("changes missing --from 0", "there is no database");
}
