//! The files that hold a word, parsed on every core.

use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use rustix::io::Errno;

use super::Spot;
use super::resolve::Program;
use lensfs_search::{Pattern, Query, Shape, Syntax};
use lensfs_text::words::is_name_byte;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::Skip;

#[derive(Default)]
pub struct Candidates {
    /// By path. Those that are code have been parsed.
    pub files: Vec<(Arc<Path>, Arc<Document>)>,
    pub skipped: Vec<(Arc<Path>, Skip)>,
}

pub fn is_code(document: &Document) -> bool {
    document.language.is_some_and(|language| language.is_code())
}

/// The whole words of that spelling in a file.
pub fn spots<'a>(
    path: &'a Arc<Path>,
    document: &'a Arc<Document>,
    word: &'a str,
) -> impl Iterator<Item = Spot> + 'a {
    let text = document.text();
    // `$` is part of a name in some languages and a mark in others, so the parser decides.
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let stands_alone = move |start: &usize| {
        !text[..*start].chars().next_back().is_some_and(is_letter)
            && !text[start + word.len()..].chars().next().is_some_and(is_letter)
    };
    text.find_iter(word).filter(stands_alone).map(move |start| Spot {
        path: path.clone(),
        document: document.clone(),
        span: start..start + word.len(),
    })
}

impl Candidates {
    pub fn with_word(program: &Program<'_>, query: Query<'_>, word: &str) -> Result<Candidates> {
        let syntax = Syntax { word: word.bytes().any(|it| is_name_byte(&it)), ..Syntax::default() };
        Ok(Candidates::matching(program, query, &Pattern::new(word.as_bytes(), syntax)?))
    }

    pub fn matching(program: &Program<'_>, query: Query<'_>, pattern: &Pattern) -> Candidates {
        let Query { workspace, budget, .. } = query;
        let found = query.grep(pattern, Shape::FILES);
        let load = |path: &Path| {
            let loaded = workspace.load(path, budget);
            let document = loaded.map_err(|failure| workspace.skip_for(path, &failure))?.document;
            budget.charge(document.bytes.len());
            let parsed = match document.language.and_then(|language| language.ecosystem()) {
                Some(_) => document.bindings_within(budget).map(drop),
                None if is_code(&document) => document.uses_within(budget).map(drop),
                None => Ok(()),
            };
            parsed.map(|()| document).map_err(|failure| {
                Some(if failure.errno() == Errno::FBIG { Skip::TooLarge } else { Skip::Unparsed })
            })
        };
        let loaded = find_in_order(
            &found.files,
            budget,
            || false,
            |(): &mut (), file| Some((file.path.clone(), load(&file.path))),
        );
        let mut candidates = Candidates { files: Vec::new(), skipped: found.skipped };
        for (path, outcome) in loaded {
            match outcome {
                Ok(document) => {
                    candidates.files.push((path.clone(), program.adopt(&path, document)))
                }
                Err(skip) => candidates.skipped.extend(skip.map(|skip| (path, skip))),
            }
        }
        candidates
    }
}
