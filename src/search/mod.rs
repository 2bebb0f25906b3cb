//! Finding things across a tree. Nothing here prints.

mod find;
mod frecency;
mod grep;
mod index;
mod map;
mod pattern;
mod smart;
mod symbols;

pub use find::{find_paths, is_glob};
pub use frecency::Frecency;
pub use grep::{FileHits, Found, Hit, Shape};
pub use index::Finder;
pub use map::{MappedFile, MappedSymbol, rank_code};
pub use pattern::{Pattern, Syntax};
pub use smart::smart_patterns;

use crate::parallel::Budget;
use crate::workspace::{Scope, Workspace};

/// Where a query looks, and for how long.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub workspace: &'a Workspace,
    pub finder: &'a Finder,
    pub scope: &'a Scope,
    pub budget: &'a Budget<'a>,
}
