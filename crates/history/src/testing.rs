//! A workspace with a history of its own, for tests.

use std::path::PathBuf;
use std::sync::Arc;

use lensfs_tree::Tree;

use crate::{History, HistoryOptions, Storage};

pub struct ScratchHistory {
    dir: tempfile::TempDir,
    pub history: Arc<History>,
}

impl ScratchHistory {
    pub fn new() -> ScratchHistory {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("source")).unwrap();
        let tree = Tree::new(&dir.path().join("source")).unwrap();
        let storage =
            Storage::under(&tree, ["state", "cache"].map(|name| Ok(dir.path().join(name))));
        let options = HistoryOptions { record: None, tracks: Arc::new(|_, _| false) };
        ScratchHistory { history: History::open(&tree, storage.into(), options), dir }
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
