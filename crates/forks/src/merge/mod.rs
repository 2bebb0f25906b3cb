//! A three-way merge of one side's changes into the other. Nothing here changes a file.
//!
//! `files` pairs the versions of each file, across `renames`. `text` merges them by `lines` as git
//! does, and `unions` adds the one rule that git lacks. `breaks` and `uses` look for a program that no
//! longer holds together. `actions` and `git` turn the outcome into a transaction.

mod actions;
mod breaks;
mod files;
pub mod git;
mod histogram;
mod imports;
mod lines;
pub mod objects;
mod renames;
mod text;
mod unions;
mod uses;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_workspace::document::{Document, Documents};
use lensfs_workspace::failure::Result;
use minicbor::{Decode, Encode};

use crate::base::{Base, BaseBytes};
use crate::snapshot::TreeSnapshot;

const CHECK_TIME: std::time::Duration = std::time::Duration::from_secs(120);
/// The last line of a conflict's markers in a fork.
pub const LAST_MARKER: &str = ">>>>>>> the project";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Reason {
    #[n(0)]
    Overlap,
    #[n(1)]
    Removed,
    #[n(2)]
    Binary,
    #[n(3)]
    Syntax,
    #[n(4)]
    Duplicate,
    #[n(5)]
    StillUsed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MergeConflict {
    pub path: PathBuf,
    pub symbol: Option<String>,
    pub reason: Reason,
    /// In words, for a person.
    pub detail: String,
    /// An update shows it by markers in the file.
    pub has_markers: bool,
}

/// What a file is to hold.
#[derive(Clone)]
pub enum MergedContent {
    /// What it holds already.
    Own,
    /// What the other side has at this path.
    Theirs(PathBuf),
    Merged(Arc<Document>),
    /// With conflicts between markers, and the same with the other side's lines in their place.
    Marked(Arc<[u8]>, Arc<Document>),
}

/// What becomes of one file of the side that is merged into. At least one path is there.
#[derive(Clone)]
pub struct FileOutcome {
    pub old_path: Option<PathBuf>,
    /// With its mode.
    pub new: Option<(PathBuf, u32, MergedContent)>,
}

#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub base: &'a Base,
    pub base_bytes: &'a BaseBytes,
    pub from: &'a TreeSnapshot,
    pub into: &'a TreeSnapshot,
    /// The changes go from the project into the fork.
    pub is_update: bool,
    pub documents: &'a Arc<Documents>,
    /// That of `into`.
    pub git: &'a lensfs_revisions::Git,
}

#[derive(Default)]
pub struct Merge {
    pub outcomes: Vec<FileOutcome>,
    pub conflicts: Vec<MergeConflict>,
    pub notes: Vec<String>,
    /// The paths whose change cannot arrive at all, so that an update leaves their base as it is.
    pub held: Vec<PathBuf>,
    /// What the merge makes of each file that `into` has changed, as `from` would see it.
    mirrored: Vec<FileOutcome>,
}

impl Reason {
    pub fn name(self) -> &'static str {
        ["overlap", "removed", "binary", "syntax", "duplicate", "still_used"][self as usize]
    }
}

impl FileOutcome {
    pub fn path(&self) -> &Path {
        self.new
            .as_ref()
            .map(|(path, ..)| path)
            .or(self.old_path.as_ref())
            .map_or(Path::new(""), |it| it)
    }

    pub fn status(&self) -> lensfs_history::FileStatus {
        use lensfs_history::FileStatus;
        match (&self.old_path, &self.new) {
            (None, _) => FileStatus::Created,
            (_, None) => FileStatus::Removed,
            (Some(old), Some((new, ..))) if old != new => FileStatus::Moved,
            _ => FileStatus::Changed,
        }
    }
}

impl Sides<'_> {
    /// The names of `from` and `into`, for messages.
    fn names(&self) -> [&'static str; 2] {
        if self.is_update { ["the project", "the fork"] } else { ["the fork", "the project"] }
    }
}

impl Merge {
    pub fn of(sides: Sides<'_>) -> Result<Merge> {
        let mut merge = Merge::default();
        merge.pair_files(sides)?;
        merge.check_across_files(sides)?;
        merge.outcomes.sort_by(|one, other| one.path().cmp(other.path()));
        merge.conflicts.sort();
        merge.conflicts.dedup_by(|one, other| {
            (&one.path, &one.symbol, one.reason) == (&other.path, &other.symbol, other.reason)
        });
        Ok(merge)
    }

    pub fn refuse(
        &mut self,
        path: &Path,
        symbol: Option<String>,
        reason: Reason,
        detail: impl Into<String>,
    ) {
        self.conflicts.push(MergeConflict {
            path: path.into(),
            symbol,
            reason,
            detail: detail.into(),
            has_markers: false,
        });
    }
}
