//! A patch that `git apply` takes whatever the files are: binary ones and changes of type too.

use std::io::Write;
use std::path::Path;

use lensfs_edit::patch::{Style, patch};
use lensfs_edit::{Change, Version};
use lensfs_text::scan::{Encoding, mask, secrets};
use sha1::Digest;

const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BYTES_PER_LINE: usize = 52;

pub struct PatchFormat<'a> {
    /// The workspace's path in its repository.
    pub prefix: &'a Path,
    pub mask_secrets: bool,
    /// Whether binary files are given, and not just named.
    pub binary: bool,
    /// How the repository names its objects.
    pub is_sha256: bool,
}

impl PatchFormat<'_> {
    pub fn write(&self, changes: &[Change]) -> Vec<u8> {
        let placed = |side: &Option<Version>| {
            side.clone().map(|version| Version { path: self.prefix.join(&version.path), ..version })
        };
        let mut all = Vec::new();
        for change in changes {
            let (old, new) = (placed(&change.before), placed(&change.after));
            match change
                .both()
                .is_some_and(|(old, new)| old.metadata.is_link() != new.metadata.is_link())
            {
                true => all.extend([Change::new(old, None), Change::new(None, new)]),
                false => all.push(Change::new(old, new)),
            }
        }
        // What gives up a path goes before what takes it: removals, then moves, then the rest.
        all.sort_by_key(|change| (change.after.is_some(), change.leaves().is_none()));
        let text: Vec<u8> = all.iter().flat_map(|change| self.one(change)).collect();
        // The files are masked already, but not their names.
        if self.mask_secrets { mask(&text, &secrets(&text)) } else { text }
    }

    fn one(&self, change: &Change) -> Vec<u8> {
        let style =
            Style { context: 3, mask_secrets: self.mask_secrets, binary: false, terse: false };
        let mut text = patch(&[change], style);
        // In reverse, some versions of git make a plain file of whatever has no `new mode`.
        let removed = change.before.as_ref().filter(|_| change.after.is_none());
        if let Some(mode) = removed.map(|it| it.metadata.git_mode()).filter(|it| *it != 0o100644) {
            let at = lensfs_text::lines::line_end(&text, lensfs_text::lines::line_end(&text, 0));
            text.splice(at..at, format!("new mode {mode:o}\n").into_bytes());
        }
        let is_text = |side: &Version| side.document.encoding == Encoding::Plain;
        let is_binary =
            !change.before.iter().chain(&change.after).all(is_text) && !change.runs().is_empty();
        if is_binary && self.binary {
            // The last line only says that the files differ.
            text.truncate(lensfs_text::lines::line_start(&text, text.len() - 1));
            let [old, new] =
                [&change.before, &change.after].map(|it| it.as_ref().map(Version::bytes));
            let _ = writeln!(text, "index {}..{}\nGIT binary patch", self.id(old), self.id(new));
            [new, old].into_iter().for_each(|bytes| literal(&mut text, bytes.unwrap_or_default()));
        }
        text
    }

    fn id(&self, bytes: Option<&[u8]>) -> String {
        fn of<D: Digest>(bytes: Option<&[u8]>) -> String {
            let header = |bytes: &[u8]| D::new_with_prefix(format!("blob {}\0", bytes.len()));
            let id = bytes.map(|bytes| header(bytes).chain_update(bytes).finalize());
            id.unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect()
        }
        if self.is_sha256 { of::<sha2::Sha256>(bytes) } else { of::<sha1::Sha1>(bytes) }
    }
}

/// Deflated, in lines of base 85 that each start with a letter for their length.
fn literal(out: &mut Vec<u8>, bytes: &[u8]) {
    let _ = writeln!(out, "literal {}", bytes.len());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(BYTES_PER_LINE) {
        out.push(BASE85[9 + line.len()]);
        for group in line.chunks(4) {
            let number =
                (0..4).fold(0, |sum, at| sum << 8 | u32::from(*group.get(at).unwrap_or(&0)));
            out.extend((0..5).rev().map(|digit| BASE85[(number / 85u32.pow(digit) % 85) as usize]));
        }
        out.push(b'\n');
    }
    out.push(b'\n');
}
