//! How typed values are stored.

use seekless::{Bytes, Db, Keyspace};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::blocking::Result;

const FORMAT: &str = "format";
const FORMAT_VERSION: u32 = 1;

/// MessagePack with field names. It describes itself, so an application's types may use untagged
/// enums and flattened or skipped fields, which a positional format writes and cannot read back.
pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(rmp_serde::to_vec_named(value)?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| {
        let name = std::any::type_name::<T>();
        format!("a stored row is not a {name}: {error}; use the types that wrote it").into()
    })
}

pub fn decode_if_present<T: DeserializeOwned>(row: Option<Bytes>) -> Result<Option<T>> {
    row.map(|bytes| decode(&bytes)).transpose()
}

/// Opens the keyspace of a store's few named rows, among which is the version of its layout.
pub fn open_state(db: &Db, name: &str) -> Result<Keyspace> {
    let state = db.keyspace(name)?;
    match decode_if_present(state.get(FORMAT)?)? {
        None => state.put(FORMAT, encode(&FORMAT_VERSION)?)?,
        Some(FORMAT_VERSION) => {}
        Some(version) => Err(format!(
            "keyspace {name:?} has format version {version}; use a newer release of seekless-raft"
        ))?,
    }
    // openraft takes all that it finds at the start to be durable.
    db.sync()?;
    Ok(state)
}
