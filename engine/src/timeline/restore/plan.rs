//! What an undo must change, given what the steps did, what came later, and what is there now.
//!
//! A file has up to four paths here: *old*, before the steps; *new*, after them; *current*; and
//! *final*, after the undo.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use lensfs_tree::{Access, Denial};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;

use super::UndoOptions;
use crate::document::Documents;
use crate::edit::{Change, Metadata, Version, take_back, take_back_over};
use crate::failure::{Failure, Result, fail};
use crate::limits::FILE_BYTES;
use crate::scan::{Encoding, show_path};
use crate::source::Source;
use crate::timeline::Timeline;
use crate::timeline::describe::loss_of;
use crate::timeline::effect::{Forward, Item, Unkept, rebase};
use crate::timeline::past::{live_state, not_kept, read_live};
use crate::timeline::state::{Content, FileState, Loss};

/// Later moves can make a circle of directories.
const MOST_HOPS: usize = 256;

#[derive(Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub warnings: Vec<String>,
    /// A glob has left out something that could have been restored.
    pub is_partial: bool,
}

/// From a file as it is, at its current path, to what it will be, at its final one.
pub struct Action {
    pub item: Item,
    /// `None` if it has no bytes, or keeps those that it has.
    pub bytes: Option<Bytes>,
}

pub enum Bytes {
    /// As the state after names them.
    Stored,
    Merged(Vec<u8>),
    /// The start of this live file, which has only grown.
    StartOf(FileState),
}

pub struct Planner<'a> {
    pub timeline: &'a Timeline,
    pub undone: &'a Forward,
    pub later: &'a Forward,
    /// The last of the steps that are undone.
    pub last: u64,
    pub options: &'a UndoOptions<'a>,
}

/// The files that go back to another place: their old paths, and those by current path.
#[derive(Default)]
struct Returning<'a> {
    old: FxHashSet<&'a Path>,
    by_current: FxHashMap<PathBuf, &'a Path>,
}

impl Action {
    pub fn reader(&self, timeline: &Timeline) -> Result<Option<Box<dyn Read>>> {
        let Some((bytes, after)) = self.bytes.as_ref().zip(self.item.after.as_ref()) else {
            return Ok(None);
        };
        Ok(Some(match bytes {
            Bytes::Stored => timeline
                .reader(after)?
                .ok_or_else(|| not_kept(Loss::StoreFull).in_file(&after.path))?,
            Bytes::Merged(bytes) => Box::new(Cursor::new(bytes.clone())),
            Bytes::StartOf(live) => read_live(&timeline.tree, live, after.size)?,
        }))
    }

    pub fn change(&self, timeline: &Timeline, documents: &Documents) -> Result<Change> {
        let current = self
            .item
            .before
            .as_ref()
            .map(|now| whole(read_live(&timeline.tree, now, now.size)?))
            .transpose()?;
        let next = self.reader(timeline)?.map(whole).transpose()?.or(current.clone());
        let version = |(state, bytes): (&FileState, Vec<u8>)| Version {
            path: state.path.clone(),
            document: documents.uncached(&state.path, bytes),
            metadata: Metadata::new(state.mode),
        };
        Ok(Change::new(
            self.item.before.as_ref().zip(current).map(version),
            self.item.after.as_ref().zip(next).map(version),
        ))
    }
}

fn guarded(denial: Denial) -> Failure {
    let failure = Failure::denied(denial);
    Failure { message: format!("{failure}; leave it out with ,glob=!NAME"), ..failure }
}

fn whole(mut reader: Box<dyn Read>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl<'a> Planner<'a> {
    pub fn plan(&self, unkept: &[Unkept]) -> Result<Plan> {
        let (mut plan, effect) = (Plan::default(), &self.undone.effect);
        let items = self.choose(unkept, &mut plan)?;
        let mut returning = Returning::default();
        for item in items.iter().filter(|item| item.after.is_none() || effect.is_relocated(item)) {
            returning.old.extend(item.old_path());
            returning.by_current.extend(
                item.new_path().and_then(|new| self.later.destination(new)).zip(item.old_path()),
            );
        }
        let (mut actions, policy) = (Vec::new(), self.timeline.tree.policy());
        for item in items {
            let now = item.new_path().and_then(|new| self.later.destination(new));
            let now = now.map_or(Ok(None), |path| live_state(&self.timeline.tree, &path))?;
            let target = item
                .old_path()
                .map(|old| self.final_path(&returning, old, MOST_HOPS))
                .transpose()?;
            for path in item.paths().chain(now.as_ref().map(|now| &*now.path)) {
                policy.check(path, Access::Read).map_err(guarded)?;
            }
            actions.extend(self.reverse(item, now, target)?);
        }
        let actions = self.keep_occupied_directories(actions, &mut plan)?;
        plan.actions = self.make_room(actions)?;
        self.spare_repositories(&plan.actions)?;
        for Action { item, .. } in &plan.actions {
            match (item.old_path(), &item.after) {
                (Some(old), Some(new)) if old != new.path => policy.check_move(old, &new.path),
                (None, Some(new)) => policy.check_new(&new.path, new.kind()),
                _ => policy.check(item.path(), Access::Change),
            }
            .map_err(guarded)?;
        }
        Ok(plan)
    }

    /// The items that the globs ask for. It refuses if one of them needs what was not kept.
    fn choose(&self, unkept: &[Unkept], plan: &mut Plan) -> Result<Vec<&'a Item>> {
        let (effect, globs) = (&self.undone.effect, self.options.globs);
        let all: Vec<&Item> = effect.items().filter(|item| !effect.is_nothing(item)).collect();
        let fits = |item: &&Item| item.paths().any(|path| globs.admit(path, false));
        let above: FxHashSet<&Path> = all
            .iter()
            .copied()
            .filter(fits)
            .flat_map(Item::paths)
            .flat_map(|path| path.ancestors().skip(1))
            .collect();
        let holds_one =
            |item: &Item| item.is_dir() && item.both().is_none() && above.contains(item.path());
        let (mut chosen, mut lost) = (Vec::new(), BTreeMap::new());
        self.timeline.with_store(|store| {
            for &item in &all {
                match (fits(&item) || holds_one(item), loss_of(store, item)?) {
                    (true, None) => chosen.push(item),
                    (true, Some(loss)) => drop(lost.insert(item.path(), loss)),
                    (false, loss) => plan.is_partial |= loss.is_none(),
                }
            }
            Ok(())
        })?;
        for mark in unkept.iter().filter(|mark| globs.admit(&mark.dir, false)) {
            let was_there = effect.origin(&mark.dir).is_some();
            match mark.is_needed() && was_there {
                true => drop(lost.insert(&mark.dir, Loss::Regenerable)),
                false => plan.warnings.push(format!(
                    "not_kept: {} can be made again, and is left as it is",
                    show_path(&mark.dir)
                )),
            }
        }
        plan.warnings.dedup();
        if !lost.is_empty() {
            return Err(super::blame::needs_lost(&lost, &chosen));
        }
        if chosen.is_empty() && !globs.is_empty() {
            fail!(
                NOENT,
                "the glob fits nothing that can be restored; .@timeline,json lists each step's files"
            );
        }
        Ok(chosen)
    }

    /// Where a file of the old tree is to end up. It follows later moves of what stays in place.
    fn final_path(&self, returning: &Returning<'_>, old: &Path, hops: usize) -> Result<PathBuf> {
        let Some((parent, name)) = old.parent().zip(old.file_name()) else { return Ok(old.into()) };
        let Some(hops) = hops.checked_sub(1) else {
            fail!(
                STALE,
                "{}: later steps have moved its directories into each other; undo those first",
                show_path(old)
            );
        };
        let current = self.undone.destination(old).and_then(|new| self.later.destination(&new));
        let Some(current) = current.filter(|_| !returning.old.contains(old)) else {
            return Ok(self.final_path(returning, parent, hops + 1)?.join(name));
        };
        match current.ancestors().find_map(|above| Some((above, returning.by_current.get(above)?)))
        {
            Some((above, its_old)) => {
                Ok(rebase(&current, above, &self.final_path(returning, its_old, hops)?))
            }
            None => Ok(current),
        }
    }

    /// What takes one item back, given the file that is now at its current path.
    fn reverse(
        &self,
        item: &Item,
        now: Option<FileState>,
        target: Option<PathBuf>,
    ) -> Result<Option<Action>> {
        let force = self.options.force;
        let Some((old, target)) = item.before.as_ref().zip(target) else {
            let Some((new, now)) = item.after.as_ref().zip(now) else { return Ok(None) };
            let is_as_made = now.kind() == new.kind()
                && (item.gaps.is_empty() || item.is_dir())
                && self.holds(&now, new)?;
            if !is_as_made && (!force || now.kind().is_dir()) {
                return Err(self.rewritten(&now.path, "it has changed since"));
            }
            return Ok(Some(Action { item: Item::new(Some(now), None), bytes: None }));
        };
        let Some((new, now)) = item.after.as_ref().zip(now.filter(|now| now.kind() == old.kind()))
        else {
            if item.after.is_some() && (!force || item.is_dir()) {
                return Err(self.in_the_way(item.path(), "it has been removed since"));
            }
            let (state, bytes) = self.old_bytes(item, old, None)?;
            return Ok(Some(Action { item: Item::new(None, Some(state.at(&target))), bytes }));
        };
        let mut after = now.at(&target);
        if old.mode != new.mode {
            if now.mode != new.mode && now.mode != old.mode && !force {
                return Err(self.mode_changed(&now.path));
            }
            after.mode = old.mode;
        }
        let mut bytes = None;
        if !item.rewrites().is_empty() && !self.holds(&now, old)? {
            let merged = match item.gaps.is_empty() && self.holds(&now, new)? {
                true => None,
                false => self
                    .merge(item, &now)
                    .map(Some)
                    .or_else(|failure| if force { Ok(None) } else { Err(failure) })?,
            };
            let state;
            (state, bytes) = match merged {
                Some(merged) => {
                    let content = Content::Hashed(blake3::hash(&merged).into());
                    (
                        FileState { size: merged.len() as u64, content, ..old.clone() },
                        Some(Bytes::Merged(merged)),
                    )
                }
                None => self.old_bytes(item, old, Some(&now))?,
            };
            (after.size, after.content, after.xattrs) = (state.size, state.content, state.xattrs);
        }
        let is_nothing = bytes.is_none() && (&after.path, after.mode) == (&now.path, now.mode);
        Ok((!is_nothing).then(|| Action { item: Item::new(Some(now), Some(after)), bytes }))
    }

    /// Bytes that the steps did not destroy are wherever later steps have left them.
    fn old_bytes(
        &self,
        item: &Item,
        old: &FileState,
        now: Option<&FileState>,
    ) -> Result<(FileState, Option<Bytes>)> {
        if !old.has_bytes() || old.content != Content::Untouched {
            return Ok((old.clone(), old.has_bytes().then_some(Bytes::Stored)));
        }
        let later = item.new_path().and_then(|new| self.later.get(new));
        let Item { before, after, .. } =
            later.map_or(item.clone(), |later| item.clone().then(later.clone(), false));
        match (before.unwrap_or(old.clone()), now.zip(after)) {
            (old @ FileState { content: Content::Hashed(_), .. }, _) => {
                Ok((old, Some(Bytes::Stored)))
            }
            (old @ FileState { content: Content::Untouched, .. }, Some((now, last)))
                if now.has_stamp_of(&last) =>
            {
                Ok((old.holding(Content::Unread), Some(Bytes::StartOf(now.clone()))))
            }
            _ => Err(not_kept(Loss::Outside).in_file(item.path())),
        }
    }

    /// Whether a live file has the bytes of a recorded state.
    fn holds(&self, now: &FileState, state: &FileState) -> Result<bool> {
        if !now.has_bytes() || now.size != state.size {
            return Ok(!now.has_bytes());
        }
        // A stamp cannot tell two writes within one tick apart, so bytes decide where they are known.
        let next = self.later.get(&state.path).and_then(|later| later.before.as_ref());
        let known = next
            .filter(|next| state.content == Content::Unread && next.has_stamp_of(state))
            .unwrap_or(state);
        let Content::Hashed(hash) = known.content else { return Ok(now.has_stamp_of(state)) };
        let hash_of = |reader: Box<dyn Read>| {
            blake3::Hasher::new().update_reader(reader).map(|hasher| hasher.finalize())
        };
        let live = hash_of(read_live(&self.timeline.tree, now, now.size)?)?;
        Ok(live == hash || self.timeline.reader(known)?.map(hash_of).transpose()? == Some(live))
    }

    /// Takes the item's changes out of the file as it is, and keeps all others.
    fn merge(&self, item: &Item, now: &FileState) -> Result<Vec<u8>> {
        let cannot = || self.rewritten(&now.path, "it has changed again since");
        let text = |state: &FileState| {
            let bytes = (state.kind().is_file() && state.size <= FILE_BYTES as u64)
                .then(|| self.timeline.bytes(state));
            bytes
                .transpose()?
                .flatten()
                .filter(|bytes| Encoding::of(bytes) == Encoding::Plain)
                .ok_or_else(cannot)
        };
        if now.size > FILE_BYTES as u64 {
            return Err(cannot());
        }
        let mut merged = whole(read_live(&self.timeline.tree, now, now.size)?)?;
        for (old, new) in item.rewrites().into_iter().rev() {
            let (old, new) = (text(old)?, text(new)?);
            let take_back = if self.options.force { take_back_over } else { take_back };
            merged = take_back(&old, &new, &merged).map_err(|failure| {
                let line = failure.message.split(" has ").next().unwrap_or_default();
                self.overlap(&now.path, &format!("{line} has changed again since"), (&old, &new))
            })?;
        }
        Ok(merged)
    }

    /// A directory that the steps made stays if later work lies in it.
    fn keep_occupied_directories(
        &self,
        mut actions: Vec<Action>,
        plan: &mut Plan,
    ) -> Result<Vec<Action>> {
        let leaves = |action: &Action| {
            action
                .item
                .old_path()
                .filter(|old| Some(*old) != action.item.new_path())
                .map(Path::to_owned)
        };
        let mut leaving: FxHashSet<PathBuf> = actions.iter().filter_map(leaves).collect();
        let removed =
            actions.iter().filter(|action| action.item.is_dir() && action.item.after.is_none());
        let removed: BTreeSet<PathBuf> = removed.map(|action| action.item.path().into()).collect();
        let mut staying: Vec<&Path> = Vec::new();
        for dir in removed.iter().rev() {
            if self
                .timeline
                .tree
                .list(dir)?
                .iter()
                .any(|(name, _)| !leaving.contains(&dir.join(name)))
            {
                leaving.remove(dir);
                staying.push(dir);
            }
        }
        actions
            .retain(|action| action.item.after.is_some() || leaving.contains(action.item.path()));
        let is_told =
            |dir: &Path| plan.warnings.iter().any(|warning| warning.contains(&show_path(dir)));
        let innermost = staying.iter().filter(|dir| {
            !is_told(dir) && !staying.iter().any(|other| other.parent() == Some(dir))
        });
        let warnings: Vec<String> = innermost
            .map(|dir| format!("kept_directory: {} holds other files too", show_path(dir)))
            .collect();
        plan.warnings.extend(warnings);
        Ok(actions)
    }

    /// Settles, outermost first, what is at each path that something is to take.
    fn make_room(&self, actions: Vec<Action>) -> Result<Vec<Action>> {
        let vacated: FxHashSet<PathBuf> =
            actions.iter().filter_map(|action| action.item.old_path().map(Into::into)).collect();
        let (mut settled, mut arrivals): (Vec<Action>, Vec<Action>) =
            actions.into_iter().partition(|action| action.item.after.is_none());
        arrivals.sort_by(|a, b| a.item.path().cmp(b.item.path()));
        // By final path: the current path of what ends up there, or `None` for a new directory.
        let mut placed: FxHashMap<PathBuf, Option<PathBuf>> = FxHashMap::default();
        for mut action in arrivals {
            let target = action.item.path().to_owned();
            let mut way: Vec<&Path> = target
                .ancestors()
                .take_while(|path| !placed.contains_key(*path) && path.parent().is_some())
                .collect();
            if way.is_empty() {
                return Err(self.in_the_way(&target, "two files would have this path"));
            }
            while let Some(path) = way.pop() {
                let parent = path.parent().map_or(Some(PathBuf::new()), |parent| {
                    placed.get(parent).cloned().unwrap_or(Some(parent.into()))
                });
                let current = parent
                    .zip(path.file_name())
                    .map(|(dir, name)| dir.join(name))
                    .filter(|current| !vacated.contains(current));
                let occupant = current
                    .map_or(Ok(None), |current| live_state(&self.timeline.tree, &current))?;
                let holder = match occupant {
                    Some(dir) if path != target && dir.kind().is_dir() => Some(dir.path),
                    Some(_) if path != target => {
                        return Err(self.in_the_way(path, "it is no longer a directory"));
                    }
                    None if path != target => {
                        settled.push(Action {
                            item: Item::new(None, Some(FileState::directory(path))),
                            bytes: None,
                        });
                        None
                    }
                    None => action.item.old_path().map(Into::into),
                    Some(occupant) => {
                        let holder = Some(occupant.path.clone());
                        settled.extend(self.displace(occupant, &mut action)?);
                        holder
                    }
                };
                placed.insert(path.into(), holder);
            }
            settled.extend(action.item.after.is_some().then_some(action));
        }
        Ok(settled)
    }

    /// For a path that something else has taken. If that will do as it is, the action is emptied.
    fn displace(&self, occupant: FileState, action: &mut Action) -> Result<Option<Action>> {
        let comes_back = action
            .item
            .after
            .as_ref()
            .filter(|after| action.item.before.is_none() && after.kind() == occupant.kind());
        if let Some(after) = comes_back
            && self.holds(&occupant, after)?
        {
            action.item.after = None;
            return Ok(None);
        }
        if !self.options.force || occupant.kind().is_dir() {
            return Err(self.in_the_way(&occupant.path, "something else has taken its place"));
        }
        if comes_back.is_some() {
            action.item.before = Some(occupant);
            return Ok(None);
        }
        Ok(Some(Action { item: Item::new(Some(occupant), None), bytes: None }))
    }

    /// git's own writes are not recorded, so an old index or ref would not fit the rest.
    fn spare_repositories(&self, actions: &[Action]) -> Result<()> {
        let removed: FxHashSet<&Path> = actions
            .iter()
            .filter(|action| action.item.after.is_none())
            .map(|action| action.item.path())
            .collect();
        for path in actions.iter().filter_map(|action| action.item.old_path()) {
            let Some(git) = path.ancestors().skip(1).find(|dir| dir.ends_with(".git")) else {
                continue;
            };
            let is_gits = path.ends_with("index")
                || path.ends_with("HEAD")
                || path.ends_with("packed-refs")
                || path.starts_with(git.join("refs"));
            if is_gits
                && !removed.contains(git)
                && self.timeline.tree.lstat(&git.join("HEAD")).is_ok()
            {
                let message = "undo never rewrites a live repository's index or refs; leave them out with ,glob=!.git";
                return Err(Failure::new(Errno::STALE, message).in_file(path));
            }
        }
        Ok(())
    }
}
