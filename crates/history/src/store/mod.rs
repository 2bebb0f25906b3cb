//! The files of one workspace's history: the log, the bytes that it refers to, and their limits.

mod collect;
mod directories;
pub(crate) mod frames;
mod identity;
mod kept;
mod log;
mod segments;
mod thin;
mod unmade;

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::Tree;
use parking_lot::Mutex;

pub use collect::Usage;
pub use directories::{FORKS_DIR, LOG_NAME, PrivateDir, Storage};
pub use identity::stores_last_seen_at;
pub(crate) use kept::{KeptFile, Rank};
pub(crate) use log::{Ending, Log};
pub(crate) use segments::LoggedRecord;
pub(crate) use thin::Forget;

use crate::error::{At, Error, Result};

const DIRECTORY: &str = "history";
const FORMAT_NAME: &str = "format";
const FORMAT_PREFIX: &str = "lensfs-history ";
const FORMAT: u32 = 2;
pub(crate) const JOURNAL_NAME: &str = "journal";
const LOG_DIR: &str = "log";
const KEPT_DIR: &str = "kept";

pub(crate) struct Store {
    tree: Arc<Tree>,
    storage: Arc<Storage>,
    tail: Mutex<log::Tail>,
    packs: Mutex<kept::Packs>,
    /// Why the history must be left alone, if it must.
    obstacle: Mutex<Option<Error>>,
    notices: Mutex<Vec<String>>,
}

impl Store {
    pub fn new(tree: Arc<Tree>, storage: Arc<Storage>) -> Store {
        let obstacle = storage.state.as_ref().err().cloned().into();
        Store {
            tree,
            storage,
            tail: Mutex::default(),
            packs: Mutex::default(),
            obstacle,
            notices: Mutex::default(),
        }
    }

    /// With no state directory, this leads nowhere.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let dir = self.storage.state.as_ref().map(|state| state.path(DIRECTORY));
        dir.unwrap_or("/dev/null".into()).join(name)
    }

    /// For messages.
    pub fn shown(&self) -> PathBuf {
        self.storage.state.as_ref().map(|state| state.shown.join(DIRECTORY)).unwrap_or_default()
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn set_obstacle(&self, obstacle: Error) {
        *self.obstacle.lock() = Some(obstacle);
    }

    /// Keeps something that the user should be told, once.
    pub fn notify(&self, notice: String) {
        let mut notices = self.notices.lock();
        if !notices.contains(&notice) {
            tracing::warn!("{notice}");
            notices.push(notice);
        }
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.lock().clone()
    }

    pub fn require_usable(&self) -> Result<()> {
        self.obstacle.lock().clone().map_or(Ok(()), Err)?;
        let text = std::fs::read_to_string(self.path(FORMAT_NAME)).unwrap_or_default();
        match text.strip_prefix(FORMAT_PREFIX).and_then(|rest| rest.trim().parse::<u32>().ok()) {
            Some(format) if format > FORMAT => Err(Error::LaterFormat(format.to_string())),
            _ => Ok(()),
        }
    }

    /// The log's directory comes last, since the history counts as there once that is.
    fn create(&self) -> Result<()> {
        let make = |name| DirBuilder::new().recursive(true).mode(0o700).create(self.path(name));
        make(KEPT_DIR).at(&self.shown())?;
        // On a full disk it stays empty, which reads as this version.
        let _ = std::fs::write(self.path(FORMAT_NAME), format!("{FORMAT_PREFIX}{FORMAT}\n"));
        self.storage.note_place();
        make(LOG_DIR).at(&self.shown())
    }
}

/// Erases the history in a state directory, for every process.
pub(crate) fn erase(state: &Path) -> std::io::Result<()> {
    // Under another name first, so that no process goes on writing into a half.
    let erased = state.join(format!("{DIRECTORY}.erased-{}", crate::file::now_ns()));
    match std::fs::rename(state.join(DIRECTORY), &erased) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        moved => {
            moved?;
            let log = std::fs::File::open(erased.join(LOG_DIR));
            log.iter().try_for_each(std::fs::File::lock)?;
            std::fs::remove_dir_all(erased)
        }
    }
}
