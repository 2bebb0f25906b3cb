//! Laying out an index file.

use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::IndexFormat;
use super::entry::{FullIndexEntry, HAS_MORE_FLAGS, NAME_LENGTH, Stat};
use crate::bytes::{SHA1_BYTES, put_varint};

/// The entries must be in order. Each is written with the stat data beside it.
pub fn index_file(entries: &[(&FullIndexEntry, Stat)], format: IndexFormat) -> Vec<u8> {
    let version: u32 = match format.version {
        4 => 4,
        _ if entries.iter().any(|(entry, _)| entry.more_flags != 0) => 3,
        _ => 2,
    };
    let mut out = [*b"DIRC", version.to_be_bytes(), (entries.len() as u32).to_be_bytes()].concat();
    let mut previous = &[][..];
    for (entry, stat) in entries {
        let start = out.len();
        stat.put(entry.mode, &mut out);
        out.extend(&entry.id[..format.hash_bytes]);
        let flags = entry.flags | entry.path.len().min(NAME_LENGTH.into()) as u16;
        match entry.more_flags {
            0 => out.extend(flags.to_be_bytes()),
            more => out.extend([flags | HAS_MORE_FLAGS, more].map(u16::to_be_bytes).as_flattened()),
        }
        if version == 4 {
            let kept = previous.iter().zip(&entry.path).take_while(|(a, b)| a == b).count();
            put_varint(&mut out, previous.len() - kept);
            out.extend(&entry.path[kept..]);
            out.push(0);
            previous = &entry.path;
        } else {
            out.extend(&entry.path);
            out.resize(start + (out.len() - start + 1).next_multiple_of(8), 0);
        }
    }
    if format.is_sparse || entries.iter().any(|(entry, _)| entry.path.ends_with(b"/")) {
        out.extend(b"sdir\0\0\0\0");
    }
    out.extend(checksum(&out, format.hash_bytes));
    out
}

pub fn checksum(bytes: &[u8], hash_bytes: usize) -> Vec<u8> {
    match hash_bytes {
        SHA1_BYTES => Sha1::digest(bytes).to_vec(),
        _ => Sha256::digest(bytes).to_vec(),
    }
}
