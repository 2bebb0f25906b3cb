//! A write through a mount that can be called off.
//!
//! A mount gives up an edit that has not begun only if its writer is killed, since a `close` cannot
//! be tried again. So the writer is a `lensfs edit` of its own.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use lensfs_engine::{Failure, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;

const CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

/// Gives the receipt.
pub fn run(
    dir: &Path,
    secrets: bool,
    path: &Path,
    data: &[u8],
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Vec<u8>> {
    let cancelled = || Failure::new(Errno::INTR, "it was cancelled");
    // From a pipe, the writer would take part of a request for the whole if this process died.
    let mut request = File::from(memfd_create("request", MemfdFlags::CLOEXEC)?);
    request.write_all(data).and_then(|()| request.rewind())?;
    let (mut output, to_output) = std::io::pipe()?;
    if is_cancelled() {
        return Err(cancelled());
    }
    let mut writer = {
        let mut command = Command::new("/proc/self/exe");
        command
            .args(["edit", "-C"])
            .arg(dir)
            .args(secrets.then_some("--secrets"))
            .env_remove("LENSFS_LSP")
            .arg("--")
            .arg(path);
        lensfs_mount::hang_up_with_parent(&mut command);
        command
            .stdin(request)
            .stderr(Stdio::from(to_output.try_clone()?))
            .stdout(to_output)
            .spawn()?
    };
    // It says nothing until the edit has landed or been refused.
    while !matches!(poll(&mut [PollFd::new(&output, PollFlags::IN)], Some(&CHECK_EVERY)), Ok(1..)) {
        if is_cancelled() {
            writer.kill().and_then(|()| writer.wait())?;
            return Err(cancelled());
        }
    }
    let mut said = Vec::new();
    output.read_to_end(&mut said)?;
    match writer.wait()?.code() {
        Some(0) => Ok(said),
        Some(_) => {
            let said = String::from_utf8_lossy(&said);
            Err(Failure::invalid(said.strip_prefix("lensfs: ").unwrap_or(&said).trim_end()))
        }
        None => Err(Failure::new(
            Errno::INTR,
            "the writer was killed; .@history tells if the edit landed",
        )),
    }
}
