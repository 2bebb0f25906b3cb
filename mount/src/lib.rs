//! The FUSE overlay: real files passed through, and virtual files from one [`Views`] object.
//! Every change to a real file passes one [`Hook`].
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod adapter;
mod attributes;
mod event_relay;
mod hook;
mod kernel_cache;
mod lifecycle;
mod path_in_call;
mod proc_directory;
mod process;
mod real;
mod rename_sources;
mod router;
mod sys;
mod views;
mod virt;

pub use hook::{Admission, Aspect, Change, Hook, Sign, Writer};
pub use lifecycle::mounted::{MountOptions, Mounted};
pub use lifecycle::namespace::{cover_read_only, enter_private_namespace};
pub use lifecycle::table::{MountEntry, mounts};
pub use lifecycle::unmount::{clear_dead_mount, unmount};
pub use path_in_call::walks_through;
pub use process::{Process, process_of, session_of};
pub use sys::{close_inherited_descriptors, hang_up_with_parent};
pub use views::{Applied, Call, Claim, Cost, Draft, Kind, Opening, Snapshot, Views};
