//! `F.@search/TEXT`: a search of one file, of any size.

use serde_json::Value;

use super::search::{SearchView, Searched};
use super::{Context, Output, View};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Options, Spec, Subject};

pub struct FileSearchView(SearchView);

impl View for FileSearchView {
    const SPEC: Spec =
        Spec { subject: Subject::File, help: "its matching lines", ..SearchView::SPEC };

    type Found = Searched;

    fn parse(options: &mut Options) -> FileSearchView {
        FileSearchView(SearchView::parse(options))
    }

    fn find(&self, context: &Context<'_>) -> Result<Searched> {
        self.0.find_in_file(context)
    }

    fn text(&self, found: &Searched) -> Result<Output> {
        self.0.text(found)
    }

    fn json(&self, found: &Searched) -> Value {
        self.0.json(found)
    }
}
