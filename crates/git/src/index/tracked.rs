//! What an index says about the work tree: one entry for each path.

use lensfs_tree::Stamp;

use super::entry::{ASSUMED_UNCHANGED, FullIndexEntry, IS_ONLY_INTENDED, SKIPS_WORK_TREE};
use super::read::IndexFile;

pub type TrackedPaths = Vec<Box<[u8]>>;

#[derive(Clone, Default)]
pub struct IndexEntry {
    pub path: Box<[u8]>,
    pub mode: u32,
    /// The object's name, followed by zeros.
    pub id: [u8; 32],
    /// The file when git last found it equal to the object, with no inode and a size of 32 bits.
    pub stamp: Stamp,
    pub is_in_conflict: bool,
    /// Git does not look at the file, as in a sparse checkout.
    pub is_assumed_unchanged: bool,
    /// It is so because a sparse checkout leaves it out.
    pub skips_work_tree: bool,
    /// By `git add -N`, so the object says nothing.
    pub is_only_intended: bool,
}

pub fn tracked_paths(
    index: &[u8],
    hash_bytes: usize,
    read_shared: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Option<TrackedPaths> {
    Some(tracked(index, hash_bytes, read_shared)?.into_iter().map(|entry| entry.path).collect())
}

/// In byte order. `read_shared` gives the file of that name beside the index. `None` if damaged.
pub fn tracked(
    index: &[u8],
    hash_bytes: usize,
    read_shared: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Option<Vec<IndexEntry>> {
    let mut all = IndexFile::parse(index, hash_bytes)?.with_shared(read_shared)?;
    // A conflict has an entry for each side.
    all.dedup_by(|one, other| one.path == other.path);
    Some(all.into_iter().map(describe).collect())
}

fn describe(entry: FullIndexEntry) -> IndexEntry {
    let nanos = |[seconds, part]: [u32; 2]| i64::from(seconds) * 1_000_000_000 + i64::from(part);
    IndexEntry {
        mode: entry.mode,
        id: entry.id,
        stamp: Stamp {
            inode: 0,
            size: entry.stat.size.into(),
            modified_ns: nanos(entry.stat.modified),
            changed_ns: nanos(entry.stat.changed),
        },
        is_in_conflict: entry.stage() != 0,
        is_assumed_unchanged: entry.flags & ASSUMED_UNCHANGED != 0
            || entry.more_flags & SKIPS_WORK_TREE != 0,
        skips_work_tree: entry.more_flags & SKIPS_WORK_TREE != 0,
        is_only_intended: entry.more_flags & IS_ONLY_INTENDED != 0,
        path: entry.path,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn index_of(paths: &[&str]) -> Vec<u8> {
        let mut index = [*b"DIRC", 2u32.to_be_bytes(), (paths.len() as u32).to_be_bytes()].concat();
        for path in paths {
            index.extend([&[0; 62], path.as_bytes(), &vec![0; 8 - (62 + path.len()) % 8]].concat());
        }
        [index, b"link\0\0\0\x2c".into(), vec![2; 44], vec![0; 20]].concat()
    }

    proptest! {
        #![proptest_config(lensfs_testing::seeded())]

        #[test]
        fn a_damaged_index_gives_ordered_paths_or_none(
            damage in prop::collection::vec((0..220usize, any::<u8>()), 0..4),
            length in 150..300usize,
        ) {
            let mut index = index_of(&["a", "b/c"]);
            damage.iter().for_each(|&(at, byte)| index[at] = byte);
            index.truncate(length);
            let paths = tracked_paths(&index, 20, |_| Some(index_of(&["b"])));
            prop_assert!(paths.as_ref().is_none_or(|paths| paths.is_sorted()));
            if damage.is_empty() && length >= 220 {
                prop_assert_eq!(paths.map(|paths| paths.len()), Some(3));
            }
        }
    }
}
