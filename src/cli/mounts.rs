//! Finding mounts by path, and the commands that tidy up: `unmount`, `list` and `forget`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_text::scan::show_path;

use anyhow::{Context, Result, bail};
use lensfs_mount::{MountEntry, mounts};
use lensfs_tree::Tree;

use super::arguments::Guards;
use super::{directory, print, tell};

/// The innermost mount that a real path lies in.
pub fn holding(path: &Path) -> Result<Option<MountEntry>> {
    let around = mounts()?.into_iter().filter(|mount| path.starts_with(&mount.mountpoint));
    Ok(around.max_by_key(|mount| mount.mountpoint.as_os_str().len()))
}

/// As far as it can be resolved, since a dead mount answers nothing.
fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).with_context(|| show_path(path))?;
    let resolved =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    Ok(path.ancestors().find_map(resolved).unwrap_or(path.clone()).components().collect())
}

pub fn clear_dead(path: &Path) -> Result<()> {
    if let Some(mount) = holding(&real_path(path)?)?
        && lensfs_mount::clear_dead_mount(&mount).with_context(|| {
            format!("cannot clear the dead mount at {}", show_path(&mount.mountpoint))
        })?
    {
        tell(format!("cleared a dead mount at {}", show_path(&mount.mountpoint)));
    }
    Ok(())
}

/// Masking is the mount's to do, so asking for it inside one that does not must not pass.
pub fn require_secrets(mount: &MountEntry, wanted: bool) -> Result<()> {
    if wanted && status(mount)?["secrets"] != true {
        bail!(
            "{} is mounted without --secrets, so they would not be masked; mount it again with that flag",
            show_path(&mount.mountpoint)
        );
    }
    Ok(())
}

/// Nor can a command be given other guards than its mount has.
pub fn require_guards(mount: &MountEntry, dir: &Path, wanted: &Guards) -> Result<()> {
    for (flag, globs) in [("hide", &wanted.hide), ("protect", &wanted.protect)] {
        if !globs.is_empty()
            && (dir != mount.mountpoint || status(mount)?[flag] != serde_json::json!(globs))
        {
            bail!(
                "{} is a lensfs mount already, so this --{flag} cannot hold; mount it again with that flag",
                show_path(&mount.mountpoint)
            );
        }
    }
    Ok(())
}

/// Forks are reached past the mount, which must not be a way round its limits.
pub fn require_unguarded(mount: &MountEntry) -> Result<()> {
    let status = status(mount)?;
    let has = |flag: &&str| status[flag.replace('-', "_")] == true || status[flag][0].is_string();
    if let Some(flag) = ["hide", "protect", "secrets", "read-only"].into_iter().find(has) {
        bail!(
            "{} is mounted with --{flag}, which forks would get round; run it outside that mount",
            show_path(&mount.mountpoint)
        );
    }
    Ok(())
}

fn status(mount: &MountEntry) -> Result<serde_json::Value> {
    Ok(serde_json::from_slice(&std::fs::read(mount.mountpoint.join(".@status,json"))?)?)
}

pub fn unmount(named: Option<&Path>) -> Result<()> {
    let absolute = std::path::absolute(named.unwrap_or(Path::new(".")))?;
    // By its very name first, which asks nothing of a daemon that may be stopped.
    let exact = mounts()?.into_iter().rfind(|mount| mount.mountpoint == absolute);
    let Some(mount) =
        exact.map_or_else(|| holding(&real_path(&absolute)?), |mount| Ok(Some(mount)))?
    else {
        bail!("{} is in no lensfs mount; `lensfs list` shows yours", show_path(&absolute));
    };
    let stands_inside =
        std::env::current_dir().is_ok_and(|here| here.starts_with(&mount.mountpoint));
    std::env::set_current_dir("/")?;
    lensfs_mount::unmount(&mount)
        .with_context(|| format!("cannot unmount {}", show_path(&mount.mountpoint)))?;
    if stands_inside {
        tell(r#"your shell is still in the old mount; run: cd "$PWD""#);
    }
    if mount.owner == rustix::process::geteuid().as_raw()
        && let Ok(tree) = Tree::new(&mount.source)
    {
        lensfs_engine::recover(Arc::new(tree)).iter().for_each(tell);
    }
    Ok(())
}

pub fn list() -> Result<()> {
    let row = |mount: MountEntry| {
        let mode = if mount.read_only { "read-only" } else { "read-write" };
        format!(
            "{}\t{}\t{}\t{mode}\n",
            show_path(&mount.mountpoint),
            show_path(&mount.source),
            mount.daemon
        )
    };
    let own =
        mounts()?.into_iter().filter(|mount| mount.owner == rustix::process::geteuid().as_raw());
    print(own.map(row).collect::<String>().as_bytes())
}

pub fn forget(dir: &Path, force: bool) -> Result<()> {
    let path = real_path(dir)?;
    let source = holding(&path)?.map_or(path, |mount| mount.source);
    // Seen through a mount in place, it is another directory, and a commit would look like a crash.
    let is_plain = source.exists() && holding(&source)?.is_none();
    let tree =
        is_plain.then(|| Tree::new(&source).with_context(|| show_path(&source))).transpose()?;
    match lensfs_engine::forget(&source, tree.map(Arc::new), force)? {
        Some(notices) => notices.iter().for_each(tell),
        None => drop(directory(dir)?),
    }
    Ok(())
}

/// The mount's own setting holds, since it is the mount that answers.
pub fn warn_of_no_servers(mount: &MountEntry, wanted: bool) {
    let status = || {
        serde_json::from_slice(&std::fs::read(mount.mountpoint.join(".@status,json")).ok()?).ok()
    };
    if wanted && status().is_some_and(|status: serde_json::Value| status["lsp"] != true) {
        super::tell(format!(
            "{} is mounted without --lsp, so no server will be started",
            show_path(&mount.mountpoint)
        ));
    }
}
