//! Turning results into FUSE replies.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    FileHandle, FopenFlags, Generation, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyLock, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyStatx, ReplyWrite,
    ReplyXattr, StatxAttr,
};
use rustix::fs::StatVfs;
use rustix::io::{Errno, Result};

use crate::attributes::{KernelAttributes, LookupReply};
use crate::sys::RangeLock;
use crate::views::Snapshot;

pub trait Respond<T> {
    fn answer(self, result: Result<T>);
}

pub fn fuse_errno(errno: Errno) -> fuser::Errno {
    fuser::Errno::from_i32(errno.raw_os_error())
}

macro_rules! answers {
    ($($reply_type:ty, $value_type:ty: |$reply:ident, $value:pat_param| $send:expr;)*) => {$(
        impl Respond<$value_type> for $reply_type {
            fn answer(self, result: Result<$value_type>) {
                let $reply = self;
                match result {
                    Ok($value) => $send,
                    Err(errno) => $reply.error(fuse_errno(errno)),
                }
            }
        }
    )*};
}

answers! {
    ReplyEmpty, (): |reply, ()| reply.ok();
    ReplyData, &[u8]: |reply, bytes| reply.data(bytes);
    ReplyData, Vec<u8>: |reply, bytes| reply.data(&bytes);
    ReplyData, (Arc<Snapshot>, Range<usize>): |reply, (snapshot, wanted)| {
        let size = snapshot.bytes.len();
        reply.data(&snapshot.bytes[wanted.start.min(size)..wanted.end.min(size)])
    };
    ReplyDirectoryPlus, Vec<(OsString, u64, LookupReply)>: |reply, entries| {
        let mut reply = reply;
        entries.into_iter().any(|(name, next, entry)| add_entry(&mut reply, &name, next, entry));
        reply.ok()
    };
    ReplyWrite, usize: |reply, count| reply.written(count as u32);
    ReplyLseek, u64: |reply, offset| reply.offset(offset as i64);
    ReplyAttr, KernelAttributes: |reply, found| reply.attr(&found.ttl, &found.attr);
    ReplyStatx, (KernelAttributes, Option<SystemTime>): |reply, (found, btime)| {
        reply.statx(&found.ttl, &StatxAttr { btime, ..found.attr.into() })
    };
    ReplyOpen, (u64, FopenFlags): |reply, (handle, flags)| reply.opened(FileHandle(handle), flags);
    ReplyLock, RangeLock: |reply, lock| reply.locked(lock.start, lock.end, lock.kind, lock.pid as u32);
    ReplyEntry, LookupReply: |reply, LookupReply { attributes, ttl, generation }| {
        reply.entry_with_ttls(&attributes.ttl, &ttl, &attributes.attr, Generation(generation))
    };
    ReplyCreate, (LookupReply, u64, FopenFlags): |reply, (entry, handle, flags)| {
        let (KernelAttributes { attr, ttl }, generation) = (entry.attributes, Generation(entry.generation));
        reply.created_with_ttls(&ttl, &entry.ttl, &attr, generation, FileHandle(handle), flags)
    };
    ReplyStatfs, StatVfs: |reply, fs| {
        let (block, name, fragment) = (fs.f_bsize as u32, fs.f_namemax as u32, fs.f_frsize as u32);
        reply.statfs(fs.f_blocks, fs.f_bfree, fs.f_bavail, fs.f_files, fs.f_ffree, block, name, fragment)
    };
}

/// A size of 0 asks only how much room the value needs.
pub fn answer_xattr(reply: ReplyXattr, size: u32, fill: impl FnOnce(&mut [u8]) -> Result<usize>) {
    let mut buffer = vec![0; size as usize];
    match fill(&mut buffer) {
        Ok(length) if size == 0 => reply.size(length as u32),
        Ok(length) => reply.data(&buffer[..length]),
        Err(errno) => reply.error(fuse_errno(errno)),
    }
}

/// True if the reply is full, and the entry was left out.
pub fn add_entry(
    reply: &mut ReplyDirectoryPlus,
    name: &OsStr,
    next: u64,
    entry: LookupReply,
) -> bool {
    let (found, generation) = (entry.attributes, Generation(entry.generation));
    reply.add_with_ttls(found.attr.ino, next, name, &found.ttl, &entry.ttl, &found.attr, generation)
}
