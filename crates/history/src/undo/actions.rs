//! From the draft to the actions of a transaction, and to the changes that its receipt names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::draft::UndoDraft;
use super::planner::UndoPlanner;
use super::refusal::Obstacle;
use crate::body::Body;
use crate::error::{Error, Result};
use crate::file::Attributes;
use crate::record::Loss;
use crate::replay::{DentryId, NOW, NodeId, ROOT};
use crate::review::{ChangeSide, StepFileChange};
use crate::transaction::{Action, Existing, NewFile, is_writable};

/// The names that a node gives up, and those that it takes.
#[derive(Default)]
struct Journey {
    leaves: Vec<DentryId>,
    arrives: Vec<DentryId>,
}

/// One side of a file in the transaction.
#[derive(Clone)]
struct FileSide {
    attributes: Attributes,
    body: std::result::Result<Body, Loss>,
}

#[derive(Default)]
pub struct Actions {
    pub actions: Vec<Action>,
    pub changes: Vec<StepFileChange>,
}

impl UndoPlanner<'_> {
    pub(super) fn actions(&mut self) -> Result<Actions> {
        self.spare_equals();
        let (draft, replay) = (&self.draft, &self.draft.replay);
        let mut journeys: BTreeMap<NodeId, Journey> = BTreeMap::new();
        let mut busy_dirs = BTreeSet::new();
        let rebound: BTreeMap<_, _> =
            draft.bound.iter().filter(|(it, node)| replay[**it].node() != **node).collect();
        for (dentry, node) in rebound {
            replay[*dentry]
                .node()
                .into_iter()
                .for_each(|old| journeys.entry(old).or_default().leaves.push(*dentry));
            node.iter().for_each(|new| journeys.entry(*new).or_default().arrives.push(*dentry));
            busy_dirs.extend(
                [replay[*dentry].parent]
                    .into_iter()
                    .chain(replay[*dentry].node())
                    .filter(|it| replay[*it].is_dir()),
            );
        }
        let is_tight = |dir: &NodeId| {
            replay.live_path(*dir).is_some_and(|path| !is_writable(&replay.tree, &path))
        };
        let rewritten = draft
            .bytes
            .keys()
            .flat_map(|node| &replay[*node].names)
            .map(|name| replay[*name].parent);
        let tight: BTreeSet<NodeId> = busy_dirs
            .into_iter()
            .chain(rewritten)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(is_tight)
            .collect();
        for node in draft.bytes.keys().chain(draft.attributes.keys()).chain(&tight) {
            journeys.entry(*node).or_default();
        }
        let mut all = Actions::default();
        for (node, journey) in journeys {
            match node == ROOT || !replay[node].names.is_empty() {
                true => self.add_existing(&mut all, node, &journey, tight.contains(&node))?,
                false if journey.arrives.is_empty() => {}
                false => self.add_new(&mut all, node, &journey.arrives)?,
            }
        }
        all.changes.sort_by(|one, other| {
            (one.path(), one.after.is_some()).cmp(&(other.path(), other.after.is_some()))
        });
        // A file that gives way to another is one change.
        all.changes.dedup_by(|new, old| {
            let is_replaced = old.after.is_none()
                && new.before.is_none()
                && old.path() == new.path()
                && !old.is_dir()
                && !new.is_dir();
            if is_replaced {
                old.after = new.after.take();
            }
            is_replaced
        });
        Ok(all)
    }

    /// A file need not give way to one that is just like it.
    fn spare_equals(&mut self) {
        let (draft, replay) = (&self.draft, &self.draft.replay);
        let is_equal = |(dentry, new): (&DentryId, &Option<NodeId>)| {
            let (old, new) = (replay[*dentry].node()?, (*new)?);
            let is_single = replay[old].links == 1
                && !draft.exists(old)
                && replay[new].names.is_empty()
                && draft.names(new).len() == 1;
            let (now, next) = (draft.present_bytes(old), draft.bytes(new).body(replay).ok()?);
            let is_same = || match replay[old].known_hash() {
                Some(hash) => replay.reader().hash(&next).ok() == Some(hash),
                None => self.are_equal(&now, &draft.bytes(new)),
            };
            let plain = |it: Attributes| (it.mode, it.owner, it.xattrs);
            let is_alike = is_single
                && replay[old].has_bytes()
                && replay[old].stat(replay[old].latest())?.size == next.size()
                && is_same()
                && replay.attributes(old, replay[old].latest()).map(plain)
                    == draft.attributes(new).map(plain);
            is_alike.then_some((*dentry, old))
        };
        for (dentry, old) in draft.bound.iter().filter_map(is_equal).collect::<Vec<_>>() {
            self.draft.bind(dentry, Some(old));
            self.draft.bytes.remove(&old);
            self.draft.attributes.remove(&old);
        }
    }

    fn add_new(&self, all: &mut Actions, node: NodeId, names: &[DentryId]) -> Result<()> {
        let (draft, known) = (&self.draft, &self.draft.replay[node]);
        let paths = names.iter().map(|name| self.path(*name)).collect::<Result<Vec<_>>>()?;
        let unseen = Attributes { mode: known.kind.as_raw_mode() | 0o755, ..Attributes::default() };
        let mut state = FileSide {
            attributes: draft.attributes(node).unwrap_or(unseen),
            body: draft.bytes(node).body(&draft.replay),
        };
        if self.keeps_time.contains(&node) && !known.is_dir() {
            let last =
                known.stat(known.latest()).map(|stat| stat.modified_ns).filter(|time| *time != 0);
            state.attributes.modified_ns = state.attributes.modified_ns.or(last);
        }
        let body = state.body.clone().map_err(|loss| Error::NotKept(loss).at(&paths[0]))?;
        let device = known.stat(known.latest()).and_then(|stat| stat.device);
        all.changes.extend(
            names
                .iter()
                .zip(&paths)
                .map(|(name, path)| self.change(*name, None, Some((path.clone(), &state)), true)),
        );
        all.actions
            .push(Action::Create(paths, NewFile { attributes: state.attributes, body, device }));
        Ok(())
    }

    fn add_existing(
        &self,
        all: &mut Actions,
        node: NodeId,
        Journey { leaves, arrives }: &Journey,
        is_tight: bool,
    ) -> Result<()> {
        let (draft, replay, known) = (&self.draft, &self.draft.replay, &self.draft.replay[node]);
        let Some(attributes) = replay.attributes(node, known.latest()) else {
            return Err(Error::Raced);
        };
        let (present, next) = (draft.present_bytes(node), draft.bytes(node));
        let is_rewritten =
            draft.exists(node) && known.has_bytes() && !self.are_equal(&present, &next);
        let now = FileSide { attributes, body: present.body(replay) };
        let mut next = FileSide {
            attributes: draft.attributes(node).unwrap_or_default(),
            body: next.body(replay),
        };
        next.attributes.modified_ns = next
            .attributes
            .modified_ns
            .filter(|time| is_rewritten || Some(*time) != now.attributes.modified_ns);
        let has_new_attributes = draft.exists(node)
            && next.attributes != Attributes { modified_ns: None, ..now.attributes.clone() };
        let old_path = |name: &DentryId| replay.path_at(*name, NOW);
        let existing = |path: PathBuf| Existing {
            path,
            attributes: now.attributes.clone(),
            hash: known.known_hash(),
            stamp: known.stat(known.latest()).map(|stat| stat.stamp()),
        };
        let staying: Vec<&DentryId> =
            known.names.iter().filter(|name| !leaves.contains(name)).collect();
        let main_path =
            staying.first().copied().or(leaves.first()).map(old_path).unwrap_or_default();
        if is_rewritten || has_new_attributes || is_tight {
            let body = is_rewritten
                .then(|| next.body.clone())
                .transpose()
                .map_err(|loss| Error::NotKept(loss).at(&main_path))?;
            let last = &next.attributes;
            let first = Attributes {
                mode: last.mode | if known.is_dir() { 0o700 } else { 0 },
                ..last.clone()
            };
            if first.mode != last.mode && draft.exists(node) {
                let path = draft.names(node).first().map(|name| self.path(*name)).transpose()?;
                all.actions.push(Action::Seal(path.unwrap_or_default(), last.clone()));
            }
            all.actions.push(Action::Update {
                file: existing(main_path.clone()),
                body,
                attributes: first,
            });
        }
        for name in staying.into_iter().filter(|_| is_rewritten || has_new_attributes) {
            all.changes.push(self.change(
                *name,
                Some((old_path(name), &now)),
                Some((self.path(*name)?, &next)),
                is_rewritten,
            ));
        }
        if node == ROOT && has_new_attributes {
            let side = |state: &FileSide| {
                Some(ChangeSide {
                    path: PathBuf::new(),
                    mode: state.attributes.mode,
                    body: state.body.clone(),
                })
            };
            all.changes.push(StepFileChange {
                before: side(&now),
                after: side(&next),
                path_now: None,
                is_rewritten,
                is_open: false,
                is_touched: true,
                group: None,
            });
        }
        for nth in 0..leaves.len().max(arrives.len()) {
            let (from, to) = (
                leaves.get(nth).map(old_path),
                arrives.get(nth).map(|name| self.path(*name)).transpose()?,
            );
            all.actions.push(match (from.clone(), to.clone()) {
                (Some(from), Some(to)) => Action::Move(existing(from), to),
                (None, Some(to)) => Action::Link(existing(main_path.clone()), to),
                (from, None) => Action::Remove(existing(from.unwrap_or_default())),
            });
            let (name, is_new) = (
                arrives.get(nth).or(leaves.get(nth)).copied(),
                is_rewritten || from.is_none() || to.is_none(),
            );
            all.changes.extend(name.map(|name| {
                self.change(name, from.map(|it| (it, &now)), to.map(|it| (it, &next)), is_new)
            }));
        }
        Ok(())
    }

    fn change(
        &self,
        name: DentryId,
        before: Option<(PathBuf, &FileSide)>,
        after: Option<(PathBuf, &FileSide)>,
        is_rewritten: bool,
    ) -> StepFileChange {
        let side = |(path, state): (PathBuf, &FileSide)| ChangeSide {
            path,
            mode: state.attributes.mode,
            body: state.body.clone(),
        };
        let group = self.groups.get(&name).cloned();
        StepFileChange {
            before: before.map(side),
            after: after.map(side),
            path_now: None,
            is_rewritten,
            is_open: false,
            is_touched: true,
            group,
        }
    }

    fn path(&self, name: DentryId) -> Result<PathBuf> {
        UndoDraft::path(&self.draft, name)
            .ok_or_else(|| self.conflict(self.draft.shown(name), Obstacle::Tangled, &[]))
    }
}
