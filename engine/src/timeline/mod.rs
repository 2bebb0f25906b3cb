//! The timeline: every edit, and all that each command did to real files through the mount.
//!
//! `record` puts a change into a spool before it is made. `ingest` moves spools and the records of
//! edits into the `store`, soon after and before every read. `past`, `describe` and `restore` work
//! from the store alone.

mod describe;
mod effect;
mod folder;
mod ingest;
mod listing;
mod notes;
mod past;
mod points;
mod record;
mod restore;
mod state;
mod step;
mod store;

use std::io::Read;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use lensfs_tree::{Change, Tree};
use parking_lot::{Mutex, RwLock};
use rustix::io::Result as OsResult;

pub use describe::{Described, FileRow, Transition};
pub use folder::NAME as DIRECTORY;
pub use listing::Filter;
pub use past::Past;
pub use points::START;
pub use record::{Command, CommandKind};
pub use restore::{Restored, UndoOptions, UndoRequest};
pub use step::{Limits, undo_label};

use crate::edit::History;
use crate::failure::{Failure, Result};
use crate::storage::Storage;
use folder::Folder;
use ingest::Ingest;
use record::{BURST_GAP, Batch, Recorder, Spool, is_in_git_directory};
use state::FileState;
use step::now_ns;
use store::{Point, Store};

/// A batch is stored once its writers pause, or at the latest after this long.
const LONGEST_BATCH: Duration = Duration::from_secs(8);
const CHECK_EVERY: Duration = Duration::from_millis(50);
/// How long a reader waits for another process to store what it has recorded.
const OTHERS_PATIENCE: Duration = Duration::from_secs(10);
const LIMIT_NAMES: [&str; 4] =
    ["limit_bytes", "limit_days", "limit_file_bytes", "limit_free_percent"];

pub struct Timeline {
    tree: Arc<Tree>,
    storage: Arc<Storage>,
    /// `None` for a process that records nothing. It goes by the limits of the last one that did.
    recording: Option<Limits>,
    /// Where lensfs's own files lie in the source, if they do.
    own_dirs: Vec<PathBuf>,
    opened: RwLock<Option<Arc<Opened>>>,
    opened_ns: i64,
    /// When this mount began.
    start: OnceLock<Point>,
    maintainer: OnceLock<Thread>,
    has_work: AtomicBool,
    /// The last thing that went wrong with recording.
    trouble: Mutex<Option<String>>,
    /// The last tree of the past that was asked for.
    past: Mutex<Option<Arc<Past>>>,
}

/// All that is opened anew if the timeline's directory is erased.
struct Opened {
    folder: Arc<Folder>,
    recorder: Option<Recorder>,
    store: Mutex<Option<Store>>,
    /// Held while batches are stored. It has the one whose storing failed.
    flushing: Mutex<Option<Batch>>,
    flushes: AtomicU64,
}

impl Timeline {
    pub fn new(tree: Arc<Tree>, storage: Arc<Storage>, recording: Option<Limits>) -> Arc<Timeline> {
        Arc::new(Timeline {
            own_dirs: storage.dirs_below(tree.path()),
            tree,
            storage,
            recording,
            opened: RwLock::default(),
            opened_ns: now_ns(),
            start: OnceLock::new(),
            maintainer: OnceLock::new(),
            has_work: false.into(),
            trouble: Mutex::default(),
            past: Mutex::default(),
        })
    }

    /// For a process that lives long enough to store steps in the background.
    pub fn start_maintaining(self: &Arc<Self>, is_mount: bool) -> std::io::Result<()> {
        if is_mount && let Ok(point) = self.note_trouble(self.close_steps()) {
            self.start.get_or_init(|| point);
        }
        let timeline = self.clone();
        let thread = std::thread::Builder::new()
            .name("timeline".into())
            .spawn(move || timeline.maintain())?;
        self.maintainer.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    /// Whether a change may be recorded. If not, nobody need find out whose it is.
    pub fn covers(&self, change: Change<'_>) -> bool {
        // Recording the removal of a directory above the store would make the store again.
        let is_own = |path: &Path| {
            self.own_dirs.iter().any(|dir| path.starts_with(dir) || dir.starts_with(path))
        };
        self.recording.is_some() && !change.paths().all(is_own)
    }

    /// Makes a plain change, whatever becomes of its recording.
    pub fn record(
        &self,
        change: Change<'_>,
        command: &Command,
        handle: Option<u64>,
        apply: &mut dyn FnMut() -> OsResult<()>,
    ) -> OsResult<()> {
        if command.is_git && change.paths().all(is_in_git_directory) {
            return apply();
        }
        let recorded = self.opened().and_then(|opened| match &opened.recorder {
            Some(recorder) => Ok(recorder.record(change, command, handle, apply)?),
            None => Ok(apply()),
        });
        self.wake();
        self.note_trouble(recorded).unwrap_or_else(|_| apply())
    }

    /// A file that was open for writing has been closed.
    pub fn closed(&self, paths: &[PathBuf], fd: BorrowedFd<'_>) {
        let opened = self.opened.read().clone();
        opened
            .iter()
            .filter_map(|opened| opened.recorder.as_ref())
            .for_each(|recorder| recorder.closed(paths, fd));
    }

    /// The latest id given out, unless a release that has no timeline has gone past it.
    pub fn last_id(&self, history: History<'_>) -> Result<Option<u64>> {
        let id = self.opened()?.folder.counters().last_id;
        Ok((history.size(id + 1) == 0).then_some(id))
    }

    /// The id for an edit of these paths. The caller holds the edit lock.
    pub fn begin_edit(&self, paths: &[&Path], history: History<'_>) -> Result<u64> {
        let opened = self.opened()?;
        let is_counted = self.maintainer.get().is_some() && self.last_id(history)?.is_some();
        let newest = if is_counted { Vec::new() } else { history.ids()? };
        // What a command left in a file must be read before the edit replaces it, and a process
        // with no maintainer must import edits before the history lets them go.
        let is_pending = opened
            .recorder
            .as_ref()
            .is_some_and(|recorder| recorder.has_pending_on(paths.iter().copied()));
        if is_pending || (self.maintainer.get().is_none() && newest.len() % 16 == 15) {
            let _ = self.note_trouble(self.flush_own());
        }
        let counters = opened.folder.update(|counters| {
            counters.last_id = counters.last_id.max(newest.first().copied().unwrap_or(0)) + 1;
            // Another process's recorder is not told which paths this edit is on.
            if opened.recorder.is_none() {
                counters.closed_through = counters.last_id;
            }
        })?;
        opened
            .recorder
            .iter()
            .for_each(|recorder| recorder.note_edit(counters.last_id, paths.iter().copied()));
        self.wake();
        Ok(counters.last_id)
    }

    /// Brings the store up to date with all that any process has recorded.
    pub fn flush(&self) -> Result<()> {
        let (opened, start) = (self.opened()?, Instant::now());
        let mut others = self.flush_own()?;
        if !others.is_empty() {
            opened.folder.update(|counters| counters.flush_requests += 1)?;
        }
        while !others.is_empty() {
            if start.elapsed() > OTHERS_PATIENCE {
                return Err(Failure::new(
                    rustix::io::Errno::BUSY,
                    "another lensfs process has yet to store its latest steps; try again",
                ));
            }
            std::thread::sleep(CHECK_EVERY / 5);
            let left = self.flush_own()?;
            others.retain(|name| left.contains(name));
        }
        Ok(())
    }

    /// For the end of a mount.
    pub fn finish(&self) {
        if self.maintainer.get().is_some() {
            let _ = self.note_trouble(self.flush_own());
        }
    }

    /// Whether any mount has recorded commands here.
    pub fn has_recorded(&self) -> bool {
        self.with_store(|store| store.number(LIMIT_NAMES[0])).is_ok_and(|limit| limit > 0)
    }

    pub fn has_step(&self, id: u64) -> Result<bool> {
        self.flush()?;
        Ok(self.with_store(|store| store.find_step(id))?.is_some())
    }

    /// No change that is yet to be made will be in a step before this one.
    pub fn first_open_step(&self) -> u64 {
        let Ok(opened) = self.opened() else { return 0 };
        let next = opened.folder.counters().last_id + 1;
        opened
            .recorder
            .as_ref()
            .and_then(Recorder::oldest_active_step)
            .map_or(next, |oldest| oldest.min(next))
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Erases it for every process. The caller holds the edit lock.
    pub fn erase(storage: &Storage) -> Result<()> {
        match std::fs::remove_dir_all(storage.state()?.path(folder::NAME)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Gives the names of the spools that living processes still hold.
    fn flush_own(&self) -> Result<Vec<String>> {
        let opened = self.opened()?;
        let mut failed = opened.flushing.lock();
        let ingest = |batch: Batch| {
            opened.flushes.fetch_add(1, Relaxed);
            self.ingesting(|ingest| ingest.batch(&batch))
                .map_err(|failure| (failure, Box::new(batch)))
        };
        let (mut others, mut own) = (Vec::new(), Ok(()));
        let names = Spool::names(&opened.folder)?;
        for name in names {
            match Spool::adopt(opened.folder.clone(), name.clone())? {
                Some(spool) => {
                    ingest(Batch::replay(spool, &self.tree)?).map_err(|(failure, _)| failure)?
                }
                None => others.push(name),
            }
        }
        let mut batches = failed
            .take()
            .into_iter()
            .chain(std::iter::once_with(|| opened.recorder.as_ref()?.take_batch()).flatten());
        while own.is_ok()
            && let Some(batch) = batches.next()
        {
            own = ingest(batch);
        }
        own.map_err(|(failure, batch)| {
            *failed = Some(*batch);
            failure
        })?;
        self.ingesting(|ingest| {
            ingest.edits(History { dir: self.storage.state()? })?;
            ingest.store.collect(ingest.limits)
        })?;
        others.retain(|name| opened.folder.path(name).exists());
        Ok(others)
    }

    fn ingesting(&self, work: impl FnOnce(&Ingest<'_>) -> Result<()>) -> Result<()> {
        let folder = &self.opened()?.folder;
        self.with_store(|store| {
            work(&Ingest {
                tree: &self.tree,
                folder,
                store,
                limits: &self.limits(store)?,
                mounted_ns: self.opened_ns,
            })
        })
    }

    /// Changes whenever the store may have, which is first brought up to date.
    fn version(&self) -> Result<(u64, u64)> {
        self.flush()?;
        let flushes = self.opened()?.flushes.load(Relaxed);
        self.with_store(|store| Ok((flushes + store.changes_by_others()?, store.last_step()?)))
    }

    fn maintain(&self) {
        let _ = self.note_trouble(self.flush_own());
        loop {
            while !self.has_work.load(Relaxed) {
                std::thread::park();
            }
            self.wait_for_pause();
            self.has_work.store(false, Relaxed);
            let flush =
                std::panic::AssertUnwindSafe(|| self.note_trouble(self.flush_own()).is_ok());
            if !std::panic::catch_unwind(flush).unwrap_or(false) {
                std::thread::sleep(LONGEST_BATCH);
                self.has_work.store(true, Relaxed);
            }
        }
    }

    /// Storing a batch in the middle of a command would slow it.
    fn wait_for_pause(&self) {
        let (Ok(opened), woken) = (self.opened(), Instant::now()) else { return };
        let most_bytes = self.recording.unwrap_or_default().bytes / 4;
        loop {
            std::thread::sleep(CHECK_EVERY);
            let (last, bytes) =
                opened.recorder.as_ref().and_then(Recorder::backlog).unwrap_or((woken, 0));
            let is_wanted = opened.recorder.as_ref().is_some_and(Recorder::is_flush_wanted);
            if is_wanted
                || last.elapsed() > BURST_GAP
                || woken.elapsed() > LONGEST_BATCH
                || bytes > most_bytes
            {
                return;
            }
        }
    }

    fn wake(&self) {
        if !self.has_work.swap(true, Relaxed) {
            self.maintainer.get().into_iter().for_each(Thread::unpark);
        }
    }

    fn note_trouble<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|failure| {
            if self.trouble.lock().replace(failure.message.clone()).as_ref()
                != Some(&failure.message)
            {
                tracing::warn!("the timeline: {failure}");
            }
        })
    }

    fn opened(&self) -> Result<Arc<Opened>> {
        let current = |opened: &Option<Arc<Opened>>| {
            opened.clone().filter(|opened| !opened.folder.is_erased())
        };
        if let Some(opened) = current(&self.opened.read()) {
            return Ok(opened);
        }
        let mut place = self.opened.write();
        if let Some(opened) = current(&place) {
            return Ok(opened);
        }
        let state = self.storage.state()?;
        let (folder, newest_edit) =
            (Arc::new(Folder::open(state)?), History { dir: state }.ids()?.first().copied());
        // A history from before the timeline has used ids too.
        if newest_edit > Some(folder.counters().last_id) {
            folder.update(|counters| {
                counters.last_id = counters.last_id.max(newest_edit.unwrap_or(0))
            })?;
        }
        let recorder =
            self.recording.map(|limits| Recorder::new(self.tree.clone(), folder.clone(), limits));
        let opened = Opened {
            folder,
            recorder,
            store: Mutex::default(),
            flushing: Mutex::default(),
            flushes: 0.into(),
        };
        Ok(place.insert(Arc::new(opened)).clone())
    }

    fn with_store<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let opened = self.opened()?;
        let mut store = opened.store.lock();
        match &*store {
            Some(store) => work(store),
            None => work(store.insert(self.open_store(&opened.folder)?)),
        }
    }

    fn open_store(&self, folder: &Arc<Folder>) -> Result<Store> {
        let store = Store::open(folder.clone())?;
        // The counters are not synced, so a power cut may have set them back.
        let last_step = store.last_step()?;
        if last_step > folder.counters().last_id {
            folder.update(|counters| counters.last_id = counters.last_id.max(last_step))?;
        }
        if let Some(Limits { bytes, days, file_bytes, free_percent }) = self.recording {
            let limits = LIMIT_NAMES.iter().zip([bytes, days, file_bytes, free_percent]);
            store.transaction(|| {
                limits.into_iter().try_for_each(|(name, value)| store.set_number(name, value))
            })?;
        }
        if let Some(start) =
            self.start.get().filter(|start| start.next_step <= folder.counters().last_id + 1)
        {
            store.set_checkpoint(points::START, *start)?;
        }
        Ok(store)
    }

    fn limits(&self, store: &Store) -> Result<Limits> {
        if let Some(limits) = self.recording {
            return Ok(limits);
        }
        let [bytes, days, file_bytes, free_percent] = LIMIT_NAMES.map(|name| store.number(name));
        let stored = Limits {
            bytes: bytes?,
            days: days?,
            file_bytes: file_bytes?,
            free_percent: free_percent?,
        };
        Ok(if stored.bytes == 0 { Limits::default() } else { stored })
    }

    fn reader(&self, state: &FileState) -> Result<Option<Box<dyn Read>>> {
        self.with_store(|store| store.reader(state))
    }
}
