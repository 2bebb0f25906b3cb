//! The tree as the undo will leave it, as far as that differs from the present.

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::body::Body;
use crate::file::Attributes;
use crate::record::Loss;
use crate::replay::{DentryId, NOW, NodeId, ROOT, Replay};

/// Which bytes a file has.
#[derive(Clone)]
pub enum Bytes {
    /// Always the first version that has them.
    Version(NodeId, usize),
    Merged(Body),
}

pub struct UndoDraft {
    pub replay: Replay,
    pub bound: FxHashMap<DentryId, Option<NodeId>>,
    names: FxHashMap<NodeId, Vec<DentryId>>,
    /// The name that a node has last been taken from.
    pub last_names: FxHashMap<NodeId, DentryId>,
    pub bytes: FxHashMap<NodeId, Bytes>,
    /// A time of modification here is one to set.
    pub attributes: FxHashMap<NodeId, Attributes>,
}

impl Bytes {
    pub fn of(replay: &Replay, node: NodeId, version: usize) -> Bytes {
        Bytes::Version(node, replay[node].bytes_version(version))
    }

    /// Whether they are the same without being read.
    pub fn is(&self, other: &Bytes) -> bool {
        matches!((self, other), (Bytes::Version(a, b), Bytes::Version(c, d)) if (a, b) == (c, d))
    }

    pub fn body(&self, replay: &Replay) -> Result<Body, Loss> {
        match self {
            Bytes::Version(node, version) => {
                // The last version with these bytes is the one that is sure to have been seen.
                let same = replay[*node].modifications[*version..]
                    .iter()
                    .take_while(|it| !it.is_of_bytes())
                    .count();
                replay.body(*node, version + same)
            }
            Bytes::Merged(body) => Ok(body.clone()),
        }
    }
}

impl UndoDraft {
    pub fn new(replay: Replay) -> UndoDraft {
        let (bound, names, last_names, bytes, attributes) = Default::default();
        UndoDraft { replay, bound, names, last_names, bytes, attributes }
    }

    pub fn node(&self, dentry: DentryId) -> Option<NodeId> {
        self.bound.get(&dentry).copied().unwrap_or_else(|| self.replay[dentry].node())
    }

    pub fn names(&self, node: NodeId) -> &[DentryId] {
        self.names.get(&node).unwrap_or(&self.replay[node].names)
    }

    pub fn exists(&self, node: NodeId) -> bool {
        node == ROOT || !self.names(node).is_empty()
    }

    pub fn bind(&mut self, dentry: DentryId, node: Option<NodeId>) {
        if let Some(old) = self.node(dentry) {
            self.names_mut(old).retain(|name| *name != dentry);
            self.last_names.insert(old, dentry);
        }
        node.into_iter().for_each(|new| self.names_mut(new).push(dentry));
        self.bound.insert(dentry, node);
    }

    pub fn bytes(&self, node: NodeId) -> Bytes {
        self.bytes.get(&node).cloned().unwrap_or_else(|| self.present_bytes(node))
    }

    pub fn present_bytes(&self, node: NodeId) -> Bytes {
        Bytes::of(&self.replay, node, self.replay[node].latest())
    }

    pub fn attributes(&self, node: NodeId) -> Option<Attributes> {
        let present = || self.replay.attributes(node, self.replay[node].latest());
        self.attributes
            .get(&node)
            .cloned()
            .or_else(|| Some(Attributes { modified_ns: None, ..present()? }))
    }

    /// `None` if a directory above it lies in itself.
    pub fn path(&self, dentry: DentryId) -> Option<PathBuf> {
        let above = |dentry: &DentryId| self.names(self.replay[*dentry].parent).first().copied();
        let chain: Vec<DentryId> = std::iter::successors(Some(dentry), above).take(4096).collect();
        let is_rooted = chain.last().is_some_and(|top| self.replay[*top].parent == ROOT);
        is_rooted.then(|| chain.iter().rev().map(|dentry| &self.replay[*dentry].name).collect())
    }

    /// For messages.
    pub fn shown(&self, dentry: DentryId) -> PathBuf {
        self.replay.path_at(dentry, NOW)
    }

    fn names_mut(&mut self, node: NodeId) -> &mut Vec<DentryId> {
        self.names.entry(node).or_insert_with(|| self.replay[node].names.clone())
    }
}
