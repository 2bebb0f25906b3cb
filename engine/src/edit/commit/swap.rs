//! Swapping staged files in, and disposing of what comes out, with other programs at work.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use lensfs_tree::{Lease, Openers};
use rustix::fs::{self, AtFlags, OFlags};
use rustix::io::Errno;

use super::Journal;
use super::files::{Files, lost_race, once_closed};
use super::in_place::read_from;
use crate::edit::change::{Change, Version};
use crate::failure::{InFile, Result};
use crate::scan::show_path;
use crate::source::kind_of;

/// Files that are swapped as one. Each takes two descriptors.
const BATCH: usize = 32;

struct Swap<'a> {
    index: usize,
    old: &'a Version,
    staged: PathBuf,
    /// The old file and the staged one. Links have none.
    open: Option<[File; 2]>,
}

impl Journal<'_> {
    pub(super) fn swap_all(&self) -> Result<()> {
        let swapped: Vec<_> = self
            .changes()
            .filter(|(index, _)| !self.record.header.files[*index].in_place)
            .filter_map(|(index, change)| Some((index, change.rewrites()?)))
            .collect();
        let prepare = |&(index, both)| Swap::new(&self.files, index, both, self.staged(index));
        swapped.chunks(BATCH).try_for_each(|batch| {
            self.swap(&batch.iter().map(prepare).collect::<Result<Vec<_>>>()?)
        })
    }

    /// Leases keep writers out of both files of each pair, so that swapping back loses nothing. A
    /// file that stays open for writing goes without, and is kept once it is out.
    fn swap(&self, swaps: &[Swap<'_>]) -> Result<()> {
        let attempts = || {
            swaps.iter().flat_map(|swap| {
                let files = swap.open.iter().flatten();
                files.map(move |file| (swap, Lease::take(file.as_fd(), Openers::Writers)))
            })
        };
        let is_busy = |lease: &rustix::io::Result<Lease<'_>>| matches!(lease, Err(Errno::AGAIN));
        let leases: Vec<_> = once_closed(|| {
            let all: Vec<_> = attempts().collect();
            if all.iter().any(|(_, lease)| is_busy(lease)) { Err(Errno::AGAIN) } else { Ok(all) }
        })
        .unwrap_or_else(|_| attempts().collect());
        swaps.iter().try_for_each(|swap| swap.check_before().in_file(&swap.old.path))?;

        let mut done = 0;
        let outcome = swaps.iter().try_for_each(|swap| {
            self.files.exchange(&swap.staged, &swap.old.path).in_file(&swap.old.path)?;
            self.set_touched(swap.index, true);
            done += 1;
            let is_leased =
                leases.iter().all(|(own, lease)| own.index != swap.index || lease.is_ok());
            swap.check_after(&self.files, is_leased).in_file(&swap.old.path)
        });
        // An open that began before the swap would go on to write to the old file.
        let is_late = |(swap, lease): &&(&Swap<'_>, rustix::io::Result<Lease<'_>>)| {
            lease.as_ref().is_ok_and(|lease| swap.is_old(lease) && lease.is_wanted())
        };
        let outcome = outcome.and_then(|()| match leases.iter().find(is_late) {
            Some((swap, _)) => Err(lost_race().in_file(&swap.old.path)),
            None => Ok(()),
        });
        if outcome.is_err() {
            for swap in &swaps[..done] {
                swap.take_back(&self.files).in_file(&swap.old.path)?;
                self.set_touched(swap.index, false);
            }
        }
        outcome
    }

    /// Removes the staged names. Adds a note for each file that is kept instead, because it holds
    /// bytes that are nowhere else or may yet be given some.
    pub(super) fn remove_staged(&self, notes: &mut Vec<String>) -> Result<()> {
        for (index, change) in self.changes() {
            let used = [
                self.staged_version(index, change).map(|_| self.staged(index)),
                change.leaves().map(|_| self.aside(index)),
            ];
            for path in used.iter().flatten() {
                let Some(reason) = self.reason_to_keep(path, change).in_file(path)? else {
                    self.files.unlink(path, AtFlags::empty()).in_file(path)?;
                    continue;
                };
                let refuge = self.give_refuge(index, path).in_file(path)?;
                notes.push(format!(
                    "kept: another program {reason}; its version is now {}",
                    show_path(&refuge)
                ));
            }
        }
        Ok(())
    }

    fn reason_to_keep(&self, path: &Path, change: &Change) -> Result<Option<String>> {
        let Some(stat) = self.files.stat(path)? else { return Ok(None) };
        let name = show_path(change.path());
        if kind_of(&stat).is_file() && stat.st_nlink == 1 && self.files.stays_open(path)? {
            return Ok(Some(format!("has {name} open for writing")));
        }
        let is_known = self.files.bytes(path)?.is_some_and(|bytes| {
            // Staging may have stopped halfway.
            let is_staged =
                |new: &Version| self.phase != super::Phase::Done && new.bytes().starts_with(&bytes);
            change.before.as_ref().is_some_and(|old| old.bytes() == bytes)
                || change.after.as_ref().is_some_and(is_staged)
        });
        Ok((!is_known).then(|| format!("wrote to {name} during the edit")))
    }

    /// Gives a staged file a name that the user will see, and gives that name.
    pub(super) fn give_refuge(&self, index: usize, path: &Path) -> Result<PathBuf> {
        let first =
            path.with_file_name(format!("lensfs-recovered-{}-{index}", self.record.header.id));
        let mut refuge = first.clone();
        // A refused edit leaves its id to the next one.
        for nth in 2.. {
            match self.files.rename(path, &refuge) {
                Err(failure) if failure.errno == Errno::EXIST => {
                    refuge = first.with_extension(nth.to_string())
                }
                outcome => return outcome.map(|()| refuge),
            }
        }
        Err(Errno::EXIST.into())
    }
}

impl<'a> Swap<'a> {
    fn new(
        files: &Files<'_>,
        index: usize,
        (old, new): (&'a Version, &Version),
        staged: PathBuf,
    ) -> Result<Swap<'a>> {
        let open = |path| {
            let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
            files.0.open(path, flags).map(File::from).in_file(&old.path)
        };
        let open = match old.metadata.is_link() || new.metadata.is_link() {
            true => None,
            false => Some([open(&old.path)?, open(&staged)?]),
        };
        Ok(Swap { index, old, staged, open })
    }

    fn is_old(&self, lease: &Lease<'_>) -> bool {
        self.open.as_ref().is_some_and(|[old, _]| lease.is_on(old))
    }

    fn check_before(&self) -> Result<()> {
        match &self.open {
            Some([old, _]) if read_from(old, 0)? != self.old.bytes() => Err(lost_race()),
            _ => Ok(()),
        }
    }

    /// Checking what was swapped out leaves no moment in which another's save is lost.
    fn check_after(&self, files: &Files<'_>, is_leased: bool) -> Result<()> {
        match &self.open {
            Some([old, _]) if !self.is_out(files, old)? => Err(lost_race()),
            Some(_) if is_leased => Ok(()),
            _ => files.require(&self.staged, self.old),
        }
    }

    fn take_back(&self, files: &Files<'_>) -> Result<()> {
        files.exchange(&self.staged, &self.old.path)?;
        match &self.open {
            // A save by rename has replaced the new file since, and that is the latest.
            Some([_, new]) if self.is_out(files, new).is_ok_and(|is_out| !is_out) => {
                files.exchange(&self.staged, &self.old.path)
            }
            _ => Ok(()),
        }
    }

    /// Whether this is the file under the staged name.
    fn is_out(&self, files: &Files<'_>, file: &File) -> Result<bool> {
        Ok(files.0.lstat(&self.staged)?.st_ino == fs::fstat(file)?.st_ino)
    }
}
