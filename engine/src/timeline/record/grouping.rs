//! Which step a change belongs to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::BuildHasher;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::coverage::Coverage;
use crate::timeline::effect::below;
use crate::timeline::folder::Folder;
use crate::timeline::step::{ProcessId, Step, now_ns};

/// A pause that ends a burst of a long-lived writer, such as an editor.
pub const BURST_GAP: Duration = Duration::from_millis(1500);
/// A program that runs others is quiet while they think.
const RUNNER_GAP: Duration = Duration::from_secs(15);

/// How long a step waits for the rest of a file that it has emptied and that is still open.
const OPEN_GAP: Duration = Duration::from_secs(600);

/// The command that a change comes from.
#[derive(Clone, Debug)]
pub struct Command {
    pub process: ProcessId,
    pub parent: Option<ProcessId>,
    /// Those of `process` from the nearest, up to and with the daemon or init.
    pub ancestors: Vec<ProcessId>,
    pub kind: CommandKind,
    pub line: String,
    pub caller: String,
    /// The process that writes is git, at work on its own files.
    pub is_git: bool,
    /// The process that writes is a sandbox's wrapper, such as `bwrap` making mount points.
    pub is_sandbox: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandKind {
    /// It writes by redirections, each of which is a command of its own.
    Shell,
    /// Such as `make` or `xargs`.
    Runner,
    Program,
}

/// How a change reaches its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// It makes or empties a file by opening it.
    Opening,
    Handle(u64),
    Name,
}

/// A command that has written lately.
pub struct Active {
    pub step: Step,
    kind: CommandKind,
    last: Instant,
    /// For a shell: the open that its step writes through.
    handle: Option<u64>,
    /// The files that it has made or emptied, and that are neither written nor closed.
    redirections: Vec<OsString>,
    /// A shell's redirection, while it is open. All who write through it are in this step.
    output: Option<(u64, OsString)>,
    /// The paths that the step has made among files that are not kept, by hash.
    made: FxHashSet<u64>,
}

#[derive(Default)]
pub struct Grouping {
    active: FxHashMap<ProcessId, Active>,
    coverage: FxHashMap<ProcessId, Coverage>,
    /// The latest step on each path, while an earlier step may still go on.
    latest: BTreeMap<OsString, u64>,
    highest_id: u64,
}

impl Active {
    fn is_over(&self) -> bool {
        self.last.elapsed() > if self.kind == CommandKind::Runner { RUNNER_GAP } else { BURST_GAP }
    }

    fn is_waiting(&self) -> bool {
        (self.output.is_some() || !self.redirections.is_empty()) && self.last.elapsed() < OPEN_GAP
    }

    fn has_emptied(&self, paths: &[&Path]) -> bool {
        self.redirections.iter().any(|open| paths.iter().any(|path| path == open))
    }

    /// Whether this is a write to a file that it is waiting on.
    fn awaits(&self, access: Access, paths: &[&Path]) -> bool {
        let Access::Handle(handle) = access else { return false };
        self.is_waiting()
            && (self.output.as_ref().is_some_and(|(own, _)| *own == handle)
                || self.has_emptied(paths))
    }

    pub fn note_made(&mut self, path: &Path) {
        self.made.insert(FxBuildHasher.hash_one(path.as_os_str()));
    }

    pub fn has_made(&self, path: &Path) -> bool {
        self.made.contains(&FxBuildHasher.hash_one(path.as_os_str()))
    }
}

impl Grouping {
    /// The step for a change to `paths`, and whether its header is new.
    pub fn step_for(
        &mut self,
        folder: &Folder,
        command: &Command,
        access: Access,
        paths: &[&Path],
    ) -> io::Result<(&mut Active, bool)> {
        let opener = self.opener(folder, command, access, paths);
        let process = opener.unwrap_or(command.process);
        let mut known = self.active.remove(&process);
        let is_takeover = opener.is_none()
            && command.kind != CommandKind::Shell
            && known.as_ref().is_none_or(|own| own.kind == CommandKind::Shell);
        if is_takeover {
            known = known
                .filter(|own| !own.redirections.is_empty())
                .or_else(|| self.take_redirection(command, paths));
        }
        let goes_on = |own: &Active| {
            let is_same_command = command.kind != CommandKind::Shell
                || !own.redirections.is_empty()
                || own.handle.is_some_and(|handle| access == Access::Handle(handle));
            ((is_same_command && !own.is_over()) || own.awaits(access, paths))
                && self.is_open(folder, own, paths)
        };
        let (mut active, is_new) = match known {
            Some(own) if goes_on(&own) => (own, is_takeover),
            _ => (self.begin(folder, command)?, true),
        };
        if let (Access::Handle(handle), [path, ..]) = (access, paths)
            && active.kind == CommandKind::Shell
            && active.has_emptied(paths)
        {
            active.output = Some((handle, path.into()));
        }
        if is_new {
            active.kind = command.kind;
            active.step.command = Some(command.line.clone());
            active.step.caller.clone_from(&command.caller);
            // A shell's own writes are commands of that shell.
            active.step.parent = if command.kind == CommandKind::Shell {
                Some(command.process)
            } else {
                command.parent
            };
        }
        match access {
            Access::Opening if command.kind == CommandKind::Shell => {
                active.redirections.extend(paths.iter().map(OsString::from))
            }
            Access::Opening => active.redirections = paths.iter().map(OsString::from).collect(),
            Access::Handle(handle) => {
                (active.handle, active.redirections) = (Some(handle), Vec::new())
            }
            Access::Name => active.redirections.clear(),
        }
        (active.last, active.step.ended_ns) = (Instant::now(), now_ns());
        Ok((self.active.entry(process).insert_entry(active).into_mut(), is_new))
    }

    /// The command's verdicts so far. Each write of a shell starts afresh.
    pub fn coverage_of(&mut self, command: &Command) -> &mut Coverage {
        if self
            .active
            .get(&command.process)
            .is_some_and(|own| own.kind == CommandKind::Shell || own.is_over())
        {
            self.coverage.remove(&command.process);
        }
        self.coverage.entry(command.process).or_default()
    }

    pub fn note_change(&mut self, id: u64, path: &Path) {
        self.highest_id = self.highest_id.max(id);
        match self.latest.get_mut(path.as_os_str()) {
            Some(latest) => *latest = id,
            None => drop(self.latest.insert(path.into(), id)),
        }
    }

    pub fn oldest_active_step(&self) -> Option<u64> {
        self.active.values().map(|active| active.step.id).min()
    }

    pub fn latest_on(&self, path: &Path) -> Option<u64> {
        self.latest.get(path.as_os_str()).copied()
    }

    pub fn note_closed(&mut self, id: u64, path: &Path) {
        let own = self.active.values_mut().filter(|active| active.step.id == id);
        for active in own {
            active.redirections.retain(|open| open != path);
            active.output.take_if(|(_, open)| open == path);
        }
    }

    /// Forgets the commands that have paused, and what only they needed.
    pub fn tidy(&mut self) {
        self.active.retain(|_, active| !active.is_over() || active.is_waiting());
        self.coverage.retain(|process, _| self.active.contains_key(process));
        let oldest = self.oldest_active_step().unwrap_or(u64::MAX);
        self.latest.retain(|_, id| *id >= oldest);
    }

    fn begin(&mut self, folder: &Folder, command: &Command) -> io::Result<Active> {
        let id = folder.update(|counters| counters.last_id += 1)?.last_id;
        self.highest_id = id;
        Ok(Active {
            step: Step { id, started_ns: now_ns(), ..Step::default() },
            kind: command.kind,
            last: Instant::now(),
            handle: None,
            redirections: Vec::new(),
            output: None,
            made: FxHashSet::default(),
        })
    }

    /// In `sort a > b` the shell empties `b` and `sort` fills it, which is one command.
    fn take_redirection(&mut self, command: &Command, paths: &[&Path]) -> Option<Active> {
        let shell = command.parent?;
        let opener = self.active.get(&shell)?;
        (opener.kind == CommandKind::Shell && opener.has_emptied(paths))
            .then(|| self.active.remove(&shell))?
    }

    /// In `script > b`, each program of the script writes through what another process has opened.
    fn opener(
        &self,
        folder: &Folder,
        command: &Command,
        access: Access,
        paths: &[&Path],
    ) -> Option<ProcessId> {
        let Access::Handle(handle) = access else { return None };
        let is_own = |own: &Active| own.handle == Some(handle) || own.awaits(access, paths);
        if self.active.get(&command.process).is_some_and(is_own) {
            return None;
        }
        let is_opener = |(process, other): &(&ProcessId, &Active)| {
            let is_takeover =
                command.kind != CommandKind::Shell && command.parent == Some(**process);
            let is_shared =
                !other.has_emptied(paths) || (other.kind == CommandKind::Shell && !is_takeover);
            other.awaits(access, paths)
                && is_shared
                && other.step.caller == command.caller
                && self.is_open(folder, other, paths)
        };
        self.active.iter().find(is_opener).map(|(process, _)| *process)
    }

    fn is_open(&self, folder: &Folder, active: &Active, paths: &[&Path]) -> bool {
        active.step.id > folder.counters().closed_through
            && !self.is_overtaken(active.step.id, paths)
    }

    /// Steps are undone in the order of their ids, so one that a later step has passed on some
    /// path must go on under a new id.
    fn is_overtaken(&self, id: u64, paths: &[&Path]) -> bool {
        let is_passed = |path: &&Path| {
            let above = path.ancestors().filter_map(|above| self.latest.get(above.as_os_str()));
            above.chain(self.latest.range(below(path)).map(|(_, id)| id)).any(|latest| *latest > id)
        };
        id < self.highest_id && paths.iter().any(is_passed)
    }
}
