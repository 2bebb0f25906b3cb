//! Keeps the kernel's caches true to changes made outside the mount.

use std::ffi::OsStr;
use std::os::fd::AsFd;

use fuser::FileType;
use lensfs_tree::{Listener, WatchEvent};
use rustix::fs::{OFlags, fstat};
use rustix::io::Result;

use super::Real;
use super::locate::birth_of;

impl Listener for Real {
    fn notice(&self, event: WatchEvent<'_>) {
        let node_of = |watch| self.nodes.lock().watched_by(watch);
        match event {
            WatchEvent::Entry { dir, name } => {
                if let Some(dir) = node_of(dir).filter(|&dir| !self.take_expected(dir, name)) {
                    self.name_changed(dir, name);
                }
            }
            WatchEvent::Content { dir, name } => match node_of(dir) {
                Some(dir) if name.is_empty() => self.kernel.drop_attributes(dir),
                Some(dir) => self.content_changed(dir, name),
                None => {}
            },
            WatchEvent::Gone { dir } => {
                node_of(dir).into_iter().for_each(|dir| self.directory_gone(dir))
            }
            WatchEvent::Overflow => self.everything_changed(),
        }
    }
}

impl Real {
    /// Runs a change of the mount's own, which raises one event for each of `names`. The kernel
    /// has seen the change, so those events are passed over.
    pub(super) fn expecting_events<T>(
        &self,
        names: &[(u64, &OsStr)],
        change: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        for &(parent, name) in names {
            let mut nodes = self.nodes.lock();
            if let Some(dir) = nodes.directory(parent).filter(|dir| dir.watch.is_some()) {
                *dir.expected.entry(name.into()).or_default() += 1;
            }
        }
        self.watcher.note_own_change();
        change().inspect_err(|_| {
            for &(parent, name) in names {
                // If it is not there, somebody else's event was taken for ours.
                if !self.take_expected(parent, name) {
                    self.kernel.drop_name(parent, name);
                    self.kernel.drop_pages(parent);
                }
            }
        })
    }

    /// Brings the kernel up to date with all that has happened in the source. Without `wait`,
    /// some of it is only queued.
    pub fn catch_up(&self, wait: bool) {
        self.watcher.drain();
        if wait {
            self.kernel.settle();
        }
    }

    fn take_expected(&self, parent: u64, name: &OsStr) -> bool {
        let mut nodes = self.nodes.lock();
        let Some(dir) = nodes.directory(parent) else { return false };
        let Some(count) = dir.expected.get_mut(name) else { return false };
        *count -= 1;
        if *count == 0 {
            dir.expected.remove(name);
        }
        true
    }

    fn name_changed(&self, parent: u64, name: &OsStr) {
        self.kernel.drop_attributes(parent);
        self.kernel.drop_name(parent, name);
        self.kernel.drop_pages(parent);
        let before = self.nodes.lock().child(parent, name);
        let _paths_hold = self.renames.read();
        // The number and the birth time must be of one file, though the name may move on.
        let file = self.path(parent).and_then(|dir| self.tree.open(&dir.join(name), OFlags::PATH));
        let found = file.and_then(|file| Ok((fstat(&file)?, file))).ok();
        let now = found.as_ref().map(|(stat, _)| self.id_of(stat));
        let birth = found.and_then(|(stat, file)| birth_of(file.as_fd(), OsStr::new(""), &stat));
        for id in before.into_iter().chain(now) {
            let mut nodes = self.nodes.lock();
            let Some(node) = nodes.get(id) else { continue };
            // A reused inode number must not show its last file's bytes, link or listing.
            node.pages = None;
            let cached_without_open = node.kind != FileType::RegularFile;
            // Follows a move, so that a working directory keeps working.
            if Some(id) == now && (before == now || !node.predates(birth)) {
                node.birth = birth;
                nodes.link(parent, name, id);
            } else if Some(id) == before && node.names.len() > 1 {
                nodes.unlink(parent, name);
            }
            drop(nodes);
            self.kernel.drop_attributes(id);
            if cached_without_open {
                self.kernel.drop_pages(id);
            }
        }
    }

    /// Fresh attributes are enough for `read`: the kernel drops pages when it sees a new time.
    fn content_changed(&self, parent: u64, name: &OsStr) {
        let mut nodes = self.nodes.lock();
        let known = nodes.child(parent, name);
        let node = known.and_then(|id| nodes.get(id));
        let in_use = node.as_ref().is_some_and(|node| node.in_use);
        let only_readers = node.is_some_and(|node| {
            !node.open.is_empty() && node.open.iter().all(|file| !file.writable)
        });
        drop(nodes);
        if let Some(id) = known {
            self.kernel.drop_attributes(id);
            if only_readers {
                self.kernel.drop_pages(id);
            }
        }
        // A lookup in flight may carry the old attributes. Dropping its name waits for it.
        if !in_use {
            self.kernel.drop_name(parent, name);
        }
    }

    fn directory_gone(&self, id: u64) {
        let mut nodes = self.nodes.lock();
        nodes.set_watch(id, None);
        let Some(node) = nodes.get(id) else { return };
        node.generation += 1;
        let names = node.names.clone();
        drop(nodes);
        self.kernel.drop_attributes(id);
        names.iter().for_each(|(parent, name)| self.kernel.drop_name(*parent, name));
    }

    fn everything_changed(&self) {
        self.kernel.drop_all_names();
        let mut unused = Vec::new();
        let mut nodes = self.nodes.lock();
        let mut directories = Vec::new();
        for (id, node) in nodes.all() {
            node.pages = None;
            node.names.iter().for_each(|(parent, name)| self.kernel.drop_name(*parent, name));
            self.kernel.drop_pages(id);
            directories.extend(node.directory.is_some().then_some(id));
        }
        // The news of a watch's end may be among the lost events, so each is made anew.
        for &id in &directories {
            unused.extend(nodes.set_watch(id, None));
        }
        drop(nodes);
        for id in directories {
            if let Ok(dir) = self.directory(id) {
                self.watch(id, dir.as_fd());
            }
        }
        unused.into_iter().for_each(|watch| self.watcher.unwatch(watch));
        self.kernel.drop_all_names();
    }
}
