//! Languages that are only outlined. A scanner knows their structure, and never calls a text broken.

pub mod css;
pub mod dart;
pub mod docker;
pub mod elixir;
pub mod hcl;
mod lexer;
pub mod locks;
pub mod make;
pub mod markup;
pub mod protobuf;
pub mod scala;
pub mod sql;
#[cfg(test)]
mod tests;
mod tokens;
