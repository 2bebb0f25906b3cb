//! The views and edits of one workspace, by name. It knows no protocol.
//!
//! There are two ways in: [`Engine::read`] a name, and [`Engine::write`] a name. This crate is a
//! part of lensfs and has no stable interface of its own.

mod budget;
mod callers;
mod changes;
mod check;
mod document;
mod edit;
mod engine;
mod escapes;
mod failure;
mod git;
mod history;
pub mod limits;
mod line_range;
mod lsp;
mod memory;
mod name;
mod notes;
mod outline;
mod parallel;
mod point;
mod receipt;
mod redact;
mod references;
mod review;
mod search;
mod source;
mod stale;
mod state;
#[cfg(test)]
mod testing;
mod views;

use lensfs_text::{line_diff, lines, quoting, scan};

pub use budget::{Progress, Request};
pub use engine::{
    Answer, Applied, Draft, Engine, Node, Opening, forget, is_view_name, may_take_argument, recover,
};
pub use escapes::decode;
pub use failure::{Failure, Result};
pub use lsp::Supervisor;
pub use memory::Reservation;
pub use name::{Claim, Cost, MARKER};
pub use stale::SpanRead;
pub use state::Settings;
