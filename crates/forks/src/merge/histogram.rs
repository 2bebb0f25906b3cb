//! Which lines differ, exactly as git's merge sees it.
//!
//! Among repeated lines a change can lie in several places, and the choice decides both what conflicts
//! and where new lines land. Other histogram diffs choose differently, so this one is lensfs's own.

use std::ops::Range;

use lensfs_text::line_diff::{Run, changed_lines};
use rustc_hash::FxHashMap;

/// A line that the old text has more often anchors nothing.
const MOST_OCCURRENCES: usize = 64;

/// A text's lines, each as a number that equal lines share, and whether each is changed.
struct Side {
    ids: Vec<u32>,
    is_changed: Vec<bool>,
}

enum HistogramAnchor {
    At(Run),
    NothingInCommon,
    OnlyFrequentLines,
}

pub fn changed_runs<'a>(old: &[&'a [u8]], new: &[&'a [u8]]) -> Vec<Run> {
    let mut known: FxHashMap<&[u8], u32> = FxHashMap::default();
    let [mut before, mut after] = [old, new].map(|lines| {
        let id = |line: &&'a [u8]| {
            let next = known.len() as u32;
            *known.entry(line).or_insert(next)
        };
        Side { ids: lines.iter().map(id).collect(), is_changed: vec![false; lines.len()] }
    });
    let mut pending = vec![(0..old.len(), 0..new.len())];
    while let Some((a, b)) = pending.pop() {
        let placed =
            |(x, y): Run| (a.start + x.start..a.start + x.end, b.start + y.start..b.start + y.end);
        let runs = match anchor(&before.ids[a.clone()], &after.ids[b.clone()]) {
            HistogramAnchor::At(common) => {
                let (x, y) = placed(common);
                pending
                    .extend([(a.start..x.start, b.start..y.start), (x.end..a.end, y.end..b.end)]);
                continue;
            }
            HistogramAnchor::NothingInCommon => vec![(0..a.len(), 0..b.len())],
            HistogramAnchor::OnlyFrequentLines => {
                changed_lines(old[a.clone()].iter().copied(), new[b.clone()].iter().copied())
            }
        };
        for (x, y) in runs.into_iter().map(placed) {
            before.is_changed[x].fill(true);
            after.is_changed[y].fill(true);
        }
    }
    before.settle(&after);
    after.settle(&before);
    before.gaps().into_iter().zip(after.gaps()).filter(|(x, y)| x.len() + y.len() > 0).collect()
}

/// The common stretch at which to split. Going down the new text, one wins over the best so far if it
/// is longer, or holds a rarer line.
fn anchor(old: &[u32], new: &[u32]) -> HistogramAnchor {
    let mut places: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
    old.iter().enumerate().for_each(|(at, id)| places.entry(*id).or_default().push(at));
    let (mut best, mut rarest, mut line) = (None::<Run>, MOST_OCCURRENCES + 1, 0);
    while line < new.len() {
        let starts =
            places.get(&new[line]).filter(|it| it.len() <= rarest).map_or(&[][..], |it| it);
        let (mut next_line, mut covered) = (line + 1, 0);
        for &start in starts {
            if start < covered {
                continue;
            }
            let is_equal = |(one, other): &(&u32, &u32)| one == other;
            let above = old[..start]
                .iter()
                .rev()
                .zip(new[..line].iter().rev())
                .take_while(is_equal)
                .count();
            let below = old[start..].iter().zip(&new[line..]).take_while(is_equal).count();
            let stretch = start - above..start + below;
            let rarity = old[stretch.clone()].iter().map(|id| places[id].len()).min().unwrap_or(0);
            (next_line, covered) = (next_line.max(line + below), stretch.end);
            if rarity < rarest || stretch.len() > best.as_ref().map_or(1, |it| it.0.len()) {
                (best, rarest) = (Some((stretch, line - above..line + below)), rarity);
            }
        }
        line = next_line;
    }
    match best.filter(|_| rarest <= MOST_OCCURRENCES) {
        Some(common) => HistogramAnchor::At(common),
        None if new.iter().any(|id| places.contains_key(id)) => HistogramAnchor::OnlyFrequentLines,
        None => HistogramAnchor::NothingInCommon,
    }
}

impl Side {
    /// The changed lines before each unchanged one, and at the end. Both sides have equally many.
    fn gaps(&self) -> Vec<Range<usize>> {
        let mut start = 0;
        let ends = (0..=self.ids.len()).filter(|at| self.is_changed.get(*at) != Some(&true));
        ends.map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// Joins the runs that can slide into each other. Each then goes to its lowest place that faces a
    /// change of the other side, or else to its lowest.
    fn settle(&mut self, other: &Side) {
        let faces_change: Vec<bool> = other.gaps().iter().map(|gap| !gap.is_empty()).collect();
        // `gap` counts the unchanged lines above the run.
        let (mut run, mut gap) = (0..0, 0);
        while run.start <= self.ids.len() {
            self.widen(&mut run);
            let (mut length, mut facing) = (0, None);
            while run.len() != length {
                length = run.len();
                while self.slide_up(&mut run) {
                    gap -= 1;
                }
                facing = faces_change[gap].then_some(gap);
                while self.slide_down(&mut run) {
                    gap += 1;
                    facing = faces_change[gap].then_some(gap).or(facing);
                }
            }
            while facing.is_some_and(|facing| facing < gap) && self.slide_up(&mut run) {
                gap -= 1;
            }
            (run, gap) = (run.end + 1..run.end + 1, gap + 1);
        }
    }

    fn slide_up(&mut self, run: &mut Range<usize>) -> bool {
        let can = run.start > 0 && self.ids[run.start - 1] == self.ids[run.end - 1];
        if can {
            *run = run.start - 1..run.end - 1;
            self.is_changed.swap(run.start, run.end);
            self.widen(run);
        }
        can
    }

    fn slide_down(&mut self, run: &mut Range<usize>) -> bool {
        let can = self.ids.get(run.end) == Some(&self.ids[run.start]);
        if can {
            self.is_changed.swap(run.start, run.end);
            *run = run.start + 1..run.end + 1;
            self.widen(run);
        }
        can
    }

    /// Takes in the changed lines that touch it.
    fn widen(&self, run: &mut Range<usize>) {
        run.start -= self.is_changed[..run.start].iter().rev().take_while(|it| **it).count();
        run.end += self.is_changed[run.end..].iter().take_while(|it| **it).count();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_git(dir: &std::path::Path) -> Vec<Run> {
        let words = "diff --no-index --histogram --no-indent-heuristic -U1 old new".split(' ');
        let patch =
            std::process::Command::new("git").args(words).current_dir(dir).output().unwrap().stdout;
        let (mut runs, mut at) = (Vec::<Run>::new(), [0, 0]);
        for line in str::from_utf8(&patch).unwrap().lines().skip(4) {
            let number = |word: &str| {
                word[1..].split(',').next().unwrap().parse::<usize>().unwrap().max(1) - 1
            };
            let step = match line.as_bytes()[0] {
                b'@' => {
                    at = [1, 2].map(|nth| number(line.split(' ').nth(nth).unwrap()));
                    continue;
                }
                sign => [usize::from(sign != b'+'), usize::from(sign != b'-')],
            };
            let next = [at[0] + step[0], at[1] + step[1]];
            if step != [1, 1] {
                let joined = runs
                    .pop_if(|(x, y)| [x.end, y.end] == at)
                    .map_or(at, |(x, y)| [x.start, y.start]);
                runs.push((joined[0]..next[0], joined[1]..next[1]));
            }
            at = next;
        }
        runs
    }

    #[test]
    fn it_finds_the_changes_that_git_finds() {
        let dir = tempfile::tempdir().unwrap();
        for seed in lensfs_testing::seeds(300) {
            let mut random = fastrand::Rng::with_seed(seed);
            let kinds = random.u8(2..20);
            let line = |random: &mut fastrand::Rng| [b'a' + random.u8(..kinds), b'\n'];
            let old: Vec<_> = (0..random.usize(..60)).map(|_| line(&mut random)).collect();
            let mut new = old.clone();
            for _ in 0..random.usize(..6) {
                let start = random.usize(..=new.len());
                let end = new.len().min(start + random.usize(..4));
                new.splice(start..end, (0..random.usize(..5)).map(|_| line(&mut random)));
            }
            let [old, new] = [("old", &old), ("new", &new)].map(|(name, lines)| {
                std::fs::write(dir.path().join(name), lines.as_flattened()).unwrap();
                lines.iter().map(|it| &it[..]).collect::<Vec<_>>()
            });
            assert_eq!(changed_runs(&old, &new), by_git(dir.path()), "FUZZ_SEED={seed}");
        }
    }
}
