//! The leader/followers pattern for FUSE workers: one listens for requests, and the others stand
//! by.
//!
//! Waking a processor costs several times as much as a small request, above all in a virtual
//! machine, and the kernel wakes a different listener for each request. So only one worker listens,
//! and it spins for a moment after each answer. The others join it when requests queue up.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::pool::contain;

/// Enough that a few reads from a slow disk leave workers for everyone else.
pub const WORKERS: usize = 8;
/// How long the leader stays awake after an answer: enough for an installer to send its next request.
const AWAKE: Duration = Duration::from_micros(500);
/// How often a follower checks, and so the longest that a request waits behind a slow one.
const LOOK_EVERY: Duration = Duration::from_millis(1);
const AT_ONCE: Option<&Timespec> = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });

#[derive(Default)]
pub struct LeaderFollowers {
    device: OnceLock<OwnedFd>,
    /// How many workers are not listening, because they are answering or standing by.
    away: AtomicUsize,
    answered: AtomicUsize,
    /// Held by the one follower that checks whether requests are queueing up.
    lookout: Mutex<()>,
}

impl LeaderFollowers {
    pub fn connect(&self, device: OwnedFd) {
        self.device.get_or_init(|| device);
    }

    /// Runs a request's handler, and returns when this worker should take another.
    pub fn serve(&self, handler: impl FnOnce()) {
        self.away.fetch_add(1, Relaxed);
        contain(handler);
        self.answered.fetch_add(1, Relaxed);
        // If some other worker is listening and no request waits, this one is not needed.
        let is_spare = self.away.load(Relaxed) < WORKERS && !self.has_request(AT_ONCE);
        if is_spare {
            self.stand_by();
        }
        self.away.fetch_sub(1, Relaxed);
        let start = Instant::now();
        while !is_spare && start.elapsed() < AWAKE && !self.has_request(AT_ONCE) {
            // The program that is about to send the next request may be waiting for this processor.
            std::thread::yield_now();
        }
    }

    fn stand_by(&self) {
        let _lookout = self.lookout.lock();
        loop {
            let answered = self.answered.load(Relaxed);
            std::thread::sleep(LOOK_EVERY);
            if self.has_request(AT_ONCE) {
                return;
            }
            // On an idle mount, the follower blocks until the next request and does not poll.
            if self.answered.load(Relaxed) == answered {
                self.has_request(None);
            }
        }
    }

    /// Also true once the mount has ended, so that each worker goes on to read the device and
    /// exits.
    fn has_request(&self, patience: Option<&Timespec>) -> bool {
        let waiting = |device| poll(&mut [PollFd::new(device, PollFlags::IN)], patience) != Ok(0);
        self.device.get().is_none_or(waiting)
    }
}
