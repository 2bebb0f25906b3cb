//! `.@help`: the cheapest ways to work, for a reader who pays by the token. Topics hold the rest.

use serde_json::{Value, json};

use super::{Context, Output, View};
use crate::failure::Result;
use crate::name::{Cost, HELP, Options, Spec, Subject};

const RECIPES: &str = include_str!("recipes.txt");
const TOPICS: [(&str, &str); 4] = [
    ("read", include_str!("read.txt")),
    ("search", include_str!("search.txt")),
    ("edit", include_str!("edit.txt")),
    ("undo", include_str!("undo.txt")),
];

pub struct Help(String);

impl View for Help {
    const SPEC: Spec = Spec {
        name: HELP,
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Instant,
        writable: false,
        help: "recipes, and the names of topics",
    };

    type Found = String;

    fn parse(options: &mut Options) -> Help {
        let asked = TOPICS.iter().filter(|(name, _)| options.flag(name));
        let mut text: String = asked.map(|(_, text)| *text).collect();
        if options.flag("views") {
            text.extend(super::SPECS.all().map(row));
        }
        if text.is_empty() {
            let names = TOPICS.map(|(name, _)| name).join(" ");
            text = format!("{RECIPES}More: .@help,TOPIC for {names} views\n");
        }
        Help(text)
    }

    fn find(&self, _: &Context<'_>) -> Result<String> {
        Ok(self.0.clone())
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
    let argument = spec.argument.map(|argument| format!("/{argument}")).unwrap_or_default();
    format!("{file}.@{}{argument} {}\n", spec.name, spec.help)
}
