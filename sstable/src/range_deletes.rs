//! Deleted ranges of keys, cut into fragments that do not overlap.

use smallvec::SmallVec;

use crate::encoding::{Parser, put_list, put_varint};
use crate::key::compare;
use crate::{Bytes, End, KeyRange, Malformed, Seq};

/// The sequence numbers of the deletes that cover a fragment, newest first.
pub type Seqs = SmallVec<[Seq; 2]>;

/// A range that the same deletes cover throughout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fragment {
    /// The keys.
    pub range: KeyRange,
    /// The deletes. Never empty.
    pub seqs: Seqs,
}

/// A set of range deletes. Finding those that cover a key is one binary search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeDeletes(Vec<Fragment>);

impl RangeDeletes {
    /// One delete.
    pub fn single(range: KeyRange, seq: Seq) -> Self {
        let mut deletes = Self::default();
        if !range.is_empty() {
            deletes.push(range, Seqs::from_slice(&[seq]));
        }
        deletes
    }

    /// The fragments, in key order.
    #[inline]
    pub fn fragments(&self) -> &[Fragment] {
        &self.0
    }

    /// Whether nothing is deleted.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fragment that holds `key`.
    #[inline]
    pub fn covering(&self, key: &[u8]) -> Option<&Fragment> {
        let fragment = self.ending_after(key).first()?;
        compare(&fragment.range.start, key).is_le().then_some(fragment)
    }

    /// The keys around `key` that the same deletes cover: its fragment, or the gap that it lies in.
    pub fn span_around(&self, key: &[u8]) -> (&[u8], Option<&[u8]>) {
        let rest = self.ending_after(key);
        let before = self.0[..self.0.len() - rest.len()].last();
        match rest.first().map(|fragment| &fragment.range) {
            Some(range) if compare(&range.start, key).is_le() => (&range.start, range.end.key()),
            next => (
                before.and_then(|before| before.range.end.key()).unwrap_or_default(),
                next.map(|next| &next.start[..]),
            ),
        }
    }

    /// The fragments that overlap `range`.
    pub fn overlapping(&self, range: &KeyRange) -> &[Fragment] {
        let rest = self.ending_after(&range.start);
        &rest[..rest.partition_point(|fragment| range.end.is_after(&fragment.range.start))]
    }

    #[inline]
    fn ending_after(&self, key: &[u8]) -> &[Fragment] {
        let ended = |fragment: &Fragment| !fragment.range.end.is_after(key);
        &self.0[self.0.partition_point(ended)..]
    }

    /// The smallest range that holds every fragment.
    pub fn hull(&self) -> Option<KeyRange> {
        Some(self.0.first()?.range.hull(&self.0.last()?.range))
    }

    /// The part that lies within `range`.
    pub fn clipped(&self, range: &KeyRange) -> Self {
        let mut clipped = Self::default();
        for fragment in self.overlapping(range).iter().filter(|_| !range.is_empty()) {
            clipped.push(fragment.range.intersection(range), fragment.seqs.clone());
        }
        clipped
    }

    /// Both sets as one, in linear time. `thin` gets each fragment's sequence numbers, newest
    /// first, and removes those that no reader needs.
    pub fn union(&self, other: &Self, thin: impl Fn(&mut Seqs)) -> Self {
        let mut union = Self(Vec::with_capacity(self.0.len() + other.0.len()));
        let mut sides = [&self.0[..], &other.0[..]];
        let mut done_before = Bytes::default();
        loop {
            // Most fragments overlap nothing, and are taken as they are.
            let mut has_taken = false;
            for side in [0, 1] {
                let next = sides[1 - side].first().map(|next| &next.range.start);
                let is_alone = |Fragment { range, .. }: &&Fragment| {
                    next.is_none_or(|next| !range.end.is_after(next))
                };
                if sides[side].first().is_some_and(|front| front.range.start >= done_before) {
                    while let Some((Fragment { range, seqs }, rest)) =
                        sides[side].split_first().filter(|(front, _)| is_alone(front))
                    {
                        let mut seqs = Seqs::from_slice(seqs);
                        thin(&mut seqs);
                        union.push(range.clone(), seqs);
                        (sides[side], has_taken) = (rest, true);
                    }
                }
            }
            if has_taken {
                continue;
            }
            let fronts = sides.map(<[Fragment]>::first);
            let fronts = || fronts.into_iter().flatten();
            let Some(first) = fronts().map(|fragment| &fragment.range.start).min() else {
                return union;
            };
            // The piece runs to the nearest place where a fragment starts or ends.
            let start = first.max(&done_before).clone();
            let (mut end, mut seqs) = (End::Unbounded, Seqs::new());
            for Fragment { range, seqs: own } in fronts() {
                if range.start <= start {
                    seqs.extend_from_slice(own);
                    end = end.min(range.end.clone());
                } else if end.is_after(&range.start) {
                    end = End::Before(range.start.clone());
                }
            }
            for side in &mut sides {
                if side.first().is_some_and(|front| front.range.end == end) {
                    side.split_off_first();
                }
            }
            done_before.assign(end.key().unwrap_or_default());
            seqs.sort_unstable_by(|a, b| b.cmp(a));
            thin(&mut seqs);
            union.push(KeyRange { start, end }, seqs);
        }
    }

    /// The range must not be empty.
    #[inline(always)]
    fn push(&mut self, range: KeyRange, seqs: Seqs) {
        match self.0.last_mut() {
            _ if seqs.is_empty() => {}
            Some(last) if last.seqs == seqs && last.range.end.key() == Some(&range.start) => {
                last.range.end = range.end;
            }
            _ => self.0.push(Fragment { range, seqs }),
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_list(out, &self.0, |out, fragment| {
            fragment.range.encode(out);
            put_list(out, fragment.seqs.iter().copied(), put_varint);
        });
    }

    pub(crate) fn decode(parser: &mut Parser<'_>) -> Result<Self, Malformed> {
        let fragments: Vec<Fragment> = parser.list(|parser| {
            let (range, seqs) = (KeyRange::decode(parser)?, parser.list(Parser::count)?);
            Ok(Fragment { range, seqs })
        })?;
        let apart = fragments.is_sorted_by(|a, b| !a.range.end.is_after(&b.range.start));
        let falling = |seqs: &Seqs| !seqs.is_empty() && seqs.is_sorted_by(|a, b| a >= b);
        match apart && fragments.iter().all(|fragment| falling(&fragment.seqs)) {
            true => Ok(Self(fragments)),
            false => Err(Malformed("range deletes are out of order")),
        }
    }
}
