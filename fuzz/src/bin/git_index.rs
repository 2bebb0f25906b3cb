//! Any bytes are read as git's index or refused, and what is read survives being written again.
#![no_main]

use std::ffi::OsString;
use std::path::Path;

use lensfs_git::index::{GitIndex, tracked_paths};
use lensfs_git::{GitDir, Unreadable};

/// A git directory with an index and, under any other name, its shared index.
struct Files<'a>(Option<&'a [u8]>, &'a [u8]);

impl GitDir for Files<'_> {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Unreadable> {
        Ok(if path == Path::new("index") { self.0 } else { Some(self.1) }.map(Vec::from))
    }

    fn list(&self, _: &Path) -> Result<Vec<(OsString, bool)>, Unreadable> {
        Ok(Vec::new())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // A second signature starts the shared index.
    let second = input.windows(4).rposition(|it| it == b"DIRC").filter(|at| *at > 0);
    let (own, shared) = input.split_at(second.unwrap_or(input.len()));
    for hash_bytes in [20, 32] {
        // Git takes a checksum of zeros for none.
        let [own, shared] = [own, shared].map(|bytes| [bytes, &[0; 32][..hash_bytes]].concat());
        let paths = tracked_paths(&own, hash_bytes, |_| Some(shared.clone()));
        assert!(paths.is_none_or(|paths| paths.is_sorted()));

        let Ok(index) = GitIndex::read(&Files(Some(&own), &shared)) else { continue };
        let empty = GitIndex::read(&Files(None, &[])).unwrap();
        index.objects_not_in(&empty);
        let written = empty.take_back(&index, &empty, false).unwrap();
        assert!(GitIndex::read(&Files(Some(&written), &[])).unwrap().same_entries(&index));
    }
});
