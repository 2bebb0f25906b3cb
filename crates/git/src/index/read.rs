//! Parsing git's index, as `gitformat-index(5)` lays it out.

use bstr::ByteSlice;

use super::entry::{FullIndexEntry, HAS_MORE_FLAGS, NAME_LENGTH, Stat};
use crate::bytes::{hex, is_zero, length, take};

/// Version 4 stores only what a path adds to the one before, so a small file could take any memory.
const MOST_PATH_BYTES: usize = 512 << 20;

/// Its signature and its data.
type Extension<'a> = ([u8; 4], &'a [u8]);

/// One index file, without the shared index that it may link to.
pub struct IndexFile<'a> {
    pub version: u32,
    hash_bytes: usize,
    entries: Vec<FullIndexEntry>,
    extensions: Vec<Extension<'a>>,
    /// Whether paths have their stated lengths, and the extensions end where the checksum starts.
    pub adds_up: bool,
}

impl<'a> IndexFile<'a> {
    pub fn parse(index: &'a [u8], hash_bytes: usize) -> Option<IndexFile<'a>> {
        let mut rest = index.get(..index.len().checked_sub(hash_bytes)?)?.strip_prefix(b"DIRC")?;
        let version = take(&mut rest).map(u32::from_be_bytes).filter(|it| (2..=4).contains(it))?;
        let (mut entries, mut room, mut adds_up) =
            (Vec::<FullIndexEntry>::new(), MOST_PATH_BYTES, true);
        for _ in 0..u32::from_be_bytes(take(&mut rest)?) {
            let (before, mut id) = (rest.len(), [0; 32]);
            let (stat, mode) = Stat::parse(&take(&mut rest)?);
            id.get_mut(..hash_bytes)?.copy_from_slice(rest.split_off(..hash_bytes)?);
            let flags = u16::from_be_bytes(take(&mut rest)?);
            let more_flags =
                if flags & HAS_MORE_FLAGS == 0 { 0 } else { u16::from_be_bytes(take(&mut rest)?) };
            let previous = entries.last().filter(|_| version == 4).map_or(&[][..], |it| &it.path);
            let dropped = if version == 4 { length(&mut rest)? } else { 0 };
            let kept = &previous[..previous.len().checked_sub(dropped)?];
            let path = [kept, rest.split_off(..rest.find_byte(0)?)?].concat();
            rest.split_off(..if version == 4 { 1 } else { 8 - (before - rest.len()) % 8 })?;
            room = room.checked_sub(path.len())?;
            adds_up &= usize::from(flags & NAME_LENGTH) == path.len().min(NAME_LENGTH.into());
            let flags = flags & !(HAS_MORE_FLAGS | NAME_LENGTH);
            entries.push(FullIndexEntry { path: path.into(), mode, id, flags, more_flags, stat });
        }
        let mut extensions = Vec::new();
        while let Some((extension, after)) = split_extension(rest) {
            extensions.push(extension);
            rest = after;
        }
        adds_up &= rest.is_empty();
        Some(IndexFile { version, hash_bytes, entries, extensions, adds_up })
    }

    pub fn extension(&self, wanted: &[u8; 4]) -> Option<&'a [u8]> {
        self.extensions.iter().find(|(name, _)| name == wanted).map(|(_, data)| *data)
    }

    /// Only an extension that starts with a capital may be ignored.
    pub fn is_understood(&self) -> bool {
        let is_fine =
            |name: &[u8; 4]| name[0].is_ascii_uppercase() || [b"link", b"sdir"].contains(&name);
        self.extensions.iter().all(|(name, _)| is_fine(name))
    }

    /// All entries, by path and stage. `read_shared` gives the file of that name beside the index.
    pub fn with_shared(
        self,
        read_shared: impl FnOnce(&str) -> Option<Vec<u8>>,
    ) -> Option<Vec<FullIndexEntry>> {
        let (link, mut all) = (self.extension(b"link"), self.entries);
        if let Some(mut link) = link {
            let hash = link.split_off(..self.hash_bytes)?;
            if !is_zero(hash) {
                let shared = read_shared(&format!("sharedindex.{}", hex(hash)))?;
                let mut shared = IndexFile::parse(&shared, self.hash_bytes)?.entries;
                let mut deleted = bits(&mut link, shared.len()).into_iter();
                let replaced = bits(&mut link, shared.len()).into_iter().zip(&mut shared);
                // An entry that only replaces a shared one has no name.
                let replacements: Vec<_> = all.extract_if(.., |it| it.path.is_empty()).collect();
                for ((_, old), new) in replaced.filter(|(is_set, _)| *is_set).zip(replacements) {
                    *old = FullIndexEntry { path: std::mem::take(&mut old.path), ..new };
                }
                shared.retain(|_| deleted.next() != Some(true));
                all.append(&mut shared);
            }
        }
        all.sort_by(|one, other| one.key().cmp(&other.key()));
        Some(all)
    }
}

/// The first extension, and what follows it.
fn split_extension(mut rest: &[u8]) -> Option<(Extension<'_>, &[u8])> {
    let (name, size) = (take(&mut rest)?, u32::from_be_bytes(take(&mut rest)?));
    Some(((name, rest.split_off(..size as usize)?), rest))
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
