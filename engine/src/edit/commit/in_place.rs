//! Writing over a file's bytes, for a file that cannot be swapped for another.

use std::fs::File;
use std::io::{IoSlice, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use lensfs_tree::{Lease, Openers};
use rustix::fs::OFlags;
use rustix::io::{Errno, ReadWriteFlags};

use super::files::{Files, lost_race, once_closed};
use crate::failure::{Result, fail};
use crate::limits::FILE_BYTES;

/// Whether the gate holds back the programs that have the file open for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writers {
    Gated,
    Unknown,
}

impl Files<'_> {
    /// Replaces `old` with `new`, and calls `begin` before the first byte changes.
    pub fn overwrite(
        &self,
        path: &Path,
        (old, new): (&[u8], &[u8]),
        writers: Writers,
        begin: impl FnOnce(),
    ) -> Result<()> {
        // The other program may write at an offset, which a new length would leave in the wrong place.
        if writers == Writers::Unknown && new.len() != old.len() && self.stays_open(path)? {
            fail!(
                BUSY,
                "it must be written in place, and another program has it open for writing; try again once that has closed it"
            );
        }
        let file = File::from(self.0.open(path, OFlags::RDWR | OFlags::NONBLOCK)?);
        let lease = match writers {
            Writers::Gated => None,
            Writers::Unknown => once_closed(|| Lease::take(file.as_fd(), Openers::Anyone)).ok(),
        };
        if read_from(&file, 0)? != old {
            return Err(lost_race());
        }
        begin();
        if new.len() >= old.len() { grow(&file, old, new) } else { shrink(&file, old, new) }?;
        drop(lease);
        Ok(file.sync_all()?)
    }
}

/// Takes the added room by appending, so that no other program's append can land in it.
fn grow(mut file: &File, old: &[u8], new: &[u8]) -> Result<()> {
    let (mut rest, mut end, mut foreign) = (&new[old.len()..], old.len(), Vec::new());
    while !rest.is_empty() {
        let parts = [IoSlice::new(rest)];
        let count = match rustix::io::pwritev2(file, &parts, u64::MAX, ReadWriteFlags::APPEND)? {
            0 => return Err(Errno::IO.into()),
            count => count,
        };
        let start = (file.stream_position()? as usize).saturating_sub(count);
        let mut between = vec![0; start.saturating_sub(end)];
        file.read_exact_at(&mut between, end as u64)?;
        foreign.append(&mut between);
        (rest, end) = (&rest[count..], start + count);
    }
    file.write_all_at(new, 0)?;
    Ok(file.write_all_at(&foreign, new.len() as u64)?)
}

/// Cuts the file only at the end, so that the old bytes' space is kept until then. What has been
/// appended meanwhile moves up.
fn shrink(file: &File, old: &[u8], new: &[u8]) -> Result<()> {
    file.write_all_at(new, 0)?;
    let mut moved = 0;
    while file.metadata()?.len() > (old.len() + moved) as u64 {
        let foreign = read_from(file, old.len() + moved)?;
        file.write_all_at(&foreign, (new.len() + moved) as u64)?;
        moved += foreign.len();
    }
    Ok(file.set_len((new.len() + moved) as u64)?)
}

pub fn read_from(mut file: &File, offset: usize) -> Result<Vec<u8>> {
    let size = (file.metadata()?.len() as usize).min(FILE_BYTES);
    let mut bytes = Vec::with_capacity(size.saturating_sub(offset) + 1);
    file.seek(SeekFrom::Start(offset as u64))?;
    file.take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn an_append_that_comes_after_the_check_follows_the_new_bytes() {
        for (new, write) in [("longer\n", grow as fn(&_, &_, &_) -> _), ("s\n", shrink)] {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(b"old\nappended\n").unwrap();
            write(&file, b"old\n", new.as_bytes()).unwrap();
            assert_eq!(read_from(&file, 0).unwrap(), format!("{new}appended\n").as_bytes());
        }
    }
}
