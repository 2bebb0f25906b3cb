//! The packages of a lock file, each a member by its own name.

use std::ops::Range;

use lensfs_text::scan::show;
use rustc_hash::FxHashMap;

use super::paths::scalar;
use crate::facts::{DeclaredSymbol, SymbolKind};
use crate::languages::Language;

/// In JSON, TOML and YAML a package is one more name for a table, a key or an item.
pub fn add(
    symbols: &[DeclaredSymbol],
    members: &mut Vec<DeclaredSymbol>,
    language: &Language,
    text: &[u8],
) {
    let keys = PackageKeys { symbols, members, text };
    let found = match language.name {
        "toml" => keys.with_subtables(keys.versioned(|table| keys.tabled(table))),
        "json" => keys.versioned(|entry| keys.npm(entry).or_else(|| keys.composer(entry))),
        "yaml" => symbols.iter().filter_map(|key| keys.pnpm(key)).collect(),
        _ => Vec::new(),
    };
    members.extend(found);
    for package in members.iter_mut().filter(|member| member.kind == SymbolKind::Package) {
        let version = package.title.clone().map(|version| show(&text[version]));
        package.aliases = Vec::from_iter(version.map(|it| format!("{}@{it}", package.name)));
    }
}

struct PackageKeys<'a> {
    symbols: &'a [DeclaredSymbol],
    members: &'a [DeclaredSymbol],
    text: &'a [u8],
}

impl PackageKeys<'_> {
    fn holder(&self, key: &DeclaredSymbol) -> Option<&DeclaredSymbol> {
        let outer = key.within.map(|outer| &self.members[outer]);
        outer.or(key.parent.map(|parent| &self.symbols[parent]))
    }

    /// Each entry that `name_of` names, with the `version` in it.
    fn versioned(
        &self,
        name_of: impl Fn(&DeclaredSymbol) -> Option<String>,
    ) -> Vec<DeclaredSymbol> {
        let all = || self.symbols.iter().chain(self.members);
        let versions: FxHashMap<usize, Range<usize>> = all()
            .filter(|key| key.name == "version")
            .filter_map(|key| Some((self.holder(key)?.declaration.start, scalar(key, self.text)?)))
            .collect();
        let mut found: Vec<DeclaredSymbol> = all()
            .filter_map(|entry| {
                let name = name_of(entry)?;
                Some(package(entry, name, versions.get(&entry.declaration.start).cloned()))
            })
            .collect();
        found.sort_by_key(|package| package.span.start);
        found
    }

    fn tabled(&self, table: &DeclaredSymbol) -> Option<String> {
        let name = table.title.clone().filter(|_| table.name == "package")?;
        Some(show(&self.text[name]))
    }

    /// Poetry's `[package.dependencies]` is a part of the package above it.
    fn with_subtables(&self, mut packages: Vec<DeclaredSymbol>) -> Vec<DeclaredSymbol> {
        let is_part =
            |table: &&DeclaredSymbol| table.depth == 0 && table.name.starts_with("package.");
        for table in self.symbols.iter().filter(is_part) {
            let above = packages.partition_point(|package| package.span.start < table.span.start);
            if let Some(package) = packages[..above].last_mut() {
                (package.span.end, package.declaration.end) =
                    (table.span.end, table.declaration.end);
                package.doubt = package.doubt.or(table.doubt);
            }
        }
        packages
    }

    fn composer(&self, item: &DeclaredSymbol) -> Option<String> {
        let is_package = item.depth == 1 && self.holder(item)?.name.starts_with("packages");
        Some(show(&self.text[item.title.clone().filter(|_| is_package)?]))
    }

    /// Version 2 of the format lists each package in both ways, and `dependencies` is by name.
    fn npm(&self, key: &DeclaredSymbol) -> Option<String> {
        let list = self.holder(key).filter(|_| key.kind == SymbolKind::Key)?;
        let top = &self.symbols[self.symbols[key.parent?].parent.or(key.parent)?];
        if top.name == "dependencies" {
            return (list.name == "dependencies" && key.depth % 2 == 1).then(|| key.name.clone());
        }
        let is_older = || {
            let last = self.symbols.last().and_then(|key| key.parent);
            last.is_some_and(|top| self.symbols[top].name == "dependencies")
        };
        let is_package = key.depth == 1 && !key.is_member && list.name == "packages" && !is_older();
        key.name.rsplit("node_modules/").next().filter(|_| is_package).map(str::to_owned)
    }

    /// The key is `/name/1.0.0_peer`, `/name@1.0.0(peer)` or `name@1.0.0`.
    fn pnpm(&self, key: &DeclaredSymbol) -> Option<DeclaredSymbol> {
        self.holder(key).filter(|list| list.name == "packages")?;
        let written = &self.text[key.name_span.clone()];
        let start = written.iter().position(|byte| !b"'\"/".contains(byte))?;
        let scope = written[start..].iter().position(|byte| *byte == b'/');
        let from = start + scope.filter(|_| written[start] == b'@').map_or(0, |slash| slash + 1);
        let until = |from: usize, marks: &[u8]| {
            from + written[from..].iter().take_while(|byte| !marks.contains(byte)).count()
        };
        let (end, at) = (until(from, b"@/'\""), key.name_span.start);
        let version =
            (end + 1 < written.len()).then(|| at + end + 1..at + until(end + 1, b"(_'\""));
        Some(package(key, show(&written[start..end]), version))
    }
}

fn package(entry: &DeclaredSymbol, name: String, version: Option<Range<usize>>) -> DeclaredSymbol {
    let (kind, parent, within) = (SymbolKind::Package, None, None);
    DeclaredSymbol {
        kind,
        name,
        parent,
        within,
        depth: 0,
        is_member: true,
        title: version,
        ..entry.clone()
    }
}
