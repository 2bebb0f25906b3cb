//! `F.@timeline`: the steps that touched a file, across renames.

use serde_json::Value;

use super::past::steps::{StepOptions, StepRows};
use super::{Context, Output, View};
use lensfs_history::PathFilter;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct FileTimelineView {
    options: StepOptions,
}

impl View for FileTimelineView {
    const SPEC: Spec = Spec {
        name: "timeline",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "the steps that touched it",
    };

    type Found = StepRows;

    fn parse(options: &mut Options) -> FileTimelineView {
        FileTimelineView { options: StepOptions::parse(options) }
    }

    fn find(&self, context: &Context<'_>) -> Result<StepRows> {
        self.options
            .find(PathFilter::File(&context.workspace.resolve(context.path, true)?), context)
    }

    fn text(&self, steps: &StepRows) -> Result<Output> {
        Ok(steps.text().into())
    }

    fn json(&self, steps: &StepRows) -> Value {
        steps.json()
    }
}
