//! Asking about a name: where it is declared, and what its type is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types::{Contents, Definition, DefinitionResponse, Hover, Position, Uri};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::AskedFile;
use super::connection::ServerPatience;
use super::diagnostics::FILES_AT_ONCE;
use super::session::Session;
use super::text::{ServerText, path_of};
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::source::Workspace;

const QUESTIONS_AT_ONCE: usize = 256;
/// An answer with more is taken for none.
const MOST_DECLARATIONS: usize = 1000;

/// Where a name is declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    /// From the workspace's root. For a place outside it, an absolute path or a URI.
    pub path: PathBuf,
    pub line: usize,
    /// Of the name in the file's text. `None` outside the workspace.
    pub offset: Option<usize>,
}

/// A name in a file, by the offset of its first byte.
pub type NameInFile<'a> = (&'a AskedFile, usize);

/// The files that declarations lie in. `None` for one that cannot be read.
type Targets = FxHashMap<PathBuf, Option<(Arc<Document>, ServerText)>>;

impl Session {
    /// An empty list for a name that the server does not know, and with `only_whole` for one that it
    /// knows only in part. Names of one file should be together.
    pub fn declarations(
        &mut self,
        names: &[NameInFile<'_>],
        only_whole: bool,
        live: &Workspace,
        patience: ServerPatience<'_>,
    ) -> Vec<Result<Vec<Declared>>> {
        self.documents.suppose(&[], live);
        let by_file: Vec<&[NameInFile<'_>]> =
            names.chunk_by(|(one, _), (other, _)| one.path == other.path).collect();
        let (mut all, mut targets) = (Vec::new(), Targets::default());
        for batch in by_file.chunks(FILES_AT_ONCE) {
            let shown =
                self.show(&batch.iter().map(|names| names[0].0).collect::<Vec<_>>(), patience);
            for names in batch.concat().chunks(QUESTIONS_AT_ONCE) {
                let questions: Vec<Value> = names.iter().map(|name| self.about(*name)).collect();
                let answers = match &shown {
                    Ok(()) => self.ask_all("textDocument/definition", &questions, patience),
                    Err(failure) => vec![Err(failure.clone()); names.len()],
                };
                let mut answers: Vec<_> = answers.into_iter().map(|it| it.map(starts)).collect();
                if only_whole {
                    self.forget_partly_known(names, &mut answers, patience);
                }
                for places in answers {
                    let declared = |place| self.declared(place, live, &mut targets, patience);
                    all.push(places.map(|places| places.into_iter().map(declared).collect()));
                }
            }
            self.documents.close_surplus();
        }
        all
    }

    /// What an editor would show for the name: its type and its docs.
    pub fn hover(
        &mut self,
        name: NameInFile<'_>,
        live: &Workspace,
        patience: ServerPatience<'_>,
    ) -> Result<String> {
        self.documents.suppose(&[], live);
        self.show(&[name.0], patience)?;
        self.ask_all("textDocument/hover", &[self.about(name)], patience).remove(0).map(words_of)
    }

    /// For a value that is a `Cart` or else unknown, Python's servers name only `Cart`'s member.
    fn forget_partly_known(
        &self,
        names: &[NameInFile<'_>],
        answers: &mut [Result<Vec<(Uri, Position)>>],
        patience: ServerPatience<'_>,
    ) {
        let is_open = |((file, _), answer): &(&NameInFile<'_>, &mut Result<Vec<_>>)| {
            file.document.language.is_some_and(|language| language.name == "python")
                && answer.as_ref().is_ok_and(|places| !places.is_empty())
        };
        let (names, answers): (Vec<&NameInFile<'_>>, Vec<&mut Result<_>>) =
            names.iter().zip(answers).filter(is_open).unzip();
        let questions: Vec<Value> = names.into_iter().map(|name| self.about(*name)).collect();
        let hovers = self.ask_all("textDocument/hover", &questions, patience);
        for (answer, hover) in answers.into_iter().zip(hovers) {
            match hover.map(words_of) {
                Ok(words) if is_partly_unknown(&words) => *answer = Ok(Vec::new()),
                Ok(_) => {}
                Err(failure) => *answer = Err(failure),
            }
        }
    }

    fn about(&self, (file, offset): NameInFile<'_>) -> Value {
        let position = self.documents.get(&file.path).map(|open| open.text.position(offset));
        json!({ "textDocument": { "uri": self.documents.uri(&file.path) }, "position": position })
    }

    fn declared(
        &self,
        (uri, start): (Uri, Position),
        live: &Workspace,
        targets: &mut Targets,
        patience: ServerPatience<'_>,
    ) -> Declared {
        let path = path_of(&uri);
        let load = |path: &Path| {
            let document = live.load(path, patience.budget).ok()?.document;
            Some((document.clone(), ServerText::new(document.text(), self.documents.unit)))
        };
        if let Some(path) = path.is_absolute().then(|| live.resolve(&path, true).ok()).flatten()
            && let Some((document, text)) =
                targets.entry(path.clone()).or_insert_with(|| load(&path))
        {
            let offset = text.offset(start);
            return Declared { path, line: document.lines().line_at(offset), offset: Some(offset) };
        }
        Declared { path, line: start.line as usize + 1, offset: None }
    }
}

fn words_of(hover: Option<Hover>) -> String {
    #[expect(deprecated, reason = "servers still send these")]
    let words = |marked| match marked {
        gen_lsp_types::MarkedString::String(text) => text,
        gen_lsp_types::MarkedString::MarkedStringWithLanguage(code) => code.value,
    };
    match hover.map(|hover| hover.contents) {
        Some(Contents::MarkupContent(markup)) => markup.value,
        Some(Contents::MarkedString(marked)) => words(marked),
        Some(Contents::MarkedStringList(all)) => {
            all.into_iter().map(words).collect::<Vec<_>>().join("\n")
        }
        None => String::new(),
    }
}

/// Whether the type that a hover starts with is a union with `Unknown` or `Any`.
fn is_partly_unknown(hover: &str) -> bool {
    let mut depth = 0;
    let is_outside = |c: &char| {
        depth += i32::from("([".contains(*c)) - i32::from(")]".contains(*c));
        depth == 0
    };
    let lines = hover.lines().filter(|line| !line.starts_with("```"));
    let outer: String =
        lines.flat_map(|line| line.chars().chain(['\n'])).filter(is_outside).collect();
    // What follows an arrow is what a function returns.
    let head = outer.lines().next().and_then(|line| line.split("->").next()).unwrap_or_default();
    head.contains('|') && head.split(['|', ' ']).any(|word| ["Unknown", "Any"].contains(&word))
}

fn starts(response: Option<DefinitionResponse>) -> Vec<(Uri, Position)> {
    let all = match response {
        Some(DefinitionResponse::Definition(Definition::Location(place))) => {
            vec![(place.uri, place.range.start)]
        }
        Some(DefinitionResponse::Definition(Definition::LocationList(places))) => {
            places.into_iter().map(|place| (place.uri, place.range.start)).collect()
        }
        Some(DefinitionResponse::DefinitionLinkList(links)) => links
            .into_iter()
            .map(|link| (link.target_uri, link.target_selection_range.start))
            .collect(),
        None => Vec::new(),
    };
    if all.len() > MOST_DECLARATIONS { Vec::new() } else { all }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_union_of_the_name_itself_is_partly_unknown() {
        for (hover, expected) in [
            ("Unknown | (bound method A.f(a=1) -> Unknown)", true),
            ("```python\n(bound method A.f(\n    a\n) -> int) | Unknown\n```", true),
            ("(method) f: Any | ((a: int = 1) -> None)", true),
            ("bound method A.f(a: Any | None) -> Unknown | None\nAny | docs", false),
            ("(variable) size: list[Any | int] | None", false),
        ] {
            assert_eq!(is_partly_unknown(hover), expected, "{hover}");
        }
    }
}
