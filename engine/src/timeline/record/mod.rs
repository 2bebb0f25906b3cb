//! Recording plain changes. What a call destroys is in the spool before the call is made, and no
//! trouble here ever fails that call.

mod batch;
mod coverage;
mod grouping;
mod keep;
mod recording;
mod spool;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use lensfs_tree::{Change, Tree};
use parking_lot::{Mutex, RwLock};

use rustix::io::Result as OsResult;

pub use batch::{Batch, Part, Parts};
pub use coverage::is_in_git_directory;
pub use grouping::{BURST_GAP, Command, CommandKind};
pub use spool::Spool;

use super::folder::Folder;
use super::state::{Content, FileState};
use super::step::Limits;
use grouping::Grouping;
use keep::Keeper;
use recording::Recording;
use spool::Entry;

/// Locks are taken in the order of the fields.
pub struct Recorder {
    tree: Arc<Tree>,
    folder: Arc<Folder>,
    limits: Limits,
    /// Read for a whole change, and written to take the batch away.
    spool: RwLock<Option<Spool>>,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    grouping: Grouping,
    parts: Parts,
    last_change: Option<Instant>,
    /// As the counters had it when the last batch was taken.
    flush_requests: u64,
}

/// Makes the change. It is called once, unless recording fails before that.
pub type Apply<'a> = &'a mut dyn FnMut() -> OsResult<()>;

impl Recorder {
    pub fn new(tree: Arc<Tree>, folder: Arc<Folder>, limits: Limits) -> Recorder {
        let pending =
            Pending { flush_requests: folder.counters().flush_requests, ..Pending::default() };
        Recorder { tree, folder, limits, spool: RwLock::default(), pending: pending.into() }
    }

    /// Gives the change's own result. After a failure of recording, it has not been made yet.
    pub fn record(
        &self,
        change: Change<'_>,
        command: &Command,
        handle: Option<u64>,
        apply: Apply<'_>,
    ) -> io::Result<OsResult<()>> {
        let spool = loop {
            match parking_lot::RwLockReadGuard::try_map(self.spool.read(), Option::as_ref) {
                Ok(spool) => break spool,
                Err(none) => drop(none),
            }
            let mut spool = self.spool.write();
            if spool.is_none() {
                *spool = Some(Spool::create(self.folder.clone())?);
            }
        };
        let keeper = Keeper { folder: &self.folder, spool: &spool, limits: &self.limits };
        let recording = Recording { recorder: self, keeper, command };
        if let Some(around) = recording.regenerable_around(change) {
            recording.mark(change, around, handle)?;
            return Ok(apply());
        }
        match change {
            Change::Node { aspect, paths, fd } => recording.node(aspect, paths, fd, handle, apply),
            Change::Create(path) => recording.create(path, apply),
            Change::Remove(path) => recording.names(&[(path, None)], apply),
            Change::Rename { from, to } => recording.names(&[(to, None), (from, Some(to))], apply),
            Change::Exchange(one, other) => {
                recording.names(&[(one, Some(other)), (other, Some(one))], apply)
            }
        }
    }

    /// Keeps what a writer has left in a file, before anything outside the mount can change it.
    pub fn closed(&self, paths: &[PathBuf], fd: BorrowedFd<'_>) {
        let spool = self.spool.read();
        for path in paths {
            let mut pending = self.pending.lock();
            let Some(id) = pending.grouping.latest_on(path) else { continue };
            pending.grouping.note_closed(id, path);
            let Some(spool) = spool.as_ref() else { continue };

            let Some((last, is_append)) = pending.unread(id, path) else { continue };
            drop(pending);
            let is_current = rustix::fs::fstat(fd)
                .is_ok_and(|now| FileState::new(path, &now).has_stamp_of(&last));
            // A copy of a log after each line would cost the square of its length.
            let state = match is_current && !is_append {
                true => Keeper { folder: &self.folder, spool, limits: &self.limits }
                    .keep_written(last.clone(), fd),
                false => last.clone(),
            };
            let mut pending = self.pending.lock();
            if pending.unread(id, path).is_some_and(|(now, _)| now == last)
                && pending.grouping.latest_on(path) == Some(id)
            {
                let _ = spool.append(&Entry::Written(id, state.clone()));
                pending.parts.entry(id).or_default().note_written(state);
            }
        }
    }

    /// Whether the batch has a change at or above one of the paths.
    pub fn has_pending_on<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> bool {
        let pending = self.pending.lock();
        let mut latest =
            paths.flat_map(Path::ancestors).filter_map(|path| pending.grouping.latest_on(path));
        latest.any(|id| pending.parts.contains_key(&id))
    }

    /// Steps that are still going on must not come before an edit of these paths.
    pub fn note_edit<'p>(&self, id: u64, paths: impl Iterator<Item = &'p Path>) {
        let mut pending = self.pending.lock();
        paths.for_each(|path| pending.grouping.note_change(id, path));
    }

    /// When the batch was last added to, and the bytes in it.
    pub fn backlog(&self) -> Option<(Instant, u64)> {
        let bytes = self.spool.read().as_ref()?.bytes.load(Relaxed);
        Some((self.pending.lock().last_change?, bytes))
    }

    /// Whether another process is waiting for the batch.
    pub fn is_flush_wanted(&self) -> bool {
        self.folder.counters().flush_requests != self.pending.lock().flush_requests
    }

    pub fn oldest_active_step(&self) -> Option<u64> {
        self.pending.lock().grouping.oldest_active_step()
    }

    pub fn take_batch(&self) -> Option<Batch> {
        let mut spool = self.spool.write();
        let mut pending = self.pending.lock();
        pending.grouping.tidy();
        (pending.last_change, pending.flush_requests) =
            (None, self.folder.counters().flush_requests);
        Some(Batch { spool: spool.take()?, parts: std::mem::take(&mut pending.parts) })
    }
}

impl Pending {
    /// The last state of a file whose new bytes are not kept yet, and whether it has only grown.
    fn unread(&mut self, id: u64, path: &Path) -> Option<(FileState, bool)> {
        let item = self.parts.get_mut(&id)?.effect.get(path)?;
        let is_append = item.before.as_ref().is_some_and(|old| old.content == Content::Untouched);
        item.after
            .clone()
            .filter(|last| last.content == Content::Unread)
            .map(|last| (last, is_append))
    }
}
