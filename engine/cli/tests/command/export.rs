use std::time::Duration;

use seekless::{Db, KeyspaceOptions, MergeOperator, PrefixRule};

use crate::sandbox::Sandbox;

/// Everything that a database holds, read through the library.
fn contents(db: &Db) -> Vec<String> {
    let mut contents = Vec::new();
    for stats in db.stats().keyspaces {
        let settings = (stats.compression, stats.prefix_rule, stats.merge_operator);
        contents.push(format!("{} {settings:?}", stats.name));
        let mut cursor = db.keyspace(&stats.name).unwrap().cursor();
        while cursor.next().unwrap().is_some() {
            contents.push(format!("{:?} {:?}", cursor.current(), cursor.expires_at()));
        }
    }
    contents
}

#[test]
fn an_export_imports_with_nothing_lost() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(7));
    let db = sandbox.open("db");
    let mut batch = db.batch();
    for _ in 0..500 {
        let text: String = (0..random.usize(..6)).map(|_| random.char(..'\u{2100}')).collect();
        let bytes: Vec<u8> = (0..random.usize(..6)).map(|_| random.u8(..)).collect();
        batch.put(&db, &text, &bytes);
        batch.put_with_ttl(&db, &bytes, &text, Duration::from_secs(random.u64(3600..1 << 40)));
    }
    batch.put_with_ttl(&db, "large", vec![b'\n'; 1 << 20], Duration::MAX);
    batch.commit().unwrap();
    db.keyspace("empty \"one\"").unwrap();
    let options = KeyspaceOptions::default().merge_operator(MergeOperator::counter());
    let options = options.prefix_filter(PrefixRule::Delimited { delimiter: b'/', count: 2 });
    let hits = db.keyspace_with("hits", options.compression(false)).unwrap();
    hits.merge("/", 5i64.to_le_bytes()).unwrap();

    let stats = sandbox.json("stats db --keyspace hits");
    assert_eq!(stats["keyspaces"][0]["prefix_rule"]["delimited"]["count"], 2);
    for (line, copy) in [("export db", "copy"), ("export db --hex", "hex")] {
        sandbox.write("rows", sandbox.run(line));
        sandbox.run(&format!("import {copy} rows"));
        assert!(contents(&sandbox.open(copy)) == contents(&db), "{line}");
    }
}

#[test]
fn one_keyspace_can_move_under_another_name() {
    let sandbox = Sandbox::with_rows(1);
    sandbox.run("put db apple red -k fruit");
    let export = sandbox.command("export db -k fruit").output().unwrap().stdout;
    assert_eq!(export, b"{\"keyspace\":\"fruit\",\"key\":\"apple\",\"value\":\"red\"}\n");
    sandbox.write("rows", export);
    sandbox.run("import db rows -k food");
    assert_eq!(sandbox.run("scan db -k food"), "apple\tred\n");
    sandbox.write("rows", sandbox.run("export db"));
    sandbox.fails("import db rows -k all", "would mix keyspaces");
}
