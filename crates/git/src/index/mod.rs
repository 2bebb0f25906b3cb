//! Git's index.

mod read;

pub use read::{IndexEntry, Paths, tracked, tracked_paths};
