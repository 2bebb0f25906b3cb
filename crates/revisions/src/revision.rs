//! A commit's tree as a [`Source`], and what differs between two.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::objects::{CommitHead, DIRECTORY, Id, LINK, SUBMODULE, TreeEntry};
use super::{GitAttributes, Repo};
use lensfs_text::scan::show_line;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::source::{FileInfo, Source, check_size};

/// Git checks out no deeper path.
pub const DEEPEST: usize = 2048;

/// It serves one request, whose deadline it keeps.
#[derive(Clone)]
pub struct Revision {
    pub repo: Arc<Repo>,
    /// `None` before the first commit.
    commit: Option<CommitHead>,
    form: BlobForm,
    pub(super) budget: Arc<Budget<'static>>,
}

#[derive(Clone, Copy, PartialEq)]
enum BlobForm {
    /// With the line endings of a checkout.
    CheckedOut,
    Stored,
}

#[derive(Clone, Copy, PartialEq)]
pub struct GitVersion {
    pub mode: u32,
    /// `None` where it has not been worked out.
    pub id: Option<Id>,
}

/// A path that differs, or with an id unknown, may.
pub struct Difference {
    pub path: PathBuf,
    pub old: Option<GitVersion>,
    pub new: Option<GitVersion>,
    pub is_in_conflict: bool,
    /// `old` is of `HEAD`, and the index has something else.
    pub is_staged: bool,
}

impl GitVersion {
    pub(super) fn of(entry: &TreeEntry) -> GitVersion {
        GitVersion { mode: entry.mode, id: Some(entry.id) }
    }
}

impl Repo {
    /// `ENOENT` for a name that git does not know.
    pub fn revision(self: &Arc<Self>, name: &[u8], budget: &Budget<'_>) -> Result<Revision> {
        // Git gives up with a fatal error on some names, such as `@{upstream}` with none set.
        let as_unknown = |failure: Failure| match failure.errno() {
            Errno::IO => failure.with_errno(Errno::NOENT),
            _ => failure,
        };
        match self.objects.commit(name, budget).map_err(as_unknown)? {
            Some(commit) => Ok(self.with_commit(Some(commit), budget)),
            None if self.objects.commit(b"HEAD", budget)?.is_none() => {
                fail!(NOENT, "git has no such revision, and no commit here yet")
            }
            None if !self.shallow_ends().is_empty() => {
                fail!(NOENT, "git has no such revision in this shallow clone")
            }
            None => fail!(NOENT, "git has no such revision; write a / in a name as %2F"),
        }
    }

    /// Before the first commit, it is an empty tree.
    pub fn head(self: &Arc<Self>, budget: &Budget<'_>) -> Result<Revision> {
        Ok(self.with_commit(self.objects.commit(b"HEAD", budget)?, budget))
    }

    fn with_commit(self: &Arc<Self>, commit: Option<CommitHead>, budget: &Budget<'_>) -> Revision {
        let budget = Arc::new(budget.detached());
        Revision { repo: self.clone(), commit, form: BlobForm::CheckedOut, budget }
    }

    /// The names of branches and tags.
    pub fn names(&self, budget: &Budget<'_>) -> Result<Vec<String>> {
        let words = ["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/tags"];
        let process = self.launcher.start(words, None)?;
        let (mut output, mut names) = (process.output(budget), Vec::new());
        while let Some(name) = output.line()? {
            // A name that had to be escaped would lead nowhere.
            names.extend(Some(show_line(&name)).filter(|shown| shown.as_bytes() == name));
        }
        process.finish(budget).map(|()| names)
    }
}

impl Revision {
    pub fn id(&self) -> Option<Id> {
        self.commit.map(|commit| commit.id)
    }

    /// With each file as git stores it.
    pub fn stored(&self) -> Revision {
        Revision { form: BlobForm::Stored, ..self.clone() }
    }

    /// The best commit that both come from.
    pub fn merge_base(&self, other: &Revision, budget: &Budget<'_>) -> Result<Revision> {
        let ids = [self, other].into_iter().filter_map(|side| Some(side.id()?.to_string()));
        let process =
            self.repo.launcher.start(["merge-base".into()].into_iter().chain(ids), None)?;
        match process.output(budget).line()? {
            Some(id) => self.repo.revision(&id, budget),
            None => fail!(NOENT, "they have no commit in common in this clone"),
        }
    }

    pub fn attributes(&self, path: &Path) -> Result<GitAttributes> {
        let read = |file: &Path| match self.find(file) {
            Ok(GitVersion { mode, id: Some(id) }) if kind_of(mode).is_file() => {
                Ok(Some(self.repo.objects.blob(id, &mut check_size, &self.budget)?.to_vec()))
            }
            Err(failure) if failure.errno() != Errno::NOENT => Err(failure),
            _ => Ok(None),
        };
        self.repo.attributes(&self.repo.git_path(path).ok_or(Errno::NOENT)?, read)
    }

    /// What is at a path. The directories down to the workspace's root are always there.
    pub fn version(&self, path: &Path) -> Result<GitVersion> {
        let found =
            self.repo.git_path(path).ok_or(Errno::NOENT.into()).and_then(|it| self.find(&it));
        match found {
            Err(failure)
                if matches!(failure.errno(), Errno::NOENT | Errno::NOTDIR)
                    && self.repo.dir.starts_with(path) =>
            {
                Ok(GitVersion { mode: DIRECTORY, id: None })
            }
            found => found,
        }
    }

    /// `path` is as git names it.
    fn find(&self, path: &Path) -> Result<GitVersion> {
        let mut found = GitVersion { mode: DIRECTORY, id: self.commit.map(|commit| commit.tree) };
        for name in path {
            if !kind_of(found.mode).is_dir() {
                return Err(Errno::NOTDIR.into());
            }
            let entries = self.entries(Some(found))?;
            found = entry_in(&entries, name.as_bytes()).ok_or(Errno::NOENT)?;
        }
        Ok(found)
    }

    /// None for anything but a directory.
    pub(super) fn entries(&self, version: Option<GitVersion>) -> Result<Arc<[TreeEntry]>> {
        match version {
            Some(GitVersion { mode: DIRECTORY, id: Some(id) }) => {
                self.repo.objects.tree(id, &self.budget)
            }
            _ => Ok(Arc::default()),
        }
    }

    /// As [`Revision::version`], where it need not exist.
    pub fn version_if_any(&self, path: &Path) -> Result<Option<GitVersion>> {
        match self.version(path) {
            Err(failure) if matches!(failure.errno(), Errno::NOENT | Errno::NOTDIR) => Ok(None),
            version => version.map(Some),
        }
    }

    /// The files below `dir` that differ in `new`. Equal directories are not read.
    pub fn differences(&self, new: &Revision, dir: &Path) -> Result<Vec<Difference>> {
        let mut pending =
            vec![(dir.to_owned(), self.version_if_any(dir)?, new.version_if_any(dir)?, 0)];
        let mut found = Vec::new();
        while let Some((dir, old, new, depth)) = pending.pop() {
            check_progress(depth, &self.budget)?;
            let (old, new) = (self.entries(old)?, self.entries(new)?);
            let names: BTreeSet<&[u8]> =
                old.iter().chain(&*new).map(|entry| &*entry.name).collect();
            for name in names {
                let sides = [&old, &new].map(|entries| entry_in(entries, name));
                if sides[0] == sides[1] {
                    continue;
                }
                let path = dir.join(OsStr::from_bytes(name));
                let [old, new] = sides.map(|side| side.filter(|it| it.mode != DIRECTORY));
                if [old, new] != sides {
                    pending.push((path.clone(), sides[0], sides[1], depth + 1));
                }
                if old != new {
                    found.push(Difference {
                        path,
                        old,
                        new,
                        is_in_conflict: false,
                        is_staged: false,
                    });
                }
            }
        }
        Ok(found)
    }

    /// The attributes that give a file other line endings than its blob has, if any may.
    fn conversion(&self, path: &Path, mode: u32) -> Result<Option<GitAttributes>> {
        if self.form != BlobForm::CheckedOut || mode == LINK {
            return Ok(None);
        }
        Ok(Some(self.attributes(path)?).filter(GitAttributes::may_write_crlf))
    }

    fn info(&self, mode: u32, size: u64) -> FileInfo {
        let kind = kind_of(mode);
        let permissions = match kind {
            FileType::RegularFile => mode & 0o777,
            FileType::Symlink => 0o777,
            _ => 0o755,
        };
        let seconds = self.commit.map_or(0, |commit| commit.time);
        FileInfo { kind, size, permissions, modified: UNIX_EPOCH + Duration::from_secs(seconds) }
    }
}

/// A few small trees can name more paths than any disk holds.
pub fn check_progress(depth: usize, budget: &Budget<'_>) -> Result<()> {
    if depth > DEEPEST || budget.is_spent() {
        fail!(TIMEDOUT, "there are too many files to compare; ask a smaller directory");
    }
    Ok(())
}

fn entry_in(entries: &[TreeEntry], name: &[u8]) -> Option<GitVersion> {
    entries
        .binary_search_by(|entry| (*entry.name).cmp(name))
        .ok()
        .map(|at| GitVersion::of(&entries[at]))
}

/// A submodule is an empty directory, as in a checkout.
fn kind_of(mode: u32) -> FileType {
    if mode == SUBMODULE { FileType::Directory } else { FileType::from_raw_mode(mode) }
}

impl Source for Revision {
    /// A file that a partial clone lacks is there, with a size of 0.
    fn stat(&self, path: &Path) -> Result<FileInfo> {
        let GitVersion { mode, id } = self.version(path)?;
        let size = |id| -> Result<u64> {
            let size = self.repo.objects.size(id, &self.budget)?;
            if check_size(size).is_err() || self.conversion(path, mode)?.is_none() {
                return Ok(size);
            }
            Ok(self.read(path, &mut Vec::new(), &mut check_size)?.size)
        };
        match id.filter(|_| !kind_of(mode).is_dir()).map_or(Ok(0), size) {
            Err(failure) if failure.errno() == Errno::STALE => Ok(self.info(mode, 0)),
            size => Ok(self.info(mode, size?)),
        }
    }

    fn link_target(&self, path: &Path) -> Result<PathBuf> {
        if self.version(path)?.mode != LINK {
            return Err(Errno::INVAL.into());
        }
        let mut target = Vec::new();
        let mut admit = |size| if size < 4096 { Ok(()) } else { Err(Errno::NAMETOOLONG.into()) };
        self.read(path, &mut target, &mut admit)?;
        Ok(OsString::from_vec(target).into())
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
        let version = self.version(dir)?;
        if !kind_of(version.mode).is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        if let Some(name) = self.repo.dir.strip_prefix(dir).ok().and_then(|rest| rest.iter().next())
        {
            return Ok(vec![(name.into(), FileType::Directory)]);
        }
        let row = |entry: &TreeEntry| (OsStr::from_bytes(&entry.name).into(), kind_of(entry.mode));
        Ok(self.entries(Some(version))?.iter().map(row).collect())
    }

    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo> {
        let GitVersion { mode, id } = self.version(path)?;
        let Some(id) = id.filter(|_| !kind_of(mode).is_dir()) else {
            fail!(ISDIR, "it is a directory");
        };
        let blob = self.repo.objects.blob(id, admit, &self.budget)?;
        let converted = self.conversion(path, mode)?.and_then(|it| it.checked_out(&blob));
        *bytes = converted.unwrap_or_else(|| Arc::unwrap_or_clone(blob));
        Ok(self.info(mode, bytes.len() as u64))
    }

    fn read_head(&self, path: &Path, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(path, &mut bytes, &mut check_size)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}
