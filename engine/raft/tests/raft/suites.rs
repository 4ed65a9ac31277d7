//! openraft's own storage suites, on real files.

use std::io;

use openraft::StorageError;
use openraft::testing::log::{ApplicationStoreBuilder, ApplicationSuite, StoreBuilder, Suite};
use seekless::{Db, MAX_KEY_BYTES, Options};
use seekless_raft::{Command, LogStore, Outcome};
use tempfile::TempDir;

use crate::{Entry, Machine, Rows, Types, entry, rows, rows_of};

struct Builder;

impl StoreBuilder<Types, LogStore<Types>, Machine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, LogStore<Types>, Machine), StorageError<Types>> {
        let folder = tempfile::tempdir().unwrap();
        let db =
            Db::open_with(folder.path(), Options::default().write_buffer_bytes(64 << 10)).unwrap();
        let log = LogStore::open(&db, "test").await.unwrap();
        Ok((folder, log, Machine::open(&db, "test").await.unwrap()))
    }
}

/// Commands whose outcomes depend on those before them.
fn workload() -> Vec<(Command, Outcome)> {
    let (new, long_key) = (Command::new, vec![0; MAX_KEY_BYTES + 1]);
    vec![
        (new().only_if("a", None).put("a", "1").put("b", "1").put("c", "1"), Outcome::Applied),
        (new().only_if("a", None).put("a", "2"), Outcome::Unmet),
        (new().only_if("a", Some(b"1")).put("a", "3").delete_range("b", "c"), Outcome::Applied),
        (new().only_if("c", Some(b"1")).only_if("b", Some(b"1")).delete("a"), Outcome::Unmet),
        (new().put("d", "lost").put(&long_key, ""), Outcome::TooLarge),
        (new().only_if(&long_key, None), Outcome::TooLarge),
        (new().delete_range("", &long_key), Outcome::TooLarge),
        (new().put("d", vec![0; Command::MAX_BYTES]), Outcome::TooLarge),
        (new().put(&long_key[1..], "").delete_range("", &long_key[1..]), Outcome::Applied),
        (new().delete(&long_key[1..]).delete_range("z", "a"), Outcome::Applied),
        (new().only_if("d", None).delete("c").put("", ""), Outcome::Applied),
        (new().only_if("", None).delete(""), Outcome::Unmet),
    ]
}

impl ApplicationStoreBuilder<Types, LogStore<Types>, Machine, TempDir> for Builder {
    type State = Rows;

    fn entries(&self) -> Vec<Entry> {
        (0..).zip(workload()).map(|(index, (command, _))| entry(1, index, command)).collect()
    }

    fn expected_responses(&self) -> Vec<Outcome> {
        workload().into_iter().map(|(_, outcome)| outcome).collect()
    }

    fn expected_state(&self) -> Rows {
        rows_of(&[("", ""), ("a", "3")])
    }

    async fn read_state(&self, machine: &mut Machine) -> io::Result<Rows> {
        Ok(rows(&machine.view()))
    }
}

#[tokio::test]
async fn the_storage_suite_passes() {
    Suite::test_all(Builder).await.unwrap();
}

#[tokio::test]
async fn the_application_suite_passes() {
    ApplicationSuite::test_all(&Builder).await.unwrap();
}
