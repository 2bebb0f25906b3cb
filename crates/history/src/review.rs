//! What a step did to each file, with the bytes before and after.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::FileType;

use crate::History;
use crate::StepId;
use crate::body::{Body, BodyReader};
use crate::error::Result;
use crate::git::{self, Repositories, Role};
use crate::record::{Loss, Rebuildable};
use crate::replay::{
    DentryId, Item, ModificationRun, Modified, Moment, NodeId, ROOT, Replay, Scrutiny, Selection,
    Time,
};

/// At least one side is there.
#[derive(Clone)]
pub struct StepFileChange {
    pub before: Option<ChangeSide>,
    pub after: Option<ChangeSide>,
    /// Where the file is now, if it still is.
    pub path_now: Option<PathBuf>,
    /// Its bytes may differ between the sides.
    pub is_rewritten: bool,
    /// The step may still be writing it.
    pub is_open: bool,
    /// Something other than its bytes, mode and path differs.
    pub(crate) is_touched: bool,
    pub(crate) group: Option<FileGroup>,
}

#[derive(Clone)]
pub struct ChangeSide {
    pub path: PathBuf,
    /// With the file's type.
    pub mode: u32,
    pub body: std::result::Result<Body, Loss>,
}

/// What a listing may fold a file into.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum FileGroup {
    Git { dir: NodeId, path: PathBuf, role: Role, stays: bool },
    Rebuildable { top: PathBuf, is_cache: bool },
}

/// The steps from some step on.
pub struct Review {
    pub(crate) replay: Replay,
    pub(crate) repositories: Repositories,
}

struct ReviewedSteps<'a> {
    steps: &'a Selection,
    /// Paths are given as they were at these two times.
    span: (Time, Time),
}

/// From before the first change of some steps until after their last.
fn span(replay: &Replay, steps: impl Iterator<Item = StepId>) -> (Time, Time) {
    let spans = steps.map(|step| (replay.start_of(step), replay.end_of(step)));
    let all = spans.filter(|(start, end)| start < end).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    all.unwrap_or((replay.start, replay.start))
}

impl ChangeSide {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn has_bytes(&self) -> bool {
        self.kind().is_file() || self.kind().is_symlink()
    }
}

impl StepFileChange {
    pub fn sides(&self) -> impl DoubleEndedIterator<Item = &ChangeSide> {
        self.before.iter().chain(&self.after)
    }

    /// Where the file ends up, or where it was if it is removed.
    pub fn path(&self) -> &Path {
        self.sides().next_back().map_or(Path::new(""), |side| &side.path)
    }

    pub fn is_dir(&self) -> bool {
        self.sides().all(|side| side.kind().is_dir())
    }

    /// The same, to be shown with its bytes even if they stay.
    pub fn with_bytes(self) -> StepFileChange {
        StepFileChange { is_rewritten: true, ..self }
    }

    /// Whether it moves a directory, and so all that is in it.
    pub fn moves_dir(&self) -> bool {
        self.is_dir() && self.sides().any(|side| side.path != self.path())
    }

    /// A directory's move as a move of each file in it. `list` is given paths from that directory.
    pub(crate) fn for_each_file(
        &self,
        list: impl Fn(&Path) -> Vec<(OsString, FileType)>,
    ) -> Vec<StepFileChange> {
        let (mut moved, mut pending) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(below) = pending.pop() {
            for (name, kind) in list(&below) {
                let path = below.join(name);
                let side = |top: &ChangeSide| ChangeSide {
                    path: top.path.join(&path),
                    mode: kind.as_raw_mode() | 0o644,
                    body: Ok(Body::default()),
                };
                match kind {
                    FileType::Directory => pending.push(path),
                    _ => moved.push(StepFileChange {
                        before: self.before.as_ref().map(side),
                        after: self.after.as_ref().map(side),
                        path_now: None,
                        is_rewritten: false,
                        ..self.clone()
                    }),
                }
            }
        }
        moved.sort_by(|one, other| one.path().cmp(other.path()));
        moved
    }

    /// The change that takes this one back.
    pub fn reversed(self) -> StepFileChange {
        StepFileChange { before: self.after, after: self.before, ..self }
    }

    /// Whether it is to a file in a git directory.
    pub fn is_in_git(&self) -> bool {
        matches!(self.group, Some(FileGroup::Git { .. }))
    }

    /// Of the sides whose bytes are needed to show it.
    pub fn bytes(&self) -> u64 {
        let bodies = self.sides().filter(|_| self.is_rewritten).flat_map(|side| &side.body);
        bodies.map(Body::size).sum()
    }

    /// It has been written again with the same bytes.
    pub(crate) fn is_nothing(&self, reader: &mut BodyReader<'_>) -> bool {
        let (Some(old), Some(new), false) =
            (&self.before, &self.after, self.is_touched || self.is_open)
        else {
            return false;
        };
        let is_same = |reader: &mut BodyReader<'_>| matches!((&old.body, &new.body), (Ok(old), Ok(new)) if reader.are_equal(old, new));
        (&old.path, old.mode) == (&new.path, new.mode) && (!self.is_rewritten || is_same(reader))
    }
}

impl FileGroup {
    pub fn of(
        (replay, repositories): (&Replay, &mut Repositories),
        (dentry, time): (DentryId, Time),
        rebuildable: Option<Rebuildable>,
        selection: &Selection,
    ) -> Option<FileGroup> {
        match repositories.around(replay, dentry, time) {
            Some(git::InRepository { dir, role }) => {
                let stays = !git::is_made_or_removed(replay, dir, selection);
                Some(FileGroup::Git { dir, path: replay.node_path_at(dir, time), role, stays })
            }
            None => rebuildable.map(|it| FileGroup::Rebuildable {
                top: it.top(&replay.path_at(dentry, time)),
                is_cache: it.is_cache,
            }),
        }
    }
}

impl History {
    /// For the steps from this one on.
    pub fn review(&self, first: StepId) -> Result<Review> {
        self.review_from(self.with_index(|index| index.step(first))?.first)
    }

    /// The ids from `first` to `last`, listed or not, and the review that reaches them.
    pub fn review_range(
        &self,
        (first, last): (StepId, StepId),
        caller: Option<&str>,
    ) -> Result<(Vec<StepId>, Review)> {
        let steps = self.with_index(|index| index.step(last).and(index.steps(first..=last)))?;
        let steps = steps.iter().rev().map(|entry| &entry.step);
        let ids = steps.filter(|step| caller.is_none_or(|it| it == step.caller)).map(|it| it.id);
        Ok((ids.collect(), self.review(first)?))
    }

    pub(crate) fn review_from(&self, position: crate::Position) -> Result<Review> {
        let replay = Replay::load(&self.tree, &self.store, position, Scrutiny::Usual)?;
        Ok(Review { replay, repositories: Repositories::default() })
    }

    /// The bytes of a side of a change.
    pub fn read(&self, body: &Body) -> Result<Vec<u8>> {
        BodyReader::new(&self.tree, &self.store).bytes(body)
    }
}

impl Review {
    /// In the order of their paths. A file that another step has changed in between comes twice.
    pub fn changes(&mut self, step: StepId) -> Vec<StepFileChange> {
        self.changes_of(&[step])
    }

    /// The same, for the net effect of several steps.
    pub fn changes_of(&mut self, steps: &[StepId]) -> Vec<StepFileChange> {
        let mut changes = self.all_changes(&steps.iter().copied().collect());
        let reader = &mut self.replay.reader();
        changes.retain(|change| !change.is_nothing(reader));
        changes
    }

    /// The files that a directory held before some steps moved it, as moves of their own.
    pub fn moved_with(&self, dir: &StepFileChange, steps: &[StepId]) -> Vec<StepFileChange> {
        let Some(old) = &dir.before else { return Vec::new() };
        let (time, _) = span(&self.replay, steps.iter().copied());
        let moment = Moment { replay: &self.replay, time, with: None };
        dir.for_each_file(|below| moment.list(ROOT, &old.path.join(below)).unwrap_or_default())
    }

    pub(crate) fn all_changes(&mut self, selection: &Selection) -> Vec<StepFileChange> {
        let effect = self.replay.effect(selection);
        let selection = &ReviewedSteps {
            steps: selection,
            span: span(&self.replay, selection.iter().copied()),
        };
        let (mut changes, mut shown) = (Vec::new(), FxHashSet::default());
        for items in &effect.segments {
            let mut left: FxHashMap<NodeId, Vec<&Item>> = FxHashMap::default();
            items
                .iter()
                .filter_map(|item| Some((item.before?, item)))
                .for_each(|(node, item)| left.entry(node).or_default().push(item));
            let sources: Vec<Option<&Item>> =
                items.iter().map(|item| left.get_mut(&item.after?)?.pop()).collect();
            let moved: FxHashSet<DentryId> =
                sources.iter().flatten().map(|item| item.dentry).collect();
            for (item, source) in items.iter().zip(sources) {
                let mut removed =
                    item.before.filter(|_| !moved.contains(&item.dentry)).map(|_| item);
                let is_alike = |old: &mut &Item| {
                    let is_file =
                        |node: Option<NodeId>| node.is_some_and(|node| !self.replay[node].is_dir());
                    source.is_none() && is_file(old.before) && is_file(item.after)
                };
                let source = removed.take_if(is_alike).or(source);
                shown.extend(
                    [item.before, item.after].into_iter().flatten().map(|node| (node, item.dentry)),
                );
                changes.extend(removed.map(|old| self.name_change(Some(old), None, selection)));
                changes.extend(item.after.map(|_| self.name_change(source, Some(item), selection)));
            }
        }
        for run in effect
            .runs
            .iter()
            .filter(|run| !self.replay.is_birth(run, selection.steps))
            .collect::<Vec<_>>()
        {
            let mut names = self.replay.names_at(run.node, run.last.time + 1);
            names.retain(|name| !shown.contains(&(run.node, *name)));
            changes
                .extend(names.into_iter().map(|name| self.run_change(run, Some(name), selection)));
            changes.extend((run.node == ROOT).then(|| self.run_change(run, None, selection)));
        }
        changes.sort_by(|one, other| {
            (one.path(), one.after.is_some()).cmp(&(other.path(), other.after.is_some()))
        });
        changes
    }

    /// A node leaves the name of one item, and a node comes to the name of the other.
    fn name_change(
        &mut self,
        from: Option<&Item>,
        to: Option<&Item>,
        &ReviewedSteps { steps: selection, span: (start, end) }: &ReviewedSteps<'_>,
    ) -> StepFileChange {
        let replay = &self.replay;
        let old = from.and_then(|item| {
            Some((item, item.before?, replay.version_found(item.before?, item.start, selection)))
        });
        let new = to.and_then(|item| {
            Some((item, item.after?, replay.version_left(item.after?, item.last.time, selection)))
        });
        let bytes = |side: Option<(_, NodeId, usize)>| {
            side.map(|(_, node, version)| (node, replay[node].bytes_version(version)))
        };
        let links = |(_, node, version): (_, NodeId, usize)| {
            replay[node].stat(version).is_some_and(|it| it.links > 1 && !it.kind().is_dir())
        };
        let (item, node, _) = new.or(old).expect("an item has a side");
        // Files that a step takes out of a cache are not folded with it.
        let rebuildable =
            item.last.rebuildable.filter(|_| from.is_none_or(|it| it.last.rebuildable.is_some()));
        StepFileChange {
            before: old.map(|(item, node, version)| {
                side(replay, replay.path_at(item.dentry, start), node, version)
            }),
            after: new.map(|(item, node, version)| {
                side(replay, replay.path_at(item.dentry, end), node, version)
            }),
            path_now: replay.live_path(node),
            is_rewritten: bytes(old) != bytes(new),
            is_open: new.is_some_and(|(_, node, version)| {
                version == replay[node].latest() && replay[node].is_open()
            }),
            is_touched: old.into_iter().chain(new).any(links),
            group: FileGroup::of(
                (replay, &mut self.repositories),
                (item.dentry, item.last.time),
                rebuildable,
                selection,
            ),
        }
    }

    fn run_change(
        &mut self,
        run: &ModificationRun,
        name: Option<DentryId>,
        &ReviewedSteps { steps: selection, span: (start, end) }: &ReviewedSteps<'_>,
    ) -> StepFileChange {
        let (replay, node) = (&self.replay, &self.replay[run.node]);
        let path = |time| name.map(|name| replay.path_at(name, time)).unwrap_or_default();
        let modifications = &node.modifications[run.from..run.to];
        let is_rewritten = modifications.iter().any(|it| it.is_of_bytes());
        let sets_time = modifications
            .iter()
            .any(|it| matches!(it.what, Modified::Attributes { sets_time: true }));
        let attributes =
            |version| replay.attributes(run.node, version).map(|it| (it.owner, it.xattrs));
        let has_new_attributes = || {
            !modifications.iter().all(|it| it.is_of_bytes())
                && attributes(run.from) != attributes(run.to)
        };
        StepFileChange {
            before: Some(side(replay, path(start), run.node, run.from)),
            after: Some(side(replay, path(end), run.node, run.to)),
            path_now: replay.live_path(run.node),
            is_rewritten,
            is_open: run.to == node.latest() && node.is_open(),
            is_touched: sets_time || has_new_attributes(),
            group: name.and_then(|name| {
                FileGroup::of(
                    (replay, &mut self.repositories),
                    (name, run.last.time),
                    run.last.rebuildable,
                    selection,
                )
            }),
        }
    }
}

fn side(replay: &Replay, path: PathBuf, node: NodeId, version: usize) -> ChangeSide {
    let mode = replay[node]
        .stat(version)
        .map_or(replay[node].kind.as_raw_mode() | 0o644, |stat| stat.mode);
    ChangeSide { path, mode, body: replay.body(node, version) }
}
