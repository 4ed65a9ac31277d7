//! A queue: jobs are added at the end, and taken from wherever a scan finds the first.

use crate::data::{Data, Id, Shape};
use anyhow::{Result, ensure};
use seekless::Keyspace;
use std::ops::Range;

const BACKLOG: usize = 10_000;

pub struct Queue {
    keyspace: Keyspace,
    data: Data,
    /// The numbers of the jobs that wait.
    waiting: Range<u64>,
}

impl Queue {
    pub fn load(keyspace: Keyspace, data: Data) -> Result<Self> {
        let data = Data { shape: Shape::Rising, ..data };
        let mut queue = Self { keyspace, data, waiting: 0..0 };
        queue.push(BACKLOG)?;
        Ok(queue)
    }

    pub fn live_bytes(&self) -> u64 {
        (self.waiting.end - self.waiting.start) * self.data.row_bytes()
    }

    pub fn push(&mut self, count: usize) -> Result<()> {
        let mut feed = self.data.share_of_load(self.waiting.end, 1);
        for _ in 0..count {
            let row = feed.advance();
            self.keyspace.put(&row.key, &row.value)?;
            self.waiting.end += 1;
        }
        Ok(())
    }

    pub fn pop(&mut self, count: usize) -> Result<()> {
        let jobs = self.keyspace.iter().take(count).collect::<Result<Vec<_>, _>>()?;
        ensure!(jobs.len() == count, "the queue has lost jobs");
        for (key, value) in jobs {
            let number = self.waiting.start;
            let token = self.data.shape.token(Id::stored(number));
            ensure!(self.data.token_of(&key, &value) == Some(token), "job {number} is not first");
            self.keyspace.delete(&key)?;
            self.waiting.start += 1;
        }
        Ok(())
    }
}
