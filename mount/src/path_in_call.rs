//! Finding out whether the path in a system call ends at a name, or continues below it.
//!
//! `.@changes` is a file by itself, and a directory in `.@changes/HEAD`. A lookup must say which,
//! but the kernel sends the same request for both. So the path is read from the waiting thread's
//! memory.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use lensfs_tree::procfs::{directory_of, read};

const LONGEST_PATH: usize = 4096;
/// Microseconds before each try. A request can arrive before its sender sleeps, and `/proc` shows
/// no system call for a running thread.
const PAUSES: [u64; 8] = [0, 20, 50, 200, 1000, 5000, 20_000, 50_000];

/// Whether a `/` follows `name` in the path that a thread is resolving. Reading that path takes the
/// right to trace the thread. Without it, the thread's command line is searched instead.
pub fn walks_through(thread: u32, name: &OsStr) -> bool {
    let name = name.as_bytes();
    let in_call = paths_in_call(thread).into_iter().find_map(|path| {
        let mut names = path.split(|byte| *byte == b'/');
        names.find(|one| *one == name).map(|_| names.next().is_some())
    });
    in_call
        .unwrap_or_else(|| is_in_command_line(&read(thread, "cmdline").unwrap_or_default(), name))
}

fn is_in_command_line(line: &[u8], name: &[u8]) -> bool {
    line.windows(name.len() + 1).any(|window| window.strip_suffix(b"/") == Some(name))
}

/// The strings that the system call's first two arguments point to. In every call that reads a file
/// by name, one of them is the path.
fn paths_in_call(thread: u32) -> Vec<Vec<u8>> {
    let memory = directory_of(thread).and_then(|dir| File::open(dir + "/mem").ok());
    let Some(memory) = memory else { return Vec::new() };
    let mut looks = PAUSES.into_iter().map_while(|pause| {
        std::thread::sleep(Duration::from_micros(pause));
        read(thread, "syscall")
    });
    let call = looks.find(|call| !call.starts_with(b"running")).unwrap_or_default();
    let string_at = |word: &str| {
        let address = u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()?;
        let mut bytes = vec![0; LONGEST_PATH];
        let length = memory.read_at(&mut bytes, address).ok()?;
        bytes.truncate(bytes[..length].iter().position(|byte| *byte == 0)?);
        Some(bytes)
    };
    String::from_utf8_lossy(&call).split(' ').skip(1).take(2).filter_map(string_at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_goes_on_only_past_that_very_name() {
        assert!(is_in_command_line(b"cat\0src/.@changes,diff/HEAD\0", b".@changes,diff"));
        assert!(!is_in_command_line(b"cat\0.@changes\0.@changes,diff/HEAD\0", b".@changes"));
    }
}
