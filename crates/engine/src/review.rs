//! What steps changed, as documents that can be shown and counted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_forks::BaseSource;
use lensfs_history::StepId;
use lensfs_history::{
    ChangeSide, Counts, Described, Error, History, Preview, Review, StepFileChange, UndoOptions,
    UndoRequest,
};
use rustc_hash::FxHashSet;
use rustix::io::Errno;

use crate::state::State;
use lensfs_edit::{Change, Metadata, Version};
use lensfs_text::scan::{Encoding, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Documents;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::limits::{MIB, PARSE_BYTES, TRANSACTION_BYTES};
use lensfs_workspace::memory::Reservation;
use lensfs_workspace::source::{Skip, Workspace};

/// What a patch takes for each byte of its files: their lines, and the patch itself.
const PATCH_WEIGHT: usize = 4;
const TOO_LARGE: &str = "too large to show";

/// What some steps did, as far as a patch can show it.
#[derive(Default)]
pub struct StepChanges {
    pub changes: Vec<Change>,
    /// With why each is left out.
    pub unshown: Vec<(PathBuf, &'static str)>,
    /// What else the changes hold or lack.
    pub remark: Option<String>,
    _room: Option<Reservation>,
}

/// With its bytes read. `Err` says why they cannot be.
pub fn loaded(
    history: &History,
    change: &StepFileChange,
    documents: &Documents,
) -> std::result::Result<Change, &'static str> {
    let version = |side: &ChangeSide| {
        let bytes =
            match side.body.as_ref().map(|body| change.is_rewritten.then(|| history.read(body))) {
                _ if !change.is_rewritten => Vec::new(),
                Ok(Some(Ok(bytes))) => bytes,
                Ok(Some(Err(Error::NotKept(loss)))) | Err(&loss) => return Err(loss.reason()),
                Ok(_) => return Err("it could not be read"),
            };
        let document = documents
            .uncached(if side.kind().is_file() { &side.path } else { Path::new("") }, bytes);
        Ok(Version { path: side.path.clone(), document, metadata: Metadata::new(side.mode) })
    };
    Ok(Change::new(
        change.before.as_ref().map(version).transpose()?,
        change.after.as_ref().map(version).transpose()?,
    ))
}

impl StepChanges {
    /// What some steps did when they were made, to the paths that `admits` accepts.
    pub fn of(
        (range, caller): ((StepId, StepId), Option<&str>),
        admits: &dyn Fn(&Path) -> bool,
        state: &State,
        budget: &Budget<'_>,
    ) -> Result<StepChanges> {
        let (ids, mut review) = state.history.review_range(range, caller)?;
        let all = with_moved_files(review.changes_of(&ids), |dir| review.moved_with(dir, &ids));
        StepChanges::load(all, admits, state, budget)
    }

    /// What an undo would take back.
    pub fn standing(
        (request, options): (&UndoRequest, &UndoOptions<'_>),
        admits: &dyn Fn(&Path) -> bool,
        state: &State,
        budget: &Budget<'_>,
    ) -> Result<StepChanges> {
        let Preview { changes, left_out, remark } = state.history.preview_undo(request, options)?;
        let all = with_moved_files(changes, |dir| state.history.moving_with(dir));
        let all = all.into_iter().map(StepFileChange::reversed).collect();
        let mut found = StepChanges { remark, ..StepChanges::load(all, admits, state, budget)? };
        found.unshown.extend(left_out.into_iter().filter(|(path, _)| admits(path)));
        Ok(found)
    }

    /// What a fork has changed since its base.
    pub fn since_base(
        base: &Arc<BaseSource>,
        admits: &dyn Fn(&Path) -> bool,
        state: &State,
        budget: &Budget<'_>,
    ) -> Result<StepChanges> {
        let sides = [state.workspace.at(base.clone()), state.workspace.clone()];
        let (mut found, mut bytes) = (StepChanges::default(), 0);
        for path in base.changed(budget)?.into_iter().filter(|path| admits(path)) {
            match sides.each_ref().map(|side| version_in(side, &path)) {
                _ if state.tree.policy().hides(&path) => {
                    found.unshown.push((path, Skip::Hidden.reason()))
                }
                [Ok(old), Ok(new)] => {
                    bytes += old.iter().chain(&new).map(|it| it.bytes().len()).sum::<usize>();
                    check_size(bytes)?;
                    found.changes.push(Change::new(old, new));
                }
                [Err(failure), _] | [_, Err(failure)] if failure.errno() == Errno::FBIG => {
                    found.unshown.push((path, TOO_LARGE));
                }
                [Err(failure), _] | [_, Err(failure)] => return Err(failure.in_file(&path)),
            }
        }
        Ok(StepChanges { _room: budget.reserve(PATCH_WEIGHT * bytes)?, ..found })
    }

    fn load(
        mut all: Vec<StepFileChange>,
        admits: &dyn Fn(&Path) -> bool,
        state: &State,
        budget: &Budget<'_>,
    ) -> Result<StepChanges> {
        let history = &state.history;
        all.retain(|it| !it.is_in_git() && it.sides().any(|side| admits(&side.path)));
        let folded = lensfs_history::fold(&mut all).into_iter();
        let mut unshown: Vec<_> =
            folded.map(|row| (row.path.0, lensfs_history::Loss::Rebuildable.reason())).collect();
        all.retain(|it| it.sides().all(ChangeSide::has_bytes));
        all.sort_by(|one, other| one.path().cmp(other.path()));
        let is_hidden = |it: &mut StepFileChange| {
            it.sides()
                .map(|side| &side.path)
                .chain(&it.path_now)
                .any(|path| state.tree.policy().hides(path))
        };
        unshown.extend(
            all.extract_if(.., is_hidden).map(|it| (it.path().into(), Skip::Hidden.reason())),
        );
        let is_large =
            |it: &mut StepFileChange| it.bytes() > 2 * lensfs_workspace::limits::FILE_BYTES as u64;
        unshown.extend(all.extract_if(.., is_large).map(|it| (it.path().into(), TOO_LARGE)));
        let bytes = all.iter().map(StepFileChange::bytes).sum::<u64>() as usize;
        check_size(bytes)?;
        let (_room, mut changes) = (budget.reserve(PATCH_WEIGHT * bytes)?, Vec::new());
        for change in all {
            match loaded(history, &change, &state.workspace.documents) {
                Ok(loaded) => changes.extend((!loaded.is_nothing()).then_some(loaded)),
                Err(why) => unshown.push((change.path().into(), why)),
            }
        }
        Ok(StepChanges { changes, unshown, remark: None, _room })
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > 2 * TRANSACTION_BYTES {
        let limit = TRANSACTION_BYTES / MIB;
        fail!(
            FBIG,
            "the changed files hold over {limit} MiB; ask for some with a glob, or see them in .@timeline,json and .@at"
        );
    }
    Ok(())
}

/// `None` if no file or link is there.
fn version_in(workspace: &Workspace, path: &Path) -> Result<Option<Version>> {
    let (source, mut bytes) = (&workspace.source, Vec::new());
    let (document, mode) = match source.stat(path) {
        Ok(info) if info.kind.is_symlink() => {
            let target = source.link_target(path)?.into_os_string().into_encoded_bytes();
            (workspace.documents.uncached(Path::new(""), target), libc::S_IFLNK | 0o777)
        }
        Ok(info) if info.kind.is_file() => {
            source.read(path, &mut bytes, &mut lensfs_workspace::source::check_size)?;
            (workspace.documents.uncached(path, bytes), libc::S_IFREG | info.permissions)
        }
        Err(failure) if !matches!(failure.errno(), Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
            return Err(failure);
        }
        _ => return Ok(None),
    };
    Ok(Some(Version { path: path.into(), document, metadata: Metadata::new(mode) }))
}

/// Adds the files that only moved with a directory, which `files_of` lists.
fn with_moved_files(
    mut all: Vec<StepFileChange>,
    files_of: impl Fn(&StepFileChange) -> Vec<StepFileChange>,
) -> Vec<StepFileChange> {
    let own: FxHashSet<PathBuf> =
        all.iter().filter_map(|it| Some(it.before.as_ref()?.path.clone())).collect();
    let is_unlisted = |moved: &StepFileChange, dir: &StepFileChange| {
        let mut inner = moved.before.iter().flat_map(|old| old.path.ancestors());
        inner.find(|path| own.contains(*path)) == dir.before.as_ref().map(|old| &*old.path)
    };
    let dirs = all.iter().filter(|it| it.moves_dir() && !it.is_in_git());
    let moved = dirs.flat_map(|dir| files_of(dir).into_iter().filter(|it| is_unlisted(it, dir)));
    all.extend(moved.collect::<Vec<_>>());
    all
}

/// Counts lines and looks for broken files, once for each step, while the budget lasts.
pub fn count(steps: &mut [Described], state: &State, budget: &Budget<'_>) -> Result<()> {
    let uncounted = steps.iter().filter(|step| step.counts.is_none());
    let Some(first) = uncounted.map(|it| it.step.id).min() else { return Ok(()) };
    let mut review = state.history.review(first)?;
    for step in steps.iter_mut().filter(|step| step.counts.is_none() && !budget.is_spent()) {
        step.counts = counts(&mut review, step.step.id, state, budget);
    }
    Ok(())
}

fn counts(review: &mut Review, id: StepId, state: &State, budget: &Budget<'_>) -> Option<Counts> {
    let (mut changes, mut counts) = (review.changes(id), Counts::default());
    let is_final = !changes.iter().any(|change| change.is_open);
    changes.retain(|change| !change.is_in_git());
    lensfs_history::fold(&mut changes);
    let is_countable = |side: &ChangeSide| {
        side.has_bytes() && side.body.as_ref().is_ok_and(|it| it.size() <= PARSE_BYTES as u64)
    };
    for change in changes.iter().filter(|it| it.is_rewritten && it.sides().all(is_countable)) {
        let Ok(change) = loaded(&state.history, change, &state.workspace.documents) else {
            continue;
        };
        if change
            .before
            .iter()
            .chain(&change.after)
            .all(|side| side.document.encoding != Encoding::Binary)
        {
            let (added, removed) = change.line_counts();
            counts.lines.push((show_path(change.path()), added, removed));
        }
        let is_broken = change
            .rewrites()
            .map_or(Ok(false), |(old, new)| old.document.is_broken_by(&new.document, budget));
        let is_broken = is_broken.ok().filter(|_| !budget.is_spent())?;
        counts.broken.extend(is_broken.then(|| show_path(change.path())));
    }
    if is_final {
        state.history.keep_counts(id, &counts);
    }
    Some(counts)
}
