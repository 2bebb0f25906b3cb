//! What the mount asks of the kernel when it starts.

use fuser::{InitFlags, KernelConfig};

pub const MAX_WRITE: u32 = 1 << 20;

pub fn negotiate(config: &mut KernelConfig) {
    for wanted in [
        InitFlags::FUSE_ATOMIC_O_TRUNC,
        InitFlags::FUSE_AUTO_INVAL_DATA,
        InitFlags::FUSE_CACHE_SYMLINKS,
        InitFlags::FUSE_DONT_MASK,
        InitFlags::FUSE_DO_READDIRPLUS,
        InitFlags::FUSE_FLOCK_LOCKS,
        InitFlags::FUSE_HANDLE_KILLPRIV_V2,
        InitFlags::FUSE_PARALLEL_DIROPS,
        InitFlags::FUSE_POSIX_ACL,
        InitFlags::FUSE_POSIX_LOCKS,
    ] {
        if config.add_capabilities(wanted).is_err() {
            tracing::warn!("the kernel does not offer {wanted:?}");
        }
    }
    // Both are within what fuser accepts.
    let _ = config.set_max_write(MAX_WRITE);
    let _ = config.set_max_background(64);
}
