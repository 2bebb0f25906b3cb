//! The journal: all that is needed to finish or take back a transaction after a crash.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use minicbor::{Decode, Encode};

use crate::StepId;
use crate::error::{At, Result};
use crate::file::{Attributes, FileStat, Hash, StoredPath};
use crate::record::{Copy, Position, Record, Step};
use crate::store::{JOURNAL_NAME, Store, frames};

#[derive(Clone, Encode, Decode)]
pub struct Intent {
    /// Its `transaction` is part of the name of each slot.
    #[n(0)]
    pub step: Step,
    /// The log ended here when it began.
    #[n(1)]
    pub position: Position,
    /// Those that hold its slots.
    #[n(2)]
    pub dirs: Vec<StoredPath>,
}

/// A file that goes into a slot.
#[derive(Clone, Copy, Encode, Decode)]
pub struct Outgoing {
    #[n(0)]
    pub file: FileStat,
    #[n(1)]
    pub hash: Option<Hash>,
    /// The rank under which the store is to hold it.
    #[n(2)]
    pub hold: Option<u8>,
}

/// A range of a file that is written in place. Either side is absent past the file's end.
#[derive(Clone, Encode, Decode)]
pub struct Block {
    #[n(0)]
    pub offset: u64,
    #[n(1)]
    pub old: Option<Copy>,
    #[n(2)]
    pub new: Option<Copy>,
}

#[derive(Clone, Encode, Decode)]
pub enum Move {
    /// The file at the path and the new one in the slot change places.
    #[n(0)]
    Swap {
        #[n(0)]
        slot: StoredPath,
        #[n(1)]
        old: Outgoing,
        #[n(2)]
        new: FileStat,
    },
    #[n(1)]
    Leave {
        #[n(0)]
        slot: StoredPath,
        #[n(1)]
        old: Outgoing,
        /// Else it arrives elsewhere.
        #[n(2)]
        is_removed: bool,
    },
    #[n(2)]
    Arrive {
        #[n(0)]
        slot: StoredPath,
        #[n(1)]
        file: FileStat,
        /// The transaction has made this name, and it has not come from another.
        #[n(2)]
        is_staged: bool,
    },
    #[n(3)]
    Patch {
        #[n(0)]
        old: Outgoing,
        #[n(1)]
        size: u64,
        #[n(2)]
        blocks: Vec<Block>,
        /// The gate holds back those who have it open for writing.
        #[n(3)]
        is_gated: bool,
    },
    #[n(4)]
    SetAttributes {
        #[n(0)]
        old: Attributes,
        #[n(1)]
        new: Attributes,
        /// It comes after the arrivals.
        #[n(2)]
        is_late: bool,
    },
}

#[derive(Clone, Encode, Decode)]
pub struct PlannedMove {
    #[n(0)]
    pub path: StoredPath,
    #[n(1)]
    pub what: Move,
    /// What the log is to say of it.
    #[n(2)]
    pub records: Vec<Record>,
}

#[derive(Encode, Decode)]
enum JournalFrame {
    #[n(0)]
    Intent(#[n(0)] Box<Intent>),
    #[n(1)]
    Moves(#[n(0)] Vec<PlannedMove>),
    /// Whether files may have arrived at their new paths, which others may have left.
    #[n(2)]
    Placing(#[n(0)] bool),
    #[n(3)]
    Landed(#[n(0)] StepId),
}

pub struct Journal {
    file: File,
    pub intent: Intent,
    pub moves: Vec<PlannedMove>,
    pub is_placing: bool,
    /// The id of its step, if the journal has come to say so.
    pub landed: Option<StepId>,
}

impl Move {
    pub fn is_placing(&self) -> bool {
        matches!(self, Move::Arrive { .. } | Move::SetAttributes { is_late: true, .. })
    }

    pub fn slot(&self) -> Option<&Path> {
        match self {
            Move::Swap { slot, .. } | Move::Leave { slot, .. } | Move::Arrive { slot, .. } => {
                Some(slot)
            }
            Move::Patch { .. } | Move::SetAttributes { .. } => None,
        }
    }
}

impl Journal {
    pub(crate) fn begin(store: &Store, intent: Intent) -> Result<Journal> {
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        let shown = store.shown().join(JOURNAL_NAME);
        let file = options.open(store.path(JOURNAL_NAME)).at(&shown)?;
        let mut journal = Journal {
            file,
            intent: intent.clone(),
            moves: Vec::new(),
            is_placing: false,
            landed: None,
        };
        let written = journal.append(&JournalFrame::Intent(intent.into())).at(&shown);
        written.inspect_err(|_| drop(Journal::remove(store))).map(|()| journal)
    }

    /// `None` if there is none, or none that says anything.
    pub(crate) fn read(store: &Store) -> Result<Option<Journal>> {
        let bytes = match std::fs::read(store.path(JOURNAL_NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let mut all = frames::read(&bytes).filter_map(|frame| frame?.decode::<JournalFrame>());
        // Nothing is touched until the intent is whole.
        let Some(JournalFrame::Intent(intent)) = all.next() else {
            return Journal::remove(store).map(|()| None);
        };
        let file = File::options().append(true).open(store.path(JOURNAL_NAME))?;
        let mut journal =
            Journal { file, intent: *intent, moves: Vec::new(), is_placing: false, landed: None };
        for frame in all {
            match frame {
                JournalFrame::Intent(_) => {}
                JournalFrame::Moves(moves) => journal.moves = moves,
                JournalFrame::Placing(is_placing) => journal.is_placing = is_placing,
                JournalFrame::Landed(id) => journal.landed = Some(id),
            }
        }
        Ok(Some(journal))
    }

    pub(crate) fn remove(store: &Store) -> Result<()> {
        match std::fs::remove_file(store.path(JOURNAL_NAME)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn set_moves(&mut self, moves: Vec<PlannedMove>) -> Result<()> {
        let frame = JournalFrame::Moves(moves);
        self.append(&frame)?;
        if let JournalFrame::Moves(moves) = frame {
            self.moves = moves;
        }
        // A rollback on a full disk must still be able to add its frame.
        let (flags, end) = (rustix::fs::FallocateFlags::KEEP_SIZE, self.file.metadata()?.len());
        if !self.is_one_move() {
            let _ = rustix::fs::fallocate(&self.file, flags, end, 256);
        }
        Ok(())
    }

    pub fn set_placing(&mut self, is_placing: bool) -> Result<()> {
        self.append(&JournalFrame::Placing(is_placing))?;
        self.is_placing = is_placing;
        self.sync()
    }

    pub fn set_landed(&mut self, id: StepId) -> Result<()> {
        self.landed = Some(id);
        self.append(&JournalFrame::Landed(id))
    }

    pub fn sync(&self) -> Result<()> {
        Ok(if self.is_one_move() { Ok(()) } else { self.file.sync_data() }?)
    }

    /// One swap of a synced file is all or nothing by itself, so nothing else need be synced.
    pub fn is_one_move(&self) -> bool {
        matches!(
            &self.moves[..],
            [] | [PlannedMove { what: Move::Swap { .. } | Move::SetAttributes { .. }, .. }]
        )
    }

    fn append(&mut self, frame: &JournalFrame) -> Result<()> {
        let mut bytes = Vec::new();
        frames::append(&mut bytes, 0, 0, frame);
        Ok(self.file.write_all(&bytes)?)
    }
}
