//! From a text to its [`Bindings`], with a collector for each ecosystem.
//!
//! A collector may pass over what it does not understand. A name with no mention stays in doubt.

mod builder;
mod ecmascript;
mod go;
mod python;
mod rust;

use lensfs_text::lines::bom_length;

use crate::bindings::{Bindings, Ecosystem};
use crate::languages::Language;
use crate::layout::as_text;
use builder::Builder;

pub fn collect(language: &Language, bytes: &[u8]) -> Bindings {
    let Some(ecosystem) = language.ecosystem() else { return Bindings::default() };
    let text = as_text(&bytes[bom_length(bytes)..]);
    let builder = Builder::new(&text, bom_length(bytes));
    match ecosystem {
        Ecosystem::EcmaScript => ecmascript::collect(builder, language.id),
        Ecosystem::Go => go::collect(builder),
        Ecosystem::Python => python::collect(builder),
        Ecosystem::Rust => rust::collect(builder),
    }
}
