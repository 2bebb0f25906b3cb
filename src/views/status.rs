//! `.@status`

use serde_json::{Value, json};

use super::{Reading, Rendered};
use crate::limits::*;
use crate::scan::show_path;

pub(super) fn render(reading: &Reading<'_>) -> Rendered {
    let (engine, settings) = (reading.engine, &reading.engine.settings);
    let watcher = settings.watcher.as_ref().map(|watcher| watcher.health()).map_or(json!({ "state": "off" }), |health| {
        let state = if health.shortfall.is_some() { "degraded" } else { "ok" };
        let note = health.shortfall.map(|why| format!("{why}; where there is no watch, nothing is cached, which is slower and still right"));
        let note = note.or((health.overflows > 0).then(|| "the event queue overflowed, so all that was cached was looked at again".into()));
        json!({ "state": state, "watches": health.watches, "overflows": health.overflows, "note": note })
    });
    let status = json!({
        "source": show_path(engine.workspace.tree.path()),
        "version": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(),
        "read_only": settings.read_only,
        "secrets": settings.secrets,
        "log": settings.log.as_deref().map_or("standard error".into(), show_path),
        "history": engine.storage.state().map_or_else(|failure| failure.message, |dir| show_path(&dir.shown)),
        "index": engine.finder.status(),
        "watcher": watcher,
        "limits": {
            "file_mib": FILE_BYTES / MIB,
            "parse_mib": PARSE_BYTES / MIB,
            "parse_seconds": PARSE_TIME.as_secs(),
            "request_mib": REQUEST_BYTES / MIB,
            "walk_depth": WALK_DEPTH,
            "query_seconds": QUERY_TIME.as_secs(),
            "search_line_bytes": SEARCH_LINE_BYTES,
        },
        "shadowed": engine.shadowed(reading.budget).iter().map(|path| show_path(path)).collect::<Value>(),
        "notices": engine.notices,
    });
    let row = |(key, value): (&String, &Value)| {
        Some(words(value))
            .filter(|words| !words.is_empty())
            .map(|words| format!("{key}: {words}\n"))
    };
    reading.either(
        || status.as_object().into_iter().flatten().filter_map(row).collect(),
        || status.clone(),
    )
}

fn words(value: &Value) -> String {
    let pair = |(key, value): (&String, &Value)| match key.as_str() {
        _ if value.is_null() => None,
        "state" | "note" => Some(words(value)),
        _ => Some(format!("{key} {value}")),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join("; "),
        Value::Object(keys) => keys.iter().filter_map(pair).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
