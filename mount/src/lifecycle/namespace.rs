//! A mount namespace that only this process and its children see.

use std::io;
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use rustix::fs::StatVfsMountFlags;
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount_bind_recursive, mount_change, mount_remount,
};
use rustix::process::{getegid, geteuid};

/// Enters a new mount namespace, and says whether that also took a user namespace. The process must
/// have only one thread.
pub fn enter_private_namespace() -> io::Result<bool> {
    let unprivileged = unshare(CloneFlags::CLONE_NEWNS).is_err();
    if unprivileged {
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    }
    // Mounts made outside still arrive; ours do not leave.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    Ok(unprivileged)
}

/// Enters a new mount namespace, and binds `shown` over `dir` there, read-only.
pub fn cover_read_only(dir: &Path, shown: &Path) -> io::Result<()> {
    enter_private_namespace()?;
    mount_bind_recursive(shown, dir)?;
    // A remount in a user namespace must keep these flags.
    let locked = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let set = rustix::fs::statvfs(dir)?.f_flag;
    let kept: MountFlags =
        locked.iter().filter(|(flag, _)| set.contains(*flag)).map(|it| it.1).collect();
    Ok(mount_remount(dir, MountFlags::BIND | MountFlags::RDONLY | kept, "")?)
}
