//! Keeps the catalog current from the watcher, and builds the index in the background.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lensfs_syntax::{Language, Parser};
use lensfs_tree::{Listener, Tree, WatchEvent, WatchId, Watcher};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::Prefilter;
use super::build::build;
use super::catalog::{Catalog, Stamps};
use super::file::GramIndex;
use lensfs_workspace::parallel::yield_to_others;

use lensfs_history::{PrivateDir, Storage};
use lensfs_workspace::source::{Listing, Scope};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// How many times in a row indexing may be postponed because the tree keeps changing.
const MOST_POSTPONED: usize = 30;
/// With more changed files or bytes than this, reading them at each search is worth a rebuild.
const STALE_FILES: usize = 200;
const STALE_BYTES: u64 = 8 << 20;
/// Rebuilds take at most about a tenth of the time.
const REST_FACTOR: u32 = 10;
/// Past this many pending changes, the whole tree is looked at again instead.
const MOST_PENDING: usize = 50_000;

#[derive(Clone, Serialize)]
pub struct IndexStatus {
    /// `scanning`, `building`, `ready` or `off`.
    pub state: &'static str,
    pub files: usize,
    pub indexed: usize,
    pub bytes: usize,
    pub note: Option<String>,
}

impl IndexStatus {
    pub fn off(why: impl Into<String>) -> IndexStatus {
        IndexStatus { state: "off", files: 0, indexed: 0, bytes: 0, note: Some(why.into()) }
    }
}

/// The catalog's watches, and the changes seen through them.
pub struct Watches {
    watcher: Arc<Watcher>,
    pending: Mutex<PendingChanges>,
}

#[derive(Default)]
struct PendingChanges {
    /// The catalog's own watches. The watcher also reports directories that only the mount watches.
    own: FxHashMap<WatchId, u32>,
    names: FxHashSet<(WatchId, OsString)>,
    overflowed: bool,
    /// Changes since the indexer last looked.
    recent: usize,
    total: u64,
}

impl Watches {
    pub fn add(&self, dir: BorrowedFd<'_>) -> Option<WatchId> {
        let watch = self.watcher.watch(dir)?;
        *self.pending.lock().own.entry(watch).or_default() += 1;
        Some(watch)
    }

    pub fn remove(&self, watch: WatchId) {
        let mut pending = self.pending.lock();
        if let Some(users) = pending.own.remove(&watch).filter(|&users| users > 1) {
            pending.own.insert(watch, users - 1);
        }
        drop(pending);
        self.watcher.unwatch(watch);
    }

    /// Indexing in the middle of a build or a checkout would slow it, and be out of date at once.
    fn wait_until_quiet(&self) {
        self.pending.lock().recent = 0;
        for _ in 0..MOST_POSTPONED {
            std::thread::sleep(CHECK_EVERY);
            if std::mem::take(&mut self.pending.lock().recent) < STALE_FILES {
                return;
            }
        }
    }
}

impl Listener for Watches {
    fn notice(&self, event: WatchEvent<'_>) {
        let mut pending = self.pending.lock();
        pending.total += 1;
        let (dir, name) = match event {
            WatchEvent::Entry { dir, name } | WatchEvent::Content { dir, name } => (dir, name),
            WatchEvent::Gone { dir } => (dir, "".as_ref()),
            WatchEvent::Overflow => return pending.overflowed = true,
        };
        pending.recent += 1;
        if pending.names.len() >= MOST_PENDING {
            pending.overflowed = true;
        } else if pending.own.contains_key(&dir) {
            pending.names.insert((dir, name.into()));
        }
    }
}

/// `catalog` is locked before the watches' `pending`.
pub struct Indexer {
    tree: Arc<Tree>,
    storage: Arc<Storage>,
    watches: Arc<Watches>,
    /// `None` until the first scan ends, and permanently if a directory cannot be watched.
    catalog: Mutex<Option<Catalog>>,
    trouble: Mutex<Option<String>>,
    built: AtomicUsize,
}

impl Indexer {
    pub fn start(
        tree: Arc<Tree>,
        storage: Arc<Storage>,
        watcher: Arc<Watcher>,
        parser: Arc<dyn Parser>,
    ) -> std::io::Result<Arc<Indexer>> {
        let watches = Arc::new(Watches { watcher, pending: Mutex::default() });
        watches.watcher.subscribe(Arc::downgrade(&(watches.clone() as Arc<dyn Listener>)));
        let indexer = Arc::new(Indexer {
            tree,
            storage,
            watches,
            catalog: Mutex::default(),
            trouble: Mutex::default(),
            built: 0.into(),
        });
        let own = indexer.clone();
        std::thread::Builder::new().name("index".into()).spawn(move || own.run(&*parser))?;
        Ok(indexer)
    }

    pub fn candidates(&self, scope: &Scope, prefilter: &Prefilter) -> Option<Listing> {
        self.current()?.candidates(scope, prefilter)
    }

    pub fn stamps(&self) -> Option<Stamps> {
        Some(self.current()?.stamps())
    }

    pub fn change_count(&self) -> Option<u64> {
        self.current().map(|_| self.watches.pending.lock().total)
    }

    pub fn status(&self) -> IndexStatus {
        let catalog = self.current();
        let note = self.trouble.lock().clone();
        let files = catalog.as_ref().map_or(0, |catalog| catalog.file_count());
        match (
            catalog
                .as_ref()
                .and_then(|catalog| Some((catalog.index_bytes()?, catalog.unindexed().0))),
            note,
        ) {
            (Some((bytes, unindexed)), note) => {
                IndexStatus { state: "ready", files, indexed: files - unindexed, bytes, note }
            }
            (None, Some(why)) => IndexStatus::off(why),
            (None, None) => {
                let state = if catalog.is_some() { "building" } else { "scanning" };
                IndexStatus {
                    state,
                    files,
                    indexed: self.built.load(Relaxed),
                    bytes: 0,
                    note: None,
                }
            }
        }
    }

    /// The catalog, with every change that has finished by now.
    fn current(&self) -> Option<MappedMutexGuard<'_, Catalog>> {
        self.watches.watcher.drain();
        let mut guard = self.catalog.lock();
        // The catalog is taken out of the `Option` while it is updated. A panic then leaves `None`,
        // and searches walk the tree.
        let mut catalog = guard.take()?;
        let mut pending = self.watches.pending.lock();
        let (names, overflowed) =
            (std::mem::take(&mut pending.names), std::mem::take(&mut pending.overflowed));
        drop(pending);
        if overflowed {
            catalog.rescan(Path::new(""))
        } else {
            catalog.update(names.into_iter())
        }
        if catalog.lacks_watches {
            *self.trouble.lock() =
                Some("a directory cannot be watched, so searches read every file".into());
            return None;
        }
        *guard = Some(catalog);
        MutexGuard::try_map(guard, Option::as_mut).ok()
    }

    fn run(&self, parser: &dyn Parser) {
        let mut catalog = Catalog::scan(self.tree.clone(), Some(self.watches.clone()));
        let paths = catalog.paths();
        let saved = self.storage.cache.as_ref().ok().map(GramIndex::load);
        match saved {
            Some(Ok(index)) => catalog.install(index),
            Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                tracing::warn!("rebuilding the index: {error}")
            }
            _ => {}
        }
        *self.catalog.lock() = Some(catalog);
        prepare_parsers(&paths, parser);
        drop(paths);
        // Files that the last build could not index would be left out again, so they do not count.
        let mut left_out = (0, 0);
        while let Some(catalog) = self.current() {
            let ((files, bytes), has_index) =
                (catalog.unindexed(), catalog.index_bytes().is_some());
            let is_due =
                !has_index || files > left_out.0 + STALE_FILES || bytes > left_out.1 + STALE_BYTES;
            let paths = is_due.then(|| catalog.paths());
            drop(catalog);
            let start = Instant::now();
            if let Some(paths) = paths {
                let unindexed = self.rebuild(&paths);
                // But the first build leaves out files that were just written, as after a checkout.
                left_out = if has_index { unindexed } else { (0, 0) };
            }
            std::thread::sleep(start.elapsed() * REST_FACTOR);
            self.watches.wait_until_quiet();
        }
    }

    fn rebuild(&self, paths: &[Arc<Path>]) -> (usize, u64) {
        let cache = self.storage.cache.as_ref().map_err(|failure| failure.to_string());
        let built = cache.and_then(|dir| {
            in_background(|| self.build_in(dir, paths).map_err(|error| error.to_string()))
                .unwrap_or(Err("the build failed".into()))
        });
        let trouble = built.as_ref().err().map(|why| format!("cannot save the index: {why}"));
        if let Some(why) = trouble.as_ref().filter(|_| *self.trouble.lock() != trouble) {
            tracing::warn!("{why}");
        }
        *self.trouble.lock() = trouble;
        let (Ok(index), Some(mut catalog)) = (built, self.current()) else { return (0, 0) };
        catalog.install(index);
        catalog.unindexed()
    }

    fn build_in(&self, dir: &PrivateDir, paths: &[Arc<Path>]) -> std::io::Result<GramIndex> {
        // Another daemon on this source may be building too.
        let lock = dir.create("build.lock")?;
        lock.lock()?;
        self.built.store(0, Relaxed);
        build(&self.tree, paths, dir, &self.built)?;
        GramIndex::load(dir)
    }
}

/// Readies the parser for the tree's languages, so that the first outline need not wait.
fn prepare_parsers(paths: &[Arc<Path>], parser: &dyn Parser) {
    const SAMPLE: usize = 20_000;
    let mut seen = FxHashSet::default();
    let languages = paths.iter().take(SAMPLE).filter_map(|path| Language::by_name(path));
    languages
        .filter(|language| seen.insert(language.name))
        .for_each(|language| parser.prepare(language));
}

/// Runs at low priority on a thread of its own, since the indexer's thread takes locks that
/// queries wait for.
fn in_background<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        let slowed = || {
            yield_to_others();
            work()
        };
        std::thread::Builder::new()
            .name("index-build".into())
            .spawn_scoped(scope, slowed)
            .ok()?
            .join()
            .ok()
    })
}
