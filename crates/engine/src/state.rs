//! All that is kept for one workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lensfs_syntax::Parser;
use lensfs_tree::{Tree, Watcher};

use crate::callers::Callers;
use crate::stale::Reads;
use lensfs_edit::{CheckedPlan, EditRequest, Editor, Origin, Outcome};
use lensfs_forks::Fork;
use lensfs_history::{History, Limits, ProcessId, Storage};
use lensfs_lsp::{Servers, Supervisor};
use lensfs_references::ask_servers;
use lensfs_revisions::Git;
use lensfs_search::{Finder, Frecency, Query};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Documents;
use lensfs_workspace::failure::Result;
use lensfs_workspace::limits::{LOCK_TIME, QUERY_TIME, VIEW_MEMORY};
use lensfs_workspace::memory::Memory;
use lensfs_workspace::name::Specs;
use lensfs_workspace::redact::Redactor;
use lensfs_workspace::source::open_history;
use lensfs_workspace::source::{Guarded, Scope, Workspace};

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
    /// For `lensfs run`: the caller that it is.
    pub run: Option<String>,
    /// With `--lsp`: how to run a language server.
    pub lsp: Option<Supervisor>,
    /// The fork that the files are.
    pub fork: Option<Fork>,
    /// Whether a process has not ended.
    pub is_running: Option<fn(ProcessId) -> bool>,
}

pub struct State {
    pub tree: Arc<Tree>,
    /// The live files.
    pub workspace: Workspace,
    pub finder: Finder,
    pub editor: Editor,
    pub history: Arc<History>,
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
}

impl State {
    /// Also rolls back an edit that a crash left.
    pub fn new(
        tree: Arc<Tree>,
        storage: Arc<Storage>,
        parser: Arc<dyn Parser>,
        specs: Specs,
        settings: Settings,
    ) -> Result<State> {
        let history = open_history(&tree, storage.clone(), settings.record);
        settings.fork.iter().for_each(|fork| fork.adopt_history(history.clone()));
        let editor = Editor { tree: tree.clone(), history: history.clone(), specs };
        let aliases = settings.mountpoint.as_deref().into_iter().chain([tree.path()]);
        let aliases: Vec<_> = aliases.map(Path::to_owned).collect();
        let workspace = Workspace {
            source: Guarded::live(tree.clone()),
            documents: Arc::new(Documents::new(parser.clone()).with_roots(&aliases)),
            secrets: settings.secrets,
            aliases,
        };
        let is_long_lived = settings.watcher.is_some();
        if settings.mountpoint.is_some() && !settings.read_only {
            history.begin_mount(settings.run.as_deref());
        }
        if is_long_lived {
            history.start_maintaining()?;
        }
        let servers = |supervisor| {
            Servers::new(tree.clone(), settings.mountpoint.clone(), &storage, supervisor)
        };
        Ok(State {
            servers: settings.lsp.map(servers),
            reads: Reads::new(
                history.clone(),
                workspace.documents.clone(),
                (!is_long_lived).then(|| storage.clone()),
            ),
            history,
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
        })
    }

    /// Makes an edit, as the next step of the timeline.
    pub fn apply(
        &self,
        origin: &Origin,
        patience: &Budget<'_>,
        transaction: impl Fn() -> Result<EditRequest>,
        checked: &mut CheckedPlan,
    ) -> Result<Outcome> {
        let (workspace, finder, scope) = (&self.workspace, &self.finder, &Scope::default());
        // The oracle keeps its own time, which `patience` for the lock must not cut short.
        let budget = &Budget::of(LOCK_TIME + QUERY_TIME);
        let query = Query { workspace, finder: Some(finder), scope, budget };
        self.editor.apply(
            (workspace, finder, &ask_servers(self.servers.as_ref(), query)),
            origin,
            patience,
            &transaction,
            checked,
        )
    }
}
