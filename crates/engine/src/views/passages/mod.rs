//! Passages of code under their path and lines. To fit a budget of tokens, the lines that matter
//! least are folded away.

pub mod bodies;
pub mod declarations;
mod prose;

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::{Range, RangeInclusive};

use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::stale::SpanRead;
use crate::views::Context;
use crate::views::tokens::tokens;
use crate::views::viewed_file::ViewedFile;
use crate::views::viewed_file::findings::{self, FindingRow};
use lensfs_search::Hit;
use lensfs_text::lines::without_ending;
use lensfs_text::scan::{show, show_path};
use lensfs_workspace::name::{Options, encode};
use lensfs_workspace::outline::Symbol;
use prose::long_comments;

/// A longer line is generated, and is cut as a search cuts it.
const LONGEST_LINE: usize = 2000;
/// Folding fewer lines than this would save nothing.
const SHORTEST_FOLD: usize = 3;
/// The most spans of one answer that are remembered, to detect a stale write.
const MOST_NOTED: usize = 64;

/// How much a passage may take.
#[derive(Clone, Copy)]
pub struct Room {
    pub budget: usize,
    /// Long comments are folded, even if they would fit.
    pub is_brief: bool,
}

impl Room {
    pub fn parse(options: &mut Options, usual_budget: usize) -> Room {
        Room {
            budget: options.cap("budget").unwrap_or(usual_budget),
            is_brief: options.flag("brief"),
        }
    }
}

pub struct Passage {
    path: String,
    /// Its name and kind, if it is a symbol.
    symbol: Option<(String, &'static str)>,
    lines: RangeInclusive<usize>,
    /// In a notebook, the symbol's span, which lies in JSON strings.
    in_strings: Option<Range<usize>>,
    /// In order. Those that could never fit are not among them.
    rows: Vec<PassageLine>,
    warnings: Vec<FindingRow>,
    read: SpanRead,
}

struct PassageLine {
    /// The lines that the text stands for: several, if it is a fold or a signature.
    numbers: RangeInclusive<usize>,
    form: PassageForm,
    /// The distance from what the reader asked about. The farthest lines are folded first.
    distance: usize,
    text: String,
    tokens: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum PassageForm {
    Source,
    Signature,
    FoldedComment,
}

impl Passage {
    /// With no text yet.
    pub fn new(
        file: &ViewedFile,
        lines: RangeInclusive<usize>,
        symbol: Option<&Symbol>,
    ) -> Passage {
        let span = file.document().lines().span(*lines.start(), *lines.end());
        Passage {
            path: show_path(&file.path),
            symbol: symbol.map(|symbol| (encode(&symbol.address), symbol.kind.name())),
            in_strings: symbol.filter(|_| file.document().is_notebook()).map(|it| it.span.clone()),
            rows: Vec::new(),
            warnings: findings::within(file, span),
            read: file.read_of(lines.clone()),
            lines,
        }
    }

    /// For overloads, which are under the name that they share.
    pub fn named(mut self, name: &str) -> Passage {
        self.symbol.iter_mut().for_each(|symbol| symbol.0 = encode(name));
        self
    }

    /// Adds each line for which `distance` gives one. A line costs at least a token, so none is
    /// kept whose distance exceeds the budget.
    pub fn with_lines(
        mut self,
        file: &ViewedFile,
        room: Room,
        distance: impl Fn(usize) -> Option<usize>,
    ) -> Passage {
        let mut folds = if room.is_brief { long_comments(file, &self.lines) } else { Vec::new() };
        // A comment is shown where it is what was asked about.
        folds.retain(|fold| fold.clone().all(|line| distance(line).is_some_and(|far| far > 0)));
        for number in self.lines.clone() {
            let Some(distance) = distance(number).filter(|far| *far <= room.budget) else {
                continue;
            };
            let fold = folds.get(folds.partition_point(|fold| *fold.end() < number));
            if let Some(fold) = fold.filter(|fold| fold.contains(&number)) {
                if number == *fold.start() {
                    self.push(
                        fold.clone(),
                        PassageForm::FoldedComment,
                        distance,
                        format!("… {}", label(fold)),
                    );
                }
                continue;
            }
            let line = self.source_of(file, file.document().lines().span(number, number));
            let line = without_ending(&line);
            let is_long = line.len() > LONGEST_LINE;
            let text = if is_long { show(&Hit::at(0, line, 0..0).text) } else { show(line) };
            self.push(number..=number, PassageForm::Source, distance, text);
        }
        self
    }

    fn source_of<'a>(&self, file: &'a ViewedFile, line: Range<usize>) -> Cow<'a, [u8]> {
        let text = &file.shown()[line.clone()];
        let Some(span) = &self.in_strings else { return text.into() };
        let start = match line.contains(&span.start) {
            true => span.start - line.start,
            false => text.find_byte(b'"').map_or(0, |quote| quote + 1),
        };
        let end = text.rfind_byte(b'"').unwrap_or(0).min(span.end.saturating_sub(line.start));
        file.document().source(text.get(start..end).unwrap_or_default())
    }

    /// Adds a member's signature in place of its lines.
    pub fn add_member(&mut self, file: &ViewedFile, member: &Symbol, distance: usize) {
        let (first, last) = file.document().lines().lines_of(&member.span);
        let text = format!(" {} {}", label(&(first..=last)), member.signature(file.shown()));
        self.push(first..=last, PassageForm::Signature, distance, text);
    }

    fn push(
        &mut self,
        numbers: RangeInclusive<usize>,
        form: PassageForm,
        distance: usize,
        text: String,
    ) {
        self.rows.push(PassageLine { numbers, form, distance, tokens: tokens(&text) + 1, text });
    }

    /// Whether all its lines are there, and would fit.
    pub fn fits(&self, budget: usize) -> bool {
        let rows = self.rows.iter().filter(|row| row.form != PassageForm::Signature);
        let held: usize = rows.map(|row| row.numbers.clone().count()).sum();
        held == self.lines.clone().count() && self.whole_cost() <= budget
    }

    pub fn whole_cost(&self) -> usize {
        self.cost(usize::MAX)
    }

    pub fn emptied(self) -> Passage {
        Passage { rows: Vec::new(), ..self }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn header(&self) -> String {
        let name = self.symbol.as_ref().map(|(name, _)| format!(" {name}")).unwrap_or_default();
        format!("{}:{}{name}", self.path, label(&self.lines))
    }

    /// The rows within a distance, and those of folds that are too short.
    fn kept(&self, reach: usize) -> impl Iterator<Item = &PassageLine> {
        let runs = self.rows.chunk_by(move |a, b| (a.distance <= reach) == (b.distance <= reach));
        runs.filter(move |run| run[0].distance <= reach || run.len() < SHORTEST_FOLD).flatten()
    }

    fn cost(&self, reach: usize) -> usize {
        const FOLD_TOKENS: usize = 6;
        let folds =
            self.rows.windows(2).filter(|it| it[0].distance <= reach && it[1].distance > reach);
        let rows: usize = self.kept(reach).map(|row| row.tokens).sum();
        tokens(&self.header()) + 3 + rows + folds.count() * FOLD_TOKENS
    }

    /// The text, and whether anything is folded. What lies between members is not told of.
    fn body(&self) -> (String, bool) {
        let (mut text, mut next, mut is_folded) = (String::new(), *self.lines.start(), false);
        let mut fold = |text: &mut String, lines: RangeInclusive<usize>, is_told: bool| {
            is_folded |= !lines.is_empty();
            if !lines.is_empty() && is_told {
                let _ = writeln!(text, "… {}", label(&lines));
            }
        };
        let mut is_among_members = false;
        for row in &self.rows {
            fold(&mut text, next..=row.numbers.start() - 1, !is_among_members);
            let _ = writeln!(text, "{}", row.text);
            (next, is_among_members) = (row.numbers.end() + 1, row.form == PassageForm::Signature);
        }
        let rest = next..=*self.lines.end();
        fold(&mut text, rest.clone(), !is_among_members || rest.count() >= SHORTEST_FOLD);
        (text, is_folded || is_among_members)
    }

    pub fn is_folded(&self) -> bool {
        self.body().1
    }

    pub fn text(&self) -> String {
        format!("== {}\n{}{}", self.header(), findings::text(&self.warnings), self.body().0)
    }

    pub fn json(&self) -> Value {
        let ((text, is_folded), (name, kind)) = (self.body(), self.symbol.clone().unzip());
        json!({
            "path": self.path,
            "name": name,
            "kind": kind,
            "start": self.lines.start(),
            "end": self.lines.end(),
            "folded": is_folded || self.rows.iter().any(|row| row.form == PassageForm::FoldedComment),
            "warnings": self.warnings,
            "text": text,
        })
    }
}

fn label(lines: &RangeInclusive<usize>) -> String {
    match (lines.start(), lines.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    }
}

/// Folds the passages as little as fits. Gives back the last ones, if even so there is no room.
pub fn fit(passages: &mut Vec<Passage>, budget: usize) -> Vec<Passage> {
    let mut spent = 0;
    let has_room = |passage: &&Passage| {
        spent += passage.cost(0);
        spent <= budget
    };
    let count = passages.iter().take_while(has_room).count().max(1).min(passages.len());
    let left_out = passages.split_off(count);
    let mut reaches: Vec<usize> =
        passages.iter().flat_map(|passage| &passage.rows).map(|row| row.distance).collect();
    reaches.sort_unstable();
    reaches.dedup();
    let fits = |reach: &usize| passages.iter().map(|it| it.cost(*reach)).sum::<usize>() <= budget;
    let reach = reaches[..reaches.partition_point(fits)].last().copied().unwrap_or(0);
    for passage in passages {
        let mut room = budget;
        // Only a first passage can be over the budget, with so many matches.
        let has_room = |row: &&PassageLine| {
            let had_room = room > 0;
            room = room.saturating_sub(row.tokens);
            had_room
        };
        let kept: Vec<usize> =
            passage.kept(reach).take_while(has_room).map(|row| *row.numbers.start()).collect();
        passage.rows.retain(|row| kept.binary_search(row.numbers.start()).is_ok());
    }
    left_out
}

/// Says that the view shows the lines that the passages have kept.
pub fn note_shown(passages: &[Passage], context: &Context<'_>) {
    let follows = |a: &PassageLine, b: &PassageLine| {
        a.form == PassageForm::Source
            && b.form == PassageForm::Source
            && a.numbers.end() + 1 == *b.numbers.start()
    };
    let reads = passages.iter().flat_map(|passage| {
        let runs = passage.rows.chunk_by(follows).filter(|run| run[0].form == PassageForm::Source);
        runs.map(|run| SpanRead {
            lines: *run[0].numbers.start()..=*run[run.len() - 1].numbers.end(),
            ..passage.read.clone()
        })
    });
    context.shown.borrow_mut().extend(reads.take(MOST_NOTED));
}
