//! `.@history`: past edits, newest first.

use serde_json::{Value, json};

use super::shared::steps::age;
use super::{Context, Output, View};
use crate::edit::{FileRecord, Header};
use crate::failure::Result;
use crate::name::{Cost, Options, Spec, Subject};
use crate::scan::{show_line, show_path};
use crate::timeline::{Described, undo_label};

const LIMIT: usize = 20;
const PATHS_PER_ROW: usize = 3;

/// Added and removed.
type Lines = (usize, usize);

struct Edit {
    id: u64,
    time: u64,
    caller: String,
    undoes: Option<(u64, u64)>,
    interrupted: bool,
    lines: Lines,
    files: Vec<(Option<String>, Option<Lines>)>,
}

pub struct Edits {
    edits: Vec<(u64, Result<Edit>)>,
    more: usize,
    caller: String,
}

pub struct History {
    limit: usize,
}

impl View for History {
    const SPEC: Spec = Spec {
        name: "history",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "past edits",
    };

    type Found = Edits;

    fn parse(options: &mut Options) -> History {
        History { limit: options.cap("limit").unwrap_or(LIMIT) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Edits> {
        let (history, timeline) = (context.state.editor.history()?, &context.state.timeline);
        let restores = timeline.restores()?;
        let mut ids = [history.ids()?, restores.clone()].concat();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        let edit = |id: u64| match restores.contains(&id) {
            true => timeline
                .describe(id, Some(&context.workspace.documents), context.budget)
                .map(Edit::of_step),
            false => history.header(id).map(Edit::of_header),
        };
        let edits = ids.iter().take(self.limit).map(|&id| (id, edit(id))).collect();
        Ok(Edits { edits, more: ids.len().saturating_sub(self.limit), caller: (context.caller)() })
    }

    fn text(&self, edits: &Edits) -> Result<Output> {
        let Edits { edits, more, caller } = edits;
        let rows = edits.iter().map(|(_, edit)| match edit {
            Ok(edit) => row(edit, caller),
            Err(failure) => format!("{failure}\n"),
        });
        let cut = (*more > 0)
            .then(|| format!("+{more} more, cut at limit={} (0 lifts it)\n", self.limit));
        Ok(rows.chain(cut).collect::<String>().into())
    }

    fn json(&self, edits: &Edits) -> Value {
        let row = |(id, edit): &(u64, Result<Edit>)| match edit {
            Ok(edit) => json_row(edit, &edits.caller),
            Err(failure) => json!({ "id": id, "error": failure.message }),
        };
        json!({ "edits": edits.edits.iter().map(row).collect::<Value>(), "more": edits.more })
    }
}

impl Edit {
    fn of_header(header: Header) -> Edit {
        let file = |file: &FileRecord| {
            (file.paths().next().map(show_path), Some((file.lines_added, file.lines_removed)))
        };
        let files: Vec<_> = header.files.iter().map(file).collect();
        let lines = files
            .iter()
            .filter_map(|(_, lines)| *lines)
            .fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        let Header { id, time, caller, undoes, interrupted, .. } = header;
        Edit { id, time, caller, undoes: undoes.map(|id| (id, id)), interrupted, lines, files }
    }

    /// An undo from the timeline has counts only for all its files together.
    fn of_step(Described { step, files, counts, .. }: Described) -> Edit {
        let lines = counts.map_or((0, 0), |counts| (counts.lines_added, counts.lines_removed));
        let own = (files.len() == 1).then_some(lines);
        Edit {
            id: step.id,
            time: step.seconds(),
            undoes: step.undoes,
            caller: step.caller,
            interrupted: false,
            lines,
            files: files.iter().map(|file| (Some(show_path(&file.path)), own)).collect(),
        }
    }
}

fn row(edit: &Edit, caller: &str) -> String {
    let mut words =
        vec![format!("{} {} ago +{} -{}", edit.id, age(edit.time), edit.lines.0, edit.lines.1)];
    words.extend(edit.files.iter().take(PATHS_PER_ROW).filter_map(|(path, _)| path.clone()));
    let notes = [
        (edit.files.len() > PATHS_PER_ROW)
            .then(|| format!("+{} more files", edit.files.len() - PATHS_PER_ROW)),
        edit.files.is_empty().then(|| "no change".into()),
        edit.undoes.map(undo_label),
        edit.interrupted.then(|| "left by an interrupted edit".into()),
        (edit.caller != caller).then(|| "another caller".into()),
    ];
    words.extend(notes.into_iter().flatten().map(|note| format!("({note})")));
    words.join(" ") + "\n"
}

fn json_row(edit: &Edit, caller: &str) -> Value {
    let file = |(path, lines): &(Option<String>, Option<Lines>)| {
        let (added, removed) = lines.unzip();
        json!({ "path": path, "lines_added": added, "lines_removed": removed })
    };
    json!({
        "id": edit.id,
        "time": edit.time,
        "caller": show_line(edit.caller.as_bytes()),
        "own": edit.caller == caller,
        "undoes": edit.undoes.map(|(first, _)| first),
        "interrupted": edit.interrupted,
        "files": edit.files.iter().map(file).collect::<Value>(),
    })
}
