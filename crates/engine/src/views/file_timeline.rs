//! `F.@timeline`: the steps that touched a file, across renames.

use serde_json::Value;

use super::past::steps::{StepOptions, Steps};
use super::{Context, Output, View};
use lensfs_history::Paths;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct FileTimeline {
    options: StepOptions,
}

impl View for FileTimeline {
    const SPEC: Spec = Spec {
        name: "timeline",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "the steps that touched it",
    };

    type Found = Steps;

    fn parse(options: &mut Options) -> FileTimeline {
        FileTimeline { options: StepOptions::parse(options) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Steps> {
        self.options.find(Paths::File(&context.workspace.resolve(context.path, true)?), context)
    }

    fn text(&self, steps: &Steps) -> Result<Output> {
        Ok(steps.text().into())
    }

    fn json(&self, steps: &Steps) -> Value {
        steps.json()
    }
}
