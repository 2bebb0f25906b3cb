//! The forks of one project on disk. The format is in `docs/formats.md`.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lensfs_history::{FORKS_DIR, History, Storage};
use lensfs_text::scan::show_line;
use lensfs_tree::{Tree, fd_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{InFile, Result, fail};
use lensfs_workspace::source::open_history;
use rustix::io::Errno;

use crate::record::ForkRecord;
use crate::{copy, now_ns};

const LONGEST_NAME: usize = 64;
const LOCK_NAME: &str = "lock";
pub(crate) const TREE_NAME: &str = "tree";

/// Those of one project.
#[derive(Clone)]
pub struct Forks {
    pub project: Arc<Tree>,
    storage: Arc<Storage>,
    history: Arc<OnceLock<Arc<History>>>,
}

#[derive(Clone)]
pub struct Fork {
    pub name: String,
    pub forks: Forks,
    /// Held open, since a mount may come to hide it.
    pub(crate) dir: Arc<File>,
    pub tree: Arc<Tree>,
    storage: Arc<OnceLock<Arc<Storage>>>,
    history: Arc<OnceLock<Arc<History>>>,
}

/// While this lives, the fork cannot be dropped.
pub struct InUse {
    _lock: File,
    /// If it has just been made: the files of other users that could not be read.
    pub left_out: Vec<PathBuf>,
}

/// It must serve as a directory's name, and as a part of a branch's.
fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let has_bad_dots = name.contains("..") || name.ends_with('.') || name.ends_with(".lock");
    if !is_plain
        || has_bad_dots
        || name.starts_with(['.', '-'])
        || !(1..=LONGEST_NAME).contains(&name.len())
    {
        fail!(
            INVAL,
            "`{}` cannot name a fork; use up to {LONGEST_NAME} letters and digits, with - _ or single dots between them",
            show_line(name.as_bytes())
        );
    }
    Ok(())
}

fn lock_file(path: PathBuf) -> Result<File> {
    Ok(File::options().append(true).create(true).open(path)?)
}

/// False if another process holds it.
fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(false),
        outcome => Ok(outcome.map(|()| true).map_err(std::io::Error::from)?),
    }
}

/// Also where its owner has made a directory read-only.
fn remove_all(dir: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    match std::fs::remove_dir_all(dir) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut pending = vec![dir.to_owned()];
            while let Some(dir) = pending.pop() {
                std::fs::set_permissions(&dir, std::fs::Permissions::from_mode(0o700))?;
                let entries = std::fs::read_dir(dir)?.flatten();
                pending.extend(
                    entries
                        .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
                        .map(|it| it.path()),
                );
            }
            std::fs::remove_dir_all(dir)
        }
        outcome => outcome,
    }
}

impl Forks {
    pub fn of(project: Arc<Tree>, storage: Arc<Storage>) -> Forks {
        Forks { project, storage, history: Arc::default() }
    }

    /// The name of the fork whose files lie at this path, if it is one's.
    pub fn name_at(source: &Path) -> Option<&str> {
        let dir = source.parent().filter(|_| source.ends_with(TREE_NAME))?;
        let is_in_store =
            dir.parent()?.ends_with(FORKS_DIR) && dir.ancestors().nth(3)?.ends_with("lensfs");
        dir.file_name()?.to_str().filter(|_| is_in_store)
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.storage.state()?.path(FORKS_DIR).join(name))
    }

    /// Oldest first. It also clears away what killed commands have left.
    pub fn all(&self) -> Result<Vec<Fork>> {
        let (mut all, entries) = (Vec::new(), std::fs::read_dir(self.path("")?));
        for entry in entries.into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') {
                let lock = File::open(entry.path().join(LOCK_NAME));
                let is_old = || {
                    entry
                        .metadata()
                        .and_then(|it| it.modified())
                        .is_ok_and(|it| it.elapsed().is_ok_and(|age| age.as_secs() > 60))
                };
                if lock.map_or_else(|_| Ok(is_old()), |lock| try_lock(&lock))? {
                    let _ = remove_all(&entry.path());
                }
            } else if let Some(fork) = self.find(&name)? {
                match fork.record()? {
                    ForkRecord { is_scratch: true, .. } => drop(fork.remove()),
                    record => all.push((record.created_ns, fork)),
                }
            }
        }
        all.sort_by_key(|(created_ns, _)| *created_ns);
        Ok(all.into_iter().map(|(_, fork)| fork).collect())
    }

    pub fn find(&self, name: &str) -> Result<Option<Fork>> {
        check_name(name)?;
        match File::open(self.path(name)?) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            dir => self.fork_in(name, dir?).map(Some),
        }
    }

    pub fn require(&self, name: &str) -> Result<Fork> {
        match self.find(name)? {
            Some(fork) => Ok(fork),
            None => fail!(
                NOENT,
                "this project has no fork `{name}`; `lensfs fork list` shows those that it has"
            ),
        }
    }

    fn fork_in(&self, name: &str, dir: File) -> Result<Fork> {
        let shown = self.storage.state()?.shown.join(FORKS_DIR).join(name).join(TREE_NAME);
        let tree = Tree::opened(&fd_path(&dir).join(TREE_NAME), &shown).in_file(&shown)?;
        let tree = Arc::new(tree.with_sharing(crate::sharing::of_fork(&dir)));
        Ok(Fork {
            name: name.into(),
            forks: self.clone(),
            dir: dir.into(),
            tree,
            storage: Arc::default(),
            history: Arc::default(),
        })
    }

    /// Makes it first if it is new.
    pub fn enter(&self, name: &str, budget: &Budget<'_>) -> Result<(Fork, InUse)> {
        loop {
            let Some(fork) = self.find(name)? else {
                match self.create(name, false, budget) {
                    Err(failure) if matches!(failure.errno(), Errno::NOTEMPTY | Errno::EXIST) => {
                        continue;
                    }
                    made => return made,
                }
            };
            let lock = lock_file(fork.path(LOCK_NAME))?;
            lock.lock_shared()?;
            // It may have been dropped during the wait.
            if self.path(name)?.exists() {
                fork.record()?;
                return Ok((fork, InUse { _lock: lock, left_out: Vec::new() }));
            }
        }
    }

    /// It is made under another name, so that one which is not whole is never found.
    pub(crate) fn create(
        &self,
        name: &str,
        is_scratch: bool,
        budget: &Budget<'_>,
    ) -> Result<(Fork, InUse)> {
        self.all()?;
        let unfinished = self.path(&format!(".new-{}-{}", std::process::id(), now_ns()))?;
        let make = || {
            DirBuilder::new().recursive(true).mode(0o700).create(unfinished.join(TREE_NAME))?;
            let lock = lock_file(unfinished.join(LOCK_NAME))?;
            lock.lock_shared()?;
            let fork = self.fork_in(name, File::open(&unfinished)?)?;
            let left_out = copy::fill(&fork, budget)?;
            fork.set_record(&ForkRecord { created_ns: now_ns(), is_scratch, latest: None })?;
            // A file that a power cut had emptied would later be merged as a change.
            rustix::fs::syncfs(&*fork.dir)?;
            std::fs::rename(&unfinished, self.path(name)?)?;
            // It is opened again, now that it is known what it shares.
            Ok((self.fork_in(name, fork.dir.try_clone()?)?, InUse { _lock: lock, left_out }))
        };
        make().inspect_err(|_| drop(remove_all(&unfinished)))
    }
}

impl Fork {
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        fd_path(&*self.dir).join(name)
    }

    /// Where its own history is. A mount asks before it is made, since it may come to hide that.
    pub fn storage(&self) -> Arc<Storage> {
        self.storage.get_or_init(|| Arc::new(Storage::of(&self.tree))).clone()
    }

    pub fn is_in_use(&self) -> Result<bool> {
        Ok(!try_lock(&lock_file(self.path(LOCK_NAME))?)?)
    }

    /// Waits until no other merge, update or drop of it is under way.
    pub(crate) fn take_turn(&self) -> Result<File> {
        let turn = lock_file(self.path("turn"))?;
        Ok(turn.lock().map(|()| turn)?)
    }

    pub(crate) fn claim(&self) -> Result<File> {
        claim(&self.forks.path(&self.name)?)
    }

    pub(crate) fn remove(&self) -> Result<()> {
        self.remove_claimed(self.claim()?)
    }

    pub(crate) fn remove_claimed(&self, _claim: File) -> Result<()> {
        remove(&self.forks.path(&self.name)?, &self.storage())
    }

    /// Its own history, or else the project's.
    pub(crate) fn history_of(&self, own: bool) -> Arc<History> {
        let Forks { project, storage, history } = &self.forks;
        match own {
            true => self.history.get_or_init(|| open_history(&self.tree, self.storage(), None)),
            false => history.get_or_init(|| open_history(project, storage.clone(), None)),
        }
        .clone()
    }

    /// For a process that has the fork's history open already.
    pub fn adopt_history(&self, history: Arc<History>) {
        self.history.get_or_init(|| history);
    }
}

/// The directories of the forks in a project's store, be the project there or not.
pub fn stored_in(store: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(store.join(FORKS_DIR)).into_iter().flatten().flatten();
    let whole = entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    whole.map(|it| it.path()).collect()
}

/// Removes those, whatever they hold, or none if one is in use.
pub fn erase(dirs: &[PathBuf]) -> Result<()> {
    let _claims = dirs.iter().map(|dir| claim(dir)).collect::<Result<Vec<_>>>()?;
    dirs.iter().try_for_each(|dir| remove(dir, &Storage::of(&Tree::new(&dir.join(TREE_NAME))?)))
}

/// Keeps all others out of a fork, or fails if it is in use.
fn claim(dir: &Path) -> Result<File> {
    let lock = lock_file(dir.join(LOCK_NAME))?;
    if !try_lock(&lock)? {
        let name = dir.file_name().unwrap_or_default().display();
        fail!(BUSY, "fork {name} is in use; end its runs and mounts first");
    }
    Ok(lock)
}

/// Its own history goes with it.
fn remove(dir: &Path, own: &Storage) -> Result<()> {
    let gone = dir.with_file_name(format!(".gone-{}", now_ns()));
    std::fs::rename(dir, &gone)?;
    for dir in [&own.state, &own.cache].into_iter().flatten() {
        remove_all(&dir.shown)?;
    }
    Ok(remove_all(&gone)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_suits_a_directory_and_a_branch() {
        for good in ["login", "v1.2", "a_b-c", "café"] {
            assert!(check_name(good).is_ok(), "{good}");
        }
        for bad in [
            "",
            ".",
            "..",
            "a/b",
            "a b",
            "-f",
            ".a",
            "a.",
            "a..b",
            "a.lock",
            "a\n",
            &"a".repeat(65),
        ] {
            assert!(check_name(bad).is_err(), "{bad}");
        }
    }
}
