//! Bytes as text: their lines, what hides in them, and how to show them safely.
//!
//! Text is bytes, which need not be UTF-8, and every position is a byte offset. [`lines`] and
//! [`line_diff`] find and compare lines. [`scan`] finds hidden characters and secrets. Reading files,
//! and what to do about a finding, are left to the caller.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

pub mod line_diff;
pub mod lines;
pub mod quoting;
pub mod revert;
pub mod scan;
pub mod words;
