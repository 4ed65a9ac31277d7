//! Use under Tokio. A call that may wait for the disk goes to the blocking pool, but
//! `may_contain` asks only memory, so most misses are answered inline.

use seekless::{Bytes, Db};
use tokio::task::spawn_blocking;

type Error = Box<dyn std::error::Error + Send + Sync>;

async fn get(db: &Db, key: String) -> Result<Option<Bytes>, Error> {
    if !db.may_contain(&key) {
        return Ok(None);
    }
    let db = db.clone();
    Ok(spawn_blocking(move || db.get(key)).await??)
}

fn load(path: &std::path::Path) -> seekless::Result<Db> {
    let db = Db::open(path)?;
    let mut ingest = db.ingest()?;
    (0..10_000).try_for_each(|user| ingest.put(format!("user/{:05}", user * 2), "profile"))?;
    ingest.commit().map(|()| db)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().to_owned();
    let db = spawn_blocking(move || load(&path)).await??;

    for user in 0..1000 {
        assert_eq!(get(&db, format!("user/{:05}", user * 2 + 1)).await?, None);
    }
    println!("of 1000 misses, {} went to the blocking pool", db.stats().lookups);
    assert!(get(&db, "user/00042".into()).await?.is_some());

    // Closing flushes, so it blocks too.
    Ok(spawn_blocking(move || db.close()).await??)
}

#[test]
fn runs() -> Result<(), Error> {
    main()
}
