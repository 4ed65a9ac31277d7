//! Membership filters that share one hash of each key.
