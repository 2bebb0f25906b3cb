//! Which command a writing thread is part of.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lensfs_history::{Command, CommandKind};
use lensfs_mount::{PlainChange, Process, Sign, Writer, process_of};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::extent::{command_around, is_shell, kind_of};
use super::unseen::Unseen;
use crate::agents::Agent;
use crate::caller::caller_in;
use crate::lineage::Lineage;
use crate::sandbox;

/// A thread's id is not used again this soon after its last change.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MOST_THREADS: usize = 4096;

pub struct Commands {
    mountpoint: PathBuf,
    by_thread: Mutex<FxHashMap<u32, Known>>,
    unseen: Mutex<Unseen>,
}

#[derive(Clone)]
struct Known {
    command: Arc<Command>,
    /// If the thread is an agent's own.
    agent: Option<&'static Agent>,
    /// For a shell or a sandbox's wrapper, which turns into the next command by `exec`.
    name_until_exec: Option<String>,
    used: Instant,
    may_map: bool,
}

impl Commands {
    pub fn new(mountpoint: PathBuf) -> Commands {
        Commands { mountpoint, by_thread: Mutex::default(), unseen: Mutex::default() }
    }

    pub fn of(&self, writer: Writer, change: PlainChange<'_>) -> Arc<Command> {
        if writer.thread == 0 {
            let number = self.unseen.lock().command(writer.handle, Instant::now());
            return Arc::new(unseen_command((0, number)));
        }
        let Known { command, agent, .. } = self.find(writer, false);
        match agent.filter(|agent| agent.is_for_sandbox(change)) {
            Some(agent) => Arc::new(Command {
                line: format!("{}'s sandbox", agent.name),
                kind: CommandKind::Program,
                is_sandbox: true,
                ..Command::clone(&command)
            }),
            None => command,
        }
    }

    pub fn note_unseen(&self, sign: Sign) {
        self.unseen.lock().note(sign, Instant::now());
    }

    /// Its command must be known before the first page comes, when `/proc` cannot be asked.
    pub fn may_map(&self, thread: u32) {
        self.find(thread.into(), true);
    }

    fn find(&self, Writer { thread, is_mapped, .. }: Writer, may_map: bool) -> Known {
        let known = self.by_thread.lock().get(&thread).cloned();
        let holds = |known: &Known| {
            known.used.elapsed() < TRUSTED_FOR
                && known
                    .name_until_exec
                    .as_ref()
                    .is_none_or(|name| Process::name_of(thread).as_ref() == Some(name))
        };
        let may_map = may_map || known.as_ref().is_some_and(|known| known.may_map);
        let known = match known {
            Some(known) if is_mapped => return known,
            Some(known) if holds(&known) => known,
            _ => self.identify(thread, is_mapped),
        };
        let mut by_thread = self.by_thread.lock();
        if by_thread.len() >= MOST_THREADS {
            by_thread.retain(|thread, known| known.may_map && process_of(*thread).is_some());
        }
        by_thread.insert(thread, Known { used: Instant::now(), may_map, ..known.clone() });
        known
    }

    fn identify(&self, thread: u32, is_mapped: bool) -> Known {
        let known = |command, name_until_exec| Known {
            command: Arc::new(command),
            agent: None,
            name_until_exec,
            used: Instant::now(),
            may_map: false,
        };
        let Some(writer) = (!is_mapped).then(|| Lineage::of_thread(thread)).flatten() else {
            return known(unseen_command((thread, 0)), None);
        };
        let agent = Agent::of_process(&writer);
        let (process, is_sandbox) = match &writer.parent {
            // The inner half's id may become that of the command in the sandbox.
            Some(outer) if sandbox::is_inner_half(&writer) => (&**outer, true),
            _ if sandbox::is_launcher(&writer) => (&*writer, true),
            // It may leave the writing to a copy of itself.
            _ if agent.is_some() => (outermost_copy(&writer), false),
            _ => (command_around(&writer, &self.mountpoint), false),
        };
        let (ancestors, agent) = (ancestors_of(process), agent.filter(|_| !is_sandbox));
        let command = Command {
            process: process.process.unique_id(),
            parent: ancestors.first().copied(),
            ancestors,
            kind: agent.map_or_else(|| kind_of(process), |agent| agent.kind),
            line: agent
                .map_or_else(|| command_line(process), |it| format!("{}'s own edit", it.name)),
            caller: caller_in(Some(&writer)),
            is_sandbox,
        };
        let will_exec = is_sandbox || agent.is_some() || is_shell(&writer);
        Known { agent, ..known(command, will_exec.then(|| writer.process.name.clone())) }
    }
}

/// The agent's main process, above any helpers of its own and their sandboxes.
fn outermost_copy(writer: &Lineage) -> &Lineage {
    let is_agents = |it: &&Lineage| Agent::of_process(it).is_some();
    let is_between =
        |it: &&Lineage| is_agents(it) || sandbox::is_launcher(it) || sandbox::is_inner_half(it);
    writer.upwards().take_while(is_between).filter(is_agents).last().unwrap_or(writer)
}

fn unseen_command(process: (u32, u64)) -> Command {
    Command {
        process,
        parent: None,
        ancestors: Vec::new(),
        kind: CommandKind::Program,
        line: "(a process that lensfs cannot see)".into(),
        caller: caller_in(None),
        is_sandbox: false,
    }
}

fn ancestors_of(lineage: &Lineage) -> Vec<(u32, u64)> {
    let below_us = lineage.upwards().take_while(|it| !it.is_own_process());
    below_us.filter_map(|it| Some(it.parent.as_ref()?.process.unique_id())).collect()
}

/// As one could type it, and cut short if it is long.
fn command_line(lineage: &Lineage) -> String {
    const LONGEST: usize = 1000;
    let quoted = |word: &std::ffi::OsString| {
        let word = lensfs_text::scan::show_line(word.as_encoded_bytes());
        let is_plain = !word.is_empty()
            && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
        if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let (mut line, words) = (String::new(), lineage.arguments());
    // Cut between words where possible: a secret that is cut short is no longer recognised.
    for word in words {
        if line.len() > LONGEST {
            return line + "…";
        }
        line += &(quoted(word) + " ");
    }
    line.truncate(line.floor_char_boundary(16 * LONGEST));
    if line.is_empty() { lineage.process.name.clone() } else { line.trim_end().into() }
}
