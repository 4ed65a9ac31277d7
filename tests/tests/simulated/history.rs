//! The steps that a history is made of. Any list of them is valid, so any can be removed.

use seekless::Durability;
use seekless::sim::Fault;

use crate::data::{Key, Span, Value};
use crate::model::Space;

/// Picks one of several things that are held open at once.
pub type Slot = u8;

#[derive(Clone, Debug)]
pub enum Step {
    Write(Write),
    Batch(Vec<Write>, Durability),
    /// It expects the present value if `true`, and else another.
    CompareAndSwap(Space, Key, bool, Option<Value>),
    Begin(Slot),
    WriteIn(Slot, Write),
    Commit(Slot),
    Savepoint(Slot),
    /// Rolls back past so many savepoints, to the one before them.
    RollBack(Slot, usize),
    /// Takes the steps in the body of an exclusive transaction, which is in the slot meanwhile.
    Exclusive(Slot, Vec<Step>),
    /// Starts an ingest, or a bulk load if there is no keyspace. Each row may have a time to live.
    StageLoad(Option<Space>, Vec<(Space, Key, Value, Option<u64>)>),
    CommitLoad,

    Read(Source, Space, Read),
    Snapshot(Slot),
    Release(Slot),
    /// Opens an iterator, or a cursor if there is no span.
    Hold(Slot, Source, Space, Option<Span>),
    Move(Slot, Vec<Move>),
    Watch(Slot, Space, Key, usize),
    /// Opens a read-only handle beside the writer, or refreshes it.
    Follow,
    CheckAll,

    Advance {
        millis: u64,
    },
    /// Moves the clock either way, while no time passes.
    Leap {
        millis: i64,
    },
    /// Undoes every leap.
    CorrectClock,
    Ticks(u32),
    Jobs(u32),
    Sync,
    Flush,
    WaitIdle,
    Compact,
    CompactRange(Space, Span),
    /// Compacts part of the filtered keyspace, or else runs jobs, until the filter is first called.
    PauseCompaction(Option<Span>),
    ResumeCompaction,
    /// Changes the keyspace's compression and prefix filter.
    Retune(Space, u8),
    Drop(Space),
    Verify,
    Checkpoint,
    CheckpointFollower,
    /// Kills the process, so that the logs hold writes, and salvages the folder.
    Salvage,
    Reopen,
    /// Closes, compacts without the custom merge operator, and opens again.
    ReopenWithoutOperator,

    /// Kills the process or cuts the power, at once.
    Crash(Fault),
    /// Schedules the first fault after so many operations, and each other in a later recovery.
    Faults(Vec<(Fault, u64)>),
    /// From now on a read-only handle looks at what each crash leaves, and then the power is cut.
    FollowCrashes,
    /// Leaves only so much room on the disk.
    Fill {
        free_bytes: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Write {
    Put(Space, Key, Value),
    /// With its milliseconds to live.
    PutWithTtl(Space, Key, Value, u64),
    Merge(Space, Key, Value),
    Delete(Space, Key),
    DeleteRange(Space, Span),
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Live,
    Snapshot(Slot),
    Transaction(Slot),
    Follower,
    /// A snapshot of the read-only handle, from before its last refresh.
    FollowerSnapshot,
}

#[derive(Clone, Debug)]
pub enum Read {
    /// `get`, `contains`, `may_contain` and `explain`.
    Point(Key),
    Many(Vec<Key>),
    /// The bits say, in turn, from which end each row is taken.
    Scan(Span, u8),
    /// An iterator that is left after these moves.
    Page(Span, Vec<Move>),
    Cursor(Span, Vec<Move>),
}

/// An iterator takes each as a step from its front or its back.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    Next,
    Prev,
    First,
    Last,
    Seek(Key),
    SeekBack(Key),
}

impl Write {
    pub fn space(self) -> Space {
        match self {
            Self::Put(space, ..)
            | Self::PutWithTtl(space, ..)
            | Self::Merge(space, ..)
            | Self::Delete(space, _)
            | Self::DeleteRange(space, _) => space,
        }
    }
}

impl Move {
    pub fn is_forward(self) -> bool {
        matches!(self, Self::Next | Self::First | Self::Seek(_))
    }
}
