//! Steps and their items, written and looked up.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Store, decode, encode};
use crate::failure::{Result, fail};
use crate::timeline::effect::{Effect, Item, Unkept, rebase};
use crate::timeline::step::Step;

/// SQLite's integers are signed.
const LAST_ID: u64 = i64::MAX as u64;

/// Enough of a step to tell whether it is part of a loop.
#[derive(Clone, Copy)]
pub struct Brief {
    pub id: u64,
    pub started_ns: i64,
    pub ended_ns: i64,
    /// Equal for commands of one process that look alike, and 0 for an edit.
    pub shape: u32,
}

/// What it takes reading a step's files to know. It is worked out once, when it is first shown.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    pub lines_added: usize,
    pub lines_removed: usize,
    /// The files that parsed before it and not after, as they are shown.
    pub broken: Vec<String>,
}

fn bytes(path: Option<&Path>) -> Option<&[u8]> {
    path.map(|path| path.as_os_str().as_bytes())
}

fn path(row: &rusqlite::Row<'_>, column: usize) -> Result<Option<PathBuf>> {
    Ok(row.get::<_, Option<Vec<u8>>>(column)?.map(|bytes| OsString::from_vec(bytes).into()))
}

fn shape(step: &Step) -> u32 {
    let Some((command, parent)) = step.command.as_ref().zip(step.parent) else { return 0 };
    rustc_hash::FxBuildHasher.hash_one((parent, &step.caller, command.split(' ').next())) as u32 | 1
}

impl Store {
    /// Replaces the step, if it is there already.
    pub fn put_step(&self, step: &Step, effect: &Effect) -> Result<()> {
        self.remove_step(step.id)?;
        let mut is_visible = step.command.is_none() || !step.unkept.is_empty();
        for item in effect.items() {
            let is_shown = !effect.is_nothing(item);
            is_visible |= is_shown;
            self.run(
                "INSERT INTO items VALUES (?, ?, ?, ?, ?)",
                (step.id, bytes(item.old_path()), bytes(item.new_path()), is_shown, encode(item)?),
            )?;
        }
        let (first, last) = step.undoes.filter(|_| !step.is_partial).unzip();
        self.run(
            "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (
                step.id,
                step.started_ns,
                step.ended_ns,
                &step.caller,
                step.is_restore,
                is_visible,
                shape(step),
                first,
                last,
                encode(step)?,
            ),
        )
    }

    pub fn remove_step(&self, id: u64) -> Result<()> {
        self.run("DELETE FROM items WHERE step = ?", [id])?;
        self.run("DELETE FROM steps WHERE id = ?", [id])
    }

    pub fn find_step(&self, id: u64) -> Result<Option<Step>> {
        self.value::<Vec<u8>>("SELECT step FROM steps WHERE id = ?", [id.min(LAST_ID)])?
            .map(|bytes| decode(&bytes))
            .transpose()
    }

    pub fn step(&self, id: u64) -> Result<Step> {
        match self.find_step(id)? {
            Some(step) => Ok(step),
            None => fail!(NOENT, "step {id} is not in .@timeline"),
        }
    }

    pub fn last_step(&self) -> Result<u64> {
        Ok(self.value("SELECT max(id) FROM steps", ())?.unwrap_or(0))
    }

    pub fn items(&self, id: u64) -> Result<Vec<Item>> {
        self.rows("SELECT item FROM items WHERE step = ? ORDER BY rowid", [id], |row| {
            decode(&row.get::<_, Vec<u8>>(0)?)
        })
    }

    /// The net effect of those steps, and what they changed among files that are not kept.
    pub fn effect(&self, ids: RangeInclusive<u64>) -> Result<(Effect, Vec<Unkept>)> {
        let (mut effect, mut unkept, mut items, mut current) =
            (Effect::default(), Vec::new(), Vec::new(), 0);
        let range = [*ids.start(), *ids.end()].map(|id| id.min(LAST_ID));
        self.each_row(
            "SELECT step, item FROM items WHERE step BETWEEN ? AND ? ORDER BY step, rowid",
            range,
            |row| {
                if std::mem::replace(&mut current, row.get::<_, u64>(0)?) != current {
                    effect.then(std::mem::take(&mut items), false);
                }
                items.push(decode(&row.get::<_, Vec<u8>>(1)?)?);
                Ok(true)
            },
        )?;
        effect.then(items, false);
        effect.join_replacements();
        self.each_row("SELECT step FROM steps WHERE id BETWEEN ? AND ?", range, |row| {
            let marks = decode::<Step>(&row.get::<_, Vec<u8>>(0)?)?.unkept;
            marks
                .into_iter()
                .for_each(|mark| unkept.extend((!unkept.contains(&mark)).then_some(mark)));
            Ok(true)
        })?;
        Ok((effect, unkept))
    }

    /// The steps from `first` on that have something to show, newest first, until `visit` gives false.
    pub fn each_visible(
        &self,
        first: u64,
        mut visit: impl FnMut(Brief) -> Result<bool>,
    ) -> Result<()> {
        let sql = "SELECT id, started, ended, shape FROM steps INDEXED BY visible_steps WHERE is_visible AND id >= ? ORDER BY id DESC";
        self.each_row(sql, [first], |row| {
            visit(Brief {
                id: row.get(0)?,
                started_ns: row.get(1)?,
                ended_ns: row.get(2)?,
                shape: row.get(3)?,
            })
        })
    }

    pub fn count_visible(&self, ids: RangeInclusive<u64>) -> Result<usize> {
        let sql = "SELECT count(*) FROM steps INDEXED BY visible_steps WHERE is_visible AND id BETWEEN ? AND ?";
        Ok(self.value(sql, [*ids.start(), *ids.end()].map(|id| id.min(LAST_ID)))?.unwrap_or(0))
    }

    /// When the last few steps before this one ended, of which some may have overlapped it.
    pub fn end_of_steps_before(&self, id: u64) -> Result<i64> {
        let sql = "SELECT max(ended) FROM (SELECT ended FROM steps WHERE id < ? ORDER BY id DESC LIMIT 64)";
        Ok(self.value(sql, [id])?.unwrap_or(0))
    }

    /// The steps from `first` on that changed a path that `fits`, newest first.
    pub fn steps_on_paths(&self, first: u64, fits: impl Fn(&Path) -> bool) -> Result<Vec<u64>> {
        let mut ids = Vec::new();
        self.each_row("SELECT step, old_path, new_path FROM items WHERE is_visible AND step >= ? ORDER BY step DESC", [first], |row| {
            let id = row.get(0)?;
            if ids.last() != Some(&id) && path(row, 1)?.iter().chain(&path(row, 2)?).any(|path| fits(path)) {
                ids.push(id);
            }
            Ok(true)
        })?;
        Ok(ids)
    }

    /// The steps from `first` on that touched the file now at `file`, newest first, each with the
    /// path that it gave the file.
    pub fn steps_on_file(&self, first: u64, file: &Path) -> Result<Vec<(u64, PathBuf)>> {
        let (mut found, mut file, mut last) = (Vec::new(), file.to_owned(), LAST_ID);
        loop {
            let renamed = self.latest_rename(first..=last, &file)?;
            let since = renamed.as_ref().map_or(first, |(id, _)| *id);
            let sql = "SELECT step FROM items WHERE is_visible AND new_path = ?1 AND step BETWEEN ?2 AND ?3
                UNION SELECT step FROM items WHERE is_visible AND old_path = ?1 AND step BETWEEN ?2 AND ?3 ORDER BY step DESC";
            let mut ids: Vec<u64> =
                self.rows(sql, (bytes(Some(&file)), since, last), |row| Ok(row.get(0)?))?;
            ids.extend(renamed.as_ref().map(|(id, _)| *id));
            ids.dedup();
            found.extend(ids.into_iter().map(|id| (id, file.clone())));
            let Some((id, old)) = renamed else { return Ok(found) };
            (file, last) = (old, id - 1);
        }
    }

    /// The latest of the steps that moved the file or a directory above it, and its path before.
    fn latest_rename(
        &self,
        ids: RangeInclusive<u64>,
        file: &Path,
    ) -> Result<Option<(u64, PathBuf)>> {
        let sql = "SELECT step, old_path FROM items INDEXED BY items_by_new_path
            WHERE new_path = ? AND old_path != new_path AND step BETWEEN ? AND ? ORDER BY step DESC LIMIT 1";
        let mut latest: Option<(u64, PathBuf)> = None;
        for above in file.ancestors() {
            let read = |row: &rusqlite::Row<'_>| {
                Ok((row.get::<_, u64>(0)?, path(row, 1)?.unwrap_or_default()))
            };
            for (id, old) in self.rows(sql, (bytes(Some(above)), ids.start(), ids.end()), read)? {
                if latest.as_ref().is_none_or(|(known, _)| id > *known) {
                    latest = Some((id, rebase(file, above, &old)));
                }
            }
        }
        Ok(latest)
    }

    /// Whether an undo that stands has taken the step back.
    pub fn is_undone(&self, id: u64) -> Result<bool> {
        let sql = "SELECT id, undoes_first, undoes_last FROM steps INDEXED BY undos WHERE undoes_last >= ?";
        let mut undos = self.rows(sql, [id], |row| {
            Ok((row.get::<_, u64>(0)?, row.get::<_, u64>(1)?..=row.get(2)?))
        })?;
        undos.sort_by_key(|(undo, _)| std::cmp::Reverse(*undo));
        let mut standing: Vec<RangeInclusive<u64>> = Vec::new();
        for (undo, range) in undos {
            if !standing.iter().any(|later| later.contains(&undo)) {
                standing.push(range);
            }
        }
        Ok(standing.iter().any(|range| range.contains(&id)))
    }

    /// Newest first.
    pub fn restores(&self) -> Result<Vec<u64>> {
        self.rows("SELECT id FROM steps WHERE is_restore ORDER BY id DESC", (), |row| {
            Ok(row.get(0)?)
        })
    }

    pub fn counts(&self, id: u64) -> Result<Option<Counts>> {
        let bytes = self.value::<Vec<u8>>("SELECT counts FROM steps WHERE id = ?", [id])?;
        Ok(bytes.and_then(|bytes| decode(&bytes).ok()))
    }

    /// Unless the step has gone on since it was counted.
    pub fn set_counts(&self, step: &Step, counts: &Counts) -> Result<()> {
        self.run(
            "UPDATE steps SET counts = ? WHERE id = ? AND ended = ?",
            (encode(counts)?, step.id, step.ended_ns),
        )
    }
}
