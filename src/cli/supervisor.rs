//! Each language server runs under this same program, started again with a hidden command. It
//! outlives a killed daemon by just long enough to end the server and all that the server started.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use lensfs_tree::procfs::{ProcessStat, processes};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, setsid, wait,
};

pub const COMMAND: &str = "--as-supervisor";
const CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };

/// It does not have our name, so that `pkill -9 lensfs` spares it.
pub fn command(source: &Path, shown: &Path) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lsp").arg(COMMAND).args([source, shown]);
    command
}

/// Its arguments are those of [`command`], and the server's command.
pub fn supervise() -> Result<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().skip(2).collect();
    let [source, shown, program, arguments @ ..] = &words[..] else {
        anyhow::bail!("no server is named")
    };
    lensfs_mount::close_inherited_descriptors();
    setsid()?;
    // A child that leaves its parent, its group or its session still comes back to us.
    set_child_subreaper(Some(getpid()))?;
    // Containers may forbid namespaces. The manual says so.
    let _ = lensfs_mount::cover_read_only(Path::new(source), Path::new(shown));
    // The daemon sends nothing until it can tell this session's writes from a user's.
    let input = std::io::stdin();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&input, PollFlags::IN)], None))?;
    let (scratch, mut server) =
        (tempfile::Builder::new().prefix("lensfs-server-").tempdir(), Command::new(program));
    server.args(arguments).envs(scratch.as_ref().map(|scratch| ("TMPDIR", scratch.path())));
    lensfs_mount::hang_up_with_parent(&mut server);
    let server = Pid::from_child(
        &server.spawn().with_context(|| format!("cannot run {}", program.display()))?,
    );
    // So that the daemon sees the end of the server's output, and closes the input.
    let closed = std::fs::File::open("/dev/null")
        .and_then(|nothing| Ok(rustix::stdio::dup2_stdout(nothing)?));
    let (mut status, mut is_wanted) = (None, closed.is_ok());
    while is_wanted && status.is_none() {
        is_wanted = !matches!(
            poll(&mut [PollFd::new(&input, PollFlags::empty())], Some(&CHECK_EVERY)),
            Ok(1..)
        );
        while let Ok(Some((child, ended))) = wait(WaitOptions::NOHANG) {
            status = status.or((child == server).then_some(ended));
        }
    }
    loop {
        for child in children() {
            // It fails only for one that has ended already.
            let _ = kill_process(child, Signal::KILL);
        }
        let Ok(Some((child, ended))) = wait(WaitOptions::empty()) else { break };
        status = status.or((child == server).then_some(ended));
    }
    let code = status.and_then(|status| {
        status.exit_status().or_else(|| Some(128 + status.terminating_signal()?))
    });
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}

/// Not every kernel has `/proc/self/task/*/children`.
fn children() -> impl Iterator<Item = Pid> {
    let is_child =
        |id: &u32| ProcessStat::of(*id).is_some_and(|it| it.parent == std::process::id());
    processes().filter(is_child).filter_map(|id| Pid::from_raw(id as i32))
}
