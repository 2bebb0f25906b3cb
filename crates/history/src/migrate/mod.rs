//! Bringing a history of version 1 into the log. No other module knows its formats.
//!
//! Interrupted edits and undos are first settled as version 1 would have. Then all its steps go into
//! the log as one frame, and only after that are its files removed. So a kill at any point leaves
//! one whole version.

mod edits;
mod events;
mod journals;
mod timeline;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::StepId;
use lensfs_text::scan::show_path;
use lensfs_tree::{Openers, is_open};

use crate::History;
use crate::error::{At, Error, Result};
use crate::record::{Event, Mark, Position, Record};
use crate::store::{LOG_NAME, Store};
use crate::transaction::Site;

const TIMELINE: &str = "timeline";
/// It holds the position at which the frame is being appended.
const MARKER: &str = "migrating";

/// All that one directory of version 1 says.
#[derive(Default)]
struct Old {
    steps: BTreeMap<StepId, events::OldStep>,
    /// Each with the id of the step that came next.
    marks: Vec<(StepId, Mark)>,
    last_id: StepId,
    /// Files that could not be read, which are kept under other names.
    damaged: Vec<PathBuf>,
}

/// Version 1 named a workspace's directory by its path.
pub fn legacy_name(source: &Path) -> PathBuf {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(source.as_os_str().as_bytes())).into()
}

pub fn is_due(history: &History) -> bool {
    dirs(history).iter().any(|dir| !old_files(dir).is_empty())
}

/// The caller holds the source's lock.
pub fn run(history: &History) -> Result<()> {
    history.store.require_usable()?;
    for (nth, dir) in dirs(history).iter().enumerate().filter(|(_, it)| !old_files(it).is_empty()) {
        let is_legacy = nth == 0;
        require_closed(dir, is_legacy)?;
        if !has_landed(&history.store, dir)? {
            history.at_site(|site| migrate(site, dir))?;
        }
        let remove = |path: &PathBuf| match path.is_dir() {
            true => std::fs::remove_dir_all(path),
            false => std::fs::remove_file(path),
        };
        old_files(dir).iter().filter(|it| !it.ends_with(MARKER)).try_for_each(remove)?;
        File::open(dir)?.sync_all()?;
        remove(&dir.join(MARKER))?;
        if is_legacy {
            // These may be dropped at any time. The directory stays if it holds something damaged.
            let _ = [LOG_NAME, "receipts"].map(|name| remove(&dir.join(name)));
            let _ = std::fs::remove_dir(dir);
            let cache = history.store.storage().cache.iter();
            let caches = cache.map(|it| it.shown.with_file_name(legacy_name(history.tree.path())));
            caches.for_each(|cache| drop(remove(&cache)));
        }
    }
    Ok(())
}

/// Where version 1 kept it, and the workspace's own directory, into which it may have been copied.
fn dirs(history: &History) -> Vec<PathBuf> {
    let own = history.store.storage().state.iter();
    let both = |own: &crate::PrivateDir| {
        [own.shown.with_file_name(legacy_name(history.tree.path())), own.shown.clone()]
    };
    own.flat_map(both).collect()
}

fn old_files(dir: &Path) -> Vec<PathBuf> {
    let is_old = |name: &str| {
        [TIMELINE, MARKER].contains(&name)
            || journals::EDIT_PHASES.contains(&name)
            || edits::id_of(name).is_some()
    };
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|it| it.file_name().to_str().is_some_and(is_old)).map(|it| it.path()).collect()
}

/// A process of version 1 keeps its log and its counters open, and its spool locked.
fn require_closed(dir: &Path, is_legacy: bool) -> Result<()> {
    let held = [dir.join(TIMELINE).join("counters")].into_iter();
    let mut held = held.chain(is_legacy.then(|| dir.join(LOG_NAME))).flat_map(File::open);
    let mut spools = timeline::spools(&dir.join(TIMELINE)).into_iter().flat_map(File::open);
    match held.any(|file| is_open(file, Openers::Anyone) == Some(true))
        || spools.any(|spool| spool.try_lock().is_err())
    {
        true => Err(Error::OlderProcess),
        false => Ok(()),
    }
}

/// Whether an earlier try was killed after its frame had been appended.
fn has_landed(store: &Store, dir: &Path) -> Result<bool> {
    let marker = std::fs::read_to_string(dir.join(MARKER)).unwrap_or_default();
    let Ok(position) = marker.parse() else { return Ok(false) };
    let mut is_found = false;
    for entries in store.read(Position(position)..store.end()?)? {
        is_found |= entries?.iter().any(|entry| matches!(entry.record.event, Event::Migrated));
    }
    Ok(is_found)
}

fn migrate(site: Site<'_>, dir: &Path) -> Result<()> {
    let store = site.store;
    let is_first = store.lock_log()?.next_step() == StepId(1);
    // With no step in the log, all kept bytes are from a try that failed.
    let clear = || {
        if is_first {
            store.drop_all_kept()
        }
    };
    clear();
    journals::settle(site, dir)?.into_iter().for_each(|note| store.notify(note));
    let records = read(site, dir).inspect_err(|_| clear())?;
    let mut log = store.lock_log()?;
    let marker = dir.join(MARKER);
    std::fs::write(&marker, log.prepare()?.0.to_string()).at(&marker)?;
    [&*marker, dir].iter().try_for_each(|path| File::open(path)?.sync_all())?;
    // An older lensfs may have been used again after this one, and have counted from 1.
    let first = records.iter().map(|it| it.step).find(|step| *step != StepId::NONE);
    let shift = first.map_or(0, |first| log.next_step().0.saturating_sub(first.0));
    log.append(&records.into_iter().map(|it| shifted(it, shift)).collect::<Vec<_>>())?;
    Ok(log.files()?.iter().try_for_each(|file| file.sync_all())?)
}

/// Gives the records, whose bytes are then safe in the store.
fn read(site: Site<'_>, dir: &Path) -> Result<Vec<Record>> {
    let mut old = Old::default();
    edits::read_all(site, dir, &mut old)?;
    timeline::read(site, &dir.join(TIMELINE), &mut old)?;
    site.store.sync()?;
    for path in &old.damaged {
        let name = format!("damaged-{}", path.file_name().unwrap_or_default().display());
        match std::fs::hard_link(path, dir.join(&name)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error).at(path),
            _ => site.store.notify(format!(
                "a part of the older history is damaged, and is set aside as {}",
                show_path(&dir.join(name))
            )),
        }
    }
    old.marks.sort_by_key(|(next, mark)| (*next, mark.time_ns));
    let (mut records, mut marks) = (Vec::new(), old.marks.into_iter().peekable());
    let mark = |(_, mark)| Record::new(StepId::NONE, Event::Mark(mark));
    // No id that version 1 has given out is used again.
    let is_spent = old.steps.keys().next_back().is_none_or(|last| *last < old.last_id);
    for (id, step) in old.steps {
        records.extend(std::iter::from_fn(|| marks.next_if(|(next, _)| *next <= id)).map(mark));
        records.extend(step.events().into_iter().map(|event| Record::new(id, event)));
    }
    records.extend(marks.map(mark));
    records.push(Record::new(if is_spent { old.last_id } else { StepId::NONE }, Event::Migrated));
    Ok(records)
}

fn shifted(mut record: Record, shift: u64) -> Record {
    record.step.0 += if record.step == StepId::NONE { 0 } else { shift };
    if let Event::Step(step) = &mut record.event {
        step.id.0 += shift;
        for range in step.undoes.iter_mut().chain(&mut step.takes_back) {
            *range = (StepId(range.0.0 + shift), StepId(range.1.0 + shift));
        }
    }
    record
}
