//! Random sequences through real mounts, against snapshots of the tree.
//!
//! `FUZZ_ROUNDS` is the number of sequences. The first has the seed `FUZZ_SEED`, and each next one
//! the next number, so a failure names the seed that repeats it alone.

pub mod calls;
mod files;
mod git;
pub mod hands;
mod search;
mod sequence;

use std::process::{Command, Stdio};

#[test]
fn undo_gives_back_the_tree() {
    alone("undo_gives_back_the_tree", || search::search::<files::Rig>(60));
}

#[test]
fn undo_gives_back_the_repository() {
    search::search::<git::Rig>(4);
}

/// Runs a test in a process of its own. The children that other tests start would otherwise hold
/// copies of its descriptors, and an undo would rightly find those files busy.
fn alone(test: &str, body: impl FnOnce()) {
    const CALLER: &str = "history-model";
    if std::env::var("LENSFS_CALLER").is_ok_and(|caller| caller == CALLER) {
        return body();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", &format!("history_model::{test}")])
        .env("LENSFS_CALLER", CALLER)
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    let summary = String::from_utf8_lossy(&output.stdout);
    assert!(summary.contains("ok. 1 passed"), "see its report above\n{summary}");
}
