use seekless::{Durability, Options};
use seekless_tests::{Model, Outcome, Scratch, assert_holds, noise, value};

#[test]
fn indexes_stay_small_when_neighbouring_keys_share_kilobytes() -> Outcome {
    for (prefix_bytes, group_keys) in
        [(3000, 2), (2000, 10), (1000, 100), (4000, 3000), (60_000, 50), (4000, 40_000)]
    {
        let options = Options::default().durability(Durability::ProcessCrash);
        let (_scratch, db) = Scratch::with_db(options)?;
        let keys = (group_keys * 4).clamp(2000, 12_000).min(30_000_000 / prefix_bytes as u64);
        let row = |number: u64| {
            let prefix = noise(number / group_keys, prefix_bytes);
            ([prefix, number.to_be_bytes().to_vec()].concat(), value(number).repeat(10))
        };
        let model: Model = (0..keys).map(row).collect();
        model.iter().try_for_each(|(key, value)| db.put(key, value))?;
        db.compact()?;
        assert_holds(&db, &model);
        db.verify()?;

        // A table also keeps about a dozen whole keys, as its bounds and as samples.
        let stats = db.stats();
        let index_bytes = stats.index_bytes.saturating_sub(stats.tables * 16 * prefix_bytes as u64);
        let table_bytes = stats.keyspaces[0].table_bytes;
        println!("{prefix_bytes} shared by {group_keys}: {index_bytes} for {table_bytes}");
        assert!(index_bytes < table_bytes / 16);
    }
    Ok(())
}
