//! What the log holds. These types are format version 2, as `docs/formats.md` describes it.
//!
//! A new field takes the next number and is an `Option`. Old records then read as `None`, and old
//! readers pass over it. No number is ever used again.

use std::path::Path;

use lensfs_text::scan::{mask, secrets, show_line};
use minicbor::{Decode, Encode};

use crate::StepId;
use crate::file::{FileStat, Hash, StoredPath, Xattrs};

/// A record's place in the log. It rises by one with each record, across all processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Position(#[n(0)] pub u64);

/// A process id and its start time, which together are never used again.
pub type ProcessId = (u32, u64);

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Record {
    #[n(0)]
    pub step: StepId,
    #[n(1)]
    pub event: Event,
    #[n(2)]
    pub rebuildable: Option<Rebuildable>,
}

/// A change is written before it is made, and its `file` is as it was then.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Event {
    /// The first record of each segment.
    #[n(0)]
    Segment(#[n(0)] Segment),
    /// A step begins, or gets a better label.
    #[n(1)]
    Step(#[n(0)] Box<Step>),
    #[n(2)]
    Mark(#[n(0)] Mark),
    #[n(3)]
    Gap(#[n(0)] Gap),
    /// So many records before this one are of a call that failed.
    #[n(4)]
    Failed(#[n(0)] u32),
    #[n(5)]
    Create {
        #[n(0)]
        path: StoredPath,
        /// Only its type counts.
        #[n(1)]
        mode: u32,
    },
    #[n(6)]
    Link {
        #[n(0)]
        path: StoredPath,
        #[n(1)]
        file: FileStat,
    },
    #[n(7)]
    Remove {
        #[n(0)]
        path: StoredPath,
        #[n(1)]
        file: FileStat,
        #[n(2)]
        xattrs: Xattrs,
        #[n(3)]
        content: Content,
    },
    /// Nothing is at `to`. A rename over a file is a removal and a move.
    #[n(8)]
    Move {
        #[n(0)]
        from: StoredPath,
        #[n(1)]
        to: StoredPath,
        #[n(2)]
        file: FileStat,
    },
    #[n(9)]
    Exchange(#[n(0)] [(StoredPath, FileStat); 2]),
    /// It also stands for the same step's further writes that destroy nothing more.
    #[n(10)]
    Write {
        /// `None` if the file has no name that the mount knows.
        #[n(0)]
        path: Option<StoredPath>,
        #[n(1)]
        file: FileStat,
        /// Where the destroyed bytes were. An append has none.
        #[n(2)]
        offset: u64,
        #[n(3)]
        length: u64,
        #[n(4)]
        content: Content,
    },
    #[n(11)]
    SetAttributes {
        #[n(0)]
        path: Option<StoredPath>,
        #[n(1)]
        file: FileStat,
        #[n(2)]
        xattrs: Xattrs,
        #[n(3)]
        sets_time: bool,
    },
    /// The file as a change left it. If it is next seen otherwise, something outside has changed it.
    #[n(12)]
    Observe {
        #[n(0)]
        path: Option<StoredPath>,
        #[n(1)]
        file: FileStat,
        #[n(2)]
        content: Content,
    },
    /// The hash of a held file, which is taken some time after its removal.
    #[n(13)]
    Hash(#[n(0)] FileStat, #[n(1)] Hash),
    /// The records before this one, in the same frame, are a whole history of version 1.
    #[n(14)]
    Migrated,
    /// The file at this path has been rewritten into a new inode, and is still the same file.
    #[n(15)]
    Renumber(#[n(0)] StoredPath),
}

#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(crate) struct Segment {
    /// Where the segment before it starts.
    #[n(0)]
    pub previous: Option<Position>,
    #[n(1)]
    pub last_step: StepId,
    /// Those of the latest mount.
    #[n(2)]
    pub limits: Option<Limits>,
    /// The records of rebuildable files have been dropped from it.
    #[n(3)]
    pub is_thinned: bool,
    /// So have the commands that destroyed nothing of value.
    #[n(4)]
    pub is_sifted: Option<bool>,
}

/// Where some bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Content {
    /// No point can need them: there are none, or an earlier record of this step has what counts.
    #[n(0)]
    Unneeded,
    #[n(1)]
    Copied(#[n(0)] Copy),
    /// The file itself lives on in the store, by a hard link.
    #[n(2)]
    Held,
    #[n(3)]
    Lost(#[n(0)] Loss),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Copy {
    #[n(0)]
    pub pack: u64,
    #[n(1)]
    pub offset: u64,
    #[n(2)]
    pub length: u64,
    #[n(3)]
    pub hash: Hash,
}

/// Why bytes cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Loss {
    #[n(0)]
    TooLarge,
    #[n(1)]
    DiskFull,
    #[n(2)]
    StoreFull,
    #[n(3)]
    Unreadable,
    #[n(4)]
    Outside,
    #[n(5)]
    Rebuildable,
    #[n(6)]
    Damaged,
}

/// That a change is to a file that can be made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Rebuildable {
    /// Else it is a dependency.
    #[n(0)]
    pub is_cache: bool,
    /// How many names of its path lead to the outermost such directory.
    #[n(1)]
    pub depth: u32,
}

/// One edit, one undo, or all that one command did. It is a label on records.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Step {
    #[n(0)]
    pub id: StepId,
    #[n(1)]
    pub started_ns: i64,
    #[n(2)]
    pub caller: String,
    /// `None` for an edit or an undo.
    #[n(3)]
    pub command: Option<String>,
    #[n(4)]
    pub process: Option<ProcessId>,
    /// The process that started the command.
    #[n(5)]
    pub parent: Option<ProcessId>,
    #[n(6)]
    pub is_sandbox: bool,
    /// The first and the last step that it takes back, in whole or in part.
    #[n(7)]
    pub undoes: Option<(StepId, StepId)>,
    /// The ranges of steps that it takes back in whole.
    #[n(8)]
    pub takes_back: Vec<(StepId, StepId)>,
    /// It is what recovery could not take back of a transaction.
    #[n(9)]
    pub is_interrupted: bool,
    /// Files that an edit was on and left as they were.
    #[n(10)]
    pub unchanged: Vec<StoredPath>,
    /// The number of its transaction, by which recovery knows that this has landed.
    #[n(11)]
    pub transaction: Option<u64>,
    /// It is an undo that may also have dropped later changes.
    #[n(12)]
    pub is_forced: Option<bool>,
}

/// A point in the log that has a name.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Mark {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub time_ns: i64,
    #[n(2)]
    pub caller: Option<String>,
    /// At the start of a mount that records.
    #[n(3)]
    pub limits: Option<Limits>,
    /// For a prompt or the start of a run. Such a mark is no checkpoint.
    #[n(4)]
    pub note: Option<Note>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Note {
    /// A prompt's first words, or a run's command.
    #[n(0)]
    pub text: String,
    /// A run's.
    #[n(1)]
    pub process: Option<ProcessId>,
}

/// Changes were made here that the log does not hold.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Gap {
    #[n(0)]
    pub cause: GapCause,
    #[n(1)]
    pub caller: Option<String>,
    #[n(2)]
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum GapCause {
    #[n(0)]
    NotRecording,
    #[n(1)]
    Unwritable,
    #[n(2)]
    Damaged,
    /// They were to rebuildable files, whose records have made room.
    #[n(3)]
    Dropped,
    /// Whole steps have made room.
    #[n(4)]
    Evicted,
}

/// How much a history keeps.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Limits {
    #[n(0)]
    pub bytes: u64,
    /// The user has given `bytes`, so not even a file that has just been removed stays past it.
    #[n(1)]
    pub is_hard: bool,
    #[n(2)]
    pub days: u64,
    /// For what must be copied of one file.
    #[n(3)]
    pub file_bytes: u64,
    /// The share of its disk that it leaves free, in percent.
    #[n(4)]
    pub free_percent: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { bytes: 2 << 30, is_hard: false, days: 30, file_bytes: 100 << 20, free_percent: 5 }
    }
}

impl Record {
    pub fn new(step: StepId, event: Event) -> Record {
        Record { step, event, rebuildable: None }
    }
}

impl Event {
    pub fn gap(cause: GapCause) -> Event {
        Event::Gap(Gap { cause, caller: None, command: None })
    }
}

impl Rebuildable {
    /// The outermost such directory on the way to `path`.
    pub fn top(self, path: &Path) -> std::path::PathBuf {
        path.iter().take(self.depth as usize).collect()
    }
}

impl Loss {
    pub fn reason(self) -> &'static str {
        match self {
            Loss::TooLarge => "over the limit for one file",
            Loss::DiskFull => "the disk was nearly full",
            Loss::StoreFull => "past the timeline's limit",
            Loss::Unreadable => "it could not be copied",
            Loss::Outside => "changed outside the mount",
            Loss::Rebuildable => "it can be made again",
            Loss::Damaged => "the kept copy is damaged",
        }
    }
}

impl Step {
    /// When it began, since 1970.
    pub fn seconds(&self) -> u64 {
        self.started_ns as u64 / 1_000_000_000
    }

    /// Its command, cut to about so many bytes, or what kind of edit it is.
    pub fn summary(&self, longest: usize) -> String {
        match (&self.command, self.undoes) {
            // Masked before it is cut, since a secret that is cut short is no longer recognised.
            (Some(line), _) if line.len() > longest => {
                let masked = mask(line.as_bytes(), &secrets(line.as_bytes()));
                let line = String::from_utf8_lossy(&masked);
                format!("{}…", &line[..line.floor_char_boundary(longest)])
            }
            (Some(line), _) => line.clone(),
            (None, Some(steps)) => undo_label(steps),
            (None, None) => "edit".into(),
        }
    }

    pub(crate) fn withhold_arguments(&mut self) {
        if let Some((program, _)) = self.command.as_ref().and_then(|line| line.split_once(' ')) {
            self.command = Some(format!("{program} …"));
        }
    }

    /// For a message.
    pub fn label(&self) -> String {
        format!("step {} ({}: {})", self.id, show_line(self.caller.as_bytes()), self.summary(60))
    }
}

pub fn undo_label((first, last): (StepId, StepId)) -> String {
    if first == last { format!("undo of {first}") } else { format!("undo of {first}-{last}") }
}
