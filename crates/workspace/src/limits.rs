//! The documented limits. Work past one is refused at once, or cut short with a note.

use std::time::Duration;

pub const MIB: usize = 1 << 20;

pub const FILE_BYTES: usize = 256 * MIB;
pub const PARSE_BYTES: usize = 16 * MIB;
/// In CPU time.
pub const PARSE_TIME: Duration = Duration::from_secs(5);
pub const PARSE_MEMORY: usize = 1024 * MIB;
/// For the files that views are working on, what they have found, and answers that are open.
pub const VIEW_MEMORY: usize = 512 * MIB;
/// A larger cache is dropped when the daemon is at rest.
pub const IDLE_CACHE_BYTES: u64 = 16 * MIB as u64;
pub const REQUEST_BYTES: usize = 64 * MIB;
pub const WALK_DEPTH: usize = 64;
pub const QUERY_TIME: Duration = Duration::from_secs(15);
pub const SEARCH_LINE_BYTES: usize = 300;
/// The old and new bytes of all files in one transaction, which are held in memory together.
pub const TRANSACTION_BYTES: usize = 1024 * MIB;
pub const FINDINGS_PER_FILE: usize = 10_000;
pub const MATCHES_PER_FILE: usize = 1_000_000;
/// How long an edit waits for others to finish, and then for a parser on a busy machine.
pub use lensfs_history::LOCK_TIME;
