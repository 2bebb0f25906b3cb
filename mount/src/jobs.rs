//! Work that may wait or run long. It leaves the FUSE workers free, and can be interrupted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fuser::RequestId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct Jobs {
    running: Arc<Mutex<FxHashMap<RequestId, Arc<AtomicBool>>>>,
}

impl Jobs {
    /// Runs `job` on a thread of its own. Its argument turns true if the request is interrupted.
    pub fn spawn(&self, request: RequestId, job: impl FnOnce(&AtomicBool) + Send + 'static) {
        let cancelled = Arc::new(AtomicBool::new(false));
        self.running.lock().insert(request, cancelled.clone());
        let running = self.running.clone();
        let spawned = std::thread::Builder::new().name("job".into()).spawn(move || {
            contain(|| job(&cancelled));
            running.lock().remove(&request);
        });
        if let Err(error) = spawned {
            log::error!("cannot start a thread for a request: {error}");
            self.running.lock().remove(&request);
        }
    }

    pub fn interrupt(&self, request: RequestId) {
        if let Some(cancelled) = self.running.lock().get(&request) {
            cancelled.store(true, Ordering::Relaxed);
        }
    }
}

/// Keeps a panic to its request: the hook logs it, and the dropped reply answers `EIO`.
pub fn contain(handler: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(handler));
}
