//! What a write to a view means, and keeping its receipt.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::Engine;
use crate::callers::LastError;
use crate::edit::{
    self, Action, Content, Files, History, How, Operation, Origin, Outcome, Put, Rehearsal,
    Transaction,
};
use crate::failure::{Failure, Result, fail};
use crate::limits::{MIB, REQUEST_BYTES};
use crate::name::{Name, Request, Target, View};
use crate::views::{Receipt, place_of};

/// One write to a writable view.
pub struct Write {
    pub request: Request,
    pub origin: Origin,
    /// For `symbol` and `lines`.
    pub how: How,
    pub as_read: Option<u128>,
    /// To be reset when the data changes.
    pub rehearsal: RefCell<Rehearsal>,
}

impl Engine {
    pub fn begin_write(&self, name: &Name, caller: String) -> Result<Write> {
        let request = match &name.target {
            _ if self.settings.read_only => fail!(ROFS, "this workspace is read-only"),
            Target::View(request) if request.is_writable() => request.clone(),
            _ => fail!(
                ACCESS,
                "this view cannot be written; write to .@edit, FILE.@symbol/NAME or FILE.@lines/A-B"
            ),
        };
        let dir = match request.spec.view {
            View::Edit => name.subject.clone(),
            _ => PathBuf::new(),
        };
        let origin = Origin { dir, file: name.of_file.then(|| name.subject.clone()), caller };
        Ok(Write {
            request,
            origin,
            how: How::Replace,
            as_read: None,
            rehearsal: RefCell::default(),
        })
    }

    /// Whether the write would land. Only a refusal is kept.
    pub fn check(&self, write: &Write, data: &[u8]) -> Result<()> {
        let dry = || {
            self.transaction(write, data)
                .map(|transaction| Transaction { dry_run: true, ..transaction })
        };
        self.editor()
            .apply(&write.origin, dry, &mut write.rehearsal.borrow_mut())
            .map(drop)
            .map_err(|failure| self.refuse(write, failure))
    }

    /// Gives the receipt as the view shows it, and the paths that changed.
    pub fn commit(&self, write: &Write, data: &[u8]) -> Result<(String, Vec<PathBuf>)> {
        let outcome = self
            .editor()
            .apply(&write.origin, || self.transaction(write, data), &mut write.rehearsal.take())
            .map_err(|failure| self.refuse(write, failure))?;
        let receipt = Receipt::of(&outcome, self.workspace.secrets);
        let text = self.receipt_text(write, &receipt);
        self.callers.update(&write.origin.caller, |caller| {
            (caller.receipt, caller.error) = (Some(receipt), None)
        });
        Ok((text, self.changed_paths(&outcome)))
    }

    /// Keeps a refusal as the receipt and in `.@error`, and gives it as it may be shown.
    pub fn refuse(&self, write: &Write, failure: Failure) -> Failure {
        let failure = self.presentable(failure);
        let receipt =
            Receipt::refusal(failure.message.clone(), write.request.options.has("dry-run"));
        self.callers.update(&write.origin.caller, |caller| {
            (caller.receipt, caller.error) = (Some(receipt), Some(LastError::from(&failure)))
        });
        failure
    }

    fn receipt_text(&self, write: &Write, receipt: &Receipt) -> String {
        if write.request.options.has("json") {
            self.json_text(serde_json::json!(receipt))
        } else {
            self.masked(receipt.text())
        }
    }

    fn changed_paths(&self, outcome: &Outcome) -> Vec<PathBuf> {
        let landed = outcome.changes.iter().filter(|_| outcome.id.is_some());
        let paths: Vec<PathBuf> =
            landed.flat_map(|change| change.paths()).map(Path::to_owned).collect();
        // A rename across a tree is a sweep, not use.
        if let [path] = &paths[..] {
            self.frecency.note_use(path);
        }
        paths
    }

    fn transaction(&self, write: &Write, data: &[u8]) -> Result<Transaction> {
        if data.len() > REQUEST_BYTES {
            return Err(Write::too_large());
        }
        let options = &write.request.options;
        let mut transaction = match write.request.spec.view {
            View::Undo => {
                edit::undoing(History(self.storage.state()?), data, &write.origin.caller)?
            }
            View::Symbol | View::Lines => {
                let put = Put {
                    place: place_of(&write.request)?,
                    how: write.how,
                    content: Content::Bytes(data.into()),
                    as_read: write.as_read,
                };
                Transaction {
                    operations: vec![Operation::new(Files::Implied, Action::Put(put))],
                    ..Transaction::default()
                }
            }
            _ => edit::parse(data)?,
        };
        transaction.dry_run |= options.has("dry-run");
        for operation in &mut transaction.operations {
            operation.force |= options.has("force");
            match (options.values("rev").next(), &operation.rev) {
                (Some(one), Some(other)) if one != other => {
                    fail!(INVAL, "the name and the request give different revs")
                }
                (Some(rev), None) => operation.rev = Some(rev.into()),
                _ => {}
            }
        }
        Ok(transaction)
    }
}

impl Write {
    pub fn too_large() -> Failure {
        Failure::new(
            rustix::io::Errno::FBIG,
            format!(
                "the request is over {} MiB, which is the limit; split it, or use content_file",
                REQUEST_BYTES / MIB
            ),
        )
    }

    /// Whether the data so far is a whole request, or can no longer become one.
    pub fn is_decided(&self, data: &[u8]) -> bool {
        match self.request.spec.view {
            View::Edit | View::FileEdit => edit::is_decided(data),
            View::Undo => !b"las".starts_with(data.trim_ascii_start()),
            _ => false,
        }
    }
}
