//! A write to `.@undo`. An edit is taken back by its record where that fits, and all else by the
//! timeline.

use rustix::io::Errno;

use crate::budget::Budget;
use crate::edit::{self, CheckedPlan, Origin, Outcome, Transaction};
use crate::failure::{Failure, Result, fail};
use crate::source::Globs;
use crate::state::State;
use crate::timeline::{Restored, UndoOptions, UndoRequest};
use crate::views::Writing;

pub enum Undone {
    ByRecord(Outcome),
    ByTimeline(Restored),
}

pub struct Undoing<'a> {
    pub state: &'a State,
    pub origin: &'a Origin,
    pub writing: &'a Writing,
    pub patience: &'a Budget<'a>,
}

impl Undoing<'_> {
    /// `finish` adds the options of the view to a transaction.
    pub fn run(
        &self,
        data: &[u8],
        dry_run: bool,
        finish: &dyn Fn(Transaction) -> Result<Transaction>,
    ) -> Result<Undone> {
        let (state, request) = (self.state, UndoRequest::parse(data)?);
        let is_one_edit = matches!(request, UndoRequest::Last)
            || matches!(request, UndoRequest::Steps(first, last) if first == last);
        if !is_one_edit || !self.writing.globs.is_empty() || self.writing.force {
            return self.by_timeline(&request, dry_run).map(Undone::ByTimeline);
        }
        let has_record = std::cell::Cell::new(false);
        let transaction = || {
            let ((id, _), warnings) = match request {
                UndoRequest::Steps(id, _) => ((id, id), Vec::new()),
                _ => self.last_edit()?,
            };
            let transaction = edit::undoing(state.editor.history()?, id)?;
            has_record.set(true);
            finish(Transaction { warnings, ..transaction })
        };
        let failure =
            match state.apply(self.origin, self.patience, transaction, &mut CheckedPlan::default())
            {
                Err(failure)
                    if matches!(failure.errno, Errno::STALE | Errno::NOENT | Errno::EXIST)
                        && self.writing.rev.is_none() =>
                {
                    failure
                }
                outcome => return outcome.map(Undone::ByRecord),
            };
        // The timeline can follow the file through later moves, or name the step in the way.
        let has_recorded = state.timeline.has_recorded();
        if has_record.get() && !has_recorded {
            return Err(failure);
        }
        match self.by_timeline(&request, dry_run) {
            Err(second) if second.errno == Errno::NOENT && (has_record.get() || !has_recorded) => {
                Err(failure)
            }
            outcome => outcome.map(Undone::ByTimeline),
        }
    }

    fn by_timeline(&self, request: &UndoRequest, dry_run: bool) -> Result<Restored> {
        let (State { editor, timeline, workspace, .. }, caller) = (self.state, &self.origin.caller);
        if self.writing.rev.is_some() {
            return Err(Failure::invalid(
                "`rev` is of one file, so it goes only with the undo of one edit",
            ));
        }
        let globs = &Globs::new(self.writing.globs.iter().map(String::as_str))?;
        editor.locked(self.patience, |mut warnings| {
            warnings.extend(timeline.recover()?);
            timeline.flush()?;
            let (steps, noted) = match request {
                UndoRequest::Last => self.last_edit()?,
                request => timeline.select(request, caller)?,
            };
            let options = UndoOptions { caller, globs, force: self.writing.force, dry_run };
            let mut restored =
                timeline.restore(steps, &options, &workspace.documents, editor.gate())?;
            restored.warnings.splice(..0, warnings.into_iter().chain(noted));
            Ok(restored)
        })
    }

    /// `last` never reaches another caller's edit.
    fn last_edit(&self) -> Result<((u64, u64), Vec<String>)> {
        let caller = &self.origin.caller;
        let id = match self.state.latest_edit(caller, None)? {
            Some((id, true)) => id,
            Some((id, false)) => fail!(
                NOENT,
                "this caller has made no edit. The latest is edit {id}, by another; write its id to undo it"
            ),
            None => fail!(NOENT, "there is no edit to undo"),
        };
        // A timeline that cannot be read does not stand in the way of the history.
        let later: Vec<String> = self
            .state
            .timeline
            .commands_after(id, caller)
            .unwrap_or_default()
            .iter()
            .map(u64::to_string)
            .collect();
        let warning = format!(
            "later_commands: your step {} came after that edit, and stays; `back` undoes commands too",
            later.join(", ")
        );
        Ok(((id, id), (!later.is_empty()).then_some(warning).into_iter().collect()))
    }
}
