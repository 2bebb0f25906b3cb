//! Any path can be looked up, listed and read, and a view with `,json` gives JSON.
#![no_main]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use lensfs_engine::{Engine, Node};
use lensfs_fuzz::{Project, request};

static PROJECT: LazyLock<Project> = LazyLock::new(Project::default);
static ENGINE: LazyLock<Engine> = LazyLock::new(|| PROJECT.open().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = Path::new(OsStr::from_bytes(input));
    let node = ENGINE.lookup(path, &request());
    let _ = ENGINE.list(path, &request());
    let Ok(answer) = ENGINE.read(path, &request()) else { return };
    let text = String::from_utf8_lossy(input);
    let view = text.split_once(".@").and_then(|(_, rest)| rest.split('/').next());
    let is_json = text.matches(".@").count() == 1
        && view.is_some_and(|view| view.split(',').any(|option| option == "json"));
    if is_json && matches!(node, Ok(Node::File { .. })) && answer.withheld.is_none() {
        serde_json::from_slice::<serde_json::Value>(&answer.bytes).unwrap();
    }
});
