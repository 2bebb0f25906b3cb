//! Which paths a walk leaves out: ignore files, and the globs of a query.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::overrides::{Override, OverrideBuilder};

use super::{Source, check_size};
use crate::failure::{Failure, Result};
use crate::lines::bom_length;

/// A rule in the first, at any level, beats one in the second.
pub const IGNORE_FILES: [&str; 2] = [".ignore", ".gitignore"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ignoring {
    #[default]
    Everything,
    /// Dependency and cache directories, but not what ignore files list.
    OnlyNeverSource,
    /// Only `.git`.
    Nothing,
}

/// The ignore files in force in one directory.
#[derive(Clone, Default)]
pub struct Rules(Option<Arc<Level>>);

struct Level {
    dir: PathBuf,
    files: [Option<Gitignore>; 2],
    outer: Rules,
}

impl Rules {
    /// What the directories above `dir` put in force.
    pub fn above(source: &dyn Source, dir: &Path) -> Rules {
        dir.parent().map_or_else(Rules::default, |parent| {
            Rules::above(source, parent).within(source, parent)
        })
    }

    /// With the ignore files of `dir` added.
    pub fn within(&self, source: &dyn Source, dir: &Path) -> Rules {
        match IGNORE_FILES.map(|name| load(source, &dir.join(name))) {
            [None, None] => self.clone(),
            files => Rules(Some(Arc::new(Level { dir: dir.into(), files, outer: self.clone() }))),
        }
    }

    pub fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let levels = || std::iter::successors(self.0.as_deref(), |level| level.outer.0.as_deref());
        let verdict = |level: &Level, file: usize| {
            let found =
                level.files[file].as_ref()?.matched(path.strip_prefix(&level.dir).ok()?, is_dir);
            (!found.is_none()).then(|| found.is_ignore())
        };
        (0..IGNORE_FILES.len())
            .find_map(|file| levels().find_map(|level| verdict(level, file)))
            .unwrap_or(false)
    }
}

fn load(source: &dyn Source, path: &Path) -> Option<Gitignore> {
    let mut bytes = Vec::new();
    source.read(path, &mut bytes, &mut check_size).ok()?;
    let mut builder = GitignoreBuilder::new("");
    for line in String::from_utf8_lossy(&bytes[bom_length(&bytes)..]).lines() {
        // Git too passes over a pattern that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok()
}

/// Globs as ripgrep's `-g` takes them, from the workspace root.
#[derive(Clone, Default)]
pub struct Globs(Option<Override>);

impl Globs {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a str>) -> Result<Globs> {
        let mut builder = OverrideBuilder::new("");
        for glob in globs {
            builder.add(glob.strip_prefix("./").unwrap_or(glob)).map_err(Failure::invalid)?;
        }
        Ok(Globs(
            Some(builder.build().map_err(Failure::invalid)?).filter(|globs| !globs.is_empty()),
        ))
    }

    pub fn admit(&self, path: &Path, is_dir: bool) -> bool {
        let Some(globs) = &self.0 else { return true };
        let mut above = path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty());
        !globs.matched(path, is_dir).is_ignore()
            && (globs.num_ignores() == 0 || !above.any(|dir| globs.matched(dir, true).is_ignore()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}
