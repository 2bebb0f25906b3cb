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
mod plan;
mod quoting;
mod record;
mod undo;

use std::path::PathBuf;

use lensfs_tree::Tree;

pub use change::{Change, Version};
pub use formats::{is_decided, parse};
pub use history::History;
pub use line_diff::Run;
pub use lock::stop_editing;
pub use operation::{Action, Content, Files, How, Operation, Place, Put, Transaction};
pub use plan::read_span;
pub use quoting::quote;
pub use record::{Header, now};
pub use undo::undoing;

use crate::failure::Result;
use crate::search::Finder;
use crate::workspace::{Storage, Workspace};
use lock::EditLock;
use record::{Record, StoredPath};

pub struct Editor<'a> {
    pub workspace: &'a Workspace,
    pub finder: &'a Finder,
    pub storage: &'a Storage,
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
pub struct Rehearsal(Option<(u128, plan::Plan)>);

impl Editor<'_> {
    /// `request` runs under the lock, so that `last` is still the last edit when it is undone.
    pub fn apply(
        &self,
        origin: &Origin,
        request: impl FnOnce() -> Result<Transaction>,
        rehearsal: &mut Rehearsal,
    ) -> Result<Outcome> {
        let (tree, state) = (&*self.workspace.tree, self.storage.state()?);
        let _lock = EditLock::take(tree)?;
        let mut warnings = commit::recover(tree, state)?;
        warnings.iter().for_each(|note| log::warn!("{note}"));
        let Transaction { operations, dry_run, mut prune, undoes, warnings: noted } = request()?;
        warnings.extend(noted);

        let inputs = gather::gather(self, origin, operations, &mut warnings)?;
        let fingerprint = inputs.fingerprint();
        let plan =
            match rehearsal.0.take().filter(|(then, _)| *then == fingerprint && undoes.is_none()) {
                Some((_, plan)) => plan,
                None => plan::plan(&inputs, &self.workspace.documents, self.workspace.secrets)?,
            };
        rehearsal.0 = dry_run.then(|| (fingerprint, plan.clone()));
        warnings.extend(plan.warnings);
        let (unchanged, changes): (Vec<Change>, Vec<Change>) =
            plan.changes.into_iter().partition(Change::is_nothing);
        let layout = commit::lay_out(tree, &changes)?;
        let mut outcome =
            Outcome { id: None, undoes, matches: plan.matches, warnings, changes, unchanged };
        if dry_run {
            return Ok(outcome);
        }

        prune.retain(|dir| dir.starts_with(&origin.dir) && *dir != origin.dir);
        prune.sort_unstable_by(|a, b| b.cmp(a));
        prune.dedup();
        let header = Header {
            id: History(state).newest()? + 1,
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
            state,
            Record::new(header, &outcome.changes),
        )?);
        Ok(outcome)
    }
}

/// Rolls back what a crash left, and gives what the user should be told.
pub fn recover(tree: &Tree, storage: &Storage) -> Result<Vec<String>> {
    let Some(state) = storage.state().ok().filter(|state| commit::needs_recovery(state)) else {
        return Ok(Vec::new());
    };
    let _lock = EditLock::take(tree)?;
    commit::recover(tree, state)
}

pub fn erase_history(tree: &Tree, storage: &Storage) -> Result<()> {
    let _lock = EditLock::take(tree)?;
    History(storage.state()?).erase()
}
