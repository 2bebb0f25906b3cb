//! Walking a source in path order, following no link.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::is_staged_name;
use lensfs_tree::{Area, CACHE_TAG};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::{GIT_DIR, Globs, IgnoreVerdict, Ignoring, Repository, Rules, Source};
use crate::budget::Budget;
use crate::failure::Failure;
use crate::limits::WALK_DEPTH;

/// Enough of a cache's tag to hold its signature.
const TAG_BYTES: usize = 64;

/// Why a file was left out. The later variants make an answer incomplete, and are always reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Ignored,
    Rebuildable,
    Link,
    Binary,
    NoLanguage,
    TooDeep,
    TooLarge,
    Unparsed,
    NotKept,
    Hidden,
    Unreadable,
}

impl Skip {
    pub fn reason(self) -> &'static str {
        match self {
            Skip::Ignored => "ignored",
            Skip::Rebuildable => "dependency or cache",
            Skip::Link => "symlink",
            Skip::Binary => "binary",
            Skip::NoLanguage => "not code",
            Skip::TooDeep => "past depth 64",
            Skip::TooLarge => "too large",
            Skip::Unparsed => "not parsed",
            Skip::NotKept => "not kept",
            Skip::Hidden => "hidden",
            Skip::Unreadable => "unreadable",
        }
    }

    pub fn is_cut(self) -> bool {
        self >= Skip::TooDeep
    }

    /// For a file that could not be read; `None` if it is simply gone.
    pub fn of(failure: &Failure) -> Option<Skip> {
        match failure.errno() {
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ISDIR => None,
            Errno::STALE => Some(Skip::NotKept),
            Errno::FBIG => Some(Skip::TooLarge),
            _ => Some(Skip::Unreadable),
        }
    }
}

/// What a query covers.
#[derive(Clone, Default)]
pub struct Scope {
    /// A search takes a file here too.
    pub dir: PathBuf,
    pub ignoring: Ignoring,
    pub globs: Globs,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Arc<Path>>,
    pub skipped: Vec<(Arc<Path>, Skip)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    Entry(FileType),
    Skipped(Skip),
}

pub trait Visitor {
    /// Before a directory is looked into, which may be more than once.
    fn opening(&mut self, _dir: &Path) {}
    /// Once a directory is known to be walked, with the rules in force in it, and the outcome of
    /// looking for a repository there.
    fn entering(&mut self, _dir: &Path, _rules: &Rules, _repository: Option<Arc<Repository>>) {}
    /// Says whether to go into it, if it is a directory.
    fn visit(&mut self, path: &Path, seen: Seen) -> bool;
}

pub struct Walk<'a> {
    pub source: &'a dyn Source,
    pub ignoring: Ignoring,
    pub budget: &'a Budget<'a>,
}

impl Walk<'_> {
    /// Visits all below `dir`, which is walked even if the rules above would leave it out.
    pub fn below(&self, dir: &Path, visitor: &mut impl Visitor) {
        let rules = match self.ignoring {
            Ignoring::Everything => Rules::above(self.source, dir),
            Ignoring::OnlyRebuildable => Rules::above(self.source, dir).without_patterns(),
            Ignoring::Nothing => Rules::default(),
        };
        if let Some(skip) = self.directory(dir, &rules, 0, visitor) {
            visitor.visit(dir, Seen::Skipped(skip));
        }
    }

    /// Visits one entry, `depth` levels down, and all below it.
    pub fn entry(
        &self,
        path: &Path,
        kind: FileType,
        rules: &Rules,
        depth: usize,
        visitor: &mut impl Visitor,
    ) {
        let name = path.file_name().unwrap_or_default();
        if name == GIT_DIR || is_staged_name(name) {
            return;
        }
        let is_dir = kind.is_dir();
        let verdict = rules.judge(path, is_dir);
        let skip = if verdict == IgnoreVerdict::Ignored {
            let by_name =
                if is_dir { rules.area.enter(name, |_| false, || None) } else { rules.area };
            Some(if by_name.is_rebuildable() { Skip::Rebuildable } else { Skip::Ignored })
        } else if rules.is_rebuildable(path, is_dir) && !(is_dir && self.is_checkout(path, visitor))
        {
            Some(Skip::Rebuildable)
        } else if !visitor.visit(path, Seen::Entry(kind)) || !is_dir {
            None
        } else if depth > WALK_DEPTH {
            Some(Skip::TooDeep)
        } else if verdict == IgnoreVerdict::Tracked {
            self.directory(path, &rules.for_tracked_only(), depth, visitor)
        } else {
            self.directory(path, rules, depth, visitor)
        };
        if let Some(skip) = skip {
            visitor.visit(path, Seen::Skipped(skip));
        }
    }

    fn directory(
        &self,
        dir: &Path,
        outer: &Rules,
        depth: usize,
        visitor: &mut impl Visitor,
    ) -> Option<Skip> {
        visitor.opening(dir);
        let entries = match self.source.list(dir) {
            Ok(entries) => entries,
            Err(failure) => return Skip::of(&failure),
        };
        let has = |wanted: &str| {
            entries.binary_search_by(|(name, _)| name.as_os_str().cmp(wanted.as_ref())).is_ok()
        };
        let (mut rules, repository) = match self.ignoring {
            Ignoring::Everything => outer.within(self.source, dir, has),
            Ignoring::OnlyRebuildable => {
                let (rules, repository) = outer.within(self.source, dir, has);
                (rules.without_patterns(), repository)
            }
            Ignoring::Nothing => Default::default(),
        };
        rules.area = match self.ignoring {
            Ignoring::Nothing => Area::Own,
            _ if depth == 0 => Area::of_root(has),
            _ => area_in(self.source, dir, outer.area, has),
        };
        let is_walked_checkout = |(name, kind): &(OsString, FileType)| {
            let path = dir.join(name);
            kind.is_dir()
                && rules.judge(&path, true) != IgnoreVerdict::Ignored
                && self.is_checkout(&path, visitor)
        };
        if rules.is_rebuildable(dir, true) && !entries.iter().any(is_walked_checkout) {
            return Some(Skip::Rebuildable);
        }
        visitor.entering(dir, &rules, repository);
        for (name, kind) in entries.iter().take_while(|_| !self.budget.is_spent()) {
            self.entry(&dir.join(name), *kind, &rules, depth + 1, visitor);
        }
        None
    }

    fn is_checkout(&self, dir: &Path, visitor: &mut impl Visitor) -> bool {
        visitor.opening(dir);
        self.source.stat(&dir.join(GIT_DIR)).is_ok()
    }
}

/// The area of what lies in `dir`, which itself lies in `outer` and `has` entries by name.
pub fn area_in(source: &dyn Source, dir: &Path, outer: Area, has: impl Fn(&str) -> bool) -> Area {
    let read_tag = || source.read_head(&dir.join(CACHE_TAG), TAG_BYTES).ok();
    outer.enter(dir.file_name().unwrap_or_default(), has, read_tag)
}

impl Listing {
    /// The regular files in a scope, by a walk.
    pub fn walked(source: &dyn Source, scope: &Scope, budget: &Budget<'_>) -> Listing {
        let mut collector = FileCollector { globs: &scope.globs, listing: Listing::default() };
        Walk { source, ignoring: scope.ignoring, budget }.below(&scope.dir, &mut collector);
        collector.listing
    }
}

struct FileCollector<'a> {
    globs: &'a Globs,
    listing: Listing,
}

impl Visitor for FileCollector<'_> {
    fn visit(&mut self, path: &Path, seen: Seen) -> bool {
        match seen {
            Seen::Entry(FileType::RegularFile) if self.globs.admit(path, false) => {
                self.listing.files.push(path.into())
            }
            Seen::Entry(FileType::Symlink) => self.listing.skipped.push((path.into(), Skip::Link)),
            Seen::Skipped(skip) => self.listing.skipped.push((path.into(), skip)),
            Seen::Entry(_) => {}
        }
        true
    }
}
