use std::io;
use std::sync::{Arc, Mutex, MutexGuard, RwLock};

use seekless_wal::{ReplayError, Segment, SegmentFile, SegmentId, SyncFile, Urgency, replay};

/// A segment's file. Clones share it.
#[derive(Clone, Default)]
pub struct File {
    state: Arc<Mutex<State>>,
    /// A sync cannot end while this is held for writing.
    pub gate: Arc<RwLock<()>>,
}

#[derive(Default)]
pub struct State {
    pub bytes: Vec<u8>,
    pub synced_bytes: usize,
    pub syncs: usize,
    pub write_error: Option<io::ErrorKind>,
    pub fails_syncs: bool,
}

impl File {
    pub fn segment(number: u64) -> (Self, Segment) {
        let (id, file) = (SegmentId::new(number, 0x5a17), Self::default());
        let (bytes, synced_bytes) = (id.header(), id.header().len());
        *file.state() = State { bytes, synced_bytes, ..State::default() };
        (file.clone(), Segment { id, file: Box::new(file) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.state().bytes.clone()
    }

    pub fn durable_bytes(&self) -> Vec<u8> {
        let state = self.state();
        state.bytes[..state.synced_bytes].to_vec()
    }
}

impl SegmentFile for File {
    fn write_at(&mut self, at: u64, header: &[u8], payload: &[u8], _: Urgency) -> io::Result<()> {
        let mut state = self.state();
        assert_eq!(at, state.bytes.len() as u64);
        if let Some(kind) = state.write_error {
            return Err(kind.into());
        }
        state.bytes.extend([header, payload].concat());
        Ok(())
    }

    fn sync_handle(&self) -> Arc<dyn SyncFile> {
        Arc::new(self.clone())
    }
}

impl SyncFile for File {
    /// It covers only what was written before it began.
    fn sync(&self) -> io::Result<()> {
        let mut state = self.state();
        state.syncs += 1;
        let (written_bytes, fails) = (state.bytes.len(), state.fails_syncs);
        drop(state);
        drop(self.gate.read());
        if fails {
            return Err(io::ErrorKind::Other.into());
        }
        self.state().synced_bytes = written_bytes;
        Ok(())
    }
}

/// Replays segments that are numbered from zero.
pub fn replayed(segments: &[Vec<u8>]) -> Vec<Result<Vec<u8>, ReplayError>> {
    let numbered: Vec<_> = (0..).zip(segments.iter().map(Vec::as_slice)).collect();
    replay(&numbered).map(|record| record.map(|record| record.payload.to_vec())).collect()
}
