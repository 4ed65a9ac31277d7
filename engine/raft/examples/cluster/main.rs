//! A replicated store of three nodes on loopback, and its throughput.
//!
//! ```text
//! cargo run --release -p seekless-raft --example cluster
//! ```
//!
//! The nodes share this process. Each has its own port, and its own database in a temporary folder.

mod node;
mod wire;

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use seekless::Db;
use seekless_raft::{Command, Outcome};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use tokio::net::TcpListener;

use node::Node;
use wire::{Client, Peer, Request, Result};

const TURN: Duration = Duration::from_secs(2);
const VALUE: [u8; 100] = [b'v'; 100];

fn main() -> Result<()> {
    // Declared first, so that it is deleted only once the nodes have stopped.
    let folder = tempfile::tempdir()?;
    let open = |id| Db::open(folder.path().join(format!("node-{id}")));
    let databases = [open(0)?, open(1)?, open(2)?];
    tokio::runtime::Runtime::new()?.block_on(run(&databases))
}

async fn run(databases: &[Db]) -> Result<()> {
    let mut addresses = Vec::new();
    for (id, db) in (0..).zip(databases) {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        addresses.push(listener.local_addr()?.to_string());
        tokio::spawn(Node::start(id, db, node::config()).await?.serve(listener));
    }
    Peer::new(&addresses[0]).call::<()>(&Request::Initialize(addresses.clone())).await?;
    println!("Three nodes at {}", addresses.join(", "));

    let mut client = Client::new(&addresses);
    for name in ["ada", "bob"] {
        let claim = Command::new().only_if("owner", None).put("owner", name);
        let outcome: Outcome = client.call(&Request::Write(claim)).await?;
        println!("Put owner={name} if there is none: {outcome:?}");
    }
    let owner: Option<ByteBuf> = client.call(&Request::Read("owner".into())).await?;
    println!("Linearizable read of owner: {}\n", owner.ok_or("it is absent")?.escape_ascii());

    println!("{:<20}{:>8}{:>12}", "Request", "Clients", "Requests/s");
    for (name, clients, puts) in [("1 put", 1, 1), ("1 put", 64, 1), ("100 puts", 64, 100)] {
        let write = move |number| {
            let keys = (number * puts..(number + 1) * puts).map(key);
            Request::Write(keys.fold(Command::new(), |command, key| command.put(key, VALUE)))
        };
        measure::<Outcome>(name, &addresses, clients, write).await?;
    }
    for clients in [1, 64] {
        let read = |number| Request::Read(key(number));
        measure::<Option<ByteBuf>>("linearizable get", &addresses, clients, read).await?;
    }
    Ok(())
}

/// Sixteen bytes, in scattered order.
fn key(number: u64) -> String {
    format!("{:016x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Prints how many requests a second are answered, when each client has one in flight.
async fn measure<T: DeserializeOwned + Send + 'static>(
    name: &str,
    addresses: &[String],
    clients: u64,
    request: impl Fn(u64) -> Request + Copy + Send + 'static,
) -> Result<()> {
    let start = Instant::now();
    let tasks = (0..clients).map(|first| {
        let mut client = Client::new(addresses);
        tokio::spawn(async move {
            let mut answered = 0;
            while start.elapsed() < TURN {
                client.call::<T>(&request(first + answered * clients)).await?;
                answered += 1;
            }
            Ok(answered)
        })
    });
    let answered = try_join_all(tasks).await?.into_iter().sum::<Result<u64>>()?;
    println!("{name:<20}{clients:>8}{:>12.0}", answered as f64 / start.elapsed().as_secs_f64());
    Ok(())
}
