//! `.@history`: past edits, newest first.

use serde_json::{Value, json};

use super::{Context, Output, View};
use crate::edit::{Header, now};
use crate::failure::Result;
use crate::name::{Cost, Options, Spec, Subject};
use crate::scan::{show_line, show_path};

const LIMIT: usize = 20;
const PATHS_PER_ROW: usize = 3;

pub struct Edits {
    headers: Vec<(u64, Result<Header>)>,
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
        let history = context.state.editor.history()?;
        let ids = history.ids()?;
        let headers = ids.iter().take(self.limit).map(|&id| (id, history.header(id))).collect();
        Ok(Edits {
            headers,
            more: ids.len().saturating_sub(self.limit),
            caller: (context.caller)(),
        })
    }

    fn text(&self, edits: &Edits) -> Result<Output> {
        let Edits { headers, more, caller } = edits;
        let rows = headers.iter().map(|(_, header)| match header {
            Ok(header) => row(header, caller),
            Err(failure) => format!("{failure}\n"),
        });
        let cut = (*more > 0)
            .then(|| format!("+{more} more, cut at limit={} (0 lifts it)\n", self.limit));
        Ok(rows.chain(cut).collect::<String>().into())
    }

    fn json(&self, edits: &Edits) -> Value {
        let edit = |(id, header): &(u64, Result<Header>)| match header {
            Ok(header) => json_row(header, &edits.caller),
            Err(failure) => json!({ "id": id, "error": failure.message }),
        };
        json!({ "edits": edits.headers.iter().map(edit).collect::<Value>(), "more": edits.more })
    }
}

fn row(header: &Header, caller: &str) -> String {
    let age = match now().saturating_sub(header.time) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    let (added, removed) = header
        .files
        .iter()
        .fold((0, 0), |sum, file| (sum.0 + file.lines_added, sum.1 + file.lines_removed));
    let mut words = vec![format!("{} {age} ago +{added} -{removed}", header.id)];
    words.extend(
        header
            .files
            .iter()
            .take(PATHS_PER_ROW)
            .filter_map(|file| file.paths().next())
            .map(show_path),
    );
    let notes = [
        (header.files.len() > PATHS_PER_ROW)
            .then(|| format!("+{} more files", header.files.len() - PATHS_PER_ROW)),
        header.files.is_empty().then(|| "no change".into()),
        header.undoes.map(|id| format!("undo of {id}")),
        header.interrupted.then(|| "left by an interrupted edit".into()),
        (header.caller != caller).then(|| "another caller".into()),
    ];
    words.extend(notes.into_iter().flatten().map(|note| format!("({note})")));
    words.join(" ") + "\n"
}

fn json_row(header: &Header, caller: &str) -> Value {
    let files = header.files.iter().map(|file| {
        json!({
            "path": file.paths().next().map(show_path),
            "lines_added": file.lines_added,
            "lines_removed": file.lines_removed,
        })
    });
    json!({
        "id": header.id,
        "time": header.time,
        "caller": show_line(header.caller.as_bytes()),
        "own": header.caller == caller,
        "undoes": header.undoes,
        "interrupted": header.interrupted,
        "files": files.collect::<Value>(),
    })
}
