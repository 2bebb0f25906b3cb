//! The kernel's mount table, which is the only record of lensfs mounts.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use lensfs_tree::procfs::{MountRow, mount_table};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountEntry {
    pub mountpoint: PathBuf,
    pub source: PathBuf,
    pub daemon: u32,
    pub owner: u32,
    pub read_only: bool,
    /// The connection's name under `/sys/fs/fuse/connections`.
    pub(crate) connection: String,
}

/// Every lensfs mount in this mount namespace, oldest first.
pub fn mounts() -> std::io::Result<Vec<MountEntry>> {
    Ok(mount_table()?.into_iter().filter_map(entry_of).collect())
}

/// The name that a mount shows as its device: `lensfs:PID:SOURCE`, in bytes that are safe in
/// mount options.
pub(crate) fn device_name(daemon: u32, source: &Path) -> String {
    let encode = |&byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let source: String = source.as_os_str().as_bytes().iter().map(encode).collect();
    format!("lensfs:{daemon}:{}", &source[..source.len().min(3000)])
}

fn entry_of(row: MountRow) -> Option<MountEntry> {
    if !row.filesystem.starts_with("fuse") || !row.is_whole {
        return None;
    }
    let (daemon, source) = row.source.strip_prefix("lensfs:")?.split_once(':')?;
    let owner = row.filesystem_options.split(',').find_map(|it| it.strip_prefix("user_id="))?;
    Some(MountEntry {
        mountpoint: unescape(&row.mountpoint, b'\\', 3, 8),
        source: unescape(source.as_bytes(), b'%', 2, 16),
        daemon: daemon.parse().ok()?,
        owner: owner.parse().ok()?,
        read_only: row.read_only,
        connection: row.device.split_once(':')?.1.to_owned(),
    })
}

fn unescape(mut field: &[u8], lead: u8, digits: usize, radix: u32) -> PathBuf {
    let mut bytes = Vec::new();
    while let Some((&first, rest)) = field.split_first() {
        let code = rest.get(..digits).filter(|_| first == lead);
        let code =
            code.and_then(|code| u8::from_str_radix(std::str::from_utf8(code).ok()?, radix).ok());
        bytes.push(code.unwrap_or(first));
        field = if code.is_some() { &rest[digits..] } else { rest };
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_survive_the_table() {
        let name = device_name(7, Path::new("/a b,c%"));
        let line = format!(
            "40 1 0:52 / /m\\040n ro,nosuid shared:1 - fuse.lensfs {name} ro,user_id=9,group_id=9"
        );
        let parse = |line| entry_of(MountRow::parse(line).unwrap());
        let entry = parse(line.as_bytes()).unwrap();
        assert_eq!((entry.mountpoint, entry.source), ("/m n".into(), "/a b,c%".into()));
        assert_eq!((entry.daemon, entry.owner, entry.read_only), (7, 9, true));
        assert_eq!(parse(b"40 1 8:1 / / rw - ext4 /dev/sda1 rw"), None);
    }
}
