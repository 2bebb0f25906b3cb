//! The encodings that git's formats share.

pub const SHA1_BYTES: usize = 20;
pub const SHA256_BYTES: usize = 32;

pub fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// Seven bits in each byte, the highest first. Each further byte also adds one.
pub fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0u64;
    loop {
        let [byte] = take(rest)?;
        value |= u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

/// A varint that counts bytes.
pub fn length(rest: &mut &[u8]) -> Option<usize> {
    varint(rest)?.try_into().ok()
}

pub fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    let start = out.len();
    out.push(value as u8 & 0x7f);
    while value > 0x7f {
        value = (value >> 7) - 1;
        out.push(value as u8 | 0x80);
    }
    out[start..].reverse();
}

pub fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// `None` unless it is a whole object id.
pub fn id_from_hex(text: &[u8]) -> Option<Vec<u8>> {
    if ![2 * SHA1_BYTES, 2 * SHA256_BYTES].contains(&text.len()) {
        return None;
    }
    let digit = |byte| char::from(byte).to_digit(16).map(|it| it as u8);
    text.as_chunks().0.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?)).collect()
}
