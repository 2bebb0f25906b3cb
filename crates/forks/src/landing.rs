//! What each merge or update has changed in the base, and whether that still holds.
//!
//! The base moves on before a transaction lands. Where that never happens, or is undone, it must
//! move back. Otherwise the fork's work would count as merged, and `drop` would lose it.
//!
//! That is decided file by file. Once the timeline has dropped the step, a file counts as undone if
//! it is exactly as it was before.

use std::path::{Path, PathBuf};

use lensfs_history::{Filter, Hash, History, Position, StepId, StoredPath};
use lensfs_tree::Tree;
use lensfs_workspace::failure::Result;
use minicbor::{Decode, Encode};
use rustix::fs::OFlags;

use crate::git_dir::{ForkRepository, GitState};
use crate::merge::Reason;
use crate::snapshot::{Entry, hash_of};

#[derive(Clone, Encode, Decode)]
pub struct Landing {
    /// The time at which it was planned. It also marks its step.
    #[n(0)]
    pub token: u64,
    #[n(1)]
    pub is_update: bool,
    /// Where the log ended before its step. `None` if no undo can reach it.
    #[n(2)]
    pub position: Option<Position>,
    #[n(3)]
    pub landed: Option<Landed>,
    /// An update's conflicts that have no markers: path, symbol and reason.
    #[n(4)]
    pub unsettled: Vec<(StoredPath, Option<String>, Reason)>,
    #[n(5)]
    pub files: Vec<FormerFile>,
    /// What the base knew of each repository before.
    #[n(6)]
    pub repositories: Vec<(StoredPath, GitState)>,
}

#[derive(Clone, Copy, Encode, Decode)]
pub struct Landed {
    #[n(0)]
    pub step: StepId,
    #[n(1)]
    pub ended_ns: i64,
}

/// A path before a landing.
#[derive(Clone, Encode, Decode)]
pub struct FormerFile {
    #[n(0)]
    pub path: StoredPath,
    #[n(1)]
    pub in_base: Option<Entry>,
    /// The mode and hash on the side that was merged into.
    #[n(2)]
    pub in_target: Option<(u32, Hash)>,
}

pub enum LandingFate {
    /// It stands, but for what undos have restored at or below these paths.
    Stands(Vec<PathBuf>),
    Fell,
    /// It has landed, and the timeline no longer has its step.
    Forgotten,
}

impl Landing {
    /// `history` is that of the side which was merged into.
    pub fn fate(
        &mut self,
        history: impl FnOnce() -> std::sync::Arc<History>,
    ) -> Result<LandingFate> {
        let Some(since) = self.position else { return Ok(LandingFate::Stands(Vec::new())) };
        let history = history();
        let later = |edits_only| -> Result<_> {
            let (rows, _) = history.rows(
                &Filter { since, edits_only, ..Filter::default() },
                usize::MAX,
                false,
            )?;
            Ok(history.describe(&rows.concat())?)
        };
        let candidates = match self.landed {
            Some(landed) => history.describe(&[landed.step]).unwrap_or_default(),
            None => later(false)?,
        };
        let Some(own) = candidates.iter().find(|it| it.step.process == Some((0, self.token)))
        else {
            return Ok(if self.landed.is_some() {
                LandingFate::Forgotten
            } else {
                LandingFate::Fell
            });
        };
        self.landed.get_or_insert(Landed { step: own.step.id, ended_ns: crate::now_ns() });
        if own.is_undone {
            return Ok(LandingFate::Fell);
        }
        let mut restored = Vec::new();
        for undo in later(true)?.into_iter().filter(|it| !it.is_undone) {
            if undo.step.undoes.is_some_and(|(first, last)| (first..=last).contains(&own.step.id)) {
                restored.extend(
                    undo.files
                        .into_iter()
                        .flat_map(|row| [Some(row.path), row.from])
                        .flatten()
                        .map(|it| it.0),
                );
                restored.extend(undo.refs.into_iter().map(|row| row.repository.0));
            }
        }
        Ok(LandingFate::Stands(restored))
    }
}

impl LandingFate {
    /// Where the timeline cannot tell, a file that is as it was before counts as undone.
    pub fn takes_back_file(&self, file: &FormerFile, target: &Tree) -> bool {
        self.takes_back(&file.path, || state_of(target, &file.path) == file.in_target)
    }

    pub fn takes_back_repository(&self, dir: &Path, former: &GitState, target: &Tree) -> bool {
        self.takes_back(dir, || {
            ForkRepository::at(target, dir.into()).is_ok_and(|it| it.head() == former.head)
        })
    }

    fn takes_back(&self, path: &Path, is_as_before: impl FnOnce() -> bool) -> bool {
        match self {
            LandingFate::Stands(restored) => restored.iter().any(|top| path.starts_with(top)),
            LandingFate::Fell => true,
            LandingFate::Forgotten => is_as_before(),
        }
    }
}

/// As an [`Entry`] has it.
fn state_of(tree: &Tree, path: &Path) -> Option<(u32, Hash)> {
    let found = tree.lstat(path).ok()?;
    let hash = match found.st_mode & libc::S_IFMT {
        libc::S_IFLNK => Hash::of(tree.read_link(path).ok()?.as_os_str().as_encoded_bytes()),
        libc::S_IFREG => {
            hash_of(&tree.open(path, OFlags::RDONLY).ok()?.into(), found.st_size as u64, 0).ok()?.0
        }
        _ => Hash(0),
    };
    Some((found.st_mode, hash))
}
