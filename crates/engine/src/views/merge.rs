//! `.@merge`: what merging this fork into its project would do.

use lensfs_forks::{Direction, MergeReport, Merger};
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use serde_json::Value;

use super::{Context, Output, View};

pub struct MergeView;

impl View for MergeView {
    const SPEC: Spec = Spec {
        name: "merge",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Walk,
        writable: false,
        help: "in a fork: what merging it would do",
    };

    type Found = MergeReport;

    fn parse(_: &mut Options) -> MergeView {
        MergeView
    }

    fn find(&self, context: &Context<'_>) -> Result<MergeReport> {
        let Context { state, budget, .. } = *context;
        let Some(fork) = &state.settings.fork else {
            fail!(NOENT, "this is no fork; `lensfs run --fork NAME` makes one");
        };
        let documents = state.workspace.documents.clone();
        Merger { fork, documents, caller: &(context.caller)(), budget }.plan(Direction::Merge)
    }

    fn text(&self, report: &MergeReport) -> Result<Output> {
        Ok(report.text().into())
    }

    fn json(&self, report: &MergeReport) -> Value {
        report.json()
    }
}
