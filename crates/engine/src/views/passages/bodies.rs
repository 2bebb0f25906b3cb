//! The symbols around a search's matches, each once.

use std::fmt::Write;

use serde_json::Value;

use super::{Passage, Room, fit, note_shown};
use crate::views::Context;
use crate::views::viewed_file::ViewedFile;
use lensfs_search::{FileHits, is_aside};
use lensfs_text::scan::counted;
use lensfs_workspace::outline::Symbol;

pub const BUDGET: usize = 2000;
/// The lines of context on each side of a match that is among a type's members, or in no symbol.
const AROUND: usize = 2;
/// Multiplies a line's distance from a match in tests and the like, so that those fold first.
const ASIDE_FACTOR: usize = 8;
/// With `,brief`, a symbol longer than this keeps only the lines within `BRIEF_REACH` of a match,
/// unless the line of its name matches.
const LONGEST_BRIEF: usize = 20;
const BRIEF_REACH: usize = 3;
/// No passage costs less, which bounds the files that are worth parsing.
const LEAST_TOKENS: usize = 12;
const MOST_LISTED: usize = 12;

pub struct Bodies {
    passages: Vec<Passage>,
    /// The files with matches that had no room.
    left_out: Vec<String>,
}

impl Bodies {
    pub fn around(files: &[FileHits], room: Room, context: &Context<'_>) -> Bodies {
        let mut files: Vec<&FileHits> = files.iter().filter(|file| !file.hits.is_empty()).collect();
        files.sort_by_key(|file| is_aside(&file.path));
        let (mut passages, mut unread) = (Vec::new(), Vec::new());
        for hits in files {
            let has_room =
                passages.len() <= room.budget / LEAST_TOKENS && !context.budget.is_spent();
            match has_room.then(|| ViewedFile::at(&hits.path, context)) {
                Some(Ok(mut file)) => {
                    // Without symbols, there are still the lines.
                    let _ = file.parse(context);
                    passages.extend(passages_in(&file, hits, room));
                }
                _ => unread.push(lensfs_text::scan::show_path(&hits.path)),
            }
        }
        let mut left_out: Vec<String> = fit(&mut passages, room.budget)
            .iter()
            .map(|it| it.path().to_owned())
            .chain(unread)
            .collect();
        left_out.dedup();
        note_shown(&passages, context);
        Bodies { passages, left_out }
    }

    pub fn text(&self) -> String {
        let mut text: String = self.passages.iter().map(Passage::text).collect();
        if !self.left_out.is_empty() {
            let listed = self.left_out[..self.left_out.len().min(MOST_LISTED)].join(", ");
            let more = if self.left_out.len() > MOST_LISTED { ", …" } else { "" };
            let files = counted(self.left_out.len(), "file");
            let _ = writeln!(text, "(past ,budget=N: matches in {files}: {listed}{more})");
        }
        text
    }

    pub fn add_keys(&self, answer: &mut Value) {
        answer["symbols"] = self.passages.iter().map(Passage::json).collect();
        answer["left_out"] = self.left_out.as_slice().into();
    }
}

fn passages_in(file: &ViewedFile, hits: &FileHits, room: Room) -> Vec<Passage> {
    let lines = file.document().lines();
    let matches = hits.hits.iter().filter(|hit| hit.is_match).map(|hit| hit.line);
    // The file may have shrunk since it was searched.
    let matches: Vec<usize> = matches.filter(|line| *line <= lines.count()).collect();
    let factor = if is_aside(&file.path) { ASIDE_FACTOR } else { 1 };
    let distance = |line: usize| {
        let next = matches.partition_point(|at| *at < line);
        let near = matches[next.saturating_sub(1)..].iter().take(2);
        near.map(|at| at.abs_diff(line)).min().unwrap_or(0)
    };
    let mut groups: Vec<(usize, usize, Option<&Symbol>, bool)> = Vec::new();
    for &line in &matches {
        let (symbol, is_whole) = symbol_around(file, line);
        let own = symbol.map_or((1, lines.count()), |symbol| lines.lines_of(&symbol.span));
        let around = if room.is_brief && is_comment(file, line) { 0 } else { AROUND };
        let near = (line.saturating_sub(around).max(own.0), own.1.min(line + around));
        let (first, last) = if is_whole { own } else { near };
        groups.push((first, last, symbol, is_whole));
    }
    groups.sort_by_key(|(first, last, ..)| (*first, std::cmp::Reverse(*last)));
    groups.dedup_by(|next, kept| {
        let is_joined = !kept.3 && !next.3 && next.0 <= kept.1 + 1;
        let is_held = next.1 <= kept.1;
        if is_joined {
            kept.1 = kept.1.max(next.1);
        } else if !is_held && !next.3 {
            next.0 = next.0.max(kept.1 + 1);
        } else if !is_held && !kept.3 {
            kept.1 = kept.1.min(next.0 - 1).max(kept.0);
        }
        is_joined || is_held
    });
    let passage = |(first, last, symbol, _): (usize, usize, Option<&Symbol>, bool)| {
        let head = symbol.map(|symbol| lines.line_at(symbol.name_span.start));
        // The header already names the symbol, so its first line is folded before any match is.
        let is_asked_for = head.is_some_and(|head| matches.binary_search(&head).is_ok());
        let is_cut = room.is_brief && last - first >= LONGEST_BRIEF && !is_asked_for;
        let reach = if is_cut { BRIEF_REACH } else { usize::MAX };
        let far = |line| {
            let far =
                (distance(line) * factor).min(if Some(line) == head { 1 } else { usize::MAX });
            Some(far).filter(|far| *far <= reach)
        };
        Passage::new(file, first..=last, symbol).with_lines(file, room, far)
    };
    groups.into_iter().map(passage).collect()
}

fn is_comment(file: &ViewedFile, line: usize) -> bool {
    let at = first_word(file, line);
    file.outline().is_some_and(|outline| outline.comments.iter().any(|it| it.contains(&at)))
}

/// Where a line's indentation ends.
fn first_word(file: &ViewedFile, line: usize) -> usize {
    let span = file.document().lines().span(line, line);
    (span.end - file.document().text()[span.clone()].trim_ascii_start().len()).min(span.end - 1)
}

/// The symbol around a line, and whether to show it whole. A function or other leaf is shown whole,
/// and a type with members is not.
fn symbol_around(file: &ViewedFile, line: usize) -> (Option<&Symbol>, bool) {
    use lensfs_syntax::SymbolKind::{Fn, Section};
    let (at, Some(outline)) = (first_word(file, line), file.outline()) else {
        return (None, false);
    };
    let Some(inner) = outline.enclosing(&(at..at + 1)) else { return (None, false) };
    let outward = std::iter::successors(Some(inner), |it| Some(&outline.symbols[it.parent?]));
    if let Some(function) = outward.filter(|symbol| symbol.kind == Fn).last() {
        return (Some(function), true);
    }
    let next = outline.symbols.partition_point(|symbol| symbol.span.start <= inner.span.start);
    let has_members = outline.symbols.get(next).is_some_and(|it| it.span.start < inner.span.end);
    (Some(inner), !has_members && inner.kind != Section)
}
