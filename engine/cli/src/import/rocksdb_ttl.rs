//! The time of writing, which a RocksDB database with a TTL adds to each value: four little-endian
//! bytes of seconds since 1970.
//!
//! `ldb --ttl` would remove it, but then the rows' expiry is lost, and it fails on column families.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

/// RocksDB takes an earlier time for damage.
const EARLIEST_SECONDS: i32 = 1_368_146_402;
/// How far the writer's clock may have been ahead of ours, when guessing.
const CLOCK_SLACK: Duration = Duration::from_secs(24 * 3600);

/// What the user says of the database.
#[derive(Clone, Copy)]
pub enum RocksdbTtl {
    /// It has no TTL, so its values hold no times.
    None,
    /// Its values hold times, but the rows are not to expire.
    Forever,
    Lifetime(Duration),
}

impl RocksdbTtl {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match (text, humantime::parse_duration(text)) {
            ("none", _) => Ok(Self::None),
            // To RocksDB, a TTL of zero is an endless one.
            ("forever", _) | (_, Ok(Duration::ZERO)) => Ok(Self::Forever),
            (_, Ok(lifetime)) => Ok(Self::Lifetime(lifetime)),
            (_, Err(_)) => Err("give a time such as 3600s or 7d, or `forever`, or `none`"),
        }
    }
}

/// Takes the times off values, or notices them if the user has not said whether there are any.
pub struct WriteTimes {
    ttl: Option<RocksdbTtl>,
    latest: SystemTime,
    all_end_in_times: bool,
    /// Many words spell a time, as `true` does, so text is no evidence.
    some_time_is_not_text: bool,
}

impl WriteTimes {
    pub fn new(ttl: Option<RocksdbTtl>) -> Self {
        let latest = SystemTime::now() + CLOCK_SLACK;
        Self { ttl, latest, all_end_in_times: true, some_time_is_not_text: false }
    }

    /// The value that the program wrote, and when it expires.
    pub fn split<'a>(&mut self, stored: &'a [u8]) -> Result<(&'a [u8], Option<SystemTime>)> {
        let lifetime = match self.ttl {
            None => {
                self.observe(stored);
                return Ok((stored, None));
            }
            Some(RocksdbTtl::None) => return Ok((stored, None)),
            Some(RocksdbTtl::Forever) => None,
            Some(RocksdbTtl::Lifetime(lifetime)) => Some(lifetime),
        };
        let (value, written_at) = split_time(stored).context(
            "the value does not end in a time; \
             use --rocksdb-ttl only for a database with a TTL, and run `ldb` without --ttl",
        )?;
        Ok((value, lifetime.and_then(|lifetime| written_at.checked_add(lifetime))))
    }

    fn observe(&mut self, stored: &[u8]) {
        match split_time(stored) {
            Some((value, written_at)) if written_at <= self.latest => {
                // A character may begin before the time does.
                let is_text = stored[value.len()..].is_ascii() || str::from_utf8(stored).is_ok();
                let has_control_code = stored[value.len()..]
                    .iter()
                    .any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
                self.some_time_is_not_text |= !is_text || has_control_code;
            }
            _ => self.all_end_in_times = false,
        }
    }

    pub fn check_none_were_missed(&self) -> Result<()> {
        ensure!(
            !(self.all_end_in_times && self.some_time_is_not_text),
            "every value ends in 4 bytes that read as a time, as in a database with a TTL; \
             give that TTL with --rocksdb-ttl, or `--rocksdb-ttl none` to keep those bytes"
        );
        Ok(())
    }
}

fn split_time(stored: &[u8]) -> Option<(&[u8], SystemTime)> {
    let (value, time) = stored.split_last_chunk()?;
    let seconds = i32::from_le_bytes(*time);
    (seconds >= EARLIEST_SECONDS).then(|| (value, UNIX_EPOCH + Duration::from_secs(seconds as u64)))
}
