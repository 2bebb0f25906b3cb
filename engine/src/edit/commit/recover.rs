//! Taking back a commit that failed or was killed. Each step looks before it acts, so recovery
//! may itself be killed and run again.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;

use lensfs_tree::Tree;
use rustix::fs::{AtFlags, Mode};
use rustix::io::Errno;

use super::files::Files;
use super::{Journal, Phase};
use crate::edit::change::{Change, Version};
use crate::edit::history::{self, History};
use crate::edit::record::{Header, Record};
use crate::failure::{InFile, Result};
use crate::scan::show_path;
use crate::storage::PrivateDir;

/// True too while another process is committing.
pub fn is_due(state: &PrivateDir) -> bool {
    Phase::ALL.iter().any(|phase| state.path(phase.file_name()).exists())
}

/// Gives what the user should be told. The caller holds the edit lock.
pub fn recover(tree: &Tree, history: History<'_>) -> Result<Vec<String>> {
    let state = history.dir;
    for phase in Phase::ALL {
        let (path, shown) = (state.path(phase.file_name()), state.shown.join(phase.file_name()));
        let record = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            opened => Record::read(opened.in_file(&shown)?),
        };
        let mut journal = match record {
            // Nothing is touched until the journal is whole, but for a single swap, which is safe.
            Err(failure) if failure.errno == Errno::BADMSG && phase != Phase::Placing => {
                return std::fs::remove_file(path).in_file(&shown).map(|()| Vec::new());
            }
            record => {
                let (record, gated) = (record.in_file(&shown)?, BTreeSet::new());
                let touched = (0..record.changes.len()).collect::<BTreeSet<_>>().into();
                Journal { files: Files(tree), history, record, phase, touched, gated }
            }
        };
        if phase == Phase::Done {
            let mut notes = Vec::new();
            return journal.finish(&mut notes).map(|()| notes);
        }
        let note = format!(
            "recovered: an interrupted edit of {} files was rolled back",
            journal.record.changes.len()
        );
        return Ok([vec![note], journal.roll_back()?].concat());
    }
    Ok(Vec::new())
}

impl Journal<'_> {
    /// Gives a note for each file that has changed since, and is therefore left alone.
    pub(super) fn roll_back(&mut self) -> Result<Vec<String>> {
        let (mut spared, mut notes) = (BTreeSet::new(), Vec::new());
        if self.phase == Phase::Done {
            self.enter(Phase::Placing)?;
        }
        if self.phase == Phase::Placing {
            self.take_back_arrivals(&mut spared)?;
            self.enter(Phase::Clearing)?;
        }
        for (dir, mode) in self.record.header.cleared_dirs.iter().rev() {
            // If a spared file is in the way, what was in it is kept under other names below.
            let _ = self.files.make_dir(&dir.0, Mode::from_raw_mode(*mode));
        }
        for (index, old) in
            self.changes().filter_map(|(index, change)| Some((index, change.leaves()?)))
        {
            notes.extend(self.bring_back(index, old).in_file(&old.path)?);
        }
        for (index, change) in self.changes().rev() {
            // Whatever has happened to a file that was never reached is none of this edit's doing.
            let is_due = self.touched.borrow().contains(&index) && !spared.contains(&index);
            if is_due && !self.restore(index, change).in_file(change.path())? {
                spared.insert(index);
            }
        }
        notes.extend(self.keep_in_history(&spared)?);
        self.remove_staged(&mut notes)?;
        match std::fs::remove_file(self.history.dir.path(self.phase.file_name())) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(notes),
        }
    }

    fn take_back_arrivals(&self, spared: &mut BTreeSet<usize>) -> Result<()> {
        for (index, new) in
            self.changes().filter_map(|(index, change)| Some((index, change.arrives()?)))
        {
            if self.files.stat(&self.waiting(index))?.is_some() {
                continue;
            }
            if self.files.holds(&new.path, new)? {
                self.files.rename(&new.path, &self.waiting(index)).in_file(&new.path)?;
            } else {
                spared.insert(index);
            }
        }
        for dir in self.record.header.made_dirs.iter().rev() {
            match self.files.unlink(&dir.0, AtFlags::REMOVEDIR) {
                Err(failure) if failure.errno == Errno::NOTEMPTY => {}
                outcome => outcome.in_file(&dir.0)?,
            }
        }
        Ok(())
    }

    fn bring_back(&self, index: usize, old: &Version) -> Result<Option<String>> {
        let aside = self.aside(index);
        if self.files.stat(&aside)?.is_none() {
            return Ok(None);
        }
        match self.files.rename(&aside, &old.path) {
            Err(failure)
                if matches!(failure.errno, Errno::EXIST | Errno::NOTDIR | Errno::NOENT) =>
            {
                let refuge = self.give_refuge(index, &aside)?;
                Ok(Some(format!(
                    "spared: {} has been taken since; the old file is now {}",
                    show_path(&old.path),
                    show_path(&refuge)
                )))
            }
            outcome => outcome.map(|()| None),
        }
    }

    /// Gives a file its old bytes and mode. False if somebody has changed the new ones since.
    fn restore(&self, index: usize, change: &Change) -> Result<bool> {
        let Some((old, new)) = change.both() else { return Ok(true) };
        let (staged, now) = (self.staged(index), self.files.bytes(&old.path)?);
        if change.rewrites().is_some() && now.as_deref() != Some(old.bytes()) {
            if self.record.header.files[index].in_place {
                let is_ours = |now: &Vec<u8>| is_partly_written(now, old.bytes(), new.bytes());
                let Some(now) = now.filter(is_ours) else { return Ok(false) };
                self.files.overwrite(&old.path, (&now, old.bytes()), self.writers(index), || {})?;
            } else {
                let is_old_file =
                    self.files.stat(&staged)?.is_some_and(|stat| stat.st_ino == old.metadata.inode);
                let was_swapped = is_old_file
                    || self
                        .files
                        .bytes(&staged)?
                        .is_some_and(|bytes| !new.bytes().starts_with(&bytes));
                return match (was_swapped, now.as_deref() == Some(new.bytes())) {
                    (true, true) => self.files.exchange(&staged, &old.path).map(|()| true),
                    (was_swapped, is_new) => Ok(!was_swapped && !is_new),
                };
            }
        }
        if self.files.stat(&old.path)?.is_some_and(|stat| stat.st_mode == new.metadata.mode) {
            self.files.set_mode(&old.path, old.metadata.mode)?;
        }
        Ok(true)
    }

    /// Their old bytes must not be lost, and an undo can still take the edit out of them.
    fn keep_in_history(&self, spared: &BTreeSet<usize>) -> Result<Vec<String>> {
        let (header, id) = (&self.record.header, self.record.header.id);
        if !spared.is_empty() {
            let files = spared.iter().map(|&index| header.files[index].clone()).collect();
            let changes = spared.iter().map(|&index| self.record.changes[index].clone()).collect();
            let file = self.history.dir.create(history::file_name(id))?;
            Record { header: Header { files, interrupted: true, ..header.clone() }, changes }
                .write(&file)?;
            file.sync_all()?;
        }
        let note = |&index: &usize| {
            format!(
                "spared: {} has changed since and is left as it is; see .@diff,id={id}",
                show_path(self.record.changes[index].path())
            )
        };
        Ok(spared.iter().map(note).collect())
    }
}

/// Whether every byte is either the old or the new one.
fn is_partly_written(now: &[u8], old: &[u8], new: &[u8]) -> bool {
    let is_known = |(at, byte): (usize, &u8)| {
        old.get(at) == Some(byte) || new.get(at) == Some(byte) || (at >= old.len() && *byte == 0)
    };
    now.len() >= old.len().min(new.len())
        && now.len() <= old.len().max(new.len())
        && now.iter().enumerate().all(is_known)
}
