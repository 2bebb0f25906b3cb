//! The other names of guarded files: their hard links, and the targets of guarded symbolic links.
//!
//! Finding a file's hard links takes a walk of the tree. A new hard link updates the file's ctime,
//! so a ctime later than the last walk means that the walk is out of date for that file.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use rustix::fs::{self, AtFlags, FileType, OFlags, Stat, StatxFlags};

use super::{Access, ActivePolicy, kind_of};
use crate::Stamp;

/// Renaming a directory outside the mount changes no file's ctime, so a walk also expires. It is
/// valid for this long, or for `TRUST_FACTOR` times its duration if that is more.
const SHORTEST_TRUST: Duration = Duration::from_secs(1);
const TRUST_FACTOR: u32 = 100;
const MOST_CLEARED: usize = 200_000;

/// The device and the inode number.
type InodeId = (u64, u64);
/// A file's birth time, which detects a reused inode number, and its link count.
type Linkage = (Option<(i64, u32)>, u64);

#[derive(Default)]
pub struct Links {
    /// Locked before `symbolic`.
    hard: Mutex<HardLinks>,
    /// The guarded symbolic links, by target.
    symbolic: RwLock<FxHashMap<PathBuf, Vec<PathBuf>>>,
}

#[derive(Default)]
struct HardLinks {
    /// When the last walk began, and when it expires.
    walked: Option<(SystemTime, Instant)>,
    guarded: FxHashMap<InodeId, Vec<PathBuf>>,
    /// Files whose hard links are all known, so that a new ctime alone needs no new walk.
    cleared: FxHashMap<InodeId, Linkage>,
}

impl ActivePolicy {
    pub(super) fn find_links(&self) {
        self.walk_for_links(&mut self.links.hard.lock());
    }

    /// The guarded names of the file at `path`.
    pub(super) fn hard_links(&self, path: &Path, stat: &Stat) -> Vec<PathBuf> {
        if stat.st_nlink < 2 || kind_of(stat).is_dir() {
            return Vec::new();
        }
        let (inode, linkage) = (inode_of(stat), self.linkage(path, stat));
        let is_current =
            |name: &PathBuf| self.tree.lstat(name).is_ok_and(|it| inode_of(&it) == inode);
        let mut links = self.links.hard.lock();
        let is_answered = links.walked.is_some_and(|(began, until)| {
            let is_cleared = (links.cleared.get(&inode))
                .is_some_and(|known| known.0 == linkage.0 && known.1 >= linkage.1);
            Instant::now() < until && (is_cleared || is_unchanged_since(stat, began))
        });
        if !is_answered || !links.guarded.get(&inode).into_iter().flatten().all(is_current) {
            self.walk_for_links(&mut links);
        }
        links.clear(inode, linkage);
        links.guarded.get(&inode).cloned().unwrap_or_default()
    }

    pub(super) fn note_hard_link(&self, path: &Path) {
        if let Ok(stat) = self.tree.lstat(path) {
            let linkage = self.linkage(path, &stat);
            self.links.hard.lock().clear(inode_of(&stat), linkage);
        }
    }

    /// The guarded symbolic links that lead to `path`, or to a directory above it.
    pub(super) fn symbolic_links(&self, path: &Path) -> Vec<PathBuf> {
        let by_target = self.links.symbolic.read();
        if by_target.is_empty() {
            return Vec::new();
        }
        let current = |target| {
            let leads_there =
                move |link: &&PathBuf| self.target_of(link).as_deref() == Some(target);
            by_target.get(target).into_iter().flatten().filter(leads_there)
        };
        path.ancestors().flat_map(current).cloned().collect()
    }

    /// True if the link leads to something in the tree that was not known to be its target.
    pub(super) fn note_symbolic_link(&self, link: &Path) -> bool {
        // A link to one of its own ancestors is ignored, or all its siblings would be guarded.
        let Some(target) = self.target_of(link).filter(|target| !link.starts_with(target)) else {
            return false;
        };
        let mut by_target = self.links.symbolic.write();
        let links = by_target.entry(target).or_default();
        let is_new = !links.iter().any(|known| known == link);
        links.extend(is_new.then(|| link.into()));
        is_new
    }

    fn target_of(&self, link: &Path) -> Option<PathBuf> {
        let found = self.tree.find_anywhere(&self.tree.path().join(link)).ok()?;
        Some(found.path.strip_prefix(self.tree.path()).ok()?.into())
    }

    fn walk_for_links(&self, links: &mut HardLinks) {
        let (began, start) = (SystemTime::now(), Instant::now());
        // A link's target may have been passed before the link was met.
        let mut has_new_targets = true;
        while std::mem::take(&mut has_new_targets) {
            links.guarded.clear();
            // An unreadable directory is skipped, since the daemon could not list it for others
            // either.
            let _ = self.each_below(Path::new(""), |path, kind| {
                if kind.is_symlink() && self.by_glob(path, true, Access::Change).is_some() {
                    has_new_targets |= self.note_symbolic_link(path);
                } else if kind == FileType::RegularFile
                    && self.by_name(path, false, Access::Change).is_some()
                    && let Some(stat) = self.tree.lstat(path).ok().filter(|it| it.st_nlink > 1)
                {
                    links.guarded.entry(inode_of(&stat)).or_default().push(path.into());
                }
                Ok(())
            });
        }
        tracing::debug!(took = ?start.elapsed(), "looked for links to guarded files");
        let trust = SHORTEST_TRUST.max(start.elapsed() * TRUST_FACTOR);
        links.walked = Some((began, Instant::now() + trust));
    }

    #[allow(clippy::unnecessary_cast)]
    fn linkage(&self, path: &Path, stat: &Stat) -> Linkage {
        let file = self.tree.open(path, OFlags::PATH);
        let found =
            file.and_then(|file| fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME));
        let birth = found.ok().filter(|found| found.stx_mask & StatxFlags::BTIME.bits() != 0);
        (birth.map(|found| (found.stx_btime.tv_sec, found.stx_btime.tv_nsec)), stat.st_nlink as u64)
    }
}

impl HardLinks {
    fn clear(&mut self, inode: InodeId, linkage: Linkage) {
        if self.cleared.len() >= MOST_CLEARED {
            self.cleared.clear();
        }
        self.cleared.insert(inode, linkage);
    }
}

fn inode_of(stat: &Stat) -> InodeId {
    (stat.st_dev, stat.st_ino)
}

fn is_unchanged_since(stat: &Stat, moment: SystemTime) -> bool {
    let stamp = Stamp::of(stat);
    UNIX_EPOCH + Duration::from_nanos(stamp.changed_ns.max(0) as u64) < moment
        && stamp.was_settled_at(moment)
}
