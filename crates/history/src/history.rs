//! One workspace's history, as one process has it open.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::StepId;
use lensfs_tree::{PlainChange, Policy, Tree};
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::error::{Error, Result};
use crate::index::LogIndex;
use crate::maintain::Maintainer;
use crate::past::SharedReplay;
use crate::points::{LogPoint, START};
use crate::record::Limits;
use crate::recorder::{Areas, Command, Recorder, Tracks};
use crate::store::{PrivateDir, Storage, Store, stores_last_seen_at};
use crate::transaction::{
    self, Committed, Exclusive, Gate, HeldLock, Patience, Site, SourceLock, Transaction,
};
use crate::{LOCK_TIME, migrate};

const INDEX_ROOM: u64 = 1 << 20;

pub struct HistoryOptions {
    /// For a mount that keeps what commands change.
    pub record: Option<Limits>,
    /// Whether git tracks a file or, given `true`, anything in a directory.
    pub tracks: Arc<Tracks>,
}

pub struct History {
    /// With no policy, since a commit or a rollback must be able to finish.
    pub(crate) tree: Arc<Tree>,
    pub(crate) policy: Policy,
    pub(crate) store: Arc<Store>,
    pub(crate) recorder: Recorder,
    pub(crate) options: HistoryOptions,
    gate: Arc<Gate>,
    lock: SourceLock,
    index: Mutex<Option<LogIndex>>,
    pub(crate) summarizing: Mutex<()>,
    /// When this mount began.
    pub(crate) start: OnceLock<LogPoint>,
    /// The ids of the transactions of this process.
    pub(crate) own_steps: Mutex<std::collections::BTreeSet<StepId>>,
    pub(crate) maintainer: Maintainer,
    /// The last point of the past that was asked for.
    pub(crate) past: Mutex<Option<(LogPoint, SharedReplay)>>,
}

/// While this lives, no other transaction is made on the source, by any process.
pub struct Locked<'a> {
    pub(crate) history: &'a History,
    /// What recovery has had to do first.
    pub recovered: Vec<String>,
    _guard: HeldLock<'a>,
}

impl History {
    /// Also migrates an older history, and rolls back what a crash has left. Trouble with either
    /// is among the [`History::notices`].
    pub fn open(guarded: &Tree, storage: Arc<Storage>, options: HistoryOptions) -> Arc<History> {
        let tree = Arc::new(guarded.with_policy(Policy::default()));
        let store = Arc::new(Store::new(tree.clone(), storage));
        let history = Arc::new(History {
            recorder: Recorder::new(
                tree.clone(),
                store.clone(),
                options.record.unwrap_or_default(),
                options.tracks.clone(),
            ),
            gate: Arc::new(Gate::new(tree.clone())),
            policy: guarded.policy().clone(),
            tree,
            store,
            options,
            lock: SourceLock::default(),
            index: Mutex::default(),
            summarizing: Mutex::default(),
            start: OnceLock::new(),
            own_steps: Mutex::default(),
            maintainer: Maintainer::default(),
            past: Mutex::default(),
        });
        let (store, start) = (&history.store, Instant::now());
        let patience =
            || if start.elapsed() < LOCK_TIME { Patience::Lasts } else { Patience::Spent };
        if migrate::is_due(&history) {
            let migrated = history
                .lock
                .take(&history.tree, &patience)
                .and_then(|_guard| migrate::run(&history));
            if let Err(error) = migrated {
                store.notify(format!("the history is not migrated, so edits are refused and nothing is recorded: {error}"));
                store.set_obstacle(error);
            }
        }
        if transaction::is_due(store) {
            match history.lock(&patience) {
                Ok(locked) => locked.recovered.into_iter().for_each(|note| store.notify(note)),
                Err(error) => store.notify(format!(
                    "an interrupted edit could not be rolled back, so edits are refused: {error}"
                )),
            }
        }
        history
    }

    /// Marks `start`, for a mount that can be written.
    pub fn begin_mount(&self, caller: Option<&str>) {
        match self.mark(START, caller.filter(|_| self.is_recording()), self.options.record) {
            Ok(point) => drop(self.start.set(point)),
            Err(error) if self.is_recording() => {
                self.store.notify(format!("changes are not being recorded: {error}"))
            }
            Err(_) => {}
        }
    }

    /// What the user should be told, each once.
    pub fn notices(&self) -> Vec<String> {
        self.store.notices()
    }

    /// Fails while a process of an older release keeps the history from being migrated.
    pub fn require_migrated(&self) -> Result<()> {
        match self.store.require_usable() {
            Err(Error::OlderProcess) => Err(Error::OlderProcess),
            _ => Ok(()),
        }
    }

    pub fn is_recording(&self) -> bool {
        self.options.record.is_some()
    }

    /// What a mount passes its opens for writing through.
    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    /// Makes a plain change, so that no transaction loses it and an undo can take it back. `handle`
    /// tells one open of a file from another. `apply` is called again if room could be made for it.
    pub fn change(
        &self,
        change: PlainChange<'_>,
        command: impl Fn() -> Arc<Command>,
        handle: Option<u64>,
        apply: &mut dyn FnMut() -> rustix::io::Result<()>,
    ) -> rustix::io::Result<()> {
        // Found before the gate is passed, since a transaction would wait for that.
        let known = self.is_recording().then(&command);
        let inode = || match change {
            PlainChange::Node { fd, .. } | PlainChange::Link { fd, .. } => {
                rustix::fs::fstat(fd).ok().map(|it| (it.st_dev, it.st_ino))
            }
            _ => None,
        };
        let mut attempt = || {
            let _passing = self.gate.pass(&change.paths().collect::<Vec<_>>(), inode);
            match &known {
                Some(command) => self.recorder.record(change, command, handle, apply),
                None => apply(),
            }
        };
        let mut outcome = attempt();
        if matches!(outcome, Err(Errno::NOSPC | Errno::DQUOT)) && self.make_room() {
            outcome = attempt();
        }
        match known {
            Some(_) => self.maintainer.wake(),
            None if outcome.is_ok() => self.recorder.note_unrecorded(command),
            None => {}
        }
        outcome
    }

    /// A file that was open for writing has been closed.
    pub fn closed(&self, paths: &[PathBuf], fd: BorrowedFd<'_>) {
        self.recorder.closed(paths, fd);
        self.maintainer.wake();
    }

    /// Takes the lock that transactions need, and recovers from a crash in another process.
    pub fn lock(&self, patience: &dyn Fn() -> Patience) -> Result<Locked<'_>> {
        self.store.require_usable()?;
        let _guard = self.lock.take(&self.tree, patience)?;
        let recovered = if transaction::is_due(&self.store) {
            self.at_site(transaction::recover)?
        } else {
            Vec::new()
        };
        Ok(Locked { history: self, recovered, _guard })
    }

    /// Runs `erase` while no transaction is under way. A history that cannot be used can be erased.
    pub fn while_idle<T>(
        &self,
        patience: &dyn Fn() -> Patience,
        erase: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _guard = self.lock.take(&self.tree, patience)?;
        erase()
    }

    /// The directories in which something is stored for the workspace that is or was at a path.
    pub fn stores_of(path: &Path, open: Option<&History>) -> Result<Vec<PathBuf>> {
        let [state, _] = Storage::bases();
        let state = state?;
        PrivateDir::make(&state)?;
        let mut names = stores_last_seen_at(&state, path);
        names.extend(open.and_then(|history| {
            Some(history.store.storage().state().ok()?.shown.file_name()?.into())
        }));
        names.extend(Some(migrate::legacy_name(path)).filter(|name| state.join(name).exists()));
        names.sort();
        names.dedup();
        Ok(names.into_iter().map(|name| state.join(name)).collect())
    }

    /// Erases what one of those holds, and its cache, for every process. Its forks stay, and so do
    /// the files that `empties` names, with no bytes.
    pub fn erase(store: &Path, empties: &[&str]) -> Result<()> {
        Storage::erase(store.file_name().unwrap_or_default().as_ref(), empties)
    }

    /// Waits for the transaction in progress, and lets no other begin.
    pub fn close(&self) {
        self.lock.close();
    }

    /// A process that records nothing goes by the limits of the last one that did.
    pub fn limits(&self) -> Limits {
        let logged = || self.store.lock_existing_log().ok()??.limits();
        self.options.record.or_else(logged).unwrap_or_default()
    }

    pub(crate) fn at_site<T>(&self, work: impl FnOnce(Site<'_>) -> T) -> T {
        let areas = std::cell::RefCell::new(Areas::default());
        let rebuildable = |path: &Path, is_dir| {
            areas.borrow_mut().of((&self.tree, &*self.options.tracks), path, is_dir)
        };
        work(Site {
            tree: &self.tree,
            store: &self.store,
            limits: &self.limits(),
            rebuildable: &rebuildable,
        })
    }

    /// The index is brought up to date first. `work` runs again if the index turns out to be damaged.
    pub(crate) fn with_index<T>(
        &self,
        mut work: impl FnMut(&mut LogIndex) -> Result<T>,
    ) -> Result<T> {
        let (store, mut place) = (&*self.store, self.index.lock());
        let end = store.lock_existing_log()?.map(|log| log.end());
        let mut attempt = |place: &mut Option<LogIndex>, open: &dyn Fn() -> Result<LogIndex>| {
            let index = match place {
                Some(index) => index,
                None => place.insert(open()?),
            };
            index.catch_up(store, end.unwrap_or_default()).and_then(|()| work(index))
        };
        if end.is_none() {
            return attempt(&mut None, &LogIndex::in_memory);
        }
        // One in memory serves for as long as the disk has no room for a file.
        let is_full = || store.disk(&Limits::default()).free < INDEX_ROOM;
        place.take_if(|index| !(index.is_in_place(store) || index.is_in_memory() && is_full()));
        match attempt(&mut place, &|| LogIndex::open(store)) {
            Err(Error::Os(Errno::NOSPC | Errno::DQUOT | Errno::ROFS)) => {
                *place = Some(LogIndex::in_memory()?)
            }
            Err(Error::Index(_)) if is_full() => *place = Some(LogIndex::in_memory()?),
            Err(error @ Error::Index(_)) => {
                *place = None;
                LogIndex::set_aside(store, &error);
            }
            outcome => return outcome,
        }
        attempt(&mut place, &|| LogIndex::open(store))
    }
}

impl Locked<'_> {
    /// `hold` must cover its paths. After a failure the tree is as it was, unless the error says otherwise.
    pub fn commit(&self, transaction: &Transaction, hold: &Exclusive<'_>) -> Result<Committed> {
        let committed = self.history.at_site(|site| transaction.commit(site, hold))?;
        self.history.own_steps.lock().insert(committed.id);
        self.history.after_transaction(committed.id);
        Ok(committed)
    }
}
