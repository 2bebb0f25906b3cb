//! The languages that their own ecosystems' parsers read.

mod ecmascript;
pub mod json;
mod python;
mod rust;
mod toml;

use lensfs_text::lines::bom_length;

pub use ecmascript::Dialect;

use crate::facts::Detail;
use crate::layout::{as_text, without_crlf};
use crate::parsed::Parsed;

#[derive(Clone, Copy)]
pub enum Exact {
    EcmaScript(Dialect),
    Json { is_strict: bool },
    Python,
    Rust,
    Toml,
}

impl Exact {
    pub fn parse(self, bytes: &[u8], detail: Detail) -> Parsed {
        // Not every parser skips a BOM, and after blanks none would see a shebang line.
        let (bom, text) = (bom_length(bytes), as_text(&bytes[bom_length(bytes)..]));
        let mut parsed = match self {
            Exact::EcmaScript(dialect) => ecmascript::parse(&text, dialect, detail),
            Exact::Json { is_strict } => json::parse(&text, is_strict, detail),
            Exact::Python => python::parse(&text, detail),
            Exact::Rust => rust::parse(&without_crlf(&text), detail),
            Exact::Toml => toml::parse(&text, detail),
        };
        if bom > 0 {
            parsed.map_offsets(|at| at + bom);
        }
        parsed
    }
}
