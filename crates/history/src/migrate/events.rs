//! Version 1 kept each step's net effect: each file's state before and after. This turns that into
//! changes that are made one after another.

use std::cmp::Reverse;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::file::{FileStat, StoredPath, Xattrs};
use crate::record::{Content, Event, GapCause, Loss, Step};
use lensfs_tree::STAGING_PREFIX;

#[derive(Default)]
pub struct OldStep {
    pub label: Step,
    /// The changes within a group took place at once.
    pub groups: Vec<Vec<OldChange>>,
    /// It has also changed rebuildable files, which version 1 did not record.
    pub has_unkept: bool,
}

/// At least one side is there.
pub struct OldChange {
    pub before: Option<OldFile>,
    pub after: Option<OldFile>,
    /// It is the same file afterwards, and no other in its place.
    pub is_in_place: bool,
    /// A later group says how the file ended.
    pub is_open: bool,
}

#[derive(Clone)]
pub struct OldFile {
    pub path: StoredPath,
    pub stat: FileStat,
    pub xattrs: Xattrs,
    /// `None` if version 1 took them to live on in the file.
    pub bytes: Option<Content>,
}

impl OldFile {
    pub fn directory(path: &Path, mode: u32) -> OldFile {
        let stat = FileStat::with_mode(mode);
        OldFile { path: path.into(), stat, xattrs: Vec::new(), bytes: None }
    }

    fn observed(&self, path: &StoredPath) -> Event {
        let copy = self.bytes.filter(|bytes| matches!(bytes, Content::Copied(_)));
        let content = copy.unwrap_or(Content::Unneeded);
        Event::Observe { path: Some(path.clone()), file: self.stat, content }
    }

    fn removed(&self) -> Event {
        let content = match self.stat.has_bytes() && self.stat.size > 0 {
            true => self.bytes.unwrap_or(Content::Lost(Loss::Unreadable)),
            false => Content::Unneeded,
        };
        let (path, xattrs) = (self.path.clone(), self.xattrs.clone());
        Event::Remove { path, file: self.stat, xattrs, content }
    }

    /// A change of mode is logged as a write of nothing, since its extended attributes are unknown.
    fn written(&self) -> Event {
        let (length, content) =
            self.bytes.map_or((0, Content::Unneeded), |it| (self.stat.size, it));
        Event::Write { path: Some(self.path.clone()), file: self.stat, offset: 0, length, content }
    }
}

impl OldChange {
    pub fn new(before: Option<OldFile>, after: Option<OldFile>) -> OldChange {
        OldChange { before, after, is_in_place: false, is_open: false }
    }

    fn both(&self) -> Option<(&OldFile, &OldFile)> {
        self.before.as_ref().zip(self.after.as_ref())
    }

    fn created(&self, path: &StoredPath) -> impl Iterator<Item = Event> {
        self.after.iter().flat_map(|new| {
            let create = Event::Create { path: path.clone(), mode: new.stat.mode };
            [create].into_iter().chain((!self.is_open).then(|| new.observed(path)))
        })
    }
}

impl OldStep {
    pub fn events(self) -> Vec<Event> {
        let mut events = vec![Event::Step(self.label.into())];
        events.extend(self.has_unkept.then(|| Event::gap(GapCause::Dropped)));
        for group in &self.groups {
            add_rewrites(group, &mut events);
            add_moves(group, &mut events);
        }
        events
    }
}

/// What happened to files that stay, at their old paths.
fn add_rewrites(group: &[OldChange], events: &mut Vec<Event>) {
    let (mut written, mut endings) = (FxHashSet::default(), Vec::new());
    let in_place = || group.iter().filter(|it| it.is_in_place).filter_map(OldChange::both);
    // Each name of a file has an item of its own, and all are seen before the file changes.
    let shared = in_place().filter(|(old, _)| old.stat.links > 1);
    events.extend(shared.map(|(old, _)| old.observed(&old.path)));
    for (change, (old, new)) in group.iter().filter_map(|it| Some((it, it.both()?))) {
        if !change.is_in_place
            && old.stat.links == 1
            && old.bytes.is_some()
            && old.stat.kind() == new.stat.kind()
        {
            events.extend([
                old.written(),
                Event::Renumber(old.path.clone()),
                new.observed(&old.path),
            ]);
            continue;
        } else if !change.is_in_place {
            events.push(old.removed());
            events.extend(change.created(&old.path));
            continue;
        }
        let is_changed = old.stat.mode != new.stat.mode
            || !old.stat.has_bytes_of(&new.stat)
            || (new.bytes.is_some() && new.bytes != old.bytes);
        let is_first_name = old.stat.id.inode == 0 || written.insert(old.stat.id.inode);
        if is_first_name && (is_changed || (change.is_open && old.path == new.path)) {
            events.push(old.written());
        }
        endings.extend((!change.is_open).then(|| new.observed(&old.path)));
    }
    events.extend(endings);
}

/// All leave their old paths, innermost first, and then all take their new ones.
fn add_moves(group: &[OldChange], events: &mut Vec<Event>) {
    let is_gone = |change: &&OldChange| change.both().is_none_or(|(old, new)| old.path != new.path);
    let gone: FxHashSet<&Path> =
        group.iter().filter(is_gone).flat_map(|it| &it.before).map(|old| &*old.path).collect();
    let leaves = |old: &OldFile| old.path.ancestors().any(|above| gone.contains(above));
    let mut moving: Vec<(StoredPath, &OldChange)> = (group.iter().enumerate())
        .filter(|(_, change)| change.before.as_ref().is_none_or(leaves))
        .map(|(index, change)| (StoredPath(format!("{STAGING_PREFIX}1-{index}").into()), change))
        .collect();
    moving.sort_by_key(|(_, it)| Reverse(it.before.as_ref().map(|old| &old.path)));
    for (between, change) in &moving {
        events.extend(change.before.as_ref().map(|old| match &change.after {
            Some(new) => {
                Event::Move { from: old.path.clone(), to: between.clone(), file: new.stat }
            }
            None => old.removed(),
        }));
    }
    moving.sort_by_key(|(_, it)| it.after.as_ref().map(|new| &new.path));
    for (from, change) in moving {
        match (&change.before, &change.after) {
            (Some(_), Some(new)) => {
                events.push(Event::Move { from, to: new.path.clone(), file: new.stat })
            }
            (None, Some(new)) if new.stat.links > 1 => {
                events.push(Event::Link { path: new.path.clone(), file: new.stat })
            }
            (None, Some(new)) => events.extend(change.created(&new.path)),
            (_, None) => {}
        }
    }
}
