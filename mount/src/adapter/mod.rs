//! The FUSE protocol: each method converts, calls and replies.

mod replies;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use fuser::*;
use rustix::fs::{AtFlags, OFlags};
use rustix::io::{Errno as OsError, Result as OsResult};

use crate::attributes::Changes;
use crate::jobs::Jobs;
use crate::overlay::{Overlay, SNAPSHOT_HANDLE, Sender};
use crate::real::{Creator, LockRequest, NewNode, Real, wait_for_lock};
use crate::sys::RangeLock;
use crate::turns::Turns;
use crate::views::Requester;
use crate::virt::is_virtual;
use replies::{Answer, answer_xattr, fuse_errno};

thread_local! {
    static READ_BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub struct Adapter {
    pub overlay: Arc<Overlay>,
    pub jobs: Jobs,
    pub turns: Arc<Turns>,
}

impl Adapter {
    /// Answers on this worker.
    fn now<T>(&self, reply: impl Answer<T>, work: impl FnOnce(&Overlay) -> OsResult<T>) {
        self.turns.serve(|| reply.answer(work(&self.overlay)));
    }

    /// Answers from a thread of its own.
    fn later<T>(
        &self,
        req: &Request,
        reply: impl Answer<T> + Send + 'static,
        work: impl FnOnce(&Overlay, &AtomicBool) -> OsResult<T> + Send + 'static,
    ) {
        let overlay = self.overlay.clone();
        self.jobs.spawn(req.request_id(), move |cancelled| reply.answer(work(&overlay, cancelled)));
    }

    /// Answers for a real file, and with `errno` for a virtual one.
    fn real<T>(
        &self,
        ino: INodeNo,
        errno: OsError,
        reply: impl Answer<T>,
        work: impl FnOnce(&Real) -> OsResult<T>,
    ) {
        self.now(reply, |fs| if is_virtual(ino.0) { Err(errno) } else { work(&fs.real) });
    }

    fn lock(
        &self,
        req: &Request,
        ino: INodeNo,
        block: bool,
        reply: ReplyEmpty,
        attempt: impl Fn(&Real) -> OsResult<()> + Send + 'static,
    ) {
        // Nobody else can reach a virtual node, so its locks always succeed.
        self.turns.serve(|| {
            match if is_virtual(ino.0) { Ok(()) } else { attempt(&self.overlay.real) } {
                Err(OsError::AGAIN) => self.later(req, reply, move |fs, cancelled| {
                    wait_for_lock(|| attempt(&fs.real), block, cancelled)
                }),
                result => reply.answer(result),
            }
        });
    }
}

fn sender(req: &Request) -> Sender {
    Sender { who: Requester { pid: req.pid() }, uid: req.uid().unwrap_or(u32::MAX) }
}

fn creator(owner: Owner, mode: u32, umask: u32) -> Creator {
    Creator { uid: owner.uid, gid: owner.gid, mode, umask }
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
                log::warn!("the kernel does not offer {wanted:?}");
            }
        }
        // Both are within what fuser accepts.
        let _ = config.set_max_write(1 << 20);
        let _ = config.set_max_background(64);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        self.jobs.interrupt(request);
        Ok(())
    }

    fn lookup(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let sender = sender(req);
        if is_virtual(parent.0) {
            let name = name.to_owned();
            self.later(req, reply, move |fs, _| fs.lookup((parent.0, &name), sender));
        } else {
            self.now(reply, |fs| fs.lookup((parent.0, name), sender));
        }
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        let fs = &self.overlay;
        self.turns.serve(|| {
            if is_virtual(ino.0) {
                fs.virt.forget(ino.0, count)
            } else {
                fs.real.forget(ino.0, count)
            }
        });
    }

    fn getattr(&self, req: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let who = sender(req).who;
        if !is_virtual(ino.0) {
            self.now(reply, |fs| fs.real.getattr(ino.0));
        } else if self.overlay.virt.is_slow(ino.0) {
            self.later(req, reply, move |fs, cancelled| fs.virt.getattr(ino.0, who, cancelled));
        } else {
            self.now(reply, |fs| fs.virt.getattr(ino.0, who, &AtomicBool::new(false)));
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
        let changes = Changes { mode, uid, gid, size, atime, mtime, drop_privileges };
        let who = sender(req).who;
        if is_virtual(ino.0) {
            self.later(req, reply, move |fs, _| fs.virt.setattr(ino.0, &changes, who));
        } else if self.overlay.virt.echo.is_sender(who.pid) {
            self.now(reply, |fs| fs.real.getattr(ino.0));
        } else {
            self.now(reply, |fs| fs.real.setattr(ino.0, fh.map(|fh| fh.0), &changes));
        }
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.now(reply, |fs| {
            if is_virtual(ino.0) { fs.virt.readlink(ino.0) } else { fs.real.readlink(ino.0) }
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
        let (new, creator) = (NewNode::Special { device }, creator(owner, mode, umask));
        self.now(reply, |fs| fs.make((parent.0, name), new, creator, sender(req)));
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
        let creator = creator(owner, mode, umask);
        self.now(reply, |fs| fs.make((parent.0, name), NewNode::Directory, creator, sender(req)));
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
        let (new, creator) = (NewNode::Symlink(target), creator(owner, 0, 0));
        self.now(reply, |fs| fs.make((parent.0, name), new, creator, sender(req)));
    }

    fn link(&self, req: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.now(reply, |fs| fs.link(ino.0, (parent.0, name), sender(req)));
    }

    fn unlink(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.now(reply, |fs| fs.remove((parent.0, name), AtFlags::empty(), sender(req)));
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.now(reply, |fs| fs.remove((parent.0, name), AtFlags::REMOVEDIR, sender(req)));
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
        let (sender, flags) =
            (sender(req), rustix::fs::RenameFlags::from_bits_retain(flags.bits()));
        if self.overlay.is_special((new_parent.0, new_name)) {
            let (name, new_name) = (name.to_owned(), new_name.to_owned());
            self.later(req, reply, move |fs, _| {
                fs.rename((parent.0, &name), (new_parent.0, &new_name), flags, sender)
            });
        } else {
            self.now(reply, |fs| {
                fs.rename((parent.0, name), (new_parent.0, new_name), flags, sender)
            });
        }
    }

    fn open(
        &self,
        req: &Request,
        ino: INodeNo,
        flags: OpenFlags,
        drop_privileges: bool,
        reply: ReplyOpen,
    ) {
        self.now(reply, |fs| fs.open(ino.0, open_flags(flags.0), sender(req), drop_privileges));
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
        let creator = creator(owner, mode, umask);
        self.now(reply, |fs| fs.create((parent.0, name), open_flags(flags), creator, sender(req)));
    }

    fn tmpfile(
        &self,
        _: &Request,
        parent: INodeNo,
        mode: u32,
        umask: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let creator = creator(owner, mode, umask);
        self.real(parent, OsError::NOTSUP, reply, |real| {
            real.create(parent.0, None, open_flags(flags), creator)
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
        let (fs, wanted) = (&self.overlay, size as usize);
        if !is_virtual(ino.0) {
            self.turns.serve(|| {
                READ_BUFFER.with_borrow_mut(|buffer| {
                    buffer.resize(buffer.len().max(wanted), 0);
                    reply.answer(
                        fs.real
                            .read(fh.0, offset, &mut buffer[..wanted])
                            .map(|count| &buffer[..count]),
                    );
                })
            });
        } else if fh.0 == SNAPSHOT_HANDLE {
            self.turns.serve(|| match fs.virt.snapshot(ino.0) {
                Ok(snapshot) => {
                    let rest = snapshot.bytes.get(offset as usize..).unwrap_or_default();
                    reply.data(&rest[..rest.len().min(wanted)]);
                }
                Err(errno) => reply.error(fuse_errno(errno)),
            });
        } else {
            self.later(req, reply, move |fs, _| fs.virt.read_back(ino.0, offset, size));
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
        let appending =
            flags.0 & libc::O_APPEND != 0 && !how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let offset = (!appending).then_some(offset);
        if is_virtual(ino.0) {
            let (data, who) = (data.to_vec(), sender(req).who);
            self.later(req, reply, move |fs, _| {
                fs.virt.write(ino.0, offset, &data, who).map(|()| data.len())
            });
        } else {
            let drop_privileges = how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID);
            self.now(reply, |fs| fs.real.write(ino.0, fh.0, offset, data, drop_privileges));
        }
    }

    fn flush(
        &self,
        req: &Request,
        ino: INodeNo,
        _: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        if is_virtual(ino.0) {
            let who = sender(req).who;
            self.later(req, reply, move |fs, _| fs.virt.flush(ino.0, who));
        } else {
            self.now(reply, |fs| {
                fs.real.flush(ino.0, owner.0);
                Ok(())
            });
        }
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
        if is_virtual(ino.0) && fh.0 != SNAPSHOT_HANDLE {
            return self.later(req, reply, move |fs, _| {
                fs.virt.release_writer(ino.0);
                Ok(())
            });
        }
        self.now(reply, |fs| {
            if is_virtual(ino.0) {
                fs.virt.release_reader(ino.0)
            } else {
                fs.real.release(ino.0, fh.0)
            }
            Ok(())
        });
    }

    fn fsync(&self, _: &Request, ino: INodeNo, fh: FileHandle, data_only: bool, reply: ReplyEmpty) {
        self.now(
            reply,
            |fs| if is_virtual(ino.0) { Ok(()) } else { fs.real.fsync(fh.0, data_only) },
        );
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
        let (fs, sender) = (self.overlay.clone(), sender(req));
        let list = move || {
            let result = fs.list(ino.0, offset, sender, |name, next, entry| {
                let (found, generation) = (entry.attributes, Generation(entry.generation));
                reply.add_with_ttls(
                    found.attr.ino,
                    next,
                    name,
                    &found.ttl,
                    &entry.ttl,
                    &found.attr,
                    generation,
                )
            });
            match result {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(fuse_errno(errno)),
            }
        };
        if is_virtual(ino.0) {
            self.jobs.spawn(req.request_id(), |_| list())
        } else {
            self.turns.serve(list)
        }
    }

    fn fsyncdir(&self, _: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.now(
            reply,
            |fs| if is_virtual(ino.0) { Ok(()) } else { fs.real.sync_directory(ino.0) },
        );
    }

    fn statfs(&self, _: &Request, ino: INodeNo, reply: ReplyStatfs) {
        self.now(reply, |fs| fs.real.statfs(ino.0));
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        let real = &self.overlay.real;
        self.turns.serve(|| {
            answer_xattr(reply, size, |value| {
                if is_virtual(ino.0) {
                    Err(OsError::NODATA)
                } else {
                    real.getxattr(ino.0, name, value)
                }
            })
        });
    }

    fn listxattr(&self, _: &Request, ino: INodeNo, size: u32, reply: ReplyXattr) {
        let real = &self.overlay.real;
        self.turns.serve(|| {
            answer_xattr(reply, size, |names| {
                if is_virtual(ino.0) { Ok(0) } else { real.listxattr(ino.0, names) }
            })
        });
    }

    fn setxattr(
        &self,
        _: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        self.real(ino, OsError::NOTSUP, reply, |real| real.setxattr(ino.0, name, value, flags));
    }

    fn removexattr(&self, _: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.real(ino, OsError::NODATA, reply, |real| real.removexattr(ino.0, name));
    }

    fn getlk(
        &self,
        _: &Request,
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
        self.now(reply, |fs| match is_virtual(ino.0) {
            true => Ok(RangeLock { kind: libc::F_UNLCK, ..lock }),
            false => {
                fs.real.test_lock(LockRequest { node: ino.0, handle: fh.0, owner: owner.0, lock })
            }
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
        self.lock(req, ino, block, reply, move |real| real.try_lock(request));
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
        self.lock(req, ino, block, reply, move |real| real.try_flock(fh.0, kind));
    }

    fn fallocate(
        &self,
        _: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        self.real(ino, OsError::NOTSUP, reply, |real| real.fallocate(fh.0, offset, length, mode));
    }

    fn lseek(
        &self,
        _: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: i64,
        whence: i32,
        reply: ReplyLseek,
    ) {
        self.now(reply, |fs| match is_virtual(ino.0) {
            true => fs.virt.seek(ino.0, offset, whence),
            false => fs.real.seek(fh.0, offset, whence),
        });
    }

    fn copy_file_range(
        &self,
        _: &Request,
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
        // For a virtual file on either side, the kernel falls back to reading and writing.
        self.real(INodeNo(from.0 | to.0), OsError::NOTSUP, reply, |real| {
            real.copy_range((from_handle.0, from_offset), (to_handle.0, to_offset), length)
        });
    }

    fn ioctl(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        _: u32,
        _: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        self.turns.serve(|| reply.error(fuse_errno(OsError::NOTTY)));
    }
}
