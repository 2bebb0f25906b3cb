//! Putting a file's bytes into the spool.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::Ordering::Relaxed;

use lensfs_tree::{Openers, fd_path, is_open};
use rustix::fs::{self, AtFlags, CWD};

use super::spool::Spool;
use crate::edit::read_xattrs;
use crate::timeline::folder::Folder;
use crate::timeline::state::{Content, FileState, Loss};
use crate::timeline::step::Limits;

/// Up to here, a copy into the spool's data is quicker than a file of its own.
pub const SMALL_BYTES: u64 = 16 << 10;
const SHARED_FILE_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub struct Keeper<'a> {
    pub folder: &'a Folder,
    pub spool: &'a Spool,
    pub limits: &'a Limits,
}

impl Keeper<'_> {
    /// Gives `state` with its content, or with why there is none. A file that `is_going` is about
    /// to lose its name, and may be kept without a copy.
    pub fn keep(self, mut state: FileState, file: BorrowedFd<'_>, is_going: bool) -> FileState {
        if state.has_bytes() {
            let kept = self.admit(state.size).and_then(|()| {
                self.spool_bytes(&mut state, file, is_going).map_err(|error| match error.kind() {
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Loss::DiskFull,
                    _ => Loss::Unreadable,
                })
            });
            state.content = kept.unwrap_or_else(Content::Lost);
        }
        state
    }

    /// Gives a file that has just been written with its content, if that is cheap to keep now.
    /// Other contents are read when the step is stored.
    pub fn keep_written(self, state: FileState, file: BorrowedFd<'_>) -> FileState {
        let kept = (state.size <= SHARED_FILE_BYTES).then(|| self.keep(state.clone(), file, false));
        kept.filter(|kept| !matches!(kept.content, Content::Lost(_)))
            .unwrap_or(state.holding(Content::Unread))
    }

    fn admit(self, size: u64) -> Result<(), Loss> {
        // Small files may pass the limit for a moment, so that a few large ones cannot shut them out.
        let limit =
            self.limits.bytes + if size <= SHARED_FILE_BYTES { self.limits.bytes / 8 } else { 0 };
        if size > self.limits.file_bytes {
            return Err(Loss::TooLarge);
        }
        if self.spool.bytes.load(Relaxed) + size > limit {
            return Err(Loss::StoreFull);
        }
        self.folder.require_room(size, self.limits)?;
        self.spool.bytes.fetch_add(size, Relaxed);
        Ok(())
    }

    fn spool_bytes(
        self,
        state: &mut FileState,
        file: BorrowedFd<'_>,
        is_going: bool,
    ) -> io::Result<Content> {
        if state.kind().is_symlink() {
            return self.spool.put(fs::readlinkat(file, "", Vec::new())?.as_bytes());
        }
        let source = File::open(fd_path(file))?;
        state.xattrs = read_xattrs(source.as_fd()).unwrap_or_default();
        // Another name or an open descriptor could still change a file that is only linked to, and
        // a descriptor would show the link.
        if is_going
            && state.size > SMALL_BYTES
            && !state.has_other_names
            && is_open(&source, Openers::Anyone) == Some(false)
        {
            let (number, path) = self.spool.new_file();
            if fs::linkat(CWD, fd_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW).is_ok() {
                return Ok(Content::SpooledFile(number));
            }
        }
        if state.size <= SHARED_FILE_BYTES {
            let mut bytes = Vec::with_capacity(state.size as usize + 1);
            state.size = source.take(state.size).read_to_end(&mut bytes)? as u64;
            return self.spool.put(&bytes);
        }
        // This is `copy_file_range`, which makes a reflink where the filesystem can.
        let (number, path) = self.spool.new_file();
        let mut copy = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        let copied = io::copy(&mut source.take(state.size), &mut copy);
        state.size = copied.inspect_err(|_| drop(std::fs::remove_file(path)))?;
        Ok(Content::SpooledFile(number))
    }
}
