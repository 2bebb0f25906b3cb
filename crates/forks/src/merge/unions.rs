//! Keeping both, where two sides have only added declarations or imports at one place.

use std::ops::Range;

use bstr::ByteSlice;
use lensfs_workspace::document::Document;

use super::imports::end_of_import;
use super::lines::{Region, Texts};

/// What one side has added: each declaration or import, with the blank lines and comments before it.
/// Blank lines at the end are the last item.
type AddedItems = Vec<Range<usize>>;

/// The base's line before which both additions go, and their text. That line may differ from the
/// region's within `room`, since an addition that ends as it begins can be seen at several places.
pub fn union(
    texts: &Texts<'_>,
    region: &Region,
    room: Range<usize>,
    documents: [&Document; 2],
) -> Option<(usize, Vec<u8>)> {
    let is_code = documents.iter().all(|it| it.language.is_some_and(|language| language.is_code()));
    if !region.base.is_empty() || !is_code {
        return None;
    }
    let slides = |direction: isize| {
        let can_slide = move |by: &isize| {
            (0..2).all(|side| {
                let (lines, Range { start, end }) = (&texts.sides[side], &region.sides[side]);
                let at = |line: &usize| {
                    lines.get(line.checked_add_signed(if *by < 0 { *by } else { by - 1 })?)
                };
                at(start).is_some() && at(start) == at(end)
            })
        };
        let is_in_room = |by: &isize| {
            region
                .base
                .start
                .checked_add_signed(*by)
                .is_some_and(|line| (room.start..=room.end).contains(&line))
        };
        (1..)
            .map(move |step| step * direction)
            .take_while(is_in_room)
            .take_while(can_slide)
            .collect::<Vec<_>>()
    };
    [vec![0], slides(1), slides(-1)].concat().into_iter().find_map(|by| {
        let added = |side: usize| {
            let Range { start, end } = region.sides[side];
            items(
                documents[side],
                &texts.sides[side],
                start.saturating_add_signed(by)..end.saturating_add_signed(by),
            )
        };
        let text = |side: usize| {
            Some(added(side)?.into_iter().map(|item| texts.sides[side][item].concat()).collect())
        };
        let [first, second] = in_order([text(0)?, text(1)?])?;
        let is_new = |item: &Vec<u8>| {
            item.trim().is_empty() || !first.iter().any(|it| it.trim() == item.trim())
        };
        let second: Vec<Vec<u8>> = second.into_iter().filter(is_new).collect();
        let mut both = first.concat();
        if !both.ends_with(b"\n") {
            both.extend(if both.contains_str("\r\n") { "\r\n" } else { "\n" }.as_bytes());
        }
        both.extend(second.concat());
        Some((region.base.start.saturating_add_signed(by), both))
    })
}

/// Where indentation gives a declaration its parent, a method cannot follow a function: it would
/// become a part of that.
fn in_order([one, other]: [Vec<Vec<u8>>; 2]) -> Option<[Vec<Vec<u8>>; 2]> {
    let indents = |items: &[Vec<u8>]| -> Vec<usize> {
        let first_lines =
            items.iter().filter_map(|item| item.lines().find(|line| !line.trim().is_empty()));
        first_lines.map(|line| line.len() - line.trim_start().len()).collect()
    };
    let may_follow =
        |first, second| indents(first).into_iter().min() >= indents(second).first().copied();
    match (may_follow(&one, &other), may_follow(&other, &one)) {
        (true, _) => Some([one, other]),
        (_, is_possible) => is_possible.then_some([other, one]),
    }
}

/// `None` if these lines hold anything else.
fn items(document: &Document, lines: &[&[u8]], added: Range<usize>) -> Option<AddedItems> {
    let outline = document.outline().ok().filter(|it| !it.partial)?;
    let span = document.span_of_lines(&added);
    let line_of = |offset: usize| document.lines().line_at(offset) - 1;
    let (mut items, mut start, mut line) = (AddedItems::new(), added.start, added.start);
    while line < added.end {
        let own = document.span_of_lines(&(line..line + 1));
        let first = own.end - document.text()[own.clone()].trim_ascii_start().len();
        let starts_here =
            |it: &Range<usize>| (own.start..=first).contains(&it.start) && it.end <= span.end;
        // A variable in a function is a statement, whose place among the others matters.
        let is_declaration = |it: &&lensfs_workspace::outline::Symbol| {
            let is_local = it.parent.is_some_and(|parent| {
                outline.symbols[parent].kind == lensfs_syntax::SymbolKind::Fn
            });
            starts_here(&it.span) && it.is_whole_lines && it.doubt.is_none() && !is_local
        };
        if first == own.end {
            line += 1;
        } else if let Some(symbol) = outline.symbols.iter().find(is_declaration) {
            line = line_of(symbol.span.end - 1) + 1;
            items.push(std::mem::replace(&mut start, line)..line);
        } else if let Some(comment) = outline.comments.iter().find(|it| starts_here(it)) {
            line = line_of(comment.end - 1) + 1;
        } else {
            line = end_of_import(lines, line).filter(|end| *end <= added.end)?;
            items.push(std::mem::replace(&mut start, line)..line);
        }
    }
    (!items.is_empty())
        .then(|| [items, Vec::from_iter((start < added.end).then_some(start..added.end))].concat())
}
