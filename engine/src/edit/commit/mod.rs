//! Making planned changes real, all or nothing. The caller holds the edit lock, and the gate for
//! the files.
//!
//! The journal's name says how far the commit has come. Until it is `Done`, no old file has been
//! destroyed, only set aside, or kept whole in the journal if it is written in place.

mod files;
mod in_place;
mod layout;
mod recover;
mod swap;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use lensfs_tree::Tree;
use rustix::fs::{AtFlags, Mode};
use rustix::io::Errno;

pub use layout::lay_out;
pub use recover::{is_due as needs_recovery, recover};

use super::change::{Change, Version};
use super::gate::Exclusive;
use super::history::{self, History};
use super::record::Record;
use crate::failure::{Failure, InFile, Result};
use crate::source::STAGING_PREFIX;

use files::Files;
use in_place::Writers;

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
    /// The files whose bytes or mode this commit may have changed. After a crash, all of them.
    touched: RefCell<BTreeSet<usize>>,
    /// The files that stay open for writing through the mount.
    gated: BTreeSet<usize>,
}

/// Gives warnings. After a failure the tree is as it was, unless the message says otherwise.
/// `ESTALE` means that a file is no longer as it was read.
pub fn commit(
    tree: &Tree,
    history: History<'_>,
    mut record: Record,
    hold: &Exclusive<'_>,
) -> Result<Vec<String>> {
    let (files, mut gated) = (Files(tree), BTreeSet::new());
    for (index, change) in record.changes.iter().enumerate() {
        let Some(old) = &change.before else { continue };
        files.require_unchanged(old).in_file(&old.path)?;
        let now = tree.lstat(&old.path).in_file(&old.path)?;
        if change.rewrites().is_some() && hold.has_writer((now.st_dev, now.st_ino)) {
            if hold.has_positioned_writer((now.st_dev, now.st_ino)) {
                let message = "another program has it open for writing, and would write over the edit; try again once that has closed it";
                return Err(Failure::new(Errno::BUSY, message).in_file(&old.path));
            }

            record.header.files[index].in_place = !old.metadata.is_link();
            gated.insert(index);
        }
    }
    let touched = RefCell::default();
    let mut journal = Journal { files, history, record, phase: Phase::Clearing, touched, gated };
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
    let mut warnings = Vec::new();
    if let Err(failure) = journal.finish(&mut warnings) {
        warnings.push(format!(
            "untidy: the edit has landed, and the next command will clear up after it ({failure})"
        ));
    }
    Ok(warnings)
}

impl Journal<'_> {
    fn attempt(&mut self) -> Result<()> {
        self.touched.take();
        let Err(failure) = self.run() else { return Ok(()) };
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

    fn run(&mut self) -> Result<()> {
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
        self.swap_all()?;
        for (index, change) in self.changes() {
            self.change_in_place(index, change).in_file(change.path())?;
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

    fn begin(&self) -> std::io::Result<()> {
        let file = self.history.dir.create(self.phase.file_name())?;
        self.record.write(&file)?;
        if !self.is_one_step() {
            file.sync_all()?;
            self.history.dir.sync()?;
        }
        Ok(())
    }

    fn change_in_place(&self, index: usize, change: &Change) -> Result<()> {
        let Some((old, new)) = change.both() else { return Ok(()) };
        let touch = || self.set_touched(index, true);
        let inode = |version: &Version| (version.metadata.device, version.metadata.inode);
        let is_twin =
            |other: &Change| other.rewrites().is_some_and(|(o, _)| inode(o) == inode(old));
        let is_written_by_another_name =
            || old.metadata.has_other_names && self.record.changes[..index].iter().any(is_twin);
        if self.record.header.files[index].in_place && !is_written_by_another_name() {
            self.files.overwrite(
                &old.path,
                (old.bytes(), new.bytes()),
                self.writers(index),
                touch,
            )?;
        } else if change.rewrites().is_some() && !self.record.header.files[index].in_place {
            return Ok(());
        }
        touch();
        self.files.set_mode(&old.path, new.metadata.mode)
    }

    fn set_touched(&self, index: usize, is_touched: bool) {
        let mut touched = self.touched.borrow_mut();
        let _ = if is_touched { touched.insert(index) } else { touched.remove(&index) };
    }

    fn writers(&self, index: usize) -> Writers {
        if self.gated.contains(&index) { Writers::Gated } else { Writers::Unknown }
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
        self.rename_journal(phase.file_name())?;
        self.phase = phase;
        if is_synced {
            self.history.dir.sync()?;
        }
        Ok(())
    }

    fn rename_journal(&self, name: &str) -> std::io::Result<()> {
        let dir = self.history.dir;
        let rename = || std::fs::rename(dir.path(self.phase.file_name()), dir.path(name));
        match rename() {
            // The state directory has been deleted since the commit began.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.begin().and_then(|()| rename())
            }
            outcome => outcome,
        }
    }

    fn finish(&self, notes: &mut Vec<String>) -> Result<()> {
        self.remove_staged(notes)?;
        for dir in &self.record.header.prune {
            // One that is not empty stays.
            let _ = self.files.unlink(&dir.0, AtFlags::REMOVEDIR);
        }
        Ok(self.rename_journal(&history::file_name(self.record.header.id))?)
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
