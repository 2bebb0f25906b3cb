//! Safe access to the source: the real directory that a mount shows.
//!
//! A [`Tree`] holds that directory by descriptor, and opens only what is inside it. Its [`Policy`]
//! says which paths `--hide` and `--protect` guard. The [`Watcher`] reports changes by inotify, a
//! [`Stamp`] detects them by `stat`, and a [`Lease`] tells whether another process has a file open.
//! An [`Area`] says whether a directory holds source, or files that a tool can rebuild.
//!
//! The other crates also share its ways to follow links ([`PathWalk`]), to match globs
//! ([`GlobList`]), to find a program that is safe to run ([`Programs`]) and to read [`procfs`].
//!
//! Enforcing the policy, and reading or changing contents, are left to the mount and the engine.
//! This crate is a part of lensfs and has no stable interface of its own.

mod change;
mod confined;
mod globs;
mod lease;
mod outside;
mod path_walk;
mod policy;
pub mod procfs;
mod programs;
mod rebuildable;
mod sharing;
mod stamp;
mod watcher;

pub use change::{Aspect, NameInDir, PlainChange};
pub use confined::{DirEntry, Tree, fd_path, read_dir};
pub use globs::{Glob, GlobList};
pub use lease::{Lease, Openers, is_open, outwait_lease};
pub use outside::FoundFile;
pub use path_walk::{PathPart, PathWalk};
pub use policy::{Access, BadGlob, Denial, Guard, Policy};
pub use programs::Programs;
pub use rebuildable::{Area, CACHE_TAG};
pub use sharing::{Shared, Sharing};
pub use stamp::Stamp;
pub use watcher::{Listener, WatchEvent, WatchId, Watcher, WatcherHealth};

/// Starts the name of each temporary file of a transaction.
pub const STAGING_PREFIX: &str = ".lensfs-staged-";

pub fn is_staged_name(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
}
