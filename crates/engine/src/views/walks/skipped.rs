//! Saying what a walk left out.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use lensfs_text::scan::show_path;
use lensfs_workspace::budget::{Budget, Cut};
use lensfs_workspace::source::Skip;

const EXAMPLES: usize = 3;
const MOST_IN_JSON: usize = 100;

pub struct Omissions {
    skipped: Vec<(Arc<Path>, Skip)>,
    partial: Vec<Arc<Path>>,
    cut: Option<Cut>,
}

impl Omissions {
    /// For a query that has ended.
    pub fn new(skipped: Vec<(Arc<Path>, Skip)>, budget: &Budget<'_>) -> Omissions {
        Omissions { skipped, partial: Vec::new(), cut: budget.cut() }
    }

    /// Adds the files that parsed only in part.
    pub fn with_partial(self, partial: Vec<Arc<Path>>) -> Omissions {
        Omissions { partial, ..self }
    }

    /// Adds the key `partial` to an answer, if there are such files.
    pub fn add_partial(&self, mut answer: Value) -> Value {
        if !self.partial.is_empty() {
            let paths = self.partial.iter().take(MOST_IN_JSON);
            answer["partial"] = paths.map(|path| show_path(path)).collect();
        }
        answer
    }

    /// Whether the query ran out of time or memory.
    pub fn is_cut(&self) -> bool {
        self.cut.is_some()
    }

    pub fn count(&self) -> usize {
        self.skipped.len()
    }

    /// Clauses for an answer's last line. What makes the answer incomplete is always reported. With
    /// `all`, routine skips such as binary files are too.
    pub fn clauses(&self, all: bool) -> String {
        let mut by_reason: BTreeMap<Skip, Vec<&Path>> = BTreeMap::new();
        self.skipped
            .iter()
            .filter(|(_, skip)| all || skip.is_cut())
            .for_each(|(path, skip)| by_reason.entry(*skip).or_default().push(path));
        let group = |(skip, paths): (&Skip, &Vec<&Path>)| {
            let examples: Vec<String> =
                paths.iter().take(EXAMPLES).map(|path| show_path(path)).collect();
            format!(
                "{} {} ({}{})",
                paths.len(),
                skip.reason(),
                examples.join(", "),
                if paths.len() > EXAMPLES { ", …" } else { "" }
            )
        };
        let mut text = String::new();
        if !by_reason.is_empty() {
            text += &format!(
                "; skipped {}",
                by_reason.iter().map(group).collect::<Vec<_>>().join(", ")
            );
        }
        if by_reason.keys().any(|skip| *skip <= Skip::Rebuildable) {
            text += "; ,no-ignore looks there too";
        }
        if !self.partial.is_empty() {
            let paths: Vec<String> =
                self.partial.iter().take(EXAMPLES).map(|path| show_path(path)).collect();
            let (count, more) = (self.partial.len(), self.partial.len() > EXAMPLES);
            let more = if more { ", …" } else { "" };
            text += &format!("; {count} parsed only in part ({}{more})", paths.join(", "));
        }
        if let Some(cut) = self.cut {
            text += &format!("; {cut}, so ask a smaller directory");
        }
        text
    }

    /// Cuts first, since the list is capped.
    pub fn json(&self) -> Value {
        let (cuts, usual): (Vec<_>, Vec<_>) =
            self.skipped.iter().partition(|(_, skip)| skip.is_cut());
        let rows = cuts.into_iter().chain(usual).take(MOST_IN_JSON);
        rows.map(|(path, skip)| json!({ "path": show_path(path), "reason": skip.reason() }))
            .collect()
    }
}
