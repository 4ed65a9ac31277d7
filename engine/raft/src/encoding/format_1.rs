//! Values that format 1 could write and not read.
//!
//! It wrote network addresses in their compact form. Inside a tagged, untagged or flattened type,
//! serde reads them only as strings. The bytes do not say which arrays are addresses, so this tries
//! each guess, and accepts a value only if format 1 would have written it as it is stored.

use std::net::{IpAddr, SocketAddr};

use rmp_serde::Deserializer;
use rmpv::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The compact forms of addresses, each with or without a port.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// `IpAddr` and `SocketAddr`: a map from `V4` or `V6` to one of the others.
    Either,
    /// An array of 4 numbers.
    V4,
    /// An array of 16 numbers.
    V6,
}

/// The shapes to take for addresses, with the likeliest guess first.
const GUESSES: [&[Shape]; 7] = {
    use Shape::{Either, V4, V6};
    [&[Either], &[Either, V4], &[Either, V6], &[Either, V4, V6], &[V4], &[V6], &[V4, V6]]
};

pub fn recover<T: Serialize + DeserializeOwned>(stored: &[u8]) -> Option<T> {
    let tree = rmpv::decode::read_value(&mut &stored[..]).ok()?;
    GUESSES.iter().find_map(|shapes| {
        let mut guess = tree.clone();
        spell_addresses(&mut guess, shapes);
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &guess).ok()?;
        // Values outside the troublesome types may have been spelled too, or may be still compact.
        let reader = || Deserializer::from_read_ref(&bytes);
        let as_text = T::deserialize(&mut reader().with_human_readable());
        let as_compact = T::deserialize(&mut reader());
        [as_text.ok(), as_compact.ok()]
            .into_iter()
            .flatten()
            .find(|value| was_written(value, stored))
    })
}

/// Compares how often each byte occurs, since a `HashMap` has a new order each time. An array that
/// was wrongly made a string changes those counts.
fn was_written(value: &impl Serialize, stored: &[u8]) -> bool {
    let counts = |bytes: &[u8]| {
        let mut counts = [0usize; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    };
    rmp_serde::to_vec_named(value).is_ok_and(|bytes| counts(&bytes) == counts(stored))
}

fn spell_addresses(value: &mut Value, shapes: &[Shape]) {
    if let Some((shape, text)) = address(value) {
        if shapes.contains(&shape) {
            *value = text.into();
        }
        return;
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| spell_addresses(item, shapes)),
        Value::Map(entries) => {
            for (key, value) in entries {
                spell_addresses(key, shapes);
                spell_addresses(value, shapes);
            }
        }
        _ => {}
    }
}

/// The shape of `value` and its text, if it could be an address.
fn address(value: &Value) -> Option<(Shape, String)> {
    if let Some([(tag, inner)]) = value.as_map().map(Vec::as_slice) {
        let (_, text) = matches!(tag.as_str(), Some("V4" | "V6")).then(|| address(inner))??;
        return Some((Shape::Either, text));
    }
    let (ip, text) = match value.as_array()?.as_slice() {
        [ip, port] => {
            let socket = SocketAddr::new(ip_address(ip)?, port.as_u64()?.try_into().ok()?);
            (socket.ip(), socket.to_string())
        }
        _ => ip_address(value).map(|ip| (ip, ip.to_string()))?,
    };
    Some((if ip.is_ipv4() { Shape::V4 } else { Shape::V6 }, text))
}

fn ip_address(value: &Value) -> Option<IpAddr> {
    let octets = value.as_array()?.iter().map(|octet| octet.as_u64()?.try_into().ok());
    let octets: Vec<u8> = octets.collect::<Option<_>>()?;
    let v4 = <[u8; 4]>::try_from(&octets[..]).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(&octets[..]).map(IpAddr::from)).ok()
}
