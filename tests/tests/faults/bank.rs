//! Accounts in two keyspaces. Transfer `n` is always the same, so their count gives every balance.

use std::time::Duration;

use seekless::{Db, Keyspace, KeyspaceOptions, MergeOperator, Result, Transaction};
use seekless_tests::{key, number_in};

const ACCOUNTS: usize = 200;

pub struct Bank {
    db: Db,
    branches: [Keyspace; 2],
}

/// The balances after some transfers. They start at zero, and so always sum to zero.
pub struct Ledger {
    transfers: i64,
    balances: [i64; ACCOUNTS],
}

impl Bank {
    pub fn open(db: &Db) -> Result<Self> {
        let counter = KeyspaceOptions::default().merge_operator(MergeOperator::counter());
        let branch = |name| db.keyspace_with(name, counter.clone());
        Ok(Self { db: db.clone(), branches: [branch("north")?, branch("south")?] })
    }

    /// Makes the next transfer, and returns how many there then are.
    pub fn transfer(&self) -> Result<i64> {
        let body = |tx: &mut Transaction| {
            let count = number_in(tx.get(&self.db, "transfers")?) + 1;
            let (from, to, amount) = transfer_number(count);
            let (payer, payee) = (&self.branches[from % 2], &self.branches[to % 2]);
            let left = number_in(tx.get(payer, key(from as u64))?) - amount;
            tx.put(payer, key(from as u64), left.to_le_bytes());
            tx.merge(payee, key(to as u64), amount.to_le_bytes());
            tx.put(&self.db, "transfers", count.to_le_bytes());
            Ok(count)
        };
        if number_in(self.db.get("transfers")?) % 8 == 0 {
            self.db.transact_exclusively(Duration::MAX, body)
        } else {
            self.db.transact(body)
        }
    }

    /// Checks one instant against `ledger`, which it brings up to date. Returns the transfers made.
    pub fn audit(&self, ledger: &mut Ledger) -> Result<i64> {
        let (snapshot, mut balances) = (self.db.snapshot(), [0; ACCOUNTS]);
        let transfers = number_in(snapshot.get(&self.db, "transfers")?);
        for row in self.branches.iter().flat_map(|branch| snapshot.iter(branch)) {
            let (key, balance) = row?;
            let account: usize = str::from_utf8(&key[3..]).unwrap().parse().unwrap();
            balances[account] = number_in(Some(balance));
        }
        assert_eq!(balances.iter().sum::<i64>(), 0, "money was made or lost");
        assert!(transfers >= ledger.transfers, "{transfers} transfers after {}", ledger.transfers);
        for (from, to, amount) in (ledger.transfers + 1..=transfers).map(transfer_number) {
            ledger.balances[from] -= amount;
            ledger.balances[to] += amount;
        }
        ledger.transfers = transfers;
        assert_eq!(balances, ledger.balances);
        Ok(transfers)
    }
}

impl Default for Ledger {
    fn default() -> Self {
        Self { transfers: 0, balances: [0; ACCOUNTS] }
    }
}

fn transfer_number(number: i64) -> (usize, usize, i64) {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    (rng.usize(..ACCOUNTS), rng.usize(..ACCOUNTS), rng.i64(1..1000))
}
