//! `.@check`: what is wrong in the files that have changed, and in those that use what changed.

use serde_json::Value;

use super::diagnostics::{CheckOptions, CheckResults};
use super::{Context, Output, View};
use crate::check;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::Scope;

pub struct CheckView(CheckOptions);

impl View for CheckView {
    const SPEC: Spec = Spec {
        name: "check",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Server,
        writable: false,
        help: "errors in changed files; ,new only the new ones",
    };

    type Found = CheckResults;

    fn parse(options: &mut Options) -> CheckView {
        CheckView(CheckOptions::parse(options))
    }

    fn find(&self, context: &Context<'_>) -> Result<CheckResults> {
        let ((point, past), scope) =
            (self.0.past(context)?, Scope { dir: context.path.into(), ..Scope::default() });
        let check = check::Check::new(context.query(&scope), context.state.servers.as_ref());
        let report =
            check.directory(&check.changed_since(&past, context.state, None)?, self.0.only_new);
        Ok(self.0.found(report, Some(point), context))
    }

    fn text(&self, found: &CheckResults) -> Result<Output> {
        Ok(found.text().into())
    }

    fn json(&self, found: &CheckResults) -> Value {
        found.json()
    }
}
