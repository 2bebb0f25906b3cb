//! A few workers, started when they are first needed and replaced when they fail.

use std::process::Command;

use parking_lot::{Condvar, Mutex};
use rustix::process::getpriority_process;

use super::process::{CHECK_EVERY, Caps, Worker};
use crate::error::ParseError;
use crate::facts::Facts;
use crate::languages::Language;
use crate::parser::{Job, Parser};

const MOST_WORKERS: usize = 4;

/// A process cannot raise its priority again, so callers that have lowered theirs, as long queries
/// do, get workers of their own. A sweep of a tree then never holds up one file's outline.
pub struct Workers {
    /// Makes the command that calls [`super::serve`].
    command: fn() -> Command,
    caps: Caps,
    usual_priority: Option<i32>,
    foreground: WorkerPool,
    background: WorkerPool,
}

struct WorkerPool {
    /// The places that are not in use, each with its worker if one has been started. The last is
    /// taken first: it has the earlier version of a file that is being edited.
    free: Mutex<Vec<Option<Worker>>>,
    /// The addresses of the texts being parsed. Whoever wants one of them too waits for that parse.
    texts: Mutex<Vec<usize>>,
    freed: Condvar,
}

/// A place in a pool, given back when it is dropped.
struct WorkerLease<'a> {
    pool: &'a WorkerPool,
    worker: Option<Worker>,
    text: usize,
}

fn thread_priority() -> Option<i32> {
    getpriority_process(Some(rustix::thread::gettid())).ok()
}

impl Workers {
    pub fn new(command: fn() -> Command, caps: Caps) -> Workers {
        let size =
            std::thread::available_parallelism().map_or(1, usize::from).clamp(2, MOST_WORKERS);
        let pool = || WorkerPool {
            free: Mutex::new((0..size).map(|_| None).collect()),
            texts: Mutex::default(),
            freed: Condvar::new(),
        };
        Workers {
            command,
            caps,
            usual_priority: thread_priority(),
            foreground: pool(),
            background: pool(),
        }
    }

    fn with_worker<T>(
        &self,
        text: &[u8],
        give_up: &dyn Fn() -> bool,
        work: impl FnOnce(&mut Worker) -> Result<T, ParseError>,
    ) -> Result<T, ParseError> {
        let is_slowed = thread_priority() > self.usual_priority;
        let mut lease = if is_slowed { &self.background } else { &self.foreground }
            .lease(text.as_ptr().addr(), give_up)?;
        let worker = lease.worker.take().map_or_else(|| Worker::start((self.command)()), Ok);
        work(
            lease
                .worker
                .insert(worker.map_err(|error| ParseError::Unavailable(error.to_string()))?),
        )
    }
}

impl Parser for Workers {
    fn parse(&self, job: Job<'_>, give_up: &dyn Fn() -> bool) -> Result<Facts, ParseError> {
        let attempt =
            || self.with_worker(job.text, give_up, |worker| worker.parse(job, self.caps, give_up));
        // Every worker of the pool may have been killed while it was idle.
        (0..MOST_WORKERS)
            .map(|_| attempt())
            .find(|outcome| !matches!(outcome, Err(ParseError::Unavailable(_))))
            .unwrap_or_else(attempt)
    }

    fn prepare(&self, language: &'static Language) {
        // With no worker free, the first outline does the set-up itself.
        let is_busy = || self.foreground.free.lock().is_empty();
        let _ = self.with_worker(b"", &is_busy, |worker| {
            worker.prepare(language);
            Ok(())
        });
    }
}

impl WorkerPool {
    fn lease(
        &self,
        text: usize,
        give_up: &dyn Fn() -> bool,
    ) -> Result<WorkerLease<'_>, ParseError> {
        while !give_up() {
            let mut free = self.free.lock();
            if !self.texts.lock().contains(&text)
                && let Some(worker) = free.pop()
            {
                self.texts.lock().push(text);
                return Ok(WorkerLease { pool: self, worker, text });
            }
            self.freed.wait_for(&mut free, CHECK_EVERY);
        }
        Err(ParseError::Abandoned)
    }
}

impl Drop for WorkerLease<'_> {
    fn drop(&mut self) {
        let worker = self.worker.take().filter(|worker| worker.is_reusable);
        let mut free = self.pool.free.lock();
        let place = if worker.is_some() { free.len() } else { 0 };
        free.insert(place, worker);
        self.pool.texts.lock().retain(|text| *text != self.text);
        self.pool.freed.notify_all();
    }
}
