use serde_json::Value;

use crate::sandbox::Sandbox;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// The counts of a trial over one run, in which each lookup has exactly one table to ask.
#[track_caller]
fn check_counts(trial: &Value, present: f64, absent: f64) {
    let (on, off) = (&trial["with_filters"], &trial["without_filters"]);
    let false_positives = number(&on["false_positives"]);
    assert_eq!(trial["runs"], 1);
    assert_eq!(number(&off["seeks"]), present + absent, "absent keys lie between present ones");
    assert_eq!(number(&on["seeks"]), present + false_positives);
    assert_eq!(number(&on["seeks_avoided"]), absent - false_positives);
    assert!((number(&on["absent_without_seek"]) - (1.0 - false_positives / absent)).abs() < 1e-9);
    assert_eq!(number(&off["absent_without_seek"]), 0.0);
}

#[test]
fn a_sweep_counts_seeks_and_matches_its_predictions() {
    let sandbox = Sandbox::new();
    let results =
        sandbox.json("bench --keys 20k --lookups 50k --bits-per-key 6,10 --threads 3 --compact");
    let trials = results["trials"].as_array().unwrap();
    assert_eq!(trials.len(), 2);
    for (trial, bits) in trials.iter().zip([6.0, 10.0]) {
        check_counts(trial, 15_000.0, 35_000.0);
        for (filters, kind) in [(trial, "dense"), (&trial["bloom"], "bloom")] {
            assert_eq!(filters["kind"], kind);
            assert!((number(&filters["filter_bytes"]) * 8.0 / 20e3 - bits).abs() < 0.1);
            let errors = number(&filters["with_filters"]["false_positives"]);
            let expected = 35_000.0 * number(&filters["predicted_rate"]);
            assert!((errors - expected).abs() < 4.0 * expected.sqrt(), "{filters}");
        }
        assert!(number(&trial["measured_rate"]) < 0.6 * number(&trial["bloom"]["measured_rate"]));
    }
    assert!(sandbox.names(".").is_empty());
}

#[test]
fn it_prints_a_table_draws_a_chart_and_spares_other_files() {
    let sandbox = Sandbox::new();
    sandbox.write("notes", "mine");
    let table = sandbox.run("bench --keys 1k --lookups 1k --absent 0 --dir . --chart chart.svg");
    let seeks = table.lines().find(|line| line.starts_with("seeks made")).unwrap();
    assert!(seeks.split_whitespace().eq(["seeks", "made", "1,000", "1,000"]));
    assert_eq!(sandbox.names("."), ["chart.svg", "notes"]);
    assert!(sandbox.files(".")["chart.svg"].starts_with(b"<svg xmlns="));
}

#[test]
fn with_skew_each_seek_that_the_row_cache_saves_is_a_hit() {
    let sandbox = Sandbox::new();
    // Large values are cached even if they fit in memory, so this needs no disk.
    let results =
        sandbox.json("bench --keys 400 --value-bytes 20000 --lookups 2k --absent 0 --skew 20");
    let (on, off) = (&results["with_row_cache"], &results["without_row_cache"]);
    assert_eq!((number(&off["seeks"]), number(&off["row_cache_hits"])), (2000.0, 0.0));
    assert_eq!(number(&on["seeks"]) + number(&on["row_cache_hits"]), 2000.0);
    assert!(number(&on["row_cache_hits"]) >= 1900.0);
    assert!(sandbox.run("bench --keys 1k --lookups 1k --skew").contains("100 hot keys"));
}

#[test]
fn a_fifth_of_the_users_keys_are_held_out() {
    let sandbox = Sandbox::new();
    let keys: String =
        (0..2000).map(|key| format!("https://example.com/{}\r\n\r\n", key % 1000)).collect();
    sandbox.write("keys", format!("\u{feff}{keys}"));
    let results = sandbox.json("bench --keys-from keys --lookups 1k --value-bytes 0");
    assert_eq!(results["keys"], 800);
    check_counts(&results["trials"][0], 300.0, 700.0);
    sandbox.write("keys", "a\nb\n");
    sandbox.fails("bench --keys-from keys", "at least 3 different keys");
}

#[test]
fn an_existing_database_is_measured_and_left_unchanged() {
    let sandbox = Sandbox::with_rows(3000);
    let before = sandbox.files("db");
    let results = sandbox.json("bench --dir db --lookups 2k --absent 0.5");
    assert_eq!(results["keys"], 3000);
    check_counts(&results["trials"][0], 1000.0, 1000.0);
    sandbox.fails("bench --dir db --bits-per-key 14", "measured as it is");
    assert!(sandbox.files("db") == before);
}

#[test]
fn absent_keys_are_absent_even_among_keys_that_extend_each_other() {
    let sandbox = Sandbox::new();
    let db = sandbox.open("db");
    for key in [&b""[..], b"\0", &[0; 9], b"a", b"a\0\0\0\0\0\0\0\0\0", b"b"] {
        db.put(key, "value").unwrap();
    }
    db.close().unwrap();
    check_counts(&sandbox.json("bench --dir db --lookups 100")["trials"][0], 30.0, 70.0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_cold_bench_reports_the_bytes_read() {
    let results = Sandbox::new().json("bench --keys 2k --lookups 100 --cold");
    assert!(results["trials"][0]["without_filters"]["bytes_read"].is_u64());
}

#[test]
fn flags_out_of_range_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.fails("bench --absent 70", "from 0 to 1");
    sandbox.fails("bench --keys 1", "from 2 to");
    sandbox.fails("bench --threads 0", "from 1 to");
    sandbox.fails("bench --bits-per-key 10,65", "from 0 to 64");
    sandbox.fails("filters --rate 1", "below 1");
}

#[test]
fn each_filter_meets_the_rate_that_it_was_sized_for() {
    let results = Sandbox::new().json("filters --keys 50k --rate 2%");
    let (hash_set, filters) = results["filters"].as_array().unwrap().split_last().unwrap();
    assert_eq!((filters.len(), number(&hash_set["measured_rate"])), (7, 0.0));
    for filter in filters {
        let (measured, predicted) =
            (number(&filter["measured_rate"]), number(&filter["predicted_rate"]));
        assert!(predicted <= 0.0201 && (measured / predicted - 1.0).abs() < 0.1, "{filter}");
    }
    assert!((number(&results["hyperloglog"]["estimate"]) / 50e3 - 1.0).abs() < 0.03);
}
