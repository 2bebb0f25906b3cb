//! From a request to a transaction.
//!
//! `formats` reads a request as operations. `gather` finds their files. `plan` works out each
//! file's new bytes and checks its syntax, and changes nothing. `layout` turns those changes into the
//! actions of a transaction. Landing that, and undoing it, are left to `history`.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod change;
mod formats;
mod gather;
mod layout;
mod leftovers;
mod operation;
pub mod patch;
mod plan;
pub mod repository;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lensfs_history::StepId;
use lensfs_history::{self as history, Exclusive, History, Step};
use lensfs_tree::{Access, Tree};

pub use change::{Change, Metadata, Version};
pub use formats::{is_decided, parse};
pub use operation::{
    EditAction, EditRequest, FileSelection, How, NewContent, Operation, Place, Put,
};
pub use plan::read_span;

use lensfs_references::Oracle;
use lensfs_search::Finder;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{InFile, Result};
use lensfs_workspace::name::Specs;
use lensfs_workspace::source::Workspace;

/// How often an edit is planned if other programs keep changing its files.
pub const ATTEMPTS: usize = 6;
/// A plan that was this quick is made again with the gate held, so that it cannot lose twice to
/// the mount. A slower one would hold up FUSE workers.
const QUICK_PLAN: Duration = Duration::from_millis(250);
/// Not every change is counted, such as one on another machine, so what was found is soon dropped.
const USES_LAST: Duration = Duration::from_millis(250);

/// What an edit finds files and uses with.
type Sources<'a> = (&'a Workspace, &'a Finder, Oracle<'a>);

/// Makes the edits of one source, one at a time.
pub struct Editor {
    pub tree: Arc<Tree>,
    pub history: Arc<History>,
    /// The names that no file may be given.
    pub specs: Specs,
}

/// Where a request was written, and by whom.
#[derive(Clone)]
pub struct Origin {
    pub dir: PathBuf,
    /// The file of `F.@edit`.
    pub file: Option<PathBuf>,
    pub caller: String,
}

/// What an edit did, or for a dry run would do.
#[derive(Default)]
pub struct Outcome {
    /// `None` for a dry run.
    pub id: Option<StepId>,
    pub undoes: Option<StepId>,
    pub matches: Option<usize>,
    /// What a rename did, and what it left.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub changes: Vec<Change>,
    pub unchanged: Vec<Change>,
    /// The files whose new lines a regex, a glob or a rename made, which the writer has not seen.
    pub swept: BTreeSet<PathBuf>,
    /// Outermost first.
    pub made_dirs: Vec<PathBuf>,
}

/// The plan from a check of a request, which holds while its files stay as they are.
#[derive(Default)]
pub struct CheckedPlan {
    data_hash: u128,
    /// With the fingerprint of its inputs.
    plan: Option<(u128, plan::Plan)>,
    uses: Option<GatheredRenames>,
}

/// What a check of renames has found. A commit that follows at once need not find it again.
struct GatheredRenames {
    inputs: plan::Inputs,
    warnings: Vec<String>,
    /// The tree's, from before the search.
    change_count: u64,
    ended: Instant,
}

impl CheckedPlan {
    /// Drops a plan that was made for other bytes than these.
    pub fn for_data(self, data: &[u8]) -> CheckedPlan {
        let data_hash = lensfs_workspace::document::hash(data);
        if self.data_hash == data_hash {
            self
        } else {
            CheckedPlan { data_hash, ..Default::default() }
        }
    }
}

impl Editor {
    /// `request` runs under the lock. `patience` is for the wait for that lock; an edit that has
    /// begun is not interrupted.
    pub fn apply(
        &self,
        sources: Sources<'_>,
        origin: &Origin,
        patience: &Budget<'_>,
        request: &dyn Fn() -> Result<EditRequest>,
        checked: &mut CheckedPlan,
    ) -> Result<Outcome> {
        let locked = self.history.lock(&|| patience.patience())?;
        tracing::debug!("took the edit lock");
        locked.recovered.iter().for_each(|note| tracing::warn!("{note}"));
        let (mut hold, mut attempts) = (None::<Exclusive<'_>>, 0);
        loop {
            let start = Instant::now();
            let (mut outcome, transaction) = self.plan(sources, origin, request()?, checked)?;
            outcome.warnings.splice(..0, locked.recovered.iter().cloned());
            let Some(transaction) = transaction else { return Ok(outcome) };
            let is_quick = start.elapsed() < QUICK_PLAN;

            let held = hold.take().filter(|held| held.holds(transaction.paths()));
            let held = held.unwrap_or_else(|| self.history.gate().exclusive(transaction.paths()));
            attempts += 1;
            match locked.commit(&transaction, &held) {
                Err(error) if error.is_race() && attempts < ATTEMPTS && !patience.is_spent() => {
                    tracing::debug!("planning again: {error}");
                    hold = is_quick.then_some(held);
                }
                committed => {
                    let history::Committed { id, warnings } = committed?;
                    outcome.warnings.extend(warnings);
                    tracing::debug!(%id, "committed");
                    return Ok(Outcome { id: Some(id), ..outcome });
                }
            }
        }
    }

    /// What the transaction would do to the files as they are now. A dry run has nothing to commit.
    fn plan(
        &self,
        sources @ (workspace, finder, _): Sources<'_>,
        origin: &Origin,
        mut transaction: EditRequest,
        checked: &mut CheckedPlan,
    ) -> Result<(Outcome, Option<history::Transaction>)> {
        let tree = &*self.tree;
        repository::make_relative(tree, workspace, &mut transaction)?;
        let EditRequest { operations, dry_run, mut prune, mut warnings, .. } = transaction;

        let only_renames = operations.iter().all(|it| matches!(it.action, EditAction::Rename(_)));
        let change_count = only_renames.then(|| finder.change_count()).flatten();
        let is_current = |found: &GatheredRenames| {
            Some(found.change_count) == change_count && found.ended.elapsed() < USES_LAST
        };
        let (inputs, gathering_warnings) = match checked.uses.take().filter(is_current) {
            Some(found) => (found.inputs, found.warnings),
            None => {
                let mut more = Vec::new();
                (gather::gather(tree, sources, origin, operations, &mut more)?, more)
            }
        };
        warnings.extend(gathering_warnings.iter().cloned());
        let fingerprint = inputs.fingerprint();
        let plan = match checked.plan.take().filter(|(then, _)| *then == fingerprint) {
            Some((_, plan)) => plan,
            None => {
                let mut plan = plan::plan(&inputs, &workspace.documents, workspace.secrets)?;
                let left = leftovers::warnings(&plan, workspace, finder, &inputs.renamed)?;
                plan.warnings.extend(left);
                plan
            }
        };
        checked.plan = dry_run.then(|| (fingerprint, plan.clone()));
        warnings.extend(plan.warnings);
        let (unchanged, changes): (Vec<Change>, Vec<Change>) =
            plan.changes.into_iter().partition(Change::is_nothing);
        for path in changes.iter().flat_map(Change::paths) {
            tree.policy().check(path, Access::Change).in_file(path)?;
        }
        prune.retain(|dir| dir.starts_with(&origin.dir) && *dir != origin.dir);
        prune.sort_unstable_by(|a, b| b.cmp(a));
        prune.dedup();
        let (actions, made_dirs) = layout::lay_out(tree, self.specs, &changes, &prune)?;
        tracing::debug!(files = changes.len(), dry_run, "planned");
        let paths = unchanged.iter().map(|change| change.path().into());
        let step =
            Step { caller: origin.caller.clone(), unchanged: paths.collect(), ..Step::default() };
        let (matches, swept, notes) = (plan.matches, inputs.swept(), inputs.notes.clone());
        checked.uses = change_count.filter(|_| dry_run).map(|change_count| GatheredRenames {
            inputs,
            warnings: gathering_warnings,
            change_count,
            ended: Instant::now(),
        });
        let outcome = Outcome {
            id: None,
            undoes: None,
            matches,
            notes,
            warnings,
            changes,
            unchanged,
            swept,
            made_dirs,
        };
        Ok((outcome, (!dry_run).then_some(history::Transaction { step, actions, force: false })))
    }
}
