//! The net effect of changes. One operation, [`Effect::then`], adds a system call to a step, a
//! step to a range of steps, and everything since a point to the tree as it was there.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::state::{Content, FileState, Loss, path_bytes};

/// What became of one file, directory or link. At least one side is there. What lies in a moved
/// directory moves with it, and has no item unless it changed too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub before: Option<FileState>,
    pub after: Option<FileState>,
    /// Changes to its bytes that were not recorded, each from a state to the next one seen.
    pub gaps: Vec<(FileState, FileState)>,
}

/// A step changed something in a directory whose files are not kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unkept {
    #[serde(with = "path_bytes")]
    pub dir: PathBuf,
    /// Something that was there before the step is gone or changed.
    pub destroyed: bool,
    /// It is a cache, and the step wrote new files into it.
    pub refilled: bool,
}

impl Unkept {
    /// Whether an undo of the step would have to bring something back there.
    pub fn is_needed(&self) -> bool {
        self.destroyed && !self.refilled
    }
}

#[derive(Clone, Default)]
pub struct Effect {
    /// By the path after.
    present: BTreeMap<OsString, Item>,
    removed: Vec<Item>,
    /// By inode: what was done in place to files with several names, not all of which are known.
    shared: FxHashMap<u64, Item>,
}

/// `path` with `from` at its start replaced by `to`.
pub fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) if !rest.as_os_str().is_empty() => to.join(rest),
        _ => to.into(),
    }
}

/// The keys of all that lies below a directory, in a map that is ordered by bytes.
pub fn below(dir: &Path) -> std::ops::Range<OsString> {
    let with = |next: &str| [dir.as_os_str(), next.as_ref()].into_iter().collect::<OsString>();
    with("/")..with("0")
}

impl Item {
    pub fn new(before: Option<FileState>, after: Option<FileState>) -> Item {
        Item { before, after, gaps: Vec::new() }
    }

    pub fn old_path(&self) -> Option<&Path> {
        self.before.as_ref().map(|state| &*state.path)
    }

    pub fn new_path(&self) -> Option<&Path> {
        self.after.as_ref().map(|state| &*state.path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.new_path().into_iter().chain(self.old_path())
    }

    /// Where it ends up, or where it was if it is removed.
    pub fn path(&self) -> &Path {
        self.paths().next().unwrap_or(Path::new(""))
    }

    pub fn is_dir(&self) -> bool {
        self.before.iter().chain(&self.after).any(|state| state.kind().is_dir())
    }

    pub fn both(&self) -> Option<(&FileState, &FileState)> {
        self.before.as_ref().zip(self.after.as_ref())
    }

    /// The recorded changes to the bytes of a file that stays, oldest first.
    pub fn rewrites(&self) -> Vec<(&FileState, &FileState)> {
        let Some((before, after)) = self.both() else { return Vec::new() };
        let starts = [before].into_iter().chain(self.gaps.iter().map(|(_, next)| next));
        let ends = self.gaps.iter().map(|(last, _)| last).chain([after]);
        starts
            .zip(ends)
            .filter(|(old, new)| new.content != Content::Untouched && !is_same_hash(old, new))
            .collect()
    }

    /// The same change, as another name of the file saw it.
    fn at(&self, path: &Path) -> Item {
        let at = |state: &Option<FileState>| state.as_ref().map(|state| state.at(path));
        Item { before: at(&self.before), after: at(&self.after), gaps: self.gaps.clone() }
    }

    /// Adds what then happened to the same file. Within one step, nothing comes between.
    pub fn then(mut self, mut later: Item, is_one_step: bool) -> Item {
        if let Some((last, next)) = self.after.take().zip(later.before.take()) {
            // An edit's record has no stamp to compare with a file that was not read.
            let may_follow =
                last.inode == 0 && next.content == Content::Untouched && last.size == next.size;
            let follows = is_one_step || last.has_bytes_of(&next) || may_follow;
            if let Some(before) =
                self.before.as_mut().filter(|old| old.content == Content::Untouched)
            {
                before.content = if follows { next.content } else { Content::Lost(Loss::Outside) };
                before.xattrs.clone_from(&next.xattrs);
            }
            match &mut later.after {
                _ if !follows => self.gaps.push((last, next)),
                Some(after) if after.content == Content::Untouched => after.content = last.content,
                _ => {}
            }
        }
        self.gaps.append(&mut later.gaps);
        Item { after: later.after, ..self }
    }
}

/// The changes in place among `items` that other names of their files have undergone too.
fn shared_changes(items: &[Item]) -> FxHashMap<u64, Item> {
    let shared = |item: &Item| {
        let (old, new) = item.both().filter(|(old, _)| old.has_other_names)?;
        let has_changed =
            old.mode != new.mode || !old.has_stamp_of(new) || !item.rewrites().is_empty();
        (old.inode == new.inode && has_changed).then(|| (old.inode, item.clone()))
    };
    items.iter().filter_map(shared).collect()
}

fn is_same_hash(old: &FileState, new: &FileState) -> bool {
    matches!(old.content, Content::Hashed(_)) && (old.content, old.size) == (new.content, new.size)
}

impl Effect {
    pub fn new(items: impl IntoIterator<Item = Item>) -> Effect {
        let mut effect = Effect::default();
        items.into_iter().for_each(|item| effect.insert(item));
        effect
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.removed.iter().chain(self.present.values())
    }

    /// The item that ends at `path`.
    pub fn get(&mut self, path: &Path) -> Option<&mut Item> {
        self.present.get_mut(path.as_os_str())
    }

    /// Where what is now at `path` was at the start; `None` if it is new.
    pub fn origin(&self, path: &Path) -> Option<PathBuf> {
        match path.ancestors().find_map(|above| Some((above, self.present.get(above.as_os_str())?)))
        {
            Some((above, item)) => Some(rebase(path, above, item.old_path()?)),
            None => Some(path.into()),
        }
    }

    /// Whether it has another name or lies in another directory, and did not just move with one.
    pub fn is_relocated(&self, item: &Item) -> bool {
        item.both().is_some_and(|(old, new)| {
            old.path.file_name() != new.path.file_name()
                || new.path.parent().and_then(|dir| self.origin(dir)).as_deref()
                    != old.path.parent()
        })
    }

    /// Whether there is no difference to show, as after `touch`.
    pub fn is_nothing(&self, item: &Item) -> bool {
        item.both().is_some_and(|(old, new)| {
            old.mode == new.mode && item.rewrites().is_empty() && !self.is_relocated(item)
        })
    }

    /// Adds changes that all took place at once, after these.
    pub fn then(&mut self, later: Vec<Item>, is_one_step: bool) {
        let shared = if is_one_step { FxHashMap::default() } else { shared_changes(&later) };

        let origins: Vec<Option<PathBuf>> =
            later.iter().map(|item| self.origin(item.old_path()?)).collect();
        let earlier: Vec<Option<Item>> =
            later.iter().map(|item| self.present.remove(item.old_path()?.as_os_str())).collect();
        if !shared.is_empty() {
            for item in self.present.values_mut() {
                let change = item.after.as_ref().and_then(|last| shared.get(&last.inode));
                if let Some(change) = change.map(|change| change.at(item.path())) {
                    *item = std::mem::take(item).then(change, false);
                }
            }
        }

        let carried = self.take_from_moved_directories(&later);
        for ((mut item, origin), earlier) in later.into_iter().zip(origins).zip(earlier) {
            match (earlier, origin) {
                (Some(earlier), _) => item = earlier.then(item, is_one_step),
                (None, Some(origin)) => {
                    if let Some(unseen) = item.before.as_ref().and_then(|old| self.done_to(old)) {
                        item = unseen.then(item, false);
                    }
                    item.before.iter_mut().for_each(|old| old.path.clone_from(&origin))
                }
                // Something unrecorded put it into a new directory.
                (None, None) => item.gaps.extend(item.before.take().map(|old| (old.clone(), old))),
            }
            self.insert(item);
        }
        carried.into_iter().for_each(|item| self.insert(item));
        for (inode, change) in shared {
            let whole = match change.before.as_ref().and_then(|old| self.done_to(old)) {
                Some(earlier) => earlier.then(change, false),
                None => change,
            };
            self.shared.insert(inode, whole);
        }
    }

    /// What has been done, under its other names, to a file that is now as `state` says.
    pub fn done_to(&self, state: &FileState) -> Option<Item> {
        let change = self.shared.get(&state.inode)?;
        change.after.as_ref()?.has_stamp_of(state).then(|| change.at(&state.path))
    }

    /// Makes one changed file of a removed and a new one at the same path, as a save by
    /// temporary file leaves them.
    pub fn join_replacements(&mut self) {
        for old in std::mem::take(&mut self.removed) {
            let replaces = |new: &Item| {
                let kinds = old.before.as_ref().zip(new.after.as_ref());
                new.before.is_none()
                    && kinds.is_some_and(|(old, new)| {
                        old.kind() == new.kind() && old.content != Content::Lost(Loss::Regenerable)
                    })
            };
            let is_in_place = old
                .path()
                .parent()
                .is_some_and(|dir| self.origin(dir).is_none_or(|origin| origin == dir));
            match self.get(old.path()).filter(|new| is_in_place && replaces(new)) {
                Some(new) => {
                    (new.before, new.gaps) =
                        (old.before, [old.gaps, std::mem::take(&mut new.gaps)].concat())
                }
                None => self.removed.push(old),
            }
        }
    }

    fn insert(&mut self, item: Item) {
        match item.new_path().map(|path| path.as_os_str().to_owned()) {
            Some(path) => {
                // If one was there already, something unrecorded has removed it.
                let displaced = self.present.insert(path, item);
                displaced.into_iter().for_each(|old| self.insert(Item { after: None, ..old }));
            }
            None if item.before.is_some() => self.removed.push(item),
            None => {}
        }
    }

    /// Gives the items below those directories, with their new paths.
    fn take_from_moved_directories(&mut self, later: &[Item]) -> Vec<Item> {
        let moved = later.iter().filter(|item| item.is_dir() && item.old_path() != item.new_path());
        let mut moves: Vec<(&Path, Option<&Path>)> =
            moved.filter_map(|dir| Some((dir.old_path()?, dir.new_path()))).collect();
        // The innermost directory decides.
        moves.sort_by_key(|(from, _)| std::cmp::Reverse(from.as_os_str().len()));
        let mut carried = Vec::new();
        for (from, to) in moves {
            for (_, mut item) in self.present.extract_if(below(from), |_, _| true) {
                item.after =
                    item.after.zip(to).map(|(new, to)| new.at(&rebase(&new.path, from, to)));
                carried.push(item);
            }
        }
        carried
    }
}

/// An effect, for asking where the files of its start have gone.
pub struct Forward {
    pub effect: Effect,
    by_old_path: BTreeMap<OsString, Item>,
}

impl Forward {
    pub fn new(effect: Effect) -> Forward {
        let mut by_old_path = BTreeMap::new();
        for item in effect.items() {
            if let Some(path) = item.old_path() {
                by_old_path.entry(path.as_os_str().to_owned()).or_insert_with(|| item.clone());
            }
        }
        Forward { effect, by_old_path }
    }

    /// The item that starts at `path`.
    pub fn get(&self, path: &Path) -> Option<&Item> {
        self.by_old_path.get(path.as_os_str())
    }

    /// Where what was at `path` is in the end; `None` if it is gone, or surely never was.
    pub fn destination(&self, path: &Path) -> Option<PathBuf> {
        let end = match path.ancestors().find_map(|above| Some((above, self.get(above)?))) {
            Some((above, item)) => rebase(path, above, item.new_path()?),
            None => path.into(),
        };
        (self.effect.origin(&end).as_deref() == Some(path)).then_some(end)
    }

    /// The names in a directory at the start that have an item, or lie above one.
    pub fn names_in(&self, dir: &Path) -> impl Iterator<Item = &OsStr> {
        let is_root = dir.as_os_str().is_empty();
        let paths = if is_root {
            self.by_old_path.range::<OsString, _>(..)
        } else {
            self.by_old_path.range(below(dir))
        };
        paths.filter_map(move |(path, _)| Path::new(path).strip_prefix(dir).ok()?.iter().next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a>b` is a move, `>b` a new file and `a>` a removal. A capital marks a directory.
    fn item(text: &str) -> Item {
        let state = |path: &str| {
            let is_dir = path.ends_with(char::is_uppercase);
            let mode = if is_dir { libc::S_IFDIR } else { libc::S_IFREG };
            (!path.is_empty()).then(|| FileState {
                path: path.into(),
                mode,
                ..FileState::default()
            })
        };
        let (old, new) = text.split_once('>').unwrap();
        Item::new(state(old), state(new))
    }

    /// Steps stand apart by `;`.
    fn check(steps: &str, expected: &str) -> Forward {
        let mut effect = Effect::default();
        steps
            .split(';')
            .for_each(|step| effect.then(step.split_whitespace().map(item).collect(), true));
        effect.join_replacements();
        let show =
            |path: Option<&Path>| path.map_or(String::new(), |path| path.display().to_string());
        let mut items: Vec<String> = effect
            .items()
            .map(|item| format!("{}>{}", show(item.old_path()), show(item.new_path())))
            .collect();
        items.sort();
        assert_eq!(items.join(" "), expected, "{steps}");
        Forward::new(effect)
    }

    #[test]
    fn only_the_net_effect_is_left() {
        check(">t; t>", "");
        check(">t; a> t>a", "a>a");
        check("a>b; >a; b>", "a>a");
        check("a>t; b>a; t>b", "a>b b>a");
        check("a>b b>a; a>", "a>b b>");
        check("a>; >A", ">A a>");
    }

    #[test]
    fn items_move_with_their_directories() {
        check(">A/x; A>B; B/y>", ">B/x A/y> A>B");
        check("A/B/x>A/B/y; A>C A/B>D", "A/B/x>D/y A/B>D A>C");
        check(">N; A>N/A; N>M; M/A/x>z", ">M A/x>z A>M/A");
        let forward = check("A>B; >A; B/x>", ">A A/x> A>B");
        let destination = |path: &str| forward.destination(Path::new(path));
        assert_eq!(
            [destination("A/y"), destination("other")],
            [Some("B/y".into()), Some("other".into())]
        );
        assert_eq!([destination("A/x"), destination("B"), destination("B/y")], [None, None, None]);
    }
}
