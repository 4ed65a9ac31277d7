//! Iterators and cursors, each moved in step with its model.

use std::time::SystemTime;

use seekless::{Cursor, Iter, Result};

use crate::data::{Interval, successor};
use crate::history::Move;
use crate::model::{Rows, Shown};

pub struct Scan {
    handle: Handle,
    pub rows: Rows,
    /// The keys whose rows, or lack of rows, have decided its answers.
    pub seen: Vec<Interval>,
    /// The keys in which the next step forward, and the next step back, look for a row.
    ahead: Interval,
    behind: Interval,
    /// The keys that it never leaves.
    bounds: Interval,
}

enum Handle {
    Iter(Iter),
    Cursor(Cursor),
}

impl Scan {
    pub fn of_iter(iter: Iter, rows: Rows, keys: Interval) -> Self {
        Self {
            handle: Handle::Iter(iter),
            rows,
            seen: Vec::new(),
            ahead: keys.clone(),
            behind: keys.clone(),
            bounds: keys,
        }
    }

    pub fn of_cursor(cursor: Cursor, rows: Rows, bounds: Interval) -> Self {
        let all = Interval::default();
        Self {
            handle: Handle::Cursor(cursor),
            rows,
            seen: Vec::new(),
            ahead: all.clone(),
            behind: all,
            bounds,
        }
    }

    /// Makes the `moves`, and returns the keys that decided their answers.
    pub fn check_all(mut self, moves: &[Move], now: SystemTime) -> Result<Vec<Interval>> {
        moves.iter().try_for_each(|&motion| self.check(motion, now).map(drop))?;
        Ok(self.seen)
    }

    /// Makes one move, and returns whether it found a row.
    pub fn check(&mut self, motion: Move, now: SystemTime) -> Result<bool> {
        let (all, none) = (Interval::default(), before(&[]));
        let is_forward = motion.is_forward();
        let keys = match (&self.handle, motion) {
            (Handle::Cursor(_), Move::First | Move::Last) => all.clone(),
            (Handle::Cursor(_), Move::Seek(key)) => from(key.bytes()),
            (Handle::Cursor(_), Move::SeekBack(key)) => before(&successor(&key.bytes())),
            _ if is_forward => self.ahead.clone(),
            _ => self.behind.clone(),
        };
        let keys = Interval {
            start: keys.start.max(self.bounds.start.clone()),
            end: keys.end.into_iter().chain(self.bounds.end.clone()).min(),
        };
        let mut rows = self.rows.within(&keys, now);
        let expected = if is_forward { rows.next() } else { rows.next_back() };
        self.seen.push(match expected {
            Some((key, _)) if is_forward => Interval { end: Some(successor(key)), ..keys.clone() },
            Some((key, _)) => Interval { start: key.into(), ..keys.clone() },
            None => keys.clone(),
        });
        let shown = expected.map(|(key, row)| (Shown(key), Shown(&row.value)));
        match &mut self.handle {
            Handle::Iter(iter) => {
                let row = if is_forward { iter.next() } else { iter.next_back() }.transpose()?;
                let found = row.as_ref().map(|(key, value)| (Shown(key), Shown(value)));
                assert_eq!(found, shown, "{motion:?} of an iterator");
                self.ahead = match expected {
                    Some((key, _)) if is_forward => {
                        Interval { start: successor(key), ..keys.clone() }
                    }
                    Some((key, _)) => Interval { end: Some(key.into()), ..keys.clone() },
                    None => none,
                };
                self.behind = self.ahead.clone();
            }
            Handle::Cursor(cursor) => {
                let row = match motion {
                    Move::Next => cursor.next(),
                    Move::Prev => cursor.prev(),
                    Move::First => cursor.first(),
                    Move::Last => cursor.last(),
                    Move::Seek(key) => cursor.seek(key.bytes()),
                    Move::SeekBack(key) => cursor.seek_back(key.bytes()),
                };
                let found = row?.map(|(key, value)| (Shown(key), Shown(value)));
                assert_eq!(found, shown, "{motion:?} of a cursor");
                assert_eq!(cursor.expires_at(), expected.and_then(|(_, row)| row.expires_at));
                (self.ahead, self.behind) = match expected {
                    Some((key, _)) => (from(successor(key)), before(key)),
                    None if is_forward => (none, all),
                    None => (all, none),
                };
            }
        }
        Ok(expected.is_some())
    }
}

fn from(start: Vec<u8>) -> Interval {
    Interval { start, end: None }
}

fn before(end: &[u8]) -> Interval {
    Interval { start: Vec::new(), end: Some(end.into()) }
}
