//! Saying what a walk left out.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::limits::QUERY_TIME;
use crate::parallel::Budget;
use crate::scan::show_path;
use crate::workspace::Skip;

const EXAMPLES: usize = 3;
const MOST_IN_JSON: usize = 100;

pub type Skipped = [(Arc<Path>, Skip)];

/// Clauses for an answer's last line. Cuts are always told, and with `all` the usual skips too.
pub fn clauses(skipped: &Skipped, budget: &Budget<'_>, all: bool) -> String {
    let mut by_reason: BTreeMap<Skip, Vec<&Path>> = BTreeMap::new();
    skipped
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
        text +=
            &format!("; skipped {}", by_reason.iter().map(group).collect::<Vec<_>>().join(", "));
    }
    if by_reason.keys().any(|skip| *skip <= Skip::NeverSource) {
        text += "; ,no-ignore looks there too";
    }
    if budget.was_cut() {
        text += &format!("; cut after {} s, so ask a smaller directory", QUERY_TIME.as_secs());
    }
    text
}

/// Cuts first, since the list is capped.
pub fn json(skipped: &Skipped) -> Value {
    let (cuts, usual): (Vec<_>, Vec<_>) = skipped.iter().partition(|(_, skip)| skip.is_cut());
    let rows = cuts.into_iter().chain(usual).take(MOST_IN_JSON);
    rows.map(|(path, skip)| json!({ "path": show_path(path), "reason": skip.reason() })).collect()
}
