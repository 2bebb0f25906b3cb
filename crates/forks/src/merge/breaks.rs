//! What a merge by lines would break within one file, though each side is sound by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use lensfs_syntax::SymbolKind;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::outline::counted;
use regex::bytes::Regex;

use super::imports::imports;
use super::{CHECK_TIME, Merge, Reason};

/// A name, with what tells its overloads apart.
pub type NamedSignature<'a> = (&'a str, Vec<u8>);

/// The name of a parameter, after its type or before it.
static NAME_LAST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s*\b\w+\s*(,|$)|\s").expect("a constant pattern"));
static NAME_FIRST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\w+\s*(:)|\s").expect("a constant pattern"));

/// How often each name is declared. Two tests of one title break nothing, and count only `with_tests`.
pub fn declarations(document: &Document, with_tests: bool) -> BTreeMap<NamedSignature<'_>, usize> {
    use SymbolKind::*;
    let (mut counts, Ok(outline), Some(language)) =
        (BTreeMap::new(), document.outline(), document.language)
    else {
        return BTreeMap::new();
    };
    for symbol in outline.symbols.iter().chain(&outline.members) {
        // These may be opened again, or have no name of their own.
        let may_repeat = matches!(
            symbol.kind,
            Impl | Extension
                | Namespace
                | Module
                | Section
                | Block
                | Element
                | Rule
                | Item
                | Decl
                | Alter
                | Package
        ) || symbol.kind.is_cell()
            || (symbol.kind == Test && !with_tests)
            || &*symbol.name == "_"
            || (language.id == "go" && &*symbol.name == "init");
        if !may_repeat && (language.is_code() || symbol.kind == Key) {
            let name = counted(&symbol.address).map_or(&*symbol.address, |(name, _)| name);
            let rest = document
                .text()
                .get(symbol.name_span.end..symbol.declaration.end)
                .unwrap_or_default();
            let parameters =
                rest.split_str(")").next().filter(|_| symbol.kind == Fn).unwrap_or_default();
            let types = match language.id {
                "java" | "csharp" => NAME_LAST.replace_all(parameters, b"$1").into_owned(),
                "kotlin" | "scala" => NAME_FIRST.replace_all(parameters, b"$1").into_owned(),
                "swift" | "cpp" | "elixir" => parameters.into(),
                _ => Vec::new(),
            };
            *counts.entry((name, types)).or_default() += 1;
        }
    }
    counts
}

/// Whether code has the word, other than as the name of a member.
fn mentions(document: &Document, word: &str, budget: &Budget<'_>) -> bool {
    let (text, Ok(uses)) = (document.text(), document.uses_within(budget)) else { return false };
    text.find_iter(word)
        .any(|at| uses.contains(&(at..at + word.len())) && !text[..at].ends_with(b"."))
}

impl Merge {
    /// For a file that both sides have changed.
    pub(super) fn check_file(
        &mut self,
        path: &Path,
        sides: [&Document; 2],
        merged: &Document,
        (has_conflicts, is_united): (bool, bool),
    ) -> Result<()> {
        let (count, budget) = (self.conflicts.len(), &Budget::of(CHECK_TIME));
        let [own, other, now] = [sides[0], sides[1], merged].map(|document| {
            let (mut counts, mut seen) = (declarations(document, is_united), BTreeSet::new());
            let imported = imports(document, budget);
            for import in imported.iter().filter(|it| it.is_plain) {
                let is_repeated =
                    import.origin.is_some_and(|origin| !seen.insert((import.name, origin)));
                *counts.entry((import.name, Vec::new())).or_default() += usize::from(!is_repeated);
            }
            (counts, imported.iter().map(|it| it.name).collect::<BTreeSet<_>>())
        });
        for (key, times) in &now.0 {
            // Where a side has it twice already, that is how the name is used, as under `#[cfg]`.
            if *times > 1 && own.0.get(key).max(other.0.get(key)) == Some(&1) {
                self.refuse(
                    path,
                    Some(key.0.into()),
                    Reason::Duplicate,
                    "both have added it, so it would be declared twice",
                );
            }
        }
        for (imported, remover) in [(&own.1, sides[1]), (&other.1, sides[0])] {
            for name in imported.difference(&now.1) {
                // If the side without the import has the name too, that comes from elsewhere.
                if mentions(merged, name, budget) && !mentions(remover, name, budget) {
                    let detail =
                        "one side has removed its import, and the other has a new use of it";
                    self.refuse(path, Some((*name).into()), Reason::StillUsed, detail);
                }
            }
        }
        let is_sound = !has_conflicts && self.conflicts.len() == count;
        if is_sound
            && sides[0].is_broken_by(merged, budget)?
            && sides[1].is_broken_by(merged, budget)?
        {
            self.refuse(
                path,
                None,
                Reason::Syntax,
                "it parses on each side, and would not once they are merged",
            );
        }
        Ok(())
    }
}
