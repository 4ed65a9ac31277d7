use crate::{Db, Health, db};

/// Watching over a database.
impl Db {
    /// Whether writes are stopped, waiting for disk space or slowed, and why. It does not wait for
    /// writers, so it answers during a stall.
    ///
    #[doc = example!()]
    /// assert!(db.health().accepts_writes());
    /// db.close()?;
    /// assert!(matches!(db.health(), seekless::Health::Stopped { .. }));
    #[doc = end!()]
    pub fn health(&self) -> Health {
        db::health(&self.engine)
    }

    /// Gives the [health](Self::health) and the [statistics](Self::stats) to the recorder of the
    /// `metrics` crate, with the label `database` set to `name`. It needs the `metrics` feature.
    ///
    /// Call it before each scrape, or on a timer. Reads and writes never call the recorder, so they
    /// cost the same with it.
    #[cfg(feature = "metrics")]
    pub fn report_metrics(&self, name: &str) {
        db::report_metrics(&self.engine, name);
    }
}
