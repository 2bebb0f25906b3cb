//! Whose name it is: which declaration each occurrence of a name refers to.
//!
//! `syntax` records, for one file, how the meaning of each name can be found. `resolve` evaluates
//! that across files, `family` finds the declarations that must change together, and `sort` judges
//! each occurrence as sure, doubtful or another's. A language server may settle the doubtful ones.
//! Rewriting them is left to `edit`.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod aliases;
mod candidates;
mod dangling;
mod family;
mod flows;
mod groups;
mod moves;
mod oracle;
mod qualified;
mod receiver;
mod rename;
mod resolve;
mod sort;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lensfs_syntax::bindings::Shorthand;

pub use dangling::{LostUses, Rewritten, lost_uses, still_used};
pub use groups::{describe, groups, places};
pub use moves::{Consequences, DeclarationMove, Moves};
pub use oracle::{Oracle, ask_servers};
pub use qualified::{declarations_named, is_qualified, uses_of};
pub use rename::{Renaming, ReplacedText};

use lensfs_search::Hit;
use lensfs_workspace::document::Document;
use lensfs_workspace::outline::Symbol;
use lensfs_workspace::source::Skip;

/// One occurrence of a word.
#[derive(Clone)]
pub struct Spot {
    pub path: Arc<Path>,
    pub document: Arc<Document>,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Sure,
    Doubtful,
    Anothers,
}

pub struct Use {
    pub spot: Spot,
    pub certainty: Certainty,
    /// What stands before the dot. For a declaration that may have to change too, and for its uses,
    /// the name of its type.
    pub receiver: String,
    pub is_declaration: bool,
    shorthand: Option<Shorthand>,
}

#[derive(Default)]
pub struct Sorted {
    /// By path and position. The two halves of a shorthand are two uses.
    pub uses: Vec<Use>,
    /// In comments, strings, and files of other languages.
    pub mentions: Vec<Spot>,
    pub skipped: Vec<(Arc<Path>, Skip)>,
    /// Files that parsed only in part.
    pub partial: Vec<Arc<Path>>,
    /// Why a language server did not answer for some doubtful uses.
    pub unasked: Option<String>,
}

impl Sorted {
    pub fn with(&self, certainty: Certainty) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(move |it| it.certainty == certainty)
    }

    /// A whole line, or nothing.
    pub fn why_unasked(&self) -> String {
        self.unasked.iter().map(|cause| format!("unasked: {cause}\n")).collect()
    }

    /// How many occurrences are proven to be another's.
    pub fn anothers(&self) -> usize {
        let is_kept = |halves: &&[Use]| halves.iter().all(|it| it.certainty == Certainty::Anothers);
        self.uses.chunk_by(|a, b| a.spot.is_at(&b.spot)).filter(is_kept).count()
    }
}

impl Spot {
    /// Where a symbol's own name is, without what qualifies or escapes it.
    fn naming(path: &Arc<Path>, document: &Arc<Document>, symbol: &Symbol) -> Spot {
        let name = &document.text()[symbol.name_span.clone()];
        let own = name.rsplit(|byte| b".:#\\ ".contains(byte)).next().unwrap_or(name);
        let span = symbol.name_span.end - own.len()..symbol.name_span.end;
        Spot { path: path.clone(), document: document.clone(), span }
    }

    fn word(&self) -> String {
        String::from_utf8_lossy(&self.document.text()[self.span.clone()]).into()
    }

    fn is_at(&self, other: &Spot) -> bool {
        self.span == other.span && self.path == other.path
    }

    pub fn line(&self) -> usize {
        self.document.lines().line_at(self.span.start)
    }

    /// The symbol or the field whose name this is. The file's outline has been made.
    pub fn declared(&self) -> Option<&Symbol> {
        let outline = self.document.outline().ok()?;
        let is_named = |symbol: &&Symbol| {
            is_declaration(symbol)
                && symbol.name_span.start <= self.span.start
                && symbol.name_span.end == self.span.end
        };
        let around = outline.enclosing(&self.span);
        around.filter(is_named).or_else(|| outline.members.iter().find(is_named))
    }

    /// Its line, without the indentation.
    pub fn hit(&self, mask_secrets: bool) -> Hit {
        Hit::unindented(&self.document, &self.span, mask_secrets)
    }
}

/// An `impl` block or a test's title only repeats a name.
fn is_declaration(symbol: &Symbol) -> bool {
    !symbol.is_block() && symbol.kind != lensfs_syntax::SymbolKind::Test
}

/// The name with its owners, and without the number that tells overloads apart.
pub fn full_name(symbol: &Symbol) -> &str {
    lensfs_workspace::outline::counted(&symbol.address).map_or(&symbol.address, |(name, _)| name)
}
