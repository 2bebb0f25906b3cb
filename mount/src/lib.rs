//! The FUSE overlay: real files passed through, and virtual files from one [`Views`] object.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod adapter;
mod attributes;
mod echo;
mod jobs;
mod kernel_cache;
mod leaving;
mod life;
mod overlay;
mod process;
mod real;
mod sys;
mod turns;
mod views;
mod virt;

pub use life::mounted::{MountOptions, Mounted};
pub use life::namespace::enter_private_namespace;
pub use life::table::{MountEntry, mounts};
pub use life::unmount::{clear_dead_mount, unmount};
pub use process::{process_of, session_of, variable_of};
pub use sys::{close_inherited_descriptors, hang_up_with_parent};
pub use views::{Applied, Claim, Draft, Kind, Opening, Requester, Snapshot, Views};
