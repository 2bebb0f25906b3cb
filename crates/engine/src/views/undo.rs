//! `.@undo`: takes what to undo.

use serde_json::Value;

use super::receipts::LastReceipt;
use super::{Accepts, Context, Output, View, Writing};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct UndoView {
    writing: Writing,
}

impl View for UndoView {
    const SPEC: Spec = Spec {
        name: "undo",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Instant,
        writable: true,
        help: "write back (your last command or edit), an id, A-B or since POINT",
    };

    type Found = LastReceipt;

    fn parse(options: &mut Options) -> UndoView {
        let (globs, only_caller) = (options.texts("glob"), options.text("caller"));
        UndoView {
            writing: Writing { globs, only_caller, ..Writing::parse(Accepts::Undo, options) },
        }
    }

    fn cost(&self) -> Cost {
        LastReceipt::cost(&self.writing)
    }

    fn find(&self, context: &Context<'_>) -> Result<LastReceipt> {
        Ok(LastReceipt::find(&self.writing, context))
    }

    fn text(&self, receipt: &LastReceipt) -> Result<Output> {
        Ok(receipt.text())
    }

    fn json(&self, receipt: &LastReceipt) -> Value {
        receipt.json()
    }

    fn writing(&self) -> Option<Writing> {
        Some(self.writing.clone())
    }
}
