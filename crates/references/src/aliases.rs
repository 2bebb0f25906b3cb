//! The uses of a declaration under the other names that imports give it.

use lensfs_syntax::bindings::{BindingKind, Term};

use super::candidates::{Candidates, spots};
use super::family::Family;
use super::resolve::{BoundFile, Program};
use super::sort::by_text;
use super::{Certainty, Use};
use lensfs_workspace::failure::Result;

const MOST_ALIASES: usize = 16;

/// `candidates` are the files that hold the name itself.
pub fn uses_by_alias(
    program: &Program<'_>,
    family: &Family,
    word: &str,
    candidates: &Candidates,
) -> Result<Vec<Use>> {
    let parsed = |candidates: &Candidates| -> Vec<BoundFile> {
        candidates.files.iter().filter_map(|(path, _)| program.file(path)).collect()
    };
    let is_own = |file: &BoundFile, term| {
        let meaning = program.meaning(file, term);
        family.judge(file, &file.bindings[term], &meaning).0 == Certainty::Sure
    };
    let (mut uses, mut words) = (Vec::new(), vec![word.to_owned()]);
    let can_be_imported = |it: &super::resolve::Declaration| {
        !it.is_member() || it.binding().kind == BindingKind::Item
    };
    let mut waiting = parsed(candidates);
    waiting.retain(|_| family.sure.iter().any(can_be_imported));
    let mut searched_stems = Vec::new();
    while let Some(file) = waiting.pop().filter(|_| words.len() <= MOST_ALIASES) {
        for import in file.bindings.binding_ids().map(|id| file.declaration(id)) {
            let (binding, alias) = (import.binding(), import.word().to_owned());
            let imports_known = match file.bindings[binding.value] {
                Term::Name { word, .. } | Term::Member { word, .. } => {
                    file.bindings[word] == "default" || words.contains(&file.bindings[word])
                }
                _ => true,
            };
            if binding.kind != BindingKind::Import
                || words.contains(&alias)
                || !imports_known
                || !is_own(&file, binding.value)
            {
                continue;
            }
            // Whoever imports a module's default may call it anything, but names the module.
            if matches!(&*alias, "default" | "module.exports") {
                let is_index = file.path.file_stem().is_some_and(|stem| stem == "index");
                let named = if is_index { file.dir() } else { &file.path };
                let stem = named.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                if !stem.is_empty() && !searched_stems.contains(&stem) {
                    waiting.extend(parsed(&Candidates::with_word(program, program.query, &stem)?));
                    searched_stems.push(stem);
                }
                continue;
            }
            for other in parsed(&Candidates::with_word(program, program.query, &alias)?) {
                for spot in spots(&other.path, &other.document, &alias) {
                    if other
                        .bindings
                        .mentions_at(&spot.span)
                        .iter()
                        .any(|it| is_own(&other, it.term))
                    {
                        let found = by_text(program, &spot, &[]);
                        uses.push(Use {
                            certainty: Certainty::Sure,
                            is_declaration: false,
                            ..found
                        });
                    }
                }
                waiting.push(other);
            }
            words.push(alias);
        }
    }
    Ok(uses)
}
