//! The patch of a past edit.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::edit::patch::{Style, patch, patch_below};
use crate::edit::{Change, repository};
use crate::failure::{Result, fail};
use crate::memory::Reservation;
use crate::scan::{hidden, show};
use crate::views::{Context, Output};

/// What a patch takes for each byte of its record: both versions, their lines, and the patch.
const RECORD_WEIGHT: usize = 8;

pub struct PastEdit {
    id: Option<u64>,
    changes: Vec<Change>,
    mask_secrets: bool,
    /// The workspace's path in its repository.
    prefix: Option<PathBuf>,
    _room: Option<Reservation>,
}

impl PastEdit {
    /// With no `id`, the caller's latest edit. With a `file`, only what it did to that.
    pub fn find(context: &Context<'_>, id: Option<u64>, file: Option<&Path>) -> Result<PastEdit> {
        let history = context.state.editor.history()?;
        let id = match id {
            None => history.latest(&(context.caller)(), file)?.map(|header| header.id),
            id => id,
        };
        let _room = context.budget.reserve(RECORD_WEIGHT * id.map_or(0, |id| history.size(id)))?;
        let mut changes =
            id.map_or(Ok(Vec::new()), |id| history.record(id).map(|record| record.changes))?;
        changes.retain(|change| file.is_none_or(|file| change.paths().any(|path| path == file)));
        let prefix = repository::prefix(context.workspace);
        Ok(PastEdit { id, changes, prefix, mask_secrets: context.workspace.secrets, _room })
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
        match &self.prefix {
            Some(prefix) => patch_below(prefix, &changes, style),
            None => patch(&changes, style),
        }
    }
}
