//! Which paths are rebuildable, remembered for the length of a step.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lensfs_tree::{Area, CACHE_TAG, Tree};
use rustc_hash::FxHashMap;

use crate::file::READING;
use crate::record::Rebuildable;

/// How long verdicts serve a run of steps that only write, as in a shell's loop.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// Whether git tracks a file or, given `true`, anything in a directory.
pub type Tracks = dyn Fn(&Path, bool) -> bool + Send + Sync;

#[derive(Clone, Copy, Default)]
struct AreaVerdict {
    area: Area,
    /// Of the outermost rebuildable directory around it.
    depth: u32,
    has_tracked_files: bool,
}

/// A verdict outlives the removal of a tag, so that `rm -r target` removes a cache to the end.
#[derive(Default)]
pub struct Areas {
    verdicts: FxHashMap<PathBuf, AreaVerdict>,
    /// When it was last emptied, unless a name has changed since.
    fresh_since: Option<Instant>,
}

impl Areas {
    pub fn of(
        &mut self,
        (tree, tracks): (&Tree, &Tracks),
        path: &Path,
        is_dir: bool,
    ) -> Option<Rebuildable> {
        let dir = if is_dir { path } else { path.parent()? };
        let AreaVerdict { area, depth, has_tracked_files } = self.verdict(tree, tracks, dir);
        let is_own = !area.is_rebuildable()
            || path.ends_with(".git")
            || (has_tracked_files && tracks(path, is_dir));
        (!is_own).then_some(Rebuildable { is_cache: area == Area::Cache, depth })
    }

    pub fn begin_step(&mut self) {
        if self.fresh_since.is_none_or(|since| since.elapsed() > FRESH_FOR) {
            *self = Areas { fresh_since: Some(Instant::now()), ..Areas::default() };
        }
    }

    pub fn note_name_change(&mut self) {
        self.fresh_since = None;
    }

    /// A file has come to this path or has been written there.
    pub fn note_arrival(&mut self, path: &Path, is_moved_dir: bool) {
        if is_moved_dir || path.file_name().is_some_and(Area::depends_on) {
            let dir = if is_moved_dir { path } else { path.parent().unwrap_or(path) };
            self.verdicts.retain(|known, _| !known.starts_with(dir));
        }
    }

    fn verdict(&mut self, tree: &Tree, tracks: &Tracks, dir: &Path) -> AreaVerdict {
        let unknown: Vec<&Path> =
            dir.ancestors().take_while(|it| !self.verdicts.contains_key(*it)).collect();
        let known = dir.ancestors().nth(unknown.len());
        let mut verdict = known.map_or_else(AreaVerdict::default, |known| self.verdicts[known]);
        for dir in unknown.into_iter().rev() {
            let handle = tree.directory(dir).ok();
            let has = |name: &str| {
                let flags = rustix::fs::AtFlags::SYMLINK_NOFOLLOW;
                handle.as_ref().is_some_and(|dir| rustix::fs::statat(dir, name, flags).is_ok())
            };
            let read_tag = || {
                let file = std::fs::File::from(tree.open(&dir.join(CACHE_TAG), READING).ok()?);
                let mut start = Vec::new();
                file.take(64).read_to_end(&mut start).ok().map(|_| start)
            };
            let area = match dir.file_name() {
                Some(name) => verdict.area.enter(name, has, read_tag),
                None => Area::of_root(has),
            };
            if area.is_rebuildable() && !verdict.area.is_rebuildable() {
                verdict.depth = dir.iter().count() as u32;
                verdict.has_tracked_files = tracks(dir, true);
            }
            verdict.area = area;
            self.verdicts.insert(dir.into(), verdict);
        }
        verdict
    }
}
