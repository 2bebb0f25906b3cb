//! Open files and their data.

use std::ffi::OsStr;
use std::io::{IoSlice, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use dashmap::DashMap;
use fuser::FopenFlags;
use lensfs_tree::{Access, Stamp};
use rustc_hash::FxBuildHasher;
use rustix::fs::{self, FallocateFlags, OFlags, SeekFrom, Stat};
use rustix::io::{self, Errno, ReadWriteFlags, Result};

use super::locate::{LocatedFile, birth_of, reopen};
use super::locks::BulkWork;
use super::opening::{OpenIntent, Opened};
use super::{Creator, Real};
use crate::attributes::LookupReply;
use crate::hook::{Admission, Aspect, Writer};
use crate::sys::errno_of;

/// A thread that reads in bulk pins only at one open in so many, which soon catches a file that it
/// keeps coming back to. It is prime, so as not to keep step with a loop.
const BULK_PIN_EVERY: u64 = 17;

pub struct OpenFile {
    pub fd: OwnedFd,
    pub writable: bool,
    node: u64,
    /// The thread that opened it.
    opener: u32,
    /// After `fd`, so that it ends once the file is closed.
    _admission: Option<Admission>,
}

#[derive(Default)]
pub struct OpenFiles {
    by_handle: DashMap<u64, Arc<OpenFile>, FxBuildHasher>,
    last_handle: AtomicU64,
}

impl OpenFiles {
    pub fn get(&self, handle: u64) -> Result<Arc<OpenFile>> {
        self.by_handle.get(&handle).map(|file| file.clone()).ok_or(Errno::BADF)
    }
}

/// The kernel handles the rest of an open's flags itself. `NONBLOCK` is for a file that has
/// turned into a pipe outside, which would hold a worker for good.
fn source_flags(flags: OFlags) -> OFlags {
    (flags & OFlags::RWMODE) | OFlags::NONBLOCK | OFlags::CLOEXEC
}

impl Real {
    /// Opens a file, and gives its handle, how the kernel may cache it, and its path.
    pub fn open(
        &self,
        id: u64,
        flags: OFlags,
        pid: u32,
        drop_privileges: bool,
    ) -> Result<(u64, FopenFlags, PathBuf)> {
        let Opened { located, admission } =
            self.open_node(id, source_flags(flags) | (flags & OFlags::APPEND), pid)?;
        // Even an open for reading may truncate.
        if flags.contains(OFlags::TRUNC) {
            self.permit_open(id, &located, Access::Change, pid)?;
        }
        let intent =
            if flags.contains(OFlags::TRUNC) { OpenIntent::Empty } else { OpenIntent::Change };
        if flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
            && self.unshare(&located, intent)?
        {
            return Err(self.retry_with_copy(
                (id, &located.path),
                source_flags(flags) | (flags & OFlags::APPEND),
                pid,
            ));
        }
        let LocatedFile { fd, mut stat, path } = located;
        if flags.contains(OFlags::TRUNC) {
            self.change_node(
                Aspect::Content { from: 0, to: u64::MAX },
                (id, fd.as_fd()),
                pid,
                || match flags & OFlags::RWMODE {
                    OFlags::RDONLY => fs::ftruncate(reopen(fd.as_fd(), OFlags::WRONLY)?, 0),
                    _ => fs::ftruncate(&fd, 0),
                },
            )?;
            stat = fs::fstat(&fd)?;
        }
        if drop_privileges {
            self.drop_privileges(id, fd.as_fd(), pid)?;
        }
        let (handle, mut caching) = self.adopt((fd, admission), flags, &stat, pid);
        if flags & OFlags::RWMODE == OFlags::RDONLY
            && self.locks.can_skip_flush(id, pid, BulkWork::Reading)
        {
            caching |= FopenFlags::FOPEN_NOFLUSH;
        }
        if !caching.contains(FopenFlags::FOPEN_NOFLUSH) || handle.is_multiple_of(BULK_PIN_EVERY) {
            let pin = || reopen(self.files.get(handle).ok()?.fd.as_fd(), OFlags::PATH).ok();
            self.keep_pinned(&stat, pin);
        }
        // The watcher may not have caught up, or cannot see this change.
        if !caching.contains(FopenFlags::FOPEN_KEEP_CACHE) {
            self.kernel.drop_attributes(id);
        }
        Ok((handle, caching, path))
    }

    /// Creates and opens a file; with no name, as `O_TMPFILE` does.
    pub fn create(
        &self,
        parent: u64,
        name: Option<&OsStr>,
        flags: OFlags,
        creator: Creator,
    ) -> Result<(LookupReply, u64, FopenFlags)> {
        let dir = self.directory(parent)?;
        let open = |name: &OsStr, how| {
            creator.create(|mode| fs::openat(&dir, name, source_flags(flags) | how, mode))
        };
        let fd = match name {
            None => open(".".as_ref(), OFlags::TMPFILE | (flags & OFlags::EXCL))?,
            Some(name) => match self.create_name(
                (parent, dir.as_fd(), name),
                fs::FileType::RegularFile,
                creator.thread,
                || open(name, OFlags::CREATE | OFlags::EXCL),
            ) {
                // It appeared outside. The kernel must find it and check the caller's rights.
                Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => {
                    let (flags, names) = (source_flags(flags), vec![name.into()]);
                    return Err(self.ask_for_retry(creator.thread, flags, None, names));
                }
                result => result?,
            },
        };
        let stat = fs::fstat(&fd)?;
        let birth = birth_of(fd.as_fd(), OsStr::new(""), &stat);
        self.register(&stat, birth, name.map(|name| (parent, name)));
        let (id, thread) = (self.id_of(&stat), creator.thread);
        let (handle, mut caching) = self.adopt((fd, self.admit(id, flags)), flags, &stat, thread);
        // The commands of unseen processes, whose thread is 0, are told apart by their flushes.
        if thread != 0
            && caching.contains(FopenFlags::FOPEN_DIRECT_IO)
            && self.locks.can_skip_flush(id, thread, BulkWork::Creating)
        {
            caching |= FopenFlags::FOPEN_NOFLUSH;
        }
        Ok((self.entry(parent, &stat), handle, caching))
    }

    fn adopt(
        &self,
        (fd, _admission): (OwnedFd, Option<Admission>),
        flags: OFlags,
        stat: &Stat,
        opener: u32,
    ) -> (u64, FopenFlags) {
        let (id, stamp) = (self.id_of(stat), Stamp::of(stat));
        let file = Arc::new(OpenFile {
            fd,
            writable: flags & OFlags::RWMODE != OFlags::RDONLY,
            node: id,
            opener,
            _admission,
        });
        if flags & OFlags::RWMODE == OFlags::RDWR {
            self.hook.may_map(opener);
        }
        let mut caching = FopenFlags::empty();
        // The page cache would split an append at a page's end, and another's could land in between.
        let only_appends = flags.contains(OFlags::WRONLY | OFlags::APPEND);
        // It would also ask for `security.capability` first, and split other writes too.
        let only_writes = flags.contains(OFlags::WRONLY) && self.kernel.sees_direct_writes();
        caching.set(FopenFlags::FOPEN_DIRECT_IO, only_appends || only_writes);
        if let Some(node) = self.nodes.lock().get(id) {
            caching.set(FopenFlags::FOPEN_KEEP_CACHE, node.pages == Some(stamp));
            node.pages = stamp.was_settled_at(SystemTime::now()).then_some(stamp);
            node.in_use = true;
            node.open.push(file.clone());
        }
        let handle = self.files.last_handle.fetch_add(1, Ordering::Relaxed) + 1;
        self.files.by_handle.insert(handle, file);
        (handle, caching)
    }

    pub fn release(&self, id: u64, handle: u64) {
        self.locks.release_handle(id, handle);
        let Some((_, file)) = self.files.by_handle.remove(&handle) else { return };
        if file.writable {
            self.watcher.note_own_change();
            self.hook.closed(&self.paths_of(id), file.fd.as_fd());
        }
        if let Some(node) = self.nodes.lock().get(id) {
            node.open.retain(|other| !Arc::ptr_eq(other, &file));
            node.open.shrink_to_fit();
        }
    }

    /// Fills `buffer` up to the end of the file: the kernel takes a short read for the end.
    pub fn read(&self, handle: u64, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let file = self.files.get(handle)?;
        let mut filled = 0;
        while filled < buffer.len() {
            match io::pread(&file.fd, &mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }

    /// Up to `limit` bytes of a regular file, by name, which is then to be consumed.
    pub fn read_whole(
        &self,
        parent: u64,
        name: &OsStr,
        limit: usize,
        thread: u32,
    ) -> Result<Vec<u8>> {
        if !fs::FileType::from_raw_mode(self.lstat(parent, name)?.st_mode).is_file() {
            return Err(Errno::PERM);
        }
        let path = self.path(parent)?.join(name);
        self.permit(thread, |policy| policy.check(&path, Access::Change))?;
        let fd = self.tree.open(&path, source_flags(OFlags::RDONLY))?;
        let mut bytes = Vec::new();
        let read = std::fs::File::from(fd).take(limit as u64).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| errno_of(&error))
    }

    /// Writes at `offset`, or with `None` at the source's end, which may have moved outside. No
    /// `thread` is behind a page of a mapping.
    pub fn write(
        &self,
        handle: u64,
        offset: Option<u64>,
        data: &[u8],
        thread: Option<u32>,
        drop_privileges: bool,
    ) -> Result<usize> {
        let file = self.files.get(handle)?;
        let writer = Writer {
            thread: thread.unwrap_or(file.opener),
            handle: Some(handle),
            is_mapped: thread.is_none(),
            named: None,
        };
        if drop_privileges {
            self.drop_privileges(file.node, file.fd.as_fd(), writer.thread)?;
        }
        self.watcher.note_own_change();
        self.change_content(&file, (offset.unwrap_or(u64::MAX), data.len() as u64), writer, || {
            write_all(&file.fd, offset, data)
        })
    }

    fn change_content<T>(
        &self,
        file: &OpenFile,
        (from, length): (u64, u64),
        writer: Writer,
        apply: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        self.change_node(
            Aspect::Content { from, to: from.saturating_add(length) },
            (file.node, file.fd.as_fd()),
            writer,
            apply,
        )
    }

    pub fn size(&self, handle: u64) -> Result<u64> {
        Ok(fs::fstat(&self.files.get(handle)?.fd)?.st_size as u64)
    }

    pub fn fsync(&self, handle: u64, data_only: bool) -> Result<()> {
        let file = self.files.get(handle)?;
        if data_only { fs::fdatasync(&file.fd) } else { fs::fsync(&file.fd) }
    }

    pub fn fallocate(
        &self,
        handle: u64,
        offset: u64,
        length: u64,
        mode: i32,
        thread: u32,
    ) -> Result<()> {
        let (file, mode) = (self.files.get(handle)?, FallocateFlags::from_bits_retain(mode as u32));
        // Plain allocation leaves every byte as it is.
        let range = match mode - FallocateFlags::KEEP_SIZE {
            plain if plain.is_empty() => (u64::MAX, 0),
            FallocateFlags::PUNCH_HOLE | FallocateFlags::ZERO_RANGE => (offset, length),
            _ => (offset, u64::MAX),
        };
        self.change_content(&file, range, Writer { handle: Some(handle), ..thread.into() }, || {
            fs::fallocate(&file.fd, mode, offset, length)
        })
    }

    /// Finds data or a hole. The kernel does every other kind of seek itself.
    pub fn seek(&self, handle: u64, offset: i64, whence: i32) -> Result<u64> {
        let offset = u64::try_from(offset).map_err(|_| Errno::NXIO)?;
        let target = match whence {
            libc::SEEK_DATA => SeekFrom::Data(offset),
            libc::SEEK_HOLE => SeekFrom::Hole(offset),
            _ => return Err(Errno::INVAL),
        };
        fs::seek(&self.files.get(handle)?.fd, target)
    }

    /// Copies between two handles, each with its offset.
    pub fn copy_range(
        &self,
        mut from: (u64, u64),
        mut to: (u64, u64),
        length: u64,
        thread: u32,
    ) -> Result<usize> {
        let (source, target) = (self.files.get(from.0)?, self.files.get(to.0)?);
        let length = length.min(COPY_BYTES);
        let written = (to.1, self.size(from.0)?.saturating_sub(from.1).min(length));
        self.change_content(
            &target,
            written,
            Writer { handle: Some(to.0), ..thread.into() },
            || {
                fs::copy_file_range(
                    &source.fd,
                    Some(&mut from.1),
                    &target.fd,
                    Some(&mut to.1),
                    written.1 as usize,
                )
            },
        )
    }
}

/// Other writers wait for a copy, so a long one is made in parts. Its caller asks for the rest.
const COPY_BYTES: u64 = 64 << 20;

/// Pages of a mapping are written back once, so a short write would lose the rest.
fn write_all(fd: &OwnedFd, offset: Option<u64>, data: &[u8]) -> Result<usize> {
    let mut written = 0;
    while written < data.len() {
        let rest = &data[written..];
        let result = match offset {
            Some(offset) => io::pwrite(fd, rest, offset + written as u64),
            None => io::pwritev2(fd, &[IoSlice::new(rest)], 0, ReadWriteFlags::APPEND),
        };
        match result {
            Ok(count @ 1..) => written += count,
            Err(error) if written == 0 => return Err(error),
            _ => break,
        }
    }
    Ok(written)
}
