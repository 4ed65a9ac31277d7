//! The named rows of a store.

use seekless::{Bytes, Db, Error, Keyspace};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::blocking::Result;
use crate::encoding::decode;

const FORMAT: &str = "format";
/// One byte is a small number in plain MessagePack, which every release can read.
const FORMAT_VERSION: u8 = 2;

pub fn decode_if_present<T: Serialize + DeserializeOwned>(row: Option<Bytes>) -> Result<Option<T>> {
    row.map(|bytes| decode(&bytes)).transpose()
}

/// Opens the keyspace of a store's few named rows, among which is the version of its layout.
pub fn open_state(db: &Db, name: &str) -> Result<Keyspace> {
    let state = db.keyspace(name)?;
    match decode_if_present::<u32>(state.get(FORMAT)?)? {
        None => state.put(FORMAT, [FORMAT_VERSION])?,
        // Each value shows its own format, so this row is all that an upgrade changes.
        Some(1) => match state.put(FORMAT, [FORMAT_VERSION]) {
            Err(Error::ReadOnly { .. }) => {}
            outcome => outcome?,
        },
        Some(version) if version == u32::from(FORMAT_VERSION) => {}
        Some(version) => Err(format!(
            "keyspace {name:?} has format version {version}; use a newer release of seekless-raft"
        ))?,
    }
    // openraft takes all that it finds at the start to be durable.
    db.sync()?;
    Ok(state)
}
