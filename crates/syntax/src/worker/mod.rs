//! Parsing in other processes: the pool, its handle on one worker, and the worker's own loop.

mod pool;
mod process;
mod protocol;
mod serve;

pub use pool::Workers;
pub use process::Caps;
pub use serve::serve;
