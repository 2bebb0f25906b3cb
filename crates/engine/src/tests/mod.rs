//! Tests of the lower crates that go through views and writes.

mod formats;
mod layout;
mod list_items;
mod maps;
mod outline;
mod references;
mod repository_paths;
