//! Deciding what an undo restores. It takes the selected changes out of a draft of the tree, newest
//! first, and keeps all others. `contents`, `names` and `git` are its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::UndoOptions;
use super::draft::{Bytes, UndoDraft};
use super::refusal::{Conflict, Obstacle};
use crate::StepId;
use crate::error::{Error, Result};
use crate::git::{Repositories, Role};
use crate::record::{Loss, Step};
use crate::replay::{DentryId, NodeId, Provenance, Selection};
use crate::review::FileGroup;
use crate::store::KeptFile;

pub struct UndoPlanner<'a> {
    pub draft: UndoDraft,
    pub selection: &'a Selection,
    pub options: &'a UndoOptions<'a>,
    /// A later step that still stands, as it may be shown.
    pub standing: &'a dyn Fn(StepId) -> Option<Step>,
    /// Reads all that it restores, so that damage is found and named with the other losses.
    pub verifies: bool,
    pub repositories: Repositories,
    /// The files of git directories that are restored by their meaning, or whatever has come since.
    pub by_meaning: FxHashSet<(NodeId, u8)>,
    pub forced: FxHashSet<(NodeId, u8)>,
    /// A file that comes back as a part of a later one, by that one.
    pub aliases: FxHashMap<NodeId, NodeId>,
    /// The files that get their old times back.
    pub keeps_time: FxHashSet<NodeId>,
    pub groups: FxHashMap<DentryId, FileGroup>,
    pub lost: BTreeMap<PathBuf, Loss>,
    pub notes: BTreeSet<SkippedPart>,
    /// A glob has left out something that could have been restored.
    pub is_partial: bool,
    pub is_kept: FxHashMap<KeptFile, bool>,
}

/// A part of the steps that stays as it is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SkippedPart {
    NotKept(PathBuf),
    LeftInPlace(PathBuf),
    KeptDirectory(PathBuf),
}

/// What a conflict or a loss at a name leads to.
#[derive(Clone, PartialEq, Eq)]
pub enum ConflictPolicy {
    /// A refusal.
    Strict,
    /// It stays as it is, with a note for this directory.
    Rebuildable(PathBuf),
    /// It stays as it is, and git will not mind.
    Hint,
    /// The later change goes.
    Forced,
    /// A git object: none is removed, and any of that name will do.
    Object,
    /// It is not restored as a file.
    Skipped,
}

impl UndoPlanner<'_> {
    pub fn run(&mut self) -> Result<Vec<super::GitPlan>> {
        let effect = self.draft.replay.effect(self.selection);
        let git = self.plan_git(&effect)?;
        effect.runs.iter().rev().try_for_each(|run| self.undo_run(run))?;
        effect.segments.iter().rev().try_for_each(|items| self.undo_items(items))?;
        self.house_orphans()?;
        self.check_rewritten();
        Ok(git)
    }

    pub fn care_at(&mut self, dentry: DentryId, cause: Provenance) -> ConflictPolicy {
        let sources = (&self.draft.replay, &mut self.repositories);
        let group = FileGroup::of(sources, (dentry, cause.time), cause.rebuildable, self.selection);
        self.groups.extend(group.clone().map(|group| (dentry, group)));
        let strict =
            if self.options.force { ConflictPolicy::Forced } else { ConflictPolicy::Strict };
        match group {
            None => strict,
            Some(FileGroup::Rebuildable { .. }) if self.options.force => ConflictPolicy::Forced,
            Some(FileGroup::Rebuildable { top, .. }) => ConflictPolicy::Rebuildable(top),
            Some(FileGroup::Git { dir, role, .. })
                if self.by_meaning.contains(&(dir, role as u8)) =>
            {
                ConflictPolicy::Skipped
            }
            Some(FileGroup::Git { dir, role, .. }) if self.forced.contains(&(dir, role as u8)) => {
                ConflictPolicy::Forced
            }
            Some(FileGroup::Git { role: Role::Object, stays: true, .. }) => ConflictPolicy::Object,
            Some(FileGroup::Git { role: Role::Hint | Role::Log | Role::Lock, stays, .. }) => {
                if stays {
                    ConflictPolicy::Hint
                } else {
                    ConflictPolicy::Forced
                }
            }
            Some(FileGroup::Git { .. }) => strict,
        }
    }

    pub fn admits(&self, path: &Path, is_dir: bool) -> bool {
        self.options
            .admits
            .is_none_or(|admits| admits(path, false) && (!is_dir || admits(path, true)))
    }

    /// True if the undo goes on over the later change, and false if it leaves that name alone.
    /// `steps` may be to blame, the likeliest last.
    pub fn overrides(
        &mut self,
        care: &ConflictPolicy,
        dentry: DentryId,
        obstacle: Obstacle,
        steps: &[StepId],
    ) -> Result<bool> {
        match care {
            ConflictPolicy::Forced => return Ok(true),
            ConflictPolicy::Strict => {
                return Err(self.conflict(self.draft.shown(dentry), obstacle, steps));
            }
            ConflictPolicy::Rebuildable(top) => {
                self.notes.extend([SkippedPart::LeftInPlace(top.clone())])
            }
            ConflictPolicy::Hint | ConflictPolicy::Object | ConflictPolicy::Skipped => {}
        }
        Ok(false)
    }

    pub fn conflict(&self, path: PathBuf, obstacle: Obstacle, steps: &[StepId]) -> Error {
        let (replay, by) =
            (&self.draft.replay, steps.iter().rev().find_map(|id| (self.standing)(*id)));
        let own_end = self.selection.iter().map(|id| replay.end_of(*id)).max().unwrap_or(0);
        let is_mixed = |step: &&Step| replay.start_of(step.id) < own_end;
        let first = |step: &Step| self.selection.iter().copied().fold(step.id, Ord::min);
        let mixed_since = by.as_ref().filter(is_mixed).map(first);
        Error::Conflict(Box::new(Conflict { path, obstacle, by, mixed_since }))
    }

    /// Why these bytes cannot be had, if they cannot.
    pub fn loss_of(&mut self, bytes: &Bytes) -> Option<Loss> {
        let replay = &self.draft.replay;
        let body = match bytes.body(replay) {
            Ok(body) => body,
            Err(loss) => return Some(loss),
        };
        if !body
            .units()
            .all(|unit| *self.is_kept.entry(unit).or_insert_with(|| replay.store.has(unit)))
        {
            return Some(Loss::StoreFull);
        }
        match self.verifies.then(|| replay.reader().each_chunk(&body, &mut |_| Ok(())))? {
            Err(Error::NotKept(loss)) => Some(loss),
            _ => None,
        }
    }

    /// Notes a loss where it belongs.
    pub fn note_loss(&mut self, dentry: DentryId, time: crate::replay::Time, loss: Loss) {
        match self.groups.get(&dentry) {
            Some(FileGroup::Rebuildable { top, .. }) => {
                self.notes.extend([SkippedPart::NotKept(top.clone())])
            }
            Some(FileGroup::Git { role: Role::Hint | Role::Lock, .. }) => {}
            // A repository with some of its files is of no use.
            Some(FileGroup::Git { path, .. }) => drop(self.lost.insert(path.clone(), loss)),
            None => drop(self.lost.insert(self.draft.replay.path_at(dentry, time), loss)),
        }
    }

    pub fn alias(&self, node: NodeId) -> NodeId {
        std::iter::successors(Some(node), |node| self.aliases.get(node).copied())
            .take(4096)
            .last()
            .unwrap_or(node)
    }

    pub fn are_equal(&self, one: &Bytes, other: &Bytes) -> bool {
        let replay = &self.draft.replay;
        one.is(other)
            || matches!((one.body(replay), other.body(replay)), (Ok(one), Ok(other)) if replay.reader().are_equal(&one, &other))
    }

    /// The bytes that files which stay are to get must be there.
    fn check_rewritten(&mut self) {
        let stays =
            |node: &NodeId| self.draft.exists(*node) && !self.draft.replay[*node].names.is_empty();
        for node in self.draft.bytes.keys().copied().filter(stays).collect::<Vec<_>>() {
            if let Some(loss) = self.loss_of(&self.draft.bytes(node)) {
                self.note_loss(self.draft.names(node)[0], crate::replay::NOW, loss);
                self.draft.bytes.remove(&node);
            }
        }
    }
}
