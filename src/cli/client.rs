//! Reading and writing virtual paths for `cat`, `edit` and `mcp`: through a mount if the
//! directory is in one, and else with an engine of their own.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use lensfs_tree::{Tree, Watcher};
use rustix::io::Errno;

use super::arguments::Place;
use super::{directory, mounts, serve, tell};
use crate::callers::caller_of;
use crate::engine::{Engine, Settings};
use crate::failure::{Failure, InFile, Result, fail};
use crate::name::{Parts, Target};
use crate::parallel::Budget;
use crate::scan::show_path;
use crate::views::Reading;
use crate::workspace::Storage;

pub enum Client {
    Direct { engine: Box<Engine>, caller: String },
    Mounted { dir: PathBuf, root: PathBuf },
}

impl Client {
    pub fn for_one_command(place: &Place) -> anyhow::Result<Client> {
        Client::new(place, false)
    }

    pub fn keeping_an_index(place: &Place) -> anyhow::Result<Client> {
        Client::new(place, true)
    }

    fn new(place: &Place, keeps_index: bool) -> anyhow::Result<Client> {
        let dir = directory(&place.dir)?;
        if let Some(mount) = mounts::holding(&dir)? {
            mounts::require_secrets(&mount, place.secrets.on)?;
            return Ok(Client::Mounted { dir, root: mount.mountpoint });
        }
        if keeps_index {
            serve::refuse_system_root(&dir)?;
        }
        let settings = Settings {
            secrets: place.secrets.on,
            watcher: keeps_index.then(Watcher::start).transpose()?,
            ..Settings::default()
        };
        let engine =
            Engine::new(Arc::new(Tree::new(&dir).in_file(&dir)?), Storage::of(&dir), settings)?;
        engine.notices.iter().for_each(tell);
        Ok(Client::Direct { engine: Box::new(engine), caller: caller_of(std::process::id()) })
    }

    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        self.read_until(path, &AtomicBool::new(false))
    }

    pub fn read_until(&self, path: &Path, cancelled: &AtomicBool) -> Result<Vec<u8>> {
        match self {
            Client::Direct { engine, caller } => read_directly(engine, caller, path, cancelled)
                .map_err(|failure| engine.note_failure(caller, path, failure)),
            Client::Mounted { dir, root } => {
                let (full, is_view) = in_mount(dir, root, path)?;
                read_through_mount(&full).map_err(|failure| explained(root, path, failure, is_view))
            }
        }
    }

    /// Gives the receipt.
    pub fn write(&self, path: &Path, request: &[u8]) -> Result<Vec<u8>> {
        match self {
            Client::Direct { engine, caller } => {
                let begin = || {
                    engine.begin_write(&engine.name(path)?.ok_or_else(not_a_view)?, caller.clone())
                };
                let write =
                    begin().map_err(|failure| engine.note_failure(caller, path, failure))?;
                Ok(engine.commit(&write, request)?.0.into())
            }
            Client::Mounted { dir, root } => {
                let (full, true) = in_mount(dir, root, path)? else {
                    return Err(not_a_view()).in_file(path);
                };
                let exchange = || {
                    let (mut view, mut receipt) = (
                        File::options().read(true).write(true).truncate(true).open(full)?,
                        Vec::new(),
                    );
                    view.write_all(request)?;
                    view.read_to_end(&mut receipt).map(|_| receipt)
                };
                exchange().map_err(|error| explained(root, path, error.into(), true))
            }
        }
    }
}

fn not_a_view() -> Failure {
    Failure::invalid(
        "not a view; write to .@edit, FILE.@edit, FILE.@symbol/NAME, FILE.@lines/A-B or .@undo",
    )
}

fn read_directly(
    engine: &Engine,
    caller: &str,
    path: &Path,
    cancelled: &AtomicBool,
) -> Result<Vec<u8>> {
    let Some(name) = engine.name(path)? else {
        return Ok(engine
            .workspace
            .passing_document(&engine.workspace.resolve(path, true)?)?
            .bytes);
    };
    match &name.target {
        Target::View(request) => {
            let reading = Reading {
                engine,
                subject: &name.subject,
                request,
                caller: &|| caller.into(),
                budget: &Budget::new(cancelled),
            };
            let answer = reading.answer()?;
            answer.refusal.map_or(Ok(answer.bytes), Err)
        }
        Target::MenuItem(spec) => {
            let dir = if name.of_file {
                name.subject.parent().unwrap_or(Path::new(""))
            } else {
                &name.subject
            };
            read_directly(engine, caller, &dir.join(name.sibling(spec)), cancelled)
        }
        Target::Menu | Target::Arguments(_) => Ok(engine
            .entries(&name)?
            .into_iter()
            .flat_map(|entry| (entry + "\n").into_bytes())
            .collect()),
    }
}

/// The path with each `/` of its query escaped, and whether it names a view.
fn in_mount(dir: &Path, root: &Path, path: &Path) -> Result<(PathBuf, bool)> {
    let (bytes, mut end) = (path.as_os_str().as_bytes(), 0);
    let is_view = bytes.split_str("/").any(|name| {
        end += name.len() + 1;
        Parts::of(OsStr::from_bytes(name))
            .is_some_and(|parts| parts.spec().is_some() || parts.is_menu())
    });
    let (head, query) = bytes.split_at(end.min(bytes.len()));
    let query = if query == b"." || query == b".." {
        query.replace(".", "%2E")
    } else {
        query.replace("/", "%2F")
    };
    let full = dir.join(OsStr::from_bytes(&[head, &query].concat()));
    // Resolving the view itself would render it.
    let real = if is_view {
        dir.join(OsStr::from_bytes(head)).parent().map(Path::canonicalize)
    } else {
        Some(full.canonicalize())
    };
    if real.is_some_and(|real| real.is_ok_and(|real| !real.starts_with(root))) {
        fail!(ACCESS, "{} leads outside the workspace", show_path(path));
    }
    Ok((full, is_view))
}

fn read_through_mount(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path)?.read_to_end(&mut bytes) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::ISDIR) => {
            for entry in std::fs::read_dir(path)? {
                bytes.extend(entry?.file_name().as_bytes().iter().chain(b"\n"));
            }
        }
        outcome => drop(outcome?),
    }
    Ok(bytes)
}

/// `.@error` has the words for an errno that a view gave.
fn explained(root: &Path, path: &Path, failure: Failure, is_view: bool) -> Failure {
    let is_marked = is_view || path.as_os_str().as_bytes().contains_str(crate::name::MARKER);
    let last = || {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(root.join(".@error,json")).ok()?)
            .ok()
    };
    let last =
        is_marked.then(last).flatten().filter(|last| last["errno"] == failure.errno.raw_os_error());
    match last.as_ref().and_then(|last| last["error"].as_str()) {
        Some(message) => Failure::new(failure.errno, message),
        None => failure.in_file(path),
    }
}
