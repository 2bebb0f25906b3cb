//! The ways into a workspace: reading a name, and writing one.

mod failures;
mod reading;
#[cfg(test)]
mod tests;
mod undoing;
mod upkeep;
mod writing;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lensfs_syntax::Parser;
use lensfs_tree::Tree;

pub use reading::{Answer, Node};
pub use upkeep::{forget, recover};
pub use writing::{Applied, Draft, Opening};

use crate::point::LastPoint;
use crate::state::{Settings, State};
use crate::views::SPECS;
use lensfs_history::{History, Storage};
use lensfs_lsp::Servers;
use lensfs_search::Query;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Claim, Namespace, Parts};
use lensfs_workspace::source::Scope;

/// One workspace. Paths start at its root. A method that fails has kept why for `.@error`.
#[derive(Clone)]
pub struct Engine {
    state: Arc<State>,
    last_point: Arc<LastPoint>,
}

/// Whether a file name has the form of a view's, whatever files exist. `.@at` holds paths, and is none.
pub fn is_view_name(name: &OsStr) -> bool {
    Parts::of(name, SPECS).is_some_and(|parts| parts.is_view() && parts.view != b"at")
}

/// Whether a file name is that of a view which may be followed by an argument, as `.@changes` may.
pub fn may_take_argument(name: &OsStr) -> bool {
    let spec = Parts::of(name, SPECS).and_then(|parts| parts.spec());
    spec.is_some_and(|spec| spec.may_take_argument())
        && !bstr::ByteSlice::contains_str(name.as_encoded_bytes(), ",of=")
}

impl Engine {
    /// Also rolls back an edit that a crash left.
    pub fn open(
        tree: Arc<Tree>,
        storage: impl Into<Arc<Storage>>,
        parser: Arc<dyn Parser>,
        settings: Settings,
    ) -> Result<Engine> {
        Ok(Engine {
            last_point: Arc::default(),
            state: Arc::new(State::new(tree, storage.into(), parser, SPECS, settings)?),
        })
    }

    pub fn fork(&self) -> Option<&lensfs_forks::Fork> {
        self.state.settings.fork.as_ref()
    }

    /// What the last name of a path is, in a real directory.
    pub fn claim(&self, path: &Path) -> Claim {
        self.namespace().claim(path)
    }

    /// The real files that a view hides, as far as they can be found in that time.
    pub fn shadowed(&self, within: Duration) -> Vec<Arc<Path>> {
        let (State { workspace, finder, .. }, budget) = (&*self.state, &Budget::of(within));
        let mut files = Query { workspace, finder: Some(finder), scope: &Scope::default(), budget }
            .files()
            .files;
        files.retain(|path| self.namespace().is_shadowed(path));
        files
    }

    /// A thread has opened a real file, which `.@find` then ranks higher.
    pub fn note_open(&self, path: &Path, thread: u32) {
        self.state.frecency.note_open(path, thread);
    }

    /// For a daemon at rest. What is dropped is worked out again when it is next needed.
    pub fn drop_large_caches(&self) {
        self.state.workspace.documents.drop_if_large();
        self.state.git.drop_objects_if_large();
    }

    /// A mount passes each plain change through this.
    pub fn history(&self) -> &Arc<History> {
        &self.state.history
    }

    /// Waits for the edit in progress, and lets no other begin.
    pub fn stop_editing(&self) {
        self.state.history.close();
    }

    /// Whether a process, by its session's id, is a language server or one of its children.
    pub fn runs_server(&self, session: impl FnOnce() -> Option<u32>) -> bool {
        self.state.servers.as_ref().is_some_and(|servers| servers.runs(session))
    }

    /// Ends the language servers, which would keep a mount busy.
    pub fn stop_servers(&self) {
        self.state.servers.iter().for_each(Servers::stop);
    }

    pub(crate) fn namespace(&self) -> Namespace<'_> {
        Namespace { workspace: &self.state.workspace, specs: SPECS }
    }
}
