//! Writing over a file's bytes, for a file that cannot or need not be swapped for another.

use std::fs::File;
use std::io::{IoSlice, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::io::{Errno, ReadWriteFlags};

use super::Site;
use super::journal::Block;
use crate::body::{Body, BodyReader, BodySource};
use crate::error::Result;
use crate::file::{FileStat, Hash, each_chunk};
use crate::record::Copy;
use crate::store::Rank;

/// A block is read into memory at once.
const BLOCK_BYTES: u64 = 4 << 20;

/// Where a file differs from a body that may be made of its own bytes, in order.
pub fn changed_ranges(old: &FileStat, new: &Body) -> Vec<Range<u64>> {
    let is_own =
        |source: &BodySource| matches!(source, BodySource::Live(_, file) if file.id == old.id);
    let written =
        new.pieces().iter().filter(|piece| !is_own(&piece.source)).map(|piece| piece.range.clone());
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for range in written.chain((old.size > new.size()).then_some(new.size()..old.size)) {
        match ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => ranges.push(range),
        }
    }
    ranges
}

/// Puts both sides of each changed range into the store.
pub fn keep_blocks(
    site: Site<'_>,
    reader: &mut BodyReader<'_>,
    (file, old): (&File, &FileStat),
    new: &Body,
) -> Result<Vec<Block>> {
    let mut blocks = Vec::new();
    for range in changed_ranges(old, new) {
        for offset in range.clone().step_by(BLOCK_BYTES as usize) {
            let end = range.end.min(offset + BLOCK_BYTES);
            let mut bytes = vec![0; end.min(old.size).saturating_sub(offset) as usize];
            file.read_exact_at(&mut bytes, offset).map_err(|_| crate::Error::Raced)?;
            let put = |bytes: &[u8]| {
                let rank = Rank::of(old.size, bytes, false);
                (!bytes.is_empty()).then(|| site.store.put(bytes, rank, site.limits)).transpose()
            };
            blocks.push(Block {
                offset,
                old: put(&bytes)?,
                new: put(&reader.bytes(&new.part(offset..end))?)?,
            });
        }
    }
    Ok(blocks)
}

/// Whether the blocks are as they were kept.
pub fn is_unwritten(file: &File, blocks: &[Block]) -> bool {
    let is_old = |Block { offset, old, .. }: &Block| {
        old.is_none_or(|old| Hash::of_range(file, *offset, old.length).ok() == Some(old.hash))
    };
    blocks.iter().all(is_old)
}

/// Whether every byte of the blocks is the old or the new one, or room for a new one.
pub fn is_partly_written(
    reader: &mut BodyReader<'_>,
    file: &File,
    sizes: [u64; 2],
    blocks: &[Block],
) -> Result<bool> {
    let size = file.metadata()?.len();
    let mut is_ours = (sizes[0].min(sizes[1])..=sizes[0].max(sizes[1])).contains(&size);
    for Block { offset, old, new } in blocks {
        let (old, new) = (bytes_of(reader, *old)?, bytes_of(reader, *new)?);
        let mut now =
            vec![0; size.saturating_sub(*offset).min(old.len().max(new.len()) as u64) as usize];
        file.read_exact_at(&mut now, *offset)?;
        let is_known = |(at, byte): (usize, &u8)| {
            old.get(at) == Some(byte)
                || new.get(at) == Some(byte)
                || (at >= old.len() && *byte == 0)
        };
        is_ours &= now.iter().enumerate().all(is_known);
    }
    Ok(is_ours)
}

/// Writes copies at their offsets, and takes the file from one size to another. What a program
/// appends meanwhile ends up after the new bytes.
pub fn overwrite(
    reader: &mut BodyReader<'_>,
    file: &File,
    [old_size, new_size]: [u64; 2],
    copies: impl Iterator<Item = (u64, Option<Copy>)>,
) -> Result<()> {
    let foreign = grow(file, old_size, new_size)?;
    for (offset, copy) in copies {
        file.write_all_at(&bytes_of(reader, copy)?, offset)?;
    }
    file.write_all_at(&foreign, new_size)?;
    if new_size < old_size { shrink(file, old_size, new_size) } else { Ok(()) }
}

fn bytes_of(reader: &mut BodyReader<'_>, copy: Option<Copy>) -> Result<Vec<u8>> {
    copy.map_or(Ok(Vec::new()), |copy| {
        reader.bytes(&Body::whole(copy.length, BodySource::Copy(copy, 0)))
    })
}

/// Takes the added room by appending, so that no other program's append can land in it. Gives
/// what others have appended in between.
fn grow(mut file: &File, old_size: u64, new_size: u64) -> Result<Vec<u8>> {
    let (mut left, mut end, mut foreign) =
        (new_size.saturating_sub(old_size), old_size, Vec::new());
    let zeros = vec![0; left.min(BLOCK_BYTES) as usize];
    while left > 0 {
        let parts = [IoSlice::new(&zeros[..left.min(BLOCK_BYTES) as usize])];
        let count = match rustix::io::pwritev2(file, &parts, u64::MAX, ReadWriteFlags::APPEND)? {
            0 => return Err(Errno::IO.into()),
            count => count as u64,
        };
        let start = file.stream_position()?.saturating_sub(count);
        let mut between = vec![0; start.saturating_sub(end) as usize];
        file.read_exact_at(&mut between, end)?;
        foreign.append(&mut between);
        (left, end) = (left - count, start + count);
    }
    Ok(foreign)
}

/// Cuts the file only at the end, so that the old bytes' space is kept until then.
fn shrink(file: &File, old_size: u64, new_size: u64) -> Result<()> {
    let mut moved = 0;
    while let more @ 1.. = file.metadata()?.len().saturating_sub(old_size + moved) {
        each_chunk(file, old_size + moved, more, |chunk| {
            file.write_all_at(chunk, new_size + moved).map(|()| moved += chunk.len() as u64)
        })?;
    }
    Ok(file.set_len(new_size + moved)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::ScratchHistory;

    #[test]
    fn an_append_that_comes_after_the_check_follows_the_new_bytes() {
        let scratch = ScratchHistory::new();
        let (tree, store) = (&scratch.history.tree, &scratch.history.store);
        drop(store.lock_log().unwrap());
        for new in ["longer\n", "s\n"] {
            scratch.write("f", "old\nappended\n");
            let file = File::options().read(true).write(true).open(scratch.path("f")).unwrap();
            let copy = store.put(new.as_bytes(), Rank::Text, &Default::default()).unwrap();
            let copies = [(0, Some(copy))].into_iter();
            overwrite(&mut BodyReader::new(tree, store), &file, [4, new.len() as u64], copies)
                .unwrap();
            assert_eq!(scratch.read("f"), format!("{new}appended\n"));
        }
    }
}
