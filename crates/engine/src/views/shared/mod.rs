//! What several views find or print alike.

pub mod bodies;
pub mod changed_files;
pub mod checks;
pub mod commits;
pub mod declarations;
pub mod file;
pub mod findings;
pub mod listing;
pub mod matches;
pub mod numbered;
pub mod passages;
pub mod patches;
pub mod prose;
pub mod receipts;
pub mod skipped;
pub mod span;
pub mod steps;
pub mod tokens;
pub mod walking;
