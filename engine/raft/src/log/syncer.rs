//! Group commit: one sync answers every request that was waiting when it began.

use std::io;

use openraft::RaftTypeConfig;
use openraft::storage::IOFlushed;
use seekless::Db;
use tokio::sync::mpsc;

use crate::blocking::blocking;

/// With this many requests waiting, an append waits for the disk too.
const MAX_WAITING: usize = 1024;

/// Each request brings the database, so that an idle task does not hold it open.
type Request<C> = (Db, IOFlushed<C>);

/// The handle of a task that syncs, and that ends when this is dropped.
#[derive(Debug)]
pub struct Syncer<C: RaftTypeConfig>(mpsc::Sender<Request<C>>);

impl<C: RaftTypeConfig> Syncer<C> {
    pub fn start() -> Self {
        let (sender, requests) = mpsc::channel(MAX_WAITING);
        tokio::spawn(serve(requests));
        Self(sender)
    }

    /// Has `callback` told, after all earlier ones, when all that `db` now holds is durable.
    pub async fn request(&self, db: &Db, callback: IOFlushed<C>) -> io::Result<()> {
        self.0.send((db.clone(), callback)).await.map_err(|_| stopped())
    }
}

pub fn stopped() -> io::Error {
    io::Error::other("the runtime that opened the log store has stopped; open the store again")
}

async fn serve<C: RaftTypeConfig>(mut requests: mpsc::Receiver<Request<C>>) {
    let mut group = Vec::new();
    while requests.recv_many(&mut group, MAX_WAITING).await > 0 {
        let (handles, callbacks): (Vec<_>, Vec<_>) = group.drain(..).unzip();
        let synced = blocking(move || Ok(handles[0].sync())).await;
        for callback in callbacks {
            callback.io_completed(match &synced {
                Ok(synced) => synced.clone().map_err(io::Error::other),
                Err(cancelled) => Err(io::Error::other(cancelled.to_string())),
            });
        }
    }
}
