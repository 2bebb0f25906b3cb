//! The views and edits of one workspace, by name. It knows no protocol.
//!
//! There are two ways in. [`Engine::read`] finds a name's view in `views`, which asks the crates
//! below and prints what they found. [`Engine::write`] gives a [`Draft`], whose commit makes an edit,
//! an undo or a checkpoint, and keeps a receipt for its caller.
//!
//! FUSE, MCP and which caller a process is are left to the binary. This crate is a part of lensfs
//! and has no stable interface of its own.

mod callers;
mod changes;
mod check;
mod engine;
mod git_patch;
mod hunks;
mod point;
mod receipt;
mod review;
mod stale;
mod state;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod views;

pub use engine::{
    Answer, Applied, Draft, Engine, Node, Opening, forget, is_view_name, may_take_argument, recover,
};
pub use lensfs_lsp::Supervisor;
pub use lensfs_workspace::budget::{Progress, Request};
pub use lensfs_workspace::escapes::decode;
pub use lensfs_workspace::failure::{Cause, Failure, Result};
pub use lensfs_workspace::limits;
pub use lensfs_workspace::memory::Reservation;
pub use lensfs_workspace::name::{Claim, Cost, MARKER};
pub use stale::SpanRead;
pub use state::Settings;
pub use views::agent_instructions;
