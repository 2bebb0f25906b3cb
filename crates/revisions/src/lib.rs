//! A repository's commits, read by running the installed git.
//!
//! A [`Revision`] is a commit as a source of files, which views read as they do the live tree.
//! `worktree` compares one with the live files. Git is never shown the work tree, and so runs no
//! filter. Reading and writing refs and the index as bytes is left to the crate `git`.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod ask;
mod attributes;
mod blame;
mod log;
mod objects;
mod process;
mod replacements;
mod revision;
pub mod undo;
mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::{Stamp, Tree};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use ask::ask;
pub use attributes::{GitAttributes, MergeDriver};
pub use log::{Commit, CommitLog};
pub use objects::{Id, LINK, SUBMODULE, canonical_mode};
pub use revision::{Difference, GitVersion, Revision, check_progress};

use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::{Drift, GIT_DIR, GitSettings, Repository, Rules};
use objects::Objects;
use process::Launcher;
use replacements::ReplacedObjects;

/// Each holds a descriptor and some caches.
const MOST_REPOSITORIES: usize = 64;

/// The repositories of one workspace.
pub struct Git {
    tree: Arc<Tree>,
    /// By [`Repo::dir`].
    known: Mutex<FxHashMap<PathBuf, Arc<Repo>>>,
    cache: Arc<objects::ObjectCache>,
}

/// One repository, for as long as its settings stay as they are.
pub struct Repo {
    tree: Arc<Tree>,
    /// The top of its work tree, from the root; or the root, if the top lies above.
    pub dir: PathBuf,
    files: Arc<Repository>,
    /// What is ignored by rules from outside `dir`.
    rules: Rules,
    launcher: Arc<Launcher>,
    objects: Objects,
    replacements: Mutex<ReplacedObjects>,
    attribute_files: attributes::AttributeCache,
    seen: worktree::WorktreeCache,
}

/// A ref's name as people say it.
pub fn short_ref(name: &str) -> &str {
    ["refs/heads/", "refs/remotes/", "refs/"]
        .iter()
        .find_map(|start| name.strip_prefix(start))
        .unwrap_or(name)
}

/// What a ref holds, in brief: the start of an id, or another ref's name.
pub fn short_value(value: &str) -> &str {
    value.strip_prefix("ref: ").map_or_else(|| &value[..value.floor_char_boundary(7)], short_ref)
}

impl Git {
    pub fn new(tree: Arc<Tree>) -> Git {
        Git { tree, known: Mutex::default(), cache: Arc::new(objects::ObjectCache::new()) }
    }

    pub fn drop_objects_if_large(&self) {
        self.cache.drop_if_large();
    }

    /// The innermost repository around a directory. `ENOENT` if there is none, or no git.
    pub fn around(&self, dir: &Path) -> Result<Arc<Repo>> {
        let may_be_top =
            |dir: &&Path| dir.as_os_str().is_empty() || self.tree.lstat(&dir.join(GIT_DIR)).is_ok();
        match dir.ancestors().filter(may_be_top).find_map(|dir| self.at(dir).transpose()) {
            Some(repo) => repo,
            None => fail!(NOENT, "this is in no git repository"),
        }
    }

    fn at(&self, dir: &Path) -> Result<Option<Arc<Repo>>> {
        let known = self.known.lock().get(dir).cloned();
        if let Some(repo) = known.filter(|repo| repo.is_current()) {
            return Ok(Some(repo));
        }
        self.known.lock().remove(dir);
        let files = Arc::new(Repository::at((*self.tree).clone(), dir));
        let rules = Rules::default().in_repository(&files, dir);
        let Some((settings, rules)) = files.settings.as_ref().zip(rules) else { return Ok(None) };
        let launcher = Arc::new(Launcher::new(&self.tree, settings)?);
        let replacements =
            ReplacedObjects::read(&self.tree, &settings.places.common_dir, &launcher)?;
        let cache = if replacements.is_empty() {
            self.cache.clone()
        } else {
            Arc::new(objects::ObjectCache::new())
        };
        let repo = Arc::new(Repo {
            tree: self.tree.clone(),
            dir: dir.into(),
            objects: Objects::new(launcher.clone(), cache, settings.hash_bytes),
            replacements: replacements.into(),
            files,
            rules,
            launcher,
            attribute_files: attributes::AttributeCache::new(),
            seen: Default::default(),
        });
        let mut known = self.known.lock();
        if known.len() >= MOST_REPOSITORIES {
            known.clear();
        }
        known.insert(dir.into(), repo.clone());
        Ok(Some(repo))
    }
}

impl Repo {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether the workspace lies in no work tree of it.
    pub fn is_bare(&self) -> bool {
        self.settings().checkout.is_bare
    }

    fn settings(&self) -> &GitSettings {
        self.files.settings.as_ref().expect("a repository without settings is never opened")
    }

    fn is_current(&self) -> bool {
        let common_dir = &self.settings().places.common_dir;
        self.launcher.is_in_place(&self.tree)
            && !matches!(self.files.refresh(), Drift::Settings)
            && self.replacements.lock().still_hold(&self.tree, common_dir, &self.launcher)
    }

    /// A path from the root, as git names it. `None` if it lies outside the repository.
    fn git_path(&self, path: &Path) -> Option<PathBuf> {
        let below = path.strip_prefix(&self.dir).ok()?;
        Some(self.settings().prefix.iter().chain(below).collect())
    }

    /// The other way round. `None` if it lies outside the workspace.
    pub fn path_from_root(&self, git_path: &Path) -> Option<PathBuf> {
        Some(self.dir.join(git_path.strip_prefix(&self.settings().prefix).ok()?))
    }

    /// The ids in one of git's files that has one on each line.
    fn ids_in(&self, path: &Path) -> Vec<Id> {
        let (text, _) = read_file(&self.tree, path).unwrap_or_default();
        text.split(|byte| *byte == b'\n').filter_map(Id::parse).collect()
    }

    /// The commits whose parents a shallow clone lacks.
    fn shallow_ends(&self) -> Vec<Id> {
        self.ids_in(&self.settings().places.common_dir.join("shallow"))
    }

    /// What is being merged into `HEAD`.
    pub fn merging(&self) -> Vec<Id> {
        self.ids_in(&self.settings().places.git_dir.join("MERGE_HEAD"))
    }
}

/// A small file at an absolute path, with its stamp from before it was read.
fn read_file(tree: &Tree, path: &Path) -> Option<(Vec<u8>, Stamp)> {
    let found = tree.find_anywhere(path).ok()?;
    let mut bytes = Vec::new();
    let file = std::io::Read::take(found.open().ok()?, lensfs_workspace::limits::FILE_BYTES as u64);
    std::io::copy(&mut { file }, &mut bytes).ok()?;
    Some((bytes, Stamp::of(&found.stat)))
}
