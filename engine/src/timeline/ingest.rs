//! Moving what has been recorded, and the records of edits, into the store.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use lensfs_tree::Tree;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;

use super::effect::{Effect, Item};
use super::folder::Folder;
use super::record::{Batch, Part, Spool};
use super::state::{Content, FileState, Loss};
use super::step::{Limits, Step};
use super::store::{LARGEST_TEXT, Rank, Store};
use crate::edit::{History, Record, Version};
use crate::failure::Result;

const IMPORTED: &str = "imported_through";
/// Other processes get at the store between transactions of this many steps.
const STEPS_AT_ONCE: usize = 500;

pub struct Ingest<'a> {
    pub tree: &'a Tree,
    pub folder: &'a Folder,
    pub store: &'a Store,
    pub limits: &'a Limits,
    pub mounted_ns: i64,
}

/// What later steps of a batch tell of a file, by its inode number.
struct Sighting {
    /// As the next step found it.
    next: FileState,
    last_path: Option<PathBuf>,
}

impl Ingest<'_> {
    /// Newest step first, since the bytes that a step left are often those that the next one kept.
    /// It may be run again after a failure or a kill.
    pub fn batch(&self, batch: &Batch) -> Result<()> {
        let (mut sightings, parts) =
            (FxHashMap::default(), batch.parts.values().rev().collect::<Vec<_>>());
        let stored_from = self.store.number(&batch.spool.name)?;
        for parts in parts.chunks(STEPS_AT_ONCE) {
            self.store.transaction(|| {
                for part in
                    parts.iter().filter(|part| stored_from == 0 || part.step.id < stored_from)
                {
                    self.part(part, &batch.spool, &mut sightings)?;
                    self.store.set_number(&batch.spool.name, part.step.id)?;
                }
                Ok(())
            })?;
        }
        batch.spool.remove()?;
        self.store.forget_number(&batch.spool.name)
    }

    /// Adds the edits that are in the history and not yet in the timeline, of any version.
    pub fn edits(&self, history: History<'_>) -> Result<()> {
        let (mut ids, imported) = (history.ids()?, self.store.number(IMPORTED)?);
        ids.retain(|id| *id > imported);
        if ids.is_empty() {
            return Ok(());
        }
        self.store.transaction(|| {
            // `.@history` tells of a record that cannot be read.
            for record in ids.iter().rev().filter_map(|&id| history.record(id).ok()) {
                self.edit(&record)?;
            }
            self.store.set_number(IMPORTED, ids[0])
        })
    }

    fn part(
        &self,
        part: &Part,
        spool: &Spool,
        sightings: &mut FxHashMap<u64, Sighting>,
    ) -> Result<()> {
        let (id, mut items) = (part.step.id, Vec::new());
        for mut item in part.effect.items().cloned() {
            if let Some(old) = &mut item.before {
                old.content = self.unspool(old, spool, true, id)?;
            }
            let is_append =
                item.before.as_ref().is_some_and(|old| old.content == Content::Untouched);
            if let Some(new) = &mut item.after {
                new.content = match new.content {
                    Content::Unread => {
                        self.find_written(new, sightings.get(&new.inode), is_append, id)?
                    }
                    _ => self.unspool(new, spool, false, id)?,
                };
                if let (Some(old), Content::Hashed(hash), true) =
                    (&mut item.before, new.content, is_append)
                {
                    old.content = new.content;
                    self.store.renew(&hash, Rank::Text, id)?;
                }
            }
            items.push(item);
        }
        for item in &items {
            let Some(next) = item.before.clone() else { continue };
            match sightings.entry(next.inode) {
                Entry::Occupied(mut known) => known.get_mut().next = next,
                Entry::Vacant(new) => {
                    new.insert(Sighting { next, last_path: item.new_path().map(Into::into) });
                }
            }
        }
        let mut effect = Effect::new(self.store.items(id)?);
        effect.then(items, true);
        effect.join_replacements();
        if effect.items().next().is_none() && part.step.unkept.is_empty() {
            return self.store.remove_step(id);
        }
        self.store.put_step(&part.step, &effect)
    }

    fn unspool(
        &self,
        state: &FileState,
        spool: &Spool,
        was_destroyed: bool,
        id: u64,
    ) -> Result<Content> {
        let rank = |head: &[u8]| {
            if was_destroyed { Rank::of(state, head, self.mounted_ns) } else { Rank::Spare }
        };
        let lost =
            Ok(if was_destroyed { Content::Lost(Loss::Unreadable) } else { Content::Unread });
        match state.content {
            Content::Spooled { offset, length } => match spool.get(offset, length) {
                Ok(bytes) => self.store.put_bytes(&bytes, rank(&bytes), id),
                Err(_) => lost,
            },
            Content::SpooledFile(number) => {
                // A file that was only linked to must not have been written to since.
                let is_intact =
                    |now: FileState| now.inode != state.inode || now.has_stamp_of(state);
                let path = spool.file_path(number);
                match File::open(&path).and_then(|file| Ok(rustix::fs::fstat(file)?)) {
                    Ok(stat) if is_intact(FileState::new(&path, &stat)) => {
                        self.store.put_file(&path, rank, id)
                    }
                    _ => lost,
                }
            }
            content => Ok(content),
        }
    }

    /// The bytes that a step left: from the next step that kept them, or from the file itself.
    fn find_written(
        &self,
        state: &FileState,
        sighting: Option<&Sighting>,
        is_append: bool,
        id: u64,
    ) -> Result<Content> {
        if let Some(Sighting { next, .. }) = sighting
            && next.has_stamp_of(state)
            && matches!(next.content, Content::Hashed(_))
        {
            return Ok(next.content);
        }
        if state.size > if is_append { LARGEST_TEXT } else { self.limits.file_bytes } {
            return Ok(Content::Unread);
        }
        let path = sighting.and_then(|sighting| sighting.last_path.as_ref()).unwrap_or(&state.path);
        let read = || {
            let file = File::from(self.tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK).ok()?);
            let is_current = || {
                rustix::fs::fstat(&file)
                    .is_ok_and(|now| FileState::new(path, &now).has_stamp_of(state))
            };
            let (mut head, mut hasher) = (Vec::new(), blake3::Hasher::new());
            is_current().then(|| (&file).take(LARGEST_TEXT).read_to_end(&mut head))?.ok()?;
            let hash = hasher.update(&head).update_reader(&file).ok()?.finalize();
            is_current().then_some((head, hash))
        };
        match read() {
            Some((bytes, _)) if bytes.len() as u64 == state.size && self.has_room(&bytes) => {
                self.store.put_bytes(&bytes, Rank::Spare, id)
            }
            Some((_, hash)) if !is_append => Ok(Content::Hashed(hash.into())),
            _ => Ok(Content::Unread),
        }
    }

    fn edit(&self, Record { header, changes }: &Record) -> Result<()> {
        let state = |version: &Version, is_before: bool| {
            let (bytes, metadata) = (version.bytes(), &version.metadata);
            let mut state = FileState {
                path: version.path.clone(),
                mode: metadata.mode,
                owner: metadata.owner,
                size: bytes.len() as u64,
                has_other_names: metadata.has_other_names,
                xattrs: metadata.xattrs.clone(),
                ..FileState::default()
            };
            if let Some((modified_ns, changed_ns)) = metadata.times_ns.filter(|_| is_before) {
                (state.inode, state.modified_ns, state.changed_ns) =
                    (metadata.inode, modified_ns, changed_ns);
            }
            let rank =
                if is_before { Rank::of(&state, bytes, self.mounted_ns) } else { Rank::Spare };
            state.content = match self.has_room(bytes) {
                true => self.store.put_bytes(bytes, rank, header.id)?,
                false => Content::Hashed(blake3::hash(bytes).into()),
            };
            Ok::<_, crate::failure::Failure>(state)
        };
        let mut items = Vec::new();
        for change in changes {
            let before = change.before.as_ref().map(|old| state(old, true)).transpose()?;
            items.push(Item::new(
                before,
                change.after.as_ref().map(|new| state(new, false)).transpose()?,
            ));
        }
        items.extend(
            header.made_dirs.iter().map(|dir| Item::new(None, Some(FileState::directory(&dir.0)))),
        );
        let cleared = header
            .cleared_dirs
            .iter()
            .map(|(dir, mode)| FileState { mode: *mode, ..FileState::directory(&dir.0) });
        items.extend(cleared.map(|dir| Item::new(Some(dir), None)));
        let time_ns = header.time_ns.unwrap_or(header.time as i64 * 1_000_000_000);
        let step = Step {
            id: header.id,
            started_ns: time_ns,
            ended_ns: time_ns,
            caller: header.caller.clone(),
            undoes: header.undoes.map(|id| (id, id)),
            ..Step::default()
        };
        let mut effect = Effect::new(items);
        effect.join_replacements();
        self.store.put_step(&step, &effect)
    }

    fn has_room(&self, bytes: &[u8]) -> bool {
        bytes.len() as u64 <= self.limits.file_bytes
            && self.folder.require_room(bytes.len() as u64, self.limits).is_ok()
    }
}
