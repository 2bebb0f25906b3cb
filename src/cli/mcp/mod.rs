//! `lensfs mcp`: the same reads and edits as two tools.

mod batches;
mod tools;
mod transport;

use std::sync::Arc;

use lensfs_engine::limits::{LOCK_TIME, MIB};
use lensfs_engine::{Failure, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rustix::io::Errno;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::arguments::WorkspaceArguments;
use super::client::{Client, Follower};
use super::logging;

const READS_AT_ONCE: usize = 16;
/// Running or waiting. A call counts once more for each MiB of its arguments.
const MOST_CALLS: usize = 256;

type Tool = fn(&Client, Value, Follower<'_>) -> Result<Vec<Result<String>>>;

/// Calls wait here for their turn, in the order that they came, and not on a thread. So one that
/// is cancelled meanwhile is simply dropped, and edits that wait hold up no read.
struct Server {
    client: Arc<Client>,
    calls: Semaphore,
    reads: Arc<Semaphore>,
    edits: Arc<Semaphore>,
}

pub fn serve(place: &WorkspaceArguments) -> anyhow::Result<()> {
    logging::start(None);
    let client = Arc::new(Client::keeping_an_index(place)?);
    let server = Server {
        client: client.clone(),
        calls: Semaphore::new(MOST_CALLS),
        reads: Semaphore::new(READS_AT_ONCE).into(),
        edits: Semaphore::new(1).into(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match server.serve(transport::Stdio::start()?).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            running => drop(running?.waiting().await?),
        }
        Ok(())
    });
    client.stop();
    runtime.shutdown_background();
    outcome
}

impl Server {
    async fn run(
        &self,
        (tool, turns): (Tool, &Arc<Semaphore>),
        arguments: Value,
        is_cancelled: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Vec<Result<String>>> {
        let busy = |why: &str| {
            Failure::new(Errno::BUSY, format!("{why}, so this one was not made; try again"))
        };
        let weight = 1 + arguments.to_string().len() / MIB;
        let _counted = (self.calls.try_acquire_many(weight as u32))
            .map_err(|_| busy("too many calls are waiting"))?;
        let Ok(Ok(turn)) = tokio::time::timeout(LOCK_TIME, turns.clone().acquire_owned()).await
        else {
            return Err(busy("earlier calls are still running"));
        };
        let client = self.client.clone();
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            tool(&client, arguments, Follower { is_cancelled: &is_cancelled, progress: None })
        });
        work.await.map_err(|_| Failure::new(Errno::IO, "lensfs failed; see its standard error"))?
    }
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
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let tool: (Tool, _) = match &*call.name {
            "read" => (tools::read, &self.reads),
            "edit" => (tools::edit, &self.edits),
            other => {
                return Err(ErrorData::invalid_params(
                    format!("no tool `{other}`; there are read and edit"),
                    None,
                ));
            }
        };
        let (arguments, token) =
            (Value::Object(call.arguments.unwrap_or_default()), context.ct.clone());
        let work = self.run(tool, arguments, move || token.is_cancelled());
        // The SDK sends no answer to a cancelled call.
        let answers = context.ct.run_until_cancelled(work).await.unwrap_or(Err(Errno::INTR.into()));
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
