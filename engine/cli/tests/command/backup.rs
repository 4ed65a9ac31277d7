use crate::sandbox::Sandbox;

#[test]
fn backups_are_taken_beside_a_running_program_and_restored() {
    let sandbox = Sandbox::with_rows(5000);
    let db = sandbox.open("db");
    let first = sandbox.json("backup db vault");
    db.put("apple", "red").unwrap();
    let second = sandbox.json("backup db vault");
    assert_eq!((&first["position"], &second["position"]), (&1.into(), &2.into()));
    let size = |backup: &serde_json::Value, field| backup[field].as_u64().unwrap();
    assert_eq!(
        size(&second, "copied_bytes"),
        size(&second, "size_bytes") - size(&first, "size_bytes")
    );
    assert_eq!(sandbox.json("backups vault --verify"), serde_json::json!([first, second]));
    assert_eq!(sandbox.run("backups vault").lines().count(), 3);

    sandbox.run("restore vault newest");
    assert_eq!(sandbox.run("get newest apple"), "red\n");
    sandbox.run("restore vault oldest --backup 1");
    sandbox.exits(1, "get oldest apple");
    assert_eq!(sandbox.json("stats oldest")["position"], 1);

    sandbox.run("backup db vault --keep 2");
    sandbox.fails("restore vault gone --backup 1", "there is no backup 1");
    assert_eq!(sandbox.json("backups vault --keep 1")[0]["id"], 3);
}

#[test]
fn a_wrong_path_changes_nothing() {
    let sandbox = Sandbox::with_rows(10);
    sandbox.fails("backup missing vault", "there is no database");
    sandbox.fails("backups vault", "is no vault");
    sandbox.fails("restore vault copy", "is no vault");
    sandbox.fails("backup db db", "is no vault");
    sandbox.fails("backup db vault --keep 0", "--keep");
    assert_eq!(sandbox.names("."), ["db"]);
    sandbox.run("backup db vault");
    sandbox.fails("restore vault db", "is not empty");
    sandbox.fails("put vault apple red", "is a vault of backups");
}

#[test]
fn a_damaged_backup_hides_no_other() {
    let sandbox = Sandbox::with_rows(10);
    sandbox.run("backup db vault");
    sandbox.run("backup db vault");
    sandbox.write("vault/000002.backup", "garbage");
    let (list, error) = sandbox.exits(2, "backups vault");
    assert!(list.lines().nth(1).unwrap().starts_with("1 ") && error.contains("000002.backup"));
    sandbox.fails("restore vault copy", "000002.backup");
    sandbox.fails("backups vault --keep 1", "000002.backup");
    sandbox.run("backups vault --delete 2");
    sandbox.run("backups vault --verify 1");
    sandbox.run("restore vault copy");
}
