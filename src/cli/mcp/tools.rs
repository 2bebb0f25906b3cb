//! The two tools: how they are described, and what they do.

use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_engine::limits::MIB;
use lensfs_engine::{Failure, Result};
use lensfs_text::scan::{counted, show, show_path};
use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::client::{Client, Follower};

/// A client puts all of an answer in a model's context, or else drops it.
const BLOCK_BYTES: usize = MIB / 4;
const CALL_BYTES: usize = MIB;
const MOST_PATHS: usize = 1000;

const READ: &str = "Read views of the project, many at once. Ask by name: .@show,brief/name,Type.method gives declarations; \
.@search,brief/TEXT lines, and with ,bodies the code around them (,regex ,glob=*.rs); .@refs/Type.name its uses; \
F.@outline or F.@show/A-B for a file F; .@changes,diff a review; .@check,new what you broke; .@timeline. .@help has more.";
const EDIT: &str = r#"Apply one all-or-nothing, syntax-checked edit. request: a diff, or JSON lines such as {"file":"a.rs","old":"x","content":"y"} (or symbol, range, after in place of old) and {"op":"rename","file":"a.rs","symbol":"Type.name","to":"new"}. path .@edit,brief does not echo your text; .@undo takes back, an id from .@timeline, or since CHECKPOINT."#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadArguments {
    paths: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EditArguments {
    request: Value,
    path: Option<PathBuf>,
}

pub fn all() -> Vec<Tool> {
    let tool = |name, description, required: &str, properties: Value| {
        let schema = json!({ "type": "object", "properties": properties, "required": [required] });
        Tool::new(name, description, Arc::new(schema.as_object().cloned().unwrap_or_default()))
    };
    let local = || ToolAnnotations::new().open_world(false);
    let paths = json!({ "paths": { "type": "array", "items": { "type": "string" } } });
    let request = json!({ "request": { "type": "string" }, "path": { "type": "string", "default": ".@edit" } });
    vec![
        tool("read", READ, "paths", paths).annotate(local().read_only(true).destructive(false)),
        tool("edit", EDIT, "request", request)
            .annotate(local().read_only(false).destructive(true).idempotent(false)),
    ]
}

pub fn read(
    client: &Client,
    arguments: Value,
    follower: Follower<'_>,
) -> Result<Vec<Result<String>>> {
    let ReadArguments { paths } = serde_json::from_value(arguments).map_err(Failure::invalid)?;
    if paths.is_empty() {
        return Err(Failure::invalid("`paths` is empty"));
    } else if paths.len() > MOST_PATHS {
        return Err(Failure::invalid(format!("`paths` has over {MOST_PATHS}, which is the limit")));
    }
    let mut room = CALL_BYTES;
    let one = |path: &PathBuf| {
        let title =
            if paths.len() > 1 { format!("==> {} <==\n", show_path(path)) } else { String::new() };
        let most = room.min(BLOCK_BYTES);
        let bytes = client.read_start(path, most + 1, follower)?;
        room -= bytes.len().min(most);
        Ok(title + &cut(bytes, most))
    };
    Ok(paths.iter().take_while(|_| !(follower.is_cancelled)()).map(one).collect())
}

pub fn edit(
    client: &Client,
    arguments: Value,
    follower: Follower<'_>,
) -> Result<Vec<Result<String>>> {
    let EditArguments { request, path } =
        serde_json::from_value(arguments).map_err(Failure::invalid)?;
    // Models also send JSON operations as they are, not as a string.
    let request = request.as_str().map_or_else(|| request.to_string(), str::to_owned);
    if request.is_empty() {
        return Err(Failure::invalid("`request` is empty, so nothing was changed"));
    }
    let path = path.unwrap_or(".@edit".into());
    Ok(vec![client.write_unless_cancelled(&path, request.as_bytes(), follower).map(text)])
}

/// At the end of a line, or if the first is too long, of a character.
fn cut(mut bytes: Vec<u8>, most: usize) -> String {
    if bytes.len() <= most {
        return text(bytes);
    }
    let at_character = || (0..=most).rev().take(4).find(|&at| bytes[at] & 0xC0 != 0x80);
    bytes.truncate(
        bytes[..most].rfind_byte(b'\n').map(|at| at + 1).or_else(at_character).unwrap_or(most),
    );
    let (lines, size) = (counted(bytes.find_iter("\n").count(), "whole line"), bytes.len());
    let why = match most {
        BLOCK_BYTES => format!(
            "one path gives at most {} KiB; ask for less, as with F.@lines/A-B",
            BLOCK_BYTES >> 10
        ),
        _ => format!("one call gives at most {} MiB; ask for this in another", CALL_BYTES / MIB),
    };
    let ending = if bytes.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
    format!("{}{ending}(cut after {lines}, {size} bytes: {why})\n", text(bytes))
}

/// The protocol carries only Unicode.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|bytes| {
        format!("(not UTF-8; such bytes show as \\xNN)\n{}", show(bytes.as_bytes()))
    })
}
