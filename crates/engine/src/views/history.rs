//! `.@history`: past edits, newest first.

use serde_json::{Value, json};

use lensfs_history::{Described, FileRow, Filter, undo_label};

use super::past::steps::{age, described};
use super::{Context, Output, View};
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

const LIMIT: usize = 20;
const PATHS_PER_ROW: usize = 3;

pub struct Edits {
    edits: Vec<Described>,
    more: usize,
    caller: String,
}

pub struct HistoryView {
    limit: usize,
}

impl View for HistoryView {
    const SPEC: Spec = Spec {
        name: "history",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "the edits and undos of .@timeline",
    };

    type Found = Edits;

    fn parse(options: &mut Options) -> HistoryView {
        HistoryView { limit: options.cap("limit").unwrap_or(LIMIT) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Edits> {
        let filter = Filter { edits_only: true, ..Filter::default() };
        let (ids, more) = context.state.history.rows(&filter, self.limit, false)?;
        Ok(Edits { edits: described(&ids.concat(), context)?, more, caller: (context.caller)() })
    }

    fn text(&self, edits: &Edits) -> Result<Output> {
        let Edits { edits, more, caller } = edits;
        let rows = edits.iter().map(|edit| row(edit, caller));
        let cut = (*more > 0)
            .then(|| format!("+{more} more, cut at limit={} (0 lifts it)\n", self.limit));
        Ok(rows.chain(cut).collect::<String>().into())
    }

    fn json(&self, edits: &Edits) -> Value {
        let rows = edits.edits.iter().map(|edit| json_row(edit, &edits.caller));
        json!({ "edits": rows.collect::<Value>(), "more": edits.more })
    }
}

fn row(Described { step, files, counts, .. }: &Described, caller: &str) -> String {
    let lines = counts
        .as_ref()
        .map(|counts| counts.total())
        .map(|(added, removed)| format!(" +{added} -{removed}"));
    let mut words =
        vec![format!("{} {} ago{}", step.id, age(step.seconds()), lines.unwrap_or_default())];
    words.extend(files.iter().take(PATHS_PER_ROW).map(|file| show_path(&file.path)));
    let notes = [
        (files.len() > PATHS_PER_ROW)
            .then(|| format!("+{} more files", files.len() - PATHS_PER_ROW)),
        files.is_empty().then(|| "no change".into()),
        step.undoes.map(undo_label),
        step.is_interrupted.then(|| "left by an interrupted edit".into()),
        (step.caller != caller).then(|| "another caller".into()),
    ];
    words.extend(notes.into_iter().flatten().map(|note| format!("({note})")));
    words.join(" ") + "\n"
}

fn json_row(Described { step, files, counts, .. }: &Described, caller: &str) -> Value {
    let lines = counts
        .iter()
        .flat_map(|counts| &counts.lines)
        .map(|(path, added, removed)| (path, (*added, *removed)));
    let lines: rustc_hash::FxHashMap<&String, (usize, usize)> = lines.collect();
    let file = |file: &FileRow| {
        let path = show_path(&file.path);
        let (added, removed) =
            counts.as_ref().map(|_| lines.get(&path).copied().unwrap_or_default()).unzip();
        json!({ "path": path, "lines_added": added, "lines_removed": removed })
    };
    json!({
        "id": step.id,
        "time": step.seconds(),
        "caller": show_line(step.caller.as_bytes()),
        "own": step.caller == caller,
        "undoes": step.undoes.map(|(first, _)| first),
        "interrupted": step.is_interrupted,
        "files": files.iter().map(file).collect::<Value>(),
    })
}
