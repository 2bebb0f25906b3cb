//! The command line. Its comments are the text of `--help` and of the man page.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};
use lensfs_engine::Supervisor;
use lensfs_history::Limits;

const EXAMPLES: &str = "Examples:
  lensfs run -- bash                 a shell in which this directory has views
  cat .@help                         there: the cheapest ways to work, and topics for the rest
  lensfs cat .@show,brief/NAME       a declaration from anywhere, with no mount
  lensfs cat .@refs/Type.name        its uses, without those of namesakes
  lensfs cat .@changes .@check,new   what differs from HEAD, by symbol, and what it broke
  git diff | lensfs edit -C ../copy  one edit, with no mount
  lensfs undo                        take back the latest command or edit

Exit status: 0 success, 1 failure or refusal, 2 bad usage. `run` gives its command's status:
128+N for signal N, 127 if it is not found, 126 if it cannot run, 125 if lensfs itself fails.";

/// Outlines, search and atomic edits as files: `cat a.rs.@outline`, `cat .@search/text`
#[derive(Parser)]
#[command(name = "lensfs", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command with views in a directory, for it alone; needs no root
    #[command(
        after_help = "Examples:\n  lensfs run -- bash\n  lensfs run -C ~/project -- cat .@outline"
    )]
    Run {
        #[command(flatten)]
        place: Place,
        /// Refuse every change
        #[arg(long)]
        read_only: bool,
        #[command(flatten)]
        recording: Recording,
        #[command(flatten)]
        guards: Guards,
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
    /// Erase the timeline and the cached index of a workspace
    Forget {
        #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
    /// Print views, with no mount
    #[command(after_help = "Example:\n  lensfs cat src/main.rs.@outline '.@search/src/main'")]
    Cat {
        #[command(flatten)]
        place: Place,
        /// A virtual path; a / in its query is itself
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Apply the request on standard input, with no mount, and print the receipt
    #[command(
        after_help = "Examples:\n  lensfs edit < fix.patch\n  echo last | lensfs edit .@undo"
    )]
    Edit {
        #[command(flatten)]
        place: Place,
        /// The view to write to
        #[arg(default_value = ".@edit")]
        path: PathBuf,
    },
    /// Take back what an edit or a command did, with or without a mount
    #[command(
        after_help = "Examples:\n  lensfs cat .@timeline\n  lensfs undo\n  lensfs undo --dry-run since start\n  lensfs undo --glob 'src/**' 4-7"
    )]
    Undo(Undo),
    /// Serve reads and edits over the Model Context Protocol, on standard input and output
    #[command(after_help = "Example:\n  lensfs mcp -C ~/project")]
    Mcp {
        #[command(flatten)]
        place: Place,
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

#[derive(Args)]
pub struct Place {
    /// The workspace
    #[arg(short = 'C', value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    pub dir: PathBuf,
    #[command(flatten)]
    pub secrets: Secrets,
    #[command(flatten)]
    pub lsp: Lsp,
}

#[derive(Args)]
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

#[derive(Args)]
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
    pub recording: Recording,
    #[command(flatten)]
    pub guards: Guards,
    /// Let other users at the real files, by their own permissions
    #[arg(long)]
    pub allow_other: bool,
    /// This process is the daemon that `mount` starts.
    #[arg(long, hide = true)]
    pub as_daemon: bool,
}

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    pub place: Place,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Put the old bytes back over later changes that overlap
    #[arg(long)]
    pub force: bool,
    /// Restore only the paths that fit; may repeat, and excludes with !
    #[arg(long, value_name = "GLOB")]
    pub glob: Vec<String>,
    /// Take back only this caller's steps
    #[arg(long, value_name = "NAME")]
    pub caller: Option<String>,
    /// An id or A-B from .@timeline, or `since POINT`; `latest` is anyone's last step not yet undone
    #[arg(default_value = "latest")]
    pub what: Vec<String>,
}

#[derive(Args)]
pub struct Recording {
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

impl Recording {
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
