//! The patch of a past edit or command.

use std::path::{Path, PathBuf};

use lensfs_tree::Access;
use serde_json::{Value, json};

use crate::edit::patch::{Style, patch, patch_below};
use crate::edit::{Change, repository};
use crate::failure::{Result, fail};
use crate::memory::Reservation;
use crate::scan::{hidden, show, show_path};
use crate::views::{Context, Output};

/// What a patch takes for each byte of its record: both versions, their lines, and the patch.
const RECORD_WEIGHT: usize = 8;

pub struct PastEdit {
    id: Option<u64>,
    changes: Vec<Change>,
    /// Files that a command changed, with why they are not in the patch.
    unshown: Vec<(PathBuf, &'static str)>,
    mask_secrets: bool,
    /// The workspace's path in its repository.
    prefix: Option<PathBuf>,
    _room: Option<Reservation>,
}

impl PastEdit {
    /// With no `id`, the caller's latest edit. With a `file`, only what it did to that.
    pub fn find(context: &Context<'_>, id: Option<u64>, file: Option<&Path>) -> Result<PastEdit> {
        let (state, documents) = (context.state, &context.workspace.documents);
        if let Some(file) = file {
            state.tree.policy().check(file, Access::Read)?;
        }
        let id = match id {
            None => state.latest_edit(&(context.caller)(), file)?.map(|(id, _)| id),
            id => id,
        };
        let history = state.editor.history()?;
        let (_room, (mut changes, mut unshown)) = match id {
            None => Default::default(),
            Some(id) if history.size(id) == 0 && state.timeline.has_step(id)? => (
                context.budget.reserve(RECORD_WEIGHT / 2 * state.timeline.bytes_of(id)?)?,
                state.timeline.changes(id, documents)?,
            ),
            Some(id) => (
                context.budget.reserve(RECORD_WEIGHT * history.size(id))?,
                (history.record(id)?.changes, Vec::new()),
            ),
        };
        changes.retain(|change| file.is_none_or(|file| change.paths().any(|path| path == file)));
        if let Some(id) = id {
            unshown.extend(state.timeline.withhold_hidden(id, &mut changes)?);
        }
        let prefix = repository::prefix(context.workspace);
        Ok(PastEdit {
            id,
            changes,
            unshown,
            prefix,
            mask_secrets: context.workspace.secrets,
            _room,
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
        let changes: Vec<&Change> = self.changes.iter().collect();
        let style = Style { context: 3, mask_secrets, binary, terse: false };
        let patch = match &self.prefix {
            Some(prefix) => patch_below(prefix, &changes, style),
            None => patch(&changes, style),
        };
        // Programs that apply a patch pass over what stands before it.
        let notes = self
            .unshown
            .iter()
            .map(|(path, why)| format!("# left out: {} ({why})\n", show_path(path)));
        [notes.collect::<String>().into_bytes(), patch].concat()
    }
}
