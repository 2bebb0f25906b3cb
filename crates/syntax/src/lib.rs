//! Parsing, as a function from a language and bytes to plain [`Facts`].
//!
//! A grammar's C scanner can abort or spin where no timeout reaches, and a recursive parser can
//! overflow the stack. So lensfs parses in [`Workers`], processes that can be capped, killed and
//! started again.
//!
//! Each module uses only those before it: `bindings` and `facts` are the results; `exact`, `grammar` and
//! `scanners` read a text into `parsed`; `languages` picks the reader; `symbols` and `collectors` make
//! the results; `parser` runs all that, and `worker` runs it apart.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

pub mod bindings;
mod checker;
mod collectors;
mod error;
mod exact;
mod facts;
mod grammar;
mod languages;
mod layout;
pub mod notebook;
mod parsed;
mod parser;
mod scanners;
mod symbols;
#[cfg(test)]
mod tests;
mod worker;

pub use checker::Verdict;
pub use error::ParseError;
pub use facts::{
    DeclaredSymbol, Detail, Doubt, Facts, MOST_MEMBERS, OutlineGap, SymbolKind, SyntaxError, Uses,
    Validity, shorten,
};
pub use languages::{Language, LanguageFamily};
pub use parser::{InProcess, Job, Parser};
pub use worker::{Caps, Workers, serve};
