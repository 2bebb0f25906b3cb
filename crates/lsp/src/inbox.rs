//! All that a server has said, and the answers to what it asks.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;
use std::time::Instant;

use gen_lsp_types::{Diagnostic, PublishDiagnosticsParams};
use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response, ResponseError};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::text::path_of;
use lensfs_workspace::limits::MIB;

const LONGEST_HEADER: u64 = 1024;
const LONGEST_MESSAGE: usize = 64 * MIB;
const MOST_TASKS: usize = 1024;
const MOST_SOURCES: usize = 64;

pub type ServerReply = Result<Value, ResponseError>;

/// Only what is awaited is kept, so no server can fill the memory.
#[derive(Default)]
pub struct Inbox {
    pub answers: FxHashMap<RequestId, Option<ServerReply>>,
    /// By the absolute path of each open file.
    pub published: FxHashMap<PathBuf, Option<Published>>,
    /// The identifier of each source of diagnostics that can be asked, by its registration's id.
    pub sources: BTreeMap<String, Option<String>>,
    /// The work in progress that it has announced.
    pub tasks: FxHashSet<String>,
    /// As rust-analyzer tells it.
    pub is_loaded: bool,
    pub complaint: Option<String>,
    /// How often it has said that earlier diagnostics no longer hold.
    pub refreshes: u64,
    /// When a wait for it ran out, if it has shown no sign of life since.
    pub silent_since: Option<Instant>,
    /// Why it is gone.
    pub ended: Option<String>,
    pub is_reaped: bool,
}

pub struct Published {
    pub version: Option<i32>,
    pub diagnostics: Vec<Diagnostic>,
    pub at: Instant,
}

/// `Message::read` would allocate whatever length a server claims, and abort if it could not.
pub fn read_message(from: &mut impl BufRead) -> io::Result<Option<Message>> {
    let (mut length, nonsense) =
        (None, |what: &str| io::Error::new(io::ErrorKind::InvalidData, what));
    loop {
        let mut line = String::new();
        if from.take(LONGEST_HEADER).read_line(&mut line)? == 0 {
            return Ok(None);
        }
        match line.strip_suffix("\r\n").map(|header| (header, header.split_once(':'))) {
            Some(("", _)) => break,
            Some((_, Some((name, value)))) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse().ok().filter(|length| *length <= LONGEST_MESSAGE)
            }
            Some((_, Some(_))) => {}
            _ => return Err(nonsense("a line that is no header")),
        }
    }
    let mut body = vec![0; length.ok_or_else(|| nonsense("no length, or one over 64 MiB"))?];
    from.read_exact(&mut body)?;
    serde_json::from_slice(&body).map(Some).map_err(|_| nonsense("a message that is not JSON-RPC"))
}

impl Inbox {
    pub fn offers_pull(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn add_source(&mut self, id: String, options: &Value) {
        if self.sources.len() < MOST_SOURCES {
            self.sources.insert(id, options["identifier"].as_str().map(String::from));
            self.refreshes += 1;
        } else {
            self.complaint = Some("it has too many sources of diagnostics to ask them all".into());
        }
    }

    pub fn take_answer(&mut self, response: Response) {
        self.silent_since = None;
        if let Some(place) = self.answers.get_mut(&response.id) {
            *place = Some(response.response_result);
        }
    }

    pub fn take_notice(&mut self, notice: Notification) -> serde_json::Result<()> {
        let Notification { method, params } = notice;
        match &*method {
            "textDocument/publishDiagnostics" => {
                let PublishDiagnosticsParams { uri, version, diagnostics } =
                    serde_json::from_value(params)?;
                if let Some(place) = self.published.get_mut(&path_of(&uri)) {
                    *place = Some(Published { version, diagnostics, at: Instant::now() });
                }
            }
            "$/progress" if params["value"]["kind"] == "end" => {
                self.tasks.remove(&params["token"].to_string());
            }
            "$/progress" if params["value"]["kind"] == "begin" && self.tasks.len() < MOST_TASKS => {
                self.tasks.insert(lensfs_syntax::shorten(&params["token"].to_string(), 1024));
            }
            "experimental/serverStatus" => {
                self.is_loaded = params["quiescent"] == true;
                let words = || params["message"].as_str().unwrap_or("it is not well").into();
                self.complaint = (params["health"] != "ok").then(words);
                self.refreshes += 1;
            }
            _ => {}
        }
        Ok(())
    }

    /// Nothing that a server asks for changes a file or runs a program.
    pub fn reply(&mut self, request: Request, settings: &Value, folders: &Value) -> Response {
        let Request { id, method, params } = request;
        let each = |key: &str| params[key].as_array().into_iter().flatten();
        let result = match &*method {
            "workspace/configuration" => {
                let section = |item: &Value| {
                    let keys = item["section"].as_str().unwrap_or_default().split_terminator('.');
                    keys.fold(settings, |within, key| &within[key]).clone()
                };
                each("items").take(100).map(section).collect()
            }
            "workspace/workspaceFolders" => folders.clone(),
            "workspace/applyEdit" => json!({ "applied": false }),
            "client/registerCapability" => {
                for it in
                    each("registrations").filter(|it| it["method"] == "textDocument/diagnostic")
                {
                    self.add_source(it["id"].to_string(), &it["registerOptions"]);
                }
                Value::Null
            }
            // The protocol spells the key so.
            "client/unregisterCapability" => {
                each("unregisterations")
                    .for_each(|it| drop(self.sources.remove(&it["id"].to_string())));
                Value::Null
            }
            "workspace/diagnostic/refresh" => {
                self.refreshes += 1;
                Value::Null
            }
            "window/workDoneProgress/create" | "window/showMessageRequest" => Value::Null,
            _ => {
                return Response::new_err(
                    id,
                    ErrorCode::MethodNotFound as i32,
                    "not offered".into(),
                );
            }
        };
        Response::new_ok(id, result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_message_of_a_sane_length_is_read() {
        let read = |bytes: &str| read_message(&mut bytes.as_bytes()).map(|it| it.is_some()).ok();
        assert_eq!(
            read("content-length:14\r\nContent-Type: x\r\n\r\n{\"method\":\"m\"}"),
            Some(true)
        );
        assert_eq!(read(""), Some(false));
        let endless = "x".repeat(5000);
        for bad in [
            "hello\n",
            "\r\n{}",
            "Content-Length: 9999999999999999\r\n\r\n",
            "Content-Length: 2\r\n\r\n[]",
            "Content-Length: 20\r\n\r\n{",
            &endless,
        ] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
