//! `.@refs/NAME`: where a name is used. For `Type.name`, the uses are sorted by whose they are.

mod sorted;

use serde_json::Value;

use super::walks::WalkOptions;
use super::walks::matches::{MatchingLines, capped};
use super::{Context, Output, View};
use lensfs_references::{ask_servers, is_qualified, uses_of};
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use sorted::SortedUses;

pub struct RefsView {
    /// In all, and for each file.
    caps: (Option<usize>, Option<usize>),
    via: Vec<String>,
    walk: WalkOptions,
}

pub enum FoundUses {
    All(MatchingLines),
    Sorted(SortedUses),
}

impl View for RefsView {
    const SPEC: Spec = Spec {
        name: "refs",
        subject: Subject::Directory,
        argument: Some("NAME"),
        cost: Cost::Walk,
        writable: false,
        help: "where it is used",
    };

    type Found = FoundUses;

    fn parse(options: &mut Options) -> RefsView {
        RefsView {
            caps: (options.cap("limit"), options.cap("per-file")),
            via: options.texts("via"),
            walk: WalkOptions::parse(options),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<FoundUses> {
        let (scope, name) = (self.walk.scope(context)?, context.argument_text());
        let query = context.query(&scope);
        if is_qualified(&name) {
            let sorted =
                uses_of(query, &name, &ask_servers(context.state.servers.as_ref(), query))?;
            return SortedUses::new(sorted, &self.via, self.caps, context).map(FoundUses::Sorted);
        }
        if !self.via.is_empty() {
            fail!(INVAL, "`via` goes with a qualified name, as in .@refs,via=ctx/Context.invoke");
        }
        let shape = capped(self.caps.0, self.caps.1);
        Ok(FoundUses::All(MatchingLines::new(query.references(&name, shape)?, shape, context)))
    }

    fn text(&self, found: &FoundUses) -> Result<Output> {
        Ok(match found {
            FoundUses::All(all) => all.text("use", "").into(),
            FoundUses::Sorted(sorted) => sorted.text().into(),
        })
    }

    fn json(&self, found: &FoundUses) -> Value {
        match found {
            FoundUses::All(all) => all.json(|_, _| {}),
            FoundUses::Sorted(sorted) => sorted.json(),
        }
    }
}
