//! Which lines differ between two texts.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

use crate::lines;

/// Some old lines, and the new lines that stand in their place. They count from 0.
pub type Run = (Range<usize>, Range<usize>);

pub fn changed_lines<'a>(
    old: impl Iterator<Item = &'a [u8]>,
    new: impl Iterator<Item = &'a [u8]>,
) -> Vec<Run> {
    let mut input = InternedInput::default();
    let (old, new): (Vec<&[u8]>, Vec<&[u8]>) = (old.collect(), new.collect());
    input.reserve(old.len() as u32, new.len() as u32);
    input.update_before(old.into_iter());
    input.update_after(new.into_iter());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let wide = |lines: Range<u32>| lines.start as usize..lines.end as usize;
    diff.hunks().map(|hunk| (wide(hunk.before), wide(hunk.after))).collect()
}

/// As [`changed_lines`] on two whole texts, without the work on their equal ends.
pub fn changed_in(old: &[u8], new: &[u8]) -> Vec<Run> {
    // The margin leaves room to move a run to where it reads best.
    const MARGIN: usize = 2048;
    let (prefix, suffix) = lines::common_ends(old, new);
    let start = memchr::memrchr(b'\n', &old[..prefix.saturating_sub(MARGIN)])
        .map_or(0, |newline| newline + 1);
    let tail = old.len() - lines::line_end(old, old.len() - suffix.saturating_sub(MARGIN));
    let [old_part, new_part] = [old, new].map(|text| lines::split(&text[start..text.len() - tail]));
    let above = lines::count_newlines(&old[..start]);
    let shift = |lines: Range<usize>| lines.start + above..lines.end + above;
    changed_lines(old_part, new_part)
        .into_iter()
        .map(|(old, new)| (shift(old), shift(new)))
        .collect()
}
