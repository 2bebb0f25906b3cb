//! The paths in git's index, as `gitformat-index(5)` lays it out.

use bstr::ByteSlice;

/// The times, ids, mode and size before an entry's object name.
const STAT_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// Version 4 stores only what a path adds to the one before, so a small file could take any memory.
const MOST_PATH_BYTES: usize = 512 << 20;

pub type Paths = Vec<Box<[u8]>>;

/// In byte order. `read_shared` gives the file of that name beside the index. `None` if damaged.
pub fn tracked_paths(
    index: &[u8],
    hash_bytes: usize,
    read_shared: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Option<Paths> {
    let (mut paths, extensions) = entries(index, hash_bytes)?;
    if let Some(mut link) = extension(extensions, b"link") {
        let hash = link.split_off(..hash_bytes)?;
        if hash.iter().any(|byte| *byte != 0) {
            let name: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
            let (mut shared, _) =
                entries(&read_shared(&format!("sharedindex.{name}"))?, hash_bytes)?;
            let mut deleted = bits(link, shared.len()).into_iter();
            shared.retain(|_| deleted.next() != Some(true));
            // An entry that only replaces a shared one has no name.
            paths.retain(|path| !path.is_empty());
            paths.append(&mut shared);
        }
    }
    paths.sort();
    // A conflict has an entry for each side.
    paths.dedup();
    Some(paths)
}

/// Also gives what follows them, up to the checksum.
fn entries(index: &[u8], hash_bytes: usize) -> Option<(Paths, &[u8])> {
    let mut rest = index.get(..index.len().checked_sub(hash_bytes)?)?.strip_prefix(b"DIRC")?;
    let version = take(&mut rest).map(u32::from_be_bytes).filter(|it| (2..=4).contains(it))?;
    let (mut paths, mut room) = (Paths::new(), MOST_PATH_BYTES);
    for _ in 0..u32::from_be_bytes(take(&mut rest)?) {
        let before = rest.len();
        rest.split_off(..STAT_BYTES + hash_bytes)?;
        if u16::from_be_bytes(take(&mut rest)?) & HAS_MORE_FLAGS != 0 {
            take::<2>(&mut rest)?;
        }
        let previous = paths.last().filter(|_| version == 4).map_or(&[][..], |path| path);
        let dropped = if version == 4 { varint(&mut rest)? } else { 0 };
        let kept = &previous[..previous.len().checked_sub(dropped)?];
        let path = [kept, rest.split_off(..rest.find_byte(0)?)?].concat();
        rest.split_off(..if version == 4 { 1 } else { 8 - (before - rest.len()) % 8 })?;
        room = room.checked_sub(path.len())?;
        paths.push(path.into());
    }
    Some((paths, rest))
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
fn bits(mut rest: &[u8], count: usize) -> Vec<bool> {
    let words = take::<4>(&mut rest).and_then(|_| take(&mut rest)).map_or(0, u32::from_be_bytes);
    let mut words =
        std::iter::from_fn(|| take(&mut rest).map(u64::from_be_bytes)).take(words as usize);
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

    use super::*;
    use crate::testing::seeded;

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
