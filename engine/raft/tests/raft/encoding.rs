//! An application's own types come back as they were stored, or are not stored.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use futures_util::{TryStreamExt, stream};
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::EntryOf;
use openraft::{Membership, RaftLogReader, RaftSnapshotBuilder, Vote};
use seekless::sim::Simulation;
use seekless::{Db, Options};
use seekless_raft::{Chunk, Command, LogStore, Outcome, StateMachine, check_storable};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{log_id, wire};

openraft::declare_raft_types!(Network: D = Change);
openraft::declare_raft_types!(Hosts: D = Command, R = Outcome, NodeId = Id, Node = Tagged);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Change {
    Plain(IpAddr, u128),
    Tagged(Tagged),
    Untagged(Untagged),
    Flattened {
        outside: IpAddr,
        #[serde(flatten)]
        inside: Addresses,
    },
    Beside(Tagged, Untagged),
    Patch(BTreeMap<u8, Vec<Option<Option<u8>>>>),
    Flag(Option<()>),
    CarefulPatch {
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        name: Option<Option<String>>,
    },
    NeverRead {
        #[serde(skip_serializing)]
        count: u8,
    },
    Nested(Vec<Change>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    #[default]
    Nowhere,
    Host {
        ip: IpAddr,
        token: [u8; 4],
    },
    Route {
        gateway: Ipv4Addr,
        id: [u8; 16],
    },
    Huge {
        number: u128,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Socket(SocketAddr),
    Text(String),
    Numbers(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Addresses {
    v6: Ipv6Addr,
    sockets: (SocketAddrV4, SocketAddrV6),
    names: HashMap<IpAddr, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
enum Id {
    Address(IpAddr),
}

impl Default for Id {
    fn default() -> Self {
        Self::Address(GATEWAY.into())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

const GATEWAY: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const V6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1);
const HOST: Tagged = Tagged::Host { ip: IpAddr::V4(GATEWAY), token: [1, 2, 3, 4] };
const ROUTE: Tagged = Tagged::Route { gateway: GATEWAY, id: [7; 16] };

fn database() -> Db {
    Simulation::new(0).open("/data", Options::default()).unwrap()
}

fn entry(index: u64, change: Change) -> EntryOf<Network> {
    EntryOf::<Network>::new_normal(log_id(1, index), change)
}

async fn entries(db: &Db) -> std::io::Result<Vec<EntryOf<Network>>> {
    let mut log = LogStore::<Network>::open(db, "test").await?;
    log.get_log_state().await?;
    log.get_log_reader().await.try_get_log_entries(..).await
}

/// Those that release 0.1.0 stored and could not read.
fn troublesome_changes() -> Vec<Change> {
    let inside = Addresses {
        v6: V6,
        sockets: (SocketAddrV4::new(GATEWAY, 80), SocketAddrV6::new(V6, 443, 0, 0)),
        names: (0..20).map(|last| (IpAddr::from([192, 0, 2, last]), last.to_string())).collect(),
    };
    vec![
        Change::Tagged(HOST),
        Change::Tagged(ROUTE),
        Change::Untagged(Untagged::Socket((GATEWAY, 80).into())),
        Change::Untagged(Untagged::Socket((V6, 80).into())),
        Change::Flattened { outside: V6.into(), inside },
        Change::Beside(HOST, Untagged::Numbers(vec![1, 2, 3, 4])),
    ]
}

fn easy_changes() -> Vec<Change> {
    vec![
        Change::Plain(V6.into(), u128::MAX),
        Change::Untagged(Untagged::Numbers(vec![1, 2, 3, 4])),
        Change::Untagged(Untagged::Text("a name".into())),
        Change::Patch([(1, vec![None, Some(Some(2))])].into()),
        Change::CarefulPatch { name: Some(None) },
        Change::CarefulPatch { name: None },
    ]
}

/// Stores `entry` as release 0.1.0 did.
fn store_in_format_1(db: &Db, entry: &EntryOf<Network>) {
    db.keyspace("test/log/state").unwrap().put("format", [1]).unwrap();
    let bytes = rmp_serde::to_vec_named(entry).unwrap();
    db.keyspace("test/log/entries").unwrap().put(entry.index().to_be_bytes(), bytes).unwrap();
}

#[tokio::test]
async fn addresses_come_back_from_tagged_untagged_and_flattened_types() {
    let db = database();
    let changes = [troublesome_changes(), easy_changes()].concat();
    let written: Vec<_> = (0..).zip(changes).map(|(index, change)| entry(index, change)).collect();
    let mut log = LogStore::<Network>::open(&db, "test").await.unwrap();
    log.append(written.clone(), IOFlushed::noop()).await.unwrap();
    assert_eq!(entries(&db).await.unwrap(), written);
    let sent: Vec<EntryOf<Network>> = wire::decode(&wire::encode(&written).unwrap()).unwrap();
    assert_eq!(sent, written);
}

#[tokio::test]
async fn what_would_not_come_back_is_refused_with_its_whole_append() {
    let db = database();
    let mut log = LogStore::<Network>::open(&db, "test").await.unwrap();
    let good = entry(0, Change::Tagged(HOST));
    let changes = [
        Change::Tagged(Tagged::Huge { number: 1 }),
        Change::NeverRead { count: 1 },
        Change::Patch([(1, vec![None, Some(None)])].into()),
        Change::Flag(Some(())),
    ];
    for change in changes {
        assert_eq!(check_storable(&change).unwrap_err().kind(), std::io::ErrorKind::InvalidInput);
        let bad = entry(1, Change::Nested(vec![change]));
        let error = log.append([good.clone(), bad], IOFlushed::noop()).await.unwrap_err();
        assert!(error.to_string().contains("would not read back"), "{error}");
        assert_eq!(entries(&db).await.unwrap(), []);
    }
    log.append([good.clone()], IOFlushed::noop()).await.unwrap();
    assert_eq!(entries(&db).await.unwrap(), [good]);
}

#[tokio::test]
async fn entries_that_format_1_could_not_read_come_back_beside_new_ones() {
    for change in troublesome_changes() {
        let bytes = rmp_serde::to_vec_named(&change).unwrap();
        assert!(rmp_serde::from_slice::<Change>(&bytes).is_err(), "{change}");
    }
    for change in [troublesome_changes(), easy_changes()].concat() {
        let db = database();
        let written = [entry(0, change.clone()), entry(1, change)];
        store_in_format_1(&db, &written[0]);
        let mut log = LogStore::<Network>::open(&db, "test").await.unwrap();
        log.append([written[1].clone()], IOFlushed::noop()).await.unwrap();
        assert_eq!(entries(&db).await.unwrap(), written);
        let format = db.keyspace("test/log/state").unwrap().get("format").unwrap();
        assert_eq!(format.as_deref(), Some(&[2][..]));
    }
}

/// Taking every array of four for an address would decode, and turn the numbers into text.
#[tokio::test]
async fn a_format_1_entry_is_never_guessed_wrongly() {
    let db = database();
    store_in_format_1(&db, &entry(0, Change::Beside(ROUTE, Untagged::Numbers(vec![1, 2, 3, 4]))));
    let error = entries(&db).await.unwrap_err();
    assert!(error.to_string().contains("a stored row is not a"), "{error}");
}

#[tokio::test]
async fn a_format_1_store_opens_read_only() {
    let folder = tempfile::tempdir().unwrap();
    let written = entry(0, Change::Tagged(HOST));
    store_in_format_1(&Db::open(folder.path()).unwrap(), &written);
    let db = Db::open_with(folder.path(), Options::default().read_only(true)).unwrap();
    assert_eq!(entries(&db).await.unwrap(), [written]);
}

#[tokio::test]
async fn addresses_come_back_from_votes_memberships_and_snapshots() {
    let db = database();
    let id = Id::default();
    let position = openraft::testing::log_id::<Hosts>(1, id, 0);
    let members =
        Membership::new(vec![BTreeSet::from([id])], BTreeMap::from([(id, HOST)])).unwrap();
    let entry = EntryOf::<Hosts>::new_membership(position, members.clone());

    let mut log = LogStore::<Hosts>::open(&db, "test").await.unwrap();
    log.save_vote(&Vote::new(1, id)).await.unwrap();
    log.append([entry.clone()], IOFlushed::noop()).await.unwrap();
    log.save_committed(Some(position)).await.unwrap();
    let mut reader = log.get_log_reader().await;
    assert_eq!(reader.read_vote().await.unwrap(), Some(Vote::new(1, id)));
    assert_eq!(reader.try_get_log_entries(..).await.unwrap(), std::slice::from_ref(&entry));
    assert_eq!(log.read_committed().await.unwrap(), Some(position));
    log.purge(position).await.unwrap();
    assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(position));

    let mut leader = StateMachine::<Hosts>::open(&db, "leader").await.unwrap();
    leader.apply(stream::iter([Ok((entry, None))])).await.unwrap();
    let snapshot = leader.get_snapshot_builder().await.build_snapshot().await.unwrap().snapshot;
    let chunk = snapshot.into_chunks().try_next().await.unwrap().unwrap();
    let chunk: Chunk<Hosts> = wire::decode(&wire::encode(&chunk).unwrap()).unwrap();
    let mut follower = StateMachine::<Hosts>::open(&db, "follower").await.unwrap();
    let received = follower.receiver().add(chunk).await.unwrap().unwrap();
    follower.install_snapshot(&received.meta, received.snapshot).await.unwrap();
    let (applied, stored) = follower.applied_state().await.unwrap();
    assert_eq!((applied, stored.membership()), (Some(position), &members));
}
