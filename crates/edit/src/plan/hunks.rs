//! Finding where hunks go, by their lines.

use std::ops::Range;

use super::line_table::{Fits, LineTable};
use super::occurrences::places;
use super::splice::Splice;
use super::{PlannedFile, anchors, endings, nearest};
use crate::operation::{Hint, Hunk, LineSign};
use lensfs_text::lines::{BOM, bom_length};
use lensfs_workspace::failure::{Failure, Result, fail};

/// The lines of context that `diff` gives on each side, unless the file ends first.
const FULL_CONTEXT: usize = 3;

struct HunkTarget<'a> {
    subject: PlannedFile<'a>,
    table: LineTable<'a>,
    /// Where the hunk before ended, and how far it was from its hint.
    reached: usize,
    drift: isize,
}

pub fn splices(subject: PlannedFile<'_>, hunks: &[Hunk]) -> Result<Vec<Splice>> {
    if !hunks.is_empty() {
        subject.document.require_plain()?;
    }
    let mut target = HunkTarget { subject, table: subject.lines(), reached: 0, drift: 0 };
    let mut splices = Vec::new();
    for (index, hunk) in hunks.iter().enumerate() {
        let numbered = |failure: Failure| {
            if hunks.len() > 1 { failure.within(format!("hunk {}", index + 1)) } else { failure }
        };
        let (hunk, first) = target.locate(hunk).map_err(numbered)?;
        splices.extend(target.changes(hunk, first));
    }
    Ok(splices)
}

/// Whether the lines that the hunk replaces are anywhere in the file.
pub fn is_present(subject: PlannedFile<'_>, hunk: &Hunk) -> bool {
    subject.lines().fits(&side(hunk, LineSign::Added)).from(0).next().is_some()
        || hunk.other_reading.as_ref().is_some_and(|other| is_present(subject, other))
}

/// All lines but those with the `other` sign, with no byte-order mark.
pub fn side(hunk: &Hunk, other: LineSign) -> Vec<&[u8]> {
    let mut lines: Vec<&[u8]> = hunk.without(other).collect();
    if let Some(first) = lines.first_mut() {
        *first = &first[bom_length(first)..];
    }
    lines
}

fn leading(hunk: &Hunk, sign: LineSign) -> usize {
    hunk.lines.iter().take_while(|(own, _)| *own == sign).count()
}

/// Whether git would apply it only at the end of the file: it has context, but none after.
fn suggests_end(hunk: &Hunk) -> bool {
    hunk.is_unified
        && hunk.lines.iter().any(|(sign, _)| *sign == LineSign::Same)
        && hunk.lines.last().is_some_and(|(sign, _)| *sign != LineSign::Same)
}

fn applied_already<T>() -> Result<T> {
    fail!(
        NOENT,
        "its new lines are in the file where it would put them; it seems to be applied already"
    )
}

impl HunkTarget<'_> {
    /// The reading of the hunk that fits, and the index of its first line.
    fn locate<'h>(&mut self, hunk: &'h Hunk) -> Result<(&'h Hunk, usize)> {
        let place = |hunk: &'h Hunk| self.place(hunk).map(|first| Some((hunk, first?)));
        let other = || hunk.other_reading.as_deref().map_or(Ok(None), place);
        let found: Result<_> = match place(hunk)? {
            Some(found) if hunk.hint == Hint::None => match other()? {
                Some((_, first)) => Err(self.ambiguous(vec![found.1, first])),
                None => Ok(found),
            },
            Some(found) => Ok(found),
            None => other()?.ok_or_else(|| self.absent(hunk)),
        };
        let (hunk, first) = found?;
        self.reached = first + hunk.without(LineSign::Added).count();
        if let Hint::Near(hint) = hunk.hint {
            self.drift = (first as isize).saturating_sub_unsigned(hint);
        }
        Ok((hunk, first))
    }

    fn place(&self, hunk: &Hunk) -> Result<Option<usize>> {
        let (old, anchors) = (
            side(hunk, LineSign::Added),
            anchors::find(self.subject, &hunk.anchors, self.reached)?,
        );
        if old.is_empty() {
            return self.insertion_point(hunk, &anchors).map(Some);
        }
        let first = match hunk.hint {
            _ if hunk.at_end => {
                self.at_end(&old).filter(|first| anchors.first().is_none_or(|line| line <= first))
            }
            _ if !anchors.is_empty() => self.below(hunk, &anchors, &self.table.fits(&old))?,
            Hint::Near(hint) => self.nearest(hunk, &old, hint)?,
            Hint::InOrder => match self.only(&self.table.fits(&old), self.reached)? {
                None => self.only(&self.table.fits(&old), 0)?,
                found => found,
            },
            Hint::None => self.only(&self.table.fits(&old), 0)?,
        };
        match first {
            Some(first) if hunk.is_unified && self.is_repeat(hunk, &old, first) => {
                applied_already()
            }
            first => Ok(first),
        }
    }

    fn insertion_point(&self, hunk: &Hunk, anchors: &[usize]) -> Result<usize> {
        let (count, new) = (self.table.count(), side(hunk, LineSign::Removed));
        let is_at_edge = |line: usize| line == 0 || line + new.len() == count;
        match (hunk.hint, anchors) {
            _ if count == 0 => Ok(0),
            (Hint::Near(line), _) if line > count => {
                fail!(INVAL, "line {line} is past the end; the file has {count} lines")
            }
            (Hint::Near(line), _) if is_at_edge(line) && self.table.has_at(line, &new) => {
                applied_already()
            }
            (Hint::Near(line), _) => Ok(line),
            _ if hunk.at_end => Ok(count),
            (_, []) => {
                fail!(INVAL, "it only adds lines and does not say where; give a line of context")
            }
            (_, [anchor]) => Ok(anchor + 1),
            _ => Err(self.ambiguous(anchors.to_vec())),
        }
    }

    fn at_end(&self, lines: &[&[u8]]) -> Option<usize> {
        self.table.count().checked_sub(lines.len()).filter(|first| self.table.has_at(*first, lines))
    }

    fn only(&self, fits: &Fits<'_>, from: usize) -> Result<Option<usize>> {
        let mut found = fits.from(from);
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            _ => Err(self.ambiguous(fits.likely_from(from).collect())),
        }
    }

    /// The first place from the anchor on. Every line that the anchor may mean must lead to it.
    fn below(&self, hunk: &Hunk, anchors: &[usize], fits: &Fits<'_>) -> Result<Option<usize>> {
        let Some(first) = fits.from(anchors[0]).next() else { return Ok(None) };
        // A hunk may repeat its anchor as context, but a line that it changes is below the anchor.
        let changes_anchor = first == anchors[0] && hunk.lines[0].0 != LineSign::Same;
        let later = anchors.iter().find(|line| **line > first).copied();
        let other = later.or(changes_anchor.then_some(first + 1));
        match other.and_then(|line| fits.from(line).next()) {
            Some(other) => Err(self.ambiguous(vec![first, other])),
            None => Ok(Some(first)),
        }
    }

    fn nearest(&self, hunk: &Hunk, old: &[&[u8]], hint: usize) -> Result<Option<usize>> {
        let goal = hint.saturating_add_signed(self.drift);
        let at_goal = self.table.has_at(goal, old).then_some(goal);
        let at_end = suggests_end(hunk).then(|| self.at_end(old)).flatten();
        // Diffs that are written by hand often lack context below, so their line number counts more.
        let sure = match leading(hunk, LineSign::Same) >= FULL_CONTEXT {
            true => at_end.or(at_goal),
            false => at_goal.or(at_end),
        };
        if sure.is_some() {
            return Ok(sure);
        }
        let fits = self.table.fits(old);
        let below = fits.from(goal).next();
        match (fits.above(goal, below.map_or(usize::MAX, |below| below - goal)), below) {
            (Some(above), Some(below)) if goal - above == below - goal => {
                Err(self.ambiguous(vec![above, below]))
            }
            (above, below) => Ok(above.or(below)),
        }
    }

    /// A hunk with no context on one side still fits once it is applied. git refuses it for not
    /// being at the file's edge. So does this, if its new lines are there to show why.
    fn is_repeat(&self, hunk: &Hunk, old: &[&[u8]], first: usize) -> bool {
        let (new, table) = (side(hunk, LineSign::Removed), self.table);
        let has_context = hunk.lines.iter().any(|(sign, _)| *sign == LineSign::Same);
        let says_start = hunk.hint == Hint::Near(0);
        let suggests_start = says_start || (has_context && leading(hunk, LineSign::Same) == 0);
        let wants_end = suggests_end(hunk) || hunk.at_end || (says_start && !has_context);
        let ends_like_file = |lines: &[&[u8]]| {
            lines.last().map(|line| line.ends_with(b"\n"))
                == Some(self.subject.document.bytes.ends_with(b"\n"))
        };
        let new_at_end = self.at_end(&new).filter(|_| wants_end);
        if new_at_end.is_some() && ends_like_file(&new) && !ends_like_file(old) {
            return true;
        }
        let misses_start = suggests_start && first > 0;
        let misses_end = wants_end && first + old.len() < table.count();
        if new.is_empty() || !(misses_start || misses_end) {
            return false;
        }
        // The new lines stand at the edge that the line number names, and the old ones elsewhere.
        let has_moved = match hunk.hint {
            Hint::Near(hint) if hint != first => {
                new_at_end == Some(hint) || (says_start && table.has_at(0, &new))
            }
            _ => false,
        };
        let surrounds_old = |start: usize| {
            (start..=start + new.len() - old.len()).contains(&first) && table.has_at(start, &new)
        };
        let above = first.checked_sub(leading(hunk, LineSign::Added));
        let starts = [Some(first), above, says_start.then_some(0), new_at_end];
        has_moved || (old.len() < new.len() && starts.into_iter().flatten().any(surrounds_old))
    }

    fn absent(&self, hunk: &Hunk) -> Failure {
        let (old, new) = (side(hunk, LineSign::Added), side(hunk, LineSign::Removed));
        let adds = hunk.lines.iter().any(|(sign, _)| *sign == LineSign::Added);
        let message = match self.table.fits(&old).from(0).next() {
            Some(first) => format!(
                "its lines are at line {}, which is not {}",
                first + 1,
                if hunk.at_end { "the end of the file, where it says they are" } else { "below its @@ line" }
            ),
            None if adds && self.table.fits(&new).from(0).take(2).count() == 1 => {
                "its old lines are not in the file, but its new lines are; it seems to be applied already".into()
            }
            None => format!(
                "its lines are not in the file. {}",
                nearest::describe(self.subject, &old.concat(), true)
            ),
        };
        Failure::new(rustix::io::Errno::NOENT, message)
    }

    fn ambiguous(&self, mut firsts: Vec<usize>) -> Failure {
        firsts.sort_unstable();
        let starts = firsts.iter().map(|first| self.subject.document.lines().after(*first));
        Failure::invalid(format!(
            "its lines are in {} places; add context to tell them apart:{}",
            firsts.len(),
            places(self.subject, starts)
        ))
    }

    /// One splice for each run of changed lines, so that hunks may share context.
    fn changes(&self, hunk: &Hunk, first: usize) -> Vec<Splice> {
        let (document, mut line) = (self.subject.document, first);
        let has_bom = first == 0
            && hunk.without(LineSign::Added).next().is_some_and(|line| line.starts_with(BOM));
        let span = |lines: Range<usize>| {
            let start = if has_bom && lines.start == 0 && !lines.is_empty() {
                0
            } else {
                document.lines().after(lines.start)
            };
            start..document.lines().after(lines.end)
        };
        // A hunk that has the file's very endings means its own too, as git takes it.
        let old: Vec<&[u8]> = hunk.without(LineSign::Added).collect();
        let is_exact = hunk.hint != Hint::None
            && !old.is_empty()
            && old.concat() == document.bytes[span(first..first + old.len())];
        let is_lines = hunk.lines.iter().all(|(_, line)| line.ends_with(b"\n"));
        let mut splices = Vec::new();
        for run in hunk.lines.chunk_by(|a, b| (a.0 == LineSign::Same) == (b.0 == LineSign::Same)) {
            let covered =
                span(line..line + run.iter().filter(|(sign, _)| *sign != LineSign::Added).count());
            line += run.iter().filter(|(sign, _)| *sign != LineSign::Added).count();
            if run[0].0 != LineSign::Same {
                let added: Vec<u8> = run
                    .iter()
                    .filter(|(sign, _)| *sign == LineSign::Added)
                    .flat_map(|(_, text)| text)
                    .copied()
                    .collect();
                let text =
                    if is_exact { added } else { endings::fit(&document.bytes, &covered, &added) };
                splices.push(Splice { is_lines, ..Splice::new(covered, text) });
            }
        }
        splices
    }
}
