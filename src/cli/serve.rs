//! Starting and ending a mount, for `mount` and `run` alike.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lensfs_engine::{Engine, Settings, Supervisor};
use lensfs_forks::Fork;
use lensfs_history::{Limits, ProcessId, Storage, Unkept};
use lensfs_text::scan::{show_line, show_path};

use anyhow::{Context, Result, anyhow, bail};
use lensfs_mount::{MountOptions, Mounted, Process};
use lensfs_tree::{BadGlob, Policy, Tree, Watcher};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::arguments::Guards;
use super::{logging, parser, tell};
use crate::mounted::{MountedEngine, heap};

const SYSTEM_ROOTS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// How long a mount looks for hidden real files before it serves. `.@status` looks everywhere.
const SHADOW_SEARCH: Duration = Duration::from_millis(100);

pub struct MountPlan<'a> {
    pub source: &'a Path,
    /// It is served in the place of `source`.
    pub fork: Option<&'a Fork>,
    pub mountpoint: &'a Path,
    pub options: MountOptions,
    pub secrets: bool,
    pub lsp: Option<Supervisor>,
    pub record: Option<Limits>,
    /// For `lensfs run`: the caller that it is.
    pub run: Option<&'a str>,
    pub guards: &'a Guards,
    pub logs_to_file: bool,
}

pub struct Serving {
    mounted: Mounted,
    pub engine: Engine,
    pub log: Option<File>,
    /// The history's notices that the user has been told.
    pub told: Vec<String>,
}

pub fn refuse_system_root(source: &Path) -> Result<()> {
    let is_shared_memory = source.starts_with("/dev/shm");
    if source.parent().is_none()
        || (SYSTEM_ROOTS.iter().any(|root| source.starts_with(root)) && !is_shared_memory)
    {
        bail!(
            "{} is a system directory, which lensfs would watch and index whole; name a project's directory",
            show_path(source)
        );
    }
    Ok(())
}

/// A workspace's files, less lensfs's own directories if it holds them, and those directories.
pub fn with_store(tree: Tree) -> (Tree, Arc<Storage>) {
    let storage = Arc::new(Storage::of(&tree));
    let sharing = lensfs_forks::sharing_of(&tree, storage.clone());
    (tree.with_private(storage.dirs_below(tree.path())).with_sharing(sharing), storage)
}

/// The same for a fork, or else for the workspace at a path.
pub fn open_source(path: &Path, fork: Option<&Fork>) -> Result<(Tree, Arc<Storage>)> {
    Ok(match fork {
        Some(fork) => ((*fork.tree).clone(), fork.storage()),
        None => with_store(Tree::new(path).with_context(|| show_path(path))?),
    })
}

/// Tells the user of anything recovered or hidden. `on_end` is called if another ends the mount.
pub fn start(plan: &MountPlan<'_>, on_end: impl Fn() + Clone + Send + 'static) -> Result<Serving> {
    let (tree, storage) = open_source(plan.source, plan.fork)?;
    let policy = Policy::new(&tree, plan.mountpoint, &plan.guards.hide, &plan.guards.protect)
        .map_err(|BadGlob { guard, glob, reason }| {
            anyhow!(show_line(format!("{guard} '{glob}': {reason}").as_bytes()))
        })?;
    let tree = Arc::new(tree.with_policy(policy));
    let (log, shown) = plan.logs_to_file.then(|| storage.open_log()).flatten().unzip();
    logging::start(log.as_ref().map(File::try_clone).transpose()?);
    let watcher = Watcher::start()?;
    let settings = Settings {
        mountpoint: Some(plan.mountpoint.into()),
        secrets: plan.secrets,
        read_only: plan.options.read_only,
        watcher: Some(watcher.clone()),
        log: shown,
        lsp: plan.lsp,
        is_running: Some(is_running),
        fork: plan.fork.cloned(),
        run: plan.run.map(Into::into),
        record: plan.record.filter(|_| !plan.options.read_only),
    };
    let engine = Engine::open(tree.clone(), storage, parser::workers(), settings)?;
    let (history, told) = (engine.history(), engine.history().notices());
    if history.is_recording() {
        history.require_migrated()?;
    }
    told.iter().for_each(tell);
    if history.is_recording() && history.is_disk_low() {
        let floor = history.limits().free_percent;
        tell(format!(
            "under {floor}% of the timeline's disk is free, so large files that are removed or overwritten are not kept"
        ));
    }
    for path in engine.shadowed(SHADOW_SEARCH) {
        tell(format!("the real file {} is hidden by a view of the same name", show_path(&path)));
    }
    heap::start_trimming(engine.clone())?;
    let adapter = Arc::new(MountedEngine::new(engine.clone(), plan.mountpoint.into()));
    let mounted = Mounted::new(
        tree,
        watcher,
        (adapter.clone(), adapter),
        plan.mountpoint,
        plan.options,
        on_end,
    );
    Ok(Serving {
        mounted: mounted
            .with_context(|| format!("cannot mount at {}", show_path(plan.mountpoint)))?,
        engine,
        log,
        told,
    })
}

pub fn is_running(process: ProcessId) -> bool {
    Process::of_thread(process.0).is_some_and(|it| it.unique_id() == process)
}

/// The daemon holds a descriptor for each file that any program has open in the mount.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // If it cannot be raised, the old limit serves.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

impl Serving {
    pub fn end(self) -> Result<()> {
        self.engine.stop_editing();
        self.engine.stop_servers();
        let ended = self.mounted.end().context("cannot unmount");
        self.engine.history().finish();
        let spoiled = self.engine.fork().map(|fork| fork.tree.spoiled()).unwrap_or_default();
        if !spoiled.is_empty() {
            tell(format!(
                "the fork could not read {}: it shared that with the project, where a program outside lensfs has changed it. Remove it in the fork, and install or build again",
                Unkept::some(spoiled.iter().map(|path| show_path(path)))
            ));
        }
        ended
    }
}
