//! The history crate, in the engine's terms: its past as a source, and the answers that it needs
//! from git.

mod past;
mod tracking;

use lensfs_history::{Error, Patience};

pub use past::PastSource;
pub use tracking::Tracking;

use crate::budget::Budget;
use crate::failure::Failure;

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Denied(denial) => Failure::denied(*denial),
            error => Failure::new(error.errno(), error.to_string()),
        }
    }
}

/// How a budget stands, for the wait for the edit lock.
pub fn patience<'a>(budget: &'a Budget<'a>) -> impl Fn() -> Patience + 'a {
    move || match budget.is_spent() {
        false => Patience::Lasts,
        true if budget.is_cancelled() => Patience::Cancelled,
        true => Patience::Spent,
    }
}
