//! `.@help`: the whole interface, for a reader who pays by the token.

use serde_json::{Value, json};

use super::{Context, Output, View};
use crate::failure::Result;
use crate::name::{Cost, Options, Spec, Subject};

const READING: &str = "lensfs: cat these unlisted names. F is a file; the rest work in any directory.
Options follow commas: '.@search,regex,glob=*.rs/fn \\w+'. Write / in a query or glob as %2F. ,json works on all.
";

const EDITING: &str = r#"Replace a symbol or lines whole, indentation and doc comments too (>> inserts after):
cat > F.@symbol/NAME <<'END' && cat .@edit || cat .@error
new text
END
Write the same way to .@edit: a unified diff, *** Begin Patch, SEARCH/REPLACE blocks, or JSON lines. All land or none; paths start at the root.
{"file":"a.rs","old":"exact text","content":"new"}
{"glob":"*.rs","old":"Foo","word":true,"all":true,"content":"Bar"}
Position: old (regex with $1, nth, count), symbol, range:"3-5", after:N
op: replace insert_before insert_after append delete create remove move (to)
Also: rev, dry_run, force (skips the syntax check)
"#;

pub struct Help;

impl View for Help {
    const SPEC: Spec = Spec {
        name: "help",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Instant,
        writable: false,
        help: "",
    };

    type Found = String;

    fn parse(_: &mut Options) -> Help {
        Help
    }

    fn find(&self, _: &Context<'_>) -> Result<String> {
        let row = |spec: &Spec| {
            let argument = spec.argument.map(|argument| format!("/{argument}")).unwrap_or_default();
            format!(
                "{}.@{}{argument} {}\n",
                if spec.subject == Subject::File { "F" } else { "" },
                spec.name,
                spec.help
            )
        };
        let (explained, plain): (Vec<&Spec>, Vec<&Spec>) =
            super::SPECS.all().partition(|spec| !spec.help.is_empty());
        let others: Vec<String> =
            plain.into_iter().map(|spec| row(spec).trim_end().to_owned()).collect();
        Ok(format!(
            "{READING}{}{}\n{EDITING}",
            explained.into_iter().map(row).collect::<String>(),
            others.join(" ")
        ))
    }

    fn text(&self, help: &String) -> Result<Output> {
        Ok(help.clone().into())
    }

    fn json(&self, help: &String) -> Value {
        json!({ "help": help })
    }
}
