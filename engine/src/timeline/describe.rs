//! What a step did, in the terms of the views: files, counts, losses and changes to diff.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Timeline;
use super::effect::{Effect, Forward, Item, rebase};
use super::state::{Content, FileState, Loss};
use super::step::{Limits, Step};
use super::store::{Counts, Store};
use crate::budget::Budget;
use crate::document::{Document, Documents};
use crate::edit::{Change, Metadata, Version};
use crate::failure::{Result, fail};
use crate::limits::{MIB, PARSE_BYTES, TRANSACTION_BYTES};
use crate::scan::{Encoding, show_path};
use crate::source::{Skip, Source};

/// Paths, each with a reason.
pub type Losses = Vec<(PathBuf, &'static str)>;

pub struct Described {
    pub step: Step,
    pub files: Vec<FileRow>,
    /// `None` if there was no time to count.
    pub counts: Option<Counts>,
    pub not_kept: Losses,
    pub is_undone: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileRow {
    pub path: PathBuf,
    /// `changed`, `created`, `removed` or `moved`.
    pub status: &'static str,
    pub from: Option<PathBuf>,
    pub is_dir: bool,
}

pub struct Status {
    pub is_recording: bool,
    pub steps: usize,
    pub bytes: u64,
    pub limits: Limits,
    /// Of the latest steps, those that destroyed something that is not kept.
    pub incomplete: Vec<u64>,
    pub is_disk_full: bool,
}

/// One change to a file's bytes, as far as they are known.
pub struct Transition {
    /// `None` for a change that no step made.
    pub step: Option<Step>,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

/// A directory is listed only if nothing in it is.
pub fn listed(effect: &Effect) -> Vec<&Item> {
    let mut items: Vec<&Item> = effect.items().filter(|item| !effect.is_nothing(item)).collect();
    let parents: FxHashSet<&Path> =
        items.iter().flat_map(|item| item.paths()).filter_map(Path::parent).collect();
    let implied =
        |item: &Item| item.is_dir() && item.both().is_none() && parents.contains(item.path());
    items.retain(|item| !implied(item));
    items.sort_by_key(|item| (item.path(), item.after.is_some()));
    items
}

impl FileRow {
    /// With `/` after a directory, and where it came from.
    pub fn name(&self) -> String {
        let name = |path: &PathBuf| show_path(path) + if self.is_dir { "/" } else { "" };
        self.from.iter().chain([&self.path]).map(name).collect::<Vec<_>>().join(" to ")
    }

    pub fn of(item: &Item) -> FileRow {
        let from = item.old_path().filter(|old| *old != item.path());
        let status = match (&item.before, &item.after) {
            (None, _) => "created",
            (_, None) => "removed",
            _ if from.is_some() => "moved",
            _ => "changed",
        };
        FileRow {
            path: item.path().into(),
            status,
            from: from.map(Into::into),
            is_dir: item.is_dir(),
        }
    }
}

/// Why what the item destroyed cannot be brought back, if it cannot.
pub fn loss_of(store: &Store, item: &Item) -> Result<Option<Loss>> {
    let Some(old) =
        item.before.as_ref().filter(|_| item.after.is_none() || !item.rewrites().is_empty())
    else {
        return Ok(None);
    };
    Ok(match old.content {
        Content::Lost(loss) => Some(loss),
        Content::Hashed(_) if !store.has(old)? => Some(Loss::StoreFull),
        _ => None,
    })
}

impl Timeline {
    /// Counts lines and looks for broken files only if given documents, and while the budget lasts.
    pub fn describe(
        &self,
        id: u64,
        documents: Option<&Documents>,
        budget: &Budget<'_>,
    ) -> Result<Described> {
        let (step, items) = self.step_to_show(id)?;
        let (counts, is_undone) =
            self.with_store(|store| Ok((store.counts(id)?, store.is_undone(id)?)))?;
        let effect = Effect::new(items);
        let items = listed(&effect);
        let counts = match (counts, documents) {
            (None, Some(documents)) => self.count(&step, &items, documents, budget)?,
            (counts, _) => counts,
        };
        let not_kept = self.with_store(|store| losses(store, &step, &effect))?;
        Ok(Described {
            files: items.into_iter().map(FileRow::of).collect(),
            step,
            counts,
            not_kept,
            is_undone,
        })
    }

    /// What a step did to each file, and the files whose bytes are not there to show.
    pub fn changes(
        self: &Arc<Self>,
        id: u64,
        documents: &Documents,
    ) -> Result<(Vec<Change>, Losses)> {
        let (step, effect) =
            self.with_store(|store| Ok((store.step(id)?, Effect::new(store.items(id)?))))?;
        let (mut changes, mut unshown) =
            (Vec::new(), self.with_store(|store| losses(store, &step, &effect))?);
        if self.bytes_of(id)? > TRANSACTION_BYTES {
            fail!(
                FBIG,
                "step {id} changed over {} MiB; see its files in .@timeline,json and .@at/before:{id}",
                TRANSACTION_BYTES / MIB
            );
        }
        for item in listed(&effect) {
            match item.both() {
                Some((old, new)) if item.is_dir() && old.path != new.path => {
                    let own: FxHashSet<&Path> = effect.items().filter_map(Item::old_path).collect();
                    let past = self.past_at(self.before(id)?)?;
                    let renamed = |path: PathBuf| {
                        let version = |path| Version {
                            path,
                            document: Arc::new(Document::opaque(Vec::new())),
                            metadata: Metadata::new(0o100644),
                        };
                        Change::new(
                            Some(version(path.clone())),
                            Some(version(rebase(&path, &old.path, &new.path))),
                        )
                    };
                    changes.extend(files_below(&*past, &old.path, &own).into_iter().map(renamed));
                }
                _ if !item.before.iter().chain(&item.after).all(FileState::has_bytes) => {}
                _ => match self.change(item, documents, u64::MAX)? {
                    Some(change) => changes.push(change),
                    None if unshown.iter().any(|(path, _)| path == item.path()) => {}
                    None => unshown.push((item.path().into(), "too large to show")),
                },
            }
        }
        Ok((changes, unshown))
    }

    /// A command that changed a hidden file loses its arguments, which may be the very text.
    pub(super) fn step_to_show(&self, id: u64) -> Result<(Step, Vec<Item>)> {
        let (mut step, items) = self.with_store(|store| Ok((store.step(id)?, store.items(id)?)))?;
        if items.iter().flat_map(Item::paths).any(|path| self.tree.policy().hides(path)) {
            step.withhold_arguments();
        }
        Ok((step, items))
    }

    /// Takes out what a step did to files that are hidden, by their names then or now.
    pub fn withhold_hidden(&self, id: u64, changes: &mut Vec<Change>) -> Result<Losses> {
        let policy = self.tree.policy();
        if policy.is_empty() {
            return Ok(Vec::new());
        }
        self.flush()?;
        let later = Forward::new(self.with_store(|store| store.effect(id + 1..=u64::MAX))?.0);
        let is_hidden = |change: &mut Change| {
            let now = later.destination(change.path());
            change.paths().chain(now.as_deref()).any(|path| policy.hides(path))
        };
        let hidden = changes.extract_if(.., is_hidden);
        Ok(hidden.map(|change| (change.path().into(), Skip::Hidden.reason())).collect())
    }

    /// Of the contents that [`Timeline::changes`] reads.
    pub fn bytes_of(&self, id: u64) -> Result<usize> {
        let items = self.with_store(|store| store.items(id))?;
        let states = items.iter().flat_map(|item| item.before.iter().chain(&item.after));
        Ok(states
            .filter(|state| matches!(state.content, Content::Hashed(_)))
            .map(|state| state.size as usize)
            .sum())
    }

    /// The undos that have no record in the history, newest first.
    pub fn restores(&self) -> Result<Vec<u64>> {
        match self.opened()?.folder.path(super::restore::MARKER).exists() {
            true => self.with_store(|store| store.restores()),
            false => Ok(Vec::new()),
        }
    }

    /// The latest such undo on `file`, if one is given: the caller's with true, or else anyone's.
    pub fn latest_restore(&self, caller: &str, file: Option<&Path>) -> Result<Option<(bool, u64)>> {
        let mut anyones = None;
        for id in self.restores()? {
            let is_on = |file| {
                self.with_store(|store| {
                    Ok(store.items(id)?.iter().any(|item| item.paths().any(|path| path == file)))
                })
            };
            if file.map_or(Ok(true), is_on)? {
                if self.with_store(|store| store.step(id))?.caller == caller {
                    return Ok(Some((true, id)));
                }
                anyones.get_or_insert((false, id));
            }
        }
        Ok(anyones)
    }

    /// How a file came to be as it is, from step `first` on. `None` stands for bytes not kept.
    pub fn transitions(
        &self,
        file: &Path,
        first: u64,
        (old, now): (&[u8], &[u8]),
    ) -> Result<Vec<Transition>> {
        self.flush()?;
        let (mut transitions, mut last) = (Vec::new(), Some(old.to_vec()));
        let unrecorded = |last: Option<Vec<u8>>,
                          next: &Option<Vec<u8>>,
                          all: &mut Vec<Transition>| {
            all.extend((last.is_some() && next.is_some() && last != *next).then(|| Transition {
                step: None,
                before: last,
                after: next.clone(),
            }));
        };
        for (id, path) in
            self.with_store(|store| store.steps_on_file(first, file))?.into_iter().rev()
        {
            let (step, items) = self.step_to_show(id)?;
            let Some(item) = items.iter().rfind(|item| item.paths().any(|own| own == path)) else {
                continue;
            };
            if item.both().is_some() && item.rewrites().is_empty() {
                continue;
            }
            let read = |side: &Option<FileState>| {
                side.as_ref().map_or(Ok(Some(Vec::new())), |state| self.bytes(state))
            };
            let (before, after) = (read(&item.before)?, read(&item.after)?);
            unrecorded(std::mem::replace(&mut last, after.clone()), &before, &mut transitions);
            transitions.push(Transition { step: Some(step), before, after });
        }
        unrecorded(last, &Some(now.to_vec()), &mut transitions);
        Ok(transitions)
    }

    pub fn status(&self) -> Result<Status> {
        const LATEST: usize = 20;
        self.flush_own()?;
        let folder = &self.opened()?.folder;
        self.with_store(|store| {
            let (limits, mut incomplete, mut seen) = (self.limits(store)?, Vec::new(), 0);
            store.each_visible(0, |brief| {
                let is_lost = |item: &Item| matches!(&item.before, Some(FileState { content: Content::Lost(loss), .. }) if *loss != Loss::Regenerable);
                incomplete.extend(store.items(brief.id)?.iter().any(is_lost).then_some(brief.id));
                seen += 1;
                Ok(seen < LATEST)
            })?;
            Ok(Status {
                is_recording: self.recording.is_some(),
                steps: store.count_visible(0..=u64::MAX)?,
                bytes: store.bytes()?,
                is_disk_full: folder.require_room(0, &limits).is_err(),
                limits,
                incomplete,
            })
        })
    }

    /// The steps since this mount began, and the files that now differ by them.
    pub fn totals(&self) -> Result<(usize, usize)> {
        self.flush_own()?;
        let ids = self.start.get().map_or(u64::MAX, |start| start.next_step)..=u64::MAX;
        self.with_store(|store| {
            Ok((store.count_visible(ids.clone())?, listed(&store.effect(ids)?.0).len()))
        })
    }

    /// `None` if a side is larger than `most_bytes` or not in the store.
    pub(super) fn change(
        &self,
        item: &Item,
        documents: &Documents,
        most_bytes: u64,
    ) -> Result<Option<Change>> {
        let is_rewritten = item.both().is_none() || !item.rewrites().is_empty();
        let mut sides = [None, None];
        for (side, state) in sides.iter_mut().zip([&item.before, &item.after]) {
            let Some(state) = state else { continue };
            let bytes = match is_rewritten {
                true if state.size > most_bytes => None,
                true => self.bytes(state)?,
                false => Some(Vec::new()),
            };
            let Some(bytes) = bytes else { return Ok(None) };
            let document = documents
                .uncached(if state.kind().is_file() { &state.path } else { Path::new("") }, bytes);
            *side = Some(Version {
                path: state.path.clone(),
                document,
                metadata: Metadata::new(state.mode),
            });
        }
        let [before, after] = sides;
        Ok(Some(Change::new(before, after)))
    }

    pub(super) fn bytes(&self, state: &FileState) -> Result<Option<Vec<u8>>> {
        let (Some(mut reader), mut bytes) = (self.reader(state)?, Vec::new()) else {
            return Ok(None);
        };
        reader.read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn count(
        &self,
        step: &Step,
        items: &[&Item],
        documents: &Documents,
        budget: &Budget<'_>,
    ) -> Result<Option<Counts>> {
        let mut counts = Counts::default();
        for item in items.iter().filter(|item| !item.is_dir()) {
            let Some(change) = self.change(item, documents, PARSE_BYTES as u64)? else { continue };
            if change
                .before
                .iter()
                .chain(&change.after)
                .all(|side| side.document.encoding != Encoding::Binary)
            {
                let (added, removed) = change.line_counts();
                (counts.lines_added, counts.lines_removed) =
                    (counts.lines_added + added, counts.lines_removed + removed);
            }
            match change
                .rewrites()
                .map_or(Ok(false), |(old, new)| old.document.is_broken_by(&new.document, budget))
            {
                Ok(is_broken) if !budget.is_spent() => {
                    counts.broken.extend(is_broken.then(|| show_path(change.path())))
                }
                _ => return Ok(None),
            }
        }
        // They can be counted again.
        let _ = self.with_store(|store| store.set_counts(step, &counts));
        Ok(Some(counts))
    }
}

fn losses(store: &Store, step: &Step, effect: &Effect) -> Result<Losses> {
    let mut losses: Vec<_> =
        step.unkept.iter().map(|mark| (mark.dir.clone(), Loss::Regenerable.reason())).collect();
    for item in effect.items() {
        losses.extend(loss_of(store, item)?.map(|loss| (item.path().to_owned(), loss.reason())));
    }
    losses.sort();
    losses.dedup();
    Ok(losses)
}

/// But for those at or below one of `passed_over`.
fn files_below(source: &dyn Source, dir: &Path, passed_over: &FxHashSet<&Path>) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), vec![dir.to_owned()]);
    while let Some(dir) = pending.pop() {
        for (name, kind) in source.list(&dir).unwrap_or_default() {
            let path = dir.join(name);
            if !passed_over.contains(&*path) {
                if kind.is_dir() { &mut pending } else { &mut files }.push(path);
            }
        }
    }
    files.sort();
    files
}
