//! Making, linking, moving and removing names.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use lensfs_tree::fd_path;
use rustix::fs::{self, AtFlags, CWD, FileType, RenameFlags, Stat};
use rustix::io::Result;

use super::opening::OpenIntent;
use super::pins::examine;
use super::{Creator, Real};
use crate::attributes::LookupReply;
use crate::hook::{NameInDir, PlainChange};

pub enum NewNode<'a> {
    Directory,
    Symlink(&'a Path),
    /// Of the type in the creator's mode.
    Special {
        device: u32,
    },
}

impl Real {
    pub fn make(
        &self,
        parent: u64,
        name: &OsStr,
        new: NewNode<'_>,
        creator: Creator,
    ) -> Result<LookupReply> {
        let dir = self.directory(parent)?;
        let kind = match new {
            NewNode::Directory => FileType::Directory,
            NewNode::Symlink(_) => FileType::Symlink,
            NewNode::Special { .. } => FileType::from_raw_mode(creator.mode),
        };
        self.create_name((parent, dir.as_fd(), name), kind, creator.thread, || {
            creator.create(|mode| match new {
                NewNode::Directory => fs::mkdirat(&dir, name, mode),
                NewNode::Symlink(target) => fs::symlinkat(target, &dir, name),
                NewNode::Special { device } => fs::mknodat(&dir, name, kind, mode, device.into()),
            })
        })?;
        self.enter(parent, dir.as_fd(), name)
    }

    pub fn link(&self, id: u64, parent: u64, name: &OsStr, thread: u32) -> Result<LookupReply> {
        let dir = self.directory(parent)?;
        let path = self.path(parent)?.join(name);
        self.with_node_to_change((id, thread), OpenIntent::Change, |fd, writer| {
            self.permit(thread, |policy| policy.check_new(&path, FileType::RegularFile))?;
            let link = || fs::linkat(CWD, fd_path(fd), &dir, name, AtFlags::SYMLINK_FOLLOW);
            let change = PlainChange::Link {
                paths: &self.paths_of(id),
                fd,
                to: NameInDir { dir: dir.as_fd(), path: &path },
            };
            self.change(change, writer, || self.expecting_events(&[(parent, name)], link))
        })?;
        self.tree.policy().note_hard_link(&path);
        self.enter(parent, dir.as_fd(), name)
    }

    pub fn remove(&self, parent: u64, name: &OsStr, flags: AtFlags, thread: u32) -> Result<()> {
        let dir = self.directory(parent)?;
        let stat = self.pin_name(parent, &dir, name)?;
        self.change(
            PlainChange::Remove(NameInDir {
                dir: dir.as_fd(),
                path: &self.path(parent)?.join(name),
            }),
            thread,
            || self.expecting_events(&[(parent, name)], || fs::unlinkat(&dir, name, flags)),
        )?;
        self.unlinked(parent, name, stat);
        Ok(())
    }

    /// Removes a file that was renamed over a view, where the kernel counts no link as lost.
    pub fn consume(&self, parent: u64, name: &OsStr, thread: u32) -> Result<()> {
        let id = self.nodes.lock().child(parent, name);
        self.remove(parent, name, AtFlags::empty(), thread)?;
        id.into_iter().for_each(|id| self.kernel.drop_attributes(id));
        Ok(())
    }

    pub fn rename(
        &self,
        from: (u64, &OsStr),
        to: (u64, &OsStr),
        flags: RenameFlags,
        thread: u32,
    ) -> Result<()> {
        let (old, new) = (self.path(from.0)?.join(from.1), self.path(to.0)?.join(to.1));
        let dirs = [self.directory(from.0)?, self.directory(to.0)?];
        let (old, new) = (
            NameInDir { dir: dirs[0].as_fd(), path: &old },
            NameInDir { dir: dirs[1].as_fd(), path: &new },
        );
        let change = match flags.contains(RenameFlags::EXCHANGE) {
            true => PlainChange::Exchange(old, new),
            false => PlainChange::Rename { from: old, to: new },
        };
        self.change(change, thread, || self.move_name(from, to, &dirs, flags))
    }

    pub(super) fn create_name<T>(
        &self,
        (parent, dir, name): (u64, BorrowedFd<'_>, &OsStr),
        kind: FileType,
        thread: u32,
        create: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let path = self.path(parent)?.join(name);
        self.permit(thread, |policy| policy.check_new(&path, kind))?;
        self.change(PlainChange::Create(NameInDir { dir, path: &path }, kind), thread, || {
            self.expecting_events(&[(parent, name)], &create)
        })
    }

    fn move_name(
        &self,
        from: (u64, &OsStr),
        to: (u64, &OsStr),
        [from_dir, to_dir]: &[OwnedFd; 2],
        flags: RenameFlags,
    ) -> Result<()> {
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        let events = [from, to, from, to];
        let _paths_change = self.renames.write();
        let moved = self.pin_name(from.0, from_dir, from.1)?;
        let replaced = self.pin_name(to.0, to_dir, to.1).ok();
        self.expecting_events(&events[..if exchange { 4 } else { 2 }], || {
            fs::renameat_with(from_dir, from.1, to_dir, to.1, flags)
        })?;
        self.nodes.lock().unlink(from.0, from.1);
        match replaced {
            Some(other) if exchange => {
                self.nodes.lock().link_known(from.0, from.1, self.id_of(&other))
            }
            Some(other) => self.unlinked(to.0, to.1, other),
            None => {}
        }
        self.nodes.lock().link_known(to.0, to.1, self.id_of(&moved));
        Ok(())
    }

    fn pin_name(&self, parent: u64, dir: &OwnedFd, name: &OsStr) -> Result<Stat> {
        let (stat, fd) = examine(dir.as_fd(), name)?;
        self.pin(parent, &stat, fd);
        Ok(stat)
    }

    fn unlinked(&self, parent: u64, name: &OsStr, mut stat: Stat) {
        let mut nodes = self.nodes.lock();
        // If another thread already made a file with this number, the name is no longer its own.
        let Some(id) = nodes.unlink(parent, name).filter(|&id| id == self.id_of(&stat)) else {
            return;
        };
        let last = |node: &&mut super::nodes::RealNode| {
            node.names.is_empty() && (node.directory.is_some() || stat.st_nlink == 1)
        };
        if let Some(node) = nodes.get(id).filter(last) {
            stat.st_nlink = 0;
            node.removed = Some(Box::new(stat));
        }
    }
}
