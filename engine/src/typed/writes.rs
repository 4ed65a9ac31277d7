use std::time::SystemTime;

use crate::{Batch, Bounds, Keyspace, Transaction};

/// Where a typed write can wait for its commit: a [`Batch`] or a [`Transaction`].
pub trait Writes: Sink {}

impl Writes for Batch {}
impl Writes for Transaction {}

/// It is not exported, so that it can grow.
pub trait Sink {
    fn add_put(&mut self, to: &Keyspace, key: &[u8], value: &[u8], until: Option<SystemTime>);
    fn add_delete(&mut self, to: &Keyspace, key: &[u8]);
    fn add_range_delete(&mut self, to: &Keyspace, bounds: Bounds);
}

impl Sink for Batch {
    fn add_put(&mut self, to: &Keyspace, key: &[u8], value: &[u8], until: Option<SystemTime>) {
        match until {
            Some(time) => self.put_until(to, key, value, time),
            None => self.put(to, key, value),
        }
    }

    fn add_delete(&mut self, to: &Keyspace, key: &[u8]) {
        self.delete(to, key);
    }

    fn add_range_delete(&mut self, to: &Keyspace, bounds: Bounds) {
        self.delete_range(to, bounds);
    }
}

impl Sink for Transaction {
    fn add_put(&mut self, to: &Keyspace, key: &[u8], value: &[u8], until: Option<SystemTime>) {
        match until {
            Some(time) => self.put_until(to, key, value, time),
            None => self.put(to, key, value),
        }
    }

    fn add_delete(&mut self, to: &Keyspace, key: &[u8]) {
        self.delete(to, key);
    }

    fn add_range_delete(&mut self, to: &Keyspace, bounds: Bounds) {
        self.delete_range(to, bounds);
    }
}
