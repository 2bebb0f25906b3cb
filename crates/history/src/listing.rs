//! Choosing the steps to list, with a loop's as one row.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use crate::History;
use crate::StepId;
use crate::error::Result;
use crate::index::IndexedStep;
use crate::record::Position;
use crate::summary::{FileRow, FileStatus};

/// A loop's body may have this many commands that write.
const LONGEST_BODY: usize = 3;
/// Two commands in a row are just two.
const FEWEST_ROUNDS: usize = 3;
const LONGEST_PAUSE_NS: i64 = 2_000_000_000;

/// Which steps to list. The default lists all.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub since: Position,
    pub caller: Option<&'a str>,
    /// Edits and undos, and no commands.
    pub edits_only: bool,
    pub paths: PathFilter<'a>,
}

#[derive(Clone, Copy, Default)]
pub enum PathFilter<'a> {
    #[default]
    Any,
    Fitting(&'a dyn Fn(&Path) -> bool),
    /// Across renames.
    File(&'a Path),
}

/// The ids of one step or of a loop's, newest first.
pub type TimelineRow = Vec<StepId>;

struct ListedStep {
    id: StepId,
    started_ns: i64,
    ended_ns: i64,
    /// Equal for commands of one program under one shell, and 0 for an edit.
    shape: u64,
}

impl History {
    /// Up to `limit` rows, and how many steps are left out.
    pub fn rows(
        &self,
        filter: &Filter<'_>,
        limit: usize,
        joins_loops: bool,
    ) -> Result<(Vec<TimelineRow>, usize)> {
        let (mut rows, mut seen) = (Rows { joins_loops, ..Rows::default() }, 0);
        let is_plain = matches!(filter.paths, PathFilter::Any);
        self.each_listed(filter, |IndexedStep { step, ended_ns, .. }, _| {
            let program = step.command.as_ref().map(|line| line.split(' ').next());
            let shape = program.map_or(0, |it| {
                rustc_hash::FxBuildHasher.hash_one((it, step.parent, &step.caller)) | 1
            });
            seen += 1;
            if rows.done.len() < limit {
                rows.push(ListedStep {
                    id: step.id,
                    started_ns: step.started_ns,
                    ended_ns: *ended_ns,
                    shape,
                });
            }
            !is_plain || rows.done.len() < limit
        })?;
        let mut rows = rows.finish();
        rows.truncate(limit);
        let all = if is_plain { self.with_index(|index| index.count(filter))? } else { seen };
        let more = all.saturating_sub(rows.iter().map(Vec::len).sum());
        Ok((rows, more))
    }

    /// The caller's latest edit or undo, on `file` if one is given, and true. For a caller with no
    /// edits, anyone's, and false.
    pub fn latest_edit(&self, caller: &str, file: Option<&Path>) -> Result<Option<(StepId, bool)>> {
        let is_on = |path: &Path| Some(path) == file;
        let paths = file.map_or(PathFilter::Any, |_| PathFilter::Fitting(&is_on));
        let latest = |caller, paths| {
            let mut found = None;
            self.each_listed(
                &Filter { caller, edits_only: true, paths, ..Filter::default() },
                |entry, _| {
                    found = Some(entry.step.id);
                    false
                },
            )
            .map(|()| found)
        };
        match latest(Some(caller), paths)? {
            Some(id) => Ok(Some((id, true))),
            None if file.is_some() && latest(Some(caller), PathFilter::Any)?.is_some() => Ok(None),
            None => Ok(latest(None, paths)?.map(|id| (id, false))),
        }
    }

    /// Newest first, while `visit` says so. For [`PathFilter::File`], it is told the file's path after the step.
    pub(crate) fn each_listed(
        &self,
        filter: &Filter<'_>,
        mut visit: impl FnMut(&IndexedStep, &Path) -> bool,
    ) -> Result<()> {
        // An edit is always listed, so its summary matters only for its paths.
        if !(filter.edits_only && matches!(filter.paths, PathFilter::Any)) {
            self.summarize()?;
        }
        let mut file =
            if let PathFilter::File(file) = filter.paths { file.into() } else { PathBuf::new() };
        self.with_index(|index| {
            index.each_listed(
                &Filter {
                    caller: filter.caller.filter(|_| file.as_os_str().is_empty()),
                    ..*filter
                },
                |entry| {
                    let rows = || index.summary(entry.step.id).map(|summary| summary.rows);
                    let after = file.clone();
                    let fits = match filter.paths {
                        PathFilter::Any => true,
                        PathFilter::Fitting(fits) => {
                            entry.step.unchanged.iter().any(|path| fits(path))
                                || rows()?.iter().flat_map(FileRow::paths).any(fits)
                        }
                        PathFilter::File(_) => follow(&mut file, &rows()?),
                    };
                    Ok(!fits
                        || filter.caller.is_some_and(|it| it != entry.step.caller)
                        || visit(&entry, &after))
                },
            )
        })
    }
}

/// Whether a step's rows touch the file, whose path becomes what it was before the step.
fn follow(file: &mut PathBuf, rows: &[FileRow]) -> bool {
    let moves =
        rows.iter().filter(|row| row.status == FileStatus::Moved && file.starts_with(&*row.path));
    if let Some(FileRow { path, from: Some(from), .. }) = moves.max_by_key(|row| &row.path) {
        *file = from.iter().chain(file.iter().skip(path.iter().count())).collect();
        return true;
    }
    rows.iter().any(|row| {
        row.paths().any(|path| path == file) || (row.folds > 0 && file.starts_with(&*row.path))
    })
}

/// Takes steps newest first.
#[derive(Default)]
struct Rows {
    joins_loops: bool,
    done: Vec<TimelineRow>,
    /// A loop that may go on, or else the last few steps, which may turn out to be one.
    open: Vec<ListedStep>,
    body: Option<usize>,
}

impl Rows {
    fn push(&mut self, step: ListedStep) {
        let follows = |later: &ListedStep| later.started_ns - step.ended_ns < LONGEST_PAUSE_NS;
        let repeats = |body: usize| self.open[self.open.len() - body].shape == step.shape;
        let is_command = self.joins_loops && step.shape != 0;
        if !(is_command && self.open.last().is_some_and(follows) && self.body.is_none_or(repeats)) {
            self.close();
        }
        self.open.push(step);
        if !is_command {
            self.close();
        } else if self.body.is_none() {
            self.body = (1..=LONGEST_BODY).find(|body| self.ends_in_loop(*body));
            let kept = self.body.unwrap_or(LONGEST_BODY) * FEWEST_ROUNDS;
            let singles = self.open.drain(..self.open.len().saturating_sub(kept));
            self.done.extend(singles.map(|step| vec![step.id]));
        }
    }

    fn ends_in_loop(&self, body: usize) -> bool {
        let Some(start) = self.open.len().checked_sub(body * FEWEST_ROUNDS) else { return false };
        self.open[start..]
            .iter()
            .zip(&self.open[start + body..])
            .all(|(one, other)| one.shape == other.shape)
    }

    fn close(&mut self) {
        let ids = self.open.drain(..).map(|step| step.id);
        match self.body.take() {
            Some(_) => self.done.push(ids.collect()),
            None => self.done.extend(ids.map(|id| vec![id])),
        }
    }

    fn finish(mut self) -> Vec<TimelineRow> {
        self.close();
        self.done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a command's shape, and a dot an edit.
    fn check(shapes: &str, expected: &str) {
        let mut rows = Rows { joins_loops: true, ..Rows::default() };
        for (shape, id) in shapes.bytes().zip((0..).map(StepId)) {
            rows.push(ListedStep {
                id,
                started_ns: 0,
                ended_ns: 0,
                shape: if shape == b'.' { 0 } else { shape.into() },
            });
        }
        let show = |row: TimelineRow| {
            row.iter().map(|&id| &shapes[id.0 as usize..][..1]).collect::<String>()
        };
        assert_eq!(rows.finish().into_iter().map(show).collect::<Vec<_>>().join(" "), expected);
    }

    #[test]
    fn three_rounds_make_a_loop() {
        check("aab", "a a b");
        check("xaaaay", "x aaaa y");
        check("xabababa...", "x abababa . . .");
        check("aa.aa", "a a . a a");
        check("abcabcabcaaa", "abcabcabca a a");
    }
}
