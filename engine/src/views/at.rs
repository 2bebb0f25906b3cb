//! `.@at/POINT/PATH`: the directory as it was. The engine takes the rest of the path into that tree.
//! With `,json` there is no tree, and the view says where the point lies in the timeline.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Context, Output, View};
use crate::failure::Result;
use crate::name::{Cost, Options, Spec, Subject};
use crate::source::Source;
use crate::state::State;

pub struct At;

impl View for At {
    const SPEC: Spec = Spec {
        name: "at",
        subject: Subject::Directory,
        argument: Some("POINT/PATH"),
        cost: Cost::Files,
        writable: false,
        help: "the files as they were",
    };

    type Found = u64;

    fn parse(_: &mut Options) -> At {
        At
    }

    fn find(&self, context: &Context<'_>) -> Result<u64> {
        context.state.timeline.first_step_since(&context.argument_text())
    }

    fn text(&self, first_step: &u64) -> Result<Output> {
        Ok(format!("before:{first_step}\n").into())
    }

    fn json(&self, first_step: &u64) -> Value {
        json!({ "next_step": first_step })
    }

    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        let timeline = &context.state.timeline;
        let start = timeline.first_step_since("start").is_ok().then(|| "start".into());
        Ok(timeline.checkpoints()?.into_iter().map(|(name, _)| name).chain(start).collect())
    }

    fn tree(&self, point: &str, state: &State) -> Option<Result<Arc<dyn Source>>> {
        Some(state.timeline.at(point))
    }
}
