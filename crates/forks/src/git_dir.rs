//! The repositories in a tree, as far as forks need to know them. It runs no git.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_git::index::GitIndex;
use lensfs_git::refs::{RefKey, Refs};
use lensfs_git::{GitDir, Unreadable};
use lensfs_history::Hash;
use lensfs_tree::{Stamp, Tree};
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::source::{GIT_DIR, Tracking};
use minicbor::{Decode, Encode};
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::base::BaseBytes;
use crate::place::OpenDirectory;
use crate::snapshot::Entry;

pub const STASH: &str = "refs/stash";

/// By git directory.
pub type ForkRepositories = BTreeMap<PathBuf, GitState>;

/// What the base knows of one repository.
#[derive(Clone, Default, PartialEq, Encode, Decode)]
pub struct GitState {
    /// The commit that both sides were on.
    #[n(0)]
    pub head: Option<String>,
    /// The branch that the fork began on.
    #[n(1)]
    pub branch: String,
    /// The index that both had, as one whole file among the base's bytes.
    #[n(2)]
    pub index: Option<Entry>,
    /// The fork's refs and stashes that need not go to the project, with their values.
    #[n(3)]
    pub refs: BTreeMap<String, String>,
    /// The refs that merges and updates have made, with the values that they gave them.
    #[n(4)]
    pub delivered: BTreeMap<String, String>,
}

/// A git directory in a live tree. It remembers what it has read, so that a later change shows.
pub struct LiveGitDir<'a> {
    pub tree: &'a Tree,
    pub dir: PathBuf,
    pub seen: RefCell<BTreeMap<PathBuf, Hash>>,
}

pub struct ForkRepository<'a> {
    pub files: LiveGitDir<'a>,
    pub refs: Refs,
}

/// An index that is only in memory.
struct IndexBytes<'a>(pub &'a [u8]);

pub fn read(tree: &Tree, path: &Path) -> Option<Vec<u8>> {
    let (file, mut bytes) = (tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK).ok()?, Vec::new());
    std::fs::File::from(file).read_to_end(&mut bytes).ok().map(|_| bytes)
}

impl GitDir for LiveGitDir<'_> {
    fn read(&self, path: &Path) -> std::result::Result<Option<Vec<u8>>, Unreadable> {
        let bytes = read(self.tree, &self.dir.join(path));
        self.seen.borrow_mut().extend(bytes.as_ref().map(|bytes| (path.into(), Hash::of(bytes))));
        Ok(bytes)
    }

    fn list(&self, dir: &Path) -> std::result::Result<Vec<(OsString, bool)>, Unreadable> {
        let entries = OpenDirectory::of(self.tree, &self.dir.join(dir))
            .map(|it| it.entries)
            .unwrap_or_default();
        Ok(entries.into_iter().map(|(name, kind)| (name, kind.is_dir())).collect())
    }
}

impl GitDir for IndexBytes<'_> {
    fn read(&self, _: &Path) -> std::result::Result<Option<Vec<u8>>, Unreadable> {
        Ok((!self.0.is_empty()).then(|| self.0.into()))
    }

    fn list(&self, _: &Path) -> std::result::Result<Vec<(OsString, bool)>, Unreadable> {
        Ok(Vec::new())
    }
}

/// Where the root's `.git` leads, from the root. `Err` has a path outside. `home` is the path at
/// which programs see the tree.
pub fn main_dir(tree: &Tree, home: &Path) -> std::result::Result<PathBuf, PathBuf> {
    let link = read(tree, GIT_DIR.as_ref()).and_then(|text| {
        Some(Path::new(OsStr::from_bytes(text.strip_prefix(b"gitdir:")?.trim())).to_owned())
    });
    let Some(target) = link.or_else(|| tree.read_link(GIT_DIR.as_ref()).ok()) else {
        return Ok(GIT_DIR.into());
    };
    let mut real = PathBuf::new();
    for part in home.join(&target).components() {
        if part == Component::ParentDir {
            real.pop()
        } else {
            (real.push(part), true).1
        };
    }
    real.strip_prefix(home).map(Path::to_owned).map_err(|_| target)
}

/// A fork must have git state of its own, and cannot if that lies outside the workspace.
pub fn require_own(tree: &Arc<Tree>) -> Result<()> {
    if let Err(outside) = main_dir(tree, tree.path()) {
        fail!(
            INVAL,
            "its git directory, {}, lies outside it, so a fork would share its refs and index; fork the main checkout",
            outside.display()
        );
    }
    let has_none = tree.lstat(GIT_DIR.as_ref()).is_err();
    let (tracking, entries) =
        (Tracking::new(tree.clone()), OpenDirectory::of(tree, Path::new(""))?.entries);
    if has_none && entries.iter().any(|(name, kind)| tracking.tracks(name.as_ref(), kind.is_dir()))
    {
        fail!(
            INVAL,
            "it is a folder of a larger repository, so a fork would share its refs and index; fork the top of that"
        );
    }
    Ok(())
}

/// It changes with anything that git does in a directory, but for adding a loose object.
pub fn fingerprint(tree: &Tree, dir: &Path) -> Vec<(PathBuf, Option<Stamp>)> {
    let (mut all, mut pending) = (Vec::new(), vec![dir.to_owned()]);
    while let Some(dir) = pending.pop() {
        for (name, kind) in OpenDirectory::of(tree, &dir).map(|it| it.entries).unwrap_or_default() {
            let path = dir.join(&name);
            // Making a link to a file changes its ctime.
            let stamp =
                || tree.lstat(&path).ok().map(|it| Stamp { changed_ns: 0, ..Stamp::of(&it) });
            match kind.is_dir() {
                true if dir.ends_with("objects") && name.len() == 2 => {}
                true => pending.push(path),
                false if name.as_bytes().ends_with(b".lock") => {}
                false => all.push((path.clone(), stamp())),
            }
        }
    }
    all.sort_by(|one, other| one.0.cmp(&other.0));
    all
}

fn unreadable(dir: &Path) -> Failure {
    Failure::new(Errno::BADMSG, "its refs or its index are not in a format that lensfs knows")
        .in_file(dir)
}

impl<'a> ForkRepository<'a> {
    pub fn at(tree: &'a Tree, dir: PathBuf) -> Result<ForkRepository<'a>> {
        let files = LiveGitDir { tree, dir, seen: RefCell::default() };
        Ok(ForkRepository { refs: Refs::read(&files).map_err(|_| unreadable(&files.dir))?, files })
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.refs.get(&RefKey::Ref(name.into())).map(ToString::to_string)
    }

    /// The ref that a commit would move: a branch, or `HEAD` itself.
    pub fn branch(&self) -> String {
        self.value("HEAD")
            .and_then(|it| Some(it.strip_prefix("ref: ")?.into()))
            .unwrap_or("HEAD".into())
    }

    pub fn head(&self) -> Option<String> {
        self.refs.get(&RefKey::Ref(self.branch().into()))?.object()
    }

    pub fn index(&self) -> Result<GitIndex> {
        GitIndex::read(&self.files).map_err(|_| unreadable(&self.files.dir))
    }

    /// As one whole file.
    pub fn index_bytes(&self) -> Result<Vec<u8>> {
        if read(self.files.tree, &self.files.dir.join("index")).is_none() {
            return Ok(Vec::new());
        }
        let index = self.index()?;
        index.take_back(&index, &index, true).map_err(|_| unreadable(&self.files.dir))
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.tree.lstat(&self.files.dir.join(name)).is_ok()
    }

    /// Each ref that can hold work, with its commit. Each stash is one, named by its commit.
    pub fn work(&self) -> BTreeMap<String, String> {
        let named = self.refs.iter().filter_map(|(key, value)| match key {
            RefKey::Ref(name) if name == STASH || name.starts_with(b"refs/remotes/") => None,
            RefKey::Ref(name) if name == "HEAD" || name.starts_with(b"refs/") => {
                Some((name.to_string(), value.object()?))
            }
            _ => None,
        });
        let in_table = self
            .refs
            .iter()
            .filter(|(key, _)| key.name() == STASH)
            .filter_map(|(_, value)| value.object());
        let log =
            read(self.files.tree, &self.files.dir.join("logs").join(STASH)).unwrap_or_default();
        let in_log =
            log.lines().filter_map(|line| Some(line.fields().nth(1)?.to_str().ok()?.to_owned()));
        named.chain(in_table.chain(in_log).map(|id| (format!("{STASH}/{id}"), id))).collect()
    }
}

impl GitState {
    pub fn of(repository: &ForkRepository<'_>, bytes: &mut BaseBytes) -> Result<GitState> {
        let (head, branch, refs) = (repository.head(), repository.branch(), repository.work());
        let index = Some(bytes.keep(&repository.index_bytes()?)?);
        Ok(GitState { head, branch, index, refs, delivered: BTreeMap::new() })
    }

    pub fn index(&self, bytes: &BaseBytes) -> Result<GitIndex> {
        let path = Path::new("index");
        let file = self.index.as_ref().map(|entry| bytes.read(path, entry)).transpose()?;
        GitIndex::read(&IndexBytes(&file.flatten().unwrap_or_default()))
            .map_err(|_| unreadable(path))
    }
}

/// Those in these git directories, with their submodules and linked worktrees.
pub fn repositories<'a>(tree: &'a Tree, git_dirs: &[PathBuf]) -> Result<Vec<ForkRepository<'a>>> {
    let (mut found, mut pending) = (Vec::new(), git_dirs.to_vec());
    while let Some(dir) = pending.pop() {
        let Ok(listing) = OpenDirectory::of(tree, &dir) else { continue };
        let leads_on =
            |name: &OsString| !listing.is_git_dir() || name == "modules" || name == "worktrees";
        let inner = listing.entries.iter().filter(|(name, kind)| kind.is_dir() && leads_on(name));
        pending.extend(inner.map(|(name, _)| dir.join(name)));
        found.extend(listing.is_git_dir().then(|| ForkRepository::at(tree, dir)).transpose()?);
    }
    Ok(found)
}
