//! All that is kept for one workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lensfs_syntax::Parser;
use lensfs_tree::{Tree, Watcher};

use crate::budget::Budget;
use crate::callers::Callers;
use crate::document::Documents;
use crate::edit::{CheckedPlan, Editor, Origin, Outcome, Transaction};
use crate::failure::Result;
use crate::git::Git;
use crate::limits::{LOCK_TIME, QUERY_TIME, VIEW_MEMORY};
use crate::lsp::{Servers, Supervisor};
use crate::memory::Memory;
use crate::name::Specs;
use crate::redact::Redactor;
use crate::references::ask_servers;
use crate::search::{Finder, Frecency, Query};
use crate::source::{Guarded, Scope, Workspace};
use crate::stale::Reads;
use crate::storage::Storage;
use crate::timeline::{Limits, Timeline};

#[derive(Default)]
pub struct Settings {
    pub mountpoint: Option<PathBuf>,
    pub secrets: bool,
    pub read_only: bool,
    /// For a process that lives long enough to keep an index.
    pub watcher: Option<Arc<Watcher>>,
    pub log: Option<PathBuf>,
    /// For a mount that keeps what commands change.
    pub record: Option<Limits>,
    /// With `--lsp`: how to run a language server.
    pub lsp: Option<Supervisor>,
}

pub struct State {
    pub tree: Arc<Tree>,
    /// The live files.
    pub workspace: Workspace,
    pub finder: Finder,
    pub editor: Editor,
    pub timeline: Arc<Timeline>,
    pub git: Git,
    pub reads: Reads,
    pub servers: Option<Servers>,
    pub storage: Arc<Storage>,
    pub memory: Arc<Memory>,
    pub frecency: Frecency,
    pub callers: Callers,
    pub redactor: Redactor,
    pub settings: Settings,
    pub started: SystemTime,
    /// What recovery did at the start.
    pub notices: Vec<String>,
}

impl State {
    /// Also rolls back an edit that a crash left.
    pub fn new(
        tree: Arc<Tree>,
        storage: Storage,
        parser: Arc<dyn Parser>,
        specs: Specs,
        settings: Settings,
    ) -> Result<State> {
        let storage = Arc::new(storage);
        let editor = Editor::new(tree.clone(), storage.clone(), specs);
        let timeline = Timeline::new(tree.clone(), storage.clone(), settings.record);
        let notices = recover(&editor, &timeline).unwrap_or_else(|failure| {
            vec![format!(
                "an interrupted edit could not be rolled back, so edits are refused: {failure}"
            )]
        });
        let aliases = settings.mountpoint.as_deref().into_iter().chain([tree.path()]);
        let aliases: Vec<_> = aliases.map(Path::to_owned).collect();
        let workspace = Workspace {
            source: Guarded::live(tree.clone()),
            documents: Arc::new(Documents::new(parser.clone()).with_roots(&aliases)),
            secrets: settings.secrets,
            aliases,
        };
        let is_long_lived = settings.watcher.is_some();
        if is_long_lived {
            timeline.start_maintaining(settings.mountpoint.is_some() && !settings.read_only)?;
        }
        let servers = |supervisor| {
            Servers::new(tree.clone(), settings.mountpoint.clone(), &storage, supervisor)
        };
        Ok(State {
            servers: settings.lsp.map(servers),
            reads: Reads::new(timeline.clone(), workspace.documents.clone(), is_long_lived),
            timeline,
            git: Git::new(tree.clone()),
            finder: Finder::new(tree.clone(), storage.clone(), settings.watcher.clone(), parser)?,
            callers: Callers::new((!is_long_lived).then(|| storage.clone()), settings.secrets),
            memory: Memory::new(VIEW_MEMORY),
            frecency: Frecency::default(),
            redactor: Redactor { masks_secrets: settings.secrets },
            started: SystemTime::now(),
            tree,
            workspace,
            editor,
            storage,
            settings,
            notices,
        })
    }

    /// Makes an edit, as the next step of the timeline.
    pub fn apply(
        &self,
        origin: &Origin,
        patience: &Budget<'_>,
        transaction: impl Fn() -> Result<Transaction>,
        checked: &mut CheckedPlan,
    ) -> Result<Outcome> {
        let transaction = || {
            let recovered =
                if self.timeline.needs_recovery() { self.timeline.recover()? } else { Vec::new() };
            transaction()
                .map(|own| Transaction { warnings: [recovered, own.warnings].concat(), ..own })
        };
        let next_id = |paths: &[&Path]| self.timeline.begin_edit(paths, self.editor.history()?);
        let (workspace, finder, scope) = (&self.workspace, &self.finder, &Scope::default());
        // The oracle keeps its own time, which `patience` for the lock must not cut short.
        let budget = &Budget::of(LOCK_TIME + QUERY_TIME);
        let query = Query { workspace, finder: Some(finder), scope, budget };
        self.editor.apply(
            (workspace, finder, &ask_servers(self.servers.as_ref(), query)),
            origin,
            patience,
            (&transaction, &next_id),
            checked,
        )
    }

    /// The caller's latest edit, on `file` if one is given, and true. For a caller with no edits,
    /// anyone's, and false.
    pub fn latest_edit(&self, caller: &str, file: Option<&Path>) -> Result<Option<(u64, bool)>> {
        let history = self.editor.history()?;
        // Mostly it is the very last step, and nothing need be listed.
        if let Ok(Some(id)) = self.timeline.last_id(history)
            && let Ok(header) = history.header(id)
            && header.caller == caller
            && file.is_none_or(|file| header.is_on(file))
        {
            return Ok(Some((id, true)));
        }
        let recorded =
            history.latest(caller, file)?.map(|header| (header.caller == caller, header.id));
        let restored = self.timeline.latest_restore(caller, file)?;
        Ok(recorded.max(restored).map(|(is_own, id)| (id, is_own)))
    }
}

/// Rolls back an edit or an undo that a crash left, and gives what the user should be told.
pub fn recover(editor: &Editor, timeline: &Timeline) -> Result<Vec<String>> {
    match timeline.needs_recovery() {
        true => {
            editor.locked(&Budget::of(LOCK_TIME), |notes| Ok([notes, timeline.recover()?].concat()))
        }
        false => editor.recover(),
    }
}
