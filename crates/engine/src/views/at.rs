//! `.@at/POINT/PATH`: the directory as it was. The engine takes the rest of the path into that tree.
//! With `,json` there is no tree, and the view says where the point lies: at a step, or a commit.

use std::path::Path;

use serde_json::{Value, json};

use super::view::Asked;
use super::{Context, Output, View};
use crate::point::{BASE, Point};
use crate::state::State;
use lensfs_history::{PROMPT, START};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject, encode};

pub struct AtView;

impl View for AtView {
    const SPEC: Spec = Spec {
        name: "at",
        subject: Subject::Directory,
        argument: Some("POINT/PATH"),
        cost: Cost::Files,
        writable: false,
        help: "the files as they were",
    };

    type Found = Value;

    fn parse(_: &mut Options) -> AtView {
        AtView
    }

    fn find(&self, context: &Context<'_>) -> Result<Value> {
        Ok(
            match Point::named(
                (None, context.caller),
                context.argument,
                context.path,
                context.state,
                context.budget,
            )? {
                Point::Timeline(past) => json!({ "time": past.point.time_ns / 1_000_000_000 }),
                Point::Base(base) => {
                    json!({ "time": base.time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs() })
                }
                point => {
                    let id = point.revision().and_then(|revision| revision.id());
                    json!({ "commit": id.map(|id| id.to_string()) })
                }
            },
        )
    }

    fn text(&self, place: &Value) -> Result<Output> {
        Ok(format!("{place}\n").into())
    }

    fn json(&self, place: &Value) -> Value {
        place.clone()
    }

    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        point_names(context)
    }

    fn tree(
        &self,
        (name, asker): Asked<'_>,
        dir: &Path,
        state: &State,
        budget: &Budget<'_>,
    ) -> Option<Result<Point>> {
        Some(Point::named((None, asker), name, dir, state, budget))
    }
}

/// The checkpoints, `prompt`, `start`, `HEAD`, and git's branches and tags.
pub fn point_names(context: &Context<'_>) -> Result<Vec<String>> {
    let history = &context.state.history;
    let mut names: Vec<String> = history.checkpoints()?.into_iter().map(|(name, _)| name).collect();
    for name in [PROMPT, START] {
        if history.point_for(name, None, context.caller).is_ok()
            && !names.iter().any(|it| it == name)
        {
            names.push(name.into());
        }
    }
    if context.state.settings.fork.is_some() && !names.iter().any(|it| it == BASE) {
        names.push(BASE.into());
    }
    if let Ok(repo) = context.state.git.around(context.path) {
        let head = repo.head(context.budget)?.id().map(|_| "HEAD".to_owned());
        let in_git: std::collections::BTreeSet<String> =
            head.into_iter().chain(repo.names(context.budget)?).collect();
        let unhidden = |name: &String| match names.contains(name) || name == START {
            true => format!("git:{}", encode(name)),
            false => encode(name),
        };
        names.extend(in_git.iter().map(unhidden).collect::<Vec<_>>());
    }
    Ok(names)
}
