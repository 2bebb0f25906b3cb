//! Git's own files, read as bytes.

pub mod index;
