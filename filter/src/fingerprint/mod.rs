//! The filters that store a short fingerprint of each key in a hash table.

mod cuckoo;
mod quotient;
mod slots;

pub use cuckoo::CuckooFilter;
pub use quotient::QuotientFilter;
