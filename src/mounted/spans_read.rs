//! What each process last read of a span, so that `sed -i` cannot save over a newer one.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use lensfs_mount::process_of;
use parking_lot::Mutex;

const MOST: usize = 512;

#[derive(Default)]
pub struct SpansRead(Mutex<VecDeque<(Option<u32>, PathBuf, u128)>>);

impl SpansRead {
    pub fn note(&self, thread: u32, view: &Path, hash: u128) {
        let process = process_of(thread);
        let mut reads = self.0.lock();
        reads.truncate(MOST);
        reads.push_front((process, view.into(), hash));
    }

    pub fn hash(&self, thread: u32, view: &Path) -> Option<u128> {
        let process = Some(process_of(thread)?);
        self.0.lock().iter().find(|read| read.0 == process && read.1 == view).map(|read| read.2)
    }

    /// After its own edit, a process knows what is there.
    pub fn forget(&self, thread: u32, view: &Path) {
        let process = process_of(thread);
        self.0.lock().retain(|read| read.0 != process || read.1 != view);
    }
}
