//! Getting all of a file's diagnostics. Servers differ in how they tell that they are done.

use std::collections::BTreeSet;
use std::time::Duration;

use gen_lsp_types::{self as protocol, Code, DiagnosticSeverity, Message, Position};
use rustix::io::Errno;
use serde::Deserialize;
use serde_json::{Value, json};

use super::config::Protocol;
use super::connection::ServerPatience;
use super::documents::{key, key_of_past};
use super::session::{Session, nonsense};
use super::{AskedFile, Former};
use lensfs_workspace::failure::{Failure, Result};
use lensfs_workspace::source::Workspace;

/// Opening a file makes some servers drop the questions that they are working on.
pub const FILES_AT_ONCE: usize = 16;
/// How long a server that publishes in parts must have kept still.
const QUIET: Duration = Duration::from_millis(500);
const LONGEST_MESSAGE: usize = 2000;
const PASSED_OVER: &str = "its settings or an ignore file exclude this file";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Error,
    Warning,
    Info,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// In the document's text.
    pub offset: usize,
    pub severity: Severity,
    pub message: String,
    pub source: String,
    pub code: Option<String>,
}

#[derive(Clone, Default)]
pub struct Diagnosed {
    pub diagnostics: Vec<Diagnostic>,
    /// Why there may be more.
    pub doubt: Option<String>,
}

type Items = Result<Vec<protocol::Diagnostic>>;

/// The protocol's own type wants a `kind`, which gopls leaves empty.
#[derive(Deserialize)]
struct Pulled {
    items: Vec<protocol::Diagnostic>,
}

#[derive(Deserialize)]
struct TsserverResponse {
    body: Vec<TsserverDiagnostic>,
}

#[derive(Deserialize)]
struct TsserverDiagnostic {
    start: TsserverPlace,
    text: String,
    category: String,
    code: Option<i32>,
}

#[derive(Deserialize)]
struct TsserverPlace {
    line: u32,
    offset: u32,
}

impl Session {
    /// What is answered is remembered, so a view that ran out of time gets further when read again.
    pub fn diagnose(
        &mut self,
        files: &[&AskedFile],
        past: &[Former],
        live: &Workspace,
        patience: ServerPatience<'_>,
    ) -> Vec<Result<Diagnosed>> {
        let past_key = key_of_past(past);
        let known = |file: &&AskedFile| {
            self.documents.remembered.get(&key(file, past_key)).cloned().map(Ok)
        };
        let mut all: Vec<Option<Result<Diagnosed>>> = files.iter().map(known).collect();
        let unknown: Vec<usize> = (0..files.len()).filter(|&index| all[index].is_none()).collect();
        if !unknown.is_empty() {
            self.documents.suppose(past, live);
        }
        for indexes in unknown.chunks(FILES_AT_ONCE) {
            let batch: Vec<&AskedFile> = indexes.iter().map(|&index| files[index]).collect();
            let answers = self.show(&batch, patience).and_then(|()| self.items(&batch, patience));
            let mut answers = answers.unwrap_or_else(|failure| vec![Err(failure); batch.len()]);
            self.probe(&batch, &mut answers, patience);
            for (&index, items) in indexes.iter().zip(answers) {
                let diagnosed = items.and_then(|items| self.read(files[index], items));
                if let Ok(diagnosed) = &diagnosed {
                    self.documents
                        .remembered
                        .insert(key(files[index], past_key), diagnosed.clone());
                }
                all[index] = Some(diagnosed);
            }
            self.documents.close_surplus();
        }
        all.into_iter().flatten().collect()
    }

    /// Opens the files that the next questions are about.
    pub fn show(&mut self, files: &[&AskedFile], patience: ServerPatience<'_>) -> Result<()> {
        patience.check()?;
        files.iter().for_each(|file| self.documents.show(file));
        // tsserver watches the disk itself, and hears of a removed file only some time later.
        if std::mem::take(&mut self.documents.has_new_names)
            && self.profile.diagnostics == Protocol::Tsserver
        {
            let reload = self
                .connection
                .ask("workspace/executeCommand", to_tsserver("reloadProjects", json!({})));
            drop(self.connection.answer(&reload, patience)?);
        }
        Ok(())
    }

    fn items(&mut self, files: &[&AskedFile], patience: ServerPatience<'_>) -> Result<Vec<Items>> {
        let offers_pull = self.connection.inbox().offers_pull();
        match self.profile.diagnostics {
            Protocol::Tsserver => Ok(self.ask_tsserver(files, patience)),
            Protocol::Auto if !offers_pull => self.await_published(files, patience),
            Protocol::Clangd => self.await_published(files, patience),
            _ => Ok(self.pull(files, patience)),
        }
    }

    /// Asks each of the server's sources, and then any that it has registered meanwhile.
    fn pull(&self, files: &[&AskedFile], patience: ServerPatience<'_>) -> Vec<Items> {
        let (mut all, mut asked) = (vec![Ok(Vec::new()); files.len()], BTreeSet::new());
        loop {
            let mut sources: Vec<_> = self.connection.inbox().sources.values().cloned().collect();
            sources.extend((sources.is_empty() && asked.is_empty()).then_some(None));
            let Some(source) = sources.into_iter().find(|it| !asked.contains(it)) else {
                return all;
            };
            let about = |file: &&AskedFile| {
                let mut question =
                    json!({ "textDocument": { "uri": self.documents.uri(&file.path) } });
                source.iter().for_each(|name| question["identifier"] = name.as_str().into());
                question
            };
            let questions: Vec<Value> = files.iter().map(about).collect();
            let reports = self.ask_all::<Pulled>("textDocument/diagnostic", &questions, patience);
            for (items, report) in all.iter_mut().zip(reports) {
                match (&mut *items, report) {
                    (Ok(known), Ok(mut more)) => {
                        more.items.retain(|it| !known.contains(it));
                        known.append(&mut more.items);
                    }
                    (Ok(_), Err(failure)) => *items = Err(failure),
                    (Err(_), _) => {}
                }
            }
            if all.iter().all(Result::is_err) {
                return all;
            }
            asked.insert(source);
        }
    }

    /// Some servers answer that all is well for a file which they are set up to pass over. So a file
    /// with no diagnostics is shown once with a faulty text, to see whether the server objects.
    fn probe(&mut self, files: &[&AskedFile], answers: &mut [Items], patience: ServerPatience<'_>) {
        let Some(fault) = self.profile.probe.clone() else { return };
        let is_open = |(file, items): &(&&AskedFile, &mut Items)| {
            items.as_ref().is_ok_and(Vec::is_empty) && !self.documents.heeded.contains(&file.path)
        };
        let (files, answers): (Vec<&AskedFile>, Vec<&mut Items>) =
            files.iter().zip(answers).filter(is_open).map(|(file, items)| (*file, items)).unzip();
        if files.is_empty() {
            return;
        }
        files.iter().for_each(|file| self.documents.show_instead(file, fault.as_bytes()));
        let found = self.items(&files, patience);
        let found = found.unwrap_or_else(|failure| vec![Err(failure); files.len()]);
        for ((file, answer), items) in files.into_iter().zip(answers).zip(found) {
            self.documents.show(file);
            match items {
                Ok(items) if items.is_empty() => {
                    *answer = Err(Failure::new(Errno::NOTSUP, PASSED_OVER))
                }
                Ok(_) => drop(self.documents.heeded.insert(file.path.clone())),
                Err(failure) => *answer = Err(failure),
            }
        }
    }

    fn await_published(
        &mut self,
        files: &[&AskedFile],
        patience: ServerPatience<'_>,
    ) -> Result<Vec<Items>> {
        let is_exact = self.profile.diagnostics == Protocol::Clangd;
        let is_outdated = |file: &&&AskedFile| {
            !is_exact || self.documents.get(&file.path).is_some_and(|open| open.is_outdated)
        };
        let outdated: Vec<_> = files.iter().filter(is_outdated).map(|file| &file.path).collect();
        if !outdated.is_empty() {
            // Closing a file makes a server publish an empty list, which must not pass for the answer.
            self.documents.reopen(&outdated, || self.connection.ping(patience))?;
        }
        let published = |file: &&AskedFile| {
            let path = self.documents.absolute(&file.path);
            let version = self.documents.get(&file.path).map(|open| open.version);
            let found = self.connection.wait(patience, |inbox| {
                if inbox.offers_pull() && !is_exact {
                    return Some(None);
                }
                let published = inbox.published.get(&path)?.as_ref()?;
                let is_whole = match is_exact {
                    true => published.version == version,
                    false => {
                        published.version.is_none_or(|_| published.version == version)
                            && published.at.elapsed() > QUIET
                            && inbox.tasks.is_empty()
                    }
                };
                is_whole.then(|| Some(published.diagnostics.clone()))
            });
            found?.map_or_else(|| self.pull(&[file], patience).remove(0), Ok)
        };
        Ok(files.iter().map(published).collect())
    }

    fn ask_tsserver(&self, files: &[&AskedFile], patience: ServerPatience<'_>) -> Vec<Items> {
        let ask = |command: &str| {
            let about = |file: &&AskedFile| {
                to_tsserver(command, json!({ "file": self.documents.uri(&file.path) }))
            };
            let questions: Vec<Value> = files.iter().map(about).collect();
            self.ask_all::<TsserverResponse>("workspace/executeCommand", &questions, patience)
        };
        let convert = |TsserverDiagnostic { start, text, category, code }| {
            let start = Position {
                line: start.line.saturating_sub(1),
                character: start.offset.saturating_sub(1),
            };
            let severity = match &*category {
                "error" => DiagnosticSeverity::Error,
                "warning" => DiagnosticSeverity::Warning,
                _ => DiagnosticSeverity::Hint,
            };
            protocol::Diagnostic {
                range: protocol::Range { start, end: start },
                severity: Some(severity),
                code: code.map(Code::Int),
                message: Message::String(text),
                code_description: None,
                source: None,
                tags: None,
                related_information: None,
                data: None,
            }
        };
        let both = ask("syntacticDiagnosticsSync").into_iter().zip(ask("semanticDiagnosticsSync"));
        both.map(|(one, other)| {
            Ok::<_, Failure>(one?.body.into_iter().chain(other?.body).map(convert).collect())
        })
        .collect()
    }

    fn read(&self, file: &AskedFile, items: Vec<protocol::Diagnostic>) -> Result<Diagnosed> {
        let text = &self.documents.get(&file.path).ok_or_else(nonsense)?.text;
        let mut diagnosed =
            Diagnosed { doubt: self.connection.inbox().complaint.clone(), ..Diagnosed::default() };
        for item in items {
            let message = match item.message {
                Message::String(message) => message,
                Message::MarkupContent(markup) => markup.value,
            };
            // clangd finds more fixes as it learns more, which would make an old fault look new.
            let message =
                message.replacen(" (fix available)", "", 1).replacen(" (fixes available)", "", 1);
            let message = lensfs_syntax::shorten(&message, LONGEST_MESSAGE);
            let code = item.code.map(|code| match code {
                Code::Int(number) => number.to_string(),
                Code::String(name) => name,
            });
            let severity = match item.severity {
                // That is how rust-analyzer says that it has not looked at the file.
                _ if code.as_deref() == Some("unlinked-file") => {
                    diagnosed.doubt = Some("it is in no crate".into());
                    continue;
                }
                _ if code.as_deref() == Some("fatal_too_many_errors") => {
                    diagnosed.doubt = Some(
                        "it stopped at its limit of errors; add -ferror-limit=0 to the flags"
                            .into(),
                    );
                    continue;
                }
                // An editor shows these by greying out code.
                Some(DiagnosticSeverity::Hint) => continue,
                Some(DiagnosticSeverity::Information) => Severity::Info,
                Some(DiagnosticSeverity::Warning) => Severity::Warning,
                _ => Severity::Error,
            };
            let (offset, source) = (text.offset(item.range.start), self.profile.name.clone());
            diagnosed.diagnostics.push(Diagnostic { offset, severity, message, source, code });
        }
        diagnosed.doubt = diagnosed
            .doubt
            .map(|why| format!("{}: {}", self.profile.name, lensfs_syntax::shorten(&why, 300)));
        Ok(diagnosed)
    }
}

fn to_tsserver(command: &str, arguments: Value) -> Value {
    json!({ "command": "typescript.tsserverRequest", "arguments": [command, arguments, {}] })
}
