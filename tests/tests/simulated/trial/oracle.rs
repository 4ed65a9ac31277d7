//! What a database may hold after a crash.
//!
//! It is the model after some prefix of the batches, and that prefix holds every batch that was
//! acknowledged as durable. A batch whose call failed is whole or absent.

use crate::clock::Clock;
use crate::model::State;

pub struct Oracle {
    /// The last durable state, and then the outcome of each batch since, acknowledged or not.
    states: Vec<State>,
    acknowledged: usize,
    /// Whether the last batch asked to survive a power cut.
    last_asks_for_sync: bool,
    /// Whether the page cache may have lost anything. A kill alone loses nothing.
    pub may_lose_unsynced: bool,
}

impl Default for Oracle {
    fn default() -> Self {
        Self {
            states: vec![State::default()],
            acknowledged: 0,
            last_asks_for_sync: false,
            may_lose_unsynced: false,
        }
    }
}

impl Oracle {
    pub fn acknowledged(&self) -> &State {
        &self.states[self.acknowledged]
    }

    pub fn acknowledged_mut(&mut self) -> &mut State {
        &mut self.states[self.acknowledged]
    }

    /// The acknowledged state, and the outcome of each batch since whose call failed.
    pub fn since_acknowledged(&self) -> &[State] {
        &self.states[self.acknowledged..]
    }

    pub fn attempt(&mut self, state: State, asks_for_sync: bool) {
        self.states.push(state);
        self.last_asks_for_sync = asks_for_sync;
    }

    pub fn acknowledge_last_attempt(&mut self) {
        self.acknowledged = self.states.len() - 1;
    }

    pub fn make_durable(&mut self) {
        self.states = vec![self.states.swap_remove(self.acknowledged)];
        self.acknowledged = 0;
    }

    /// Checks what a recovery found, which from now on must last.
    pub fn judge(&mut self, found: State, clock: &Clock) {
        self.first_match(&found, clock, "recovery");
        *self = Self { states: vec![found], ..Self::default() };
    }

    /// Checks what a reader showed after a crash. To show the batch that the crash interrupted is
    /// to promise as much of it as its writer would have.
    pub fn judge_reader(&mut self, shown: &State, clock: &Clock) {
        let is_last = self.first_match(shown, clock, "a reader") == self.states.len() - 1;
        if is_last && self.last_asks_for_sync {
            self.acknowledge_last_attempt();
            self.make_durable();
        }
    }

    fn first_match(&self, found: &State, clock: &Clock, finder: &str) -> usize {
        let first = if self.may_lose_unsynced { 0 } else { self.acknowledged };
        let difference = |index: usize| self.states[index].difference(found, clock);
        (first..self.states.len()).find(|&index| difference(index).is_none()).unwrap_or_else(|| {
            panic!(
                "{finder} found none of {} allowed states\n  against the first: {}\n  \
                 against the acknowledged: {}",
                self.states.len() - first,
                difference(first).unwrap(),
                difference(self.acknowledged).unwrap(),
            )
        })
    }
}
