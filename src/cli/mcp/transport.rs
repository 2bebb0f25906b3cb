//! Messages on standard input and output. The SDK's own transport passes over a malformed line
//! in silence, which leaves its sender waiting.

use std::io::{self, BufRead, Read, Write};

use lensfs_engine::limits::{MIB, REQUEST_BYTES};
use rmcp::RoleServer;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::mpsc::{Receiver, Sender, channel};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

type Incoming = RxJsonRpcMessage<RoleServer>;

pub struct Stdio(Receiver<Incoming>);

impl Stdio {
    pub fn start() -> io::Result<Stdio> {
        let (sender, receiver) = channel(1);
        std::thread::Builder::new().name("mcp-input".into()).spawn(move || {
            if let Err(error) = forward(&sender) {
                tracing::error!("the client's connection failed: {error}");
            }
        })?;
        Ok(Stdio(receiver))
    }
}

fn forward(sender: &Sender<Incoming>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(REQUEST_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if line.len() > REQUEST_BYTES {
            if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            refuse(
                &line,
                INVALID_REQUEST,
                format!("the message is over {} MiB, which is the limit", REQUEST_BYTES / MIB),
            )?;
        } else if !line.trim_ascii().is_empty() {
            match serde_json::from_slice(&line) {
                Ok(message) => {
                    sender.blocking_send(message).map_err(|_| io::ErrorKind::BrokenPipe)?
                }
                Err(error) if error.is_data() => refuse(
                    &line,
                    INVALID_REQUEST,
                    "not a JSON-RPC message of this protocol".into(),
                )?,
                Err(error) => refuse(&line, PARSE_ERROR, format!("not JSON: {error}"))?,
            }
        }
    }
}

/// With the message's id if it stands before the parameters, or else last.
fn refuse(line: &[u8], code: i32, message: String) -> io::Result<()> {
    let pattern =
        r#"(?-u)^\s*\{[^{\[]*?"id"\s*:\s*(-?\d+|"[^"\\]*")|"id"\s*:\s*(-?\d+|"[^"\\]*")\s*\}\s*$"#;
    let found = regex::bytes::Regex::new(pattern).expect("a constant pattern").captures(line);
    let id = found.and_then(|groups| {
        serde_json::from_slice::<Value>(groups.get(1).or(groups.get(2))?.as_bytes()).ok()
    });
    write(&json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }))
}

fn write(message: &impl serde::Serialize) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    out.flush()
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write(&item))
    }

    async fn receive(&mut self) -> Option<Incoming> {
        self.0.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
