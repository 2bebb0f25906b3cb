//! What a mount tells the engine of plain changes to real files.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;

use lensfs_tree::Change;

use super::Engine;
use crate::failure::Result;
use crate::timeline::Command;

impl Engine {
    /// Makes a plain change, so that no edit loses it and the timeline can take it back. `handle`
    /// tells one open of a file from another.
    pub fn change(
        &self,
        change: Change<'_>,
        command: impl FnOnce() -> Arc<Command>,
        handle: Option<u64>,
        apply: &mut dyn FnMut() -> rustix::io::Result<()>,
    ) -> rustix::io::Result<()> {
        let (gate, timeline) = (self.state.editor.gate(), &self.state.timeline);
        // Found before the gate is passed, since an edit would wait for that.
        let command = timeline.covers(change).then(command);
        let _passing = match change {
            Change::Node { paths, fd, .. } => gate
                .pass(paths, || rustix::fs::fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino))),
            Change::Create(path) | Change::Remove(path) => gate.pass(&[path], || None),
            Change::Rename { from, to } | Change::Exchange(from, to) => {
                gate.pass(&[from, to], || None)
            }
        };
        match command {
            Some(command) => timeline.record(change, &command, handle, apply),
            None => apply(),
        }
    }

    /// A file that was open for writing has been closed.
    pub fn closed(&self, paths: &[PathBuf], fd: BorrowedFd<'_>) {
        self.state.timeline.closed(paths, fd);
    }

    /// Stores what is still in the spool, for the end of a mount.
    pub fn finish_recording(&self) {
        self.state.timeline.finish();
    }

    pub fn is_recording(&self) -> bool {
        self.state.settings.record.is_some()
    }

    /// The steps since this mount began, and how many files differ by them.
    pub fn totals(&self) -> Result<(usize, usize)> {
        self.state.timeline.totals()
    }
}
