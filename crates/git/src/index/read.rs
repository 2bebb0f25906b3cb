//! Git's index, as `gitformat-index(5)` lays it out.

use bstr::ByteSlice;
use lensfs_tree::Stamp;

const ASSUMED_UNCHANGED: u16 = 0x8000;
const HAS_MORE_FLAGS: u16 = 0x4000;
const STAGE: u16 = 0x3000;
/// Among the further flags.
const SKIPS_WORK_TREE: u16 = 0x4000;
const IS_ONLY_INTENDED: u16 = 0x2000;
/// Version 4 stores only what a path adds to the one before, so a small file could take any memory.
const MOST_PATH_BYTES: usize = 512 << 20;

pub type Paths = Vec<Box<[u8]>>;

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
    /// By `git add -N`, so the object says nothing.
    pub is_only_intended: bool,
}

pub fn tracked_paths(
    index: &[u8],
    hash_bytes: usize,
    read_shared: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Option<Paths> {
    Some(tracked(index, hash_bytes, read_shared)?.into_iter().map(|entry| entry.path).collect())
}

/// In byte order. `read_shared` gives the file of that name beside the index. `None` if damaged.
pub fn tracked(
    index: &[u8],
    hash_bytes: usize,
    read_shared: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Option<Vec<IndexEntry>> {
    let (mut all, extensions) = entries(index, hash_bytes)?;
    if let Some(mut link) = extension(extensions, b"link") {
        let hash = link.split_off(..hash_bytes)?;
        if hash.iter().any(|byte| *byte != 0) {
            let name: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
            let (mut shared, _) =
                entries(&read_shared(&format!("sharedindex.{name}"))?, hash_bytes)?;
            let mut deleted = bits(&mut link, shared.len()).into_iter();
            let replaced = bits(&mut link, shared.len()).into_iter().zip(&mut shared);
            // An entry that only replaces a shared one has no name.
            let replacements: Vec<_> = all.extract_if(.., |entry| entry.path.is_empty()).collect();
            for ((_, old), new) in replaced.filter(|(is_set, _)| *is_set).zip(replacements) {
                *old = IndexEntry { path: std::mem::take(&mut old.path), ..new };
            }
            shared.retain(|_| deleted.next() != Some(true));
            all.append(&mut shared);
        }
    }
    all.sort_by(|one, other| one.path.cmp(&other.path));
    // A conflict has an entry for each side.
    all.dedup_by(|one, other| one.path == other.path);
    Some(all)
}

/// Also gives what follows them, up to the checksum.
fn entries(index: &[u8], hash_bytes: usize) -> Option<(Vec<IndexEntry>, &[u8])> {
    let mut rest = index.get(..index.len().checked_sub(hash_bytes)?)?.strip_prefix(b"DIRC")?;
    let version = take(&mut rest).map(u32::from_be_bytes).filter(|it| (2..=4).contains(it))?;
    let (mut all, mut room) = (Vec::<IndexEntry>::new(), MOST_PATH_BYTES);
    for _ in 0..u32::from_be_bytes(take(&mut rest)?) {
        let (before, mut id) = (rest.len(), [0; 32]);
        let stat = take::<40>(&mut rest)?;
        let field = |number: usize| u32::from_be_bytes(stat.as_chunks().0[number]);
        let time = |number| i64::from(field(number)) * 1_000_000_000 + i64::from(field(number + 1));
        id[..hash_bytes].copy_from_slice(rest.split_off(..hash_bytes)?);
        let flags = u16::from_be_bytes(take(&mut rest)?);
        let more =
            if flags & HAS_MORE_FLAGS == 0 { 0 } else { u16::from_be_bytes(take(&mut rest)?) };
        let previous = all.last().filter(|_| version == 4).map_or(&[][..], |entry| &entry.path);
        let dropped = if version == 4 { varint(&mut rest)? } else { 0 };
        let kept = &previous[..previous.len().checked_sub(dropped)?];
        let path = [kept, rest.split_off(..rest.find_byte(0)?)?].concat();
        rest.split_off(..if version == 4 { 1 } else { 8 - (before - rest.len()) % 8 })?;
        room = room.checked_sub(path.len())?;
        all.push(IndexEntry {
            path: path.into(),
            mode: field(6),
            id,
            stamp: Stamp {
                inode: 0,
                size: field(9).into(),
                modified_ns: time(2),
                changed_ns: time(0),
            },
            is_in_conflict: flags & STAGE != 0,
            is_assumed_unchanged: flags & ASSUMED_UNCHANGED != 0 || more & SKIPS_WORK_TREE != 0,
            is_only_intended: more & IS_ONLY_INTENDED != 0,
        });
    }
    Some((all, rest))
}

fn extension<'a>(mut rest: &'a [u8], wanted: &[u8; 4]) -> Option<&'a [u8]> {
    loop {
        let (name, size) = (take::<4>(&mut rest)?, u32::from_be_bytes(take(&mut rest)?));
        let data = rest.split_off(..size as usize)?;
        if name == *wanted {
            return Some(data);
        }
    }
}

/// An EWAH bitmap, as far as its first `count` bits: runs of equal words, each followed by some
/// literal words.
fn bits(rest: &mut &[u8], count: usize) -> Vec<bool> {
    let words = take::<4>(rest).and_then(|_| take(rest)).map_or(0, u32::from_be_bytes);
    // The position of the last marker follows the words.
    let words = rest.split_off(..(words as usize * 8 + 4).min(rest.len())).unwrap_or_default();
    let mut words = words.as_chunks().0.iter().copied().map(u64::from_be_bytes);
    let mut bits = Vec::new();
    while let Some(marker) = words.next().filter(|_| bits.len() < count) {
        let run = ((marker >> 1) as u32 as usize).saturating_mul(64).min(count);
        bits.resize(bits.len() + run, marker & 1 == 1);
        for word in words.by_ref().take((marker >> 33) as usize) {
            bits.extend((0..64).map(|bit| word >> bit & 1 == 1));
        }
    }
    bits
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let [byte] = take(rest)?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn seeded() -> Config {
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
    }

    fn index_of(paths: &[&str]) -> Vec<u8> {
        let mut index = [*b"DIRC", 2u32.to_be_bytes(), (paths.len() as u32).to_be_bytes()].concat();
        for path in paths {
            index.extend([&[0; 62], path.as_bytes(), &vec![0; 8 - (62 + path.len()) % 8]].concat());
        }
        [index, b"link\0\0\0\x2c".into(), vec![2; 44], vec![0; 20]].concat()
    }

    proptest! {
        #![proptest_config(seeded())]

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
