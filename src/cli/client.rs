//! Reading and writing virtual paths for `cat`, `edit` and `mcp`: through a mount if the
//! directory is in one, and else with an engine of their own.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_engine::{
    Engine, Failure, MARKER, Opening, Progress, Request, Result, Settings, is_view_name,
    may_take_argument,
};
use lensfs_text::scan::show_path;
use lensfs_tree::Watcher;
use rustix::io::Errno;

use super::arguments::WorkspaceArguments;
use super::{edit_process, mounts, parser, project, serve, tell};
use crate::caller::caller_of;

/// How a front end follows a request. Only an engine of its own can be followed.
#[derive(Clone, Copy)]
pub struct Follower<'a> {
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
    pub progress: Option<&'a Progress>,
}

pub enum Client {
    /// With the path from the root to where relative paths start.
    Direct(Engine, PathBuf),
    Mounted {
        dir: PathBuf,
        root: PathBuf,
        secrets: bool,
    },
}

impl Client {
    pub fn for_one_command(place: &WorkspaceArguments) -> anyhow::Result<Client> {
        Client::new(place, false)
    }

    pub fn keeping_an_index(place: &WorkspaceArguments) -> anyhow::Result<Client> {
        Client::new(place, true)
    }

    fn new(place: &WorkspaceArguments, keeps_index: bool) -> anyhow::Result<Client> {
        let location = place.locate()?;
        let (dir, below) = (location.here.clone(), location.below().into());
        let open =
            |name| anyhow::Ok(project::forks_of(project::reach(&location.root)?).require(name)?);
        let fork = place.other_fork(&location.root).map(open).transpose()?;
        if let Some(mount) = mounts::holding(&dir)?.filter(|_| fork.is_none()) {
            mounts::require_secrets(&mount, place.secrets.on)?;
            mounts::warn_of_no_servers(&mount, place.lsp.on);
            return Ok(Client::Mounted { dir, root: mount.mountpoint, secrets: place.secrets.on });
        }
        if keeps_index {
            serve::refuse_system_root(&location.root)?;
        }
        let (tree, storage) = serve::open_source(&location.root, fork.as_ref())?;
        let settings = Settings {
            fork,
            secrets: place.secrets.on,
            lsp: place.lsp.supervisor(),
            watcher: keeps_index.then(Watcher::start).transpose()?,
            is_running: Some(serve::is_running),
            ..Settings::default()
        };
        let engine = Engine::open(Arc::new(tree), storage, parser::workers(), settings)?;
        engine.history().notices().iter().for_each(tell);
        Ok(Client::Direct(engine, below))
    }

    /// Waits for the edit in progress, lets no other begin, and ends the language servers.
    pub fn stop(&self) {
        if let Client::Direct(engine, _) = self {
            engine.stop_editing();
            engine.stop_servers();
        }
    }

    pub fn read(&self, path: &Path, follower: Follower<'_>) -> Result<Vec<u8>> {
        self.read_start(path, usize::MAX, follower)
    }

    /// Makes paths start at the root of the workspace.
    pub fn at_root(self) -> Client {
        match self {
            Client::Direct(engine, _) => Client::Direct(engine, PathBuf::new()),
            Client::Mounted { root, secrets, .. } => {
                Client::Mounted { dir: root.clone(), root, secrets }
            }
        }
    }

    /// At least the first `length` bytes, if there are so many.
    pub fn read_start(
        &self,
        path: &Path,
        length: usize,
        follower: Follower<'_>,
    ) -> Result<Vec<u8>> {
        match self {
            Client::Direct(engine, below) => {
                let (request, path) = (follower.request(), &below.join(path));
                let answer = engine.read(path, &request)?;
                match answer.withheld {
                    Some(failure) => Err(engine.note_failure(path, &request, failure)),
                    None => {
                        answer.spans_read.iter().for_each(|read| engine.note_read(read, &request));
                        Ok(answer.bytes)
                    }
                }
            }
            Client::Mounted { dir, root, .. } => {
                let (full, is_view) = in_mount(dir, root, path)?;
                read_through_mount(&full, length)
                    .map_err(|failure| explained(root, &full, path, failure, is_view))
            }
        }
    }

    /// As [`Client::write`], for a caller that lives on after it has cancelled.
    pub fn write_unless_cancelled(
        &self,
        path: &Path,
        data: &[u8],
        follower: Follower<'_>,
    ) -> Result<Vec<u8>> {
        match self {
            Client::Direct(..) => self.write(path, data, follower),
            Client::Mounted { dir, secrets, .. } => {
                edit_process::run(dir, *secrets, path, data, follower.is_cancelled)
            }
        }
    }

    /// Gives the receipt.
    pub fn write(&self, path: &Path, data: &[u8], follower: Follower<'_>) -> Result<Vec<u8>> {
        match self {
            Client::Direct(engine, below) => {
                let (request, path) = (follower.request(), &below.join(path));
                let mut draft = engine.write(path, Opening::Truncate, &request)?;
                draft.start_paths_at(below);
                Ok(draft.commit(data, &request)?.receipt.into())
            }
            Client::Mounted { dir, root, .. } => {
                let (full, true) = in_mount(dir, root, path)? else {
                    return Err(Failure::from(lensfs_engine::Cause::NotAView).in_file(path));
                };
                let exchange = || {
                    let (mut view, mut receipt) = (
                        File::options().read(true).write(true).truncate(true).open(&full)?,
                        Vec::new(),
                    );
                    view.write_all(data)?;
                    view.read_to_end(&mut receipt).map(|_| receipt)
                };
                exchange().map_err(|error| explained(root, &full, path, error.into(), true))
            }
        }
    }
}

impl<'a> Follower<'a> {
    pub const NONE: Follower<'static> = Follower { is_cancelled: &|| false, progress: None };

    fn request(self) -> Request<'a> {
        let Follower { is_cancelled, progress } = self;
        Request { is_cancelled, progress, ..Request::new(&|| caller_of(std::process::id())) }
    }
}

/// The path with each `/` of its query escaped, and whether it names a view.
fn in_mount(dir: &Path, root: &Path, path: &Path) -> Result<(PathBuf, bool)> {
    let (bytes, mut end) = (path.as_os_str().as_bytes(), 0);
    let is_view = bytes.split_str("/").any(|name| {
        end += name.len() + 1;
        is_view_name(OsStr::from_bytes(name))
    });
    let (head, query) = bytes.split_at(end.min(bytes.len()));
    let query = if query == b"." || query == b".." {
        query.replace(".", "%2E")
    } else {
        query.replace("/", "%2F")
    };
    let view = Path::new(OsStr::from_bytes(head.strip_suffix(b"/").unwrap_or(head)));
    // In this spelling, the daemon need not find out whether the path goes on.
    let full = if view.file_name().is_some_and(may_take_argument) {
        [view.as_os_str().as_bytes(), b",of=", &query.replace(",", "%2C")].concat()
    } else {
        [head, &query].concat()
    };
    let full = dir.join(OsStr::from_bytes(&full));
    // Resolving the view itself would render it.
    let real = if is_view {
        dir.join(OsStr::from_bytes(head)).parent().map(Path::canonicalize)
    } else {
        Some(full.canonicalize())
    };
    if real.is_some_and(|real| real.is_ok_and(|real| !real.starts_with(root))) {
        return Err(Failure::new(
            Errno::ACCESS,
            format!("{} leads outside the workspace", show_path(path)),
        ));
    }
    Ok((full, is_view))
}

fn read_through_mount(path: &Path, length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // Opening a pipe would otherwise wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    match file.take(length as u64).read_to_end(&mut bytes) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::ISDIR) => {
            for entry in std::fs::read_dir(path)? {
                bytes.extend(entry?.file_name().as_bytes().iter().chain(b"\n"));
            }
        }
        outcome => drop(outcome?),
    }
    Ok(bytes)
}

/// `.@error` has the words for an errno that a view gave, or a guard.
fn explained(root: &Path, full: &Path, path: &Path, failure: Failure, is_view: bool) -> Failure {
    let is_marked = is_view || path.as_os_str().as_bytes().contains_str(MARKER);
    let last = || {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(root.join(".@error,json")).ok()?)
            .ok()
    };
    // A plain refusal leaves an older error in place, which is about another file.
    let is_about_it = |message: &&str| {
        let real = full.canonicalize().unwrap_or(full.into());
        real.strip_prefix(root).is_ok_and(|file| message.starts_with(&(show_path(file) + ": ")))
    };
    let last = (is_marked || failure.errno() == Errno::ACCESS).then(last).flatten();
    let last = last.filter(|last| last["errno"] == failure.errno().raw_os_error());
    let message = last.as_ref().and_then(|last| last["error"].as_str());
    match message.filter(|message| is_marked || is_about_it(message)) {
        Some(message) => match message.split_once(": ") {
            // The caller did not write that spelling.
            Some((name, cause)) if name.contains(",of=") => {
                Failure::new(failure.errno(), cause).in_file(path)
            }
            _ => Failure::new(failure.errno(), message),
        },
        None => failure.in_file(path),
    }
}
