//! What the overlay and the engine share: confined access to the source tree, its watcher, the
//! policy that hides or protects its files, and which of them are rebuildable.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod change;
mod confined;
mod lease;
mod outside;
mod policy;
mod rebuildable;
mod stamp;
mod watcher;

pub use change::{Aspect, Change, Name};
pub use confined::{DirEntry, Tree, fd_path, read_dir};
pub use lease::{Lease, Openers, is_open, outwait_lease};
pub use outside::Found;
pub use policy::{Access, BadGlob, Denial, Guard, Policy};
pub use rebuildable::{Area, CACHE_TAG};
pub use stamp::Stamp;
pub use watcher::{Event, Listener, WatchId, Watcher, WatcherHealth};
