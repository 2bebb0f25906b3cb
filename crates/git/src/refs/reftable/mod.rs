//! The reftable backend: a stack of tables, of which the later ones win.
//!
//! The format is that of `Documentation/technical/reftable.txt` in git's source.

mod header;
mod read;
mod write;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::{RefKey, RefValues, Updates, Writes};
use crate::{GitDir, Unreadable};
use header::Header;

pub const TABLES_LIST: &str = "reftable/tables.list";
/// Names share prefixes and logs are compressed, so a small stack could take any memory.
const MOST_BYTES: usize = 512 << 20;

/// The types of blocks.
const REF_BLOCK: u8 = b'r';
const INDEX_BLOCK: u8 = b'i';
const OBJ_BLOCK: u8 = b'o';
const LOG_BLOCK: u8 = b'g';

/// The types of records.
const DELETION: usize = 0;
const ID: usize = 1;
const ID_AND_PEELED: usize = 2;
const SYMBOLIC: usize = 3;
const LOG_ENTRY: usize = 1;

pub struct Stack {
    pub hash_bytes: usize,
    /// The lines of `tables.list`, each ended.
    list: Vec<u8>,
    next_update_index: u64,
}

impl Stack {
    /// A stack with no table is unreadable: it has no `HEAD`, and does not tell its hash.
    pub fn read(
        dir: &dyn GitDir,
        list: &[u8],
        values: &mut RefValues,
    ) -> Result<Stack, Unreadable> {
        let (mut hash_bytes, mut lines, mut last, mut room) = (None, Vec::new(), 0, MOST_BYTES);
        for name in list.split_str("\n").filter(|name| !name.is_empty()) {
            if name.contains(&b'/') {
                return Err(Unreadable);
            }
            let path = Path::new("reftable").join(OsStr::from_bytes(name));
            let table = dir.read(&path)?.ok_or(Unreadable)?;
            let header = read::merge(&table, values, &mut room).ok_or(Unreadable)?;
            if *hash_bytes.get_or_insert(header.hash_bytes) != header.hash_bytes {
                return Err(Unreadable);
            }
            last = header.max_update_index.max(last);
            lines.extend(name.iter().chain(b"\n"));
        }
        Ok(Stack {
            hash_bytes: hash_bytes.ok_or(Unreadable)?,
            list: lines,
            next_update_index: last.checked_add(1).ok_or(Unreadable)?,
        })
    }

    /// A new table, and then the list that has it on top.
    pub fn writes(&self, updates: &Updates) -> Result<Writes, BString> {
        // A log entry keeps its update index, which is its place in the reflog. Git must give
        // later entries a higher one.
        let logs = updates.iter().filter_map(|(key, _)| match key {
            RefKey::Log(_, update_index) => Some(*update_index),
            RefKey::Ref(_) => None,
        });
        let (min, max) = (self.next_update_index, logs.fold(self.next_update_index, u64::max));
        let header = Header {
            hash_bytes: self.hash_bytes,
            block_size: 0,
            min_update_index: min,
            max_update_index: max,
        };
        let table = write::table(&header, updates)?;
        // Git ends the name with a random number.
        let name = format!("0x{min:012x}-0x{max:012x}-{:08x}.ref", crc32fast::hash(&table));
        let list = [&self.list, name.as_bytes(), b"\n"].concat();
        Ok(vec![(Path::new("reftable").join(name), Some(table)), (TABLES_LIST.into(), Some(list))])
    }
}
