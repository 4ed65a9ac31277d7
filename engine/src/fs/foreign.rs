//! Recognising the folders of other engines, so that nobody takes one for an empty database.

/// An engine, and the names that its folder has all of. A name that ends in `*` is a prefix.
const SIGNS: [(&str, &[&str]); 9] = [
    ("RocksDB or LevelDB", &["CURRENT", "MANIFEST-*"]),
    ("RocksDB", &["IDENTITY", "OPTIONS-*"]),
    ("Pebble", &["marker.manifest.*"]),
    ("fjall", &["version", "keyspaces"]),
    ("fjall", &["version", "partitions"]),
    ("sled", &["conf", "db"]),
    ("sled", &["DO_NOT_PUT_YOUR_FILES_HERE", "slabs"]),
    ("Badger", &["MANIFEST", "KEYREGISTRY"]),
    ("LMDB", &["data.mdb"]),
];

/// The engine that a folder with these `names` belongs to, if it is a well-known one.
pub(crate) fn foreign_engine(names: &[String]) -> Option<&'static str> {
    let is_present = |sign: &&str| match sign.strip_suffix('*') {
        Some(prefix) => names.iter().any(|name| name.starts_with(prefix)),
        None => names.iter().any(|name| name == sign),
    };
    SIGNS.iter().find(|(_, signs)| signs.iter().all(is_present)).map(|(engine, _)| *engine)
}
