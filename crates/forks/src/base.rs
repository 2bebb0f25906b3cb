//! The base: what a fork and its project last had in common, with the bytes that a merge needs.
//!
//! It is pinned in the fork's own directory. The project's timeline could not serve, since that
//! misses changes from outside and drops what is old.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use lensfs_history::{Hash, StoredPath};
use lensfs_workspace::failure::{Failure, InFile, Result};
use minicbor::{Decode, Encode};
use rustix::io::Errno;

use crate::git_dir::GitState;
use crate::snapshot::{Entry, Files, Snapshot};
use crate::store::Fork;

/// A larger file is not merged by lines, so its hash is enough.
pub const KEPT_BYTES: u64 = 16 << 20;
const BYTES_NAME: &str = "base-bytes";

pub struct Base {
    pub files: Files,
    pub git: GitState,
}

#[derive(Encode, Decode)]
struct Stored(#[n(0)] Vec<(StoredPath, Entry)>, #[n(1)] GitState);

/// The bytes of all of a fork's bases, end to end.
pub struct BaseBytes {
    file: BufWriter<File>,
    length: u64,
}

impl BaseBytes {
    pub fn open(fork: &Fork) -> Result<BaseBytes> {
        let file =
            File::options().read(true).append(true).create(true).open(fork.path(BYTES_NAME))?;
        Ok(BaseBytes {
            length: file.metadata()?.len(),
            file: BufWriter::with_capacity(1 << 20, file),
        })
    }

    /// Gives their offset.
    pub fn add(&mut self, bytes: &[u8]) -> Result<u64> {
        self.file.write_all(bytes)?;
        self.length += bytes.len() as u64;
        Ok(self.length - bytes.len() as u64)
    }

    /// `None` if they were too many to keep.
    pub fn read(&self, path: &Path, entry: &Entry) -> Result<Option<Vec<u8>>> {
        let Some(offset) = entry.offset else { return Ok(None) };
        let mut bytes = vec![0; entry.size.min(KEPT_BYTES) as usize];
        match self.file.get_ref().read_exact_at(&mut bytes, offset) {
            Ok(()) if Hash::of(&bytes) == entry.hash => Ok(Some(bytes)),
            _ => Err(Failure::new(Errno::BADMSG, "the fork's copy of its base is damaged"))
                .in_file(path),
        }
    }
}

impl Base {
    /// The first has the token 0.
    pub fn load(fork: &Fork, token: u64) -> Result<Base> {
        let Stored(files, git) = fork.load(&name(token))?;
        Ok(Base { files: files.into_iter().map(|(path, entry)| (path.0, entry)).collect(), git })
    }

    pub fn save(self, fork: &Fork, token: u64, mut bytes: BaseBytes) -> Result<()> {
        bytes.file.flush()?;
        bytes.file.get_ref().sync_all()?;
        let files = self.files.into_iter().map(|(path, entry)| (StoredPath(path), entry));
        fork.save(&name(token), Stored(files.collect(), self.git))
    }

    pub fn remove(fork: &Fork, token: u64) {
        // If it stays, it only takes room.
        let _ = std::fs::remove_file(fork.path(&name(token)));
    }

    /// The files that differ between this and a side.
    pub fn changed<'a>(&'a self, side: &'a Snapshot) -> impl Iterator<Item = &'a Path> {
        let both = [&self.files, &side.files];
        let paths: BTreeSet<&Path> = both.iter().flat_map(|it| it.keys()).map(|it| &**it).collect();
        paths.into_iter().filter(move |path| {
            let [old, new] =
                both.map(|it| it.get(*path).filter(|it| !it.is_dir()).map(|it| (it.mode, it.hash)));
            old != new
        })
    }

    /// The base once all of `from` has been brought into the other side.
    pub fn next(
        &self,
        [from, into]: [&Snapshot; 2],
        git: GitState,
        bytes: &mut BaseBytes,
    ) -> Result<Base> {
        let mut files = from.files.clone();
        for (path, entry) in files.iter_mut().filter(|(_, entry)| !entry.is_dir()) {
            entry.offset = match self.files.get(path).filter(|old| old.hash == entry.hash) {
                Some(old) => old.offset,
                None if entry.size > KEPT_BYTES => None,
                None => Some(bytes.add(&from.read(path)?)?),
            };
            entry.stamps[1] =
                into.files.get(path).filter(|it| it.is_like(entry)).and_then(|it| it.stamps[0]);
        }
        Ok(Base { files, git })
    }
}

fn name(token: u64) -> String {
    format!("base-{token:x}")
}
