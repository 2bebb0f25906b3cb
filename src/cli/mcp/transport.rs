//! Messages on standard input and output. The SDK's own transport passes over a malformed line
//! in silence, which leaves its sender waiting.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Write};

use lensfs_engine::limits::{MIB, REQUEST_BYTES};
use rmcp::RoleServer;
use rmcp::model::{JsonRpcMessage, ProtocolVersion, ServerResult};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::batches::Batches;

const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const NOT_A_MESSAGE: &str = "not a JSON-RPC message of this protocol";
/// The one version of the protocol that has batches.
const WITH_BATCHES: ProtocolVersion = ProtocolVersion::V_2025_03_26;
const LONGEST_BATCH: usize = 256;

pub type Incoming = RxJsonRpcMessage<RoleServer>;

enum InputLine {
    Message(Box<Incoming>),
    Batch(Vec<Value>),
}

pub struct Stdio {
    lines: Receiver<InputLine>,
    /// Read, but not yet passed on.
    messages: VecDeque<Incoming>,
    batches: Batches,
    takes_batches: bool,
}

impl Stdio {
    fn take_in(&mut self, line: InputLine) -> io::Result<()> {
        let refuse = |why: String| write(&refusal(None, INVALID_REQUEST, &why));
        match line {
            InputLine::Message(message) => self.messages.push_back(*message),
            InputLine::Batch(_) if !self.takes_batches => refuse(format!(
                "only protocol version {WITH_BATCHES} has batches; send each message on its own line"
            ))?,
            InputLine::Batch(members) if !(1..=LONGEST_BATCH).contains(&members.len()) => {
                refuse(format!("a batch must have 1 to {LONGEST_BATCH} messages"))?
            }
            InputLine::Batch(members) => self.messages.extend(self.batches.open(members)),
        }
        self.write_complete_batches()
    }

    fn answer(&mut self, message: &TxJsonRpcMessage<RoleServer>) -> io::Result<()> {
        let id = match message {
            JsonRpcMessage::Response(response) => {
                if let ServerResult::InitializeResult(agreed) = &response.result {
                    self.takes_batches = agreed.protocol_version == WITH_BATCHES;
                }
                Some(&response.id)
            }
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        match id.and_then(|id| self.batches.settle(id)) {
            Some(answers) => answers.push(serde_json::to_value(message)?),
            None => write(message)?,
        }
        self.write_complete_batches()
    }

    fn write_complete_batches(&mut self) -> io::Result<()> {
        self.batches.take_complete().try_for_each(|answers| write(&answers))
    }

    pub fn start() -> io::Result<Stdio> {
        let (sender, lines) = channel(1);
        std::thread::Builder::new().name("mcp-input".into()).spawn(move || {
            if let Err(error) = forward(&sender) {
                tracing::error!("the client's connection failed: {error}");
            }
        })?;
        Ok(Stdio {
            lines,
            messages: VecDeque::new(),
            batches: Batches::default(),
            takes_batches: false,
        })
    }
}

fn forward(sender: &Sender<InputLine>) -> io::Result<()> {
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
            let parsed = match line.trim_ascii_start() {
                [b'[', ..] => serde_json::from_slice(&line).map(InputLine::Batch),
                _ => serde_json::from_slice(&line).map(InputLine::Message),
            };
            match parsed {
                Ok(line) => sender.blocking_send(line).map_err(|_| io::ErrorKind::BrokenPipe)?,
                Err(error) if error.is_data() => {
                    refuse(&line, INVALID_REQUEST, NOT_A_MESSAGE.into())?
                }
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
    write(&refusal(id, code, &message))
}

/// An id that is not known is left out, since MCP allows no null there.
pub fn refusal(id: Option<Value>, code: i32, message: &str) -> Value {
    let mut answer = json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } });
    if let Some(id) = id {
        answer["id"] = id;
    }
    answer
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
        std::future::ready(self.answer(&item))
    }

    async fn receive(&mut self) -> Option<Incoming> {
        loop {
            if let Some(message) = self.messages.pop_front() {
                self.batches.note(&message);
                return self.write_complete_batches().ok().map(|()| message);
            }
            let line = self.lines.recv().await?;
            self.take_in(line).ok()?;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
