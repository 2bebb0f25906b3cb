//! Git's index: what it tracks, and how to take a change to it back.

mod entry;
mod read;
mod take_back;
mod tracked;
mod write;

use std::collections::BTreeSet;
use std::path::Path;

use crate::bytes::{SHA1_BYTES, SHA256_BYTES, hex, is_zero};
use crate::{GitDir, Unreadable};
use entry::FullIndexEntry;
use read::IndexFile;
pub use tracked::{IndexEntry, TrackedPaths, tracked, tracked_paths};

pub struct GitIndex {
    /// By path and stage. In a sparse index, a path that ends in `/` stands for all below it.
    entries: Vec<FullIndexEntry>,
    /// `None` if there is no file.
    format: Option<IndexFormat>,
}

#[derive(Clone, Copy)]
struct IndexFormat {
    version: u32,
    hash_bytes: usize,
    is_sparse: bool,
}

impl GitIndex {
    /// Reads `index` and its shared index. A missing index is empty.
    pub fn read(dir: &dyn GitDir) -> Result<GitIndex, Unreadable> {
        let Some(bytes) = dir.read(Path::new("index"))? else {
            return Ok(GitIndex { entries: Vec::new(), format: None });
        };
        // The file does not say which hash it uses, but its lengths only fit the right one.
        let parse = |hash_bytes| GitIndex::parse(&bytes, hash_bytes, dir);
        parse(SHA1_BYTES).or_else(|| parse(SHA256_BYTES)).ok_or(Unreadable)
    }

    fn parse(bytes: &[u8], hash_bytes: usize, dir: &dyn GitDir) -> Option<GitIndex> {
        let is_intact = |bytes: &[u8]| {
            let (body, sum) = bytes.split_at(bytes.len().saturating_sub(hash_bytes));
            // `index.skipHash` leaves zeros.
            is_zero(sum) || sum == write::checksum(body, hash_bytes)
        };
        let file = IndexFile::parse(bytes, hash_bytes)
            .filter(|file| file.adds_up && file.is_understood() && is_intact(bytes))?;
        let is_sparse = file.extension(b"sdir").is_some();
        let format = Some(IndexFormat { version: file.version, hash_bytes, is_sparse });
        let entries =
            file.with_shared(|name| dir.read(Path::new(name)).ok()?.filter(|it| is_intact(it)))?;
        let is_valid = entries.is_sorted_by(|one, other| one.key() < other.key())
            && entries.iter().all(|entry| !entry.path.is_empty());
        is_valid.then_some(GitIndex { entries, format })
    }

    /// Same paths, stages, modes, ids and flags. Stat data and extensions do not count.
    pub fn same_entries(&self, other: &GitIndex) -> bool {
        self.entries == other.entries
    }

    /// Hex ids of the blobs in `self` that `other` has at no path, sorted and each once.
    pub fn objects_not_in(&self, other: &GitIndex) -> Vec<String> {
        self.blobs().difference(&other.blobs()).map(|id| hex(id)).collect()
    }

    /// The paths and hex ids of the blobs that no other index has, and that differ from their files.
    pub fn only_staged(
        &self,
        others: [&GitIndex; 2],
        read: impl Fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Vec<(&[u8], String)> {
        let (hash_bytes, known) =
            (self.format.map_or(0, |format| format.hash_bytes), others.map(GitIndex::blobs));
        let id_of = |bytes: Vec<u8>| {
            write::checksum(
                &[format!("blob {}\0", bytes.len()).as_bytes(), &bytes].concat(),
                hash_bytes,
            )
        };
        let is_kept = |path, id: &[u8]| {
            known.iter().any(|blobs| blobs.contains(id))
                || id == id_of(Vec::new())
                || read(path).is_some_and(|file| id == id_of(file))
        };
        let blobs = self
            .entries
            .iter()
            .filter(|it| it.is_blob())
            .map(|it| (&it.path[..], &it.id[..hash_bytes]));
        blobs.filter(|(path, id)| !is_kept(path, id)).map(|(path, id)| (path, hex(id))).collect()
    }

    fn blobs(&self) -> BTreeSet<&[u8]> {
        let hash_bytes = self.format.map_or(0, |format| format.hash_bytes);
        self.entries.iter().filter(|it| it.is_blob()).map(|it| &it.id[..hash_bytes]).collect()
    }
}
