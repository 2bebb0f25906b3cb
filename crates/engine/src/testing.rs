//! What the unit tests share: an engine on a scratch tree, and seeded property tests.

use std::path::Path;
use std::sync::Arc;

use lensfs_syntax::{InProcess, Parser};
use lensfs_tree::Tree;
use lensfs_workspace::testing::ScratchTree;
pub use lensfs_workspace::testing::seeded;
use tempfile::TempDir;

use crate::{Engine, Opening, Request, Result, Settings};
use lensfs_workspace::source::Workspace;

pub fn request() -> Request<'static> {
    Request::new(&|| "test".into())
}

pub struct Scratch {
    pub engine: Engine,
    pub tree: Arc<Tree>,
    _home: TempDir,
}

impl Scratch {
    pub fn new(files: &[(&str, &str)]) -> Scratch {
        Scratch::with_parser(files, Arc::new(InProcess::default()))
    }

    pub fn with_parser(files: &[(&str, &str)], parser: Arc<dyn Parser>) -> Scratch {
        let ScratchTree { tree, home } = ScratchTree::new(files);
        let storage = lensfs_history::Storage::under(
            &tree,
            ["state", "cache"].map(|name| Ok(home.path().join(name))),
        );
        let engine = Engine::open(tree.clone(), storage, parser, Settings::default()).unwrap();
        Scratch { engine, tree, _home: home }
    }

    pub fn workspace(&self) -> &Workspace {
        self.engine.namespace().workspace
    }

    pub fn read(&self, path: &str) -> Result<String> {
        self.read_as(path, &request())
    }

    pub fn read_as(&self, path: &str, request: &Request<'_>) -> Result<String> {
        let answer = self.engine.read(Path::new(path), request)?;
        answer.withheld.map_or(Ok(String::from_utf8(answer.bytes).unwrap()), Err)
    }

    /// Gives the receipt.
    pub fn write(&self, path: &str, data: &str) -> Result<String> {
        self.write_as(path, data, &request())
    }

    pub fn write_as(&self, path: &str, data: &str, request: &Request<'_>) -> Result<String> {
        let mut draft = self.engine.write(Path::new(path), Opening::Truncate, request)?;
        Ok(draft.commit(data.as_bytes(), request)?.receipt)
    }
}
