//! `.@ls`: a directory's names and sizes.

use serde_json::{Value, json};

use super::walks::listing::ListingRows;
use super::{Context, Output, View};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::ListedTree;

pub struct LsView;

impl View for LsView {
    const SPEC: Spec = Spec {
        name: "ls",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Directory,
        writable: false,
        help: "names and sizes",
    };

    type Found = ListingRows;

    fn parse(_: &mut Options) -> LsView {
        LsView
    }

    fn find(&self, context: &Context<'_>) -> Result<ListingRows> {
        let source = &*context.workspace.source;
        let mut entries = ListedTree::directly_in(source, context.path)?;
        entries.retain(|entry| !context.namespace().is_shadowed(&entry.path));
        Ok(ListingRows::find(source, entries))
    }

    fn text(&self, rows: &ListingRows) -> Result<Output> {
        Ok(rows.text().into())
    }

    fn json(&self, rows: &ListingRows) -> Value {
        json!({ "entries": rows.json() })
    }
}
