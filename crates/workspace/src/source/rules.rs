//! Which paths a walk leaves out: ignore files, git's excludes, and the globs of a query.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;
use lensfs_tree::Area;
use lensfs_tree::{Glob, GlobList};

use super::patterns::{IgnoreDialect, compile};
use super::{GIT_DIR, Repository, Source, check_size};
use crate::failure::{Failure, Result};

/// A rule in an earlier file of this list, in any directory, beats one in a later file.
pub const IGNORE_FILES: [&str; 3] = [".rgignore", ".ignore", ".gitignore"];
const GITIGNORE: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ignoring {
    #[default]
    Everything,
    /// Skips dependency and cache directories, but not what ignore files list.
    OnlyRebuildable,
    /// Skips only `.git`.
    Nothing,
}

/// The rules in force in one directory.
#[derive(Clone, Default)]
pub struct Rules {
    /// For each of the [`IGNORE_FILES`]. Git's start afresh in each repository, with its excludes.
    patterns: [IgnorePatterns; IGNORE_FILES.len()],
    repository: Option<Arc<Repository>>,
    /// The directory is ignored, and is walked only for what git tracks in it.
    only_tracked: bool,
    /// Only walks maintain this. [`Rules::judge`] does not use it.
    pub area: Area,
}

/// Files of patterns, the innermost first.
#[derive(Clone, Default)]
struct IgnorePatterns(Option<Arc<Level>>);

struct Level {
    /// The patterns apply below this directory.
    dir: PathBuf,
    /// That directory's path as the patterns see it. It is empty unless they come from above the
    /// root.
    known_as: PathBuf,
    matcher: Gitignore,
    outer: IgnorePatterns,
}

impl IgnorePatterns {
    fn add(&mut self, file: &[u8], dialect: IgnoreDialect, dir: &Path, known_as: &Path) {
        if let Some(matcher) = compile(file, dialect) {
            let (dir, known_as, outer) = (dir.into(), known_as.into(), std::mem::take(self));
            self.0 = Some(Arc::new(Level { dir, known_as, matcher, outer }));
        }
    }

    /// Whether the path is ignored, if any pattern fits it.
    fn verdict(&self, path: &Path, is_dir: bool) -> Option<bool> {
        let mut levels = std::iter::successors(self.0.as_deref(), |level| level.outer.0.as_deref());
        levels.find_map(|level| {
            let below = path.strip_prefix(&level.dir).ok()?;
            let found = match level.known_as.as_os_str().is_empty() {
                true => level.matcher.matched(below, is_dir),
                false => level.matcher.matched(level.known_as.join(below), is_dir),
            };
            (!found.is_none()).then(|| found.is_ignore())
        })
    }
}

impl Rules {
    /// What the directories above `dir` put in force.
    pub fn above(source: &dyn Source, dir: &Path) -> Rules {
        dir.parent().map_or_else(Rules::default, |parent| {
            let has = |name: &str| source.stat(&parent.join(name)).is_ok();
            Rules::above(source, parent).within(source, parent, has).0
        })
    }

    /// With the rules of `dir` added, which `has` entries by name. Also gives the outcome of
    /// looking for a repository there, if there was cause to.
    pub fn within(
        &self,
        source: &dyn Source,
        dir: &Path,
        has: impl Fn(&str) -> bool,
    ) -> (Rules, Option<Arc<Repository>>) {
        let may_be_repository = dir.as_os_str().is_empty() || has(GIT_DIR);
        let repository = may_be_repository.then(|| source.repository(dir)).flatten().map(Arc::new);
        let mut rules = (repository.as_ref())
            .and_then(|repository| self.in_repository(repository, dir))
            .unwrap_or_else(|| self.clone());
        for (kind, name) in IGNORE_FILES.into_iter().enumerate().filter(|(_, name)| has(name)) {
            let mut file = Vec::new();
            if source.read(&dir.join(name), &mut file, &mut check_size).is_ok() {
                rules.add(kind, &file, dir, Path::new(""));
            }
        }
        (rules, repository)
    }

    /// The rules at the top of a repository. `None` if there is no repository, or if it lies above
    /// the root and has nothing to do with the workspace.
    pub fn in_repository(&self, repository: &Arc<Repository>, dir: &Path) -> Option<Rules> {
        let settings = repository.settings.as_ref()?;
        let mut rules =
            Rules { repository: Some(repository.clone()), only_tracked: false, ..self.clone() };
        rules.patterns[GITIGNORE] = IgnorePatterns::default();
        // The same rules as seen from the top of the work tree, to judge the way down to the root.
        let (mut from_top, mut above, mut is_ignored) = (rules.clone(), PathBuf::new(), false);
        rules.add(GITIGNORE, &settings.excludes, dir, &settings.prefix);
        if !settings.files_above.is_empty() {
            from_top.add(GITIGNORE, &settings.excludes, &above, Path::new(""));
        }
        for (files, name) in settings.files_above.iter().zip(&settings.prefix) {
            for (kind, file) in files.iter().enumerate() {
                let Some(file) = file else { continue };
                rules.add(kind, file, dir, settings.prefix.strip_prefix(&above).ok()?);
                from_top.add(kind, file, &above, Path::new(""));
            }
            above.push(name);
            is_ignored |= from_top.patterns[GITIGNORE].verdict(&above, true) == Some(true);
        }
        (!is_ignored || repository.tracks(dir, true)).then_some(rules)
    }

    fn add(&mut self, kind: usize, file: &[u8], dir: &Path, known_as: &Path) {
        let settings = self.repository.as_ref().and_then(|it| it.settings.as_ref());
        let dialect = match kind {
            GITIGNORE => {
                IgnoreDialect::Git { ignores_case: settings.is_some_and(|it| it.ignores_case) }
            }
            _ => IgnoreDialect::Ripgrep,
        };
        self.patterns[kind].add(file, dialect, dir, known_as);
    }

    /// With the `.gitignore` of `dir` added.
    pub fn with_gitignore(mut self, file: &[u8], dir: &Path) -> Rules {
        self.add(GITIGNORE, file, dir, Path::new(""));
        self
    }

    /// By git's patterns alone, whatever is tracked.
    pub fn git_ignores(&self, path: &Path, is_dir: bool) -> bool {
        self.patterns[GITIGNORE].verdict(path, is_dir) == Some(true)
    }

    pub fn judge(&self, path: &Path, is_dir: bool) -> IgnoreVerdict {
        let [own @ .., git] = &self.patterns;
        match own.iter().find_map(|patterns| patterns.verdict(path, is_dir)) {
            Some(true) => IgnoreVerdict::Ignored,
            Some(false) if !self.only_tracked => IgnoreVerdict::Kept,
            _ if !self.only_tracked && git.verdict(path, is_dir) != Some(true) => {
                IgnoreVerdict::Kept
            }
            _ if self.tracks(path, is_dir) => IgnoreVerdict::Tracked,
            _ => IgnoreVerdict::Ignored,
        }
    }

    /// Whether this is a cache or dependencies, and git tracks nothing at or below the path.
    pub fn is_rebuildable(&self, path: &Path, is_dir: bool) -> bool {
        self.area.is_rebuildable() && !self.tracks(path, is_dir)
    }

    fn tracks(&self, path: &Path, is_dir: bool) -> bool {
        self.repository.as_ref().is_some_and(|it| it.tracks(path, is_dir))
    }

    /// The same rules with no ignore patterns. They still know what git tracks.
    pub fn without_patterns(self) -> Rules {
        Rules { patterns: Default::default(), ..self }
    }

    /// For the inside of a directory that is [`IgnoreVerdict::Tracked`].
    pub fn for_tracked_only(&self) -> Rules {
        Rules { only_tracked: true, ..self.clone() }
    }

    /// Whether a walk that starts in this directory finds files that a walk from above would skip.
    pub fn are_narrowed_from_above(&self) -> bool {
        self.only_tracked || !matches!(self.area, Area::Own | Area::Environment)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IgnoreVerdict {
    Kept,
    /// Git would ignore it, but tracks it or something in it.
    Tracked,
    Ignored,
}

/// Globs as ripgrep's `-g` takes them, from the workspace root.
#[derive(Clone, Default)]
pub struct Globs(Option<Arc<GlobList>>);

impl Globs {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a str>) -> Result<Globs> {
        let compile = |glob: &str| {
            let bad =
                |why: &dyn Display| Failure::invalid(format!("error parsing glob '{glob}': {why}"));
            Glob::new(glob).map_err(|error| bad(error.kind()))
        };
        let globs = globs.into_iter().map(|glob| glob.strip_prefix("./").unwrap_or(glob));
        let globs: Vec<Glob> =
            globs.filter(|glob| !glob.is_empty()).map(compile).collect::<Result<_>>()?;
        if globs.is_empty() {
            return Ok(Globs(None));
        }
        Ok(Globs(Some(Arc::new(GlobList::new(globs).map_err(Failure::invalid)?))))
    }

    /// Unless all of them are negated, a file must fit one. A directory need not.
    pub fn admit(&self, path: &Path, is_dir: bool) -> bool {
        let Some(list) = &self.0 else { return true };
        let negated = list.globs().iter().filter(|glob| glob.is_negated).count();
        let is_excluded = |dir| list.last_fitting(dir, true).is_some_and(|glob| glob.is_negated);
        let mut above = path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty());
        let by_default = is_dir || negated == list.globs().len();
        list.last_fitting(path, is_dir).map_or(by_default, |glob| !glob.is_negated)
            && (negated == 0 || !above.any(is_excluded))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

#[cfg(test)]
mod tests {
    use ignore::overrides::OverrideBuilder;

    use super::*;

    #[test]
    fn globs_admit_what_those_of_ripgrep_do() {
        let forms = [
            "*.rs", "a", "a/", "/a", "a/*", "a/**", "**/b", "a/**/b", "{a,b}", "[ab].rs", "*",
            "**", "\\a",
        ];
        let globs: Vec<String> =
            forms.iter().flat_map(|it| [it.to_string(), format!("!{it}")]).collect();
        let paths = ["a", "b", "a.rs", "a/b", "b/a", "a/c/b", "b/a/b", "b/a/c.rs"].map(Path::new);
        for pair in globs.iter().flat_map(|one| globs.iter().map(move |other| [&**one, other])) {
            let theirs =
                OverrideBuilder::new("").add(pair[0]).unwrap().add(pair[1]).unwrap().build();
            let (ours, theirs) = (Globs::new(pair).unwrap(), theirs.unwrap());
            for (path, is_dir) in paths.iter().flat_map(|path| [(path, false), (path, true)]) {
                let mut walked = path.ancestors().filter(|it| !it.as_os_str().is_empty());
                let admits =
                    walked.all(|it| !theirs.matched(it, is_dir || it != *path).is_ignore());
                assert_eq!(ours.admit(path, is_dir), admits, "{pair:?} {path:?} {is_dir}");
            }
        }
    }
}
