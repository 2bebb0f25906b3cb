//! A step in brief: its rows, what it did in git, what it lost, and whether it is listed at all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lensfs_git::refs::RefKey;
use lensfs_text::scan::show_path;
use minicbor::{Decode, Encode};
use rustc_hash::FxHashSet;

use crate::file::StoredPath;
use crate::git::{self, Role};
use crate::record::{Loss, Step};
use crate::replay::{NodeId, Selection};
use crate::review::{FileGroup, Review, StepFileChange};
use crate::store::KeptFile;

/// A group of more files than this is one row.
const MOST_UNFOLDED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum FileStatus {
    #[n(0)]
    Changed,
    #[n(1)]
    Created,
    #[n(2)]
    Removed,
    #[n(3)]
    Moved,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct FileRow {
    #[n(0)]
    pub path: StoredPath,
    #[n(1)]
    pub status: FileStatus,
    #[n(2)]
    pub from: Option<StoredPath>,
    #[n(3)]
    pub is_dir: bool,
    /// How many changes below the directory it stands for.
    #[n(4)]
    pub folds: u32,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct RefRow {
    /// The git directory.
    #[n(0)]
    pub repository: StoredPath,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub before: Option<String>,
    #[n(3)]
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Class {
    #[default]
    Listed,
    /// It has changed nothing that counts.
    Nothing,
    FillsCaches,
    /// It has made or removed only a sandbox's empty mount points.
    HoldsPlaces,
}

#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Summary {
    #[n(0)]
    pub rows: Vec<FileRow>,
    #[n(1)]
    pub refs: Vec<RefRow>,
    /// What else it has changed in git, in words.
    #[n(2)]
    pub git_parts: Vec<String>,
    #[n(3)]
    pub losses: Vec<(StoredPath, Loss)>,
    /// The files of the store that hold what it destroyed, and whether that is rebuildable.
    #[n(4)]
    pub needs: Vec<(StoredPath, KeptFile, bool)>,
}

impl FileStatus {
    pub const ALL: [FileStatus; 4] =
        [FileStatus::Changed, FileStatus::Created, FileStatus::Removed, FileStatus::Moved];

    pub fn word(self) -> &'static str {
        ["changed", "created", "removed", "moved"][self as usize]
    }
}

impl FileRow {
    pub fn of(change: &StepFileChange) -> FileRow {
        let from = change.before.as_ref().map(|old| &old.path).filter(|old| *old != change.path());
        let status = match (&change.before, &change.after) {
            (None, _) => FileStatus::Created,
            (_, None) => FileStatus::Removed,
            _ if from.is_some() => FileStatus::Moved,
            _ => FileStatus::Changed,
        };
        FileRow {
            path: change.path().into(),
            status,
            from: from.map(Into::into),
            is_dir: change.is_dir(),
            folds: 0,
        }
    }

    /// With `/` after a directory, and where it came from.
    pub fn name(&self) -> String {
        let name = |path: &StoredPath| match show_path(path) {
            root if root.is_empty() => "./".into(),
            shown => shown + if self.is_dir { "/" } else { "" },
        };
        self.from.iter().chain([&self.path]).map(name).collect::<Vec<_>>().join(" to ")
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.from.iter().chain([&self.path]).map(|path| &**path)
    }
}

/// Takes out the changes that are shown as one row for their directory, and gives those rows. A
/// directory that is made or removed is not listed if something in it is.
pub fn fold(changes: &mut Vec<StepFileChange>) -> Vec<FileRow> {
    group_tops(changes);
    // A directory that gives way to one with another mode has changed.
    changes.dedup_by(|new, old| {
        let is_changed = matches!((&old.before, &old.after, &new.before, &new.after), (Some(one), None, None, Some(other))
            if one.path == other.path && one.mode != other.mode && old.is_dir() && new.is_dir());
        if is_changed {
            old.after = new.after.take();
        }
        is_changed
    });
    let mut groups: BTreeMap<PathBuf, (u32, Option<FileStatus>, bool)> = BTreeMap::new();
    for change in changes.iter() {
        let Some((top, must_fold)) = top_of(change) else { continue };
        let (count, status, is_folded) = groups.entry(top.into()).or_default();
        *count += 1;
        *is_folded |= must_fold || *count as usize > MOST_UNFOLDED;
        *status = status.or((change.path() == top).then(|| FileRow::of(change).status));
    }
    groups.retain(|_, (.., is_folded)| *is_folded);
    changes.retain(|change| {
        let group = groups
            .get_mut(change.path())
            .filter(|_| change.is_dir() && change.sides().count() == 1);
        let is_top =
            group.map(|(_, status, _)| *status = Some(FileRow::of(change).status)).is_some();
        !is_top && top_of(change).is_none_or(|(top, _)| !groups.contains_key(top))
    });
    let row = |(path, (folds, status, _)): (PathBuf, (u32, Option<FileStatus>, _))| {
        let status = status.filter(|it| *it != FileStatus::Moved).unwrap_or(FileStatus::Changed);
        FileRow { path: StoredPath(path), status, from: None, is_dir: true, folds }
    };
    let rows: Vec<FileRow> = groups.into_iter().map(row).collect();
    let paths = changes
        .iter()
        .flat_map(StepFileChange::sides)
        .map(|side| &*side.path)
        .chain(rows.iter().map(|row| &*row.path));
    let parents: FxHashSet<PathBuf> = paths.filter_map(Path::parent).map(Path::to_owned).collect();
    changes.retain(|change| {
        !(change.is_dir() && change.sides().count() == 1 && parents.contains(change.path()))
    });
    rows
}

/// The directory that a change may be folded into, and whether it always is.
fn top_of(change: &StepFileChange) -> Option<(&Path, bool)> {
    match change.group.as_ref()? {
        FileGroup::Git { path, role, stays, .. } => Some((path, *role != Role::State || !stays)),
        FileGroup::Rebuildable { top, .. } => Some((top, false)),
    }
}

/// A cache's directory and its tag are made before they can be known as such.
fn group_tops(changes: &mut [StepFileChange]) {
    let top = |change: &StepFileChange| match &change.group {
        Some(group @ FileGroup::Rebuildable { top, .. }) => Some((top.clone(), group.clone())),
        _ => None,
    };
    let mut tops: BTreeMap<PathBuf, FileGroup> = changes.iter().filter_map(top).collect();
    let made: FxHashSet<&Path> =
        changes.iter().filter(|it| it.before.is_none()).map(StepFileChange::path).collect();
    tops.retain(|top, _| made.contains(&**top));
    for change in changes
        .iter_mut()
        .filter(|it| it.group.is_none() && it.before.is_none() && !tops.is_empty())
    {
        change.group = change.path().ancestors().find_map(|dir| tops.get(dir)).cloned();
    }
}

impl Review {
    /// `places` are the paths that sandboxes have lately made to mount on.
    pub(crate) fn summary(&mut self, step: &Step, places: &FxHashSet<PathBuf>) -> (Summary, Class) {
        // What counts as kept is what an undo of this step alone would find.
        self.replay.horizon = self.replay.start_of(step.id);
        let mut changes = self.all_changes(&Selection::from_iter([step.id]));
        let is_rewriting = changes.iter().any(|change| change.group.is_none() && !change.is_dir());
        let reader = &mut self.replay.reader();
        changes.retain(|change| !change.is_nothing(reader));
        // A sandbox holds the places of git's locks too.
        let is_lock =
            |it: &StepFileChange| matches!(it.group, Some(FileGroup::Git { role: Role::Lock, .. }));
        changes.retain(|change| !(step.is_sandbox && is_lock(change)));
        let mut summary = Summary::default();
        self.add_git(step, &mut changes, &mut summary);
        group_tops(&mut changes);
        changes.iter().for_each(|change| summary.note_destroyed(change));
        let is_in_git = !summary.refs.is_empty() || !summary.git_parts.is_empty();
        let is_place = |change: &StepFileChange| {
            let is_empty = change.sides().all(|side| {
                side.body.as_ref().map_or(change.before.is_none(), |body| body.size() == 0)
            });
            let is_known =
                step.is_sandbox || (change.after.is_none() && places.contains(change.path()));
            change.sides().count() == 1 && is_empty && is_known
        };
        let has_gap = self.replay.gaps.iter().any(|(id, _)| *id == step.id);
        let class = match () {
            () if step.command.is_none() || is_in_git || has_gap => Class::Listed,
            () if changes.is_empty() => {
                if is_rewriting {
                    Class::Listed
                } else {
                    Class::Nothing
                }
            }
            () if changes.iter().all(is_place) => Class::HoldsPlaces,
            () if only_fills_caches(step, &changes) => Class::FillsCaches,
            () => Class::Listed,
        };
        let shows_files = !is_in_git || step.command.is_none();
        changes.retain(|change| !matches!(change.group, Some(FileGroup::Git { stays: true, role, .. }) if role != Role::State || !shows_files));
        let folded = if class == Class::HoldsPlaces { Vec::new() } else { fold(&mut changes) };
        summary.rows = changes.iter().map(FileRow::of).chain(folded).collect();
        summary.rows.sort_by(|one, other| one.path.cmp(&other.path));
        summary.rows.dedup();
        (summary, class)
    }

    /// Drops the changes in git directories that mean nothing.
    fn add_git(&self, step: &Step, changes: &mut Vec<StepFileChange>, summary: &mut Summary) {
        let (replay, selection) = (&self.replay, &Selection::from_iter([step.id]));
        let mut repositories: BTreeMap<NodeId, (PathBuf, Vec<Role>)> = BTreeMap::new();
        changes.retain(|change| {
            let Some(FileGroup::Git { dir, path, role, stays }) = &change.group else {
                return true;
            };
            let grows = || {
                matches!((&change.before, &change.after), (Some(old), Some(new))
                if matches!((&old.body, &new.body), (Ok(old), Ok(new)) if old.size() < new.size()))
            };
            let counts = match role {
                _ if change.is_dir() && change.sides().count() == 1 => false,
                Role::Object => change.before.is_some() && change.is_rewritten,
                Role::Log => change.before.is_some() && change.is_rewritten && !grows(),
                Role::Hint => false,
                Role::Lock => change.after.is_none(),
                Role::Ref | Role::Index | Role::State => true,
            };
            let (_, roles) = repositories.entry(*dir).or_insert_with(|| (path.clone(), Vec::new()));
            roles.extend((counts && *stays && !roles.contains(role)).then_some(*role));
            roles.extend((!stays && !roles.contains(&Role::Ref)).then_some(Role::Ref));
            !stays || (counts && !matches!(role, Role::Ref | Role::Index))
        });
        for (dir, (path, roles)) in repositories {
            let spans = |role| {
                git::spans(replay, dir, role, selection).into_iter().filter(|it| it.is_selected)
            };
            let mut parts = Vec::new();
            for role in roles {
                match role {
                    Role::Ref => {
                        for span in spans(role) {
                            let Ok([before, after]) =
                                git::read_refs(replay, dir, Some((&span, selection)))
                            else {
                                parts.push("refs");
                                continue;
                            };
                            for change in before.changes_to(&after) {
                                match change.key {
                                    RefKey::Log(..) => {
                                        parts.extend(change.before.map(|_| "reflog"))
                                    }
                                    RefKey::Ref(name)
                                        if name == "ORIG_HEAD" || name == "AUTO_MERGE" => {}
                                    RefKey::Ref(name) => summary.refs.push(RefRow {
                                        repository: (&path).into(),
                                        name: lensfs_text::scan::show_line(&name),
                                        before: change.before.map(|value| value.to_string()),
                                        after: change.after.map(|value| value.to_string()),
                                    }),
                                }
                            }
                        }
                    }
                    Role::Index => {
                        let is_same = |span: git::Span| {
                            git::read_index(replay, dir, Some((&span, selection)))
                                .is_ok_and(|[before, after]| before.same_entries(&after))
                        };
                        parts.extend((!spans(role).all(is_same)).then_some("index"));
                    }
                    Role::Object => parts.push("objects removed"),
                    Role::Log => parts.push("reflog"),
                    Role::Lock => parts.push("a lock removed"),
                    Role::State | Role::Hint => {}
                }
            }
            summary.git_parts.extend(parts.into_iter().map(String::from));
        }
        summary.git_parts.sort();
        summary.git_parts.dedup();
    }
}

impl Summary {
    fn note_destroyed(&mut self, change: &StepFileChange) {
        let Some(old) = change.before.as_ref().filter(|_| change.is_rewritten) else { return };
        let (path, is_rebuildable): (StoredPath, _) = match &change.group {
            Some(FileGroup::Rebuildable { top, .. }) => (top.into(), true),
            Some(FileGroup::Git { role: Role::Hint | Role::Lock, .. }) => return,
            Some(FileGroup::Git { path, .. }) => (path.into(), false),
            None => ((&old.path).into(), false),
        };
        match &old.body {
            Ok(body) => body
                .units()
                .for_each(|unit| push_new(&mut self.needs, (path.clone(), unit, is_rebuildable))),
            Err(_) if is_rebuildable => push_new(&mut self.losses, (path, Loss::Rebuildable)),
            Err(loss) => push_new(&mut self.losses, (path, *loss)),
        }
    }
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if list.last() != Some(&item) {
        list.push(item);
    }
}

/// As a build or a test run does. What a command names, or a shell writes itself, was asked for.
fn only_fills_caches(step: &Step, changes: &[StepFileChange]) -> bool {
    let line = step.command.as_deref().unwrap_or_default();
    let words: FxHashSet<&str> = line.split([' ', '\'', '"', '/', '=']).skip(1).collect();
    let is_named =
        |path: &Path| path.file_name().is_some_and(|name| words.contains(&*name.to_string_lossy()));
    let is_unasked = |change: &StepFileChange| match &change.group {
        Some(FileGroup::Rebuildable { top, is_cache: true }) => {
            !is_named(top) && (change.before.is_none() || !is_named(change.path()))
        }
        _ => false,
    };
    step.parent != step.process
        && changes.iter().all(is_unasked)
        && changes.iter().any(|change| change.after.is_some() && change.is_rewritten)
}
