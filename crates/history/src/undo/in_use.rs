//! Finding a program that would go on with a file's old bytes, or write over the restored ones.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use lensfs_text::scan::show_line;
use lensfs_tree::{Openers, Tree, is_open, procfs};

use crate::error::{Error, Result};
use crate::file::READING;
use crate::transaction::{Action, Existing};

/// Refuses if a program has one of the files mapped, or open for writing other than to append.
pub fn require_unused(tree: &Tree, actions: &[Action]) -> Result<()> {
    let open = |action| match action {
        &Action::Update { ref file, body: Some(_), .. } | &Action::Remove(ref file) => {
            let Existing { path, attributes, stamp, .. } = file;
            let is_used = attributes.kind().is_file()
                && tree
                    .open(path, READING)
                    .is_ok_and(|it| is_open(it, Openers::Anyone) != Some(false));
            Some((stamp.filter(|_| is_used)?.inode, &**path))
        }
        _ => None,
    };
    let open: BTreeMap<u64, &Path> = actions.iter().filter_map(open).collect();
    for process in procfs::processes().take_while(|_| !open.is_empty()) {
        let name = procfs::read_file(&format!("/proc/{process}/comm")).unwrap_or_default();
        // A mount has the file open on behalf of others, and they are found themselves.
        if !name.starts_with(b"lensfs")
            && let Some(path) = used_by(process, &open)
        {
            let program = format!("{} (process {process})", show_line(name.trim_end()));
            return Err(Error::InUse(program).at(path));
        }
    }
    Ok(())
}

/// Through a mount the device is another, so a file is known by its inode number and its name.
fn used_by<'p>(process: u32, open: &BTreeMap<u64, &'p Path>) -> Option<&'p Path> {
    let find = |inode: u64, path: &Path| {
        open.get(&inode).copied().filter(|file| file.file_name() == path.file_name())
    };
    let written = |(fd, link): (u32, PathBuf)| {
        let target = link.read_link().ok().filter(|it| it.is_absolute())?;
        let info = procfs::OpenFileInfo::of(process, fd);
        find(info.filter(|it| it.is_writing && !it.is_appending)?.inode, &target)
    };
    let mapped = |line: &[u8]| {
        let mut fields = line.splitn_str(6, " ").skip(4);
        let inode = fields.next()?.trim().to_str().ok()?.parse().ok()?;
        find(inode, Path::new(OsStr::from_bytes(fields.next()?.trim_start())))
    };
    let maps = || procfs::read_file(&format!("/proc/{process}/maps"));
    let mut descriptors = procfs::descriptors(&format!("/proc/{process}"));
    descriptors.find_map(written).or_else(|| maps()?.lines().find_map(mapped))
}
