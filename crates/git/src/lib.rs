//! Git's refs and index, read and written as bytes.
//!
//! A [`GitDir`] is a git directory at one moment. [`refs::Refs`] and [`index::Index`] are what its
//! files mean, however git stored them: loose, packed or in a reftable, split or whole. Two moments
//! can be compared, and a change can be taken back from a third. The result is the bytes of files.
//!
//! Nothing here does I/O or runs git. The caller takes git's locks, writes the files, and sees to
//! it that the objects they name exist. Objects, the configuration, and the reflogs and pseudo-refs
//! of the files backend are left to it too.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod bytes;
pub mod index;
pub mod refs;

use std::ffi::OsString;
use std::path::Path;

/// A git directory at one moment. Paths start there.
pub trait GitDir {
    /// `Ok(None)` if there is no such regular file.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Unreadable>;
    /// Names, each with whether it is a directory. Empty if there is no such directory.
    fn list(&self, dir: &Path) -> Result<Vec<(OsString, bool)>, Unreadable>;
}

/// A file was not kept, or is not in git's format.
#[derive(Debug)]
pub struct Unreadable;
