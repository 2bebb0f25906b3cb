//! Where an edit landed, without the text that its writer sent.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::MOST_ROWS;
use lensfs_edit::Outcome;
use lensfs_search::Hit;
use lensfs_text::scan::{Encoding, show_line, show_path};
use lensfs_workspace::document::Document;
use lensfs_workspace::escapes::encode;
use lensfs_workspace::limits::MIB;

const PLACES_PER_FILE: usize = 12;
const SHOWN_LINES: usize = 12;
const LINES_PER_PLACE: usize = 2;
/// A receipt holds on to this much of its files, in case their symbols are asked for.
const HELD_BYTES: usize = 4 * MIB;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brief(Vec<BriefFile>);

#[derive(Clone, Serialize, Deserialize)]
struct BriefFile {
    path: String,
    places: Vec<BriefPlace>,
    more: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct BriefPlace {
    /// In the new file. Where lines only went, both are the line that follows them.
    start: usize,
    end: usize,
    is_removal: bool,
    symbol: Option<String>,
    /// The first new lines, if the writer has not seen them.
    lines: Vec<String>,
    /// Finding symbols costs more than all the rest of an edit, so it waits until they are wanted.
    #[serde(skip)]
    unnamed: Option<(Arc<Document>, Range<usize>)>,
}

impl Brief {
    pub fn of(outcome: &Outcome, mask_secrets: bool) -> Brief {
        let (mut files, mut room, mut held) = (Vec::new(), SHOWN_LINES, 0);
        for change in outcome.changes.iter().take(MOST_ROWS) {
            let Some((old, new)) = change.rewrites() else { continue };
            let (path, old, new) = (&new.path, &old.document, &new.document);
            if old.encoding != Encoding::Plain || new.encoding != Encoding::Plain {
                continue;
            }
            let is_unseen = outcome.undoes.is_some() || outcome.swept.contains(path);
            let place = |(removed, added): &(Range<usize>, Range<usize>)| {
                let shown = if is_unseen { room.min(LINES_PER_PLACE).min(added.len()) } else { 0 };
                room -= shown;
                let line = |number| {
                    let line = &new.shown(mask_secrets)[new.span_of_lines(&(number..number + 1))];
                    show_line(&Hit::at(0, line.trim_ascii(), 0..0).text)
                };
                let (document, lines) =
                    if added.is_empty() { (old, removed) } else { (new, added) };
                BriefPlace {
                    start: added.start + 1,
                    end: added.end.max(added.start + 1),
                    is_removal: added.is_empty(),
                    symbol: None,
                    lines: added.clone().take(shown).map(line).collect(),
                    unnamed: Some((document.clone(), document.span_of_lines(lines))),
                }
            };
            let places = change.runs().iter().take(PLACES_PER_FILE).map(place).collect();
            let more = change.runs().len().saturating_sub(PLACES_PER_FILE);
            files.push(BriefFile { path: show_path(path), places, more });
            held += old.bytes.len() + new.bytes.len();
        }
        let mut brief = Brief(files);
        if held > HELD_BYTES {
            brief.name_symbols();
        }
        brief
    }

    pub fn name_symbols(&mut self) {
        for place in self.0.iter_mut().flat_map(|file| &mut file.places) {
            if let Some((document, span)) = place.unnamed.take() {
                place.symbol = symbols_at(&document, span);
            }
        }
    }

    /// What follows a file's row. Places in one symbol are named together.
    pub fn text(&self, path: &str) -> String {
        let Some(file) = self.0.iter().find(|file| file.path == path) else { return String::new() };
        let lines = |place: &BriefPlace| match place {
            BriefPlace { is_removal: true, start, .. } => format!("-{start}"),
            BriefPlace { start, end, .. } if start == end => start.to_string(),
            BriefPlace { start, end, .. } => format!("{start}-{end}"),
        };
        let group = |places: &[BriefPlace]| {
            let symbol = places[0].symbol.as_ref().map(|name| format!(" {name}"));
            places.iter().map(lines).collect::<Vec<_>>().join(",") + &symbol.unwrap_or_default()
        };
        let mut groups: Vec<String> =
            file.places.chunk_by(|a, b| a.symbol == b.symbol).map(group).collect();
        groups.extend((file.more > 0).then(|| format!("{} more in .@diff", file.more)));
        let mut text = format!(": {}", groups.join("; "));
        for place in &file.places {
            for (number, line) in (place.start..).zip(&place.lines) {
                let _ = write!(text, "\n {number}:{line}");
            }
        }
        text
    }

    pub fn json(&self) -> Value {
        let rows = self.0.iter().flat_map(|file| file.places.iter().map(move |it| (file, it)));
        rows.map(|(file, BriefPlace { start, end, is_removal, symbol, lines, .. })| {
            json!({
                "path": file.path,
                "start": start,
                "end": end,
                "removed": is_removal,
                "symbol": symbol,
                "lines": lines,
            })
        })
        .collect()
    }
}

/// The first symbol that the span holds whole, or else the one around it.
fn symbols_at(document: &Document, span: Range<usize>) -> Option<String> {
    let (outline, text) = (document.outline().ok()?, &document.text()[span.clone()]);
    let start = span.end - text.trim_ascii_start().len();
    let code = start..start + text.trim_ascii().len();
    let is_inside = |span: &Range<usize>| code.start <= span.start && span.end <= code.end + 1;
    let mut inside = outline.symbols.iter().filter(|symbol| is_inside(&symbol.declaration));
    let Some(first) = inside.next() else {
        let around = outline.enclosing(&code).or_else(|| outline.enclosing(&(start..start)));
        return around.map(|symbol| encode(&symbol.address));
    };
    Some(match inside.filter(|symbol| symbol.depth <= first.depth).count() {
        0 => encode(&first.address),
        more => format!("{} and {more} more", encode(&first.address)),
    })
}
