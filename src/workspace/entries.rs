//! A directory's entries, or a tree's, for listings.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::{Tree, read_dir};
use rustix::fs::{FileType, OFlags};

use super::{STAGING_PREFIX, Scope, Seen, Skip, Visitor, Walk};
use crate::failure::{InFile, Result};
use crate::parallel::Budget;

pub struct Entry {
    pub path: PathBuf,
    pub kind: FileType,
    /// 0 in the directory that is listed.
    pub depth: usize,
}

#[derive(Default)]
pub struct Entries {
    /// By path.
    pub found: Vec<Entry>,
    pub skipped: Vec<(Arc<Path>, Skip)>,
}

impl Entries {
    /// With no ignore rules.
    pub fn directly_in(tree: &Tree, dir: &Path) -> Result<Vec<Entry>> {
        let mut names = tree
            .open(dir, OFlags::RDONLY | OFlags::DIRECTORY)
            .and_then(|fd| read_dir(fd.as_fd()))
            .in_file(dir)?;
        names.retain(|entry| {
            entry.name != "."
                && entry.name != ".."
                && !entry.name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
        });
        names.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(names
            .into_iter()
            .map(|entry| Entry { path: dir.join(entry.name), kind: entry.kind, depth: 0 })
            .collect())
    }

    /// Down to `levels` deep. With globs, only the files that fit and the directories above them.
    pub fn below(tree: &Tree, scope: &Scope, levels: usize, budget: &Budget<'_>) -> Entries {
        let mut collector = Collector { scope, levels, entries: Entries::default() };
        Walk { tree, ignoring: scope.ignoring, budget }.below(&scope.dir, &mut collector);
        let mut entries = collector.entries;
        if !scope.globs.is_empty() {
            let mut next_depth = 0;
            entries.found.reverse();
            entries.found.retain(|entry| {
                let is_wanted =
                    !entry.kind.is_dir() || next_depth > entry.depth || entry.depth + 1 == levels;
                next_depth = if is_wanted { entry.depth } else { next_depth };
                is_wanted
            });
            entries.found.reverse();
        }
        entries
    }
}

struct Collector<'a> {
    scope: &'a Scope,
    levels: usize,
    entries: Entries,
}

impl Visitor for Collector<'_> {
    fn visit(&mut self, path: &Path, seen: Seen, _: BorrowedFd<'_>) -> bool {
        let depth =
            path.components().count().saturating_sub(self.scope.dir.components().count() + 1);
        match seen {
            Seen::Entry(kind) if !self.scope.globs.admit(path, kind.is_dir()) => return false,
            Seen::Entry(kind) => self.entries.found.push(Entry { path: path.into(), kind, depth }),
            Seen::Skipped(skip) => {
                self.entries.found.pop_if(|last| last.path == path && skip == Skip::NeverSource);
                self.entries.skipped.push((path.into(), skip));
            }
        }
        depth + 1 < self.levels
    }
}
