//! Making the moves, with other programs at work, and committing them to the log.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use crate::StepId;
use lensfs_tree::{Lease, Openers};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::files::{once_closed, set_attributes};
use super::journal::{Block, Journal, Move, Outgoing, PlannedMove};
use super::{Site, in_place};
use crate::body::BodyReader;
use crate::error::{At, Error, Result};
use crate::file::{FileStat, is_absence, now_ns};
use crate::record::{Event, Record, Step};
use crate::store::Log;

/// Files that are swapped as one. Each takes two descriptors.
const BATCH: usize = 32;

struct Swap<'a> {
    path: &'a Path,
    slot: &'a Path,
    old: &'a Outgoing,
    new: &'a FileStat,
    /// The old file and the staged one, if they are regular files.
    open: [Option<File>; 2],
}

/// Gives the step's id. `made` counts the moves that may have been made.
pub fn apply(site: Site<'_>, journal: &mut Journal, made: &mut usize) -> Result<StepId> {
    let (mut log, is_quiet) = lock_when_quiet(site, &journal.moves)?;
    // A writer that has come since then will soon be done. A merge, which is a command, does not go
    // on beside any writer.
    let beside_writer = match journal.intent.step.command {
        _ if is_quiet && journal.moves.len() <= BATCH => Err(Error::Raced),
        Some(_) => Err(Error::HasWriter),
        None => Ok(()),
    };
    // Files that have been written in place, as they are now.
    let mut changed = BTreeMap::new();
    while let Some(next) = journal.moves.get(*made) {
        let swaps = swaps(site, &journal.moves[*made..]);
        if !swaps.is_empty() {
            swap(site, &swaps, &beside_writer, made)?;
            continue;
        }
        if next.what.is_placing() && !journal.is_placing {
            sync(site, journal, ..*made)?;
            journal.set_placing(true)?;
        }
        let planned = &mut journal.moves[*made];
        let path = planned.path.clone();
        make(site, planned, &beside_writer, &mut changed, made).at(&path)?;
    }
    sync(site, journal, ..*made)?;
    let id =
        append(&mut log, &journal.intent.step, journal.moves.iter()).at(&site.store.shown())?;
    let files = log.files();
    drop(log);
    // It has landed now, whatever else fails.
    if !journal.is_one_move() {
        files.iter().flatten().for_each(|file| drop(file.sync_data()));
    }
    let _ = journal.set_landed(id);
    Ok(id)
}

/// Logs moves as a new step.
pub fn append<'m>(
    log: &mut Log<'_>,
    step: &Step,
    moves: impl Iterator<Item = &'m PlannedMove>,
) -> Result<StepId> {
    let id = log.next_step();
    let label =
        Record::new(id, Event::Step(Step { id, started_ns: now_ns(), ..step.clone() }.into()));
    let records =
        moves.flat_map(|planned| &planned.records).map(|it| Record { step: id, ..it.clone() });
    log.append(&[label].into_iter().chain(records).collect::<Vec<_>>()).map(|()| id)
}

/// A writer through another mount needs the log to finish, so it is waited for without the lock.
/// Also says whether the first files have no writer left.
fn lock_when_quiet<'a>(site: Site<'a>, moves: &[PlannedMove]) -> Result<(Log<'a>, bool)> {
    let is_rewritten = |planned: &&PlannedMove| match planned.what {
        Move::Swap { old, .. }
        | Move::Patch { old, is_gated: false, .. }
        | Move::Leave { old, is_removed: true, .. } => old.file.kind().is_file(),
        _ => false,
    };
    let files: Vec<File> = moves
        .iter()
        .filter(is_rewritten)
        .take(BATCH)
        .filter_map(|it| site.open(&it.path).ok())
        .collect();
    let is_busy = |file: &File| lensfs_tree::is_open(file, Openers::Writers) == Some(true);
    let quiet = once_closed(|| match site.store.lock_log() {
        Ok(_) if files.iter().any(is_busy) => Err(Errno::AGAIN),
        log => Ok(log),
    });
    let is_quiet = quiet.is_ok();
    Ok((quiet.unwrap_or_else(|_| site.store.lock_log())?, is_quiet))
}

/// What the moves so far have done is on disk before the journal or the log says so.
fn sync(site: Site<'_>, journal: &Journal, made: std::ops::RangeTo<usize>) -> Result<()> {
    let moves = journal.moves[made].iter().filter(|_| !journal.is_one_move());
    let moves = moves.filter(|it| it.what.is_placing() == journal.is_placing);
    site.sync_dirs(
        moves.flat_map(|it| [it.path.parent(), it.what.slot().and_then(Path::parent)]).flatten(),
    )
}

fn make(
    site: Site<'_>,
    planned: &mut PlannedMove,
    beside_writer: &Result<()>,
    changed: &mut BTreeMap<u64, FileStat>,
    made: &mut usize,
) -> Result<()> {
    let PlannedMove { path, what, records } = planned;
    let raced = |errno| {
        if is_absence(errno) || errno == Errno::EXIST { Error::Raced } else { errno.into() }
    };
    let (mut before, mut after) = (None, None);
    match what {
        Move::Swap { .. } => {}
        Move::Leave { slot, old, is_removed } => {
            let is_guarded = *is_removed && old.file.kind().is_file() && beside_writer.is_err();
            let file = is_guarded.then(|| site.open(path).ok()).flatten();
            let lease = file.as_ref().map(|file| Lease::take(file.as_fd(), Openers::Writers));
            if matches!(lease, Some(Err(Errno::AGAIN))) {
                beside_writer.clone()?;
            }
            site.rename(path, slot).map_err(raced)?;
            *made += 1;
            before = changed.get(&old.file.id.inode).copied();
            let old = before.map_or(*old, |file| Outgoing { file, hash: None, ..*old });
            let is_left_empty = || crate::list(site.tree, slot).map(|names| names.is_empty());
            if !site.holds(slot, &old)?
                || lease.is_some_and(|lease| lease.is_ok_and(|it| it.is_wanted()))
                || (*is_removed && old.file.kind().is_dir() && !is_left_empty()?)
            {
                return Err(Error::Raced);
            }
        }
        Move::Arrive { slot, file, .. } => {
            site.rename(slot, path).map_err(raced)?;
            *made += 1;
            before = changed.get(&file.id.inode).copied();
        }
        Move::Patch { old, size, blocks, is_gated } => {
            after = Some(patch(site, path, (old, *size), blocks, *is_gated, made)?)
        }
        Move::SetAttributes { old, new, .. } => {
            let file = site.tree.open(path, OFlags::PATH).map_err(raced)?;
            before = Some(FileStat::of(&file)?);
            *made += 1;
            if old != new {
                set_attributes(file.as_fd(), new)?;
            }
            after = Some(FileStat::of(&file)?);
        }
    }
    changed.extend(after.map(|file| (file.id.inode, file)));
    for record in records {
        match &mut record.event {
            Event::Observe { file, .. } => *file = after.unwrap_or(*file),
            Event::Remove { file, .. }
            | Event::Move { file, .. }
            | Event::Link { file, .. }
            | Event::SetAttributes { file, .. } => *file = before.unwrap_or(*file),
            _ => {}
        }
    }
    Ok(())
}

fn patch(
    site: Site<'_>,
    path: &Path,
    (old, size): (&Outgoing, u64),
    blocks: &[Block],
    is_gated: bool,
    made: &mut usize,
) -> Result<FileStat> {
    let file = site.open_for_writing(path)?;
    let lease =
        (!is_gated).then(|| once_closed(|| Lease::take(file.as_fd(), Openers::Anyone)).ok());
    if !old.is(&file)? || !in_place::is_unwritten(&file, blocks) {
        return Err(Error::Raced);
    }
    *made += 1;
    let copies = blocks.iter().map(|block| (block.offset, block.new));
    in_place::overwrite(
        &mut BodyReader::new(site.tree, site.store),
        &file,
        [old.file.size, size],
        copies,
    )?;
    // What a program outside has appended meanwhile is no part of this step.
    let after = FileStat { size, ..FileStat::of(&file)? };
    drop(lease);
    file.sync_all()?;
    Ok(after)
}

/// The batch of swaps that these moves begin with.
fn swaps<'m>(site: Site<'_>, moves: &'m [PlannedMove]) -> Vec<Swap<'m>> {
    let swap = |PlannedMove { path, what, .. }: &'m PlannedMove| {
        let Move::Swap { slot, old, new } = what else { return None };
        let open =
            |path, file: &FileStat| file.kind().is_file().then(|| site.open(path).ok()).flatten();
        Some(Swap { path, slot, old, new, open: [open(path, &old.file), open(slot, new)] })
    };
    moves.iter().take(BATCH).map_while(swap).collect()
}

/// Leases keep writers out of both files of each pair, so that swapping back loses nothing. A file
/// that is open for writing gets none. If `beside_writer` allows that, it is kept once it is out.
fn swap(
    site: Site<'_>,
    swaps: &[Swap<'_>],
    beside_writer: &Result<()>,
    made: &mut usize,
) -> Result<()> {
    let mut leases: Vec<[Option<Lease<'_>>; 2]> = Vec::new();
    for Swap { path, open, .. } in swaps {
        let [old, new] =
            open.each_ref().map(|it| Some(Lease::take(it.as_ref()?.as_fd(), Openers::Writers)));
        if matches!(old, Some(Err(Errno::AGAIN))) {
            beside_writer.clone().at(path)?;
        }
        leases.push([old, new].map(|lease| lease?.ok()));
    }
    for Swap { path, old, open: [file, _], .. } in swaps {
        let is_as_planned = |file: &File| -> Result<bool> {
            Ok(old.has_attributes(&FileStat::of(file)?) && old.is(file)?)
        };
        if !file.as_ref().map_or(Ok(true), is_as_planned).at(path)? {
            return Err(Error::Raced.at(path));
        }
    }
    let first = *made;
    let mut outcome = swaps.iter().zip(&leases).try_for_each(|(swap, [lease, _])| {
        match site.exchange(swap.slot, swap.path) {
            Err(Error::Os(errno)) if is_absence(errno) => Err(Error::Raced),
            outcome => outcome,
        }
        .at(swap.path)?;
        *made += 1;
        // Checking what was swapped out leaves no moment in which another's save is lost.
        let is_old = match site.stat(swap.slot)? {
            Some(out) if lease.is_some() => out.id.inode == swap.old.file.id.inode,
            _ => site.holds(swap.slot, swap.old)?,
        };
        if is_old { Ok(()) } else { Err(Error::Raced.at(swap.path)) }
    });
    // An open that began before the swap would go on to write to the old file.
    if let Some((swap, _)) =
        swaps.iter().zip(&leases).find(|(_, [old, _])| old.as_ref().is_some_and(Lease::is_wanted))
    {
        outcome = outcome.and(Err(Error::Raced.at(swap.path)));
    }
    while outcome.is_err() && *made > first {
        let Swap { path, slot, new, .. } = swaps[*made - 1 - first];
        site.exchange(slot, path).at(path)?;
        // A save by rename has replaced the new file since, and that is the latest.
        if site.stat(slot)?.is_some_and(|out| out.id.inode != new.id.inode) {
            site.exchange(slot, path).at(path)?;
        }
        *made -= 1;
    }
    outcome
}
