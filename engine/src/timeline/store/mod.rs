//! The timeline's database: steps, their items, each content once, and checkpoints.
//!
//! SQLite lets several processes share it, and survives a kill. The format is in `docs/formats.md`.

mod collect;
mod contents;
mod steps;
mod vfs;

use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use contents::{LARGEST_TEXT, Rank};
pub use steps::{Brief, Counts};

use super::folder::Folder;
use crate::failure::{Failure, Result, fail};

const VERSION: u32 = 1;
const FILE_NAME: &str = "database";
const PATIENCE: Duration = Duration::from_secs(10);

const SCHEMA: &str = "
CREATE TABLE steps (id INTEGER PRIMARY KEY, started INTEGER, ended INTEGER, caller TEXT, is_restore INTEGER,
    is_visible INTEGER, shape INTEGER, undoes_first INTEGER, undoes_last INTEGER, step BLOB, counts BLOB);
CREATE INDEX visible_steps ON steps (id, started, ended, shape) WHERE is_visible;
CREATE INDEX restores ON steps (id) WHERE is_restore;
CREATE INDEX undos ON steps (undoes_last) WHERE undoes_last IS NOT NULL;
CREATE TABLE items (step INTEGER, old_path BLOB, new_path BLOB, is_visible INTEGER, item BLOB);
CREATE INDEX items_by_step ON items (step);
CREATE INDEX items_by_old_path ON items (old_path);
CREATE INDEX items_by_new_path ON items (new_path);
CREATE TABLE contents (id INTEGER PRIMARY KEY, hash BLOB UNIQUE, size INTEGER, rank INTEGER, last_step INTEGER);
CREATE TABLE bytes (content INTEGER PRIMARY KEY, bytes BLOB);
CREATE TABLE checkpoints (name TEXT PRIMARY KEY, time INTEGER, next_step INTEGER);
CREATE TABLE numbers (name TEXT PRIMARY KEY, value INTEGER);";

pub struct Store {
    connection: Connection,
    folder: Arc<Folder>,
}

/// A moment between two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub next_step: u64,
    pub time_ns: i64,
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Failure {
        let errno = match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => Errno::NOSPC,
            Some(rusqlite::ErrorCode::DatabaseBusy) => Errno::BUSY,
            _ => Errno::IO,
        };
        Failure::new(errno, format!("the timeline's database: {error}"))
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(Failure::invalid)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| Failure::new(Errno::BADMSG, "the timeline's database is damaged"))
}

impl Store {
    pub fn open(folder: Arc<Folder>) -> Result<Store> {
        // Made here, so that it and the files that SQLite makes like it are private.
        if !folder.path(FILE_NAME).exists() {
            folder.file(FILE_NAME)?;
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection =
            Connection::open_with_flags_and_vfs(folder.path(FILE_NAME), flags, vfs::name())?;
        connection.busy_timeout(PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(64);
        // A short-lived process would otherwise sync the whole log as it ends.
        connection
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let store = Store { connection, folder };
        if store.version()? == 0 {
            store.create()?;
        }
        let version = store.version()?;
        if version != VERSION {
            fail!(NOTSUP, "the timeline has format {version}, from a later lensfs; use that one");
        }
        store.connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 8388608")?;
        Ok(store)
    }

    /// All of `work` is stored, or none of it.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = rusqlite::Transaction::new_unchecked(
            &self.connection,
            rusqlite::TransactionBehavior::Immediate,
        )?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    /// 0 if it was never set.
    pub fn number(&self, name: &str) -> Result<u64> {
        Ok(self.value("SELECT value FROM numbers WHERE name = ?", [name])?.unwrap_or(0))
    }

    pub fn set_number(&self, name: &str, value: u64) -> Result<()> {
        self.run("REPLACE INTO numbers VALUES (?, ?)", (name, value))
    }

    pub fn forget_number(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM numbers WHERE name = ?", [name])
    }

    /// Rises whenever another process has written.
    pub fn changes_by_others(&self) -> Result<u64> {
        Ok(self.connection.pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    pub fn checkpoint(&self, name: &str) -> Result<Option<Point>> {
        Ok(self.checkpoints()?.into_iter().find(|(known, _)| known == name).map(|(_, point)| point))
    }

    pub fn set_checkpoint(&self, name: &str, point: Point) -> Result<()> {
        self.run(
            "REPLACE INTO checkpoints VALUES (?, ?, ?)",
            (name, point.time_ns, point.next_step),
        )
    }

    /// Newest first.
    pub fn checkpoints(&self) -> Result<Vec<(String, Point)>> {
        self.rows("SELECT name, time, next_step FROM checkpoints ORDER BY time DESC", (), |row| {
            Ok((row.get(0)?, Point { time_ns: row.get(1)?, next_step: row.get(2)? }))
        })
    }

    fn version(&self) -> Result<u32> {
        Ok(self.connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    fn create(&self) -> Result<()> {
        // SQLite does not wait for another process while it changes the journal's mode.
        let alone = self.folder.file("creating")?;
        alone.lock()?;
        if self.version()? > 0 {
            return Ok(());
        }
        self.connection.execute_batch(
            "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL",
        )?;
        self.transaction(|| {
            Ok(self
                .connection
                .execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION}"))?)
        })
    }

    fn run(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<()> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters).map(drop)?)
    }

    /// The first column of the first row, unless there is none or it is null.
    fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(parameters, |row| row.get(0))
            .optional()?
            .flatten())
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl Fn(&rusqlite::Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each_row(sql, parameters, |row| {
            read(row).map(|value| found.push(value)).map(|()| true)
        })?;
        Ok(found)
    }

    /// Until `visit` gives false.
    fn each_row(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        mut visit: impl FnMut(&rusqlite::Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }
}
