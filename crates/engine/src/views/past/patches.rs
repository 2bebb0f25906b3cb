//! The patch of a past edit or command.

use std::path::{Path, PathBuf};

use lensfs_tree::Access;
use serde_json::{Value, json};

use crate::review::StepChanges;
use crate::views::{Context, Output};
use lensfs_edit::patch::{Style, patch, patch_below};
use lensfs_edit::{Change, repository};
use lensfs_text::scan::{hidden, show, show_path};
use lensfs_workspace::failure::{Result, fail};

pub struct PastEdit {
    id: Option<u64>,
    step: StepChanges,
    mask_secrets: bool,
    /// The workspace's path in its repository.
    prefix: Option<PathBuf>,
}

impl PastEdit {
    /// With no `id`, the caller's latest edit. With a `file`, only what it did to that.
    pub fn find(context: &Context<'_>, id: Option<u64>, file: Option<&Path>) -> Result<PastEdit> {
        let state = context.state;
        if let Some(file) = file {
            state.tree.policy().check(file, Access::Read)?;
        }
        let id = match id {
            None => state.history.latest_edit(&(context.caller)(), file)?.map(|(id, _)| id),
            id => id,
        };
        let step = id
            .map(|id| StepChanges::of(id, file, state, context.budget))
            .transpose()?
            .unwrap_or_default();
        Ok(PastEdit {
            id,
            step,
            prefix: repository::prefix(context.workspace),
            mask_secrets: context.workspace.secrets,
        })
    }

    pub fn text(&self, force: bool) -> Result<Output> {
        let exact = self.patch(false, force);
        let withheld = hidden(&exact)
            .find(|finding| finding.withheld)
            .map(|finding| format!("hidden text ({})", finding.kind.name()))
            .or_else(|| {
                (self.mask_secrets && self.patch(true, false) != exact).then(|| "a secret".into())
            });
        match withheld {
            Some(what) if !force => fail!(
                ILSEQ,
                "the patch holds {what}. Add ,json to the view's name to see it marked, or ,force for the exact bytes"
            ),
            _ => Ok(Output::Exact(exact)),
        }
    }

    pub fn json(&self) -> Value {
        json!({ "id": self.id, "diff": show(&self.patch(self.mask_secrets, false)) })
    }

    fn patch(&self, mask_secrets: bool, binary: bool) -> Vec<u8> {
        let changes: Vec<&Change> = self.step.changes.iter().collect();
        let style = Style { context: 3, mask_secrets, binary, terse: false };
        let patch = match &self.prefix {
            Some(prefix) => patch_below(prefix, &changes, style),
            None => patch(&changes, style),
        };
        // Programs that apply a patch pass over what stands before it.
        let notes = self
            .step
            .unshown
            .iter()
            .map(|(path, why)| format!("# left out: {} ({why})\n", show_path(path)));
        [notes.collect::<String>().into_bytes(), patch].concat()
    }
}
