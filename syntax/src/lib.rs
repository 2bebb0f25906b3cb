//! Parsing, as a function from a language and bytes to plain [`Facts`].
//!
//! A grammar's C scanner can abort or spin where no timeout reaches, and a recursive parser can
//! overflow the stack. So lensfs parses in [`Workers`], processes that can be capped, killed and
//! started again. This crate is a part of lensfs and has no stable interface of its own.

mod facts;
mod grammar;
mod indentation;
mod languages;
mod parser;
mod worker;

pub use facts::{Detail, Facts, Symbol, SymbolKind, SyntaxError, Uses, Validity};
pub use languages::{Family, Language};
pub use parser::{InProcess, Job, ParseError, Parser};
pub use worker::{Caps, Workers, serve};
