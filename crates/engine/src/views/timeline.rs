//! `.@timeline`: every edit and command that changed files below, newest first.

use std::path::Path;

use serde_json::Value;

use super::past::steps::{StepOptions, StepRows};
use super::{Context, Output, View};
use lensfs_history::PathFilter;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::Globs;

pub struct TimelineView {
    options: StepOptions,
    globs: Vec<String>,
}

impl View for TimelineView {
    const SPEC: Spec = Spec {
        name: "timeline",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "what each edit and command changed; ,since=POINT",
    };

    type Found = StepRows;

    fn parse(options: &mut Options) -> TimelineView {
        TimelineView { options: StepOptions::parse(options), globs: options.texts("glob") }
    }

    fn find(&self, context: &Context<'_>) -> Result<StepRows> {
        let globs = Globs::new(self.globs.iter().map(String::as_str))?;
        let fits = |path: &Path| path.starts_with(context.path) && globs.admit(path, false);
        let is_all = context.path.as_os_str().is_empty() && globs.is_empty();
        self.options
            .find(if is_all { PathFilter::Any } else { PathFilter::Fitting(&fits) }, context)
    }

    fn text(&self, steps: &StepRows) -> Result<Output> {
        Ok(steps.text().into())
    }

    fn json(&self, steps: &StepRows) -> Value {
        steps.json()
    }
}
