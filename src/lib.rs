//! lensfs turns outlines, search and atomic edits into files.
//!
//! Its interface is the command line and the virtual names; see `docs/reference.md`.

mod agents;
mod caller;
mod cli;
mod lineage;
mod mounted;
mod sandbox;

pub use cli::main;
