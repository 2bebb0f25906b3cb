//! Bringing the model up to the present: to the log's end, and to what the live tree shows.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::Tree;
use rustc_hash::FxHashSet;
use rustix::fs::{Dir, FileType, OFlags};

use super::{DentryId, NodeId, ROOT, Replay};
use crate::error::Result;
use crate::file::{FileStat, Hash, READING, is_absence, read_xattrs};
use crate::record::{Content, Position};
use crate::store::Store;

/// So many names are looked at for each hold of the log's lock, which all writers wait for.
const BATCH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scrutiny {
    /// For showing.
    Usual,
    /// For an undo. It also finds hard links that the log does not name, and changes from outside
    /// that have left a file's size and time as they were.
    Exact,
}

impl Replay {
    pub fn load(
        tree: &Arc<Tree>,
        store: &Arc<Store>,
        from: Position,
        care: Scrutiny,
    ) -> Result<Replay> {
        let mut replay = Replay::new(tree.clone(), store.clone(), from, care);
        replay.advance(store.end()?)?;
        replay.settle(care, Vec::new())?;
        let is_nameless = |node: &super::ReplayNode| {
            node.names.is_empty()
                && node.links > 0
                && !node.is_held
                && !node.modifications.is_empty()
        };
        if care == Scrutiny::Exact || replay.nodes[1..].iter().any(is_nameless) {
            let other_names = replay.find_other_names();
            if !other_names.is_empty() {
                replay.settle(care, other_names)?;
            }
        }
        Ok(replay)
    }

    /// The dentry for a name that the log may not have touched.
    pub fn look_up(&mut self, dir: NodeId, name: &OsStr) -> DentryId {
        let path = self.child(dir, name).is_none().then(|| self.untouched_path(dir, name.as_ref()));
        match path.flatten().and_then(|path| FileStat::in_tree(&self.tree, &path).ok()?) {
            Some(file) => self.see_in(dir, name, &file).0,
            None => self.dentry_in(dir, name),
        }
    }

    /// A dentry for each name that the directory holds now, and for those that it has held.
    pub fn look_into(&mut self, dir: NodeId) -> Vec<DentryId> {
        let listed = self.live_path(dir).and_then(|path| crate::list(&self.tree, &path).ok());
        for (name, _) in listed.unwrap_or_default() {
            if self.child(dir, &name).is_none() {
                self.node_mut(dir).is_complete = false;
                self.look_up(dir, &name);
            }
        }
        self[dir].children.values().copied().collect()
    }

    fn settle(&mut self, care: Scrutiny, mut other_names: Vec<PathBuf>) -> Result<()> {
        let store = self.store.clone();
        // Each round takes more, so that busy writers cannot keep this from ending.
        for round in 0.. {
            let log = store.lock_existing_log()?;
            self.advance(log.as_ref().map_or(self.end, |log| log.end()))?;
            for path in other_names.drain(..) {
                if let Ok(Some(file)) = FileStat::in_tree(&self.tree, &path) {
                    self.see(&path, &file);
                }
            }
            let mut open = None;
            for _ in 0..BATCH + round * 16 {
                let Some(dentry) = self.unsettled.pop_first() else {
                    self.settle_nameless();
                    return Ok(());
                };
                self.settle_one(dentry, care, &mut open);
                self.unsettled.remove(&dentry);
                self.dentries[dentry.0 as usize].is_settled = true;
            }
            drop(log);
            std::thread::yield_now();
        }
        Ok(())
    }

    /// `open` is the directory that was used last.
    fn settle_one(
        &mut self,
        dentry: DentryId,
        care: Scrutiny,
        open: &mut Option<(NodeId, OwnedFd)>,
    ) {
        let (parent, name) = (self[dentry].parent, self[dentry].name.clone());
        if open.as_ref().is_none_or(|(dir, _)| *dir != parent) {
            let Some(path) = self.live_path(parent) else { return };
            *open = match self.tree.directory(&path) {
                Ok(dir) => Some((parent, dir)),
                Err(errno) if is_absence(errno) && self[dentry].node().is_some() => {
                    return self.rebind_outside(dentry, None);
                }
                Err(_) => return,
            };
        }
        let Some((_, dir)) = open else { return };
        match FileStat::at(&*dir, &name) {
            Ok(file) => {
                let node = self.see_in(parent, &name, &file).1;
                if care == Scrutiny::Exact && file.kind().is_file() {
                    self.compare_with_image(node, dir, &name);
                }
            }
            Err(errno) if is_absence(errno) && self[dentry].node().is_some() => {
                self.rebind_outside(dentry, None)
            }
            Err(_) => {}
        }
    }

    fn compare_with_image(&mut self, id: NodeId, dir: &OwnedFd, name: &OsStr) {
        let start = self.start;
        let node = self.node_mut(id);
        let flags = READING | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::openat(dir, name, flags, rustix::fs::Mode::empty()) else {
            return;
        };
        // The plan would otherwise read them several times.
        node.live_xattrs = read_xattrs(file.as_fd()).ok();
        let (Some(Content::Copied(copy)), stat) = (node.current().image, node.current().stat)
        else {
            return;
        };
        if Hash::of_range(&File::from(file), 0, copy.length).is_ok_and(|hash| hash != copy.hash) {
            node.modify_outside(start, true);
            node.current().stat = stat;
        }
    }

    /// The root has no name, and a held file can still be written through a descriptor.
    fn settle_nameless(&mut self) {
        if let Ok(root) = FileStat::of(self.tree.root()) {
            self.see_node(ROOT, &root);
        }
        for node in self.nodes.iter_mut().filter(|node| node.is_held && node.names.is_empty()) {
            if node.current().is_open {
                node.current().stat = self.store.held(node.id).map(|(_, stat)| stat);
            }
        }
    }

    /// The further names of changed files, as far as they lie in the workspace.
    fn find_other_names(&self) -> Vec<PathBuf> {
        let is_short = |node: &&super::ReplayNode| {
            let is_changed = !node.modifications.is_empty() || node.names.is_empty();
            !node.is_dir() && is_changed && node.links as usize > node.names.len()
        };
        let wanted: FxHashSet<u64> =
            self.nodes.iter().filter(is_short).map(|it| it.id.inode).collect();
        let (mut found, mut pending) =
            (Vec::new(), Vec::from_iter((!wanted.is_empty()).then(PathBuf::new)));
        while let Some(dir) = pending.pop() {
            let entries =
                self.tree.open(&dir, OFlags::RDONLY | OFlags::DIRECTORY).and_then(Dir::new);
            for entry in entries.into_iter().flatten().map_while(|entry| entry.ok()) {
                let name = Path::new(OsStr::from_bytes(entry.file_name().to_bytes()));
                let may_be_dir =
                    matches!(entry.file_type(), FileType::Directory | FileType::Unknown);
                if (may_be_dir || wanted.contains(&entry.ino())) && name.file_name().is_some() {
                    let path = dir.join(name);
                    if !crate::is_staged(name) {
                        found.extend(wanted.contains(&entry.ino()).then(|| path.clone()));
                        pending.extend(may_be_dir.then_some(path));
                    }
                }
            }
        }
        found
    }
}
