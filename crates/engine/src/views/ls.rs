//! `.@ls`: a directory's names and sizes.

use serde_json::{Value, json};

use super::walks::listing::Rows;
use super::{Context, Output, View};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::ListedTree;

pub struct Ls;

impl View for Ls {
    const SPEC: Spec = Spec {
        name: "ls",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Directory,
        writable: false,
        help: "names and sizes",
    };

    type Found = Rows;

    fn parse(_: &mut Options) -> Ls {
        Ls
    }

    fn find(&self, context: &Context<'_>) -> Result<Rows> {
        let source = &*context.workspace.source;
        let mut entries = ListedTree::directly_in(source, context.path)?;
        entries.retain(|entry| !context.namespace().is_shadowed(&entry.path));
        Ok(Rows::find(source, entries))
    }

    fn text(&self, rows: &Rows) -> Result<Output> {
        Ok(rows.text().into())
    }

    fn json(&self, rows: &Rows) -> Value {
        json!({ "entries": rows.json() })
    }
}
