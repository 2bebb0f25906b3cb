//! `F.@compact`: every line but comments and blank ones, numbered; of a notebook, its cells.

use serde_json::Value;

use super::viewed_file::ViewedFile;
use super::viewed_file::numbered::Numbered;
use super::{Context, Output, View};
use lensfs_text::lines::bom_length;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::outline::Symbol;

pub struct CompactView;

impl View for CompactView {
    const SPEC: Spec = Spec {
        name: "compact",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "numbered lines, without comments",
    };

    type Found = ViewedFile;

    fn parse(_: &mut Options) -> CompactView {
        CompactView
    }

    fn find(&self, context: &Context<'_>) -> Result<ViewedFile> {
        let mut file = ViewedFile::read_whole(context)?;
        // The header says if it could not be parsed.
        let _ = file.parse(context);
        Ok(file)
    }

    fn text(&self, file: &ViewedFile) -> Result<Output> {
        let text = || {
            let header = match file.outline() {
                Some(outline) => file.header(outline.partial),
                None => {
                    format!("{}; not parsed, so comments stay\n", file.header(false).trim_end())
                }
            };
            code_lines(file).text(header)
        };
        Ok(file.binary_text().unwrap_or_else(text).into())
    }

    fn json(&self, file: &ViewedFile) -> Value {
        file.binary_json("text").unwrap_or_else(|| code_lines(file).json(file))
    }
}

fn code_lines(file: &ViewedFile) -> Numbered {
    let symbols = file.outline().map_or(&[][..], |outline| &outline.symbols);
    let cells = symbols.iter().filter(|symbol| symbol.kind.is_cell());
    if cells.clone().next().is_some() {
        let heading = |cell: &Symbol| format!("# %% {} {}", cell.kind, cell.name);
        return Numbered::cells(file, cells.map(|it| (Some(heading(it)), it.span.clone())), true);
    }
    let text = file.shown();
    let (mut code, mut at) = (Vec::with_capacity(text.len()), bom_length(text));
    for comment in file.outline().iter().flat_map(|outline| &outline.comments) {
        let comment = comment.start.max(at)..comment.end.max(at);
        code.extend_from_slice(&text[at..comment.start]);
        code.extend(text[comment.clone()].iter().filter(|byte| **byte == b'\n'));
        at = comment.end;
    }
    code.extend_from_slice(&text[at..]);
    Numbered::trimmed(file, &code)
}
