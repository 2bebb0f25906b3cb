//! Small files that a short-lived process leaves for the next. They are erased with the timeline.

use std::io::Write;
use std::time::Duration;

use super::Timeline;
use crate::failure::Result;

const DIRECTORY: &str = "notes";
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// The share of new notes that look for old ones to remove is one in this many.
const SWEEP_EVERY: u128 = 32;

impl Timeline {
    pub fn note(&self, key: u128) -> Option<Vec<u8>> {
        std::fs::read(self.opened().ok()?.folder.path(format!("{DIRECTORY}/{key:x}"))).ok()
    }

    pub fn save_note(&self, key: u128, bytes: &[u8]) -> Result<()> {
        let (folder, unfinished) =
            (&self.opened()?.folder, format!("{DIRECTORY}/{key:x}.{}", std::process::id()));
        std::fs::create_dir_all(folder.path(DIRECTORY))?;
        folder.file(&unfinished)?.write_all(bytes)?;
        std::fs::rename(folder.path(unfinished), folder.path(format!("{DIRECTORY}/{key:x}")))?;
        if key.is_multiple_of(SWEEP_EVERY) {
            for entry in std::fs::read_dir(folder.path(DIRECTORY))?.flatten() {
                if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                    std::fs::remove_file(entry.path())?;
                }
            }
        }
        Ok(())
    }
}
