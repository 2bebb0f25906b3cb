//! What both forms of `show` share: a list of names, each answered by passages.

use std::fmt::Write;

use bstr::ByteSlice;
use lensfs_search::is_aside;
use lensfs_syntax::SymbolKind;
use serde_json::{Value, json};

use super::{Passage, Room, fit, note_shown};
use crate::views::Context;
use crate::views::viewed_file::ViewedFile;
use lensfs_text::scan::show_line;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::decode;
use lensfs_workspace::outline::{Symbol, counted};

/// Tokens for each name, so that asking for several at once never gives less of one.
pub const BUDGET: usize = 4000;
/// The most lines that are shown before the first member of a folded type.
const HEAD_LINES: usize = 8;
const LONGEST_BRIEF_SUITE: usize = 40;
const MOST_LISTED: usize = 20;

#[derive(Default)]
pub struct Shown {
    passages: Vec<Passage>,
    /// Further declarations of the same name, for which there was no room.
    left_out: Vec<Passage>,
    /// Each name that was not found, and what there is to say of it.
    missing: Vec<(String, String)>,
    /// Clauses on what a walk left out.
    pub omissions: String,
    pub is_limited: bool,
}

pub fn names(context: &Context<'_>) -> Result<Vec<String>> {
    let name = |escaped: &[u8]| decode(escaped).to_str_lossy().trim().to_owned();
    let mut names: Vec<String> = context.escaped_argument.split_str(",").map(name).collect();
    names.retain(|name| !name.is_empty());
    if names.is_empty() {
        fail!(INVAL, "give names, with commas between them");
    }
    Ok(names)
}

impl Shown {
    /// Adds the passages for one name, but none that an earlier name gave.
    pub fn add(&mut self, mut passages: Vec<Passage>, budget: usize, context: &Context<'_>) {
        passages.retain(|new| self.passages.iter().all(|old| old.header() != new.header()));
        // Further declarations of the name are shown whole or only listed, and never folded.
        let mut room = budget;
        let whole = passages.iter().take_while(|passage| {
            let fits = passage.fits(room);
            room = room.saturating_sub(passage.whole_cost());
            fits
        });
        let count = whole.count();
        let mut rest = passages.split_off(count);
        let room = budget.saturating_sub(passages.iter().map(Passage::whole_cost).sum());
        let left_out =
            if room < budget / 4 { std::mem::take(&mut rest) } else { fit(&mut rest, room) };
        passages.append(&mut rest);
        note_shown(&passages, context);
        self.left_out.extend(left_out.into_iter().map(Passage::emptied));
        self.passages.extend(passages);
    }

    pub fn add_missing(&mut self, name: &str, hint: String) {
        self.missing.push((show_line(name.as_bytes()), hint));
    }

    pub fn text(&self) -> String {
        let mut text: String = self.passages.iter().map(Passage::text).collect();
        for passage in self.left_out.iter().take(MOST_LISTED) {
            let _ = writeln!(text, "== {} …", passage.header());
        }
        for (name, hint) in &self.missing {
            let _ = writeln!(text, "== no {name}{}{hint}", if hint.is_empty() { "" } else { "; " });
        }
        let mut notes = String::new();
        if self.left_out.len() > MOST_LISTED || self.is_limited {
            notes += "; more namesakes are in .@def";
        }
        if !self.left_out.is_empty() || self.passages.iter().any(Passage::is_folded) {
            notes += "; folded: FILE.@show/A-B gives those lines, and ,budget=0 all";
        }
        if let Some(notes) = (notes + &self.omissions).strip_prefix("; ") {
            let _ = writeln!(text, "({notes})");
        }
        text
    }

    pub fn json(&self) -> Value {
        let missing = |(name, hint): &(String, String)| json!({ "name": name, "hint": hint });
        json!({
            "symbols": self.passages.iter().chain(&self.left_out).map(Passage::json).collect::<Value>(),
            "missing": self.missing.iter().map(missing).collect::<Value>(),
            "limited": self.is_limited || !self.omissions.is_empty(),
        })
    }
}

/// A passage for each of the symbols, which are in order, or for each run of overloads.
pub fn passages_of(file: &ViewedFile, symbols: &[&Symbol], room: Room) -> Vec<Passage> {
    let text = file.document().text();
    let is_inner = |symbol: &Symbol| {
        let holds = |outer: &&Symbol| {
            outer.span.start <= symbol.span.start && symbol.span.end <= outer.span.end
        };
        // In a lock file, a package is also a table or a key.
        let is_better = |other: &&Symbol| {
            other.kind == SymbolKind::Package && symbol.kind != SymbolKind::Package
        };
        symbols.iter().any(|outer| holds(outer) && (outer.span != symbol.span || is_better(outer)))
    };
    let outer: Vec<&Symbol> = symbols.iter().copied().filter(|symbol| !is_inner(symbol)).collect();
    let are_overloads = |a: &&Symbol, b: &&Symbol| {
        let between = text.get(a.span.end..b.span.start);
        a.name == b.name && between.is_none_or(|between| between.trim_ascii().is_empty())
    };
    let passage = |overloads: &[&Symbol]| {
        let (first, last) = (overloads[0], overloads[overloads.len() - 1]);
        let passage = passage_of(file, first, last, None, room);
        match counted(&first.address).filter(|_| overloads.len() > 1) {
            Some((name, _)) => passage.named(name),
            None => passage,
        }
    };
    outer.chunk_by(are_overloads).map(passage).collect()
}

/// The passage from `first` through `last`. If that is too large, it shows only the members'
/// signatures. With no members, it shows the start and the lines around `focus`.
pub fn passage_of(
    file: &ViewedFile,
    first: &Symbol,
    last: &Symbol,
    focus: Option<usize>,
    room: Room,
) -> Passage {
    let lines = file.document().lines();
    let (start, end) = lines.lines_of(&(first.span.start..last.span.end));
    let (head, new) =
        (lines.line_at(last.name_span.start), || Passage::new(file, start..=end, Some(last)));
    let distance = |line: usize| line.abs_diff(focus.unwrap_or(head));
    let whole =
        new().with_lines(file, room, |line| Some(if line == head { 0 } else { distance(line) }));
    let is_member =
        |symbol: &&Symbol| symbol.depth == last.depth + 1 && last.span.contains(&symbol.span.start);
    let members: Vec<&Symbol> =
        file.outline().iter().flat_map(|all| &all.symbols).filter(is_member).collect();
    let held: usize = members.iter().map(|member| member.span.len()).sum();
    // A class of tests is asked for to see how tests are written, and its first shows that.
    let is_suite = room.is_brief
        && room.budget != usize::MAX
        && is_aside(&file.path)
        && end - start >= LONGEST_BRIEF_SUITE;
    // A function is not summed up by the few helpers that it declares.
    if (whole.fits(room.budget) && !is_suite) || focus.is_some() || held < last.span.len() / 3 {
        return whole;
    }
    let first_member = lines.lines_of(&members[0].span);
    let is_head = |line: &usize| match is_suite {
        true => (head..=first_member.1).contains(line),
        false => (head..head + HEAD_LINES).contains(line) && *line < first_member.0,
    };
    let mut folded = new().with_lines(file, room, |line| is_head(&line).then_some(0));
    for (place, member) in members.into_iter().enumerate().skip(usize::from(is_suite)) {
        folded.add_member(file, member, place);
    }
    folded
}
