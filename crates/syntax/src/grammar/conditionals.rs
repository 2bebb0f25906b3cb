//! The branches of `#if`, taken one way at a time as a compiler would, until each has been seen.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::c_tokens::{CTokenKind, tokens};
use crate::layout::blank;
use crate::parsed::Parsed;

const MOST_WAYS: usize = 12;
const DEEPEST: usize = 64;

pub struct Conditionals {
    /// In order, so that one which is nested comes after the one that holds it.
    all: Vec<Conditional>,
    ways: usize,
    /// Whether a condition that comes twice has the same value both times.
    is_consistent: bool,
}

struct Conditional {
    branches: Vec<Branch>,
    endif: Range<usize>,
}

struct Branch {
    directive: Range<usize>,
    end: usize,
    /// What is tested, and the value that it must have. `#else` tests nothing.
    test: Option<(String, bool)>,
    is_seen: bool,
}

impl Conditionals {
    /// `None` if there are none, or they do not pair up.
    pub fn find(text: &[u8]) -> Option<Conditionals> {
        memchr::memmem::find(text, b"endif")?;
        let (mut all, mut open) = (Vec::<Conditional>::new(), Vec::new());
        for token in tokens(text).into_iter().filter(|token| token.kind == CTokenKind::Directive) {
            let (name, condition) = token.directive();
            match name {
                b"if" | b"ifdef" | b"ifndef" if open.len() < DEEPEST => {
                    open.push(all.len());
                    all.push(Conditional { branches: Vec::new(), endif: 0..0 });
                }
                b"elif" | b"elseif" | b"elifdef" | b"elifndef" | b"else" | b"endif" => {}
                _ => continue,
            }
            let conditional = &mut all[*open.last()?];
            conditional
                .branches
                .last_mut()
                .into_iter()
                .for_each(|last| last.end = token.span.start);
            if name == b"endif" {
                conditional.endif = token.span;
                open.pop();
            } else {
                let test = (name != b"else").then(|| test(condition, !name.ends_with(b"ndef")));
                conditional.branches.push(Branch {
                    directive: token.span,
                    end: 0,
                    test,
                    is_seen: false,
                });
            }
        }
        let mut found = Conditionals { all, ways: 0, is_consistent: true };
        // What is switched off for good need not be code at all.
        let dead: Vec<Range<usize>> =
            found.branches().filter(|branch| branch.is_dead()).map(Branch::span).collect();
        for branch in found.all.iter_mut().flat_map(|one| &mut one.branches) {
            branch.is_seen = dead.iter().any(|span| span.contains(&branch.directive.start));
        }
        (open.is_empty() && !found.all.is_empty()).then_some(found)
    }

    fn branches(&self) -> impl Iterator<Item = &Branch> {
        self.all.iter().flat_map(|one| &one.branches)
    }

    /// The text with its directives blank, and with them every branch that is not taken.
    pub fn next_way(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let mut unseen: Vec<usize> =
            self.branches().filter(|one| !one.is_seen).map(|one| one.directive.start).collect();
        unseen.sort_unstable();
        if self.ways == MOST_WAYS || (self.ways > 0 && unseen.is_empty()) {
            return None;
        }
        let has_news = |branch: &Branch| {
            let next = unseen.get(unseen.partition_point(|at| *at < branch.directive.start));
            next.is_some_and(|at| *at < branch.end)
        };
        let (mut way, mut values, mut is_news) = (text.to_vec(), FxHashMap::default(), false);
        for conditional in &mut self.all {
            if way[conditional.endif.start] == b' ' {
                continue;
            }
            if !self.is_consistent {
                values.clear();
            }
            let wanted = conditional.branches.iter().position(has_news);
            let mut is_decided = false;
            for (index, branch) in conditional.branches.iter_mut().enumerate() {
                let holds = |(name, value): &(String, bool)| {
                    let is_wanted = wanted.is_none_or(|wanted| wanted == index);
                    *values.entry(name.clone()).or_insert(*value == is_wanted) == *value
                };
                let is_taken =
                    !is_decided && !branch.is_dead() && branch.test.as_ref().is_none_or(holds);
                blank(&mut way[if is_taken { branch.directive.clone() } else { branch.span() }]);
                is_news |= is_taken && !branch.is_seen;
                branch.is_seen |= is_taken;
                is_decided |= is_taken;
            }
            blank(&mut way[conditional.endif.clone()]);
        }
        if !is_news && self.ways > 0 {
            return std::mem::take(&mut self.is_consistent).then(|| self.next_way(text))?;
        }
        self.ways += 1;
        Some(way)
    }

    /// Tells of the directives, and of the branches that were never parsed.
    pub fn report(&self, parsed: &mut Parsed) {
        parsed.lost.extend(self.branches().filter(|branch| !branch.is_seen).map(Branch::span));
        for Conditional { branches, endif } in &self.all {
            let whole = branches[0].directive.start..endif.start;
            for directive in branches.iter().map(|branch| &branch.directive).chain([endif]) {
                parsed.conditionals.push((directive.start, whole.clone()));
                parsed.uses.unparsed.push((directive.start as u32, directive.end as u32));
            }
        }
    }
}

impl Branch {
    fn span(&self) -> Range<usize> {
        self.directive.start..self.end
    }

    fn is_dead(&self) -> bool {
        matches!(&self.test, Some((name, true)) if name == "0" || name == "false")
    }
}

/// `#ifndef A`, `#if !defined(A)` and `#if !A` all test that `A` is false.
fn test(condition: &[u8], value: bool) -> (String, bool) {
    let mut name = String::from_utf8_lossy(condition).replace("defined", "");
    name.retain(|c| !c.is_whitespace() && !"()".contains(c));
    match name.strip_prefix('!').filter(|rest| !rest.contains(['&', '|'])) {
        Some(rest) => (rest.into(), !value),
        None => (name, value),
    }
}
