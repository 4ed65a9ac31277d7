use fastrand::Rng;
use seekless_wal::{Fault, Log, ReplayError, SegmentId, Urgency::Relaxed};

use crate::file::{File, replayed};

/// A random log, of which the first `synced` payloads were synced.
struct History {
    files: Vec<File>,
    payloads: Vec<Result<Vec<u8>, ReplayError>>,
    synced: usize,
}

fn history(rng: &mut Rng, ends_synced: bool) -> History {
    let (file, segment) = File::segment(0);
    let (log, mut files, mut payloads, mut synced) = (Log::new(segment), vec![file], vec![], 0);
    for left in (0..rng.usize(1..20)).rev() {
        if rng.u8(..8) == 0 {
            let (file, mut segment) = File::segment(files.len() as u64);
            log.rotate(&mut segment).unwrap();
            files.push(file);
        }
        let payload = match rng.u8(..8) {
            0 => vec![0; rng.usize(1..100)],
            // A log stored as a value must not pass for records.
            1 => files[files.len() - 1].bytes().into_iter().take(200).collect(),
            _ => (0..rng.usize(1..100)).map(|_| rng.u8(..)).collect(),
        };
        log.append(&payload, Relaxed).unwrap();
        payloads.push(Ok(payload));
        if rng.u8(..5) == 0 || (ends_synced && left == 0) {
            log.sync().unwrap();
            synced = payloads.len();
        }
    }
    History { files, payloads, synced }
}

fn seeds(quick: u64) -> impl Iterator<Item = (u64, Rng)> {
    let is_long = std::env::var("SEEKLESS_LONG").is_ok_and(|setting| setting == "1");
    (0..quick * if is_long { 100 } else { 1 }).map(|seed| (seed, Rng::with_seed(seed)))
}

#[test]
fn records_come_back_in_order_whatever_zeros_follow_them() {
    for (seed, mut rng) in seeds(200) {
        let History { files, payloads, .. } = history(&mut rng, false);
        let padded = files.iter().map(|file| [file.bytes(), vec![0; rng.usize(..100)]].concat());
        assert_eq!(replayed(&Vec::from_iter(padded)), payloads, "seed {seed}");
    }
}

#[test]
fn any_loss_among_unsynced_bytes_leaves_a_prefix_with_all_that_was_synced() {
    for (seed, mut rng) in seeds(3000) {
        let History { files, payloads, synced } = history(&mut rng, false);
        let tear = |file: &File| {
            let (mut bytes, safe) = (file.bytes(), file.durable_bytes().len());
            for piece in bytes[safe..].chunks_mut(rng.usize(1..200)) {
                match rng.u8(..8) {
                    0 => piece.fill(0),
                    1 => rng.fill(piece),
                    _ => {}
                }
            }
            bytes.truncate(rng.usize(safe..=bytes.len() * 2));
            bytes
        };
        let found = replayed(&Vec::from_iter(files.iter().map(tear)));
        assert!(payloads.starts_with(&found) && found.len() >= synced, "seed {seed}");
    }
}

#[test]
fn a_flip_in_any_synced_byte_is_damage_and_replay_then_goes_on() {
    for (seed, mut rng) in seeds(20) {
        let History { files, payloads, .. } = history(&mut rng, true);
        for (index, file) in files.iter().enumerate() {
            for offset in 0..file.durable_bytes().len() {
                let mut segments = Vec::from_iter(files.iter().map(File::bytes));
                segments[index][offset] ^= 1 << rng.u8(..8);
                let (intact, errors): (Vec<_>, Vec<_>) =
                    replayed(&segments).into_iter().partition(Result::is_ok);
                let [Err(error)] = errors[..] else { panic!("seed {seed}, {offset}: {errors:?}") };
                assert!(error.segment == index as u64 && error.offset <= offset as u64);
                assert!(matches!(error.fault, Fault::Damaged(_)));
                assert!(intact.iter().all(|payload| payloads.contains(payload)));
                // A damaged segment header takes the whole segment with it.
                assert!(error.offset == 0 || intact.len() + 1 >= payloads.len());
            }
        }
    }
}

#[test]
fn a_segment_is_valid_only_under_its_own_number_and_salt() {
    let (file, segment) = File::segment(0);
    Log::new(segment).append(b"record", Relaxed).unwrap();
    assert!(matches!(SegmentId::read(1, &file.bytes()), Err(Fault::Damaged(_))));

    let mut bytes = file.bytes();
    let header = SegmentId::new(0, 1).header();
    bytes[..header.len()].copy_from_slice(&header);
    assert_eq!(replayed(&[bytes]), []);
}
