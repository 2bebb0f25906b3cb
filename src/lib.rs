//! lensfs turns outlines, search and atomic edits into files.
//!
//! Its interface is the command line and the virtual names; see `docs/reference.md`.

mod callers;
mod cli;
mod document;
mod edit;
mod engine;
mod failure;
mod limits;
mod lines;
mod name;
mod overlay;
mod parallel;
mod scan;
mod search;
mod syntax;
mod views;
mod workspace;

pub use cli::main;
