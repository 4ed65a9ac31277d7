//! One budget for the memtables of several databases.
//!
//! As within one database, half of it fills while the other half is flushed. The largest memtables
//! go first, since each flush has a fixed cost.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::base::sync::{Condvar, Mutex};

/// A writer that waits looks this often for a database that can flush now and could not before.
const RETRY: Duration = Duration::from_millis(50);

/// A database, as the budget sees it.
pub(crate) trait BudgetMember: Send + Sync {
    /// Hurries the flush that is pending. If the budget `wants_another`, it first starts one, unless
    /// that takes waiting. Returns false if the database cannot flush.
    fn hurry_flush(&self, wants_another: bool) -> bool;
}

pub(crate) struct WriteBudget {
    limit_bytes: usize,
    accounts: Mutex<Accounts>,
    flushed: Condvar,
}

#[derive(Default)]
struct Accounts {
    by_number: BTreeMap<u64, Usage>,
    last_number: u64,
    active_bytes: usize,
    immutable_bytes: usize,
}

struct Usage {
    member: Weak<dyn BudgetMember>,
    active_bytes: usize,
    immutable_bytes: usize,
    /// Whether its writes have stopped or its disk is full. Its memory must not stop the others.
    is_stuck: bool,
}

impl Usage {
    fn counted(&self, bytes: usize) -> usize {
        if self.is_stuck { 0 } else { bytes }
    }
}

impl WriteBudget {
    pub(super) fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit_bytes, accounts: Mutex::default(), flushed: Condvar::default() })
    }

    pub fn join(self: &Arc<Self>, member: Weak<dyn BudgetMember>) -> BudgetAccount {
        let mut accounts = self.accounts.lock();
        accounts.last_number += 1;
        let number = accounts.last_number;
        accounts
            .by_number
            .insert(number, Usage { member, active_bytes: 0, immutable_bytes: 0, is_stuck: false });
        BudgetAccount { budget: self.clone(), number }
    }

    fn update(&self, number: u64, change: impl FnOnce(&mut Usage)) {
        let accounts = &mut *self.accounts.lock();
        if let Some(usage) = accounts.by_number.get_mut(&number) {
            accounts.active_bytes -= usage.counted(usage.active_bytes);
            accounts.immutable_bytes -= usage.counted(usage.immutable_bytes);
            change(usage);
            accounts.active_bytes += usage.counted(usage.active_bytes);
            accounts.immutable_bytes += usage.counted(usage.immutable_bytes);
        }
    }

    fn remove(&self, number: u64) {
        self.update(number, |usage| (usage.active_bytes, usage.immutable_bytes) = (0, 0));
        self.accounts.lock().by_number.remove(&number);
        self.flushed.notify_all();
    }

    /// Asks for the flushes that are due. Returns whether the budget is spent.
    fn ask_for_flushes(&self) -> bool {
        let accounts = self.accounts.lock();
        let is_spent = accounts.active_bytes + accounts.immutable_bytes > self.limit_bytes;
        let mut due = Vec::new();
        if accounts.active_bytes > self.limit_bytes / 2 {
            let largest = accounts
                .by_number
                .iter()
                .max_by_key(|(_, usage)| usage.counted(usage.active_bytes));
            due.extend(largest.map(|(&number, usage)| (number, usage.member.clone(), true)));
        }
        if is_spent {
            let flushing = accounts
                .by_number
                .iter()
                .filter(|(_, usage)| usage.counted(usage.immutable_bytes) > 0);
            due.extend(flushing.map(|(&number, usage)| (number, usage.member.clone(), false)));
        }
        drop(accounts);
        for (number, member, wants_another) in due {
            if !member.upgrade().is_some_and(|member| member.hurry_flush(wants_another)) {
                self.update(number, |usage| usage.is_stuck = true);
                self.flushed.notify_all();
            }
        }
        is_spent
    }
}

/// One database's part of a budget.
pub(crate) struct BudgetAccount {
    budget: Arc<WriteBudget>,
    number: u64,
}

impl BudgetAccount {
    /// How far a database may get ahead of what it has reported.
    pub fn step_bytes(&self) -> usize {
        self.budget.limit_bytes / 2048
    }

    pub fn set_active(&self, bytes: usize) {
        self.budget.update(self.number, |usage| usage.active_bytes = bytes);
    }

    pub fn begin_flush(&self, bytes: usize) {
        self.budget.update(self.number, |usage| {
            usage.active_bytes = 0;
            usage.immutable_bytes += bytes;
        });
    }

    pub fn end_flush(&self, bytes: usize) {
        self.budget.update(self.number, |usage| {
            usage.immutable_bytes -= bytes;
            usage.is_stuck = false;
        });
        self.budget.flushed.notify_all();
    }

    pub fn close(&self) {
        self.budget.remove(self.number);
    }

    /// Starts the flushes that are due, and waits while the budget is spent. Returns whether it
    /// waited. The caller must hold no write lock, since its own database may be the one to flush.
    pub fn make_room(&self) -> bool {
        let budget = &self.budget;
        let mut has_waited = false;
        while budget.ask_for_flushes() {
            let mut accounts = budget.accounts.lock();
            if accounts.active_bytes + accounts.immutable_bytes > budget.limit_bytes {
                budget.flushed.wait_for(&mut accounts, RETRY);
                has_waited = true;
            }
        }
        has_waited
    }
}
