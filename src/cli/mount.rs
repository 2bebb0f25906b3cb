//! `lensfs mount`

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail};
use lensfs_mount::MountOptions;
use lensfs_text::scan::show_path;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::arguments::Mount;
use super::{directory, mounts, project, serve, tell};

const READY: &[u8] = b"ready";

pub fn mount(arguments: &Mount) -> Result<ExitCode> {
    if arguments.foreground || arguments.as_daemon {
        return serve_until_stopped(arguments).map(|()| ExitCode::SUCCESS);
    }
    let mut daemon = Command::new(std::env::current_exe()?);
    daemon.args(["mount", "--as-daemon"]).args(std::env::args_os().skip(2));
    let mut daemon = daemon
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the daemon")?;
    let mut said = Vec::new();
    daemon.stdout.take().context("the daemon has no pipe")?.read_to_end(&mut said)?;
    match said == READY {
        true => Ok(ExitCode::SUCCESS),
        // It has told the user why.
        false if daemon.wait()?.code().is_some() => Ok(ExitCode::FAILURE),
        false => bail!("the daemon was killed before it served"),
    }
}

fn serve_until_stopped(arguments: &Mount) -> Result<()> {
    if arguments.as_daemon {
        lensfs_mount::close_inherited_descriptors();
        rustix::process::setsid()?;
    }
    let named_mountpoint = arguments.mountpoint.as_ref().unwrap_or(&arguments.source);
    mounts::clear_dead(&arguments.source)?;
    mounts::clear_dead(named_mountpoint)?;
    let (source, mountpoint) = (directory(&arguments.source)?, directory(named_mountpoint)?);
    check_places(&source, &mountpoint, arguments.fork.is_some())?;
    let enter = |name| project::enter(&project::forks_of(project::reach(&source)?), name);
    let (fork, _in_use) = arguments.fork.as_deref().map(enter).transpose()?.unzip();
    let stands_inside = std::env::current_dir().is_ok_and(|here| here.starts_with(&mountpoint));
    std::env::set_current_dir("/")?;
    serve::raise_file_limit();

    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let options = MountOptions {
        read_only: arguments.read_only,
        allow_other: arguments.allow_other,
        ..MountOptions::default()
    };
    let plan = serve::MountPlan {
        source: &source,
        fork: fork.as_ref(),
        mountpoint: &mountpoint,
        options,
        secrets: arguments.secrets.on,
        lsp: arguments.lsp.supervisor(),
        record: arguments.recording.limits(),
        run: None,
        guards: &arguments.guards,
        logs_to_file: arguments.as_daemon,
    };
    let handle = signals.handle();
    let serving = serve::start(&plan, move || handle.close())?;
    if stands_inside {
        tell(r#"your shell still has the directory as it was; run: cd "$PWD""#);
    }
    if arguments.as_daemon {
        let nothing = File::options().write(true).open("/dev/null")?;
        rustix::stdio::dup2_stderr(serving.log.as_ref().unwrap_or(&nothing))?;
        // The mount is made, whether or not anybody still waits to hear it.
        let _ = super::print(READY);
        rustix::stdio::dup2_stdout(nothing)?;
    }
    signals.forever().next();
    serving.end()
}

fn check_places(source: &Path, mountpoint: &Path, is_fork: bool) -> Result<()> {
    serve::refuse_system_root(source)?;
    serve::refuse_system_root(mountpoint)?;
    let (shown_source, shown) = (show_path(source), show_path(mountpoint));
    if is_fork && source.starts_with(mountpoint) {
        bail!(
            "a fork at {shown} would hide the project from everyone; choose another mountpoint, or use `lensfs run --fork`"
        );
    }
    if mountpoint != source && mountpoint.starts_with(source) {
        bail!(
            "{shown} is inside {shown_source}, so the mount would hold itself; choose a mountpoint outside, or give none to mount in place"
        );
    }
    if let Some(mount) = mounts::holding(mountpoint)?.filter(|mount| mount.mountpoint == mountpoint)
    {
        bail!(
            "{shown} is a lensfs mount already, of {}; see `lensfs unmount`",
            show_path(&mount.source)
        );
    }
    if let Some(mount) = mounts::holding(source)?.filter(|_| !is_fork) {
        bail!(
            "{shown_source} has views already, from the mount at {}; unmount that first",
            show_path(&mount.mountpoint)
        );
    }
    Ok(())
}
