//! A workspace's two private directories: one for its history, and one for caches.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use lensfs_tree::{Tree, fd_path};
use parking_lot::Mutex;
use rustix::fs::{self, Mode, OFlags, StatVfs};
use rustix::io::{DupFlags, Errno};

use super::identity::WorkspaceIdentity;
use crate::error::{At, Error, Result};

/// Of the daemon's messages, which are no part of the history.
pub const LOG_NAME: &str = "log";
/// Forks hold work that exists nowhere else, so erasing a history leaves them.
pub const FORKS_DIR: &str = "forks";
const LONGEST_LOG: u64 = 1 << 20;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Each directory is an error if it cannot be had. Views are read without either.
pub struct Storage {
    pub state: Result<PrivateDir>,
    pub cache: Result<PrivateDir>,
    identity: Option<WorkspaceIdentity>,
}

/// A directory of mode 0700, held open because it may lie under the mount. If it is deleted,
/// it is made again.
pub struct PrivateDir {
    /// Each directory from `/` down to this one, with its name. Opened before the mount was made,
    /// they lead past it.
    chain: Mutex<Vec<(OsString, OwnedFd)>>,
    /// For messages.
    pub shown: PathBuf,
}

impl Storage {
    pub fn of(tree: &Tree) -> Storage {
        Storage::under(tree, Storage::bases())
    }

    /// The directories that hold those of all workspaces: for state, and for caches.
    pub fn bases() -> [Result<PathBuf>; 2] {
        [("XDG_STATE_HOME", ".local/state"), ("XDG_CACHE_HOME", ".cache")].map(
            |(variable, usual)| {
                let chosen =
                    std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
                let base = chosen.or_else(|| Some(std::env::home_dir()?.join(usual)));
                base.map(|base| base.join("lensfs")).ok_or(Error::NoHome(variable))
            },
        )
    }

    pub fn under(tree: &Tree, [state, cache]: [Result<PathBuf>; 2]) -> Storage {
        let identity = WorkspaceIdentity::of(tree).map_err(Error::from);
        let name = identity.as_ref().map(|it| it.name(state.as_deref().ok())).map_err(Clone::clone);
        let open = |base: Result<PathBuf>| PrivateDir::new(base?.join(name.clone()?));
        let storage = Storage { state: open(state), cache: open(cache), identity: identity.ok() };
        storage.note_place();
        storage
    }

    pub fn state(&self) -> Result<&PrivateDir> {
        self.state.as_ref().map_err(Clone::clone)
    }

    /// The log of a long-lived process, and its path. It is emptied once it has grown large.
    pub fn open_log(&self) -> Option<(File, PathBuf)> {
        let state = self.state.as_ref().ok()?;
        let file = state.open(LOG_NAME, File::options().append(true)).ok()?;
        if file.metadata().ok()?.len() > LONGEST_LOG {
            file.set_len(0).ok()?;
        }
        Some((file, state.shown.join(LOG_NAME)))
    }

    /// The directories of all workspaces, as far as they lie in this one, from its root.
    pub fn dirs_below(&self, source: &Path) -> Vec<PathBuf> {
        let below = |dir: &PrivateDir| {
            let real = dir.shown.canonicalize().ok()?;
            // Where the workspace is such a directory, only its own can be kept from it.
            [real.parent()?, &real].into_iter().find_map(|dir| {
                Some(dir.strip_prefix(source).ok().filter(|it| it.parent().is_some())?.into())
            })
        };
        [&self.state, &self.cache].into_iter().flatten().filter_map(below).collect()
    }

    pub(super) fn note_place(&self) {
        if let (Ok(state), Some(identity)) = (&self.state, &self.identity) {
            identity.note_place(&state.path(""));
        }
    }

    /// Empties a workspace's two directories, given their name. They stay, since a daemon may hold
    /// them open, and so do the files that `empties` names, with no bytes.
    pub(crate) fn erase(name: &Path, empties: &[&str]) -> Result<()> {
        for dir in Storage::bases().into_iter().map(|base| Ok::<_, Error>(base?.join(name))) {
            let dir = dir?;
            super::erase(&dir).at(&dir)?;
            for entry in std::fs::read_dir(&dir).into_iter().flatten() {
                let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
                match () {
                    // A running mount may have begun a new history already.
                    () if name == super::DIRECTORY || name == FORKS_DIR => Ok(()),
                    () if empties.iter().any(|kept| name == *kept) => File::create(&path).map(drop),
                    () if path.is_dir() => std::fs::remove_dir_all(&path),
                    () => std::fs::remove_file(&path),
                }
                .at(&path)?;
            }
        }
        Ok(())
    }
}

impl PrivateDir {
    pub(crate) fn make(path: &Path) -> Result<()> {
        // It is there, and yet it cannot be seen.
        let is_hidden = |dir: &Path| {
            dir.symlink_metadata().is_err()
                && std::fs::create_dir(dir).is_err_and(|it| it.kind() == ErrorKind::AlreadyExists)
        };
        match DirBuilder::new().recursive(true).mode(0o700).create(path) {
            Err(_) if path.ancestors().take(2).any(is_hidden) => Err(Error::StoreOutOfReach),
            made => made.at(path),
        }
    }

    fn new(shown: PathBuf) -> Result<PrivateDir> {
        PrivateDir::make(&shown)?;
        let real = shown.canonicalize().at(&shown)?;
        let open = |dir: &Path| {
            let handle = fs::open(dir, HANDLE, Mode::empty()).at(dir)?;
            Ok((dir.file_name().unwrap_or_default().to_owned(), handle))
        };
        let mut chain = real.ancestors().map(open).collect::<Result<Vec<_>>>()?;
        chain.reverse();
        Ok(PrivateDir { chain: Mutex::new(chain), shown })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let mut chain = self.chain.lock();
        // If that fails, so does whatever is done with the path.
        let _ = make_again(&mut chain);
        fd_path(&chain[chain.len() - 1].1).join(name)
    }

    /// A new or emptied file that only the user can read.
    pub fn create(&self, name: impl AsRef<Path>) -> std::io::Result<File> {
        self.open(name, File::options().write(true).truncate(true))
    }

    pub fn open(&self, name: impl AsRef<Path>, options: &mut OpenOptions) -> std::io::Result<File> {
        options.create(true).mode(0o600).open(self.path(name))
    }

    pub(super) fn statvfs(&self) -> rustix::io::Result<StatVfs> {
        fs::fstatvfs(&self.chain.lock().last().ok_or(Errno::NOENT)?.1)
    }
}

fn make_again(chain: &mut [(OsString, OwnedFd)]) -> rustix::io::Result<()> {
    let exists = |(_, dir): &(OsString, OwnedFd)| fs::fstat(dir).is_ok_and(|it| it.st_nlink > 0);
    let first_lost = chain.iter().rposition(exists).ok_or(Errno::NOENT)? + 1;
    for at in first_lost..chain.len() {
        let (parent, name) = (&chain[at - 1].1, &chain[at].0);
        match fs::mkdirat(parent, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno),
        }
        let made = fs::openat(parent, name, HANDLE, Mode::empty())?;
        // The number stays, so that the paths given out before lead to the new directory.
        rustix::io::dup3(made, &mut chain[at].1, DupFlags::CLOEXEC)?;
    }
    Ok(())
}
