//! Removing one change from an index that may have changed again since.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::entry::{FullIndexEntry, Stat};
use super::write::index_file;
use super::{GitIndex, IndexFormat};
use crate::bytes::SHA1_BYTES;

/// For when none of the three indexes has a file.
const PLAIN: IndexFormat = IndexFormat { version: 2, hash_bytes: SHA1_BYTES, is_sparse: false };

impl GitIndex {
    /// `self` without the change from `before` to `after`, as the bytes of an index file.
    ///
    /// `Err` names a path that now matches neither `before` nor `after`, or that conflicts with one
    /// to be restored. With `force`, such a path is set as in `before`, and only an id of a
    /// different hash function is refused.
    pub fn take_back(
        &self,
        before: &GitIndex,
        after: &GitIndex,
        force: bool,
    ) -> Result<Vec<u8>, BString> {
        let paths = self.paths_to_put_back(before, after, force)?;
        let format = self.format.or(before.format).or(after.format).unwrap_or(PLAIN);
        let is_same_hash = before.format.is_none_or(|it| it.hash_bytes == format.hash_bytes);

        // Git trusts stat data only if the file is older than the index, and the new index is
        // younger than the old one. The old one was written no earlier than its latest ctime, so
        // files from before that second were trusted already. Git must read the others again.
        let written = self.entries.iter().map(|entry| entry.stat.changed[0]).max().unwrap_or(0);
        let trusted = |stat: Stat| if stat.modified[0] < written { stat } else { Stat::default() };

        let kept = self.entries.iter().filter(|entry| !paths.contains(&*entry.path));
        let mut entries: Vec<_> = kept.map(|entry| (entry, trusted(entry.stat))).collect();
        for entry in paths.iter().flat_map(|path| before.at(path)) {
            if !is_same_hash {
                return Err(entry.path.as_bstr().into());
            }
            entries.push((entry, Stat::default()));
        }
        entries.sort_by_key(|(entry, _)| entry.key());
        Ok(index_file(&entries, format))
    }

    fn paths_to_put_back<'a>(
        &'a self,
        before: &'a GitIndex,
        after: &'a GitIndex,
        force: bool,
    ) -> Result<BTreeSet<&'a [u8]>, BString> {
        let differs = |index: &GitIndex, path: &[u8]| index.at(path) != before.at(path);
        let all = before.entries.iter().chain(&after.entries).map(|entry| &*entry.path);
        let mut paths: BTreeSet<_> = all.filter(|path| differs(after, path)).collect();
        let is_neither = |path: &&[u8]| differs(self, path) && self.at(path) != after.at(path);
        if !force && let Some(path) = paths.iter().copied().find(is_neither) {
            return Err(path.into());
        }
        let mut unchecked: Vec<_> = paths.iter().rev().copied().collect();
        while let Some(path) = unchecked.pop() {
            for other in self.above_and_below(path) {
                // A file and a directory may share a name at different stages. A sparse directory
                // may share it with nothing, and hides whether the paths below it have changed.
                let clashes = is_sparse_dir(path)
                    || is_sparse_dir(&other.path)
                    || before.at(path).iter().any(|entry| entry.stage() == other.stage());
                if !clashes || !differs(self, &other.path) || !paths.insert(&other.path) {
                    continue;
                }
                if !force {
                    return Err(other.path.as_bstr().into());
                }
                unchecked.push(&other.path);
                if is_sparse_dir(&other.path) {
                    // The files that a sparse directory stood for must all be listed again.
                    let below = before.below(&other.path).iter().map(|entry| &*entry.path);
                    unchecked.extend(below.filter(|path| paths.insert(path)));
                }
            }
        }
        paths.retain(|path| differs(self, path));
        Ok(paths)
    }

    /// All stages of a path.
    fn at(&self, path: &[u8]) -> &[FullIndexEntry] {
        let rest = self.starting_at(path);
        &rest[..rest.iter().take_while(|entry| *entry.path == *path).count()]
    }

    /// `dir` ends in a slash.
    fn below(&self, dir: &[u8]) -> &[FullIndexEntry] {
        let rest = self.starting_at(dir);
        &rest[..rest.partition_point(|entry| entry.path.starts_with(dir))]
    }

    fn starting_at(&self, path: &[u8]) -> &[FullIndexEntry] {
        &self.entries[self.entries.partition_point(|entry| *entry.path < *path)..]
    }

    /// The entries that name a directory of `path`, or that have `path` as a directory.
    fn above_and_below<'a>(&'a self, path: &'a [u8]) -> impl Iterator<Item = &'a FullIndexEntry> {
        let dirs = path.find_iter("/").flat_map(|slash| [&path[..slash], &path[..=slash]]);
        let as_dir = [path.strip_suffix(b"/").unwrap_or(path), b"/"].concat();
        let all = dirs.flat_map(|dir| self.at(dir)).chain(self.below(&as_dir));
        all.filter(move |entry| *entry.path != *path)
    }
}

fn is_sparse_dir(path: &[u8]) -> bool {
    path.ends_with(b"/")
}
