//! `.@help`: the cheapest ways to work, for a reader who pays by the token. Topics hold the rest.

use serde_json::{Value, json};

use super::{Context, Output, View};
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

const RECIPES: &str = include_str!("recipes.txt");
const TOPICS: [(&str, &str); 6] = [
    ("read", include_str!("read.txt")),
    ("search", include_str!("search.txt")),
    ("edit", include_str!("edit.txt")),
    ("refs", include_str!("refs.txt")),
    ("git", include_str!("git.txt")),
    ("undo", include_str!("undo.txt")),
];

/// What an agent is told at its start. The README shows the same text.
pub fn agent_instructions(fork: Option<&str>) -> String {
    let in_fork = |name| {
        format!(
            "You work in a private fork `{name}` of the project. `cat .@merge` shows what a merge would do, and the person merges it.\n"
        )
    };
    include_str!("agent.txt").to_owned() + &fork.map(in_fork).unwrap_or_default()
}

pub struct HelpView;

impl View for HelpView {
    const SPEC: Spec = Spec {
        name: "help",
        subject: Subject::Directory,
        argument: Some("[TOPIC]"),
        cost: Cost::Instant,
        writable: false,
        help: "recipes, and the names of topics",
    };

    type Found = String;

    fn parse(_: &mut Options) -> HelpView {
        HelpView
    }

    fn find(&self, context: &Context<'_>) -> Result<String> {
        let names = TOPICS.map(|(name, _)| name).join(" ") + " views";
        let topic = TOPICS.iter().find(|(name, _)| name.as_bytes() == context.argument);
        Ok(match (context.argument, topic) {
            (_, Some((_, text))) => text.to_string(),
            (b"", _) => format!("{RECIPES}More: .@help/TOPIC for {names}\n"),
            (b"agent", _) => {
                agent_instructions(context.state.settings.fork.as_ref().map(|it| &*it.name))
            }
            (b"views", _) => super::SPECS.all().map(row).collect(),
            _ => fail!(NOENT, "the topics are: {names}"),
        })
    }

    fn text(&self, help: &String) -> Result<Output> {
        Ok(help.clone().into())
    }

    fn json(&self, help: &String) -> Value {
        json!({ "help": help })
    }
}

fn row(spec: &Spec) -> String {
    let file = if spec.subject == Subject::File { "F" } else { "" };
    let argument = spec.argument.map(|it| format!("/{it}").replace("/[", "[/")).unwrap_or_default();
    format!("{file}.@{}{argument} {}\n", spec.name, spec.help)
}
