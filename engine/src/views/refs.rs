//! `.@refs/NAME`: where a name is used.

use serde_json::Value;

use super::shared::matches::{Matches, capped};
use super::shared::walking::WalkOptions;
use super::{Context, Output, View};
use crate::failure::Result;
use crate::name::{Cost, Options, Spec, Subject};
use crate::search::Shape;

pub struct Refs {
    shape: Shape,
    walk: WalkOptions,
}

impl View for Refs {
    const SPEC: Spec = Spec {
        name: "refs",
        subject: Subject::Directory,
        argument: Some("NAME"),
        cost: Cost::Walk,
        writable: false,
        help: "where it is used",
    };

    type Found = Matches;

    fn parse(options: &mut Options) -> Refs {
        Refs {
            shape: capped(options.cap("limit"), options.cap("per-file")),
            walk: WalkOptions::parse(options),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<Matches> {
        let scope = self.walk.scope(context)?;
        let found = context.query(&scope).references(&context.argument_text(), self.shape)?;
        Ok(Matches::new(found, self.shape, context))
    }

    fn text(&self, found: &Matches) -> Result<Output> {
        Ok(found.text("use", "").into())
    }

    fn json(&self, found: &Matches) -> Value {
        found.json(|_, _| {})
    }
}
