//! The refs of a git directory, whichever backend stores them.

mod files;
mod reftable;
mod value;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};

use crate::{GitDir, Unreadable};
use files::FilesBackend;
use reftable::{Stack, TABLES_LIST};
pub use value::RefValue;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RefKey {
    Ref(BString),
    /// A reflog entry in a reftable, by the name of its ref and its update index.
    Log(BString, u64),
}

impl RefKey {
    pub fn name(&self) -> &BStr {
        let (RefKey::Ref(name) | RefKey::Log(name, _)) = self;
        name.as_bstr()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefChange {
    pub key: RefKey,
    pub before: Option<RefValue>,
    pub after: Option<RefValue>,
}

/// With the files backend, `HEAD` and all under `refs/`. With reftable, all refs, pseudo-refs and
/// reflog entries of the stack.
pub struct Refs {
    values: RefValues,
    backend: Backend,
}

enum Backend {
    Files(FilesBackend),
    Reftable(Stack),
}

type RefValues = BTreeMap<RefKey, RefValue>;
/// Sorted by key. `None` deletes.
type Updates<'a> = [(&'a RefKey, Option<&'a RefValue>)];
/// `None` removes the file.
type Writes = Vec<(PathBuf, Option<Vec<u8>>)>;

impl Refs {
    pub fn read(dir: &dyn GitDir) -> Result<Refs, Unreadable> {
        let mut values = RefValues::new();
        let backend = match dir.read(Path::new(TABLES_LIST))? {
            Some(list) => Backend::Reftable(Stack::read(dir, &list, &mut values)?),
            None => Backend::Files(FilesBackend::read(dir, &mut values)?),
        };
        Ok(Refs { values, backend })
    }

    pub fn get(&self, key: &RefKey) -> Option<&RefValue> {
        self.values.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RefKey, &RefValue)> {
        self.values.iter()
    }

    /// Sorted by key.
    pub fn changes_to(&self, later: &Refs) -> Vec<RefChange> {
        let changed = self.values.iter().filter(|(key, value)| later.get(key) != Some(value));
        let added = later.values.iter().filter(|(key, _)| self.get(key).is_none());
        let change = |(key, _): (&RefKey, _)| RefChange {
            key: key.clone(),
            before: self.get(key).cloned(),
            after: later.get(key).cloned(),
        };
        let mut changes: Vec<_> = changed.chain(added).map(change).collect();
        changes.sort_by(|one, other| one.key.cmp(&other.key));
        changes
    }

    /// Whether both have the same backend, and for reftable the same hash.
    pub fn is_like(&self, other: &Refs) -> bool {
        match (&self.backend, &other.backend) {
            (Backend::Files(_), Backend::Files(_)) => true,
            (Backend::Reftable(one), Backend::Reftable(other)) => {
                one.hash_bytes == other.hash_bytes
            }
            _ => false,
        }
    }

    /// The files to write (`Some`) or remove (`None`) so that these keys get these values and all
    /// others stay. They are in the order in which to do it. The caller makes the directories, and
    /// removes an empty one that is where a file belongs.
    ///
    /// `Err` names a ref that would be in the way, as `refs/heads/a` is for `refs/heads/a/b`, or a
    /// wanted one that this backend cannot hold.
    pub fn writes(&self, wanted: &BTreeMap<RefKey, Option<RefValue>>) -> Result<Writes, BString> {
        let all = wanted.iter().map(|(key, value)| (key, value.as_ref()));
        let updates: Vec<_> = all.filter(|(key, value)| self.get(key) != *value).collect();
        for update in &updates {
            if let (RefKey::Ref(name), Some(_)) = update
                && let Some(other) = self.in_the_way_of(name, wanted)
            {
                return Err(other);
            }
        }
        match &self.backend {
            _ if updates.is_empty() => Ok(Vec::new()),
            Backend::Files(files) => files.writes(&updates),
            Backend::Reftable(stack) => stack.writes(&updates),
        }
    }

    fn in_the_way_of(
        &self,
        name: &[u8],
        wanted: &BTreeMap<RefKey, Option<RefValue>>,
    ) -> Option<BString> {
        let will_exist =
            |key: &RefKey| wanted.get(key).map_or_else(|| self.get(key).is_some(), Option::is_some);
        let mut above = name.find_iter("/").map(|slash| RefKey::Ref(name[..slash].into()));
        // `0` is the byte after `/`.
        let [first, end] = [b"/", b"0"].map(|last| RefKey::Ref([name, last].concat().into()));
        let existing = self.values.range(&first..&end).map(|(key, _)| key);
        let mut below = existing.chain(wanted.range(&first..&end).map(|(key, _)| key));
        let other = above.find(will_exist).or_else(|| below.find(|key| will_exist(key)).cloned());
        other.map(|key| key.name().into())
    }
}
