//! `.@status`: the source, the settings, and how the index, the watcher and the servers are doing.

use std::collections::BTreeSet;

use lensfs_history::StepId;
use lensfs_history::{Filter, Noted};
use lensfs_tree::Guard;
use serde_json::{Value, json};

use super::past::steps::prompt_json;
use super::{Context, Output, View};
use crate::state::{Settings, State};
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::failure::Result;
use lensfs_workspace::limits::*;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::Scope;

pub struct StatusView {
    /// Only the timeline, and who is at work.
    runs: bool,
}

impl View for StatusView {
    const SPEC: Spec = Spec {
        name: "status",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Directory,
        writable: false,
        help: "the mount's state and limits",
    };

    type Found = Value;

    fn parse(options: &mut Options) -> StatusView {
        StatusView { runs: options.flag("runs") }
    }

    fn find(&self, context: &Context<'_>) -> Result<Value> {
        let (state, settings) = (context.state, &context.state.settings);
        if self.runs {
            return Ok(json!({
                "source": show_path(state.tree.path()),
                "runs": runs(state)?,
                "started": started(state)?,
                "timeline": timeline(state),
                "notices": state.history.notices(),
            }));
        }
        let mut files = context.query(&Scope::default()).files().files;
        files.retain(|path| context.namespace().is_shadowed(path));
        let shadowed: Value = files.iter().map(|path| show_path(path)).collect();
        Ok(json!({
            "source": show_path(state.tree.path()),
            "version": env!("CARGO_PKG_VERSION"),
            "pid": std::process::id(),
            "read_only": settings.read_only,
            "secrets": settings.secrets,
            "hide": state.tree.policy().globs(Guard::Hide),
            "protect": state.tree.policy().globs(Guard::Protect),
            "log": settings.log.as_deref().map_or("standard error".into(), show_path),
            "history": state.storage.state().map_or_else(|error| error.to_string(), |dir| show_path(&dir.shown)),
            "timeline": timeline(state),
            "index": state.finder.status(),
            "watcher": watcher(settings),
            "lsp": state.servers.is_some(),
            "servers": servers(state),
            "limits": {
                "file_mib": FILE_BYTES / MIB,
                "parse_mib": PARSE_BYTES / MIB,
                "parse_seconds": PARSE_TIME.as_secs(),
                "parse_memory_mib": PARSE_MEMORY / MIB,
                "view_memory_mib": VIEW_MEMORY / MIB,
                "request_mib": REQUEST_BYTES / MIB,
                "walk_depth": WALK_DEPTH,
                "query_seconds": QUERY_TIME.as_secs(),
                "search_line_bytes": SEARCH_LINE_BYTES,
            },
            "shadowed": shadowed,
            "notices": state.history.notices(),
        }))
    }

    fn text(&self, status: &Value) -> Result<Output> {
        let rows = status.as_object().into_iter().flatten().map(|(key, value)| (key, words(value)));
        let rows = rows.filter(|(_, words)| !words.is_empty());
        Ok(rows.map(|(key, words)| format!("{key}: {words}\n")).collect::<String>().into())
    }

    fn json(&self, status: &Value) -> Value {
        status.clone()
    }
}

/// Every run, newest first.
fn started(state: &State) -> Result<Value> {
    let row = |run: &Noted| {
        json!({
            "caller": show_line(run.caller.as_bytes()),
            "program": run.program(),
            "pid": run.process.map(|(pid, _)| pid),
        })
    };
    Ok(state.history.runs()?.iter().map(row).collect())
}

/// Those that have not ended, oldest first.
fn runs(state: &State) -> Result<Value> {
    let (history, mut runs) = (&state.history, Vec::new());
    for Noted { point, caller, text, process } in history.runs()?.into_iter().rev() {
        let is_running = |process: &_| state.settings.is_running.is_some_and(|ask| ask(*process));
        let Some((pid, _)) = process.filter(is_running) else { continue };
        let filter = Filter { since: point.position, caller: Some(&caller), ..Filter::default() };
        let steps = history.describe(&history.rows(&filter, usize::MAX, false)?.0.concat())?;
        let standing = steps.iter().filter(|it| !it.is_undone && it.step.undoes.is_none());
        let files: BTreeSet<String> = standing
            .flat_map(|it| &it.files)
            .map(|row| show_path(&row.path) + if row.is_dir { "/" } else { "" })
            .collect();
        let prompt =
            history.latest_prompt(&caller)?.filter(|it| it.point.position > point.position);
        runs.push(json!({
            "caller": show_line(caller.as_bytes()),
            "command": text,
            "pid": pid,
            "steps": steps.len(),
            "files": files,
            "prompt": prompt.as_ref().map(prompt_json),
        }));
    }
    Ok(runs.into())
}

fn timeline(state: &State) -> Value {
    let status = match state.history.health() {
        Ok(status) => status,
        Err(error) => return json!({ "state": "degraded", "note": error.to_string() }),
    };
    let ids: Vec<String> = status.incomplete.iter().map(StepId::to_string).collect();
    let notes = [
        (status.is_recording && status.is_disk_low).then(|| {
            format!(
                "under {}% of its disk is free, so only small files are being kept",
                status.limits.free_percent
            )
        }),
        (!ids.is_empty())
            .then(|| format!("step {} destroyed files that were not kept", ids.join(", "))),
        status.latest_gap.as_ref().map(|gap| format!("this mount has seen {gap}")),
    ];
    let note = notes.into_iter().flatten().reduce(|all, note| format!("{all}; {note}"));
    json!({
        "state": if !status.is_recording { "off" } else if note.is_some() { "degraded" } else { "recording" },
        "steps": status.steps,
        "bytes": status.usage.bytes,
        "limit_bytes": status.limits.bytes,
        "limit_days": status.limits.days,
        "limit_file_bytes": status.limits.file_bytes,
        "excess_bytes": (status.usage.excess_bytes > 0).then_some(status.usage.excess_bytes),
        "note": note.into_iter().chain(status.usage.excess_note()).reduce(|all, note| format!("{all}; {note}")),
    })
}

fn servers(state: &State) -> Value {
    match state.servers.as_ref().map_or(Ok(Vec::new()), |servers| servers.status()) {
        Ok(all) => json!(all),
        Err(failure) => {
            json!([{ "name": "config", "state": "failed", "note": failure.to_string() }])
        }
    }
}

fn watcher(settings: &Settings) -> Value {
    let Some(health) = settings.watcher.as_ref().map(|watcher| watcher.health()) else {
        return json!({ "state": "off" });
    };
    let note = match health.shortfall {
        Some(why) => Some(format!(
            "{why}; where there is no watch, nothing is cached, which is slower and still right"
        )),
        None if health.overflows > 0 => {
            Some("the event queue overflowed, so all that was cached was looked at again".into())
        }
        None => None,
    };
    let state = if health.shortfall.is_some() { "degraded" } else { "ok" };
    json!({ "state": state, "watches": health.watches, "overflows": health.overflows, "note": note })
}

fn words(value: &Value) -> String {
    let pair = |(key, value): (&String, &Value)| match key.as_str() {
        _ if value.is_null() => None,
        "name" | "state" | "note" => Some(words(value)),
        "root" => Some(format!("in {}", words(value))),
        _ => Some(format!("{key} {value}")),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join("; "),
        Value::Object(keys) => keys.iter().filter_map(pair).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
