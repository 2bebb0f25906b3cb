//! Laying out one table, with no padding, shared prefixes or obj blocks, which are all optional.

use bstr::BString;
use miniz_oxide::deflate::compress_to_vec_zlib;

use super::header::{Header, to_u24};
use super::{DELETION, ID, ID_AND_PEELED, INDEX_BLOCK, LOG_BLOCK, LOG_ENTRY, REF_BLOCK, SYMBOLIC};
use crate::bytes::put_varint;
use crate::refs::value::{Peeled, RefContent};
use crate::refs::{RefKey, RefValue, Updates};

/// A block ends with the record that takes it past this size.
const BLOCK_BYTES: usize = 4096;
/// The same for an index, which is best in one block. Its restart points still fit in 16 bits.
const INDEX_BLOCK_BYTES: usize = 4 << 20;
/// With this, the length of any block fits in 24 bits.
const MOST_RECORD_BYTES: usize = 8 << 20;
const RESTART_INTERVAL: usize = 32;

struct EncodedRecord {
    key: Vec<u8>,
    kind: usize,
    value: Vec<u8>,
}

/// `Err` names a ref whose value does not fit in such a table.
pub fn table(header: &Header, updates: &Updates) -> Result<Vec<u8>, BString> {
    let (mut refs, mut logs) = (Vec::new(), Vec::new());
    for (key, value) in updates {
        let record = record(key, *value, header.hash_bytes).ok_or_else(|| key.name().to_owned())?;
        if matches!(key, RefKey::Ref(_)) { &mut refs } else { &mut logs }.push(record);
    }
    logs.sort_by(|one, other| one.key.cmp(&other.key));

    let mut writer = TableWriter { out: header.to_bytes(), next_block: 0 };
    let ref_index = writer.section(REF_BLOCK, &refs);
    let log_position = if logs.is_empty() { 0 } else { writer.next_block };
    let log_index = writer.section(LOG_BLOCK, &logs);

    let mut footer = header.to_bytes();
    for position in [ref_index, 0, 0, log_position, log_index] {
        footer.extend((position as u64).to_be_bytes());
    }
    footer.extend(crc32fast::hash(&footer).to_be_bytes());
    writer.out.extend(footer);
    Ok(writer.out)
}

fn record(key: &RefKey, value: Option<&RefValue>, hash_bytes: usize) -> Option<EncodedRecord> {
    let name = key.name();
    let is_ref = matches!(key, RefKey::Ref(_));
    let (key, mut bytes) = match key {
        // A ref's update index is stored as a delta from the table's lowest, and here it is 0.
        RefKey::Ref(_) => (name.to_vec(), vec![0]),
        // The newest entry sorts first.
        RefKey::Log(_, index) => ([name, &b"\0"[..], &(!index).to_be_bytes()].concat(), Vec::new()),
    };
    let kind = match value.map(|value| &value.0) {
        None => DELETION,
        Some(RefContent::Direct { id, peeled: Peeled(peeled) })
            if is_ref && id.len() == hash_bytes =>
        {
            bytes.extend(id.iter().chain(peeled.iter().flatten()));
            if peeled.is_some() { ID_AND_PEELED } else { ID }
        }
        Some(RefContent::Symbolic(target)) if is_ref => {
            put_varint(&mut bytes, target.len());
            bytes.extend(target.iter());
            SYMBOLIC
        }
        Some(RefContent::Log { old, new, rest }) if !is_ref && new.len() == hash_bytes => {
            bytes.extend(old.iter().chain(new).chain(rest.iter()));
            LOG_ENTRY
        }
        Some(_) => return None,
    };
    let fits = key.len() + bytes.len() <= MOST_RECORD_BYTES;
    (fits && !name.is_empty() && !name.contains(&0)).then_some(EncodedRecord {
        key,
        kind,
        value: bytes,
    })
}

struct TableWriter {
    out: Vec<u8>,
    /// Where the next block starts: the end of `out`, or 0 for the first, which includes the
    /// header.
    next_block: usize,
}

impl TableWriter {
    /// Gives the position of the section's index, or 0 if it is too small to need one.
    fn section(&mut self, kind: u8, records: &[EncodedRecord]) -> usize {
        let index = self.blocks(kind, records, BLOCK_BYTES);
        if index.len() < 2 {
            return 0;
        }
        let position = self.next_block;
        self.blocks(INDEX_BLOCK, &index, INDEX_BLOCK_BYTES);
        position
    }

    /// Gives an index record for each block.
    fn blocks(&mut self, kind: u8, records: &[EncodedRecord], size: usize) -> Vec<EncodedRecord> {
        let (out, mut index) = (&mut self.out, Vec::new());
        let mut records = records.iter().peekable();
        while let Some(mut last) = records.peek().copied() {
            let start = self.next_block;
            out.extend([kind, 0, 0, 0]);
            let (contents, mut restarts) = (out.len(), Vec::new());
            for (number, record) in records.by_ref().enumerate() {
                if number % RESTART_INTERVAL == 0 {
                    restarts.push(to_u24(out.len() - start));
                }
                put_varint(out, 0);
                put_varint(out, record.key.len() << 3 | record.kind);
                out.extend(record.key.iter().chain(&record.value));
                last = record;
                if out.len() - start >= size {
                    break;
                }
            }
            out.extend(restarts.as_flattened());
            out.extend((restarts.len() as u16).to_be_bytes());
            let length = to_u24(out.len() - start);
            out[contents - 3..contents].copy_from_slice(&length);
            if kind == LOG_BLOCK {
                let inflated = out.split_off(contents);
                out.extend(compress_to_vec_zlib(&inflated, 6));
            }
            self.next_block = out.len();
            let mut value = Vec::new();
            put_varint(&mut value, start);
            index.push(EncodedRecord { key: last.key.clone(), kind: 0, value });
        }
        index
    }
}
