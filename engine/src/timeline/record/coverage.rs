//! Which paths are recorded.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use lensfs_tree::Tree;
use rustc_hash::FxHashMap;

use crate::source::CACHE_TAG;

const VIRTUAL_ENVIRONMENT_TAG: &str = "pyvenv.cfg";
const MOST_DIRECTORIES: usize = 65_536;

/// A directory that can be made again, and whose files are not kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Regenerable {
    pub dir: PathBuf,
    /// It fills again by itself, unlike one of installed packages.
    pub is_cache: bool,
}

/// One command's verdicts. They stand while it runs, since `rm -r` may take a directory's tag first.
#[derive(Default)]
pub struct Coverage(FxHashMap<OsString, Option<Regenerable>>);

impl Coverage {
    /// The outermost such directory that is `dir` or holds it. The root is never one.
    pub fn around(&mut self, tree: &Tree, dir: &Path) -> Option<Regenerable> {
        let parent = dir.parent()?;
        if let Some(known) = self.0.get(dir.as_os_str()) {
            return known.clone();
        }
        let has = |tag: &str| tree.lstat(&dir.join(tag)).is_ok();
        let own = || match dir.file_name()? {
            name if name == "__pycache__" => Some(true),
            name if name == "node_modules" || has(VIRTUAL_ENVIRONMENT_TAG) => Some(false),
            _ => has(CACHE_TAG).then_some(true),
        };
        let verdict = self
            .around(tree, parent)
            .or_else(|| own().map(|is_cache| Regenerable { dir: dir.into(), is_cache }));
        if self.0.len() < MOST_DIRECTORIES || verdict.as_ref().is_some_and(|found| found.dir == dir)
        {
            self.0.insert(dir.into(), verdict.clone());
        }
        verdict
    }

    /// A name has been made or moved.
    pub fn note_new_name(&mut self, path: &Path, is_dir: bool) {
        let is_tag = |name: &OsStr| name == CACHE_TAG || name == VIRTUAL_ENVIRONMENT_TAG;
        if is_dir || path.file_name().is_some_and(is_tag) {
            let changed = if is_dir { path } else { path.parent().unwrap_or(path) };
            if self.0.contains_key(changed.as_os_str()) {
                self.0.retain(|dir, _| !Path::new(dir).starts_with(changed));
            }
        }
    }
}

pub fn is_in_git_directory(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}
