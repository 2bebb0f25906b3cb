//! From `Type.name` or `module.name` to the declarations that it means.

use std::path::Path;

use lensfs_syntax::bindings::Space;

use super::aliases::uses_by_alias;
use super::candidates::{Candidates, is_code};
use super::oracle::settle;
use super::resolve::{Meaning, PlannedFiles, Program, Value};
use super::sort::{declaration_at, sort, spot_of};
use super::{Oracle, Sorted, Spot, full_name, is_declaration};
use lensfs_search::Query;
use lensfs_text::scan::show_line;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::Scope;

const MOST_OFFERED: usize = 8;

fn parts(name: &str) -> Vec<&str> {
    name.split(['.', ':']).filter(|part| !part.is_empty()).collect()
}

pub fn is_qualified(name: &str) -> bool {
    parts(name).len() > 1
}

fn own_word(name: &str) -> &str {
    name.rsplit(['.', ':', '#', ' ']).next().unwrap_or(name)
}

/// The uses in the query's scope. The declaration may be anywhere.
pub fn uses_of(query: Query<'_>, name: &str, oracle: Oracle<'_>) -> Result<Sorted> {
    let (program, word) = (Program::new(query, PlannedFiles::new()), own_word(name));
    let candidates = Candidates::with_word(&program, query, word)?;
    let mut targets = find(&program, query, name, &candidates)?;
    let everywhere = Scope { ignoring: query.scope.ignoring, ..Scope::default() };
    let whole = Query { scope: &everywhere, ..query };
    if targets.is_empty() {
        let all = Candidates::with_word(&program, whole, word)?;
        targets = find(&program, whole, name, &all)?;
        if targets.is_empty() {
            return unknown(name, &all, query);
        }
    }
    let (mut sorted, family) = sort(&program, &targets, &candidates);
    // A slow server must not take the time of this search.
    let by_alias = uses_by_alias(&program, &family, word, &candidates)?;
    settle(&mut sorted, &family, oracle);
    sorted.uses.extend(by_alias);
    sorted.uses.sort_by_key(|it| (it.spot.path.clone(), it.spot.span.start));
    Ok(sorted)
}

/// The names in the declarations that a qualified name means.
pub fn declarations_named(query: Query<'_>, name: &str) -> Result<Vec<Spot>> {
    let program = Program::new(query, PlannedFiles::new());
    find(&program, query, name, &Candidates::with_word(&program, query, own_word(name))?)
}

fn unknown<T>(name: &str, candidates: &Candidates, query: Query<'_>) -> Result<T> {
    let (shown, word) = (show_line(name.as_bytes()), show_line(own_word(name).as_bytes()));
    if let Some(cut) = query.budget.cut() {
        fail!(BUSY, "the search for `{shown}` was {cut}; ask the directory that declares it");
    }
    let mut offered: Vec<String> = Vec::new();
    for spot in declared(own_word(name), candidates) {
        let Some(full) = spot.declared().map(full_name) else { continue };
        let module = spot.path.file_stem().unwrap_or_default().to_string_lossy();
        let full = if full.contains('.') { full.into() } else { format!("{module}.{full}") };
        if offered.len() < MOST_OFFERED && !offered.contains(&full) {
            offered.push(full);
        }
    }
    let others = match offered.is_empty() {
        true => String::new(),
        false => format!("; there is {}", show_line(offered.join(", ").as_bytes())),
    };
    fail!(NOENT, "nothing declares `{shown}`{others}; .@refs/{word} gives every use of the word")
}

fn find(
    program: &Program<'_>,
    query: Query<'_>,
    name: &str,
    candidates: &Candidates,
) -> Result<Vec<Spot>> {
    let found = declared(name, candidates);
    let all = parts(name);
    let Some((_, owner)) = all.split_last().filter(|it| found.is_empty() && !it.1.is_empty())
    else {
        return Ok(found);
    };
    // It may be inherited, or a field that no outline lists.
    let (owner, word) = (owner.join("."), own_word(name));
    let types = declared(&owner, &Candidates::with_word(program, query, own_word(&owner))?);
    let declarations = types.iter().filter_map(|it| declaration_at(program, it)).collect();
    let mut members = Vec::new();
    for value in program.value_of(Meaning { declarations, ..Meaning::default() }).all {
        if let Value::Type(body) | Value::Instance(body) | Value::Module(body) = value {
            let [methods, fields] = [Space::ANY, Space::FIELD]
                .map(|space| program.members(&body, word, space).declarations);
            members.extend(if methods.is_empty() { fields } else { methods });
        }
    }
    Ok(members.iter().filter_map(spot_of).collect())
}

/// The name's first parts may be those of the file's path. A field counts only if nothing else fits.
fn declared(name: &str, candidates: &Candidates) -> Vec<Spot> {
    let parts = parts(name);
    for taken in 0..parts.len() {
        let (modules, rest) = (&parts[..taken], parts[taken..].join("."));
        let mut found = Vec::new();
        for (path, document) in candidates.files.iter().filter(|it| is_code(&it.1)) {
            let Some(outline) = document.outline().ok().filter(|_| is_in_module(path, modules))
            else {
                continue;
            };
            let is_top = |full: &str| taken == 0 || full == rest;
            let symbols =
                outline.named(&rest).filter(|it| is_declaration(it) && is_top(full_name(it)));
            found.extend(symbols.map(|it| (it.is_member, Spot::naming(path, document, it))));
        }
        found.retain(|(_, spot)| spot.word() == own_word(name));
        let only_fields = found.iter().all(|(is_member, _)| *is_member);
        found.retain(|(is_member, _)| only_fields || !is_member);
        if !found.is_empty() {
            return found.into_iter().map(|(_, spot)| spot).collect();
        }
    }
    Vec::new()
}

/// Whether the names are among the path's, in order.
fn is_in_module(path: &Path, modules: &[&str]) -> bool {
    let stem = path.with_extension("");
    let mut own = stem.iter().map(|part| part.to_string_lossy().replace('-', "_"));
    modules
        .iter()
        .filter(|it| **it != "crate")
        .all(|it| own.any(|part| part == it.replace('-', "_")))
}
