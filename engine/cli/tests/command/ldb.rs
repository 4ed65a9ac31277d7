//! Text in the shapes that the `ldb` of RocksDB 7.8 and 11.8 prints.

use std::time::{Duration, UNIX_EPOCH};

use crate::import::import;
use crate::sandbox::Sandbox;

const SCAN_11: &str = "0x ==> 0x61\n0x00FF ==> 0x\n";
const SCAN_7: &str = "0x : 0x61\n0x00FF : 0x\n";
const ROWS: &str = "\ta\n\\x00\\xff\t\n";
/// The value `v` and an empty one, written 1,700,000,000 and 1,700,000,001 seconds after 1970.
const WITH_TIMES: &str = "0x61 ==> 0x7600F15365\n0x62 ==> 0x01F15365\n";

/// What the manual's recipe writes when `ldb` succeeds.
fn enclosed(scan: &str) -> String {
    format!("ldb begin\n{scan}ldb end\n")
}

#[test]
fn the_recipe_imports_the_scan_of_either_release() {
    for scan in [SCAN_11, SCAN_7] {
        assert_eq!(import(enclosed(scan), ""), (ROWS.into(), "imported 2 rows\n".into()));
    }
    assert_eq!(import(enclosed(""), "").0, "");
    assert_eq!(import(enclosed(SCAN_7) + &enclosed("0x6B ==> 0x76\n"), "").0.lines().count(), 3);
}

#[test]
fn the_recipe_imports_nothing_if_ldb_fails_or_is_cut() {
    let sandbox = Sandbox::new();
    for scan in [SCAN_11, SCAN_7, ""] {
        let failed = format!("ldb begin\n{scan}");
        sandbox.refuses(&failed, "", "`ldb` failed or its rows are cut short");
        sandbox.refuses(failed + &enclosed(scan), "", "`ldb` failed or its rows are cut short");
        sandbox.refuses(format!("{scan}ldb end\n"), "--format ldb", "first rows may be lost");
        let whole = enclosed(scan);
        for length in 0..whole.trim_end().len() {
            sandbox.refuses(&whole[..length], "", "");
        }
    }
}

#[test]
fn dumps_and_old_scans_import_with_a_warning() {
    let dump = format!("{SCAN_11}Keys in range: 2\n");
    for file in [&dump, &enclosed(&dump), SCAN_7] {
        let (rows, notes) = import(file, "");
        assert_eq!(rows, ROWS);
        assert!(notes.contains("if `ldb` met damage, rows are missing"), "{notes}");
    }
    assert!(import("Keys in range: 0\n", "").1.contains("has no rows"));
}

#[test]
fn what_shows_itself_to_be_incomplete_is_refused() {
    let sandbox = Sandbox::new();
    let failure = "Failed: Corruption: a bad block\n";
    let cases = [
        (SCAN_11.into(), "`ldb scan` does not mark its end"),
        (format!("{SCAN_11}Keys in range: 3\n"), "line 3: the dump counts 3 keys, but holds 2"),
        (format!("{SCAN_11}Keys in range: 2\n{failure}"), "`ldb` failed: Corruption"),
        (format!("{failure}{SCAN_7}"), "`ldb` failed: Corruption"),
        ("0x6B : 0x7676".into(), "the line is cut short"),
        (enclosed("0x65 ==> :0x76 0x61:0x62\n"), "wide columns"),
        (enclosed("0x65 ==> 0x61:0x62\n"), "wide columns"),
        (enclosed("0x65 ==> 1234\n"), "with --hex"),
        (enclosed("apple ==> red\n"), "with --hex"),
    ];
    for (file, message) in cases {
        sandbox.refuses(file, "", message);
    }
}

#[test]
fn a_ttl_counts_from_each_rows_time_of_writing() {
    let sandbox = Sandbox::new();
    sandbox.write("file", enclosed(WITH_TIMES));
    let rows = |ttl: &str| {
        sandbox.run(&format!("import {ttl} file --rocksdb-ttl {ttl}"));
        let db = sandbox.open(ttl);
        let mut cursor = db.cursor();
        let mut rows = Vec::new();
        while let Some((_, value)) = cursor.next().unwrap() {
            rows.push((value.to_vec(), cursor.expires_at()));
        }
        rows
    };
    let at = |seconds| Some(UNIX_EPOCH + Duration::from_secs(seconds));
    assert_eq!(
        rows("4000000000s"),
        [(b"v".into(), at(5_700_000_000)), (vec![], at(5_700_000_001))]
    );
    assert_eq!(rows("1h"), []);
    for endless in ["forever", "0s"] {
        assert_eq!(rows(endless), [(b"v".into(), None), (vec![], None)]);
    }
    assert_eq!(rows("none"), [(b"v\0\xf1Se".into(), None), (b"\x01\xf1Se".into(), None)]);
}

#[test]
fn a_ttl_that_is_left_out_or_wrongly_given_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.refuses(enclosed(WITH_TIMES), "", "give that TTL with --rocksdb-ttl");
    sandbox.refuses(format!("{WITH_TIMES}Keys in range: 2\n"), "", "give that TTL");
    for scan in [SCAN_11, "0x61 ==> 0x7601000000\n"] {
        sandbox.refuses(enclosed(scan), "--rocksdb-ttl 1h", "line 2: the value does not end in a");
    }
    sandbox.refuses("k,v\na,1\n", "--key k --rocksdb-ttl 1h", "leave out --rocksdb-ttl");
}

#[test]
fn values_that_only_resemble_times_stay_whole() {
    let words =
        enclosed("0x61 ==> 0x74727565\n0x62 ==> 0xE697A5E69CAC6F64\n0x63 ==> 0x63C3A96465\n");
    assert_eq!(import(words, "").0, "a\ttrue\nb\t日本od\nc\tcéde\n");
    let mixed = enclosed(&format!("{WITH_TIMES}0x63 ==> 0x76\n"));
    assert!(import(mixed, "").0.starts_with("a\tv\\x00\\xf1Se\n"));
}
