//! What openraft's suites leave out: limits, broken transfers and the lives of keyspaces.

use futures_util::TryStreamExt;
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::EntryOf;
use openraft::{RaftLogReader, RaftSnapshotBuilder};
use seekless::sim::Simulation;
use seekless::{Db, Options};
use seekless_raft::{Chunk, Command, LogStore};
use serde::{Deserialize, Serialize};

use crate::{Machine, Types, apply, entry, log_id, rows, rows_of};

fn database() -> Db {
    Simulation::new(0).open("/data", Options::default()).unwrap()
}

async fn machine_with(db: &Db, index: u64, command: Command) -> Machine {
    let mut machine = Machine::open(db, "test").await.unwrap();
    apply(&mut machine, vec![entry(1, index, command)]).await.unwrap();
    machine
}

/// A state machine of 3 MB at `index`, and its chunks.
async fn leader_at(index: u64) -> (Machine, Vec<Chunk<Types>>) {
    let fill = (0..300).fold(Command::new(), |fill, row| fill.put(format!("{row}"), [7; 10_000]));
    let mut leader = machine_with(&database(), index, fill).await;
    let chunks =
        leader.get_snapshot_builder().await.build_snapshot().await.unwrap().snapshot.into_chunks();
    (leader, chunks.try_collect().await.unwrap())
}

fn generations(db: &Db) -> usize {
    db.keyspace_names().iter().filter(|name| name.contains("/rows-")).count()
}

#[tokio::test]
async fn a_snapshot_arrives_in_bounded_chunks_and_replaces_all_rows_at_once() {
    let (db, (leader, chunks)) = (database(), leader_at(9).await);
    let mut follower = machine_with(&db, 0, Command::new().put("stale", "row")).await;
    let (before, mut receiver, mut received) = (follower.view(), follower.receiver(), None);
    assert_eq!(chunks.len(), 3);
    for chunk in chunks {
        assert!(rmp_serde::to_vec(&chunk).unwrap().len() < 1_100_000);
        received = receiver.add(chunk).await.unwrap();
        assert_eq!(rows(&follower.view()), rows(&before));
    }
    let received = received.unwrap();
    follower.install_snapshot(&received.meta, received.snapshot).await.unwrap();
    assert!(rows(&follower.view()) == rows(&leader.view()));

    assert_eq!((rows(&before), generations(&db)), (rows_of(&[("stale", "row")]), 2));
    drop(before);
    apply(&mut follower, vec![entry(1, 10, Command::new())]).await.unwrap();
    assert_eq!(generations(&db), 1);
}

#[tokio::test]
async fn opening_a_group_again_spares_a_snapshot_that_waits_to_be_installed() {
    let (db, (leader, chunks)) = (database(), leader_at(9).await);
    let mut follower = machine_with(&db, 0, Command::new().put("stale", "row")).await;
    let (mut receiver, mut received) = (follower.receiver(), None);
    for chunk in chunks {
        received = receiver.add(chunk).await.unwrap();
    }
    let (again, received) = (Machine::open(&db, "test").await.unwrap(), received.unwrap());
    let mut outlives_its_view = again.view().iter();
    follower.install_snapshot(&received.meta, received.snapshot).await.unwrap();
    assert!(rows(&follower.view()) == rows(&leader.view()));
    assert!(rows(&again.view()) == rows(&leader.view()));
    assert_eq!(generations(&db), 1);
    assert_eq!(outlives_its_view.next().unwrap().unwrap().0, "stale");
}

#[tokio::test]
async fn the_queued_work_of_a_node_that_was_shut_down_undoes_nothing() {
    let (db, (mut leader, _)) = (database(), leader_at(1).await);
    let set = |index, value| entry(1, index, Command::new().put("key", value));
    let mut old = machine_with(&db, 0, Command::new()).await;
    let mut new = Machine::open(&db, "test").await.unwrap();
    apply(&mut new, vec![set(1, "stale"), set(2, "fresh")]).await.unwrap();

    apply(&mut old, vec![set(1, "stale")]).await.unwrap();
    assert_eq!(rows(&new.view()), rows_of(&[("key", "fresh")]));
    let stale = leader.get_snapshot_builder().await.build_snapshot().await.unwrap();
    old.install_snapshot(&stale.meta, stale.snapshot).await.unwrap();
    assert!(rows(&new.view()) == rows_of(&[("key", "fresh")]));
    assert_eq!(new.applied_state().await.unwrap().0, Some(log_id(1, 2)));
}

#[tokio::test]
async fn a_broken_transfer_is_refused_and_leaves_nothing() {
    let (db, (mut leader, chunks), (_, others)) =
        (database(), leader_at(8).await, leader_at(9).await);
    let mut follower = machine_with(&db, 0, Command::new().put("kept", "row")).await;
    let mut receiver = follower.receiver();
    for (right, wrong) in [(0, &chunks[1]), (1, &chunks[2]), (2, &chunks[1]), (1, &others[1])] {
        for chunk in &chunks[..right] {
            assert!(receiver.add(chunk.clone()).await.unwrap().is_none());
        }
        let error = receiver.add(wrong.clone()).await.unwrap_err();
        assert!(error.to_string().contains("out of turn"), "{error}");
    }
    let mut snapshot = leader.get_snapshot_builder().await.build_snapshot().await.unwrap();
    snapshot.meta.last_log_id = Some(log_id(1, 99));
    follower.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap_err();

    apply(&mut follower, vec![entry(1, 1, Command::new())]).await.unwrap();
    assert_eq!((rows(&follower.view()), generations(&db)), (rows_of(&[("kept", "row")]), 1));
}

#[tokio::test]
async fn a_replication_read_is_bounded_and_a_hole_is_an_error() {
    let mut log = LogStore::<Types>::open(&database(), "test").await.unwrap();
    let large = |index| entry(1, index, Command::new().put("key", vec![0; 3 << 20]));
    log.append([0, 1, 2, 4].map(large), IOFlushed::noop()).await.unwrap();
    let mut reader = log.get_log_reader().await;
    assert_eq!(reader.limited_get_log_entries(0, 3).await.unwrap().len(), 2);
    assert_eq!(reader.try_get_log_entries(0..3).await.unwrap().len(), 3);
    let error = reader.try_get_log_entries(2..).await.err().unwrap();
    assert!(error.to_string().contains("lacks log entry 3"), "{error}");
}

#[tokio::test]
async fn the_log_keeps_types_that_need_a_self_describing_format() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Order {
        Buy {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            note: Option<String>,
            count: u32,
        },
    }
    impl std::fmt::Display for Order {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "{self:?}")
        }
    }
    openraft::declare_raft_types!(Shop: D = Order);

    let order = EntryOf::<Shop>::new_normal(log_id(1, 0), Order::Buy { note: None, count: 2 });
    let mut log = LogStore::<Shop>::open(&database(), "shop").await.unwrap();
    log.append([order.clone()], IOFlushed::noop()).await.unwrap();
    assert_eq!(log.get_log_reader().await.try_get_log_entries(..).await.unwrap(), [order]);
}

#[tokio::test]
async fn a_newer_format_or_a_missing_keyspace_is_refused() {
    let db = database();
    db.keyspace("test/log/state").unwrap().put("format", [3]).unwrap();
    let error = LogStore::<Types>::open(&db, "test").await.unwrap_err();
    assert!(error.to_string().contains("format version 3"), "{error}");

    drop(machine_with(&db, 0, Command::new().put("key", "value")).await);
    db.drop_keyspace("test/machine/rows-0").unwrap();
    let error = Machine::open(&db, "test").await.unwrap_err();
    assert!(error.to_string().contains("is gone"), "{error}");
}
