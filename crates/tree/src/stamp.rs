//! Telling from `stat` whether a file may have changed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;

/// File times move in ticks, so a second write within one tick can leave them as they were.
const TICK: Duration = Duration::from_millis(25);
/// The tick of filesystems that keep whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified_ns: i64,
    pub changed_ns: i64,
}

impl Stamp {
    // The fields of `stat` differ in width between architectures.
    #[allow(clippy::unnecessary_cast)]
    pub fn of(stat: &Stat) -> Stamp {
        let nanos =
            |seconds: i64, part: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(part);
        Stamp {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified_ns: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed_ns: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    /// Whether the file was last changed over a tick before `moment`, so that any change after
    /// `moment` gives a different stamp.
    pub fn was_settled_at(&self, moment: SystemTime) -> bool {
        let tick = if self.changed_ns % 1_000_000_000 == 0 { COARSE_TICK } else { TICK };
        let changed = UNIX_EPOCH + Duration::from_nanos(self.changed_ns.max(0) as u64);
        // A ctime in the future counts by its distance too.
        moment.duration_since(changed).unwrap_or_else(|ahead| ahead.duration()) > tick
    }
}
