//! A fork's base as a tree that views can read.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::limits::MIB;
use lensfs_workspace::source::{FileInfo, Source};
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::base::{Base, BaseBytes, KEPT_BYTES};
use crate::merger::retrying;
use crate::snapshot::{Entry, Reach, TreeSnapshot, below, differing};
use crate::store::Fork;

/// It lacks git's own files, and those that can be made again.
pub struct BaseSource {
    fork: Fork,
    base: Base,
    bytes: BaseBytes,
    /// When the fork was made, or last merged or updated.
    pub time: SystemTime,
}

impl BaseSource {
    pub fn of(fork: &Fork) -> Result<BaseSource> {
        let (base, bytes) = (Base::load(fork)?, BaseBytes::open(fork)?);
        let nanos = base.landings.last().map_or(fork.record()?.created_ns as u64, |it| it.token);
        let time = UNIX_EPOCH + Duration::from_nanos(nanos);
        Ok(BaseSource { fork: fork.clone(), base, bytes, time })
    }

    /// The files that the fork has changed since.
    pub fn changed(&self, budget: &Budget<'_>) -> Result<Vec<PathBuf>> {
        let now =
            retrying(|| TreeSnapshot::of(&self.fork.tree, &self.base.files, Reach::Own, budget))?;
        Ok(differing([&self.base.files, &now.files]).map(Path::to_owned).collect())
    }

    fn entry(&self, path: &Path) -> Result<&Entry> {
        self.base.files.get(path).ok_or(Errno::NOENT.into())
    }

    fn contents(&self, path: &Path) -> Result<Vec<u8>> {
        let entry = self.entry(path)?;
        match self.bytes.read(path, entry)? {
            Some(bytes) => Ok(bytes),
            None if entry.is_dir() => fail!(ISDIR, "it is a directory"),
            None => fail!(FBIG, "the base keeps no file of over {} MiB", KEPT_BYTES as usize / MIB),
        }
    }
}

impl Source for BaseSource {
    fn stat(&self, path: &Path) -> Result<FileInfo> {
        let entry = self.entry(path)?;
        Ok(FileInfo {
            kind: entry.kind(),
            size: entry.size,
            permissions: entry.mode & 0o777,
            modified: self.time,
        })
    }

    fn link_target(&self, path: &Path) -> Result<PathBuf> {
        match self.entry(path)?.kind() {
            FileType::Symlink => Ok(OsString::from_vec(self.contents(path)?).into()),
            _ => Err(Errno::INVAL.into()),
        }
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
        if !self.entry(dir)?.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        let inner = below(&self.base.files, dir).filter(|(path, _)| path.parent() == Some(dir));
        Ok(inner
            .filter_map(|(path, entry)| Some((path.file_name()?.into(), entry.kind())))
            .collect())
    }

    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo> {
        let info = self.stat(path)?;
        admit(info.size)?;
        *bytes = self.contents(path)?;
        Ok(info)
    }

    fn read_head(&self, path: &Path, length: usize) -> Result<Vec<u8>> {
        let mut bytes = self.contents(path)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}
