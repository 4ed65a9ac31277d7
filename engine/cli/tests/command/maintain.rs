use seekless::{Db, Options};

use crate::sandbox::Sandbox;

#[test]
fn damage_is_found_and_salvaged() {
    let sandbox = Sandbox::with_rows(5000);
    assert!(sandbox.run("verify db").starts_with("no damage in 1 table"));
    let mut files = sandbox.files("db").into_iter();
    let (name, mut bytes) = files.find(|(name, _)| name.ends_with(".table")).unwrap();
    bytes[10_000] ^= 1;
    sandbox.write(&format!("db/{name}"), bytes);

    sandbox.fails("verify db", "is damaged at offset");
    sandbox.fails("export db", "is damaged at offset");
    assert_eq!(sandbox.json("salvage db saved")["tables_repaired"], 1);
    sandbox.run("verify saved");
    assert!((4500..5000).contains(&sandbox.run("scan saved").lines().count()));
}

#[test]
fn compact_leaves_one_run() {
    let sandbox = Sandbox::with_rows(1000);
    sandbox.run("delete db key00002");
    let runs = || sandbox.json("stats db")["keyspaces"][0]["runs"].as_array().unwrap().len();
    assert_eq!(runs(), 2);
    sandbox.run("compact db");
    assert_eq!((runs(), &sandbox.json("stats db")["table_entries"]), (1, &999.into()));
}

#[test]
fn commands_that_write_tables_keep_the_programs_filter_settings() {
    const ROWS: usize = 8000;
    let twenty_bits = Options::default().filter_bits_per_key(20.0);
    let budget_of_six_bits = twenty_bits.clone().filter_budget_bytes(ROWS * 6 / 8);
    for (options, expected) in [(twenty_bits, 19.0..21.0), (budget_of_six_bits, 3.0..6.001)] {
        let sandbox = Sandbox::new();
        let db = Db::open_with(sandbox.path("db"), options).unwrap();
        let mut batch = db.batch();
        (0..ROWS).for_each(|row| batch.put(&db, format!("key{row:05}"), "value"));
        batch.commit().unwrap();
        db.close().unwrap();
        sandbox.write("rows.jsonl", sandbox.run("export db"));
        let steps = [
            ("compact db", "db"),
            ("import db rows.jsonl", "db"),
            ("put db key00000 other", "db"),
            ("compact db", "db"),
            ("salvage db saved", "saved"),
            ("import saved rows.jsonl", "saved"),
            ("compact saved", "saved"),
        ];
        for (line, folder) in steps {
            sandbox.run(line);
            let stats = sandbox.json(&format!("stats {folder}"));
            let filter_bits = stats["filter_bytes"].as_f64().unwrap() * 8.0;
            // A budget is for all runs together, and the bits are for each key of each run.
            let keys = if expected.end < 10.0 {
                ROWS as f64
            } else {
                stats["table_entries"].as_f64().unwrap()
            };
            assert!(
                expected.contains(&(filter_bits / keys)),
                "{line}: {} bits",
                filter_bits / keys
            );
        }
    }
}

#[test]
fn explain_and_report_show_the_filters() {
    let sandbox = Sandbox::with_rows(1000);
    assert_eq!(sandbox.json("explain db key00001")["steps"][0]["outcome"], "ruled_out");
    assert_eq!(sandbox.json("explain db key00002")["seeks"], 1);
    assert!(sandbox.run("explain db key00002 --bits").contains("# probed and set"));

    sandbox.run("report db -o page.html");
    let page = String::from_utf8(sandbox.files(".")["page.html"].clone()).unwrap();
    assert!(page.contains("<code>key00000</code><code>key01998</code>"));
    assert!(page.contains("left:0.00%;width:100.00%") && page.contains("<td>1,000</td>"));
    assert!(!page.contains("src=") && !page.contains("href="));
}

#[test]
fn completions_know_the_flags() {
    assert!(Sandbox::new().run("completions zsh").contains("--bits-per-key"));
}
