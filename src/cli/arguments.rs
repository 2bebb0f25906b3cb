//! The command line. Its comments are the text of `--help` and of the man page.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};

const EXAMPLES: &str = "Examples:
  lensfs run -- bash                 a shell in which this directory has views
  cat .@help                         there: the whole interface on one page
  lensfs cat src/main.rs.@outline    one view, with no mount
  git diff | lensfs edit -C ../copy  one edit, with no mount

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
    /// Erase the edit history and the cached index of a workspace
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
}

#[derive(Args)]
pub struct Secrets {
    /// Mask keys and seed phrases in views, receipts and errors
    #[arg(id = "secrets", long, env = "LENSFS_SECRETS", value_parser = clap::builder::FalseyValueParser::new())]
    pub on: bool,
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
    /// Let other users at the real files, by their own permissions
    #[arg(long)]
    pub allow_other: bool,
    /// This process is the daemon that `mount` starts.
    #[arg(long, hide = true)]
    pub as_daemon: bool,
}
