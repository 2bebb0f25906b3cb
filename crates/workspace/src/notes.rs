//! Small files that a short-lived process leaves for the next. `lensfs forget` erases them.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use lensfs_history::Storage;

use crate::failure::Result;

const DIRECTORY: &str = "notes";
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// One new note in this many also clears out the old ones.
const SWEEP_EVERY: u128 = 32;

pub fn read(storage: &Storage, key: u128) -> Option<Vec<u8>> {
    std::fs::read(storage.state().ok()?.path(format!("{DIRECTORY}/{key:x}"))).ok()
}

pub fn save(storage: &Storage, key: u128, bytes: &[u8]) -> Result<()> {
    let (state, unfinished) =
        (storage.state()?, format!("{DIRECTORY}/{key:x}.{}", std::process::id()));
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(state.path(DIRECTORY))?;
    state.create(&unfinished)?.write_all(bytes)?;
    std::fs::rename(state.path(unfinished), state.path(format!("{DIRECTORY}/{key:x}")))?;
    if key.is_multiple_of(SWEEP_EVERY) {
        for entry in std::fs::read_dir(state.path(DIRECTORY))?.flatten() {
            if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                std::fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}
