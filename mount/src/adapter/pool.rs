//! The threads for work that may wait or run long, so that the FUSE workers stay free.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

/// The most jobs that wait in one lane.
const QUEUE_LENGTH: usize = 4096;

pub type PoolJob = Box<dyn FnOnce() + Send>;

/// Each kind of work has its own threads and queue, so that a backlog delays only that kind.
#[derive(Clone, Copy, Debug)]
pub enum Lane {
    /// Views of a few files.
    Views,
    /// Views of a tree, each of which uses every core.
    Walks,
    /// Taking in what is written to a view.
    Drafts,
    /// Checking and applying it, which waits for the edit lock.
    Edits,
    /// Calls on real files that can keep a disk busy for long.
    Disk,
    /// Views that wait for a language server.
    Servers,
}

#[derive(Clone)]
pub struct ThreadPool([Arc<LaneQueue>; 6]);

struct LaneQueue {
    name: &'static str,
    most_threads: usize,
    state: Mutex<LaneState>,
    arrived: Condvar,
}

#[derive(Default)]
struct LaneState {
    jobs: VecDeque<PoolJob>,
    threads: usize,
    idle: usize,
}

impl Default for ThreadPool {
    fn default() -> ThreadPool {
        // In the order of `Lane`.
        let lanes =
            [("view", 16), ("walk", 4), ("draft", 4), ("edit", 4), ("disk", 16), ("check", 8)];
        ThreadPool(lanes.map(|(name, most_threads)| {
            Arc::new(LaneQueue {
                name,
                most_threads,
                state: Mutex::default(),
                arrived: Condvar::new(),
            })
        }))
    }
}

impl ThreadPool {
    /// Jobs begin in the order in which they come. One that finds the queue full is given back.
    pub fn submit(&self, lane: Lane, job: PoolJob) -> Result<(), PoolJob> {
        let queue = &self.0[lane as usize];
        let mut state = queue.state.lock();
        if state.jobs.len() >= state.idle && state.threads < queue.most_threads {
            let own = queue.clone();
            match std::thread::Builder::new().name(queue.name.into()).spawn(move || own.work()) {
                Ok(_) => (state.threads, state.idle) = (state.threads + 1, state.idle + 1),
                Err(error) => tracing::error!("cannot start a thread: {error}"),
            }
        }
        if state.threads == 0 || state.jobs.len() >= QUEUE_LENGTH {
            return Err(job);
        }
        state.jobs.push_back(job);
        drop(state);
        queue.arrived.notify_one();
        Ok(())
    }
}

impl LaneQueue {
    fn work(&self) {
        let mut state = self.state.lock();
        loop {
            self.arrived.wait_while(&mut state, |state| state.jobs.is_empty());
            let Some(job) = state.jobs.pop_front() else { continue };
            state.idle -= 1;
            drop(state);
            contain(job);
            state = self.state.lock();
            state.idle += 1;
        }
    }
}

/// Confines a panic to its request: the panic hook logs it, and dropping the reply sends `EIO`.
pub fn contain(handler: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(handler));
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_crowd_is_bounded_and_holds_up_only_its_lane() {
        let (pool, gate, (done, finished)) =
            (ThreadPool::default(), Arc::new(Mutex::new(())), channel());
        let closed = gate.lock();
        let job = || {
            let (gate, done) = (gate.clone(), done.clone());
            Box::new(move || {
                drop(gate.lock());
                done.send(std::thread::current().id()).unwrap();
            })
        };
        let taken =
            (0..2 * QUEUE_LENGTH).filter(|_| pool.submit(Lane::Walks, job()).is_ok()).count();
        assert!((QUEUE_LENGTH..=QUEUE_LENGTH + 4).contains(&taken));

        let (answer, answered) = channel();
        assert!(pool.submit(Lane::Views, Box::new(move || answer.send(()).unwrap())).is_ok());
        answered.recv().unwrap();
        drop(closed);
        assert!(finished.iter().take(taken).collect::<HashSet<_>>().len() <= 4);
    }

    #[test]
    fn panics_cost_no_thread() {
        let (pool, (done, finished)) = (ThreadPool::default(), channel());
        assert!(
            (0..9).all(|_| pool.submit(Lane::Edits, Box::new(|| panic!("on purpose"))).is_ok())
        );
        assert!(pool.submit(Lane::Edits, Box::new(move || done.send(()).unwrap())).is_ok());
        finished.recv().unwrap();
    }
}
