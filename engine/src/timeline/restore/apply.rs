//! Making a plan real: keeping what it displaces, staging what it brings, and moving both.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use lensfs_tree::{Openers, Tree, fd_path, is_open};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, Uid, XattrFlags};
use rustix::io::Errno;

use super::journal::{Journal, Move, OLD};
use super::plan::{Action, Bytes, Plan};
use crate::budget::Budget;
use crate::edit::{Exclusive, read_xattrs};
use crate::failure::{Failure, InFile, Result, fail};
use crate::limits::QUERY_TIME;
use crate::source::{Ignoring, Listing, STAGING_PREFIX, Scope};
use crate::timeline::Timeline;
use crate::timeline::effect::{Effect, Item};
use crate::timeline::past::{live_state, read_live};
use crate::timeline::state::{Content, FileState, Loss};
use crate::timeline::step::{Step, now_ns};
use crate::timeline::store::Rank;

/// Past this many files, one sync of the filesystem is quicker than one of each.
const SYNCED_ONE_BY_ONE: usize = 16;

/// An undo that is staged. If it is dropped unfinished, all of it is taken back.
pub struct Prepared<'a> {
    timeline: &'a Timeline,
    step: Step,
    items: Vec<Item>,
    journal: Journal,
    is_settled: bool,
}

/// The moves, in the phases that they are made in.
#[derive(Default)]
struct Moves {
    /// Modes that let the rest in, and files that change where they are.
    in_place: Vec<Move>,
    leaving: Vec<Move>,
    arriving: Vec<Move>,
    modes: Vec<Move>,
}

struct Stager<'a> {
    timeline: &'a Timeline,
    tree: &'a Tree,
    staging: &'a Path,
    is_few: bool,
    /// By a file's old inode number and content: where it is now, for its other names.
    linked: FxHashMap<(u64, u64, i64), PathBuf>,
    overwritten: FxHashSet<u64>,
    moves: Moves,
}

pub fn prepare<'a>(timeline: &'a Timeline, plan: &Plan, step: Step) -> Result<Prepared<'a>> {
    let tree = &*timeline.tree;

    let staging = stable_directory(tree, &plan.actions).join(format!(
        "{STAGING_PREFIX}{}-{}",
        step.id,
        std::process::id()
    ));
    let items = plan.actions.iter().map(|action| action.item.clone()).collect();
    let journal = Journal { id: step.id, staging: staging.clone(), moves: Vec::new() };
    journal.write(timeline, false)?;
    let mut prepared = Prepared { timeline, step, items, journal, is_settled: false };

    let (parent, name) = tree.parent(&staging)?;
    fs::mkdirat(parent, name, Mode::RWXU).in_file(staging.parent().unwrap_or(&staging))?;
    let is_few = plan.actions.len() <= SYNCED_ONE_BY_ONE;
    let linked = surviving_links(timeline, &plan.actions);
    let mut stager = Stager {
        timeline,
        tree,
        staging: &staging,
        is_few,
        linked,
        overwritten: FxHashSet::default(),
        moves: Moves::default(),
    };
    let effect = Effect::new(prepared.items.iter().cloned());
    for (index, action) in plan.actions.iter().enumerate() {
        stager.add(index, action, effect.is_relocated(&action.item)).in_file(action.item.path())?;
    }
    if !is_few {
        fs::syncfs(tree.root())?;
    }
    prepared.journal.moves = stager.moves.in_order();
    prepared.journal.write(timeline, !prepared.is_one_move())?;
    Ok(prepared)
}

impl Prepared<'_> {
    /// Nothing changes its paths through the mount while they are `held`.
    pub fn apply(&mut self, held: Exclusive<'_>) -> Result<()> {
        let gained_writer = |step: &&Move| match step {
            Move::Exchange { old, .. } => self
                .timeline
                .tree
                .lstat(&old.path)
                .is_ok_and(|now| held.has_writer((now.st_dev, now.st_ino))),
            _ => false,
        };
        if let Some(step) = self.journal.moves.iter().find(gained_writer) {
            return Err(Failure::new(
                Errno::STALE,
                "a program opened it for writing during the undo; try again",
            )
            .in_file(step.path()));
        }

        let outcome = self
            .journal
            .moves
            .iter()
            .try_for_each(|step| step.make(&self.timeline.tree).in_file(step.path()));
        outcome.and_then(|()| self.note_results()).map_err(|failure| self.fail(failure))
    }

    /// Gives a warning if the staging directory is left.
    pub fn finish(mut self) -> Result<Option<String>> {
        self.record().map_err(|failure| self.fail(failure))?;
        self.is_settled = true;
        let untidy = self.journal.finish(self.timeline).err();
        Ok(untidy.map(|failure| format!("untidy: the undo has landed, and the next command will clear up after it ({failure})")))
    }

    /// One rename of a synced file is all or nothing by itself.
    fn is_one_move(&self) -> bool {
        matches!(
            self.journal.moves[..],
            [] | [Move::Exchange { .. } | Move::Rename { .. } | Move::SetMode { .. }]
        )
    }

    fn note_results(&mut self) -> Result<()> {
        for after in self.items.iter_mut().filter_map(|item| item.after.as_mut()) {
            if let Some(now) = live_state(&self.timeline.tree, &after.path).ok().flatten() {
                *after = FileState {
                    content: after.content,
                    xattrs: std::mem::take(&mut after.xattrs),
                    ..now
                };
            }
        }
        Ok(())
    }

    fn record(&mut self) -> Result<()> {
        let (timeline, tree) = (self.timeline, &self.timeline.tree);
        let dirs: BTreeSet<&Path> =
            self.items.iter().flat_map(Item::paths).filter_map(Path::parent).collect();
        if dirs.len() > SYNCED_ONE_BY_ONE {
            fs::syncfs(tree.root())?;
        } else if !self.is_one_move() {
            // One that has been moved or removed needs no sync under that name.
            dirs.iter()
                .filter_map(|dir| tree.open(dir, OFlags::RDONLY | OFlags::DIRECTORY).ok())
                .try_for_each(fs::fsync)?;
        }
        self.step.ended_ns = now_ns();
        timeline.opened()?.folder.file(super::MARKER)?;
        timeline.with_store(|store| {
            store.transaction(|| {
                store.put_step(&self.step, &Effect::new(self.items.iter().cloned()))
            })
        })?;
        self.journal.mark_done(timeline, !self.is_one_move())
    }

    fn fail(&mut self, failure: Failure) -> Failure {
        self.is_settled = true;
        match self.journal.roll_back(self.timeline) {
            Ok(notes) if notes.is_empty() => failure,
            Ok(notes) => Failure::new(Errno::IO, format!("{failure}\n{}", notes.join("\n"))),
            Err(second) => Failure::new(
                Errno::IO,
                format!(
                    "{failure}; then rolling back failed ({second}). The next lensfs command tries again"
                ),
            ),
        }
    }
}

impl Drop for Prepared<'_> {
    fn drop(&mut self) {
        if !self.is_settled {
            // No move has been made. If this fails, the journal is left for the next command.
            let _ = self.journal.roll_back(self.timeline);
        }
    }
}

/// An undo can be undone, so what it displaces goes into the store first. With no `id`, this
/// only refuses as the real undo would.
pub fn keep_displaced(
    timeline: &Timeline,
    actions: &mut [Action],
    id: Option<u64>,
    force: bool,
) -> Result<()> {
    let folder = &timeline.opened()?.folder;
    timeline.with_store(|store| {
        let limits = timeline.limits(store)?;
        store.transaction(|| {
            for Action { item, bytes } in actions {
                match (&*bytes, &item.after, id) {
                    (Some(Bytes::Merged(merged)), _, Some(id)) => drop(store.put_bytes(merged, Rank::Spare, id)?),
                    (_, Some(FileState { content: Content::Hashed(hash), .. }), Some(id)) => drop(store.renew(hash, Rank::Spare, id)?),
                    _ => {}
                }
                let is_displaced = item.after.is_none() || bytes.is_some();
                let Some(now) = item.before.as_mut().filter(|now| is_displaced && now.has_bytes()) else { continue };
                let room = if now.size > limits.file_bytes { Err(Loss::TooLarge) } else { folder.require_room(now.size, &limits) };
                                if room.is_ok() && id.is_none() {
                    continue;
                }
                let (mut bytes, id) = (Vec::new(), id.unwrap_or(0));
                if room != Err(Loss::TooLarge) {
                    read_live(&timeline.tree, now, now.size)?.read_to_end(&mut bytes)?;
                }
                let (hash, rank) = (blake3::hash(&bytes).into(), Rank::of(now, &bytes, timeline.opened_ns));
                now.content = match room {
                    Ok(()) => store.put_bytes(&bytes, rank, id)?,
                    Err(Loss::DiskFull) if store.renew(&hash, rank, id)? => Content::Hashed(hash),
                    Err(loss) if force => Content::Lost(loss),
                    Err(loss) => {
                        let message = format!("its present bytes cannot be kept ({}), so this could not be undone; ,force goes on", loss.reason());
                        return Err(Failure::new(Errno::FBIG, message).in_file(&now.path));
                    }
                };
                if let Ok(file) = timeline.tree.open(&now.path, OFlags::RDONLY | OFlags::NONBLOCK) {
                    now.xattrs = read_xattrs(std::os::fd::AsFd::as_fd(&file)).unwrap_or_default();
                }
            }
            Ok(())
        })
    })
}

/// The innermost directory that holds all paths and that no action moves. It is then on their
/// filesystem, and theirs to write.
fn stable_directory(tree: &Tree, actions: &[Action]) -> PathBuf {
    let mut parents =
        actions.iter().flat_map(|action| action.item.paths()).filter_map(Path::parent);
    let first = parents.next().unwrap_or(Path::new(""));
    let common = parents.fold(first, |common, dir| {
        common.ancestors().find(|above| dir.starts_with(above)).unwrap_or(common)
    });
    common.ancestors().find(|dir| tree.directory(dir).is_ok()).unwrap_or(common).into()
}

/// Finds the other names of the hard-linked files that come back, if they are still as they were.
fn surviving_links(timeline: &Timeline, actions: &[Action]) -> FxHashMap<(u64, u64, i64), PathBuf> {
    let key = |state: &FileState| (state.inode, state.size, state.modified_ns);
    let returning = actions
        .iter()
        .filter(|action| action.item.before.is_none())
        .filter_map(|action| action.item.after.as_ref());
    let wanted: FxHashSet<_> = returning.filter(|old| old.has_other_names).map(key).collect();
    if wanted.is_empty() {
        return FxHashMap::default();
    }
    let rewritten: FxHashSet<u64> = actions
        .iter()
        .filter(|action| action.bytes.is_some())
        .filter_map(|action| Some(action.item.before.as_ref()?.inode))
        .collect();
    let scope = Scope { ignoring: Ignoring::Nothing, ..Scope::default() };
    let files = Listing::walked(&*timeline.tree, &scope, &Budget::of(QUERY_TIME)).files;
    let states = files.iter().filter_map(|path| live_state(&timeline.tree, path).ok().flatten());
    states
        .filter(|now| wanted.contains(&key(now)) && !rewritten.contains(&now.inode))
        .map(|now| (key(&now), now.path))
        .collect()
}

impl Stager<'_> {
    fn add(&mut self, index: usize, action: &Action, is_relocated: bool) -> Result<()> {
        let (staged, aside) =
            (self.staging.join(index.to_string()), self.staging.join(format!("{OLD}{index}")));
        let rename = |file: &FileState, to: &Path, is_disposable| Move::Rename {
            file: file.clone(),
            to: to.into(),
            is_disposable,
        };
        let (mut file, after) = match (&action.item.before, &action.item.after) {
            (Some(now), None) => {
                self.open_up(now);
                self.moves.leaving.push(rename(now, &aside, true));
                return Ok(());
            }
            (None, Some(after)) => {
                let new = self.stage(&staged, action, after)?;
                self.moves.arriving.push(rename(&new, &after.path, false));
                (new, after)
            }
            (Some(now), Some(after)) => {
                let file = self.rewrite(&staged, action, now, after)?;
                if is_relocated {
                    self.moves.leaving.push(rename(&file, &aside, false));
                    self.moves.arriving.push(rename(&file.at(&aside), &after.path, false));
                }
                (file, after)
            }
            (None, None) => return Ok(()),
        };
        if file.mode != after.mode && !after.kind().is_symlink() {
            file.mode =
                self.open_up(&file).filter(|_| action.item.before.is_some()).unwrap_or(file.mode);
            self.moves.modes.push(Move::SetMode { file: file.at(&after.path), mode: after.mode });
        }
        Ok(())
    }

    /// Lets the undo into a directory that its owner cannot write, and gives its mode meanwhile.
    fn open_up(&mut self, dir: &FileState) -> Option<u32> {
        let mode =
            Some(dir.mode | 0o700).filter(|mode| dir.kind().is_dir() && *mode != dir.mode)?;
        self.moves.in_place.insert(0, Move::SetMode { file: dir.clone(), mode });
        Some(mode)
    }

    /// Gives the file that is then at the current path.
    fn rewrite(
        &mut self,
        staged: &Path,
        action: &Action,
        now: &FileState,
        after: &FileState,
    ) -> Result<FileState> {
        if action.bytes.is_none() || !self.overwritten.insert(now.inode) {
            return Ok(now.clone());
        }
        let new =
            self.stage(staged, action, &FileState { has_other_names: false, ..after.clone() })?;
        // Its other names, and whoever has it open for writing, must go on sharing it.
        let has_writer = || {
            self.tree
                .open(&now.path, OFlags::RDONLY | OFlags::NONBLOCK)
                .is_ok_and(|file| is_open(file, Openers::Writers) == Some(true))
        };
        let is_shared = now.kind().is_file() && (now.has_other_names || has_writer());
        if !is_shared {
            self.moves.in_place.push(Move::Exchange { old: now.clone(), new: new.clone() });
            return Ok(new.at(&now.path));
        }
        let copy = self.write_file(
            &staged.with_added_extension("copy"),
            read_live(self.tree, now, now.size)?,
            None,
        )?;
        self.moves.in_place.push(Move::Overwrite { file: now.clone(), new, copy });
        Ok(now.clone())
    }

    /// Makes what `after` describes at `path`. A directory gets its mode once it is filled.
    fn stage(&mut self, path: &Path, action: &Action, after: &FileState) -> Result<FileState> {
        let ((dir, name), key) =
            (self.tree.parent(path)?, (after.inode, after.size, after.modified_ns));
        let twin = self
            .linked
            .get(&key)
            .filter(|_| after.has_other_names)
            .and_then(|twin| self.tree.open(twin, OFlags::PATH).ok());
        let is_linked = twin.is_some_and(|twin| {
            fs::linkat(CWD, fd_path(&twin), &dir, name, AtFlags::SYMLINK_FOLLOW).is_ok()
        });
        match action.reader(self.timeline)? {
            _ if is_linked => {}
            Some(reader) if after.kind().is_file() => {
                drop(self.write_file(path, reader, Some(after))?)
            }
            Some(mut reader) => {
                let mut target = Vec::new();
                reader.read_to_end(&mut target)?;
                fs::symlinkat(target, &dir, name)?;
            }
            None if after.kind().is_dir() => fs::mkdirat(&dir, name, Mode::RWXU)?,
            None if after.kind().is_fifo() || after.kind().is_socket() => {
                fs::mknodat(&dir, name, after.kind(), Mode::RUSR, 0)?
            }
            None => fail!(NOTSUP, "a device file cannot be brought back; leave it out with ,glob"),
        }
        if let Some((uid, gid)) = after.owner.filter(|_| !after.kind().is_file()) {
            // Only root can give a file away.
            let _ = fs::chownat(
                &dir,
                name,
                Some(Uid::from_raw(uid)),
                Some(Gid::from_raw(gid)),
                AtFlags::SYMLINK_NOFOLLOW,
            );
        }
        if after.has_other_names {
            self.linked.entry(key).or_insert(path.into());
        }
        Ok(FileState::new(path, &self.tree.lstat(path)?))
    }

    fn write_file(
        &self,
        path: &Path,
        mut reader: Box<dyn Read>,
        like: Option<&FileState>,
    ) -> Result<FileState> {
        let (dir, name) = self.tree.parent(path)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&dir, name, flags, Mode::RUSR | Mode::WUSR)?);
        io::copy(&mut reader, &mut file)?;
        if let Some(like) = like {
            // The bytes matter more than an owner or an attribute that this user may not set.
            let _ = like.owner.map(|(uid, gid)| {
                fs::fchown(&file, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))
            });
            for (name, value) in &like.xattrs {
                let _ = fs::fsetxattr(&file, &name[..], value, XattrFlags::empty());
            }
            fs::fchmod(&file, Mode::from_raw_mode(like.mode))?;
        }
        if self.is_few {
            file.sync_all()?;
        }
        Ok(FileState::new(path, &fs::fstat(&file)?))
    }
}

impl Moves {
    /// Files leave before the directories that hold them, and arrive after.
    fn in_order(mut self) -> Vec<Move> {
        let target = |step: &Move| match step {
            Move::Rename { to, .. } => to.clone(),
            other => other.path().into(),
        };
        self.leaving.sort_by(|a, b| b.path().cmp(a.path()));
        self.arriving.sort_by_cached_key(target);
        self.modes.sort_by(|a, b| b.path().cmp(a.path()));
        [self.in_place, self.leaving, self.arriving, self.modes].into_iter().flatten().collect()
    }
}
