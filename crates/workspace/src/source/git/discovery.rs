//! Finding the repository of a directory, by git's rules.

use std::path::{Path, PathBuf};

use lensfs_tree::{FoundFile, Tree};

use super::config::{GitConfig, Origins, Places, as_path, expanded, variable};
use super::inputs::{self, ConfigInputs};
use crate::source::kind_of;

pub const GIT_DIR: &str = ".git";

pub struct Discovered {
    pub places: Places,
    pub config: GitConfig,
    /// The directory is in no work tree of it.
    pub is_bare: bool,
}

/// `dir` starts at the root. Only for the root itself do the environment and what is above count.
pub fn discover(tree: &Tree, dir: &Path, inputs: &mut ConfigInputs) -> Option<Discovered> {
    let (start, is_root) = (tree.path().join(dir), dir.as_os_str().is_empty());
    let named = |name| Some(tree.path().join(variable(name).filter(|_| is_root)?));
    let mut places = match named("GIT_DIR") {
        Some(git_dir) => {
            let entry = inputs.find(tree, &git_dir)?;
            places_at(tree, &start, &entry, inputs)?
        }
        None => search(tree, &start, if is_root { usize::MAX } else { 1 }, inputs)?,
    };
    let config = GitConfig::read(tree, &places, Origins::All, inputs);
    // A linked worktree shares the settings of the main one, and these two do not hold for it.
    let is_main = places.git_dir == places.common_dir;
    let top = named("GIT_WORK_TREE")
        .or_else(|| config.path("core.worktree", &places.git_dir).filter(|_| is_main));
    let is_bare = match top {
        Some(top) => {
            let top = inputs.find(tree, &top).map(|it| it.path).filter(|it| start.starts_with(it));
            top.map(|top| places.work_tree = top).is_none()
        }
        None => is_main && config.is_on("core.bare"),
    };
    Some(Discovered { places, config, is_bare })
}

/// The nearest repository ends the search, even if it is not trusted.
fn search(tree: &Tree, start: &Path, tries: usize, inputs: &mut ConfigInputs) -> Option<Places> {
    let ceilings = std::env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings: Vec<PathBuf> = std::env::split_paths(&ceilings).collect();
    let is_allowed = |top: &&Path| *top == start || !ceilings.iter().any(|it| it == top);
    let (entry, places) = start.ancestors().take(tries).take_while(is_allowed).find_map(|top| {
        let entry = inputs.find(tree, &top.join(GIT_DIR))?;
        places_at(tree, top, &entry, inputs).map(|places| (entry, places))
    })?;
    let is_own = [&places.work_tree, &entry.path, &places.git_dir]
        .into_iter()
        .all(|path| tree.find_anywhere(path).is_ok_and(|it| is_users(it.stat.st_uid)));
    (is_own || is_called_safe(tree, &places, inputs)).then_some(places)
}

/// Under `sudo`, what the invoking user owns counts too.
fn is_users(owner: u32) -> bool {
    let user = rustix::process::geteuid();
    owner == user.as_raw()
        || (user.is_root() && std::env::var("SUDO_UID").is_ok_and(|it| it.parse() == Ok(owner)))
}

fn is_called_safe(tree: &Tree, places: &Places, inputs: &mut ConfigInputs) -> bool {
    let real = |value: &[u8]| {
        Some(tree.find_anywhere(&expanded(value).filter(|it| it.is_absolute())?).ok()?.path)
    };
    let fits = |value: &[u8]| match value.strip_suffix(b"*") {
        Some(b"") => true,
        Some(dir @ [.., b'/']) => real(dir).is_some_and(|dir| places.work_tree.starts_with(dir)),
        _ => real(value).is_some_and(|dir| dir == places.work_tree),
    };
    GitConfig::read(tree, places, Origins::Protected, inputs)
        .all("safe.directory")
        .into_iter()
        .any(fits)
}

/// In a linked worktree or a submodule, `entry` is a file that names the directory.
fn places_at(
    tree: &Tree,
    work_tree: &Path,
    entry: &FoundFile,
    inputs: &mut ConfigInputs,
) -> Option<Places> {
    let mut git_dir = entry.path.clone();
    if !kind_of(&entry.stat).is_dir() {
        let text = inputs::read(entry)?;
        let named = as_path(text.strip_prefix(b"gitdir: ")?.trim_ascii_end());
        git_dir = inputs.find(tree, &work_tree.join(named))?.path;
    }
    inputs.find(tree, &git_dir.join("HEAD"))?;
    let common_dir = match inputs.read(tree, &git_dir.join("commondir")) {
        Some(named) => inputs.find(tree, &git_dir.join(as_path(named.trim_ascii_end())))?.path,
        None => git_dir.clone(),
    };
    Some(Places { work_tree: work_tree.into(), git_dir, common_dir })
}
