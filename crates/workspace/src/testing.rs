//! What the unit tests of this crate and those above it share.

use std::sync::Arc;

use lensfs_syntax::InProcess;
use lensfs_tree::Tree;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use crate::document::Documents;
use crate::source::{Guarded, Workspace};

/// `FUZZ_SEED`, or else 1.
pub fn seed() -> u64 {
    std::env::var("FUZZ_SEED").ok().and_then(|seed| seed.parse().ok()).unwrap_or(1)
}

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(seed()), failure_persistence: None, ..Config::default() }
}

/// Files in a temporary directory.
pub struct ScratchTree {
    pub tree: Arc<Tree>,
    /// It holds the tree's root.
    pub home: TempDir,
}

impl ScratchTree {
    pub fn new(files: &[(&str, &str)]) -> ScratchTree {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().join("source");
        std::fs::create_dir(&root).unwrap();
        for (path, text) in files {
            std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            std::fs::write(root.join(path), text).unwrap();
        }
        ScratchTree { tree: Arc::new(Tree::new(&root).unwrap()), home }
    }

    pub fn workspace(&self) -> Workspace {
        let documents = Arc::new(Documents::new(Arc::new(InProcess::default())));
        Workspace {
            source: Guarded::live(self.tree.clone()),
            documents,
            secrets: false,
            aliases: Vec::new(),
        }
    }
}
