//! File leases (`F_SETLEASE`). They tell whether a file is open elsewhere, and delay the next open.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};

/// The same on every architecture, and missing from `libc`.
const F_SETSIG: i32 = 10;
/// Far longer than lensfs holds a lease.
const LEASE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Openers {
    /// Those with a writable descriptor or mapping. Our own descriptor must be read-only.
    Writers,
    /// Every descriptor but ours. `O_PATH` descriptors do not count.
    Anyone,
}

/// While a lease is held, a conflicting open waits, or fails if it is `O_NONBLOCK`. So hold it
/// briefly, and make no such open meanwhile.
pub struct Lease<'a> {
    file: BorrowedFd<'a>,
    kind: i32,
}

impl<'a> Lease<'a> {
    /// Fails with `EAGAIN` if any of `openers` has the file open. Any other error means that this
    /// is unknown: the file is another user's, or its filesystem has no leases.
    pub fn take(file: BorrowedFd<'a>, openers: Openers) -> Result<Lease<'a>> {
        let kind = if openers == Openers::Writers { libc::F_RDLCK } else { libc::F_WRLCK };
        // A conflicting open signals the holder. The default `SIGIO` would kill us; `SIGURG` is
        // ignored.
        fcntl(file, F_SETSIG, libc::SIGURG)?;
        fcntl(file, libc::F_SETLEASE, kind).map(|_| Lease { file, kind })
    }

    pub fn is_on(&self, file: impl AsFd) -> bool {
        self.file.as_raw_fd() == file.as_fd().as_raw_fd()
    }

    /// Whether an open is waiting for it.
    pub fn is_wanted(&self) -> bool {
        fcntl(self.file, libc::F_GETLEASE, 0) != Ok(self.kind)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // Closing is not enough: a child between `fork` and `exec` may share the descriptor.
        let _ = fcntl(self.file, libc::F_SETLEASE, libc::F_UNLCK);
    }
}

/// Whether any of `openers`, in any process, has this regular file open. `None` if unknown.
pub fn is_open(file: impl AsFd, openers: Openers) -> Option<bool> {
    match Lease::take(file.as_fd(), openers) {
        Ok(_) => Some(false),
        Err(errno) => (errno == Errno::AGAIN).then_some(true),
    }
}

/// Retries an `O_NONBLOCK` open for as long as a lease makes it fail.
pub fn outwait_lease<T>(open: impl Fn() -> Result<T>) -> Result<T> {
    let mut since = None;
    loop {
        match open() {
            Err(Errno::AGAIN)
                if since.get_or_insert_with(Instant::now).elapsed() < LEASE_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_micros(100))
            }
            result => return result,
        }
    }
}

fn fcntl(file: BorrowedFd<'_>, command: i32, argument: i32) -> Result<i32> {
    // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_lease_tells_of_openers_and_holds_back_the_next() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("f");
        let (writer, file) = (File::create(&path).unwrap(), File::open(&path).unwrap());
        assert_eq!(is_open(&file, Openers::Writers), Some(true));
        drop(writer);
        let reader = File::open(&path).unwrap();
        assert_eq!(is_open(&file, Openers::Writers), Some(false));
        assert_eq!(is_open(&file, Openers::Anyone), Some(true));
        drop(reader);
        assert_eq!(is_open(&file, Openers::Anyone), Some(false));

        let lease = Lease::take(file.as_fd(), Openers::Writers).unwrap();
        assert!(!lease.is_wanted());
        let tree = crate::Tree::new(dir.path()).unwrap();
        let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK;
        std::thread::scope(|scope| {
            let opener = scope.spawn(|| tree.open("f".as_ref(), flags));
            while !lease.is_wanted() {
                std::thread::yield_now();
            }
            drop(lease);
            opener.join().unwrap().unwrap();
        });
    }
}
