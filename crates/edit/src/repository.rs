//! How requests stand to the git repository around a workspace.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lensfs_tree::Tree;

use super::change::Version;
use super::operation::{EditAction, EditRequest, FileSelection, NewContent, Operation, Put};
use super::plan;
use lensfs_text::scan::show_path;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::Workspace;

/// Whether a name in the path is `.git`, as this or a case-blind or Windows file system reads it.
pub fn is_in_git_dir(path: &Path) -> bool {
    path.iter().any(|name| {
        let name = bstr::ByteSlice::trim_end_with(name.as_bytes(), |c| c == '.' || c == ' ');
        name.eq_ignore_ascii_case(b".git") || name.eq_ignore_ascii_case(b"git~1")
    })
}

/// The workspace's path from the top of its repository, if it is below that top.
pub fn prefix(workspace: &Workspace) -> Option<PathBuf> {
    if workspace.source.stat(Path::new(".git")).is_ok() {
        return None;
    }
    // The last alias is the source itself, and not a mount of it.
    let root = workspace.aliases.last()?;
    let is_top = |dir: &&Path| dir.join(".git/HEAD").exists() || dir.join(".git").is_file();
    Some(root.strip_prefix(root.ancestors().skip(1).find(is_top)?).ok()?.into())
}

/// git's paths start at the top of the repository, but with `--relative` at the workspace.
/// Makes the first kind into the second.
pub fn make_relative(tree: &Tree, workspace: &Workspace, diff: &mut EditRequest) -> Result<()> {
    let Some(prefix) = diff.is_from_git.then(|| prefix(workspace)).flatten() else { return Ok(()) };
    let mut from_top = diff.operations.clone();
    let (mut outside, mut is_any_inside) = (None, false);
    for path in from_top.iter_mut().flat_map(paths_mut) {
        match path.strip_prefix(&prefix).ok().filter(|rest| rest.file_name().is_some()) {
            Some(rest) => (*path, is_any_inside) = (rest.into(), true),
            None => outside = outside.or(Some(path.clone())),
        }
    }
    let has_namesake = workspace.source.stat(&prefix).is_ok();
    let fits = |operations: &[Operation]| fits(tree, workspace, operations);
    // New files fit anywhere, so they do not show where the paths start.
    let only_creates = diff
        .operations
        .iter()
        .all(|operation| matches!(operation.action, EditAction::Create { .. }));
    let is_for_folder_at_top = |path: &Path| {
        let top = workspace.aliases.last().and_then(|it| it.ancestors().nth(prefix.iter().count()));
        let first = path.parent().and_then(|dir| dir.iter().next()).map(Path::new);
        top.zip(first)
            .is_some_and(|(top, dir)| top.join(dir).is_dir() && workspace.source.stat(dir).is_err())
    };
    match outside {
        Some(path) if only_creates && (is_any_inside || is_for_folder_at_top(&path)) => fail!(
            ACCESS,
            "{} is outside the workspace, which is {} in its repository; use git diff --relative or, if this is one, leave out the `diff --git` lines",
            show_path(&path),
            show_path(&prefix)
        ),
        Some(path) if is_any_inside && !has_namesake && !fits(&diff.operations) => fail!(
            ACCESS,
            "{} is outside the workspace, which is {} in its repository; use git diff --relative",
            show_path(&path),
            show_path(&prefix)
        ),
        Some(_) => return Ok(()),
        None if has_namesake && !fits(&from_top) => return Ok(()),
        None if has_namesake && fits(&diff.operations) => fail!(
            INVAL,
            "the diff fits both from the top of the repository and from the workspace, which is {0} and holds {0} too; start its paths at the workspace, and leave out the `diff --git` lines",
            show_path(&prefix)
        ),
        None => {}
    }
    diff.operations = from_top;
    diff.prune =
        diff.prune.iter().filter_map(|dir| Some(dir.strip_prefix(&prefix).ok()?.into())).collect();
    Ok(())
}

impl EditRequest {
    /// For a request whose relative paths start at `dir`. Git's may start at the root already.
    pub fn start_at(&mut self, dir: &Path) {
        let is_below = |path: &mut PathBuf| path.starts_with(dir);
        if self.is_from_git && self.operations.iter_mut().flat_map(paths_mut).any(is_below) {
            return;
        }
        let lead = |path: &mut PathBuf| *path = dir.join(&*path);
        self.prune.iter_mut().for_each(lead);
        for operation in &mut self.operations {
            paths_mut(operation).for_each(lead);
            if let FileSelection::Previous { path, mentioned } = &mut operation.files {
                mentioned.iter_mut().chain([path]).for_each(lead);
            }
            if let FileSelection::Globs(globs) = &mut operation.files {
                // One with no slash fits at any depth, and the request is confined to `dir`.
                for glob in globs.iter_mut().filter(|it| it.trim_end_matches('/').contains('/')) {
                    let (sign, rest) = glob.split_at(usize::from(glob.starts_with('!')));
                    let rest = rest.trim_start_matches("./").trim_start_matches('/');
                    *glob = format!("{sign}/{}{rest}", "*/".repeat(dir.iter().count()));
                }
            }
            match &mut operation.action {
                EditAction::MoveSymbol { to, .. } => lead(to),
                EditAction::Put(Put { content: NewContent::File(from), .. })
                | EditAction::Create { content: NewContent::File(from), .. } => lead(from),
                _ => {}
            }
        }
    }
}

fn paths_mut(operation: &mut Operation) -> impl Iterator<Item = &mut PathBuf> {
    let (file, fallback) = match &mut operation.files {
        FileSelection::Named(path) | FileSelection::Unfollowed(path) => (Some(path), None),
        FileSelection::Either { path, fallback } => (Some(path), Some(fallback)),
        _ => (None, None),
    };
    let to = match &mut operation.action {
        EditAction::Move { to } | EditAction::Copy { to, .. } => Some(to),
        _ => None,
    };
    file.into_iter().chain(fallback).chain(to)
}

/// Whether the operations could be planned, with their paths as they are.
fn fits(tree: &Tree, workspace: &Workspace, operations: &[Operation]) -> bool {
    let mut inputs = plan::Inputs::default();
    for operation in operations {
        let mut operation = Operation { force: true, ..operation.clone() };
        let paths: Vec<PathBuf> = paths_mut(&mut operation).map(|path| path.clone()).collect();
        for path in &paths {
            if !inputs.files.contains_key(path)
                && let Ok(resolved) = workspace.resolve(path, false)
                && let Ok(file) = Version::read(tree, &workspace.documents, &resolved)
            {
                inputs.files.insert(path.clone(), Version { path: path.clone(), ..file });
            }
        }
        inputs.operations.push((operation, paths.into_iter().take(1).collect()));
    }
    plan::plan(&inputs, &workspace.documents, workspace.secrets).is_ok()
}
