//! Paths as git writes them: in double quotes with C escapes, unless they are plain.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::scan::show;

const ESCAPES: [(u8, u8); 9] = [
    (b'a', 7),
    (b'b', 8),
    (b't', b'\t'),
    (b'n', b'\n'),
    (b'v', 11),
    (b'f', 12),
    (b'r', b'\r'),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

pub fn quote(prefix: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let shown = show(bytes);
    if shown.as_bytes() == bytes
        && !shown.contains(['"', '\\', '\t', '\n', '\r'])
        && !shown.ends_with(' ')
    {
        return format!("{prefix}{shown}");
    }
    let escape = |&byte: &u8| match ESCAPES.iter().find(|(_, raw)| *raw == byte) {
        Some((letter, _)) => format!("\\{}", char::from(*letter)),
        None if byte.is_ascii_graphic() || byte == b' ' => char::from(byte).to_string(),
        None => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}{}\"", bytes.iter().map(escape).collect::<String>())
}

/// The quoted path that `text` starts with, and what follows it.
pub fn split_quoted(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (mut rest, mut bytes) = (text.strip_prefix(b"\"")?, Vec::new());
    loop {
        let (byte, length) = match rest {
            [b'"', after @ ..] => return Some((bytes, after)),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), 4)
            }
            [b'\\', letter, ..] => (ESCAPES.iter().find(|(known, _)| known == letter)?.1, 2),
            _ => (*rest.first()?, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

pub fn unquote(text: &[u8]) -> PathBuf {
    OsString::from_vec(split_quoted(text).map_or_else(|| text.to_vec(), |(bytes, _)| bytes)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_round_trips() {
        assert_eq!(quote("a/", Path::new("é x")), "a/é x");
        for bytes in [&b"plain"[..], b"\"q\"", b"t\tn\n\\", b"\xe9", b"end ", "\u{202e}".as_bytes()]
        {
            let path = Path::new(std::ffi::OsStr::from_bytes(bytes));
            assert_eq!(unquote(quote("", path).as_bytes()), path);
        }
    }
}
