//! The command line. Its comments are the text of `--help` and of the man page.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};
use clap_complete::ArgValueCompleter;
use lensfs_engine::Supervisor;
use lensfs_history::Limits;

use super::complete;

const EXAMPLES: &str = "Examples:
  lensfs run -- claude               start an agent, or a shell, whose every change can be undone
  lensfs log --follow                from another terminal: each command and what it changed
  lensfs diff prompt                 what has changed since the latest prompt
  lensfs undo                        take back the latest command or edit
  lensfs undo --patch since prompt   or choose hunk by hunk
  lensfs run --fork login -- codex   give an agent its own copy of the project, at the same path
  lensfs fork merge login            and merge its work
  lensfs cat .@help                  the files that an agent reads and edits code through
  lensfs cat .@show,brief/NAME       a declaration from anywhere, with no mount

Exit status: 0 success, 1 failure or refusal, 2 bad usage. `run` gives its command's status:
128+N for signal N, 127 if it is not found, 126 if it cannot run, 125 if lensfs itself fails.";

const FORK_EXAMPLES: &str = "Examples:
  lensfs run --fork login -- claude
  lensfs diff --fork login
  lensfs fork merge login --check 'npm test'
  lensfs fork drop login

Exit status: 1 also if there are conflicts, or if the check fails.";

/// Undo any command of a coding agent, see what it changed, and give it search and edits as files
#[derive(Parser)]
#[command(name = "lensfs", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: CliCommand,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Run an agent or any command with undo and views, for it alone; needs no root
    #[command(
        after_help = "Examples:\n  lensfs run -- claude\n  lensfs run -- bash\n  lensfs run -C ~/project -- cat .@outline"
    )]
    Run {
        #[command(flatten)]
        place: WorkspaceArguments,
        /// Refuse every change
        #[arg(long)]
        read_only: bool,
        #[command(flatten)]
        recording: RecordingArguments,
        #[command(flatten)]
        guards: Guards,
        /// Do not give claude, codex, opencode or gemini the instructions, nor mark their prompts
        #[arg(long)]
        no_setup: bool,
        /// The command and its arguments
        #[arg(value_name = "CMD", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Mount a directory with views, and return once it serves
    #[command(
        after_help = "Examples:\n  lensfs mount ~/project /mnt/project\n  lensfs mount . && cd \"$PWD\""
    )]
    Mount(Mount),
    /// Unmount, even if busy or dead, and wait for the daemon to end
    #[command(alias = "umount", after_help = "Example:\n  lensfs unmount /mnt/project")]
    Unmount {
        /// By default, the mount that holds the current directory
        #[arg(value_hint = ValueHint::DirPath)]
        mountpoint: Option<PathBuf>,
    },
    /// List your mounts: mountpoint, source, process id and mode, between tabs
    List,
    /// List, merge, update or drop the private copies that `run --fork` makes
    #[command(subcommand, after_help = FORK_EXAMPLES)]
    Fork(ForkCommand),
    /// Erase the timeline and the cached index of a workspace
    Forget {
        /// Erase its forks too, whatever they hold
        #[arg(long)]
        force: bool,
        #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
    /// Print views, with no mount
    #[command(after_help = "Example:\n  lensfs cat src/main.rs.@outline '.@search/src/main'")]
    Cat {
        #[command(flatten)]
        place: WorkspaceArguments,
        /// A virtual path; a / in its query is itself
        #[arg(value_name = "PATH", required = true, add = ArgValueCompleter::new(complete::view))]
        paths: Vec<PathBuf>,
    },
    /// Apply the request on standard input, with no mount, and print the receipt
    #[command(
        after_help = "Examples:\n  lensfs edit < fix.patch\n  echo last | lensfs edit .@undo"
    )]
    Edit {
        #[command(flatten)]
        place: WorkspaceArguments,
        /// The view to write to
        #[arg(default_value = ".@edit", add = ArgValueCompleter::new(complete::view))]
        path: PathBuf,
    },
    /// List what each command and edit changed, under the prompt that led to it
    #[command(
        after_help = "Examples:\n  lensfs log src\n  lensfs log --follow\n  lensfs log --caller claude --since prompt"
    )]
    Log(LogArguments),
    /// Show what has changed since a point or in some steps, as a patch that git applies
    #[command(
        after_help = "Examples:\n  lensfs diff prompt\n  lensfs diff --symbols\n  lensfs diff 4-7 | git apply -R"
    )]
    Diff(Diff),
    /// Show who is running here, what each has changed, and what the timeline holds
    Status {
        #[command(flatten)]
        place: WorkspaceArguments,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        display: Display,
    },
    /// Give this moment a name for diff and undo, or list those given
    #[command(after_help = "Example:\n  lensfs checkpoint green; ...; lensfs undo since green")]
    Checkpoint {
        #[command(flatten)]
        place: WorkspaceArguments,
        name: Option<String>,
        /// Mark a prompt, for an agent's hook: standard input is its text, or JSON with `prompt`
        #[arg(long, conflicts_with = "name")]
        prompt: bool,
    },
    /// Take back what an edit or a command did, with or without a mount
    #[command(
        after_help = "Examples:\n  lensfs log\n  lensfs undo\n  lensfs undo --patch --caller claude since prompt\n  lensfs undo --dry-run since start\n  lensfs undo --glob 'src/**' 4-7"
    )]
    Undo(Undo),
    /// Serve reads and edits over the Model Context Protocol, on standard input and output
    #[command(after_help = "Example:\n  lensfs mcp -C ~/project")]
    Mcp {
        #[command(flatten)]
        place: WorkspaceArguments,
    },
    /// Print the completion script for a shell
    #[command(after_help = "Example:\n  source <(lensfs completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Man {
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
}

#[derive(Args, Default)]
pub struct WorkspaceArguments {
    /// The workspace [default: the mount or git work tree around this directory, or else itself]
    #[arg(short = 'C', value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub dir: Option<PathBuf>,
    /// Work in this fork of it; `run` makes one that is new
    #[arg(long, value_name = "NAME", add = ArgValueCompleter::new(complete::fork))]
    pub fork: Option<String>,
    #[command(flatten)]
    pub secrets: Secrets,
    #[command(flatten)]
    pub lsp: Lsp,
}

#[derive(Subcommand)]
pub enum ForkCommand {
    /// Show each fork's age, size and changes, and whether it would merge
    List(ForkOptions),
    /// Land a fork's changes in the project, whole or not at all, as one step
    Merge {
        #[command(flatten)]
        fork: NamedFork,
        /// Show what would be merged, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// First run this shell command on the merged result, and merge only if it passes
        #[arg(long, value_name = "CMD")]
        check: Option<OsString>,
    },
    /// Bring the project's changes into a fork; conflicts get git's markers there
    Update(NamedFork),
    /// Remove a fork that is not in use, and whose work is merged
    Drop {
        #[command(flatten)]
        fork: NamedFork,
        /// Remove it with all that is not merged
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
pub struct NamedFork {
    #[arg(add = ArgValueCompleter::new(complete::fork))]
    pub name: String,
    #[command(flatten)]
    pub options: ForkOptions,
}

#[derive(Args)]
pub struct ForkOptions {
    /// The project [default: the mount or git work tree around this directory, or else itself]
    #[arg(short = 'C', value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub dir: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Lsp {
    /// Start language servers for checks, types and references; they may run the project's code
    #[arg(id = "lsp", long, env = "LENSFS_LSP", value_parser = clap::builder::FalseyValueParser::new())]
    pub on: bool,
}

impl Lsp {
    pub fn supervisor(&self) -> Option<Supervisor> {
        self.on.then_some(super::supervisor::command)
    }
}

#[derive(Args, Default)]
pub struct Secrets {
    /// Mask keys and seed phrases in views, receipts and errors
    #[arg(id = "secrets", long, env = "LENSFS_SECRETS", value_parser = clap::builder::FalseyValueParser::new())]
    pub on: bool,
}

#[derive(Args)]
pub struct Guards {
    /// Let no program read or change the files that fit; may repeat, and excludes with !
    #[arg(long, value_name = "GLOB")]
    pub hide: Vec<String>,
    /// Let no program change, move or remove the files that fit; may repeat, and excludes with !
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
}

#[derive(Args)]
pub struct Mount {
    #[arg(value_hint = ValueHint::DirPath)]
    pub source: PathBuf,
    /// By default, over SOURCE itself
    #[arg(value_hint = ValueHint::DirPath)]
    pub mountpoint: Option<PathBuf>,
    /// Mount this fork of SOURCE, which is made if it is new
    #[arg(long, value_name = "NAME", requires = "mountpoint")]
    pub fork: Option<String>,
    /// Stay in the foreground, and log to standard error
    #[arg(long)]
    pub foreground: bool,
    /// Refuse every change
    #[arg(long)]
    pub read_only: bool,
    #[command(flatten)]
    pub secrets: Secrets,
    #[command(flatten)]
    pub lsp: Lsp,
    #[command(flatten)]
    pub recording: RecordingArguments,
    #[command(flatten)]
    pub guards: Guards,
    /// Let other users at the real files, by their own permissions
    #[arg(long)]
    pub allow_other: bool,
    /// This process is the daemon that `mount` starts.
    #[arg(long, hide = true)]
    pub as_daemon: bool,
}

#[derive(Args, Default)]
pub struct Display {
    /// When to use colour; NO_COLOR turns `auto` off
    #[arg(long, value_name = "WHEN", default_value = "auto", num_args = 0..=1, require_equals = true, default_missing_value = "always")]
    pub color: clap::ColorChoice,
    /// Do not page the output
    #[arg(long)]
    pub no_pager: bool,
}

#[derive(Args)]
pub struct LogArguments {
    #[command(flatten)]
    pub place: WorkspaceArguments,
    /// Only the steps that touched this file or directory
    #[arg(value_hint = ValueHint::AnyPath)]
    pub path: Option<PathBuf>,
    /// Print the latest steps, oldest first, and then each new one as it is made
    #[arg(short, long)]
    pub follow: bool,
    /// Only the steps after this point
    #[arg(long, value_name = "POINT", add = ArgValueCompleter::new(complete::point))]
    pub since: Option<String>,
    /// Only this caller's steps; a run's program or process id names it too
    #[arg(long, value_name = "NAME", add = ArgValueCompleter::new(complete::caller))]
    pub caller: Option<String>,
    /// At most so many rows, or with 0 all [default: 200; 10 with --follow; all with --json or --since]
    #[arg(short = 'n', long, value_name = "N")]
    pub max_count: Option<usize>,
    /// Print JSON; with --follow, a step on each line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub display: Display,
}

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    pub place: WorkspaceArguments,
    /// `start`, `prompt`, a checkpoint or before:N; or a step's id, or A-B [default: start; in a fork, base]
    #[arg(value_name = "POINT|N|A-B", add = ArgValueCompleter::new(complete::point_or_step))]
    pub what: Option<String>,
    /// List the changed declarations in place of a patch
    #[arg(long)]
    pub symbols: bool,
    /// Only this caller's changes; a run's program or process id names it too
    #[arg(long, value_name = "NAME", add = ArgValueCompleter::new(complete::caller))]
    pub caller: Option<String>,
    /// Only the paths that fit; may repeat, and excludes with !
    #[arg(long, value_name = "GLOB")]
    pub glob: Vec<String>,
    #[command(flatten)]
    pub display: Display,
}

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    pub place: WorkspaceArguments,
    /// Ask about each hunk, and take back those chosen as one step
    #[arg(short, long)]
    pub patch: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Put the old bytes back over later changes that overlap
    #[arg(long)]
    pub force: bool,
    /// Restore only the paths that fit; may repeat, and excludes with !
    #[arg(long, value_name = "GLOB")]
    pub glob: Vec<String>,
    /// Take back only this caller's steps; a run's program or process id names it too
    #[arg(long, value_name = "NAME", add = ArgValueCompleter::new(complete::caller))]
    pub caller: Option<String>,
    /// An id or A-B from `lensfs log`, or `since POINT`; `latest` is anyone's last step not yet undone
    #[arg(default_value = "latest", add = ArgValueCompleter::new(complete::undo))]
    pub what: Vec<String>,
}

#[derive(Args)]
pub struct RecordingArguments {
    /// Keep nothing of what commands change
    #[arg(long)]
    no_record: bool,
    /// The most that the timeline takes, such as 500M [default: 2G]
    #[arg(long, env = "LENSFS_KEEP_SIZE", value_name = "SIZE", value_parser = size)]
    keep_size: Option<u64>,
    /// How long the timeline keeps a step [default: 30]
    #[arg(long, env = "LENSFS_KEEP_DAYS", value_name = "DAYS", value_parser = clap::value_parser!(u64).range(1..100_000))]
    keep_days: Option<u64>,
    /// The most that the timeline copies of one file [default: 100M]
    #[arg(long, env = "LENSFS_KEEP_FILE_SIZE", value_name = "SIZE", value_parser = size)]
    keep_file_size: Option<u64>,
    /// The share of its disk that the timeline leaves free [default: 5]
    #[arg(long, env = "LENSFS_KEEP_FREE", value_name = "PERCENT", value_parser = clap::value_parser!(u64).range(..=100))]
    keep_free: Option<u64>,
}

impl RecordingArguments {
    /// `None` if nothing is to be recorded.
    pub fn limits(&self) -> Option<Limits> {
        let usual = Limits::default();
        (!self.no_record).then(|| Limits {
            bytes: self.keep_size.unwrap_or(usual.bytes),
            is_hard: self.keep_size.is_some(),
            days: self.keep_days.unwrap_or(usual.days),
            file_bytes: self.keep_file_size.unwrap_or(usual.file_bytes),
            free_percent: self.keep_free.unwrap_or(usual.free_percent),
        })
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let letter = unit.to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| *known == letter.trim_end_matches('B').trim_end_matches('I'));
    let bytes =
        || text[..text.len() - unit.len()].parse::<u64>().ok()?.checked_mul(1 << (10 * power?));
    bytes()
        .filter(|bytes| (1..1 << 60).contains(bytes))
        .ok_or("write a whole number above 0, with K, M, G or T after it")
}
