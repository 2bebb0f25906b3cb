//! Files and directories as rows, with their sizes.

use std::path::Path;

use rustix::fs::FileType;
use serde_json::{Value, json};

use lensfs_text::scan::show_path;
use lensfs_workspace::source::{Listed, Source};

pub struct ListingRows(Vec<ListingRow>);

struct ListingRow {
    listed: Listed,
    /// `None` for an entry that has gone meanwhile.
    size: Option<u64>,
    target: Option<String>,
}

impl ListingRows {
    pub fn find(source: &dyn Source, entries: Vec<Listed>) -> ListingRows {
        let row = |listed: Listed| {
            let target =
                listed.kind.is_symlink().then(|| source.link_target(&listed.path).ok()).flatten();
            ListingRow {
                size: source.stat(&listed.path).ok().map(|info| info.size),
                target: target.as_deref().map(show_path),
                listed,
            }
        };
        ListingRows(entries.into_iter().map(row).collect())
    }

    pub fn text(&self) -> String {
        let row = |row: &ListingRow| {
            let rest = match (row.size, &row.target) {
                _ if row.listed.kind.is_dir() => "/".into(),
                (Some(size), Some(target)) => format!(" {size} -> {target}"),
                (Some(size), None) => format!(" {size}"),
                (None, _) => " ?".into(),
            };
            format!("{:1$}{2}{rest}\n", "", row.listed.depth, row.name())
        };
        self.0.iter().map(row).collect()
    }

    pub fn json(&self) -> Value {
        let row = |row: &ListingRow| {
            let kind = match row.listed.kind {
                FileType::RegularFile => "file",
                FileType::Directory => "directory",
                FileType::Symlink => "link",
                _ => "special",
            };
            json!({
                "name": row.name(),
                "path": show_path(&row.listed.path),
                "kind": kind,
                "size": row.size,
                "target": row.target,
            })
        };
        self.0.iter().map(row).collect()
    }
}

impl ListingRow {
    fn name(&self) -> String {
        show_path(Path::new(self.listed.path.file_name().unwrap_or_default()))
    }
}
