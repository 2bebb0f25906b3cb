//! Giving names back to the files that had them.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::Bytes;
use super::planner::{ConflictPolicy, SkippedPart, UndoPlanner};
use super::refusal::Obstacle;
use super::trail::Trail;
use crate::StepId;
use crate::error::Result;
use crate::replay::{DentryId, Item, NOW, NodeId};
use crate::review::FileGroup;

/// An item that the undo takes back.
struct Chosen<'i> {
    item: &'i Item,
    care: ConflictPolicy,
    /// Where its old file is to go, if it is to go anywhere.
    place: Option<DentryId>,
}

impl UndoPlanner<'_> {
    /// First every file is taken from the name that it came to, and then each is put where it was.
    pub(super) fn undo_items(&mut self, items: &[Item]) -> Result<()> {
        let mut chosen = self.choose(items);
        let wanted: FxHashSet<NodeId> =
            chosen.iter().filter_map(|it| it.place.and(it.item.before)).collect();
        let came: FxHashSet<NodeId> = items.iter().filter_map(|item| item.after).collect();
        let (mut stuck, mut removals) = (FxHashSet::default(), Vec::new());
        for Chosen { item, care, place } in &mut chosen {
            let Some(new) = item.after else { continue };
            let is_moved = wanted.contains(&new);
            let trail = Trail::follow(
                &self.draft.replay,
                self.selection,
                (item.dentry, new),
                item.last.time,
            );
            let node = self.alias(trail.node);
            let name = match self.draft.names(node) {
                _ if trail.removed_by.is_some() => None,
                names if names.contains(&trail.dentry) => Some(trail.dentry),
                [only] => Some(*only),
                _ => None,
            };
            let is_file = !self.draft.replay[new].is_dir();
            let is_replaced = |old: &NodeId| {
                place.is_some()
                    && !is_moved
                    && is_file
                    && !came.contains(old)
                    && !self.draft.replay[*old].is_dir()
            };
            let replaced = item.before.filter(is_replaced);
            let obstacle = match name {
                None if is_moved || replaced.is_some() => {
                    Some((Obstacle::Removed, Vec::from_iter(trail.removed_by)))
                }
                Some(_) if is_moved && !trail.moved_by.is_empty() => {
                    Some((Obstacle::Moved, trail.moved_by.clone()))
                }
                _ => None,
            };
            if let Some((obstacle, steps)) = obstacle
                && !self.overrides(care, trail.dentry, obstacle, &steps)?
            {
                stuck.extend(is_moved.then_some(new));
                *place = None;
                continue;
            }
            let Some(name) = name else { continue };
            let left = (new, self.draft.replay.version_left(new, item.last.time, self.selection));
            let is_as_left = node == new && self.draft.replay[new].version_at(NOW) == left.1;
            match replaced {
                Some(old) if !is_as_left && !self.is_as_left(&trail, left) => {
                    if self.merge(&trail, [(old, self.draft.replay[old].latest()), left], care)? {
                        self.aliases.extend(
                            (self.alias(old) != node && !self.draft.exists(old))
                                .then_some((old, node)),
                        );
                    }
                    *place = None;
                    continue;
                }
                Some(_) => *place = Some(name),
                None if is_moved => self.aliases.extend((node != new).then_some((new, node))),
                None if *care == ConflictPolicy::Object && item.before.is_none() => continue,
                None if !is_as_left && is_file => removals.push((trail, left, name, care.clone())),
                None => {}
            }
            self.draft.bind(name, None);
        }
        // Only the last name of a file takes later changes with it.
        for (trail, left, name, care) in removals {
            let node = self.alias(trail.node);
            if !self.draft.exists(node) && !self.has_bytes_left(&trail, left) {
                let steps: Vec<StepId> = trail
                    .rewrites(&self.draft.replay, self.selection)
                    .iter()
                    .map(|(step, ..)| *step)
                    .collect();
                if !self.overrides(&care, name, Obstacle::Rewritten, &steps)? {
                    self.draft.bind(name, Some(node));
                }
            }
        }
        for Chosen { item, care, place } in chosen {
            if let Some((old, place)) = item.before.filter(|old| !stuck.contains(old)).zip(place) {
                self.put(item, old, place, &care)?;
            }
        }
        Ok(())
    }

    /// Those that the globs admit, with the other ends of their moves, and less what cannot come back.
    fn choose<'i>(&mut self, items: &'i [Item]) -> Vec<Chosen<'i>> {
        let replay = &self.draft.replay;
        let is_admitted = |item: &Item| {
            let is_dir =
                [item.before, item.after].into_iter().flatten().all(|node| replay[node].is_dir());
            self.options.admits.is_none()
                || self.admits(&replay.path_at(item.dentry, item.start), is_dir)
        };
        let admitted: Vec<bool> = items.iter().map(is_admitted).collect();
        let mut ends: FxHashMap<NodeId, [Vec<usize>; 2]> = FxHashMap::default();
        for (index, item) in items.iter().enumerate() {
            for (side, node) in [item.before, item.after].into_iter().enumerate() {
                node.into_iter().for_each(|node| ends.entry(node).or_default()[side].push(index));
            }
        }
        ends.retain(|_, [from, to]| !from.is_empty() && !to.is_empty());
        let (mut included, mut pending) =
            (admitted.clone(), (0..items.len()).filter(|it| admitted[*it]).collect::<Vec<_>>());
        while let Some(index) = pending.pop() {
            let nodes = [items[index].before, items[index].after].into_iter().flatten();
            let others = nodes.filter_map(|node| ends.get(&node)).flatten().flatten();
            pending.extend(others.filter(|other| !std::mem::replace(&mut included[**other], true)));
        }
        let mut chosen = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let care = self.care_at(item.dentry, item.last);
            let is_dir = [item.before, item.after]
                .into_iter()
                .flatten()
                .all(|node| self.draft.replay[node].is_dir());
            let is_moved = |node: Option<NodeId>| node.is_some_and(|node| ends.contains_key(&node));
            if care == ConflictPolicy::Skipped
                && !is_dir
                && !is_moved(item.before)
                && !is_moved(item.after)
            {
                continue;
            }
            let gone = item
                .before
                .map(|old| self.alias(old))
                .filter(|old| self.draft.replay[*old].names.is_empty());
            let loss = gone
                .filter(|_| !is_moved(item.before))
                .and_then(|old| self.loss_of(&self.draft.bytes(old)));
            match loss {
                _ if !included[index] => self.is_partial |= loss.is_none() && !is_dir,
                None => chosen.push(Chosen { item, care, place: Some(item.dentry) }),
                Some(loss) => {
                    if admitted[index] {
                        self.note_loss(item.dentry, item.start, loss);
                    }
                    chosen.extend(is_moved(item.after).then_some(Chosen {
                        item,
                        care,
                        place: None,
                    }));
                }
            }
        }
        chosen
    }

    fn has_bytes_left(&self, trail: &Trail, (new, version): (NodeId, usize)) -> bool {
        let (replay, now) = (&self.draft.replay, self.draft.bytes(self.alias(trail.node)));
        trail.rewrites(replay, self.selection).is_empty()
            || self.are_equal(&now, &Bytes::of(replay, new, version))
    }

    /// Whether no later change that stays would be lost with the file.
    fn is_as_left(&self, trail: &Trail, (new, version): (NodeId, usize)) -> bool {
        let plain = |it: crate::Attributes| (it.mode, it.owner, it.xattrs);
        let has_attributes = || {
            self.draft.attributes(self.alias(trail.node)).map(plain)
                == self.draft.replay.attributes(new, version).map(plain)
        };
        trail.steps(&self.draft.replay, self.selection).is_empty()
            || (self.has_bytes_left(trail, (new, version)) && has_attributes())
    }

    fn put(
        &mut self,
        item: &Item,
        old: NodeId,
        place: DentryId,
        care: &ConflictPolicy,
    ) -> Result<()> {
        let (node, replay) = (self.alias(old), &self.draft.replay);
        // A later step has brought the directory back, and has perhaps moved it.
        if replay[node].is_dir() && self.draft.exists(node) {
            return Ok(());
        }
        if let Some(other) = self.draft.node(place) {
            let is_alike = |this: &Self| {
                let mode = |node| this.draft.attributes(node).map(|it| it.mode);
                !replay[other].is_dir()
                    && mode(other) == mode(node)
                    && this.are_equal(&this.draft.bytes(other), &this.draft.bytes(node))
            };
            if other == node || (replay[node].names.is_empty() && is_alike(self)) {
                self.aliases.extend((other != node).then_some((node, other)));
                return Ok(());
            }
            let steps: Vec<StepId> = replay[place]
                .rebinds
                .iter()
                .map(|it| it.cause.step)
                .filter(|it| !self.selection.contains(it))
                .collect();
            // What lies in the other directory moves into this one afterwards.
            let are_dirs =
                replay[other].is_dir() && replay[node].is_dir() && replay[other].born.is_some();
            if !are_dirs && !self.overrides(care, place, Obstacle::Taken, &steps)? {
                // A file that was on its way here stays where it was.
                let last = self
                    .draft
                    .last_names
                    .get(&node)
                    .copied()
                    .filter(|it| self.draft.node(*it).is_none() && !self.draft.exists(node));
                last.into_iter().for_each(|name| self.draft.bind(name, Some(node)));
                return Ok(());
            }
        }
        let replay = &self.draft.replay;
        // A source that comes back in another's place must look new to a build.
        let is_untouched =
            replay[item.dentry].nodes().count() == 1 && !self.draft.bytes.contains_key(&node);
        if is_untouched || self.groups.contains_key(&item.dentry) {
            self.keeps_time.insert(node);
        }
        self.draft.bind(place, Some(node));
        Ok(())
    }

    /// Whatever lies in a directory that is gone from the draft needs that directory after all.
    pub(super) fn house_orphans(&mut self) -> Result<()> {
        let replay = &self.draft.replay;
        let parents = self
            .draft
            .bound
            .iter()
            .filter(|(_, node)| node.is_some())
            .map(|(dentry, _)| replay[*dentry].parent);
        let taken = self.draft.last_names.keys().copied().filter(|node| replay[*node].is_dir());
        let mut pending: BTreeSet<NodeId> = parents.chain(taken).collect();
        while let Some(dir) = pending.pop_last() {
            if self.draft.exists(dir) {
                continue;
            }
            let mut children = self.draft.replay.look_into(dir);
            children.retain(|child| self.draft.node(*child).is_some());
            let home =
                self.draft.last_names.get(&dir).copied().or(self.draft.replay[dir].home_at(NOW));
            let Some(home) = home.filter(|_| !children.is_empty()) else { continue };
            match self.draft.node(home) {
                None => {
                    let is_own = |child: &DentryId| {
                        !self.draft.bound.contains_key(child) && !self.is_explained(*child)
                    };
                    if children.iter().any(is_own)
                        && !matches!(
                            self.groups.get(&home),
                            Some(FileGroup::Git { stays: true, .. })
                        )
                    {
                        self.notes.insert(SkippedPart::KeptDirectory(self.draft.shown(home)));
                    }
                    self.draft.bind(home, Some(dir));
                    pending.insert(self.draft.replay[home].parent);
                }
                Some(other) => children
                    .into_iter()
                    .try_for_each(|child| self.rehouse(child, other, home, &mut pending))?,
            }
        }
        Ok(())
    }

    /// Whether the user has asked for a name to stay, or is told of it otherwise.
    fn is_explained(&self, child: DentryId) -> bool {
        let is_selected = self.draft.replay[child]
            .rebinds
            .last()
            .is_some_and(|it| self.selection.contains(&it.cause.step));
        is_selected && self.options.admits.is_none()
    }

    /// `other` has taken the name of the directory in which `child` lies.
    fn rehouse(
        &mut self,
        child: DentryId,
        other: NodeId,
        home: DentryId,
        pending: &mut BTreeSet<NodeId>,
    ) -> Result<()> {
        let (Some(node), name) = (self.draft.node(child), self.draft.replay[child].name.clone())
        else {
            return Ok(());
        };
        let place =
            self.draft.replay[other].is_dir().then(|| self.draft.replay.look_up(other, &name));
        let replay = &self.draft.replay;
        let occupant = place.and_then(|place| self.draft.node(place));
        let are_dirs = occupant.is_some_and(|it| replay[it].is_dir() && replay[node].is_dir());
        let is_restored = self.draft.bound.contains_key(&child);
        if !are_dirs && (place.is_none() || occupant.is_some()) {
            let causes = [child, home]
                .into_iter()
                .chain(place)
                .flat_map(|it| &replay[it].rebinds)
                .map(|it| it.cause);
            let later: Vec<_> =
                causes.filter(|cause| !self.selection.contains(&cause.step)).collect();
            let steps: Vec<StepId> = later.iter().map(|cause| cause.step).collect();
            let is_cache = replay[child]
                .rebinds
                .last()
                .is_some_and(|it| it.cause.rebuildable.is_some_and(|it| it.is_cache));
            if !self.options.force && !is_cache {
                return Err(self.conflict(
                    self.draft.shown(place.unwrap_or(home)),
                    Obstacle::Taken,
                    &steps,
                ));
            }
            // What the undo brings back wins over what has come since.
            match place {
                None if is_restored && !is_cache => {
                    self.draft.bind(home, Some(self.draft.replay[child].parent));
                    pending.insert(self.draft.replay[home].parent);
                }
                Some(place) if is_restored => {
                    self.drop_all(place);
                    self.draft.bind(child, None);
                    self.draft.bind(place, Some(node));
                }
                _ if self.draft.exists(self.draft.replay[child].parent) => {}
                _ => self.drop_all(child),
            }
            return Ok(());
        }
        self.draft.bind(child, None);
        match place {
            Some(place) if are_dirs => {
                self.draft.last_names.insert(node, place);
                pending.insert(node);
            }
            place => place.into_iter().for_each(|place| self.draft.bind(place, Some(node))),
        }
        Ok(())
    }

    /// Removes a name, and all below it.
    fn drop_all(&mut self, dentry: DentryId) {
        let mut pending = vec![dentry];
        while let Some(dentry) = pending.pop() {
            let Some(node) = self.draft.node(dentry) else { continue };
            if self.draft.replay[node].is_dir() {
                pending.extend(self.draft.replay.look_into(node));
            }
            self.draft.bind(dentry, None);
        }
    }
}
