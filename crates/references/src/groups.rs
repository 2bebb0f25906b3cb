//! Doubtful uses by receiver, and lists of places, as both `.@refs` and a rename tell them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use lensfs_syntax::shorten;

use super::{Certainty, Sorted, Spot};
use lensfs_text::scan::{show_line, show_path};

const LONGEST_SAMPLE: usize = 90;
/// How much of a long line is kept before the name.
const LEAD: usize = 50;
const MOST_NAMED: usize = 60;

pub struct UseGroup<'a> {
    pub receiver: &'a str,
    /// One for each line.
    pub spots: Vec<&'a Spot>,
}

/// The largest first.
pub fn groups(sorted: &Sorted) -> Vec<UseGroup<'_>> {
    let mut by_receiver: BTreeMap<&str, Vec<&Spot>> = BTreeMap::new();
    for found in sorted.with(Certainty::Doubtful) {
        by_receiver.entry(&found.receiver).or_default().push(&found.spot);
    }
    let group = |(receiver, mut spots): (_, Vec<_>)| {
        spots.dedup_by(|a: &mut &Spot, b| a.path == b.path && a.line() == b.line());
        UseGroup { receiver, spots }
    };
    let mut groups: Vec<UseGroup<'_>> = by_receiver.into_iter().map(group).collect();
    groups.sort_by_key(|group| Reverse(group.spots.len()));
    groups
}

/// The first `shown` groups with up to `samples` lines each, and the rest by name.
pub fn describe(
    groups: &[UseGroup<'_>],
    shown: usize,
    samples: usize,
    mask_secrets: bool,
) -> String {
    let (mut text, (first, rest)) = (String::new(), groups.split_at(shown.min(groups.len())));
    for UseGroup { receiver, spots } in first {
        let _ = write!(text, "{receiver} {}", spots.len());
        let (count, mut path) = (samples.min(spots.len()), None);
        // Lines from far apart show best whether a group is of one kind.
        for spot in (0..count).map(|it| spots[it * (spots.len() - 1) / (count - 1).max(1)]) {
            let is_new = path.replace(&spot.path) != Some(&spot.path);
            let file = if is_new { show_path(&spot.path) + ":" } else { String::new() };
            let gap = if count == 1 { " " } else { "\n " };
            let _ = write!(text, "{gap}{file}{}:{}", spot.line(), sample(spot, mask_secrets));
        }
        text.push('\n');
    }
    if !rest.is_empty() {
        let named =
            rest.iter().take(MOST_NAMED).map(|it| format!("{} {}", it.receiver, it.spots.len()));
        let more = (rest.len() > MOST_NAMED).then(|| format!("{} more", rest.len() - MOST_NAMED));
        let _ = writeln!(text, "{}", named.chain(more).collect::<Vec<_>>().join(", "));
    }
    text
}

pub fn sample(spot: &Spot, mask_secrets: bool) -> String {
    let line = show_line(&spot.hit(mask_secrets).text);
    let at = line.find(&spot.word()).filter(|_| line.len() > LONGEST_SAMPLE).unwrap_or(0);
    let start = line.floor_char_boundary(at.saturating_sub(LEAD));
    let mark = if start > 0 { "…" } else { "" };
    format!("{mark}{}", shorten(&line[start..], LONGEST_SAMPLE))
}

/// `a.py:3,9 b.py:4`, for the first `most` lines of spots that are in order.
pub fn places<'a>(spots: impl IntoIterator<Item = &'a Spot>, most: usize) -> String {
    let mut lines: Vec<_> = spots.into_iter().map(|spot| (&spot.path, spot.line())).collect();
    lines.dedup();
    let file = |lines: &[(&std::sync::Arc<std::path::Path>, usize)]| {
        let numbers: Vec<String> = lines.iter().map(|(_, line)| line.to_string()).collect();
        format!("{}:{}", show_path(lines[0].0), numbers.join(","))
    };
    let shown = lines[..most.min(lines.len())].chunk_by(|a, b| a.0 == b.0).map(file);
    let more = (lines.len() > most).then(|| format!("and {} more", lines.len() - most));
    shown.chain(more).collect::<Vec<_>>().join(" ")
}
