//! A project's files as the views see them.
//!
//! A [`source::Source`] is a tree of files at one moment: the live one, or one of the past. A
//! [`source::Workspace`] reads a source's files as [`document::Document`]s, which are bytes with
//! what a parser has found in them. An [`outline::Outline`] finds a document's symbols by name.
//! [`name`] parses the `.@` names of views. A [`budget::Budget`] is one request's time and memory.
//!
//! Searching, changing and showing files are left to the crates above. This crate is a part of
//! lensfs and has no stable interface of its own.

pub mod budget;
pub mod document;
pub mod escapes;
pub mod failure;
pub mod limits;
pub mod line_range;
pub mod memory;
pub mod name;
pub mod notes;
pub mod outline;
pub mod parallel;
pub mod redact;
pub mod source;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
