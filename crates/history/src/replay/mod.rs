//! The log from some position on, played into a model of the filesystem.
//!
//! A [`ReplayNode`] is a file or a directory, whatever its names, with each version that it has had. A
//! [`Dentry`] is a name in a directory node, with each node that it has stood for. So a move of a
//! directory changes two dentries and nothing below them, and hard links need no special care.
//!
//! Only what the log touches is in the model. All else is as it is in the live tree. Where a record
//! or the live tree contradicts the model, a change by [`StepId::NONE`] is put in, for whatever did that
//! outside the mount.

mod apply;
mod effect;
mod live;
mod moment;
mod node;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::StepId;
use lensfs_tree::Tree;
use rustc_hash::FxHashMap;
use rustix::fs::FileType;

pub use effect::{Effect, Item, ModificationRun, Selection};
pub use live::Scrutiny;
pub use moment::{FileAtMoment, Moment};
pub use node::{Modified, ReplayNode};

use crate::body::BodyReader;
use crate::file::FileId;
use crate::record::{Gap, Position, Rebuildable, Step};
use crate::store::Store;

/// Twice a record's position, and two more. The odd times are for changes made outside.
pub type Time = u64;
pub const NOW: Time = Time::MAX;
pub const ROOT: NodeId = NodeId(0);
/// Changes from outside can make a directory seem to lie in itself.
const DEEPEST: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DentryId(u32);

/// When a change was made, and by which step.
#[derive(Clone, Copy, Debug)]
pub struct Provenance {
    pub time: Time,
    pub step: StepId,
    pub rebuildable: Option<Rebuildable>,
}

pub struct Dentry {
    pub parent: NodeId,
    pub name: OsString,
    /// What it stood for at the start.
    pub first: Option<NodeId>,
    pub rebinds: Vec<Rebind>,
    is_settled: bool,
}

#[derive(Clone, Copy)]
pub struct Rebind {
    pub cause: Provenance,
    pub node: Option<NodeId>,
    /// Where the node before it went.
    pub moved_to: Option<DentryId>,
}

/// What one step has changed, perhaps with repeats.
#[derive(Default)]
struct Touched {
    /// Of its first change, and of its last.
    times: Option<(Time, Time)>,
    dentries: Vec<DentryId>,
    nodes: Vec<NodeId>,
}

pub struct Replay {
    pub tree: Arc<Tree>,
    pub store: Arc<Store>,
    care: Scrutiny,
    pub start: Time,
    /// Copies from before this time are not used, just as if the replay had started then.
    pub horizon: Time,
    /// Of the first record that has not been played.
    pub end: Position,
    /// The steps that began after the start.
    pub steps: FxHashMap<StepId, Step>,
    /// Each with the step whose records it stands for, if that is known.
    pub gaps: Vec<(StepId, Gap)>,
    nodes: Vec<ReplayNode>,
    dentries: Vec<Dentry>,
    by_inode: FxHashMap<u64, NodeId>,
    by_step: FxHashMap<StepId, Touched>,
    /// The dentries that have yet to be compared with the live tree.
    unsettled: std::collections::BTreeSet<DentryId>,
}

pub fn time_of(position: Position) -> Time {
    position.0 * 2 + 2
}

impl Provenance {
    /// The earliest that a change from outside can have come.
    fn outside_after(time: Time) -> Provenance {
        Provenance { time: time | 1, step: StepId::NONE, rebuildable: None }
    }
}

impl Dentry {
    /// Just before that time.
    pub fn node_at(&self, time: Time) -> Option<NodeId> {
        self.node_after(self.rebinds.partition_point(|rebind| rebind.cause.time < time))
    }

    /// After so many rebinds.
    pub fn node_after(&self, count: usize) -> Option<NodeId> {
        count.checked_sub(1).map_or(self.first, |last| self.rebinds[last].node)
    }

    pub fn node(&self) -> Option<NodeId> {
        self.node_after(self.rebinds.len())
    }

    /// Each node that it has stood for.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        self.first.into_iter().chain(self.rebinds.iter().filter_map(|rebind| rebind.node))
    }
}

impl Replay {
    fn new(tree: Arc<Tree>, store: Arc<Store>, from: Position, care: Scrutiny) -> Replay {
        Replay {
            tree,
            store,
            care,
            horizon: 0,
            start: time_of(from) - 2,
            end: from,
            steps: FxHashMap::default(),
            gaps: Vec::new(),
            nodes: vec![ReplayNode::new(FileType::Directory, None)],
            dentries: Vec::new(),
            by_inode: FxHashMap::default(),
            by_step: FxHashMap::default(),
            unsettled: Default::default(),
        }
    }

    pub fn reader(&self) -> BodyReader<'_> {
        BodyReader::new(&self.tree, &self.store).for_undo(self.care == Scrutiny::Exact)
    }

    pub fn child(&self, dir: NodeId, name: impl AsRef<OsStr>) -> Option<DentryId> {
        self[dir].children.get(name.as_ref()).copied()
    }

    pub fn node_of(&self, id: FileId) -> Option<NodeId> {
        self.by_inode.get(&id.inode).copied().filter(|node| self[*node].id.is(id))
    }

    /// Every step that has changed something.
    pub fn changing_steps(&self) -> impl Iterator<Item = StepId> {
        self.by_step.keys().copied().filter(|step| *step != StepId::NONE)
    }

    /// Just before a step's first change.
    pub fn start_of(&self, step: StepId) -> Time {
        self.by_step.get(&step).and_then(|it| it.times).map_or(self.start, |(first, _)| first)
    }

    /// Just after its last.
    pub fn end_of(&self, step: StepId) -> Time {
        self.by_step.get(&step).and_then(|it| it.times).map_or(self.start, |(_, last)| last + 1)
    }

    /// Those that a node had just before that time.
    pub fn names_at(&self, node: NodeId, time: Time) -> Vec<DentryId> {
        let homes = self[node].homes.iter().map(|(_, name)| *name);
        let mut names: Vec<_> =
            homes.filter(|name| self[*name].node_at(time) == Some(node)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn touched_by(&mut self, Provenance { time, step, .. }: Provenance) -> &mut Touched {
        let touched = self.by_step.entry(step).or_default();
        touched.times.get_or_insert((time, time)).1 = time;
        touched
    }

    /// The dentry, then that of each directory above it, just before that time. A directory that
    /// is not there then is taken to be where it was last, or will be first.
    pub fn upwards(&self, dentry: DentryId, time: Time) -> impl Iterator<Item = DentryId> {
        let above = move |dentry: &DentryId| self[self[*dentry].parent].home_at(time);
        std::iter::successors(Some(dentry), above).take(DEEPEST)
    }

    pub fn path_at(&self, dentry: DentryId, time: Time) -> PathBuf {
        let names: Vec<_> = self.upwards(dentry, time).map(|it| &self[it].name).collect();
        names.into_iter().rev().collect()
    }

    /// The root's is empty.
    pub fn node_path_at(&self, node: NodeId, time: Time) -> PathBuf {
        self[node].home_at(time).map(|home| self.path_at(home, time)).unwrap_or_default()
    }

    /// `None` if it has no name now that the model knows.
    pub fn live_path(&self, node: NodeId) -> Option<PathBuf> {
        let is_reached = |name: &&DentryId| {
            let mut dirs = self.upwards(**name, NOW).map(|dentry| self[dentry].parent);
            dirs.find(|dir| self[*dir].names.is_empty()) == Some(ROOT)
        };
        match node {
            ROOT => Some(PathBuf::new()),
            _ => self[node].names.iter().find(is_reached).map(|name| self.path_at(*name, NOW)),
        }
    }

    /// Where a name in a directory is in the live tree, if the log has never touched it.
    pub fn untouched_path(&self, dir: NodeId, name: &Path) -> Option<PathBuf> {
        Some(self.live_path(dir).filter(|_| !self[dir].is_complete)?.join(name))
    }

    /// A node for a file that an undo is going to make.
    pub fn add_node(&mut self, kind: FileType) -> NodeId {
        self.push_node(ReplayNode::new(kind, Some(Provenance::outside_after(NOW))))
    }

    fn push_node(&mut self, node: ReplayNode) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn node_mut(&mut self, node: NodeId) -> &mut ReplayNode {
        &mut self.nodes[node.0 as usize]
    }
}

impl std::ops::Index<NodeId> for Replay {
    type Output = ReplayNode;

    fn index(&self, node: NodeId) -> &ReplayNode {
        &self.nodes[node.0 as usize]
    }
}

impl std::ops::Index<DentryId> for Replay {
    type Output = Dentry;

    fn index(&self, dentry: DentryId) -> &Dentry {
        &self.dentries[dentry.0 as usize]
    }
}
