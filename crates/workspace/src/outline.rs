//! A file's symbols by name: from a name to one symbol, and from each to a name that reaches it.

mod paths;

use std::ops::{Deref, Range};

use lensfs_syntax::{Facts, OutlineGap, SymbolKind, shorten};
use rustc_hash::FxHashMap;

use crate::escapes::{decode, encode};
use crate::failure::{Cause, Failure, Result, fail};
use lensfs_text::lines::LineIndex;

/// Leaves room in a file name for escapes and for an editor's temporary suffix.
const LONGEST_ADDRESS: usize = 160;
/// A longer name can also be given by this much of its start, and `…`.
const SHORT_NAME: usize = 100;
const MOST_CANDIDATES: usize = 20;

pub struct Outline {
    /// By position; a parent comes before its children.
    pub symbols: Vec<Symbol>,
    /// Fields, enum members, deep keys, items and packages. They resolve where no symbol has the
    /// name, and are never what [`Outline::enclosing`] gives.
    pub members: Vec<Symbol>,
    /// There were too many to keep them all.
    pub lacks_members: bool,
    pub comments: Vec<Range<usize>>,
    pub docstrings: Vec<Range<usize>>,
    /// Symbols may be missing.
    pub partial: bool,
    /// From where, and why.
    pub gap: Option<OutlineGap>,
    names: NameTable,
    has_aliases: bool,
}

pub struct Symbol {
    declared: lensfs_syntax::DeclaredSymbol,
    /// The name that reaches this symbol and no other.
    pub address: String,
}

impl Symbol {
    /// As an outline shows it. The nesting gives the rest of a name, but not which of several it is.
    pub fn listed_name(&self) -> &str {
        let is_counted = counted(&self.address).is_some() && self.address != self.name;
        if is_counted || self.leaf().len() > LONGEST_ADDRESS { &self.address } else { &self.name }
    }
}

impl Deref for Symbol {
    type Target = lensfs_syntax::DeclaredSymbol;

    fn deref(&self) -> &Self::Target {
        &self.declared
    }
}

/// Every tail of every full name (`a.b.c`, `b.c`, `c`), with the symbols that it fits.
struct NameTable(FxHashMap<String, Matches>);

#[derive(Default)]
struct Matches {
    all: Vec<usize>,
    /// The best rank among them, the first symbol with it, and how many have it.
    best: (NameRank, usize, usize),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum NameRank {
    /// A test's title is often the name of what it tests.
    #[default]
    Test,
    /// A prototype or a constructor: the name means the definition, or the type.
    Secondary,
    Ordinary,
    /// The full name of anything but a function. A function's may be a method's short name.
    Full,
}

impl Matches {
    fn only(&self) -> Option<usize> {
        (self.best.2 == 1).then_some(self.best.1)
    }
}

impl NameTable {
    /// Sets every symbol's address.
    fn assign(symbols: &mut [Symbol]) -> NameTable {
        let mut table: FxHashMap<String, Matches> = FxHashMap::default();
        let mut prefixes: Vec<Option<String>> = Vec::with_capacity(symbols.len());
        // The full name, and which it is of those with its own name, and with its owner too.
        let mut places: Vec<(String, [usize; 2])> = Vec::with_capacity(symbols.len());
        let is_title =
            |index: &usize| matches!(symbols[*index].kind, SymbolKind::Test | SymbolKind::Element);
        for (index, symbol) in symbols.iter().enumerate() {
            // A title qualifies the tests under it, and not the helpers that they declare. Nor does
            // a `script` element qualify its functions.
            let mut holders = std::iter::successors(symbol.parent, |&outer| symbols[outer].parent);
            let holder = holders.find(|outer| is_title(&index) || !is_title(outer));
            let qualify = |name: &str| match holder {
                Some(outer) => {
                    [prefixes[outer].as_ref().unwrap_or(&places[outer].0), ".", name].concat()
                }
                None => name.to_owned(),
            };
            let (full, prefix) = (qualify(&symbol.name), symbol.prefix.as_deref().map(qualify));
            places.push((full, [1, 1]));
            prefixes.push(prefix);
        }
        // Tests are counted last, so that `name@2` does not depend on them.
        let (tests, others): (Vec<usize>, Vec<usize>) = (0..symbols.len()).partition(is_title);
        for index in others.into_iter().chain(tests) {
            let (symbol, (full, nth)) = (&symbols[index], &mut places[index]);
            let leaf_start = full.len() - symbol.leaf().len();
            let owner = full[..leaf_start].trim_end_matches('.').rsplit('.').next();
            let is_secondary = matches!(symbol.kind, SymbolKind::Decl | SymbolKind::Alter)
                || (symbol.kind == SymbolKind::Fn && owner == Some(symbol.leaf()));
            let starts = full[..leaf_start].match_indices('.').map(|(dot, _)| dot + 1);
            let tails = std::iter::once(0).chain(starts).map(|start| full[start..].to_owned());
            let short =
                (symbol.leaf().len() > SHORT_NAME).then(|| shorten(symbol.leaf(), SHORT_NAME));
            for name in tails.chain(short) {
                let rank = match symbol.kind {
                    SymbolKind::Test | SymbolKind::Element => NameRank::Test,
                    _ if is_secondary => NameRank::Secondary,
                    kind if kind != SymbolKind::Fn && name == *full => NameRank::Full,
                    _ => NameRank::Ordinary,
                };
                let matches = table.entry(name).or_default();
                if matches.all.is_empty() || rank > matches.best.0 {
                    matches.best = (rank, index, 0);
                }
                matches.best.2 += usize::from(rank == matches.best.0);
                matches.all.push(index);
            }
            *nth = [&countable(symbol), with_owner(full, symbol)]
                .map(|name| table.get(name).map_or(1, |matches| matches.all.len()));
        }
        for (index, (symbol, (full, nth))) in symbols.iter_mut().zip(places).enumerate() {
            let reaches = |name: &&str| {
                is_plain(name) && table.get(*name).and_then(Matches::only) == Some(index)
            };
            let choices = if matches!(
                symbol.kind,
                SymbolKind::Section | SymbolKind::Test | SymbolKind::Element | SymbolKind::Rule
            ) {
                [symbol.leaf(), &full]
            } else {
                [&full, symbol.leaf()]
            };
            let address = choices.into_iter().find(reaches).map(str::to_owned);
            symbol.address = address.unwrap_or_else(|| match countable(symbol) {
                short if reaches(&short.as_str()) => short,
                _ if choices[0] == full && is_plain(with_owner(&full, symbol)) => {
                    format!("{}@{}", with_owner(&full, symbol), nth[1])
                }
                name => format!("{name}@{}", nth[0]),
            });
        }
        NameTable(table)
    }

    fn get(&self, name: &str) -> Option<&Matches> {
        self.0.get(name).or_else(|| self.0.get(&name.replace("::", ".")))
    }
}

/// The name that `@N` is added to. It must fit in a file name.
fn countable(symbol: &Symbol) -> String {
    let is_too_long = symbol.leaf().len() > LONGEST_ADDRESS;
    shorten(symbol.leaf(), if is_too_long { SHORT_NAME } else { LONGEST_ADDRESS })
}

/// The last two parts of a full name.
fn with_owner<'a>(full: &'a str, symbol: &Symbol) -> &'a str {
    let owners = &full[..(full.len() - symbol.leaf().len()).saturating_sub(1)];
    &full[owners.rfind('.').map_or(0, |dot| dot + 1)..]
}

/// Whether a name can stand alone: it is not taken for a line, a count or a directory.
fn is_plain(name: &str) -> bool {
    name.len() <= LONGEST_ADDRESS
        && name.parse::<usize>().is_err()
        && counted(name).is_none()
        && name != "."
        && name != ".."
}

pub fn counted(name: &str) -> Option<(&str, usize)> {
    let (name, nth) = name.rsplit_once('@')?;
    Some((name, nth.parse().ok()?))
}

impl Outline {
    /// Takes the symbols and the comments out of `facts`.
    pub fn new(facts: &mut Facts) -> Outline {
        let unnamed = |all: &mut Vec<lensfs_syntax::DeclaredSymbol>| -> Vec<Symbol> {
            let all = std::mem::take(all).into_iter();
            all.map(|declared| Symbol { declared, address: String::new() }).collect()
        };
        let mut symbols = unnamed(&mut facts.symbols);
        let mut outline = Outline {
            names: NameTable::assign(&mut symbols),
            has_aliases: symbols.iter().any(|symbol| !symbol.aliases.is_empty()),
            symbols,
            members: unnamed(&mut facts.members),
            lacks_members: facts.lacks_members,
            comments: std::mem::take(&mut facts.comments),
            docstrings: std::mem::take(&mut facts.docstrings),
            partial: facts.gap.is_some(),
            gap: facts.gap.take(),
        };
        outline.address_members();
        outline
    }

    /// The innermost symbol whose span holds `span`.
    pub fn enclosing(&self, span: &Range<usize>) -> Option<&Symbol> {
        let last =
            self.symbols.partition_point(|symbol| symbol.span.start <= span.start).checked_sub(1);
        let mut outward = std::iter::successors(last, |&index| self.symbols[index].parent)
            .map(|index| &self.symbols[index]);
        outward.find(|symbol| symbol.span.start <= span.start && span.end <= symbol.span.end)
    }

    pub fn resolve(&self, name: &str, lines: &LineIndex) -> Result<&Symbol> {
        if let Ok(line) = name.parse() {
            return self.at_line(line, lines);
        }
        // An outline gives `a/b` as `a%2Fb`, and a request may repeat that.
        let decoded = String::from_utf8(decode(name.as_bytes())).unwrap_or_default();
        let is_known =
            |name: &str| self.named(counted(name).map_or(name, |it| it.0)).next().is_some();
        let name = if decoded != name && !is_known(name) { &decoded } else { name };
        let (name, nth) = counted(name).map_or((name, None), |(name, nth)| (name, Some(nth)));
        let matches = self.names.get(name);
        let plain = |matches: &Matches| match nth {
            Some(nth) => matches.all.get(nth.wrapping_sub(1)).copied(),
            None => matches.only(),
        };
        if let Some(index) = matches.and_then(plain) {
            return Ok(&self.symbols[index]);
        }
        let mut all: Vec<&Symbol> =
            matches.iter().flat_map(|matches| &matches.all).map(|&it| &self.symbols[it]).collect();
        // A member never makes a symbol's name ambiguous, and is counted after all symbols.
        if all.is_empty() || nth.is_some() {
            let found = self.at_path(name);
            let is_whole = nth.is_none() && (self.lacks_members || found.iter().any(|it| it.1));
            all.extend(found.into_iter().filter(|it| it.1 || !is_whole).map(|it| it.0));
        }
        let (count, listed) = (all.len(), || self.candidates(all.iter().copied(), lines));
        match (nth.map(|nth| all.get(nth.wrapping_sub(1))), &all[..]) {
            (_, []) => Err(self.unknown(name, lines)),
            (Some(Some(symbol)), _) | (None, [symbol]) => Ok(symbol),
            (Some(None), _) => {
                fail!(NOENT, "there are {count} of `{name}`, counted from 1:{}", listed())
            }
            (None, _) => fail!(
                INVAL,
                "`{name}` is ambiguous: {count} symbols have that name. Use one of:{}",
                listed()
            ),
        }
    }

    /// The first and last of the symbols that an ambiguous name fits, if they stand together.
    pub fn overloads(&self, name: &str) -> Option<(&Symbol, &Symbol)> {
        let matches = self.names.get(name).filter(|matches| matches.only().is_none())?;
        let (_, first, count) = matches.best;
        let holder = self.symbols[first].parent;
        let siblings =
            self.symbols.iter().enumerate().skip(first).filter(|it| it.1.parent == holder);
        let together: Vec<_> =
            siblings.take_while(|(index, _)| matches.all.contains(index)).collect();
        Some((&self.symbols[first], together.last()?.1)).filter(|_| together.len() >= count)
    }

    /// The span that a read gives: that of one symbol, or of all its overloads.
    pub fn span_to_read(&self, name: &str, lines: &LineIndex) -> Result<Range<usize>> {
        match self.overloads(name) {
            Some((first, last)) => Ok(first.span.start..last.span.end),
            None => Ok(self.resolve(name, lines)?.span.clone()),
        }
    }

    /// The symbols that a name fits, however many, and then the members.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Symbol> {
        let symbols = self.names.get(name).into_iter().flat_map(|matches| &matches.all);
        let members = self.at_path(name).into_iter().map(|(member, _)| member);
        symbols.map(|&index| &self.symbols[index]).chain(members)
    }

    /// As `named`, in order, and with no test that only has the name of what it tests.
    pub fn declared_as(&self, name: &str) -> Vec<&Symbol> {
        let (tests, others): (Vec<_>, Vec<_>) =
            self.named(name).partition(|symbol| symbol.kind == SymbolKind::Test);
        if others.is_empty() { tests } else { others }
    }

    /// One symbol a line, each by a name that resolves.
    pub fn candidates<'a>(
        &self,
        mut symbols: impl Iterator<Item = &'a Symbol>,
        lines: &LineIndex,
    ) -> String {
        let row = |symbol: &Symbol| {
            let (first, last) = lines.lines_of(&symbol.span);
            format!("\n  {}  ({} at {first}-{last})", encode(&symbol.address), symbol.kind)
        };
        let rows: String = symbols.by_ref().take(MOST_CANDIDATES).map(row).collect();
        let rest: Vec<bool> = symbols.map(|symbol| symbol.is_member).collect();
        let option = if rest.contains(&true) { ",fields" } else { "" };
        match rest.len() {
            0 => rows,
            more => format!("{rows}\n  +{more} more in .@outline{option}"),
        }
    }

    fn at_line(&self, line: usize, lines: &LineIndex) -> Result<&Symbol> {
        if !(1..=lines.count()).contains(&line) {
            fail!(NOENT, "there is no line {line}; the file has lines 1 to {}", lines.count());
        }
        let span = lines.span(line, line);
        let is_there =
            |symbol: &&Symbol| symbol.span.start < span.end && span.start < symbol.span.end;
        let there = self.symbols.iter().filter(is_there);
        let innermost = there.min_by_key(|symbol| std::cmp::Reverse(symbol.depth));
        match innermost.or_else(|| self.members.iter().find(is_there)) {
            Some(symbol) => Ok(symbol),
            None => {
                let mut near: Vec<&Symbol> = self.symbols.iter().collect();
                near.sort_by_key(|symbol| {
                    symbol.span.start.abs_diff(span.start).min(symbol.span.end.abs_diff(span.start))
                });
                fail!(
                    NOENT,
                    "line {line} is in no symbol; use .@lines/{line}, or one of:{}",
                    self.candidates(near.into_iter().take(3), lines)
                )
            }
        }
    }

    fn unknown(&self, name: &str, lines: &LineIndex) -> Failure {
        if let Some(failure) = self.wrong_turn(name, lines) {
            return failure;
        }
        let wanted: String =
            name.replace("::", ".").to_lowercase().chars().take(LONGEST_ADDRESS).collect();
        let leaf = wanted.rsplit(['.', ' ']).next().unwrap_or(&wanted);
        let likeness = |symbol: &Symbol| {
            strsim::jaro_winkler(leaf, &symbol.leaf().to_lowercase())
                + strsim::jaro_winkler(&wanted, &symbol.address.to_lowercase()) / 4.0
        };
        let packages = || self.members.iter().filter(|it| it.kind == SymbolKind::Package);
        let fields = self.members.iter().filter(|it| it.kind.is_field() && likeness(it) > 1.0);
        let offered: Vec<&Symbol> = match packages().next() {
            Some(_) => packages().collect(),
            None => self.symbols.iter().chain(fields).collect(),
        };
        // A module's path ends in the name that it goes by.
        let ends_so = |symbol: &Symbol| f64::from(symbol.name.ends_with(&format!("/{name}")));
        let mut scored: Vec<(f64, &Symbol)> = offered
            .into_iter()
            .map(|symbol| (likeness(symbol) + ends_so(symbol), symbol))
            .collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let advice =
            match self.candidates(scored.into_iter().take(8).map(|(_, symbol)| symbol), lines) {
                nearest if nearest.is_empty() => "; the file has no symbols".into(),
                nearest => format!(". The nearest:{nearest}"),
            };
        Failure::from(Cause::NoSymbol(name.into())).advising(advice)
    }
}
