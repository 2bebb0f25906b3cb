//! Why a read or an edit failed.
//!
//! A [`Failure`] is a [`Cause`], with where it happened and what to do instead. Code chooses what to
//! do by the cause or by its errno, and never by its words. Those are for people: the engine turns a
//! failure into an errno for the system call, and into text for `.@error`.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use lensfs_syntax::ParseError;
use lensfs_text::scan::{show_line, show_path};
use lensfs_tree::{Denial, Guard};
use rustix::io::Errno;

use crate::limits::{MIB, REQUEST_BYTES};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug)]
pub struct Failure {
    cause: Box<Cause>,
    /// The outermost is the last.
    circumstances: Vec<Circumstance>,
    /// It starts with the punctuation that joins it to the message.
    advice: String,
}

#[derive(Clone, Debug)]
pub enum Cause {
    Os(Errno),
    /// By `--hide` or `--protect`.
    Denied(Denial),
    /// A transaction or an undo was refused, as for a conflict, or the store failed.
    History(lensfs_history::Error),
    Parse(ParseError),
    NoSymbol(String),
    NotAView,
    RequestTooLarge,
    /// One that no code needs to tell from others with its errno.
    Other(Errno, String),
}

#[derive(Clone, Debug)]
enum Circumstance {
    File(PathBuf),
    Words(String),
}

/// `fail!(INVAL, "…")` returns a [`Cause::Other`] with that errno and a formatted message.
#[macro_export]
macro_rules! fail {
    ($errno:ident, $($message:tt)*) => {
        return Err($crate::failure::Failure::new(rustix::io::Errno::$errno, format!($($message)*)))
    };
}
pub use fail;

impl Failure {
    pub fn new(errno: Errno, message: impl Into<String>) -> Failure {
        Cause::Other(errno, message.into()).into()
    }

    pub fn invalid(message: impl Display) -> Failure {
        Failure::new(Errno::INVAL, message.to_string())
    }

    /// Names the guarded file, which may lie below the one that was asked about.
    pub fn denied(denial: Denial) -> Failure {
        let path = denial.path.clone();
        Failure::from(denial).in_file(&path)
    }

    /// Puts what was being done, or where, in front of the message.
    pub fn within(mut self, context: impl Display) -> Failure {
        self.circumstances.push(Circumstance::Words(context.to_string()));
        self
    }

    pub fn in_file(mut self, path: &Path) -> Failure {
        self.circumstances.push(Circumstance::File(path.into()));
        self
    }

    /// No longer starts with a file's name, if `is_known` says that the reader has it already.
    pub fn without_file(mut self, is_known: impl Fn(&Path) -> bool) -> Failure {
        self.circumstances.pop_if(|it| matches!(it, Circumstance::File(path) if is_known(path)));
        self
    }

    pub fn advising(mut self, advice: impl Display) -> Failure {
        self.advice += &advice.to_string();
        self
    }

    /// The same words, with another errno.
    pub fn with_errno(self, errno: Errno) -> Failure {
        Failure { cause: Cause::Other(errno, self.cause.to_string()).into(), ..self }
    }

    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// No parser could be had in time, which says nothing about the text.
    pub fn is_parser_busy(&self) -> bool {
        matches!(self.cause(), Cause::Parse(error) if !error.is_lasting())
    }

    pub fn errno(&self) -> Errno {
        match self.cause() {
            Cause::Os(errno) | Cause::Other(errno, _) => *errno,
            Cause::Denied(_) => Errno::ACCESS,
            Cause::History(error) => error.errno(),
            Cause::Parse(error) if !error.is_lasting() => Errno::BUSY,
            Cause::Parse(ParseError::Crashed) => Errno::NOTSUP,
            Cause::Parse(_) | Cause::RequestTooLarge => Errno::FBIG,
            Cause::NoSymbol(_) => Errno::NOENT,
            Cause::NotAView => Errno::INVAL,
        }
    }

    /// Its words, without the advice.
    pub fn message(&self) -> String {
        let words = |circumstance: &Circumstance| match circumstance {
            Circumstance::File(path) => show_path(path),
            Circumstance::Words(words) => words.clone(),
        };
        let parts = self.circumstances.iter().rev().map(words).chain([self.cause.to_string()]);
        parts.collect::<Vec<_>>().join(": ")
    }

    /// What to do instead, to be shown alone.
    pub fn advice(&self) -> &str {
        self.advice.trim_start_matches(['.', ';', ' '])
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.message(), self.advice)
    }
}

impl Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cause::Os(errno) => lensfs_history::Error::Os(*errno).fmt(out),
            Cause::Denied(Denial { guard, glob, alias_of, .. }) => {
                let (state, refused) = match guard {
                    Guard::Hide => ("hidden", "read or changed"),
                    Guard::Protect => ("protected", "made, changed, moved or removed"),
                };
                if let Some(name) = alias_of {
                    write!(out, "linked with {}, which is ", show_path(name))?;
                }
                let glob = show_line(glob.as_bytes());
                write!(out, "{state} by {guard} '{glob}', so it cannot be {refused}")
            }
            Cause::History(error) => error.fmt(out),
            Cause::Parse(error) => error.fmt(out),
            Cause::NoSymbol(name) => write!(out, "no symbol `{name}`"),
            Cause::NotAView => out.write_str(
                "not a view; write to .@edit, FILE.@edit, FILE.@symbol/NAME, FILE.@lines/A-B or .@undo",
            ),
            Cause::RequestTooLarge => write!(
                out,
                "the request is over {} MiB, which is the limit; split it, or use content_file",
                REQUEST_BYTES / MIB
            ),
            Cause::Other(_, words) => out.write_str(words),
        }
    }
}

impl std::error::Error for Failure {}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Failure {
        Failure { cause: cause.into(), circumstances: Vec::new(), advice: String::new() }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        let other = || Failure::new(Errno::IO, error.to_string());
        Errno::from_io_error(&error).map_or_else(other, Failure::from)
    }
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Failure {
        Cause::Os(errno).into()
    }
}

impl From<lensfs_history::Error> for Failure {
    fn from(error: lensfs_history::Error) -> Failure {
        match error {
            lensfs_history::Error::Denied(denial) => Failure::denied(*denial),
            lensfs_history::Error::At(path, cause) => {
                Failure::from(Cause::History(*cause)).in_file(&path)
            }
            error => Cause::History(error).into(),
        }
    }
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Failure {
        Cause::Denied(denial).into()
    }
}

pub trait InFile<T> {
    /// Names the file that a failure is about.
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Failure>> InFile<T> for std::result::Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().in_file(path))
    }
}
