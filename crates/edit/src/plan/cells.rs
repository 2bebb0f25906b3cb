//! Edits by name in a notebook, whose symbols are text inside JSON strings.

use lensfs_syntax::notebook::{decode, encode};

use super::splice::Splice;
use crate::operation::{How, Put};
use lensfs_text::lines::without_ending;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::outline::Symbol;

/// The content is plain text. It is always written as whole strings, so the JSON stays sound.
pub fn splice(document: &Document, symbol: &Symbol, put: &Put) -> Result<Splice> {
    let (raw, span) = (document.text(), symbol.span.clone());
    let (old, content) = (decode(&raw[span.clone()]), put.content.bytes());
    let lines = |text: &[u8]| {
        let is_open = !text.is_empty() && !text.ends_with(b"\n");
        [text, if is_open { b"\n" } else { b"" }].concat()
    };
    let new = match put.how {
        How::Delete | How::Before | How::After if symbol.kind.is_cell() => fail!(
            INVAL,
            "`{}` names only the source of a cell, which can be replaced or appended to. To add or remove a cell, edit the notebook's JSON by lines",
            symbol.address
        ),
        How::Replace if content == old => return Ok(Splice::new(span.clone(), raw[span].into())),
        How::Replace | How::Delete => lines(content),
        How::Before => [lines(content), lines(&old)].concat(),
        How::After | How::Append => [lines(&old), lines(content)].concat(),
    };
    // Jupyter ends a cell's last line with no line break.
    let new = if old.ends_with(b"\n") { &new } else { without_ending(&new) };
    let Ok(new) = std::str::from_utf8(new) else {
        fail!(INVAL, "a notebook holds only UTF-8, and the new text of `{}` is not", symbol.address)
    };
    let outline = document.outline()?;
    let cell = std::iter::successors(Some(symbol), |inner| outline.holder(inner)).last();
    let text = encode(new, &span, cell.unwrap_or(symbol).span.start, raw);
    Ok(Splice::new(span, text))
}
