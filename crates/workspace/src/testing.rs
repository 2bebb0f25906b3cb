//! What the unit tests of this crate and those above it share.

use std::sync::Arc;

use lensfs_syntax::InProcess;
pub use lensfs_testing::{seed, seeded};
use lensfs_tree::Tree;
use tempfile::TempDir;

use crate::document::Documents;
use crate::source::{Guarded, Workspace};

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
