//! One thread that looks after the requests that are still to be answered: their deadlines, their
//! interrupts, and the locks that they wait for.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::pool::contain;

const EARLY_INTERRUPTS: usize = 64;

/// A quick callback for a waiting request. Its argument says whether the request was interrupted.
/// It returns the delay until its next call, or `None` when it is done.
pub type Callback = Arc<dyn Fn(bool) -> Option<Duration> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Monitor(Arc<MonitorShared>);

#[derive(Default)]
struct MonitorShared {
    state: Mutex<MonitorState>,
    changed: Condvar,
}

#[derive(Default)]
struct MonitorState {
    watched: FxHashMap<u64, Watched>,
    /// Interrupts that arrived before their request was watched, since another worker read that.
    early: VecDeque<u64>,
    /// When the thread will wake by itself.
    wakes_at: Option<Instant>,
    is_running: bool,
}

struct Watched {
    check: Callback,
    due: Instant,
    is_interrupted: bool,
}

impl Monitor {
    /// Runs `check` after `delay`, and at once if the request is interrupted.
    pub fn watch(&self, request: u64, delay: Duration, check: Callback) {
        let mut state = self.0.state.lock();
        // Started by a FUSE worker, so that it has no more privileges than one.
        if !state.is_running {
            let (shared, thread) =
                (self.0.clone(), std::thread::Builder::new().name("monitor".into()));
            state.is_running = thread.spawn(move || shared.run()).is_ok();
        }
        let is_interrupted = state.early.contains(&request);
        let due = Instant::now() + if is_interrupted { Duration::ZERO } else { delay };
        state.watched.insert(request, Watched { check, due, is_interrupted });
        if state.wakes_at.is_none_or(|at| due < at) {
            self.0.changed.notify_one();
        }
    }

    pub fn unwatch(&self, request: u64) {
        self.0.state.lock().watched.remove(&request);
    }

    pub fn count(&self) -> usize {
        self.0.state.lock().watched.len()
    }

    pub fn interrupt(&self, request: u64) {
        let mut state = self.0.state.lock();
        if let Some(watched) = state.watched.get_mut(&request) {
            (watched.is_interrupted, watched.due) = (true, Instant::now());
            self.0.changed.notify_one();
        } else {
            state.early.truncate(EARLY_INTERRUPTS);
            state.early.push_front(request);
        }
    }
}

impl MonitorShared {
    fn run(&self) {
        let mut state = self.state.lock();
        loop {
            let now = Instant::now();
            let due = state.watched.iter().filter(|(_, watched)| watched.due <= now);
            let due: Vec<_> = due
                .map(|(id, watched)| (*id, watched.check.clone(), watched.is_interrupted))
                .collect();
            for (request, check, was_interrupted) in due {
                let mut again = None;
                MutexGuard::unlocked(&mut state, || contain(|| again = check(was_interrupted)));
                match (again, state.watched.get_mut(&request)) {
                    (None, _) => drop(state.watched.remove(&request)),
                    (Some(delay), Some(watched)) if watched.is_interrupted == was_interrupted => {
                        watched.due = Instant::now() + delay;
                    }
                    (Some(_), _) => {}
                }
            }
            state.wakes_at = state.watched.values().map(|watched| watched.due).min();
            match state.wakes_at {
                Some(at) => drop(self.changed.wait_until(&mut state, at)),
                None => self.changed.wait(&mut state),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    const NEVER: Duration = Duration::from_secs(1 << 20);

    #[test]
    fn a_check_runs_when_it_is_due_or_interrupted_in_either_order() {
        let (monitor, (report, reports)) = (Monitor::default(), channel());
        let watch = |request, delay| {
            let report = report.clone();
            monitor.watch(
                request,
                delay,
                Arc::new(move |interrupted| report.send((request, interrupted)).ok().and(None)),
            );
        };
        monitor.watch(0, Duration::ZERO, Arc::new(|_| panic!("on purpose")));
        watch(1, NEVER);
        watch(2, Duration::from_millis(1));
        assert_eq!(reports.recv(), Ok((2, false)));
        monitor.interrupt(1);
        assert_eq!(reports.recv(), Ok((1, true)));
        monitor.interrupt(3);
        watch(3, NEVER);
        assert_eq!(reports.recv(), Ok((3, true)));
    }
}
