//! What the recorder remembers of the files that are being written, so that it keeps each old byte
//! once and logs few of their writes.

use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::StepId;
use crate::file::{FileId, FileStat};
use crate::ranges::Ranges;
use crate::record::Rebuildable;

const BLOCK: u64 = 4096;
/// A file this small is copied whole at its first overwrite.
const WHOLE_BYTES: u64 = 64 << 10;
const MOST_FILES: usize = 1 << 18;

/// One step's work on one file, since the last place where a point may lie.
pub struct Work {
    step: StepId,
    pub is_new: bool,
    /// The log's last word on the file stands for further writes.
    pub is_logged: bool,
    /// The old bytes that have not been kept yet.
    unkept: Ranges,
    pub copied: u64,
    /// As the log last showed it.
    observed: Option<FileStat>,
}

/// A file whose new bytes the log has yet to describe.
#[derive(Clone)]
pub struct WrittenFile {
    pub step: StepId,
    pub rebuildable: Option<Rebuildable>,
}

#[derive(Default)]
pub struct RecentFiles {
    epoch: u64,
    work: FxHashMap<FileId, Work>,
    pub open: FxHashMap<FileId, WrittenFile>,
    /// Closed files of which a spare copy is still to be made, with their steps.
    pub uncopied: FxHashMap<FileId, (PathBuf, FileStat, StepId)>,
    /// Held files that have no hash yet.
    pub unhashed: Vec<FileId>,
}

impl Work {
    /// The ranges to keep before bytes in this one change. They count as kept from now on.
    pub fn take_unkept(&mut self, Range { start, end }: Range<u64>, size: u64) -> Vec<Range<u64>> {
        match size {
            _ if start >= size || start >= end => Vec::new(),
            ..=WHOLE_BYTES => self.unkept.take(0..size),
            _ => self.unkept.take(start / BLOCK * BLOCK..end.min(size).next_multiple_of(BLOCK)),
        }
    }

    pub fn has_kept_all(&self) -> bool {
        self.unkept.is_empty()
    }
}

impl RecentFiles {
    pub fn enter_epoch(&mut self, epoch: u64) {
        if self.epoch != epoch || self.work.len() > MOST_FILES {
            (self.epoch, self.work) = (epoch, FxHashMap::default());
        }
    }

    /// Starts afresh if another step, or a program outside, has changed the file.
    pub fn work_on(&mut self, stat: &FileStat, step: StepId) -> &mut Work {
        let fresh = || Work {
            step,
            is_new: false,
            is_logged: false,
            unkept: Ranges::of(0..stat.size),
            copied: 0,
            observed: None,
        };
        let work = self.work.entry(stat.id).or_insert_with(fresh);
        let is_as_left = work.is_logged || work.observed.is_none_or(|last| last.has_bytes_of(stat));
        if work.step != step || !is_as_left {
            *work = fresh();
        }
        work
    }

    pub fn note_created(&mut self, stat: &FileStat, step: StepId) {
        self.work.remove(&stat.id);
        let work = self.work_on(stat, step);
        (work.is_new, work.is_logged, work.unkept) = (true, true, Ranges::default());
    }

    /// The log now shows the file as it is, so its next write needs a record.
    pub fn note_observed(&mut self, stat: &FileStat) {
        if let Some(work) = self.work.get_mut(&stat.id) {
            (work.is_logged, work.observed) = (false, Some(*stat));
        }
    }

    pub fn note_removed(&mut self, stat: &FileStat) {
        if stat.links > 1 {
            return self.note_observed(stat);
        }
        self.work.remove(&stat.id);
        self.open.remove(&stat.id);
        self.uncopied.remove(&stat.id);
    }

    /// For a change that has failed, whose records no longer count.
    pub fn forget(&mut self) {
        self.work = FxHashMap::default();
    }
}
