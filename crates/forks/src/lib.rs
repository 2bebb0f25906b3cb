//! Forks: private copies of a project, and merging them back.
//!
//! A [`Fork`] is a real directory in the project's store, which an ordinary mount serves. It has a
//! history of its own. Its *base* is the state that it and the project last had in common.
//!
//! - `store` has the forks of one project on disk, with their locks, and `record` their format.
//! - `copy` makes one. Files that can be made again are *shared* with the project by hard links, and
//!   `sharing` knows which those are, so that no change reaches the other side.
//! - `snapshot` lists the files that a merge looks at, and `base` keeps such a list with its bytes.
//!   `landing` moves that back after an undo, and views read it through `base_source`.
//! - `merge` works out what one side's changes make of the other. It lands as one transaction.
//! - `merger` has the commands on top of that, and `report` their receipts.
//!
//! Mounting a fork and running a command in it are left to the binary.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod base;
mod base_source;
mod copy;
mod git_dir;
mod landing;
mod merge;
mod merger;
mod place;
mod record;
mod report;
mod sharing;
mod snapshot;
mod store;

pub use base_source::BaseSource;
pub use merger::{Direction, Merger, Trial};
pub use report::{ListedFork, MergeReport};
pub use sharing::sharing_of;
pub use store::{Fork, Forks, InUse, erase, stored_in};

fn now_ns() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}
