//! The index on disk: immutable, mapped, and rebuilt if anything about it is wrong.
//!
//! Files whose filters have the same size form groups. A group is stored by rows: row `n` holds
//! bit `n` of each of its files, so one cache line answers for up to 512 files.
//!
//! Layout: the groups' rows; a table with, for each group, its shape and its files; the table's
//! offset; a checksum of all before it; [`MAGIC`]. Numbers are little-endian `u64`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use lensfs_tree::Stamp;
use memmap2::{Mmap, MmapOptions};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::Prefilter;
use super::grams::{LARGEST_LOG, SMALLEST_LOG};
use lensfs_history::PrivateDir;

pub const NAME: &str = "index";
/// Changes with the layout, and with how grams are hashed.
const MAGIC: &[u8; 8] = b"lensidx1";
pub const WIDEST_ROW: usize = 64;

pub struct IndexedFile<'a> {
    pub path: &'a Path,
    pub stamp: Stamp,
    pub is_binary: bool,
}

struct FilterGroup {
    offset: usize,
    log: u32,
    files: usize,
}

pub struct GramIndex {
    map: Mmap,
    groups: Vec<FilterGroup>,
    /// Where each file's entry is. A file's place in this list is its slot.
    entries: Vec<usize>,
}

impl GramIndex {
    pub fn load(dir: &PrivateDir) -> io::Result<GramIndex> {
        let file = File::open(dir.path(NAME))?;
        // SAFETY: the file is lensfs's own, in a private directory, and is only ever replaced by
        // a rename, never changed in place.
        let map = unsafe { MmapOptions::new().populate().map(&file)? };
        let (groups, entries) = read_table(&map)
            .ok_or_else(|| io::Error::other("it is damaged, or from another version"))?;
        Ok(GramIndex { map, groups, entries })
    }

    pub fn bytes(&self) -> usize {
        self.map.len()
    }

    /// In the order of slots.
    pub fn entries(&self) -> impl Iterator<Item = Option<IndexedFile<'_>>> {
        self.entries.iter().map(|&at| IndexReader(&self.map[at..]).entry())
    }

    /// The slots of the files that may pass the prefilter, in rising order.
    pub fn slots(&self, prefilter: &Prefilter) -> Vec<u32> {
        let (mut slots, mut first) = (Vec::new(), 0);
        for group in &self.groups {
            let width = group.files.div_ceil(8);
            let mut row = [0; WIDEST_ROW];
            row[..width].fill(u8::MAX);
            self.narrow(group, prefilter, &mut row[..width]);
            for (at, &byte) in row[..width].iter().enumerate().filter(|(_, byte)| **byte != 0) {
                let set = (0..8).filter(|bit| byte >> bit & 1 == 1).map(|bit| at * 8 + bit);
                slots.extend(
                    set.filter(|&file| file < group.files).map(|file| (first + file) as u32),
                );
            }
            first += group.files;
        }
        slots
    }

    fn narrow(&self, group: &FilterGroup, prefilter: &Prefilter, files: &mut [u8]) {
        match prefilter {
            Prefilter::None => {}
            Prefilter::All(prefilters) => {
                prefilters.iter().for_each(|prefilter| self.narrow(group, prefilter, files))
            }
            // The rows are tested for zero only every few grams, so that their cache misses
            // overlap.
            Prefilter::Grams(grams) => {
                for batch in grams.chunks(4) {
                    if files.iter().fold(0, |any, byte| any | byte) == 0 {
                        break;
                    }
                    for &bit in batch.as_flattened() {
                        let row = &self.map[group.offset
                            + (bit as usize & ((1 << group.log) - 1)) * files.len()..];
                        files.iter_mut().zip(row).for_each(|(files, row)| *files &= row);
                    }
                }
            }
            Prefilter::Any(prefilters) => {
                let mut union = [0; WIDEST_ROW];
                for prefilter in prefilters {
                    let branch = &mut [0; WIDEST_ROW][..files.len()];
                    branch.copy_from_slice(files);
                    self.narrow(group, prefilter, branch);
                    union.iter_mut().zip(branch).for_each(|(union, branch)| *union |= *branch);
                }
                files.copy_from_slice(&union[..files.len()]);
            }
        }
    }
}

fn read_table(bytes: &[u8]) -> Option<(Vec<FilterGroup>, Vec<usize>)> {
    let (checked, checksum) = bytes.strip_suffix(MAGIC)?.split_last_chunk::<8>()?;
    let (body, table_start) =
        checked.split_last_chunk::<8>().filter(|_| xxh3_64(checked).to_le_bytes() == *checksum)?;
    let table_start = u64::from_le_bytes(*table_start) as usize;
    let (mut table, mut groups, mut entries, mut offset) =
        (IndexReader(body.get(table_start..)?), Vec::new(), Vec::new(), 0);
    while !table.0.is_empty() {
        let log = u32::try_from(table.number()?)
            .ok()
            .filter(|log| (SMALLEST_LOG..=LARGEST_LOG).contains(log))?;
        let files = table.number().filter(|&files| files <= 8 * WIDEST_ROW as u64)? as usize;
        for _ in 0..files {
            entries.push(body.len() - table.0.len());
            table.entry()?;
        }
        groups.push(FilterGroup { offset, log, files });
        offset += files.div_ceil(8) << log;
    }
    (offset == table_start).then_some((groups, entries))
}

struct IndexReader<'a>(&'a [u8]);

impl<'a> IndexReader<'a> {
    fn number(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn entry(&mut self) -> Option<IndexedFile<'a>> {
        let (inode, size) = (self.number()?, self.number()?);
        let stamp = Stamp {
            inode,
            size,
            modified_ns: self.number()? as i64,
            changed_ns: self.number()? as i64,
        };
        let length_and_flag = self.number()?;
        let path = Path::new(OsStr::from_bytes(self.0.split_off(..length_and_flag as usize >> 1)?));
        Some(IndexedFile { path, stamp, is_binary: length_and_flag & 1 == 1 })
    }
}

pub struct IndexWriter {
    file: File,
    checksum: Xxh3,
    written: u64,
    table: Vec<u8>,
}

impl IndexWriter {
    pub fn new(file: File) -> IndexWriter {
        IndexWriter { file, checksum: Xxh3::new(), written: 0, table: Vec::new() }
    }

    pub fn add_group(
        &mut self,
        log: u32,
        entries: &[IndexedFile<'_>],
        rows: &[u8],
    ) -> io::Result<()> {
        self.table.extend([log.into(), entries.len() as u64].map(u64::to_le_bytes).as_flattened());
        for IndexedFile { path, stamp, is_binary } in entries {
            let path = path.as_os_str().as_bytes();
            let length_and_flag = (path.len() as u64) << 1 | u64::from(*is_binary);
            let numbers = [
                stamp.inode,
                stamp.size,
                stamp.modified_ns as u64,
                stamp.changed_ns as u64,
                length_and_flag,
            ];
            self.table.extend(numbers.map(u64::to_le_bytes).as_flattened());
            self.table.extend(path);
        }
        self.write(rows)
    }

    pub fn finish(mut self) -> io::Result<()> {
        let mut table = std::mem::take(&mut self.table);
        table.extend(self.written.to_le_bytes());
        self.write(&table)?;
        self.file.write_all(&[self.checksum.digest().to_le_bytes(), *MAGIC].concat())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.written += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}
