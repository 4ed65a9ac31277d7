//! Rows that are written once and left to expire.

use crate::data::{Data, Row};
use anyhow::{Result, ensure};
use seekless::Keyspace;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const TIME_TO_LIVE: Duration = Duration::from_secs(20);
/// This near to its expiry, a row may be either there or gone: the engine reads another clock.
const DOUBT: Duration = Duration::from_secs(1);

pub struct Expiring {
    keyspace: Keyspace,
    data: Data,
    written: u64,
    /// Oldest first, until each is seen to have expired.
    groups: VecDeque<Group>,
}

/// Rows that were written together.
struct Group {
    rows: u64,
    last: Row,
    /// Just before they were written, and just after.
    began: Instant,
    ended: Instant,
}

impl Expiring {
    pub fn new(keyspace: Keyspace, data: Data) -> Self {
        Self { keyspace, data, written: 0, groups: VecDeque::new() }
    }

    pub fn live_bytes(&self) -> u64 {
        let live = self.groups.iter().filter(|group| group.ended.elapsed() < TIME_TO_LIVE);
        live.map(|group| group.rows).sum::<u64>() * self.data.row_bytes()
    }

    /// Writes `rows` rows. Then checks that one of middle age is there, and that the old are gone.
    pub fn put_and_check(&mut self, rows: u64) -> Result<()> {
        let mut feed = self.data.share_of_load(self.written, 1);
        let mut last = Row::default();
        let began = Instant::now();
        for _ in 0..rows {
            last.clone_from(feed.advance());
            self.keyspace.put_with_ttl(&last.key, &last.value, TIME_TO_LIVE)?;
        }
        self.written += rows;
        self.groups.push_back(Group { rows, last, began, ended: Instant::now() });

        let Group { last, began, .. } = &self.groups[self.groups.len() / 2];
        let is_there = self.keyspace.get(&last.key)?.is_some_and(|value| *value == *last.value);
        ensure!(is_there || began.elapsed() > TIME_TO_LIVE - DOUBT, "a row expired early");

        let is_old = |group: &mut Group| group.ended.elapsed() > TIME_TO_LIVE + DOUBT;
        while let Some(old) = self.groups.pop_front_if(is_old) {
            ensure!(!self.keyspace.contains(&old.last.key)?, "a row outlived its expiry");
        }
        Ok(())
    }
}
