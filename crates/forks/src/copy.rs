//! Filling a new fork with the project's files.
//!
//! Where the filesystem can clone files, all are cloned. Otherwise git's objects and rebuildable
//! files are shared by hard links, and the rest is copied.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use lensfs_history::{Attributes, Hash, read_xattrs};
use lensfs_tree::{Area, Stamp, Tree, procfs};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, InFile, Result, fail};
use lensfs_workspace::source::{GIT_DIR, Tracking};
use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Statx};
use rustix::io::Errno;

use crate::base::{Base, BaseBytes, KEPT_BYTES};
use crate::git_dir::{self, ForkRepositories, GitState};
use crate::place::{OpenDirectory, WalkPlace};
use crate::sharing::{self, Row, nanos, statx};
use crate::snapshot::{self, Entry, Files};
use crate::store::Fork;

/// Build tools rewrite the small files of their caches in place, so those are copied.
const SMALL_CACHE_BYTES: u64 = 64 << 10;
/// For a file or a repository that changes while it is copied.
const ATTEMPTS: usize = 20;
const MOST_THREADS: usize = 8;

#[derive(Clone, Copy)]
enum Within {
    Work(WalkPlace),
    GitDir,
    Objects,
}

#[derive(Default)]
struct Queue {
    dirs: Vec<(PathBuf, Within)>,
    busy: usize,
    failure: Option<Failure>,
}

struct Copier<'a> {
    from: &'a Tree,
    to: &'a Tree,
    tracking: Tracking,
    budget: &'a Budget<'a>,
    /// The inodes that some program has open for writing.
    written: FxHashSet<u64>,
    can_clone: AtomicBool,
    can_link: AtomicBool,
    count: AtomicUsize,
    queue: Mutex<Queue>,
    queued: Condvar,
    git_dirs: Mutex<Vec<PathBuf>>,
    /// Where each file with several names has been copied to.
    copied: Mutex<FxHashMap<u64, PathBuf>>,
    shared: Mutex<Vec<Row>>,
    files: Mutex<Files>,
    bytes: Mutex<BaseBytes>,
    /// The directories that do not let their owner in, which get their modes last.
    locked: Mutex<Vec<(PathBuf, Mode)>>,
    left_out: Mutex<Vec<PathBuf>>,
}

/// Gives the paths that it has left out.
pub fn fill(fork: &Fork, budget: &Budget<'_>) -> Result<Vec<PathBuf>> {
    let (from, to) = (&fork.forks.project, &fork.tree);
    git_dir::require_own(from)?;
    // No edit or undo is half made in the copy.
    let history = fork.history_of(false);
    let _locked = history.lock(&|| budget.patience())?;
    let copier = Copier {
        from,
        to,
        tracking: Tracking::new(from.clone()),
        budget,
        written: inodes_being_written(),
        can_clone: can_clone(fork).into(),
        can_link: true.into(),
        count: 0.into(),
        queue: Mutex::default(),
        queued: Condvar::new(),
        git_dirs: Mutex::default(),
        copied: Mutex::default(),
        shared: Mutex::default(),
        files: Mutex::default(),
        bytes: BaseBytes::open(fork)?.into(),
        locked: Mutex::default(),
        left_out: Mutex::default(),
    };
    let repositories = copier.all()?;
    std::fs::write(fork.path(sharing::TABLE_NAME), sharing::table(copier.shared.into_inner()))?;
    let (mut bytes, mut states) = (copier.bytes.into_inner(), ForkRepositories::new());
    for repository in git_dir::repositories(to, &repositories)? {
        states.insert(repository.files.dir.clone(), GitState::of(&repository, &mut bytes)?);
    }
    Base { files: copier.files.into_inner(), repositories: states, landings: Vec::new() }
        .save(fork, bytes)?;
    Ok(copier.left_out.into_inner())
}

impl Copier<'_> {
    /// Gives the git directories.
    fn all(&self) -> Result<Vec<PathBuf>> {
        self.below(Path::new(""), Within::Work(WalkPlace::default()))?;
        let git_dirs = std::mem::take(&mut *self.git_dirs.lock());
        git_dirs.iter().try_for_each(|dir| self.repository(dir))?;
        let mut locked = self.locked.lock();
        locked.sort_by(|one, other| other.0.cmp(&one.0));
        for (dir, mode) in locked.iter() {
            fs::fchmod(self.to.open(dir, OFlags::RDONLY | OFlags::DIRECTORY)?, *mode)
                .in_file(dir)?;
        }
        Ok(git_dirs)
    }

    /// It is copied again until no git has been at work meanwhile.
    fn repository(&self, dir: &Path) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let before = git_dir::fingerprint(self.from, dir);
            let outcome = self.below(dir, Within::GitDir);
            if git_dir::fingerprint(self.from, dir) == before {
                return outcome;
            }
            let copy = lensfs_tree::fd_path(self.to.root()).join(dir);
            std::fs::remove_dir_all(&copy).and_then(|()| std::fs::create_dir(&copy))?;
            self.copied.lock().retain(|_, path| !path.starts_with(dir));
        }
        Err(Failure::new(Errno::BUSY, "git keeps changing it; try again when that has ended")
            .in_file(dir))
    }

    fn below(&self, dir: &Path, within: Within) -> Result<()> {
        *self.queue.lock() = Queue { dirs: vec![(dir.into(), within)], ..Queue::default() };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // With fewer threads it only takes longer.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || self.work());
            }
            self.work();
        });
        self.queue.lock().failure.take().map_or(Ok(()), Err)
    }

    fn work(&self) {
        let mut queue = self.queue.lock();
        while queue.failure.is_none() && (queue.busy > 0 || !queue.dirs.is_empty()) {
            let Some((dir, within)) = queue.dirs.pop() else {
                self.queued.wait(&mut queue);
                continue;
            };
            queue.busy += 1;
            let outcome =
                parking_lot::MutexGuard::unlocked(&mut queue, || self.directory(&dir, within));
            queue.busy -= 1;
            match outcome {
                Ok(inner) => queue.dirs.extend(inner),
                Err(failure) if self.may_lack(&dir, within, &failure) => {}
                Err(failure) => queue.failure = Some(failure),
            }
            self.queued.notify_all();
        }
    }

    /// True of what has been removed since it was listed, and of another user's files that this one may
    /// not read in the project either, such as a container's database.
    fn may_lack(&self, path: &Path, within: Within, failure: &Failure) -> bool {
        let is_foreign = failure.errno() == Errno::ACCESS
            && matches!(within, Within::Work(_))
            && self
                .from
                .lstat(path)
                .is_ok_and(|it| it.st_uid != rustix::process::geteuid().as_raw());
        self.left_out.lock().extend(is_foreign.then(|| path.into()));
        is_foreign || failure.errno() == Errno::NOENT
    }

    /// Fills the copy of a directory, and gives the directories in it.
    fn directory(&self, dir: &Path, within: Within) -> Result<Vec<(PathBuf, Within)>> {
        let listing = OpenDirectory::of(self.from, dir)?;
        let within = match within {
            Within::Work(_) if listing.is_repository(&self.tracking, dir) => {
                self.git_dirs.lock().push(dir.into());
                return Ok(Vec::new());
            }
            Within::Work(outer) => {
                Within::Work(outer.enter((self.from, &self.tracking), dir, &listing))
            }
            within => within,
        };
        let copy = self.to.open(dir, OFlags::RDONLY | OFlags::DIRECTORY).in_file(dir)?;
        let (mut inner, mut shared) = (Vec::new(), Vec::new());
        for (name, kind) in &listing.entries {
            let path = dir.join(name);
            let is_lock =
                !matches!(within, Within::Work(_)) && name.as_encoded_bytes().ends_with(b".lock");
            if kind.is_dir() {
                fs::mkdirat(&copy, name, Mode::RWXU).in_file(&path)?;
                let holds_objects =
                    name == "objects" && (listing.is_git_dir() || dir.ends_with("lfs"));
                inner.push(match within {
                    Within::GitDir if holds_objects => (path, Within::Objects),
                    Within::Objects if name == "info" => (path, Within::GitDir),
                    within => (path, within),
                });
            } else if !is_lock {
                match self.entry([listing.handle.as_fd(), copy.as_fd()], &path, within) {
                    Ok(row) => shared.extend(row),
                    Err(failure) if self.may_lack(&path, within, &failure) => {}
                    Err(failure) => return Err(failure.in_file(&path)),
                }
            }
        }
        self.shared.lock().extend(shared);
        let count = self.count.fetch_add(listing.entries.len(), Relaxed);
        self.budget.report(count, count + listing.entries.len());
        let own = statx(&listing.handle, "".as_ref())?;
        let mode = u32::from(own.stx_mode);
        if mode & 0o700 != 0o700 {
            self.locked.lock().push((dir.into(), Mode::from_raw_mode(mode)));
        }
        finish(copy.as_fd(), listing.handle.as_fd(), &own, mode | 0o700).in_file(dir)?;
        if matches!(within, Within::Work(place) if !place.is_all_rebuildable()) {
            self.files.lock().insert(dir.into(), Entry::directory(mode, listing.entries.len()));
        }
        Ok(inner)
    }

    /// Gives the file's row, if it is shared.
    fn entry(
        &self,
        [from, to]: [BorrowedFd<'_>; 2],
        path: &Path,
        within: Within,
    ) -> Result<Option<Row>> {
        let name = path.file_name().unwrap_or_default();
        let found = statx(from, name)?;
        let (is_source, may_share) = match within {
            Within::Work(place) if place.is_rebuildable(&self.tracking, path) => {
                (false, place.area == Area::Dependencies || found.stx_size > SMALL_CACHE_BYTES)
            }
            Within::Work(_) => (name != GIT_DIR, false),
            Within::GitDir => (false, false),
            Within::Objects => (false, !name.as_encoded_bytes().starts_with(b"tmp_")),
        };
        let mode = u32::from(found.stx_mode);
        match FileType::from_raw_mode(mode) {
            FileType::RegularFile if may_share && self.link([from, to], name, &found)? => {
                return Ok(Some(sharing::row(&found, matches!(within, Within::Objects))));
            }
            FileType::RegularFile => self.file([from, to], path, is_source)?,
            FileType::Symlink => {
                let target = fs::readlinkat(from, name, Vec::new())?.into_bytes();
                fs::symlinkat(std::ffi::OsString::from_vec(target.clone()), to, name)?;
                if is_source {
                    let offset = Some(self.bytes.lock().add(&target)?);
                    let entry = Entry {
                        offset,
                        ..Entry::new(mode, target.len() as u64, Hash::of(&target))
                    };
                    self.files.lock().insert(path.into(), entry);
                }
            }
            FileType::Fifo => fs::mknodat(to, name, FileType::Fifo, Mode::from_raw_mode(mode), 0)?,
            // A socket or a device is no file of the project's, but the way to something else.
            _ => {}
        }
        Ok(None)
    }

    fn link(&self, [from, to]: [BorrowedFd<'_>; 2], name: &OsStr, found: &Statx) -> Result<bool> {
        if self.can_clone.load(Relaxed)
            || !self.can_link.load(Relaxed)
            || self.written.contains(&found.stx_ino)
        {
            return Ok(false);
        }
        match fs::linkat(from, name, to, name, AtFlags::empty()) {
            // If another file has taken the name meanwhile, the table would not know it.
            Ok(()) if statx(to, name)?.stx_ino != found.stx_ino => {
                Ok(fs::unlinkat(to, name, AtFlags::empty()).map(|()| false)?)
            }
            Err(Errno::XDEV) => {
                self.can_link.store(false, Relaxed);
                Ok(false)
            }
            // It is another user's, or has too many names.
            Err(Errno::PERM | Errno::MLINK) => Ok(false),
            linked => Ok(linked.map(|()| true)?),
        }
    }

    fn file(&self, [from, to]: [BorrowedFd<'_>; 2], path: &Path, is_source: bool) -> Result<()> {
        let (name, flags) =
            (path.file_name().unwrap_or_default(), OFlags::CLOEXEC | OFlags::NOFOLLOW);
        let open =
            || fs::openat(from, name, flags | OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty());
        let source = File::from(lensfs_tree::outwait_lease(open)?);
        let (started, mut found) = (std::time::SystemTime::now(), statx(&source, "".as_ref())?);
        // The names of one source file stay one file. The lock is held until the first is whole.
        let mut copied = (is_source && found.stx_nlink > 1).then(|| self.copied.lock());
        if let Some(first) = copied.as_ref().and_then(|copied| copied.get(&found.stx_ino)) {
            let (dir, first_name) = self.to.parent(first)?;
            fs::linkat(dir, first_name, to, name, AtFlags::empty())?;
            let mut files = self.files.lock();
            let entry = files.get(first).cloned();
            files.extend(entry.map(|entry| (path.into(), entry)));
            return Ok(());
        }
        let making = flags | OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
        let copy = File::from(fs::openat(to, name, making, Mode::RUSR | Mode::WUSR)?);
        let mut is_whole = false;
        // One that never rests, such as a log, is taken as it was last read.
        for _ in 0..3 {
            self.contents(&source, &copy, found.stx_size)?;
            let before = std::mem::replace(&mut found, statx(&source, "".as_ref())?);
            is_whole = (before.stx_size, nanos(before.stx_mtime))
                == (found.stx_size, nanos(found.stx_mtime));
            if is_whole {
                break;
            }
        }
        finish(copy.as_fd(), source.as_fd(), &found, found.stx_mode.into())?;
        if is_source {
            let own = Stamp::of(&fs::fstat(&copy)?);
            let (hash, bytes) = snapshot::hash_of(&copy, own.size, KEPT_BYTES)?;
            let offset = bytes.map(|bytes| self.bytes.lock().add(&bytes)).transpose()?;
            let original = snapshot::stamp(&found);
            let is_settled = is_whole && original.was_settled_at(started);
            let stamps =
                [Some(own), is_settled.then_some(original)].map(|it| it.map(snapshot::brief));
            let entry =
                Entry { offset, stamps, ..Entry::new(found.stx_mode.into(), own.size, hash) };
            self.files.lock().insert(path.into(), entry);
        }
        copied.iter_mut().for_each(|copied| drop(copied.insert(found.stx_ino, path.into())));
        Ok(())
    }

    /// Holes stay holes.
    fn contents(&self, source: &File, copy: &File, size: u64) -> Result<()> {
        const CHUNK: u64 = 1 << 20;
        if self.can_clone.load(Relaxed) && fs::ioctl_ficlone(copy, source).is_ok() {
            return Ok(());
        }
        let (mut buffer, mut offset) = (vec![0; size.min(CHUNK) as usize], 0);
        while offset < size {
            if size > CHUNK {
                offset = match fs::seek(source, fs::SeekFrom::Data(offset)) {
                    Err(Errno::NXIO) => break,
                    start => start.unwrap_or(offset),
                };
            }
            let count = source.read_at(&mut buffer, offset)?;
            if count == 0 {
                break;
            }
            copy.write_all_at(&buffer[..count], offset)?;
            offset += count as u64;
        }
        if copy.metadata()?.len() != size {
            copy.set_len(size)?;
        }
        if self.budget.is_cancelled() {
            fail!(INTR, "it was cancelled");
        }
        Ok(())
    }
}

/// Gives a copy its original's owner, extended attributes and time, by which builds go.
fn finish(copy: BorrowedFd<'_>, original: BorrowedFd<'_>, found: &Statx, mode: u32) -> Result<()> {
    let (owner, modified_ns) = (Some((found.stx_uid, found.stx_gid)), Some(nanos(found.stx_mtime)));
    let attributes = Attributes { mode, owner, xattrs: read_xattrs(original)?, modified_ns };
    Ok(lensfs_history::set_attributes(copy, &attributes).map(drop)?)
}

/// Whether the store's filesystem can clone a file. If the project lies on another, each try fails.
fn can_clone(fork: &Fork) -> bool {
    let file = || {
        fs::openat(
            fork.tree.root(),
            ".",
            OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC,
            Mode::RUSR,
        )
    };
    file().and_then(|one| fs::ioctl_ficlone(one, file()?)).is_ok()
}

/// Such a file cannot be shared, since its writer would reach both sides.
fn inodes_being_written() -> FxHashSet<u64> {
    let open_in = |process| {
        let descriptors = procfs::descriptors(&format!("/proc/{process}"));
        descriptors.filter_map(move |(fd, _)| procfs::OpenFileInfo::of(process, fd))
    };
    procfs::processes().flat_map(open_in).filter(|it| it.is_writing).map(|it| it.inode).collect()
}
