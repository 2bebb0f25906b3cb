//! `.@diff`: the patch of an edit, or of any step.

use serde_json::Value;

use super::past::patches::PastEdit;
use super::{Context, Output, View};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct DiffView {
    id: Option<u64>,
    force: bool,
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

    type Found = PastEdit;

    fn parse(options: &mut Options) -> DiffView {
        DiffView { id: options.number("id").map(|id| id as u64), force: options.flag("force") }
    }

    fn find(&self, context: &Context<'_>) -> Result<PastEdit> {
        PastEdit::find(context, self.id, None)
    }

    fn text(&self, edit: &PastEdit) -> Result<Output> {
        edit.text(self.force)
    }

    fn json(&self, edit: &PastEdit) -> Value {
        edit.json()
    }
}
