//! Recording one change: keeping what it destroys, logging it, and making it.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use crate::StepId;
use lensfs_tree::{Aspect, NameInDir, PlainChange, fd_path, outwait_lease};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::files::WrittenFile;
use super::grouping::{Command, Route};
use super::{Apply, Recorder, RecorderState};
use crate::file::{FileId, FileStat, READING, StoredPath, read_xattrs};
use crate::keep::{KeepMethod, Keeper};
use crate::record::{Content, Event, GapCause, Loss, Rebuildable, Record};
use crate::store::Log;

pub struct Recording<'a> {
    pub recorder: &'a Recorder,
    pub log: Log<'a>,
    pub memory: &'a mut RecorderState,
    pub command: &'a Command,
    pub step: StepId,
    /// The file that this change has given a name in the store.
    pub held: Option<FileId>,
}

/// For reading, whatever the descriptor was opened for.
pub fn reopen(fd: BorrowedFd<'_>) -> Result<File> {
    let open = || rustix::fs::open(fd_path(fd), READING | OFlags::CLOEXEC, Mode::empty());
    outwait_lease(open).or_else(|_| rustix::io::fcntl_dupfd_cloexec(fd, 0)).map(File::from)
}

impl<'a> Recording<'a> {
    pub fn record(
        &mut self,
        change: PlainChange<'_>,
        handle: Option<u64>,
        apply: Apply<'_>,
    ) -> Result<()> {
        let access = match (change, handle) {
            (PlainChange::Node { aspect: Aspect::Content { .. }, .. }, Some(handle)) => {
                Route::Handle(handle)
            }
            (PlainChange::Node { aspect: Aspect::Content { .. }, .. }, None) => Route::Opening,
            (PlainChange::Create(_, FileType::RegularFile), _) => Route::Opening,
            _ => Route::Name,
        };
        let file = match change {
            PlainChange::Node { fd, .. } | PlainChange::Link { fd, .. } => Some(FileStat::of(fd)?),
            PlainChange::Create(..) => None,
            PlainChange::Remove(name)
            | PlainChange::Rename { from: name, .. }
            | PlainChange::Exchange(name, _) => Some(FileStat::at(name.dir, name.last())?),
        };
        // Nobody can reach a file that has no name, at any point.
        if matches!(change, PlainChange::Node { .. }) && file.is_some_and(|file| file.links == 0) {
            return apply();
        }
        self.enter_step(access, &change.paths().collect::<Vec<_>>());
        if !matches!(change, PlainChange::Node { .. } | PlainChange::Create(..)) {
            self.memory.areas.note_name_change();
        }
        let file = file.unwrap_or_default();
        match change {
            PlainChange::Node { aspect: Aspect::Content { from, to }, paths, fd } => {
                self.write((fd, file), paths, from..to, apply)
            }
            PlainChange::Node { aspect, paths, fd } => {
                self.set_attributes((fd, file), paths, aspect == Aspect::Time, apply)
            }
            PlainChange::Create(name, kind) => self.create(name, kind, apply),
            PlainChange::Link { paths, fd, to } => self.link((fd, file), paths, to, apply),
            PlainChange::Remove(name) => {
                let removal = self.removal(name, file);
                self.commit(vec![removal], apply)
            }
            PlainChange::Rename { from, to } => self.rename((from, file), to, apply),
            PlainChange::Exchange(one, other) => self.exchange((one, file), other, apply),
        }
    }

    fn enter_step(&mut self, access: Route, paths: &[&Path]) {
        let RecorderState { grouping, areas, files, begun, .. } = &mut *self.memory;
        self.log.take_endings().iter().for_each(|ending| grouping.end(ending));
        let next = self.log.next_step();
        let (step, is_new) = grouping.step_for(self.command, access, paths, next);
        self.step = step.id;
        if step.id == next {
            areas.begin_step();
            begun.push(next);
        }
        // A label that could not be written is tried again.
        if is_new || step.id >= next {
            let label = Record::new(step.id, Event::Step(Box::new(step.clone())));
            if self.log.append(&[label]).is_err() {
                self.step = StepId::NONE;
            }
        }
        files.enter_epoch(self.log.epoch());
    }

    fn write(
        &mut self,
        (fd, file): (BorrowedFd<'_>, FileStat),
        paths: &[PathBuf],
        range: std::ops::Range<u64>,
        apply: Apply<'_>,
    ) -> Result<()> {
        let work = self.memory.files.work_on(&file, self.step);
        let (ranges, mut copied) = (work.take_unkept(range, file.size), work.copied);
        if ranges.is_empty() && work.is_logged {
            return apply();
        }
        work.is_logged = true;
        work.copied += ranges.iter().map(|range| range.end - range.start).sum::<u64>();
        let path = self.memory.paths.of_file(&self.recorder.tree, (fd, &file), paths);
        let keeper = self.keeper(path.as_deref(), false);
        let source = (!ranges.is_empty()).then(|| reopen(fd).ok()).flatten();
        let mut kept = Vec::new();
        for range in ranges {
            let (offset, length) = (range.start, range.end - range.start);
            let content = source.as_ref().map(|source| keeper.copy(source, &file, range, copied));
            kept.push((offset, length, content.unwrap_or(Content::Lost(Loss::Unreadable))));
            copied += length;
        }
        if kept.is_empty() {
            kept.push((file.size, 0, Content::Unneeded));
        }
        let record = |(offset, length, content)| {
            let path = path.clone().map(StoredPath);
            self.of(Event::Write { path, file, offset, length, content }, keeper.rebuildable)
        };
        let records = kept.into_iter().map(record).collect();
        let written = WrittenFile { step: self.step, rebuildable: keeper.rebuildable };
        self.memory.files.open.insert(file.id, written);
        self.commit(records, apply)
    }

    fn set_attributes(
        &mut self,
        (fd, file): (BorrowedFd<'_>, FileStat),
        paths: &[PathBuf],
        sets_time: bool,
        apply: Apply<'_>,
    ) -> Result<()> {
        let work = self.memory.files.work_on(&file, self.step);
        if work.is_new && work.is_logged {
            return apply();
        }
        let path = self.memory.paths.of_file(&self.recorder.tree, (fd, &file), paths);
        let rebuildable = self.keeper(path.as_deref(), file.kind().is_dir()).rebuildable;
        let (path, xattrs) = (path.map(StoredPath), read_xattrs(fd).unwrap_or_default());
        let event = Event::SetAttributes { path: path.clone(), file, xattrs, sets_time };
        self.commit(vec![self.of(event, rebuildable)], apply)?;
        let file = FileStat::of(fd)?;
        self.memory.files.note_observed(&file);
        if let Some((_, known, _)) = self.memory.files.uncopied.get_mut(&file.id) {
            *known = file;
        }
        let event = Event::Observe { path, file, content: Content::Unneeded };
        // Without it, a change from outside would only pass for a part of this step.
        let _ = self.log.append(&[self.of(event, rebuildable)]);
        Ok(())
    }

    fn create(&mut self, name: NameInDir<'_>, kind: FileType, apply: Apply<'_>) -> Result<()> {
        // Otherwise a kill before the failure is logged would leave a record of a file's end.
        if FileStat::at(name.dir, name.last()).is_ok() {
            return Err(Errno::EXIST);
        }
        let path = self.path_of(name);
        let rebuildable = self.keeper(Some(&path), kind.is_dir()).rebuildable;
        let event = Event::Create { path: (&path).into(), mode: kind.as_raw_mode() };
        self.commit(vec![self.of(event, rebuildable)], apply)?;
        self.memory.areas.note_arrival(&path, false);
        if let Ok(file) = FileStat::at(name.dir, name.last()) {
            self.memory.files.note_created(&file, self.step);
            if kind.is_file() {
                self.memory
                    .files
                    .open
                    .insert(file.id, WrittenFile { step: self.step, rebuildable });
            }
        }
        Ok(())
    }

    fn link(
        &mut self,
        (fd, file): (BorrowedFd<'_>, FileStat),
        paths: &[PathBuf],
        to: NameInDir<'_>,
        apply: Apply<'_>,
    ) -> Result<()> {
        let source = self.memory.paths.of_file(&self.recorder.tree, (fd, &file), paths);
        let path = self.path_of(to);
        let rebuildable = self.keeper(Some(&path), false).rebuildable;
        self.memory.files.note_observed(&file);
        let seen =
            Event::Observe { path: source.map(StoredPath), file, content: Content::Unneeded };
        let events = [seen, Event::Link { path: StoredPath(path), file }];
        self.commit(events.map(|event| self.of(event, rebuildable)).into(), apply)
    }

    fn rename(
        &mut self,
        (from, file): (NameInDir<'_>, FileStat),
        to: NameInDir<'_>,
        apply: Apply<'_>,
    ) -> Result<()> {
        let replaced = FileStat::at(to.dir, to.last()).ok();
        if replaced.is_some_and(|replaced| replaced.id == file.id) {
            // Between two names of one file, a rename does nothing.
            return apply();
        }
        let mut records = Vec::from_iter(replaced.map(|replaced| self.removal(to, replaced)));
        let ([from, to], rebuildable) = self.paths_of([from, to], file.kind().is_dir());
        records.push(
            self.of(Event::Move { from: (&from).into(), to: (&to).into(), file }, rebuildable),
        );
        self.commit(records, apply)?;
        self.memory.areas.note_arrival(&to, file.kind().is_dir());
        if let Some((path, ..)) = self.memory.files.uncopied.get_mut(&file.id) {
            *path = to;
        }
        Ok(())
    }

    fn exchange(
        &mut self,
        (one, file): (NameInDir<'_>, FileStat),
        other: NameInDir<'_>,
        apply: Apply<'_>,
    ) -> Result<()> {
        let second = FileStat::at(other.dir, other.last())?;
        let has_dir = file.kind().is_dir() || second.kind().is_dir();
        let ([one, other], rebuildable) = self.paths_of([one, other], has_dir);
        self.memory.areas = Default::default();
        let event = Event::Exchange([(StoredPath(one), file), (StoredPath(other), second)]);
        self.commit(vec![self.of(event, rebuildable)], apply)
    }

    fn removal(&mut self, name: NameInDir<'_>, file: FileStat) -> Record {
        let path = self.path_of(name);
        let keeper = self.keeper(Some(&path), file.kind().is_dir());
        let work = self.memory.files.work_on(&file, self.step);
        let (is_new, is_kept) = (work.is_new, work.has_kept_all());
        let (choice, xattrs) = match (is_new, is_kept) {
            (true, _) => (KeepMethod::Kept(Content::Unneeded), Vec::new()),
            (_, true) => keeper.removed(name.dir, name.last(), &FileStat { size: 0, ..file }),
            _ => keeper.removed(name.dir, name.last(), &file),
        };
        let content = match choice {
            KeepMethod::Kept(content) => content,
            KeepMethod::Hold(rank) => {
                let was_held = keeper.store.held(file.id).is_some();
                if was_held || keeper.store.hold(name.dir, name.last(), file.id, rank).is_ok() {
                    self.held = (!was_held).then_some(file.id);
                    self.memory
                        .files
                        .unhashed
                        .extend(keeper.rebuildable.is_none().then_some(file.id));
                    Content::Held
                } else {
                    // A link to another user's file may be forbidden.
                    let source = self.recorder.tree.open(&path, READING).map(File::from);
                    let copy = |source| keeper.copy(&source, &file, 0..file.size, 0);
                    source.map_or(Content::Lost(Loss::Unreadable), copy)
                }
            }
        };
        self.memory.files.note_removed(&file);
        self.of(Event::Remove { path: StoredPath(path), file, xattrs, content }, keeper.rebuildable)
    }

    /// Logs the records, and makes the change whatever becomes of them.
    fn commit(&mut self, records: Vec<Record>, apply: Apply<'_>) -> Result<()> {
        let is_logged = self.step != StepId::NONE && self.log.append(&records).is_ok();
        let outcome = apply();
        match (outcome, is_logged) {
            (Ok(()), true) => self.memory.note_kept(&records),
            (Ok(()), false) => {
                self.recorder.note_gap(&mut self.log, self.command, GapCause::Unwritable)
            }
            (Err(_), _) => {
                // If even this cannot be logged, the failure will look like a change from outside.
                let failed = Record::new(StepId::NONE, Event::Failed(records.len() as u32));
                let _ = is_logged.then(|| self.log.append(&[failed]));
                self.held.into_iter().for_each(|id| self.recorder.store.release(id));
                if records.iter().any(|it| !matches!(it.event, Event::Create { .. })) {
                    self.memory.files.forget();
                }
            }
        }
        outcome
    }

    fn of(&self, event: Event, rebuildable: Option<Rebuildable>) -> Record {
        Record { step: self.step, event, rebuildable }
    }

    fn path_of(&mut self, name: NameInDir<'_>) -> PathBuf {
        self.memory.paths.of_name(&self.recorder.tree, name)
    }

    /// A move counts as rebuildable only if both of its ends are.
    fn paths_of(
        &mut self,
        names: [NameInDir<'_>; 2],
        is_dir: bool,
    ) -> ([PathBuf; 2], Option<Rebuildable>) {
        let paths = names.map(|name| self.path_of(name));
        let [from, to] = paths.each_ref().map(|path| self.keeper(Some(path), is_dir).rebuildable);
        (paths, from.and(to))
    }

    fn keeper(&mut self, path: Option<&Path>, is_dir: bool) -> Keeper<'a> {
        let Recorder { tree, store, limits, tracks, .. } = self.recorder;
        let rebuildable =
            path.and_then(|path| self.memory.areas.of((tree, &**tracks), path, is_dir));
        Keeper { store, limits, rebuildable }
    }
}
