//! An undo that is only looked at, or made only in part.
//!
//! Its plan is the reverse of what some steps did, as far as that still stands in the tree. So it
//! also tells what one caller has changed among the changes of others.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lensfs_tree::Access;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::body::Body;
use crate::error::{Error, Result};
use crate::review::{ChangeSide, StepFileChange};
use crate::transaction::Action;
use crate::{History, UndoOptions, UndoPlan, UndoRequest};

/// What an undo would do to files.
#[derive(Default)]
pub struct Preview {
    pub changes: Vec<StepFileChange>,
    /// With why each is not among the changes.
    pub left_out: BTreeMap<PathBuf, &'static str>,
    /// What else the changes hold or lack.
    pub remark: Option<String>,
}

/// How much of one of a plan's changes is to be made.
pub enum Choice {
    Whole,
    /// The file gets these bytes and this mode in place of the plan's.
    Part(Body, u32),
}

fn is_gits(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

impl History {
    /// The plan for the files alone, with git's state left as it is.
    pub fn plan_files(&self, request: &UndoRequest, options: &UndoOptions<'_>) -> Result<UndoPlan> {
        let admits = |path: &Path, is_dir| {
            !is_gits(path) && options.admits.is_none_or(|admits| admits(path, is_dir))
        };
        self.plan_undo(request, &UndoOptions { admits: Some(&admits), ..*options }, false)
    }

    /// What would refuse the undo is left out or forced, and named.
    pub fn preview_undo(
        &self,
        request: &UndoRequest,
        options: &UndoOptions<'_>,
    ) -> Result<Preview> {
        const MOST_ATTEMPTS: usize = 8;
        let (mut preview, mut force) = (Preview::default(), false);
        let is_guarded = |path: &Path| self.policy.check(path, Access::Change).is_err();
        for _ in 0..MOST_ATTEMPTS {
            let guarded = std::cell::RefCell::new(Vec::new());
            let admits = |path: &Path, is_dir| {
                let is_wanted = !is_gits(path)
                    && !preview.left_out.contains_key(path)
                    && options.admits.is_none_or(|admits| admits(path, is_dir));
                let is_guarded = is_wanted && is_guarded(path);
                guarded.borrow_mut().extend(is_guarded.then(|| path.to_owned()));
                is_wanted && !is_guarded
            };
            let options = UndoOptions { admits: Some(&admits), force, ..*options };
            let outcome = self.plan_unguarded(request, &options, false);
            preview.left_out.extend(guarded.take().into_iter().map(|path| (path, "guarded")));
            match outcome.as_ref().map_err(Error::cause) {
                Ok(plan) => {
                    // A guarded path is still among them if it is the other end of a move.
                    let is_shown = |it: &StepFileChange| !it.sides().any(|it| is_guarded(&it.path));
                    let (changes, others) =
                        plan.changes.iter().cloned().partition::<Vec<_>, _>(is_shown);
                    preview.left_out.extend(others.iter().map(|it| (it.path().into(), "guarded")));
                    return Ok(Preview { changes, ..preview });
                }
                Err(Error::NothingSince(_) | Error::GlobFitsNothing) => return Ok(preview),
                Err(Error::Unkept(unkept)) => preview
                    .left_out
                    .extend(unkept.lost.iter().map(|(path, loss)| (path.clone(), loss.reason()))),
                Err(Error::Conflict(conflict)) if !force => {
                    let by = conflict.by.as_ref().map_or("outside".into(), |step| step.label());
                    let path = lensfs_text::scan::show_path(&conflict.path);
                    preview.remark = Some(format!(
                        "later changes that overlap are shown too, as in {path} from {by}"
                    ));
                    force = true;
                }
                Err(Error::Unrecorded(gap, _)) if !force => {
                    (preview.remark, force) = (Some(format!("this lacks {gap}")), true)
                }
                Err(Error::InUse(_)) if !force => force = true,
                Err(error) if error.is_race() => {}
                Err(_) => return outcome.map(|_| preview),
            }
        }
        Err(Error::Raced)
    }

    /// The files that a directory holds now, as changes that move them with it.
    pub fn moving_with(&self, dir: &StepFileChange) -> Vec<StepFileChange> {
        let Some(now) = &dir.before else { return Vec::new() };
        dir.for_each_file(|below| {
            crate::list(&self.tree, &now.path.join(below)).unwrap_or_default()
        })
    }
}

impl UndoPlan {
    /// Whether one of its changes can be made without the others. A directory that is made or
    /// removed goes with what is in it, and a second name of a file with the first.
    pub fn separable(&self) -> impl Fn(&StepFileChange) -> bool + use<'_> {
        let named: FxHashSet<&Path> = self.transaction.paths().collect();
        move |change| {
            let is_alike = change.sides().all(ChangeSide::has_bytes) || change.moves_dir();
            is_alike
                && !change.is_in_git()
                && change.sides().any(|side| named.contains(&*side.path))
        }
    }

    /// Keeps only the chosen of its changes, which are given by their places in `changes`.
    pub fn keep_only(&mut self, mut chosen: BTreeMap<usize, Choice>) -> Result<()> {
        let is_separable = self.separable();
        let (offered, others): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| is_separable(change));
        drop(is_separable);
        // Nobody was asked about an empty directory or a pipe, so it is not removed.
        let holders: FxHashSet<&Path> =
            offered.iter().flat_map(|it| it.sides()).flat_map(|it| it.path.ancestors()).collect();
        let is_unasked = |it: &&StepFileChange| it.after.is_none() && !holders.contains(it.path());
        if offered.len() == chosen.len()
            && !others.iter().any(is_unasked)
            && chosen.values().all(|it| matches!(it, Choice::Whole))
            && self.git.is_empty()
        {
            return Ok(());
        }
        let (mut kept, mut staying) = (Vec::new(), Vec::new());
        let mut parts: FxHashMap<PathBuf, (Body, u32)> = FxHashMap::default();
        for (place, mut change) in std::mem::take(&mut self.changes).into_iter().enumerate() {
            match (chosen.remove(&place), &change.before, &mut change.after) {
                (None, ..) => staying.push(change),
                (Some(Choice::Part(body, mode)), Some(now), Some(next)) => {
                    (next.body, next.mode) = (Ok(body.clone()), mode);
                    parts.insert(now.path.clone(), (body, mode));
                    kept.push(change);
                }
                _ => kept.push(change),
            }
        }
        let cut = PartPaths::new(&kept, &staying)?;
        let replaced: FxHashMap<&Path, &Path> = kept
            .iter()
            .filter_map(|it| Some((&*it.after.as_ref()?.path, &*it.before.as_ref()?.path)))
            .collect();
        let part_for = |next: &PathBuf| parts.get(*replaced.get(&**next)?);
        self.transaction.actions.retain_mut(|action| {
            let is_kept = cut.keeps(action);
            match action {
                Action::Update { file, body, attributes } => {
                    if let Some((bytes, mode)) = parts.get(&file.path) {
                        *body = Some(bytes.clone());
                        (attributes.mode, attributes.modified_ns) = (*mode, None);
                    }
                }
                Action::Create(paths, new) => {
                    paths.retain(|path| cut.gets(path));
                    if let Some((bytes, mode)) = paths.iter().find_map(part_for) {
                        new.body = bytes.clone();
                        (new.attributes.mode, new.attributes.modified_ns) = (*mode, None);
                    }
                    paths.iter_mut().for_each(|path| cut.relocate(path));
                }
                Action::Move(_, path) | Action::Link(_, path) | Action::Seal(path, _) => {
                    cut.relocate(path)
                }
                Action::Remove(_) => {}
            }
            is_kept
        });
        // A part of a file cannot come from another file that is moved or linked into its place.
        let is_made = |now: &PathBuf| {
            let makes = |action: &Action| {
                matches!(action, Action::Update { .. } | Action::Remove(_))
                    && action.existing().is_some_and(|file| file.path == *now)
            };
            self.transaction.actions.iter().any(makes)
        };
        let is_borrowed =
            |action: &&Action| matches!(action, Action::Link(_, to) if part_for(to).is_some());
        let borrowed = self.transaction.actions.iter().find(is_borrowed).map(|it| &it.arrives()[0]);
        if let Some(path) = parts.keys().find(|now| !is_made(now)).or(borrowed) {
            return Err(Error::Inseparable.at(path));
        }
        kept.extend(staying.into_iter().filter(|change| cut.takes_along(change)));
        kept.iter_mut()
            .flat_map(|change| &mut change.after)
            .for_each(|side| cut.relocate(&mut side.path));
        kept.sort_by(|one, other| one.path().cmp(other.path()));
        (self.changes, self.git) = (kept, Vec::new());
        self.transaction.step.takes_back.clear();
        Ok(())
    }
}

/// Which paths a part of a plan has to do with.
#[derive(Default)]
struct PartPaths {
    /// Those of the chosen changes, as they are now and as they will be, and the directories above.
    now: FxHashSet<PathBuf>,
    next: FxHashSet<PathBuf>,
    above_now: FxHashSet<PathBuf>,
    above_next: FxHashSet<PathBuf>,
    /// The directories that still hold a file that was not chosen.
    occupied: FxHashSet<PathBuf>,
    /// The directories that are not moved after all: where they would go, and where they stay.
    unmoved: BTreeMap<PathBuf, PathBuf>,
}

impl PartPaths {
    fn new(kept: &[StepFileChange], staying: &[StepFileChange]) -> Result<PartPaths> {
        let mut cut = PartPaths::default();
        let above = |side: &ChangeSide| {
            side.path.ancestors().skip(1).map(PathBuf::from).collect::<Vec<_>>()
        };
        for StepFileChange { before, after, .. } in kept {
            cut.now.extend(before.iter().map(|side| side.path.clone()));
            cut.next.extend(after.iter().map(|side| side.path.clone()));
            cut.above_now.extend(before.iter().flat_map(above));
            cut.above_next.extend(after.iter().flat_map(above));
        }
        // A directory goes, if it can, for a chosen file that takes its place.
        let is_in_the_way = |it: &&StepFileChange| {
            it.is_dir()
                && it.after.is_none()
                && it.path().ancestors().any(|it| cut.next.contains(it))
        };
        let in_the_way: Vec<&Path> =
            staying.iter().filter(is_in_the_way).map(|it| it.path()).collect();
        cut.above_now.extend(in_the_way.iter().map(PathBuf::from));
        for change in staying {
            let Some(now) = &change.before else { continue };
            if !cut.above_now.contains(&now.path) || change.after.is_some() {
                cut.occupied.extend(above(now));
            }
            if change.moves_dir() {
                let is_nested = |other: &StepFileChange| {
                    other.sides().any(|a| {
                        change
                            .sides()
                            .any(|b| a.path.starts_with(&b.path) || b.path.starts_with(&a.path))
                    })
                };
                if kept.iter().any(|other| other.moves_dir() && is_nested(other)) {
                    return Err(Error::Inseparable.at(&now.path));
                }
                cut.unmoved.insert(change.path().into(), now.path.clone());
            } else if !change.is_dir()
                && (cut.next.contains(&now.path) || cut.above_next.contains(&now.path))
            {
                return Err(Error::Inseparable.at(&now.path));
            }
        }
        match in_the_way.into_iter().find(|dir| !cut.empties(dir)) {
            Some(dir) => Err(Error::Inseparable.at(dir)),
            None => Ok(cut),
        }
    }

    fn gets(&self, path: &Path) -> bool {
        self.next.contains(path) || self.above_next.contains(path)
    }

    fn empties(&self, dir: &Path) -> bool {
        self.above_now.contains(dir) && !self.occupied.contains(dir)
    }

    fn keeps(&self, action: &Action) -> bool {
        match action {
            // A directory is updated so that it can be written, and then sealed.
            Action::Update { file, .. } => {
                self.now.contains(&file.path)
                    || self.above_now.contains(&file.path)
                    || self.above_next.contains(&file.path)
            }
            Action::Seal(path, _) => self.gets(path) || self.above_now.contains(path),
            Action::Remove(file) => self.now.contains(&file.path) || self.empties(&file.path),
            Action::Move(file, _) => self.now.contains(&file.path),
            Action::Link(_, to) => self.next.contains(to),
            Action::Create(paths, _) => paths.iter().any(|path| self.gets(path)),
        }
    }

    /// Whether a directory's change is made because of the chosen files in it.
    fn takes_along(&self, change: &StepFileChange) -> bool {
        let path = change.path();
        change.is_dir()
            && match (&change.before, &change.after) {
                (Some(_), None) => self.empties(path),
                (None, _) => self.above_next.contains(path),
                _ => {
                    !change.moves_dir()
                        && (self.above_now.contains(path) || self.above_next.contains(path))
                }
            }
    }

    fn relocate(&self, path: &mut PathBuf) {
        let unmoved =
            path.ancestors().find_map(|dir| Some((dir.iter().count(), self.unmoved.get(dir)?)));
        if let Some((depth, now)) = unmoved {
            *path = now.iter().chain(path.iter().skip(depth)).collect();
        }
    }
}
