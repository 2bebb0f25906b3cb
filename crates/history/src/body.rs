//! The bytes of one version of a file, as a recipe: pieces of copies, and of a file that still is.

use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use lensfs_tree::Tree;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, Result};
use crate::file::{FileStat, Hash, READING, each_chunk};
use crate::record::{Copy, Loss};
use crate::store::{KeptFile, Store};

/// A copy up to this size is read at once, and checked in memory.
const BUFFERED_BYTES: u64 = 4 << 20;
const MOST_OPEN_PACKS: usize = 32;

#[derive(Clone, Default)]
pub struct Body {
    size: u64,
    /// In order, with no gap.
    pieces: Vec<Piece>,
}

#[derive(Clone)]
pub(crate) struct Piece {
    /// In the file.
    pub range: Range<u64>,
    pub source: BodySource,
}

#[derive(Clone)]
pub(crate) enum BodySource {
    Memory(Arc<dyn AsRef<[u8]> + Send + Sync>),
    /// With the offset in the file at which the copy starts.
    Copy(Copy, u64),
    Held(FileStat, Option<Hash>),
    Live(PathBuf, FileStat),
    /// A file of another tree, which must stay as it is.
    Open(Arc<File>, FileStat),
}

impl Body {
    pub fn of(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Body {
        Body::whole(bytes.as_ref().len() as u64, BodySource::Memory(Arc::new(bytes)))
    }

    /// For a file that is too large to hold in memory.
    pub fn of_file(file: File) -> Result<Body> {
        let stat = FileStat::of(&file)?;
        Ok(Body::whole(stat.size, BodySource::Open(file.into(), stat)))
    }

    pub(crate) fn whole(size: u64, source: BodySource) -> Body {
        Body::new(size, Vec::from_iter((size > 0).then_some(Piece { range: 0..size, source })))
    }

    pub(crate) fn new(size: u64, mut pieces: Vec<Piece>) -> Body {
        pieces.sort_by_key(|piece| piece.range.start);
        Body { size, pieces }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The source, if all its bytes and no others make up this body.
    pub(crate) fn only_source(&self) -> Option<&BodySource> {
        let [Piece { source, .. }] = &self.pieces[..] else { return None };
        let size = match source {
            BodySource::Memory(_) => self.size,
            BodySource::Copy(copy, _) => copy.length,
            BodySource::Held(file, _) | BodySource::Live(_, file) | BodySource::Open(_, file) => {
                file.size
            }
        };
        (size == self.size).then_some(source)
    }

    /// The files of the store that it needs.
    pub(crate) fn units(&self) -> impl Iterator<Item = KeptFile> {
        self.pieces.iter().filter_map(|piece| match &piece.source {
            BodySource::Copy(copy, _) => Some(KeptFile::Pack(copy.pack)),
            BodySource::Held(file, _) => Some(KeptFile::Held(file.id)),
            BodySource::Memory(_) | BodySource::Live(..) | BodySource::Open(..) => None,
        })
    }

    /// The part from `start` up to `end`, at its old offsets.
    pub(crate) fn part(&self, Range { start, end }: Range<u64>) -> Body {
        let first = self.pieces.partition_point(|piece| piece.range.end <= start);
        let inside = self.pieces[first..].iter().take_while(|piece| piece.range.start < end);
        let cut = |Piece { range, source }: &Piece| Piece {
            range: range.start.max(start)..range.end.min(end),
            source: source.clone(),
        };
        Body { size: end.min(self.size).saturating_sub(start), pieces: inside.map(cut).collect() }
    }
}

/// Reads bodies. No kept byte is given out before its hash has been checked.
pub(crate) struct BodyReader<'a> {
    tree: &'a Tree,
    store: &'a Store,
    /// It reads a live file that its owner has made unreadable too.
    is_for_undo: bool,
    packs: FxHashMap<u64, Arc<File>>,
    /// The large copies and the held files that have been checked.
    checked: FxHashSet<(KeptFile, u64)>,
}

impl<'a> BodyReader<'a> {
    pub fn new(tree: &'a Tree, store: &'a Store) -> BodyReader<'a> {
        BodyReader {
            tree,
            store,
            is_for_undo: false,
            packs: FxHashMap::default(),
            checked: FxHashSet::default(),
        }
    }

    pub fn for_undo(self, is_for_undo: bool) -> BodyReader<'a> {
        BodyReader { is_for_undo, ..self }
    }

    pub fn bytes(&mut self, body: &Body) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(body.size as usize);
        self.each_chunk(body, &mut |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    pub fn hash(&mut self, body: &Body) -> Result<Hash> {
        if let Some(BodySource::Copy(copy, _)) = body.only_source() {
            return Ok(copy.hash);
        }
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        self.each_chunk(body, &mut |chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
        Ok(Hash(hasher.digest128()))
    }

    /// False too if either cannot be read.
    pub fn are_equal(&mut self, one: &Body, other: &Body) -> bool {
        // Where both lead to the same file that still is, nothing need be read.
        let live =
            |piece: &&Piece| matches!(piece.source, BodySource::Live(..) | BodySource::Held(..));
        let last = |body: &Body| match &body.pieces.iter().find(live)?.source {
            BodySource::Live(_, file) | BodySource::Held(file, _) => Some(file.id),
            _ => None,
        };
        let mut ranges = Vec::from_iter(Some(0..one.size));
        if last(one).is_some() && last(one) == last(other) {
            let copied = one.pieces.iter().chain(&other.pieces).filter(|piece| !live(piece));
            ranges = copied.map(|piece| piece.range.clone()).collect();
        }
        one.size == other.size
            && ranges.into_iter().all(|range| {
                let hashes = [one, other].map(|body| self.hash(&body.part(range.clone())).ok());
                hashes[0].is_some() && hashes[0] == hashes[1]
            })
    }

    /// Fills an empty file. Stretches of zeros become holes.
    pub fn write_to(&mut self, body: &Body, file: &File) -> Result<()> {
        const HOLE: usize = 64 << 10;
        let (mut offset, mut written) = (0, 0);
        self.each_chunk(body, &mut |chunk| {
            for part in chunk.chunks(if body.size > BUFFERED_BYTES { HOLE } else { usize::MAX }) {
                offset += part.len() as u64;
                if part.len() < HOLE
                    || body.size <= BUFFERED_BYTES
                    || part.iter().any(|it| *it != 0)
                {
                    file.write_all_at(part, offset - part.len() as u64)?;
                    written = offset;
                }
            }
            Ok(())
        })?;
        Ok(if written < body.size { file.set_len(body.size) } else { Ok(()) }?)
    }

    /// Opens a held file, if it is as the log says.
    pub fn open_held(
        &mut self,
        stat: &FileStat,
        hash: Option<Hash>,
    ) -> Result<(PathBuf, Option<File>)> {
        let (path, now) = self.store.held(stat.id).ok_or(Error::NotKept(Loss::StoreFull))?;
        if !now.has_bytes_of(stat) {
            let loss = if now.links > 1 { Loss::Outside } else { Loss::Damaged };
            return Err(Error::NotKept(loss));
        }
        // One that its owner may not read can still be given its name back.
        let file = File::open(&path).ok();
        if let Some((file, hash)) = file.as_ref().zip(hash) {
            self.check(file, (KeptFile::Held(stat.id), 0), stat.size, hash)?;
        }
        Ok((path, file))
    }

    pub fn each_chunk(
        &mut self,
        body: &Body,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut last: Option<(File, &FileStat)> = None;
        for Piece { range, source } in &body.pieces {
            let (length, in_memory) =
                (range.end - range.start, range.start as usize..range.end as usize);
            match source {
                BodySource::Memory(bytes) => take(&(**bytes).as_ref()[in_memory])?,
                BodySource::Copy(copy, start) => {
                    self.read_copy(copy, range.start - start, length, take)?
                }
                BodySource::Live(path, stat) if stat.kind().is_symlink() => {
                    let target = self.tree.read_link(path).map_err(|_| Error::Raced)?;
                    take(target.into_os_string().into_vec().get(in_memory).ok_or(Error::Raced)?)?
                }
                BodySource::Live(_, stat)
                | BodySource::Held(stat, _)
                | BodySource::Open(_, stat) => {
                    let (file, _) = match last.take().filter(|(_, open)| *open == stat) {
                        Some(open) => last.insert(open),
                        None => last.insert((self.open(source)?, stat)),
                    };
                    let read = each_chunk(file, range.start, length, &mut *take);
                    if !FileStat::of(&*file)?.has_bytes_of(stat) {
                        return Err(Error::Raced);
                    }
                    read?
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, source: &BodySource) -> Result<File> {
        match source {
            BodySource::Held(stat, hash) => {
                self.open_held(stat, *hash)?.1.ok_or(Error::NotKept(Loss::Unreadable))
            }
            BodySource::Live(path, stat) => {
                let file = match self.is_for_undo {
                    true => crate::file::open_despite_mode(self.tree, path, READING),
                    false => self.tree.open(path, READING).map(File::from),
                };
                match file {
                    Ok(file) if FileStat::of(&file)?.id.inode == stat.id.inode => Ok(file),
                    Err(errno) if !crate::file::is_absence(errno) => {
                        Err(Error::from(errno).at(path))
                    }
                    _ => Err(Error::Raced),
                }
            }
            BodySource::Open(file, _) => Ok(file.try_clone()?),
            BodySource::Memory(_) | BodySource::Copy(..) => Err(rustix::io::Errno::INVAL.into()),
        }
    }

    fn read_copy(
        &mut self,
        copy: &Copy,
        skip: u64,
        length: u64,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let pack = self.pack(copy.pack)?;
        if copy.length > BUFFERED_BYTES {
            self.check(&pack, (KeptFile::Pack(copy.pack), copy.offset), copy.length, copy.hash)?;
            return each_chunk(&pack, copy.offset + skip, length, take);
        }
        let mut bytes = vec![0; copy.length as usize];
        let is_whole =
            pack.read_exact_at(&mut bytes, copy.offset).is_ok() && Hash::of(&bytes) == copy.hash;
        let part = bytes.get(skip as usize..(skip + length) as usize).filter(|_| is_whole);
        take(part.ok_or(Error::NotKept(Loss::Damaged))?)
    }

    fn check(
        &mut self,
        file: &File,
        place: (KeptFile, u64),
        length: u64,
        hash: Hash,
    ) -> Result<()> {
        if !self.checked.contains(&place)
            && Hash::of_range(file, place.1, length).ok() != Some(hash)
        {
            return Err(Error::NotKept(Loss::Damaged));
        }
        self.checked.insert(place);
        Ok(())
    }

    fn pack(&mut self, id: u64) -> Result<Arc<File>> {
        if let Some(pack) = self.packs.get(&id) {
            return Ok(pack.clone());
        }
        if self.packs.len() >= MOST_OPEN_PACKS {
            self.packs.clear();
        }
        let pack = match File::open(self.store.pack_path(id)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Err(Error::NotKept(Loss::StoreFull));
            }
            pack => Arc::new(pack?),
        };
        Ok(self.packs.entry(id).or_insert(pack).clone())
    }
}
