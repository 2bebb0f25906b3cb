//! Which paths may differ between two points.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::Errno;

use crate::point::Point;
use crate::state::State;
use lensfs_revisions::{Difference, GitVersion, LINK, SUBMODULE};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::source::{GIT_DIR, IgnoreVerdict, Listing, Rules, Scope, Source};

/// Also gives how many ignored files the timeline knows to have changed.
pub fn differences(
    [old, new]: [&Point; 2],
    dir: &Path,
    state: &State,
    budget: &Budget<'_>,
) -> Result<(Vec<Difference>, usize)> {
    match (old, new) {
        (Point::Git(old), Point::Git(new)) => return Ok((old.differences(new, dir)?, 0)),
        (Point::Git(old), Point::Now) => {
            return Ok((old.live_differences(&state.git, dir, budget)?, 0));
        }
        _ => {}
    }
    // What differs between two points differs between one of them and now. Each path says whether it is ignored.
    let mut paths: BTreeMap<PathBuf, bool> = BTreeMap::new();
    let live =
        Listing::walked(&*state.tree, &Scope { dir: dir.into(), ..Scope::default() }, budget);
    lensfs_revisions::check_progress(0, budget)?;
    let mut ignored = Ignored { source: &*state.tree, rules: BTreeMap::new() };
    let mut touched = Vec::new();
    for point in [old, new] {
        match point {
            Point::Now => {}
            Point::Git(revision) => {
                let found = revision.live_differences(&state.git, dir, budget)?.into_iter();
                paths.extend(found.map(|difference| (difference.path, false)));
            }
            Point::Timeline(past) => touched.extend(past.touched(&live.files, None)?),
            Point::Base(base) => touched.extend(base.changed(budget)?),
        }
    }
    for path in touched.into_iter().filter(|it| it.starts_with(dir)) {
        let is_ignored = ignored.holds(&path, dir);
        paths.entry(path).or_insert(is_ignored);
    }
    let revision = old.revision().or(new.revision());
    let is_in_submodule = |path: &Path| {
        let is_one = |dir| {
            revision.and_then(|it| it.version(dir).ok()).is_some_and(|it| it.mode == SUBMODULE)
        };
        path.ancestors().any(is_one)
    };
    let sources = [old, new].map(|point| point.stored(state).source);
    let mut found = Vec::new();
    for (path, _) in
        paths.iter().filter(|(path, is_ignored)| !**is_ignored && !is_in_submodule(path))
    {
        let [old, new] = sources.each_ref().map(|it| version(&**it, path, revision.is_some()));
        let (old, new) = (old?, new?);
        if old.is_some() || new.is_some() {
            found.push(Difference {
                path: path.clone(),
                old,
                new,
                is_in_conflict: false,
                is_staged: false,
            });
        }
    }
    Ok((found, paths.values().filter(|is_ignored| **is_ignored).count()))
}

/// `as_git` keeps of a mode only what git does.
fn version(source: &dyn Source, path: &Path, as_git: bool) -> Result<Option<GitVersion>> {
    let mode = match source.stat(path) {
        Ok(info) if info.kind == FileType::Symlink => LINK,
        Ok(info) if info.kind == FileType::RegularFile => libc::S_IFREG | info.permissions,
        Err(failure) if failure.errno() == Errno::STALE => libc::S_IFREG | 0o644,
        Err(failure) if !matches!(failure.errno(), Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
            return Err(failure.in_file(path));
        }
        _ => return Ok(None),
    };
    Ok(Some(GitVersion {
        mode: if as_git { lensfs_revisions::canonical_mode(mode) } else { mode },
        id: None,
    }))
}

/// The rules of walks, for paths that need not exist.
struct Ignored<'a> {
    source: &'a dyn Source,
    /// Those in force in each directory; `None` in one that is ignored.
    rules: BTreeMap<PathBuf, Option<Rules>>,
}

impl Ignored<'_> {
    fn holds(&mut self, path: &Path, top: &Path) -> bool {
        let rules = path.parent().and_then(|dir| self.rules_in(dir, top));
        path.iter().any(|name| name == GIT_DIR)
            || rules.is_none_or(|rules| rules.judge(path, false) == IgnoreVerdict::Ignored)
    }

    fn rules_in(&mut self, dir: &Path, top: &Path) -> Option<Rules> {
        if let Some(known) = self.rules.get(dir) {
            return known.clone();
        }
        let outer = match dir.parent().filter(|_| dir != top) {
            None => Some(Rules::above(self.source, dir)),
            Some(parent) => {
                self.rules_in(parent, top).and_then(|rules| match rules.judge(dir, true) {
                    IgnoreVerdict::Kept => Some(rules),
                    IgnoreVerdict::Tracked => Some(rules.for_tracked_only()),
                    IgnoreVerdict::Ignored => None,
                })
            }
        };
        let has = |name: &str| self.source.stat(&dir.join(name)).is_ok();
        let rules = outer.map(|outer| outer.within(self.source, dir, has).0);
        self.rules.insert(dir.into(), rules.clone());
        rules
    }
}
