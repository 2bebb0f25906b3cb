//! Reaching a project's real files and its forks, also from inside a mount.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use lensfs_forks::{Fork, Forks, InUse};
use lensfs_history::Unkept;
use lensfs_mount::MountEntry;
use lensfs_text::scan::show_path;
use lensfs_tree::Tree;

use super::arguments::WorkspaceArguments;
use super::progress::with_budget;
use super::{mounts, serve, tell};

/// The name of the fork that a real path is mounted from.
pub fn fork_around(path: &Path) -> Option<String> {
    Forks::name_at(&mounts::holding(path).ok()??.source).map(Into::into)
}

impl WorkspaceArguments {
    /// The fork that it names, unless its directory is in that fork already.
    pub fn other_fork(&self, root: &Path) -> Option<&str> {
        self.fork.as_deref().filter(|name| fork_around(root).as_deref() != Some(name))
    }
}

/// The real files of the workspace that programs see at `root`.
pub fn reach(root: &Path) -> Result<Tree> {
    let Some(mount) = mounts::holding(root)? else {
        return Tree::new(root).with_context(|| show_path(root));
    };
    if let Some(name) = Forks::name_at(&mount.source) {
        bail!(
            "this is inside the fork {name}, from which the project cannot be reached; run it in a terminal outside"
        );
    }
    mounts::require_unguarded(&mount)?;
    let below = root.strip_prefix(&mount.mountpoint)?;
    let source: std::path::PathBuf = mount.source.join(below).components().collect();
    match mounts::holding(&source)? {
        None => Tree::new(&source),
        Some(_) => Tree::opened(&under(&mount)?.join(below), &source),
    }
    .with_context(|| show_path(&source))
}

/// A mount in place hides its source, but its daemon holds that open.
fn under(mount: &MountEntry) -> Result<std::path::PathBuf> {
    let device = mount.mountpoint.metadata()?.dev();
    let is_source = |link: &std::path::PathBuf| {
        link.read_link().is_ok_and(|it| it == mount.source)
            && link.metadata().is_ok_and(|it| it.dev() != device)
    };
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", mount.daemon)).into_iter().flatten();
    descriptors.flatten().map(|it| it.path()).find(is_source).context(
        "forks cannot be reached from inside this `lensfs run`; run it in a terminal outside",
    )
}

pub fn forks_of(project: Tree) -> Forks {
    let (tree, storage) = serve::with_store(project);
    Forks::of(Arc::new(tree), storage)
}

/// Makes it if it is new.
pub fn enter(forks: &Forks, name: &str) -> Result<(Fork, InUse)> {
    let (fork, in_use) =
        with_budget(format!("making the fork {name}"), |budget| forks.enter(name, budget))?;
    if !in_use.left_out.is_empty() {
        let paths = Unkept::some(in_use.left_out.iter().map(|path| show_path(path)));
        tell(format!("the fork lacks what belongs to another user, and cannot be read: {paths}"));
    }
    Ok((fork, in_use))
}
