//! The guard on edits that are aimed by a symbol's name: they take that symbol, whole and alone.

use std::ops::Range;

use lensfs_syntax::{Doubt, Language, LanguageFamily, SymbolKind};
use lensfs_text::words::is_name_byte;
use rustc_hash::FxHashSet;

use super::guard::{Edited, Fault};
use super::splice::Splice;
use lensfs_text::lines::split;
use lensfs_text::scan::show_line;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::outline::{Outline, Symbol};

/// Refuses a span that is in doubt, or that another declaration shares.
pub fn check_spans(document: &Document, splices: &[Splice]) -> Result<()> {
    for splice in splices {
        let Some(at) = splice.symbol_at else { continue };
        let outline = document.outline()?;
        let Some(symbol) = declared_at(outline, at) else { continue };
        let fault =
            match (symbol.doubt, dropped_neighbour(document.text(), outline, symbol, splice)) {
                (Some(Doubt::Layout), _) => {
                    "may not end where it seems to, since the file parses only in part".into()
                }
                (Some(Doubt::Conditional), _) => "holds only a part of an `#if`".into(),
                (None, Some(other)) => {
                    format!("is declared together with `{}`, which would go too", show_line(other))
                }
                (None, None) if is_reindented(document, symbol, splice) => {
                    "would be at another indentation, and so may fall into another holder".into()
                }
                (None, None) => continue,
            };
        let (first, last) = document.lines().lines_of(&symbol.span);
        fail!(
            INVAL,
            "`{}` (lines {first}-{last}) {fault}\nRead .@lines/{first}-{last} and what is around it, and edit by lines; or give force to take that span.",
            symbol.address
        );
    }
    Ok(())
}

/// Where indentation sets what a field or a key belongs to, such a slip parses well.
fn is_reindented(document: &Document, symbol: &Symbol, splice: &Splice) -> bool {
    let margin = |text: &[u8]| {
        let is_code = |line: &&[u8]| line.trim_ascii().first().is_some_and(|first| *first != b'#');
        split(text).find(is_code).map(|line| line.len() - line.trim_ascii_start().len())
    };
    let is_set_by_it = |it: &Language| it.family == LanguageFamily::Indented || it.name == "yaml";
    let own = margin(&document.text()[symbol.span.clone()]);
    (symbol.is_member && symbol.is_whole_lines && splice.replaces_symbol)
        && document.language.is_some_and(is_set_by_it)
        && margin(&splice.text).is_some_and(|new| Some(new) != own)
}

/// A name that the symbol's statement also declares, and the content does not.
fn dropped_neighbour<'a>(
    text: &'a [u8],
    outline: &Outline,
    symbol: &Symbol,
    splice: &Splice,
) -> Option<&'a [u8]> {
    let holder = symbol.parent.map(|parent| &outline.symbols[parent].name_span);
    let is_taken = |name: &&Range<usize>| {
        !Range::is_empty(name) && splice.span.start <= name.start && name.end <= splice.span.end
    };
    let names = symbol.also_declares.iter().chain(holder).filter(is_taken);
    names
        .map(|name| &text[name.clone()])
        .find(|name| !splice.text.split(|byte| !is_name_byte(byte)).any(|word| word == *name))
}

impl Edited<'_> {
    pub fn is_by_name(&self) -> bool {
        self.splices.iter().all(|splice| splice.symbol_at.is_some())
    }

    /// Content can parse well and still swallow what follows, as a comment that is left open does.
    pub fn lost_declaration(&self) -> Result<Option<Fault>> {
        if !self.is_by_name() {
            return Ok(None);
        }
        let (old, new) = (self.old.outline()?, self.new.outline()?);
        // Around an error, what a parser finds shifts with any change. No cell can swallow another.
        if new.partial || self.new.is_notebook() {
            return Ok(None);
        }
        let names: FxHashSet<usize> =
            new.symbols.iter().chain(&new.members).map(|symbol| symbol.name_span.start).collect();
        // A field may come to be declared higher up, as one that `__init__` assigns can.
        let is_assigned = |it: &Symbol| it.kind.is_field() || it.kind == SymbolKind::Var;
        let fields: FxHashSet<&str> =
            new.members.iter().filter(|it| is_assigned(it)).map(|it| it.name.as_str()).collect();
        let members = old.members.iter().filter(|it| {
            !(new.lacks_members || is_assigned(it) && fields.contains(it.name.as_str()))
        });
        Ok(old
            .symbols
            .iter()
            .chain(members)
            .filter(|symbol| !old.partial || symbol.doubt.is_none())
            .find_map(|symbol| {
                let at = self.moved(&symbol.declaration)? + symbol.name_span.start
                    - symbol.declaration.start;
                let cause = || format!("`{}` would no longer be declared", symbol.address);
                (!names.contains(&at)).then(|| Fault::new(at, cause()))
            }))
    }
}

fn declared_at(outline: &Outline, name_start: usize) -> Option<&Symbol> {
    let before = outline.symbols.partition_point(|symbol| symbol.declaration.start <= name_start);
    outline.symbols[..before]
        .iter()
        .rev()
        .chain(&outline.members)
        .find(|symbol| symbol.name_span.start == name_start)
}
