//! `.@check`: what is wrong in the files that have changed, and in those that use what changed.

use serde_json::Value;

use super::diagnostics::{CheckOptions, Found};
use super::{Context, Output, View};
use crate::check;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::Scope;

pub struct Check(CheckOptions);

impl View for Check {
    const SPEC: Spec = Spec {
        name: "check",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Server,
        writable: false,
        help: ",new: what you broke",
    };

    type Found = Found;

    fn parse(options: &mut Options) -> Check {
        Check(CheckOptions::parse(options))
    }

    fn find(&self, context: &Context<'_>) -> Result<Found> {
        let ((point, past), scope) =
            (self.0.past(context)?, Scope { dir: context.path.into(), ..Scope::default() });
        let check = check::Check::new(context.query(&scope), context.state.servers.as_ref());
        let report =
            check.directory(&check.changed_since(&past, context.state, None)?, self.0.only_new);
        Ok(self.0.found(report, Some(point), context))
    }

    fn text(&self, found: &Found) -> Result<Output> {
        Ok(found.text().into())
    }

    fn json(&self, found: &Found) -> Value {
        found.json()
    }
}
