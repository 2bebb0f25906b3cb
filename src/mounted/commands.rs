//! Which command a writing thread is part of.
//!
//! A shell runs one command after another, so its child is a command. A program that farms its
//! work out, such as `xargs` or a formatter, is one command with all its children.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lensfs_engine::{Command, CommandKind};
use lensfs_mount::{Process, Writer};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::caller::caller_of;

const SHELLS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "ash", "ksh", "ksh93", "mksh", "fish", "tcsh"];
/// These run other programs, through a shell or for a long time, as part of one job.
const RUNNERS: [&str; 15] = [
    "find", "fd", "fdfind", "xargs", "parallel", "make", "gmake", "ninja", "git", "cargo", "go",
    "npm", "npx", "pnpm", "yarn",
];
/// Any other program's children are its workers only if it starts them this soon.
const WORKERS_START_WITHIN: Duration = Duration::from_secs(10);
/// A thread's id is not used again this soon after its last change.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MOST_THREADS: usize = 4096;
const MOST_GENERATIONS: usize = 64;

pub struct Commands {
    mountpoint: PathBuf,
    by_thread: Mutex<FxHashMap<u32, Known>>,
}

#[derive(Clone)]
struct Known {
    command: Arc<Command>,
    /// For a shell, which turns into the next command by `exec`.
    shell_name: Option<String>,
    used: Instant,
    may_map: bool,
}

impl Commands {
    pub fn new(mountpoint: PathBuf) -> Commands {
        Commands { mountpoint, by_thread: Mutex::default() }
    }

    pub fn of(&self, writer: Writer) -> Arc<Command> {
        self.find(writer, false)
    }

    /// Its command must be known before the first page comes, when `/proc` cannot be asked.
    pub fn may_map(&self, thread: u32) {
        self.find(thread.into(), true);
    }

    fn find(&self, Writer { thread, is_mapped, .. }: Writer, may_map: bool) -> Arc<Command> {
        let known = self.by_thread.lock().get(&thread).cloned();
        let holds = |known: &Known| {
            known.used.elapsed() < TRUSTED_FOR
                && known
                    .shell_name
                    .as_ref()
                    .is_none_or(|name| Process::name_of(thread).as_ref() == Some(name))
        };
        let may_map = may_map || known.as_ref().is_some_and(|known| known.may_map);
        let known = match known {
            Some(known) if is_mapped => return known.command,
            Some(known) if holds(&known) => known,
            _ => self.identify(thread, is_mapped),
        };
        let mut by_thread = self.by_thread.lock();
        if by_thread.len() >= MOST_THREADS {
            let is_alive = |thread: &u32| std::path::Path::new(&format!("/proc/{thread}")).exists();
            by_thread.retain(|thread, known| known.may_map && is_alive(thread));
        }
        by_thread.insert(thread, Known { used: Instant::now(), may_map, ..known.clone() });
        known.command
    }

    fn identify(&self, thread: u32, is_mapped: bool) -> Known {
        let known = |command, shell_name| Known {
            command: Arc::new(command),
            shell_name,
            used: Instant::now(),
            may_map: false,
        };
        let Some(writer) = (!is_mapped).then(|| Process::of_thread(thread)).flatten() else {
            let (line, caller) = ("(a process that lensfs cannot see)".into(), caller_of(0));
            return known(
                Command {
                    process: (thread, 0),
                    parent: None,
                    kind: CommandKind::Program,
                    line,
                    caller,
                    is_git: false,
                },
                None,
            );
        };
        // `git clean -ff` removes other repositories, which is no work on its own files.
        let is_git = (writer.name == "git" || writer.name.starts_with("git-"))
            && !writer.arguments().iter().any(|word| word == "clean");
        let shell_name = is_shell(&writer).then(|| Process::name_of(thread)).flatten();
        let (command, parent) = self.command_around(writer);
        let kind = match () {
            () if is_shell(&command) => CommandKind::Shell,
            () if is_runner(&command) => CommandKind::Runner,
            () => CommandKind::Program,
        };
        let (process, parent, line) =
            (command.unique_id(), parent.as_ref().map(Process::unique_id), command_line(&command));
        known(
            Command { process, parent, kind, line, caller: caller_of(thread), is_git },
            shell_name,
        )
    }

    /// The outermost process of the command, and its parent.
    fn command_around(&self, mut command: Process) -> (Process, Option<Process>) {
        for _ in 0..MOST_GENERATIONS {
            let Some(parent) = command.parent() else { break };
            let mut above =
                std::iter::successors(Some(parent.clone()), Process::parent).take(MOST_GENERATIONS);
            let owner = above
                .find(|process| !is_shell(process))
                .filter(|owner| owner.group == command.group);
            let is_direct = |owner: &Process| owner.id == parent.id && !is_shell(&command);
            match owner {
                Some(owner)
                    if is_runner(&owner)
                        || (is_direct(&owner) && self.is_worker_of(&command, &owner)) =>
                {
                    command = owner
                }
                _ => return (command, Some(parent)),
            }
        }
        (command, None)
    }

    /// An agent also starts programs itself. But it is older, or stands outside the mount, or is
    /// what `lensfs run` started.
    fn is_worker_of(&self, child: &Process, parent: &Process) -> bool {
        let own = std::process::id();
        let is_fork = || child.arguments() == parent.arguments();
        let is_at_work = || parent.directory().is_some_and(|dir| dir.starts_with(&self.mountpoint));
        parent.id != own
            && (is_fork()
                || (parent.parent != own
                    && child.started_after(parent) < WORKERS_START_WITHIN
                    && is_at_work()))
    }
}

fn is_shell(process: &Process) -> bool {
    // A script has its own name, and busybox's applets have one executable.
    SHELLS.contains(&&*process.name)
        || process.executable.as_deref().is_some_and(|name| SHELLS.contains(&name))
}

fn is_runner(process: &Process) -> bool {
    // npm names itself after its arguments.
    process.name.split(' ').next().is_some_and(|name| RUNNERS.contains(&name))
}

/// As one could type it, and cut short if it is long.
fn command_line(process: &Process) -> String {
    const LONGEST: usize = 1000;
    let quoted = |word: &std::ffi::OsString| {
        let word = lensfs_text::scan::show_line(word.as_encoded_bytes());
        let is_plain = !word.is_empty()
            && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
        if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let (mut line, words) = (String::new(), process.arguments());
    // Cut between words where possible: a secret that is cut short is no longer recognised.
    for word in &words {
        if line.len() > LONGEST {
            return line + "…";
        }
        line += &(quoted(word) + " ");
    }
    line.truncate(line.floor_char_boundary(16 * LONGEST));
    if line.is_empty() { process.name.clone() } else { line.trim_end().into() }
}
