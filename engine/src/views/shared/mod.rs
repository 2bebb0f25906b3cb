//! What several views find or print alike.

pub mod file;
pub mod findings;
pub mod listing;
pub mod matches;
pub mod numbered;
pub mod patches;
pub mod receipts;
pub mod skipped;
pub mod span;
pub mod steps;
pub mod walking;
