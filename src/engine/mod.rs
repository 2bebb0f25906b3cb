//! One workspace and all that answers for it. The mount, `cat`, `edit` and `mcp` share it.

mod names;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::{Tree, Watcher};
use rustix::io::Errno;
use serde_json::Value;

pub use writing::Write;

use crate::callers::{Callers, LastError};
use crate::edit::Editor;
use crate::failure::{Failure, Result};
use crate::scan::{self, show, show_path};
use crate::search::{Finder, Frecency};
use crate::workspace::{Storage, Workspace};

#[derive(Default)]
pub struct Settings {
    pub mountpoint: Option<PathBuf>,
    pub secrets: bool,
    pub read_only: bool,
    /// For a process that lives long enough to keep an index.
    pub watcher: Option<Arc<Watcher>>,
    pub log: Option<PathBuf>,
}

pub struct Engine {
    pub workspace: Workspace,
    pub finder: Finder,
    pub storage: Arc<Storage>,
    pub frecency: Frecency,
    pub callers: Callers,
    pub settings: Settings,
    /// What recovery did at the start.
    pub notices: Vec<String>,
}

impl Engine {
    /// Also rolls back an edit that a crash left.
    pub fn new(tree: Arc<Tree>, storage: Storage, settings: Settings) -> Result<Engine> {
        let storage = Arc::new(storage);
        let notices = crate::edit::recover(&tree, &storage).unwrap_or_else(|failure| {
            vec![format!(
                "an interrupted edit could not be rolled back, so edits are refused: {failure}"
            )]
        });
        Ok(Engine {
            workspace: Workspace::new(
                tree.clone(),
                settings.mountpoint.as_deref(),
                settings.secrets,
            ),
            finder: Finder::new(tree, storage.clone(), settings.watcher.clone())?,
            callers: Callers::new(settings.watcher.is_none().then(|| storage.clone())),
            frecency: Frecency::default(),
            storage,
            settings,
            notices,
        })
    }

    /// Keeps a failure for `.@error`, and gives it as it may be shown.
    pub fn note_failure(&self, caller: &str, path: &Path, failure: Failure) -> Failure {
        let failure = self.presentable(failure);
        // A message that starts with a file's name needs no second mention of it.
        let asked = self.masked(show_path(path));
        let subject = failure
            .message
            .split(": ")
            .next()
            .filter(|subject| asked.starts_with(&format!("{subject}.@")));
        let failure = Failure {
            message: format!(
                "{asked}: {}",
                &failure.message
                    [subject.map_or(0, |subject| subject.len() + 2).min(failure.message.len())..]
            ),
            ..failure
        };
        self.callers.update(caller, |caller| caller.error = Some(LastError::from(&failure)));
        failure
    }

    /// As [`Engine::note_failure`], for the lookup that comes before a temporary file is made.
    pub fn note_retractable(&self, caller: &str, path: &Path, failure: Failure) -> Errno {
        self.callers.update(caller, |caller| {
            caller.before_lookup = Some((path.into(), caller.error.clone()))
        });
        self.note_failure(caller, path, failure).errno
    }

    pub fn retract(&self, caller: &str, path: &Path) {
        self.callers.update(caller, |caller| {
            if let Some((_, error)) =
                caller.before_lookup.take_if(|(looked_up, _)| looked_up == path)
            {
                caller.error = error;
            }
        });
    }

    /// Files are masked before they are quoted. This catches a secret in a name or a request.
    pub fn masked(&self, text: String) -> String {
        let secrets =
            if self.workspace.secrets { scan::secrets(text.as_bytes()) } else { Vec::new() };
        if secrets.is_empty() {
            text
        } else {
            String::from_utf8_lossy(&scan::mask(text.as_bytes(), &secrets)).into()
        }
    }

    pub fn json_text(&self, mut value: Value) -> String {
        if self.workspace.secrets {
            self.mask_strings(&mut value);
        }
        format!("{value}\n")
    }

    fn mask_strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.masked(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_strings(item)),
            Value::Object(keys) => keys.values_mut().for_each(|item| self.mask_strings(item)),
            _ => {}
        }
    }

    /// Messages quote requests, which may hold anything, at any length.
    fn presentable(&self, failure: Failure) -> Failure {
        const LONGEST: usize = 8192;
        let head = &failure.message[..failure.message.floor_char_boundary(16 * LONGEST)];
        let mut message = show(self.masked(head.into()).as_bytes());
        if message.len() > LONGEST {
            message.replace_range(message.floor_char_boundary(LONGEST).., "… (cut)");
        }
        Failure { message, ..failure }
    }

    fn editor(&self) -> Editor<'_> {
        Editor { workspace: &self.workspace, finder: &self.finder, storage: &self.storage }
    }
}

impl From<&Failure> for LastError {
    fn from(failure: &Failure) -> LastError {
        LastError { errno: failure.errno.raw_os_error(), message: failure.message.clone() }
    }
}
