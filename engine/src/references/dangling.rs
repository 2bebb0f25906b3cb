//! The uses that an edit leaves without their declaration.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_syntax::bindings::{ScopeId, Term};
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidates::{Candidates, is_code, spots};
use super::groups::places;
use super::resolve::{Open, Planned, Program};
use super::sort::sort;
use super::{Certainty, Spot, Use, full_name, is_declaration, is_word_byte};
use crate::document::Document;
use crate::outline::Symbol;
use crate::scan::{counted, show_line};
use crate::search::Query;

const MOST_PLACES: usize = 8;
const MOST_NAMED: usize = 5;
/// What a line starts with that declares nothing.
const STATEMENTS: [&str; 14] = [
    "return ", "if ", "elif ", "else ", "while ", "for ", "assert ", "raise ", "await ", "//",
    "# ", "* ", "\"", ".",
];

type Version<'a> = Option<(&'a Path, &'a Arc<Document>)>;

/// What an edit does to one file.
pub struct Rewritten<'a> {
    pub before: Version<'a>,
    pub after: Version<'a>,
    /// The lines that go and those that come in their place, counted from 0.
    pub runs: &'a [(Range<usize>, Range<usize>)],
}

/// The warnings for an edit that is yet to be made. A rename has told of the `renamed` words itself.
pub fn still_used(query: Query<'_>, edit: &[Rewritten<'_>], renamed: &[String]) -> Vec<String> {
    let gone: Vec<Spot> = edit.iter().flat_map(|file| file.gone(query, renamed)).collect();
    if gone.is_empty() {
        return Vec::new();
    }
    let left = edit.iter().filter_map(|file| Some((file.before?.0.to_owned(), None)));
    let come =
        edit.iter().filter_map(|it| it.after).map(|it| (it.0.to_owned(), Some(it.1.clone())));
    let (old, new) =
        (Program::new(query, Planned::new()), Program::new(query, left.chain(come).collect()));
    let (mut warnings, mut unchecked) = (Vec::new(), Vec::new());
    for target in gone {
        let Some(name) = target.declared().map(|it| show_line(full_name(it).as_bytes())) else {
            continue;
        };
        let found =
            (!query.budget.is_spent()).then(|| uses_left(&old, &new, edit, &target)).flatten();
        match found {
            _ if query.budget.is_spent() => unchecked.push(name),
            Some(places) => warnings.push(format!("still_used: {name}{places}")),
            None => {}
        }
    }
    if !unchecked.is_empty() {
        let more = if unchecked.len() > MOST_NAMED { ", …" } else { "" };
        unchecked.truncate(MOST_NAMED);
        warnings.push(format!(
            "uses_unchecked: no time to look for uses of {}{more}; see .@refs",
            unchecked.join(", ")
        ));
    }
    warnings
}

fn uses_left(
    old: &Program<'_>,
    new: &Program<'_>,
    edit: &[Rewritten<'_>],
    target: &Spot,
) -> Option<String> {
    let word = target.word();
    old.adopt(&target.path, target.document.clone());
    let candidates = Candidates::with_word(old, old.query, &word).ok()?;
    let (sorted, _) = sort(old, std::slice::from_ref(target), &candidates);
    let left = |certainty| -> Vec<Spot> {
        let uses = sorted.with(certainty).filter(|it| !it.is_declaration);
        uses.flat_map(|it| after_edit(it, edit, &word)).filter(|it| !is_resolved(new, it)).collect()
    };
    // If it has only moved, a use that was in doubt has most likely followed it.
    let has_moved = edit.iter().filter_map(|it| it.after).any(|(path, document)| {
        is_code(document)
            && spots(&path.into(), document, &word)
                .any(|it| it.declared().map(full_name) == target.declared().map(full_name))
    });
    let (sure, doubtful) =
        (left(Certainty::Sure), if has_moved { vec![] } else { left(Certainty::Doubtful) });
    let has_namesakes = sorted.uses.iter().any(|it| it.is_declaration && !it.spot.is_at(target));
    let maybe = match has_namesakes && doubtful.len() > MOST_PLACES {
        true => format!("maybe in {}", counted(doubtful.len(), "doubtful place")),
        false => format!("maybe at {}", places(&doubtful, MOST_PLACES)),
    };
    match (sure.is_empty(), doubtful.is_empty()) {
        (true, true) => None,
        (true, false) => Some(format!(", {maybe}")),
        (false, true) => Some(format!(" at {}", places(&sure, MOST_PLACES))),
        (false, false) => Some(format!(" at {}; {maybe}", places(&sure, MOST_PLACES))),
    }
}

/// Where a use is once the edit is made: on its line, or on those that replace it.
fn after_edit(found: &Use, edit: &[Rewritten<'_>], word: &str) -> Vec<Spot> {
    let spot = &found.spot;
    let Some(file) = edit.iter().find(|it| it.before.is_some_and(|it| it.0 == &*spot.path)) else {
        return vec![spot.clone()];
    };
    let Some((path, document)) = file.after else { return Vec::new() };
    let line = spot.line() - 1;
    let lines = match file.run_from(line) {
        Some((removed, added)) if removed.contains(&line) => added.clone(),
        above => {
            let line = above.map_or(line, |(removed, added)| added.end + line - removed.end);
            let column = spot.span.start - spot.document.lines().after(spot.line() - 1);
            let start = document.lines().after(line.min(document.lines().count())) + column;
            let span = start..start + word.len();
            let is_there = document.text().get(span.clone()) == Some(word.as_bytes());
            let moved = Spot { path: path.into(), document: document.clone(), span };
            return is_there.then_some(moved).into_iter().collect();
        }
    };
    let is_use = |it: &Spot| {
        let words = document.uses_within(&crate::budget::Budget::of(crate::limits::PARSE_TIME));
        words.is_ok_and(|words| words.contains(&it.span)) && it.declared().is_none()
    };
    let path = path.into();
    spots(&path, document, word)
        .filter(|it| lines.contains(&(it.line() - 1)) && is_use(it))
        .collect()
}

fn is_resolved(program: &Program<'_>, spot: &Spot) -> bool {
    let Some(file) = program.file(&spot.path) else { return false };
    let mentions = file.bindings.mentions_at(&spot.span);
    !mentions.is_empty()
        && mentions
            .iter()
            .map(|it| program.meaning(&file, it.term))
            .all(|meaning| meaning.open == Open::No || !meaning.declarations.is_empty())
}

impl Rewritten<'_> {
    /// The last run that starts at an old line or above it.
    fn run_from(&self, line: usize) -> Option<&(Range<usize>, Range<usize>)> {
        self.runs[..self.runs.partition_point(|run| run.0.start <= line)].last()
    }

    /// The names in the outermost declarations that the file loses.
    fn gone(&self, query: Query<'_>, renamed: &[String]) -> Vec<Spot> {
        let Some((path, old)) = self.before.filter(|(_, old)| is_code(old)) else {
            return Vec::new();
        };
        let mut lost = self.lost_words(old);
        lost.retain(|word| !renamed.iter().any(|it| it.as_bytes() == *word));
        if lost.is_empty() {
            return Vec::new();
        }
        let Ok(outline) = old.outline_within(query.budget) else { return Vec::new() };
        let path = path.into();
        let is_touched = |spot: &Spot| {
            lost.contains(&old.text()[spot.span.clone()])
                && self
                    .run_from(spot.line() - 1)
                    .is_some_and(|run| run.0.contains(&(spot.line() - 1)))
        };
        // A file that no longer parses tells nothing of what it declares.
        let stays = |symbol: &Symbol| {
            self.after.is_some_and(|(_, new)| match new.outline_within(query.budget) {
                Ok(new) if new.partial && !outline.partial => true,
                Ok(new) => new
                    .named(full_name(symbol))
                    .any(|it| is_declaration(it) && it.depth <= symbol.depth),
                Err(_) => true,
            })
        };
        let mut gone: Vec<(&Symbol, Spot)> = Vec::new();
        for symbol in outline.symbols.iter().chain(&outline.members).filter(|it| is_declaration(it))
        {
            let is_told = |(other, _): &(&Symbol, Spot)| {
                let rest = full_name(symbol).strip_prefix(full_name(other));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let spot = Spot::naming(&path, old, symbol);
            if is_touched(&spot)
                && !query.budget.is_spent()
                && !stays(symbol)
                && !gone.iter().any(is_told)
            {
                gone.push((symbol, spot));
            }
        }
        gone.into_iter().map(|(_, spot)| spot).collect()
    }

    /// The words that stand where a declaration's name could in fewer places than before. Most edits
    /// have none, and so need no outline.
    fn lost_words<'d>(&'d self, old: &'d Document) -> FxHashSet<&'d [u8]> {
        let mut balance: FxHashMap<&[u8], isize> = FxHashMap::default();
        let mut count = |document: &'d Document, lines: &Range<usize>, step: isize| {
            let after = |count: usize| document.lines().after(count.min(document.lines().count()));
            let text = &document.text()[after(lines.start)..after(lines.end)];
            for word in text.lines().flat_map(leading_words) {
                *balance.entry(word).or_default() += step;
            }
        };
        for (removed, added) in self.runs {
            count(old, removed, 1);
            self.after.into_iter().for_each(|(_, new)| count(new, added, -1));
        }
        balance.into_iter().filter(|(_, count)| *count > 0).map(|(word, _)| word).collect()
    }
}

/// The words of a line that are before any `=` and in no parentheses, but for calls of methods.
fn leading_words(line: &[u8]) -> Vec<&[u8]> {
    let line = line.trim_ascii_start();
    if STATEMENTS.iter().any(|start| line.starts_with(start.as_bytes())) {
        return Vec::new();
    }
    // As in `def self.name(` and `function M.name(`.
    let may_qualify = line.starts_with(b"def ") || line.contains_str("function ");
    let (mut words, mut depth, mut before) = (Vec::new(), 0usize, b' ');
    for piece in line.split_inclusive(|byte| !is_word_byte(byte)) {
        let (word, mark) = match piece.split_last() {
            Some((mark, word)) if !is_word_byte(mark) => (word, *mark),
            _ => (piece, b' '),
        };
        let is_used = mark == b'.' || (before == b'.' && mark == b'(' && !may_qualify);
        words.extend((depth == 0 && !word.is_empty() && !is_used).then_some(word));
        match mark {
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            b'=' if depth == 0 => break,
            _ => {}
        }
        before = mark;
    }
    words
}

/// The names that moved code took from the top of its old file, and that its new one lacks.
pub fn missing_names(
    query: Query<'_>,
    edit: &[Rewritten<'_>],
    (from, spans): (&Path, &[Range<usize>]),
    to: &Path,
) -> Vec<String> {
    let come =
        edit.iter().filter_map(|it| it.after).map(|it| (it.0.to_owned(), Some(it.1.clone())));
    let (old, new) = (Program::new(query, Planned::new()), Program::new(query, come.collect()));
    let Some((source, destination)) = old.file(from).zip(new.file(to)) else { return Vec::new() };
    let (bindings, mut missing) = (&source.bindings, Vec::new());
    for mention in bindings
        .mentions
        .iter()
        .filter(|it| spans.iter().any(|span| span.contains(&it.span().start)))
    {
        let Term::Name { word, scope, at, space } = bindings[mention.term] else { continue };
        let word = &bindings[word];
        let scopes = std::iter::successors(Some(scope), |id| bindings[*id].parent);
        let is_local = scopes
            .filter(|id| *id != ScopeId::FILE)
            .any(|id| !bindings.visible(id, word, at, space).is_empty());
        let is_bound = |program: &Program<'_>, file: &super::resolve::File| {
            !file.body(ScopeId::FILE).named(word, space).is_empty()
                || !program.lookup(&file.body(ScopeId::FILE), word, u32::MAX, space).is_missing()
        };
        if !is_local
            && !missing.contains(word)
            && is_bound(&old, &source)
            && !is_bound(&new, &destination)
        {
            missing.push(word.clone());
        }
    }
    missing
}
