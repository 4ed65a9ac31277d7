//! Choosing a table's dictionary from a sample of its values.

use super::{Compressor, Dictionary};

/// How many bytes of values a table sees before it chooses.
pub(crate) const SAMPLE_BYTES: usize = 64 << 10;

/// A dictionary is stored and held in memory with its table, so it is a small part of the sample.
const SAMPLES_PER_DICTIONARY_VALUE: usize = 4;

/// Picks no dictionary, the `inherited` one or a new one, in that order of preference.
///
/// No dictionary decodes fastest, and an inherited one lets compactions carry values unchanged,
/// so each later choice has to beat the one before by a clear margin.
pub(crate) fn choose_dictionary(sample: &[&[u8]], inherited: &Dictionary) -> Dictionary {
    let every_few = |first| sample.iter().skip(first).step_by(SAMPLES_PER_DICTIONARY_VALUE);
    let mut fresh: Vec<u8> = every_few(0).flat_map(|value| value.iter().copied()).collect();
    fresh.truncate(SAMPLE_BYTES / SAMPLES_PER_DICTIONARY_VALUE);

    // A full sample stands for a table much larger than itself. A short one is the whole table,
    // which must then win back the dictionary's own size.
    let whole_table = sample.iter().map(|value| value.len()).sum::<usize>() < SAMPLE_BYTES;
    let cost = |dictionary: &Dictionary| {
        let mut compressor = Compressor::new(dictionary.clone());
        let stored_len = |value: &&[u8]| compressor.shrink(value).map_or(value.len(), <[u8]>::len);
        let values = every_few(2).map(stored_len).sum::<usize>() * SAMPLES_PER_DICTIONARY_VALUE;
        values + usize::from(whole_table) * dictionary.as_bytes().len()
    };

    let mut best = (cost(&Dictionary::default()), Dictionary::default());
    for candidate in [inherited.clone(), Dictionary::new(&fresh)] {
        if !candidate.as_bytes().is_empty() {
            let candidate_cost = cost(&candidate);
            if candidate_cost < best.0 - best.0 / 8 {
                best = (candidate_cost, candidate);
            }
        }
    }
    best.1
}
