//! `lensfs mcp`: the same reads and edits as two tools.

mod transport;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lensfs_engine::{Failure, Result};
use lensfs_text::scan::{show, show_path};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::Place;
use super::client::{Client, Follower};
use super::logging;

const CALLS_AT_ONCE: usize = 16;

const READ: &str = "Read views of the project, several at once. F.@outline, F.@symbol/NAME, F.@lines/A-B, F.@full for a file F; \
.@search/TEXT (or .@search,regex,glob=*.rs/RE), .@def/NAME, .@refs/NAME, .@find/NAME, .@tree, .@outline, .@diff; .@help lists all.";
const EDIT: &str = r#"Apply one all-or-nothing edit and get its diff. request: a unified diff, or JSON operations such as {"file":"a.rs","old":"x","content":"y"}; in place of old: symbol, range, after. With path F.@symbol/NAME it is the new text; with .@undo, last."#;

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

struct Server(Arc<Client>);

pub fn serve(place: &Place) -> anyhow::Result<()> {
    logging::start(None);
    let client = Arc::new(Client::keeping_an_index(place)?);
    let server = Server(client.clone());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(CALLS_AT_ONCE)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        match server.serve(transport::Stdio::start()?).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            running => drop(running?.waiting().await?),
        }
        Ok(())
    });
    client.stop_editing();
    runtime.shutdown_background();
    outcome
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lensfs", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        let tool = |name, description, required: &str, properties: Value| {
            let schema =
                json!({ "type": "object", "properties": properties, "required": [required] });
            Tool::new(name, description, Arc::new(schema.as_object().cloned().unwrap_or_default()))
        };
        Ok(ListToolsResult::with_all_items(vec![
            tool(
                "read",
                READ,
                "paths",
                json!({ "paths": { "type": "array", "items": { "type": "string" } } }),
            )
            .annotate(ToolAnnotations::new().read_only(true)),
            tool(
                "edit",
                EDIT,
                "request",
                json!({ "request": { "type": "string" }, "path": { "type": "string", "default": ".@edit" } }),
            ),
        ]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let tool = match &*call.name {
            "read" => read,
            "edit" => edit,
            other => {
                return Err(ErrorData::invalid_params(
                    format!("no tool `{other}`; there are read and edit"),
                    None,
                ));
            }
        };
        let (client, cancelled) = (self.0.clone(), Arc::new(AtomicBool::new(false)));
        let (arguments, flag) =
            (Value::Object(call.arguments.unwrap_or_default()), cancelled.clone());
        let work = tokio::task::spawn_blocking(move || {
            tool(
                &client,
                arguments,
                Follower { is_cancelled: &|| flag.load(Relaxed), progress: None },
            )
        });
        let Some(done) = context.ct.run_until_cancelled(work).await else {
            cancelled.store(true, Relaxed);
            return Err(ErrorData::internal_error("cancelled", None));
        };
        let answers = done.map_err(|_| {
            ErrorData::internal_error("lensfs failed; see its standard error", None)
        })?;
        let answers = answers.unwrap_or_else(|failure| vec![Err(failure)]);
        let is_error = answers.iter().all(Result::is_err);
        let blocks = answers
            .into_iter()
            .map(|answer| {
                ContentBlock::text(answer.unwrap_or_else(|failure| format!("error: {failure}\n")))
            })
            .collect();
        Ok(if is_error { CallToolResult::error(blocks) } else { CallToolResult::success(blocks) }
            .into())
    }
}

fn read(client: &Client, arguments: Value, follower: Follower<'_>) -> Result<Vec<Result<String>>> {
    let ReadArguments { paths } = serde_json::from_value(arguments).map_err(Failure::invalid)?;
    let one = |path: &PathBuf| {
        let title =
            if paths.len() > 1 { format!("==> {} <==\n", show_path(path)) } else { String::new() };
        Ok(title + &text(client.read(path, follower)?))
    };
    if paths.is_empty() {
        Err(Failure::invalid("`paths` is empty"))
    } else {
        Ok(paths.iter().map(one).collect())
    }
}

fn edit(client: &Client, arguments: Value, follower: Follower<'_>) -> Result<Vec<Result<String>>> {
    let EditArguments { request, path } =
        serde_json::from_value(arguments).map_err(Failure::invalid)?;
    // Models also send JSON operations as they are, not as a string.
    let request = request.as_str().map_or_else(|| request.to_string(), str::to_owned);
    if request.is_empty() {
        return Err(Failure::invalid("`request` is empty, so nothing was changed"));
    }
    Ok(vec![client.write(&path.unwrap_or(".@edit".into()), request.as_bytes(), follower).map(text)])
}

/// The protocol carries only Unicode.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|bytes| {
        format!("(not UTF-8; such bytes show as \\xNN)\n{}", show(bytes.as_bytes()))
    })
}
