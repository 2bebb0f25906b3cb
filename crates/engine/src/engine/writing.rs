//! Writing a name: what the bytes mean, applying them, and keeping the receipt.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::Engine;
use super::undoing::Undoing;
use crate::callers::LastError;
use crate::receipt::{Receipt, Restored};
use crate::views::{self, Accepts, Writing};
use lensfs_edit::{
    self as edit, CheckedPlan, EditAction, EditRequest, FileSelection, How, NewContent, Operation,
    Origin, Outcome, Place, Put, read_span,
};
use lensfs_history::{PROMPT, START, UndoRequest};
use lensfs_workspace::budget::{Budget, Request};
use lensfs_workspace::document::hash;
use lensfs_workspace::failure::{Cause, Failure, InFile, Result, fail};
use lensfs_workspace::limits::{LOCK_TIME, REQUEST_BYTES};
use lensfs_workspace::name::{Subject, Target, decode};
use lensfs_workspace::source::Loaded;

/// How the bytes of a write arrive. It matters only for a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Truncate,
    Append,
    /// Writes land on a copy of the content.
    Modify,
    /// A finished file was renamed over the name, by a program that may have read the span first.
    Rename {
        as_read: Option<u128>,
    },
}

/// One write to a writable view, from its open until it is applied.
pub struct Draft {
    engine: Engine,
    writing: Writing,
    is_json: bool,
    origin: Origin,
    /// For a span: where the text goes, and how.
    put: Option<Put>,
    initial: Option<Vec<u8>>,
    /// Where the request's paths start, if not at the root.
    start: Option<PathBuf>,
    checked: CheckedPlan,
    path: PathBuf,
}

enum Done {
    Edited(Outcome),
    Restored(Restored),
    /// A checkpoint of this name.
    Marked(String),
}

pub struct Applied {
    /// As the view shows it.
    pub receipt: String,
    /// The real files that changed.
    pub changed: Vec<PathBuf>,
    /// The files and directories that are new at their paths, outermost first.
    pub made: Vec<PathBuf>,
}

impl Engine {
    /// Begins a write. Nothing changes before [`Draft::commit`].
    pub fn write(&self, path: &Path, opening: Opening, request: &Request<'_>) -> Result<Draft> {
        let _span = self.span("write", path).entered();
        self.draft(path, opening, request)
            .map_err(|failure| self.note_failure(path, request, failure))
    }

    fn draft(&self, path: &Path, opening: Opening, request: &Request<'_>) -> Result<Draft> {
        let at = self.locate(path, request)?;
        if at.past.is_some() {
            fail!(ROFS, "the past cannot be changed; copy from it, or write to .@undo");
        }
        let Some(name) = at.name else { return Err(Failure::from(Cause::NotAView)) };
        if self.state.settings.read_only {
            fail!(ROFS, "this workspace is read-only");
        }
        let writable = match &name.target {
            Target::View(spec, argument) => {
                let view = views::parse(spec, &name.options)?;
                view.writing().map(|writing| (writing, view.is_json, argument))
            }
            _ => None,
        };
        let Some((writing, is_json, argument)) = writable else {
            fail!(
                ACCESS,
                "this view cannot be written; write to .@edit, FILE.@symbol/NAME or FILE.@lines/A-B"
            );
        };
        let (dir, file) = match (name.subject, writing.accepts) {
            (Subject::File, _) => (PathBuf::new(), Some(name.path.clone())),
            (Subject::Directory, Accepts::Request) => (name.path.clone(), None),
            (Subject::Directory, _) => (PathBuf::new(), None),
        };
        let (put, initial) = match writing.accepts {
            Accepts::Span(place) => {
                let place = place(&String::from_utf8_lossy(&decode(argument)))?;
                self.open_span(&name.path, place, opening, request)
                    .map(|(put, initial)| (Some(put), initial))?
            }
            _ => (None, None),
        };
        let origin = Origin { dir, file, caller: (request.caller)() };
        let (engine, path) = (self.clone(), path.to_owned());
        Ok(Draft {
            engine,
            writing,
            is_json,
            origin,
            put,
            initial,
            start: None,
            checked: CheckedPlan::default(),
            path,
        })
    }

    /// Gives the operation, and the bytes that writes land on.
    fn open_span(
        &self,
        file: &Path,
        place: Place,
        opening: Opening,
        request: &Request<'_>,
    ) -> Result<(Put, Option<Vec<u8>>)> {
        let put =
            Put { place, how: How::Replace, content: NewContent::Bytes(Vec::new()), as_read: None };
        let workspace = &self.state.workspace;
        let load = || workspace.load(&workspace.resolve(file, true)?, &self.budget(request));
        // Overloads can be read together, but not written. A shell tells only of a failed open.
        if let Place::Symbol(name) = &put.place
            && let Ok(Loaded { document, .. }) = load()
            && document.outline().is_ok_and(|outline| outline.overloads(name).is_some())
        {
            read_span(&document, &put.place).in_file(file)?;
        }
        Ok(match opening {
            Opening::Truncate => (put, Some(Vec::new())),
            Opening::Append => (Put { how: How::After, ..put }, None),
            Opening::Rename { as_read } => (Put { as_read, ..put }, None),
            Opening::Modify => {
                let file = load()?;
                let text = &file.document.text()[read_span(&file.document, &put.place)?];
                let is_symbol = matches!(put.place, Place::Symbol(_));
                let initial = if is_symbol { file.document.source(text) } else { text.into() };
                (Put { as_read: Some(hash(text)), ..put }, Some(initial.into_owned()))
            }
        })
    }
}

impl Draft {
    /// The bytes that writes land on, by offset; `None` if writes form a stream.
    pub fn take_initial(&mut self) -> Option<Vec<u8>> {
        self.initial.take()
    }

    /// For bytes that come from another process than the one that opened the view.
    pub fn set_caller(&mut self, caller: String) {
        self.origin.caller = caller;
    }

    /// For a writer who stands in this directory, and names files from there.
    pub fn start_paths_at(&mut self, dir: &Path) {
        self.start = Some(dir.into()).filter(|_| dir.file_name().is_some());
    }

    /// Whether the data so far is a whole request, or can no longer become one.
    pub fn is_decided(&self, data: &[u8]) -> bool {
        match self.writing.accepts {
            Accepts::Request => edit::is_decided(data),
            Accepts::Undo => {
                UndoRequest::is_whole(data)
                    || UndoRequest::parse(data).is_ok_and(|it| !matches!(it, UndoRequest::Since(_)))
            }
            Accepts::Checkpoint => data.ends_with(b"\n"),
            Accepts::Prompt | Accepts::Run | Accepts::Span(_) => false,
        }
    }

    /// Whether it is to land at its write. A shell's builtin tells of no failure that comes later.
    pub fn is_final(&self, data: &[u8]) -> bool {
        matches!(self.writing.accepts, Accepts::Undo) && UndoRequest::is_whole(data)
    }

    /// Says whether the write would land. Only a refusal is kept.
    pub fn check(&mut self, data: &[u8], request: &Request<'_>) -> Result<()> {
        self.apply(data, true, request).map(drop)
    }

    pub fn commit(&mut self, data: &[u8], request: &Request<'_>) -> Result<Applied> {
        let (done, state) = (self.apply(data, false, request)?, &self.engine.state);
        let (mut receipt, changed, made) = match done {
            Done::Marked(name) => {
                state.callers.update(&self.origin.caller, |caller| caller.error = None);
                let receipt = if self.is_json {
                    state.redactor.json(serde_json::json!({ "ok": true, "name": name }))
                } else {
                    state.redactor.text(format!("ok: checkpoint {name}\n"))
                };
                return Ok(Applied { receipt, changed: Vec::new(), made: Vec::new() });
            }
            Done::Edited(outcome) => {
                let landed = || outcome.changes.iter().filter(|_| outcome.id.is_some());
                let arrived = landed().filter_map(|change| Some(&change.arrives()?.path));
                let made = outcome
                    .made_dirs
                    .iter()
                    .filter(|_| outcome.id.is_some())
                    .chain(arrived)
                    .cloned()
                    .collect();
                (
                    Receipt::of(&outcome, state.workspace.secrets),
                    landed().flat_map(|change| change.paths()).map(Path::to_owned).collect(),
                    made,
                )
            }
            Done::Restored(mut restored) => {
                let (changed, made) =
                    (std::mem::take(&mut restored.changed), std::mem::take(&mut restored.made));
                (Receipt::of_restore(restored, state.workspace.secrets), changed, made)
            }
        };
        let is_brief = self.writing.is_brief;
        // A saved receipt cannot keep its files for later.
        if is_brief || state.callers.are_saved() {
            receipt.name_symbols();
        }
        let text = match self.is_json {
            true => state.redactor.json(receipt.json(is_brief)),
            false => state.redactor.text(receipt.text(is_brief)),
        };
        state.callers.update(&self.origin.caller, |caller| {
            (caller.receipt, caller.error) = (Some(receipt), None)
        });
        // A rename across a tree is a sweep, not use.
        if let [path] = &changed[..] {
            state.frecency.note_use(path);
        }
        Ok(Applied { receipt: text, changed, made })
    }

    /// Keeps a refusal as the receipt and in `.@error`, and gives it as it may be shown.
    pub fn refuse(&self, failure: Failure) -> Failure {
        let failure = self.engine.state.redactor.failure(failure);
        tracing::debug!("refused: {failure}");
        let receipt = Receipt::refusal(failure.message(), self.writing.dry_run);
        self.engine.state.callers.update(&self.origin.caller, |caller| {
            (caller.receipt, caller.error) = (Some(receipt), Some(LastError::from(&failure)))
        });
        failure
    }

    fn apply(&mut self, data: &[u8], is_check: bool, request: &Request<'_>) -> Result<Done> {
        let _span = self.engine.span("write", &self.path).entered();
        let mut checked = std::mem::take(&mut self.checked).for_data(data);
        let done = self.carry_out(
            data,
            is_check || self.writing.dry_run,
            &Budget::for_request(request, LOCK_TIME),
            &mut checked,
        );
        self.checked = checked;
        done.map_err(|failure| self.refuse(failure))
    }

    fn carry_out(
        &self,
        data: &[u8],
        dry_run: bool,
        patience: &Budget<'_>,
        checked: &mut CheckedPlan,
    ) -> Result<Done> {
        let (state, origin) = (&*self.engine.state, &self.origin);
        if data.len() > REQUEST_BYTES {
            return Err(Failure::from(Cause::RequestTooLarge));
        }
        match self.writing.accepts {
            Accepts::Checkpoint => {
                Ok(Done::Marked(state.history.checkpoint(data, &origin.caller, dry_run)?.into()))
            }
            Accepts::Prompt => {
                if !dry_run {
                    state.history.note_prompt(&origin.caller, data)?;
                }
                Ok(Done::Marked(PROMPT.into()))
            }
            Accepts::Run => {
                let text = String::from_utf8_lossy(data);
                let mut words = text.splitn(3, ' ');
                let mut run = || {
                    Some((
                        (words.next()?.parse().ok()?, words.next()?.parse().ok()?),
                        words.next()?,
                    ))
                };
                let Some((process, command)) = run() else {
                    fail!(INVAL, "write a process id, its start time and its command");
                };
                if !dry_run {
                    state.history.note_run(&origin.caller, process, command.as_bytes())?;
                }
                Ok(Done::Marked(START.into()))
            }
            Accepts::Undo => {
                let undoing =
                    Undoing { state, caller: &origin.caller, writing: &self.writing, patience };
                undoing.run(data, dry_run).map(Done::Restored)
            }
            Accepts::Request | Accepts::Span(_) => {
                let spans = RefCell::new(Vec::new());
                let transaction = || {
                    let mut transaction = self.with_options(self.transaction(data)?, dry_run)?;
                    spans.replace(state.reads.check(
                        &origin.caller,
                        &mut transaction.operations,
                        origin.file.as_deref(),
                        &state.workspace,
                    )?);
                    Ok(transaction)
                };
                let outcome = state.apply(origin, patience, transaction, checked)?;
                if outcome.id.is_some() {
                    state.reads.note_edit(&origin.caller, &spans.take(), &outcome.changes);
                }
                Ok(Done::Edited(outcome))
            }
        }
    }

    fn transaction(&self, data: &[u8]) -> Result<EditRequest> {
        let Some(put) = &self.put else {
            let mut transaction = edit::parse(data)?;
            self.start.iter().for_each(|dir| transaction.start_at(dir));
            return Ok(transaction);
        };
        let put = Put { content: NewContent::Bytes(data.into()), ..put.clone() };
        Ok(EditRequest {
            operations: vec![Operation::new(FileSelection::Implied, EditAction::Put(put))],
            ..EditRequest::default()
        })
    }

    fn with_options(&self, mut transaction: EditRequest, dry_run: bool) -> Result<EditRequest> {
        transaction.dry_run |= dry_run;
        for operation in &mut transaction.operations {
            operation.force |= self.writing.force;
            match (&self.writing.rev, &operation.rev) {
                (Some(one), Some(other)) if one != other => {
                    fail!(INVAL, "the name and the request give different revs")
                }
                (Some(rev), None) => operation.rev = Some(rev.clone()),
                _ => {}
            }
        }
        Ok(transaction)
    }
}
