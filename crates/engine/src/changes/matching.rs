//! Which symbol of the new files is which of the old: by qualified name, then by an identical body,
//! then by a similar one. It is a pure function of the two lists.

use lensfs_text::words::is_name_byte;
use std::cell::OnceCell;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

/// The steps that all comparisons of bodies may take. After that, only names and hashes match.
const EFFORT: usize = 50_000_000;

/// A parent comes before its children.
pub struct SymbolShape<'a> {
    /// The same number on both sides for two versions of one file.
    pub file: usize,
    pub parent: Option<usize>,
    /// With the names of what holds it.
    pub qualified: &'a str,
    pub name: &'a str,
    pub kind: &'a str,
    pub text: &'a [u8],
}

/// For each new symbol, the old one that it is. No old one is given twice.
pub fn match_symbols(old: &[SymbolShape<'_>], new: &[SymbolShape<'_>]) -> Vec<Option<usize>> {
    let mut matcher =
        SymbolMatcher { old: MatchSide::new(old), new: MatchSide::new(new), effort: EFFORT };
    let all = |side: &[SymbolShape<'_>]| (0..side.len()).collect::<Vec<_>>();
    matcher.pair_namesakes(&all(old), &all(new), |shape| (shape.file, shape.qualified));
    // Outermost first, so that what lies in a renamed class goes with it.
    for depth in 0..=matcher.new.depths.iter().copied().max().unwrap_or(0) {
        let at_depth = |matcher: &SymbolMatcher<'_>| {
            let mut left = matcher.new.left(&all(new));
            left.retain(|index| matcher.new.depths[*index] == depth);
            left
        };
        matcher.pair_identical(&matcher.old.left(&all(old)), &at_depth(&matcher));
        let (olds, news) = (matcher.old.left(&all(old)), at_depth(&matcher));
        matcher.pair_similar(
            &olds,
            &news,
            SymbolMatcher::likeness_needed,
            SymbolMatcher::join_with_children,
        );
    }
    matcher.new.partners
}

struct MatchSide<'a> {
    shapes: &'a [SymbolShape<'a>],
    partners: Vec<Option<usize>>,
    children: Vec<Vec<usize>>,
    depths: Vec<usize>,
    bodies: Vec<OnceCell<BodyWords>>,
}

/// A symbol's words and marks, without its own name.
struct BodyWords {
    hash: u64,
    /// Of each two in a row, in order.
    pairs: Vec<u64>,
}

struct SymbolMatcher<'a> {
    old: MatchSide<'a>,
    new: MatchSide<'a>,
    effort: usize,
}

impl<'a> MatchSide<'a> {
    fn new(shapes: &'a [SymbolShape<'a>]) -> MatchSide<'a> {
        let (mut children, mut depths) = (vec![Vec::new(); shapes.len()], Vec::new());
        for (index, shape) in shapes.iter().enumerate() {
            depths.push(shape.parent.map_or(0, |parent| depths[parent] + 1));
            shape.parent.into_iter().for_each(|parent| children[parent].push(index));
        }
        let bodies = shapes.iter().map(|_| OnceCell::new()).collect();
        MatchSide { shapes, partners: vec![None; shapes.len()], children, depths, bodies }
    }

    fn left(&self, among: &[usize]) -> Vec<usize> {
        among.iter().copied().filter(|index| self.partners[*index].is_none()).collect()
    }

    fn body(&self, index: usize) -> &BodyWords {
        self.bodies[index].get_or_init(|| BodyWords::of(&self.shapes[index]))
    }
}

impl BodyWords {
    fn of(shape: &SymbolShape<'_>) -> BodyWords {
        let words = |text| {
            let pieces =
                <[u8]>::chunk_by(text, |one, next| is_name_byte(one) && is_name_byte(next));
            pieces.filter(|piece| !piece[0].is_ascii_whitespace())
        };
        let leaf = words(shape.name.as_bytes()).next_back();
        let (mut hash, mut last, mut pairs) = (0u64, 0u64, Vec::new());
        for word in words(shape.text) {
            let word = if Some(word) == leaf { 1 } else { xxh3_64(word) };
            hash = (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            pairs.push(last.rotate_left(1) ^ word);
            last = word;
        }
        pairs.sort_unstable();
        BodyWords { hash, pairs }
    }
}

/// From 0 to 1: the share of two ordered lists that they have in common.
pub fn likeness(mut one: &[u64], mut other: &[u64]) -> f64 {
    let (all, mut shared) = (one.len() + other.len(), 0);
    while let ([a, ..], [b, ..]) = (one, other) {
        shared += usize::from(a == b);
        (one, other) = (&one[usize::from(a <= b)..], &other[usize::from(b <= a)..]);
    }
    2.0 * shared as f64 / all.max(1) as f64
}

impl<'a> SymbolMatcher<'a> {
    fn join(&mut self, old: usize, new: usize) {
        (self.old.partners[old], self.new.partners[new]) = (Some(new), Some(old));
    }

    fn join_with_children(&mut self, old: usize, new: usize) {
        self.join(old, new);
        let olds = self.old.left(&self.old.children[old]);
        let news = self.new.left(&self.new.children[new]);
        self.pair_namesakes(&olds, &news, |shape| (0, shape.name));
        for new in news {
            self.new.partners[new].into_iter().for_each(|old| self.join_with_children(old, new));
        }
    }

    /// Of several with one name, such as overloads, the most alike go together.
    fn pair_namesakes(
        &mut self,
        olds: &[usize],
        news: &[usize],
        key: fn(&SymbolShape<'a>) -> (usize, &'a str),
    ) {
        let mut groups: FxHashMap<_, [Vec<usize>; 2]> = FxHashMap::default();
        for (side, (shapes, among)) in
            [(self.old.shapes, olds), (self.new.shapes, news)].iter().enumerate()
        {
            among.iter().for_each(|&at| groups.entry(key(&shapes[at])).or_default()[side].push(at));
        }
        for [olds, news] in groups.into_values() {
            if olds.len() > 1 || news.len() > 1 {
                self.pair_equal(
                    &olds,
                    &news,
                    |side, at| Some(xxh3_64(side.shapes[at].text)),
                    SymbolMatcher::join,
                );
                let (olds, news) = (self.old.left(&olds), self.new.left(&news));
                self.pair_similar(&olds, &news, |_, _, _| 0.0, SymbolMatcher::join);
            }
            for (old, new) in self.old.left(&olds).into_iter().zip(self.new.left(&news)) {
                self.join(old, new);
            }
        }
    }

    /// Where the name or the file is the same too, and then where the body is long enough alone.
    fn pair_identical(&mut self, olds: &[usize], news: &[usize]) {
        let keys: [fn(&MatchSide<'a>, usize) -> Option<u64>; 3] = [
            |side, at| Some(side.body(at).hash ^ xxh3_64(side.shapes[at].name.as_bytes())),
            |side, at| {
                let (shape, body) = (&side.shapes[at], side.body(at));
                // Many keys have one value.
                let fewest = if shape.kind == "key" { 20 } else { 6 };
                (body.pairs.len() >= fewest).then_some(body.hash ^ shape.file as u64)
            },
            |side, at| (side.body(at).pairs.len() >= 20).then(|| side.body(at).hash),
        ];
        for key in keys {
            let (olds, news) = (self.old.left(olds), self.new.left(news));
            self.pair_equal(&olds, &news, key, SymbolMatcher::join_with_children);
        }
    }

    fn pair_equal(
        &mut self,
        olds: &[usize],
        news: &[usize],
        key: fn(&MatchSide<'a>, usize) -> Option<u64>,
        join: fn(&mut Self, usize, usize),
    ) {
        if olds.is_empty() || news.is_empty() {
            return;
        }
        let mut waiting: FxHashMap<u64, VecDeque<usize>> = FxHashMap::default();
        for &old in olds {
            key(&self.old, old)
                .into_iter()
                .for_each(|key| waiting.entry(key).or_default().push_back(old));
        }
        for &new in news {
            let Some(equals) = key(&self.new, new).and_then(|key| waiting.get_mut(&key)) else {
                continue;
            };
            let mut equals = std::iter::from_fn(|| equals.pop_front());
            if let Some(old) = equals.find(|old| self.old.partners[*old].is_none()) {
                join(self, old, new);
            }
        }
    }

    /// The less else they share, the more alike two bodies must be. Over 1 for never.
    fn likeness_needed(&self, old: usize, new: usize) -> f64 {
        let (before, after) = (&self.old.shapes[old], &self.new.shapes[new]);
        let size = || self.old.body(old).pairs.len().min(self.new.body(new).pairs.len());
        match (before.name == after.name, before.file == after.file) {
            _ if before.kind != after.kind => 2.0,
            (true, _) => 0.5,
            (false, true) if size() >= 20 => 0.65,
            (false, false) if size() >= 40 => 0.8,
            _ => 2.0,
        }
    }

    /// The best pairs first.
    fn pair_similar(
        &mut self,
        olds: &[usize],
        news: &[usize],
        needed: fn(&Self, usize, usize) -> f64,
        join: fn(&mut Self, usize, usize),
    ) {
        let mut scored = Vec::new();
        for (&new, &old) in news.iter().flat_map(|new| olds.iter().map(move |old| (new, old))) {
            let Some(effort) = self.effort.checked_sub(32) else { break };
            self.effort = effort;
            let needed = needed(self, old, new);
            if needed > 1.0 {
                continue;
            }
            let (one, other) = (&self.old.body(old).pairs, &self.new.body(new).pairs);
            let all = one.len() + other.len();
            if 2.0 * one.len().min(other.len()) as f64 >= needed * all as f64 {
                self.effort = effort.saturating_sub(all);
                scored.extend(Some((likeness(one, other), old, new)).filter(|it| it.0 >= needed));
            }
        }
        scored.sort_by(|one, other| other.0.total_cmp(&one.0));
        for (_, old, new) in scored {
            if self.old.partners[old].is_none() && self.new.partners[new].is_none() {
                join(self, old, new);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LONG: &str = "{ let total = items.iter().map(|item| item.price * item.count).sum(); round(total, places) + tax(total, region) }";

    /// A row is a file's number, a qualified name and a text.
    fn shapes<'a>(rows: &'a [(usize, &'a str, String)]) -> Vec<SymbolShape<'a>> {
        let shape = |(index, (file, qualified, text)): (usize, &'a (usize, &'a str, String))| {
            let (holder, name) = qualified.rsplit_once('.').unwrap_or(("", qualified));
            let parent = rows[..index].iter().rposition(|row| (row.0, row.1) == (*file, holder));
            SymbolShape { file: *file, parent, qualified, name, kind: "fn", text: text.as_bytes() }
        };
        rows.iter().enumerate().map(shape).collect()
    }

    fn check(old: &[(usize, &str, &str)], new: &[(usize, &str, &str)], expected: &[Option<usize>]) {
        let [old, new] = [old, new].map(|rows| {
            let text = |name: &str, body| format!("fn {} {body}", name.rsplit('.').next().unwrap());
            rows.iter()
                .map(|&(file, name, body)| (file, name, text(name, body)))
                .collect::<Vec<_>>()
        });
        assert_eq!(match_symbols(&shapes(&old), &shapes(&new)), expected);
    }

    #[test]
    fn a_name_beats_a_body() {
        check(
            &[(0, "a", LONG), (0, "b", "{}")],
            &[(0, "b", LONG), (0, "a", "{}")],
            &[Some(1), Some(0)],
        );
    }

    #[test]
    fn overloads_go_by_their_bodies() {
        let old = [(0, "f", "(a: u8) { one(a) }"), (0, "f", LONG)];
        let changed = LONG.replace("tax", "duty");
        check(&old, &[(0, "f", "() {}"), (0, "f", &changed), old[0]], &[None, Some(1), Some(0)]);
    }

    #[test]
    fn renames_and_moves_are_found_with_or_without_a_change() {
        let changed = LONG.replace("places", "2");
        for body in [LONG, &changed] {
            for (file, name) in [(0, "b"), (1, "a"), (1, "b")] {
                check(&[(0, "a", LONG)], &[(file, name, body)], &[Some(0)]);
            }
        }
    }

    #[test]
    fn unlike_or_trivial_bodies_stay_apart() {
        check(
            &[(0, "a", LONG)],
            &[(0, "b", "{ while let Some(x) = queue.pop() { visit(x, &mut seen) } }")],
            &[None],
        );
        check(&[(0, "a", "() { todo!() }")], &[(1, "b", "() { todo!() }")], &[None]);
        check(&[(0, "new", LONG)], &[(1, "new", "() { Self }")], &[None]);
    }

    #[test]
    fn members_go_with_their_renamed_class() {
        let old = [
            (0, "A", LONG),
            (0, "A.f", "{ 1 }"),
            (0, "A.g", "{}"),
            (0, "C", "{}"),
            (0, "C.g", "{}"),
        ];
        let new = [(0, "B", LONG), (0, "B.g", "{}"), (0, "B.f", "{ all(new) }")];
        check(&old, &new, &[Some(0), Some(2), Some(1)]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_symbol_is_matched_twice_and_equal_lists_match_in_order(
            sides in prop::array::uniform2(prop::collection::vec(
                (0..2usize, prop::sample::select(&["a", "b", "a.a", "a.b", "b.a"][..]), "(x |y |z ){0,30}"), 0..12,
            )),
        ) {
            let [old, new] = [shapes(&sides[0]), shapes(&sides[1])];
            let mut taken: Vec<usize> = match_symbols(&old, &new).into_iter().flatten().collect();
            taken.sort_unstable();
            prop_assert!(taken.windows(2).all(|pair| pair[0] < pair[1]));
            prop_assert_eq!(match_symbols(&old, &old), (0..old.len()).map(Some).collect::<Vec<_>>());
        }
    }
}
