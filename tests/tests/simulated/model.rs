//! What a database should hold: one ordered map for each keyspace.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use seekless::{DEFAULT_KEYSPACE, KeyspaceOptions, MergeOperator, Verdict};

use crate::clock::{Clock, DAWN};
use crate::data::{Interval, Value};
use crate::history::Write;
use crate::pause::pause_point;

/// Each keyspace has a feature of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    Plain,
    Counter,
    Append,
    Custom,
    Filtered,
}

impl Space {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::Counter, Self::Append, Self::Custom, Self::Filtered];

    pub fn name(self) -> &'static str {
        [DEFAULT_KEYSPACE, "counter", "append", "custom", "filtered"][self as usize]
    }

    pub fn can_merge(self) -> bool {
        matches!(self, Self::Counter | Self::Append | Self::Custom)
    }

    pub fn options(self) -> KeyspaceOptions {
        let options = KeyspaceOptions::default();
        match self {
            Self::Plain => options,
            Self::Counter => options.merge_operator(MergeOperator::counter()),
            Self::Append => options.merge_operator(MergeOperator::append()),
            Self::Custom => {
                options.merge_operator(MergeOperator::new("mix", |_, value, operands| {
                    let step = |value: Option<Vec<u8>>, operand: &&[u8]| {
                        Some(Self::Custom.merge(value.as_deref(), operand))
                    };
                    operands.iter().fold(value.map(Vec::from), step).ok_or("no operands".into())
                }))
            }
            Self::Filtered => options.compaction_filter(|_, value| {
                pause_point();
                verdict(value)
            }),
        }
    }

    /// The bytes that stand for `value` here.
    pub fn bytes(self, value: Value) -> Vec<u8> {
        if self == Self::Counter { Value(8, value.1) } else { value }.bytes()
    }

    fn merge(self, value: Option<&[u8]>, operand: &[u8]) -> Vec<u8> {
        let count = |bytes: &[u8]| i64::from_le_bytes(bytes.try_into().unwrap());
        match self {
            Self::Counter => {
                value.map_or(0, count).wrapping_add(count(operand)).to_le_bytes().into()
            }
            Self::Append => [value.unwrap_or_default(), operand].concat(),
            // Any operand that is lost, repeated, moved or merged early changes this.
            _ => [&crc32fast::hash(value.unwrap_or(b"nothing")).to_le_bytes(), operand].concat(),
        }
    }
}

/// The compaction filter. A second pass changes nothing more.
fn verdict(value: &[u8]) -> Verdict {
    match value.first().map(|first| first % 8) {
        Some(1) => Verdict::Drop,
        Some(2) => Verdict::Change([&[0], value].concat()),
        _ => Verdict::Keep,
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Row {
    pub value: Rc<[u8]>,
    pub expires_at: Option<SystemTime>,
}

impl Row {
    /// What the compaction filter would leave of it.
    pub fn filtered(&self) -> Option<Self> {
        match verdict(&self.value) {
            Verdict::Keep => Some(self.clone()),
            Verdict::Change(value) => Some(Self { value: value.into(), ..*self }),
            _ => None,
        }
    }

    pub fn awaits_filter(&self) -> bool {
        verdict(&self.value) != Verdict::Keep
    }

    pub fn is_live(&self, now: SystemTime) -> bool {
        self.expires_at.is_none_or(|expiry| now < expiry)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} until {:?}", Shown(&self.value), self.expires_at)
    }
}

/// Bytes that compare whole and print short.
#[derive(PartialEq, Eq)]
pub struct Shown<'a>(pub &'a [u8]);

impl fmt::Debug for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" ({} bytes)", self.0[..self.0.len().min(48)].escape_ascii(), self.0.len())
    }
}

/// The rows of one keyspace, expired ones included. Clones share them until one changes.
#[derive(Clone, Default)]
pub struct Rows(Rc<BTreeMap<Rc<[u8]>, Row>>);

impl Rows {
    pub fn get(&self, key: &[u8], now: SystemTime) -> Option<&Row> {
        self.0.get(key).filter(|row| row.is_live(now))
    }

    pub fn within(
        &self,
        keys: &Interval,
        now: SystemTime,
    ) -> impl DoubleEndedIterator<Item = (&[u8], &Row)> {
        let end = keys.end.as_ref().map_or(Unbounded, |end| Excluded(&end.max(&keys.start)[..]));
        let rows = self.0.range::<[u8], _>((Included(&keys.start[..]), end));
        rows.filter(move |(_, row)| row.is_live(now)).map(|(key, row)| (&key[..], row))
    }

    /// Every row, expired or not.
    pub fn stored(&self) -> impl Iterator<Item = (&[u8], &Row)> {
        self.0.iter().map(|(key, row)| (&key[..], row))
    }

    /// The rows that are live at `now`, with their expiries taken away.
    pub fn stopped_at(&self, now: SystemTime) -> Self {
        let live = self.0.iter().filter(|(_, row)| row.is_live(now));
        let lasting = live.map(|(key, row)| (key.clone(), Row { expires_at: None, ..row.clone() }));
        Self(Rc::new(lasting.collect()))
    }

    pub fn set(&mut self, key: &[u8], row: Option<Row>) {
        match row {
            Some(row) => Rc::make_mut(&mut self.0).insert(key.into(), row),
            None => Rc::make_mut(&mut self.0).remove(key),
        };
    }
}

/// One instant of a database. A keyspace that does not exist is empty.
#[derive(Clone, Default)]
pub struct State([Rows; Space::ALL.len()]);

impl State {
    pub fn rows(&self, space: Space) -> &Rows {
        &self.0[space as usize]
    }

    pub fn rows_mut(&mut self, space: Space) -> &mut Rows {
        &mut self.0[space as usize]
    }

    /// Applies at `now` a write that was made at `made_at`.
    pub fn apply(&mut self, write: Write, made_at: SystemTime, now: SystemTime) {
        let rows = self.rows_mut(write.space());
        let row = |value: Vec<u8>, expires_at| Some(Row { value: value.into(), expires_at });
        match write {
            Write::Put(space, key, value) => rows.set(&key.bytes(), row(space.bytes(value), None)),
            Write::PutWithTtl(space, key, value, millis) => {
                let expiry = made_at + Duration::from_millis(millis);
                rows.set(&key.bytes(), row(space.bytes(value), Some(expiry)));
            }
            Write::Merge(space, key, operand) => {
                let old = rows.get(&key.bytes(), now);
                let value = space.merge(old.map(|old| &old.value[..]), &space.bytes(operand));
                rows.set(&key.bytes(), row(value, old.and_then(|old| old.expires_at)));
            }
            Write::Delete(_, key) => rows.set(&key.bytes(), None),
            Write::DeleteRange(_, span) => {
                let deleted = span.interval();
                Rc::make_mut(&mut rows.0).retain(|key, _| !deleted.contains(key));
            }
        }
    }

    /// The first stored row in which `found` is neither this state nor what a compaction may make
    /// of it.
    pub fn difference(&self, found: &Self, clock: &Clock) -> Option<String> {
        Space::ALL.into_iter().find_map(|space| {
            let (ours, theirs) = (self.rows(space), found.rows(space));
            ours.0.keys().chain(theirs.0.keys()).find_map(|key| {
                let (expected, found) = (ours.get(key, DAWN), theirs.get(key, DAWN));
                let is_filtered = || {
                    space == Space::Filtered && expected.and_then(Row::filtered).as_ref() == found
                };
                let expiry = expected.and_then(|row| row.expires_at);
                let is_removed = || found.is_none() && clock.may_have_removed(expiry);
                let is_right = expected == found || is_filtered() || is_removed();
                (!is_right)
                    .then(|| format!("{space:?} {:?}: {found:?}, not {expected:?}", Shown(key)))
            })
        })
    }
}
