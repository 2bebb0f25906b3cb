//! Work that may wait or run long. It leaves the FUSE workers free, and can be interrupted.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fuser::RequestId;
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use rustix::process::getpriority_process;

/// Threads kept for the next job, since starting one takes as long as a whole request.
const MOST_IDLE: usize = 4;

type Job = Box<dyn FnOnce(&AtomicBool) + Send>;

#[derive(Clone, Default)]
pub struct Jobs(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    cancelled: FxHashMap<RequestId, Arc<AtomicBool>>,
    /// There is a thread on its way for each.
    waiting: VecDeque<(RequestId, Arc<AtomicBool>, Job)>,
    idle: usize,
}

impl Jobs {
    /// Runs `job` at once on another thread. Its argument turns true if the request is interrupted.
    pub fn spawn(&self, request: RequestId, job: impl FnOnce(&AtomicBool) + Send + 'static) {
        let (mut state, cancelled) = (self.0.state.lock(), Arc::<AtomicBool>::default());
        state.cancelled.insert(request, cancelled.clone());
        state.waiting.push_back((request, cancelled, Box::new(job)));
        if state.waiting.len() <= state.idle {
            self.0.arrived.notify_one();
            return;
        }
        let shared = self.0.clone();
        match std::thread::Builder::new().name("job".into()).spawn(move || shared.work()) {
            Ok(_) => state.idle += 1,
            Err(error) => {
                log::error!("cannot start a thread for a request: {error}");
                state.cancelled.remove(&request);
                state.waiting.pop_back();
            }
        }
    }

    pub fn interrupt(&self, request: RequestId) {
        if let Some(cancelled) = self.0.state.lock().cancelled.get(&request) {
            cancelled.store(true, Ordering::Relaxed);
        }
    }
}

impl Shared {
    fn work(&self) {
        let priority = || getpriority_process(Some(rustix::thread::gettid()));
        let (usual, mut state) = (priority(), self.state.lock());
        loop {
            self.arrived.wait_while(&mut state, |state| state.waiting.is_empty());
            let Some((request, cancelled, job)) = state.waiting.pop_front() else { continue };
            state.idle -= 1;
            drop(state);
            contain(|| job(&cancelled));
            // A long query lowers its thread's priority, which cannot be raised again.
            let is_slowed = priority() != usual;
            state = self.state.lock();
            state.cancelled.remove(&request);
            if is_slowed || state.idle >= MOST_IDLE {
                return;
            }
            state.idle += 1;
        }
    }
}

/// Keeps a panic to its request: the hook logs it, and the dropped reply answers `EIO`.
pub fn contain(handler: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(handler));
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_job_that_waits_or_panics_holds_up_no_other() {
        let (jobs, (done, finished)) = (Jobs::default(), channel());
        let first = done.clone();
        jobs.spawn(RequestId(1), move |cancelled| {
            while !cancelled.load(Ordering::Relaxed) {
                std::thread::yield_now();
            }
            first.send(1).unwrap();
        });
        jobs.spawn(RequestId(2), |_| panic!("on purpose"));
        jobs.spawn(RequestId(3), move |_| done.send(3).unwrap());
        assert_eq!(finished.recv(), Ok(3));
        jobs.interrupt(RequestId(1));
        assert_eq!(finished.recv(), Ok(1));
    }
}
