//! What nodes and clients say to each other: length-prefixed MessagePack over TCP.
//!
//! It has no authentication or encryption, so it is for loopback only.

use std::time::Duration;

use openraft::raft::AppendEntriesRequest;
use openraft::raft::VoteRequest;
use openraft::type_config::alias::VoteOf;
use rmp_serde::{Deserializer, Serializer};
use seekless_raft::{Chunk, Command, Outcome};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

openraft::declare_raft_types!(pub Types: D = Command, R = Outcome);

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const MAX_FRAME_BYTES: usize = 2 * Command::MAX_BYTES;
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const LEADER_TIMEOUT: Duration = Duration::from_secs(20);

/// Each is answered with a `Result<T, String>`, where `T` is as noted.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// `StreamAppendResult`.
    Append(AppendEntriesRequest<Types>),
    /// `VoteResponse`.
    Vote(VoteRequest<Types>),
    /// `Option<SnapshotResponse>`, which is there after the last chunk.
    Snapshot(VoteOf<Types>, Chunk<Types>),
    /// `Outcome`.
    Write(Command),
    /// `Option<ByteBuf>`, read linearizably.
    Read(String),
    /// `()`. Forms a cluster of these addresses, whose ids count from 0.
    Initialize(Vec<String>),
    /// `()`. Adds a voter with this id and address, once it has caught up.
    Join(u64, String),
    /// [`Status`].
    Status,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub is_leader: bool,
    pub last_logged: Option<u64>,
    pub applied: Option<u64>,
    pub purged: Option<u64>,
    pub snapshots_received: u64,
}

/// With field names and in serde's human-readable form, as in the stores. Otherwise a type with a
/// skipped field, or with an `IpAddr` inside a tagged enum, would be sent and not understood.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(256);
    message.serialize(&mut Serializer::new(&mut bytes).with_struct_map().with_human_readable())?;
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    Ok(T::deserialize(&mut Deserializer::from_read_ref(message).with_human_readable())?)
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        let length = u32::try_from(message.len())?.to_be_bytes();
        Ok(self.0.write_all(&[&length, message].concat()).await?)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let length = self.0.read_u32().await? as usize;
        if length > MAX_FRAME_BYTES {
            Err(format!("a message has {length} bytes, and the limit is {MAX_FRAME_BYTES}"))?;
        }
        let mut message = vec![0; length];
        self.0.read_exact(&mut message).await?;
        decode(&message)
    }
}

/// One node, connected to when needed.
pub struct Peer {
    address: String,
    idle: Option<Connection>,
}

impl Peer {
    pub fn new(address: &str) -> Self {
        Self { address: address.to_owned(), idle: None }
    }

    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        timeout(CALL_TIMEOUT, async {
            // Taken out, so that a call that is cancelled leaves no half-used connection.
            let mut connection = match self.idle.take() {
                Some(connection) => connection,
                None => Connection::new(TcpStream::connect(&self.address).await?)?,
            };
            connection.send(&encode(request)?).await?;
            let answer: std::result::Result<T, String> = connection.receive().await?;
            self.idle = Some(connection);
            Ok(answer?)
        })
        .await?
    }
}

/// A client of a whole cluster.
pub struct Client(Vec<Peer>);

impl Client {
    pub fn new(addresses: &[String]) -> Self {
        Self(addresses.iter().map(|address| Peer::new(address)).collect())
    }

    /// Tries each node in turn until the leader answers. A write may thus be applied twice.
    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        let deadline = Instant::now() + LEADER_TIMEOUT;
        loop {
            match self.0[0].call(request).await {
                Err(_) if Instant::now() < deadline => self.0.rotate_left(1),
                answer => return answer,
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}
