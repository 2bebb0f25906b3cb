//! Where a transaction puts its slots: near their files, in directories that it does not move.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use lensfs_tree::{Tree, fd_path};
use rustix::fs::{Access, AtFlags, CWD, StatxFlags};

use super::{Action, Transaction};
use lensfs_tree::STAGING_PREFIX;

/// More slots than this get a directory of their own, since directories do not shrink again.
const MOST_IN_OPEN: usize = 64;

pub struct Slots {
    prefix: String,
    /// The paths that files leave or arrive at.
    unstable: BTreeSet<PathBuf>,
    /// For each directory of a path in the transaction, the nearest one that can hold slots.
    hosts: BTreeMap<PathBuf, PathBuf>,
    /// How many slots each of those may get.
    demand: BTreeMap<PathBuf, usize>,
    count: usize,
}

/// The start of the names of one transaction's slots.
pub fn prefix(token: u64) -> String {
    format!("{STAGING_PREFIX}{token:x}")
}

impl Slots {
    pub fn new(tree: &Tree, transaction: &Transaction, token: u64) -> Slots {
        let actions = &transaction.actions;
        // An undo gives each file its attributes itself, so it can stage them all in one directory.
        let is_bulk = transaction.step.undoes.is_some() && actions.len() > MOST_IN_OPEN;
        let root =
            mount_of(tree, Path::new("")).filter(|_| is_bulk && is_writable(tree, Path::new("")));
        let moving = actions
            .iter()
            .flat_map(|it| it.arrives().iter().map(PathBuf::as_path).chain(it.leaves()));
        let unstable = moving.map(Path::to_owned).collect();
        let (hosts, demand) = Default::default();
        let mut slots = Slots { prefix: prefix(token), unstable, hosts, demand, count: 0 };
        let sealed: BTreeSet<&Path> = actions
            .iter()
            .filter(|it| matches!(it, Action::Seal(..)))
            .flat_map(Action::paths)
            .collect();
        let stays_writable = |dir: &Path| !sealed.contains(dir) && is_writable(tree, dir);
        let needs_slot = |action: &&Action| {
            !matches!(action, Action::Seal(..) | Action::Update { body: None, .. })
        };
        for dir in
            actions.iter().filter(needs_slot).flat_map(Action::paths).filter_map(Path::parent)
        {
            if !slots.hosts.contains_key(dir) {
                let host = dir.ancestors().find(|dir| slots.is_stable(dir) && stays_writable(dir));
                let host = host.filter(|host| root.is_none() || mount_of(tree, host) != root);
                slots.hosts.insert(dir.into(), host.unwrap_or(Path::new("")).into());
            }
            *slots.demand.entry(slots.hosts[dir].clone()).or_default() += 1;
        }
        // A root that is not writable throughout is opened just to make and remove one directory.
        if let Some(count) =
            slots.demand.get_mut(Path::new("")).filter(|_| !stays_writable(Path::new("")))
        {
            *count = usize::MAX;
        }
        slots
    }

    /// Whether the same directory is at this path before and after.
    pub fn is_stable(&self, dir: &Path) -> bool {
        !dir.ancestors().any(|above| self.unstable.contains(above))
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Path> {
        self.demand.keys().map(PathBuf::as_path)
    }

    /// The directories that must be made for slots.
    pub fn own_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.hosts()
            .filter(|host| self.demand[*host] > MOST_IN_OPEN)
            .map(|host| host.join(&self.prefix))
    }

    /// A new slot, for a file that has or gets this path.
    pub fn next(&mut self, path: &Path) -> PathBuf {
        self.count += 1;
        let (host, name) =
            (&self.hosts[path.parent().unwrap_or(path)], format!("{}-{}", self.prefix, self.count));
        if self.demand[host] > MOST_IN_OPEN {
            host.join(&self.prefix).join(name)
        } else {
            host.join(name)
        }
    }
}

/// A file cannot be renamed from one to another.
fn mount_of(tree: &Tree, dir: &Path) -> Option<(u32, u32, u64)> {
    let found =
        rustix::fs::statx(tree.directory(dir).ok()?, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)
            .ok()?;
    Some((found.stx_dev_major, found.stx_dev_minor, found.stx_mnt_id))
}

pub fn is_writable(tree: &Tree, dir: &Path) -> bool {
    let wanted = Access::WRITE_OK | Access::EXEC_OK;
    let check = |dir| rustix::fs::accessat(CWD, fd_path(&dir), wanted, AtFlags::EACCESS);
    tree.directory(dir).and_then(check).is_ok()
}
