//! Requests on open files, from `open` to `release`. A real file is served at once. Work on a
//! virtual one is queued wherever it may have to wait for a parse or an edit.

use std::cell::RefCell;

use fuser::{ReplyData, ReplyEmpty, ReplyLseek, ReplyOpen, ReplyWrite, WriteFlags};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::handshake::MAX_WRITE;
use super::pool::Lane;
use super::replies::Respond;
use super::task::Task;
use crate::router::{Router, SNAPSHOT_HANDLE};
use crate::views::Call;
use crate::virt::is_virtual;

thread_local! {
    static READ_BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// A place in an open file.
pub struct FilePosition {
    pub node: u64,
    pub handle: u64,
    pub offset: u64,
}

impl Task<'_> {
    pub fn open(self, node: u64, flags: OFlags, drop_privileges: bool, reply: ReplyOpen) {
        let work = move |fs: &Router, call: &Call| fs.open(node, flags, call, drop_privileges);
        // Such a writer starts from the view's present text, which may take a parse to find.
        let modifies = flags & OFlags::RWMODE != OFlags::RDONLY
            && !flags.intersects(OFlags::TRUNC | OFlags::APPEND);
        if is_virtual(node) && modifies {
            self.queued(Lane::Views, reply, work)
        } else {
            self.inline_unless_busy(node, reply, work)
        }
    }

    pub fn read(self, node: u64, handle: u64, offset: u64, size: u32, reply: ReplyData) {
        let wanted = size as usize;
        if !is_virtual(node) {
            self.run(|fs, _| {
                READ_BUFFER.with_borrow_mut(|buffer| {
                    buffer.resize(buffer.len().max(wanted), 0);
                    let count = fs.real.read(handle, offset, &mut buffer[..wanted]);
                    reply.answer(count.map(|count| &buffer[..count]));
                })
            });
        } else if handle == SNAPSHOT_HANDLE {
            let range = offset as usize..offset as usize + wanted;
            self.inline_unless_busy(node, reply, move |fs, _| Ok((fs.virt.snapshot(node)?, range)));
        } else {
            self.writing(reply, move |fs, call, blocking| {
                fs.virt.read_back(node, offset, size, call, blocking)
            });
        }
    }

    /// With no `offset`, it appends.
    pub fn write(
        self,
        node: u64,
        handle: u64,
        offset: Option<u64>,
        data: &[u8],
        how: WriteFlags,
        reply: ReplyWrite,
    ) {
        if !is_virtual(node) {
            let is_mapped = how.contains(WriteFlags::FUSE_WRITE_CACHE);
            let drop_privileges = how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID);
            return self.inline(reply, |fs, call| {
                let writer = (!is_mapped).then_some(call.pid);
                fs.real.write(handle, offset, data, writer, drop_privileges)
            });
        }
        let (data, mut is_stored) = (data.to_vec(), false);
        self.writing(reply, move |fs, call, blocking| {
            if !is_stored {
                fs.virt.write(node, offset, &data, call, blocking)?;
                is_stored = true;
            }
            fs.virt.check_early(node, call, blocking).map(|()| data.len())
        });
    }

    pub fn flush(self, node: u64, handle: u64, lock_owner: u64, reply: ReplyEmpty) {
        if is_virtual(node) {
            return self
                .writing(reply, move |fs, call, blocking| fs.virt.flush(node, call, blocking));
        }
        self.inline(reply, |fs, call| {
            fs.real.flush(node, lock_owner);
            fs.real.note_closed(call.pid, handle, lock_owner);
            Ok(())
        });
    }

    pub fn release(self, node: u64, handle: u64, reply: ReplyEmpty) {
        if is_virtual(node) && handle != SNAPSHOT_HANDLE {
            return self.writing(reply, move |fs, call, blocking| {
                fs.virt.release_writer(node, call, blocking)
            });
        }
        self.inline_unless_busy(node, reply, move |fs, _| {
            if is_virtual(node) {
                fs.virt.release_reader(node)
            } else {
                fs.real.release(node, handle)
            }
            Ok(())
        });
    }

    pub fn seek(self, node: u64, handle: u64, offset: i64, whence: i32, reply: ReplyLseek) {
        self.inline_unless_busy(node, reply, move |fs, _| match is_virtual(node) {
            true => fs.virt.seek(node, offset, whence),
            false => fs.real.seek(handle, offset, whence),
        });
    }

    pub fn copy_range(self, from: FilePosition, to: FilePosition, length: u64, reply: ReplyWrite) {
        // `cp` asks for a huge length, so only the source's size tells whether the copy is long.
        let size = self.dispatcher.router.real.size(from.handle);
        let is_short = size.is_ok_and(|size| size.min(length) <= MAX_WRITE.into());
        let work = move |fs: &Router, call: &Call| {
            // For a virtual file on either side, the kernel falls back to reading and writing.
            fs.real_side(from.node, Errno::NOTSUP)?;
            let real = fs.real_side(to.node, Errno::NOTSUP)?;
            real.copy_range((from.handle, from.offset), (to.handle, to.offset), length, call.pid)
        };
        if is_short { self.inline(reply, work) } else { self.queued(Lane::Disk, reply, work) }
    }

    /// For short work. It is queued if `node` is a view that is locked while its edit is applied.
    fn inline_unless_busy<T>(
        self,
        node: u64,
        reply: impl Respond<T> + Send + 'static,
        work: impl FnOnce(&Router, &Call) -> Result<T> + Send + 'static,
    ) {
        if is_virtual(node) && self.dispatcher.router.virt.is_busy(node) {
            self.queued(Lane::Edits, reply, work)
        } else {
            self.inline(reply, work)
        }
    }
}
