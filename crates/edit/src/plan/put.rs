//! Putting text at a position: a range, a symbol, a declaration or some exact text.

use std::ops::Range;
use std::rc::Rc;

use lensfs_syntax::Doubt;

use super::declaration::{DeclarationSite, around, dropped_remarks, end_of_body};
use super::occurrences::{Occurrence, Searches, places};
use super::splice::{InsertionOrder, Splice};
use super::{PlannedFile, cells, endings, list_item, nearest};
use crate::operation::{How, Needle, Place, Put};
use lensfs_text::lines::{bom_length, without_ending};
use lensfs_workspace::document::{Document, hash};
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::check_size;

#[derive(Default)]
pub struct Placed {
    pub splices: Vec<Splice>,
    pub matches: usize,
    pub warning: Option<String>,
}

/// What reading a writable view gives, which is also what `as_read` is the hash of.
pub fn read_span(document: &Document, place: &Place) -> Result<Range<usize>> {
    match place {
        Place::Lines(range) => range.clamped(document.lines()),
        Place::LastLines(count) => {
            let lines = document.lines();
            Ok(lines.after(lines.count().saturating_sub(*count))..document.text().len())
        }
        Place::Symbol(name) => {
            Ok(document.outline()?.resolve(name, document.lines())?.span.clone())
        }
        _ => Ok(0..document.text().len()),
    }
}

/// A file that `is_one_of_many` has only a share of the matches that `count` is of.
pub fn splices(subject: PlannedFile<'_>, put: &Put, is_one_of_many: bool) -> Result<Placed> {
    let (document, content) = (subject.document, put.content.bytes());
    document.require_plain()?;
    let (text, lines) = (document.text(), document.lines());
    if put.as_read.is_some_and(|read| {
        let is_same = |bytes: &[u8]| hash(bytes) == read || hash(&document.source(bytes)) == read;
        !read_span(document, &put.place).is_ok_and(|span| is_same(&text[span]))
    }) {
        fail!(STALE, "that span has changed since it was read; read it again");
    }
    let mut placed = Placed::default();
    let site = match &put.place {
        Place::File if put.how == How::Append => DeclarationSite::lines(text.len()..text.len()),
        Place::File => {
            let span = bom_length(text)..text.len();
            placed.warning = Some("whole_file_replace: no position was given".into());
            placed.splices.push(Splice::new(span.clone(), endings::fit(text, &span, content)));
            return Ok(placed);
        }
        Place::Lines(_) if put.as_read.is_some() => {
            DeclarationSite::lines(read_span(document, &put.place)?)
        }
        Place::Lines(range) => DeclarationSite::lines(range.exact(lines)?),
        Place::LastLines(count) if *count > lines.count() && put.as_read.is_none() => {
            fail!(INVAL, "the file has only {} lines", lines.count())
        }
        Place::LastLines(_) => DeclarationSite::lines(read_span(document, &put.place)?),
        Place::AfterLine(line) if *line > lines.count() => {
            fail!(INVAL, "line {line} is past the end; the file has {} lines", lines.count())
        }
        Place::AfterLine(line) => DeclarationSite::lines(lines.after(*line)..lines.after(*line)),
        Place::Symbol(name) => DeclarationSite::of(document.outline()?.resolve(name, lines)?),
        Place::Pattern(needle) => {
            let found;
            (found, placed.matches) = find(subject, needle, b"", ("pattern", is_one_of_many))?;
            around(subject, &found)?
        }
        Place::Old(needle) => return at_old(subject, put, needle, is_one_of_many),
    };
    let mut splice = match site.symbol.filter(|_| document.is_notebook()) {
        Some(_) if matches!(put.place, Place::Pattern(_)) => {
            fail!(INVAL, "`pattern` does not work in a notebook; give `symbol`, such as cells.2")
        }
        Some(symbol) => cells::splice(document, symbol, put)?,
        None => at_site(document, &site, put)?,
    };
    splice.symbol_at =
        site.symbol.filter(|_| put.how != How::Before).map(|symbol| symbol.name_span.start);
    if put.how == How::Replace {
        placed.warning = (site.symbol.filter(|_| !document.is_notebook()))
            .and_then(|symbol| dropped_remarks(document, symbol, content));
        splice.replaces_symbol = site.symbol.is_some();
        splice.must_declare = matches!(put.place, Place::Pattern(_)) && site.symbol.is_some();
        if matches!(put.place, Place::Pattern(_))
            && site.symbol.is_none()
            && !content.contains(&b'{')
        {
            fail!(
                INVAL,
                "`pattern` replaces the whole block around it, but the content is no block; use `old` to change just that text"
            );
        }
    }
    placed.splices.push(splice);
    Ok(placed)
}

fn at_site(document: &Document, site: &DeclarationSite<'_>, put: &Put) -> Result<Splice> {
    let (content, Range { start, end }) = (put.content.bytes(), site.span.clone());
    let is_removal = matches!(put.how, How::Replace | How::Delete) && content.is_empty();
    if let Some(splice) =
        site.symbol.filter(|_| is_removal).and_then(|it| list_item::removal(document, it))
    {
        return Ok(splice);
    }
    let depth = site.symbol.map(|symbol| symbol.depth);
    let following = |inside: isize| {
        depth.map_or(InsertionOrder::Between, |depth| {
            InsertionOrder::Following(-2 * depth as isize - inside)
        })
    };
    let line = without_ending(content);
    let (span, content, is_lines, rank) = match put.how {
        // A here-document ends in a newline, which a symbol that shares its line never had.
        How::Replace | How::Delete => (
            start..end,
            if site.is_lines { content.into() } else { line.into() },
            site.is_lines,
            InsertionOrder::Between,
        ),
        How::Before if site.is_lines => (
            start..start,
            content.into(),
            true,
            InsertionOrder::Leading(depth.unwrap_or(usize::MAX)),
        ),
        How::Before => (
            start..start,
            [line, b"\n"].concat(),
            false,
            InsertionOrder::Leading(depth.unwrap_or(0)),
        ),
        How::After if site.is_lines => (end..end, content.into(), true, following(0)),
        How::After => (end..end, [b"\n", line].concat(), false, following(0)),
        How::Append if matches!(put.place, Place::File) => {
            (end..end, content.into(), true, InsertionOrder::Leading(usize::MAX))
        }
        How::Append => match end_of_body(document, site)? {
            (span, None) => (span, content.into(), true, following(1)),
            (span, Some(indent)) => {
                (span, [b"\n", line, b"\n", indent].concat(), false, following(1))
            }
        },
    };
    let text = endings::fit(document.text(), &span, &content);
    Ok(Splice { is_lines, rank, ..Splice::new(span, text) })
}

fn at_old(
    subject: PlannedFile<'_>,
    put: &Put,
    needle: &Needle,
    is_one_of_many: bool,
) -> Result<Placed> {
    let (text, content) = (subject.document.text(), put.content.bytes());
    let (found, matches) = find(subject, needle, content, ("old", is_one_of_many))?;
    if found.len() > 1 && !needle.all {
        let starts = found.iter().map(|found| found.span.start);
        fail!(
            INVAL,
            r#"`old` is ambiguous: {matches} matches. Give more text, "nth":N or "all":true:{}"#,
            places(subject, starts)
        );
    }
    check_size(found.len() as u64 * content.len() as u64)?;
    let splice = |found: Occurrence| {
        let (span, rank) = match put.how {
            How::Before => {
                (found.span.start..found.span.start, InsertionOrder::Leading(usize::MAX))
            }
            How::After | How::Append => {
                (found.span.end..found.span.end, InsertionOrder::Following(isize::MIN))
            }
            How::Replace | How::Delete => (found.span, InsertionOrder::Between),
        };
        let text = endings::fit(text, &span, found.expanded.as_deref().unwrap_or(content));
        Splice { rank, ..Splice::new(span, text) }
    };
    let warning = (needle.regex && needle.text.contains('(') && has_sed_group(content))
        .then(|| r"literal_backslash: \1 and the like went in as they are; a group is $1".into());
    Ok(Placed { splices: found.into_iter().map(splice).collect(), matches, warning })
}

fn has_sed_group(content: &[u8]) -> bool {
    content.windows(2).any(|pair| matches!(pair, [b'\\', b'1'..=b'9']))
}

/// The matches that `nth` leaves, and how many there are in all.
fn find(
    subject: PlannedFile<'_>,
    needle: &Needle,
    content: &[u8],
    (key, is_one_of_many): (&str, bool),
) -> Result<(Vec<Occurrence>, usize)> {
    let found = match &needle.within {
        Some(symbol) => find_within(subject, symbol, needle, content, key)?,
        None => subject.lookups.searches.find(subject.document.text(), needle, content)?,
    };
    let (matches, listed) =
        (found.len(), || places(subject, found.iter().map(|found| found.span.start)));
    match (needle.count, needle.nth) {
        _ if matches == 0 && needle.regex => fail!(NOENT, "the regex in `{key}` matches nothing"),
        _ if matches == 0 => {
            let how = if needle.word { " as a whole word" } else { "" };
            fail!(
                NOENT,
                "`{key}` is not in the file{how}. {}",
                nearest::describe(subject, needle.text.as_bytes(), false)
            )
        }
        (Some(count), _) if count != matches && !is_one_of_many => {
            fail!(INVAL, "`count` is {count}, but there are {matches} matches:{}", listed())
        }
        (_, Some(nth)) if nth > matches => {
            fail!(NOENT, "`nth` is {nth}, but there are only {matches} matches:{}", listed())
        }
        (_, Some(nth)) => Ok((vec![found[nth - 1].clone()], matches)),
        _ => Ok((found.to_vec(), matches)),
    }
}

/// Where the whole file has no match either, the caller says what is nearest.
fn find_within(
    subject: PlannedFile<'_>,
    symbol: &str,
    needle: &Needle,
    content: &[u8],
    key: &str,
) -> Result<Rc<[Occurrence]>> {
    let (document, searches) = (subject.document, Searches::default());
    let (text, outline) = (document.text(), document.outline()?);
    let span = outline.span_to_read(symbol, document.lines())?;
    let (first, last) = document.lines().lines_of(&span);
    if outline.enclosing(&span).is_some_and(|it| it.span == span && it.doubt == Some(Doubt::Layout))
    {
        fail!(
            INVAL,
            "`{symbol}` (lines {first}-{last}) may not end where it seems to, since the file parses only in part; leave `within` out, and give more text"
        );
    }
    let shift = |found: &Occurrence| Occurrence {
        span: span.start + found.span.start..span.start + found.span.end,
        expanded: found.expanded.clone(),
    };
    let inside = searches.find(&text[span.clone()], needle, content)?;
    if inside.is_empty()
        && let outside @ [_, ..] = &*searches.find(text, needle, content)?
    {
        let places = places(subject, outside.iter().map(|found| found.span.start));
        fail!(NOENT, "`{key}` is not in `{symbol}` (lines {first}-{last}), but is at:{places}");
    }
    Ok(inside.iter().map(shift).collect())
}
