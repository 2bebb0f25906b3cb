//! The files that views read: the [`Source`] interface, and resolving and walking on top of it.

mod git;
mod guarded;
mod listing;
mod live;
mod past;
mod patterns;
mod resolve;
mod rules;
mod tracking;
mod walk;
mod workspace;

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

pub use git::{Checkout, Drift, GIT_DIR, GitSettings, IndexEntry, Overlooked, Repository, tracked};
pub use guarded::Guarded;
pub use listing::{Listed, ListedTree};
pub use live::read_file;
pub use past::PastSource;
pub use rules::{Globs, IGNORE_FILES, IgnoreVerdict, Ignoring, Rules};
pub use tracking::{Tracking, open_history};
pub use walk::{Listing, Scope, Seen, Skip, Visitor, Walk, area_in};
pub use workspace::{Loaded, Workspace};

use crate::failure::{Result, fail};
use crate::limits::{FILE_BYTES, MIB};

/// Such a file is known by the name of its directory.
const DIRECTORY_MODULES: [&str; 4] = ["__init__", "index", "mod", "lib"];

/// A tree of files: the live one, or one as it was.
///
/// Paths start at its root, which is the empty path. No method follows a symbolic link.
pub trait Source: Send + Sync {
    fn stat(&self, path: &Path) -> Result<FileInfo>;

    /// `EINVAL` if it is no link.
    fn link_target(&self, path: &Path) -> Result<PathBuf>;

    /// A directory's entries by name, without `.` and `..`.
    fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>>;

    /// Reads a regular file into `bytes`, once `admit` has accepted its size.
    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo>;

    /// The start of a regular file of any size.
    fn read_head(&self, path: &Path, length: usize) -> Result<Vec<u8>>;

    /// A regular file that is past the limit of `read`, where the source can give one.
    fn stream(&self, _path: &Path) -> Result<Box<dyn Read>> {
        Err(Errno::FBIG.into())
    }

    /// Looks for a git repository whose work tree starts at `dir`, or for the root also above it.
    /// With `None`, walks go by the source's own ignore files alone.
    fn repository(&self, _dir: &Path) -> Option<Repository> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct FileInfo {
    pub kind: FileType,
    pub size: u64,
    pub permissions: u32,
    pub modified: SystemTime,
}

pub fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn check_size(size: u64) -> Result<()> {
    if size > FILE_BYTES as u64 {
        fail!(
            FBIG,
            "over {} MiB, the limit for views and edits; plain reads and writes have none",
            FILE_BYTES / MIB
        );
    }
    Ok(())
}

/// The name by which other files import this one.
pub fn module_name(path: &Path) -> Option<&str> {
    let stem = path.file_name()?.to_str()?.split('.').next()?;
    let name = if DIRECTORY_MODULES.contains(&stem) {
        path.parent()?.file_name()?.to_str()?
    } else {
        stem
    };
    Some(name).filter(|name| !name.is_empty() && !name.contains('\n'))
}
