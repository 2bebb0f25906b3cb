//! The whole tree at one time: the model where the log has touched it, and the live tree elsewhere.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::{DentryId, NodeId, Provenance, Replay, Selection, Time};
use crate::body::{Body, BodySource};
use crate::error::Result;
use crate::file::FileStat;
use crate::record::Loss;

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub replay: &'a Replay,
    /// It is just before this time.
    pub time: Time,
    /// And what these steps did from then up to this time is done too.
    pub with: Option<(&'a Selection, Time)>,
}

/// A file at a moment.
pub struct FileAtMoment {
    pub stat: FileStat,
    /// `None` if the log has never touched it.
    pub node: Option<NodeId>,
    /// Where it is now, if it still is.
    pub live_path: Option<PathBuf>,
    pub body: std::result::Result<Body, Loss>,
}

impl Moment<'_> {
    /// `path` starts at the directory `dir`.
    pub fn find(&self, mut dir: NodeId, path: &Path) -> Result<Option<FileAtMoment>> {
        let (replay, mut names) = (self.replay, path.iter());
        while let (rest, Some(name)) = (names.as_path(), names.next()) {
            match replay.child(dir, name).map(|dentry| self.node(dentry)) {
                Some(Some(node)) => dir = node,
                Some(None) => return Ok(None),
                None if !replay[dir].is_dir() => return Ok(None),
                None => {
                    return replay
                        .untouched_path(dir, rest)
                        .map_or(Ok(None), |it| self.untouched(it));
                }
            }
        }
        Ok(Some(self.version_of(dir, replay.live_path(dir))))
    }

    pub fn list(&self, dir: NodeId, path: &Path) -> Result<Vec<(OsString, FileType)>> {
        let FileAtMoment { stat, node, live_path, .. } =
            self.find(dir, path)?.ok_or(Errno::NOENT)?;
        if !stat.kind().is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        let replay = self.replay;
        let live = live_path.filter(|_| node.is_none_or(|node| !replay[node].is_complete));
        let listed = live.map_or(Ok(Vec::new()), |path| crate::list(&replay.tree, &path))?;
        let mut entries = BTreeMap::from_iter(listed);
        for (name, dentry) in node.iter().flat_map(|node| &replay[*node].children) {
            match self.node(*dentry) {
                Some(child) => entries.insert(name.clone(), replay[child].kind),
                None => entries.remove(name),
            };
        }
        Ok(entries.into_iter().collect())
    }

    fn node(&self, dentry: DentryId) -> Option<NodeId> {
        let dentry = &self.replay[dentry];
        let added = dentry.rebinds.iter().rfind(|rebind| self.adds(&rebind.cause));
        added.map_or_else(|| dentry.node_at(self.time), |rebind| rebind.node)
    }

    fn adds(&self, cause: &Provenance) -> bool {
        self.with.is_some_and(|(steps, end)| {
            (self.time..=end).contains(&cause.time) && steps.contains(&cause.step)
        })
    }

    /// By this name, that is. It may be a hard link to a file that has been changed.
    fn untouched(&self, path: PathBuf) -> Result<Option<FileAtMoment>> {
        let Some(stat) = FileStat::in_tree(&self.replay.tree, &path)? else { return Ok(None) };
        Ok(Some(match self.replay.node_of(stat.id) {
            Some(node) => self.version_of(node, Some(path)),
            None => {
                let size = if stat.has_bytes() { stat.size } else { 0 };
                let body = Ok(Body::whole(size, BodySource::Live(path.clone(), stat)));
                FileAtMoment { stat, node: None, live_path: Some(path), body }
            }
        }))
    }

    fn version_of(&self, id: NodeId, live_path: Option<PathBuf>) -> FileAtMoment {
        let node = &self.replay[id];
        let added = node.modifications.iter().rposition(|it| self.adds(&it.cause));
        let version = added.map_or_else(|| node.version_at(self.time), |index| index + 1);
        let unseen = FileStat::with_mode(node.kind.as_raw_mode() | 0o755);
        let body = self.replay.body_with(id, version, || live_path.clone());
        FileAtMoment {
            stat: node.stat(version).copied().unwrap_or(unseen),
            node: Some(id),
            live_path,
            body,
        }
    }
}
