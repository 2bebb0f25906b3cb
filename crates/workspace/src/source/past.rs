//! The tree as it was at a point, as a source for views.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lensfs_history::{Past, PastFile};
use lensfs_tree::{Access, Policy};
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::failure::{Result, fail};
use crate::source::{FileInfo, Source};

pub struct PastSource(pub Arc<Past>, pub Policy);

fn info(file: &PastFile) -> FileInfo {
    let modified = UNIX_EPOCH + Duration::from_nanos(file.modified_ns.max(0) as u64);
    FileInfo {
        kind: FileType::from_raw_mode(file.mode),
        size: file.size,
        permissions: file.mode & 0o777,
        modified,
    }
}

impl PastSource {
    /// Reads up to `length` bytes, once `admit` has accepted the size.
    fn read_up_to(
        &self,
        path: &Path,
        length: u64,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<(FileInfo, Vec<u8>)> {
        let (file, bytes) = self.0.read(path, length, &mut |file| match info(file).kind {
            FileType::RegularFile => {
                // The file may have been given a hidden name since.
                file.path_now.iter().try_for_each(|now| self.1.check(now, Access::Read))?;
                admit(file.size)
            }
            FileType::Symlink => admit(file.size),
            FileType::Directory => fail!(ISDIR, "it is a directory"),
            _ => fail!(INVAL, "it is not a regular file"),
        })?;
        Ok((info(&file), bytes))
    }
}

impl Source for PastSource {
    fn stat(&self, path: &Path) -> Result<FileInfo> {
        Ok(info(&self.0.file(path)?))
    }

    fn link_target(&self, path: &Path) -> Result<PathBuf> {
        if !self.stat(path)?.kind.is_symlink() {
            return Err(Errno::INVAL.into());
        }
        Ok(OsString::from_vec(self.read_up_to(path, u64::MAX, &mut |_| Ok(()))?.1).into())
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
        Ok(self.0.list(dir)?)
    }

    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo> {
        let info;
        (info, *bytes) = self.read_up_to(path, u64::MAX, admit)?;
        Ok(info)
    }

    fn read_head(&self, path: &Path, length: usize) -> Result<Vec<u8>> {
        Ok(self.read_up_to(path, length as u64, &mut |_| Ok(()))?.1)
    }
}
