//! Building the index, in one pass and in memory that does not grow with the text.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use lensfs_tree::{Stamp, Tree};
use parking_lot::Mutex;

use super::file::{IndexWriter, IndexedFile, NAME, WIDEST_ROW};
use super::grams::{LARGEST_LOG, signature};
use lensfs_history::PrivateDir;
use lensfs_text::scan::Encoding;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::read_file;

const UNFINISHED: &str = "index.new";
/// A group's rows stay within the processor's cache while they are filled.
const GROUP_BYTES: usize = 1 << 21;

/// The files of one filter size that wait for their group to fill.
#[derive(Default)]
struct Waiting<'a> {
    entries: Vec<IndexedFile<'a>>,
    filters: Vec<u64>,
}

/// Indexes `files`, counting them in `done`. The caller holds the build lock.
pub fn build(
    tree: &Tree,
    files: &[Arc<Path>],
    dir: &PrivateDir,
    done: &AtomicUsize,
) -> io::Result<()> {
    let writer = Mutex::new(IndexWriter::new(dir.create(UNFINISHED)?));
    let waiting: Vec<Mutex<Waiting<'_>>> = (0..=LARGEST_LOG).map(|_| Mutex::default()).collect();
    let flush = |log: u32, group: Waiting<'_>| {
        let rows = transpose(log, &group);
        writer.lock().add_group(log, &group.entries, &rows)
    };
    let add = |(buffer, filter): &mut (Vec<u8>, Vec<u64>), &index: &usize| {
        done.fetch_add(1, Relaxed);
        let (entry, log) = index_file(tree, &files[index], buffer, filter)?;
        let mut group = waiting[log as usize].lock();
        group.entries.push(entry);
        group.filters.extend(&*filter);
        let full = (group.entries.len() == 8 * (GROUP_BYTES >> log).clamp(1, WIDEST_ROW))
            .then(|| std::mem::take(&mut *group));
        drop(group);
        flush(log, full?).err()
    };
    let indexes: Vec<usize> = (0..files.len()).collect();
    let failed =
        find_in_order(&indexes, &Budget::of(Duration::MAX), || false, add).into_iter().next();
    let finished = failed.map_or(Ok(()), Err).and_then(|()| {
        let mut rest =
            waiting.iter().zip(0..).map(|(group, log)| (log, std::mem::take(&mut *group.lock())));
        rest.try_for_each(
            |(log, group)| if group.entries.is_empty() { Ok(()) } else { flush(log, group) },
        )
    });
    // No sync: after a power cut the checksum fails, and the index is built again.
    let saved = finished
        .and_then(|()| writer.into_inner().finish())
        .and_then(|()| std::fs::rename(dir.path(UNFINISHED), dir.path(NAME)));
    saved.inspect_err(|_| drop(std::fs::remove_file(dir.path(UNFINISHED))))
}

fn index_file<'a>(
    tree: &Tree,
    path: &'a Path,
    buffer: &mut Vec<u8>,
    filter: &mut Vec<u64>,
) -> Option<(IndexedFile<'a>, u32)> {
    let began = SystemTime::now();
    let stamp = Stamp::of(&read_file(tree, path, buffer).ok()?);
    // A file that was just written could change again with the same stamp, so it is not indexed.
    if !stamp.was_settled_at(began) {
        return None;
    }
    let encoding = Encoding::of(buffer);
    let is_binary = encoding == Encoding::Binary;
    let decoded = encoding.decode(buffer);
    let log = signature(if is_binary { &[] } else { decoded.as_deref().unwrap_or(buffer) }, filter);
    Some((IndexedFile { path, stamp, is_binary }, log))
}

fn transpose(log: u32, group: &Waiting<'_>) -> Vec<u8> {
    let (width, words) = (group.entries.len().div_ceil(8), 1 << (log - 6));
    let mut rows = vec![0; width << log];
    // The same 64 rows are filled from every file before the next 64.
    for (word, rows) in rows.chunks_exact_mut(64 * width).enumerate() {
        for file in 0..group.entries.len() {
            let mut bits = group.filters[file * words + word];
            while bits != 0 {
                rows[bits.trailing_zeros() as usize * width + file / 8] |= 1 << (file % 8);
                bits &= bits - 1;
            }
        }
    }
    rows
}
