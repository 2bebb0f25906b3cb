//! Sorting every occurrence of a name by whose it is.

use lensfs_syntax::bindings::{Ecosystem, Mention, Term};

use super::candidates::{Candidates, is_code, spots};
use super::family::Family;
use super::receiver::{BARE, receiver};
use super::resolve::{BoundFile, Declaration, Meaning, Program};
use super::{Certainty, Sorted, Spot, Use, full_name};

/// The script in a page has no bindings, so its uses of a JavaScript name are in doubt.
fn ecosystem(spot: &Spot) -> Option<Ecosystem> {
    let language = spot.document.language?;
    let has_script = matches!(language.name, "html" | "svelte" | "vue");
    language.ecosystem().or(has_script.then_some(Ecosystem::EcmaScript))
}

/// What the name at a spot declares, in a language that has bindings.
pub fn declaration_at(program: &Program<'_>, spot: &Spot) -> Option<Declaration> {
    let file = program.file(&spot.path)?;
    file.bindings.mentions_at(&spot.span).iter().find_map(|it| match file.bindings[it.term] {
        Term::Declaration(id) => Some(file.declaration(id)),
        _ => None,
    })
}

pub fn spot_of(declaration: &Declaration) -> Option<Spot> {
    let (file, start) = (&declaration.file, declaration.binding().start? as usize);
    let span = start..start + declaration.word().len();
    Some(Spot { path: file.path.clone(), document: file.document.clone(), span })
}

/// `targets` are the names in some declarations, and are all the same word.
pub fn sort(program: &Program<'_>, targets: &[Spot], candidates: &Candidates) -> (Sorted, Family) {
    let word = targets.first().map(Spot::word).unwrap_or_default();
    let declared: Vec<Declaration> =
        targets.iter().filter_map(|it| declaration_at(program, it)).collect();
    let mut sorted = Sorted { skipped: candidates.skipped.clone(), ..Sorted::default() };
    // Each use that has a term, by its place in the list.
    let mut resolved: Vec<(usize, BoundFile, &Mention, Meaning)> = Vec::new();
    let files: Vec<Option<BoundFile>> =
        candidates.files.iter().map(|it| program.file(&it.0)).collect();
    for ((path, document), file) in candidates.files.iter().zip(&files) {
        let budget = program.query.budget;
        let words = is_code(document).then(|| document.uses_within(budget).ok()).flatten();
        if words.is_some() && document.outline().is_ok_and(|outline| outline.partial) {
            sorted.partial.push(path.clone());
        }
        for spot in spots(path, document, &word).take_while(|_| !budget.is_spent()) {
            let terms = file.as_ref().map_or(&[][..], |it| it.bindings.mentions_at(&spot.span));
            if terms.is_empty() && words.is_some_and(|it| it.is_keyword(&spot.span)) {
                continue;
            }
            // Svelte reads a store by its name with a `$` before it.
            let is_store = document.language.is_some_and(|it| it.name == "svelte")
                && document.text()[..spot.span.start].ends_with(b"$");
            let token = spot.span.start - usize::from(is_store)..spot.span.end;
            let is_code = !terms.is_empty()
                || words.is_some_and(|it| it.contains(&spot.span) || it.contains(&token));
            let is_metavariable = ecosystem(&spot) == Some(Ecosystem::Rust)
                && document.text()[..spot.span.start].ends_with(b"$");
            if !is_code
                || is_metavariable
                || !targets.iter().any(|target| ecosystem(target) == ecosystem(&spot))
            {
                sorted.mentions.push(spot);
                continue;
            }
            budget.charge(size_of::<Use>() + size_of::<Meaning>());
            for (mention, file) in terms.iter().zip(file.iter().cycle()) {
                let meaning = program.meaning(file, mention.term);
                resolved.push((sorted.uses.len(), file.clone(), mention, meaning));
                sorted
                    .uses
                    .push(Use { shorthand: mention.shorthand, ..by_text(program, &spot, targets) });
            }
            if terms.is_empty() {
                sorted.uses.push(by_text(program, &spot, targets));
            }
        }
    }
    let meant: Vec<&[Declaration]> = resolved.iter().map(|(.., it)| &it.declarations[..]).collect();
    let family = Family::of(program, &declared, &meant);
    // A target with no binding, such as `A.prototype.b`, is not what any term leads to.
    let is_whole = |file: &BoundFile| {
        let here = |it: &&Spot| ecosystem(it) == Some(file.ecosystem);
        targets.iter().filter(here).all(|it| declaration_at(program, it).is_some())
    };
    for (index, file, mention, meaning) in resolved.iter().filter(|it| is_whole(&it.1)) {
        let (found, term) = (&mut sorted.uses[*index], &file.bindings[mention.term]);
        let (certainty, group) = family.judge(file, term, meaning);
        // Around an error, a name may seem to be in another scope than it is.
        let is_unproven = certainty == Certainty::Anothers && file.bindings.has_errors;
        found.certainty = if is_unproven { Certainty::Doubtful } else { certainty };
        // A declaration is no doubtful use of itself, nor is the key that shares its word.
        if found.certainty == Certainty::Doubtful && targets.iter().any(|it| it.is_at(&found.spot))
        {
            let is_key = mention.shorthand.is_some() && !matches!(term, Term::Declaration(_));
            found.certainty = if is_key { Certainty::Anothers } else { Certainty::Sure };
        }
        found.is_declaration &= matches!(term, Term::Declaration(_));
        if let Some(group) = group {
            found.receiver = group.to_string();
        }
    }
    (sorted, family)
}

/// All that can be told with no bindings: a target itself is sure, and the rest are grouped.
pub fn by_text(program: &Program<'_>, spot: &Spot, targets: &[Spot]) -> Use {
    let (document, declared) = (&spot.document, spot.declared());
    let comments = document.outline().map_or(&[][..], |outline| &outline.comments);
    let text = document.shown(program.query.workspace.secrets);
    let receiver = match declared {
        Some(symbol) => full_name(symbol).rsplit('.').nth(1).unwrap_or(BARE).into(),
        None => receiver(text, comments, spot.span.start),
    };
    let is_target = targets.iter().any(|target| target.is_at(spot));
    Use {
        spot: spot.clone(),
        certainty: if is_target { Certainty::Sure } else { Certainty::Doubtful },
        receiver,
        is_declaration: declared.is_some(),
        shorthand: None,
    }
}
