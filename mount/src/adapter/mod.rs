//! The FUSE protocol: each method converts, calls and replies.

mod leader_followers;
mod monitor;
mod pool;
mod replies;
mod task;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::*;
use rustix::fs::{AtFlags, OFlags};
use rustix::io::{Errno as OsError, Result as OsResult};

pub use leader_followers::{LeaderFollowers, WORKERS};

use crate::attributes::Changes;
use crate::real::{Creator, LockRequest, NewNode, Real};
use crate::router::{Router, SNAPSHOT_HANDLE};
use crate::sys::RangeLock;
use crate::views::{Call, Cost};
use crate::virt::is_virtual;
use pool::Lane;
use replies::{Answer, add_entry, answer_xattr, fuse_errno};
use task::{Dispatcher, Task};

const MAX_WRITE: u32 = 1 << 20;

thread_local! {
    static READ_BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub struct Adapter(Dispatcher);

impl Adapter {
    pub fn new(router: Router, workers: Arc<LeaderFollowers>) -> Adapter {
        Adapter(Dispatcher {
            router: Arc::new(router),
            workers,
            pool: Default::default(),
            monitor: Default::default(),
        })
    }

    fn task(&self, req: &Request, op: &'static str) -> Task<'_> {
        let (id, pid) = (req.request_id().0, req.pid());
        let span = tracing::debug_span!("request", id, op, pid);
        Task { dispatcher: &self.0, id, call: Call::new(pid, req.uid().unwrap_or(u32::MAX)), span }
    }

    /// For short work on a node. A virtual one may be held up by an edit that it carries.
    fn on_node<T>(
        &self,
        task: Task<'_>,
        ino: INodeNo,
        reply: impl Answer<T> + Send + 'static,
        work: impl FnOnce(&Router, &Call) -> OsResult<T> + Send + 'static,
    ) {
        if is_virtual(ino.0) && self.0.router.virt.is_busy(ino.0) {
            task.queued(Lane::Edits, reply, work)
        } else {
            task.inline(reply, work)
        }
    }

    /// A virtual node, with what it costs to read.
    fn with_cost(&self, ino: INodeNo) -> (u64, Cost) {
        (ino.0, self.0.router.virt.cost(ino.0))
    }
}

/// The real side, or `errno` for a virtual node.
fn real_only(fs: &Router, ino: INodeNo, errno: OsError) -> OsResult<&Real> {
    if is_virtual(ino.0) { Err(errno) } else { Ok(&fs.real) }
}

fn creator(req: &Request, owner: Owner, mode: u32, umask: u32) -> Creator {
    Creator { thread: req.pid(), uid: owner.uid, gid: owner.gid, mode, umask }
}

fn open_flags(flags: i32) -> OFlags {
    OFlags::from_bits_retain(flags as u32)
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        for wanted in [
            InitFlags::FUSE_ATOMIC_O_TRUNC,
            InitFlags::FUSE_AUTO_INVAL_DATA,
            InitFlags::FUSE_CACHE_SYMLINKS,
            InitFlags::FUSE_DONT_MASK,
            InitFlags::FUSE_DO_READDIRPLUS,
            InitFlags::FUSE_FLOCK_LOCKS,
            InitFlags::FUSE_HANDLE_KILLPRIV_V2,
            InitFlags::FUSE_PARALLEL_DIROPS,
            InitFlags::FUSE_POSIX_ACL,
            InitFlags::FUSE_POSIX_LOCKS,
        ] {
            if config.add_capabilities(wanted).is_err() {
                tracing::warn!("the kernel does not offer {wanted:?}");
            }
        }
        // Both are within what fuser accepts.
        let _ = config.set_max_write(MAX_WRITE);
        let _ = config.set_max_background(64);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        self.0.monitor.interrupt(request.0);
        Ok(())
    }

    fn lookup(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if !is_virtual(parent.0) {
            return self
                .task(req, "lookup")
                .inline(reply, |fs, call| fs.lookup((parent.0, name), call));
        }
        let name = name.to_owned();
        self.task(req, "lookup").reading(
            self.with_cost(parent),
            reply,
            move |fs, call| fs.lookup((parent.0, &name), call),
            |fs, entry| fs.virt.forget(entry.id(), 1),
        );
    }

    fn forget(&self, req: &Request, ino: INodeNo, count: u64) {
        self.task(req, "forget").run(|fs, _| {
            if is_virtual(ino.0) {
                fs.virt.forget(ino.0, count)
            } else {
                fs.real.forget(ino.0, count)
            }
        });
    }

    fn getattr(&self, req: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        if !is_virtual(ino.0) {
            return self.task(req, "getattr").inline(reply, |fs, _| fs.real.getattr(ino.0));
        }
        let work = move |fs: &Router, call: &Call| fs.virt.getattr(ino.0, call);
        match self.0.router.virt.is_directory(ino.0) {
            true => self.task(req, "getattr").inline(reply, work),
            false => self.task(req, "getattr").reading(self.with_cost(ino), reply, work, |_, _| {}),
        }
    }

    /// The kernel sends this, and not `getattr`, for a caller that wants the time of birth.
    fn statx(
        &self,
        req: &Request,
        ino: INodeNo,
        _: Option<FileHandle>,
        _: u32,
        _: StatxMask,
        reply: ReplyStatx,
    ) {
        let task = self.task(req, "statx");
        if !is_virtual(ino.0) {
            return task.inline(reply, |fs, _| match fs.real.statx(ino.0)? {
                // The kernel would ask at every call for a time that it has not been given.
                (_, None) if !fs.real.has_births() => Err(OsError::NOSYS),
                found => Ok(found),
            });
        }
        let work = move |fs: &Router, call: &Call| {
            fs.virt.getattr(ino.0, call).map(|found| (found, Some(found.attr.mtime)))
        };
        match self.0.router.virt.is_directory(ino.0) {
            true => task.inline(reply, work),
            false => task.reading(self.with_cost(ino), reply, work, |_, _| {}),
        }
    }

    fn setattr(
        &self,
        req: &Request,
        ino: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        atime: Option<TimeOrNow>,
        mtime: Option<TimeOrNow>,
        _: Option<SystemTime>,
        fh: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        drop_privileges: bool,
        reply: ReplyAttr,
    ) {
        let (task, changes) = (
            self.task(req, "setattr"),
            Changes { mode, uid, gid, size, atime, mtime, drop_privileges },
        );
        if is_virtual(ino.0) {
            task.writing(reply, move |fs, call, patience| {
                fs.virt.setattr(ino.0, &changes, call, patience)
            });
        } else if self.0.router.virt.relay.is_sender(req.pid()) {
            task.inline(reply, |fs, _| fs.real.getattr(ino.0));
        } else {
            task.inline(reply, |fs, call| {
                fs.real.setattr(ino.0, fh.map(|fh| fh.0), &changes, call.pid)
            });
        }
    }

    fn readlink(&self, req: &Request, ino: INodeNo, reply: ReplyData) {
        self.task(req, "readlink").inline(reply, |fs, call| {
            if is_virtual(ino.0) {
                fs.virt.readlink(ino.0)
            } else {
                fs.real.readlink(ino.0, call.pid)
            }
        });
    }

    fn mknod(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        device: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (new, creator) = (NewNode::Special { device }, creator(req, owner, mode, umask));
        self.task(req, "mknod")
            .inline(reply, |fs, call| fs.make((parent.0, name), new, creator, call));
    }

    fn mkdir(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (new, creator) = (NewNode::Directory, creator(req, owner, mode, umask));
        self.task(req, "mkdir")
            .inline(reply, |fs, call| fs.make((parent.0, name), new, creator, call));
    }

    fn symlink(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (new, creator) = (NewNode::Symlink(target), creator(req, owner, 0, 0));
        self.task(req, "symlink")
            .inline(reply, |fs, call| fs.make((parent.0, name), new, creator, call));
    }

    fn link(&self, req: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.task(req, "link").inline(reply, |fs, call| fs.link(ino.0, (parent.0, name), call));
    }

    fn unlink(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.task(req, "unlink")
            .inline(reply, |fs, call| fs.remove((parent.0, name), AtFlags::empty(), call));
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.task(req, "rmdir")
            .inline(reply, |fs, call| fs.remove((parent.0, name), AtFlags::REMOVEDIR, call));
    }

    fn rename(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (task, flags) =
            (self.task(req, "rename"), rustix::fs::RenameFlags::from_bits_retain(flags.bits()));
        let is_special = self.0.router.is_special((new_parent.0, new_name));
        let (name, new_name) = (name.to_owned(), new_name.to_owned());
        let work = move |fs: &Router, call: &Call| {
            fs.rename((parent.0, &name), (new_parent.0, &new_name), flags, call)
        };
        if is_special { task.queued(Lane::Edits, reply, work) } else { task.inline(reply, work) }
    }

    fn open(
        &self,
        req: &Request,
        ino: INodeNo,
        flags: OpenFlags,
        drop_privileges: bool,
        reply: ReplyOpen,
    ) {
        let (task, flags) = (self.task(req, "open"), open_flags(flags.0));
        let work = move |fs: &Router, call: &Call| fs.open(ino.0, flags, call, drop_privileges);
        // Writes then land on a copy of the span, which takes a parse to find.
        let modifies = flags & OFlags::RWMODE != OFlags::RDONLY
            && !flags.intersects(OFlags::TRUNC | OFlags::APPEND);
        if is_virtual(ino.0) && modifies {
            task.queued(Lane::Views, reply, work)
        } else {
            self.on_node(task, ino, reply, work)
        }
    }

    fn create(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let (flags, creator) = (open_flags(flags), creator(req, owner, mode, umask));
        self.task(req, "create").inline(reply, |fs, call| {
            fs.create((parent.0, name), flags, creator, call)
                .inspect(|_| fs.real.note_created(call.pid))
        });
    }

    fn tmpfile(
        &self,
        req: &Request,
        parent: INodeNo,
        mode: u32,
        umask: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let (flags, creator) = (open_flags(flags), creator(req, owner, mode, umask));
        self.task(req, "tmpfile").inline(reply, |fs, _| {
            real_only(fs, parent, OsError::NOTSUP)?.create(parent.0, None, flags, creator)
        });
    }

    fn read(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let (task, wanted) = (self.task(req, "read"), size as usize);
        if !is_virtual(ino.0) {
            task.run(|fs, _| {
                READ_BUFFER.with_borrow_mut(|buffer| {
                    buffer.resize(buffer.len().max(wanted), 0);
                    let count = fs.real.read(fh.0, offset, &mut buffer[..wanted]);
                    reply.answer(count.map(|count| &buffer[..count]));
                })
            });
        } else if fh.0 == SNAPSHOT_HANDLE {
            let range = offset as usize..offset as usize + wanted;
            self.on_node(task, ino, reply, move |fs, _| Ok((fs.virt.snapshot(ino.0)?, range)));
        } else {
            task.writing(reply, move |fs, call, patience| {
                fs.virt.read_back(ino.0, offset, size, call, patience)
            });
        }
    }

    fn write(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        data: &[u8],
        how: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let is_mapped = how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let offset = (flags.0 & libc::O_APPEND == 0 || is_mapped).then_some(offset);
        if !is_virtual(ino.0) {
            let drop_privileges = how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID);
            return self.task(req, "write").inline(reply, |fs, call| {
                fs.real.write(fh.0, offset, data, (!is_mapped).then_some(call.pid), drop_privileges)
            });
        }
        let (data, mut is_stored) = (data.to_vec(), false);
        self.task(req, "write").writing(reply, move |fs, call, patience| {
            if !is_stored {
                fs.virt.write(ino.0, offset, &data, call, patience)?;
                is_stored = true;
            }
            fs.virt.check_early(ino.0, call, patience).map(|()| data.len())
        });
    }

    fn flush(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        let task = self.task(req, "flush");
        if is_virtual(ino.0) {
            return task
                .writing(reply, move |fs, call, patience| fs.virt.flush(ino.0, call, patience));
        }
        task.inline(reply, |fs, call| {
            fs.real.flush(ino.0, owner.0);
            fs.real.note_closed(call.pid, fh.0, owner.0);
            Ok(())
        });
    }

    fn release(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let task = self.task(req, "release");
        if is_virtual(ino.0) && fh.0 != SNAPSHOT_HANDLE {
            return task.writing(reply, move |fs, call, patience| {
                fs.virt.release_writer(ino.0, call, patience)
            });
        }
        self.on_node(task, ino, reply, move |fs, _| {
            if is_virtual(ino.0) {
                fs.virt.release_reader(ino.0)
            } else {
                fs.real.release(ino.0, fh.0)
            }
            Ok(())
        });
    }

    fn fsync(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        data_only: bool,
        reply: ReplyEmpty,
    ) {
        self.task(req, "fsync").queued(Lane::Disk, reply, move |fs, _| {
            if is_virtual(ino.0) { Ok(()) } else { fs.real.fsync(fh.0, data_only) }
        });
    }

    /// Declining makes the kernel open directories by itself and cache their listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(
        &self,
        req: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let task = self.task(req, "readdirplus");
        if is_virtual(ino.0) {
            let work = move |fs: &Router, call: &Call| fs.list_virtual(ino.0, offset, call);
            return task.reading(self.with_cost(ino), reply, work, |_, _| {});
        }
        task.run(|fs, _| {
            match fs.list_real(ino.0, offset, |name, next, entry| {
                add_entry(&mut reply, name, next, entry)
            }) {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(fuse_errno(errno)),
            }
        });
    }

    fn fsyncdir(&self, req: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.task(req, "fsyncdir").queued(Lane::Disk, reply, move |fs, _| {
            if is_virtual(ino.0) { Ok(()) } else { fs.real.sync_directory(ino.0) }
        });
    }

    fn statfs(&self, req: &Request, ino: INodeNo, reply: ReplyStatfs) {
        self.task(req, "statfs").inline(reply, |fs, call| {
            fs.virt.relay.note_statfs(call.pid);
            fs.real.statfs(ino.0)
        });
    }

    fn getxattr(&self, req: &Request, ino: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        self.task(req, "getxattr").run(|fs, _| {
            answer_xattr(reply, size, |value| {
                real_only(fs, ino, OsError::NODATA)?.getxattr(ino.0, name, value)
            })
        });
    }

    fn listxattr(&self, req: &Request, ino: INodeNo, size: u32, reply: ReplyXattr) {
        self.task(req, "listxattr").run(|fs, _| {
            answer_xattr(reply, size, |names| {
                if is_virtual(ino.0) { Ok(0) } else { fs.real.listxattr(ino.0, names) }
            })
        });
    }

    fn setxattr(
        &self,
        req: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        self.task(req, "setxattr").inline(reply, |fs, call| {
            real_only(fs, ino, OsError::NOTSUP)?.setxattr(ino.0, name, value, flags, call.pid)
        });
    }

    fn removexattr(&self, req: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.task(req, "removexattr").inline(reply, |fs, call| {
            real_only(fs, ino, OsError::NODATA)?.removexattr(ino.0, name, call.pid)
        });
    }

    fn getlk(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        _: u32,
        reply: ReplyLock,
    ) {
        let lock = RangeLock { kind, start, end, pid: 0 };
        let request = LockRequest { node: ino.0, handle: fh.0, owner: owner.0, lock };
        self.task(req, "getlk").inline(reply, |fs, _| match is_virtual(ino.0) {
            true => Ok(RangeLock { kind: libc::F_UNLCK, ..lock }),
            false => fs.real.test_lock(request),
        });
    }

    fn setlk(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: i32,
        pid: u32,
        block: bool,
        reply: ReplyEmpty,
    ) {
        let lock = RangeLock { kind, start, end, pid: pid as i32 };
        let request = LockRequest { node: ino.0, handle: fh.0, owner: owner.0, lock };
        // Nobody else can reach a virtual node, so its locks always succeed.
        self.task(req, "setlk").locking(block, reply, move |fs| {
            if is_virtual(ino.0) { Ok(()) } else { fs.real.try_lock(request) }
        });
    }

    fn flock(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        _: LockOwner,
        kind: i32,
        _: u32,
        block: bool,
        reply: ReplyEmpty,
    ) {
        self.task(req, "flock").locking(block, reply, move |fs| {
            if is_virtual(ino.0) { Ok(()) } else { fs.real.try_flock(fh.0, kind) }
        });
    }

    fn fallocate(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        self.task(req, "fallocate").queued(Lane::Disk, reply, move |fs, call| {
            real_only(fs, ino, OsError::NOTSUP)?.fallocate(fh.0, offset, length, mode, call.pid)
        });
    }

    fn lseek(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: i64,
        whence: i32,
        reply: ReplyLseek,
    ) {
        self.on_node(self.task(req, "lseek"), ino, reply, move |fs, _| match is_virtual(ino.0) {
            true => fs.virt.seek(ino.0, offset, whence),
            false => fs.real.seek(fh.0, offset, whence),
        });
    }

    fn copy_file_range(
        &self,
        req: &Request,
        from: INodeNo,
        from_handle: FileHandle,
        from_offset: u64,
        to: INodeNo,
        to_handle: FileHandle,
        to_offset: u64,
        length: u64,
        _: CopyFileRangeFlags,
        reply: ReplyWrite,
    ) {
        let task = self.task(req, "copy_file_range");
        let work = move |fs: &Router, call: &Call| {
            // For a virtual file on either side, the kernel falls back to reading and writing.
            let real =
                real_only(fs, from, OsError::NOTSUP).and(real_only(fs, to, OsError::NOTSUP))?;
            real.copy_range(
                (from_handle.0, from_offset),
                (to_handle.0, to_offset),
                length,
                call.pid,
            )
        };
        // `cp` asks for all there may be, so it is the source's size that tells a long copy.
        let is_short = self
            .0
            .router
            .real
            .size(from_handle.0)
            .is_ok_and(|size| size.min(length) <= MAX_WRITE.into());
        if is_short { task.inline(reply, work) } else { task.queued(Lane::Disk, reply, work) }
    }

    fn ioctl(
        &self,
        req: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        _: u32,
        _: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        self.task(req, "ioctl").run(|_, _| reply.error(fuse_errno(OsError::NOTTY)));
    }
}
