//! `.@tree`: the names and sizes below a directory.

use serde_json::{Value, json};

use super::walks::WalkOptions;
use super::walks::listing::ListingRows;
use super::walks::skipped::Omissions;
use super::{Context, Output, View};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::{Listed, ListedTree};

const LIMIT: usize = 500;

pub struct Entries {
    rows: ListingRows,
    left_out: usize,
    is_cut_at_depth: bool,
    omissions: Omissions,
}

pub struct TreeView {
    levels: usize,
    limit: usize,
    walk: WalkOptions,
}

impl View for TreeView {
    const SPEC: Spec = Spec {
        name: "tree",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Walk,
        writable: false,
        help: "recursive; ,depth=N",
    };

    type Found = Entries;

    fn parse(options: &mut Options) -> TreeView {
        TreeView {
            levels: options.cap("depth").unwrap_or(usize::MAX),
            limit: options.cap("limit").unwrap_or(LIMIT),
            walk: WalkOptions::parse(options),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<Entries> {
        let source = &*context.workspace.source;
        let ListedTree { mut found, skipped } =
            ListedTree::below(source, &self.walk.scope(context)?, self.levels, context.budget);
        found.retain(|entry| !context.namespace().is_shadowed(&entry.path));
        Ok(Entries {
            left_out: keep_shallowest(&mut found, self.limit),
            is_cut_at_depth: found
                .iter()
                .any(|entry| entry.kind.is_dir() && entry.depth + 1 == self.levels),
            rows: ListingRows::find(source, found),
            omissions: Omissions::new(skipped, context.budget),
        })
    }

    fn text(&self, found: &Entries) -> Result<Output> {
        let mut notes = String::new();
        if found.is_cut_at_depth {
            notes += &format!("; cut at depth={}", self.levels);
        }
        if found.left_out > 0 {
            notes += &format!(
                "; +{} more, the deepest, cut at limit={} (0 lifts it)",
                found.left_out, self.limit
            );
        }
        notes += &found.omissions.clauses(true);
        let last = notes.strip_prefix("; ").map(|notes| format!("({notes})\n"));
        Ok((found.rows.text() + &last.unwrap_or_default()).into())
    }

    fn json(&self, found: &Entries) -> Value {
        json!({
            "limited": found.left_out > 0 || found.omissions.is_cut(),
            "more": found.left_out,
            "skipped": found.omissions.json(),
            "entries": found.rows.json(),
        })
    }
}

/// A cut in path order would hide whole directories at the top. Gives how many entries went.
fn keep_shallowest(entries: &mut Vec<Listed>, limit: usize) -> usize {
    let mut depths: Vec<usize> = entries.iter().map(|entry| entry.depth).collect();
    depths.sort_unstable();
    let Some(&last_depth) = depths.get(limit) else { return 0 };
    let mut room = limit - depths.partition_point(|depth| *depth < last_depth);
    entries.retain(|entry| {
        entry.depth < last_depth
            || (entry.depth == last_depth && room.checked_sub(1).map(|left| room = left).is_some())
    });
    depths.len() - limit
}
