//! `.@find/QUERY`: paths, by fuzzy match or glob.

use serde_json::{Value, json};

use super::walks::WalkOptions;
use super::walks::skipped::Omissions;
use super::{Context, Output, View};
use lensfs_search::{find_paths, is_glob};
use lensfs_text::scan::{counted, show_line, show_path};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

const FUZZY_LIMIT: usize = 20;
const GLOB_LIMIT: usize = 500;

pub struct FoundPaths {
    query: String,
    best: Vec<String>,
    more: usize,
    omissions: Omissions,
}

pub struct FindView {
    limit: Option<usize>,
    walk: WalkOptions,
}

impl View for FindView {
    const SPEC: Spec = Spec {
        name: "find",
        subject: Subject::Directory,
        argument: Some("QUERY"),
        cost: Cost::Walk,
        writable: false,
        help: "paths, fuzzy or glob",
    };

    type Found = FoundPaths;

    fn parse(options: &mut Options) -> FindView {
        FindView { limit: options.cap("limit"), walk: WalkOptions::parse(options) }
    }

    fn find(&self, context: &Context<'_>) -> Result<FoundPaths> {
        let (scope, query) = (self.walk.scope(context)?, context.argument_text());
        let listing = find_paths(&context.query(&scope), &query, &context.state.frecency)?;
        let limit = self.limit.unwrap_or(if is_glob(&query) { GLOB_LIMIT } else { FUZZY_LIMIT });
        Ok(FoundPaths {
            query: show_line(query.as_bytes()),
            best: listing.files.iter().take(limit).map(|path| show_path(path)).collect(),
            more: listing.files.len().saturating_sub(limit),
            omissions: Omissions::new(listing.skipped, context.budget),
        })
    }

    fn text(&self, found: &FoundPaths) -> Result<Output> {
        let FoundPaths { query, best, more, omissions } = found;
        let cut = (*more > 0).then(|| format!(", cut at limit={} (0 lifts it)", best.len()));
        let notes = cut.unwrap_or_default() + &omissions.clauses(best.is_empty());
        let mut text: String = best.iter().map(|path| format!("{path}\n")).collect();
        if best.is_empty() || !notes.is_empty() {
            text += &format!("\"{query}\": {}{notes}\n", counted(best.len() + more, "file"));
        }
        Ok(text.into())
    }

    fn json(&self, found: &FoundPaths) -> Value {
        json!({
            "limited": found.more > 0 || found.omissions.is_cut(),
            "more": found.more,
            "skipped": found.omissions.json(),
            "paths": found.best,
        })
    }
}
