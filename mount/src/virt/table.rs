//! The virtual nodes that the kernel knows, bounded in number and in bytes.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::VIRTUAL;
use super::buffer::Buffer;
use super::writing::OpenWrite;
use crate::views::{Snapshot, ViewKind};

/// Past this many, the kernel is asked to forget the oldest.
const MAX_NODES: usize = 1024;
/// For snapshots that `stat` took and nobody has opened.
const MAX_UNOPENED_BYTES: usize = 32 << 20;

pub struct VirtualNode {
    pub id: u64,
    pub parent: u64,
    pub name: OsString,
    pub kind: ViewKind,
    pub state: Mutex<NodeState>,
}

#[derive(Default)]
pub struct NodeState {
    pub shape: Option<SnapshotStat>,
    pub snapshot: Option<Arc<Snapshot>>,
    pub readers: u32,
    /// Renaming this temporary file has just failed with `ESTALE`.
    pub was_stale: bool,
    pub writing: Option<OpenWrite>,
    /// The bytes of a temporary file, which stays in memory until it is renamed over a view.
    pub temporary: Option<Buffer>,
}

/// What `stat` shows of a snapshot. It is kept after the bytes are evicted.
#[derive(Clone, Copy)]
pub struct SnapshotStat {
    pub size: u64,
    /// A hash of the path and the content, since `cp` compares it between `stat` and `open`.
    pub inode: u64,
    pub modified: SystemTime,
}

pub struct Table {
    nodes: FxHashMap<u64, (Arc<VirtualNode>, u64)>,
    /// Directories and temporary files, which keep their node from one lookup to the next.
    lasting: FxHashMap<(u64, OsString), u64>,
    by_age: VecDeque<u64>,
    unopened: VecDeque<(u64, usize)>,
    last_id: u64,
}

impl Table {
    pub fn new() -> Table {
        Table {
            nodes: FxHashMap::default(),
            lasting: FxHashMap::default(),
            by_age: VecDeque::new(),
            unopened: VecDeque::new(),
            last_id: VIRTUAL,
        }
    }

    pub fn get(&self, id: u64) -> Option<Arc<VirtualNode>> {
        self.nodes.get(&id).map(|(node, _)| node.clone())
    }

    pub fn lasting(&self, parent: u64, name: &OsStr) -> Option<Arc<VirtualNode>> {
        self.get(*self.lasting.get(&(parent, name.into()))?)
    }

    pub fn has_lasting_child(&self, dir: u64) -> bool {
        self.lasting.keys().any(|(parent, _)| *parent == dir)
    }

    pub fn end_name(&mut self, node: &VirtualNode) {
        let key = (node.parent, node.name.clone());
        if self.lasting.get(&key) == Some(&node.id) {
            self.lasting.remove(&key);
        }
    }

    pub fn count_lookup(&mut self, id: u64) {
        self.nodes.entry(id).and_modify(|(_, lookups)| *lookups += 1);
    }

    /// A new node, with one lookup counted.
    pub fn insert(
        &mut self,
        parent: u64,
        name: &OsStr,
        kind: ViewKind,
        state: NodeState,
    ) -> Arc<VirtualNode> {
        self.last_id += 1;
        let id = self.last_id;
        if kind.is_directory() || state.temporary.is_some() {
            self.lasting.insert((parent, name.into()), id);
        }
        let node =
            Arc::new(VirtualNode { id, parent, name: name.into(), kind, state: Mutex::new(state) });
        self.nodes.insert(id, (node.clone(), 1));
        self.by_age.push_back(id);
        node
    }

    pub fn forget(&mut self, id: u64, count: u64) {
        let Some((_, lookups)) = self.nodes.get_mut(&id) else { return };
        *lookups = lookups.saturating_sub(count);
        if *lookups == 0
            && let Some((node, _)) = self.nodes.remove(&id)
        {
            self.end_name(&node);
        }
    }

    /// The oldest node, if there are too many and the kernel has not forgotten it yet.
    pub fn evictable(&mut self) -> Option<Arc<VirtualNode>> {
        let oldest = if self.by_age.len() > MAX_NODES { self.by_age.pop_front() } else { None };
        self.get(oldest?)
    }

    /// Counts a new snapshot's bytes, and returns the nodes whose unopened snapshots must be
    /// evicted.
    pub fn hold_bytes(&mut self, id: u64, size: usize) -> Vec<Arc<VirtualNode>> {
        let mut held: usize = self.unopened.iter().map(|(_, size)| size).sum();
        let mut surplus = Vec::new();
        while held > MAX_UNOPENED_BYTES || self.unopened.len() > MAX_NODES {
            let Some((old, size)) = self.unopened.pop_front() else { break };
            held -= size;
            surplus.extend(self.get(old));
        }
        self.unopened.push_back((id, size));
        surplus
    }

    pub fn opened(&mut self, id: u64) {
        self.unopened.retain(|(other, _)| *other != id);
    }
}
