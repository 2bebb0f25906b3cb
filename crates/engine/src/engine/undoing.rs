//! A write to `.@undo`: the history plans it, git is asked about it, and its receipt is gathered.

use std::path::{Path, PathBuf};

use lensfs_history::{
    self as history, ChangeSide, Error, FileRow, GitPlan, Loss, StepFileChange, UndoOptions,
    UndoPlan, UndoRequest, Unkept,
};
use rustix::io::Errno;

use crate::hunks;
use crate::receipt::Restored;
use crate::review::loaded;
use crate::state::State;
use crate::views::Writing;
use lensfs_edit::ATTEMPTS;
use lensfs_revisions as git;
use lensfs_text::scan::show_path;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::escapes::encode;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::limits::QUERY_TIME;
use lensfs_workspace::source::Globs;

/// A receipt's diff is made of files up to this size, and of so many bytes in all.
const SHOWN_FILE_BYTES: u64 = 2 << 20;
const SHOWN_BYTES: u64 = 8 << 20;
const MOST_REFS: usize = 8;
const COMMAND_BYTES: usize = 100;
/// Leaves room for the rest of a file's name.
const LONGEST_GLOBS: usize = 200;

pub struct Undoing<'a> {
    pub state: &'a State,
    pub caller: &'a str,
    pub writing: &'a Writing,
    pub patience: &'a Budget<'a>,
}

impl Undoing<'_> {
    pub fn run(&self, data: &[u8], dry_run: bool) -> Result<Restored> {
        let (data, hunks) = hunks::split_request(data);
        let (request, Writing { globs, only_caller, force, .. }) =
            (UndoRequest::parse(data)?, self.writing);
        let globs = Globs::new(globs.iter().map(String::as_str))?;
        let admits = |path: &Path, is_dir| globs.admit(path, is_dir);
        let admits = (!globs.is_empty()).then_some(&admits as &dyn Fn(&Path, bool) -> bool);
        let options = UndoOptions {
            caller: self.caller,
            only_caller: only_caller.as_deref(),
            admits,
            force: *force,
        };
        let (history, mut verifies) = (&self.state.history, dry_run);
        let locked = history.lock(&|| self.patience.patience())?;
        for attempt in 1.. {
            let plan = match &hunks {
                None => history.plan_undo(&request, &options, verifies),
                Some(ids) => match history.plan_files(&request, &options) {
                    Ok(mut plan) => {
                        plan.keep_only(hunks::choices(&plan, ids, self.state)?).map(|()| plan)
                    }
                    Err(error) => Err(error),
                },
            };
            let outcome = match plan {
                Ok(plan) => {
                    let mut restored = self.describe(&plan)?;
                    restored.warnings.splice(..0, locked.recovered.iter().cloned());
                    if dry_run {
                        return Ok(restored);
                    }
                    let committed = locked.commit(
                        &plan.transaction,
                        &history.gate().exclusive(plan.transaction.paths()),
                    );
                    committed.map(|committed| landed(restored, &plan, committed))
                }
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if error.is_race() && attempt < ATTEMPTS => {}
                Err(error) if matches!(error.cause(), Error::NotKept(_)) && !verifies => {
                    verifies = true
                }
                outcome => return outcome.map_err(|error| self.refusal(error)),
            }
        }
        Err(Error::Raced.into())
    }

    fn describe(&self, plan: &UndoPlan) -> Result<Restored> {
        let (State { history, tree, workspace, .. }, budget) =
            (self.state, &Budget::of(QUERY_TIME));
        let mut restored = Restored {
            undoes: plan.transaction.step.undoes.unwrap_or_default(),
            ..Restored::default()
        };
        if let [step @ history::Step { command: Some(_), .. }] = &plan.steps[..] {
            restored.command = Some(step.summary(COMMAND_BYTES));
        }
        restored.warnings.clone_from(&plan.warnings);
        for repository in &plan.git {
            restored.warnings.extend(git::undo::check(repository, tree, budget)?);
            restored.notes.extend(moved_refs(repository));
        }
        let is_git = |line: &String| {
            line.split(' ').next().is_some_and(|program| program.rsplit('/').next() == Some("git"))
        };
        if plan.steps.iter().filter_map(|step| step.command.as_ref()).any(is_git) {
            restored
                .warnings
                .extend(git::undo::outside(tree, plan.changes.iter().map(StepFileChange::path)));
        }
        let (mut changes, mut room) = (plan.changes.clone(), SHOWN_BYTES);
        restored.others = history::fold(&mut changes);
        for change in changes {
            // A receipt gives the rev of a file that is only moved, too.
            let whole = change.with_bytes();
            let is_shown = whole.sides().all(ChangeSide::has_bytes)
                && whole.bytes() <= SHOWN_FILE_BYTES.min(room);
            match is_shown.then(|| loaded(history, &whole, &workspace.documents).ok()).flatten() {
                Some(loaded) => {
                    room -= whole.bytes();
                    restored.changes.push(loaded);
                }
                None => restored.others.push(FileRow::of(&whole)),
            }
        }
        self.check_rev(&restored).map(|()| restored)
    }

    fn check_rev(&self, restored: &Restored) -> Result<()> {
        let Some(rev) = &self.writing.rev else { return Ok(()) };
        let ([change], []) = (&restored.changes[..], &restored.others[..]) else {
            fail!(INVAL, "`rev` is of one file, so it goes only with the undo of a change to one");
        };
        match change.before.as_ref().map(|now| now.document.rev()) {
            Some(now) if now != *rev => {
                let stale =
                    Failure::new(Errno::STALE, format!("it has changed; its rev is now {now}"));
                Err(stale.in_file(change.path()))
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, error: Error) -> Failure {
        let advice = match &error {
            Error::Denied(_) => "; leave it out with ,glob=!NAME".into(),
            Error::Unkept(unkept) if !unkept.rest.is_empty() => self.glob_advice(unkept),
            Error::Unkept(_) => {
                "\nEarlier steps can still be undone, by their ids in .@timeline".into()
            }
            _ => String::new(),
        };
        Failure::from(error).advising(advice)
    }

    /// How to restore the rest. Too many names to leave out give way to their directories.
    fn glob_advice(&self, Unkept { lost, rest }: &Unkept) -> String {
        let literal = |path: &Path| {
            let special = |c: char| "\\[{*?".contains(c).then_some('\\').into_iter().chain([c]);
            format!("/{}", path.to_string_lossy().chars().flat_map(special).collect::<String>())
        };
        let option =
            |glob: &str| format!(",glob={}", encode(glob).replace(',', "%2C").replace('\'', "%27"));
        let leaving_out = |depth: usize| {
            let top = |(path, _): &(PathBuf, Loss)| path.iter().take(depth).collect::<PathBuf>();
            let tops: std::collections::BTreeSet<PathBuf> = lost.iter().map(top).collect();
            let given = self.writing.globs.iter().map(|glob| option(glob));
            let options: String =
                given.chain(tops.iter().map(|top| option(&format!("!{}", literal(top))))).collect();
            let rest: Vec<_> = rest
                .iter()
                .filter(|path| !path.ancestors().any(|above| tops.contains(above)))
                .collect();
            (options.len() < LONGEST_GLOBS && !rest.is_empty()).then_some((options, rest))
        };
        let deepest = lost.iter().map(|(path, _)| path.iter().count()).max().unwrap_or(1);
        let only_first = || (option(&literal(&rest[0])), vec![&rest[0]]);
        let (options, named) = (1..=deepest).rev().find_map(leaving_out).unwrap_or_else(only_first);
        let what = if named.len() == rest.len() { "the rest" } else { "some of the rest" };
        let names = Unkept::some(named.iter().map(|path| show_path(path)));
        let caller = self
            .writing
            .only_caller
            .iter()
            .map(|name| format!(",caller={}", encode(name).replace(',', "%2C")));
        let others: String = caller.chain(self.writing.force.then(|| ",force".into())).collect();
        format!("\nWrite the same to '.@undo{others}{options}' to restore {what}: {names}")
    }
}

fn landed(mut restored: Restored, plan: &UndoPlan, committed: history::Committed) -> Restored {
    let paths = plan.changes.iter().flat_map(StepFileChange::sides).map(|side| side.path.clone());
    restored.changed = paths.filter(|path| path.parent().is_some()).collect();
    let arrived =
        plan.changes.iter().filter(|it| it.before.as_ref().is_none_or(|old| old.path != it.path()));
    restored.made = arrived.map(|change| change.path().into()).collect();
    for paths in [&mut restored.changed, &mut restored.made] {
        paths.sort();
        paths.dedup();
    }
    restored.warnings.extend(committed.warnings);
    Restored { id: Some(committed.id), ..restored }
}

fn moved_refs(plan: &GitPlan) -> impl Iterator<Item = String> {
    let moved = |(name, _, next): &(String, Option<String>, Option<String>)| match next {
        Some(next) => {
            format!("git: {} is back at {}", git::short_ref(name), git::short_value(next))
        }
        None => format!("git: {} is removed", git::short_ref(name)),
    };
    let more = plan.refs.len().saturating_sub(MOST_REFS);
    plan.refs
        .iter()
        .take(MOST_REFS)
        .map(moved)
        .chain((more > 0).then(|| format!("git: +{more} more refs")))
}
