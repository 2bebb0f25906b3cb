//! The real binary, on real mounts. One executable, so that it links once.

mod support;

mod agents;
mod bad_servers;
mod callers;
mod crashes;
mod dotenv;
mod edit_properties;
mod forks;
mod git;
mod git_patches;
mod guards;
mod history_kills;
mod history_model;
mod history_store;
mod index;
mod isolation;
mod layers;
mod lifecycle;
mod mcp;
mod model;
mod packages;
mod programs;
mod races;
mod sandboxes;
mod servers;
mod settled_uses;
mod stored_formats;
mod timeline;
mod transcripts;
mod undo_files;
mod undo_git;
mod users;
mod walks;
mod watching;
mod writers;
