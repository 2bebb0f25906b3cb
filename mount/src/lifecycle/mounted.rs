//! Making a mount, serving it, and taking it down.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use fuser::{Config, MountOption, Session, SessionACL};
use lensfs_tree::{Tree, Watcher};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::StatVfsMountFlags;
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::cleaner::MountCleaner;
use super::table::{MountEntry, device_name, mounts};
use super::unmount::detach;
use crate::adapter::{Adapter, LeaderFollowers, WORKERS};
use crate::event_relay::EventRelay;
use crate::hook::Hook;
use crate::kernel_cache::KernelCache;
use crate::real::Real;
use crate::router::Router;

use crate::views::Views;
use crate::virt::Virtual;

const SYNC_PATIENCE: Duration = Duration::from_secs(1);
const BUSY_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Default)]
pub struct MountOptions {
    pub read_only: bool,
    pub allow_other: bool,
    /// The mount is in a namespace of its own, and ends with it.
    pub private: bool,
    /// That namespace is under a user namespace, which maps only our own ids.
    pub user_namespace: bool,
}

pub struct Mounted {
    entry: MountEntry,
    cleaner: Option<MountCleaner>,
    session_ended: Receiver<()>,
}

impl Mounted {
    /// Mounts and serves. `on_end` is called, maybe twice, if somebody else ends the mount.
    pub fn new(
        tree: Arc<Tree>,
        watcher: Arc<Watcher>,
        (views, hook): (Arc<dyn Views>, Arc<dyn Hook>),
        mountpoint: &Path,
        options: MountOptions,
        on_end: impl Fn() + Clone + Send + 'static,
    ) -> io::Result<Mounted> {
        check_device()?;
        let (owner, kernel) = (geteuid().as_raw(), Arc::new(KernelCache::default()));
        let only_ids = options.user_namespace.then(|| (owner, getegid().as_raw()));
        let config = config(&tree, options)?;
        let real = Real::new(tree, watcher, kernel.clone(), hook, only_ids)?;
        let virt = Virtual::new(
            views.clone(),
            real.clone(),
            kernel.clone(),
            EventRelay::start(mountpoint.into())?,
        );
        let router = Router { real, virt, views, rename_sources: Default::default(), owner };
        let workers = Arc::new(LeaderFollowers::default());
        let adapter = Adapter::new(router, workers.clone());
        let session = Session::new(adapter, mountpoint, &config).map_err(explain_failure)?;

        let own = mounts()?.into_iter().rfind(|mount| mount.daemon == std::process::id());
        let entry =
            own.ok_or_else(|| io::Error::other("the new mount is not in the mount table"))?;
        let cleaner = (!options.private).then(|| MountCleaner::start(&entry)).transpose()?;
        kernel.connect(session.notifier(), session.as_fd().as_raw_fd())?;

        workers.connect(session.as_fd().try_clone_to_owned()?);

        let (ended, session_ended) = channel();
        let notify = on_end.clone();
        std::thread::Builder::new().name("session".into()).spawn(move || {
            // The user namespace gave us capabilities that would override the modes of our own
            // files.
            if options.user_namespace && owner != 0 {
                let none = CapabilitySet::empty();
                let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
                let _ = rustix::thread::set_capabilities(None, sets);
            }
            if let Err(error) = session.run() {
                tracing::error!("the FUSE session failed: {error}");
            }
            let _ = ended.send(());
            notify();
        })?;
        let (table, watched) =
            (std::fs::File::open(lensfs_tree::procfs::MOUNT_TABLE)?, entry.clone());
        // A lazy unmount of a busy mount does not end the session.
        std::thread::Builder::new().name("mount-table".into()).spawn(move || {
            while is_mounted(&watched) {
                let _ = poll(&mut [PollFd::new(&table, PollFlags::PRI)], None);
            }
            on_end();
        })?;
        Ok(Mounted { entry, cleaner, session_ended })
    }

    /// Unmounts, busy or not. Programs still inside get errors once this process ends.
    pub fn end(self) -> io::Result<()> {
        if is_mounted(&self.entry) {
            write_back_mappings(self.entry.mountpoint.clone());
            detach(&self.entry.mountpoint)?;
        }
        let _ = self.session_ended.recv_timeout(BUSY_PATIENCE);
        self.cleaner.into_iter().for_each(MountCleaner::dismiss);
        Ok(())
    }
}

/// Compares FUSE connections, since the mountpoint's path changes if a parent is renamed.
fn is_mounted(entry: &MountEntry) -> bool {
    let same =
        |mount: &MountEntry| (mount.daemon, &mount.connection) == (entry.daemon, &entry.connection);
    mounts().map_or(true, |all| all.iter().any(same))
}

/// Pages changed through a shared mapping are the only data that the source may not have yet.
fn write_back_mappings(mountpoint: PathBuf) {
    let (done, wait) = channel();
    let _ = std::thread::Builder::new().spawn(move || {
        crate::sys::isolate_descriptors(None);
        let _ = done.send(std::fs::File::open(mountpoint).map(rustix::fs::syncfs).is_ok());
    });
    let _ = wait.recv_timeout(SYNC_PATIENCE);
}

fn config(tree: &Tree, options: MountOptions) -> io::Result<Config> {
    let mut config = Config::default();
    config.n_threads = Some(WORKERS);
    config.acl = if options.allow_other { SessionACL::All } else { SessionACL::Owner };
    let source = rustix::fs::fstatvfs(tree.root())?.f_flag;
    let privileged = geteuid().is_root() && !options.user_namespace;
    let wanted = [
        (true, MountOption::FSName(device_name(std::process::id(), tree.path()))),
        (true, MountOption::Subtype("lensfs".into())),
        (true, MountOption::DefaultPermissions),
        (options.read_only, MountOption::RO),
        (source.contains(StatVfsMountFlags::NOEXEC), MountOption::NoExec),
        (privileged && !source.contains(StatVfsMountFlags::NODEV), MountOption::Dev),
        (privileged && !source.contains(StatVfsMountFlags::NOSUID), MountOption::Suid),
    ];
    config.mount_options =
        wanted.into_iter().filter_map(|(on, option)| on.then_some(option)).collect();
    Ok(config)
}

fn check_device() -> io::Result<()> {
    let Err(error) = std::fs::File::options().read(true).write(true).open("/dev/fuse") else {
        return Ok(());
    };
    let fix = match error.kind() {
        io::ErrorKind::PermissionDenied => "as root, run `chmod 666 /dev/fuse`",
        _ => {
            "run `modprobe fuse`, or start the container with `--device /dev/fuse --cap-add SYS_ADMIN`"
        }
    };
    let message = format!(
        "cannot open /dev/fuse: {error}; {fix}. `lensfs cat` and `lensfs edit` work without it"
    );
    Err(io::Error::new(error.kind(), message))
}

fn explain_failure(error: io::Error) -> io::Error {
    let message = error.to_string();
    let fix = if Command::new("fusermount3").arg("-V").output().is_err() {
        "fusermount3 is not installed: install the fuse3 package"
    } else if message.contains("allow_other") {
        "--allow-other needs root, or the line `user_allow_other` in /etc/fuse.conf"
    } else {
        "you must be able to write to the mountpoint, and a container needs `--cap-add SYS_ADMIN`"
    };
    io::Error::new(error.kind(), format!("{}; {fix}", message.trim()))
}
