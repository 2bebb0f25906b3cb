//! Undo: `select` finds the steps, `planner` decides what to restore, and `actions` turns that into
//! a transaction.

mod actions;
mod contents;
mod draft;
mod git;
mod in_use;
mod names;
mod planner;
mod refusal;
mod request;
mod select;
mod trail;

use std::path::{Path, PathBuf};

use crate::StepId;
use lensfs_text::scan::show_path;
use lensfs_tree::Access;

pub use git::GitPlan;
pub use refusal::{Conflict, Obstacle, Unkept};
pub use request::UndoRequest;

use crate::History;
use crate::error::{Error, Result};
use crate::record::{GapCause, Step};
use crate::replay::{Replay, Scrutiny, Selection};
use crate::review::StepFileChange;
use crate::summary::Class;
use crate::transaction::{Action, Transaction};
use planner::{SkippedPart, UndoPlanner};

/// Whether a path is to be restored. It is told whether that is a directory's.
pub type Admits<'a> = &'a dyn Fn(&Path, bool) -> bool;

#[derive(Clone, Copy)]
pub struct UndoOptions<'a> {
    pub caller: &'a str,
    /// Takes back only this caller's steps.
    pub only_caller: Option<&'a str>,
    pub admits: Option<Admits<'a>>,
    pub force: bool,
}

/// What an undo would do.
pub struct UndoPlan {
    pub transaction: Transaction,
    /// The listed steps that it takes back, oldest first, as they may be shown.
    pub steps: Vec<Step>,
    /// The bodies can be read until the transaction is committed.
    pub changes: Vec<StepFileChange>,
    pub git: Vec<GitPlan>,
    pub warnings: Vec<String>,
    keeps_directory: bool,
}

impl GitPlan {
    /// The refusal for an object that is not there.
    pub fn lacks(&self, object: &str) -> Error {
        let obstacle = Obstacle::Pruned(object.into());
        Error::Conflict(Box::new(Conflict {
            path: self.dir.clone(),
            obstacle,
            by: self.pruned_by.clone(),
            mixed_since: None,
        }))
    }
}

impl History {
    /// `verifies` reads all that would be restored, and is for when a commit has met damage.
    pub fn plan_undo(
        &self,
        request: &UndoRequest,
        options: &UndoOptions<'_>,
        verifies: bool,
    ) -> Result<UndoPlan> {
        let plan = self.plan_unguarded(request, options, verifies)?;
        self.permit(&plan).map(|()| plan)
    }

    /// It may change guarded files, so it is only to be looked at.
    pub(crate) fn plan_unguarded(
        &self,
        request: &UndoRequest,
        options: &UndoOptions<'_>,
        verifies: bool,
    ) -> Result<UndoPlan> {
        let plan = self.plan(request, options, verifies);
        let caller = match request {
            UndoRequest::Back => options.only_caller.or(Some(options.caller)),
            UndoRequest::Latest => options.only_caller,
            _ => return plan,
        };
        // A step that began earlier and has since removed what the newest one wrote is the later one.
        if let Err(Error::Conflict(conflict)) = &plan
            && let Conflict { obstacle: Obstacle::Removed, by: Some(step), .. } = &**conflict
            && caller.is_none_or(|caller| caller == step.caller)
            && self.select(request, options)?.steps.iter().all(|it| step.id < it.step.id)
        {
            return self.plan(&UndoRequest::Steps(step.id, step.id), options, verifies);
        }
        plan
    }

    /// Later steps that have been undone are taken out too, together with their undos. That changes
    /// nothing by itself, and spares the planner from following each file through them.
    fn plan(
        &self,
        request: &UndoRequest,
        options: &UndoOptions<'_>,
        verifies: bool,
    ) -> Result<UndoPlan> {
        let selected = self.select(request, options)?;
        let last = selected.steps.last().map_or(StepId::NONE, |entry| entry.step.id);
        let later = self.with_index(|index| index.steps(last.next()..=StepId::MAX))?;
        let with = |more: &[StepId]| self.plan_with(request, (&selected, more), options, verifies);
        let mut more = select::cancelled(&later);
        let plan = match with(&more) {
            Err(_) if !more.is_empty() => with(&[]),
            plan => plan,
        }?;
        // A repository that goes takes along what a fetch or a refresh has left in it.
        let count = more.len();
        more.extend(
            later.iter().filter(|it| it.class == Some(Class::Nothing)).map(|it| it.step.id),
        );
        Ok(if plan.keeps_directory && more.len() > count {
            with(&more).unwrap_or(plan)
        } else {
            plan
        })
    }

    fn plan_with(
        &self,
        request: &UndoRequest,
        (selected, more): (&select::Selected, &[StepId]),
        options: &UndoOptions<'_>,
        verifies: bool,
    ) -> Result<UndoPlan> {
        let replay = Replay::load(&self.tree, &self.store, selected.from, Scrutiny::Exact)?;
        let mut selection: Selection = selected.steps.iter().map(|entry| entry.step.id).collect();
        selection.extend(more);
        if matches!(request, UndoRequest::Since(_)) && options.only_caller.is_none() {
            selection.extend(replay.changing_steps());
        }
        let listed =
            selected.steps.iter().filter(|it| it.class.is_none_or(|class| class == Class::Listed));
        let ids: Vec<StepId> = listed.map(|entry| entry.step.id).collect();
        let span = match request {
            UndoRequest::Steps(first, last) => (*first, *last),
            _ => {
                (ids.first().copied().unwrap_or_default(), ids.last().copied().unwrap_or_default())
            }
        };
        let is_undone = self.with_index(|index| index.undone(span.0))?;
        let standing = |id: StepId| {
            let step = self.step(id).ok().filter(|_| !is_undone(id))?;
            // An undo of a later step only cancels that one.
            let cancels = step.undoes.is_some_and(|(first, _)| first > span.1);
            let is_listed = self
                .with_index(|index| index.step(id))
                .is_ok_and(|it| it.class != Some(Class::Nothing));
            (!cancels && is_listed).then_some(step)
        };
        let is_thinned = replay
            .gaps
            .iter()
            .any(|(step, gap)| gap.cause == GapCause::Dropped && selection.contains(step));
        let (repositories, by_meaning, forced, aliases, keeps_time, groups, lost, notes, is_kept) =
            Default::default();
        let mut planner = UndoPlanner {
            draft: draft::UndoDraft::new(replay),
            selection: &selection,
            options,
            standing: &standing,
            verifies,
            is_partial: false,
            repositories,
            by_meaning,
            forced,
            aliases,
            keeps_time,
            groups,
            lost,
            notes,
            is_kept,
        };
        let git = planner.run()?;
        let actions::Actions { actions, changes } = planner.actions()?;
        if !planner.lost.is_empty() {
            let rest = changes
                .iter()
                .filter(|it| !it.is_dir() && !it.is_in_git())
                .map(|it| it.path().to_owned());
            return Err(Error::Unkept(Box::new(Unkept {
                lost: planner.lost.into_iter().collect(),
                rest: rest.collect(),
            })));
        }
        if actions.is_empty() && options.admits.is_some() {
            return Err(Error::GlobFitsNothing);
        }
        if !options.force {
            in_use::require_unused(&self.tree, &actions)?;
        }
        let mut warnings = selected.warnings.clone();
        warnings.extend(warnings_of(&planner.notes, &git));
        warnings.extend(is_thinned.then(|| "not_kept: the steps also changed files that can be made again, which are left as they are".into()));
        let whole =
            selected.steps.iter().filter(|it| it.first >= selected.from && !planner.is_partial);
        let step = Step {
            caller: options.caller.into(),
            undoes: Some(span),
            is_forced: options.force.then_some(true),
            takes_back: ranges(whole.map(|it| it.step.id)),
            ..Step::default()
        };
        let steps = self.describe(&ids)?.into_iter().map(|it| it.step).collect();
        Ok(UndoPlan {
            transaction: Transaction { step, actions, force: options.force },
            steps,
            changes,
            git,
            warnings,
            keeps_directory: planner
                .notes
                .iter()
                .any(|note| matches!(note, SkippedPart::KeptDirectory(_))),
        })
    }

    fn permit(&self, UndoPlan { transaction, changes, .. }: &UndoPlan) -> Result<()> {
        let policy = &self.policy;
        if policy.is_empty() {
            return Ok(());
        }
        for action in &transaction.actions {
            match action {
                Action::Move(file, to) => policy.check_move(&file.path, to)?,
                Action::Link(file, _) => policy.check(&file.path, Access::Change)?,
                _ => {}
            }
        }
        Ok(changes
            .iter()
            .flat_map(StepFileChange::sides)
            .try_for_each(|side| policy.check(&side.path, Access::Change))?)
    }
}

fn warnings_of(notes: &std::collections::BTreeSet<SkippedPart>, git: &[GitPlan]) -> Vec<String> {
    let is_outermost = |dir: &PathBuf| {
        !dir.ancestors()
            .skip(1)
            .any(|above| notes.contains(&SkippedPart::KeptDirectory(above.into())))
    };
    let note = |note: &SkippedPart| match note {
        SkippedPart::NotKept(dir) => Some(format!(
            "not_kept: some files in {} were not kept; they can be made again",
            show_path(dir)
        )),
        SkippedPart::LeftInPlace(dir) => Some(format!(
            "left_in_place: some files in {} have changed again since, and stay as they are",
            show_path(dir)
        )),
        SkippedPart::KeptDirectory(dir) => is_outermost(dir)
            .then(|| format!("kept_directory: {} holds other files too", show_path(dir))),
    };
    let remotes = git.iter().filter(|plan| !plan.remotes.is_empty()).map(|plan| {
        format!(
            "left_in_place: {} stays, since it says what a remote has",
            Unkept::some(plan.remotes.iter().cloned())
        )
    });
    notes.iter().filter_map(note).chain(remotes).collect()
}

/// Of ids in order.
fn ranges(ids: impl Iterator<Item = StepId>) -> Vec<(StepId, StepId)> {
    let mut ranges: Vec<(StepId, StepId)> = Vec::new();
    for id in ids {
        match ranges.last_mut() {
            Some((_, last)) if last.next() == id => *last = id,
            _ => ranges.push((id, id)),
        }
    }
    ranges
}
