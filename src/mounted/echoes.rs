//! What an agent's own tool has just written to a view.
//!
//! Such a tool looks at the file's size afterwards, and reports a failure unless that is what it
//! wrote. So for a moment, and for that process alone, the view has that size.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lensfs_mount::process_of;
use parking_lot::Mutex;

use crate::agents::Agent;

const LASTS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Echoes(Mutex<Vec<Echo>>);

struct Echo {
    process: Option<u32>,
    path: PathBuf,
    size: usize,
    time: Instant,
}

impl Echoes {
    pub fn note(&self, thread: u32, path: &Path, size: usize) {
        if Agent::of_thread(thread).is_some() {
            self.forget(path);
            let (process, time) = (process_of(thread), Instant::now());
            self.0.lock().push(Echo { process, path: path.into(), size, time });
        }
    }

    pub fn size(&self, thread: u32, path: &Path) -> Option<usize> {
        let mut all = self.0.lock();
        all.retain(|echo| echo.time.elapsed() < LASTS);
        all.iter().find(|it| it.path == path && it.process == process_of(thread)).map(|it| it.size)
    }

    pub fn forget(&self, path: &Path) {
        self.0.lock().retain(|echo| echo.path != path);
    }
}
