//! Recording one change: finding its step, keeping what it destroys, logging it, and making it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Instant;

use lensfs_tree::{Aspect, Change};
use rustix::fs::OFlags;
use rustix::io::Result as OsResult;

use super::coverage::Regenerable;
use super::grouping::{Access, Active, Command};
use super::keep::{Keeper, SMALL_BYTES};
use super::spool::Entry;
use super::{Apply, Pending, Recorder};
use crate::timeline::effect::{Item, Unkept};
use crate::timeline::state::{Content, FileState, Loss};

pub struct Recording<'a> {
    pub recorder: &'a Recorder,
    pub keeper: Keeper<'a>,
    pub command: &'a Command,
}

impl Recording<'_> {
    /// A change to a file's bytes or attributes.
    pub fn node(
        &self,
        aspect: Aspect,
        paths: &[PathBuf],
        fd: BorrowedFd<'_>,
        handle: Option<u64>,
        apply: Apply<'_>,
    ) -> io::Result<OsResult<()>> {
        let names: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
        let Some(&path) = names.first() else { return Ok(apply()) };
        let (is_write, access) = match (aspect, handle) {
            (Aspect::Content { .. }, Some(handle)) => (true, Access::Handle(handle)),
            (Aspect::Content { .. }, None) => (true, Access::Opening),
            _ => (false, Access::Name),
        };
        let mut pending = self.recorder.pending.lock();
        let id = self.step(&mut pending, access, &names)?;
        let item = pending.parts.entry(id).or_default().effect.get(path);
        let is_logged = item.as_ref().is_some_and(|item| {
            !is_write || item.after.as_ref().is_some_and(|last| last.content == Content::Unread)
        });
        let is_safe = item.is_some_and(|item| {
            item.before.as_ref().is_none_or(|old| old.content != Content::Untouched)
        });
        drop(pending);

        if !is_logged || (is_write && !is_safe) {
            let old = FileState::new(path, &rustix::fs::fstat(fd)?);
            // An append destroys nothing, so a large file needs no copy for it.
            let destroys = matches!(aspect, Aspect::Content { from } if from < old.size || old.size <= SMALL_BYTES);
            if !is_logged || destroys {
                let new = old.clone().holding(if is_write {
                    Content::Unread
                } else {
                    Content::Untouched
                });
                let old = if destroys && !is_safe { self.keeper.keep(old, fd, false) } else { old };
                let items =
                    names.iter().map(|name| Item::new(Some(old.at(name)), Some(new.at(name))));
                let _ = self.commit(
                    &mut self.recorder.pending.lock(),
                    id,
                    items.collect(),
                    &mut || Ok(()),
                );
            }
        }
        let outcome = apply();
        if let Ok(stat) = rustix::fs::fstat(fd) {
            let mut pending = self.recorder.pending.lock();
            let part = pending.parts.entry(id).or_default();
            for path in names {
                let last = part
                    .effect
                    .get(path)
                    .and_then(|item| item.after.as_ref())
                    .map(|last| last.content);
                let state = FileState::new(path, &stat)
                    .holding(last.filter(|_| !is_write).unwrap_or(Content::Unread));
                if !is_write {
                    let _ = self.keeper.spool.append(&Entry::Written(id, state.clone()));
                }
                part.note_written(state);
            }
        }
        Ok(outcome)
    }

    pub fn create(&self, path: &Path, apply: Apply<'_>) -> io::Result<OsResult<()>> {
        let mut pending = self.recorder.pending.lock();
        let id = self.step(&mut pending, Access::Opening, &[path])?;
        if let Err(errno) = apply() {
            return Ok(Err(errno));
        }
        if let Some((state, file)) = self.open(path) {
            self.note_new_name(&mut pending, &state);
            if !state.kind().is_file() || state.has_other_names {
                pending.grouping.note_closed(id, path);
            }
            let state = match state.kind() {
                kind if kind.is_symlink() => self.keeper.keep_written(state, file.as_fd()),
                kind if kind.is_file() => state.holding(Content::Unread),
                _ => state,
            };
            let _ =
                self.commit(&mut pending, id, vec![Item::new(None, Some(state))], &mut || Ok(()));
        }
        Ok(Ok(()))
    }

    /// Each path loses its file, to the other path or for good.
    pub fn names(
        &self,
        moves: &[(&Path, Option<&Path>)],
        apply: Apply<'_>,
    ) -> io::Result<OsResult<()>> {
        let paths: Vec<&Path> = moves.iter().map(|(from, _)| *from).collect();
        let mut pending = self.recorder.pending.lock();
        let id = self.step(&mut pending, Access::Name, &paths)?;
        let effect = &mut pending.parts.entry(id).or_default().effect;
        let is_safe = |item: &mut Item| {
            item.before.as_ref().is_none_or(|old| old.content != Content::Untouched)
        };
        let safe: Vec<bool> =
            paths.iter().map(|path| effect.get(path).is_some_and(is_safe)).collect();
        drop(pending);

        let item = |(&(from, to), is_safe): (&(&Path, Option<&Path>), bool)| {
            let (old, file) = self.open(from)?;
            let new = to.map(|to| old.at(to));
            // What happens to it among files that are not kept will not be seen.
            let leaves_sight =
                || to.and_then(Path::parent).is_some_and(|dir| self.regenerable(dir).is_some());
            let old = match to {
                None if old.kind().is_dir() && self.regenerable(from).is_some() => {
                    old.holding(Content::Lost(Loss::Regenerable))
                }
                _ if !is_safe && (to.is_none() || leaves_sight()) => {
                    self.keeper.keep(old, file.as_fd(), to.is_none())
                }
                _ => old,
            };
            Some(Item::new(Some(old), new))
        };
        let items: Vec<Item> = moves.iter().zip(safe).filter_map(item).collect();
        let moved: Vec<FileState> = items.iter().filter_map(|item| item.after.clone()).collect();
        let spooled = |item: &Item| match item.before.as_ref()?.content {
            Content::SpooledFile(number) => Some(self.keeper.spool.file_path(number)),
            _ => None,
        };
        let spooled: Vec<PathBuf> = items.iter().filter_map(spooled).collect();
        let mut pending = self.recorder.pending.lock();
        let outcome = self.commit(&mut pending, id, items, apply);
        match outcome {
            Ok(()) => moved.iter().for_each(|state| self.note_new_name(&mut pending, state)),
            // The spool may hold a link to a file that stays.
            Err(_) => spooled.iter().for_each(|path| drop(std::fs::remove_file(path))),
        }
        Ok(outcome)
    }

    /// Logs the items, makes the change, and if that succeeds adds them to the step.
    fn commit(
        &self,
        pending: &mut Pending,
        id: u64,
        items: Vec<Item>,
        apply: Apply<'_>,
    ) -> OsResult<()> {
        // With no room for the log, the batch in memory is still stored if the daemon lives.
        let entry = Entry::Change(id, items);
        let _ = self.keeper.spool.append(&entry);
        apply().inspect_err(|_| drop(self.keeper.spool.append(&Entry::Failed)))?;
        if let Entry::Change(_, items) = entry {
            items
                .iter()
                .flat_map(Item::paths)
                .for_each(|path| pending.grouping.note_change(id, path));
            pending.parts.entry(id).or_default().effect.then(items, true);
        }
        Ok(())
    }

    fn step(&self, pending: &mut Pending, access: Access, paths: &[&Path]) -> io::Result<u64> {
        self.update_step(pending, access, paths, |_| false)
    }

    /// `update` says whether it has changed the step's header.
    fn update_step(
        &self,
        pending: &mut Pending,
        access: Access,
        paths: &[&Path],
        update: impl FnOnce(&mut Active) -> bool,
    ) -> io::Result<u64> {
        let (active, is_new) =
            pending.grouping.step_for(self.keeper.folder, self.command, access, paths)?;
        let (is_changed, part) = (update(active), pending.parts.entry(active.step.id).or_default());
        if is_new || is_changed || part.step.id == 0 {
            part.step = active.step.clone();
            let _ = self.keeper.spool.append(&Entry::Step(part.step.clone()));
        }
        part.step.ended_ns = active.step.ended_ns;
        pending.last_change = Some(Instant::now());
        Ok(active.step.id)
    }

    /// Notes on the step that it has changed something among files that are not kept.
    pub fn mark(
        &self,
        change: Change<'_>,
        around: Regenerable,
        handle: Option<u64>,
    ) -> io::Result<()> {
        let update = |active: &mut Active| {
            let exists = |path: &Path| self.recorder.tree.lstat(path).is_ok();
            let known = active.step.unkept.iter().position(|known| known.dir == around.dir);
            let last = known.map(|place| active.step.unkept.remove(place));
            let (destroyed, made) = match change {
                Change::Create(path) => (false, Some(path)),
                Change::Rename { from, to } => {
                    (!active.has_made(from) || (!active.has_made(to) && exists(to)), Some(to))
                }
                _ => (!change.paths().all(|path| active.has_made(path)), None),
            };
            made.into_iter().for_each(|path| active.note_made(path));
            let is_write = made.is_some() || matches!(change, Change::Node { .. });
            let mark = Unkept {
                destroyed: destroyed || last.as_ref().is_some_and(|last| last.destroyed),
                refilled: (is_write && around.is_cache)
                    || last.as_ref().is_some_and(|last| last.refilled),
                dir: around.dir.clone(),
            };
            let is_changed = last.as_ref() != Some(&mark);
            active.step.unkept.push(mark);
            is_changed
        };
        let access = handle.map_or(Access::Opening, Access::Handle);
        self.update_step(&mut self.recorder.pending.lock(), access, &[], update).map(drop)
    }

    /// The directory that is not kept, if the whole change lies in one.
    pub fn regenerable_around(&self, change: Change<'_>) -> Option<Regenerable> {
        let mut all = change.paths().map(|path| self.regenerable(path.parent()?));
        let first = all.next()??;
        all.all(|other| other.is_some()).then_some(first)
    }

    fn regenerable(&self, dir: &Path) -> Option<Regenerable> {
        self.recorder
            .pending
            .lock()
            .grouping
            .coverage_of(self.command)
            .around(&self.recorder.tree, dir)
    }

    fn note_new_name(&self, pending: &mut Pending, state: &FileState) {
        pending
            .grouping
            .coverage_of(self.command)
            .note_new_name(&state.path, state.kind().is_dir());
    }

    fn open(&self, path: &Path) -> Option<(FileState, OwnedFd)> {
        let file = self.recorder.tree.open(path, OFlags::PATH).ok()?;
        Some((FileState::new(path, &rustix::fs::fstat(&file).ok()?), file))
    }
}
