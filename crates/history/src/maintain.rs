//! The work that is left for pauses: spare copies, hashes, summaries, and keeping within limits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::History;
use crate::StepId;
use crate::error::Result;
use crate::listing::Filter;
use crate::recorder::BURST_GAP;

const CHECK_EVERY: Duration = Duration::from_millis(50);
/// The limits are enforced this often even if there is no pause.
const COLLECT_EVERY: Duration = Duration::from_secs(8);
/// A process with no maintainer collects at one in so many of its transactions.
const COLLECT_EVERY_STEPS: u64 = 16;
/// What is read at the end of a mount, for spare copies and for hashes.
const BYTES_AT_END: u64 = 32 << 20;

#[derive(Default)]
pub struct Maintainer {
    thread: OnceLock<Thread>,
    has_work: AtomicBool,
    /// When a full disk last found nothing to drop.
    last_in_vain: Mutex<Option<Instant>>,
}

impl Maintainer {
    pub fn wake(&self) {
        if !self.has_work.swap(true, Relaxed) {
            self.thread.get().into_iter().for_each(Thread::unpark);
        }
    }
}

impl History {
    /// For a process that lives long enough to work in the background.
    pub fn start_maintaining(self: &Arc<Self>) -> std::io::Result<()> {
        let history = self.clone();
        let thread =
            std::thread::Builder::new().name("history".into()).spawn(move || history.maintain())?;
        self.maintainer.thread.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    /// For the end of a mount.
    pub fn finish(&self) {
        self.store.empty_trash();
        if self.recorder.backlog().last_change.is_some() {
            let mut left = BYTES_AT_END;
            self.recorder.copy_spares(BYTES_AT_END.min(self.limits().bytes / 8));
            self.recorder
                .hash_held(|size| left.checked_sub(size).map(|rest| left = rest).is_some());
            self.report(self.collect());
        }
    }

    pub(crate) fn after_transaction(&self, id: StepId) {
        match self.maintainer.thread.get() {
            Some(_) => self.maintainer.wake(),
            None if id.0 % COLLECT_EVERY_STEPS == 1 => self.report(self.collect()),
            None => self.store.empty_trash(),
        }
    }

    /// For a write that has found the disk full. True if it is worth another try.
    pub(crate) fn make_room(&self) -> bool {
        let mut last_in_vain = self.maintainer.last_in_vain.lock();
        let is_hopeless = last_in_vain.is_some_and(|time| time.elapsed() < Duration::from_secs(1));
        if is_hopeless || !self.is_disk_low() {
            return !is_hopeless && self.is_recording();
        }
        let before = self.usage().bytes;
        self.report(self.collect());
        let has_freed = self.usage().bytes < before;
        *last_in_vain = (!has_freed).then(Instant::now);
        has_freed
    }

    fn collect(&self) -> Result<()> {
        self.recorder.clear_backlog();
        let latest_step_ns = || {
            let mut found = None;
            let _ = self.with_index(|index| index.latest_start().map(|time| found = time));
            found
        };
        let forget = |steps: &_, gap| self.with_index(|index| index.forget(steps, gap));
        let newest_dropped_ns = self.store.collect(&self.limits(), latest_step_ns, &forget)?;
        if newest_dropped_ns
            .zip(self.start.get())
            .is_some_and(|(time_ns, start)| time_ns >= start.time_ns)
        {
            let cause = if self.is_disk_low() { "its disk is nearly full" } else { "it is full" };
            self.store.notify(format!("the timeline has dropped files from steps of this mount, since {cause}; .@timeline marks them as not kept"));
        }
        Ok(())
    }

    fn maintain(&self) {
        self.report(self.collect());
        loop {
            while !self.maintainer.has_work.load(Relaxed) {
                std::thread::park();
            }
            let round = std::panic::AssertUnwindSafe(|| self.report(self.round()));
            if std::panic::catch_unwind(round).is_err() {
                std::thread::sleep(COLLECT_EVERY);
            }
        }
    }

    /// Work in the middle of a command would slow it.
    fn round(&self) -> Result<()> {
        let (woken, mut collected, limits) = (Instant::now(), Instant::now(), self.limits());
        let is_quiet = || {
            self.recorder.backlog().last_change.map_or(woken, |last| last.max(woken)).elapsed()
                > BURST_GAP
        };
        while !is_quiet() {
            std::thread::sleep(CHECK_EVERY);
            let kept = self.recorder.backlog().kept_bytes;
            if kept > (limits.bytes / 8).min(self.store.disk(&limits).room().max(1 << 20) / 4)
                || collected.elapsed() > COLLECT_EVERY
            {
                collected = Instant::now();
                self.report(self.collect());
            }
        }
        self.maintainer.has_work.store(false, Relaxed);
        self.recorder.copy_spares((limits.bytes / 8).min(256 << 20));
        self.collect()?;
        self.rows(&Filter::default(), 0, false)?;
        self.past.lock().take();
        self.recorder.hash_held(|_| is_quiet());
        Ok(())
    }

    fn report(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            tracing::warn!("looking after the history: {error}");
        }
    }
}
