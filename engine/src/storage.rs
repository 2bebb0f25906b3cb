//! Where lensfs keeps a workspace's history, journal, log and index.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, OpenOptions};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use lensfs_tree::fd_path;
use parking_lot::Mutex;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{DupFlags, Errno};

use crate::failure::{Failure, InFile, Result};
use crate::limits::MIB;
use crate::source::STORE_TAG;

pub const LOG_NAME: &str = "log";
const HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Each is an error if it cannot be had. Reading works without either.
pub struct Storage {
    pub(crate) state: Result<PrivateDir>,
    pub(crate) cache: Result<PrivateDir>,
}

/// A directory of mode 0700, held open because it may lie under the mount. If it is deleted,
/// it is made again.
pub struct PrivateDir {
    /// Each directory from `/` down to this one, with its name. Opened before the mount was made,
    /// they lead past it.
    chain: Mutex<Vec<(OsString, OwnedFd)>>,
    is_in_source: bool,
    /// For messages.
    pub shown: PathBuf,
}

impl Storage {
    pub fn of(source: &Path) -> Storage {
        Storage {
            state: base("XDG_STATE_HOME", ".local/state")
                .and_then(|base| PrivateDir::new(&base, source)),
            cache: base("XDG_CACHE_HOME", ".cache").and_then(|base| PrivateDir::new(&base, source)),
        }
    }

    #[cfg(test)]
    pub(crate) fn under(home: &Path, source: &Path) -> Storage {
        let [state, cache] =
            ["state", "cache"].map(|name| PrivateDir::new(&home.join(name), source));
        Storage { state, cache }
    }

    /// The log of a long-lived process, and its path. It is emptied once it has grown large.
    pub fn open_log(&self) -> Option<(File, PathBuf)> {
        let state = self.state().ok()?;
        let file = state.open(LOG_NAME, File::options().append(true)).ok()?;
        if file.metadata().ok()?.len() > MIB as u64 {
            file.set_len(0).ok()?;
        }
        Some((file, state.shown.join(LOG_NAME)))
    }

    /// Those of lensfs's directories that lie in the source, from its root.
    pub(crate) fn dirs_below(&self, source: &Path) -> Vec<PathBuf> {
        let dirs = [&self.state, &self.cache].into_iter().flatten();
        dirs.filter_map(|dir| {
            Some(dir.shown.canonicalize().ok()?.parent()?.strip_prefix(source).ok()?.into())
        })
        .collect()
    }

    pub(crate) fn state(&self) -> Result<&PrivateDir> {
        self.state.as_ref().map_err(|failure| {
            failure.clone().within("edits need a place for their journal; set XDG_STATE_HOME")
        })
    }
}

fn base(variable: &str, below_home: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    let base = chosen.or_else(|| Some(std::env::home_dir()?.join(below_home)));
    base.ok_or_else(|| Failure::invalid(format!("neither {variable} nor HOME is set")))
}

/// Keeps walks out of the directory above.
fn tag(chain: &[(OsString, OwnedFd)]) -> rustix::io::Result<()> {
    let [.., (_, base), _] = chain else { return Ok(()) };
    let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::CLOEXEC;
    fs::openat(base, STORE_TAG, flags, Mode::from_raw_mode(0o666)).map(drop)
}

impl PrivateDir {
    fn new(base: &Path, source: &Path) -> Result<PrivateDir> {
        let base = base.join("lensfs");
        let shown = base
            .join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(source.as_os_str().as_bytes())));
        DirBuilder::new().recursive(true).mode(0o700).create(&shown).in_file(&shown)?;
        let real = shown.canonicalize().in_file(&shown)?;
        let open = |dir: &Path| {
            let handle = fs::open(dir, HANDLE, Mode::empty()).in_file(dir)?;
            Ok((dir.file_name().unwrap_or_default().to_owned(), handle))
        };
        let mut chain = real.ancestors().map(open).collect::<Result<Vec<_>>>()?;
        chain.reverse();
        let is_in_source = real.starts_with(source);
        if is_in_source {
            tag(&chain).in_file(&base)?;
        }
        Ok(PrivateDir { chain: Mutex::new(chain), is_in_source, shown })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let mut chain = self.chain.lock();
        // If that fails, so does whatever is done with the path.
        let _ = self.make_again(&mut chain);
        fd_path(&chain[chain.len() - 1].1).join(name)
    }

    fn make_again(&self, chain: &mut [(OsString, OwnedFd)]) -> rustix::io::Result<()> {
        let exists = |(_, dir): &(OsString, OwnedFd)| fs::fstat(dir).is_ok_and(|s| s.st_nlink > 0);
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
        if self.is_in_source && first_lost < chain.len() { tag(chain) } else { Ok(()) }
    }

    /// A new or emptied file that only the user can read.
    pub fn create(&self, name: impl AsRef<Path>) -> std::io::Result<File> {
        self.open(name, File::options().write(true).truncate(true))
    }

    pub fn open(&self, name: impl AsRef<Path>, options: &mut OpenOptions) -> std::io::Result<File> {
        options.create(true).mode(0o600).open(self.path(name))
    }

    pub fn sync(&self) -> std::io::Result<()> {
        File::open(self.path(""))?.sync_all()
    }

    /// Removes every file but those that `keep` names. The directory stays, since a daemon may
    /// hold it open.
    pub fn clear(&self, keep: impl Fn(&str) -> bool) -> std::io::Result<()> {
        for entry in std::fs::read_dir(self.path(""))? {
            let entry = entry?;
            if !keep(&entry.file_name().to_string_lossy()) {
                match entry.file_type()?.is_dir() {
                    true => std::fs::remove_dir_all(entry.path())?,
                    false => std::fs::remove_file(entry.path())?,
                }
            }
        }
        Ok(())
    }
}
