//! A Jupyter notebook as its cells. A cell's span is its source alone, and so has no outputs.

mod text;

use std::ops::Range;

use lensfs_text::lines::{bom_length, line_end, split};

pub use text::{decode, each_byte, encode};

use crate::exact::{Exact, json};
use crate::facts::{DeclaredSymbol, Detail, Facts, OutlineGap, SymbolKind, SyntaxError, Validity};
use crate::languages::Language;

#[derive(Default)]
struct Cell {
    start: usize,
    kind: Option<SymbolKind>,
    id: Option<Range<usize>>,
    source: Option<Range<usize>>,
    has_lines: bool,
    /// Its source holds something that is no string.
    is_odd: bool,
}

#[derive(Default)]
struct Notebook {
    cells: Option<Vec<Cell>>,
    /// Its kernel is for another language than Python.
    is_foreign: bool,
}

pub(crate) fn facts(text: &[u8], detail: Detail) -> Facts {
    let mut validity = Exact::Json { is_strict: true }.parse(text, Detail::Validity).validity;
    let gap = |validity: &Validity| {
        let error = validity.errors.first().or(validity.broken_rule.as_ref())?;
        Some(OutlineGap { at: error.span.start, cause: error.message.clone() })
    };
    // Where strings end is only a guess in broken JSON, and so would be what a write does.
    if !validity.is_clean() {
        return Facts { gap: gap(&validity), validity, ..Facts::default() };
    }
    let notebook = Notebook::read(text);
    let is_whole = |cell: &Cell| cell.kind.is_some() && cell.source.is_some() && !cell.is_odd;
    let fault = match &notebook.cells {
        None => Some((0, "a notebook needs a list of `cells`")),
        Some(cells) => (cells.iter().find(|cell| !is_whole(cell)))
            .map(|cell| (cell.start, "a cell needs a `cell_type`, and a `source` of text")),
    };
    validity.broken_rule = fault.map(|(at, cause)| SyntaxError::new(at..at, cause));
    let mut facts = Facts { gap: gap(&validity), validity, ..Facts::default() };
    let cells = notebook.cells.iter().flatten().enumerate();
    for (index, cell) in cells.filter(|(_, cell)| detail >= Detail::Symbols && !cell.is_odd) {
        let Some((kind, span)) = cell.kind.zip(cell.source.clone()) else { continue };
        let source = CellSource::of(&span, text);
        let id = cell.id.clone().map(|id| format!("cells.{}", String::from_utf8_lossy(&text[id])));
        let title = source.first_line();
        facts.symbols.push(DeclaredSymbol {
            signature: title.clone().unwrap_or(span.start..span.start),
            title,
            aliases: id.into_iter().filter(|id| id[6..].parse::<usize>().is_err()).collect(),
            ..DeclaredSymbol::at(kind, format!("cells.{index}"), span)
        });
        if kind == SymbolKind::Code && !notebook.is_foreign {
            source.add_python(&mut facts);
        }
    }
    facts
}

impl Notebook {
    /// The text is valid JSON.
    fn read(text: &[u8]) -> Notebook {
        let (mut notebook, bom) = (Notebook::default(), bom_length(text));
        // For each open bracket the key whose value is being read, or `[`.
        let (mut path, mut is_key) = (Vec::<&[u8]>::new(), false);
        for token in json::tokens(&text[bom..]).map(|span| span.start + bom..span.end + bom) {
            let code = &text[token.clone()];
            match (code[0], path.last_mut()) {
                (b'}' | b']', _) => drop(path.pop()),
                (b',' | b':', _) => {}
                (b'"', Some(key)) if is_key => *key = &code[1..code.len() - 1],
                _ => notebook.take(&path, code, token),
            }
            if let b"{" | b"[" = code {
                path.push(code);
            }
            is_key = matches!(code, b"{" | b",") && path.last().is_some_and(|key| *key != b"[");
        }
        notebook
    }

    /// Takes the first token of a value.
    fn take(&mut self, path: &[&[u8]], code: &[u8], token: Range<usize>) {
        let inside = (code[0] == b'"').then(|| token.start + 1..token.end - 1);
        let cell = self.cells.as_mut().and_then(|cells| cells.last_mut());
        match (path, cell) {
            ([b"cells"], _) if code == b"[" => self.cells = Some(Vec::new()),
            ([b"cells", b"["], _) => self
                .cells
                .get_or_insert_default()
                .push(Cell { start: token.start, ..Cell::default() }),
            ([b"cells", b"[", b"id"], Some(cell)) => cell.id = inside,
            ([b"cells", b"[", b"cell_type"], Some(cell)) => {
                cell.kind = inside.map(|_| match code {
                    b"\"code\"" => SymbolKind::Code,
                    b"\"markdown\"" => SymbolKind::Markdown,
                    _ => SymbolKind::Cell,
                })
            }
            ([b"cells", b"[", b"source"], Some(cell)) => {
                cell.source = inside.or((code == b"[").then_some(token.end..token.end))
            }
            ([b"cells", b"[", b"source", b"["], Some(cell)) => match (inside, &mut cell.source) {
                (Some(line), Some(all)) if cell.has_lines => all.end = line.end,
                (Some(line), all) => (*all, cell.has_lines) = (Some(line), true),
                (None, _) => cell.is_odd = true,
            },
            (
                [b"metadata", b"kernelspec", b"language"]
                | [b"metadata", b"language_info", b"name"],
                _,
            ) => self.is_foreign |= !code.to_ascii_lowercase().starts_with(b"\"python"),
            _ => {}
        }
    }
}

/// A cell's plain text, and where each of its bytes is in the notebook.
struct CellSource {
    text: Vec<u8>,
    places: Vec<(u32, u32)>,
    end: usize,
}

impl CellSource {
    fn of(span: &Range<usize>, notebook: &[u8]) -> CellSource {
        let mut source = CellSource { text: Vec::new(), places: Vec::new(), end: span.end };
        each_byte(&notebook[span.clone()], |byte, from| {
            source.text.push(byte);
            source.places.push(((span.start + from.start) as u32, (span.start + from.end) as u32));
        });
        source
    }

    fn place(&self, span: &Range<usize>) -> Range<usize> {
        let start = self.places.get(span.start).map_or(self.end, |place| place.0 as usize);
        start..self.places[span.clone()].last().map_or(start, |place| place.1 as usize)
    }

    fn first_line(&self) -> Option<Range<usize>> {
        let start = self.text.iter().position(|byte| !byte.is_ascii_whitespace())?;
        let end = self.text[..line_end(&self.text, start)].trim_ascii_end().len();
        Some(self.place(&(start..end)))
    }

    /// Adds what the last cell declares.
    fn add_python(&self, facts: &mut Facts) {
        let Some(language) = Language::by_id("python").filter(|_| !self.is_other_language()) else {
            return;
        };
        let code: Vec<u8> = split(&self.text).flat_map(without_magic).collect();
        let parsed = Exact::Python.parse(&code, Detail::Symbols);
        let inner = crate::symbols::facts(parsed, language, &code, Detail::Symbols);
        let first = facts.symbols.len();
        facts.gap = facts.gap.take().or(inner.gap.map(|gap| OutlineGap {
            at: self.places.get(gap.at).map_or(self.end, |it| it.0 as usize),
            ..gap
        }));
        facts.symbols.extend(inner.symbols.into_iter().map(|symbol| DeclaredSymbol {
            parent: Some(symbol.parent.map_or(first - 1, |parent| first + parent)),
            depth: symbol.depth + 1,
            is_whole_lines: false,
            span: self.place(&symbol.span),
            declaration: self.place(&symbol.declaration),
            name_span: self.place(&symbol.name_span),
            signature: self.place(&symbol.signature),
            also_declares: symbol.also_declares.iter().map(|name| self.place(name)).collect(),
            ..symbol
        }));
    }

    fn is_other_language(&self) -> bool {
        let magic = self.text.trim_ascii_start().strip_prefix(b"%%");
        magic.is_some_and(|name| !name.starts_with(b"time") && !name.starts_with(b"capture"))
    }
}

/// Writes an expression over a line that is for IPython, such as `%time f()` or `!ls`.
fn without_magic(line: &[u8]) -> Vec<u8> {
    let (mut line, start) = (line.to_vec(), line.len() - line.trim_ascii_start().len());
    if let [b'%' | b'!' | b'?', next, ..] = line[start..]
        && !b" =".contains(&next)
    {
        crate::layout::blank(&mut line[start..]);
        line[start] = b'0';
    }
    line
}
