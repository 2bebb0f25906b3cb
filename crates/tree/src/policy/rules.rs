//! The globs given to `--hide`, or to `--protect`.

use std::path::{Component, Path};

use rustix::fs::FileType;

use super::Guard;
use crate::{Glob, GlobList, Tree};

#[derive(Debug)]
pub struct BadGlob {
    pub guard: Guard,
    pub glob: String,
    pub reason: String,
}

/// `roots` are the absolute paths by which users know the tree.
pub fn compile(
    guard: Guard,
    globs: &[String],
    tree: &Tree,
    roots: &[&Path],
) -> Result<GlobList, BadGlob> {
    let bad = |glob: &str, reason| BadGlob { guard, glob: glob.into(), reason };
    if let Some(glob) = globs.first().filter(|glob| glob.starts_with('!')) {
        let reason = "it excludes from nothing; put it after the glob that it narrows";
        return Err(bad(glob, reason.into()));
    }
    let compile = |glob: &String| {
        let pattern = from_root(Glob::body(glob), tree, roots).map_err(|why| bad(glob, why))?;
        Glob::with_pattern(glob, &pattern).map_err(|error| bad(glob, error.kind().to_string()))
    };
    GlobList::new(globs.iter().map(compile).collect::<Result<_, _>>()?)
        .map_err(|error| bad(&globs.join(" "), error.kind().to_string()))
}

/// The names in a glob, without the path of the root. A glob that can never match what its
/// writer meant is refused, since it would silently guard nothing.
fn from_root(glob: &str, tree: &Tree, roots: &[&Path]) -> Result<String, String> {
    let last_choices = glob.strip_suffix('}').and_then(|rest| rest.rsplit('{').next());
    if last_choices.is_some_and(|choices| choices.split(',').any(|choice| choice.ends_with('/'))) {
        return Err("a choice ends in `/`; write it as `{a,b}/`".into());
    }
    let path = Path::new(glob);
    let inside = roots.iter().find_map(|root| path.strip_prefix(root).ok());
    let mut names = Vec::new();
    for part in inside.unwrap_or(path).components() {
        match part {
            Component::Normal(name) => names.push(name.to_string_lossy()),
            Component::ParentDir => return Err("it holds `..`; write it from the root".into()),
            _ => {}
        }
    }
    let Some(first) = names.first().map(|name| Path::new(&**name)) else {
        return Err("it names no file; `*` is all of them".into());
    };
    let is_elsewhere = glob.starts_with("~/")
        || (path.is_absolute() && names.len() > 1 && Path::new("/").join(first).is_dir());
    if inside.is_none() && is_elsewhere && tree.lstat(first).is_err() {
        return Err("it lies outside the mount, where lensfs can guard nothing".into());
    }
    let pattern = names.join("/");
    let is_link = |dir: &&Path| {
        tree.lstat(dir).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_symlink())
    };
    if let Some(link) = Path::new(&pattern).ancestors().skip(1).find(is_link) {
        return Err(format!(
            "{} is a symbolic link; name the path that it leads to",
            link.display()
        ));
    }
    Ok(pattern)
}
