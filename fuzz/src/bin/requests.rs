//! Any request is planned or refused, in each of the four formats, and a dry run changes nothing.
#![no_main]

use std::sync::LazyLock;

use lensfs_engine::Engine;
use lensfs_fuzz::{Project, write};

static PROJECT: LazyLock<Project> = LazyLock::new(Project::default);
static ENGINE: LazyLock<Engine> = LazyLock::new(|| PROJECT.open().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    lensfs_edit::is_decided(input);
    if lensfs_edit::parse(input).is_ok() {
        let before = PROJECT.files("source");
        let _ = write(&ENGINE, ".@edit,dry-run", input);
        assert_eq!(PROJECT.files("source"), before);
    }
});
