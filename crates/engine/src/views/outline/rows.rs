//! Which symbols and members an outline lists.

use lensfs_syntax::{Language, LanguageFamily, SymbolKind};
use rustc_hash::FxHashMap;

use lensfs_workspace::document::Document;
use lensfs_workspace::outline::{Outline, Symbol};

/// The most named items that are listed from one array.
const MOST_ITEMS: usize = 20;
/// The most named items in all, counting the keys that lead to them.
const MOST_MEMBERS: usize = 100;
const MOST_DATA_ROWS: usize = 300;

#[derive(Default)]
pub struct OutlineRows<'a> {
    /// By position.
    pub symbols: Vec<&'a Symbol>,
    /// How many were left out to keep it short.
    pub more: usize,
    is_bounded: bool,
}

impl<'a> OutlineRows<'a> {
    pub fn of(document: &Document, outline: &'a Outline, with_fields: bool) -> OutlineRows<'a> {
        let is_package = |member: &&Symbol| member.kind == SymbolKind::Package;
        let packages: Vec<&Symbol> = outline.members.iter().filter(is_package).collect();
        if !packages.is_empty() && (!with_fields || packages.len() == outline.members.len()) {
            return OutlineRows { symbols: packages, ..OutlineRows::default() };
        }
        let is_data = |it: &Language| it.family == LanguageFamily::Data && !it.is_notebook();
        let is_bounded = !with_fields && document.language.is_some_and(is_data);
        let (members, more) = match with_fields {
            true => (outline.members.iter().filter(|it| !is_package(it)).collect(), 0),
            false if is_bounded => named_items(outline),
            false => (Vec::new(), 0),
        };
        let mut symbols: Vec<&Symbol> = outline.symbols.iter().chain(members).collect();
        symbols.sort_by_key(|symbol| symbol.declaration.start);
        OutlineRows { symbols, more, is_bounded }
    }

    /// As text, a data file's outline keeps its shallowest rows.
    pub fn for_reading(mut self) -> OutlineRows<'a> {
        if self.is_bounded && self.symbols.len() > MOST_DATA_ROWS {
            self.more += self.symbols.len() - MOST_DATA_ROWS;
            self.symbols.sort_by_key(|symbol| symbol.depth);
            self.symbols.truncate(MOST_DATA_ROWS);
            self.symbols.sort_by_key(|symbol| symbol.declaration.start);
        }
        self
    }
}

/// The shallowest items that have a title, with the members above them, and how many others have one.
fn named_items(outline: &Outline) -> (Vec<&Symbol>, usize) {
    let members = &outline.members;
    let mut items: Vec<usize> =
        (0..members.len()).filter(|&it| members[it].title.is_some()).collect();
    items.sort_by_key(|&item| members[item].depth);
    let (mut listed, mut more) = (Vec::<usize>::new(), 0);
    let mut lengths = FxHashMap::<_, usize>::default();
    for item in items {
        let length = lengths.entry((members[item].parent, members[item].within)).or_default();
        *length += 1;
        let way = std::iter::successors(Some(item), |&inner| members[inner].within);
        let new: Vec<usize> = way.take_while(|step| !listed.contains(step)).collect();
        let is_in_unlisted = new[1..].iter().any(|&step| members[step].title.is_some());
        if *length > MOST_ITEMS || is_in_unlisted || listed.len() + new.len() > MOST_MEMBERS {
            more += 1;
        } else {
            listed.extend(new);
        }
    }
    listed.sort_unstable();
    (listed.into_iter().map(|index| &members[index]).collect(), more)
}
