//! Which of a side's new files are old ones under other names, by git's measure.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use lensfs_history::Hash;
use lensfs_workspace::failure::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Sides;
use crate::base::KEPT_BYTES;
use crate::snapshot::{Entry, Files, TreeSnapshot};

/// The share of the larger file that both must have in common, in percent.
const LEAST_LIKENESS: u64 = 50;

/// Each new path, by its old one.
pub type Renames<'a> = BTreeMap<&'a Path, &'a Path>;

/// How many bytes a text has in each of its lines, by the line's hash.
type LineWeights = FxHashMap<u64, u64>;

fn lines(bytes: &[u8]) -> LineWeights {
    let mut all = LineWeights::default();
    for line in lensfs_text::lines::split(bytes).flat_map(|line| line.chunks(64)) {
        *all.entry(FxBuildHasher.hash_one(lensfs_text::lines::without_ending(line)))
            .or_default() += line.len() as u64;
    }
    all
}

fn only_in<'f>(one: &'f Files, other: &Files) -> Vec<(&'f PathBuf, &'f Entry)> {
    let is_gone = |path| other.get(path).is_none_or(Entry::is_dir);
    one.iter().filter(|(path, entry)| !entry.is_dir() && entry.size > 0 && is_gone(*path)).collect()
}

/// A file that is also changed is looked for only if `matters`, since that takes reading.
pub fn find<'a>(
    sides: Sides<'a>,
    side: &'a TreeSnapshot,
    matters: impl Fn(&Path) -> bool,
) -> Result<Renames<'a>> {
    let (mut gone, mut new) =
        (only_in(&sides.base.files, &side.files), only_in(&side.files, &sides.base.files));
    let mut by_hash: FxHashMap<(u128, u32), Vec<&Path>> = FxHashMap::default();
    let key = |Entry { hash: Hash(hash), mode, .. }: &Entry| (*hash, mode & libc::S_IFMT);
    new.iter().rev().for_each(|(path, entry)| by_hash.entry(key(entry)).or_default().push(path));
    let mut renames = Renames::new();
    // Of several equal files, one that has kept its name comes first.
    for keeps_name in [true, false] {
        gone.retain(|(path, entry)| {
            let same = by_hash.entry(key(entry)).or_default();
            let place =
                same.iter().rposition(|it| !keeps_name || it.file_name() == path.file_name());
            place.map(|place| renames.insert(path, same.remove(place))).is_none()
        });
    }
    let mut taken: FxHashSet<&Path> = renames.values().copied().collect();
    let is_comparable = |entry: &Entry| entry.kind().is_file() && entry.size <= KEPT_BYTES;
    gone.retain(|(path, entry)| is_comparable(entry) && matters(path));
    new.retain(|(path, entry)| {
        is_comparable(entry) && !gone.is_empty() && !taken.contains(path.as_path())
    });
    let mut holders: FxHashMap<u64, Vec<(usize, u64)>> = FxHashMap::default();
    for (index, (path, entry)) in gone.iter().enumerate() {
        for (line, bytes) in lines(&sides.base_bytes.read(path, entry)?.unwrap_or_default()) {
            holders.entry(line).or_default().push((index, bytes));
        }
    }
    let mut pairs = Vec::new();
    for (path, entry) in new {
        let mut common: FxHashMap<usize, u64> = FxHashMap::default();
        for (line, bytes) in lines(&side.read(path)?) {
            for (index, old_bytes) in holders.get(&line).into_iter().flatten() {
                *common.entry(*index).or_default() += bytes.min(*old_bytes);
            }
        }
        for (index, bytes) in common {
            let (old, likeness) = (gone[index].0, 100 * bytes / entry.size.max(gone[index].1.size));
            pairs.extend((likeness >= LEAST_LIKENESS).then_some((
                likeness,
                old.file_name() == path.file_name(),
                old,
                path,
            )));
        }
    }
    pairs.sort_by_key(|(likeness, keeps_name, old, new)| {
        (std::cmp::Reverse((*likeness, *keeps_name)), *old, *new)
    });
    for (_, _, old, new) in pairs {
        if !renames.contains_key(old.as_path()) && taken.insert(new) {
            renames.insert(old, new);
        }
    }
    Ok(renames)
}
