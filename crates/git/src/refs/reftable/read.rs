//! Parsing one table. All of it is read in order, so its indexes and obj blocks are not needed.

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};

use super::header::{Header, from_u24};
use super::{
    DELETION, ID, ID_AND_PEELED, INDEX_BLOCK, LOG_BLOCK, LOG_ENTRY, OBJ_BLOCK, REF_BLOCK, SYMBOLIC,
};
use crate::bytes::{length, take, varint};
use crate::refs::value::{Peeled, RefContent};
use crate::refs::{RefKey, RefValue, RefValues};

/// What a footer has after its copy of the header: five positions and a checksum.
const FOOTER_BYTES: usize = 44;
/// About what a record takes in memory, apart from its bytes.
const RECORD_BYTES: usize = 192;

/// A key with its value, or with `None` if it is deleted.
type ParsedRecord = (RefKey, Option<RefContent>);
/// Takes a key, a type, what follows them, and the length of an id.
type Parse = fn(&[u8], usize, &mut &[u8], usize) -> Option<ParsedRecord>;

/// Applies a table to the values of those below it, and takes the memory it needs from `room`.
pub fn merge(table: &[u8], values: &mut RefValues, room: &mut usize) -> Option<Header> {
    let mut rest = table;
    let header = Header::parse(&mut rest)?;
    let start = table.len() - rest.len();
    let (body, footer) = table.split_at(table.len().checked_sub(start + FOOTER_BYTES)?);
    let (footer, checksum) = footer.split_last_chunk()?;
    if crc32fast::hash(footer) != u32::from_be_bytes(*checksum) {
        return None;
    }
    let positions = footer.strip_prefix(body.get(..start)?)?.as_chunks().0;
    let log_position = usize::try_from(u64::from_be_bytes(*positions.get(3)?)).ok()?;
    *room = room.checked_sub(table.len())?;
    let mut reader = TableReader { body, header, values, room };

    // The first block counts the header of the table as its own.
    let (mut block, mut at) = (0, start);
    while body.get(at) == Some(&REF_BLOCK) {
        at = reader.ref_block(block, at)?;
        block = at;
    }
    match body.get(at) {
        None | Some(&(INDEX_BLOCK | OBJ_BLOCK | LOG_BLOCK)) => {}
        Some(_) => return None,
    }
    if log_position != 0 {
        (block, at) = (log_position, log_position);
        body.get(at).filter(|kind| **kind == LOG_BLOCK)?;
    }
    while body.get(at) == Some(&LOG_BLOCK) {
        at = reader.log_block(block, at)?;
        block = at;
    }
    matches!(body.get(at), None | Some(&(INDEX_BLOCK | OBJ_BLOCK))).then_some(reader.header)
}

struct TableReader<'a> {
    /// The table without its footer.
    body: &'a [u8],
    header: Header,
    values: &'a mut RefValues,
    room: &'a mut usize,
}

impl<'a> TableReader<'a> {
    /// For the block that starts at `block` and has its type at `at`: the length of its records and
    /// restart points, and the bytes from there on.
    fn open(&self, block: usize, at: usize) -> Option<(usize, &'a [u8])> {
        let mut rest = self.body.get(at + 1..)?;
        Some((from_u24(take(&mut rest)?).checked_sub(at + 4 - block)?, rest))
    }

    /// Gives the start of the next block.
    fn ref_block(&mut self, block: usize, at: usize) -> Option<usize> {
        let (size, rest) = self.open(block, at)?;
        self.records(rest.get(..size)?, ref_record)?;
        let end = at + 4 + size;
        Some(if rest.get(size) == Some(&0) { end.max(block + self.header.block_size) } else { end })
    }

    /// Gives the start of the next block.
    fn log_block(&mut self, block: usize, at: usize) -> Option<usize> {
        let (size, rest) = self.open(block, at)?;
        *self.room = self.room.checked_sub(size)?;
        let flags = inflate_flags::TINFL_FLAG_PARSE_ZLIB_HEADER
            | inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
        let mut inflated = vec![0; size];
        let (status, used, filled) =
            decompress(&mut DecompressorOxide::new(), rest, &mut inflated, 0, flags);
        if status != TINFLStatus::Done || filled != size {
            return None;
        }
        self.records(&inflated, log_record)?;
        Some(at + 4 + used)
    }

    fn records(&mut self, block: &[u8], parse: Parse) -> Option<()> {
        let (rest, restarts) = block.split_last_chunk()?;
        let end = rest.len().checked_sub(3 * usize::from(u16::from_be_bytes(*restarts)))?;
        let (mut rest, mut key) = (&rest[..end], Vec::new());
        while !rest.is_empty() {
            let before = rest.len();
            let kept = length(&mut rest).filter(|kept| *kept <= key.len())?;
            let added_and_type = length(&mut rest)?;
            key.truncate(kept);
            key.extend(rest.split_off(..added_and_type >> 3)?);
            let record = parse(&key, added_and_type & 7, &mut rest, self.header.hash_bytes)?;
            *self.room = self.room.checked_sub(RECORD_BYTES + kept + before - rest.len())?;
            match record {
                (key, Some(kind)) => self.values.insert(key, RefValue(kind)),
                (key, None) => self.values.remove(&key),
            };
        }
        Some(())
    }
}

fn ref_record(
    name: &[u8],
    kind: usize,
    rest: &mut &[u8],
    hash_bytes: usize,
) -> Option<ParsedRecord> {
    let _update_index = varint(rest)?;
    let mut id = || rest.split_off(..hash_bytes).map(Vec::from);
    let value = match kind {
        DELETION => None,
        ID => Some(RefContent::Direct { id: id()?, peeled: Peeled(None) }),
        ID_AND_PEELED => Some(RefContent::Direct { id: id()?, peeled: Peeled(Some(id()?)) }),
        SYMBOLIC => Some(RefContent::Symbolic(string(rest)?.into())),
        _ => return None,
    };
    Some((RefKey::Ref(name.into()), value))
}

fn log_record(
    key: &[u8],
    kind: usize,
    rest: &mut &[u8],
    hash_bytes: usize,
) -> Option<ParsedRecord> {
    let (name, update_index) = key.split_last_chunk()?;
    let key = RefKey::Log(name.strip_suffix(b"\0")?.into(), !u64::from_be_bytes(*update_index));
    let value = match kind {
        DELETION => None,
        LOG_ENTRY => {
            let (old, new) = (rest.split_off(..hash_bytes)?, rest.split_off(..hash_bytes)?);
            let all = *rest;
            let (_name, _email, _time) = (string(rest)?, string(rest)?, varint(rest)?);
            let (_zone, _message) = (take::<2>(rest)?, string(rest)?);
            let rest = all[..all.len() - rest.len()].into();
            Some(RefContent::Log { old: old.into(), new: new.into(), rest })
        }
        _ => return None,
    };
    Some((key, value))
}

fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = length(rest)?;
    rest.split_off(..size)
}
