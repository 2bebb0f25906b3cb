//! Copying git's objects from one side to the other.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use lensfs_tree::{Tree, fd_path};
use lensfs_workspace::failure::{InFile, Result};
use rustix::fs::OFlags;

use crate::place::OpenDirectory;

/// Copies the objects that `into` lacks. They do no harm if the merge then fails.
pub fn copy_objects(git_dir: &Path, [from, into]: [&Tree; 2]) -> Result<()> {
    let (mut pending, mut has_copied) =
        (vec![PathBuf::from("objects"), "lfs/objects".into()], false);
    while let Some(dir) = pending.pop() {
        let Ok(OpenDirectory { mut entries, .. }) = OpenDirectory::of(from, &git_dir.join(&dir))
        else {
            continue;
        };
        let known =
            OpenDirectory::of(into, &git_dir.join(&dir)).map(|it| it.entries).unwrap_or_default();
        let known: BTreeSet<_> = known.into_iter().map(|(name, _)| name).collect();
        // Git finds a pack by its index, so that comes last.
        entries.sort_by_key(|(name, _)| name.as_encoded_bytes().ends_with(b".idx"));
        for (name, kind) in entries {
            let text = name.to_string_lossy();
            let is_derived =
                ["tmp_", "multi-pack", "info", "incoming"].iter().any(|it| text.starts_with(it))
                    || [".lock", ".keep", ".bitmap"].iter().any(|it| text.ends_with(it));
            if kind.is_dir() && !is_derived {
                pending.push(dir.join(name));
            } else if kind.is_file() && !is_derived && !known.contains(&name) {
                let path = dir.join(name);
                let copied = from
                    .open(&git_dir.join(&path), OFlags::RDONLY)
                    .map_err(|_| crate::snapshot::raced());
                copy_object(copied?.into(), &fd_path(into.root()).join(git_dir).join(&path))
                    .in_file(&path)?;
                has_copied = true;
            }
        }
    }
    Ok(if has_copied { rustix::fs::syncfs(into.root()) } else { Ok(()) }?)
}

fn copy_object(mut source: File, path: &Path) -> std::io::Result<()> {
    // Git itself clears away files with such names.
    let unfinished = path.with_file_name(format!("tmp_obj_lensfs{}", crate::now_ns()));
    path.parent().map(std::fs::create_dir_all).transpose()?;
    let mut copy = File::options().write(true).create_new(true).mode(0o444).open(&unfinished)?;
    let copied = std::io::copy(&mut source, &mut copy).and_then(|_| copy.sync_data());
    copied
        .and_then(|()| std::fs::rename(&unfinished, path))
        .inspect_err(|_| drop(std::fs::remove_file(&unfinished)))
}
