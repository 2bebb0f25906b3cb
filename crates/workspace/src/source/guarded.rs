//! A source as views get it: without the bytes of hidden files.

use std::ffi::OsString;
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::{Access, Policy, Tree};
use rustix::fs::FileType;

use super::{FileInfo, Repository, Source};
use crate::failure::Result;

/// A workspace takes no other kind of source, so a new one cannot forget the policy.
#[derive(Clone)]
pub struct Guarded {
    source: Arc<dyn Source>,
    policy: Policy,
}

impl Guarded {
    /// The live tree checks the policy itself, against the file that it has really opened.
    pub fn live(tree: Arc<Tree>) -> Guarded {
        Guarded { policy: tree.policy().clone(), source: tree }
    }

    /// Another version of the same tree, under the same policy.
    pub fn version(&self, source: Arc<dyn Source>) -> Guarded {
        let policy = self.policy.clone();
        Guarded { source: Arc::new(GuardedVersion { source, policy: policy.clone() }), policy }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }
}

impl Deref for Guarded {
    type Target = dyn Source;

    fn deref(&self) -> &Self::Target {
        &*self.source
    }
}

struct GuardedVersion {
    source: Arc<dyn Source>,
    policy: Policy,
}

impl Source for GuardedVersion {
    fn stat(&self, path: &Path) -> Result<FileInfo> {
        self.source.stat(path)
    }

    fn link_target(&self, path: &Path) -> Result<PathBuf> {
        let target = self.source.link_target(path)?;
        // The policy knows only where the live links lead, so a hidden one is not followed here.
        self.policy.check(path, Access::Read)?;
        Ok(target)
    }

    fn list(&self, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
        self.source.list(dir)
    }

    fn read(
        &self,
        path: &Path,
        bytes: &mut Vec<u8>,
        admit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<FileInfo> {
        self.policy.check(path, Access::Read)?;
        self.source.read(path, bytes, admit)
    }

    fn read_head(&self, path: &Path, length: usize) -> Result<Vec<u8>> {
        self.policy.check(path, Access::Read)?;
        self.source.read_head(path, length)
    }

    fn stream(&self, path: &Path) -> Result<Box<dyn Read>> {
        self.policy.check(path, Access::Read)?;
        self.source.stream(path)
    }

    fn repository(&self, dir: &Path) -> Option<Repository> {
        self.source.repository(dir)
    }
}
