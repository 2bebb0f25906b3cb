//! A damaged log can be listed, diffed and planned from, and none of that changes the project.
//!
//! The input damages a real log: each three bytes are an offset and the byte to put there. With
//! one byte left over, the frames get new checksums, so that the damage reaches their records.
#![no_main]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use lensfs_fuzz::{Project, put, request, write};

const EDITS: [&str; 4] = [
    r#"{"file":"f","old":"one","content":"1"}"#,
    r#"{"file":"d/new","op":"create","content":"new\n"}"#,
    r#"{"file":"f","op":"move","to":"d/f"}"#,
    r#"{"file":"a.py","op":"remove"}"#,
];
/// A frame's magic, checksum, length, position and time.
const HEAD: usize = 32;

static PROJECT: LazyLock<Project> = LazyLock::new(Project::default);
static STORE: LazyLock<BTreeMap<PathBuf, Vec<u8>>> = LazyLock::new(|| {
    let engine = PROJECT.open().unwrap();
    write(&engine, ".@checkpoint", b"first\n").unwrap();
    EDITS.iter().for_each(|edit| drop(write(&engine, ".@edit", edit.as_bytes()).unwrap()));
    write(&engine, ".@undo", b"last\n").unwrap();
    drop(engine);
    let mut files = PROJECT.files("state");
    // Without its index, the store must read the log.
    files.retain(|path, _| !path.file_name().unwrap().as_encoded_bytes().starts_with(b"index"));
    assert!(files.keys().any(|path| is_segment(path)));
    files
});

fn is_segment(path: &Path) -> bool {
    path.parent().unwrap().ends_with("history/log")
}

fn reseal(mut bytes: &mut [u8]) -> Option<()> {
    loop {
        let length = u64::from_le_bytes(*bytes.get(8..)?.first_chunk()?);
        let (frame, rest) = bytes.split_at_mut_checked(HEAD.checked_add(length as usize)?)?;
        let checksum = xxhash_rust::xxh3::xxh3_64(&frame[8..]) as u32;
        frame[4..8].copy_from_slice(&checksum.to_le_bytes());
        bytes = rest;
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut store, (damage, rest)) = (STORE.clone(), input.as_chunks());
    std::fs::remove_dir_all(PROJECT.path("state")).unwrap();
    for (path, bytes) in &mut store {
        if is_segment(path) {
            for &[low, high, byte] in damage {
                let at = usize::from(u16::from_le_bytes([low, high])) % bytes.len();
                bytes[at] = byte;
            }
            (rest.len() == 1).then(|| reseal(bytes));
        }
        put(path, bytes);
    }
    let (before, engine) = (PROJECT.files("source"), PROJECT.open().unwrap());
    let views = [".@timeline", ".@diff", ".@at/first/f", ".@changes/first", ".@status"];
    let reads = views.map(|view| engine.read(Path::new(view), &request()).map(drop));
    let undo = write(&engine, ".@undo,dry-run", b"since first\n").map(drop);
    if damage.is_empty() {
        reads.into_iter().chain([undo]).for_each(Result::unwrap);
    }
    assert_eq!(PROJECT.files("source"), before);
});
