//! The log's own work, on a file in memory: framing, checksums and replay.

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput};
use seekless_wal::{Log, Segment, SegmentFile, SegmentId, SyncFile, Urgency, replay};
use std::io;
use std::sync::{Arc, mpsc};

const RECORDS: usize = 1_000;
const ID: SegmentId = SegmentId::new(1, 7);

/// Hands its bytes back when the log lets go of it.
struct MemoryFile {
    bytes: Vec<u8>,
    finished: mpsc::Sender<Vec<u8>>,
}

impl SegmentFile for MemoryFile {
    fn write_at(
        &mut self,
        offset: u64,
        header: &[u8],
        payload: &[u8],
        _: Urgency,
    ) -> io::Result<()> {
        self.bytes.resize(offset as usize, 0);
        self.bytes.extend_from_slice(header);
        self.bytes.extend_from_slice(payload);
        Ok(())
    }

    fn sync_handle(&self) -> Arc<dyn SyncFile> {
        Arc::new(NothingToSync)
    }
}

impl Drop for MemoryFile {
    fn drop(&mut self) {
        self.finished.send(std::mem::take(&mut self.bytes)).ok();
    }
}

struct NothingToSync;

impl SyncFile for NothingToSync {
    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

fn empty_log(payload_bytes: usize) -> (Log, mpsc::Receiver<Vec<u8>>) {
    // Written once beforehand, so that no append pays for a fresh page.
    let mut bytes = vec![1; RECORDS * (payload_bytes + 64)];
    bytes.splice(.., ID.header());
    let (finished, receiver) = mpsc::channel();
    (Log::new(Segment { id: ID, file: Box::new(MemoryFile { bytes, finished }) }), receiver)
}

fn append_all(log: &Log, payload: &[u8]) {
    for _ in 0..RECORDS {
        log.append(payload, Urgency::Relaxed).unwrap();
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("wal");
    group.throughput(Throughput::Elements(RECORDS as u64));
    for payload_bytes in [128, 4_096] {
        let payload = vec![b'p'; payload_bytes];
        group.bench_function(BenchmarkId::new("append", payload_bytes), |bencher| {
            let fresh = || empty_log(payload_bytes);
            bencher.iter_batched_ref(
                fresh,
                |(log, _)| append_all(log, &payload),
                BatchSize::PerIteration,
            );
        });

        let (log, finished) = empty_log(payload_bytes);
        append_all(&log, &payload);
        drop(log);
        let bytes = finished.recv().unwrap();
        let segments = [(ID.number, &bytes[..])];
        group.bench_function(BenchmarkId::new("replay", payload_bytes), |bencher| {
            bencher.iter(|| assert_eq!(replay(&segments).flatten().count(), RECORDS));
        });
    }
    group.finish();
    criterion.final_summary();
}
