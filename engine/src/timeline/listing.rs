//! Choosing the steps to list, with a loop's as one row.

use std::path::Path;

use super::Timeline;
use super::store::Brief;
use crate::failure::Result;
use crate::source::Globs;

/// A loop's body may have this many commands that write.
const LONGEST_BODY: usize = 3;
/// Two commands in a row are just two.
const FEWEST_ROUNDS: usize = 3;
const LONGEST_PAUSE_NS: i64 = 2_000_000_000;

pub enum Filter<'a> {
    Below(&'a Path, &'a Globs),
    /// Across renames.
    File(&'a Path),
}

/// The ids of one step or of a loop's, newest first.
pub type Row = Vec<u64>;

impl Timeline {
    /// Up to `limit` rows of the steps from `first` on, and how many steps are left out.
    pub fn rows(
        &self,
        filter: &Filter<'_>,
        first: u64,
        limit: usize,
        joins_loops: bool,
    ) -> Result<(Vec<Row>, usize)> {
        self.flush()?;
        self.with_store(|store| {
            let wanted: Option<Vec<u64>> = match filter {
                Filter::Below(dir, globs) if dir.as_os_str().is_empty() && globs.is_empty() => None,
                Filter::Below(dir, globs) => Some(store.steps_on_paths(first, |path| {
                    path.starts_with(dir) && globs.admit(path, false)
                })?),
                Filter::File(file) => {
                    Some(store.steps_on_file(first, file)?.into_iter().map(|(id, _)| id).collect())
                }
            };
            let mut rows = Rows { joins_loops, ..Rows::default() };
            store.each_visible(first, |step| {
                if wanted
                    .as_ref()
                    .is_none_or(|ids| ids.binary_search_by(|id| step.id.cmp(id)).is_ok())
                {
                    rows.push(step);
                }
                Ok(rows.done.len() < limit)
            })?;
            let mut rows = rows.finish();
            rows.truncate(limit);
            let all = wanted
                .map_or_else(|| store.count_visible(first..=u64::MAX), |ids| Ok(ids.len()))?;
            let more = all.saturating_sub(rows.iter().map(Vec::len).sum());
            Ok((rows, more))
        })
    }
}

/// Takes steps newest first.
#[derive(Default)]
struct Rows {
    joins_loops: bool,
    done: Vec<Row>,
    /// A loop that may go on, or else the last few steps, which may turn out to be one.
    open: Vec<Brief>,
    body: Option<usize>,
}

impl Rows {
    fn push(&mut self, step: Brief) {
        let follows = |later: &Brief| later.started_ns - step.ended_ns < LONGEST_PAUSE_NS;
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

    fn finish(mut self) -> Vec<Row> {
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
        for (shape, id) in shapes.bytes().zip(0..) {
            rows.push(Brief {
                id,
                started_ns: 0,
                ended_ns: 0,
                shape: if shape == b'.' { 0 } else { shape.into() },
            });
        }
        let show = |row: Row| row.iter().map(|&id| &shapes[id as usize..][..1]).collect::<String>();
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
