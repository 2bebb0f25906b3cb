//! One method for each FUSE request. Each unpacks fuser's arguments and starts a [`Task`].
//!
//! [`Task`]: super::task::Task

use std::ffi::OsStr;
use std::path::Path;
use std::time::SystemTime;

use fuser::*;
use rustix::fs::{AtFlags, OFlags};
use rustix::io::Errno as OsError;

use super::Adapter;
use super::contents::FilePosition;
use super::handshake::negotiate;
use super::pool::Lane;
use super::replies::{answer_xattr, fuse_errno};
use crate::attributes::AttributeChanges;
use crate::real::{Creator, LockRequest, NewNode};
use crate::sys::RangeLock;
use crate::virt::is_virtual;

fn creator(req: &Request, owner: Owner, mode: u32, umask: u32) -> Creator {
    Creator { thread: req.pid(), uid: owner.uid, gid: owner.gid, mode, umask }
}

fn open_flags(flags: i32) -> OFlags {
    OFlags::from_bits_retain(flags as u32)
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        negotiate(config);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        self.0.monitor.interrupt(request.0);
        Ok(())
    }

    fn lookup(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.task(req, "lookup").lookup(parent.0, name, reply);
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
        self.task(req, "getattr").getattr(ino.0, reply);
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
        self.task(req, "statx").statx(ino.0, reply);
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
        let changes = AttributeChanges { mode, uid, gid, size, atime, mtime, drop_privileges };
        self.task(req, "setattr").setattr(ino.0, fh.map(|fh| fh.0), changes, reply);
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
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        self.task(req, "rename").rename((parent.0, name), (new_parent.0, new_name), flags, reply);
    }

    fn open(
        &self,
        req: &Request,
        ino: INodeNo,
        flags: OpenFlags,
        drop_privileges: bool,
        reply: ReplyOpen,
    ) {
        self.task(req, "open").open(ino.0, open_flags(flags.0), drop_privileges, reply);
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
            fs.real_side(parent.0, OsError::NOTSUP)?.create(parent.0, None, flags, creator)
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
        self.task(req, "read").read(ino.0, fh.0, offset, size, reply);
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
        self.task(req, "write").write(ino.0, fh.0, offset, data, how, reply);
    }

    fn flush(
        &self,
        req: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        self.task(req, "flush").flush(ino.0, fh.0, owner.0, reply);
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
        self.task(req, "release").release(ino.0, fh.0, reply);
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
        reply: ReplyDirectoryPlus,
    ) {
        self.task(req, "readdirplus").list(ino.0, offset, reply);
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
                fs.real_side(ino.0, OsError::NODATA)?.getxattr(ino.0, name, value)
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
            fs.real_side(ino.0, OsError::NOTSUP)?.setxattr(ino.0, name, value, flags, call.pid)
        });
    }

    fn removexattr(&self, req: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.task(req, "removexattr").inline(reply, |fs, call| {
            fs.real_side(ino.0, OsError::NODATA)?.removexattr(ino.0, name, call.pid)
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
            fs.real_side(ino.0, OsError::NOTSUP)?.fallocate(fh.0, offset, length, mode, call.pid)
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
        self.task(req, "lseek").seek(ino.0, fh.0, offset, whence, reply);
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
        let from = FilePosition { node: from.0, handle: from_handle.0, offset: from_offset };
        let to = FilePosition { node: to.0, handle: to_handle.0, offset: to_offset };
        self.task(req, "copy_file_range").copy_range(from, to, length, reply);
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
