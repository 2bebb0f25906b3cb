//! Who asks, and how much time and memory their request may take.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::failure::{Result, fail};
use crate::limits::{MIB, QUERY_TIME, VIEW_MEMORY};
use crate::memory::{Memory, Reservation};

/// Smaller amounts are not counted, since the number of threads already bounds their sum.
const NEGLIGIBLE_BYTES: usize = MIB;

/// The circumstances of one read or write.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Names the caller. It is a function because it may read `/proc`, which most views do not
    /// need.
    pub caller: &'a dyn Fn() -> String,
    /// Every limit on waiting counts from here, so that time spent in a queue is part of it.
    pub arrived: Instant,
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
    pub progress: Option<&'a Progress>,
}

impl<'a> Request<'a> {
    /// One that arrives now, and that nobody interrupts or watches.
    pub fn new(caller: &'a dyn Fn() -> String) -> Request<'a> {
        Request { caller, arrived: Instant::now(), is_cancelled: &|| false, progress: None }
    }
}

/// How far a request has come through its files.
#[derive(Default)]
pub struct Progress {
    begun: AtomicUsize,
    all: AtomicUsize,
}

impl Progress {
    /// The files begun and the files in all, once there are any.
    pub fn files(&self) -> Option<(usize, usize)> {
        Some((self.begun.load(Relaxed), self.all.load(Relaxed))).filter(|(_, all)| *all > 0)
    }
}

/// Why an answer stops short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Time,
    Memory,
}

impl std::fmt::Display for Cut {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Cut::Time => write!(out, "cut after {} s", QUERY_TIME.as_secs()),
            Cut::Memory => write!(out, "cut at {} MiB of memory", VIEW_MEMORY / MIB),
        }
    }
}

pub struct Budget<'a> {
    start: Instant,
    time: Duration,
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
    progress: Option<&'a Progress>,
    cut: OnceLock<Cut>,
    memory: Option<&'a Arc<Memory>>,
    /// What the request has found so far.
    results: Mutex<Option<Reservation>>,
    /// Whether long work gives way to other programs.
    pub is_low_priority: bool,
}

impl<'a> Budget<'a> {
    /// For work that nobody interrupts, and whose memory has a limit of its own.
    pub fn of(time: Duration) -> Budget<'static> {
        Budget {
            start: Instant::now(),
            time,
            is_cancelled: &|| false,
            progress: None,
            cut: OnceLock::new(),
            memory: None,
            results: Mutex::default(),
            is_low_priority: false,
        }
    }

    pub fn for_request(request: &Request<'a>, time: Duration) -> Budget<'a> {
        let Request { arrived: start, is_cancelled, progress, .. } = *request;
        Budget { start, is_cancelled, progress, ..Budget::of(time) }
    }

    /// The same deadline, for work that cannot borrow the request.
    pub fn detached(&self) -> Budget<'static> {
        Budget { start: self.start, ..Budget::of(self.time) }
    }

    pub fn within(self, memory: &'a Arc<Memory>) -> Budget<'a> {
        Budget { memory: Some(memory), ..self }
    }

    pub fn at_low_priority(self, is_low_priority: bool) -> Budget<'a> {
        Budget { is_low_priority, ..self }
    }

    /// Whether to stop now. Once this has returned true, the answer is reported as incomplete.
    pub fn is_spent(&self) -> bool {
        if self.is_cancelled() || self.start.elapsed() > self.time {
            self.cut.get_or_init(|| Cut::Time);
        }
        self.cut.get().is_some()
    }

    pub fn time(&self) -> Duration {
        self.time
    }

    pub fn time_left(&self) -> Duration {
        self.time.saturating_sub(self.start.elapsed())
    }

    pub fn cut(&self) -> Option<Cut> {
        self.cut.get().copied()
    }

    /// Whether a wait for the edit lock may go on.
    pub fn patience(&self) -> lensfs_history::Patience {
        match self.is_spent() {
            false => lensfs_history::Patience::Lasts,
            true if self.is_cancelled() => lensfs_history::Patience::Cancelled,
            true => lensfs_history::Patience::Spent,
        }
    }

    pub fn is_cancelled(&self) -> bool {
        (self.is_cancelled)()
    }

    pub fn report(&self, begun: usize, all: usize) {
        if let Some(progress) = self.progress {
            progress.begun.store(begun, Relaxed);
            progress.all.store(all, Relaxed);
        }
    }

    /// Waits for room to work on one file. See [`Memory::reserve`].
    pub fn reserve(&self, bytes: usize) -> Result<Option<Reservation>> {
        let Some(memory) = self.memory.filter(|_| bytes > NEGLIGIBLE_BYTES) else {
            return Ok(None);
        };
        match memory.reserve(bytes, || self.is_spent()) {
            None => fail!(
                BUSY,
                "other views have held all {} MiB of memory for {} s; close them, or try again",
                VIEW_MEMORY / MIB,
                self.time.as_secs()
            ),
            reservation => Ok(reservation),
        }
    }

    /// Counts something found. With no room for more, the budget is spent.
    pub fn charge(&self, bytes: usize) {
        let Some(memory) = self.memory else { return };
        if !self.results.lock().get_or_insert_with(|| memory.hold(0)).grow(bytes) {
            self.cut.get_or_init(|| Cut::Memory);
        }
    }
}
