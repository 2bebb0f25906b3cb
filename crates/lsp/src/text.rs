//! Files and places in them, as the protocol names them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use gen_lsp_types::{Position, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use lensfs_text::lines::bom_length;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn uri_of(path: &Path) -> Uri {
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED)).into()
}

/// Takes each form that RFC 8089 has for a local file. Any other URI is kept as it is.
pub fn path_of(uri: &Uri) -> PathBuf {
    let local = || {
        let (scheme, rest) = uri.0.split_once(':')?;
        let (host, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/')?),
            None => ("", rest),
        };
        let is_here = host.is_empty() || host.eq_ignore_ascii_case("localhost");
        (scheme.eq_ignore_ascii_case("file") && is_here && path.starts_with('/')).then_some(path)
    };
    match local() {
        Some(path) => OsString::from_vec(percent_decode_str(path).collect()).into(),
        None => uri.0.clone().into(),
    }
}

/// What a server counts columns in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnUnit {
    Utf8,
    Utf16,
}

/// A file's text as a server gets it. Offsets are those of the file.
pub struct ServerText {
    /// With no byte-order mark, and `_` for each byte that is not UTF-8.
    pub string: String,
    mark: usize,
    /// To the protocol, a lone `\r` ends a line too.
    line_starts: Vec<usize>,
    unit: ColumnUnit,
}

impl ServerText {
    pub fn new(bytes: &[u8], unit: ColumnUnit) -> ServerText {
        let (mark, mut string) = (bom_length(bytes), String::with_capacity(bytes.len()));
        for chunk in bytes[mark..].utf8_chunks() {
            string.push_str(chunk.valid());
            string.extend(chunk.invalid().iter().map(|_| '_'));
        }
        let bytes = string.as_bytes();
        let ends = memchr::memchr2_iter(b'\n', b'\r', bytes)
            .filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        let line_starts = [0].into_iter().chain(ends.map(|at| at + 1)).collect();
        ServerText { string, mark, line_starts, unit }
    }

    pub fn position(&self, offset: usize) -> Position {
        let at = self.string.floor_char_boundary(offset.saturating_sub(self.mark));
        let line = self.line_starts.partition_point(|&start| start <= at) - 1;
        let before = self.string[self.line_starts[line]..at].chars();
        Position { line: line as u32, character: before.map(|c| self.width(c)).sum() }
    }

    /// A place past the end of its line, or of the text, is that end.
    pub fn offset(&self, position: Position) -> usize {
        let start =
            self.line_starts.get(position.line as usize).map_or(self.string.len(), |at| *at);
        let mut column = 0;
        let before = self.string[start..].chars().take_while(|&c| {
            column += self.width(c);
            column <= position.character && c != '\n' && c != '\r'
        });
        self.mark + start + before.map(char::len_utf8).sum::<usize>()
    }

    fn width(&self, c: char) -> u32 {
        (if self.unit == ColumnUnit::Utf8 { c.len_utf8() } else { c.len_utf16() }) as u32
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn columns_count_in_the_agreed_unit() {
        let bytes = [b"\xEF\xBB\xBF# \xE9\r\n\r", "'😀é' x".as_bytes()].concat();
        for (unit, character) in [(ColumnUnit::Utf8, 9), (ColumnUnit::Utf16, 6)] {
            let text = ServerText::new(&bytes, unit);
            assert_eq!(text.position(bytes.len() - 1), Position { line: 2, character });
            assert_eq!(text.offset(Position { line: 0, character: u32::MAX }), 6);
            assert_eq!(text.offset(Position { line: u32::MAX, character: 7 }), bytes.len());
        }
    }

    #[test]
    fn a_local_file_has_several_uris() {
        let path = |uri: &str| path_of(&uri.to_owned().into());
        for uri in ["file:///a%20b", "file:/a%20b", "file://localhost/a%20b", "FILE:///a b"] {
            assert_eq!(path(uri), Path::new("/a b"));
        }
        for uri in ["file://host/a", "jdt://contents/a", "file:a", "file://"] {
            assert_eq!(path(uri), Path::new(uri));
        }
    }

    proptest! {
        #![proptest_config(lensfs_workspace::testing::seeded())]

        #[test]
        fn every_name_and_letter_comes_back(name in any::<Vec<u8>>(), text in "[a😀é\r\n]*") {
            let path = Path::new("/").join(OsString::from_vec(name));
            prop_assert_eq!(path_of(&uri_of(&path)), path);
            let sent = ServerText::new(text.as_bytes(), ColumnUnit::Utf16);
            for (at, _) in text.char_indices().filter(|(_, c)| !c.is_control()) {
                prop_assert_eq!(sent.offset(sent.position(at)), at);
            }
        }
    }
}
