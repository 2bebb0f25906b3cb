//! Parsers are this same program, started again with a hidden command.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use lensfs_engine::limits::{PARSE_MEMORY, PARSE_TIME};
use lensfs_syntax::{Caps, Parser, Workers};

pub const COMMAND: &str = "--as-parser";

pub fn workers() -> Arc<dyn Parser> {
    Arc::new(Workers::new(command, Caps { processor_time: PARSE_TIME, memory_bytes: PARSE_MEMORY }))
}

pub fn serve() -> std::io::Result<()> {
    lensfs_mount::close_inherited_descriptors();
    lensfs_syntax::serve()
}

/// This link reaches the very executable, even if it has been upgraded or lies under the mount.
fn command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lensfs").arg(COMMAND);
    command
}
