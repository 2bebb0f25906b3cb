//! Taking one old change out of a file that has changed again since.

use super::splice::Splice;
use crate::edit::line_diff::changed_lines;
use crate::failure::{Result, fail};
use crate::lines;

/// `now`, without the change from `before` to `after`.
pub fn take_back(before: &[u8], after: &[u8], now: &[u8]) -> Result<Vec<u8>> {
    super::splice::apply(now, &mut splices(before, after, now)?)
}

/// As [`take_back`], and without the later changes that overlap it.
pub fn take_back_over(before: &[u8], after: &[u8], now: &[u8]) -> Result<Vec<u8>> {
    let (after_lines, now_lines): (Vec<&[u8]>, Vec<&[u8]>) =
        (lines::split(after).collect(), lines::split(now).collect());
    let mut ours = changed_lines(lines::split(after), lines::split(before)).into_iter().peekable();
    let (mut spared, mut copied) = (Vec::new(), 0);
    for (was, is) in changed_lines(lines::split(after), lines::split(now)) {
        while ours.next_if(|(written, _)| written.end <= was.start && *written != was).is_some() {}
        if !ours.peek().is_some_and(|(written, _)| written.start < was.end || *written == was) {
            spared.extend(after_lines[copied..was.start].iter().chain(&now_lines[is]).copied());
            copied = was.end;
        }
    }
    spared.extend(&after_lines[copied..]);
    take_back(before, after, &spared.concat())
}

pub fn splices(before: &[u8], after: &[u8], now: &[u8]) -> Result<Vec<Splice>> {
    if now == after {
        return Ok(vec![Splice::new(0..now.len(), before.to_vec())]);
    }
    let old_lines: Vec<&[u8]> = lines::split(before).collect();
    let mut starts = vec![0];
    starts.extend(lines::split(now).scan(0, |end, line| {
        *end += line.len();
        Some(*end)
    }));
    let mut later = changed_lines(lines::split(after), lines::split(now)).into_iter().peekable();
    let (mut after_base, mut now_base, mut splices) = (0, 0, Vec::new());
    for (written, replaced) in changed_lines(lines::split(after), old_lines.iter().copied()) {
        let is_above =
            |(was, _): &(std::ops::Range<usize>, _)| was.end <= written.start && *was != written;
        while let Some((was, is)) = later.next_if(is_above) {
            (after_base, now_base) = (was.end, is.end);
        }
        if let Some((_, is)) =
            later.peek().filter(|(was, _)| was.start < written.end || *was == written)
        {
            fail!(
                STALE,
                "line {} has changed again since that edit; undo the later edit first, or edit by hand",
                is.start + 1
            );
        }
        let first = now_base + written.start - after_base;
        let text = old_lines[replaced].concat();
        // A line that had no newline, being the last, may have gained a line after it.
        let is_lines = !text.ends_with(b"\n") && first + written.len() + 1 < starts.len();
        splices.push(Splice {
            is_lines,
            ..Splice::new(starts[first]..starts[first + written.len()], text)
        });
    }
    Ok(splices)
}
