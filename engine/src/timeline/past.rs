//! The tree as it was at a point: the live tree, seen through all that has happened since.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Cursor, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lensfs_tree::{Access, Tree};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::Timeline;
use super::effect::{Forward, Item, Unkept};
use super::state::{Content, FileState, Loss};
use super::step::now_ns;
use super::store::Point;
use crate::failure::{Failure, Result, fail};
use crate::source::{FileInfo, STAGING_PREFIX, Source};

/// File times lag the clock by up to a tick.
const TICK_NS: i64 = 25_000_000;

pub struct Past {
    timeline: Arc<Timeline>,
    pub point: Point,
    since: Mutex<Arc<Since>>,
}

/// All that has happened since the point, as far as was known at one moment.
struct Since {
    changes: Forward,
    unkept: Vec<Unkept>,
    /// For a file's other names, of which the mount may not have known.
    by_inode: FxHashMap<u64, Item>,
    version: (u64, u64),
    known_at_ns: i64,
}

/// A file of the past, and where its bytes are.
struct Found {
    state: FileState,
    /// The same file now, if it still exists.
    live: Option<FileState>,
}

pub fn live_state(tree: &Tree, path: &Path) -> Result<Option<FileState>> {
    match tree.lstat(path) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        stat => Ok(Some(FileState::new(path, &stat?))),
    }
}

/// The first `size` bytes of a live file or link, if it is still as `state` says.
pub fn read_live(tree: &Tree, state: &FileState, size: u64) -> Result<Box<dyn Read>> {
    if state.kind().is_symlink() {
        return Ok(Box::new(Cursor::new(tree.read_link(&state.path)?.into_os_string().into_vec())));
    }
    let file = File::from(tree.open(&state.path, OFlags::RDONLY | OFlags::NONBLOCK)?);
    if !FileState::new(&state.path, &rustix::fs::fstat(&file)?).has_stamp_of(state) {
        fail!(STALE, "another program has changed it meanwhile; try again");
    }
    Ok(Box::new(file.take(size)))
}

pub fn not_kept(loss: Loss) -> Failure {
    Failure::new(Errno::STALE, format!("it was not kept ({})", loss.reason()))
}

impl Past {
    pub fn new(timeline: Arc<Timeline>, point: Point) -> Result<Past> {
        let since = Mutex::new(Arc::new(Since::new(&timeline, point)?));
        Ok(Past { timeline, point, since })
    }

    /// The paths that may differ now: of those that steps have changed, and of `live`.
    pub fn touched(&self, live: &[Arc<Path>]) -> Result<Vec<PathBuf>> {
        let since = self.refreshed()?;
        let effect = &since.changes.effect;
        let files = effect.items().filter(|item| !item.is_dir() && !effect.is_nothing(item));
        let mut paths: Vec<PathBuf> = files.flat_map(Item::paths).map(Into::into).collect();
        for path in live {
            let origin = effect.origin(path);
            // A program outside the mount leaves no step, but it does leave a time.
            let is_newer = || {
                let state = live_state(&self.timeline.tree, path).ok().flatten();
                state.is_some_and(|state| state.changed_ns > self.point.time_ns)
            };
            if origin.as_deref() != Some(path) || is_newer() {
                paths.extend(origin.into_iter().chain([path.to_path_buf()]));
            }
        }
        Ok(paths)
    }

    /// What is known serves for as long as it leads to files that have not changed since.
    fn find(&self, path: &Path) -> Result<(Found, Arc<Since>)> {
        let since = self.since.lock().clone();
        let is_settled = |found: &Found| {
            let is_quiet = |live: &FileState| live.changed_ns < since.known_at_ns - TICK_NS;
            found.live.as_ref().is_none_or(is_quiet)
                && found.state.content != Content::Lost(Loss::Outside)
        };
        match since.find(&self.timeline.tree, self.point, path) {
            Ok(found) if is_settled(&found) => Ok((found, since)),
            _ => {
                let since = self.refreshed()?;
                Ok((since.find(&self.timeline.tree, self.point, path)?, since))
            }
        }
    }

    fn refreshed(&self) -> Result<Arc<Since>> {
        let mut since = self.since.lock();
        if self.timeline.version()? != since.version {
            *since = Arc::new(Since::new(&self.timeline, self.point)?);
        }
        Ok(since.clone())
    }

    /// Reads up to `length` bytes, once `admit` has accepted the size.
    fn read_into(
        &self,
        path: &Path,
        length: u64,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo> {
        let (Found { state, live }, _) = self.find(path)?;
        // The file may have been given a hidden name since.
        if let Some(live) = live.as_ref().filter(|live| live.kind().is_file()) {
            self.timeline.tree.policy().check(&live.path, Access::Read)?;
        }
        match state.kind() {
            FileType::Directory => fail!(ISDIR, "it is a directory"),
            _ if !state.has_bytes() => fail!(INVAL, "it is not a regular file"),
            _ => admit(state.size)?,
        }
        let reader = match (state.content, &live) {
            (Content::Untouched, Some(live)) => read_live(&self.timeline.tree, live, state.size)?,
            (Content::Lost(loss), _) => return Err(not_kept(loss)),
            _ => self.timeline.reader(&state)?.ok_or_else(|| not_kept(Loss::StoreFull))?,
        };
        bytes.clear();
        reader.take(length).read_to_end(bytes)?;
        if let Some(live) = live.filter(|_| state.content == Content::Untouched) {
            read_live(&self.timeline.tree, &live, 0)?;
        }
        Ok(info(&state))
    }
}

impl Since {
    fn new(timeline: &Timeline, point: Point) -> Result<Since> {
        let (known_at_ns, version) = (now_ns(), timeline.version()?);
        let (effect, unkept) =
            timeline.with_store(|store| store.effect(point.next_step..=u64::MAX))?;
        let inode_of = |item: &Item| Some((item.before.as_ref()?.inode, item.clone()));
        let linked = effect.items().filter(|item| {
            item.before.iter().chain(&item.after).any(|state| state.has_other_names)
        });
        let by_inode = linked.filter_map(inode_of).collect();
        Ok(Since { changes: Forward::new(effect), unkept, by_inode, version, known_at_ns })
    }

    fn find(&self, tree: &Tree, point: Point, path: &Path) -> Result<Found> {
        let live = self.changes.destination(path).map_or(Ok(None), |now| live_state(tree, &now))?;
        let unseen = live.as_ref().and_then(|live| self.changes.effect.done_to(live));
        let twin = || self.by_inode.get(&live.as_ref()?.inode);
        let (mut state, last) =
            match (self.changes.get(path).or(unseen.as_ref()).or_else(twin), &live) {
                (Some(Item { before: Some(old), after, .. }), _) => {
                    (old.clone(), after.as_ref().unwrap_or(old))
                }
                (_, Some(live)) => (live.clone(), live),
                _ if self.changes.names_in(path).next().is_some() => {
                    return Ok(Found { state: FileState::directory(path), live });
                }
                _ if self.is_unkept(path) => return Err(not_kept(Loss::Regenerable)),
                _ => return Err(Errno::NOENT.into()),
            };
        let is_at_hand = state.content != Content::Untouched
            || live.as_ref().is_some_and(|live| live.has_stamp_of(last));
        if state.has_bytes() && (state.changed_ns > point.time_ns || !is_at_hand) {
            state.content =
                Content::Lost(if self.is_unkept(path) { Loss::Regenerable } else { Loss::Outside });
        }
        Ok(Found { state, live })
    }

    /// Whether it lies in a directory where files have gone unrecorded.
    fn is_unkept(&self, path: &Path) -> bool {
        let was_removed = |dir: &Path| {
            self.changes
                .get(dir)
                .and_then(|item| item.before.as_ref())
                .is_some_and(|old| old.content == Content::Lost(Loss::Regenerable))
        };
        let now = self.changes.destination(path);
        let lies_in = |dir: &Path| {
            path.starts_with(dir) || now.as_ref().is_some_and(|now| now.starts_with(dir))
        };
        self.unkept.iter().any(|mark| mark.destroyed && lies_in(&mark.dir))
            || path.ancestors().any(was_removed)
    }
}

fn info(state: &FileState) -> FileInfo {
    let modified = UNIX_EPOCH + Duration::from_nanos(state.modified_ns.max(0) as u64);
    FileInfo { kind: state.kind(), size: state.size, permissions: state.mode & 0o777, modified }
}

impl Source for Past {
    fn stat(&self, path: &Path) -> Result<FileInfo> {
        Ok(info(&self.find(path)?.0.state))
    }

    fn link_target(&self, path: &Path) -> Result<PathBuf> {
        if !self.stat(path)?.kind.is_symlink() {
            return Err(Errno::INVAL.into());
        }
        let mut target = Vec::new();
        self.read_into(path, u64::MAX, &mut target, &mut |_| Ok(()))?;
        Ok(OsString::from_vec(target).into())
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
        let (Found { state, live }, since) = self.find(dir)?;
        if !state.kind().is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        if since.is_unkept(dir) {
            return Err(not_kept(Loss::Regenerable));
        }
        let (tree, mut entries) = (&*self.timeline.tree, BTreeMap::new());
        for (name, kind) in live
            .filter(|now| now.kind().is_dir())
            .map_or(Ok(Vec::new()), |now| tree.list(&now.path))?
        {
            let is_staged = name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes());
            if !is_staged && since.changes.destination(&dir.join(&name)).is_some() {
                entries.insert(name, kind);
            }
        }
        for name in since.changes.names_in(dir) {
            let old = since.changes.get(&dir.join(name)).and_then(|item| item.before.as_ref());
            entries.insert(name.into(), old.map_or(FileType::Directory, FileState::kind));
        }
        Ok(entries.into_iter().collect())
    }

    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo> {
        self.read_into(path, u64::MAX, bytes, admit)
    }

    fn read_head(&self, path: &Path, length: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.read_into(path, length as u64, &mut head, &mut |_| Ok(())).map(|_| head)
    }
}
