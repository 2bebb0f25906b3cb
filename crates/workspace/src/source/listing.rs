//! A directory's entries, or a tree's, for listings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;

use super::{Scope, Seen, Skip, Source, Visitor, Walk};
use crate::budget::Budget;
use crate::failure::{InFile, Result};

pub struct Listed {
    pub path: PathBuf,
    pub kind: FileType,
    /// 0 in the directory that is listed.
    pub depth: usize,
}

#[derive(Default)]
pub struct ListedTree {
    /// By path.
    pub found: Vec<Listed>,
    pub skipped: Vec<(Arc<Path>, Skip)>,
}

impl ListedTree {
    /// With no ignore rules.
    pub fn directly_in(source: &dyn Source, dir: &Path) -> Result<Vec<Listed>> {
        let mut names = source.list(dir).in_file(dir)?;
        names.retain(|(name, _)| !lensfs_tree::is_staged_name(name));
        Ok(names
            .into_iter()
            .map(|(name, kind)| Listed { path: dir.join(name), kind, depth: 0 })
            .collect())
    }

    /// Down to `levels` deep. With globs, only the files that fit and the directories above them.
    pub fn below(
        source: &dyn Source,
        scope: &Scope,
        levels: usize,
        budget: &Budget<'_>,
    ) -> ListedTree {
        let mut collector = EntryCollector { scope, levels, entries: ListedTree::default() };
        Walk { source, ignoring: scope.ignoring, budget }.below(&scope.dir, &mut collector);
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

struct EntryCollector<'a> {
    scope: &'a Scope,
    levels: usize,
    entries: ListedTree,
}

impl Visitor for EntryCollector<'_> {
    fn visit(&mut self, path: &Path, seen: Seen) -> bool {
        let depth =
            path.components().count().saturating_sub(self.scope.dir.components().count() + 1);
        match seen {
            Seen::Entry(kind) if !self.scope.globs.admit(path, kind.is_dir()) => return false,
            Seen::Entry(kind) => self.entries.found.push(Listed { path: path.into(), kind, depth }),
            Seen::Skipped(skip) => {
                self.entries.found.pop_if(|last| last.path == path && skip == Skip::Rebuildable);
                self.entries.skipped.push((path.into(), skip));
            }
        }
        depth + 1 < self.levels
    }
}
