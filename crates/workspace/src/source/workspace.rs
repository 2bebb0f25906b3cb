//! A source's files as documents, within the limits on size and memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;

use super::{FileInfo, Guarded, Skip, Source, check_size};
use crate::budget::Budget;
use crate::document::{Document, Documents};
use crate::failure::{Failure, InFile, Result};
use crate::limits::MIB;
use crate::memory::Reservation;
use lensfs_text::scan::Encoding;

/// What a view of one file takes for each of its bytes: the file, its lines, and the answer.
const VIEW_WEIGHT: usize = 5;
/// What a pass over many files takes for each byte of one: the file, and a decoded or masked copy.
const SWEEP_WEIGHT: usize = 2;

#[derive(Clone)]
pub struct Workspace {
    pub source: Guarded,
    pub documents: Arc<Documents>,
    /// Whether secrets are masked, and refused by exact views.
    pub secrets: bool,
    /// The absolute paths by which users know the root.
    pub aliases: Vec<PathBuf>,
}

/// A file that has been read, and the memory to work on it.
pub struct Loaded {
    pub document: Arc<Document>,
    pub info: FileInfo,
    _room: Option<Reservation>,
}

impl Workspace {
    /// Another version of the same files.
    pub fn at(&self, source: Arc<dyn Source>) -> Workspace {
        Workspace { source: self.source.version(source), ..self.clone() }
    }

    /// A regular file. The path holds no symbolic link.
    pub fn load(&self, path: &Path, budget: &Budget<'_>) -> Result<Loaded> {
        let mut bytes = Vec::new();
        let (info, _room) = self.read(path, &mut bytes, VIEW_WEIGHT, budget).in_file(path)?;
        Ok(Loaded { document: self.documents.get(path, bytes), info, _room })
    }

    /// For a pass over many files, which would only push what is in use out of the cache.
    pub fn load_uncached(&self, path: &Path, budget: &Budget<'_>) -> Result<Loaded> {
        let mut bytes = Vec::new();
        let (info, _room) = self.read(path, &mut bytes, SWEEP_WEIGHT, budget)?;
        Ok(Loaded { document: self.documents.uncached(path, bytes), info, _room })
    }

    /// Has `examine` look at one file of many. `buffer` saves an allocation for each.
    pub fn with_bytes<T>(
        &self,
        path: &Path,
        buffer: &mut Vec<u8>,
        budget: &Budget<'_>,
        examine: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let (_, room) = self.read(path, buffer, SWEEP_WEIGHT, budget)?;
        let result = examine(buffer);
        if room.is_some() {
            *buffer = Vec::new();
        }
        Ok(result)
    }

    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        weight: usize,
        budget: &Budget<'_>,
    ) -> Result<(FileInfo, Option<Reservation>)> {
        let mut room = None;
        let info = self.source.read(path, bytes, &mut |size| {
            check_size(size)?;
            budget.reserve(size as usize * weight).map(|reserved| room = reserved)
        })?;
        Ok((info, room))
    }

    /// Why a walk passes over a file that could not be read. A huge binary file is no loss.
    pub fn skip_for(&self, path: &Path, failure: &Failure) -> Option<Skip> {
        let is_binary = || {
            self.source
                .read_head(path, MIB)
                .is_ok_and(|head| Encoding::of(&head) == Encoding::Binary)
        };
        Skip::of(failure).map(|skip| match skip {
            Skip::TooLarge if is_binary() => Skip::Binary,
            Skip::Unreadable if self.source.policy().hides(path) => Skip::Hidden,
            skip => skip,
        })
    }

    /// Whether the path is a regular file, or a link.
    pub fn is_file(&self, path: &Path) -> bool {
        self.source
            .stat(path)
            .is_ok_and(|info| matches!(info.kind, FileType::RegularFile | FileType::Symlink))
    }
}
