//! Which step a change belongs to.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::StepId;
use crate::file::now_ns;
use crate::record::{ProcessId, Step};
use crate::store::Ending;

/// A pause that ends a burst of a long-lived writer, such as an editor.
pub const BURST_GAP: Duration = Duration::from_millis(1500);
/// A program that runs others is quiet while they think.
const RUNNER_GAP: Duration = Duration::from_secs(15);
/// No model answers sooner.
const PATCH_GAP: Duration = Duration::from_secs(1);

/// How long a step waits for the rest of a file that it has emptied and that is still open.
const OPEN_GAP: Duration = Duration::from_secs(600);
const MOST_ACTIVE: usize = 256;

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
    /// An agent whose tools write one file in each call, which is a step however soon the next comes.
    FileAtATime,
    /// An agent whose tools write any files in one call, with no pause.
    PatchAtATime,
}

/// How a change reaches its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// It makes or empties a file by opening it.
    Opening,
    Handle(u64),
    Name,
}

/// A command that has written lately.
struct Active {
    step: Step,
    kind: CommandKind,
    last: Instant,
    /// For a shell: the open that its step writes through.
    handle: Option<u64>,
    /// The files that it has made or emptied, and that are neither written nor closed.
    redirections: Vec<PathBuf>,
    /// A shell's redirection, while it is open. All who write through it are in this step.
    output: Option<(u64, PathBuf)>,
    /// The file that it opened last.
    file: Option<PathBuf>,
}

#[derive(Default)]
pub struct Grouping {
    active: FxHashMap<ProcessId, Active>,
}

impl Active {
    fn is_over(&self) -> bool {
        self.last.elapsed()
            > match self.kind {
                CommandKind::Runner => RUNNER_GAP,
                CommandKind::PatchAtATime => PATCH_GAP,
                _ => BURST_GAP,
            }
    }

    /// Whether a change is of an agent's next call. One call makes directories, opens one file,
    /// and may then move that into place.
    fn is_next_call(&self, access: Route, paths: &[&Path]) -> bool {
        let is_other = |file: &PathBuf| access == Route::Opening || !paths.contains(&&**file);
        self.kind == CommandKind::FileAtATime && self.file.as_ref().is_some_and(is_other)
    }

    fn is_waiting(&self) -> bool {
        (self.output.is_some() || !self.redirections.is_empty()) && self.last.elapsed() < OPEN_GAP
    }

    fn has_emptied(&self, paths: &[&Path]) -> bool {
        self.redirections.iter().any(|open| paths.contains(&open.as_path()))
    }

    /// Whether this is a write to a file that it is waiting on.
    fn awaits(&self, access: Route, paths: &[&Path]) -> bool {
        let Route::Handle(handle) = access else { return false };
        let is_output = self.output.as_ref().is_some_and(|(own, _)| *own == handle);
        self.is_waiting() && (is_output || self.has_emptied(paths))
    }
}

impl Grouping {
    /// The step for a change to `paths`, and whether its label is new. A new step gets `next_id`.
    pub fn step_for(
        &mut self,
        command: &Command,
        access: Route,
        paths: &[&Path],
        next_id: StepId,
    ) -> (&Step, bool) {
        let opener = self.opener(command, access, paths);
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
                || own.handle.is_some_and(|handle| access == Route::Handle(handle));
            // A sandbox's wrapper turns into the command by `exec`, and keeps its process id.
            let is_same_program = own.step.is_sandbox == command.is_sandbox;
            (is_same_command
                && is_same_program
                && !own.is_over()
                && !own.is_next_call(access, paths))
                || own.awaits(access, paths)
        };
        let (mut active, is_new) = match known {
            Some(own) if goes_on(&own) => (own, is_takeover),
            _ => (self.begin(command, next_id), true),
        };
        if let (Route::Handle(handle), [path, ..]) = (access, paths)
            && active.kind == CommandKind::Shell
            && active.has_emptied(paths)
        {
            active.output = Some((handle, path.into()));
        }
        if is_new {
            let is_shell = command.kind == CommandKind::Shell;
            active.kind = command.kind;
            active.step = Step {
                command: Some(command.line.clone()),
                caller: command.caller.clone(),
                process: Some(command.process),
                // A shell's own writes are commands of that shell.
                parent: if is_shell { Some(command.process) } else { command.parent },
                is_sandbox: command.is_sandbox,
                ..active.step
            };
        }
        if active.kind == CommandKind::FileAtATime && access != Route::Name {
            active.file = paths.first().map(PathBuf::from);
        }
        let opened = paths.iter().map(PathBuf::from);
        match access {
            Route::Opening if command.kind == CommandKind::Shell => {
                active.redirections.extend(opened)
            }
            Route::Opening => active.redirections = opened.collect(),
            Route::Handle(handle) => {
                (active.handle, active.redirections) = (Some(handle), Vec::new())
            }
            Route::Name => active.redirections.clear(),
        }
        active.last = Instant::now();
        (&self.active.entry(process).insert_entry(active).into_mut().step, is_new)
    }

    pub fn note_closed(&mut self, paths: &[PathBuf]) {
        for active in self.active.values_mut() {
            active.redirections.retain(|open| !paths.contains(open));
            active.output.take_if(|(_, open)| paths.contains(open));
        }
    }

    pub fn end(&mut self, Ending { caller, steps }: &Ending) {
        self.active.retain(|_, Active { step, .. }| {
            !steps.contains(&step.id) || caller.as_ref().is_some_and(|name| *name != step.caller)
        });
    }

    /// A program's step ends when a command that it has started writes, so that they stay in order.
    fn begin(&mut self, command: &Command, id: StepId) -> Active {
        self.active.retain(|process, active| {
            let is_starter = command.ancestors.contains(process);
            // Each file of a patch may be written in a sandbox of its own.
            let is_for_patch = command.is_sandbox && active.kind == CommandKind::PatchAtATime;
            if is_starter && is_for_patch && !active.is_over() {
                active.last = Instant::now();
                return true;
            }
            active.is_waiting() || !(active.is_over() || is_starter)
        });
        // Commands that have ended would otherwise pile up in a fast loop.
        if self.active.len() > MOST_ACTIVE {
            let idle = self.active.iter().filter(|(_, active)| !active.is_waiting());
            let oldest = idle.min_by_key(|(_, active)| active.last).map(|(process, _)| *process);
            oldest.map(|process| self.active.remove(&process));
        }
        Active {
            step: Step { id, started_ns: now_ns(), ..Step::default() },
            kind: command.kind,
            last: Instant::now(),
            handle: None,
            redirections: Vec::new(),
            output: None,
            file: None,
        }
    }

    /// In `sort a > b` the shell empties `b` and `sort` fills it, which is one command.
    fn take_redirection(&mut self, command: &Command, paths: &[&Path]) -> Option<Active> {
        let shell = command.parent?;
        let opener = self.active.get(&shell)?;
        (opener.kind == CommandKind::Shell && opener.has_emptied(paths))
            .then(|| self.active.remove(&shell))?
    }

    /// In `script > b`, each program of the script writes through what another process has opened.
    fn opener(&self, command: &Command, access: Route, paths: &[&Path]) -> Option<ProcessId> {
        let Route::Handle(handle) = access else { return None };
        let is_own = |own: &Active| own.handle == Some(handle) || own.awaits(access, paths);
        if self.active.get(&command.process).is_some_and(is_own) {
            return None;
        }
        let is_opener = |(process, other): &(&ProcessId, &Active)| {
            let is_takeover =
                command.kind != CommandKind::Shell && command.parent == Some(**process);
            let is_shared =
                !other.has_emptied(paths) || (other.kind == CommandKind::Shell && !is_takeover);
            other.awaits(access, paths) && is_shared && other.step.caller == command.caller
        };
        self.active.iter().find(is_opener).map(|(process, _)| *process)
    }
}
