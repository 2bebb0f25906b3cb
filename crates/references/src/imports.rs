//! What moved code needs in its new file.

use std::ops::Range;
use std::path::Path;

use lensfs_syntax::bindings::{ScopeId, Term};

use super::Rewritten;
use super::resolve::{File, Planned, Program};
use lensfs_search::Query;

/// The names that moved code took from the top of its old file, and that its new one lacks.
pub fn missing_names(
    query: Query<'_>,
    edit: &[Rewritten<'_>],
    (from, spans): (&Path, &[Range<usize>]),
    to: &Path,
) -> Vec<String> {
    let come =
        edit.iter().filter_map(|it| it.after).map(|it| (it.0.to_owned(), Some(it.1.clone())));
    let (old, new) = (Program::new(query, Planned::new()), Program::new(query, come.collect()));
    let Some((source, destination)) = old.file(from).zip(new.file(to)) else { return Vec::new() };
    let (bindings, mut missing) = (&source.bindings, Vec::new());
    for mention in bindings
        .mentions
        .iter()
        .filter(|it| spans.iter().any(|span| span.contains(&it.span().start)))
    {
        let Term::Name { word, scope, at, space } = bindings[mention.term] else { continue };
        let word = &bindings[word];
        let scopes = std::iter::successors(Some(scope), |id| bindings[*id].parent);
        let is_local = scopes
            .filter(|id| *id != ScopeId::FILE)
            .any(|id| !bindings.visible(id, word, at, space).is_empty());
        let is_bound = |program: &Program<'_>, file: &File| {
            !file.body(ScopeId::FILE).named(word, space).is_empty()
                || !program.lookup(&file.body(ScopeId::FILE), word, u32::MAX, space).is_missing()
        };
        let meant_in =
            |file: &File| old.lookup(&file.body(ScopeId::FILE), word, u32::MAX, space).declarations;
        if is_local || !is_bound(&old, &source) {
            continue;
        }
        let (meant, there) =
            (meant_in(&source), old.file(to).iter().flat_map(meant_in).collect::<Vec<_>>());
        let name = match is_bound(&new, &destination) {
            false => word.clone(),
            true if there.iter().any(|it| !meant.contains(it)) => {
                format!("{word} (it has another)")
            }
            true => continue,
        };
        missing.extend((!missing.contains(&name)).then_some(name));
    }
    missing
}
