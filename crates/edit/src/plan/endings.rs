//! New lines take the line ending of the place that they go to.

use std::ops::Range;

use lensfs_text::line_diff::changed_lines;
use lensfs_text::lines::{self, without_ending};

fn ending_of(line: &[u8]) -> &[u8] {
    &line[without_ending(line).len()..]
}

/// The ending of the line at `at`, or else of the one before.
pub fn ending_at(text: &[u8], at: usize) -> Option<&[u8]> {
    let ahead = memchr::memchr(b'\n', &text[at..]).map(|newline| at + newline);
    Some(ending_of(&text[..=ahead.or_else(|| memchr::memrchr(b'\n', &text[..at]))?]))
}

/// `content` as it should stand in place of `span`.
pub fn fit(text: &[u8], span: &Range<usize>, content: &[u8]) -> Vec<u8> {
    let Some(ending) = content.contains(&b'\n').then(|| ending_at(text, span.start)).flatten()
    else {
        return content.to_vec();
    };
    let (old, new): (Vec<&[u8]>, Vec<&[u8]>) =
        (lines::split(&text[span.clone()]).collect(), lines::split(content).collect());
    let mut endings = vec![ending; new.len()];
    if old.iter().map(|line| ending_of(line)).any(|other| !other.is_empty() && other != ending) {
        follow_old_lines(&old, &new, &mut endings);
    }
    let mut fitted = Vec::with_capacity(content.len());
    for (line, ending) in new.into_iter().zip(endings) {
        fitted.extend_from_slice(without_ending(line));
        fitted.extend_from_slice(if line.ends_with(b"\n") { ending } else { b"" });
    }
    fitted
}

/// Where endings are mixed, each line takes that of the old line which it is, or replaces.
fn follow_old_lines<'a>(old: &[&'a [u8]], new: &[&[u8]], endings: &mut [&'a [u8]]) {
    let changes = changed_lines(
        old.iter().map(|line| without_ending(line)),
        new.iter().map(|line| without_ending(line)),
    );
    let mut changes = changes.into_iter().peekable();
    let (mut old_base, mut new_base) = (0, 0);
    for (index, ending) in endings.iter_mut().enumerate() {
        while let Some((before, after)) = changes.next_if(|(_, after)| after.end <= index) {
            (old_base, new_base) = (before.end, after.end);
        }
        let own = ending_of(old[(old_base + index - new_base).min(old.len() - 1)]);
        *ending = if own.is_empty() { ending } else { own };
    }
}
