//! Edits: request formats become operations, a pure plan makes changes of them, and one commit
//! path makes those real.

mod change;
mod commit;
mod formats;
mod gather;
mod history;
mod line_diff;
mod lock;
mod operation;
pub mod patch;
mod plan;
mod quoting;
mod record;
pub mod repository;
mod undo;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use lensfs_tree::Tree;

pub use change::Change;
pub use formats::{is_decided, parse};
pub use history::History;

pub use operation::{Action, Content, Files, How, Operation, Place, Put, Transaction};
pub use plan::read_span;

pub use record::{Header, now};
pub use undo::undoing;

use crate::budget::Budget;
use crate::failure::Result;
use crate::limits::LOCK_TIME;
use crate::name::Specs;
use crate::search::Finder;
use crate::source::Workspace;
use crate::storage::Storage;
use lock::EditLock;
use record::{Record, StoredPath};

/// Makes the edits of one source, one at a time.
pub struct Editor {
    tree: Arc<Tree>,
    storage: Arc<Storage>,
    /// The names that no file may be given.
    specs: Specs,
    lock: EditLock,
    newest_seen: AtomicU64,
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
pub struct Outcome {
    /// `None` for a dry run.
    pub id: Option<u64>,
    pub undoes: Option<u64>,
    pub matches: Option<usize>,
    pub warnings: Vec<String>,
    pub changes: Vec<Change>,
    pub unchanged: Vec<Change>,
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
        Editor { tree, storage, specs, lock: EditLock::default(), newest_seen: 0.into() }
    }

    pub fn history(&self) -> Result<History<'_>> {
        Ok(History { dir: self.storage.state()?, seen: &self.newest_seen })
    }

    /// `request` runs under the lock, so that `last` is still the last edit when it is undone.
    /// `patience` is for the wait for that lock; an edit that has begun is not interrupted.
    pub fn apply(
        &self,
        (workspace, finder): (&Workspace, &Finder),
        origin: &Origin,
        patience: &Budget<'_>,
        request: impl FnOnce() -> Result<Transaction>,
        checked: &mut CheckedPlan,
    ) -> Result<Outcome> {
        let (tree, history) = (&*self.tree, self.history()?);
        let _locked = self.lock.take(tree, patience)?;
        tracing::debug!("took the edit lock");
        let mut warnings = commit::recover(tree, history)?;
        warnings.iter().for_each(|note| tracing::warn!("{note}"));
        let mut transaction = request()?;
        repository::make_relative(tree, workspace, &mut transaction)?;
        let Transaction { operations, dry_run, mut prune, undoes, warnings: noted, .. } =
            transaction;
        warnings.extend(noted);

        let inputs = gather::gather(tree, workspace, finder, origin, operations, &mut warnings)?;
        let fingerprint = inputs.fingerprint();
        let plan = match checked
            .plan
            .take()
            .filter(|(then, _)| *then == fingerprint && undoes.is_none())
        {
            Some((_, plan)) => plan,
            None => plan::plan(&inputs, &workspace.documents, workspace.secrets)?,
        };
        checked.plan = dry_run.then(|| (fingerprint, plan.clone()));
        warnings.extend(plan.warnings);
        let (unchanged, changes): (Vec<Change>, Vec<Change>) =
            plan.changes.into_iter().partition(Change::is_nothing);
        let layout = commit::lay_out(tree, self.specs, &changes)?;
        tracing::debug!(files = changes.len(), dry_run, "planned");
        let mut outcome =
            Outcome { id: None, undoes, matches: plan.matches, warnings, changes, unchanged };
        if dry_run {
            return Ok(outcome);
        }

        prune.retain(|dir| dir.starts_with(&origin.dir) && *dir != origin.dir);
        prune.sort_unstable_by(|a, b| b.cmp(a));
        prune.dedup();
        let header = Header {
            id: history.newest()? + 1,
            time: now(),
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
        outcome.warnings.extend(commit::commit(
            tree,
            history,
            Record::new(header, &outcome.changes),
        )?);
        tracing::debug!(id = outcome.id, "committed");
        Ok(outcome)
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

    pub fn erase_history(&self) -> Result<()> {
        let _locked = self.lock.take(&self.tree, &Budget::of(LOCK_TIME))?;
        self.history()?.erase()
    }

    /// Waits for the edit in progress, and lets no other begin.
    pub fn close(&self) {
        self.lock.close()
    }
}
