//! Every way to read, from every kind of handle.

use std::io::ErrorKind;
use std::time::SystemTime;

use seekless::{Bounds, Db, Error, Keyspace, Result, Snapshot, Transaction};

use super::scans::Scan;
use super::{FOLDER, Keyspaces, Session, Trial};
use crate::data::{Interval, Key, Span};
use crate::history::{Move, Read, Slot, Source};
use crate::model::{Row, Rows, Shown, Space, State};
use crate::setup::Access;

/// A handle that must go on showing one state.
pub struct Frozen<T> {
    pub handle: T,
    pub keyspaces: Keyspaces,
    pub state: State,
}

enum Through<'a> {
    Keyspace,
    Snapshot(&'a Snapshot),
    Transaction(&'a Transaction),
}

/// One keyspace as some handle shows it, and the rows that it should show.
struct Reader<'a> {
    through: Through<'a>,
    keyspace: &'a Keyspace,
    rows: Rows,
    /// The time by which they expire.
    now: SystemTime,
}

macro_rules! ask {
    ($reader:expr, $method:ident($($argument:expr)?)) => {
        match $reader.through {
            Through::Keyspace => $reader.keyspace.$method($($argument)?),
            Through::Snapshot(snapshot) => snapshot.$method($reader.keyspace, $($argument)?),
            Through::Transaction(open) => open.$method($reader.keyspace, $($argument)?),
        }
    };
}

impl Trial {
    pub(super) fn read(
        &mut self,
        session: &mut Session,
        source: Source,
        space: Space,
        read: &Read,
    ) -> Result<()> {
        let outcome = self
            .reader(session, source, space)
            .and_then(|reader| reader.map(|reader| reader.check(read)).transpose());
        if let Source::Transaction(slot) = source
            && let Some(open) = session.transactions.get_mut(&slot)
            && let Ok(Some(seen)) = &outcome
        {
            open.record.note_read(space, seen.clone());
        }
        match source {
            Source::Follower | Source::FollowerSnapshot => self.beside_writer(outcome.map(drop)),
            _ => outcome.map(drop),
        }
    }

    pub(super) fn hold(
        &mut self,
        session: &mut Session,
        slot: Slot,
        source: Source,
        space: Space,
        span: Option<Span>,
    ) -> Result<()> {
        let is_fragile = matches!(source, Source::Follower | Source::FollowerSnapshot)
            && self.setup.access == Access::FewDescriptors;
        if !is_fragile {
            let scan = self.reader(session, source, space)?.map(|reader| reader.scan(span));
            session.scans.extend(scan.map(|scan| (slot, scan)));
        }
        Ok(())
    }

    pub(super) fn move_held(
        &self,
        session: &mut Session,
        slot: Slot,
        moves: &[Move],
    ) -> Result<()> {
        if let Some(mut scan) = session.scans.remove(&slot) {
            for &motion in moves {
                scan.check(motion, self.simulation.now())?;
            }
            session.scans.insert(slot, scan);
        }
        Ok(())
    }

    pub(super) fn snapshot(&mut self, session: &mut Session, slot: Slot) -> Result<()> {
        let snapshot = self.freeze(session, session.db.snapshot())?;
        session.snapshots.insert(slot, snapshot);
        Ok(())
    }

    pub(super) fn follow(&mut self, session: &mut Session) -> Result<()> {
        if self.is_hurt {
            // The log may now hold a write that failed, and that the writer does not show.
            return Ok(());
        }
        let db = match session.follower.take() {
            Some(Frozen { handle: db, mut keyspaces, state }) => {
                let handle = db.snapshot();
                session.follower_snapshot = None;
                db.refresh()?;
                keyspaces.retain(|_, keyspace| !is_dropped(keyspace));
                session.follower_snapshot = Some(Frozen { handle, keyspaces, state });
                db
            }
            None => self.simulation.open(FOLDER, self.setup.options().read_only(true))?,
        };
        let keyspaces = keyspaces_of(&db)?;
        assert!(keyspaces.keys().eq(session.keyspaces.keys()));
        session.follower = Some(Frozen { keyspaces, ..self.freeze(session, db)? });
        Ok(())
    }

    /// Scans every keyspace both ways, as it is and through each snapshot.
    pub(super) fn check_all(&mut self, session: &mut Session) -> Result<()> {
        let snapshots = session.snapshots.keys().copied().map(Source::Snapshot);
        for source in Vec::from_iter(snapshots.chain([Source::Live])) {
            for space in Space::ALL {
                self.read(session, source, space, &Read::Scan(Span::ALL, 0))?;
                self.read(session, source, space, &Read::Scan(Span::ALL, 0xff))?;
            }
        }
        Ok(())
    }

    pub(super) fn freeze<T>(&mut self, session: &Session, handle: T) -> Result<Frozen<T>> {
        self.follow_compactions(session)?;
        Ok(Frozen { handle, keyspaces: session.keyspaces.clone(), state: self.state().clone() })
    }

    /// Every row that is stored, expired or not.
    pub(super) fn stored_rows(&self, keyspaces: &Keyspaces) -> Result<State> {
        self.clock.at_dawn(|| contents(keyspaces))
    }

    /// A read-only handle cannot stop the writer from deleting a file that it had to close.
    pub(super) fn beside_writer(&self, outcome: Result<()>) -> Result<()> {
        match &outcome {
            Err(Error::Io { source, .. })
                if self.setup.access == Access::FewDescriptors
                    && source.kind() == ErrorKind::NotFound =>
            {
                Ok(())
            }
            _ => outcome,
        }
    }

    fn reader<'a>(
        &mut self,
        session: &'a Session,
        source: Source,
        space: Space,
    ) -> Result<Option<Reader<'a>>> {
        let of_snapshot = |frozen: &'a Frozen<Snapshot>| {
            (Through::Snapshot(&frozen.handle), &frozen.keyspaces, frozen.state.clone())
        };
        let found = match source {
            Source::Live => {
                if space == Space::Filtered {
                    self.follow_compaction_filter(session)?;
                }
                self.follow_removals(session)?;
                Some((Through::Keyspace, &session.keyspaces, self.state().clone()))
            }
            Source::Snapshot(slot) => session.snapshots.get(&slot).map(of_snapshot),
            Source::FollowerSnapshot => session.follower_snapshot.as_ref().map(of_snapshot),
            Source::Follower => (session.follower.as_ref())
                .map(|frozen| (Through::Keyspace, &frozen.keyspaces, frozen.state.clone())),
            Source::Transaction(slot) => {
                let open = session.transactions.get(&slot);
                return Ok(open.and_then(|open| {
                    Some(Reader {
                        through: Through::Transaction(&open.handle),
                        keyspace: open.keyspaces.get(&space)?,
                        rows: open.record.rows(space),
                        now: open.record.began_at,
                    })
                }));
            }
        };
        let Some((through, keyspaces, state)) = found else { return Ok(None) };
        let Some(keyspace) = keyspaces.get(&space) else { return Ok(None) };
        let rows = state.rows(space).clone();
        let mut reader = Reader { through, keyspace, rows, now: self.clock.now() };
        // Only a transaction keeps the rows that expire while it is open.
        for key in self.doubtful_keys(&reader.rows) {
            if !ask!(reader, contains(&key))? {
                reader.rows.set(&key, None);
            }
        }
        Ok(Some(reader))
    }
}

impl Reader<'_> {
    /// Returns the keys that decided the answer.
    fn check(&self, read: &Read) -> Result<Vec<Interval>> {
        let now = self.now;
        let expected = |key: Key| self.rows.get(&key.bytes(), now).map(|row| Shown(&row.value));
        match *read {
            Read::Point(key) => {
                let (bytes, expected) = (&key.bytes(), expected(key));
                assert_eq!(ask!(self, get(bytes))?.as_deref().map(Shown), expected, "get");
                assert_eq!(ask!(self, contains(bytes))?, expected.is_some(), "contains");
                assert!(ask!(self, may_contain(bytes)) || expected.is_none(), "may_contain");
                let explained = ask!(self, explain(bytes))?.value;
                assert_eq!(explained.as_deref().map(Shown), expected, "explain");
                Ok(vec![Interval::only(key)])
            }
            Read::Many(ref keys) => {
                let bytes = Vec::from_iter(keys.iter().map(|key| key.bytes()));
                let values = ask!(self, multi_get(&bytes))?;
                let found = Vec::from_iter(values.iter().map(|value| value.as_deref().map(Shown)));
                assert_eq!(found, Vec::from_iter(keys.iter().copied().map(expected)), "multi_get");
                Ok(keys.iter().copied().map(Interval::only).collect())
            }
            Read::Scan(span, mut ends) => {
                let mut scan = self.scan(Some(span));
                while scan.check(if ends & 1 == 0 { Move::Next } else { Move::Prev }, now)? {
                    ends = ends.rotate_right(1);
                }
                Ok(vec![span.interval()])
            }
            Read::Page(span, ref moves) => self.scan(Some(span)).check_all(moves, now),
            Read::Cursor(span, ref moves) => self.cursor(span).check_all(moves, now),
        }
    }

    fn cursor(&self, span: Span) -> Scan {
        let bounds = span.prefix().map_or_else(|| span.bounds().into(), Bounds::prefix);
        Scan::of_cursor(ask!(self, cursor_in(bounds)), self.rows.clone(), span.interval())
    }

    fn scan(&self, span: Option<Span>) -> Scan {
        let rows = self.rows.clone();
        let Some(span) = span else {
            return Scan::of_cursor(ask!(self, cursor()), rows, Interval::default());
        };
        let iter = match span.prefix() {
            Some(prefix) => ask!(self, prefix(prefix)),
            None => ask!(self, range(span.bounds())),
        };
        Scan::of_iter(iter, rows, span.interval())
    }
}

fn is_dropped(keyspace: &Keyspace) -> bool {
    matches!(keyspace.contains("no such key"), Err(Error::NoKeyspace { .. }))
}

/// The keyspaces that `db` has, each with its functions.
pub fn keyspaces_of(db: &Db) -> Result<Keyspaces> {
    let names = db.keyspace_names();
    let spaces =
        Space::ALL.into_iter().filter(|space| names.iter().any(|name| name == space.name()));
    spaces.map(|space| Ok((space, db.keyspace_with(space.name(), space.options())?))).collect()
}

fn contents(keyspaces: &Keyspaces) -> Result<State> {
    let mut state = State::default();
    for (&space, keyspace) in keyspaces {
        let mut cursor = keyspace.cursor();
        while cursor.next()?.is_some() {
            let (key, value) = cursor.current().unwrap();
            let row = Row { value: value.into(), expires_at: cursor.expires_at() };
            state.rows_mut(space).set(key, Some(row));
        }
    }
    Ok(state)
}
