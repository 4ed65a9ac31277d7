//! Random histories. Each seed also picks its own mix of steps, since a fault that needs many of
//! one kind hides in an even mix.

use std::ops::{Bound, RangeInclusive};

use fastrand::Rng;
use seekless::Durability;
use seekless::sim::Fault;

use crate::clock::{DAY_MILLIS, HOUR};
use crate::data::{Key, Span, Value};
use crate::history::{Move, Read, Slot, Source, Step, Write};
use crate::model::Space;

type Maker<T> = fn(&mut Generator) -> T;

/// Each kind of step, with its usual weight.
const STEPS: &[(u32, Maker<Step>)] = &[
    (300, |g| Step::Write(g.write())),
    (60, |g| Step::Batch(g.several(0..=30, Generator::write), g.durability())),
    (15, |g| {
        let new = (g.random.u8(..4) > 0).then(|| g.value());
        Step::CompareAndSwap(g.space(), g.key(), g.random.bool(), new)
    }),
    (20, |g| Step::Begin(g.slot())),
    (40, |g| Step::WriteIn(g.slot(), g.write())),
    (40, |g| Step::Read(Source::Transaction(g.slot()), g.space(), g.read())),
    (20, |g| Step::Commit(g.slot())),
    (10, |g| Step::Savepoint(g.slot())),
    (8, |g| Step::RollBack(g.slot(), g.random.usize(..3))),
    (5, Generator::exclusive),
    (8, Generator::load),
    (8, |_| Step::CommitLoad),
    (120, |g| Step::Read(g.source(), g.space(), g.read())),
    (15, |g| Step::Snapshot(g.slot())),
    (8, |g| Step::Release(g.slot())),
    (12, |g| Step::Hold(g.slot(), g.source(), g.space(), g.random.bool().then(|| g.span()))),
    (30, |g| Step::Move(g.slot(), g.several(1..=6, Generator::motion))),
    (4, |g| Step::Watch(g.slot(), g.space(), g.key(), g.random.usize(..3))),
    (5, |_| Step::Follow),
    (4, |_| Step::CheckAll),
    (20, |g| Step::Advance { millis: g.random.u64(..40) }),
    (1, |g| Step::Advance { millis: HOUR.as_millis() as u64 / g.pick(&[1, 2, 30]) }),
    (6, Generator::leap),
    (4, |_| Step::CorrectClock),
    (8, |g| Step::Ticks(g.pick(&[1, 1, 7, 62]))),
    (60, |g| Step::Jobs(g.random.u32(1..=4))),
    (4, |_| Step::Sync),
    (15, |_| Step::Flush),
    (5, |_| Step::WaitIdle),
    (2, |_| Step::Compact),
    (5, |g| Step::CompactRange(g.space(), g.span())),
    (15, |g| Step::PauseCompaction(g.random.bool().then(|| g.span()))),
    (5, |_| Step::ResumeCompaction),
    (3, |g| Step::Retune(g.space(), g.random.u8(..8))),
    (2, |g| Step::Drop(g.space())),
    (2, |_| Step::Verify),
    (2, |_| Step::Checkpoint),
    (1, |_| Step::CheckpointFollower),
    (1, |_| Step::FollowCrashes),
    (1, |_| Step::Salvage),
    (2, |_| Step::Reopen),
    (1, |_| Step::ReopenWithoutOperator),
];

const WRITES: &[(u32, Maker<Write>)] = &[
    (40, |g| Write::Put(g.space(), g.key(), g.value())),
    (8, |g| Write::PutWithTtl(g.space(), g.key(), g.value(), g.ttl_millis())),
    (25, |g| match g.space() {
        space if space.can_merge() => Write::Merge(space, g.key(), g.value()),
        space => Write::Put(space, g.key(), g.value()),
    }),
    (12, |g| Write::Delete(g.space(), g.key())),
    (2, |g| Write::DeleteRange(g.space(), g.span())),
];

pub struct Generator {
    random: Rng,
    keys: u16,
    spaces: Vec<Space>,
    large_percent: u8,
    write_weights: Vec<u32>,
}

impl Generator {
    /// A history of `len` steps, of which about `fault_share` are faults.
    pub fn history(seed: u64, len: usize, fault_share: f64) -> Vec<Step> {
        let mut random = Rng::with_seed(seed);
        let mut vary = |weight: u32| weight * [0, 1, 2, 2, 2, 8][random.usize(..6)];
        let mut step_weights: Vec<_> = STEPS.iter().map(|(weight, _)| vary(*weight)).collect();
        let mut write_weights: Vec<_> = WRITES.iter().map(|(weight, _)| vary(*weight)).collect();
        step_weights[0] += 100;
        write_weights[0] += 10;
        let mut spaces = Space::ALL.to_vec();
        random.shuffle(&mut spaces);
        spaces.truncate(random.usize(1..=spaces.len()));
        let keys = [3, 16, 60, 60, 300, 1200][random.usize(..6)];
        let large_percent = [0, 1, 5, 30][random.usize(..4)];
        let mut generator = Self { random, keys, spaces, large_percent, write_weights };
        let step = |_| {
            if generator.random.f64() < fault_share {
                generator.fault()
            } else {
                STEPS[weighted(&mut generator.random, &step_weights)].1(&mut generator)
            }
        };
        (0..len).map(step).collect()
    }

    /// Transactions that each race a write, the clock or a compaction filter, which an even mix of
    /// steps seldom lines up.
    pub fn races(seed: u64, count: usize) -> Vec<Step> {
        let mut g = Self {
            random: Rng::with_seed(seed),
            keys: 16,
            spaces: vec![Space::ALL[seed as usize % Space::ALL.len()]],
            large_percent: 0,
            write_weights: vec![1; WRITES.len()],
        };
        (0..count).flat_map(|_| g.race()).collect()
    }

    fn race(&mut self) -> Vec<Step> {
        let mut steps = self.several(1..=3, |g| Step::Write(g.write()));
        steps.push(self.rival());
        // A filter changes what a transaction sees only if it was at work before that began.
        let races_filter = self.spaces == [Space::Filtered] && self.random.bool();
        if races_filter {
            let put = |g: &mut Self| Step::Write(Write::Put(Space::Filtered, g.key(), g.value()));
            steps.extend(self.several(4..=12, put));
            steps.push(Step::PauseCompaction(Some(Span::ALL)));
        }
        steps.push(Step::Begin(0));
        steps.extend(self.several(0..=1, |g| Step::WriteIn(0, g.write())));
        let read = Step::Read(Source::Transaction(0), self.space(), self.read());
        steps.push(read.clone());
        if races_filter {
            steps.push(Step::ResumeCompaction);
        } else {
            steps.extend(self.several(1..=3, Self::rival));
        }
        steps.push(self.pick(&[Step::Sync, Step::Flush, Step::Compact]));
        steps.extend(self.several(0..=1, Self::rival));
        steps.extend(self.random.bool().then_some(read));
        steps.extend([Step::WriteIn(0, self.write()), Step::Commit(0)]);
        steps.extend((self.random.u8(..4) == 0).then(|| self.exclusive()));
        steps
    }

    /// It has no merges, which the model would apply at the commit and not at the beginning.
    fn exclusive(&mut self) -> Step {
        let slot = self.slot();
        let steps = self.several(2..=8, |g| match (g.random.u8(..8), g.write()) {
            (0..3, _) | (_, Write::Merge(..)) => {
                Step::Read(Source::Transaction(slot), g.space(), g.read())
            }
            (3..6, write) => Step::WriteIn(slot, write),
            _ => g.rival(),
        });
        Step::Exclusive(slot, steps)
    }

    fn rival(&mut self) -> Step {
        match self.random.u8(..6) {
            0..2 => Step::Write(self.write()),
            2..4 => Step::Advance { millis: self.random.u64(..100) },
            4 => self.leap(),
            _ => Step::CorrectClock,
        }
    }

    /// Short leaps cross short lives, and a leap of about a second may or may not be trusted.
    fn leap(&mut self) -> Step {
        let distances =
            self.pick(&[1..=250, 999..=1001, 1002..=2_000_000, DAY_MILLIS..=DAY_MILLIS]);
        Step::Leap { millis: self.random.i64(distances) * self.pick(&[1, -1]) }
    }

    fn fault(&mut self) -> Step {
        use Fault::{Kill, PowerCut};
        let scheduled = |g: &mut Self| {
            let fault = if g.random.bool() { PowerCut } else { g.pick(Fault::ALL) };
            let reach = g.pick(&[4, 20, 60, 150]);
            (fault, g.random.u64(..reach))
        };
        match self.random.u8(..20) {
            0 => Step::Fill { free_bytes: self.random.u64(..60_000) },
            1..5 => Step::Crash(self.pick(&[Kill, PowerCut, PowerCut])),
            _ => Step::Faults(self.several(1..=5, scheduled)),
        }
    }

    fn write(&mut self) -> Write {
        WRITES[weighted(&mut self.random, &self.write_weights)].1(self)
    }

    fn load(&mut self) -> Step {
        let row = |g: &mut Self| {
            (g.space(), g.key(), g.value(), (g.random.u8(..10) == 0).then(|| g.ttl_millis()))
        };
        let most = self.pick(&[2, 20, 150]);
        Step::StageLoad(self.random.bool().then(|| self.space()), self.several(0..=most, row))
    }

    fn read(&mut self) -> Read {
        match self.random.u8(..10) {
            0..4 => Read::Point(self.key()),
            4 => Read::Many(self.several(0..=20, Self::key)),
            5 => Read::Cursor(Span::ALL, self.several(1..=12, Self::motion)),
            6 => Read::Cursor(self.span(), self.several(1..=6, Self::motion)),
            7 => Read::Page(self.span(), self.several(1..=4, Self::motion)),
            _ => {
                let mixed = self.random.u8(..);
                Read::Scan(self.span(), self.pick(&[0, 0xff, mixed]))
            }
        }
    }

    fn motion(&mut self) -> Move {
        use Move::{First, Last, Next, Prev, Seek, SeekBack};
        let key = self.key();
        self.pick(&[Next, Next, Next, Prev, Prev, Prev, First, Last, Seek(key), SeekBack(key)])
    }

    fn source(&mut self) -> Source {
        use Source::{Follower, FollowerSnapshot, Live};
        let snapshot = Source::Snapshot(self.slot());
        self.pick(&[Live, Live, Live, snapshot, snapshot, snapshot, Follower, FollowerSnapshot])
    }

    fn span(&mut self) -> Span {
        let mut keys = [self.key(), self.key()];
        match self.random.u8(..10) {
            0..3 => return Span::Prefix(keys[0], self.pick(&[1, 2, 3, 5, 7, 8, 41, 60])),
            3 => {} // It may be inverted.
            _ => keys.sort_by_key(|key| key.bytes()),
        }
        let [start, end] = keys.map(|key| match self.random.u8(..9) {
            0 => Bound::Unbounded,
            1..5 => Bound::Included(key),
            _ => Bound::Excluded(key),
        });
        Span::Between(start, end)
    }

    /// A few keys are hot, so that versions and operands pile up.
    fn key(&mut self) -> Key {
        let keys = if self.random.u8(..4) == 0 { self.keys.min(4) } else { self.keys };
        Key(self.random.u16(..keys))
    }

    fn value(&mut self) -> Value {
        let lengths = if self.random.u8(..100) < self.large_percent {
            self.pick(&[2046..=2049, 2048..=6000, 300..=2000, 2048..=20_000])
        } else {
            self.pick(&[0..=2, 0..=30, 30..=200])
        };
        Value(self.random.usize(lengths), self.random.u16(..))
    }

    fn ttl_millis(&mut self) -> u64 {
        self.pick(&[0, 1, 20, 50, 200, 1_000_000])
    }

    fn durability(&mut self) -> Durability {
        self.pick(&[Durability::PowerLoss, Durability::ProcessCrash, Durability::ProcessCrash])
    }

    fn space(&mut self) -> Space {
        self.spaces[self.random.usize(..self.spaces.len())]
    }

    fn slot(&mut self) -> Slot {
        self.random.u8(..3)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn several<T>(
        &mut self,
        count: RangeInclusive<usize>,
        make: impl Fn(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.random.usize(count)).map(|_| make(self)).collect()
    }
}

fn weighted(random: &mut Rng, weights: &[u32]) -> usize {
    let (point, mut sum) = (random.u32(..weights.iter().sum::<u32>()), 0);
    let passes = |weight: &u32| {
        sum += weight;
        point < sum
    };
    weights.iter().position(passes).unwrap()
}
