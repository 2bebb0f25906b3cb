//! `lensfs run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use lensfs_engine::agent_instructions;
use lensfs_history::{Limits, ProcessId};
use lensfs_mount::{MountOptions, Process};
use lensfs_tree::Tree;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::arguments::{Guards, WorkspaceArguments};
use super::{farewell, mounts, project, serve, tell};
use crate::{agents, caller};

const GIT_DISCOVERY: &str = "GIT_DISCOVERY_ACROSS_FILESYSTEM";
const FORK_VARIABLE: &str = "LENSFS_FORK";
const SIGNALS: [i32; 8] = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH];

pub fn run(
    place: &WorkspaceArguments,
    read_only: bool,
    record: Option<Limits>,
    guards: &Guards,
    sets_up: bool,
    words: &[OsString],
) -> Result<ExitCode> {
    let mut command = Command::new(&words[0]);
    let name = caller::begin_run(&mut command);
    mounts::clear_dead(place.named())?;
    let location = place.locate()?;
    let (dir, guards) = (location.root.clone(), &location.guards(guards));
    serve::refuse_system_root(&dir)?;
    let forked = place
        .other_fork(&dir)
        .map(|name| anyhow::Ok((name, project_with_fork(&dir, name)?)))
        .transpose()?;
    let fork_name = place.fork.clone().or_else(|| project::fork_around(&dir));
    if let Some(name) = &fork_name {
        command.env(FORK_VARIABLE, name);
    }
    let instructions = sets_up.then(|| agent_instructions(fork_name.as_deref()));
    let launch = agents::set_up(words, &location.here, instructions);
    launch.notes.iter().for_each(tell);
    command.args(&launch.arguments).envs(launch.variables.iter().cloned());
    command.current_dir(&location.here).env("PWD", &location.here);
    // Git would stop at the mount's edge, short of a repository above it.
    if place.fork.is_none()
        && !dir.join(".git").exists()
        && std::env::var_os(GIT_DISCOVERY).is_none()
    {
        command.env(GIT_DISCOVERY, "1");
    }
    if let Some(mount) = mounts::holding(&dir)?.filter(|_| forked.is_none()) {
        if read_only && !mount.read_only {
            bail!(
                "this directory is in a writable lensfs mount already, so --read-only cannot hold"
            );
        }
        mounts::require_secrets(&mount, place.secrets.on)?;
        mounts::require_guards(&mount, &dir, guards)?;
        mounts::warn_of_no_servers(&mount, place.lsp.on);
        if !mount.read_only {
            let (id, start) = own_process();
            let note = format!("{id} {start} {}", command_line(words));
            // The run then lacks only its row in `lensfs status`.
            let _ = std::fs::write(mount.mountpoint.join(".@checkpoint,run"), note);
        }
        return run_in_mount(command, &words[0]);
    }
    let user_namespace = lensfs_mount::enter_private_namespace().with_context(no_namespace)?;
    let enter = |(name, project)| project::enter(&project::forks_of(project), name);
    let (fork, _in_use) = forked.map(enter).transpose()?.unzip();
    let mut signals = SignalsInfo::<WithOrigin>::new(SIGNALS)?;
    let options =
        MountOptions { read_only, private: true, user_namespace, ..MountOptions::default() };
    std::env::set_current_dir("/")?;
    let serving = serve::start(
        &serve::MountPlan {
            source: &dir,
            fork: fork.as_ref(),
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
    );
    // AppArmor lets the namespace be made, and then refuses the mount in it.
    let is_refusal = |error: &anyhow::Error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
        causes.any(|cause| cause.kind() == ErrorKind::PermissionDenied)
    };
    let serving = match serving {
        Err(error)
            if user_namespace && is_refusal(&error) && no_namespace().contains("AppArmor") =>
        {
            return Err(error.context(no_namespace()));
        }
        serving => serving?,
    };
    if !read_only {
        // If the log cannot be written, the user has been told.
        let _ =
            serving.engine.history().note_run(name, own_process(), command_line(words).as_bytes());
    }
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
        farewell::say(&history, name, &told, place);
    }
    status
}

/// The project's real files, once it has this fork. A new one is made outside the namespace, where
/// files have their true owners. That starts threads, which bar a namespace, so the run starts again.
fn project_with_fork(dir: &Path, name: &str) -> Result<Tree> {
    let tree = project::reach(dir)?;
    let forks = project::forks_of(tree.clone());
    if forks.find(name)?.is_none() {
        project::enter(&forks, name)?;
        caller::start_again().context("cannot enter the new fork")?;
    }
    Ok(tree)
}

fn no_namespace() -> String {
    namespace_advice(|name| {
        std::fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default()
    })
}

/// Why no namespace can be made, by the kernel's settings, and the ways round that.
fn namespace_advice(setting: impl Fn(&str) -> String) -> String {
    let is = |name, value| setting(name).trim() == value;
    let (cause, cure) = if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        (
            "AppArmor restricts user namespaces, as on Ubuntu since 24.04",
            "allow them for lensfs with the profile in its install.md, or for all with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
        )
    } else if is("kernel/unprivileged_userns_clone", "0") {
        (
            "user namespaces are off",
            "turn them on with `sudo sysctl kernel.unprivileged_userns_clone=1`",
        )
    } else if is("user/max_user_namespaces", "0") {
        (
            "user namespaces are off",
            "turn them on with `sudo sysctl user.max_user_namespaces=10000`",
        )
    } else {
        ("user namespaces are off or a container forbids them", "give the container CAP_SYS_ADMIN")
    };
    format!(
        "cannot make a private mount namespace, since {cause}. Run `lensfs mount . && cd \"$PWD\"` first, which needs none, and then this again; or {cure}"
    )
}

fn own_process() -> ProcessId {
    Process::of_thread(std::process::id()).map(|it| it.unique_id()).unwrap_or_default()
}

fn command_line(words: &[OsString]) -> String {
    words.join(" ".as_ref()).to_string_lossy().into()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_that_forbids_namespaces_is_named() {
        for (name, value, cure) in [
            ("kernel/apparmor_restrict_unprivileged_userns", "1\n", "userns=0"),
            ("kernel/unprivileged_userns_clone", "0\n", "clone=1"),
            ("user/max_user_namespaces", "0\n", "namespaces=10000"),
            ("kernel/apparmor_restrict_unprivileged_userns", "0\n", "CAP_SYS_ADMIN"),
        ] {
            let advice = namespace_advice(|asked| if asked == name { value } else { "" }.into());
            assert!(advice.contains(cure) && advice.contains("lensfs mount"), "{advice}");
        }
    }
}
