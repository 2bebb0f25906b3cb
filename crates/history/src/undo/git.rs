//! Taking changes out of a repository's refs and index.
//!
//! Where nothing else has touched them, their files come back like any others. Otherwise they are
//! read, the change is taken out entry by entry, and the files are written anew.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::StepId;
use bstr::ByteSlice;
use lensfs_git::index::GitIndex;
use lensfs_git::refs::{RefKey, RefValue};
use lensfs_git::{GitDir, Unreadable};
use lensfs_text::scan::show_line;
use rustix::fs::FileType;

use super::draft::Bytes;
use super::planner::UndoPlanner;
use super::refusal::Obstacle;
use crate::body::Body;
use crate::error::{Error, Result};
use crate::file::Attributes;
use crate::git::{self, Role, Span};
use crate::replay::{Effect, NOW, NodeId};
use crate::review::FileGroup;

/// What an undo does in a repository that stays. The caller checks it with git.
#[derive(Default)]
pub struct GitPlan {
    /// The git directory, as it is now.
    pub dir: PathBuf,
    /// Each ref that moves, with its present value and its next, if they are object ids or names.
    pub refs: Vec<(String, Option<String>, Option<String>)>,
    /// The objects that must be there already.
    pub objects: BTreeSet<String>,
    /// The latest other step that has removed objects.
    pub pruned_by: Option<crate::Step>,
    /// The remote-tracking refs that stay as the steps left them.
    pub remotes: Vec<String>,
}

/// An index that is only in memory.
struct OnlyIndex(Vec<u8>);

impl GitDir for OnlyIndex {
    fn read(&self, _: &Path) -> std::result::Result<Option<Vec<u8>>, Unreadable> {
        Ok(Some(self.0.clone()))
    }

    fn list(&self, _: &Path) -> std::result::Result<Vec<(std::ffi::OsString, bool)>, Unreadable> {
        Ok(Vec::new())
    }
}

/// Git rewrites these as it goes, and a reflog entry is only ever added to a reftable.
fn is_hint(key: &RefKey) -> bool {
    key.name() != "refs/stash"
        && (matches!(key, RefKey::Log(..))
            || key.name() == "ORIG_HEAD"
            || key.name() == "AUTO_MERGE")
}

impl UndoPlanner<'_> {
    pub(super) fn plan_git(&mut self, effect: &Effect) -> Result<Vec<GitPlan>> {
        let items = effect
            .segments
            .iter()
            .flatten()
            .map(|item| (item.dentry, item.last, item.before.is_some()));
        let runs = effect.runs.iter().filter_map(|run| {
            Some((self.draft.replay[run.node].home_at(run.start)?, run.last, false))
        });
        let mut repositories: BTreeMap<NodeId, bool> = BTreeMap::new();
        for (dentry, cause, is_destroyed) in items.chain(runs).collect::<Vec<_>>() {
            if let Some(found) = self.repositories.around(&self.draft.replay, dentry, cause.time) {
                *repositories.entry(found.dir).or_default() |=
                    is_destroyed && found.role == Role::Object;
            }
        }
        let mut plans = Vec::new();
        for (dir, restores_objects) in repositories {
            let (replay, path) = (&self.draft.replay, self.draft.replay.node_path_at(dir, NOW));
            if !self.admits(&path.join("HEAD"), false) {
                continue;
            }
            let [refs, index] =
                [Role::Ref, Role::Index].map(|role| git::spans(replay, dir, role, self.selection));
            if git::is_made_or_removed(replay, dir, self.selection) {
                self.judge_whole(dir, &path, &refs)?;
                continue;
            }
            let mut plan = GitPlan { dir: path, ..GitPlan::default() };
            self.undo_refs(dir, &refs, &mut plan)?;
            self.undo_index(dir, &index, &mut plan)?;
            let locks = plan
                .refs
                .iter()
                .map(|(name, ..)| &**name)
                .chain((!index.is_empty()).then_some("index"));
            self.require_unlocked(
                dir,
                locks.chain(
                    ["packed-refs", "reftable/tables.list"]
                        .into_iter()
                        .filter(|_| !plan.refs.is_empty()),
                ),
            )?;
            plan.pruned_by = self.pruning_step(dir);
            if restores_objects && plan.pruned_by.is_none() {
                plan.objects.clear();
            }
            plans.push(plan);
        }
        Ok(plans)
    }

    /// A repository that goes or comes back whole may have had its index refreshed since, and no more.
    fn judge_whole(&mut self, dir: NodeId, path: &Path, refs: &[Span]) -> Result<()> {
        let replay = &self.draft.replay;
        let others = |span: &Span| span.steps.iter().copied().collect();
        let is_refresh = |span: &Span| {
            git::read_index(replay, dir, Some((span, &others(span))))
                .is_ok_and(|[old, new]| old.same_entries(&new))
        };
        let index = git::spans(replay, dir, Role::Index, self.selection);
        if index.iter().filter(|span| !span.is_selected).all(is_refresh) {
            self.forced.insert((dir, Role::Index as u8));
        }
        // A branch that a later step has made would be left in a repository with no objects.
        for span in refs
            .iter()
            .filter(|span| !span.is_selected && !self.options.force && self.draft.exists(dir))
        {
            let changes = git::read_refs(replay, dir, Some((span, &others(span))))
                .map(|[old, new]| old.changes_to(&new));
            let moved = changes.unwrap_or_default().into_iter().find(|it| !is_hint(&it.key));
            if let Some(change) = moved.filter(|_| {
                span.steps.iter().any(|id| *id == StepId::NONE || (self.standing)(*id).is_some())
            }) {
                return Err(self.conflict(
                    path.into(),
                    Obstacle::Ref(show_line(change.key.name())),
                    &span.steps,
                ));
            }
        }
        Ok(())
    }

    fn undo_refs(&mut self, dir: NodeId, spans: &[Span], plan: &mut GitPlan) -> Result<()> {
        let (replay, is_alone) = (&self.draft.replay, spans.iter().all(|span| span.is_selected));
        let own = spans
            .iter()
            .filter(|span| span.is_selected)
            .map(|span| git::read_refs(replay, dir, Some((span, self.selection))));
        let sides = own
            .collect::<std::result::Result<Vec<_>, _>>()
            .and_then(|all| Ok((all, git::read_refs(replay, dir, None)?)));
        let (sides, [now, _]) = match sides {
            _ if spans.is_empty() => return Ok(()),
            Ok((sides, now)) if sides.iter().flatten().all(|refs| refs.is_like(&now[0])) => {
                (sides, now)
            }
            // They cannot be read, so their files must speak for themselves.
            _ => return Ok(()),
        };
        let mut wanted: BTreeMap<RefKey, Option<RefValue>> = BTreeMap::new();
        for change in sides.iter().rev().flat_map(|[before, after]| before.changes_to(after)) {
            let (name, present) = (
                show_line(change.key.name()),
                wanted.get(&change.key).map_or(now.get(&change.key), Option::as_ref),
            );
            if git::is_remote(change.key.name()) {
                plan.remotes.extend(matches!(change.key, RefKey::Ref(_)).then_some(name));
            } else if present == change.after.as_ref()
                || present == change.before.as_ref()
                || self.options.force
            {
                wanted.insert(change.key, change.before);
            } else if !is_hint(&change.key) {
                return Err(self.conflict(
                    plan.dir.clone(),
                    Obstacle::Ref(name),
                    &self.movers(dir, spans, &change.key),
                ));
            }
        }
        for (key, value) in
            wanted.iter().filter(|(key, value)| now.get(key) != value.as_ref() && !is_hint(key))
        {
            plan.objects.extend(value.as_ref().and_then(RefValue::object));
            let shown = |value: Option<&RefValue>| value.map(RefValue::to_string);
            plan.refs.extend(
                matches!(key, RefKey::Ref(_))
                    .then(|| (show_line(key.name()), shown(now.get(key)), shown(value.as_ref()))),
            );
        }
        if is_alone && plan.remotes.is_empty() {
            return Ok(());
        }
        let writes = now.writes(&wanted).map_err(|name| {
            let steps = self.movers(dir, spans, &RefKey::Ref(name.clone()));
            self.conflict(plan.dir.clone(), Obstacle::Ref(show_line(&name)), &steps)
        })?;
        self.by_meaning.insert((dir, Role::Ref as u8));
        writes.into_iter().for_each(|(path, bytes)| self.write_file(dir, &path, bytes, Role::Ref));
        Ok(())
    }

    /// The other steps that have moved a ref, oldest first.
    fn movers(&self, dir: NodeId, spans: &[Span], key: &RefKey) -> Vec<StepId> {
        let replay = &self.draft.replay;
        let moves = |step: &StepId| {
            let alone = crate::replay::Selection::from_iter([*step]);
            git::spans(replay, dir, Role::Ref, &alone).iter().filter(|span| span.is_selected).any(
                |span| {
                    git::read_refs(replay, dir, Some((span, &alone)))
                        .is_ok_and(|[old, new]| old.get(key) != new.get(key))
                },
            )
        };
        let others = spans
            .iter()
            .filter(|span| !span.is_selected)
            .flat_map(|span| span.steps.iter().copied());
        others
            .rev()
            .filter(|step| (self.standing)(*step).is_some())
            .find(moves)
            .into_iter()
            .collect()
    }

    fn undo_index(&mut self, dir: NodeId, spans: &[Span], plan: &mut GitPlan) -> Result<()> {
        let replay = &self.draft.replay;
        let own = spans
            .iter()
            .filter(|span| span.is_selected)
            .map(|span| git::read_index(replay, dir, Some((span, self.selection))));
        let Ok(mut sides) = own.collect::<std::result::Result<Vec<_>, _>>() else { return Ok(()) };
        sides.retain(|[before, after]| !before.same_entries(after));
        plan.objects.extend(sides.iter().flat_map(|[before, after]| before.objects_not_in(after)));
        if spans.iter().all(|span| span.is_selected) {
            return Ok(());
        }
        let Ok([mut now, _]) = git::read_index(replay, dir, None) else { return Ok(()) };
        let mut bytes = None;
        for [before, after] in sides.iter().rev() {
            let written = now.take_back(before, after, self.options.force).map_err(|path| {
                let others = spans
                    .iter()
                    .filter(|span| !span.is_selected)
                    .flat_map(|span| span.steps.iter().copied());
                self.conflict(
                    plan.dir.clone(),
                    Obstacle::Staged(show_line(&path)),
                    &others.collect::<Vec<_>>(),
                )
            })?;
            let written = OnlyIndex(written);
            now = GitIndex::read(&written)
                .map_err(|_| Error::Os(rustix::io::Errno::BADMSG).at(&plan.dir))?;
            bytes = Some(written.0);
        }
        self.by_meaning.insert((dir, Role::Index as u8));
        if bytes.is_some() {
            self.write_file(dir, Path::new("index"), bytes, Role::Index);
        }
        Ok(())
    }

    /// A lock that the steps themselves have left is removed with them.
    fn require_unlocked<'n>(
        &mut self,
        dir: NodeId,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<()> {
        let replay = &self.draft.replay;
        let Some(top) = replay.live_path(dir).filter(|_| !self.options.force) else {
            return Ok(());
        };
        for lock in names.map(|name| PathBuf::from(format!("{name}.lock"))) {
            let moment = crate::replay::Moment { replay, time: NOW, with: None };
            let is_foreign = |node: Option<NodeId>| {
                !node
                    .and_then(|it| replay[it].born)
                    .is_some_and(|born| self.selection.contains(&born.step))
            };
            if moment.find(dir, &lock)?.is_some_and(|found| is_foreign(found.node)) {
                return Err(Error::GitLock.at(&top.join(lock)));
            }
        }
        Ok(())
    }

    fn pruning_step(&mut self, dir: NodeId) -> Option<crate::Step> {
        let replay = &self.draft.replay;
        let objects = replay.child(dir, "objects").into_iter().flat_map(|it| replay[it].nodes());
        let below = |node: NodeId| replay[node].children.values().copied();
        let files = objects.flat_map(below).flat_map(|fan| replay[fan].nodes()).flat_map(below);
        let is_object = |dentry: &crate::replay::DentryId| {
            !replay[*dentry].name.as_encoded_bytes().contains_str("tmp")
        };
        let removals = files
            .filter(is_object)
            .filter_map(|it| replay[it].rebinds.last().filter(|it| it.node.is_none()));
        let steps: BTreeSet<StepId> = removals
            .map(|it| it.cause.step)
            .filter(|step| !self.selection.contains(step))
            .collect();
        steps.into_iter().rev().find_map(self.standing)
    }

    /// `None` removes the file.
    fn write_file(&mut self, repository: NodeId, path: &Path, bytes: Option<Vec<u8>>, role: Role) {
        let group = FileGroup::Git {
            dir: repository,
            path: self.draft.replay.node_path_at(repository, NOW),
            role,
            stays: true,
        };
        let like = self.draft.replay.look_up(repository, "HEAD".as_ref());
        let like = self.draft.node(like).and_then(|head| self.draft.attributes(head));
        let (mut dir, mut names) = (repository, path.iter().peekable());
        while let Some(name) = names.next() {
            let dentry = self.draft.replay.look_up(dir, name);
            self.groups.insert(dentry, group.clone());
            let is_last = names.peek().is_none();
            let known = self
                .draft
                .node(dentry)
                .filter(|node| self.draft.replay[*node].is_dir() && !is_last);
            dir = match (known, &bytes) {
                (Some(known), _) => known,
                (None, None) => {
                    return if is_last {
                        self.draft.bind(dentry, None)
                    };
                }
                (None, Some(bytes)) => {
                    let node = self.draft.replay.add_node(if is_last {
                        FileType::RegularFile
                    } else {
                        FileType::Directory
                    });
                    let attributes =
                        if is_last { like.clone() } else { self.draft.attributes(repository) };
                    let plain = Attributes {
                        mode: self.draft.replay[node].kind.as_raw_mode() | 0o644,
                        ..Attributes::default()
                    };
                    self.draft.attributes.insert(
                        node,
                        attributes.filter(|it| it.kind() == plain.kind()).unwrap_or(plain),
                    );
                    self.draft.bytes.insert(
                        node,
                        Bytes::Merged(Body::of(if is_last { bytes.clone() } else { Vec::new() })),
                    );
                    self.draft.bind(dentry, Some(node));
                    node
                }
            };
        }
    }
}
