//! Bytes by their hash. Small ones are rows, and large ones are files.

use std::fs::{File, Permissions};
use std::io::{Cursor, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Store;
use crate::failure::Result;
use crate::scan::Encoding;
use crate::timeline::state::{Content, FileState, Hash};

pub(super) const LARGEST_ROW: u64 = 16 << 10;
/// A larger file is taken for a program's output, and not for a person's text.
pub const LARGEST_TEXT: u64 = 1 << 20;

/// What a full store lets go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// No step has destroyed it. It only serves diffs and merges.
    Spare,
    /// It is large or binary, and was written while lensfs ran, as a build's output is.
    Output,
    Bulky,
    Text,
}

impl Rank {
    /// For bytes that a step destroyed. `head` is their start.
    pub fn of(state: &FileState, head: &[u8], mounted_ns: i64) -> Rank {
        match state.size <= LARGEST_TEXT && Encoding::of(head) != Encoding::Binary {
            true => Rank::Text,
            false if state.modified_ns >= mounted_ns => Rank::Output,
            false => Rank::Bulky,
        }
    }
}

impl Store {
    pub fn put_bytes(&self, bytes: &[u8], rank: Rank, step: u64) -> Result<Content> {
        let (hash, size) = (blake3::hash(bytes).into(), bytes.len() as u64);
        if !self.renew(&hash, rank, step)? {
            if size > LARGEST_ROW {
                let unfinished = format!("content-{}", std::process::id());
                std::fs::write(self.folder.path(&unfinished), bytes)?;
                self.adopt(&self.folder.path(&unfinished), &hash)?;
                std::fs::remove_file(self.folder.path(&unfinished))?;
            }
            self.insert(&hash, size, rank, step)?;
            if size <= LARGEST_ROW {
                self.run("INSERT INTO bytes VALUES (last_insert_rowid(), ?)", [bytes])?;
            }
        }
        Ok(Content::Hashed(hash))
    }

    /// For a file in the timeline's directory, which is linked to and not copied.
    pub fn put_file(
        &self,
        path: &Path,
        rank: impl FnOnce(&[u8]) -> Rank,
        step: u64,
    ) -> Result<Content> {
        let (mut file, mut head) = (File::open(path)?, Vec::new());
        (&mut file).take(LARGEST_ROW + 1).read_to_end(&mut head)?;
        if head.len() as u64 <= LARGEST_ROW {
            return self.put_bytes(&head, rank(&head), step);
        }
        let mut hasher = blake3::Hasher::new();
        let (hash, rank) =
            (hasher.update(&head).update_reader(file)?.finalize().into(), rank(&head));
        if !self.renew(&hash, rank, step)? {
            self.adopt(path, &hash)?;
            self.insert(&hash, hasher.count(), rank, step)?;
        }
        Ok(Content::Hashed(hash))
    }

    /// Keeps a content for as long as this step. False if it is not in the store.
    pub fn renew(&self, hash: &Hash, rank: Rank, step: u64) -> Result<bool> {
        let sql = "UPDATE contents SET rank = max(rank, ?), last_step = max(last_step, ?) WHERE hash = ? RETURNING size";
        match self.value::<u64>(sql, (rank as u8, step, hash))? {
            // Collecting removes files before their rows, and may have been killed between.
            Some(size) if size > LARGEST_ROW && !self.content_path(hash).exists() => {
                self.run("DELETE FROM contents WHERE hash = ?", [hash]).map(|()| false)
            }
            size => Ok(size.is_some()),
        }
    }

    pub fn has(&self, state: &FileState) -> Result<bool> {
        let Content::Hashed(hash) = &state.content else { return Ok(false) };
        let size = self.value::<u64>("SELECT size FROM contents WHERE hash = ?", [hash])?;
        Ok(size.is_some_and(|size| size >= state.size))
    }

    /// The state's bytes, if they are in the store.
    pub fn reader(&self, state: &FileState) -> Result<Option<Box<dyn Read>>> {
        let Content::Hashed(hash) = &state.content else { return Ok(None) };
        let sql = "SELECT bytes FROM bytes JOIN contents ON content = id WHERE hash = ?";
        let (size, reader): (u64, Box<dyn Read>) = match self.value::<Vec<u8>>(sql, [hash])? {
            Some(bytes) => (bytes.len() as u64, Box::new(Cursor::new(bytes))),
            None => match File::open(self.content_path(hash)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
                file => {
                    let file = file?;
                    (file.metadata()?.len(), Box::new(file))
                }
            },
        };
        Ok((size >= state.size).then(|| Box::new(reader.take(state.size)) as Box<dyn Read>))
    }

    pub(super) fn content_path(&self, hash: &Hash) -> PathBuf {
        self.folder.path("contents").join(blake3::Hash::from(*hash).to_hex().as_str())
    }

    fn adopt(&self, file: &Path, hash: &Hash) -> Result<()> {
        // A file that was kept without a copy may be another user's.
        let _ = std::fs::set_permissions(file, Permissions::from_mode(0o600));
        std::fs::create_dir_all(self.folder.path("contents"))?;
        match std::fs::hard_link(file, self.content_path(hash)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            Err(_) => Ok(std::fs::copy(file, self.content_path(hash)).map(drop)?),
            linked => Ok(linked?),
        }
    }

    fn insert(&self, hash: &Hash, size: u64, rank: Rank, step: u64) -> Result<()> {
        if size > LARGEST_ROW {
            self.set_number("file_bytes", self.number("file_bytes")? + size)?;
        }
        self.run(
            "INSERT INTO contents (hash, size, rank, last_step) VALUES (?, ?, ?, ?)",
            (hash, size, rank as u8, step),
        )
    }
}
