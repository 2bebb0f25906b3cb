//! `.@ls`, `.@tree` and `.@find`

use std::path::Path;

use lensfs_tree::Tree;
use rustix::fs::FileType;
use serde_json::{Value, json};

use super::{Reading, Rendered, counted, skipped};
use crate::failure::Result;
use crate::scan::{show_line, show_path};
use crate::search::find_paths;
use crate::workspace::{Entries, Entry};

const TREE_LIMIT: usize = 500;
const FIND_LIMIT: usize = 20;
const GLOB_LIMIT: usize = 500;

pub(super) fn ls(reading: &Reading<'_>) -> Result<Rendered> {
    let (tree, mut entries) = (
        &*reading.engine.workspace.tree,
        Entries::directly_in(&reading.engine.workspace.tree, reading.subject)?,
    );
    entries.retain(|entry| !reading.engine.is_shadowed(&entry.path));
    Ok(reading.either(|| rows(tree, &entries), || json!({ "entries": json_rows(tree, &entries) })))
}

pub(super) fn tree(reading: &Reading<'_>) -> Result<Rendered> {
    let (tree, options) = (&*reading.engine.workspace.tree, &reading.request.options);
    let (levels, limit) = (options.cap("depth", 0), options.cap("limit", TREE_LIMIT));
    let Entries { mut found, skipped } =
        Entries::below(tree, &reading.scope()?, levels, reading.budget);
    found.retain(|entry| !reading.engine.is_shadowed(&entry.path));
    let left_out = keep_shallowest(&mut found, limit);
    let text = || {
        let mut notes = skipped::clauses(&skipped, reading.budget, true);
        if left_out > 0 {
            notes.insert_str(
                0,
                &format!("; +{left_out} more, the deepest, cut at limit={limit} (0 lifts it)"),
            );
        }
        if found.iter().any(|entry| entry.kind.is_dir() && entry.depth + 1 == levels) {
            notes.insert_str(0, &format!("; cut at depth={levels}"));
        }
        rows(tree, &found)
            + &notes.strip_prefix("; ").map(|notes| format!("({notes})\n")).unwrap_or_default()
    };
    let limited = left_out > 0 || reading.budget.was_cut();
    Ok(reading.either(text, || json!({ "limited": limited, "more": left_out, "skipped": skipped::json(&skipped), "entries": json_rows(tree, &found) })))
}

pub(super) fn find(reading: &Reading<'_>) -> Result<Rendered> {
    let (scope, query) = (reading.scope()?, reading.argument());
    let listing = find_paths(&reading.query(&scope), &query, &reading.engine.frecency)?;
    let limit = reading
        .request
        .options
        .cap("limit", if crate::search::is_glob(&query) { GLOB_LIMIT } else { FIND_LIMIT });
    let paths: Vec<String> = listing.files.iter().take(limit).map(|path| show_path(path)).collect();
    let more = listing.files.len() - paths.len();
    let text = || {
        let cut =
            if more > 0 { format!(", cut at limit={limit} (0 lifts it)") } else { String::new() };
        let notes = cut + &skipped::clauses(&listing.skipped, reading.budget, paths.is_empty());
        let last = format!(
            "\"{}\": {}{notes}\n",
            show_line(query.as_bytes()),
            counted(listing.files.len(), "file")
        );
        paths
            .iter()
            .map(|path| format!("{path}\n"))
            .chain((paths.is_empty() || !notes.is_empty()).then_some(last))
            .collect()
    };
    let limited = more > 0 || reading.budget.was_cut();
    Ok(reading.either(text, || json!({ "limited": limited, "more": more, "skipped": skipped::json(&listing.skipped), "paths": paths })))
}

/// A cut in path order would hide whole directories at the top. Gives how many entries went.
fn keep_shallowest(entries: &mut Vec<Entry>, limit: usize) -> usize {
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

/// The size, and a link's target. `None` for an entry that has gone meanwhile.
fn details(tree: &Tree, entry: &Entry) -> Option<(u64, Option<String>)> {
    let target = entry.kind.is_symlink().then(|| tree.read_link(&entry.path).ok()).flatten();
    Some((tree.lstat(&entry.path).ok()?.st_size as u64, target.map(|target| show_path(&target))))
}

fn name(entry: &Entry) -> String {
    show_path(Path::new(entry.path.file_name().unwrap_or_default()))
}

fn rows(tree: &Tree, entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        let rest = match details(tree, entry) {
            _ if entry.kind.is_dir() => "/".into(),
            Some((size, Some(target))) => format!(" {size} -> {target}"),
            Some((size, None)) => format!(" {size}"),
            None => " ?".into(),
        };
        format!("{:1$}{2}{rest}\n", "", entry.depth, name(entry))
    };
    entries.iter().map(row).collect()
}

fn json_rows(tree: &Tree, entries: &[Entry]) -> Value {
    let row = |entry: &Entry| {
        let kind = match entry.kind {
            FileType::RegularFile => "file",
            FileType::Directory => "directory",
            FileType::Symlink => "link",
            _ => "special",
        };
        let (size, target) = details(tree, entry).unzip();
        json!({ "name": name(entry), "path": show_path(&entry.path), "kind": kind, "size": size, "target": target.flatten() })
    };
    entries.iter().map(row).collect()
}
