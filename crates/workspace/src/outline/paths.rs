//! The second way to a symbol, where no plain name fits: a path to a member, or through an alias.
//!
//! A data file has far too many paths for a table of their tails, so each is matched as it is asked.

use lensfs_syntax::{MOST_MEMBERS, SymbolKind};
use rustc_hash::FxHashMap;

use super::{LONGEST_ADDRESS, Outline, Symbol, countable, is_plain};
use crate::failure::{Cause, Failure};
use lensfs_text::lines::LineIndex;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Tail,
    Whole,
}

impl Outline {
    /// What directly holds a symbol or a member.
    pub fn holder(&self, symbol: &Symbol) -> Option<&Symbol> {
        let outer = symbol.within.map(|outer| &self.members[outer]);
        outer.or(symbol.parent.map(|parent| &self.symbols[parent]))
    }

    /// All that `path` fits and the table of names lacks, in the order that `@N` counts them,
    /// each with whether it fits from the top of the file.
    pub(super) fn at_path(&self, path: &str) -> Vec<(&Symbol, bool)> {
        let known = self.names.get(path).map_or(&[][..], |matches| &matches.all);
        let symbols = if self.has_aliases { &self.symbols[..] } else { &[] };
        let symbols = symbols.iter().enumerate().filter(|(index, _)| !known.contains(index));
        let all = self.members.iter().chain(symbols.map(|(_, symbol)| symbol));
        let dotted = path.replace("::", ".");
        let fit = |symbol| self.fit(symbol, path, true).or_else(|| self.fit(symbol, &dotted, true));
        let mut found: Vec<_> =
            all.filter_map(|symbol| Some((symbol, fit(symbol)? == Fit::Whole))).collect();
        // With members left out, there is no telling which of them a tail would fit too.
        found.retain(|(symbol, is_whole)| *is_whole || !self.lacks_members || symbol.name == path);
        found.sort_by_key(|(symbol, _)| {
            (!symbol.is_member || countable(symbol) != path, symbol.kind != SymbolKind::Package)
        });
        found
    }

    fn fit(&self, symbol: &Symbol, path: &str, is_last: bool) -> Option<Fit> {
        let own = symbol.prefix.as_ref().filter(|_| !is_last).unwrap_or(&symbol.name);
        let holder = self.holder(symbol);
        let by = |name: &String| match path.strip_suffix(name.as_str()) {
            Some("") => Some(if holder.is_none() { Fit::Whole } else { Fit::Tail }),
            Some(rest) => self.fit(holder?, rest.strip_suffix('.')?, false),
            None if symbol.kind == SymbolKind::Table || !is_last => {
                name.strip_suffix(path)?.ends_with('.').then_some(Fit::Tail)
            }
            None => {
                let start = path.strip_suffix('…')?;
                (name.starts_with(start) && countable(symbol) == path).then_some(Fit::Tail)
            }
        };
        std::iter::once(own).chain(&symbol.aliases).filter_map(by).max()
    }

    /// For a key path that fits nothing: what there is where it went wrong, or the limit it met.
    pub(super) fn wrong_turn(&self, path: &str, lines: &LineIndex) -> Option<Failure> {
        let mut starts = path.rmatch_indices('.').take(8).map(|(dot, _)| &path[..dot]);
        let reached = starts.find_map(|start| self.named(start).next()).filter(|reached| {
            matches!(reached.kind, SymbolKind::Key | SymbolKind::Item | SymbolKind::Table)
        });
        let mut advice = String::new();
        if self.lacks_members {
            advice += &format!(
                ". In a file this large only the {MOST_MEMBERS} shallowest keys and items have names, and only by their whole paths"
            );
        }
        if let Some(reached) = reached {
            let is_inside =
                |it: &&Symbol| self.holder(it).is_some_and(|it| std::ptr::eq(it, reached));
            let inside = self.symbols.iter().chain(&self.members).filter(is_inside);
            let (first, last) = lines.lines_of(&reached.span);
            advice += &format!(". `{}` is lines {first}-{last}", reached.address);
            match self.candidates(inside, lines) {
                rows if rows.is_empty() => {}
                rows => advice += &format!(", and has:{rows}"),
            }
        }
        (self.lacks_members || reached.is_some())
            .then(|| Failure::from(Cause::NoSymbol(path.into())).advising(advice))
    }

    /// Gives each member its path if that reaches it alone, and otherwise its name and a count.
    pub(super) fn address_members(&mut self) {
        let mut paths: Vec<Option<String>> = Vec::with_capacity(self.members.len());
        for member in &self.members {
            let above = match (member.within, member.parent) {
                (Some(outer), _) => paths[outer].as_ref().map(|path| format!("{path}.")),
                (None, parent) => Some(parent.map_or(String::new(), |it| self.path_into(it))),
            };
            let path = above.map(|above| above + &member.name);
            paths.push(path.filter(|path| path.len() <= LONGEST_ADDRESS));
        }
        let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
        uses.reserve(paths.len());
        paths.iter().flatten().for_each(|path| *uses.entry(path).or_default() += 1);
        let reaches = |(path, member): (&Option<String>, &Symbol)| {
            path.as_deref().is_some_and(|path| {
                let is_same = |index: usize| self.symbols[index].span == member.span;
                let is_free = self.names.get(path).is_none_or(|it| it.only().is_some_and(is_same));
                is_free && uses[path] == 1 && is_plain(path)
            })
        };
        let reached: Vec<bool> = paths.iter().zip(&self.members).map(reaches).collect();
        let mut counts: FxHashMap<String, usize> = FxHashMap::default();
        let shared = self.members.iter().zip(&reached).filter(|(_, reaches)| !**reaches);
        for name in shared.map(|(member, _)| countable(member)) {
            let symbols = self.names.get(&name).map_or(0, |matches| matches.all.len());
            counts.insert(name, symbols);
        }
        let mut all: Vec<_> = self.members.iter_mut().zip(paths).zip(reached).collect();
        all.sort_by_key(|((member, _), _)| member.kind != SymbolKind::Package);
        for ((member, path), reaches) in all {
            let name = if counts.is_empty() { String::new() } else { countable(member) };
            let nth = counts.get_mut(&name).map_or(0, |count| {
                *count += 1;
                *count
            });
            member.address = path.filter(|_| reaches).unwrap_or_else(|| format!("{name}@{nth}"));
        }
    }

    /// What the paths of a symbol's members start with.
    fn path_into(&self, index: usize) -> String {
        let symbol = &self.symbols[index];
        let own = symbol.aliases.first().or(symbol.prefix.as_ref()).unwrap_or(&symbol.name);
        let above = symbol.parent.map_or(String::new(), |parent| self.path_into(parent));
        format!("{above}{own}.")
    }
}
