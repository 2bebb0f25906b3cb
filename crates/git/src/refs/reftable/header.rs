//! The header that starts a table, and that its footer repeats.

use crate::bytes::{SHA1_BYTES, SHA256_BYTES, take};

pub struct Header {
    pub hash_bytes: usize,
    /// What blocks are padded to, or 0 if they are not.
    pub block_size: usize,
    pub min_update_index: u64,
    pub max_update_index: u64,
}

impl Header {
    pub fn parse(rest: &mut &[u8]) -> Option<Header> {
        *rest = rest.strip_prefix(b"REFT")?;
        let ([version], block_size) = (take(rest)?, from_u24(take(rest)?));
        let min_update_index = u64::from_be_bytes(take(rest)?);
        let max_update_index = u64::from_be_bytes(take(rest)?);
        let hash_bytes = match version {
            1 => SHA1_BYTES,
            2 => match &take(rest)? {
                b"sha1" => SHA1_BYTES,
                b"s256" => SHA256_BYTES,
                _ => return None,
            },
            _ => return None,
        };
        Some(Header { hash_bytes, block_size, min_update_index, max_update_index })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (version, hash) = if self.hash_bytes == SHA1_BYTES { (1, "") } else { (2, "s256") };
        let [min, max] = [self.min_update_index, self.max_update_index].map(u64::to_be_bytes);
        [&b"REFT"[..], &[version], &to_u24(self.block_size), &min, &max, hash.as_bytes()].concat()
    }
}

pub fn from_u24([high, middle, low]: [u8; 3]) -> usize {
    u32::from_be_bytes([0, high, middle, low]) as usize
}

pub fn to_u24(value: usize) -> [u8; 3] {
    let [_, rest @ ..] = (value as u32).to_be_bytes();
    rest
}
