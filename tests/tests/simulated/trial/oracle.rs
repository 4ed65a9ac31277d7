//! What a database may hold after a crash.
//!
//! It is the model after some prefix of the batches, and that prefix holds every batch that was
//! acknowledged as durable. A batch whose call failed is whole or absent.

use std::time::SystemTime;

use crate::model::State;

pub struct Oracle {
    /// The last durable state, and then the outcome of each batch since, acknowledged or not.
    states: Vec<State>,
    acknowledged: usize,
    /// Whether the page cache may have lost anything. A kill alone loses nothing.
    pub may_lose_unsynced: bool,
}

impl Default for Oracle {
    fn default() -> Self {
        Self { states: vec![State::default()], acknowledged: 0, may_lose_unsynced: false }
    }
}

impl Oracle {
    pub fn acknowledged(&self) -> &State {
        &self.states[self.acknowledged]
    }

    pub fn acknowledged_mut(&mut self) -> &mut State {
        &mut self.states[self.acknowledged]
    }

    pub fn attempt(&mut self, state: State) {
        self.states.push(state);
    }

    pub fn acknowledge_last_attempt(&mut self) {
        self.acknowledged = self.states.len() - 1;
    }

    pub fn make_durable(&mut self) {
        self.states = vec![self.states.swap_remove(self.acknowledged)];
        self.acknowledged = 0;
    }

    /// Checks what a recovery found, which from now on must last.
    pub fn judge(&mut self, found: State, now: SystemTime) {
        let allowed = &self.states[if self.may_lose_unsynced { 0 } else { self.acknowledged }..];
        if allowed.iter().rev().all(|state| state.difference(&found, now).is_some()) {
            let [first, last] = [&allowed[0], self.acknowledged()]
                .map(|state| state.difference(&found, now).unwrap());
            panic!(
                "recovery found none of {} allowed states\n  against the first: {first}\n  \
                 against the acknowledged: {last}",
                allowed.len()
            );
        }
        *self = Self { states: vec![found], ..Self::default() };
    }
}
