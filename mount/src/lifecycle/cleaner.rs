//! Clears the mount if the daemon is killed.
//!
//! `auto_unmount` needs fusermount3 3.15 for a plain user. So a shell waits on a pipe from the
//! daemon. It is another program, in another process group, so that `pkill -9 lensfs` spares it.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::table::MountEntry;

/// Aborting first frees any thread of the daemon that still waits on the mount.
const SCRIPT: &str = r#"trap '' HUP INT TERM
read -r _ && exit
grep -qF "fs:$DAEMON:" /proc/self/mountinfo || exit
echo 1 > "/sys/fs/fuse/connections/$CONNECTION/abort"
umount -c -f -l -- "$MOUNTPOINT" || fusermount3 -u -z -- "$MOUNTPOINT""#;

pub struct MountCleaner(Child);

impl MountCleaner {
    pub fn start(mount: &MountEntry) -> io::Result<MountCleaner> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).current_dir("/").process_group(0);
        shell.env("DAEMON", mount.daemon.to_string()).env("CONNECTION", &mount.connection);
        shell.env("MOUNTPOINT", &mount.mountpoint).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(MountCleaner)
    }

    pub fn dismiss(mut self) {
        // Either call fails only if the shell has ended already.
        let _ = self.0.stdin.take().map(|mut pipe| pipe.write_all(b"\n"));
        let _ = self.0.wait();
    }
}
