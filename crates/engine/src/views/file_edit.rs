//! `F.@edit`: takes a request for one file.

use serde_json::Value;

use super::receipts::LastReceipt;
use super::{Accepts, Context, Output, View, Writing};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct FileEditView {
    writing: Writing,
}

impl View for FileEditView {
    const SPEC: Spec = Spec {
        name: "edit",
        subject: Subject::File,
        argument: None,
        cost: Cost::Instant,
        writable: true,
        help: "as .@edit, for this file",
    };

    type Found = LastReceipt;

    fn parse(options: &mut Options) -> FileEditView {
        FileEditView { writing: Writing::parse(Accepts::Request, options) }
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
