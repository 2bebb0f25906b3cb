//! All that is kept for one workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lensfs_syntax::Parser;
use lensfs_tree::{Tree, Watcher};

use crate::callers::Callers;
use crate::document::Documents;
use crate::edit::Editor;
use crate::failure::Result;
use crate::limits::VIEW_MEMORY;
use crate::memory::Memory;
use crate::name::Specs;
use crate::redact::Redactor;
use crate::search::{Finder, Frecency};
use crate::source::Workspace;
use crate::storage::Storage;

#[derive(Default)]
pub struct Settings {
    pub mountpoint: Option<PathBuf>,
    pub secrets: bool,
    pub read_only: bool,
    /// For a process that lives long enough to keep an index.
    pub watcher: Option<Arc<Watcher>>,
    pub log: Option<PathBuf>,
}

pub struct State {
    pub tree: Arc<Tree>,
    /// The live files.
    pub workspace: Workspace,
    pub finder: Finder,
    pub editor: Editor,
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
        let notices = editor.recover().unwrap_or_else(|failure| {
            vec![format!(
                "an interrupted edit could not be rolled back, so edits are refused: {failure}"
            )]
        });
        let aliases = settings.mountpoint.as_deref().into_iter().chain([tree.path()]);
        let aliases: Vec<_> = aliases.map(Path::to_owned).collect();
        let workspace = Workspace {
            source: tree.clone(),
            documents: Arc::new(Documents::new(parser.clone()).with_roots(&aliases)),
            secrets: settings.secrets,
            aliases,
        };
        Ok(State {
            finder: Finder::new(tree.clone(), storage.clone(), settings.watcher.clone(), parser)?,
            callers: Callers::new(
                settings.watcher.is_none().then(|| storage.clone()),
                settings.secrets,
            ),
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
}
