//! For views of the past: how commits, steps and changed files are found and printed.

pub mod changed_files;
pub mod commits;
pub mod patches;
pub mod steps;
