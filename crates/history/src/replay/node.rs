//! One file's versions, and where the bytes and attributes of each can be had.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use rustix::fs::{FileType, OFlags};

use super::{DentryId, NodeId, Provenance, Replay, Time};
use crate::body::{Body, BodySource, Piece};
use crate::file::{Attributes, FileId, FileStat, Hash, Xattrs, read_xattrs};
use crate::ranges::Ranges;
use crate::record::{Content, Loss};

pub struct ReplayNode {
    pub kind: FileType,
    pub id: FileId,
    /// `None` if it was there at the start.
    pub born: Option<Provenance>,
    /// One more than there are modifications, each of which leads to the next version.
    pub(super) versions: Vec<NodeVersion>,
    pub modifications: Vec<Modification>,
    /// Those that it has now, as far as they are known.
    pub names: Vec<DentryId>,
    /// Each name that it has come to, from when on.
    pub homes: Vec<(Time, DentryId)>,
    pub children: FxHashMap<OsString, DentryId>,
    /// It has been seen empty, so that it has no children but those that are known.
    pub is_complete: bool,
    /// How many names it was last known to have.
    pub links: u32,
    /// When its inode had last changed, as it was first seen.
    pub first_changed_ns: Option<i64>,
    pub(super) live_xattrs: Option<Xattrs>,
    pub(super) is_held: bool,
    pub(super) held_hash: Option<(FileStat, Hash)>,
}

#[derive(Default)]
pub(super) struct NodeVersion {
    pub stat: Option<FileStat>,
    /// The step that began it may still be writing, with no further record.
    pub is_open: bool,
    pub xattrs: Option<Xattrs>,
    /// All its bytes, or why they were not kept.
    pub image: Option<Content>,
    /// When the log told of that.
    pub image_time: Time,
}

pub struct Modification {
    pub cause: Provenance,
    pub what: Modified,
}

#[derive(Clone, Copy)]
pub enum Modified {
    /// With the range of old bytes that it destroyed.
    Bytes {
        offset: u64,
        length: u64,
        content: Content,
    },
    Attributes {
        sets_time: bool,
    },
}

impl Modification {
    pub fn is_of_bytes(&self) -> bool {
        matches!(self.what, Modified::Bytes { .. })
    }
}

impl ReplayNode {
    pub(super) fn new(kind: FileType, born: Option<Provenance>) -> ReplayNode {
        ReplayNode {
            kind,
            id: FileId::default(),
            born,
            versions: vec![NodeVersion { is_open: born.is_some(), ..NodeVersion::default() }],
            modifications: Vec::new(),
            names: Vec::new(),
            homes: Vec::new(),
            children: FxHashMap::default(),
            is_complete: false,
            links: 0,
            first_changed_ns: None,
            live_xattrs: None,
            is_held: false,
            held_hash: None,
        }
    }

    pub fn is_dir(&self) -> bool {
        self.kind.is_dir()
    }

    pub fn has_bytes(&self) -> bool {
        self.kind.is_file() || self.kind.is_symlink()
    }

    pub fn latest(&self) -> usize {
        self.modifications.len()
    }

    /// Just before that time.
    pub fn version_at(&self, time: Time) -> usize {
        self.modifications.partition_point(|modification| modification.cause.time < time)
    }

    pub fn home_at(&self, time: Time) -> Option<DentryId> {
        let count = self.homes.partition_point(|(since, _)| *since < time);
        self.homes.get(count.saturating_sub(1)).map(|(_, home)| *home)
    }

    /// `None` if nothing has seen that version.
    pub fn stat(&self, version: usize) -> Option<&FileStat> {
        self.versions[version].stat.as_ref()
    }

    /// The first version with the same bytes as this one.
    pub fn bytes_version(&self, version: usize) -> usize {
        self.modifications[..version]
            .iter()
            .rposition(Modification::is_of_bytes)
            .map_or(0, |last| last + 1)
    }

    /// Of its latest bytes, if a copy of them has been made.
    pub fn known_hash(&self) -> Option<Hash> {
        let images =
            self.versions[self.bytes_version(self.latest())..].iter().filter_map(|it| it.image);
        images
            .filter_map(
                |image| if let Content::Copied(copy) = image { Some(copy.hash) } else { None },
            )
            .next_back()
    }

    /// Whether a step may still be writing it.
    pub fn is_open(&self) -> bool {
        self.kind.is_file() && !self.names.is_empty() && self.versions[self.latest()].is_open
    }

    pub(super) fn current(&mut self) -> &mut NodeVersion {
        &mut self.versions[self.modifications.len()]
    }

    pub(super) fn modify(&mut self, cause: Provenance, what: Modified) {
        self.modifications.push(Modification { cause, what });
        self.versions.push(NodeVersion { is_open: true, ..NodeVersion::default() });
    }

    pub(super) fn modify_outside(&mut self, start: Time, is_of_bytes: bool) {
        let last = self.modifications.last().map(|it| it.cause).or(self.born);
        let content = Content::Lost(Loss::Outside);
        let what = match is_of_bytes {
            true => Modified::Bytes { offset: 0, length: u64::MAX, content },
            false => Modified::Attributes { sets_time: false },
        };
        self.modify(Provenance::outside_after(last.map_or(start, |cause| cause.time)), what);
        self.current().is_open = false;
    }

    /// Takes note of how the file is now.
    pub(super) fn see(&mut self, start: Time, now: &FileStat) {
        let NodeVersion { stat, is_open, .. } = *self.current();
        if let Some(last) = stat.filter(|_| !is_open) {
            let is_owned_alike =
                last.owner.is_none() || now.owner.is_none() || last.owner == now.owner;
            if !last.has_bytes_of(now) || last.mode != now.mode || !is_owned_alike {
                self.modify_outside(start, !last.has_bytes_of(now));
            }
        }
        self.first_changed_ns.get_or_insert(now.changed_ns);
        (self.current().stat, self.links) = (Some(*now), now.links);
    }

    /// No write follows without a record.
    pub(super) fn close(&mut self, content: Content, time: Time) {
        let version = self.current();
        version.is_open = false;
        match (content, version.image) {
            (Content::Copied(_), _) | (Content::Lost(_), None) => {
                (version.image, version.image_time) = (Some(content), time)
            }
            _ => {}
        }
    }
}

impl Replay {
    pub fn body(&self, node: NodeId, version: usize) -> Result<Body, Loss> {
        self.body_with(node, version, || self.live_path(node))
    }

    /// Each byte comes from the first copy that was made of it afterwards, or from the file itself.
    pub fn body_with(
        &self,
        id: NodeId,
        version: usize,
        live_path: impl FnOnce() -> Option<PathBuf>,
    ) -> Result<Body, Loss> {
        let node = &self[id];
        if !node.has_bytes() {
            return Ok(Body::default());
        }
        let size = node.stat(version).ok_or(Loss::Outside)?.size;
        let (mut wanted, mut pieces, mut loss) = (Ranges::of(0..size), Vec::new(), None);
        let mut fill = |wanted: &mut Ranges, range, source: BodySource| {
            let taken = wanted.take(range).into_iter();
            pieces.extend(taken.map(|range| Piece { range, source: source.clone() }));
        };
        for (index, NodeVersion { image, image_time, .. }) in
            node.versions.iter().enumerate().skip(version)
        {
            match image {
                _ if wanted.is_empty() => break,
                _ if *image_time < self.horizon => {}
                // For an undo, the file itself is better than a copy, which may be damaged.
                Some(Content::Copied(_)) if self.serves_itself(node, index) => {}
                Some(Content::Copied(copy)) if self.store.has_pack(copy.pack) => {
                    fill(&mut wanted, 0..copy.length, BodySource::Copy(*copy, 0))
                }
                Some(Content::Copied(_)) if index < node.latest() || node.names.is_empty() => {
                    loss = Some(Loss::StoreFull)
                }
                Some(Content::Lost(why)) => loss = Some(*why),
                _ => {}
            }
            if let Some(Modified::Bytes { offset, length, content }) =
                node.modifications.get(index).map(|it| it.what)
            {
                let range = offset..offset.saturating_add(length);
                match content {
                    Content::Copied(copy) => {
                        fill(&mut wanted, range, BodySource::Copy(copy, offset))
                    }
                    _ if wanted.take(range).is_empty() => {}
                    Content::Lost(why) => return Err(loss.unwrap_or(why)),
                    Content::Unneeded | Content::Held => return Err(Loss::Unreadable),
                }
            }
        }
        if let Some(last) = node.stat(node.latest()).filter(|_| !wanted.is_empty()) {
            if let Some(path) = live_path() {
                fill(&mut wanted, 0..last.size, BodySource::Live(path, *last));
            } else if node.is_held {
                let hash = node.held_hash.filter(|(then, _)| then.has_bytes_of(last));
                fill(
                    &mut wanted,
                    0..last.size,
                    BodySource::Held(*last, hash.map(|(_, hash)| hash)),
                );
            }
        }
        match wanted.is_empty() {
            true => Ok(Body::new(size, pieces)),
            false => Err(loss.unwrap_or(Loss::Outside)),
        }
    }

    fn serves_itself(&self, node: &ReplayNode, version: usize) -> bool {
        self.care == super::Scrutiny::Exact && version == node.latest() && !node.names.is_empty()
    }

    /// With the time of modification. `None` if nothing has seen that version.
    pub fn attributes(&self, id: NodeId, version: usize) -> Option<Attributes> {
        let (node, stat) = (&self[id], self[id].stat(version)?);
        let logged = node.versions[version..].iter().find_map(|version| version.xattrs.clone());
        let live =
            || read_xattrs(self.tree.open(&self.live_path(id)?, OFlags::PATH).ok()?.as_fd()).ok();
        let modified_ns = (stat.modified_ns != 0).then_some(stat.modified_ns);
        Some(Attributes {
            modified_ns,
            ..stat.attributes(
                logged.or_else(|| node.live_xattrs.clone()).or_else(live).unwrap_or_default(),
            )
        })
    }
}
