//! The real binary, on real mounts. One executable, so that it links once.

mod support;

mod crashes;
mod edit_properties;
mod git_patches;
mod index;
mod isolation;
mod layers;
mod lifecycle;
mod mcp;
mod model;
mod programs;
mod races;
mod stored_formats;
mod transcripts;
mod users;
mod writers;
