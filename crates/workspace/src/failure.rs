//! Why a read or an edit failed: an errno for the system call, and words for `.@error`.

use std::fmt::{self, Display};
use std::path::Path;

use lensfs_tree::{Denial, Guard};
use rustix::io::Errno;

use crate::limits::{MIB, REQUEST_BYTES};
use lensfs_text::scan::{show_line, show_path};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug)]
pub struct Failure {
    pub errno: Errno,
    pub message: String,
    /// What to do instead. It starts with the punctuation that joins it to the message.
    pub advice: String,
}

/// `fail!(INVAL, "…")` returns a [`Failure`] with that errno and a formatted message.
#[macro_export]
macro_rules! fail {
    ($errno:ident, $($message:tt)*) => {
        return Err($crate::failure::Failure::new(rustix::io::Errno::$errno, format!($($message)*)))
    };
}
pub use fail;

impl Failure {
    pub fn new(errno: Errno, message: impl Into<String>) -> Failure {
        Failure { errno, message: message.into(), advice: String::new() }
    }

    pub fn invalid(message: impl Display) -> Failure {
        Failure::new(Errno::INVAL, message.to_string())
    }

    /// Puts what was being done, or where, in front of the message.
    pub fn within(self, context: impl Display) -> Failure {
        Failure { message: format!("{context}: {}", self.message), ..self }
    }

    pub fn advising(self, advice: impl Display) -> Failure {
        Failure { advice: format!("{}{advice}", self.advice), ..self }
    }

    pub fn in_file(self, path: &Path) -> Failure {
        self.within(show_path(path))
    }

    /// Names the guarded file, which may lie below the one that was asked about.
    pub fn denied(denial: Denial) -> Failure {
        let path = denial.path.clone();
        Failure::from(denial).in_file(&path)
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.message, self.advice)
    }
}

impl std::error::Error for Failure {}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        let text = error.to_string();
        let words = text.split(" (os error").next().unwrap_or_default();
        Failure::new(Errno::from_io_error(&error).unwrap_or(Errno::IO), words)
    }
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Failure {
        std::io::Error::from(errno).into()
    }
}

impl From<lensfs_history::Error> for Failure {
    fn from(error: lensfs_history::Error) -> Failure {
        match error {
            lensfs_history::Error::Denied(denial) => Failure::denied(*denial),
            error => Failure::new(error.errno(), error.to_string()),
        }
    }
}

impl From<Denial> for Failure {
    fn from(Denial { guard, glob, alias_of, .. }: Denial) -> Failure {
        let (state, refused) = match guard {
            Guard::Hide => ("hidden", "read or changed"),
            Guard::Protect => ("protected", "made, changed, moved or removed"),
        };
        let alias = alias_of.map(|name| format!("linked with {}, which is ", show_path(&name)));
        let (alias, glob) = (alias.unwrap_or_default(), show_line(glob.as_bytes()));
        let message = format!("{alias}{state} by {guard} '{glob}', so it cannot be {refused}");
        Failure::new(Errno::ACCESS, message)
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

impl Failure {
    pub fn no_symbol(name: &str) -> Failure {
        Failure::new(Errno::NOENT, format!("no symbol `{name}`"))
    }

    pub fn not_a_view() -> Failure {
        Failure::invalid(
            "not a view; write to .@edit, FILE.@edit, FILE.@symbol/NAME, FILE.@lines/A-B or .@undo",
        )
    }

    pub fn request_too_large() -> Failure {
        let limit = REQUEST_BYTES / MIB;
        Failure::new(
            Errno::FBIG,
            format!(
                "the request is over {limit} MiB, which is the limit; split it, or use content_file"
            ),
        )
    }
}
