//! The patch of a past edit or command.

use std::path::{Path, PathBuf};

use lensfs_history::StepId;
use lensfs_tree::Access;
use serde_json::{Value, json};

use crate::git_patch::PatchFormat;
use crate::review::StepChanges;
use crate::views::{Context, Output};
use lensfs_edit::patch::{Style, patch, patch_below};
use lensfs_edit::{Change, repository};
use lensfs_text::scan::{hidden, show, show_path};
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::redact::Redactor;

pub struct PastEdit {
    id: Option<StepId>,
    step: StepChanges,
    mask_secrets: bool,
    /// The workspace's path in its repository.
    prefix: Option<PathBuf>,
}

impl PastEdit {
    /// With no `id`, the caller's latest edit. With a `file`, only what it did to that.
    pub fn find(
        context: &Context<'_>,
        id: Option<StepId>,
        file: Option<&Path>,
    ) -> Result<PastEdit> {
        let state = context.state;
        if let Some(file) = file {
            state.tree.policy().check(file, Access::Read)?;
        }
        let id = match id {
            None => state.history.latest_edit(&(context.caller)(), file)?.map(|(id, _)| id),
            id => id,
        };
        let admits = |path: &Path| file.is_none_or(|file| file == path);
        let step = id.map(|id| StepChanges::of(((id, id), None), &admits, state, context.budget));
        Ok(PastEdit::of(id, step.transpose()?.unwrap_or_default(), context))
    }

    pub fn of(id: Option<StepId>, step: StepChanges, context: &Context<'_>) -> PastEdit {
        let (prefix, mask_secrets) =
            (repository::prefix(context.workspace), context.workspace.secrets);
        PastEdit { id, step, prefix, mask_secrets }
    }

    /// All that `git apply` needs, with nothing withheld but secrets.
    pub fn for_git(&self, binary: bool, is_sha256: bool) -> Output {
        let (prefix, mask_secrets) =
            (self.prefix.as_deref().unwrap_or(Path::new("")), self.mask_secrets);
        let is_blind = |change: &&Change| {
            let is_alike = change
                .both()
                .is_some_and(|(old, new)| old.metadata.git_mode() == new.metadata.git_mode());
            is_alike && change.rewrites().is_none() && change.leaves().is_none()
        };
        let (blind, shown): (Vec<_>, Vec<_>) = self.step.changes.iter().partition(is_blind);
        let shown: Vec<Change> = shown.into_iter().cloned().collect();
        let format =
            PatchFormat { prefix, mask_secrets, binary: binary && !mask_secrets, is_sha256 };
        let (mut notes, patch) = (self.notes(), format.write(&shown));
        notes.extend(blind.iter().map(|it| left_out(it.path(), "git does not know that mode")));
        if mask_secrets && (PatchFormat { mask_secrets: false, ..format }).write(&shown) != patch {
            notes += "# secrets are masked, so applying this would not restore them\n";
        }
        Output::Exact([notes.into_bytes(), patch].concat())
    }

    /// Programs that apply a patch pass over what stands before it.
    fn notes(&self) -> String {
        let remark = self.step.remark.iter().map(|remark| format!("# {remark}\n"));
        let notes = remark.chain(self.step.unshown.iter().map(|(path, why)| left_out(path, why)));
        Redactor { masks_secrets: self.mask_secrets }.text(notes.collect())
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
        [self.notes().into_bytes(), patch].concat()
    }
}

fn left_out(path: &Path, why: &str) -> String {
    format!("# left out: {} ({why})\n", show_path(path))
}
