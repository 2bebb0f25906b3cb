//! Requests about names and attributes. A real node is served at once. A virtual one may have to
//! be rendered first, since its size is that of its text.

use std::ffi::OsStr;

use fuser::{ReplyAttr, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyStatx};
use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::pool::Lane;
use super::replies::{add_entry, fuse_errno};
use super::task::Task;
use crate::attributes::AttributeChanges;
use crate::router::Router;
use crate::views::Call;
use crate::virt::is_virtual;

impl Task<'_> {
    pub fn lookup(self, parent: u64, name: &OsStr, reply: ReplyEntry) {
        if !is_virtual(parent) {
            return self.inline(reply, |fs, call| fs.lookup((parent, name), call));
        }
        let name = name.to_owned();
        self.reading(
            parent,
            reply,
            move |fs, call| fs.lookup((parent, &name), call),
            |fs, entry| fs.virt.forget(entry.id(), 1),
        );
    }

    pub fn getattr(self, node: u64, reply: ReplyAttr) {
        if !is_virtual(node) {
            return self.inline(reply, |fs, _| fs.real.getattr(node));
        }
        let work = move |fs: &Router, call: &Call| fs.virt.getattr(node, call);
        match self.dispatcher.router.virt.is_directory(node) {
            true => self.inline(reply, work),
            false => self.reading(node, reply, work, |_, _| {}),
        }
    }

    pub fn statx(self, node: u64, reply: ReplyStatx) {
        if !is_virtual(node) {
            return self.inline(reply, |fs, _| match fs.real.statx(node)? {
                // Without `ENOSYS`, the kernel would ask again for the birth time at every call.
                (_, None) if !fs.real.has_births() => Err(Errno::NOSYS),
                found => Ok(found),
            });
        }
        let work = move |fs: &Router, call: &Call| {
            fs.virt.getattr(node, call).map(|found| (found, Some(found.attr.mtime)))
        };
        match self.dispatcher.router.virt.is_directory(node) {
            true => self.inline(reply, work),
            false => self.reading(node, reply, work, |_, _| {}),
        }
    }

    pub fn setattr(
        self,
        node: u64,
        handle: Option<u64>,
        changes: AttributeChanges,
        reply: ReplyAttr,
    ) {
        if is_virtual(node) {
            self.writing(reply, move |fs, call, blocking| {
                fs.virt.setattr(node, &changes, call, blocking)
            });
        } else if self.dispatcher.router.virt.relay.is_sender(self.call.pid) {
            self.inline(reply, |fs, _| fs.real.getattr(node));
        } else {
            self.inline(reply, |fs, call| fs.real.setattr(node, handle, &changes, call.pid));
        }
    }

    pub fn rename(
        self,
        (parent, name): (u64, &OsStr),
        (new_parent, new_name): (u64, &OsStr),
        flags: RenameFlags,
        reply: ReplyEmpty,
    ) {
        let is_special = self.dispatcher.router.is_special((new_parent, new_name));
        let (name, new_name) = (name.to_owned(), new_name.to_owned());
        let work = move |fs: &Router, call: &Call| {
            fs.rename((parent, &name), (new_parent, &new_name), flags, call)
        };
        if is_special { self.queued(Lane::Edits, reply, work) } else { self.inline(reply, work) }
    }

    pub fn list(self, node: u64, offset: u64, mut reply: ReplyDirectoryPlus) {
        if is_virtual(node) {
            let work = move |fs: &Router, call: &Call| fs.list_virtual(node, offset, call);
            return self.reading(node, reply, work, |_, _| {});
        }
        self.run(|fs, _| {
            let add = |name: &OsStr, next, entry| add_entry(&mut reply, name, next, entry);
            match fs.list_real(node, offset, add) {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(fuse_errno(errno)),
            }
        });
    }
}
