//! Running a query over many files: on every core, in a fixed order, and for a bounded time.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::limits::QUERY_TIME;

/// A query that has run this long gives way to other work.
const URGENT_FOR: Duration = Duration::from_millis(30);
/// Work that ends sooner is not worth more threads.
const ALONE_FOR: Duration = Duration::from_micros(300);

/// How long a query may go on.
pub struct Budget<'a> {
    start: Instant,
    time: Duration,
    cancelled: &'a AtomicBool,
    cut: AtomicBool,
    /// Whether the calling thread ends with the query, and so may be slowed down for good.
    disposable: bool,
}

impl<'a> Budget<'a> {
    pub fn new(cancelled: &'a AtomicBool) -> Budget<'a> {
        Budget {
            start: Instant::now(),
            time: QUERY_TIME,
            cancelled,
            cut: false.into(),
            disposable: false,
        }
    }

    /// For work that nobody interrupts.
    pub fn of(time: Duration) -> Budget<'static> {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Budget { time, ..Budget::new(&NEVER) }
    }

    pub fn on_disposable_thread(self) -> Budget<'a> {
        Budget { disposable: true, ..self }
    }

    /// Whether to stop now. Once true, the answer counts as cut.
    pub fn is_spent(&self) -> bool {
        let spent = self.is_cancelled() || self.start.elapsed() > self.time;
        if spent {
            self.cut.store(true, Relaxed);
        }
        spent
    }

    pub fn was_cut(&self) -> bool {
        self.cut.load(Relaxed)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }
}

/// Lowers this thread's priority, and that of threads it starts. It cannot be raised again.
pub fn yield_to_others() {
    // A failure only leaves the thread as urgent as it was.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
}

pub fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from).min(16))
}

/// The items begun and the items in all, in the latest run over many.
static PROGRESS: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// For a process that runs one query at a time.
pub fn progress() -> Option<(usize, usize)> {
    Some((PROGRESS[0].load(Relaxed), PROGRESS[1].load(Relaxed))).filter(|(_, all)| *all > 0)
}

/// Gives what `work` finds in each item, in the items' order. Each thread has a `State` of its own.
///
/// Items are begun in order and none is abandoned, so when `enough` or the budget stops the run,
/// the result is that of some prefix of `items`, however the threads were scheduled.
pub fn find_in_order<Item: Sync, State: Default, Found: Send>(
    items: &[Item],
    budget: &Budget<'_>,
    enough: impl Fn() -> bool + Sync,
    work: impl Fn(&mut State, &Item) -> Option<Found> + Sync,
) -> Vec<Found> {
    let next = AtomicUsize::new(0);
    let run = |until: Option<Instant>, mut may_yield: bool| {
        let (mut state, mut found) = (State::default(), Vec::new());
        while next.load(Relaxed) < items.len() && !enough() && !budget.is_spent() {
            if until.is_some_and(|until| Instant::now() > until) {
                break;
            }
            if may_yield && budget.start.elapsed() > URGENT_FOR {
                yield_to_others();
                may_yield = false;
            }
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            if index.is_multiple_of(16) {
                PROGRESS
                    .iter()
                    .zip([index, items.len()])
                    .for_each(|(shared, count)| shared.store(count, Relaxed));
            }
            found.extend(work(&mut state, item).map(|result| (index, result)));
        }
        found
    };
    let mut found = run(Some(Instant::now() + ALONE_FOR), false);
    if next.load(Relaxed) < items.len() && !enough() {
        std::thread::scope(|scope| {
            let spawn = |_| {
                std::thread::Builder::new()
                    .spawn_scoped(scope, || run(None, budget.disposable))
                    .ok()
            };
            let helpers: Vec<_> = (1..cores()).filter_map(spawn).collect();
            found.extend(run(None, budget.disposable));
            for helper in helpers {
                found
                    .extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
        });
    }
    found.sort_unstable_by_key(|(index, _)| *index);
    found.into_iter().map(|(_, result)| result).collect()
}
