//! `.@history`, `.@diff` and `F.@diff`

use serde_json::{Value, json};

use super::patch::{Style, patch};
use super::{Reading, Rendered};
use crate::edit::{Change, Header, History, now};
use crate::failure::{Failure, Result};
use crate::scan::{hidden, show, show_line, show_path};

const LIMIT: usize = 20;
const PATHS_PER_ROW: usize = 3;

pub(super) fn diff(reading: &Reading<'_>) -> Result<Rendered> {
    let (workspace, history) =
        (&reading.engine.workspace, History(reading.engine.storage.state()?));
    let file = reading
        .request
        .spec
        .of_file
        .then(|| workspace.resolve(reading.subject, true))
        .transpose()?;
    let id = match reading.request.options.number("id") {
        Some(id) => Some(id as u64),
        None => history.latest(&(reading.caller)(), file.as_deref())?.map(|header| header.id),
    };
    let record = id.map(|id| history.record(id)).transpose()?;
    let all = record.iter().flat_map(|record| &record.changes);
    let changes: Vec<&Change> = all
        .filter(|change| file.as_ref().is_none_or(|file| change.paths().any(|path| path == file)))
        .collect();
    let is_forced = reading.has("force");
    let style = Style { context: 3, mask_secrets: false, binary: is_forced, terse: false };
    let masked =
        || patch(&changes, Style { mask_secrets: workspace.secrets, binary: false, ..style });
    if reading.has("json") {
        return Ok(Rendered::Json(json!({ "id": id, "diff": show(&masked()) })));
    }
    let exact = patch(&changes, style);
    let withheld = hidden(&exact)
        .find(|finding| finding.withheld)
        .map(|finding| format!("hidden text ({})", finding.kind.name()));
    Ok(
        match withheld
            .or_else(|| (workspace.secrets && masked() != exact).then(|| "a secret".into()))
        {
            Some(what) if !is_forced => {
                let message = format!(
                    "the patch holds {what}. Add ,json to the view's name to see it marked, or ,force for the exact bytes"
                );
                Rendered::Refused(Failure::new(rustix::io::Errno::ILSEQ, message))
            }
            _ => Rendered::Exact(exact),
        },
    )
}

pub(super) fn list(reading: &Reading<'_>) -> Result<Rendered> {
    let (history, caller) = (History(reading.engine.storage.state()?), (reading.caller)());
    let (ids, limit) = (history.ids()?, reading.request.options.cap("limit", LIMIT));
    let headers: Vec<(u64, Result<Header>)> =
        ids.iter().take(limit).map(|&id| (id, history.header(id))).collect();
    let more = ids.len() - headers.len();
    let text = || {
        let rows = headers.iter().map(|(_, header)| {
            header
                .as_ref()
                .map_or_else(|failure| format!("{failure}\n"), |header| row(header, &caller))
        });
        rows.chain((more > 0).then(|| format!("+{more} more, cut at limit={limit} (0 lifts it)\n")))
            .collect()
    };
    let edit = |(id, header): &(u64, Result<Header>)| match header {
        Ok(header) => json_row(header, &caller),
        Err(failure) => json!({ "id": id, "error": failure.message }),
    };
    Ok(reading.either(
        text,
        || json!({ "edits": headers.iter().map(edit).collect::<Value>(), "more": more }),
    ))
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
    let files = header.files.iter().map(|file| json!({ "path": file.paths().next().map(show_path), "lines_added": file.lines_added, "lines_removed": file.lines_removed }));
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
