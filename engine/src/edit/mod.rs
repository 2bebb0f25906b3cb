//! Edits: request formats become operations, a pure plan makes changes of them, and one commit
//! path makes those real.

mod change;
mod commit;
mod formats;
mod gate;
mod gather;
mod history;
mod leftovers;
pub mod line_diff;
mod lock;
mod operation;
pub mod patch;
mod plan;
pub mod quoting;
mod record;
pub mod repository;
mod undo;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use std::time::{Duration, Instant};

use lensfs_tree::{Access, Policy, Tree};
use rustix::io::Errno;

pub use change::{Change, Metadata, Version, read_xattrs};
pub use formats::{is_decided, parse};
pub use gate::{Exclusive, Gate};
pub use history::History;
pub use line_diff::changed_in;

pub use operation::{Action, Content, Files, How, Operation, Place, Put, Transaction};
pub use plan::{read_span, take_back, take_back_over};

pub use record::{FileRecord, Header, Record, now};
pub use undo::undoing;

use crate::budget::Budget;
use crate::failure::{InFile, Result};
use crate::limits::LOCK_TIME;
use crate::name::Specs;
use crate::references::Oracle;
use crate::search::Finder;
use crate::source::Workspace;
use crate::storage::Storage;
use lock::EditLock;
use record::StoredPath;

/// How often an edit is planned if other programs keep changing its files.
const ATTEMPTS: usize = 6;
/// A plan that was this quick is made again with the gate held, so that it cannot lose twice to
/// the mount. A slower one would hold up FUSE workers.
const QUICK_PLAN: Duration = Duration::from_millis(250);

/// Gives the id for an edit of these paths.
type NextId<'a> = &'a dyn Fn(&[&Path]) -> Result<u64>;

/// What an edit finds files and uses with.
type Sources<'a> = (&'a Workspace, &'a Finder, Oracle<'a>);

/// Makes the edits of one source, one at a time.
pub struct Editor {
    /// With no policy, which is for plans: a commit or a rollback must be able to finish.
    tree: Arc<Tree>,
    guarded: Arc<Tree>,
    storage: Arc<Storage>,
    /// The names that no file may be given.
    specs: Specs,
    lock: EditLock,
    pruning: history::Pruning,
    gate: Arc<Gate>,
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
    pub id: Option<u64>,
    pub undoes: Option<u64>,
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
}

impl CheckedPlan {
    /// Drops a plan that was made for other bytes than these.
    pub fn for_data(self, data: &[u8]) -> CheckedPlan {
        let data_hash = crate::document::hash(data);
        CheckedPlan { data_hash, plan: self.plan.filter(|_| self.data_hash == data_hash) }
    }
}

impl Editor {
    pub fn new(tree: Arc<Tree>, storage: Arc<Storage>, specs: Specs) -> Editor {
        let gate = Arc::new(Gate::new(tree.clone()));
        let (tree, guarded) = (Arc::new(tree.with_policy(Policy::default())), tree);
        Editor {
            tree,
            guarded,
            storage,
            specs,
            lock: EditLock::default(),
            pruning: Default::default(),
            gate,
        }
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub fn history(&self) -> Result<History<'_>> {
        Ok(History { dir: self.storage.state()? })
    }

    /// `request` runs under the lock, so that `last` is still the last edit when it is undone.
    /// `patience` is for the wait for that lock; an edit that has begun is not interrupted.
    pub fn apply(
        &self,
        sources: Sources<'_>,
        origin: &Origin,
        patience: &Budget<'_>,
        (request, next_id): (&dyn Fn() -> Result<Transaction>, NextId<'_>),
        checked: &mut CheckedPlan,
    ) -> Result<Outcome> {
        let (tree, history) = (&*self.tree, self.history()?);
        let _locked = self.lock.take(tree, patience)?;
        tracing::debug!("took the edit lock");
        let recovered = commit::recover(tree, history)?;
        recovered.iter().for_each(|note| tracing::warn!("{note}"));
        let (mut hold, mut attempts) = (None::<gate::Exclusive<'_>>, 0);
        loop {
            let start = Instant::now();
            let (mut outcome, header) = self.plan(sources, origin, request()?, next_id, checked)?;
            outcome.warnings.splice(..0, recovered.iter().cloned());
            let Some(header) = header else { return Ok(outcome) };
            let is_quick = start.elapsed() < QUICK_PLAN;

            let paths = || outcome.changes.iter().flat_map(Change::paths);
            let held = hold.take().filter(|held| held.holds(paths()));
            let (id, record) = (header.id, Record::new(header, &outcome.changes));
            let held = held.unwrap_or_else(|| self.gate.exclusive(paths()));
            attempts += 1;
            match commit::commit(tree, history, record, &held) {
                Err(failure)
                    if failure.errno == Errno::STALE
                        && attempts < ATTEMPTS
                        && !patience.is_spent() =>
                {
                    tracing::debug!("planning again: {failure}");
                    hold = is_quick.then_some(held);
                }
                notes => {
                    outcome.warnings.extend(notes?);
                    drop(held);
                    if let Err(failure) = self.pruning.after_edit(history, id) {
                        outcome
                            .warnings
                            .push(format!("untidy: old edits could not be dropped ({failure})"));
                    }
                    tracing::debug!(id, "committed");
                    return Ok(outcome);
                }
            }
        }
    }

    /// What the transaction would do to the files as they are now. A dry run has no header.
    fn plan(
        &self,
        sources @ (workspace, finder, _): Sources<'_>,
        origin: &Origin,
        mut transaction: Transaction,
        next_id: NextId<'_>,
        checked: &mut CheckedPlan,
    ) -> Result<(Outcome, Option<Header>)> {
        let tree = &*self.guarded;
        repository::make_relative(tree, workspace, &mut transaction)?;
        let Transaction { operations, dry_run, mut prune, undoes, mut warnings, .. } = transaction;

        let inputs = gather::gather(tree, sources, origin, operations, &mut warnings)?;
        let fingerprint = inputs.fingerprint();
        let plan = match checked
            .plan
            .take()
            .filter(|(then, _)| *then == fingerprint && undoes.is_none())
        {
            Some((_, plan)) => plan,
            None => {
                let mut plan = plan::plan(&inputs, &workspace.documents, workspace.secrets)?;
                if undoes.is_none() {
                    let left = leftovers::warnings(&plan, workspace, finder, &inputs.renamed);
                    plan.warnings.extend(left);
                }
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
        let layout = commit::lay_out(tree, self.specs, &changes)?;
        tracing::debug!(files = changes.len(), dry_run, "planned");
        let (matches, made_dirs) =
            (plan.matches, layout.made_dirs.iter().map(|dir| dir.0.clone()).collect());
        let (swept, notes) = (inputs.swept(), inputs.notes);
        let mut outcome = Outcome {
            id: None,
            undoes,
            matches,
            notes,
            warnings,
            changes,
            unchanged,
            swept,
            made_dirs,
        };
        if dry_run {
            return Ok((outcome, None));
        }

        prune.retain(|dir| dir.starts_with(&origin.dir) && *dir != origin.dir);
        prune.sort_unstable_by(|a, b| b.cmp(a));
        prune.dedup();
        let header = Header {
            id: next_id(&outcome.changes.iter().flat_map(Change::paths).collect::<Vec<_>>())?,
            time: now(),
            time_ns: std::time::UNIX_EPOCH.elapsed().ok().map(|time| time.as_nanos() as i64),
            caller: origin.caller.clone(),
            undoes,
            unchanged: outcome
                .unchanged
                .iter()
                .map(|change| StoredPath(change.path().into()))
                .collect(),
            prune: prune.into_iter().map(StoredPath).collect(),
            process: std::process::id(),
            ..layout
        };
        outcome.id = Some(header.id);
        Ok((outcome, Some(header)))
    }

    /// Rolls back what a crash left, and gives what the user should be told.
    pub fn recover(&self) -> Result<Vec<String>> {
        let Some(history) =
            self.history().ok().filter(|history| commit::needs_recovery(history.dir))
        else {
            return Ok(Vec::new());
        };
        let _locked = self.lock.take(&self.tree, &Budget::of(LOCK_TIME))?;
        commit::recover(&self.tree, history)
    }

    /// Runs `work` under the edit lock, with what recovery has to tell.
    pub fn locked<T>(
        &self,
        patience: &Budget<'_>,
        work: impl FnOnce(Vec<String>) -> Result<T>,
    ) -> Result<T> {
        let _locked = self.lock.take(&self.tree, patience)?;
        work(commit::recover(&self.tree, self.history()?)?)
    }

    /// Runs `too` under the same lock.
    pub fn erase_history(&self, too: impl FnOnce() -> Result<()>) -> Result<()> {
        let _locked = self.lock.take(&self.tree, &Budget::of(LOCK_TIME))?;
        self.history()?.erase().and_then(|()| too())
    }

    /// Waits for the edit in progress, and lets no other begin.
    pub fn close(&self) {
        self.lock.close()
    }
}
