//! Which processes make up one command.
//!
//! A shell runs one command after another, so its child is a command. A program that farms its
//! work out, such as `xargs` or a formatter, is one command with all its children.

use std::path::Path;
use std::time::Duration;

use lensfs_history::CommandKind;

use crate::agents::Agent;
use crate::lineage::Lineage;
use crate::sandbox;

const SHELLS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "ash", "ksh", "ksh93", "mksh", "fish", "tcsh"];
/// These run other programs, through a shell or for a long time, as part of one job.
const RUNNERS: [&str; 15] = [
    "find", "fd", "fdfind", "xargs", "parallel", "make", "gmake", "ninja", "git", "cargo", "go",
    "npm", "npx", "pnpm", "yarn",
];
/// Any other program's children are its workers only if it starts them this soon.
const WORKERS_START_WITHIN: Duration = Duration::from_secs(10);

/// The outermost process of the command that a process is part of.
pub fn command_around<'a>(mut command: &'a Lineage, mountpoint: &Path) -> &'a Lineage {
    while let Some(owner) = owner_of(command, mountpoint) {
        command = owner;
    }
    command
}

fn owner_of<'a>(child: &'a Lineage, mountpoint: &Path) -> Option<&'a Lineage> {
    let owner = child.upwards().skip(1).find(|above| !is_shell(above))?;
    let is_direct = owner.process.id == child.process.parent && !is_shell(child);
    let owns = owner.process.group == child.process.group
        && (is_runner(owner) || (is_direct && is_worker_of(child, owner, mountpoint)));
    owns.then_some(owner)
}

/// An agent also starts programs itself. But it is older, or stands outside the mount, or is
/// what `lensfs run` started.
fn is_worker_of(child: &Lineage, parent: &Lineage, mountpoint: &Path) -> bool {
    let is_fork = || child.arguments() == parent.arguments();
    let is_at_work = || {
        child.process.started_after(&parent.process) < WORKERS_START_WITHIN
            && !parent.parent.as_deref().is_some_and(is_run)
            && parent.process.directory().is_some_and(|dir| dir.starts_with(mountpoint))
    };
    !is_run(parent)
        && Agent::of_process(parent).is_none()
        && (is_fork() || is_at_work())
        && !sandbox::wraps(parent, child)
}

/// Our own process, or a `lensfs run` that uses our mount.
fn is_run(lineage: &Lineage) -> bool {
    lineage.is_own_process()
        || (lineage.process.name == "lensfs"
            && lineage.arguments().get(1).is_some_and(|word| word == "run"))
}

pub fn kind_of(command: &Lineage) -> CommandKind {
    match () {
        () if is_shell(command) => CommandKind::Shell,
        () if is_runner(command) => CommandKind::Runner,
        () => CommandKind::Program,
    }
}

pub fn is_shell(lineage: &Lineage) -> bool {
    // A script has its own name, and busybox's applets have one executable.
    SHELLS.contains(&&*lineage.process.name)
        || lineage.executable().is_some_and(|name| SHELLS.contains(&name))
}

fn is_runner(lineage: &Lineage) -> bool {
    // npm names itself after its arguments.
    lineage.process.name.split(' ').next().is_some_and(|name| RUNNERS.contains(&name))
}
