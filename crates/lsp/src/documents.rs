//! What a server takes the files to hold. It reads the disk, except for those that are open in it.
//! That is also how it is shown the past: the files that have changed are opened with their old
//! text.
//!
//! So one server gives the diagnostics of both sides of `,new`, and no second tree is built.
//! Changes are found by comparing stamps just before a question, so writes from outside the mount
//! count too.

use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gen_lsp_types::{FileChangeType, FileEvent, Uri};
use lensfs_syntax::Language;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde_json::json;

use super::config::{Profile, Protocol};
use super::connection::Connection;
use super::text::{ColumnUnit, ServerText, uri_of};
use super::{AskedFile, Diagnosed, Former};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::limits::PARSE_BYTES;
use lensfs_workspace::source::Workspace;

/// How many files stay open between questions. Each costs a server memory, and some cost it time.
const MOST_OPEN: usize = 32;
/// How many changed files are opened at once. Of the rest, a server is only told that they changed.
const MOST_OPENED: usize = 200;
const MOST_REMEMBERED: usize = 10_000;

pub struct OpenDocuments {
    connection: Arc<Connection>,
    profile: Arc<Profile>,
    base: PathBuf,
    pub unit: ColumnUnit,
    open: FxHashMap<Arc<Path>, OpenDocument>,
    /// The files that are open with a text of the past.
    former: FxHashSet<Arc<Path>>,
    /// Those sent as a view had read them, which may have been before the last survey.
    unverified: FxHashSet<Arc<Path>>,
    /// Counts what is sent, and gives versions.
    clock: i32,
    /// Files have come or gone since this was last cleared.
    pub has_new_names: bool,
    /// The answers since any file last changed, by [`key`].
    pub remembered: FxHashMap<u64, Diagnosed>,
    /// The files in which the server has been seen to find a fault.
    pub heeded: FxHashSet<Arc<Path>>,
    /// The count of the server's refreshes that those hold for.
    refreshes: u64,
}

pub struct OpenDocument {
    pub text: ServerText,
    pub version: i32,
    /// Whether what the server has published for this version may be out of date.
    pub is_outdated: bool,
    hash: u128,
    language: &'static Language,
    used: i32,
    /// Whether the disk may have changed behind it.
    was_changed: bool,
}

/// Names a file's version together with the past that it is seen in.
pub fn key(file: &AskedFile, past: u64) -> u64 {
    FxBuildHasher.hash_one((&file.path, file.document.hash, past))
}

pub fn key_of_past(past: &[Former]) -> u64 {
    fn each(former: &Former) -> impl Hash {
        (&former.path, former.document.as_ref().map(|document| document.hash))
    }
    FxBuildHasher.hash_one(past.iter().map(each).collect::<Vec<_>>())
}

impl OpenDocuments {
    pub fn new(connection: Arc<Connection>, profile: Arc<Profile>, base: PathBuf) -> OpenDocuments {
        let (open, former, unverified, remembered) = Default::default();
        let (unit, clock, has_new_names, refreshes) = (ColumnUnit::Utf16, 0, false, 0);
        OpenDocuments {
            connection,
            profile,
            base,
            unit,
            open,
            former,
            unverified,
            clock,
            has_new_names,
            remembered,
            heeded: FxHashSet::default(),
            refreshes,
        }
    }

    pub fn absolute(&self, path: &Path) -> PathBuf {
        self.base.join(path)
    }

    pub fn uri(&self, path: &Path) -> Uri {
        uri_of(&self.absolute(path))
    }

    pub fn get(&self, path: &Path) -> Option<&OpenDocument> {
        self.open.get(path)
    }

    /// Tells the server of changes on the disk. A server reads the disk in its own time, so the
    /// changed files are opened too: what it is sent, it has taken in before the next question.
    pub fn catch_up<'a>(
        &mut self,
        mut changes: Vec<(Arc<Path>, FileChangeType)>,
        unsettled: impl Iterator<Item = &'a Arc<Path>>,
        live: &Workspace,
    ) {
        let mut doubtful = std::mem::take(&mut self.unverified);
        doubtful.extend(unsettled.cloned());
        for (path, change) in &mut changes {
            doubtful.remove(path);
            // It has only left the survey.
            if *change == FileChangeType::Deleted && live.is_file(path) {
                *change = FileChangeType::Changed;
            }
            self.has_new_names |= *change != FileChangeType::Changed;
        }
        let differs = |path: &Arc<Path>| {
            let sent = self.open.get(path).filter(|_| !self.former.contains(path));
            self.load(path, live).is_some_and(|now| sent.is_none_or(|sent| sent.hash != now.hash))
        };
        changes.extend(
            doubtful.into_iter().filter(differs).map(|path| (path, FileChangeType::Changed)),
        );
        let refreshes = self.connection.inbox().refreshes;
        if std::mem::replace(&mut self.refreshes, refreshes) != refreshes
            || !changes.is_empty()
            || self.remembered.len() > MOST_REMEMBERED
        {
            self.remembered.clear();
        }
        // Any file but a source may change what the server excludes.
        let is_source =
            |path: &Path| Language::by_name(path).is_some_and(|it| self.profile.serves(it));
        if !changes.iter().all(|(path, _)| is_source(path)) {
            self.heeded.clear();
        }
        // For an open file the disk does not count, so that news waits until the file is closed.
        let mut news = changes.clone();
        news.retain(|(path, change)| match self.open.get_mut(path) {
            Some(open) if *change == FileChangeType::Changed => {
                open.was_changed = true;
                false
            }
            _ => true,
        });
        self.announce(&news);
        for (path, _) in &changes {
            if self.open.contains_key(path) || self.open.len() < MOST_OPEN + MOST_OPENED {
                self.show_live(path, live);
            }
        }
    }

    /// Has the server see these files as they were, and all others as they are.
    pub fn suppose(&mut self, past: &[Former], live: &Workspace) {
        let mut ended = std::mem::take(&mut self.former);
        for Former { path, language, document } in past {
            if !self.profile.serves(language) {
                continue;
            }
            match document {
                Some(document) => self.send(path, language, document.text(), document.hash),
                // An empty file is not valid Go.
                None if language.name == "go" => {
                    self.send(path, language, b"//go:build ignore\n\npackage none\n", 0)
                }
                None => self.send(path, language, b"", 0),
            }
            if !ended.remove(path) {
                self.note_change(path);
            }
            self.open.entry(path.clone()).and_modify(|open| open.was_changed = true);
            self.unverified.remove(path);
            self.former.insert(path.clone());
        }
        for path in ended {
            self.note_change(&path);
            self.show_live(&path, live);
        }
    }

    /// Opens a file that a question is about.
    pub fn show(&mut self, file: &AskedFile) {
        let (AskedFile { path, document }, Some(language)) = (file, file.document.language) else {
            return;
        };
        let is_sent = self.open.get(path).is_some_and(|open| open.hash == document.hash);
        if !is_sent && !self.former.contains(path) {
            self.unverified.insert(path.clone());
        }
        self.send(path, language, document.text(), document.hash);
    }

    /// Gives an open file another text, until it is shown again.
    pub fn show_instead(&mut self, file: &AskedFile, text: &[u8]) {
        if let Some(language) = file.document.language {
            self.send(&file.path, language, text, lensfs_workspace::document::hash(text));
        }
    }

    /// Closes the files that have gone longest unused.
    pub fn close_surplus(&mut self) {
        let closable = self.open.iter().filter(|(path, _)| !self.former.contains(*path));
        let mut closable: Vec<_> =
            closable.map(|(path, open)| (-open.used, path.clone())).collect();
        closable.sort_unstable();
        closable
            .iter()
            .skip(MOST_OPEN)
            .for_each(|(_, path)| self.close(path, FileChangeType::Changed));
    }

    /// For a server that publishes only when a file is opened. `between` runs while they are closed.
    pub fn reopen<T>(&mut self, paths: &[&Arc<Path>], between: impl FnOnce() -> T) -> T {
        let closed: Vec<_> =
            paths.iter().filter_map(|path| Some((*path, self.take_out(path)?))).collect();
        let outcome = between();
        closed.into_iter().for_each(|(path, open)| self.put_in(path, open));
        outcome
    }

    fn load(&self, path: &Path, live: &Workspace) -> Option<Arc<Document>> {
        let is_served = |language: &Language| self.profile.serves(language);
        if !self.open.contains_key(path) && !Language::by_name(path).is_some_and(is_served) {
            return None;
        }
        live.source.stat(path).ok().filter(|info| info.size <= PARSE_BYTES as u64)?;
        let document = live.load_uncached(path, &Budget::of(Duration::MAX)).ok()?.document;
        document.language.is_some_and(is_served).then_some(document)
    }

    fn show_live(&mut self, path: &Arc<Path>, live: &Workspace) {
        self.former.remove(path);
        match self.load(path, live).and_then(|document| Some((document.language?, document))) {
            Some((language, document)) => self.send(path, language, document.text(), document.hash),
            None if live.is_file(path) => self.close(path, FileChangeType::Changed),
            None => self.close(path, FileChangeType::Deleted),
        }
    }

    fn send(&mut self, path: &Arc<Path>, language: &'static Language, bytes: &[u8], hash: u128) {
        self.clock += 1;
        let (uri, version) = (self.uri(path), self.clock);
        let Some(open) = self.open.get_mut(path) else {
            let (text, was_changed) = (ServerText::new(bytes, self.unit), false);
            return self.put_in(
                path,
                OpenDocument {
                    text,
                    version,
                    is_outdated: false,
                    hash,
                    language,
                    used: version,
                    was_changed,
                },
            );
        };
        open.used = version;
        if open.hash == hash {
            return;
        }
        let text = ServerText::new(bytes, self.unit);
        // clangd answers first from the headers that the file included before.
        open.is_outdated |= self.profile.diagnostics == Protocol::Clangd
            && !directives(&text).eq(directives(&open.text));
        let change = json!({
            "textDocument": { "uri": uri, "version": version },
            "contentChanges": [{ "text": text.string }],
        });
        self.connection.notify("textDocument/didChange", change);
        (open.text, open.version, open.hash, open.was_changed) = (text, version, hash, true);
        self.note_change(path);
    }

    fn put_in(&mut self, path: &Arc<Path>, open: OpenDocument) {
        self.clock += 1;
        let id = match (open.language.name, path.extension()) {
            ("tsx", _) => "typescriptreact",
            ("javascript", Some(extension)) if extension == "jsx" => "javascriptreact",
            ("shell", _) => "shellscript",
            (name, _) => name,
        };
        self.connection.inbox().published.insert(self.absolute(path), None);
        let item = json!({ "uri": self.uri(path), "languageId": id, "version": self.clock, "text": open.text.string });
        self.connection.notify("textDocument/didOpen", json!({ "textDocument": item }));
        self.open
            .insert(path.clone(), OpenDocument { version: self.clock, is_outdated: false, ..open });
    }

    fn take_out(&mut self, path: &Path) -> Option<OpenDocument> {
        let open = self.open.remove(path)?;
        self.connection.inbox().published.remove(&self.absolute(path));
        self.connection
            .notify("textDocument/didClose", json!({ "textDocument": { "uri": self.uri(path) } }));
        Some(open)
    }

    fn close(&mut self, path: &Arc<Path>, on_disk: FileChangeType) {
        let is_gone = on_disk == FileChangeType::Deleted;
        self.unverified.remove(path);
        if self.take_out(path).is_some_and(|open| open.was_changed || is_gone) {
            self.has_new_names |= is_gone;
            self.announce(&[(path.clone(), on_disk)]);
        }
    }

    fn announce(&mut self, changes: &[(Arc<Path>, FileChangeType)]) {
        if !changes.is_empty() {
            let event =
                |(path, kind): &(Arc<Path>, _)| FileEvent { uri: self.uri(path), kind: *kind };
            let events: Vec<_> = changes.iter().map(event).collect();
            self.connection.notify("workspace/didChangeWatchedFiles", json!({ "changes": events }));
            changes.iter().for_each(|(path, _)| self.note_change(path));
        }
    }

    fn note_change(&mut self, changed: &Path) {
        let others =
            self.open.iter_mut().filter(|(path, _)| path.as_os_str() != changed.as_os_str());
        others.for_each(|(_, open)| open.is_outdated = true);
    }
}

fn directives(text: &ServerText) -> impl Iterator<Item = &str> {
    text.string.lines().filter(|line| line.trim_start().starts_with('#'))
}
