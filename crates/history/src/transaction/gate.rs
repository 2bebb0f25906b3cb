//! Keeps a transaction and the plain changes that come through a mount from losing each other.
//!
//! Plain changes pass side by side. A transaction holds its files for the length of its commit,
//! and plain changes to those files wait. So do opens for writing, which would otherwise get a file
//! that is about to be swapped out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lensfs_tree::Tree;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long a program that has a file open for writing is given to close it.
pub const CLOSING_TIME: Duration = Duration::from_millis(50);

/// The same for one that does not append, which an edit cannot go on beside.
const LONGEST_CLOSING_TIME: Duration = Duration::from_secs(1);

/// A device and an inode number, which all the names of a file share.
pub type Inode = (u64, u64);

pub struct Gate {
    tree: Arc<Tree>,
    state: Mutex<GateState>,
    changed: Condvar,
}

#[derive(Default)]
struct GateState {
    held: Option<Held>,
    /// The plain changes under way, numbered as they came.
    passing: BTreeSet<u64>,
    passed: u64,
    /// How many times each file is open for writing, by whether that only appends.
    writers: BTreeMap<(Inode, bool), usize>,
}

struct Held {
    paths: BTreeSet<PathBuf>,
    inodes: BTreeSet<Inode>,
    /// At first only opens wait, so that the writers of the moment can finish.
    stops_changes: bool,
}

/// Until this is dropped, nothing changes its files through the mount.
pub struct Exclusive<'a>(&'a Gate);

/// A plain change that is under way.
pub struct Passing<'a>(&'a Gate, u64);

/// A file that is open for writing through the mount.
pub struct Admitted(Arc<Gate>, (Inode, bool));

impl Held {
    fn covers(&self, paths: &[impl AsRef<Path>], inode: impl Fn() -> Option<Inode>) -> bool {
        let overlaps = |path: &Path| {
            let mut from_here =
                self.paths.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
            from_here.next().is_some_and(|held| held.starts_with(path))
                || path.ancestors().any(|above| self.paths.contains(above))
        };
        paths.iter().any(|path| overlaps(path.as_ref()))
            || inode().is_some_and(|inode| self.inodes.contains(&inode))
    }
}

impl Gate {
    pub(crate) fn new(tree: Arc<Tree>) -> Gate {
        Gate { tree, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Waits while an edit holds one of the paths, something above or below one, or the file.
    pub fn pass(
        &self,
        paths: &[impl AsRef<Path>],
        inode: impl Fn() -> Option<Inode>,
    ) -> Passing<'_> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| {
            state.held.as_ref().is_some_and(|held| held.stops_changes && held.covers(paths, &inode))
        });
        let number = state.passed;
        state.passed += 1;
        state.passing.insert(number);
        Passing(self, number)
    }

    /// To be called before a file is opened for writing, and kept until it is closed.
    pub fn admit_writer(
        self: &Arc<Self>,
        paths: &[PathBuf],
        inode: Inode,
        only_appends: bool,
    ) -> Admitted {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| {
            state.held.as_ref().is_some_and(|held| held.covers(paths, || Some(inode)))
        });
        *state.writers.entry((inode, only_appends)).or_default() += 1;
        Admitted(self.clone(), (inode, only_appends))
    }

    /// Holds these paths, with all that is below them and the other names of their files. There is
    /// one holder at a time. FUSE workers wait for it, so it must never wait for the mount.
    pub fn exclusive<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> Exclusive<'_> {
        let paths: BTreeSet<PathBuf> = paths.into_iter().map(Path::to_owned).collect();
        let inodes = self.inodes_of(&paths);
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.held.is_some());
        state.held =
            Some(Held { paths: paths.clone(), inodes: inodes.clone(), stops_changes: false });
        let is_written =
            |state: &mut GateState| state.writers.keys().any(|(one, _)| inodes.contains(one));
        self.changed.wait_while_for(&mut state, is_written, CLOSING_TIME);
        let is_overwritten = |state: &mut GateState| {
            state.writers.keys().any(|(one, appends)| !appends && inodes.contains(one))
        };
        self.changed.wait_while_for(&mut state, is_overwritten, LONGEST_CLOSING_TIME);
        self.stop_changes(&mut state, BTreeSet::new());
        // A rename that was under way may have put another file at a path.
        let now = MutexGuard::unlocked(&mut state, || self.inodes_of(&paths));
        if now != inodes {
            self.stop_changes(&mut state, now);
        }
        Exclusive(self)
    }

    fn stop_changes(&self, state: &mut MutexGuard<'_, GateState>, more: BTreeSet<Inode>) {
        if let Some(held) = &mut state.held {
            held.stops_changes = true;
            held.inodes.extend(more);
        }
        let next = state.passed;
        self.changed.wait_while(state, |state| state.passing.first().is_some_and(|n| *n < next));
    }

    fn inodes_of(&self, paths: &BTreeSet<PathBuf>) -> BTreeSet<Inode> {
        let stats = paths.iter().filter_map(|path| self.tree.lstat(path).ok());
        stats.map(|stat| (stat.st_dev, stat.st_ino)).collect()
    }
}

impl Exclusive<'_> {
    /// Whether the file stays open for writing through the mount. If it were replaced, what is
    /// written to it later would be lost.
    pub fn has_writer(&self, inode: Inode) -> bool {
        self.0.state.lock().writers.range((inode, false)..=(inode, true)).next().is_some()
    }

    pub fn has_writers(&self) -> bool {
        !self.0.state.lock().writers.is_empty()
    }

    /// Whether one of those writers has an offset or a mapping, which new bytes would not fit.
    pub fn has_positioned_writer(&self, inode: Inode) -> bool {
        self.0.state.lock().writers.contains_key(&(inode, false))
    }

    pub fn holds<'p>(&self, mut paths: impl Iterator<Item = &'p Path>) -> bool {
        let state = self.0.state.lock();
        state.held.as_ref().is_some_and(|held| paths.all(|path| held.paths.contains(path)))
    }
}

impl Drop for Exclusive<'_> {
    fn drop(&mut self) {
        self.0.state.lock().held = None;
        self.0.changed.notify_all();
    }
}

impl Drop for Passing<'_> {
    fn drop(&mut self) {
        self.0.state.lock().passing.remove(&self.1);
        self.0.changed.notify_all();
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        let writers = &mut self.0.state.lock().writers;
        match writers.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(writers.remove(&self.1)),
        }
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_covers_what_is_above_and_below_and_other_names() {
        let paths = ["a/b", "c"].map(PathBuf::from).into();
        let held = Held { paths, inodes: [(1, 7)].into(), stops_changes: true };
        let covered = ["a", "a/b", "a/b/c", "a/bb", "a/a", "b", "c", "c.txt"]
            .map(|path| held.covers(&[path], || Some((1, 8))));
        assert_eq!(covered, [true, true, true, false, false, false, true, false]);
        assert!(held.covers(&["b"], || Some((1, 7))));
    }
}
