//! Settling an edit or an undo that version 1 was killed in. Each step looks before it acts, so this
//! may itself be killed and run again.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::StepId;
use lensfs_text::scan::show_path;
use lensfs_tree::fd_path;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use serde::Deserialize;

use super::edits::{self, EditedFile, OldEdit, after_signature};
use super::timeline::FileState;
use crate::error::{At, Result};
use crate::file::is_absence;
use crate::transaction::{Site, rename_to_recovered};
use lensfs_tree::STAGING_PREFIX;

/// An edit's journal is named for its phase: files leave their paths, arrive at new ones, are done.
pub const EDIT_PHASES: [&str; 3] = ["journal", "journal.placing", "journal.done"];

#[derive(Deserialize)]
struct Restore {
    id: StepId,
    /// The directory of the new files, and of the displaced ones, whose names start with `old-`.
    staging: Vec<u8>,
    moves: Vec<RestoreMove>,
}

/// Each state is of a file before the move, at the path where it is then.
#[derive(Deserialize)]
enum RestoreMove {
    Rename(FileState, Vec<u8>, bool),
    /// The old file and the staged one.
    Exchange(FileState, FileState),
    /// The file, its staged new bytes, and a staged copy of its old ones.
    Overwrite(FileState, FileState, FileState),
    SetMode(FileState, u32),
}

/// Gives what the user should be told.
pub fn settle(site: Site<'_>, dir: &Path) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for (phase, name) in EDIT_PHASES.into_iter().enumerate().rev() {
        let path = dir.join(name);
        match path.exists().then(|| OldEdit::read(&path)).transpose()? {
            Some(Some(edit)) => settle_edit(site, &edit, (&path, phase), &mut notes)?,
            Some(None) if phase == 1 => return Err(Errno::BADMSG).at(&path),
            // Nothing was touched until the journal was whole.
            Some(None) | None => {}
        }
    }
    for name in ["restore", "restore.done"] {
        let path = dir.join(super::TIMELINE).join(name);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            bytes => bytes?,
        };
        let rest = after_signature(&bytes, "lensfs-restore ")?;
        if let Some(restore) = rest.and_then(|rest| postcard::from_bytes::<Restore>(rest).ok()) {
            restore.settle(site, &path, &mut notes)?;
        }
        std::fs::remove_file(path)?;
    }
    Ok(notes)
}

fn settle_edit(
    site: Site<'_>,
    edit: &OldEdit,
    (journal, phase): (&Path, usize),
    notes: &mut Vec<String>,
) -> Result<()> {
    let staged = |index: usize| {
        let name = format!("{STAGING_PREFIX}{}-{}-{index}", edit.id, edit.process);
        edit.files[index].shelf.0.join(name)
    };
    let aside = |index| staged(index).with_added_extension("aside");
    let relocated = || edit.files.iter().enumerate().filter(|(_, file)| file.is_relocated());
    if phase == 1 {
        for (index, file) in relocated() {
            let waiting = if file.before.is_some() { aside(index) } else { staged(index) };
            if let Some(new) = file.after.as_ref().filter(|it| holds(site, &it.path.0, &it.bytes)) {
                rename_if_free(site, &new.path.0, &waiting)?;
            }
        }
        for dir in edit.made_dirs.iter().rev() {
            // One that is not empty stays.
            let _ = site.unlink(&dir.0, true);
        }
        // It is found again under that name.
        return Ok(std::fs::rename(journal, journal.with_file_name(EDIT_PHASES[0]))?);
    }
    let mut is_spared = false;
    if phase == 0 {
        for (dir, mode) in edit.cleared_dirs.iter().rev() {
            let make = |(dir, name)| rustix::fs::mkdirat(dir, name, Mode::from_raw_mode(*mode));
            let _ = site.tree.parent(&dir.0).and_then(make);
        }
        for (index, old) in relocated().filter_map(|(index, it)| Some((index, it.before.as_ref()?)))
        {
            rename_if_free(site, &aside(index), &old.path.0)?;
        }
        notes.push("recovered: an interrupted edit was rolled back".into());
        for (index, file) in edit.files.iter().enumerate().rev() {
            if let Some(old) = file.before.as_ref().filter(|_| file.after.is_some())
                && !take_back(site, file, &staged(index)).at(&old.path.0)?
            {
                is_spared = true;
                let (name, id) = (show_path(&old.path.0), edit.id);
                notes.push(format!(
                    "spared: {name} has changed since and is left as it is; see .@diff,id={id}"
                ));
            }
        }
    }
    for (index, file) in edit.files.iter().enumerate() {
        for slot in [staged(index), aside(index)] {
            // Staging may have stopped halfway. An old file that could not go back is never known.
            let is_known = bytes_at(site, &slot).is_none_or(|bytes| {
                let is_old = file.before.as_ref().is_some_and(|old| old.bytes == bytes);
                let is_new = file.after.as_ref().is_some_and(|new| new.bytes.starts_with(&bytes));
                if phase == 2 { is_old } else { slot != aside(index) && (is_old || is_new) }
            });
            dispose(site, &slot, is_known, (edit.id, index), notes)?;
        }
    }
    site.sync_dirs_as(&[Path::new("")].into(), true)?;
    Ok(match phase == 2 || is_spared {
        true => std::fs::rename(journal, journal.with_file_name(edits::file_name(edit.id))),
        false => std::fs::remove_file(journal),
    }?)
}

/// Gives a file its old bytes and mode. False if somebody has changed the new ones since.
fn take_back(site: Site<'_>, file: &EditedFile, staged: &Path) -> Result<bool> {
    let Some((old, new)) = file.both() else { return Ok(true) };
    let (path, now) = (&*old.path.0, bytes_at(site, &old.path.0));
    if old.bytes != new.bytes && now.as_ref() != Some(&old.bytes) {
        if file.in_place {
            return overwrite(site, path, [&old.bytes, &new.bytes]);
        }
        let was_swapped = site.stat(staged)?.is_some_and(|it| it.id.inode == old.metadata.inode)
            || bytes_at(site, staged).is_some_and(|bytes| !new.bytes.starts_with(&bytes));
        return match (was_swapped, now.as_ref() == Some(&new.bytes)) {
            (true, true) => site.exchange(staged, path).map(|()| true),
            (was_swapped, is_new) => Ok(!was_swapped && !is_new),
        };
    }
    set_mode(site, path, [old.metadata.mode, new.metadata.mode]).map(|()| true)
}

impl Restore {
    fn settle(&self, site: Site<'_>, journal: &Path, notes: &mut Vec<String>) -> Result<()> {
        let (staging, is_done) =
            (Path::new(OsStr::from_bytes(&self.staging)), journal.extension().is_some());
        let mut spared = Vec::new();
        if !is_done {
            notes.push("recovered: an interrupted undo was rolled back".into());
            for step in self.moves.iter().rev() {
                spared.extend(step.take_back(site, staging)?);
            }
            // The undo's step was stored before its moves were made.
            let database = rusqlite::Connection::open(journal.with_file_name("database"));
            let _ = database.and_then(|db| db.execute("DELETE FROM steps WHERE id = ?", [self.id]));
        }
        let Ok(dir) = site.tree.open(staging, OFlags::RDONLY | OFlags::DIRECTORY) else {
            return Ok(());
        };
        let entries = lensfs_tree::read_dir(std::os::fd::AsFd::as_fd(&dir))?;
        for (index, entry) in
            entries.iter().filter(|it| it.name != "." && it.name != "..").enumerate()
        {
            let slot = staging.join(&entry.name);
            let is_displaced =
                entry.name.as_bytes().starts_with(b"old-") || spared.contains(&&*slot);
            dispose(site, &slot, is_done || !is_displaced, (self.id, index), notes)?;
        }
        site.unlink(staging, true).at(staging)?;
        site.sync_dirs_as(&[Path::new("")].into(), true)
    }
}

impl RestoreMove {
    /// Gives a staged file that must not be removed, because its place has been written since.
    fn take_back(&self, site: Site<'_>, staging: &Path) -> Result<Option<&Path>> {
        let is_at = |path: &Path, file: &FileState, is_exact: bool| {
            let found = site.stat(path).ok().flatten().filter(|now| now.id.inode == file.inode);
            found.is_some_and(|now| !is_exact || now.has_bytes_of(&file.stat()))
        };
        match self {
            RestoreMove::Rename(file, to, _is_disposable) => {
                let (from, to) = (file.path(), Path::new(OsStr::from_bytes(to)));
                let is_displaced =
                    from.file_name().is_some_and(|it| it.as_bytes().starts_with(b"old-"));
                let is_new = from.starts_with(staging) && !is_displaced;
                let is_filled = is_new && crate::list(site.tree, to).is_ok_and(|it| !it.is_empty());
                if to.starts_with(staging) || (is_at(to, file, is_new) && !is_filled) {
                    rename_if_free(site, to, from)?;
                }
            }
            RestoreMove::Exchange(_, new) if is_at(new.path(), new, false) => {}
            RestoreMove::Exchange(old, new) if is_at(old.path(), new, true) => {
                site.exchange(new.path(), old.path())?
            }
            RestoreMove::Exchange(_, new) => return Ok(Some(new.path())),
            RestoreMove::Overwrite(file, new, copy) => {
                let sides = bytes_at(site, copy.path()).zip(bytes_at(site, new.path()));
                if let Some((old, new)) = sides.filter(|_| !is_at(file.path(), file, true))
                    && !overwrite(site, file.path(), [&old, &new])?
                {
                    return Ok(Some(copy.path()));
                }
            }
            RestoreMove::SetMode(file, mode) => set_mode(site, file.path(), [file.mode, *mode])?,
        }
        Ok(None)
    }
}

fn dispose(
    site: Site<'_>,
    slot: &Path,
    is_known: bool,
    number: (StepId, usize),
    notes: &mut Vec<String>,
) -> Result<()> {
    match site.stat(slot)? {
        Some(file) if is_known => site.unlink(slot, file.kind().is_dir()).at(slot)?,
        Some(_) => {
            let name = show_path(&rename_to_recovered(site, slot, number)?);
            notes.push(format!("kept: a file whose place has changed since is now {name}"));
        }
        None => {}
    }
    Ok(())
}

/// A link's bytes are its target.
fn bytes_at(site: Site<'_>, path: &Path) -> Option<Vec<u8>> {
    let target =
        site.tree.read_link(path).map(|target: PathBuf| target.into_os_string().into_vec());
    let mut bytes = Vec::new();
    target.ok().or_else(|| site.open(path).ok()?.read_to_end(&mut bytes).ok().map(|_| bytes))
}

fn holds(site: Site<'_>, path: &Path, bytes: &[u8]) -> bool {
    bytes_at(site, path).is_some_and(|now| now == bytes)
}

fn rename_if_free(site: Site<'_>, from: &Path, to: &Path) -> Result<()> {
    match site.rename(from, to) {
        Err(errno) if errno == Errno::EXIST || is_absence(errno) => Ok(()),
        outcome => outcome.at(to),
    }
}

/// Puts the old bytes back if each byte is the old one or the new. False if not.
fn overwrite(site: Site<'_>, path: &Path, [old, new]: [&[u8]; 2]) -> Result<bool> {
    let is_known = |(at, byte): (usize, &u8)| {
        old.get(at) == Some(byte) || new.get(at) == Some(byte) || (at >= old.len() && *byte == 0)
    };
    let lengths = old.len().min(new.len())..=old.len().max(new.len());
    let is_ours =
        |now: Vec<u8>| lengths.contains(&now.len()) && now.iter().enumerate().all(is_known);
    if !bytes_at(site, path).is_some_and(is_ours) {
        return Ok(false);
    }
    let file = site.open_for_writing(path)?;
    file.write_all_at(old, 0)?;
    Ok(file.set_len(old.len() as u64).map(|()| true)?)
}

fn set_mode(site: Site<'_>, path: &Path, [old, new]: [u32; 2]) -> Result<()> {
    if old != new && site.stat(path)?.is_some_and(|now| now.mode == new) {
        rustix::fs::chmod(fd_path(site.tree.open(path, OFlags::PATH)?), Mode::from_raw_mode(old))?;
    }
    Ok(())
}
