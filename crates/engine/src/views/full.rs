//! `F.@full`: every line, numbered.

use serde_json::Value;

use super::viewed_file::ViewedFile;
use super::viewed_file::numbered::Numbered;
use super::{Context, Output, View};
use lensfs_text::lines::bom_length;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct FullView;

impl View for FullView {
    const SPEC: Spec = Spec {
        name: "full",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "the same as F.@lines,n/1-",
    };

    type Found = ViewedFile;

    fn parse(_: &mut Options) -> FullView {
        FullView
    }

    fn find(&self, context: &Context<'_>) -> Result<ViewedFile> {
        ViewedFile::read_whole(context)
    }

    fn text(&self, file: &ViewedFile) -> Result<Output> {
        Ok(file.binary_text().unwrap_or_else(|| all_lines(file).text(file.header(false))).into())
    }

    fn json(&self, file: &ViewedFile) -> Value {
        file.binary_json("text").unwrap_or_else(|| all_lines(file).json(file))
    }
}

fn all_lines(file: &ViewedFile) -> Numbered {
    Numbered::span(file, bom_length(file.shown())..file.shown().len())
}
