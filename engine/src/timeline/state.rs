//! What is known of one file, directory or link at one moment.
//!
//! These types are stored. Their layout is in `docs/formats.md`, and every later release must read it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use lensfs_tree::Stamp;
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type Hash = [u8; 32];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    pub mode: u32,
    pub owner: Option<(u32, u32)>,
    /// Of the bytes, which are the first so many of `content`.
    pub size: u64,
    /// 0 if it is not known, and then neither are the times.
    pub inode: u64,
    pub modified_ns: i64,
    pub changed_ns: i64,
    pub has_other_names: bool,
    pub xattrs: Vec<(Vec<u8>, Vec<u8>)>,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// Before a change: its bytes were not destroyed, so they are wherever the file went on.
    /// After one: they are as they were.
    #[default]
    Untouched,
    /// New bytes, of which only the size and the time are known.
    Unread,
    /// By their hash. The store may have let them go since, or never have taken them.
    Hashed(Hash),
    Lost(Loss),
    /// At this offset in the spool's data.
    Spooled {
        offset: u64,
        length: u64,
    },
    /// In the spool's file of this number.
    SpooledFile(u64),
}

/// Why bytes were not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    TooLarge,
    DiskFull,
    StoreFull,
    Unreadable,
    Outside,
    Regenerable,
}

impl Loss {
    pub fn reason(self) -> &'static str {
        match self {
            Loss::TooLarge => "over the limit for one file",
            Loss::DiskFull => "the disk was nearly full",
            Loss::StoreFull => "past the timeline's limit",
            Loss::Unreadable => "it could not be copied",
            Loss::Outside => "changed outside the mount",
            Loss::Regenerable => "a directory that can be made again",
        }
    }
}

impl FileState {
    pub fn new(path: &Path, stat: &Stat) -> FileState {
        let Stamp { inode, size, modified_ns, changed_ns } = Stamp::of(stat);
        FileState {
            path: path.into(),
            mode: stat.st_mode,
            owner: Some((stat.st_uid, stat.st_gid)),
            size,
            inode,
            modified_ns,
            changed_ns,
            has_other_names: stat.st_nlink > 1 && !FileType::from_raw_mode(stat.st_mode).is_dir(),
            ..FileState::default()
        }
    }

    /// For a directory of which nothing more is known.
    pub fn directory(path: &Path) -> FileState {
        FileState { path: path.into(), mode: libc::S_IFDIR | 0o755, ..FileState::default() }
    }

    pub fn at(&self, path: &Path) -> FileState {
        FileState { path: path.into(), ..self.clone() }
    }

    pub fn holding(self, content: Content) -> FileState {
        FileState { content, ..self }
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn has_bytes(&self) -> bool {
        self.kind().is_file() || self.kind().is_symlink()
    }

    /// Whether both are one file, with no write between them.
    pub fn has_stamp_of(&self, other: &FileState) -> bool {
        self.inode != 0
            && (self.inode, self.size, self.modified_ns)
                == (other.inode, other.size, other.modified_ns)
    }

    /// Whether both are known to hold the same bytes.
    pub fn has_bytes_of(&self, other: &FileState) -> bool {
        let same_hash = matches!(self.content, Content::Hashed(_)) && self.content == other.content;
        self.kind() == other.kind()
            && (!self.has_bytes()
                || (same_hash && self.size == other.size)
                || self.has_stamp_of(other))
    }
}

/// serde's own form of a path takes only UTF-8.
pub mod path_bytes {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        Vec::deserialize(input).map(|bytes| OsString::from_vec(bytes).into())
    }
}
