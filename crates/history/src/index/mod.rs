//! The index: the log's steps, marks and gaps in a database, with each step's summary. It is a
//! cache, and is made again from the log if it is missing or damaged.

mod queries;
mod vfs;

use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

pub use queries::IndexedStep;

use crate::StepId;
use crate::error::{Error, Result};
use crate::record::{Event, Gap, GapCause, Position};
use crate::store::{Store, frames};

/// With the version of its tables. Another version has another name, and is simply not read.
const NAME: &str = "index-1";
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS progress(one INTEGER PRIMARY KEY, first INTEGER, end INTEGER);
    CREATE TABLE IF NOT EXISTS steps(id INTEGER PRIMARY KEY, first INTEGER, last INTEGER,
        ended_ns INTEGER, caller TEXT, is_edit INTEGER, is_undo INTEGER, class INTEGER, label BLOB,
        seen INTEGER);
    CREATE INDEX IF NOT EXISTS undos ON steps(id) WHERE is_undo;
    CREATE INDEX IF NOT EXISTS unsummarized ON steps(id) WHERE class IS NULL;
    CREATE TABLE IF NOT EXISTS summaries(id INTEGER PRIMARY KEY, counts BLOB, summary BLOB);
    CREATE TABLE IF NOT EXISTS marks(position INTEGER PRIMARY KEY, name TEXT, caller TEXT, time_ns INTEGER);
    CREATE TABLE IF NOT EXISTS notes(position INTEGER PRIMARY KEY, name TEXT, caller TEXT, mark BLOB);
    CREATE TABLE IF NOT EXISTS gaps(position INTEGER PRIMARY KEY, gap BLOB);";

pub struct LogIndex {
    db: Connection,
    /// Of its file. `None` if it is in memory.
    inode: Option<u64>,
}

impl LogIndex {
    pub fn open(store: &Store) -> Result<LogIndex> {
        let path = store.path(NAME);
        // Closing any descriptor of it would drop SQLite's locks, so it is only ever opened to make it.
        let _ = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
        let inode = Some(path.metadata()?.ino());
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags_and_vfs(&path, flags, vfs::name())?;
        db.busy_timeout(Duration::from_secs(10))?;
        db.execute_batch(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE; PRAGMA temp_store = MEMORY",
        )?;
        if path.metadata()?.len() == 0 {
            db.execute_batch("PRAGMA auto_vacuum = FULL")?;
        }
        db.execute_batch(TABLES)?;
        Ok(LogIndex { db, inode })
    }

    /// For a workspace with no history yet, or a store with no room.
    pub fn in_memory() -> Result<LogIndex> {
        let db = Connection::open_in_memory()?;
        db.execute_batch(TABLES)?;
        Ok(LogIndex { db, inode: None })
    }

    pub fn is_in_memory(&self) -> bool {
        self.inode.is_none()
    }

    /// False once the history has been erased, and for one in memory.
    pub fn is_in_place(&self, store: &Store) -> bool {
        self.inode.is_some() && store.path(NAME).metadata().ok().map(|it| it.ino()) == self.inode
    }

    pub fn set_aside(store: &Store, why: &Error) {
        store.notify(format!("{why}. It has been set aside, and is made again from the log"));
        let _ = std::fs::rename(store.path(NAME), store.path(format!("{NAME}.damaged")));
        let _ = std::fs::remove_file(store.path(format!("{NAME}-journal")));
    }

    /// For steps that the log is about to drop, leaving a gap at that position.
    pub fn forget(
        &mut self,
        steps: &rustc_hash::FxHashSet<StepId>,
        position: Position,
    ) -> Result<()> {
        let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for id in steps {
            db.prepare_cached("DELETE FROM steps WHERE id = ?")?.execute([id])?;
            db.prepare_cached("DELETE FROM summaries WHERE id = ?")?.execute([id])?;
        }
        let gap = Gap { cause: GapCause::Evicted, caller: None, command: None };
        db.execute("REPLACE INTO gaps VALUES (?, ?)", params![position.0, frames::encode(gap)])?;
        Ok(db.commit()?)
    }

    /// Takes in the records before `end`, and forgets those that the log has dropped.
    pub fn catch_up(&mut self, store: &Store, end: Position) -> Result<()> {
        let progress = |db: &Connection| {
            let row = db
                .prepare_cached("SELECT first, end FROM progress")?
                .query_row([], |row| Ok((row.get(0)?, row.get(1)?)));
            Ok::<(u64, u64), Error>(row.optional()?.unwrap_or_default())
        };
        let first = store.segments()?.first().map_or(0, |first| first.0);
        if progress(&self.db)? == (first, end.0) {
            return Ok(());
        }
        let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (known_first, mut from) = progress(&db)?;
        // Another process may have come further than `end`.
        let end = if from > end.0 { store.end()? } else { end };
        if from > end.0 {
            // A power cut has taken the log's end.
            db.execute_batch(
                "DELETE FROM steps; DELETE FROM summaries; DELETE FROM marks; DELETE FROM notes; DELETE FROM gaps",
            )?;
            from = 0;
        }
        for entries in store.read(Position(from.max(first))..end)? {
            let mut latest = std::collections::BTreeMap::new();
            for crate::store::LoggedRecord { position: Position(position), time_ns, record } in
                entries?
            {
                match &record.event {
                    Event::Step(step) => db
                        .prepare_cached(
                            "INSERT INTO steps VALUES (?1, ?2, ?2, ?3, ?4, ?5, ?6, NULL, ?7, ?2)
                             ON CONFLICT(id) DO UPDATE SET caller = ?4, label = ?7",
                        )?
                        .execute(params![
                            step.id,
                            position,
                            step.started_ns,
                            step.caller,
                            step.command.is_none(),
                            step.undoes.is_some(),
                            frames::encode(step)
                        ]),
                    Event::Mark(mark) if mark.note.is_some() => db
                        .prepare_cached("REPLACE INTO notes VALUES (?, ?, ?, ?)")?
                        .execute(params![position, mark.name, mark.caller, frames::encode(mark)]),
                    Event::Mark(mark) => db
                        .prepare_cached("REPLACE INTO marks VALUES (?, ?, ?, ?)")?
                        .execute(params![position, mark.name, mark.caller, mark.time_ns]),
                    Event::Gap(gap) if record.step == StepId::NONE => db
                        .prepare_cached("REPLACE INTO gaps VALUES (?, ?)")?
                        .execute(params![position, frames::encode(gap)]),
                    // A later look at a file is no change, but the step's summary may gain by it.
                    Event::Observe { .. } => {
                        latest.entry(record.step).or_insert((0, 0, 0)).2 = position;
                        Ok(0)
                    }
                    _ => {
                        latest.insert(record.step, (position, time_ns, position));
                        Ok(0)
                    }
                }?;
            }
            for (id, (last, time_ns, seen)) in latest {
                let sql = "UPDATE steps SET last = max(last, ?), ended_ns = max(ended_ns, ?), seen = ?, class = NULL WHERE id = ?";
                db.prepare_cached(sql)?.execute(params![last, time_ns, seen, id])?;
            }
        }
        if first > known_first {
            db.execute(
                "DELETE FROM summaries WHERE id IN (SELECT id FROM steps WHERE first < ?)",
                [first],
            )?;
            db.execute("DELETE FROM steps WHERE first < ?", [first])?;
            db.execute("DELETE FROM marks WHERE position < ?", [first])?;
            db.execute("DELETE FROM notes WHERE position < ?", [first])?;
            db.execute("DELETE FROM gaps WHERE position < ?", [first])?;
        }
        db.prepare_cached("REPLACE INTO progress VALUES (1, ?, ?)")?.execute([first, end.0])?;
        Ok(db.commit()?)
    }
}
