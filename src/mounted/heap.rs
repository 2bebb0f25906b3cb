//! Giving memory back to the system once large work is over.

use std::time::Duration;

use lensfs_engine::Engine;
use lensfs_tree::procfs::{ProcessStat, read_file};

const CHECK_EVERY: Duration = Duration::from_secs(3);
/// With less time on a processor than this between two checks, the daemon is at rest.
const BUSY_TIME: Duration = Duration::from_millis(30);
/// Large caches go after this long at rest. An agent's pause between two calls is mostly shorter.
const CACHES_KEPT_FOR: Duration = Duration::from_secs(60);
/// Free memory is given back without a pause, too, once the daemon has grown by this much.
const MOST_GROWTH: usize = 32 << 20;

pub fn start_trimming(engine: Engine) -> std::io::Result<()> {
    lensfs_mount::limit_free_heap();
    std::thread::Builder::new().name("heap".into()).spawn(move || watch(&engine)).map(drop)
}

fn watch(engine: &Engine) -> Option<()> {
    let own = || ProcessStat::parse(&read_file("/proc/self/stat")?);
    let (mut last, mut rested) = (own()?, Duration::ZERO);
    let mut trimmed_to = last.resident_bytes;
    loop {
        std::thread::sleep(CHECK_EVERY);
        // It cannot be read while every descriptor is in use.
        let Some(now) = own() else { continue };
        let is_busy = now.processor_time.saturating_sub(last.processor_time) >= BUSY_TIME;
        rested = if is_busy { Duration::ZERO } else { rested + CHECK_EVERY };
        if rested == CACHES_KEPT_FOR {
            engine.drop_large_caches();
        }
        last = now;
        let has_grown = last.resident_bytes > trimmed_to + MOST_GROWTH;
        if has_grown || rested == CHECK_EVERY || rested == CACHES_KEPT_FOR {
            lensfs_mount::trim_heap();
            // This work is no reason to do it again.
            last = own().unwrap_or(last);
            trimmed_to = last.resident_bytes;
        }
    }
}
