//! Turning actions into moves: checking the old files, keeping them, and staging the new.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use lensfs_tree::{Openers, is_open};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::files::{MOST_SYNCS, stays_open};
use super::journal::{Intent, Journal, Move, Outgoing, PlannedMove};
use super::slots::Slots;
use super::stage::{Staged, link, stage};
use super::{Action, Exclusive, Existing, NewFile, Site, Transaction, in_place};
use crate::StepId;
use crate::body::{Body, BodyReader, BodySource};
use crate::error::{At, Error, Result};
use crate::file::{
    Attributes, FileStat, StoredPath, despite_mode, is_absence, now_ns, read_xattrs,
};
use crate::keep::{KeepMethod, Keeper};
use crate::record::{Content, Event, Limits, Record, Step};
use crate::store::Rank;

/// A larger file is written in place if most of it stays. And only a smaller one gets a spare copy.
const LARGE_BYTES: u64 = 1 << 20;
/// An edit's files are always kept.
const UNLIMITED: Limits =
    Limits { bytes: u64::MAX, is_hard: false, days: 0, file_bytes: u64::MAX, free_percent: 0 };

pub struct Preparation<'a> {
    site: Site<'a>,
    transaction: &'a Transaction,
    hold: &'a Exclusive<'a>,
    may_swap: bool,
    intent: Intent,
    slots: Slots,
    reader: BodyReader<'a>,
    /// In the order in which they are made, within each kind.
    moves: Vec<PlannedMove>,
    /// The files that an update swaps, as they will be then.
    swapped: BTreeMap<&'a Path, FileStat>,
    patched: BTreeSet<u64>,
}

impl<'a> Preparation<'a> {
    pub fn new(
        site: Site<'a>,
        transaction: &'a Transaction,
        hold: &'a Exclusive<'a>,
        may_swap: bool,
    ) -> Result<Self> {
        let (position, token) = (site.store.lock_log()?.end(), now_ns() as u64);
        let slots = Slots::new(site.tree, transaction, token);
        let step = Step { transaction: Some(token), ..transaction.step.clone() };
        let intent = Intent { step, position, dirs: slots.hosts().map(StoredPath::from).collect() };
        let (reader, moves, swapped, patched) = (
            BodyReader::new(site.tree, site.store).for_undo(true),
            Vec::new(),
            BTreeMap::new(),
            BTreeSet::new(),
        );
        Ok(Preparation {
            site,
            transaction,
            hold,
            may_swap,
            intent,
            slots,
            reader,
            moves,
            swapped,
            patched,
        })
    }

    pub fn begin(&self) -> Result<Journal> {
        Journal::begin(self.site.store, self.intent.clone())
    }

    pub fn run(&mut self, journal: &mut Journal) -> Result<()> {
        let site = self.site;
        site.store.begin_sync();
        if self.syncs_each() {
            self.plan_moves()
        } else {
            site.while_flushing(|| self.plan_moves())
        }?;
        self.moves.sort_by(order);
        journal.set_moves(std::mem::take(&mut self.moves)).at(&site.store.shown())?;
        if !self.syncs_each() {
            site.sync_dirs_as(&self.slots.hosts().collect(), true)?;
        }
        if !journal.is_one_move() {
            site.store.sync()?;
        }
        journal.sync()
    }

    fn plan_moves(&mut self) -> Result<()> {
        let (site, actions) = (self.site, &self.transaction.actions);
        let mut has_unshared = false;
        for action in actions {
            if let Action::Update { file, .. } | Action::Link(file, _) = action {
                has_unshared |= site.unshare(&file.path, true).at(&file.path)?;
            }
        }
        if has_unshared {
            return Err(Error::Raced);
        }
        for path in self.slots.own_dirs() {
            let (dir, name) = site.tree.parent(&path)?;
            despite_mode(dir.as_fd(), || rustix::fs::mkdirat(&dir, name, Mode::RWXU)).at(&path)?;
        }
        // Links come first, so that an update sees that its file has other names.
        for action in actions {
            if let Action::Link(file, to) = action {
                self.link(file, to).at(to)?;
            }
        }
        for action in actions {
            if let Action::Update { file, body, attributes } = action {
                self.update(file, body.as_ref(), attributes).at(&file.path)?;
            }
        }
        let swaps = self.swaps();
        for action in actions {
            match action {
                Action::Remove(file) => {
                    self.remove(file, swaps.get(&*file.path).copied()).at(&file.path)
                }
                Action::Create(paths, _) if swaps.contains_key(&*paths[0]) => Ok(()),
                Action::Create(paths, new) => self.create(paths, new).at(&paths[0]),
                Action::Seal(path, new) => {
                    let old = Attributes { mode: new.mode | 0o700, ..new.clone() };
                    self.set_attributes(path, FileStat::with_mode(old.mode), old, new, true);
                    Ok(())
                }
                Action::Update { .. } | Action::Link(..) | Action::Move(..) => Ok(()),
            }?;
        }
        for action in actions {
            if let Action::Move(file, to) = action {
                self.relocate(file, to).at(&file.path)?;
            }
        }
        Ok(())
    }

    /// The paths where one file gives way to another, which can be done with no moment between.
    fn swaps(&self) -> BTreeMap<&'a Path, &'a NewFile> {
        let actions = self.transaction.actions.iter().filter(|_| self.may_swap);
        let removed = |action: &'a Action| match action {
            Action::Remove(file) if !file.attributes.kind().is_dir() => Some(&*file.path),
            _ => None,
        };
        let removed: BTreeSet<&Path> = actions.clone().filter_map(removed).collect();
        let swap = |action: &'a Action| match action {
            Action::Create(paths, new) if paths.len() == 1 && !new.attributes.kind().is_dir() => {
                Some((&*paths[0], new))
            }
            _ => None,
        };
        let is_in_place = |path: &Path| {
            removed.contains(path) && path.parent().is_some_and(|dir| self.slots.is_stable(dir))
        };
        actions.filter_map(swap).filter(|(path, _)| is_in_place(path)).collect()
    }

    fn update(
        &mut self,
        file: &'a Existing,
        body: Option<&Body>,
        attributes: &Attributes,
    ) -> Result<()> {
        let (old, path) = (self.inspect(file)?, &*file.path);
        let Some(body) = body else {
            self.set_attributes(path, old.file, file.attributes.clone(), attributes, false);
            return Ok(());
        };
        let inode = (self.site.tree.lstat(path)?.st_dev, old.file.id.inode);
        if self.hold.has_positioned_writer(inode) && !self.transaction.force {
            return Err(Error::HasWriter);
        }
        let changed: u64 =
            in_place::changed_ranges(&old.file, body).iter().map(|it| it.end - it.start).sum();
        // Only an owner, or root, may open with `O_NOATIME`. In a user namespace, ids cannot tell.
        let is_anothers = || {
            self.site.tree.open(path, crate::file::READING | OFlags::NOATIME).err()
                == Some(Errno::PERM)
        };
        let is_appended_to =
            || self.site.open(path).is_ok_and(|it| is_open(it, Openers::Writers) == Some(true));
        let is_gated = self.hold.has_writer(inode);
        let stays = !self.may_swap
            || old.file.links > 1
            || is_gated
            || (!self.is_edit() && is_appended_to())
            || (old.file.size > LARGE_BYTES && changed < old.file.size / 2);
        if !(old.file.kind().is_file() && attributes.kind().is_file() && (stays || is_anothers())) {
            let new = NewFile { attributes: attributes.clone(), body: body.clone(), device: None };
            return self.replace(file, old, &new, true);
        }
        if self.patched.insert(old.file.id.inode) {
            self.patch(path, old, body, is_gated)?;
        }
        let (new, had) = (
            Attributes { modified_ns: None, ..attributes.clone() },
            Attributes { modified_ns: None, ..file.attributes.clone() },
        );
        if new != had {
            self.set_attributes(path, FileStat { size: body.size(), ..old.file }, had, &new, false);
        }
        Ok(())
    }

    fn patch(&mut self, path: &Path, old: Outgoing, body: &Body, is_gated: bool) -> Result<()> {
        let file = self.site.open(path)?;
        // The other program may write at an offset, which a new length would leave in the wrong place.
        // An undo has looked for such programs already.
        if !is_gated && self.is_edit() && body.size() != old.file.size && stays_open(&file) {
            return Err(Error::HasWriterInPlace);
        }
        let blocks = in_place::keep_blocks(self.site, &mut self.reader, (&file, &old.file), body)?;
        let kept = blocks.iter().filter_map(|block| {
            Some((block.offset, block.old?.length, Content::Copied(block.old?)))
        });
        let write = |(offset, length, content)| Event::Write {
            path: Some(path.into()),
            file: old.file,
            offset,
            length,
            content,
        };
        let mut events: Vec<Event> =
            [(old.file.size, 0, Content::Unneeded)].into_iter().chain(kept).map(write).collect();
        let whole =
            blocks.first().and_then(|block| block.new.filter(|new| new.length == body.size()));
        let content =
            whole.map_or_else(|| self.spare(path, body), |copy| Ok(Content::Copied(copy)))?;
        events.push(Event::Observe { path: Some(path.into()), file: old.file, content });
        self.push(path, Move::Patch { old, size: body.size(), blocks, is_gated }, events);
        Ok(())
    }

    fn set_attributes(
        &mut self,
        path: &Path,
        file: FileStat,
        old: Attributes,
        new: &Attributes,
        is_late: bool,
    ) {
        let (named, sets_time) = (Some(StoredPath::from(path)), new.modified_ns.is_some());
        let set = Event::SetAttributes {
            path: named.clone(),
            file,
            xattrs: old.xattrs.clone(),
            sets_time,
        };
        let events = vec![set, Event::Observe { path: named, file, content: Content::Unneeded }];
        let old = Attributes { modified_ns: new.modified_ns.and(old.modified_ns), ..old };
        self.push(path, Move::SetAttributes { old, new: new.clone(), is_late }, events);
    }

    fn remove(&mut self, file: &'a Existing, successor: Option<&NewFile>) -> Result<()> {
        let old = self.inspect(file)?;
        let is_guarded = !self.is_edit() && !self.transaction.force && self.hold.has_writers();
        if is_guarded
            && self.hold.has_positioned_writer((
                self.site.tree.lstat(&file.path)?.st_dev,
                old.file.id.inode,
            ))
        {
            return Err(Error::HasWriter);
        }
        match successor {
            Some(new) => self.replace(file, old, new, false),
            None => self.leave(&file.path, old),
        }
    }

    fn leave(&mut self, path: &Path, old: Outgoing) -> Result<()> {
        let ((old, removal), slot) = (self.keep(path, old)?, StoredPath(self.slots.next(path)));
        self.push(path, Move::Leave { slot, old, is_removed: true }, vec![removal]);
        Ok(())
    }

    /// An update must leave the file like the old one in all but what it changes.
    fn replace(
        &mut self,
        file: &'a Existing,
        old: Outgoing,
        new: &NewFile,
        is_update: bool,
    ) -> Result<()> {
        let path = &*file.path;
        if !self.may_swap {
            return self
                .leave(path, old)
                .and_then(|()| self.create(std::slice::from_ref(&file.path), new));
        }
        let ((old, removal), slot) = (self.keep(path, old)?, self.slots.next(path));
        let (staged, mut events) = self.stage(&slot, path, new)?;
        if is_update && !staged.is_exact {
            return Err(Errno::NOTSUP.into());
        }
        match (removal, events.last().cloned()) {
            (Event::Remove { file, xattrs, content, .. }, Some(seen @ Event::Observe { .. }))
                if is_update && file.kind() == staged.file.kind() && content != Content::Held =>
            {
                let (named, length) = (Some(StoredPath::from(path)), file.size);
                let set = (xattrs != new.attributes.xattrs).then(|| Event::SetAttributes {
                    path: named.clone(),
                    file,
                    xattrs,
                    sets_time: false,
                });
                let write = Event::Write { path: named, file, offset: 0, length, content };
                events =
                    set.into_iter().chain([write, Event::Renumber(path.into()), seen]).collect();
            }
            (removal, _) => events.insert(0, removal),
        }
        self.swapped.insert(path, staged.file);
        self.push(path, Move::Swap { slot: StoredPath(slot), old, new: staged.file }, events);
        Ok(())
    }

    fn create(&mut self, paths: &[PathBuf], new: &NewFile) -> Result<()> {
        let mut paths: Vec<&PathBuf> = paths.iter().collect();
        paths.sort();
        let first = self.slots.next(paths[0]);
        let (Staged { file, .. }, events) = self.stage(&first, paths[0], new)?;
        self.push(paths[0], Move::Arrive { slot: (&first).into(), file, is_staged: true }, events);
        for path in &paths[1..] {
            let slot = self.slots.next(path);
            let file = link(self.site, &first, &slot)?;
            let event =
                Event::Link { path: path.into(), file: FileStat { links: file.links - 1, ..file } };
            self.push(
                path,
                Move::Arrive { slot: StoredPath(slot), file, is_staged: true },
                vec![event],
            );
        }
        Ok(())
    }

    fn link(&mut self, source: &Existing, to: &Path) -> Result<()> {
        let (old, slot) = (self.inspect(source)?, self.slots.next(to));
        let file = link(self.site, &source.path, &slot)?;
        // A move that changes nothing, for the log to learn first which file has the old name.
        let seen = Event::Observe {
            path: Some((&source.path).into()),
            file: old.file,
            content: Content::Unneeded,
        };
        let same = Attributes { modified_ns: None, ..source.attributes.clone() };
        self.push(
            &source.path,
            Move::SetAttributes { old: same.clone(), new: same, is_late: false },
            vec![seen],
        );
        let event = Event::Link { path: to.into(), file: old.file };
        self.push(to, Move::Arrive { slot: StoredPath(slot), file, is_staged: true }, vec![event]);
        Ok(())
    }

    fn relocate(&mut self, source: &Existing, to: &Path) -> Result<()> {
        let from = &*source.path;
        let file = self
            .swapped
            .get(from)
            .copied()
            .map_or_else(|| self.inspect(source).map(|old| old.file), Ok)?;
        let slot = StoredPath(self.slots.next(from));
        // The log has each file pass through a name in the root, which is free whatever else moves.
        let between = StoredPath(slot.file_name().unwrap_or_default().into());
        let leave = Move::Leave {
            slot: slot.clone(),
            old: Outgoing { file, hash: None, hold: None },
            is_removed: false,
        };
        self.push(from, leave, vec![Event::Move { from: from.into(), to: between.clone(), file }]);
        self.push(
            to,
            Move::Arrive { slot, file, is_staged: false },
            vec![Event::Move { from: between, to: to.into(), file }],
        );
        Ok(())
    }

    /// Requires the file to be as the plan saw it.
    fn inspect(&self, Existing { path, attributes, hash, stamp }: &Existing) -> Result<Outgoing> {
        // Attributes are quicker to read from a file that is really open.
        let readable = attributes
            .kind()
            .is_file()
            .then(|| self.site.tree.open(path, crate::file::READING).ok());
        let handle =
            match readable.flatten().map_or_else(|| self.site.tree.open(path, OFlags::PATH), Ok) {
                Err(errno) if is_absence(errno) => return Err(Error::Raced),
                handle => handle?,
            };
        let file = FileStat::of(&handle)?;
        let is_stamped = stamp.is_none_or(|it| {
            file.kind().is_dir()
                || (it.inode, it.size, it.modified_ns)
                    == (file.id.inode, file.size, file.modified_ns)
        });
        let is_alike = file.mode == attributes.mode
            && attributes.owner.is_none_or(|owner| file.owner == Some(owner))
            && (!file.kind().is_file()
                || read_xattrs(handle.as_fd()).is_ok_and(|it| it == attributes.xattrs));
        if is_stamped && is_alike {
            Ok(Outgoing { file, hash: *hash, hold: None })
        } else {
            Err(Error::Raced)
        }
    }

    /// Keeps a file that is going to be removed, and gives the record of that.
    fn keep(&self, path: &Path, mut old: Outgoing) -> Result<(Outgoing, Event)> {
        let ((dir, name), file) = (self.site.tree.parent(path)?, old.file);
        let rebuildable = (self.site.rebuildable)(path, file.kind().is_dir());
        let limits = if self.is_edit() { &UNLIMITED } else { self.site.limits };
        let (choice, xattrs) = Keeper { store: self.site.store, limits, rebuildable }.removed(
            dir.as_fd(),
            name,
            &file,
        );
        // What a program goes on appending through the mount is recorded, and comes back with the file.
        let is_gated = || {
            self.site.tree.lstat(path).is_ok_and(|it| self.hold.has_writer((it.st_dev, it.st_ino)))
        };
        let is_held = self.hold.has_writers()
            && file.links == 1
            && is_gated()
            && self.site.store.can_hold(dir.as_fd());
        let content = match if is_held { KeepMethod::Hold(Rank::Medium) } else { choice } {
            // It lives on under another name, and its overwritten bytes are kept.
            _ if self.patched.contains(&file.id.inode) => Content::Unneeded,
            KeepMethod::Kept(Content::Lost(loss))
                if rebuildable.is_none() && !self.transaction.force =>
            {
                return Err(Error::Irreversible(loss));
            }
            KeepMethod::Kept(content) => content,
            KeepMethod::Hold(rank) => {
                old.hold = Some(rank as u8);
                Content::Held
            }
        };
        if let Content::Copied(copy) = content
            && old.hash.replace(copy.hash).is_some_and(|planned| planned != copy.hash)
        {
            return Err(Error::Raced);
        }
        Ok((old, Event::Remove { path: path.into(), file, xattrs, content }))
    }

    /// Gives the events of the file's arrival at `path`.
    fn stage(&mut self, slot: &Path, path: &Path, new: &NewFile) -> Result<(Staged, Vec<Event>)> {
        let syncs = self.syncs_each();
        let staged = stage(self.site, &mut self.reader, slot, new, syncs)?;
        let file = staged.file;
        if !staged.is_finished {
            let old = Attributes {
                modified_ns: Some(file.modified_ns),
                ..file.attributes(read_xattrs(self.site.tree.open(slot, OFlags::PATH)?.as_fd())?)
            };
            let modified_ns = new.attributes.modified_ns.or(staged.is_revived.then(now_ns));
            self.set_attributes(
                path,
                file,
                old,
                &Attributes { modified_ns, ..new.attributes.clone() },
                true,
            );
        }
        let events = match staged.is_revived {
            true => vec![Event::Link {
                path: path.into(),
                file: FileStat { links: file.links.saturating_sub(2), ..file },
            }],
            false => {
                let seen = Event::Observe {
                    path: Some(path.into()),
                    file,
                    content: self.spare(path, &new.body)?,
                };
                vec![Event::Create { path: path.into(), mode: file.mode }, seen]
            }
        };
        Ok((staged, events))
    }

    /// A copy of new bytes, by which the step can be shown and undone after a change from outside.
    fn spare(&mut self, path: &Path, body: &Body) -> Result<Content> {
        let is_wanted = self.is_edit()
            || (body.size() <= LARGE_BYTES && (self.site.rebuildable)(path, false).is_none());
        match body.only_source() {
            Some(BodySource::Copy(copy, _)) => Ok(Content::Copied(*copy)),
            Some(BodySource::Open(..)) => Ok(Content::Unneeded),
            _ if body.size() == 0 || !is_wanted => Ok(Content::Unneeded),
            _ => {
                let bytes = self.reader.bytes(body)?;
                let rank =
                    if self.is_edit() { Rank::of(body.size(), &bytes, true) } else { Rank::Spare };
                Ok(Content::Copied(
                    self.site
                        .store
                        .put(&bytes, rank, self.site.limits)
                        .at(&self.site.store.shown())?,
                ))
            }
        }
    }

    fn push(&mut self, path: &Path, what: Move, events: Vec<Event>) {
        let is_dir = |event: &Event| matches!(event, Event::Remove { file, .. } | Event::Observe { file, .. } if file.kind().is_dir());
        // Both halves of a move must stay in the log, or neither.
        let is_move = matches!(events[..], [Event::Move { .. }]);
        let rebuildable =
            (!is_move).then(|| (self.site.rebuildable)(path, events.iter().any(is_dir))).flatten();
        let records = events
            .into_iter()
            .map(|event| Record { step: StepId::NONE, event, rebuildable })
            .collect();
        self.moves.push(PlannedMove { path: path.into(), what, records });
    }

    fn is_edit(&self) -> bool {
        self.transaction.step.undoes.is_none()
    }

    fn syncs_each(&self) -> bool {
        self.transaction.actions.len() <= MOST_SYNCS
    }
}

/// A directory's files leave before it does, and arrive after it has.
fn order(one: &PlannedMove, other: &PlannedMove) -> std::cmp::Ordering {
    let rank = |planned: &PlannedMove| match planned.what {
        Move::SetAttributes { is_late: false, ref new, .. } if new.kind().is_dir() => 0,
        Move::Swap { .. } => 1,
        Move::Patch { .. } | Move::SetAttributes { is_late: false, .. } => 2,
        Move::Leave { .. } => 3,
        Move::Arrive { .. } => 4,
        Move::SetAttributes { is_late: true, .. } => 5,
    };
    rank(one).cmp(&rank(other)).then_with(|| match rank(one) {
        0 | 4 => one.path.cmp(&other.path),
        3 | 5 => other.path.cmp(&one.path),
        _ => std::cmp::Ordering::Equal,
    })
}
