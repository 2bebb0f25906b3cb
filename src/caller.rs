//! Whose receipts and errors a process reads.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

pub const CALLER_VARIABLE: &str = "LENSFS_CALLER";

/// Session ids start again at each boot, and the history does not.
static BOOT: LazyLock<String> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.unwrap_or_default().chars().take(8).collect()
});

/// The `LENSFS_CALLER` that a thread's process was started with, else its session.
pub fn caller_of(thread: u32) -> String {
    match lensfs_mount::variable_of(thread, CALLER_VARIABLE).filter(|name| !name.is_empty()) {
        Some(name) => String::from_utf8_lossy(&name).into(),
        None => format!("session-{}-{}", lensfs_mount::session_of(thread).unwrap_or(0), *BOOT),
    }
}

/// A name that no other process has had.
pub fn new_caller(purpose: &str) -> String {
    let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    format!("{purpose}-{}-{seconds}", std::process::id())
}
