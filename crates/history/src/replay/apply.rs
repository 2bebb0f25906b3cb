//! Playing records into the model.

use std::ffi::OsStr;
use std::path::Path;

use rustix::fs::FileType;

use super::{
    Dentry, DentryId, Modified, NodeId, Provenance, ROOT, Rebind, Replay, ReplayNode, time_of,
};
use crate::error::Result;
use crate::file::{FileStat, StoredPath};
use crate::record::{Content, Event, Position};
use crate::store::LoggedRecord;

impl Replay {
    /// Plays the records before `end`.
    pub(super) fn advance(&mut self, end: Position) -> Result<()> {
        if end > self.end {
            let store = self.store.clone();
            for entries in store.read(self.end..end)? {
                entries?.into_iter().for_each(|entry| self.play(entry));
            }
            self.end = end;
        }
        Ok(())
    }

    fn play(&mut self, LoggedRecord { position, record, .. }: LoggedRecord) {
        let cause = Provenance {
            time: time_of(position),
            step: record.step,
            rebuildable: record.rebuildable,
        };
        match record.event {
            Event::Step(step) => drop(self.steps.insert(step.id, *step)),
            Event::Gap(gap) => self.gaps.push((record.step, gap)),
            Event::Create { path, mode } => {
                self.create(&path, FileType::from_raw_mode(mode), cause)
            }
            Event::Link { path, file } => {
                let (dentry, node) = (self.vacant(&path), self.node_for(&file));
                self.see_node(node, &FileStat { links: file.links + 1, ..file });
                self.rebind(dentry, Some(node), None, cause);
            }
            Event::Remove { path, file, xattrs, content } => {
                let (dentry, id) = self.see(&path, &file);
                self.rebind(dentry, None, None, cause);
                self.empty(id);
                let node = self.node_mut(id);
                node.close(content, cause.time);
                node.current().xattrs = Some(xattrs);
                node.is_held |= content == Content::Held;
                node.links = if node.is_dir() { 0 } else { file.links.saturating_sub(1) };
                if node.links == 0 && !node.is_held {
                    self.by_inode.remove(&file.id.inode);
                }
            }
            Event::Move { from, to, file } => {
                let ((from, node), to) = (self.see(&from, &file), self.vacant(&to));
                self.rebind(from, None, Some(to), cause);
                self.rebind(to, Some(node), None, cause);
            }
            Event::Exchange(both) => {
                let [(one, first), (other, second)] =
                    both.map(|(path, file)| self.see(&path, &file));
                self.rebind(one, Some(second), Some(other), cause);
                self.rebind(other, Some(first), Some(one), cause);
            }
            Event::Write { path, file, offset, length, content } => {
                let node = self.see_file(path, &file);
                self.modify(node, cause, Modified::Bytes { offset, length, content });
            }
            Event::SetAttributes { path, file, xattrs, sets_time } => {
                let node = self.see_file(path, &file);
                self.node_mut(node).current().xattrs = Some(xattrs);
                self.modify(node, cause, Modified::Attributes { sets_time });
            }
            Event::Observe { path, file, content } => {
                let node = self.see_file(path, &file);
                self.node_mut(node).close(content, cause.time);
            }
            Event::Renumber(path) => {
                let dir = self.dir_above(&path);
                let dentry = self.child(dir, path.file_name().unwrap_or_default());
                if let Some(node) = dentry.and_then(|dentry| self[dentry].node()) {
                    let id = std::mem::take(&mut self.node_mut(node).id);
                    self.by_inode.remove(&id.inode);
                }
            }
            Event::Hash(file, hash) => {
                if let Some(node) = self.node_of(file.id) {
                    self.node_mut(node).held_hash = Some((file, hash));
                }
            }
            Event::Segment(_) | Event::Mark(_) | Event::Failed(_) | Event::Migrated => {}
        }
    }

    /// A directory that is made again is the same node, so that what lay in it has a place.
    fn create(&mut self, path: &Path, kind: FileType, cause: Provenance) {
        let dentry = self.vacant(path);
        let node = match self.removed_dir_at(dentry).filter(|_| kind.is_dir()) {
            Some(node) => {
                self.modify(node, cause, Modified::Attributes { sets_time: false });
                node
            }
            None => self
                .push_node(ReplayNode { is_complete: true, ..ReplayNode::new(kind, Some(cause)) }),
        };
        self.rebind(dentry, Some(node), None, cause);
    }

    fn removed_dir_at(&self, dentry: DentryId) -> Option<NodeId> {
        self[dentry].nodes().rfind(|node| self[*node].is_dir() && self[*node].names.is_empty())
    }

    fn modify(&mut self, node: NodeId, cause: Provenance, what: Modified) {
        self.node_mut(node).modify(cause, what);
        self.touched_by(cause).nodes.push(node);
        for name in self[node].names.clone() {
            self.unsettle(name);
        }
    }

    fn see_file(&mut self, path: Option<StoredPath>, file: &FileStat) -> NodeId {
        let node = match path {
            Some(path) if path.file_name().is_some() => return self.see(&path, file).1,
            Some(_) => ROOT,
            None => self.node_for(file),
        };
        self.see_node(node, file);
        node
    }

    pub(super) fn see(&mut self, path: &Path, file: &FileStat) -> (DentryId, NodeId) {
        let dir = self.dir_above(path);
        self.see_in(dir, path.file_name().unwrap_or_default(), file)
    }

    /// Makes the model agree that this file has this name.
    pub(super) fn see_in(
        &mut self,
        dir: NodeId,
        name: &OsStr,
        file: &FileStat,
    ) -> (DentryId, NodeId) {
        let is_it = |node: &NodeId| {
            let ReplayNode { kind, id, .. } = &self[*node];
            let is_unknown =
                file.id.inode == 0 || (id.inode == 0 && self.node_of(file.id).is_none());
            *kind == file.kind() && (kind.is_dir() || id.inode == file.id.inode || is_unknown)
        };
        let known = self.child(dir, name);
        let (dentry, node) = match known.zip(known.and_then(|it| self[it].node()).filter(is_it)) {
            Some(found) => found,
            None => {
                let remade =
                    known.and_then(|it| self.removed_dir_at(it)).filter(|_| file.kind().is_dir());
                let node = remade.unwrap_or_else(|| self.node_for(file));
                (self.find_bound(dir, name, node), node)
            }
        };
        self.see_node(node, file);
        (dentry, node)
    }

    pub(super) fn see_node(&mut self, id: NodeId, file: &FileStat) {
        let start = self.start;
        let node = self.node_mut(id);
        node.see(start, file);
        if file.id.inode != 0 {
            node.id = file.id;
            // A directory has one name, by which it is known.
            if !node.is_dir() {
                self.by_inode.insert(file.id.inode, id);
            }
        }
    }

    fn node_for(&mut self, file: &FileStat) -> NodeId {
        let known = self.node_of(file.id).filter(|node| self[*node].kind == file.kind());
        known.unwrap_or_else(|| self.push_node(ReplayNode::new(file.kind(), None)))
    }

    /// A name has been found to stand for a node, though no record said so.
    fn find_bound(&mut self, dir: NodeId, name: &OsStr, node: NodeId) -> DentryId {
        let is_new = self.child(dir, name).is_none();
        let dentry = self.dentry_in(dir, name);
        if is_new && !self[dir].is_complete && self[node].born.is_none() {
            self.dentries[dentry.0 as usize].first = Some(node);
            self.node_mut(node).names.push(dentry);
            self.node_mut(node).homes.insert(0, (0, dentry));
        } else {
            self.rebind_outside(dentry, Some(node));
        }
        dentry
    }

    fn dir_above(&mut self, path: &Path) -> NodeId {
        path.parent().into_iter().flatten().fold(ROOT, |dir, name| {
            let known = self.child(dir, name);
            let bound = known.and_then(|it| self[it].node()).filter(|node| self[*node].is_dir());
            bound.unwrap_or_else(|| {
                let remade = known.and_then(|it| self.removed_dir_at(it));
                let node = remade
                    .unwrap_or_else(|| self.push_node(ReplayNode::new(FileType::Directory, None)));
                self.find_bound(dir, name, node);
                node
            })
        })
    }

    /// Makes the model agree that nothing has this name.
    fn vacant(&mut self, path: &Path) -> DentryId {
        let dir = self.dir_above(path);
        let dentry = self.dentry_in(dir, path.file_name().unwrap_or_default());
        if self[dentry].node().is_some() {
            self.rebind_outside(dentry, None);
        }
        dentry
    }

    pub(super) fn dentry_in(&mut self, parent: NodeId, name: &OsStr) -> DentryId {
        self.child(parent, name).unwrap_or_else(|| {
            let dentry = DentryId(self.dentries.len() as u32);
            let rebinds = Vec::new();
            self.dentries.push(Dentry {
                parent,
                name: name.into(),
                first: None,
                rebinds,
                is_settled: true,
            });
            self.node_mut(parent).children.insert(name.into(), dentry);
            self.unsettle(dentry);
            dentry
        })
    }

    /// For a directory that is gone: so is all that lay in it.
    fn empty(&mut self, dir: NodeId) {
        let mut pending = vec![dir];
        while let Some(dir) = pending.pop() {
            self.node_mut(dir).is_complete = true;
            for child in self[dir].children.values().copied().collect::<Vec<_>>() {
                if let Some(node) = self[child].node() {
                    self.rebind(child, None, None, self.outside_cause(child));
                    pending.push(node);
                }
            }
        }
    }

    pub(super) fn rebind_outside(&mut self, dentry: DentryId, node: Option<NodeId>) {
        let (old, cause) = (self[dentry].node(), self.outside_cause(dentry));
        if let Some(new) = node
            .map(|it| self.node_mut(it))
            .filter(|it| it.homes.is_empty() && it.versions[0].stat.is_none())
        {
            new.born.get_or_insert(cause);
            new.current().is_open = false;
        }
        // What a directory holds when it comes from outside is not known.
        node.into_iter().for_each(|node| self.node_mut(node).is_complete = false);
        self.rebind(dentry, node, None, cause);
        old.into_iter().for_each(|old| self.empty(old));
    }

    fn outside_cause(&self, dentry: DentryId) -> Provenance {
        let Dentry { parent, rebinds, .. } = &self[dentry];
        let modified = self[dentry].node().and_then(|node| self[node].modifications.last());
        let causes =
            [rebinds.last().map(|it| it.cause), modified.map(|it| it.cause), self[*parent].born];
        Provenance::outside_after(
            causes.into_iter().flatten().map(|it| it.time).fold(self.start, Ord::max),
        )
    }

    fn rebind(
        &mut self,
        dentry: DentryId,
        node: Option<NodeId>,
        moved_to: Option<DentryId>,
        cause: Provenance,
    ) {
        if let Some(old) = self[dentry].node().map(|old| self.node_mut(old))
            && let Some(place) = old.names.iter().rposition(|name| *name == dentry)
        {
            old.names.swap_remove(place);
        }
        if let Some(new) = node.map(|new| self.node_mut(new)) {
            let since = new.homes.last().map_or(0, |(since, _)| *since).max(cause.time);
            new.names.push(dentry);
            new.homes.push((since, dentry));
        }
        self.dentries[dentry.0 as usize].rebinds.push(Rebind { cause, node, moved_to });
        self.touched_by(cause).dentries.push(dentry);
        self.unsettle(dentry);
    }

    fn unsettle(&mut self, dentry: DentryId) {
        if std::mem::take(&mut self.dentries[dentry.0 as usize].is_settled) {
            self.unsettled.insert(dentry);
        }
    }
}
