//! `.@def/NAME`: where a name is declared.

use serde_json::Value;

use super::shared::matches::{Matches, capped};
use super::shared::walking::WalkOptions;
use super::{Context, Output, View};
use crate::failure::Result;
use crate::name::{Cost, Options, Spec, Subject};
use crate::search::Shape;

pub struct Def {
    shape: Shape,
    walk: WalkOptions,
}

impl View for Def {
    const SPEC: Spec = Spec {
        name: "def",
        subject: Subject::Directory,
        argument: Some("NAME"),
        cost: Cost::Walk,
        writable: false,
        help: "where it is declared",
    };

    type Found = Matches;

    fn parse(options: &mut Options) -> Def {
        Def {
            shape: capped(options.cap("limit"), Some(usize::MAX)),
            walk: WalkOptions::parse(options),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<Matches> {
        let scope = self.walk.scope(context)?;
        let found = context.query(&scope).definitions(&context.argument_text(), self.shape)?;
        Ok(Matches::new(found, self.shape, context))
    }

    fn text(&self, found: &Matches) -> Result<Output> {
        Ok(found.text("declaration", "").into())
    }

    fn json(&self, found: &Matches) -> Value {
        found.json(|_, _| {})
    }
}
