//! A workspace with a history of its own, for tests.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::Tree;

use crate::{History, HistoryOptions, Storage};

pub struct ScratchHistory {
    dir: tempfile::TempDir,
    pub history: Arc<History>,
}

fn open(dir: &Path) -> Arc<History> {
    let tree = Tree::new(&dir.join("source")).unwrap();
    let storage = Storage::under(&tree, ["state", "cache"].map(|name| Ok(dir.join(name))));
    let options = HistoryOptions { record: None, tracks: Arc::new(|_, _| false) };
    History::open(&tree, storage.into(), options)
}

impl ScratchHistory {
    pub fn new() -> ScratchHistory {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("source")).unwrap();
        ScratchHistory { history: open(dir.path()), dir }
    }

    /// The history as a new process finds it.
    pub fn reopened(&self) -> Arc<History> {
        open(self.dir.path())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("source").join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }
}
