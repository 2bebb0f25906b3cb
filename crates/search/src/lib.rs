//! Finding text, symbols and file names, and ranking what is found.
//!
//! A [`Query`] names a workspace, the part of it to look at, and a budget. The [`Finder`] keeps an
//! index, which only rules files out: every answer comes from reading the others. Printing the
//! results is left to the views.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod aside;
mod c_text;
mod find;
mod frecency;
mod grep;
mod imports;
mod index;
mod large;
mod map;
mod nearest;
mod pattern;
mod smart;
mod symbols;

pub use aside::{is_aside, is_test_scope};
pub use find::{find_paths, is_glob};
pub use frecency::Frecency;
pub use grep::{FileHits, Found, Hit, Shape};
pub use imports::{OWN_PACKAGE_IMPORT, import_statements};
pub use index::Finder;
pub use map::{MappedFile, MappedSymbol, rank_code};
pub use pattern::{Pattern, Syntax};
pub use smart::smart_patterns;

use index::Prefilter;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::source::{Listing, Scope, Workspace};

/// Where a query looks, and for how long.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub workspace: &'a Workspace,
    /// Only the live tree has an index.
    pub finder: Option<&'a Finder>,
    pub scope: &'a Scope,
    pub budget: &'a Budget<'a>,
}

impl Query<'_> {
    /// The regular files in the scope, in path order.
    pub fn files(&self) -> Listing {
        self.candidates(&Prefilter::None)
    }

    fn candidates(&self, prefilter: &Prefilter) -> Listing {
        if self.workspace.source.stat(&self.scope.dir).is_ok_and(|info| info.kind.is_file()) {
            return Listing { files: vec![self.scope.dir.as_path().into()], skipped: Vec::new() };
        }
        let indexed = self.finder.and_then(|finder| finder.candidates(self.scope, prefilter));
        let was_indexed = indexed.is_some();
        let listing = indexed
            .unwrap_or_else(|| Listing::walked(&*self.workspace.source, self.scope, self.budget));
        tracing::debug!(files = listing.files.len(), was_indexed, "listed candidates");
        listing
    }
}
