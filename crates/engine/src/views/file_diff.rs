//! `F.@diff`: what the caller's latest edit of a file did to it.

use serde_json::Value;

use super::past::patches::PastEdit;
use super::{Context, Output, View};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct FileDiffView {
    force: bool,
}

impl View for FileDiffView {
    const SPEC: Spec = Spec {
        name: "diff",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "what your last edit did to it",
    };

    type Found = PastEdit;

    fn parse(options: &mut Options) -> FileDiffView {
        FileDiffView { force: options.flag("force") }
    }

    fn find(&self, context: &Context<'_>) -> Result<PastEdit> {
        PastEdit::find(context, None, Some(&context.workspace.resolve(context.path, true)?))
    }

    fn text(&self, edit: &PastEdit) -> Result<Output> {
        edit.text(self.force)
    }

    fn json(&self, edit: &PastEdit) -> Value {
        edit.json()
    }
}
