//! The uses that an edit leaves without their declaration.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_syntax::bindings::Space;
use lensfs_text::words::is_name_byte;
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidates::{Candidates, is_code, spots};
use super::groups::places;
use super::resolve::{OtherMeanings, PlannedFiles, Program};
use super::sort::{sort, spot_of};
use super::{Certainty, Spot, full_name, is_declaration};
use lensfs_search::Query;
use lensfs_text::scan::{counted, show_line};
use lensfs_workspace::document::Document;
use lensfs_workspace::outline::Symbol;

const MOST_PLACES: usize = 8;
const MOST_NAMED: usize = 5;
/// What a line starts with that declares nothing.
const STATEMENTS: [&str; 14] = [
    "return ", "if ", "elif ", "else ", "while ", "for ", "assert ", "raise ", "await ", "//",
    "# ", "* ", "\"", ".",
];

type FileVersion<'a> = Option<(&'a Path, &'a Arc<Document>)>;

/// What an edit does to one file.
pub struct Rewritten<'a> {
    pub before: FileVersion<'a>,
    pub after: FileVersion<'a>,
    /// The lines that go and those that come in their place, counted from 0.
    pub runs: &'a [(Range<usize>, Range<usize>)],
}

/// The warnings for an edit that is yet to be made. A rename has told of the `renamed` words itself.
pub fn still_used(query: Query<'_>, edit: &[Rewritten<'_>], renamed: &[String]) -> Vec<String> {
    let gone: Vec<Spot> = edit.iter().flat_map(|file| file.gone(query, renamed)).collect();
    let exporters: Vec<&Path> = edit.iter().filter_map(Rewritten::changed_exporter).collect();
    if gone.is_empty() && exporters.is_empty() {
        return Vec::new();
    }
    let (old, new) = programs(query, edit);
    let (mut warnings, mut unchecked) = (Vec::new(), Vec::new());
    let told: Vec<String> = gone.iter().map(Spot::word).chain(renamed.iter().cloned()).collect();
    for word in exporters.iter().flat_map(|path| lost_exports(&old, &new, path)) {
        let left =
            if told.contains(&word) { Vec::new() } else { importers(&old, &new, edit, &word) };
        let name = show_line(word.as_bytes());
        if query.budget.is_spent() {
            unchecked.push(name);
        } else if !left.is_empty() {
            warnings.push(format!("still_used: {name} at {}", places(&left, MOST_PLACES)));
        }
    }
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

/// The names that a file no longer gives its importers, though it may still declare them.
fn lost_exports(old: &Program<'_>, new: &Program<'_>, path: &Path) -> BTreeSet<String> {
    let exports = |program: &Program<'_>| program.file(path).map(|it| it.body(it.bindings.exports));
    let Some((before, after)) = exports(old).zip(exports(new)) else { return BTreeSet::new() };
    let words =
        before.scope().bindings.iter().map(|id| before.file.declaration(*id).word().to_owned());
    words.filter(|word| after.named(word, Space::ANY).is_empty()).collect()
}

/// The uses in untouched files that led somewhere, and now do not.
fn importers(
    old: &Program<'_>,
    new: &Program<'_>,
    edit: &[Rewritten<'_>],
    word: &str,
) -> Vec<Spot> {
    let files = Candidates::with_word(old, old.query, word).map(|it| it.files).unwrap_or_default();
    let is_untouched =
        |path: &Path| !edit.iter().any(|it| it.before.is_some_and(|it| it.0 == path));
    let all =
        files.iter().filter(|it| is_untouched(&it.0)).flat_map(|(path, it)| spots(path, it, word));
    all.filter(|it| is_resolved(old, it) && !is_resolved(new, it)).collect()
}

/// The uses that an edit leaves without their declaration.
#[derive(Default)]
struct Dangling {
    sure: Vec<Spot>,
    doubtful: Vec<Spot>,
    /// The interfaces that may require it.
    required: Vec<Spot>,
    has_namesakes: bool,
}

fn dangling(
    old: &Program<'_>,
    new: &Program<'_>,
    edit: &[Rewritten<'_>],
    target: &Spot,
) -> Option<Dangling> {
    let word = target.word();
    old.adopt(&target.path, target.document.clone());
    let candidates = Candidates::with_word(old, old.query, &word).ok()?;
    let (sorted, family) = sort(old, std::slice::from_ref(target), &candidates);
    let left = |certainty| -> Vec<Spot> {
        let uses = sorted.with(certainty).filter(|it| !it.is_declaration);
        uses.flat_map(|it| after_edit(&it.spot, edit, &word))
            .filter(|it| !is_resolved(new, it))
            .collect()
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
    let required = family.fitted(old).into_iter().filter_map(spot_of).filter(|_| !has_moved);
    let required: Vec<Spot> = required.flat_map(|it| after_edit(&it, edit, &word)).collect();
    Some(Dangling { sure, doubtful, required, has_namesakes })
}

/// The uses that an edit leaves without one declaration.
pub struct LostUses {
    pub name: String,
    pub spots: Vec<Spot>,
}

/// Doubtful uses come apart from sure ones, and only if nothing else has the name.
pub fn lost_uses(query: Query<'_>, edit: &[Rewritten<'_>]) -> Vec<LostUses> {
    let (old, new) = programs(query, edit);
    let mut lost = Vec::new();
    for target in edit.iter().flat_map(|file| file.gone(query, &[])) {
        let name = target.declared().map_or(target.word(), |it| full_name(it).into());
        let found = dangling(&old, &new, edit, &target).unwrap_or_default();
        let groups =
            std::iter::once(found.sure).chain((!found.has_namesakes).then_some(found.doubtful));
        lost.extend(groups.map(|spots| LostUses { name: name.clone(), spots }));
    }
    let exporters = edit.iter().filter_map(Rewritten::changed_exporter);
    for name in exporters.flat_map(|path| lost_exports(&old, &new, path)) {
        lost.push(LostUses { spots: importers(&old, &new, edit, &name), name });
    }
    lost
}

/// Before the edit, and after it.
fn programs<'q>(query: Query<'q>, edit: &[Rewritten<'_>]) -> (Program<'q>, Program<'q>) {
    let left = edit.iter().filter_map(|file| Some((file.before?.0.to_owned(), None)));
    let come =
        edit.iter().filter_map(|it| it.after).map(|it| (it.0.to_owned(), Some(it.1.clone())));
    (Program::new(query, PlannedFiles::new()), Program::new(query, left.chain(come).collect()))
}

fn uses_left(
    old: &Program<'_>,
    new: &Program<'_>,
    edit: &[Rewritten<'_>],
    target: &Spot,
) -> Option<String> {
    let Dangling { sure, doubtful, required, has_namesakes } = dangling(old, new, edit, target)?;
    let maybe = match has_namesakes && doubtful.len() > MOST_PLACES {
        true => format!("maybe in {}", counted(doubtful.len(), "doubtful place")),
        false => format!("maybe at {}", places(&doubtful, MOST_PLACES)),
    };
    let parts = [
        (&sure, format!("at {}", places(&sure, MOST_PLACES))),
        (&doubtful, maybe),
        (&required, format!("maybe for the interface at {}", places(&required, MOST_PLACES))),
    ];
    let parts: Vec<String> =
        parts.into_iter().filter(|it| !it.0.is_empty()).map(|it| it.1).collect();
    let lead = if sure.is_empty() { ", " } else { " " };
    (!parts.is_empty()).then(|| format!("{lead}{}", parts.join("; ")))
}

/// Where a use is once the edit is made: on its line, or on those that replace it.
fn after_edit(spot: &Spot, edit: &[Rewritten<'_>], word: &str) -> Vec<Spot> {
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
        let words = document.uses_within(&lensfs_workspace::budget::Budget::of(
            lensfs_workspace::limits::PARSE_TIME,
        ));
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
            .all(|meaning| meaning.open == OtherMeanings::No || !meaning.declarations.is_empty())
}

impl Rewritten<'_> {
    /// Its path, if it loses a line that exports, or in a Python package one that imports.
    fn changed_exporter(&self) -> Option<&Path> {
        let ((path, old), _) = self.before.zip(self.after)?;
        let is_package = path.ends_with("__init__.py");
        let is_export = |line: &[u8]| {
            line.starts_with(b"export ") || (is_package && !line.trim_ascii().is_empty())
        };
        let mut removed = self.runs.iter().flat_map(|run| lines_in(old, &run.0));
        (old.language?.ecosystem().is_some() && removed.any(is_export)).then_some(path)
    }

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

    /// The words that some run has in fewer places where a declaration's name could stand. Most edits
    /// have none, and so need no outline.
    fn lost_words<'d>(&'d self, old: &'d Document) -> FxHashSet<&'d [u8]> {
        let lost_in = |(removed, added): &(Range<usize>, Range<usize>)| {
            let mut balance: FxHashMap<&[u8], isize> = FxHashMap::default();
            let new = self.after.into_iter().flat_map(|(_, new)| lines_in(new, added));
            for (line, step) in
                lines_in(old, removed).map(|it| (it, 1)).chain(new.map(|it| (it, -1)))
            {
                leading_words(line)
                    .into_iter()
                    .for_each(|it| *balance.entry(it).or_default() += step);
            }
            balance.into_iter().filter(|(_, count)| *count > 0).map(|(word, _)| word)
        };
        self.runs.iter().flat_map(lost_in).collect()
    }
}

fn lines_in<'d>(document: &'d Document, lines: &Range<usize>) -> bstr::Lines<'d> {
    document.text()[document.span_of_lines(lines)].lines()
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
    for piece in line.split_inclusive(|byte| !is_name_byte(byte)) {
        let (word, mark) = match piece.split_last() {
            Some((mark, word)) if !is_name_byte(mark) => (word, *mark),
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
