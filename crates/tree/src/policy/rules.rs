//! The globs given to `--hide`, or to `--protect`.

use std::path::{Component, Path};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use rustix::fs::FileType;

use super::Guard;
use crate::Tree;

#[derive(Debug)]
pub struct BadGlob {
    pub guard: Guard,
    pub glob: String,
    pub reason: String,
}

/// The last rule that fits a path, or a directory above it, decides.
pub struct GlobRules {
    rules: Vec<GlobRule>,
    matcher: GlobSet,
}

pub struct GlobRule {
    /// As the user wrote it.
    pub glob: String,
    pub excludes: bool,
    only_directories: bool,
}

impl GlobRules {
    /// `roots` are the absolute paths by which users know the tree.
    pub fn new(
        guard: Guard,
        globs: &[String],
        tree: &Tree,
        roots: &[&Path],
    ) -> Result<GlobRules, BadGlob> {
        let (mut rules, mut matcher) = (Vec::new(), GlobSetBuilder::new());
        let bad = |glob: &str, reason| BadGlob { guard, glob: glob.into(), reason };
        for glob in globs {
            let (excludes, body) = glob.strip_prefix('!').map_or((false, &**glob), |it| (true, it));
            if excludes && rules.is_empty() {
                let reason = "it excludes from nothing; put it after the glob that it narrows";
                return Err(bad(glob, reason.into()));
            }
            let pattern = from_root(body, tree, roots).map_err(|reason| bad(glob, reason))?;
            let compiled =
                GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build();
            matcher.add(compiled.map_err(|error| bad(glob, error.kind().to_string()))?);
            rules.push(GlobRule {
                glob: glob.clone(),
                excludes,
                only_directories: body.ends_with('/'),
            });
        }
        let matcher =
            matcher.build().map_err(|error| bad(&globs.join(" "), error.kind().to_string()))?;
        Ok(GlobRules { rules, matcher })
    }

    pub fn globs(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(|rule| &*rule.glob)
    }

    pub fn deciding(&self, path: &Path, is_dir: bool) -> Option<&GlobRule> {
        if self.rules.is_empty() {
            return None;
        }
        let names = path.ancestors().take_while(|name| !name.as_os_str().is_empty());
        let fitting = names.enumerate().flat_map(|(height, name)| {
            let applies =
                move |&rule: &usize| is_dir || height > 0 || !self.rules[rule].only_directories;
            self.matcher.matches(name).into_iter().filter(applies)
        });
        fitting.max().map(|rule| &self.rules[rule])
    }
}

/// Turns a glob into a pattern for whole paths from the root. A glob that can never match what its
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
    let is_anchored = glob.trim_end_matches('/').contains('/');
    Ok(if is_anchored { pattern } else { format!("**/{pattern}") })
}
