//! Taking one old change out of a text that has changed again since.

use crate::line_diff::{Run, changed_lines};
use crate::lines::{self, without_ending};

/// A later change has touched the same lines. The first of them counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overlap {
    pub line: usize,
}

/// `now`, without the change from `before` to `after`.
pub fn take_back(before: &[u8], after: &[u8], now: &[u8]) -> Result<Vec<u8>, Overlap> {
    let [old_lines, now_lines] = [before, now].map(|text| lines::split(text).collect::<Vec<_>>());
    let mut later = changed_lines(lines::split(after), lines::split(now)).into_iter().peekable();
    let (mut after_base, mut now_base, mut copied, mut result) = (0, 0, 0, Vec::new());
    for (written, replaced) in changed_lines(lines::split(after), old_lines.iter().copied()) {
        let is_above = |(was, _): &Run| was.end <= written.start && *was != written;
        while let Some((was, is)) = later.next_if(is_above) {
            (after_base, now_base) = (was.end, is.end);
        }
        if let Some((was, is)) =
            later.peek().filter(|(was, _)| was.start < written.end || *was == written)
        {
            // This part has been taken back already.
            if *was == written && now_lines[is.clone()] == old_lines[replaced] {
                continue;
            }
            return Err(Overlap { line: is.start + 1 });
        }
        let first = now_base + written.start - after_base;
        result.extend(now_lines[copied..first].iter().chain(&old_lines[replaced]).copied());
        copied = first + written.len();
    }
    result.extend(&now_lines[copied..]);
    Ok(join(&result))
}

/// As [`take_back`], and without the later changes that overlap it.
pub fn take_back_over(before: &[u8], after: &[u8], now: &[u8]) -> Result<Vec<u8>, Overlap> {
    let [after_lines, now_lines] = [after, now].map(|text| lines::split(text).collect::<Vec<_>>());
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
    take_back(before, after, &join(&spared))
}

/// A line that had no newline, being the last, may have gained a line after it.
fn join(lines: &[&[u8]]) -> Vec<u8> {
    let ending = lines.iter().map(|line| &line[without_ending(line).len()..]);
    let ending = ending.into_iter().find(|ending| !ending.is_empty()).unwrap_or(b"\n");
    let mut text = Vec::new();
    for line in lines {
        if text.last().is_some_and(|last| *last != b'\n') {
            text.extend(ending);
        }
        text.extend(*line);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_parts_are_back_already_the_rest_follows() {
        let parts = [["a\n", "A\nA\n"], ["b\n", ""], ["", "C\n"], ["d", "D"]];
        let text = |changed: usize| {
            let part = |at: usize| format!("{at}\n{}", parts[at][changed >> at & 1]);
            (0..4).map(part).collect::<String>().into_bytes()
        };
        for changed in 0..16 {
            assert_eq!(take_back(&text(0), &text(15), &text(changed)), Ok(text(0)));
        }
    }

    #[test]
    fn later_changes_to_other_lines_stay() {
        assert_eq!(take_back(b"a\nb\nc\n", b"A\nb\nc\n", b"A\nb\nC\n").unwrap(), b"a\nb\nC\n");
        assert_eq!(take_back(b"a\r\nb", b"a\r\nB\r\n", b"a\r\nB\r\nc").unwrap(), b"a\r\nb\r\nc");
        assert_eq!(take_back(b"a\nb\n", b"a\nB\n", b"a\nx\n"), Err(Overlap { line: 2 }));
        assert_eq!(take_back_over(b"a\nb\nc\n", b"A\nb\nc\n", b"x\nb\nC\n").unwrap(), b"a\nb\nC\n");
    }
}
