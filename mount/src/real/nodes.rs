//! The real files that the kernel knows, by parent and name. Only open and pinned ones have
//! descriptors.
//!
//! A node id is the inode number, which filesystems reuse at once. A birth time tells a new file
//! from the old, so that a name which the kernel still caches never reaches another file. The table
//! is behind one mutex, because a rename changes several of its entries at once.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use fuser::FileType;
use lensfs_tree::{Stamp, WatchId};
use rustc_hash::FxHashMap;
use rustix::fs::Stat;

use super::ROOT;
use super::files::OpenFile;

/// Bounds a walk to the root, which moves made outside can briefly turn into a cycle.
const MAX_DEPTH: usize = 65_536;

pub struct Nodes {
    by_id: FxHashMap<u64, RealNode>,
    by_watch: FxHashMap<WatchId, u64>,
}

/// When a file was made, which tells it from an earlier one that had its inode number.
pub type Birth = (i64, u32);

pub struct RealNode {
    pub kind: FileType,
    /// Rises when the source reuses the inode number for another file.
    pub generation: u64,
    pub birth: Option<Birth>,
    /// The device and inode number in the source.
    pub inode: (u64, u64),
    lookups: u64,
    /// More than one for hard links; none once removed.
    pub names: Vec<(u64, Arc<OsStr>)>,
    /// The name that the kernel last had for it, by which a call in flight may still come.
    pub known_as: Option<(u64, Arc<OsStr>)>,
    pub open: Vec<Arc<OpenFile>>,
    pub pin: Option<Arc<OwnedFd>>,
    /// The file as it was when the kernel's pages of it were last known to be right.
    pub pages: Option<Stamp>,
    /// The kernel has used the node, so the lookup that made it is no longer in flight.
    pub in_use: bool,
    /// The last attributes of a file removed through the mount.
    pub removed: Option<Box<Stat>>,
    pub directory: Option<Box<Directory>>,
}

#[derive(Default)]
pub struct Directory {
    pub children: FxHashMap<Arc<OsStr>, u64>,
    pub watch: Option<WatchId>,
    /// Events still to come for the mount's own changes, which the kernel already knows.
    pub expected: FxHashMap<OsString, u32>,
}

impl RealNode {
    fn new(kind: FileType) -> RealNode {
        RealNode {
            kind,
            generation: 0,
            birth: None,
            inode: (0, 0),
            lookups: 0,
            names: Vec::new(),
            known_as: None,
            open: Vec::new(),
            pin: None,
            pages: None,
            in_use: false,
            removed: None,
            directory: (kind == FileType::Directory).then(Box::default),
        }
    }

    /// Whether a file with this node's number is surely another one.
    pub fn predates(&self, birth: Option<Birth>) -> bool {
        !self.is_held() && self.birth.zip(birth).is_some_and(|(own, other)| own != other)
    }

    /// Whether this is a regular file that has lost its one name, and that was the name.
    pub fn was_only(&self, (parent, name): (u64, &OsStr)) -> bool {
        let was_it = self.known_as.as_ref().is_some_and(|own| (own.0, &*own.1) == (parent, name));
        was_it && self.names.is_empty() && self.kind == FileType::RegularFile && !self.is_held()
    }

    /// The names by which a call may have come to it.
    pub fn ways_in(&self) -> Vec<(u64, Arc<OsStr>)> {
        self.known_as.iter().chain(&self.names).cloned().collect()
    }

    /// Such a file keeps its inode number to itself.
    fn is_held(&self) -> bool {
        !self.open.is_empty() || self.pin.is_some()
    }
}

impl Nodes {
    pub fn new() -> Nodes {
        let by_id = FxHashMap::from_iter([(ROOT, RealNode::new(FileType::Directory))]);
        Nodes { by_id, by_watch: FxHashMap::default() }
    }

    pub fn get(&mut self, id: u64) -> Option<&mut RealNode> {
        self.by_id.get_mut(&id)
    }

    pub fn directory(&mut self, id: u64) -> Option<&mut Directory> {
        self.get(id)?.directory.as_deref_mut()
    }

    pub fn child(&mut self, parent: u64, name: &OsStr) -> Option<u64> {
        self.directory(parent)?.children.get(name).copied()
    }

    pub fn is_known_as(&mut self, parent: u64, name: &OsStr, id: u64) -> bool {
        self.child(parent, name) == Some(id)
            && self.get(id).is_some_and(|node| node.birth.is_some())
    }

    pub fn all(&mut self) -> impl Iterator<Item = (u64, &mut RealNode)> {
        self.by_id.iter_mut().map(|(id, node)| (*id, node))
    }

    pub fn is_watched(&mut self, dir: u64) -> bool {
        self.directory(dir).is_some_and(|dir| dir.watch.is_some())
    }

    pub fn watched_by(&self, watch: WatchId) -> Option<u64> {
        self.by_watch.get(&watch).copied()
    }

    /// Gives back the watch that is now unused, if any.
    pub fn set_watch(&mut self, id: u64, watch: Option<WatchId>) -> Option<WatchId> {
        let Some(dir) = self.directory(id) else { return watch };
        let old = std::mem::replace(&mut dir.watch, watch);
        if old != watch {
            dir.expected.clear();
        }
        old.map(|old| self.by_watch.remove(&old));
        watch.map(|new| self.by_watch.insert(new, id));
        old
    }

    /// Counts one lookup. Gives back the watch of a directory that had this number before.
    pub fn look_up(&mut self, id: u64, kind: FileType, birth: Option<Birth>) -> Option<WatchId> {
        let node = self.by_id.entry(id).or_insert_with(|| RealNode::new(kind));
        node.lookups += 1;
        let is_kept = node.removed.take().is_none() || node.is_held();
        if node.kind == kind && is_kept && !node.predates(birth) {
            node.birth = birth.or(node.birth);
            return None;
        }
        let (lookups, generation) = (node.lookups, node.generation + 1);
        let watch = self.remove(id);
        self.by_id.insert(id, RealNode { lookups, generation, birth, ..RealNode::new(kind) });
        watch
    }

    /// Gives back the node's watch if that was its last lookup.
    pub fn forget(&mut self, id: u64, count: u64) -> Option<WatchId> {
        let node = self.get(id)?;
        node.lookups = node.lookups.saturating_sub(count);
        if node.lookups > 0 || id == ROOT {
            return None;
        }
        self.remove(id)
    }

    pub fn link(&mut self, parent: u64, name: &OsStr, id: u64) {
        if self.child(parent, name) == Some(id) || id == ROOT {
            return;
        }
        self.unlink(parent, name);
        let Some(node) = self.get(id) else { return };
        if let (Some(_), Some((old_parent, old_name))) =
            (&node.directory, node.names.first().cloned())
        {
            self.unlink(old_parent, &old_name);
        }
        let name: Arc<OsStr> = name.into();
        let Some(dir) = self.directory(parent) else { return };
        dir.children.insert(name.clone(), id);
        if let Some(node) = self.get(id) {
            node.names.reserve_exact(1);
            node.names.push((parent, name));
        }
    }

    /// As `link`, for a name that the kernel has too.
    pub fn link_known(&mut self, parent: u64, name: &OsStr, id: u64) {
        self.link(parent, name, id);
        if let Some(node) = self.get(id) {
            let is_it = |own: &&(u64, Arc<OsStr>)| (own.0, &*own.1) == (parent, name);
            node.known_as = node.names.iter().find(is_it).cloned();
        }
    }

    pub fn unlink(&mut self, parent: u64, name: &OsStr) -> Option<u64> {
        let (name, id) = self.directory(parent)?.children.remove_entry(name)?;
        let lost = (parent, name);
        self.get(id)?.names.retain(|known| *known != lost);
        Some(id)
    }

    /// The path of a node by its `nth` name.
    pub fn path(&self, mut id: u64, mut nth: usize) -> Option<PathBuf> {
        let mut parts = Vec::new();
        while id != ROOT {
            let (parent, name) = self.by_id.get(&id)?.names.get(std::mem::take(&mut nth))?;
            parts.push(&**name);
            id = *parent;
            if parts.len() > MAX_DEPTH {
                return None;
            }
        }
        (nth == 0).then(|| parts.into_iter().rev().collect())
    }

    fn remove(&mut self, id: u64) -> Option<WatchId> {
        let watch = self.set_watch(id, None);
        let node = self.by_id.remove(&id)?;
        for (parent, name) in &node.names {
            self.directory(*parent).map(|dir| dir.children.remove(name));
        }
        for child in node.directory.iter().flat_map(|dir| dir.children.values()) {
            if let Some(child) = self.get(*child) {
                child.names.retain(|(parent, _)| *parent != id);
            }
        }
        watch
    }
}
