//! Languages, their symbols, and the names that reach those symbols.

mod captures;
mod declarator;
mod indentation;
mod languages;
mod names;
mod outline;
mod parse;
mod scanner_guard;

pub use indentation::indentation_error;
pub use languages::{Family, Language};
pub use outline::{Outline, Symbol};
pub use parse::{SyntaxError, errors, is_identifier_at};
