//! Running a query over many files: on every core, in a fixed order, and within a budget.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::budget::Budget;

/// A query that has run this long gives way to other work.
const URGENT_FOR: Duration = Duration::from_millis(30);
/// Work that ends sooner is not worth more threads.
const ALONE_FOR: Duration = Duration::from_micros(300);

/// Lowers this thread's priority, and that of threads it starts. It cannot be raised again.
pub fn yield_to_others() {
    // A failure only leaves the thread as urgent as it was.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
}

fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from).min(16))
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
    let (next, start, span) = (AtomicUsize::new(0), Instant::now(), tracing::Span::current());
    let has_more = || next.load(Relaxed) < items.len() && !enough() && !budget.is_spent();
    let run = |until: Duration| {
        let (mut state, mut found) = (State::default(), Vec::new());
        while has_more() && start.elapsed() < until {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            budget.report(index, items.len());
            found.extend(work(&mut state, item).map(|result| (index, result)));
        }
        found
    };
    let urgent_for = if budget.is_low_priority { URGENT_FOR } else { Duration::MAX };
    let help = || {
        let (_entered, mut found) = (span.enter(), run(urgent_for));
        yield_to_others();
        found.extend(run(Duration::MAX));
        found
    };
    let mut found = run(ALONE_FOR);
    if has_more() {
        std::thread::scope(|scope| {
            let spawn = || std::thread::Builder::new().spawn_scoped(scope, help).ok();
            let mut helpers: Vec<_> = (1..cores()).filter_map(|_| spawn()).collect();
            found.extend(run(urgent_for));
            // A priority cannot be raised again, so a new thread is lowered in place of the
            // caller's.
            match has_more().then(spawn) {
                Some(None) => found.extend(run(Duration::MAX)),
                helper => helpers.extend(helper.flatten()),
            }
            for helper in helpers {
                found
                    .extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
        });
    }
    found.sort_unstable_by_key(|(index, _)| *index);
    found.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_in_order_and_slows_only_threads_of_its_own() {
        let priority =
            || rustix::process::getpriority_process(Some(rustix::thread::gettid())).unwrap();
        let (items, usual): (Vec<usize>, _) = ((0..40).collect(), priority());
        let work = |(): &mut (), item: &usize| {
            std::thread::sleep(URGENT_FOR / 4);
            Some((*item, priority()))
        };
        let found =
            find_in_order(&items, &Budget::of(Duration::MAX).at_low_priority(true), || false, work);
        assert_eq!(found.iter().map(|(item, _)| *item).collect::<Vec<_>>(), items);
        assert_eq!((found[0].1, found[39].1, priority()), (usual, 19, usual));
    }
}
