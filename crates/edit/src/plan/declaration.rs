//! The parts of a declaration that edits aim at.

use std::ops::Range;

use bstr::ByteSlice;
use lensfs_syntax::{LanguageFamily, SymbolKind};

use super::PlannedFile;
use super::occurrences::{Occurrence, places};
use lensfs_text::lines::{self, line_end, line_start};
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::outline::Symbol;

/// A span, and the symbol that it is, if it is one.
#[derive(Clone)]
pub struct DeclarationSite<'a> {
    pub span: Range<usize>,
    pub is_lines: bool,
    pub symbol: Option<&'a Symbol>,
}

impl<'a> DeclarationSite<'a> {
    pub fn of(symbol: &'a Symbol) -> DeclarationSite<'a> {
        DeclarationSite {
            span: symbol.span.clone(),
            is_lines: symbol.is_whole_lines,
            symbol: Some(symbol),
        }
    }

    pub fn lines(span: Range<usize>) -> DeclarationSite<'a> {
        DeclarationSite { span, is_lines: true, symbol: None }
    }
}

/// The one declaration, or else brace block, that the matches of a `pattern` mean.
pub fn around<'a>(subject: PlannedFile<'a>, matches: &[Occurrence]) -> Result<DeclarationSite<'a>> {
    let (text, outline) = (
        subject.document.text(),
        subject.document.language.map(|_| subject.document.outline()).transpose()?,
    );
    let enclosing = |found: &Occurrence| outline?.enclosing(&found.span);
    let names_it = |found: &&Occurrence| {
        enclosing(found).is_some_and(|symbol| {
            !symbol.is_block()
                && found.span.start <= symbol.name_span.start
                && symbol.name_span.end <= found.span.end
        })
    };
    let site = |found: &Occurrence| {
        enclosing(found)
            .map(DeclarationSite::of)
            .or_else(|| brace_block(text, &found.span).map(DeclarationSite::lines))
    };
    let mut naming = matches.iter().filter(names_it);
    let meant = match (naming.next(), naming.next()) {
        (Some(only), None) => std::slice::from_ref(only),
        _ => matches,
    };
    let first = meant.first().and_then(site);
    let span_of = |site: Option<DeclarationSite<'_>>| site.map(|site| site.span);
    // Each look for a brace block reads much of the file.
    let agrees = |found| span_of(site(found)) == span_of(first.clone());
    if !meant.iter().take(100).all(agrees)
        || first
            .as_ref()
            .zip(meant.last())
            .is_some_and(|(site, last)| last.span.end > site.span.end)
    {
        let starts = matches.iter().map(|found| found.span.start);
        fail!(
            INVAL,
            "`pattern` is ambiguous: {} matches in different declarations. Give more text, `nth` or `symbol`:{}",
            matches.len(),
            places(subject, starts)
        );
    }
    match first {
        Some(site) => Ok(site),
        None => fail!(
            NOENT,
            "`pattern` is in no declaration or brace block; use `old` to change the text itself"
        ),
    }
}

/// The whole lines of the block that the match's line opens, or else that holds it.
fn brace_block(text: &[u8], found: &Range<usize>) -> Option<Range<usize>> {
    let unbalanced = |wanted: u8| {
        let mut depth = 0usize;
        move |byte: &u8| {
            let is_it = *byte == wanted && depth == 0;
            depth = if *byte == wanted {
                depth.saturating_sub(1)
            } else {
                depth + usize::from(matches!(byte, b'{' | b'}'))
            };
            is_it
        }
    };
    let line = line_start(text, found.start)..line_end(text, found.start);
    let opened_here =
        text[found.start..line.end].iter().rposition(unbalanced(b'{')).map(|at| found.start + at);
    let open = opened_here.or_else(|| text[..found.start].iter().rposition(unbalanced(b'{')))?;
    let close = open + 1 + text[open + 1..].iter().position(unbalanced(b'}'))?;
    Some(line_start(text, open)..line_end(text, close))
}

/// Where text goes to be last in a body. If that is inside a line, also the line's indentation.
pub fn end_of_body<'a>(
    document: &'a Document,
    site: &DeclarationSite<'_>,
) -> Result<(Range<usize>, Option<&'a [u8]>)> {
    let text = document.text();
    let closer = if site.symbol.is_some() {
        document.language.and_then(|language| language.closer)
    } else {
        Some("}")
    };
    let Some(closer) = closer else { return Ok((site.span.end..site.span.end, None)) };
    let whole = site.symbol.map_or(site.span.clone(), |symbol| symbol.declaration.clone());
    let code = text[whole.clone()].trim_end_with(|c| c.is_whitespace() || ";,)".contains(c));
    // `typedef struct {…} name;` has its name after its body.
    let code = site
        .symbol
        .filter(|symbol| symbol.name_span.end == whole.start + code.len())
        .map_or(code, |symbol| text[whole.start..symbol.name_span.start].trim_ascii_end());
    let inside = match site.symbol.filter(|symbol| symbol.kind == SymbolKind::Element) {
        Some(_) => code.rfind("</").map(|end_tag| &code[..end_tag]),
        None => code.strip_suffix(closer.as_bytes()).or(code.strip_suffix(b"]")),
    };
    // `backend` and `:end` close nothing.
    let is_in_word = |before: &[u8]| {
        closer == "end"
            && before.last().is_some_and(|it| it.is_ascii_alphanumeric() || b"_:.".contains(it))
    };
    let Some(inside) = inside.filter(|inside| !is_in_word(inside)) else {
        fail!(INVAL, "it has no body to append to; use insert_after");
    };
    let (close, start) = (whole.start + inside.len(), line_start(text, whole.start + inside.len()));
    let indent = &text[start..close - text[start..close].trim_ascii_start().len()];
    Ok(if start + indent.len() == close {
        (start..start, None)
    } else {
        (start + text[start..close].trim_ascii_end().len()..close, Some(indent))
    })
}

/// A warning if `content` lacks doc comments or attributes that the symbol has.
pub fn dropped_remarks(document: &Document, symbol: &Symbol, content: &[u8]) -> Option<String> {
    let (text, comments) = (document.text(), &document.outline().ok()?.comments);
    let keyword = text[symbol.declaration.clone()].fields().next().unwrap_or_default();
    let above: Vec<&[u8]> = lines::split(content)
        .map(<[u8]>::trim_ascii)
        .take_while(|line| !line.starts_with(keyword))
        .collect();
    let (mut at, mut dropped) = (symbol.span.start, Vec::new());
    for line in lines::split(&text[symbol.span.start..symbol.declaration.start]) {
        let (start, line, length) =
            (at + line.len() - line.trim_ascii_start().len(), line.trim_ascii(), line.len());
        let comment = comments
            .get(comments.partition_point(|span| span.end <= start))
            .filter(|span| span.start <= start);
        let mark = line.iter().take_while(|byte| byte.is_ascii_punctuation()).count();
        let name = line[mark..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte))
            .count();
        let is_kept = |head: &[u8]| above.iter().any(|line| line.starts_with(head));
        match comment {
            Some(span) if span.start == start && !is_kept(&line[..mark.min(3)]) => {
                dropped.push("doc comment")
            }
            None if mark > 0 && name > 0 && !content.contains_str(&line[..mark + name]) => {
                dropped.push("attributes")
            }
            _ => {}
        }
        at += length;
    }
    let has_docstring =
        |code: &[u8]| lines::split(code).any(|line| line.trim_ascii_start().starts_with(b"\"\"\""));
    if document.language?.family == LanguageFamily::Indented
        && has_docstring(&text[symbol.span.clone()])
        && !has_docstring(content)
    {
        dropped.push("doc comment");
    }
    dropped.sort_unstable();
    dropped.dedup();
    let names = dropped.join(" and ");
    (!dropped.is_empty() && !content.is_empty()).then(|| {
        format!("dropped_docs: {} lost its {names}; a symbol is replaced whole", symbol.address)
    })
}
