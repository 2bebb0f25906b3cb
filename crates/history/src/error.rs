//! Why something failed or was refused, and the words and the errno for each reason.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::StepId;
use lensfs_text::scan::{show_line, show_path};
use lensfs_tree::Denial;
use rustix::io::Errno;

use crate::record::{Gap, GapCause, Loss};
use crate::undo::{Conflict, Unkept};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub enum Error {
    Os(Errno),
    /// Another error, with the file that it is about.
    At(PathBuf, Box<Error>),
    Denied(Box<Denial>),
    /// The variable that would name a place for the store.
    NoHome(&'static str),
    /// The store lies in a mount that this process is inside.
    StoreOutOfReach,
    LaterFormat(String),
    /// A process of an earlier release has the history open, so it cannot be migrated yet.
    OlderProcess,
    Index(String),
    LockTimedOut(PathBuf),
    Cancelled,
    /// A file is no longer as it was read. A new plan may succeed.
    Raced,
    /// A file is open through the mount, at an offset that new bytes would not fit.
    HasWriter,
    HasWriterInPlace,
    /// The program that has the file mapped or open for writing.
    InUse(String),
    /// A lock of git's, which a running git may hold.
    GitLock,
    /// A transaction failed, and some of it could not be taken back.
    Spared(Box<Error>, Vec<String>),
    RollbackFailed(Box<Error>, Box<Error>),
    NotKept(Loss),
    /// What an undo would displace cannot be kept.
    Irreversible(Loss),
    Conflict(Box<Conflict>),
    Unkept(Box<Unkept>),
    /// An undo would pass over changes that were not recorded. With the step that it would take.
    Unrecorded(Gap, Option<StepId>),
    /// There is no step to undo, and there are such changes.
    OnlyUnrecorded(Gap),
    BadCheckpointName,
    ReservedName,
    BadRequest,
    BackwardRange(StepId, StepId),
    BadBefore,
    NoStep(StepId),
    NoPoint(String),
    NoStart,
    NoPrompt,
    NothingSince(String),
    /// With another caller's latest step, if there is one.
    NoStepLeft(Option<StepId>),
    NoEdit(Option<StepId>),
    GlobFitsNothing,
    /// A part of an undo was chosen that needs another part.
    Inseparable,
}

impl Error {
    pub fn errno(&self) -> Errno {
        use Error::*;
        match self {
            Os(errno) => *errno,
            At(_, cause) => cause.errno(),
            Denied(_) | StoreOutOfReach => Errno::ACCESS,
            LaterFormat(_) => Errno::NOTSUP,
            Index(_) | Spared(..) | RollbackFailed(..) => Errno::IO,
            Cancelled => Errno::INTR,
            OlderProcess | LockTimedOut(_) | HasWriter | HasWriterInPlace | InUse(_) | GitLock => {
                Errno::BUSY
            }
            Raced | NotKept(_) | Conflict(_) | Unkept(_) | Unrecorded(..) | OnlyUnrecorded(_) => {
                Errno::STALE
            }
            Irreversible(_) => Errno::FBIG,
            NoHome(_) | BadCheckpointName | ReservedName | Inseparable | BadRequest
            | BackwardRange(..) => Errno::INVAL,
            BadBefore | NoStep(_) | NoPoint(_) | NoStart | NoPrompt | NothingSince(_)
            | NoStepLeft(_) | NoEdit(_) | GlobFitsNothing => Errno::NOENT,
        }
    }

    /// Without the files that it is about.
    pub fn cause(&self) -> &Error {
        match self {
            Error::At(_, cause) => cause.cause(),
            cause => cause,
        }
    }

    pub fn is_race(&self) -> bool {
        matches!(self.cause(), Error::Raced)
    }

    pub(crate) fn at(self, path: &Path) -> Error {
        Error::At(path.into(), Box::new(self))
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Error::*;
        match self {
            Os(errno) => {
                let text = std::io::Error::from(*errno).to_string();
                out.write_str(text.split(" (os error").next().unwrap_or_default())
            }
            At(path, cause) => write!(out, "{}: {cause}", show_path(path)),
            Denied(denial) => write!(out, "{}: it is guarded", show_path(&denial.path)),
            NoHome(variable) => write!(out, "neither {variable} nor HOME is set"),
            StoreOutOfReach => out.write_str(
                "the store lies in a lensfs mount, which does not show it; run this outside, or set XDG_STATE_HOME",
            ),
            LaterFormat(format) => {
                write!(out, "the history has format {format}, from a later lensfs; use that one")
            }
            OlderProcess => out.write_str(
                "an older lensfs has this workspace's history open; end its mounts, runs and servers, and try again",
            ),
            Index(why) => write!(out, "the timeline's index: {why}"),
            LockTimedOut(source) => write!(
                out,
                "another edit or process has held the lock on {} for {} s",
                show_path(source),
                crate::LOCK_TIME.as_secs()
            ),
            Cancelled => out.write_str("it was cancelled, so nothing was applied"),
            Raced => out.write_str("another program changed it meanwhile; send the request again"),
            HasWriter => out.write_str(
                "another program has it open for writing, and would write over the edit; try again once that has closed it",
            ),
            HasWriterInPlace => out.write_str(
                "it must be written in place, and another program has it open for writing; try again once that has closed it",
            ),
            InUse(program) => write!(
                out,
                "{program} has it mapped or open for writing; end that first, or give ,force"
            ),
            GitLock => out.write_str(
                "a git command may be at work; try again when it has ended, or give ,force",
            ),
            Spared(cause, notes) => write!(out, "{cause}\n{}", notes.join("\n")),
            RollbackFailed(cause, second) => write!(
                out,
                "{cause}; then rolling back failed ({second}). The next lensfs command tries again"
            ),
            NotKept(loss) => write!(out, "it was not kept ({})", loss.reason()),
            Irreversible(loss) => write!(
                out,
                "its present bytes cannot be kept ({}), so this could not be undone; ,force goes on",
                loss.reason()
            ),
            Conflict(conflict) => conflict.fmt(out),
            Unkept(unkept) => unkept.fmt(out),
            Unrecorded(gap, Some(step)) => write!(
                out,
                "after step {step} came {gap}, which cannot be undone; write {step} to undo that step all the same"
            ),
            Unrecorded(gap, None) => {
                write!(out, "since then came {gap}, which cannot be undone; ,force undoes the rest")
            }
            OnlyUnrecorded(gap) => write!(out, "there is no step left to undo, only {gap}"),
            BadCheckpointName => out.write_str(
                "write one name, of up to 100 letters, digits and - _ + or single dots",
            ),
            ReservedName => out.write_str("`start` is when the mount began; choose another name"),
            BadRequest => out.write_str(
                "write `back`, `last`, `since POINT`, or an id or A-B from .@timeline",
            ),
            BackwardRange(first, last) => {
                write!(out, "the range {first}-{last} ends before it starts")
            }
            BadBefore => out.write_str("write before:N with a step's id from .@timeline"),
            NoStep(id) => write!(out, "step {id} is not in .@timeline"),
            NoPoint(name) => write!(
                out,
                "no point `{}` in the timeline; give a name from .@checkpoint, start or before:N, since a git revision marks no step",
                show_line(name.as_bytes())
            ),
            NoStart => out.write_str("the timeline does not reach back to the start of a mount"),
            NoPrompt => out.write_str(
                "no prompt has been marked; `lensfs run` marks those of the agents that it sets up, and `start` is always a point",
            ),
            NothingSince(point) => {
                write!(out, "nothing has changed since {}", show_line(point.as_bytes()))
            }
            NoStepLeft(Some(id)) => write!(
                out,
                "this caller has no step left to undo. Step {id} is another's; write its id to undo it"
            ),
            NoStepLeft(None) => out.write_str("there is no step left to undo"),
            NoEdit(Some(id)) => write!(
                out,
                "this caller has made no edit. The latest is edit {id}, by another; write its id to undo it"
            ),
            NoEdit(None) => out.write_str("there is no edit to undo"),
            Inseparable => out.write_str(
                "the chosen changes cannot be undone without all of its own; choose those too",
            ),
            GlobFitsNothing => out.write_str(
                "the glob fits nothing that can be restored; .@timeline,json lists each step's files",
            ),
        }
    }
}

impl Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Only the program, since its arguments may be the text of a hidden file.
        let program = self.command.as_ref().and_then(|line| line.split(' ').next());
        let by = program.map_or(String::new(), |program| format!(" by {program}"));
        let cause = match self.cause {
            GapCause::NotRecording => "recording was off",
            GapCause::Unwritable => "the store's disk was full or failed",
            GapCause::Damaged => "the log is damaged there",
            GapCause::Evicted => return out.write_str("steps that the full timeline has dropped"),
            GapCause::Dropped => "they were to rebuildable files",
        };
        write!(out, "changes{by} that were not recorded ({cause})")
    }
}

impl std::error::Error for Error {}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Error {
        Error::Os(errno)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Os(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Error {
        Error::Denied(Box::new(denial))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => Error::Os(Errno::NOSPC),
            Some(rusqlite::ErrorCode::DatabaseBusy) => Error::Os(Errno::BUSY),
            _ => Error::Index(error.to_string()),
        }
    }
}

impl From<minicbor::decode::Error> for Error {
    fn from(error: minicbor::decode::Error) -> Error {
        Error::Index(error.to_string())
    }
}

pub(crate) trait At<T> {
    /// Names the file that a failure is about.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().at(path))
    }
}
