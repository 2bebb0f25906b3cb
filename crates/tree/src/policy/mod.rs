//! Which files `--hide` and `--protect` guard. The mount and the engine both leave that decision
//! here.

mod links;
mod rules;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FileType, Stat};

pub use rules::BadGlob;

use crate::{GlobList, Tree};
use links::Links;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Hide,
    Protect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Change,
}

#[derive(Clone, Debug)]
pub struct Denial {
    pub path: PathBuf,
    pub guard: Guard,
    pub glob: String,
    /// If `path` is guarded because it is linked to another path, that other path.
    pub alias_of: Option<PathBuf>,
}

type Decision = Result<(), Denial>;

/// The default allows everything, at no cost. Paths start at the root, and lead through no link.
#[derive(Clone, Default)]
pub struct Policy(Option<Arc<ActivePolicy>>);

struct ActivePolicy {
    tree: Tree,
    hide: GlobList,
    protect: GlobList,
    links: Links,
}

impl Policy {
    /// Walks the tree once, if there are globs.
    pub fn new(
        tree: &Tree,
        mountpoint: &Path,
        hide: &[String],
        protect: &[String],
    ) -> Result<Policy, BadGlob> {
        if hide.is_empty() && protect.is_empty() {
            return Ok(Policy::default());
        }
        let roots = [mountpoint, tree.path()];
        let active = ActivePolicy {
            tree: tree.clone(),
            hide: rules::compile(Guard::Hide, hide, tree, &roots)?,
            protect: rules::compile(Guard::Protect, protect, tree, &roots)?,
            links: Links::default(),
        };
        active.find_links();
        Ok(Policy(Some(Arc::new(active))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn globs(&self, guard: Guard) -> Vec<&str> {
        self.0
            .iter()
            .flat_map(|active| active.rules(guard).globs())
            .map(|it| &*it.written)
            .collect()
    }

    pub fn hides(&self, path: &Path) -> bool {
        self.check(path, Access::Read).is_err()
    }

    /// For what is at `path` now, or for a file that was or will be there.
    pub fn check(&self, path: &Path, access: Access) -> Decision {
        let Some(active) = &self.0 else { return Ok(()) };
        match active.tree.lstat(path) {
            Ok(stat) => self.check_file(path, &stat, access),
            Err(_) => verdict(active.by_name(path, false, access)),
        }
    }

    /// For a file that was opened by this path.
    pub fn check_file(&self, path: &Path, stat: &Stat, access: Access) -> Decision {
        let Some(active) = &self.0 else { return Ok(()) };
        let by_hard_link = || {
            let names = active.hard_links(path, stat);
            names.iter().find_map(|name| Some(active.by_name(name, false, access)?.of_alias(path)))
        };
        verdict(active.by_name(path, may_be_dir(kind_of(stat)), access).or_else(by_hard_link))
    }

    /// For giving this name to something new.
    pub fn check_new(&self, path: &Path, kind: FileType) -> Decision {
        verdict(self.0.as_ref().and_then(|it| it.by_name(path, may_be_dir(kind), Access::Change)))
    }

    /// Moving a directory is checked for every file in it, which may leave or enter a glob's reach.
    pub fn check_move(&self, from: &Path, to: &Path) -> Decision {
        let Some(active) = &self.0 else { return Ok(()) };
        self.check(from, Access::Change)?;
        self.check(to, Access::Change)?;
        let Ok(moved) = active.tree.lstat(from) else { return Ok(()) };
        self.check_new(to, kind_of(&moved))?;
        active.each_below(from, |path, kind| {
            self.check_new(path, kind)?;
            self.check_new(&to.join(path.strip_prefix(from).unwrap_or(path)), kind)
        })
    }

    /// Checks reading a symbolic link in order to follow it. The target of a guarded link is
    /// guarded too, but that cannot be enforced outside the mount. So a hidden link that may lead
    /// outside is refused.
    pub fn check_link(&self, link: &Path, target: &Path) -> Decision {
        let Some(active) = &self.0 else { return Ok(()) };
        if active.by_glob(link, true, Access::Change).is_some() && active.note_symbolic_link(link) {
            active.find_links();
        }
        let depth = target.components().try_fold(link.iter().count(), |depth, part| match part {
            Component::ParentDir => Some(depth - 1).filter(|&depth| depth > 0),
            Component::Normal(_) => Some(depth + 1),
            Component::CurDir => Some(depth),
            Component::RootDir | Component::Prefix(_) => None,
        });
        let is_guarded = |found: crate::FoundFile| found.path.starts_with(active.tree.path());
        let stays_inside = || {
            depth.is_some()
                && active
                    .tree
                    .find_anywhere(&active.tree.path().join(link))
                    .map_or(true, is_guarded)
        };
        verdict(active.by_name(link, true, Access::Read).filter(|_| !stays_inside()))
    }

    /// Notes a hard link made through the mount, so that the file's next use needs no walk.
    pub fn note_hard_link(&self, path: &Path) {
        self.0.iter().for_each(|active| active.note_hard_link(path));
    }
}

impl ActivePolicy {
    fn rules(&self, guard: Guard) -> &GlobList {
        match guard {
            Guard::Hide => &self.hide,
            Guard::Protect => &self.protect,
        }
    }

    fn by_glob(&self, path: &Path, is_dir: bool, access: Access) -> Option<Denial> {
        access.guards().iter().find_map(|&guard| self.by_glob_of(guard, path, is_dir))
    }

    fn by_glob_of(&self, guard: Guard, path: &Path, is_dir: bool) -> Option<Denial> {
        let rule = self.rules(guard).last_covering(path, is_dir).filter(|rule| !rule.is_negated)?;
        Some(Denial { path: path.into(), guard, glob: rule.written.clone(), alias_of: None })
    }

    /// By a glob, or else as the target of a guarded symbolic link unless a glob excludes it.
    fn by_name(&self, path: &Path, is_dir: bool, access: Access) -> Option<Denial> {
        self.by_glob(path, is_dir, access).or_else(|| {
            let links = self.symbolic_links(path);
            let through = |&guard: &Guard| {
                let denial = links.iter().find_map(|link| self.by_glob_of(guard, link, true))?;
                self.rules(guard)
                    .last_covering(path, is_dir)
                    .is_none()
                    .then(|| denial.of_alias(path))
            };
            access.guards().iter().find_map(through)
        })
    }

    /// Passes over what cannot be listed.
    fn each_below(
        &self,
        dir: &Path,
        mut visit: impl FnMut(&Path, FileType) -> Decision,
    ) -> Decision {
        let mut pending = vec![dir.to_owned()];
        while let Some(dir) = pending.pop() {
            for entry in self.tree.entries(&dir).unwrap_or_default() {
                let path = dir.join(&entry.name);
                visit(&path, entry.kind)?;
                pending.extend(entry.kind.is_dir().then_some(path));
            }
        }
        Ok(())
    }
}

impl Access {
    /// The guards that forbid this access, the stronger first.
    fn guards(self) -> &'static [Guard] {
        match self {
            Access::Read => &[Guard::Hide],
            Access::Change => &[Guard::Hide, Guard::Protect],
        }
    }
}

impl Denial {
    fn of_alias(self, path: &Path) -> Denial {
        Denial { path: path.into(), alias_of: self.alias_of.or(Some(self.path)), ..self }
    }
}

/// Shows a guard as its command-line flag.
impl Display for Guard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Guard::Hide => "--hide",
            Guard::Protect => "--protect",
        })
    }
}

fn verdict(denial: Option<Denial>) -> Decision {
    denial.map_or(Ok(()), Err)
}

fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// A glob such as `secrets/` also matches a symbolic link of that name.
fn may_be_dir(kind: FileType) -> bool {
    kind.is_dir() || kind.is_symlink()
}
