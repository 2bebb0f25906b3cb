//! `F.@warnings`: hidden text and secrets in one file.

use serde_json::{Value, json};

use super::viewed_file::ViewedFile;
use super::viewed_file::findings::{self, FindingRow, unscanned};
use super::{Context, Output, View};
use lensfs_text::scan::Encoding;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::Skip;

pub struct FileWarningsView {
    secrets: bool,
}

impl View for FileWarningsView {
    const SPEC: Spec = Spec {
        name: "warnings",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "hidden Unicode; ,secrets adds keys",
    };

    type Found = Vec<FindingRow>;

    fn parse(options: &mut Options) -> FileWarningsView {
        FileWarningsView { secrets: options.flag("secrets") }
    }

    fn find(&self, context: &Context<'_>) -> Result<Vec<FindingRow>> {
        let (path, secrets) = (context.path, self.secrets || context.workspace.secrets);
        let skip = match ViewedFile::peek(context) {
            Ok(file) if file.document().encoding == Encoding::Binary => Skip::Binary,
            Ok(file) => return Ok(findings::rows(path, file.document(), secrets, 0..usize::MAX)),
            Err(failure) if Skip::of(&failure) == Some(Skip::TooLarge) => Skip::TooLarge,
            Err(failure) => return Err(failure),
        };
        Ok(vec![unscanned(path, 1, skip.reason())])
    }

    fn text(&self, rows: &Vec<FindingRow>) -> Result<Output> {
        Ok(findings::text(rows).into())
    }

    fn json(&self, rows: &Vec<FindingRow>) -> Value {
        json!({ "warnings": rows })
    }
}
