//! Clearing up after a commit, and taking back a transaction that failed or was killed. Each step
//! looks before it acts, so recovery may itself be killed and run again.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use crate::StepId;
use lensfs_text::scan::{counted, show_path};
use rustix::fs::{CWD, OFlags, renameat};
use rustix::io::Errno;

use super::files::{set_attributes, stays_open};
use super::journal::{Journal, Move, Outgoing, PlannedMove};
use super::{Site, apply, in_place, slots};
use crate::body::BodyReader;
use crate::error::{At, Result};
use crate::file::{FileStat, despite_mode, is_absence};
use crate::record::{Event, Step};
use crate::store::{JOURNAL_NAME, Rank, Store};

/// A transaction of more moves than this puts its old files in the store's trash.
const MOST_FREED: usize = 64;

/// True too while another process is committing.
pub fn is_due(store: &Store) -> bool {
    store.path(JOURNAL_NAME).exists()
}

/// Gives what the user should be told. The caller holds the source's lock.
pub fn recover(site: Site<'_>) -> Result<Vec<String>> {
    let Some(journal) = Journal::read(site.store)? else { return Ok(Vec::new()) };
    let step = &journal.intent.step;
    let mut landed = journal.landed;
    for entries in site.store.read(journal.intent.position..site.store.end()?)? {
        landed = landed.or(entries?.iter().find_map(|entry| match &entry.record.event {
            Event::Step(found)
                if found.transaction == step.transaction && !found.is_interrupted =>
            {
                Some(found.id)
            }
            _ => None,
        }));
    }
    if let Some(id) = landed {
        return finish(site, journal, id);
    }
    let is_of_directory = |planned: &&PlannedMove| match &planned.what {
        Move::Leave { old: Outgoing { file, .. }, .. } | Move::Arrive { file, .. } => {
            file.kind().is_dir()
        }
        _ => false,
    };
    let paths: BTreeSet<_> =
        journal.moves.iter().filter(|it| !is_of_directory(it)).map(|it| &it.path).collect();
    let what = if step.undoes.is_some() { "undo" } else { "edit" };
    let size = if paths.is_empty() {
        String::new()
    } else {
        format!(" of {}", counted(paths.len(), "file"))
    };
    let (note, made) =
        (format!("recovered: an interrupted {what}{size} was rolled back"), journal.moves.len());
    Ok([vec![note], roll_back(site, journal, made)?].concat())
}

/// Disposes of what has come out. Gives a note for each file that stays in the tree instead,
/// because it holds bytes that are nowhere else or may yet be given some.
pub fn finish(site: Site<'_>, journal: Journal, id: StepId) -> Result<Vec<String>> {
    // Freeing many files is slow, so that is left for a pause.
    let trash = (journal.moves.len() > MOST_FREED).then(|| site.store.trash().ok()).flatten();
    let mut notes = Vec::new();
    for (index, PlannedMove { path, what, records }) in journal.moves.iter().enumerate() {
        if let Move::Swap { slot, old, .. } | Move::Leave { slot, old, is_removed: true } = what
            && let Some(reason) = dispose(site, &journal, (slot, old), trash.as_ref()).at(path)?
        {
            let refuge = rename_to_recovered(site, slot, (id, index))?;
            // Without this, it only looks like a change from outside.
            let _ = log_recovered(site, &refuge, id);
            let reason = reason.replace("{}", &show_path(path));
            notes.push(format!(
                "kept: another program {reason}; its version is now {}",
                show_path(&refuge)
            ));
        }
        // A held file that has come back is the workspace's again.
        if let Some(Event::Link { file, .. }) = records.last().map(|record| &record.event) {
            site.store.release(file.id);
        }
    }
    clear_slots(site, &journal, false)?;
    Journal::remove(site.store).map(|()| notes)
}

/// As a step of nobody's, which the edit's undo leaves alone and `since` takes back.
fn log_recovered(site: Site<'_>, path: &Path, edit: StepId) -> Result<()> {
    let mut log = site.store.lock_log()?;
    let (id, file) = (log.next_step(), site.stat(path)?.ok_or(Errno::NOENT)?);
    let command = Some(format!("(kept for another program by edit {edit})"));
    let step = Step {
        id,
        started_ns: crate::file::now_ns(),
        caller: "lensfs".into(),
        command,
        ..Step::default()
    };
    let seen =
        Event::Observe { path: Some(path.into()), file, content: crate::record::Content::Unneeded };
    let events =
        [Event::Step(step.into()), Event::Create { path: path.into(), mode: file.mode }, seen];
    log.append(&events.map(|event| crate::record::Record::new(id, event)))
}

/// Gives why it must stay, if it must, with `{}` for its name.
fn dispose(
    site: Site<'_>,
    journal: &Journal,
    (slot, old): (&Path, &Outgoing),
    trash: Option<&File>,
) -> Result<Option<&'static str>> {
    const WROTE: Option<&str> = Some("wrote to {} during the edit");
    let Some(now) = site.stat(slot)? else { return Ok(None) };
    let is_last_name = now.kind().is_file() && now.links == 1;
    let file = is_last_name.then(|| site.open(slot).ok()).flatten();
    let is_open = file.as_ref().is_some_and(stays_open);
    // A program may have written to it and closed it during that wait.
    let now = file.as_ref().map_or(Ok(now), FileStat::of)?;
    if is_open && old.hold.is_none() && journal.intent.step.undoes.is_none() {
        return Ok(Some("has {} open for writing"));
    }
    // A write in the same tick as the last one leaves the time as it was.
    let is_recent = !old.file.stamp().was_settled_at(
        std::time::UNIX_EPOCH
            + std::time::Duration::from_nanos(journal.intent.step.transaction.unwrap_or(0)),
    );
    let is_unchanged = match &file {
        Some(file) if is_recent || !now.has_bytes_of(&old.file) => old.is(file)?,
        _ => old.is_like(&now) || (now.id == old.file.id && now.links > 1),
    };
    if !is_unchanged {
        return Ok(WROTE);
    }
    if let Some(rank) = old.hold.and_then(Rank::numbered).or(is_open.then_some(Rank::Medium)) {
        let (dir, name) = site.tree.parent(slot)?;
        match renameat(dir, name, CWD, site.store.held_path(now.id, rank)) {
            // With no room for its name, or no store any more, it goes as the user has asked.
            Ok(()) | Err(Errno::NOSPC | Errno::DQUOT | Errno::XDEV | Errno::NOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    if let Some(trash) = trash.filter(|_| is_last_name)
        && site.tree.parent(slot).and_then(|(dir, name)| renameat(dir, name, trash, name)).is_ok()
    {
        return Ok(None);
    }
    match site.unlink(slot, now.kind().is_dir()) {
        Err(Errno::NOTEMPTY) => Ok(WROTE),
        outcome => Ok(outcome.map(|()| None)?),
    }
}

/// Takes back the first `made` moves, as far as they were made. Gives a note for each file that
/// has changed since, and is therefore left alone.
pub fn roll_back(site: Site<'_>, mut journal: Journal, made: usize) -> Result<Vec<String>> {
    let (mut spared, mut notes) = (BTreeSet::new(), Vec::new());
    let mut log = site.store.lock_log()?;
    let id = log.next_step();
    for index in (0..made).rev() {
        if journal.is_placing && !journal.moves[index].what.is_placing() {
            site.sync_dirs(journal.moves[index..].iter().filter_map(|it| it.path.parent()))?;
            journal.set_placing(false)?;
        }
        let planned = &journal.moves[index];
        if planned.what.is_placing() == journal.is_placing
            && !take_back(site, planned).at(&planned.path)?
        {
            spared.insert(index);
            let name = show_path(&planned.path);
            notes.push(match &planned.what {
                Move::Leave { slot, .. } => {
                    let refuge = show_path(&rename_to_recovered(site, slot, (id, index))?);
                    format!("spared: {name} has been taken since; the old file is now {refuge}")
                }
                _ => format!(
                    "spared: {name} has changed since and is left as it is; see .@diff,id={id}"
                ),
            });
        }
    }
    // Their old bytes must not be lost, and an undo can still take the change out of them.
    let stays = |planned: &&PlannedMove| {
        !matches!(planned.what, Move::Leave { .. } | Move::Arrive { is_staged: false, .. })
    };
    if spared.iter().any(|index| stays(&&journal.moves[*index])) {
        let step =
            Step { is_interrupted: true, takes_back: Vec::new(), ..journal.intent.step.clone() };
        apply::append(
            &mut log,
            &step,
            spared.iter().map(|index| &journal.moves[*index]).filter(stays),
        )?;
        log.files()?.iter().try_for_each(|file| file.sync_data())?;
    }
    drop(log);
    for (index, PlannedMove { path, what, .. }) in journal.moves.iter().enumerate() {
        let (slot, expected) = match what {
            Move::Swap { slot, old, .. } if spared.contains(&index) || site.holds(slot, old)? => {
                (slot, *old)
            }
            Move::Swap { slot, new: file, .. } | Move::Arrive { slot, file, is_staged: true } => {
                (slot, Outgoing { file: *file, hash: None, hold: None })
            }
            _ => continue,
        };
        if let Some(reason) = dispose(site, &journal, (slot, &expected), None).at(path)? {
            let (refuge, reason) = (
                rename_to_recovered(site, slot, (id, index))?,
                reason.replace("{}", &show_path(path)),
            );
            notes.push(format!(
                "kept: another program {reason}; its version is now {}",
                show_path(&refuge)
            ));
        }
    }
    if made > 0 && !journal.is_one_move() {
        site.sync_dirs(journal.moves[..made].iter().filter_map(|it| it.path.parent()))?;
    }
    clear_slots(site, &journal, journal.moves.is_empty())?;
    Journal::remove(site.store).map(|()| notes)
}

/// False if somebody has changed the file since.
fn take_back(site: Site<'_>, PlannedMove { path, what, .. }: &PlannedMove) -> Result<bool> {
    let now = site.stat(path)?;
    let is_at_path = |file: &FileStat| now.is_some_and(|now| now.id.inode == file.id.inode);
    let is_unwritten = |file: &FileStat| now.is_some_and(|now| now.has_bytes_of(file));
    match what {
        Move::Swap { slot, new, .. } => match site.stat(slot)? {
            Some(out) if out.id.inode == new.id.inode => Ok(true),
            None => Ok(!is_at_path(new)),
            Some(_) if is_at_path(new) && is_unwritten(new) => {
                site.exchange(slot, path).map(|()| true)
            }
            Some(_) => Ok(false),
        },
        Move::Leave { slot, .. } if site.stat(slot)?.is_none() => Ok(true),
        Move::Leave { slot, .. } => match site.rename(slot, path) {
            Err(errno) if errno == Errno::EXIST || is_absence(errno) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        },
        Move::Arrive { slot, .. } if site.stat(slot)?.is_some() => Ok(true),
        Move::Arrive { slot, file, is_staged } => {
            let is_as_staged = || match file.kind().is_dir() {
                true => crate::list(site.tree, path).is_ok_and(|names| names.is_empty()),
                // Another name of a file that stays holds no bytes of its own.
                false => {
                    is_unwritten(file) || now.is_some_and(|now| now.links > 1 && file.links > 1)
                }
            };
            match is_at_path(file) && (!is_staged || is_as_staged()) {
                true => Ok(site.rename(path, slot).map(|()| true)?),
                false => Ok(now.is_none() && *is_staged),
            }
        }
        Move::Patch { old, .. } if !is_at_path(&old.file) => Ok(false),
        Move::Patch { old, size, blocks, .. } => {
            let (file, reader) =
                (site.open_for_writing(path)?, &mut BodyReader::new(site.tree, site.store));
            let length = file.metadata()?.len();
            if length >= old.file.size
                && in_place::is_unwritten(&file, blocks)
                && (length == old.file.size || *size <= old.file.size)
            {
                return Ok(true);
            }
            let is_ours =
                in_place::is_partly_written(reader, &file, [old.file.size, *size], blocks)?;
            if is_ours {
                in_place::overwrite(
                    reader,
                    &file,
                    [length, old.file.size],
                    blocks.iter().map(|it| (it.offset, it.old)),
                )?;
                file.sync_all()?;
            }
            Ok(is_ours)
        }
        Move::SetAttributes { old, new, .. } => {
            if old != new && now.is_some_and(|now| [new.mode, old.mode].contains(&now.mode)) {
                set_attributes(site.tree.open(path, OFlags::PATH)?.as_fd(), old)?;
            }
            Ok(true)
        }
    }
}

/// Removes the directories that were made for slots. With `sweeps`, what was being staged too.
fn clear_slots(site: Site<'_>, journal: &Journal, sweeps: bool) -> Result<()> {
    let prefix = slots::prefix(journal.intent.step.transaction.unwrap_or(0));
    for host in &journal.intent.dirs {
        let own = host.join(&prefix);
        for dir in [&own, &host.0].into_iter().filter(|_| sweeps) {
            let Ok(handle) = site.tree.open(dir, OFlags::RDONLY | OFlags::DIRECTORY) else {
                continue;
            };
            for entry in lensfs_tree::read_dir(handle.as_fd())? {
                if entry.name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
                    site.unlink(&dir.join(entry.name), entry.kind.is_dir()).at(dir)?;
                }
            }
        }
        if let Ok(host) = site.tree.directory(host) {
            despite_mode(host.as_fd(), || site.unlink(&own, true)).at(&own)?;
        }
    }
    Ok(())
}

/// Gives a file in a slot a name that the user will see, and gives that name.
pub fn rename_to_recovered(
    site: Site<'_>,
    slot: &Path,
    (id, index): (StepId, usize),
) -> Result<PathBuf> {
    let dir = slot.ancestors().find(|dir| !crate::is_staged(dir)).unwrap_or(Path::new(""));
    let first = dir.join(format!("lensfs-recovered-{id}-{index}"));
    let mut refuge = first.clone();
    // A refused edit leaves its id to the next one.
    for nth in 2.. {
        match site.rename(slot, &refuge) {
            Err(Errno::EXIST) => refuge = first.with_extension(nth.to_string()),
            outcome => return outcome.map(|()| refuge).at(slot),
        }
    }
    Err(Errno::EXIST.into())
}
