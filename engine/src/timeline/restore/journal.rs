//! The moves of an undo in progress, written down so that a failure or a crash can take them back.
//!
//! Nothing is destroyed before the journal is renamed to say that the undo is done: what leaves its
//! path goes into the staging directory. Each move looks before it acts, so taking back may itself
//! be killed and run again.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use lensfs_tree::{Tree, fd_path};
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::failure::{InFile, Result, fail};
use crate::scan::show_path;
use crate::source::Source;
use crate::timeline::Timeline;
use crate::timeline::past::{live_state, read_live};
use crate::timeline::state::{FileState, path_bytes};

const NAME: &str = "restore";
const DONE_NAME: &str = "restore.done";
const SIGNATURE: &[u8] = b"lensfs-restore 1\n";
/// What the names of displaced files in the staging directory start with.
pub const OLD: &str = "old-";

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    pub id: u64,
    #[serde(with = "path_bytes")]
    pub staging: PathBuf,
    /// Empty until all is staged.
    pub moves: Vec<Move>,
}

/// Each state is of a file as it is before the move, and at the path where it is then.
#[derive(Serialize, Deserialize)]
pub enum Move {
    Rename {
        file: FileState,
        #[serde(with = "path_bytes")]
        to: PathBuf,
        /// It is gone once the staging directory is, so it must be just as it was planned.
        is_disposable: bool,
    },
    Exchange {
        old: FileState,
        new: FileState,
    },
    /// For a file that keeps its inode. `copy` has its old bytes.
    Overwrite {
        file: FileState,
        new: FileState,
        copy: FileState,
    },
    SetMode {
        file: FileState,
        mode: u32,
    },
}

fn rename(tree: &Tree, from: &Path, to: &Path, flags: RenameFlags) -> Result<()> {
    let ((from_dir, from_name), (to_dir, to_name)) = (tree.parent(from)?, tree.parent(to)?);
    Ok(match fs::renameat_with(&from_dir, from_name, &to_dir, to_name, flags) {
        // Some filesystems take no flags.
        Err(Errno::INVAL) if flags == RenameFlags::NOREPLACE && tree.lstat(to).is_err() => {
            fs::renameat(&from_dir, from_name, &to_dir, to_name)
        }
        outcome => outcome,
    }?)
}

fn overwrite(tree: &Tree, path: &Path, source: &FileState) -> Result<()> {
    let mut file = File::from(tree.open(path, OFlags::WRONLY | OFlags::NONBLOCK)?);
    let length = io::copy(&mut read_live(tree, source, source.size)?, &mut file)?;
    file.set_len(length)?;
    Ok(file.sync_all()?)
}

fn set_mode(tree: &Tree, path: &Path, mode: u32) -> Result<()> {
    let file = tree.open(path, OFlags::PATH)?;
    Ok(fs::chmod(fd_path(&file), Mode::from_raw_mode(mode))?)
}

/// Whether the file at `path` is that one, with nothing written to it since.
fn is_at(tree: &Tree, path: &Path, file: &FileState) -> Result<bool> {
    Ok(live_state(tree, path)?.is_some_and(|now| {
        now.inode == file.inode && (now.kind().is_dir() || now.has_stamp_of(file))
    }))
}

fn has_inode(tree: &Tree, path: &Path, file: &FileState) -> Result<bool> {
    Ok(live_state(tree, path)?.is_some_and(|now| now.inode == file.inode))
}

impl Move {
    pub fn path(&self) -> &Path {
        match self {
            Move::Rename { file, .. }
            | Move::Exchange { old: file, .. }
            | Move::Overwrite { file, .. }
            | Move::SetMode { file, .. } => &file.path,
        }
    }

    /// What is displaced is checked after the move, which leaves no moment in which a save is lost.
    pub fn make(&self, tree: &Tree) -> Result<()> {
        let is_as_planned = match self {
            Move::Rename { file, to, is_disposable } => {
                rename(tree, &file.path, to, RenameFlags::NOREPLACE)?;
                !is_disposable
                    || (is_at(tree, to, file)?
                        && (!file.kind().is_dir() || tree.list(to)?.is_empty()))
            }
            Move::Exchange { old, new } => {
                rename(tree, &new.path, &old.path, RenameFlags::EXCHANGE)?;
                is_at(tree, &new.path, old)?
            }
            Move::Overwrite { file, new, .. } => {
                is_at(tree, &file.path, file)? && overwrite(tree, &file.path, new).map(|()| true)?
            }
            Move::SetMode { file, mode } => set_mode(tree, &file.path, *mode).map(|()| true)?,
        };
        if !is_as_planned {
            fail!(STALE, "another program changed it during the undo; try again");
        }
        Ok(())
    }

    /// A file that has been written to since it was put in place stays.
    fn take_back(&self, tree: &Tree, staging: &Path) -> Result<()> {
        match self {
            Move::Rename { file, to, .. } => {
                let is_new = file.path.starts_with(staging)
                    && !file.path.to_string_lossy().contains(&format!("/{OLD}"));
                let is_empty = || {
                    Ok::<_, crate::failure::Failure>(
                        !file.kind().is_dir() || tree.list(to)?.is_empty(),
                    )
                };
                let is_there = match is_new {
                    true => is_at(tree, to, file)? && is_empty()?,
                    false if to.starts_with(staging) => live_state(tree, to)?.is_some(),
                    false => has_inode(tree, to, file)?,
                };
                match is_there.then(|| rename(tree, to, &file.path, RenameFlags::NOREPLACE)) {
                    Some(Err(failure))
                        if !matches!(
                            failure.errno,
                            Errno::EXIST | Errno::NOENT | Errno::NOTDIR
                        ) =>
                    {
                        Err(failure)
                    }
                    _ => Ok(()),
                }
            }
            Move::Exchange { old, new }
                if has_inode(tree, &old.path, new)? && live_state(tree, &new.path)?.is_some() =>
            {
                match is_at(tree, &old.path, new)? {
                    true => rename(tree, &new.path, &old.path, RenameFlags::EXCHANGE),
                    false => keep_aside(tree, &new.path),
                }
            }
            // The new file has been replaced in its turn.
            Move::Exchange { new, .. }
                if live_state(tree, &new.path)?.is_some_and(|now| now.inode != new.inode) =>
            {
                keep_aside(tree, &new.path)
            }
            Move::Overwrite { file, new, copy }
                if has_inode(tree, &file.path, file)?
                    && !is_at(tree, &file.path, file)?
                    && is_at(tree, &copy.path, copy)? =>
            {
                let hash = |state: &FileState| {
                    Ok::<_, crate::failure::Failure>(
                        blake3::Hasher::new()
                            .update_reader(read_live(tree, state, state.size)?)?
                            .finalize(),
                    )
                };
                let now = live_state(tree, &file.path)?.as_ref().map(hash).transpose()?;
                match now {
                    _ if now == Some(hash(copy)?) => Ok(()),
                    _ if now == Some(hash(new)?) => overwrite(tree, &file.path, copy),
                    _ => keep_aside(tree, &copy.path),
                }
            }
            Move::SetMode { file, mode }
                if live_state(tree, &file.path)?
                    .is_some_and(|now| (now.inode, now.mode) == (file.inode, *mode)) =>
            {
                set_mode(tree, &file.path, file.mode)
            }
            _ => Ok(()),
        }
    }
}

/// Marks a file in the staging directory as one that must not be removed with it.
fn keep_aside(tree: &Tree, staged: &Path) -> Result<()> {
    let name = format!("{OLD}{}", staged.file_name().unwrap_or_default().display());
    rename(tree, staged, &staged.with_file_name(name), RenameFlags::NOREPLACE)
}

impl Journal {
    /// Replaces the journal that is there.
    pub fn write(&self, timeline: &Timeline, is_synced: bool) -> Result<()> {
        let folder = &timeline.opened()?.folder;
        let mut file = folder.file("restore.new")?;
        file.set_len(0)?;
        file.write_all(&postcard::to_extend(self, SIGNATURE.to_vec()).map_err(io::Error::other)?)?;
        if is_synced {
            file.sync_all()?;
        }
        std::fs::rename(folder.path("restore.new"), folder.path(NAME))?;
        if is_synced {
            folder.sync()?;
        }
        Ok(())
    }

    /// From here on, recovery finishes the undo.
    pub fn mark_done(&self, timeline: &Timeline, is_synced: bool) -> Result<()> {
        let folder = &timeline.opened()?.folder;
        std::fs::rename(folder.path(NAME), folder.path(DONE_NAME))?;
        if is_synced {
            folder.sync()?;
        }
        Ok(())
    }

    pub fn finish(&self, timeline: &Timeline) -> Result<()> {
        self.clear_staging(&timeline.tree, false)?;
        Ok(std::fs::remove_file(timeline.opened()?.folder.path(DONE_NAME))?)
    }

    /// Gives a note for each file that could not go back, because its place is taken.
    pub fn roll_back(&self, timeline: &Timeline) -> Result<Vec<String>> {
        for step in self.moves.iter().rev() {
            step.take_back(&timeline.tree, &self.staging).in_file(step.path())?;
        }
        let notes = self.clear_staging(&timeline.tree, true)?;
        timeline.with_store(|store| store.remove_step(self.id))?;
        for name in [NAME, DONE_NAME] {
            // Only one of them is there.
            let _ = std::fs::remove_file(timeline.opened()?.folder.path(name));
        }
        Ok(notes)
    }

    fn clear_staging(&self, tree: &Tree, spares_old: bool) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        if live_state(tree, &self.staging)?.is_none() {
            return Ok(notes);
        }
        let dir = tree.directory(&self.staging)?;
        for (name, kind) in tree.list(&self.staging)? {
            if spares_old && name.as_encoded_bytes().starts_with(OLD.as_bytes()) {
                let refuge = self.staging.with_file_name(format!(
                    "lensfs-recovered-{}-{}",
                    self.id,
                    notes.len()
                ));
                rename(tree, &self.staging.join(&name), &refuge, RenameFlags::NOREPLACE)?;
                notes.push(format!(
                    "spared: a file has changed since, and is left as it is; the old one is now {}",
                    show_path(&refuge)
                ));
            } else {
                fs::unlinkat(
                    &dir,
                    &name,
                    if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() },
                )?;
            }
        }
        let (parent, name) = tree.parent(&self.staging)?;
        fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?;
        Ok(notes)
    }
}

pub fn is_due(folder: &Path) -> bool {
    [NAME, DONE_NAME].iter().any(|name| folder.join(name).exists())
}

pub fn recover(timeline: &Timeline) -> Result<Vec<String>> {
    let folder = &timeline.opened()?.folder;
    for name in [NAME, DONE_NAME] {
        let bytes = match std::fs::read(folder.path(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            bytes => bytes?,
        };
        let journal: Journal =
            match bytes.strip_prefix(SIGNATURE).and_then(|rest| postcard::from_bytes(rest).ok()) {
                Some(journal) => journal,
                None if bytes.starts_with(b"lensfs-restore ") && !bytes.starts_with(SIGNATURE) => {
                    fail!(NOTSUP, "a later lensfs was stopped in an undo; use that one")
                }
                // One that is not synced is of a single move, which is whole or not made.
                None => return Ok(std::fs::remove_file(folder.path(name)).map(|()| Vec::new())?),
            };
        return match name {
            DONE_NAME => journal.finish(timeline).map(|()| Vec::new()),
            _ => Ok([
                vec!["recovered: an interrupted undo was rolled back".into()],
                journal.roll_back(timeline)?,
            ]
            .concat()),
        };
    }
    Ok(Vec::new())
}
