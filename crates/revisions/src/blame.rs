//! Which commit last changed each line.

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use rustix::io::Errno;

use super::{Id, Revision};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;

impl Revision {
    /// The commit of each of `lines`, which count from 0 and must exist.
    pub fn blame(
        &self,
        path: &Path,
        lines: Range<usize>,
        budget: &Budget<'_>,
    ) -> Result<Vec<Option<Id>>> {
        let (id, path) = self.id().zip(self.repo.git_path(path)).ok_or(Errno::NOENT)?;
        // The list of commits to pass over is a file of the work tree, which git cannot see.
        let options = [
            "blame",
            "--incremental",
            "--no-textconv",
            "--no-progress",
            "--no-ignore-revs-file",
            "--ignore-revs-file=/dev/stdin",
        ];
        let range = format!("-L{},{}", lines.start + 1, lines.end);
        let words = options.into_iter().map(OsString::from);
        let words = words.chain([range.into(), id.to_string().into(), "--".into(), path.into()]);
        let process =
            self.repo.launcher.start(words, Some(&self.repo.settings().ignored_revisions))?;
        let (mut output, mut ids) = (process.output(budget), vec![None; lines.len()]);
        while let Some(line) = output.line()? {
            if let Some((id, first, count)) = run_in(&line) {
                let skipped = first.saturating_sub(lines.start + 1);
                ids.iter_mut().skip(skipped).take(count).for_each(|line| *line = Some(id));
            }
        }
        process.finish(budget).map(|()| ids)
    }
}

/// A run starts with its commit, its line there, its line now, and its length.
fn run_in(line: &[u8]) -> Option<(Id, usize, usize)> {
    let mut words = line.split_str(" ");
    let id = Id::parse(words.next()?)?;
    let mut numbers = words.skip(1).map_while(|word| word.to_str().ok()?.parse().ok());
    Some((id, numbers.next()?, numbers.next()?))
}
