//! Where changes wait until they are stored. Appending to it takes microseconds, and what it holds
//! outlives a killed daemon.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use crate::timeline::effect::Item;
use crate::timeline::folder::Folder;
use crate::timeline::state::{Content, FileState};
use crate::timeline::step::{Step, now_ns};

const PREFIX: &str = "spool-";
const SIGNATURE: &[u8] = b"lensfs-spool 1\n";

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// A step begins, or has more to say of itself.
    Step(Step),
    /// Written before the change is made.
    Change(u64, Vec<Item>),
    /// The change before this entry failed.
    Failed,
    /// The file at this path is now so.
    Written(u64, FileState),
}

/// Its owner holds a `flock` on the log.
pub struct Spool {
    folder: Arc<Folder>,
    pub name: String,
    log: File,
    data: File,
    data_length: AtomicU64,
    files: AtomicU64,
    /// Of all contents in it.
    pub bytes: AtomicU64,
}

impl Spool {
    pub fn create(folder: Arc<Folder>) -> io::Result<Spool> {
        let name = format!("{PREFIX}{}-{}", now_ns(), std::process::id());
        // It gets its name only once it is locked, or another process could take it for an orphan.
        let mut log = folder.file(&format!("{name}.new"))?;
        log.lock()?;
        std::fs::rename(folder.path(format!("{name}.new")), folder.path(&name))?;
        // On a full disk this fails, and so will every entry: the batch is then only in memory.
        let _ = log.write_all(SIGNATURE);
        Spool::with_log(folder, name, log)
    }

    /// The names of all spools, oldest first.
    pub fn names(folder: &Folder) -> io::Result<Vec<String>> {
        let entries = std::fs::read_dir(folder.path(""))?.flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<String> =
            names.filter(|name| name.starts_with(PREFIX) && !name.contains('.')).collect();
        names.sort();
        Ok(names)
    }

    /// `None` if its owner is alive, or it has been stored meanwhile.
    pub fn adopt(folder: Arc<Folder>, name: String) -> io::Result<Option<Spool>> {
        match File::open(folder.path(&name)) {
            Ok(log) if log.try_lock().is_ok() && folder.path(&name).exists() => {
                Spool::with_log(folder, name, log).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn with_log(folder: Arc<Folder>, name: String, log: File) -> io::Result<Spool> {
        let data = folder.file(&format!("{name}.data"))?;
        Ok(Spool {
            folder,
            name,
            log,
            data,
            data_length: 0.into(),
            files: 0.into(),
            bytes: 0.into(),
        })
    }

    /// One thread at a time may append.
    pub fn append(&self, entry: &Entry) -> io::Result<()> {
        let mut frame = postcard::to_extend(entry, vec![0; 4]).map_err(io::Error::other)?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        (&self.log).write_all(&frame)
    }

    /// Up to the first that is cut short.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let mut bytes = Vec::new();
        (&self.log).read_to_end(&mut bytes)?;
        let mut rest = match bytes.strip_prefix(SIGNATURE) {
            None if bytes.starts_with(b"lensfs-spool ") && bytes.len() >= SIGNATURE.len() => {
                return Err(io::Error::other(
                    "a later lensfs has left changes to store; use that one",
                ));
            }
            rest => rest.unwrap_or_default(),
        };
        let next = || {
            let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            postcard::from_bytes(rest.split_off(..length as usize)?).ok()
        };
        Ok(std::iter::from_fn(next).collect())
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<Content> {
        let length = bytes.len() as u64;
        let offset = self.data_length.fetch_add(length, Relaxed);
        self.data.write_all_at(bytes, offset).map(|()| Content::Spooled { offset, length })
    }

    pub fn get(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.data.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// A number and a path for a content of its own file.
    pub fn new_file(&self) -> (u64, PathBuf) {
        let number = self.files.fetch_add(1, Relaxed);
        (number, self.file_path(number))
    }

    pub fn file_path(&self, number: u64) -> PathBuf {
        self.folder.path(format!("{}.{number}", self.name))
    }

    /// The log goes last, so that whatever a crash leaves is found again.
    pub fn remove(&self) -> io::Result<()> {
        let own = format!("{}.", self.name);
        for entry in std::fs::read_dir(self.folder.path(""))?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(own.as_bytes()) {
                std::fs::remove_file(entry.path())?;
            }
        }
        std::fs::remove_file(self.folder.path(&self.name))
    }
}
