//! Bytes as text: their lines, what hides in them, and how to show them safely.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

pub mod line_diff;
pub mod lines;
pub mod quoting;
pub mod revert;
pub mod scan;
