//! Thin front ends over the engine.

mod arguments;
mod client;
mod complete;
mod diff;
mod edit_process;
mod farewell;
mod fork;
mod location;
mod log;
mod logging;
mod mcp;
mod mount;
mod mounts;
mod parser;
mod progress;
mod project;
mod run;
mod serve;
mod session;
mod status;
mod supervisor;
mod terminal;
mod undo;

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser};
use lensfs_engine::limits::REQUEST_BYTES;
use lensfs_text::scan::show_path;

use arguments::{Arguments, CliCommand, WorkspaceArguments};
use client::Client;
use progress::while_waiting;
use session::CliSession;

/// Runs the `lensfs` command.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == parser::COMMAND) {
        return parser::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == supervisor::COMMAND) {
        return supervisor::supervise()
            .inspect_err(|error| tell(format!("{error:#}")))
            .unwrap_or(ExitCode::FAILURE);
    }
    complete::answer_if_asked();
    let command = Arguments::parse().command;
    if matches!(command, CliCommand::Cat { .. } | CliCommand::Edit { .. } | CliCommand::Undo(_))
        && std::env::var_os("LENSFS_LOG").is_some()
    {
        logging::start(None);
    }
    let own_failure = if matches!(command, CliCommand::Run { .. }) {
        ExitCode::from(125)
    } else {
        ExitCode::FAILURE
    };
    match execute(command) {
        Ok(status) => status,
        // The reader has what it wanted, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            tell(format!("{error:#}"));
            own_failure
        }
    }
}

fn execute(command: CliCommand) -> Result<ExitCode> {
    match command {
        CliCommand::Run { place, read_only, recording, guards, no_setup, command } => {
            return run::run(&place, read_only, recording.limits(), &guards, !no_setup, &command);
        }
        CliCommand::Log(arguments) => log::log(&arguments)?,
        CliCommand::Diff(arguments) => diff::diff(&arguments)?,
        CliCommand::Status { place, json, display } => status::status(&place, json, &display)?,
        CliCommand::Checkpoint { place, prompt: true, .. } => mark_prompt(&place)?,
        CliCommand::Checkpoint { place, name, .. } => checkpoint(&place, name.as_deref())?,
        CliCommand::Undo(arguments) => undo::undo(&arguments)?,
        CliCommand::Mount(arguments) => return mount::mount(&arguments),
        CliCommand::Cat { place, paths } => return cat(&place, &paths),
        CliCommand::Edit { place, path } => edit(&place, &path)?,
        CliCommand::Unmount { mountpoint } => mounts::unmount(mountpoint.as_deref())?,
        CliCommand::List => mounts::list()?,
        CliCommand::Fork(command) => return fork::fork(&command),
        CliCommand::Forget { dir, force } => mounts::forget(&dir, force)?,
        CliCommand::Mcp { place } => mcp::serve(&place)?,
        CliCommand::Completions { shell } => print(&complete::script(shell)?)?,
        CliCommand::Man { dir } => {
            clap_mangen::generate_to(Arguments::command(), directory(&dir)?)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Like `cat`, it goes on after a failure.
fn cat(place: &WorkspaceArguments, paths: &[PathBuf]) -> Result<ExitCode> {
    let (client, mut status) = (Client::for_one_command(place)?, ExitCode::SUCCESS);
    for path in paths {
        match while_waiting(show_path(path), |follower| client.read(path, follower)) {
            Ok(bytes) => print(&bytes)?,
            Err(failure) => {
                tell(failure);
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

fn edit(place: &WorkspaceArguments, path: &Path) -> Result<()> {
    let (client, mut request) = (Client::for_one_command(place)?, Vec::new());
    std::io::stdin()
        .take(REQUEST_BYTES as u64 + 1)
        .read_to_end(&mut request)
        .context("standard input")?;
    ensure!(!request.is_empty(), "standard input is empty, so nothing was changed");
    print(&while_waiting("editing".into(), |follower| client.write(path, &request, follower))?)
}

fn checkpoint(place: &WorkspaceArguments, name: Option<&str>) -> Result<()> {
    let session = CliSession::open(place)?;
    print(&match name {
        Some(name) => session.write(".@checkpoint", format!("{name}\n").as_bytes())?,
        None => session.read(".@checkpoint")?,
    })
}

/// It prints nothing, since an agent passes a hook's output on to its model.
fn mark_prompt(place: &WorkspaceArguments) -> Result<()> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input).context("standard input")?;
    let event: serde_json::Value = serde_json::from_slice(&input).unwrap_or_default();
    let text = event["prompt"].as_str().map_or(&input[..], str::as_bytes);
    // The newline makes even an empty prompt a write.
    let text = [&text[..text.len().min(1 << 16)], b"\n"].concat();
    // Nothing can change there, and the agent would show a failure at every prompt.
    if mounts::holding(&place.locate()?.root)?.is_some_and(|mount| mount.read_only) {
        return Ok(());
    }
    CliSession::open(place)?.write(".@checkpoint,prompt", &text).map(drop)
}

fn print(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    Ok(out.write_all(bytes).and_then(|()| out.flush())?)
}

/// `eprintln!` would panic on a closed standard error.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "lensfs: {message}");
}

/// The real path of a directory that the user named.
fn directory(path: &Path) -> Result<PathBuf> {
    let named = || show_path(path);
    match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => anyhow::bail!(
            "{}: no such directory; check the path, or make it with mkdir -p",
            named()
        ),
        Ok(real) if !real.metadata().with_context(named)?.is_dir() => {
            anyhow::bail!("{}: not a directory", named())
        }
        real => real.with_context(named),
    }
}
