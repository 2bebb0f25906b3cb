//! The net effect of some steps: on each name, and on each file.

use crate::StepId;
use rustc_hash::FxHashSet;

use super::{DentryId, NodeId, Provenance, Replay, Time};

/// The ids of some steps.
pub type Selection = FxHashSet<StepId>;

/// A name that stands for something else after a stretch of selected changes.
#[derive(Clone, Copy)]
pub struct Item {
    pub dentry: DentryId,
    pub before: Option<NodeId>,
    pub after: Option<NodeId>,
    /// Of the stretch's first change, and of its last.
    pub start: Time,
    pub last: Provenance,
}

/// Selected modifications of one file, with no other between them.
#[derive(Clone, Copy)]
pub struct ModificationRun {
    pub node: NodeId,
    /// The versions before and after.
    pub from: usize,
    pub to: usize,
    pub start: Time,
    pub last: Provenance,
}

pub struct Effect {
    /// Oldest first. A new segment begins wherever another step has changed a name between two
    /// selected changes to it, so that within one, each name has at most one item.
    pub segments: Vec<Vec<Item>>,
    /// Oldest first.
    pub runs: Vec<ModificationRun>,
}

impl Replay {
    pub fn effect(&self, selection: &Selection) -> Effect {
        let touched = || selection.iter().filter_map(|step| self.by_step.get(step));
        let dentries = sorted(touched().flat_map(|it| &it.dentries).copied());
        let is_selected = |cause: &Provenance| selection.contains(&cause.step);
        let cuts = sorted(dentries.iter().flat_map(|dentry| {
            let causes = || self[*dentry].rebinds.iter().map(|rebind| rebind.cause);
            let count = causes().rposition(|it| is_selected(&it)).unwrap_or(0);
            let between = causes().take(count).skip_while(|it| !is_selected(it));
            between.filter(|it| !is_selected(it)).map(|it| it.time)
        }));
        let mut segments = vec![Vec::new(); cuts.len() + 1];
        for dentry in dentries {
            let segment_of = |cause: &Provenance| cuts.partition_point(|cut| *cut < cause.time);
            let key = |cause: &Provenance| is_selected(cause).then(|| segment_of(cause));
            let mut before = self[dentry].first;
            for stretch in
                self[dentry].rebinds.chunk_by(|one, next| key(&one.cause) == key(&next.cause))
            {
                let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
                if let Some(segment) = key(&first.cause).filter(|_| before != last.node) {
                    let (start, after) = (first.cause.time, last.node);
                    segments[segment].push(Item { dentry, before, after, start, last: last.cause });
                }
                before = last.node;
            }
        }
        let mut runs = Vec::new();
        for node in sorted(touched().flat_map(|it| &it.nodes).copied()) {
            let mut from = 0;
            for stretch in self[node]
                .modifications
                .chunk_by(|one, next| is_selected(&one.cause) == is_selected(&next.cause))
            {
                let (to, start, last) =
                    (from + stretch.len(), stretch[0].cause.time, stretch[stretch.len() - 1].cause);
                runs.extend(is_selected(&last).then_some(ModificationRun {
                    node,
                    from,
                    to,
                    start,
                    last,
                }));
                from = to;
            }
        }
        runs.sort_by_key(|run| run.start);
        Effect { segments, runs }
    }

    /// Whether the run only fills a file that the selection has made.
    pub fn is_birth(&self, run: &ModificationRun, selection: &Selection) -> bool {
        run.from == 0 && self[run.node].born.is_some_and(|born| selection.contains(&born.step))
    }

    /// The version in which the selection left a file that came to a name at that time.
    pub fn version_left(&self, node: NodeId, time: Time, selection: &Selection) -> usize {
        let first = self[node].version_at(time);
        let own = self[node].modifications[first..].iter();
        first + own.take_while(|it| selection.contains(&it.cause.step)).count()
    }

    /// The version in which the selection found a file that left a name at that time.
    pub fn version_found(&self, node: NodeId, time: Time, selection: &Selection) -> usize {
        let last = self[node].version_at(time);
        let own = self[node].modifications[..last].iter().rev();
        last - own.take_while(|it| selection.contains(&it.cause.step)).count()
    }
}

fn sorted<T: Ord>(all: impl Iterator<Item = T>) -> Vec<T> {
    let mut all: Vec<T> = all.collect();
    all.sort_unstable();
    all.dedup();
    all
}
