//! Many gets at once. They are the ordinary gets, run after passes that fetch what they will need.

use seekless_filter::KeyHash;
use seekless_sstable::{BlockPlace, Bytes, DiskWatch};

use super::Reader;
use super::lookup::{Counting, Lookup};
use crate::Result;
use crate::version::LiveTable;

/// As many keys as can have their cache lines in flight without evicting each other's.
const GROUP_KEYS: usize = 64;

type Seek<'a> = (KeyHash, &'a LiveTable, &'a BlockPlace);

impl Reader<'_> {
    pub fn multi_get(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Bytes>>> {
        self.view.check()?;
        keys.iter().try_for_each(|key| self.check(key.as_ref()))?;
        let mut values = Vec::with_capacity(keys.len());
        for group in keys.chunks(GROUP_KEYS) {
            let mut lookups: Vec<_> =
                group.iter().map(|key| Lookup::new(self, key.as_ref())).collect();
            lookups.iter_mut().for_each(locate);
            let seeks =
                lookups.iter().filter_map(|lookup| Some((lookup.hash, lookup.located.as_ref()?)));
            fetch_rows(
                &seeks.map(|(hash, (table, place))| (hash, *table, place)).collect::<Vec<_>>(),
            );
            for lookup in &lookups {
                let mut value = Bytes::default();
                let resolution = lookup.run(Some(&mut value), &mut Counting::new(self.space))?;
                values.push(resolution.exists.then_some(value));
            }
        }
        Ok(values)
    }
}

fn locate(lookup: &mut Lookup<'_>) {
    let table = lookup.first_seek().filter(|_| lookup.newest_in_memory().is_none());
    lookup.located = table.and_then(|table| Some((table, table.locate(lookup.key)?)));
}

/// Prefetches each row. Once one turns out to be on the disk, asks the disk for all the rest.
fn fetch_rows(seeks: &[Seek<'_>]) {
    // Close together, so that the processor looks up several pages at once.
    seeks.iter().for_each(|(_, table, place)| table.prefetch_front(place));
    let mut watch = DiskWatch::start();
    for (index, (hash, table, place)) in seeks.iter().enumerate() {
        let is_mapped = table.prefetch_row(place, *hash);
        // Reading the clock costs as much as a prefetch, so it is not read after each.
        if !is_mapped || (index % 4 == 0 && watch.has_waited()) {
            return seeks[index..].iter().for_each(|(_, table, place)| table.will_need(place));
        }
    }
}
