//! The tree as it is now. Its files are never mapped: if someone truncated a mapped file, the
//! process would die of SIGBUS.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use lensfs_tree::{Access, Tree};
use rustix::fs::{FileType, OFlags, Stat};

use super::{FileInfo, Repository, Source, check_size, kind_of};
use crate::failure::{Result, fail};
use crate::limits::FILE_BYTES;

impl Source for Tree {
    fn stat(&self, path: &Path) -> Result<FileInfo> {
        Ok(FileInfo::from(&self.lstat(path)?))
    }

    fn link_target(&self, path: &Path) -> Result<PathBuf> {
        let target = self.read_link(path)?;
        self.policy().check_link(path, &target)?;
        Ok(target)
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
        let mut entries = self.entries(dir)?;
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries.into_iter().map(|entry| (entry.name, entry.kind)).collect())
    }

    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo> {
        let (file, stat) = open_regular(self, path)?;
        admit(stat.st_size as u64)?;
        read_all(file, &stat, bytes).map(|()| FileInfo::from(&stat))
    }

    fn read_head(&self, path: &Path, length: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        open_regular(self, path)?.0.take(length as u64).read_to_end(&mut head)?;
        Ok(head)
    }

    fn stream(&self, path: &Path) -> Result<Box<dyn Read>> {
        Ok(Box::new(open_regular(self, path)?.0))
    }

    fn repository(&self, dir: &Path) -> Option<Repository> {
        Some(Repository::at(self.clone(), dir))
    }
}

impl From<&Stat> for FileInfo {
    fn from(stat: &Stat) -> FileInfo {
        let modified = Duration::new(stat.st_mtime.max(0) as u64, stat.st_mtime_nsec as u32);
        FileInfo {
            kind: kind_of(stat),
            size: stat.st_size as u64,
            permissions: stat.st_mode & 0o777,
            modified: UNIX_EPOCH + modified,
        }
    }
}

/// Reads a regular file into `bytes`, and gives all its attributes from before the read.
pub fn read_file(tree: &Tree, path: &Path, bytes: &mut Vec<u8>) -> Result<Stat> {
    let (file, stat) = open_regular(tree, path)?;
    read_all(file, &stat, bytes).map(|()| stat)
}

fn open_regular(tree: &Tree, path: &Path) -> Result<(File, Stat)> {
    // Opening a pipe would otherwise wait for a writer.
    let file = File::from(tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    let stat = rustix::fs::fstat(&file)?;
    match kind_of(&stat) {
        FileType::RegularFile => {
            tree.policy().check_file(path, &stat, Access::Read)?;
            Ok((file, stat))
        }
        FileType::Directory => fail!(ISDIR, "it is a directory"),
        _ => fail!(INVAL, "it is not a regular file"),
    }
}

fn read_all(file: File, stat: &Stat, bytes: &mut Vec<u8>) -> Result<()> {
    check_size(stat.st_size as u64)?;
    bytes.clear();
    bytes.reserve(stat.st_size as usize + 1);
    // One read is enough unless the file is changing.
    let length = rustix::io::read(&file, rustix::buffer::spare_capacity(bytes))?;
    if length != stat.st_size as usize || length == 0 {
        file.take((FILE_BYTES + 1).saturating_sub(length) as u64).read_to_end(bytes)?;
    }
    check_size(bytes.len() as u64)
}
