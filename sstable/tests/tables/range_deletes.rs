use fastrand::Rng;
use seekless_sstable::{End, KeyRange, RangeDeletes, Seqs};

use crate::{awkward_bytes, for_seeds};

fn any_range(rng: &mut Rng) -> KeyRange {
    let start = awkward_bytes(rng, 3).into();
    let end = awkward_bytes(rng, 3).into();
    KeyRange { start, end: if rng.u8(..10) == 0 { End::Unbounded } else { End::Before(end) } }
}

/// Unites the deletes in a random order of pairs. Delete `n` has sequence number `n`.
fn unite(ranges: &[KeyRange], rng: &mut Rng, drop_unseen: impl Fn(&mut Seqs)) -> RangeDeletes {
    let singles =
        ranges.iter().zip(0..).map(|(range, seq)| RangeDeletes::single(range.clone(), seq));
    let mut sets = Vec::from_iter(singles.chain([RangeDeletes::default()]));
    while sets.len() > 1 {
        rng.shuffle(&mut sets);
        let other = sets.pop().unwrap();
        sets[0] = sets[0].union(&other, &drop_unseen);
    }
    sets.remove(0)
}

#[test]
fn a_union_covers_each_key_with_just_its_deletes() {
    for_seeds(300, |rng| {
        let ranges: Vec<_> = (0..rng.usize(..12)).map(|_| any_range(rng)).collect();
        let all = unite(&ranges, rng, |_| {});
        let newest = unite(&ranges, rng, |seqs| seqs.truncate(1));
        let window = std::iter::repeat_with(|| any_range(rng)).find(|range| !range.is_empty());
        let window = window.unwrap();
        let clipped = all.clipped(&window);
        for key in (0..200).map(|_| awkward_bytes(rng, 4)) {
            let covering = (0..ranges.len()).rev().filter(|&seq| ranges[seq].contains(&key));
            let expected: Vec<_> = covering.map(|seq| seq as u64).collect();
            let seqs =
                |set: &RangeDeletes| set.covering(&key).map_or(vec![], |it| it.seqs.to_vec());
            assert_eq!(seqs(&all), expected);
            assert_eq!(seqs(&newest), expected[..expected.len().min(1)]);
            assert_eq!(seqs(&clipped), if window.contains(&key) { expected } else { vec![] });
        }
        for pair in newest.fragments().windows(2) {
            let end = &pair[0].range.end;
            let start = &pair[1].range.start;
            assert!(!end.is_after(start), "fragments overlap");
            assert!(end.key() != Some(start) || pair[0].seqs != pair[1].seqs, "a needless cut");
        }
    });
}

#[test]
fn the_keys_deleted_around_a_key_reach_to_the_first_gap_that_a_reader_sees() {
    for_seeds(200, |rng| {
        let count = rng.u8(1..100);
        let gap_odds = rng.u8(2..60);
        let mut set = RangeDeletes::default();
        let mut deleted_at = vec![None; usize::from(count) + 1];
        for byte in 0..count {
            if rng.u8(..gap_odds) > 0 {
                let seq = rng.u64(1..100);
                let range = KeyRange::prefix(&[byte]);
                set = set.union(&RangeDeletes::single(range, seq), |_| {});
                deleted_at[usize::from(byte)] = Some(seq);
            }
        }
        for seq in [0, 50, 90, 97, u64::MAX] {
            let is_deleted = |byte: &u8| deleted_at[usize::from(*byte)].is_some_and(|at| at <= seq);
            for byte in 0..=count {
                let first = (0..=byte).rev().take_while(is_deleted).last();
                let last = (byte..=count).take_while(is_deleted).last();
                let expected = first.zip(last).map(|(first, last)| {
                    KeyRange::prefix(&[first]).hull(&KeyRange::prefix(&[last]))
                });
                assert_eq!(set.deleted_around(&[byte, 7], seq), expected);
            }
        }
    });
}
