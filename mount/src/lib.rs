//! The FUSE overlay: it passes real files through to the source, and serves virtual files beside
//! them.
//!
//! - `adapter` speaks the protocol, and chooses a thread for each request.
//! - `router` decides whether a name is real or virtual.
//! - `real` serves real files. Every change to one passes the [`Hook`].
//! - `virt` serves virtual files. A read is one [`Snapshot`], and a write is collected for one
//!   [`PendingWrite`].
//! - `lifecycle` mounts, lists and unmounts.
//!
//! What a virtual file holds is left to [`Views`], and what is kept of a change to the [`Hook`].
//! The crate does not depend on the engine, so it has its own [`NameClaim`], [`ViewCost`], [`WriteMode`] and
//! [`WriteOutcome`], which the binary converts.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod adapter;
mod attributes;
mod event_relay;
mod hook;
mod kernel_cache;
mod lifecycle;
mod path_in_call;
mod process;
mod real;
mod rename_sources;
mod router;
mod sys;
mod views;
mod virt;

pub use hook::{Admission, Aspect, Hook, PlainChange, Sign, Writer};
pub use lifecycle::mounted::{MountOptions, Mounted};
pub use lifecycle::namespace::{cover_read_only, enter_private_namespace};
pub use lifecycle::table::{MountEntry, mounts};
pub use lifecycle::unmount::{clear_dead_mount, unmount};
pub use path_in_call::walks_through;
pub use process::{Process, process_of, session_of};
pub use sys::{close_inherited_descriptors, hang_up_with_parent, limit_free_heap, trim_heap};
pub use views::{
    Call, NameClaim, PendingWrite, Snapshot, ViewCost, ViewKind, Views, WriteMode, WriteOutcome,
};
