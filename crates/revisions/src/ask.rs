//! A plain question to git, about a git directory that needs no work tree.

use std::path::Path;

use lensfs_tree::Tree;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;

use crate::process::Launcher;

/// The lines that a git command prints. `git_dir` starts at the tree's root.
pub fn ask(
    tree: &Tree,
    git_dir: &Path,
    words: &[&str],
    budget: &Budget<'_>,
) -> Result<Vec<Vec<u8>>> {
    let git_dir = tree.path().join(git_dir);
    let process = Launcher::at(tree, &git_dir, &git_dir)?.start(words, None)?;
    let lines = {
        let mut output = process.output(budget);
        std::iter::from_fn(|| output.line().transpose()).collect::<Result<_>>()?
    };
    process.finish(budget).map(|()| lines)
}
