//! `.@diff`: the patch of an edit, of any steps, or of all that has changed since a point.

use std::path::Path;

use bstr::ByteSlice;
use serde_json::{Value, json};

use super::past::patches::PastEdit;
use super::past::steps::require_caller;
use super::{Context, Output, View};
use crate::hunks;
use crate::point::{BASE, Point};
use crate::review::StepChanges;
use lensfs_history::{Error, UndoOptions, UndoRequest};
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::{Globs, read_file};

pub struct DiffView {
    id: Option<String>,
    since: Option<String>,
    /// An undo whose hunks are to be listed.
    hunks: Option<String>,
    caller: Option<String>,
    globs: Vec<String>,
    force: bool,
    is_for_git: bool,
    binary: bool,
}

pub enum FoundDiff {
    /// With whether its repository names objects by SHA-256.
    Patch(PastEdit, bool),
    Hunks(Value),
}

impl View for DiffView {
    const SPEC: Spec = Spec {
        name: "diff",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "the last edit's patch, or ,id=N",
    };

    type Found = FoundDiff;

    fn parse(options: &mut Options) -> DiffView {
        options.conflict("id", &["since", "hunks"]);
        options.conflict("since", &["hunks"]);
        options.requires("binary", "git");
        options.requires("hunks", "json");
        DiffView {
            id: options.text("id"),
            since: options.text("since"),
            hunks: options.text("hunks"),
            caller: options.text("caller"),
            globs: options.texts("glob"),
            force: options.flag("force"),
            is_for_git: options.flag("git"),
            binary: options.flag("binary"),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<FoundDiff> {
        let (&Context { state, budget, .. }, asker) = (context, (context.caller)());
        let (globs, only_caller) =
            (Globs::new(self.globs.iter().map(String::as_str))?, self.caller.as_deref());
        require_caller(only_caller, context)?;
        let admits = |path: &Path| globs.admit(path, false);
        let options = UndoOptions { caller: &asker, only_caller, admits: None, force: self.force };
        let (id, changes) = if let Some(request) = &self.hunks {
            let admits = |path: &Path, is_dir| globs.admit(path, is_dir);
            let options = UndoOptions { admits: Some(&admits), ..options };
            let files = match state
                .history
                .plan_files(&UndoRequest::parse(request.as_bytes())?, &options)
            {
                Err(Error::GlobFitsNothing) if globs.is_empty() => Vec::new(),
                plan => hunks::files(&plan?, state),
            };
            return Ok(FoundDiff::Hunks(
                files.iter().map(|it| it.json(context.workspace.secrets)).collect(),
            ));
        } else if self.since.as_deref() == Some(BASE)
            && state.settings.fork.is_some()
            && let Point::Base(base) =
                Point::named((None, context.caller), BASE.as_bytes(), context.path, state, budget)?
        {
            if only_caller.is_some() {
                fail!(INVAL, "the base does not know who changed what; count from `start` instead");
            }
            (None, StepChanges::since_base(&base, &admits, state, budget)?)
        } else if let Some(point) = &self.since {
            let request = UndoRequest::Since(point.clone());
            (None, StepChanges::standing((&request, &options), &admits, state, budget)?)
        } else {
            let range = match self.id.as_ref().map(|id| UndoRequest::parse(id.as_bytes())) {
                Some(Ok(UndoRequest::Steps(first, last))) => Some((first, last)),
                Some(Err(error @ Error::BackwardRange(..))) => return Err(error.into()),
                Some(_) => fail!(INVAL, "`id` takes a step's id, or A-B"),
                None => {
                    let latest = state.history.latest_edit(only_caller.unwrap_or(&asker), None)?;
                    latest.map(|(id, _)| (id, id))
                }
            };
            let changes =
                range.map(|range| StepChanges::of((range, only_caller), &admits, state, budget));
            (range.map(|(first, _)| first), changes.transpose()?.unwrap_or_default())
        };
        Ok(FoundDiff::Patch(PastEdit::of(id, changes, context), self.binary && is_sha256(context)))
    }

    fn text(&self, found: &FoundDiff) -> Result<Output> {
        match found {
            FoundDiff::Patch(edit, is_sha256) if self.is_for_git => {
                Ok(edit.for_git(self.binary, *is_sha256))
            }
            FoundDiff::Patch(edit, _) => edit.text(self.force),
            FoundDiff::Hunks(_) => Ok(Output::Json(self.json(found))),
        }
    }

    fn json(&self, found: &FoundDiff) -> Value {
        match found {
            FoundDiff::Patch(edit, _) => edit.json(),
            FoundDiff::Hunks(files) => json!({ "files": files }),
        }
    }
}

fn is_sha256(context: &Context<'_>) -> bool {
    let mut config = Vec::new();
    read_file(&context.state.tree, Path::new(".git/config"), &mut config).is_ok()
        && config.contains_str("objectformat = sha256")
}
