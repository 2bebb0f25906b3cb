//! Keeping the store within its limits.

use super::Store;
use super::contents::LARGEST_ROW;
use crate::failure::Result;
use crate::timeline::state::Hash;
use crate::timeline::step::{Limits, now_ns};

const DAY_NS: i64 = 24 * 60 * 60 * 1_000_000_000;
/// How many of the oldest steps go at a time, once no content is left to let go.
const STEPS_AT_ONCE: u64 = 1000;

impl Store {
    /// What it takes on disk, but for SQLite's log.
    pub fn bytes(&self) -> Result<u64> {
        let pragma =
            |name| self.connection.pragma_query_value(None, name, |row| row.get::<_, u64>(0));
        Ok((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?
            + self.number("file_bytes")?)
    }

    /// No step up to this id is left.
    pub fn dropped_through(&self) -> Result<u64> {
        self.number("dropped_through")
    }

    /// Files go before any row is written, so this frees space even on a full disk.
    pub fn collect(&self, limits: &Limits) -> Result<()> {
        let cutoff =
            now_ns().saturating_sub(DAY_NS.saturating_mul(limits.days.min(1 << 20) as i64));
        if self
            .value::<i64>("SELECT ended FROM steps ORDER BY id LIMIT 1", ())?
            .is_some_and(|ended| ended < cutoff)
        {
            let newest_old = self.value("SELECT max(id) FROM steps WHERE ended < ?", [cutoff])?;
            self.drop_steps_through(newest_old.unwrap_or(0))?;
        }
        if self.bytes()? <= limits.bytes {
            return Ok(());
        }
        // A tenth more goes, so that the next steps do not start this again.
        while let Some(excess @ 1..) = self.bytes()?.checked_sub(limits.bytes / 10 * 9) {
            let (mut chosen, mut freed) = (Vec::new(), 0);
            self.each_row(
                "SELECT hash, size FROM contents ORDER BY rank, last_step, size DESC",
                (),
                |row| {
                    chosen.push((row.get(0)?, row.get(1)?));
                    freed += row.get::<_, u64>(1)? + 64;
                    Ok(freed < excess)
                },
            )?;
            match self.value::<u64>("SELECT min(id) FROM steps", ())? {
                _ if !chosen.is_empty() => self.drop_contents(&chosen)?,
                Some(oldest) => {
                    self.drop_steps_through(self.last_step()?.min(oldest + STEPS_AT_ONCE))?
                }
                None => break,
            }
        }
        self.each_row("PRAGMA incremental_vacuum", (), |_| Ok(true))
    }

    fn drop_steps_through(&self, id: u64) -> Result<()> {
        let unused = "SELECT hash, size FROM contents WHERE last_step <= ?";
        self.drop_contents(&self.rows(unused, [id], |row| Ok((row.get(0)?, row.get(1)?)))?)?;
        self.transaction(|| {
            self.run("DELETE FROM items WHERE step <= ?", [id])?;
            self.run("DELETE FROM steps WHERE id <= ?", [id])?;
            self.run("DELETE FROM checkpoints WHERE next_step <= ?", [id])?;
            self.set_number("dropped_through", id)
        })
    }

    fn drop_contents(&self, contents: &[(Hash, u64)]) -> Result<()> {
        self.transaction(|| {
            for (hash, _) in contents.iter().filter(|(_, size)| *size > LARGEST_ROW) {
                // It may be gone already.
                let _ = std::fs::remove_file(self.content_path(hash));
            }
            for (hash, _) in contents {
                self.run(
                    "DELETE FROM bytes WHERE content = (SELECT id FROM contents WHERE hash = ?)",
                    [hash],
                )?;
                self.run("DELETE FROM contents WHERE hash = ?", [hash])?;
            }
            let left =
                self.value("SELECT sum(size) FROM contents WHERE size > ?", [LARGEST_ROW])?;
            self.set_number("file_bytes", left.unwrap_or(0))
        })
    }
}
