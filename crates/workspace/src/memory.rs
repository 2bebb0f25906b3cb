//! The memory that all views share.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const CHECK_EVERY: Duration = Duration::from_millis(20);

pub struct Memory {
    limit: usize,
    usage: Mutex<MemoryUsage>,
    freed: Condvar,
}

#[derive(Default)]
struct MemoryUsage {
    bytes: usize,
    /// Reservations for work in progress. They end soon, so they are worth waiting for.
    working: usize,
}

/// Bytes that count against the limit until this is dropped.
pub struct Reservation {
    memory: Arc<Memory>,
    bytes: usize,
    is_work: bool,
}

impl Memory {
    pub fn new(limit: usize) -> Arc<Memory> {
        Arc::new(Memory { limit, usage: Mutex::default(), freed: Condvar::new() })
    }

    /// Waits until there is room for `bytes` of work. Work that could never fit runs alone, so one
    /// file at most exceeds the limit. A thread must not wait here while it holds such a
    /// reservation.
    pub fn reserve(
        self: &Arc<Self>,
        bytes: usize,
        give_up: impl Fn() -> bool,
    ) -> Option<Reservation> {
        let mut usage = self.usage.lock();
        while usage.bytes + bytes > self.limit && (usage.working > 0 || usage.bytes >= self.limit) {
            if give_up() {
                return None;
            }
            self.freed.wait_for(&mut usage, CHECK_EVERY);
        }
        usage.bytes += bytes;
        usage.working += 1;
        Some(Reservation { memory: self.clone(), bytes, is_work: true })
    }

    /// Counts a result that exists already.
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.usage.lock().bytes += bytes;
        Reservation { memory: self.clone(), bytes, is_work: false }
    }
}

impl Reservation {
    /// Adds to a result's size. Returns false if the result alone now exceeds the limit, or if it
    /// exceeds its share while all views together exceed the limit.
    pub fn grow(&mut self, bytes: usize) -> bool {
        let (limit, mut usage) = (self.memory.limit, self.memory.usage.lock());
        usage.bytes += bytes;
        self.bytes += bytes;
        usage.bytes <= limit || self.bytes <= limit / 16
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut usage = self.memory.usage.lock();
        usage.bytes -= self.bytes;
        usage.working -= usize::from(self.is_work);
        self.memory.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_waits_for_room_and_what_never_fits_runs_alone() {
        let memory = Memory::new(100);
        let at_once = |bytes| memory.reserve(bytes, || true);
        let (first, second) = (at_once(60).unwrap(), at_once(40).unwrap());
        assert!(at_once(1).is_none());
        drop(first);
        assert!(at_once(60).is_some() && at_once(500).is_none());
        drop(second);
        let huge = at_once(500).unwrap();
        assert!(at_once(1).is_none());
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| memory.reserve(1, || false).is_some());
            drop(huge);
            assert!(waiter.join().unwrap());
        });
    }

    #[test]
    fn results_count_too() {
        let memory = Memory::new(1600);
        let (mut large, mut small) = (memory.hold(0), memory.hold(0));
        assert!(large.grow(1600) && !large.grow(1));
        assert!(small.grow(100) && !small.grow(1));
        assert!(memory.reserve(1, || true).is_none());
    }
}
