//! Recording the plain changes that come through a mount. What a call destroys is in the store
//! before the call is made, and no trouble with the store ever fails that call.

mod areas;
mod files;
mod grouping;
mod paths;
mod recording;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::StepId;
use lensfs_tree::{PlainChange, Tree};
use parking_lot::Mutex;

pub use areas::{Areas, Tracks};
pub use grouping::{BURST_GAP, Command, CommandKind};

use crate::file::{FileStat, Hash, READING, StoredPath};
use crate::record::{Content, Event, Gap, GapCause, Limits, ProcessId, Record};
use crate::store::{Log, Rank, Store};
use recording::{Recording, reopen};

/// A *spare* copy is of a file's new bytes. It lets a step be shown and merged after a program
/// outside the mount has changed the file. Small ones are made at the close, up to an allowance.
const SPARE_AT_CLOSE_BYTES: u64 = 64 << 10;
const SPARE_ALLOWANCE: u64 = 1 << 20;
/// The others wait for a pause.
const SPARE_BYTES: u64 = 1 << 20;
const GAP_EVERY: Duration = Duration::from_secs(1);

/// Makes the change.
pub type Apply<'a> = &'a mut dyn FnMut() -> rustix::io::Result<()>;

pub struct Recorder {
    tree: Arc<Tree>,
    store: Arc<Store>,
    limits: Limits,
    tracks: Arc<Tracks>,
    /// Locked after the log.
    memory: Mutex<RecorderState>,
    last_gap: Mutex<Option<(ProcessId, Instant, u64)>>,
}

struct RecorderState {
    grouping: grouping::Grouping,
    areas: Areas,
    files: files::RecentFiles,
    paths: paths::DescriptorPaths,
    spare_bytes: u64,
    /// The ids of the steps that this process has begun, in order.
    begun: Vec<StepId>,
    backlog: Backlog,
}

/// What has been recorded since the store was last looked after.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub last_change: Option<Instant>,
    pub kept_bytes: u64,
    /// Ever, of what cannot be made again.
    pub has_lost: bool,
}

impl RecorderState {
    fn note_kept(&mut self, records: &[Record]) {
        let bytes = |record: &Record| match record.event {
            Event::Remove { content: Content::Held, file, .. } => file.size,
            Event::Remove { content: Content::Copied(copy), .. }
            | Event::Write { content: Content::Copied(copy), .. } => copy.length,
            _ => 0,
        };
        let is_lost = |record: &Record| {
            matches!(
                record.event,
                Event::Remove { content: Content::Lost(_), .. }
                    | Event::Write { content: Content::Lost(_), .. }
            )
        };
        self.backlog.has_lost |=
            records.iter().any(|record| record.rebuildable.is_none() && is_lost(record));
        self.backlog.kept_bytes += records.iter().map(|record| bytes(record) + 128).sum::<u64>();
    }
}

impl Recorder {
    pub fn new(
        tree: Arc<Tree>,
        store: Arc<Store>,
        limits: Limits,
        tracks: Arc<Tracks>,
    ) -> Recorder {
        let memory = Mutex::new(RecorderState {
            grouping: Default::default(),
            areas: Areas::default(),
            files: Default::default(),
            paths: paths::DescriptorPaths::new(&tree),
            spare_bytes: 0,
            begun: Vec::new(),
            backlog: Backlog::default(),
        });
        Recorder { tree, store, limits, tracks, memory, last_gap: Mutex::default() }
    }

    /// `handle` tells one open of a file from another.
    pub fn record(
        &self,
        change: PlainChange<'_>,
        command: &Command,
        handle: Option<u64>,
        apply: Apply<'_>,
    ) -> rustix::io::Result<()> {
        let log = match self.store.lock_log() {
            Ok(log) => log,
            Err(error) => {
                self.store.notify(format!("changes are not being recorded: {error}"));
                self.store.note_gap(gap(command, GapCause::Unwritable));
                return apply();
            }
        };
        let memory = &mut *self.memory.lock();
        memory.backlog.last_change = Some(Instant::now());
        Recording { recorder: self, log, memory, command, step: StepId::NONE, held: None }
            .record(change, handle, apply)
    }

    /// For a mount that does not record, so that `back` does not pass over its changes.
    pub fn note_unrecorded(&self, command: impl FnOnce() -> Arc<Command>) {
        let Ok(Some(end)) = self.store.lock_existing_log().map(|log| log.map(|log| log.end()))
        else {
            return;
        };
        let is_noted = |(_, time, at): (_, Instant, u64)| at == end.0 && time.elapsed() < GAP_EVERY;
        if !self.last_gap.lock().is_some_and(is_noted) {
            let command = command();
            if let Ok(mut log) = self.store.lock_log() {
                let record =
                    Record::new(StepId::NONE, Event::Gap(gap(&command, GapCause::NotRecording)));
                if log.append(&[record]).is_err() {
                    log.note_gap(gap(&command, GapCause::NotRecording));
                }
                *self.last_gap.lock() = Some((command.process, Instant::now(), log.end().0));
            }
        }
    }

    fn note_gap(&self, log: &mut Log<'_>, command: &Command, cause: GapCause) {
        let program = command.line.split(' ').next().unwrap_or_default();
        self.store.notify(format!(
            "changes by {program} were not kept and cannot be undone: the store's disk is full or failed"
        ));
        log.note_gap(gap(command, cause));
    }

    /// Logs what a writer has left in a file.
    pub fn closed(&self, paths: &[PathBuf], fd: BorrowedFd<'_>) {
        let mut memory = self.memory.lock();
        memory.grouping.note_closed(paths);
        if memory.files.open.is_empty() {
            return;
        }
        drop(memory);
        let (Ok(mut log), Ok(file)) = (self.store.lock_log(), FileStat::of(fd)) else { return };
        let memory = &mut *self.memory.lock();
        let Some(written) = memory.files.open.remove(&file.id).filter(|_| file.links > 0) else {
            return;
        };
        let path = memory.paths.of_file(&self.tree, (fd, &file), paths);
        let mut content = Content::Unneeded;
        if let Some(path) = &path {
            memory.areas.note_arrival(path, false);
            let is_wanted = written.rebuildable.is_none() && deserves_spare(path, &file);
            let is_cheap =
                file.size <= SPARE_AT_CLOSE_BYTES && memory.spare_bytes < SPARE_ALLOWANCE;
            if is_wanted && is_cheap {
                memory.spare_bytes += file.size.max(4096);
                content = reopen(fd).map_or(content, |source| self.spare(&source, &file));
            } else if is_wanted {
                memory.files.uncopied.insert(file.id, (path.clone(), file, written.step));
            }
        }
        memory.files.note_observed(&file);
        let event = Event::Observe { path: path.map(StoredPath), file, content };
        // Without it, a change from outside would only pass for a part of this step.
        let _ =
            log.append(&[Record { step: written.step, event, rebuildable: written.rebuildable }]);
    }

    pub fn has_begun(&self, step: StepId) -> bool {
        self.memory.lock().begun.binary_search(&step).is_ok()
    }

    pub fn backlog(&self) -> Backlog {
        self.memory.lock().backlog
    }

    pub fn clear_backlog(&self) {
        self.memory.lock().backlog.kept_bytes = 0;
    }

    /// Makes the spare copies that have waited, of at most so many bytes in all.
    pub fn copy_spares(&self, mut allowance: u64) {
        let mut waiting: Vec<_> = {
            let mut memory = self.memory.lock();
            memory.spare_bytes = 0;
            std::mem::take(&mut memory.files.uncopied).into_values().collect()
        };
        waiting.sort_by_key(|(_, file, step)| (std::cmp::Reverse(*step), file.size));
        for batch in waiting.chunks(32) {
            let Ok(Some(mut log)) = self.store.lock_existing_log() else { return };
            let mut records = Vec::new();
            for (path, file, step) in batch {
                let Some(left) = allowance.checked_sub(file.size.max(4096)) else { continue };
                let Ok(source) = self.tree.open(path, READING).map(File::from) else { continue };
                let is_same = |now: FileStat| now.id == file.id && now.has_bytes_of(file);
                let Some(now) = FileStat::of(&source).ok().filter(|now| is_same(*now)) else {
                    continue;
                };
                let mut memory = self.memory.lock();
                if !memory.files.open.contains_key(&file.id) {
                    memory.files.note_observed(&now);
                    let (path, content) = (Some(path.into()), self.spare(&source, file));
                    records.push(Record::new(*step, Event::Observe { path, file: now, content }));
                    allowance = left;
                }
            }
            let _ = (!records.is_empty()).then(|| log.append(&records));
        }
    }

    /// Hashes held files, which a removal does not wait for, while `goes_on` allows their sizes.
    pub fn hash_held(&self, mut goes_on: impl FnMut(u64) -> bool) {
        let waiting = std::mem::take(&mut self.memory.lock().files.unhashed);
        for (id, (path, stat)) in
            waiting.into_iter().filter_map(|id| Some((id, self.store.held(id)?)))
        {
            if !goes_on(stat.size) {
                self.memory.lock().files.unhashed.push(id);
            } else if let Ok(file) = File::open(path)
                && let Ok(hash) = Hash::of_range(&file, 0, stat.size)
                && FileStat::of(&file).is_ok_and(|now| now.has_bytes_of(&stat))
                && let Ok(Some(mut log)) = self.store.lock_existing_log()
            {
                let _ = log.append(&[Record::new(StepId::NONE, Event::Hash(stat, hash))]);
            }
        }
    }

    fn spare(&self, source: &File, file: &FileStat) -> Content {
        let mut bytes = vec![0; file.size as usize];
        let has_room = self.store.disk(&self.limits).room() > file.size;
        let read = has_room.then(|| source.read_exact_at(&mut bytes, 0).ok()).flatten();
        let copy = read.and_then(|()| self.store.put(&bytes, Rank::Spare, &self.limits).ok());
        copy.map_or(Content::Unneeded, Content::Copied)
    }
}

/// Git's objects never change.
fn deserves_spare(path: &Path, file: &FileStat) -> bool {
    let is_object =
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_"));
    (1..=SPARE_BYTES).contains(&file.size) && !is_object
}

fn gap(command: &Command, cause: GapCause) -> Gap {
    Gap { cause, caller: Some(command.caller.clone()), command: Some(command.line.clone()) }
}
