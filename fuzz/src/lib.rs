//! What the fuzz targets share: a small project, and an engine on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_engine::{Engine, Opening, Request, Result, Settings};
use lensfs_history::Storage;
use lensfs_syntax::InProcess;
use lensfs_tree::Tree;
use tempfile::TempDir;

const FILES: [(&str, &str); 4] = [
    ("src/auth.rs", include_str!("../../tests/fixtures/project/src/auth.rs")),
    ("src/main.rs", include_str!("../../tests/fixtures/project/src/main.rs")),
    ("a.py", "class A:\r\n    def f(self):\r\n        return 'é'\r\n"),
    ("f", "one\ntwo\ntwo\nthree"),
];

/// A temporary directory, with the project in `source` and its store in `state`.
pub struct Project(TempDir);

impl Default for Project {
    fn default() -> Project {
        let project = Project(TempDir::new().unwrap());
        for (name, text) in FILES {
            put(&project.path("source").join(name), text.as_bytes());
        }
        project
    }
}

impl Project {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn open(&self) -> Result<Engine> {
        let tree = Arc::new(Tree::new(&self.path("source")).unwrap());
        let storage = Storage::under(&tree, ["state", "cache"].map(|name| Ok(self.path(name))));
        Engine::open(tree, storage, Arc::new(InProcess::default()), Settings::default())
    }

    /// Every file below `name`, with its bytes.
    pub fn files(&self, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.path(name)]);
        while let Some(path) = pending.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => drop(files.insert(path.clone(), fs::read(path).unwrap())),
            }
        }
        files
    }
}

pub fn put(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn request() -> Request<'static> {
    Request::new(&|| "fuzz".into())
}

/// Writes a view, and gives the receipt.
pub fn write(engine: &Engine, view: &str, data: &[u8]) -> Result<String> {
    let mut draft = engine.write(Path::new(view), Opening::Truncate, &request())?;
    Ok(draft.commit(data, &request())?.receipt)
}
