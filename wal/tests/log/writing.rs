use std::thread;

use seekless_wal::Log;
use seekless_wal::Urgency::{Relaxed, SyncFollows};

use crate::file::{File, replayed};

#[test]
fn writers_who_arrive_during_a_sync_share_the_next() {
    let (file, segment) = File::segment(0);
    let log = &Log::new(segment);
    thread::scope(|scope| {
        let closed_gate = file.gate.write().unwrap();
        for number in 0..8 {
            let (ticket, file) = (log.append(&[number], SyncFollows).unwrap(), &file);
            scope.spawn(move || {
                log.sync_through(ticket).unwrap();
                assert!(replayed(&[file.durable_bytes()]).contains(&Ok(vec![number])));
            });
            while file.state().syncs == 0 {
                thread::yield_now();
            }
        }
        drop(closed_gate);
    });
    log.sync().unwrap();
    assert_eq!(file.state().syncs, 2);
}

#[test]
fn a_failed_sync_is_never_retried() {
    let (file, segment) = File::segment(7);
    let log = Log::new(segment);
    let safe = log.append(b"safe", SyncFollows).unwrap();
    log.sync().unwrap();
    let doubtful = log.append(b"doubtful", SyncFollows).unwrap();
    file.state().fails_syncs = true;
    assert_eq!(log.sync_through(doubtful).unwrap_err().segment, 7);
    file.state().fails_syncs = false;

    assert!(log.sync().is_err() && log.append(b"later", Relaxed).is_err());
    assert!(log.sync_through(safe).is_ok());
    assert_eq!(file.state().syncs, 2);
}

#[test]
fn a_failed_write_stops_appends_but_earlier_records_can_be_synced() {
    let (file, segment) = File::segment(0);
    let log = Log::new(segment);
    assert!(log.append(b"", Relaxed).is_err(), "zeros must never pass for a record");
    log.append(b"earlier", Relaxed).unwrap();
    file.state().write_error = Some(std::io::ErrorKind::Other);
    assert!(log.append(b"refused", Relaxed).is_err());
    file.state().write_error = None;

    assert!(log.append(b"later", Relaxed).is_err() && log.rotate(&mut File::segment(1).1).is_err());
    log.sync().unwrap();
    assert_eq!(replayed(&[file.durable_bytes()]), [Ok(b"earlier".into())]);
}

#[test]
fn a_sync_covers_ended_segments_unless_they_were_released() {
    let [(first, segment), (second, mut next), (third, mut last)] = [0, 1, 2].map(File::segment);
    let log = Log::new(segment);
    log.append(b"first", Relaxed).unwrap();
    let through = log.rotate(&mut next).unwrap();
    log.append(b"second", Relaxed).unwrap();
    log.rotate(&mut last).unwrap();
    log.release(0, through);
    log.sync_through(through).unwrap();
    let syncs = || [&first, &second, &third].map(|file| file.state().syncs);
    assert_eq!(syncs(), [0, 0, 0]);
    log.sync().unwrap();
    assert_eq!(syncs(), [0, 1, 1]);
}

#[test]
fn appends_go_on_after_one_that_found_the_disk_full() {
    let (file, segment) = File::segment(0);
    let log = Log::new(segment);
    file.state().write_error = Some(std::io::ErrorKind::StorageFull);
    assert!(log.append(b"refused", Relaxed).is_err());
    file.state().write_error = None;
    log.append(b"later", Relaxed).unwrap();
    log.sync().unwrap();
    assert_eq!(replayed(&[file.durable_bytes()]), [Ok(b"later".into())]);
}
