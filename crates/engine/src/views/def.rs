//! `.@def/NAME`: where a name is declared.

use serde_json::Value;

use super::walks::WalkOptions;
use super::walks::matches::{MatchingLines, capped};
use super::{Context, Output, View};
use lensfs_references::{Spot, declarations_named, is_qualified};
use lensfs_search::{FileHits, Hit, Shape};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct DefView {
    shape: Shape,
    walk: WalkOptions,
}

impl View for DefView {
    const SPEC: Spec = Spec {
        name: "def",
        subject: Subject::Directory,
        argument: Some("NAME"),
        cost: Cost::Walk,
        writable: false,
        help: "where it is declared",
    };

    type Found = MatchingLines;

    fn parse(options: &mut Options) -> DefView {
        DefView {
            shape: capped(options.cap("limit"), Some(usize::MAX)),
            walk: WalkOptions::parse(options),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<MatchingLines> {
        let scope = self.walk.scope(context)?;
        let (query, name) = (context.query(&scope), context.argument_text());
        let mut found = query.definitions(&name, self.shape)?;
        // The qualifier may be a module, or a type that only inherits it.
        if found.files.is_empty() && is_qualified(&name) {
            for spots in declarations_named(query, &name)?.chunk_by(|a, b| a.path == b.path) {
                let row = |spot: &Spot| match spot.declared() {
                    Some(symbol) => {
                        Hit::declaring(&spot.document, symbol, context.workspace.secrets)
                    }
                    None => spot.hit(context.workspace.secrets),
                };
                let (path, hits) = (spots[0].path.clone(), spots.iter().map(row).collect());
                found.files.push(FileHits { path, hits, matches: spots.len() });
            }
            found.cap(self.shape);
        }
        Ok(MatchingLines::new(found, self.shape, context))
    }

    fn text(&self, found: &MatchingLines) -> Result<Output> {
        Ok(found.text("declaration", "").into())
    }

    fn json(&self, found: &MatchingLines) -> Value {
        found.json(|_, _| {})
    }
}
