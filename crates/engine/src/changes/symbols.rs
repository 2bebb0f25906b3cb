//! What became of each symbol in a set of changed files.

use std::ops::Range;

use lensfs_syntax::SymbolKind;

use super::hunks::{Hunks, LineEdit};
use super::matching::{SymbolShape, match_symbols};
use super::units::{Extent, FileText, Unit, UnitRow, add_units};
use super::{FileChange, Status};
use lensfs_references::full_name;
use lensfs_text::line_diff::changed_lines;
use lensfs_workspace::outline::Symbol;

pub struct SymbolChange {
    /// As `F.@symbol` takes it. For a removed symbol, this and its lines are the old ones.
    pub name: String,
    pub kind: SymbolKind,
    pub status: Status,
    /// Counted from 0.
    pub lines: Range<usize>,
    pub origin: Option<SymbolOrigin>,
    pub extent: Extent,
    pub has_new_signature: bool,
    /// It came or went with the symbol that holds it.
    pub is_implied: bool,
    pub hunks: Hunks,
}

pub struct SymbolOrigin {
    /// Among the changed files.
    pub file: usize,
    pub name: String,
    pub lines: Range<usize>,
}

/// What differs in the lines that a unit has to itself.
struct OwnChange {
    extent: Extent,
    hunks: Hunks,
    /// Its new children that have changed places.
    reordered: Vec<usize>,
}

struct Comparison<'a> {
    old: Vec<Unit<'a>>,
    new: Vec<Unit<'a>>,
    /// For each new unit the old one, and the other way round.
    was: Vec<Option<usize>>,
    becomes: Vec<Option<usize>>,
}

/// Whether both versions declare the same names in the same order. No symbol can then have come from
/// another file or gone to one, so the file can be compared alone.
pub fn keeps_its_symbols(file: &FileChange) -> bool {
    let outlines =
        [&file.old, &file.new].map(|it| it.as_ref().filter(|_| file.is_parsed)?.outline().ok());
    let [Some(old), Some(new)] = outlines else { return false };
    let is_same = |(old, new): (&Symbol, &Symbol)| {
        (&old.address, &old.name, &old.prefix, old.kind, old.parent)
            == (&new.address, &new.name, &new.prefix, new.kind, new.parent)
    };
    old.symbols.len() == new.symbols.len() && old.symbols.iter().zip(&new.symbols).all(is_same)
}

/// Fills in the symbols of each file that is parsed and not yet compared, and what changed outside
/// them. `first` is the index of `files[0]` among all the changed files.
pub fn compare(files: &mut [FileChange], first: usize) {
    let (mut old, mut new, mut unowned) = (Vec::new(), Vec::new(), Vec::new());
    for (index, file) in
        (first..).zip(&*files).filter(|(_, file)| file.is_parsed && !file.is_compared)
    {
        let texts = [&file.old, &file.new].map(|it| {
            it.as_ref().map(|document| FileText { document, outline: document.outline().ok() })
        });
        let mut crowded = texts.map(|text| {
            text.map_or(Vec::new(), |text| {
                add_units(&mut Vec::new(), index, text, &Default::default())
            })
        });
        // What shares its lines on one side is a unit on neither, or it would seem to come or go.
        let merged = crowded.iter().flatten().map(|it| &*it.address).collect();
        for (units, text) in [&mut old, &mut new].into_iter().zip(texts) {
            text.into_iter().for_each(|text| drop(add_units(units, index, text, &merged)));
        }
        if let [Some(before), Some(after)] = texts
            && after.document.language.is_some_and(|it| it.is_code())
        {
            let [gone, come] = std::mem::take(&mut crowded);
            unowned.extend(only_in(Status::Added, come, after, before).map(|it| (index, it)));
            unowned.extend(only_in(Status::Removed, gone, before, after).map(|it| (index, it)));
        }
    }
    let (mut symbols, outside) = Comparison::new(old, new).changes();
    symbols.extend(unowned);
    for (file, symbol) in symbols {
        if let Some(origin) = symbol.origin.as_ref().filter(|origin| origin.file != file) {
            files[origin.file - first].moved_out.push(origin.lines.clone());
        }
        files[file - first].symbols.push(symbol);
    }
    for (file, extent, hunks) in outside {
        files[file - first].outside = Some((extent, hunks));
    }
}

/// Those of the `crowded` symbols that the other version lacks, though it has their holder. Their
/// lines are in the holder's hunks.
fn only_in<'a>(
    status: Status,
    crowded: Vec<&'a Symbol>,
    text: FileText<'a>,
    other: FileText<'a>,
) -> impl Iterator<Item = SymbolChange> {
    let has = move |symbol: &Symbol| {
        other.outline.is_some_and(|it| it.named(full_name(symbol)).next().is_some())
    };
    let holder = move |symbol: &Symbol| text.outline?.symbols.get(symbol.parent?);
    crowded.into_iter().filter(move |it| !has(it) && holder(it).is_none_or(has)).map(
        move |symbol| {
            let (first, last) = text.document.lines().lines_of(&symbol.span);
            SymbolChange {
                name: symbol.address.clone(),
                kind: symbol.kind,
                status,
                lines: first - 1..last,
                origin: None,
                extent: Extent::Code,
                has_new_signature: false,
                is_implied: false,
                hunks: Hunks::default(),
            }
        },
    )
}

/// The symbols among the units, and the place of each.
fn shapes<'a>(units: &'a [Unit<'a>]) -> (Vec<SymbolShape<'a>>, Vec<usize>) {
    let places: Vec<usize> = (0..units.len()).filter(|at| units[*at].symbol.is_some()).collect();
    let shape = |unit: &'a Unit<'a>| {
        let symbol = unit.symbol?;
        Some(SymbolShape {
            file: unit.file,
            parent: places.binary_search(&unit.parent?).ok(),
            qualified: &unit.qualified,
            name: &symbol.name,
            kind: symbol.kind.name(),
            text: unit.bytes(),
        })
    };
    (units.iter().filter_map(shape).collect(), places)
}

/// The lines of a unit that is on one side only, without those of what moved into or out of it.
fn unmatched_lines(units: &[Unit<'_>], partners: &[Option<usize>], index: usize) -> Vec<usize> {
    let (unit, mut lines) = (&units[index], Vec::new());
    let mut start = unit.lines.start;
    for &child in &unit.children {
        lines.extend(start..units[child].lines.start);
        if partners[child].is_none() {
            lines.extend(unmatched_lines(units, partners, child));
        }
        start = units[child].lines.end;
    }
    lines.extend(start..unit.lines.end);
    lines
}

fn own_lines(rows: &[UnitRow]) -> Vec<usize> {
    rows.iter()
        .filter_map(|row| if let UnitRow::Line(line) = row { Some(*line) } else { None })
        .collect()
}

type Outside = (usize, Extent, Hunks);

impl<'a> Comparison<'a> {
    fn new(old: Vec<Unit<'a>>, new: Vec<Unit<'a>>) -> Comparison<'a> {
        let (mut was, mut becomes) = (vec![None; new.len()], vec![None; old.len()]);
        let ((old_shapes, old_places), (new_shapes, new_places)) = (shapes(&old), shapes(&new));
        let symbols = match_symbols(&old_shapes, &new_shapes).into_iter().zip(new_places);
        let symbols = symbols.filter_map(|(old, new)| Some((old_places[old?], new)));
        let old_file = |file| {
            let first = old.partition_point(|unit| unit.file < file);
            old.get(first).is_some_and(|unit| unit.file == file).then_some(first)
        };
        let files = new.iter().enumerate().filter(|(_, unit)| unit.symbol.is_none());
        for (old, new) in
            symbols.chain(files.filter_map(|(at, unit)| Some((old_file(unit.file)?, at))))
        {
            (was[new], becomes[old]) = (Some(old), Some(new));
        }
        Comparison { old, new, was, becomes }
    }

    /// Each with its file. In a file, the removed symbols come last.
    fn changes(&self) -> (Vec<(usize, SymbolChange)>, Vec<Outside>) {
        let (mut symbols, mut outside) = (Vec::new(), Vec::new());
        let mut is_reordered = vec![false; self.new.len()];
        for (index, unit) in self.new.iter().enumerate() {
            let Some(old) = self.was[index] else {
                self.one_sided(Status::Added, index, &mut symbols, &mut outside);
                continue;
            };
            let OwnChange { extent, hunks, reordered } = self.own_change(old, index);
            reordered.into_iter().for_each(|child| is_reordered[child] = true);
            let before = &self.old[old];
            let Some((old_symbol, symbol)) = before.symbol.zip(unit.symbol) else {
                outside.extend((extent != Extent::Nothing).then_some((unit.file, extent, hunks)));
                continue;
            };
            let status =
                if !self.stays(index) || (is_reordered[index] && old_symbol.name == symbol.name) {
                    Status::Moved
                } else if old_symbol.name != symbol.name {
                    Status::Renamed
                } else if extent != Extent::Nothing {
                    Status::Changed
                } else {
                    continue;
                };
            let is_only_renamed = old_symbol.name != symbol.name
                && hunks.only_replace(old_symbol.leaf().as_bytes(), symbol.leaf().as_bytes());
            let extent = if is_only_renamed { Extent::Nothing } else { extent };
            let (name, lines) = (old_symbol.address.clone(), before.lines.clone());
            let change = SymbolChange {
                name: symbol.address.clone(),
                kind: symbol.kind,
                status,
                lines: unit.lines.clone(),
                origin: Some(SymbolOrigin { file: before.file, name, lines }),
                extent,
                has_new_signature: extent == Extent::Code && before.has_other_signature(unit),
                is_implied: false,
                hunks,
            };
            symbols.push((unit.file, change));
        }
        for index in (0..self.old.len()).filter(|index| self.becomes[*index].is_none()) {
            self.one_sided(Status::Removed, index, &mut symbols, &mut outside);
        }
        (symbols, outside)
    }

    /// Whether a new symbol is in what held it before.
    fn stays(&self, new: usize) -> bool {
        let holders = self.was[new].and_then(|old| self.old[old].parent).zip(self.new[new].parent);
        holders.is_some_and(|(old, new)| self.was[new] == Some(old))
    }

    fn one_sided(
        &self,
        status: Status,
        index: usize,
        symbols: &mut Vec<(usize, SymbolChange)>,
        outside: &mut Vec<Outside>,
    ) {
        let is_added = status == Status::Added;
        let (units, partners) =
            if is_added { (&self.new, &self.was) } else { (&self.old, &self.becomes) };
        let unit = &units[index];
        let hunks = |lines: Vec<usize>| {
            let (document, at) =
                (Some(unit.text.document.clone()), lines.first().copied().unwrap_or(0));
            match is_added {
                true => Hunks {
                    new: document,
                    edits: vec![LineEdit { added: lines, at, ..LineEdit::default() }],
                    ..Hunks::default()
                },
                false => Hunks {
                    old: document,
                    edits: vec![LineEdit { removed: lines, at, ..LineEdit::default() }],
                    ..Hunks::default()
                },
            }
        };
        let Some((symbol, parent)) = unit.symbol.zip(unit.parent) else {
            let lines = own_lines(&unit.rows(units));
            return outside
                .extend((!lines.is_empty()).then(|| (unit.file, Extent::Code, hunks(lines))));
        };
        let is_implied = partners[parent].is_none() && units[parent].symbol.is_some();
        let change = SymbolChange {
            name: symbol.address.clone(),
            kind: symbol.kind,
            status,
            lines: unit.lines.clone(),
            origin: None,
            extent: Extent::Code,
            has_new_signature: false,
            is_implied,
            hunks: if is_implied {
                Hunks::default()
            } else {
                hunks(unmatched_lines(units, partners, index))
            },
        };
        symbols.push((unit.file, change));
    }

    /// A child that stays stands as one line among the unit's own, so that a change of order shows.
    fn own_change(&self, old: usize, new: usize) -> OwnChange {
        let (before, after) = (&self.old[old], &self.new[new]);
        let mut change =
            OwnChange { extent: Extent::Nothing, hunks: Hunks::default(), reordered: Vec::new() };
        if before.symbol.is_some() && before.bytes() == after.bytes() {
            return change;
        }
        let (mut old_rows, mut new_rows) = (before.rows(&self.old), after.rows(&self.new));
        let stays = |new: Option<usize>| new.is_some_and(|new| self.stays(new));
        old_rows
            .retain(|row| !matches!(row, UnitRow::Child(child) if !stays(self.becomes[*child])));
        new_rows.retain(|row| !matches!(row, UnitRow::Child(child) if !stays(Some(*child))));
        let keys =
            |rows: &[UnitRow], text: FileText<'a>, number: &dyn Fn(usize) -> Option<usize>| {
                let key = |row: &UnitRow| match *row {
                    UnitRow::Line(line) => std::borrow::Cow::Borrowed(text.line(line)),
                    UnitRow::Child(child) => format!("\n{:?}", number(child)).into_bytes().into(),
                };
                rows.iter().map(key).collect::<Vec<_>>()
            };
        let old_keys = keys(&old_rows, before.text, &|child| self.becomes[child]);
        let new_keys = keys(&new_rows, after.text, &Some);
        let runs =
            changed_lines(old_keys.iter().map(|key| &**key), new_keys.iter().map(|key| &**key));
        let mut edits = Vec::new();
        for (removed, added) in runs {
            let at = match new_rows.get(added.start) {
                Some(UnitRow::Line(line)) => *line,
                Some(UnitRow::Child(child)) => self.new[*child].lines.start,
                None => after.lines.end,
            };
            let children = new_rows[added.clone()].iter();
            change.reordered.extend(children.filter_map(|row| {
                if let UnitRow::Child(child) = row { Some(child) } else { None }
            }));
            let (removed, added) = (own_lines(&old_rows[removed]), own_lines(&new_rows[added]));
            if !(removed.is_empty() && added.is_empty()) {
                edits.push(LineEdit { at: added.first().copied().unwrap_or(at), removed, added });
            }
        }
        let (old_lines, new_lines) = (own_lines(&old_rows), own_lines(&new_rows));
        change.extent = own_extent((before, &old_lines), (after, &new_lines), &edits);
        if change.extent == Extent::Layout
            && self.stays(new)
            && before.indentation() != after.indentation()
        {
            // It may have left an `if`. A file with only a new layout is known as a whole.
            change.extent = Extent::Code;
        }
        let [old, new] = [before, after].map(|unit| Some(unit.text.document.clone()));
        OwnChange { hunks: Hunks { old, new, edits, around: new_lines }, ..change }
    }
}

fn own_extent(
    (old, old_lines): (&Unit<'_>, &[usize]),
    (new, new_lines): (&Unit<'_>, &[usize]),
    edits: &[LineEdit],
) -> Extent {
    if edits.is_empty() {
        return Extent::Nothing;
    }
    let spans = |unit: &Unit<'_>, lines: &[usize]| -> Vec<Range<usize>> {
        let runs = lines.chunk_by(|line, next| line + 1 == *next);
        runs.map(|run| unit.text.bytes_of(&(run[0]..run[run.len() - 1] + 1))).collect()
    };
    let extent = old.text.extent(&spans(old, old_lines), new.text, &spans(new, new_lines));
    let filled = |unit: &Unit<'_>, lines: &[usize]| -> Vec<Vec<u8>> {
        let lines = lines.iter().map(|line| unit.text.line(*line));
        lines.filter(|line| !line.trim_ascii().is_empty()).map(Into::into).collect()
    };
    let has_children = !(old.children.is_empty() && new.children.is_empty());
    if extent != Extent::Layout || !has_children || filled(old, old_lines) != filled(new, new_lines)
    {
        return extent;
    }
    // The same lines: only blank ones differ, or one has gone past a child.
    let is_blank = |edit: &LineEdit| {
        filled(old, &edit.removed).is_empty() && filled(new, &edit.added).is_empty()
    };
    if edits.iter().all(is_blank) { Extent::Nothing } else { Extent::Code }
}
