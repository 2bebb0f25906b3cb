//! Facts from tree-sitter's grammars.
//!
//! No grammar knows all of its language, and none knows a macro. Where one objects, the text is
//! parsed again with what may have confused it written over. Offsets never change.

pub mod blind_spots;
mod c_tokens;
mod captures;
mod conditionals;
mod declarator;
mod macros;
mod recent;
mod scanner_guard;
mod templates;
mod walk;

use std::ops::Range;
use std::sync::OnceLock;

use lensfs_text::lines::{line_end, line_start};
use tree_sitter::{Language, Parser, Query, Tree};

pub use recent::RecentTrees;

use crate::error::ParseError;
use crate::facts::{Detail, SyntaxError};
use crate::parsed::Parsed;
use blind_spots::{BlindSpots, Rewrite, SpotPatterns, When};
use conditionals::Conditionals;
use scanner_guard::GuardedGrammar;

/// How much is parsed for one text, beyond the first time.
const RETRY_BYTES: usize = 3 << 20;
const MOST_ROUNDS: usize = 4;

pub struct Grammar {
    load: fn() -> Language,
    query_source: &'static str,
    blind_spots: &'static BlindSpots,
    tables: OnceLock<GuardedGrammar>,
    query: OnceLock<Query>,
    patterns: SpotPatterns,
}

/// One parse of a text, with some of it written over.
struct Reading {
    tree: Tree,
    errors: Vec<SyntaxError>,
    rewrites: Vec<Rewrite>,
}

/// The parses of one text.
struct Attempt<'a> {
    grammar: &'static Grammar,
    recent: &'a mut RecentTrees,
    retries_left: usize,
}

impl Grammar {
    pub const fn new(
        load: fn() -> Language,
        query_source: &'static str,
        blind_spots: &'static BlindSpots,
    ) -> Grammar {
        Grammar {
            load,
            query_source,
            blind_spots,
            tables: OnceLock::new(),
            query: OnceLock::new(),
            patterns: SpotPatterns::new(),
        }
    }

    pub fn prepare(&self) {
        self.query();
        self.patterns.prepare(self.blind_spots);
    }

    pub fn query(&self) -> &Query {
        self.query.get_or_init(|| {
            Query::new(&self.tables().grammar, self.query_source)
                .unwrap_or_else(|error| panic!("a grammar's query: {error}"))
        })
    }

    fn tables(&self) -> &GuardedGrammar {
        self.tables.get_or_init(|| GuardedGrammar::new((self.load)()))
    }

    fn run(&self, text: &[u8], old: Option<&Tree>) -> Result<Tree, ParseError> {
        let mut parser = Parser::new();
        parser.set_language(&self.tables().grammar).map_err(|_| ParseError::Crashed)?;
        self.tables().run(|| parser.parse(text, old)).flatten().ok_or(ParseError::TooDeep)
    }

    pub fn parse(
        &'static self,
        text: &[u8],
        detail: Detail,
        recent: &mut RecentTrees,
    ) -> Result<Parsed, ParseError> {
        // Go's grammar, for one, needs the last line to end.
        if text.last().is_some_and(|last| *last != b'\n') {
            let mut parsed = self.parse(&[text, b"\n"].concat(), detail, recent)?;
            parsed.map_offsets(|at| at.min(text.len()));
            return Ok(parsed);
        }
        let retries_left = RETRY_BYTES / text.len().max(1);
        let mut parsed = Parsed::default();
        let readings = Attempt { grammar: self, recent, retries_left }.read(text, &mut parsed)?;
        parsed.validity.errors = all_errors(&readings);
        let mut has_even_braces = true;
        for reading in readings.into_iter().filter(|_| detail >= Detail::Symbols) {
            has_even_braces &= reading.errors.is_empty() || walk::has_even_braces(&reading.tree);
            let first = parsed.declarations.len();
            captures::capture(self.query(), &reading.tree, text, &mut parsed);
            if detail >= Detail::Uses {
                walk::add_uses(&reading.tree, text, &mut parsed.uses);
            }
            blind_spots::restore(reading.rewrites, first, text, &mut parsed);
        }
        // A lost brace moves ends far from any error, and where bodies are not indented, as a
        // namespace's is not, nothing shows which.
        if !has_even_braces {
            parsed.doubt_all(text);
        }
        // What lies outside every `#if` is in each reading.
        parsed.declarations.sort_by_key(|found| (found.name.start, found.name.end));
        parsed
            .declarations
            .dedup_by(|later, first| later.name == first.name && later.kind == first.kind);
        Ok(parsed)
    }
}

impl Attempt<'_> {
    /// One reading, or with `#if` as many as it takes to see each branch.
    fn read(&mut self, text: &[u8], parsed: &mut Parsed) -> Result<Vec<Reading>, ParseError> {
        let spots = self.grammar.blind_spots;
        let whole = self.best_reading(text)?;
        let needs_branches = match spots.conditionals {
            Some(When::Always) => true,
            Some(_) => !whole.errors.is_empty(),
            None => false,
        };
        let Some(mut conditionals) = needs_branches.then(|| Conditionals::find(text)).flatten()
        else {
            return Ok(vec![whole]);
        };
        let mut readings = Vec::new();
        while self.may_retry()
            && let Some(one_way) = conditionals.next_way(text)
        {
            readings.push(self.best_reading(&one_way)?);
        }
        let is_better = damage(&all_errors(&readings)) <= damage(&whole.errors);
        if spots.conditionals != Some(When::Always) && !is_better {
            return Ok(vec![whole]);
        }
        conditionals.report(parsed);
        Ok(if readings.is_empty() { vec![whole] } else { readings })
    }

    fn may_retry(&mut self) -> bool {
        self.retries_left.checked_sub(1).map(|left| self.retries_left = left).is_some()
    }

    /// Writes over the blind spots near the errors, for as long as there are more of them.
    fn best_reading(&mut self, text: &[u8]) -> Result<Reading, ParseError> {
        let (patterns, spots) = (&self.grammar.patterns, self.grammar.blind_spots);
        let mut best = self.reading(text, patterns.find(spots, When::Always, text))?;
        if best.errors.is_empty() {
            return Ok(best);
        }
        let mut unused = patterns.find(spots, When::NearError, text);
        let (mut used, mut errors) = (best.rewrites.clone(), best.errors.clone());
        for _ in 0..MOST_ROUNDS {
            let (places, before) = (surroundings(&errors, text), used.len());
            let is_near = |rewrite: &Rewrite| {
                let next = places.partition_point(|place| place.end < rewrite.span.start);
                rewrite.when == When::AnyError
                    || places.get(next).is_some_and(|place| place.start <= rewrite.span.end)
            };
            for when in [When::AnyError, When::NearError, When::LastResort] {
                if used.len() == before {
                    used.extend(unused.extract_if(.., |one| one.when == when && is_near(one)));
                }
            }
            if used.len() == before || !self.may_retry() {
                break;
            }
            let reading = self.reading(text, used.clone())?;
            errors = reading.errors.clone();
            if damage(&errors) < damage(&best.errors) {
                best = reading;
            }
        }
        Ok(best)
    }

    fn reading(&mut self, text: &[u8], mut rewrites: Vec<Rewrite>) -> Result<Reading, ParseError> {
        let tree = self.recent.parse(self.grammar, &blind_spots::apply(&mut rewrites, text))?;
        let (mut errors, closer) = (walk::errors(&tree), self.grammar.blind_spots.closer);
        errors.extend(closer.into_iter().flat_map(|word| walk::stray_closers(&tree, text, word)));
        Ok(Reading { errors, tree, rewrites })
    }
}

fn all_errors(readings: &[Reading]) -> Vec<SyntaxError> {
    let mut seen = rustc_hash::FxHashSet::default();
    let errors = readings.iter().flat_map(|reading| &reading.errors);
    errors.filter(|error| seen.insert(error.span.clone())).cloned().collect()
}

/// A missing token spans nothing, and counts as a line would.
fn damage(errors: &[SyntaxError]) -> usize {
    errors.iter().map(|error| 40 + error.span.len()).sum()
}

/// The errors' lines and their neighbours, in order and apart.
fn surroundings(errors: &[SyntaxError], text: &[u8]) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = errors.iter().map(|error| error.span.clone()).collect();
    spans.sort_by_key(|span| span.start);
    let mut places: Vec<Range<usize>> = Vec::new();
    for span in spans {
        if places.last().is_some_and(|last| span.end + 80 < last.end) {
            continue;
        }
        let start = line_start(text, line_start(text, span.start).saturating_sub(1));
        let end = line_end(text, line_end(text, span.end.min(text.len())));
        match places.last_mut().filter(|last| start <= last.end) {
            Some(last) => last.end = last.end.max(end),
            None => places.push(start..end),
        }
    }
    places
}
