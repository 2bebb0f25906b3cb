//! `F.@type/LINE:NAME`: a server's type and docs for a name, and where it is declared.

use serde_json::{Value, json};

use super::diagnostics::without_secrets;
use super::{Context, Output, View};
use lensfs_lsp::{AskedFile, Declared};
use lensfs_text::scan::{counted, show, show_line, show_path};
use lensfs_workspace::failure::{InFile, Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::Scope;

const LIMIT: usize = 40;

pub struct TypeOfView {
    /// In lines.
    limit: usize,
}

pub struct Typed {
    lines: Vec<String>,
    more: usize,
    declared: Vec<Declared>,
}

impl View for TypeOfView {
    const SPEC: Spec = Spec {
        name: "type",
        subject: Subject::File,
        argument: Some("LINE:NAME"),
        cost: Cost::Server,
        writable: false,
        help: "its type and docs, with --lsp",
    };

    type Found = Typed;

    fn parse(options: &mut Options) -> TypeOfView {
        TypeOfView { limit: options.cap("limit").unwrap_or(LIMIT) }
    }

    fn check_argument(&self, context: &Context<'_>) -> Result<()> {
        named(context).map(drop)
    }

    fn find(&self, context: &Context<'_>) -> Result<Typed> {
        let ((file, offset), scope) = (named(context)?, Scope::default());
        let asking = match &context.state.servers {
            None => {
                fail!(NOTSUP, "types come from a language server, which --lsp lets lensfs start")
            }
            Some(_) if context.finder.is_none() => fail!(NOTSUP, "servers see only the live files"),
            Some(servers) => servers.asking(context.query(&scope)),
        };
        let mut said = without_secrets(&asking.hover(&file, offset)?, &file.document, context);
        let declared = asking.declarations(&[(&file, offset)], false).remove(0)?;
        for place in
            declared.iter().filter(|place| context.workspace.secrets && place.offset.is_some())
        {
            said = without_secrets(
                &said,
                &context.workspace.load(&place.path, context.budget)?.document,
                context,
            );
        }
        let is_layout = |line: &&str| {
            line.trim().is_empty() || line.starts_with("```") || line.trim_matches('-').is_empty()
        };
        let mut lines: Vec<String> = said
            .lines()
            .filter(|line| !is_layout(line))
            .map(|line| show(line.trim_end().as_bytes()))
            .collect();
        if lines.is_empty() && declared.is_empty() {
            fail!(NODATA, "the server knows nothing of `{}`", show_line(context.argument));
        }
        let more = lines.len().saturating_sub(self.limit);
        lines.truncate(self.limit);
        Ok(Typed { lines, more, declared })
    }

    fn text(&self, found: &Typed) -> Result<Output> {
        let more = (found.more > 0)
            .then(|| format!("… and {}, which ,limit=0 shows", counted(found.more, "line")));
        let declared = found
            .declared
            .iter()
            .map(|it| format!("declared at {}:{}", show_path(&it.path), it.line));
        let lines = found.lines.iter().cloned().chain(more).chain(declared);
        Ok(lines.map(|line| line + "\n").collect::<String>().into())
    }

    fn json(&self, found: &Typed) -> Value {
        let declared =
            found.declared.iter().map(|it| json!({ "path": show_path(&it.path), "line": it.line }));
        json!({ "text": found.lines.join("\n"), "more": found.more, "declared": declared.collect::<Value>() })
    }
}

/// The file, and where the last word of NAME starts. Code comes before comments and strings.
fn named(context: &Context<'_>) -> Result<(AskedFile, usize)> {
    let (argument, path) =
        (context.argument_text(), context.workspace.resolve(context.path, true)?);
    let is_word = |c: char| c.is_alphanumeric() || "_$#".contains(c);
    let parts =
        argument.split_once(':').and_then(|(line, name)| Some((line.parse::<usize>().ok()?, name)));
    let Some((line, name)) = parts.filter(|(_, name)| name.ends_with(is_word)) else {
        fail!(INVAL, "write a line's number and a name on it, such as .@type/12:total")
    };
    let document = context.workspace.load(&path, context.budget)?.document;
    if !(1..=document.lines().count()).contains(&line) {
        fail!(NOENT, "{} has {}", show_path(&path), counted(document.lines().count(), "line"));
    }
    let (span, last_word) =
        (document.lines().span(line, line), name.len() - name.trim_end_matches(is_word).len());
    let pattern = format!(r"\b{{start-half}}{}\b{{end-half}}", regex::escape(name));
    let pattern = regex::bytes::Regex::new(&pattern)
        .map_err(lensfs_workspace::failure::Failure::invalid)
        .in_file(&path)?;
    let ends =
        pattern.find_iter(&document.text()[span.clone()]).map(|found| span.start + found.end());
    let uses = document.uses_within(context.budget).ok();
    match ends.min_by_key(|&end| !uses.is_some_and(|uses| uses.contains(&(end - last_word..end)))) {
        Some(end) => Ok((AskedFile { path: path.into(), document }, end - last_word)),
        None => fail!(
            NOENT,
            "there is no `{}` on line {line} of {}",
            show_line(name.as_bytes()),
            show_path(&path)
        ),
    }
}
