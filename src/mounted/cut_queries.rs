//! Queries with a bare `/`. The kernel looks up the part before it, finds a file, and fails with
//! `ENOTDIR` unseen. All that shows here is a lookup that its process never followed up.

use std::path::{Path, PathBuf};

use lensfs_engine::{Engine, Failure, Request};
use lensfs_mount::process_of;
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::caller::caller_of;

const MOST: usize = 64;

struct Lookup {
    thread: u32,
    caller: String,
    path: PathBuf,
    is_read: bool,
}

impl Lookup {
    fn is(&self, path: &Path, thread: u32) -> bool {
        self.thread == thread && self.path == path
    }
}

#[derive(Default)]
pub struct CutQueries(Mutex<Vec<Lookup>>);

impl CutQueries {
    pub fn note_lookup(&self, path: &Path, thread: u32) {
        // A process in another pid namespace cannot be seen to end. `ls -l` looks a name up again.
        if thread == 0 || self.0.lock().iter().any(|lookup| lookup.is(path, thread)) {
            return;
        }
        let caller = caller_of(thread);
        let mut lookups = self.0.lock();
        lookups.truncate(MOST);
        lookups.insert(0, Lookup { thread, caller, path: path.into(), is_read: false });
    }

    pub fn note_read(&self, path: &Path, thread: u32) {
        if let Some(lookup) = self.0.lock().iter_mut().find(|lookup| lookup.is(path, thread)) {
            lookup.is_read = true;
        }
    }

    /// Keeps a failure for each unread lookup whose process has ended.
    pub fn report(&self, engine: &Engine) {
        let has_ended =
            |lookup: &mut Lookup| !lookup.is_read && process_of(lookup.thread).is_none();
        let ended: Vec<Lookup> = self.0.lock().extract_if(.., has_ended).collect();
        for Lookup { caller, path, .. } in ended.into_iter().rev() {
            let message = "never read; if a `/` came next (Not a directory), write it as %2F";
            engine.note_failure(
                &path,
                &Request::new(&|| caller.clone()),
                Failure::new(Errno::NOTDIR, message),
            );
        }
    }
}
