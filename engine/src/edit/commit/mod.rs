//! Making planned changes real, all or nothing. The caller holds the edit lock.
//!
//! The journal's name says how far the commit has come. Until it is `Done`, no old file has been
//! destroyed, only set aside, or kept whole in the journal if it is written in place.

mod files;
mod layout;
mod recover;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lensfs_tree::Tree;
use rustix::fs::{AtFlags, Mode};
use rustix::io::Errno;

pub use layout::lay_out;
pub use recover::{is_due as needs_recovery, recover};

use super::change::{Change, Version};
use super::history::{self, History};
use super::record::Record;
use crate::failure::{Failure, InFile, Result};
use crate::source::STAGING_PREFIX;

use files::Files;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Staging new bytes, swapping them in, and setting aside the files that leave their paths.
    Clearing,
    /// Putting files at new paths, which may be those that others have left.
    Placing,
    /// Only tidying is left.
    Done,
}

impl Phase {
    const ALL: [Phase; 3] = [Phase::Clearing, Phase::Placing, Phase::Done];

    fn file_name(self) -> &'static str {
        ["journal", "journal.placing", "journal.done"][self as usize]
    }
}

struct Journal<'a> {
    files: Files<'a>,
    history: History<'a>,
    record: Record,
    phase: Phase,
}

/// Gives warnings. After a failure the tree is as it was, unless the message says otherwise.
pub fn commit(tree: &Tree, history: History<'_>, record: Record) -> Result<Vec<String>> {
    let mut journal = Journal { files: Files(tree), history, record, phase: Phase::Clearing };
    match journal.attempt() {
        // The filesystem cannot swap two files, or a new file cannot be made like the old.
        Err(failure) if failure.errno == Errno::NOTSUP => {
            for (entry, change) in
                journal.record.header.files.iter_mut().zip(&journal.record.changes)
            {
                entry.in_place = change.rewrites().is_some_and(|(old, _)| !old.metadata.is_link());
            }
            journal.attempt()?;
        }
        outcome => outcome?,
    }
    let untidy = journal.finish().err();
    Ok(untidy.map(|failure| format!("untidy: the edit has landed, and the next command will clear up after it ({failure})")).into_iter().collect())
}

impl Journal<'_> {
    fn attempt(&mut self) -> Result<()> {
        let mut begun = 0;
        let Err(failure) = self.run(&mut begun) else { return Ok(()) };
        // Whatever has happened to a file that was never reached is none of this edit's doing.
        self.record.header.files.iter_mut().skip(begun).for_each(|entry| entry.in_place = false);
        match self.roll_back() {
            Ok(notes) if notes.is_empty() => Err(failure),
            Ok(notes) => Err(Failure::new(Errno::IO, format!("{failure}\n{}", notes.join("\n")))),
            Err(second) => Err(Failure::new(
                Errno::IO,
                format!(
                    "{failure}; then rolling back failed ({second}). The next lensfs command tries again"
                ),
            )),
        }
    }

    fn run(&mut self, begun: &mut usize) -> Result<()> {
        self.begin().map_err(|error| {
            Failure::from(error)
                .within(format!("the journal in {}", self.history.dir.shown.display()))
        })?;
        for (index, change) in self.changes() {
            if let Some(new) = self.staged_version(index, change) {
                self.files
                    .stage(&self.staged(index), new, change.before.is_some())
                    .in_file(&new.path)?;
            }
        }
        for (index, change) in self.changes() {
            self.rewrite(index, change, begun).in_file(change.path())?;
        }
        for (index, old) in
            self.changes().filter_map(|(index, change)| Some((index, change.leaves()?)))
        {
            self.set_aside(index, old).in_file(&old.path)?;
        }
        for (dir, _) in &self.record.header.cleared_dirs {
            self.files.unlink(&dir.0, AtFlags::REMOVEDIR).in_file(&dir.0)?;
        }
        if self.record.changes.iter().any(|change| change.arrives().is_some()) {
            self.enter(Phase::Placing)?;
            self.place()?;
        }
        self.enter(Phase::Done)
    }

    fn begin(&mut self) -> std::io::Result<()> {
        let file = self.history.dir.create(Phase::Clearing.file_name())?;
        self.record.write(&file)?;
        if !self.is_one_step() {
            file.sync_all()?;
            self.history.dir.sync()?;
        }
        Ok(())
    }

    fn rewrite(&self, index: usize, change: &Change, begun: &mut usize) -> Result<()> {
        let Some((old, new)) = change.both() else { return Ok(()) };
        if self.record.header.files[index].in_place {
            // Another name of the same file may have been written just now.
            if !self.files.holds(&old.path, new)? {
                self.files.require(&old.path, old)?;
                *begun = index + 1;
                self.files.overwrite(&old.path, new.bytes())?;
            }
        } else if change.rewrites().is_some() {
            let staged = self.staged(index);
            self.files.exchange(&staged, &old.path)?;
            // Checking what was swapped out leaves no moment in which another's save is lost.
            return self
                .files
                .require(&staged, old)
                .or_else(|failure| self.files.exchange(&staged, &old.path).and(Err(failure)));
        }
        self.files.set_mode(&old.path, new.metadata.mode)
    }

    fn set_aside(&self, index: usize, old: &Version) -> Result<()> {
        self.files.rename(&old.path, &self.aside(index))?;
        let is_removed = self.record.changes[index].after.is_none();
        if is_removed { self.files.require(&self.aside(index), old) } else { Ok(()) }
    }

    fn place(&self) -> Result<()> {
        for dir in &self.record.header.made_dirs {
            self.files.make_dir(&dir.0, Mode::from_raw_mode(0o777)).in_file(&dir.0)?;
        }
        for (index, new) in
            self.changes().filter_map(|(index, change)| Some((index, change.arrives()?)))
        {
            self.files.rename(&self.waiting(index), &new.path).in_file(&new.path)?;
        }
        Ok(())
    }

    /// What the last phase did is on disk before the journal says so.
    fn enter(&mut self, phase: Phase) -> Result<()> {
        let is_synced = !self.is_one_step();
        if is_synced {
            let header = &self.record.header;
            let named = self
                .record
                .changes
                .iter()
                .flat_map(Change::paths)
                .chain(header.made_dirs.iter().map(|dir| &*dir.0));
            let dirs: BTreeSet<&Path> = named
                .filter_map(Path::parent)
                .chain(header.files.iter().map(|entry| &*entry.staging_dir.0))
                .collect();
            dirs.into_iter().try_for_each(|dir| self.files.sync_dir(dir).in_file(dir))?;
        }
        std::fs::rename(
            self.history.dir.path(self.phase.file_name()),
            self.history.dir.path(phase.file_name()),
        )?;
        self.phase = phase;
        if is_synced {
            self.history.dir.sync()?;
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        self.remove_staged()?;
        for dir in &self.record.header.prune {
            // One that is not empty stays.
            let _ = self.files.unlink(&dir.0, AtFlags::REMOVEDIR);
        }
        let id = self.record.header.id;
        std::fs::rename(
            self.history.dir.path(self.phase.file_name()),
            self.history.dir.path(history::file_name(id)),
        )?;
        self.history.prune_after(id)
    }

    fn remove_staged(&self) -> Result<()> {
        for (index, change) in self.changes() {
            let used = [
                self.staged_version(index, change).map(|_| self.staged(index)),
                change.leaves().map(|_| self.aside(index)),
            ];
            used.iter()
                .flatten()
                .try_for_each(|path| self.files.unlink(path, AtFlags::empty()).in_file(path))?;
        }
        Ok(())
    }

    /// One swap of a synced file is all or nothing by itself, so its journal need not be synced.
    fn is_one_step(&self) -> bool {
        match (&self.record.changes[..], &self.record.header.files[..]) {
            ([change], [entry]) => {
                change.leaves().is_none() && change.arrives().is_none() && !entry.in_place
            }
            (changes, _) => changes.is_empty(),
        }
    }

    fn changes(&self) -> impl DoubleEndedIterator<Item = (usize, &Change)> {
        self.record.changes.iter().enumerate()
    }

    fn staged_version<'c>(&self, index: usize, change: &'c Change) -> Option<&'c Version> {
        let is_staged = change.before.is_none()
            || (change.rewrites().is_some() && !self.record.header.files[index].in_place);
        change.after.as_ref().filter(|_| is_staged)
    }

    /// Holds the new bytes, and after a swap the old file.
    fn staged(&self, index: usize) -> PathBuf {
        let header = &self.record.header;
        header.files[index]
            .staging_dir
            .0
            .join(format!("{STAGING_PREFIX}{}-{}-{index}", header.id, header.process))
    }

    /// Holds a file that has left its path.
    fn aside(&self, index: usize) -> PathBuf {
        self.staged(index).with_added_extension("aside")
    }

    /// Where a file waits for its new path.
    fn waiting(&self, index: usize) -> PathBuf {
        if self.record.changes[index].before.is_some() {
            self.aside(index)
        } else {
            self.staged(index)
        }
    }
}
