//! Asking about a name: where it is declared, and what its type is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types::{Contents, Definition, DefinitionResponse, Hover, Position, Uri};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::File;
use super::connection::Patience;
use super::diagnostics::FILES_AT_ONCE;
use super::session::Session;
use super::text::{Text, path_of};
use crate::document::Document;
use crate::failure::Result;
use crate::source::Workspace;

const QUESTIONS_AT_ONCE: usize = 256;
const MOST_DECLARATIONS: usize = 100;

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
pub type Name<'a> = (&'a File, usize);

/// The files that declarations lie in. `None` for one that cannot be read.
type Targets = FxHashMap<PathBuf, Option<(Arc<Document>, Text)>>;

impl Session {
    /// An empty list for a name that the server does not know. Names of one file should be together.
    pub fn declarations(
        &mut self,
        names: &[Name<'_>],
        live: &Workspace,
        patience: Patience<'_>,
    ) -> Vec<Result<Vec<Declared>>> {
        self.documents.suppose(&[], live);
        let by_file: Vec<&[Name<'_>]> =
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
                for places in answers {
                    let declared = |place| self.declared(place, live, &mut targets, patience);
                    all.push(places.map(|places| {
                        starts(places).into_iter().take(MOST_DECLARATIONS).map(declared).collect()
                    }));
                }
            }
            self.documents.close_surplus();
        }
        all
    }

    /// What an editor would show for the name: its type and its docs.
    pub fn hover(
        &mut self,
        name: Name<'_>,
        live: &Workspace,
        patience: Patience<'_>,
    ) -> Result<String> {
        self.documents.suppose(&[], live);
        self.show(&[name.0], patience)?;
        let hover: Option<Hover> =
            self.ask_all("textDocument/hover", &[self.about(name)], patience).remove(0)?;
        #[expect(deprecated, reason = "servers still send these")]
        let words = |marked| match marked {
            gen_lsp_types::MarkedString::String(text) => text,
            gen_lsp_types::MarkedString::MarkedStringWithLanguage(code) => code.value,
        };
        Ok(match hover.map(|hover| hover.contents) {
            Some(Contents::MarkupContent(markup)) => markup.value,
            Some(Contents::MarkedString(marked)) => words(marked),
            Some(Contents::MarkedStringList(all)) => {
                all.into_iter().map(words).collect::<Vec<_>>().join("\n")
            }
            None => String::new(),
        })
    }

    fn about(&self, (file, offset): Name<'_>) -> Value {
        let position = self.documents.get(&file.path).map(|open| open.text.position(offset));
        json!({ "textDocument": { "uri": self.documents.uri(&file.path) }, "position": position })
    }

    fn declared(
        &self,
        (uri, start): (Uri, Position),
        live: &Workspace,
        targets: &mut Targets,
        patience: Patience<'_>,
    ) -> Declared {
        let path = path_of(&uri);
        let load = |path: &Path| {
            let document = live.load(path, patience.budget).ok()?.document;
            Some((document.clone(), Text::new(document.text(), self.documents.unit)))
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

fn starts(response: Option<DefinitionResponse>) -> Vec<(Uri, Position)> {
    match response {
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
    }
}
