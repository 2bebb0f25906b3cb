//! `F.@log` and `F.@log/NAME`: the commits that changed a file or a symbol, across renames.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::past::commits::{self, CommittedFile};
use super::viewed_file::ViewedFile;
use super::{Context, Output, View};
use crate::changes::{HunkStyle, Hunks};
use crate::point::Point;
use lensfs_revisions::{Commit, CommitLog, Id, Revision};
use lensfs_text::line_diff::{Run, changed_in, changed_lines};
use lensfs_text::lines;
use lensfs_text::scan::{Encoding, is_dotenv, show_path};
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::redact::Redactor;

const LIMIT: usize = 10;

pub struct LogView {
    with_diff: bool,
    limit: usize,
}

pub struct Logged {
    history: CommitLog,
    /// One for each commit, if they were asked for.
    diffs: Vec<String>,
    redactor: Redactor,
}

impl View for LogView {
    const SPEC: Spec = Spec {
        name: "log",
        subject: Subject::File,
        argument: Some("[NAME]"),
        cost: Cost::Files,
        writable: false,
        help: "its commits; ,diff",
    };

    type Found = Logged;

    fn parse(options: &mut Options) -> LogView {
        LogView { with_diff: options.flag("diff"), limit: options.cap("limit").unwrap_or(LIMIT) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Logged> {
        let mut found = Logged {
            history: CommitLog::default(),
            diffs: Vec::new(),
            redactor: context.state.redactor,
        };
        let (revision, path) = commits::revision_of(context)?;
        let mut committed = None;
        for revision in commits::with_merged(revision, context) {
            committed = CommittedFile::find(revision?, &path, context)?;
            if committed.is_some() {
                break;
            }
        }
        let lines = match context.argument {
            b"" => None,
            _ => Some(committed_lines(committed.as_ref(), context)?),
        };
        if let Some(CommittedFile { revision, path }) = committed.filter(|_| lines != Some(0..0)) {
            found.history =
                revision.log(&path, lines, self.limit, self.with_diff, context.budget)?;
            let diff = |commit: &Commit| {
                let text = diff(commit, &revision, context)
                    .unwrap_or_else(|failure| format!("@ no diff: {failure}\n"));
                context.budget.charge(text.len());
                text
            };
            found.diffs =
                found.history.commits.iter().filter(|_| self.with_diff).map(diff).collect();
        }
        Ok(found)
    }

    fn text(&self, Logged { history, diffs, redactor }: &Logged) -> Result<Output> {
        let mut text = String::new();
        for (index, commit) in history.commits.iter().enumerate() {
            text += &format!(
                "{}\n{}",
                commits::row(commit, *redactor),
                diffs.get(index).map_or("", |diff| diff)
            );
        }
        if history.commits.is_empty() {
            text += "not committed yet\n";
        } else if history.more > 0 {
            let (more, at_least) =
                (history.more, if history.is_uncounted { " at least" } else { "" });
            text += &format!("+{more} more{at_least}, cut at limit={} (0 lifts it)\n", self.limit);
        }
        text.extend(
            history.failure.iter().map(|failure| format!("there may be more: {failure}\n")),
        );
        Ok(text.into())
    }

    fn json(&self, Logged { history, diffs, redactor }: &Logged) -> Value {
        let mut rows: Vec<Value> =
            history.commits.iter().map(|it| commits::json(it, *redactor)).collect();
        rows.iter_mut().zip(diffs).for_each(|(row, diff)| row["diff"] = diff.as_str().into());
        let is_whole = !history.is_uncounted && history.failure.is_none();
        json!({ "commits": rows, "more": history.more, "limited": !is_whole })
    }

    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        commits::symbol_names(context)
    }
}

/// The lines of the committed file that the argument means: the symbol of that name, or else the
/// lines that the present ones came from. `0..0` if there are none.
fn committed_lines(
    committed: Option<&CommittedFile>,
    context: &Context<'_>,
) -> Result<Range<usize>> {
    let file = ViewedFile::peek(context)?;
    let (lines, address) = commits::lines_named(&file, context)?;
    let Some(committed) = committed else { return Ok(0..0) };
    // `parse@2` may have been a different symbol in that commit, so it is found by its lines.
    if let Some(address) = address.filter(|address| !address.contains('@')) {
        let old = committed.document(context)?;
        let outline = old.outline_within(context.budget);
        if let Ok(symbol) = outline.and_then(|outline| outline.resolve(&address, old.lines())) {
            let (first, last) = old.lines().lines_of(&symbol.span);
            return Ok(first - 1..last);
        }
    }
    let runs = committed.runs(&file, context)?;
    let old_line = |line: usize, is_end: bool| {
        let is_passed = |run: &Run| if is_end { run.1.start < line } else { run.1.start <= line };
        match runs[..runs.partition_point(is_passed)].last() {
            Some((old, new)) if line >= new.end => old.end + line - new.end,
            Some((old, _)) => {
                if is_end {
                    old.end
                } else {
                    old.start
                }
            }
            None => line,
        }
    };
    Ok(Some(old_line(lines.start, false)..old_line(lines.end, true))
        .filter(|it| !it.is_empty())
        .unwrap_or(0..0))
}

/// Diffs the whole file's two versions, since a secret may not be recognized from a fragment.
fn diff(commit: &Commit, revision: &Revision, context: &Context<'_>) -> Result<String> {
    let touch = &commit.touch;
    if touch.old.is_none() && touch.new.is_none() {
        return Ok(format!("@ a merge; see .@changes,diff/{0}^..{0}\n", commit.short_id));
    }
    let load = |id: Option<Id>, path: &Option<PathBuf>| -> Result<Option<_>> {
        let Some((id, path)) = id.zip(path.as_ref()) else { return Ok(None) };
        let revision = revision.repo.revision(id.to_string().as_bytes(), context.budget)?;
        let Some(path) = revision.repo.path_from_root(path) else {
            fail!(ACCESS, "it lay outside the workspace");
        };
        let workspace = Point::Git(revision).stored(context.state);
        let document = workspace.load(&path, context.budget)?.document;
        // The old version is masked as a dotenv file if the file is one now.
        Ok(Some(match is_dotenv(context.path) {
            true => Document::unparsed(context.path, document.bytes.clone()).into(),
            false => document,
        }))
    };
    let versions = [load(commit.parent, &touch.old)?, load(Some(commit.id), &touch.new)?];
    let mut text = match touch.old.as_ref().zip(touch.new.as_ref()) {
        Some((old, new)) if old != new => {
            let old = revision.repo.path_from_root(old).unwrap_or_default();
            let how = if touch.is_copy { "copied" } else { "renamed" };
            format!("@ {how} from {}\n", show_path(&old))
        }
        _ => String::new(),
    };
    if versions.iter().flatten().any(|version| version.encoding == Encoding::Binary) {
        return Ok(text + "@ binary\n");
    }
    let [old, new] = versions.each_ref().map(|it| it.as_ref().map_or(&[][..], |it| it.text()));
    let count = lines::split(new).count();
    let runs_within = |(before, after): &(Range<usize>, Range<usize>)| {
        let part =
            |text, range: &Range<usize>| lines::split(text).skip(range.start).take(range.len());
        let shift = |run: Range<usize>, by: usize| run.start + by..run.end + by;
        let runs = changed_lines(part(old, before), part(new, after)).into_iter();
        let runs = runs.map(|run| (shift(run.0, before.start), shift(run.1, after.start)));
        (runs.collect::<Vec<Run>>(), after.start..after.end.min(count))
    };
    let parts = match touch.lines.is_empty() {
        true => vec![(changed_in(old, new), 0..count)],
        false => touch.lines.iter().map(runs_within).collect(),
    };
    let style = HunkStyle {
        context: 1,
        is_lean: true,
        folds_comments: false,
        mask_secrets: context.workspace.secrets,
    };
    for (runs, around) in parts {
        text += &Hunks::of_runs(versions.clone(), &runs, around).text("", style);
    }
    Ok(text)
}
