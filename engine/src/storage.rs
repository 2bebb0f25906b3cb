//! Where lensfs keeps a workspace's history, journal, log and index.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use lensfs_tree::fd_path;

use crate::failure::{Failure, InFile, Result};
use crate::limits::MIB;
use crate::source::CACHE_TAG;

pub const LOG_NAME: &str = "log";

/// Each is an error if it cannot be had. Reading works without either.
pub struct Storage {
    pub(crate) state: Result<PrivateDir>,
    pub(crate) cache: Result<PrivateDir>,
}

/// A directory of mode 0700, held open because it may lie under the mount.
pub struct PrivateDir {
    handle: File,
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

impl PrivateDir {
    fn new(base: &Path, source: &Path) -> Result<PrivateDir> {
        let base = base.join("lensfs");
        let shown = base
            .join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(source.as_os_str().as_bytes())));
        DirBuilder::new().recursive(true).mode(0o700).create(&shown).in_file(&shown)?;
        // The tag keeps walks out. With no signature in it, backup programs pay it no heed.
        if shown.canonicalize().is_ok_and(|real| real.starts_with(source))
            && !base.join(CACHE_TAG).exists()
        {
            std::fs::write(base.join(CACHE_TAG), "").in_file(&base)?;
        }
        Ok(PrivateDir { handle: File::open(&shown).in_file(&shown)?, shown })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        fd_path(&self.handle).join(name)
    }

    /// A new or emptied file that only the user can read.
    pub fn create(&self, name: impl AsRef<Path>) -> std::io::Result<File> {
        self.open(name, File::options().write(true).truncate(true))
    }

    pub fn open(&self, name: impl AsRef<Path>, options: &mut OpenOptions) -> std::io::Result<File> {
        options.create(true).mode(0o600).open(self.path(name))
    }

    pub fn sync(&self) -> std::io::Result<()> {
        self.handle.sync_all()
    }

    /// Removes every file but those that `keep` names. The directory stays, since a daemon may
    /// hold it open.
    pub fn clear(&self, keep: impl Fn(&str) -> bool) -> std::io::Result<()> {
        for entry in std::fs::read_dir(self.path(""))? {
            let entry = entry?;
            if !keep(&entry.file_name().to_string_lossy()) {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
