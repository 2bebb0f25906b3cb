//! The client of language servers, for diagnostics, types and exact references.
//!
//! [`Servers`] starts one for each language when it is first asked, and shows it the files just
//! before each question. No write waits for a server, and no server may change the project. What is
//! made of the answers is left to `references` and the views.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod asking;
mod config;
mod connection;
mod diagnostics;
mod documents;
mod inbox;
mod names;
mod pool;
mod session;
mod survey;
mod text;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lensfs_syntax::Language;
use lensfs_tree::{Programs, Tree};

pub use asking::Asking;
pub use diagnostics::{Diagnosed, Diagnostic, Severity};
pub use names::Declared;

use config::{Profile, ServerConfig};
use connection::{ServerPatience, ServerSessions};
use lensfs_history::Storage;
use lensfs_search::Query;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use pool::{ServerPool, ServerStatus};

/// The longest that `refs` or a rename waits for servers. Other edits wait behind a rename.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(5);

/// Gives the command that runs a server, whose own command line is added to it. It starts a session,
/// and when its standard input closes it ends the server and all its children. At the path of
/// the `source`, the server finds what is `shown`, and cannot change it.
pub type Supervisor = fn(source: &Path, shown: &Path) -> Command;

/// A version of a file that a question is about.
#[derive(Clone)]
pub struct AskedFile {
    pub path: Arc<Path>,
    pub document: Arc<Document>,
}

/// A file that has changed, as it was before.
pub struct Former {
    pub path: Arc<Path>,
    pub language: &'static Language,
    /// `None` if it did not exist.
    pub document: Option<Arc<Document>>,
}

/// The servers of one workspace.
pub struct Servers {
    tree: Arc<Tree>,
    mountpoint: Option<PathBuf>,
    supervisor: Supervisor,
    programs: Programs,
    cache: Option<PathBuf>,
    /// A slip in the config leaves files unchecked, and stops nothing else.
    running: Result<(ServerConfig, Arc<ServerPool>)>,
    sessions: ServerSessions,
}

impl Servers {
    /// Starts nothing.
    pub fn new(
        tree: Arc<Tree>,
        mountpoint: Option<PathBuf>,
        storage: &Storage,
        supervisor: Supervisor,
    ) -> Servers {
        let project: Vec<PathBuf> =
            mountpoint.iter().cloned().chain([tree.path().into()]).collect();
        let programs = Programs::outside(&project);
        let running = ServerConfig::load(&programs).map(|config| {
            let pool = ServerPool::new(config.max_servers, config.idle);
            (config, pool)
        });
        let cache = storage.cache.as_ref().ok().map(|cache| cache.shown.join("servers"));
        Servers {
            tree,
            mountpoint,
            supervisor,
            programs,
            cache,
            running,
            sessions: ServerSessions::default(),
        }
    }

    /// For one view of the live files. Its timeout counts from now.
    pub fn asking<'a>(&'a self, query: Query<'a>) -> Asking<'a> {
        let timeout = self.timeout();
        // A mount answers for a view that is late.
        let (timeout, time) = match self.mountpoint {
            Some(_) => (timeout.min(query.budget.time()), timeout.min(query.budget.time_left())),
            None => (timeout, timeout),
        };
        Asking::new(
            self,
            query,
            ServerPatience { until: Instant::now() + time, timeout, budget: query.budget },
        )
    }

    /// For a request that can do without servers, and has `waited` for them already.
    pub fn asking_briefly<'a>(&'a self, query: Query<'a>, waited: Duration) -> Asking<'a> {
        let timeout = self.timeout().min(BRIEF_TIMEOUT);
        let until = Instant::now() + timeout.saturating_sub(waited);
        Asking::new(self, query, ServerPatience { until, timeout, budget: query.budget })
    }

    fn timeout(&self) -> Duration {
        self.running.as_ref().map(|(config, _)| config.timeout).unwrap_or_default()
    }

    /// Whether one server, installed or not, is for both languages.
    pub fn serves_both(&self, one: &Language, other: &Language) -> bool {
        self.profiles().any(|profile| profile.serves(one) && profile.serves(other))
    }

    /// Whether a file says how code in a language is built.
    pub fn sets_up(&self, path: &Path, language: Option<&Language>) -> bool {
        self.profiles().any(|profile| {
            profile.is_set_up_by(path) && language.is_none_or(|it| profile.serves(it))
        })
    }

    /// Whether a process, by its session's id, is a server or one of its children.
    pub fn runs(&self, session: impl FnOnce() -> Option<u32>) -> bool {
        let sessions = self.sessions.read();
        !sessions.is_empty() && session().is_some_and(|session| sessions.contains(&session))
    }

    /// Each server that has been started, and then the others. It fails if the config is wrong.
    pub fn status(&self) -> Result<Vec<ServerStatus>> {
        let mut all = self.running.as_ref().map_err(Clone::clone)?.1.status();
        for profile in self.profiles() {
            if all.iter().all(|started| started.name != profile.name) {
                let state = if self.programs.find(&profile.command[0]).is_some() {
                    "unused"
                } else {
                    "missing"
                };
                all.push(ServerStatus {
                    name: profile.name.clone(),
                    root: None,
                    state,
                    pid: None,
                    note: None,
                });
            }
        }
        Ok(all)
    }

    pub fn stop(&self) {
        self.running.iter().for_each(|(_, pool)| pool.stop_all());
    }

    fn profiles(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.running.iter().flat_map(|(config, _)| &config.profiles)
    }

    /// Where servers see the workspace: in the mount if there is one, like any other program.
    fn base(&self) -> &Path {
        self.mountpoint.as_deref().unwrap_or(self.tree.path())
    }

    /// `None` if it is not installed outside the project.
    fn command(&self, profile: &Profile) -> Option<Command> {
        let program = self.programs.find(&profile.command[0])?;
        // An editable install or a compile database may name the source, past the mount's guards.
        let mut command = (self.supervisor)(self.tree.path(), self.base());
        command.arg(program).args(&profile.command[1..]);
        command.env("PATH", self.programs.search_path()).env("PWD", "/");
        let cache = self.cache.clone().unwrap_or_else(std::env::temp_dir);
        for (name, value) in &profile.env {
            match value.strip_prefix("{cache}/") {
                Some(below) => command.env(name, cache.join(below)),
                None => command.env(name, value),
            };
        }
        Some(command)
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.stop();
    }
}
