//! What lensfs knows about coding agents. Another agent is a row of [`AGENTS`] and its function.

mod codex;
mod launch;
mod set_ups;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use lensfs_history::CommandKind;
use lensfs_tree::PlainChange;

pub use launch::{Launch, set_up};

use crate::lineage::Lineage;

pub struct Agent {
    /// That of its program.
    pub name: &'static str,
    /// Gives it the instructions and the hook, for one run.
    set_up: fn(&mut Launch) -> Result<()>,
    /// First arguments with which it starts no session.
    errands: &'static [&'static str],
    /// How one call of its own tools writes.
    pub kind: CommandKind,
    /// The empty files and directories that it makes for its sandbox. An agent that has any also
    /// clears that sandbox's placeholders itself, and has no tool that removes files.
    sandbox_files: &'static [&'static str],
}

pub const AGENTS: [Agent; 4] = [
    Agent {
        name: "claude",
        set_up: set_ups::claude,
        errands: &["auth", "doctor", "install", "mcp", "plugin", "setup-token", "update"],
        kind: CommandKind::FileAtATime,
        sandbox_files: &[
            ".claude",
            ".claude/.cc-writes",
            "config.worktree",
            "objects/info/alternates",
        ],
    },
    Agent {
        name: "codex",
        set_up: codex::set_up,
        errands: &["completion", "login", "logout", "mcp", "sandbox", "update"],
        kind: CommandKind::PatchAtATime,
        sandbox_files: &[],
    },
    Agent {
        name: "opencode",
        set_up: set_ups::opencode,
        errands: &["auth", "upgrade"],
        kind: CommandKind::FileAtATime,
        sandbox_files: &[],
    },
    Agent {
        name: "gemini",
        set_up: set_ups::gemini,
        errands: &["extensions", "hooks", "mcp", "skills"],
        kind: CommandKind::FileAtATime,
        sandbox_files: &[],
    },
];

/// What agents look for beside each file that they read, and obey.
const INSTRUCTION_FILES: [&str; 7] = [
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude",
    "AGENTS.md",
    "AGENTS.override.md",
    "CONTEXT.md",
    "GEMINI.md",
];
const INTERPRETERS: [&str; 3] = ["node", "bun", "deno"];

impl Agent {
    /// Packages also install them as `.opencode`, `claude.exe` and `gemini.js`.
    fn of_program(program: &OsStr) -> Option<&'static Agent> {
        let name = Path::new(program).file_name()?.to_str()?.trim_start_matches('.');
        let name = name.strip_suffix(".exe").or(name.strip_suffix(".js")).unwrap_or(name);
        AGENTS.iter().find(|agent| agent.name == name)
    }

    /// The agent that this very process is.
    pub fn of_process(process: &Lineage) -> Option<&'static Agent> {
        let (program, rest) = process.arguments().split_first()?;
        let is_script = Path::new(program)
            .file_name()
            .is_some_and(|name| INTERPRETERS.iter().any(|it| name == *it));
        let script = || rest.iter().find(|word| !word.as_encoded_bytes().starts_with(b"-"));
        Agent::of_program(if is_script { script()? } else { program })
    }

    /// Whether a change by the agent itself only serves its sandbox.
    pub fn is_for_sandbox(&self, change: PlainChange<'_>) -> bool {
        match change {
            PlainChange::Create(name, _) => {
                self.sandbox_files.iter().any(|it| name.path.ends_with(it))
            }
            PlainChange::Remove(_) => !self.sandbox_files.is_empty(),
            _ => false,
        }
    }

    pub fn of_thread(thread: u32) -> Option<&'static Agent> {
        Agent::of_process(&*Lineage::of_thread(thread)?)
    }
}

/// Whether a virtual path is one that an agent would take for its project's instructions.
pub fn looks_for_instructions(path: &Path, thread: u32) -> bool {
    path.file_name().is_some_and(|name| INSTRUCTION_FILES.iter().any(|it| name == *it))
        && Agent::of_thread(thread).is_some()
}
