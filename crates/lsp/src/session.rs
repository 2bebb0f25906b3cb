//! One running server: greeting it, asking it, and judging whether it is still of use.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gen_lsp_types::FileChangeType;
use lsp_server::{ErrorCode, RequestId};
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::config::{Profile, Protocol};
use super::connection::{CHECK_EVERY, Connection, ServerPatience, ServerSessions};
use super::documents::OpenDocuments;
use super::survey::Survey;
use super::text::{ColumnUnit, uri_of};
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::source::Workspace;

/// After this long with no sign of life, a server is started anew.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// What a view waits for a server that has already cost another view its whole timeout.
const SECOND_CHANCE: Duration = Duration::from_millis(500);
/// Past this many changed files, as after a checkout, starting anew is surer than catching up.
const MOST_CHANGES: usize = 1000;

pub struct Session {
    pub profile: Arc<Profile>,
    pub connection: Arc<Connection>,
    pub documents: OpenDocuments,
    /// The `initialize` request, until it is answered.
    greeting: Option<RequestId>,
    /// The files as the server knows them.
    survey: Survey,
}

impl Session {
    /// The server sees the workspace at `base`, and `root` starts there.
    pub fn start(
        profile: Arc<Profile>,
        command: Command,
        (base, root): (&Path, &Path),
        survey: Survey,
        sessions: &ServerSessions,
    ) -> Result<Session> {
        let root: PathBuf = base.join(root).components().collect();
        // Told of a root, typescript-language-server would run the `tsserver` that it finds there.
        let uri = (profile.diagnostics != Protocol::Tsserver).then(|| uri_of(&root));
        let folders = json!(uri.as_ref().map(|uri| [json!({ "uri": uri, "name": "project" })]));
        let answers = (profile.settings.clone(), folders.clone());
        let connection = Connection::start(command, answers, sessions)?;
        let greeting = json!({
            "processId": std::process::id(),
            "clientInfo": { "name": "lensfs", "version": env!("CARGO_PKG_VERSION") },
            "rootUri": uri,
            "workspaceFolders": folders,
            "initializationOptions": profile.options,
            "capabilities": capabilities(),
        });
        let greeting = Some(connection.ask("initialize", greeting));
        let documents = OpenDocuments::new(connection.clone(), profile.clone(), base.into());
        Ok(Session { profile, connection, documents, greeting, survey })
    }

    /// Whether the server can be brought up to date with these changes, and may then answer.
    pub fn can_follow(&self, changes: &[(Arc<Path>, FileChangeType)]) -> bool {
        let inbox = self.connection.inbox();
        inbox.ended.is_none()
            && inbox.silent_since.is_none_or(|since| since.elapsed() < LONGEST_SILENCE)
            && changes.len() <= MOST_CHANGES
            && !changes.iter().any(|(path, _)| self.profile.is_set_up_by(path))
    }

    pub fn changes_in(&self, survey: &Survey) -> Vec<(Arc<Path>, FileChangeType)> {
        survey.changes_since(&self.survey)
    }

    pub fn catch_up(
        &mut self,
        survey: Survey,
        changes: Vec<(Arc<Path>, FileChangeType)>,
        live: &Workspace,
    ) {
        self.documents.catch_up(changes, self.survey.unsettled(), live);
        self.survey = survey;
    }

    /// Waits until the server takes questions.
    pub fn get_ready(&mut self, patience: ServerPatience<'_>) -> Result<()> {
        let connection = &self.connection;
        let silent_since = connection.inbox().silent_since;
        if let Some(since) = silent_since {
            let brief = ServerPatience {
                until: patience.until.min(Instant::now() + SECOND_CHANCE),
                ..patience
            };
            let stirs = connection.wait(brief, |inbox| inbox.silent_since.is_none().then_some(()));
            if stirs.is_err_and(|failure| failure.errno() == Errno::TIMEDOUT) {
                let silence = since.elapsed() + patience.timeout;
                fail!(TIMEDOUT, "it has been silent for {} s; try again", silence.as_secs());
            }
        }
        if let Some(id) = &self.greeting {
            let offer =
                connection.answer(id, patience)?.map_err(|error| error.message).and_then(|offer| {
                    match offer["capabilities"]["positionEncoding"].as_str() {
                        _ if !offer["capabilities"].is_object() => {
                            Err("it named no capabilities".into())
                        }
                        Some("utf-8") => Ok((offer, ColumnUnit::Utf8)),
                        Some("utf-16") | None => Ok((offer, ColumnUnit::Utf16)),
                        Some(_) => Err("it counts columns in a way that was not offered".into()),
                    }
                });
            let (offer, unit) =
                offer.map_err(|why| connection.give_up(format!("it would not start: {why}")))?;
            let provider = &offer["capabilities"]["diagnosticProvider"];
            if provider.is_object() {
                connection.inbox().add_source(provider["id"].to_string(), provider);
            }
            connection.notify("initialized", json!({}));
            if !self.profile.settings.is_null() {
                connection.notify(
                    "workspace/didChangeConfiguration",
                    json!({ "settings": self.profile.settings }),
                );
            }
            (self.documents.unit, self.greeting) = (unit, None);
        }
        // Those of a view that gave up.
        connection.inbox().answers.clear();
        Ok(())
    }

    /// Sends the requests together, and gives their answers in order.
    pub fn ask_all<T: DeserializeOwned>(
        &self,
        method: &str,
        questions: &[Value],
        patience: ServerPatience<'_>,
    ) -> Vec<Result<T>> {
        let connection = &self.connection;
        let ask = |params: &Value| {
            // Before it has loaded the workspace, rust-analyzer answers that all is well.
            let loads = self.profile.diagnostics == Protocol::RustAnalyzer;
            connection.wait(patience, |inbox| (inbox.is_loaded || !loads).then_some(()))?;
            patience.check().map(|()| connection.ask(method, params.clone()))
        };
        let is_passing = |code| {
            let passing = [
                ErrorCode::ContentModified,
                ErrorCode::ServerCancelled,
                ErrorCode::RequestCanceled,
            ];
            passing.iter().any(|passing| *passing as i32 == code)
        };
        let answer = |(id, params): (Result<RequestId>, &Value)| {
            let mut id = id?;
            loop {
                match connection.answer(&id, patience)? {
                    Ok(value) => return serde_json::from_value(value).map_err(|_| nonsense()),
                    Err(error) if is_passing(error.code) => std::thread::sleep(CHECK_EVERY / 5),
                    Err(error) => fail!(IO, "{}", lensfs_syntax::shorten(&error.message, 300)),
                }
                id = ask(params)?;
            }
        };
        let ids: Vec<_> = questions.iter().map(ask).collect();
        ids.into_iter().zip(questions).map(answer).collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.stop();
    }
}

pub fn nonsense() -> Failure {
    Failure::new(Errno::IO, "it sent an answer of an unknown form")
}

fn capabilities() -> Value {
    json!({
        "general": { "positionEncodings": ["utf-8", "utf-16"] },
        "workspace": {
            "configuration": true,
            "workspaceFolders": true,
            // So that it leaves the watching to us.
            "didChangeWatchedFiles": { "dynamicRegistration": true, "relativePatternSupport": true },
            "diagnostics": { "refreshSupport": true },
        },
        "textDocument": {
            "diagnostic": { "dynamicRegistration": true },
            "publishDiagnostics": { "versionSupport": true, "relatedInformation": true },
            "hover": { "contentFormat": ["plaintext", "markdown"] },
            "definition": { "linkSupport": true },
        },
        "window": { "workDoneProgress": true },
        "experimental": { "serverStatusNotification": true },
    })
}
