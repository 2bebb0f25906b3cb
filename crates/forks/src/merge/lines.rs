//! Merging two changes to a text by lines, as git does: changes that overlap or touch conflict.

use std::ops::Range;

use lensfs_text::line_diff::Run;

use super::histogram::changed_runs;

pub type Lines<'a> = Vec<&'a [u8]>;

/// The base, then the two sides.
pub struct Texts<'a> {
    pub base: Lines<'a>,
    pub sides: [Lines<'a>; 2],
}

/// A stretch that at least one side has changed, as lines of each text.
pub struct Region {
    pub base: Range<usize>,
    pub sides: [Range<usize>; 2],
}

impl<'a> Texts<'a> {
    pub fn new(base: &'a [u8], sides: [&'a [u8]; 2]) -> Texts<'a> {
        let split = |text| lensfs_text::lines::split(text).collect();
        Texts { base: split(base), sides: sides.map(split) }
    }

    pub fn regions(&self) -> Vec<Region> {
        let runs = self.sides.each_ref().map(|side| changed_runs(&self.base, side));
        let mut all: Vec<(usize, &Run)> =
            (0..2).flat_map(|side| runs[side].iter().map(move |run| (side, run))).collect();
        all.sort_by_key(|(_, (old, _))| (old.start, old.end));
        // How far each side's lines are ahead of the base's.
        let (mut regions, mut ahead) = (Vec::<Region>::new(), [0isize; 2]);
        for (side, (old, new)) in all {
            let shifted =
                |line: usize, ahead: [isize; 2]| ahead.map(|by| line.saturating_add_signed(by));
            if regions.last().is_none_or(|last| last.base.end < old.start) {
                regions.push(Region {
                    base: old.clone(),
                    sides: shifted(old.start, ahead).map(|start| start..start),
                });
            }
            ahead[side] += new.len() as isize - old.len() as isize;
            if let Some(last) = regions.last_mut() {
                last.base.end = last.base.end.max(old.end);
                [last.sides[0].end, last.sides[1].end] = shifted(last.base.end, ahead);
            }
        }
        regions
    }

    pub fn of(&self, side: usize, region: &Region) -> &[&'a [u8]] {
        &self.sides[side][region.sides[side].clone()]
    }

    /// `None` if both have changed it, and not alike.
    pub fn settled(&self, region: &Region) -> Option<&[&'a [u8]]> {
        let (base, one, other) =
            (&self.base[region.base.clone()], self.of(0, region), self.of(1, region));
        if one == base || one == other { Some(other) } else { (other == base).then_some(one) }
    }

    /// Both versions of a region, with the lines that they start and end with only once.
    pub fn both(&self, region: &Region, with_markers: bool) -> Vec<u8> {
        let mut out = Vec::new();
        let (one, other) = (self.of(0, region), self.of(1, region));
        let above = one.iter().zip(other).take_while(|(a, b)| a == b).count();
        let pairs = one[above..].iter().rev().zip(other[above..].iter().rev());
        let below = pairs.take_while(|(a, b)| a == b).count();
        let ending = if self.sides[0].first().is_some_and(|line| line.ends_with(b"\r\n")) {
            "\r\n"
        } else {
            "\n"
        };
        let mut add = |lines: &[&[u8]], marker: &str| {
            out.extend(lines.concat());
            if out.last().is_some_and(|byte| *byte != b'\n') {
                out.extend(ending.as_bytes());
            }
            if with_markers {
                out.extend([marker, ending].concat().as_bytes());
            }
        };
        add(&one[..above], "<<<<<<< the fork");
        add(&one[above..one.len() - below], "=======");
        add(&other[above..other.len() - below], super::LAST_MARKER);
        out.extend(one[one.len() - below..].concat());
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character is a line, and `!` a conflict.
    fn merged(base: &str, one: &str, other: &str) -> String {
        let [base, one, other] = [base, one, other]
            .map(|it| it.chars().flat_map(|c| [c as u8, b'\n']).collect::<Vec<_>>());
        let (texts, mut out, mut done) = (Texts::new(&base, [&one, &other]), Vec::new(), 0);
        for region in texts.regions() {
            out.extend(texts.base[done..region.base.start].concat());
            out.extend(texts.settled(&region).map_or(b"!".into(), |lines| lines.concat()));
            done = region.base.end;
        }
        String::from_utf8([out, texts.base[done..].concat()].concat()).unwrap().replace('\n', "")
    }

    #[test]
    fn changes_merge_unless_they_touch() {
        assert_eq!(merged("abcde", "Xbcde", "abcdYZ"), "XbcdYZ");
        assert_eq!(merged("abcde", "acde", "abce"), "ace");
        assert_eq!(merged("abcde", "aXcde", "aXcdeY"), "aXcdeY");
        assert_eq!(merged("abcde", "aXcde", "abYde"), "a!de");
        assert_eq!(merged("abc", "abXc", "abYc"), "ab!c");
        assert_eq!(merged("abcdefg", "aXcYefg", "abZdefW"), "a!efW");
    }
}
