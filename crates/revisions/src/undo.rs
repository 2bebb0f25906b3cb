//! What only git can say of an undo: whether the objects are there, and what has been pushed.

use std::io::Read;
use std::path::Path;

use lensfs_history::GitPlan;
use lensfs_tree::Tree;

use super::process::Launcher;
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::source::{GIT_DIR, Repository};

/// A branch's commits are looked at up to this many.
const MOST_COMMITS: &str = "--max-count=100000";

/// Refuses an undo that would leave a ref or the index without its object, and gives warnings.
/// With no git to ask, there is nobody to mind either.
pub fn check(plan: &GitPlan, tree: &Tree, budget: &Budget<'_>) -> Result<Vec<String>> {
    let Some(git) = launcher(tree, &plan.dir) else { return Ok(Vec::new()) };
    let ask = |arguments: &[&str], input: &str| {
        let (process, mut said) =
            (git.start(arguments, Some(input.as_bytes())).ok()?, String::new());
        let mut output = process.output(budget);
        while let Some(line) = output.line().ok()? {
            said += &(show_line(&line) + "\n");
        }
        process.finish(budget).ok().map(|()| said)
    };
    let objects: String = plan.objects.iter().map(|id| format!("{id}\n")).collect();
    let found =
        (!objects.is_empty()).then(|| ask(&["cat-file", "--batch-check"], &objects)).flatten();
    let is_partial_clone =
        || ask(&["config", "--get-regexp", r"promisor|extensions\.partialclone"], "").is_some();
    if let Some(id) =
        found.iter().flat_map(|it| it.lines()).find_map(|line| line.strip_suffix(" missing"))
        && !is_partial_clone()
    {
        return Err(plan.lacks(id).into());
    }
    let is_id = |value: &&String| value.bytes().all(|byte| byte.is_ascii_hexdigit());
    let pushed = |(name, now, next): &(String, Option<String>, Option<String>)| {
        let (branch, now) = (name.strip_prefix("refs/heads/")?, now.as_ref().filter(is_id)?);
        // A branch that is removed leaves what no other branch has.
        let others = format!("--exclude={branch}");
        let stays: Vec<&str> =
            next.as_ref().filter(is_id).map_or(vec![&others, "--branches"], |next| vec![next]);
        let count = |more: &[&str]| {
            ask(
                &[&["rev-list", "--count", MOST_COMMITS, now, "--not"], &stays[..], more].concat(),
                "",
            )
        };
        let left = count(&[]).filter(|left| left.trim() != "0")?;
        let branch = show_line(branch.as_bytes());
        (left != count(&["--remotes"])?).then(|| {
            format!("pushed: {branch} leaves commits that a remote has, and that it keeps")
        })
    };
    Ok(plan.refs.iter().take(32).filter_map(pushed).collect())
}

/// The warning for a git command whose repository is beyond the reach of an undo.
pub fn outside<'p>(tree: &Tree, paths: impl Iterator<Item = &'p Path>) -> Option<String> {
    let dirs: std::collections::BTreeSet<&Path> =
        paths.flat_map(|path| path.ancestors().skip(1)).chain([Path::new("")]).collect();
    let mut tops = dirs
        .into_iter()
        .filter(|dir| dir.as_os_str().is_empty() || tree.lstat(&dir.join(GIT_DIR)).is_ok());
    let git_dir = tops.find_map(|top| {
        let places = Repository::at(tree.clone(), top).settings?.places;
        [places.git_dir, places.common_dir].into_iter().find(|dir| !dir.starts_with(tree.path()))
    })?;
    Some(format!(
        "git_outside: only the files are restored; the refs and the index in {} stay as git left them",
        show_path(&git_dir)
    ))
}

fn launcher(tree: &Tree, git_dir: &Path) -> Option<Launcher> {
    let (git_dir, mut named) = (tree.path().join(git_dir), String::new());
    let link =
        tree.find_anywhere(&git_dir.join("commondir")).ok().and_then(|found| found.open().ok());
    link.into_iter().for_each(|file| drop(file.take(4096).read_to_string(&mut named)));
    let common_dir = tree.find_anywhere(&git_dir.join(named.trim_end())).ok()?.path;
    Launcher::at(tree, &git_dir, &common_dir).ok()
}
