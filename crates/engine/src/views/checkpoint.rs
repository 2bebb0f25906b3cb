//! `.@checkpoint`: takes a name for this moment, and lists those given.

use serde_json::{Value, json};

use super::past::steps::age;
use super::{Accepts, Context, Output, View, Writing};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct CheckpointView {
    writing: Writing,
}

impl View for CheckpointView {
    const SPEC: Spec = Spec {
        name: "checkpoint",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Files,
        writable: true,
        help: "write a name to mark now as a POINT; start and before:ID are too",
    };

    type Found = Vec<(String, u64)>;

    fn parse(options: &mut Options) -> CheckpointView {
        options.conflict("prompt", &["run"]);
        let accepts = match (options.flag("prompt"), options.flag("run")) {
            (true, _) => Accepts::Prompt,
            (_, true) => Accepts::Run,
            _ => Accepts::Checkpoint,
        };
        CheckpointView { writing: Writing::only(accepts, options.flag("dry-run")) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Vec<(String, u64)>> {
        context.modified.set(Some(context.state.started));
        Ok(context.state.history.checkpoints()?)
    }

    fn text(&self, all: &Vec<(String, u64)>) -> Result<Output> {
        Ok(all
            .iter()
            .map(|(name, time)| format!("{name} {} ago\n", age(*time)))
            .collect::<String>()
            .into())
    }

    fn json(&self, all: &Vec<(String, u64)>) -> Value {
        let rows = all.iter().map(|(name, time)| json!({ "name": name, "time": time }));
        json!({ "checkpoints": rows.collect::<Value>() })
    }

    fn writing(&self) -> Option<Writing> {
        Some(self.writing.clone())
    }
}
