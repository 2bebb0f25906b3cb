//! Removing an item of a list, such as a field or a key, with the comma that it leaves over.

use lensfs_syntax::{LanguageFamily, SymbolKind};

use super::splice::Splice;
use lensfs_workspace::document::Document;
use lensfs_workspace::outline::Symbol;

/// `None` where taking the symbol's span leaves a sound list.
pub fn removal(document: &Document, symbol: &Symbol) -> Option<Splice> {
    if !symbol.is_member && symbol.kind != SymbolKind::Key {
        return None;
    }
    let (text, comments) = (document.text(), &document.outline().ok()?.comments);
    let blanks = |at: usize| text[at..].iter().take_while(|byte| b" \t".contains(byte)).count();
    let (start, own_end) = (symbol.span.start, symbol.declaration.end);
    let after = own_end + blanks(own_end);
    // The `;` after an enum's last value is the enum's.
    let ends_values = symbol.kind == SymbolKind::Variant && text.get(after) == Some(&b';');
    let is_lines = symbol.is_whole_lines && !ends_values;
    if text.get(after) == Some(&b',') {
        let end = after + 1 + blanks(after + 1);
        return (!is_lines).then(|| Splice::new(start..end, Vec::new()));
    }
    let end = if is_lines { symbol.span.end } else { own_end };
    let mut next = end;
    while let Some(comment) = {
        next = text.len() - text[next..].trim_ascii_start().len();
        comments.iter().find(|it| it.start == next && it.end > next)
    } {
        next = comment.end;
    }
    let mut before = start;
    while let Some(comment) = {
        before = text[..before].trim_ascii_end().len();
        comments.iter().find(|it| it.start < before && before <= it.end)
    } {
        before = comment.start;
    }
    let is_last = ends_values || text.get(next).is_some_and(|byte| b")]}".contains(byte));
    let bars_last_comma =
        document.language.is_some_and(|it| it.family == LanguageFamily::Data || it.name == "sql");
    let comma = before.checked_sub(1).filter(|&at| text[at] == b',');
    match comma.filter(|_| is_last && (bars_last_comma || !is_lines)) {
        Some(comma) => {
            let kept = &text[comma + 1..start];
            let is_gap = !is_lines && kept.trim_ascii().is_empty();
            Some(Splice::new(comma..end, if is_gap { Vec::new() } else { kept.to_vec() }))
        }
        None => ends_values.then(|| Splice::new(start..end, Vec::new())),
    }
}
