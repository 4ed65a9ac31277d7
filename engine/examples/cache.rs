//! A disk cache that admits an object only on its second request.
//!
//! Many objects are asked for once and never again. Leaving those out saves most of the writes.

use std::time::Duration;

use seekless::{Bytes, Db, Durability, Keyspace, Options};

const HOUR: Duration = Duration::from_secs(3600);

struct Cache {
    objects: Keyspace,
    /// The keys that were asked for once, lately.
    seen: Keyspace,
}

impl Cache {
    fn get(&self, key: &str, fetch: impl FnOnce() -> Vec<u8>) -> seekless::Result<Bytes> {
        if let Some(object) = self.objects.get(key)? {
            return Ok(object);
        }
        let object = fetch();
        if self.seen.contains(key)? {
            self.objects.put_with_ttl(key, &object, 24 * HOUR)?
        } else {
            self.seen.put_with_ttl(key, "", HOUR)?
        }
        Ok(object.into())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let db = Db::open_with(folder.path(), Options::default().durability(Durability::ProcessCrash))?;
    let cache = Cache { objects: db.keyspace("objects")?, seen: db.keyspace("seen")? };

    let mut fetches = 0;
    for request in 0..1000 {
        let popular = format!("popular/{}", request % 10);
        for key in [popular, format!("rare/{request}")] {
            cache.get(&key, || {
                fetches += 1;
                vec![7; 4096]
            })?;
        }
    }
    let stored = cache.objects.iter().try_count()?;
    assert_eq!((fetches, stored), (1020, 10));
    println!("2000 requests made {fetches} fetches, and stored {stored} objects");
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn std::error::Error>> {
    main()
}
