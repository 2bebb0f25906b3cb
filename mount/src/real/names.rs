//! Making, linking, moving and removing names.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::path::Path;

use lensfs_tree::fd_path;
use rustix::fs::{self, AtFlags, CWD, FileType, RenameFlags, Stat};
use rustix::io::Result;

use super::{Creator, Real};
use crate::attributes::Entry;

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
    ) -> Result<Entry> {
        let dir = self.directory(parent)?;
        self.own_change(&[(parent, name)], || {
            creator.create(|mode| match new {
                NewNode::Directory => fs::mkdirat(&dir, name, mode),
                NewNode::Symlink(target) => fs::symlinkat(target, &dir, name),
                NewNode::Special { device } => fs::mknodat(
                    &dir,
                    name,
                    FileType::from_raw_mode(creator.mode),
                    mode,
                    device.into(),
                ),
            })
        })?;
        self.enter(parent, dir.as_fd(), name)
    }

    pub fn link(&self, id: u64, parent: u64, name: &OsStr) -> Result<Entry> {
        let dir = self.directory(parent)?;
        self.own_change(&[(parent, name)], || {
            self.with_node(id, |fd| {
                fs::linkat(CWD, fd_path(fd), &dir, name, AtFlags::SYMLINK_FOLLOW)
            })
        })?;
        self.enter(parent, dir.as_fd(), name)
    }

    pub fn remove(&self, parent: u64, name: &OsStr, flags: AtFlags) -> Result<()> {
        let dir = self.directory(parent)?;
        let stat = fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
        self.own_change(&[(parent, name)], || fs::unlinkat(&dir, name, flags))?;
        self.unlinked(parent, name, stat);
        Ok(())
    }

    /// Removes a file that was renamed over a view, where the kernel counts no link as lost.
    pub fn consume(&self, parent: u64, name: &OsStr) -> Result<()> {
        let id = self.nodes.lock().child(parent, name);
        self.remove(parent, name, AtFlags::empty())?;
        id.into_iter().for_each(|id| self.kernel.drop_attributes(id));
        Ok(())
    }

    pub fn rename(&self, from: (u64, &OsStr), to: (u64, &OsStr), flags: RenameFlags) -> Result<()> {
        let (from_dir, to_dir) = (self.directory(from.0)?, self.directory(to.0)?);
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        let events = [from, to, from, to];
        let _paths_change = self.renames.write();
        let moved = fs::statat(&from_dir, from.1, AtFlags::SYMLINK_NOFOLLOW)?;
        let replaced = fs::statat(&to_dir, to.1, AtFlags::SYMLINK_NOFOLLOW).ok();
        self.own_change(&events[..if exchange { 4 } else { 2 }], || {
            fs::renameat_with(&from_dir, from.1, &to_dir, to.1, flags)
        })?;
        self.nodes.lock().unlink(from.0, from.1);
        match replaced {
            Some(other) if exchange => self.nodes.lock().link(from.0, from.1, self.id_of(&other)),
            Some(other) => self.unlinked(to.0, to.1, other),
            None => {}
        }
        self.nodes.lock().link(to.0, to.1, self.id_of(&moved));
        Ok(())
    }

    fn unlinked(&self, parent: u64, name: &OsStr, mut stat: Stat) {
        let mut nodes = self.nodes.lock();
        // If another thread already made a file with this number, the name is no longer its own.
        let Some(id) = nodes.unlink(parent, name).filter(|&id| id == self.id_of(&stat)) else {
            return;
        };
        let last = |node: &&mut super::nodes::Node| {
            node.names.is_empty() && (node.directory.is_some() || stat.st_nlink == 1)
        };
        if let Some(node) = nodes.get(id).filter(last) {
            stat.st_nlink = 0;
            node.removed = Some(Box::new(stat));
        }
    }
}
