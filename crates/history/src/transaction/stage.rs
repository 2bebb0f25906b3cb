//! Making a new file in its slot.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::files::set_attributes;
use super::{NewFile, Site};
use crate::body::{BodyReader, BodySource};
use crate::error::Result;
use crate::file::{Attributes, FileStat, read_xattrs};

pub struct Staged {
    pub file: FileStat,
    /// It is a held file, and no new one.
    pub is_revived: bool,
    /// It has its attributes. Else it must get them once it has arrived.
    pub is_finished: bool,
    /// Its owner and extended attributes were allowed.
    pub is_exact: bool,
}

pub fn stage(
    site: Site<'_>,
    reader: &mut BodyReader<'_>,
    slot: &Path,
    new: &NewFile,
    syncs: bool,
) -> Result<Staged> {
    let ((dir, name), NewFile { attributes, body, device }) = (site.tree.parent(slot)?, new);
    if let Some(BodySource::Held(file, hash)) = body.only_source() {
        let (held, open) = reader.open_held(file, *hash)?;
        let is_own = open.is_none_or(|it| site.tree.shared(it.as_fd()).is_none());
        if is_own && fs::linkat(CWD, held, &dir, name, AtFlags::empty()).is_ok() {
            let file = FileStat::at(&dir, name)?;
            let is_finished = (file.mode, file.owner, Some(file.modified_ns))
                == (attributes.mode, attributes.owner, attributes.modified_ns)
                && read_xattrs(site.tree.open(slot, OFlags::PATH)?.as_fd())? == attributes.xattrs;
            return Ok(Staged { file, is_revived: true, is_finished, is_exact: true });
        }
    }
    let (kind, is_restored) = (attributes.kind(), attributes.owner.is_some());
    let mode = Mode::from_raw_mode(match kind {
        FileType::Directory if is_restored => 0o700,
        _ if is_restored => 0o600,
        _ if kind.is_dir() || attributes.mode & 0o100 != 0 => 0o777,
        _ => 0o666,
    });
    let file = match kind {
        FileType::RegularFile => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = File::from(fs::openat(&dir, name, flags, mode)?);
            reader.write_to(body, &file)?;
            file
        }
        _ => {
            match kind {
                FileType::Symlink => fs::symlinkat(reader.bytes(body)?, &dir, name),
                FileType::Directory => fs::mkdirat(&dir, name, mode),
                FileType::Unknown => Err(Errno::INVAL),
                _ => fs::mknodat(&dir, name, kind, mode, device.unwrap_or(0)),
            }?;
            site.tree.open(slot, OFlags::PATH)?.into()
        }
    };
    // A directory must let its files in.
    let first = Attributes {
        mode: attributes.mode | if kind.is_dir() { 0o700 } else { 0 },
        ..attributes.clone()
    };
    // Only root can give a link away, and a link's owner decides nothing.
    let is_exact = !is_restored || set_attributes(file.as_fd(), &first)? || kind.is_symlink();
    if syncs && kind.is_file() {
        file.sync_all()?;
    }
    let is_finished = !is_restored || first.mode == attributes.mode;
    Ok(Staged { file: FileStat::of(&file)?, is_revived: false, is_finished, is_exact })
}

/// Gives the file at `source` another name in a slot.
pub fn link(site: Site<'_>, source: &Path, slot: &Path) -> Result<FileStat> {
    let ((from_dir, from), (dir, name)) = (site.tree.parent(source)?, site.tree.parent(slot)?);
    fs::linkat(from_dir, from, &dir, name, AtFlags::empty())?;
    Ok(FileStat::at(dir, name)?)
}
