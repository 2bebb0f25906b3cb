//! `lensfs run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use lensfs_history::Limits;
use lensfs_mount::MountOptions;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::arguments::{Guards, Place};
use super::{directory, farewell, mounts, serve, tell};
use crate::caller;

const GIT_DISCOVERY: &str = "GIT_DISCOVERY_ACROSS_FILESYSTEM";
const SIGNALS: [i32; 8] = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH];

pub fn run(
    place: &Place,
    read_only: bool,
    record: Option<Limits>,
    guards: &Guards,
    words: &[OsString],
) -> Result<ExitCode> {
    let mut command = Command::new(&words[0]);
    let name = caller::begin_run(&mut command);
    mounts::clear_dead(&place.dir)?;
    let dir = directory(&place.dir)?;
    serve::refuse_system_root(&dir)?;
    command.args(&words[1..]).current_dir(&dir).env("PWD", &dir);
    // Git would stop at the mount's edge, short of a repository above it.
    if !dir.join(".git").exists() && std::env::var_os(GIT_DISCOVERY).is_none() {
        command.env(GIT_DISCOVERY, "1");
    }
    if let Some(mount) = mounts::holding(&dir)? {
        if read_only && !mount.read_only {
            bail!(
                "this directory is in a writable lensfs mount already, so --read-only cannot hold"
            );
        }
        mounts::require_secrets(&mount, place.secrets.on)?;
        mounts::require_guards(&mount, &dir, guards)?;
        mounts::warn_of_no_servers(&mount, place.lsp.on);
        return run_in_mount(command, &words[0]);
    }
    let user_namespace = lensfs_mount::enter_private_namespace().context(
        "cannot make a private mount namespace, since user namespaces are off or a container forbids them; `lensfs mount` and `lensfs cat` need none",
    )?;
    let mut signals = SignalsInfo::<WithOrigin>::new(SIGNALS)?;
    let options =
        MountOptions { read_only, private: true, user_namespace, ..MountOptions::default() };
    std::env::set_current_dir("/")?;
    let serving = serve::start(
        &serve::Plan {
            source: &dir,
            mountpoint: &dir,
            options,
            secrets: place.secrets.on,
            lsp: place.lsp.supervisor(),
            record,
            run: Some(name),
            guards,
            logs_to_file: true,
        },
        || {},
    )?;
    lensfs_mount::hang_up_with_parent(&mut command);
    let status = match command.spawn() {
        Ok(mut child) => {
            // Only now, or the command would inherit it.
            serve::raise_file_limit();
            wait(Pid::from_child(&child), &mut signals, || Ok(child.try_wait()?)).map(exit_code)
        }
        Err(error) => Ok(cannot_start(&words[0], &error)),
    };
    let (history, told) = (serving.engine.history().clone(), serving.told.clone());
    serving.end()?;
    if history.is_recording() {
        farewell::say(&history, name, &told, &place.dir);
    }
    status
}

/// Runs the command in a mount that another process serves. That process knows a caller by its
/// ancestors, so this one stays as the parent, and adopts the command's orphans.
fn run_in_mount(mut command: Command, program: &OsString) -> Result<ExitCode> {
    let mut signals = SignalsInfo::<WithOrigin>::new(SIGNALS)?;
    // Where that is refused, only an orphan that has also lost the variable is mistaken.
    let _ = set_child_subreaper(Some(getpid()));
    std::env::set_current_dir("/")?;
    lensfs_mount::hang_up_with_parent(&mut command);
    let child = match command.spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => return Ok(cannot_start(program, &error)),
    };
    let reap = || {
        while let Some((ended, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            if ended == child {
                return Ok(Some(ExitStatus::from_raw(status.as_raw())));
            }
        }
        Ok(None)
    };
    wait(child, &mut signals, reap).map(exit_code)
}

/// Passes signals on to the child until `try_wait` gives its status.
fn wait(
    child: Pid,
    signals: &mut SignalsInfo<WithOrigin>,
    mut try_wait: impl FnMut() -> Result<Option<ExitStatus>>,
) -> Result<ExitStatus> {
    loop {
        if let Some(status) = try_wait()? {
            return Ok(status);
        }
        // What a terminal sends, it has sent to the command too; a hangup may reach us alone.
        let sent = signals.wait().filter(|origin| {
            origin.signal != SIGCHLD && (origin.process.is_some() || origin.signal == SIGHUP)
        });
        for signal in sent.filter_map(|origin| Signal::from_named_raw(origin.signal)) {
            kill_process(child, signal)?;
        }
    }
}

fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

fn cannot_start(program: &OsString, error: &std::io::Error) -> ExitCode {
    tell(format!("cannot run {}: {error}", program.display()));
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}
