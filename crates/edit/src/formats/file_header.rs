//! What stands above one file's hunks in a unified diff, plain or git's.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};

use super::PatchReader;
use lensfs_text::quoting::{split_quoted, unquote};
use lensfs_text::scan::show_path;
use lensfs_workspace::failure::{Result, fail};

#[derive(Default)]
pub struct FileHeader {
    pub old: PathBuf,
    pub new: PathBuf,
    /// The file, if `new` is not there.
    pub fallback: Option<PathBuf>,
    /// Whether git's `index` line says that the old file was empty.
    pub was_empty: bool,
    pub fate: Fate,
    pub old_mode: Option<u32>,
    pub new_mode: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Changed,
    Created,
    Removed,
    Renamed,
    Copied,
}

const NO_FILE: &str = "/dev/null";
/// git's names for empty content, by SHA-1 and by SHA-256.
const EMPTY_BLOBS: [&[u8]; 2] = [
    b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    b"473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];

/// Whether a header starts `skip` lines ahead.
pub fn starts(reader: &PatchReader<'_>, skip: usize) -> bool {
    let is = |ahead: usize, start: &[u8]| {
        reader.ahead(skip + ahead).is_some_and(|line| line.starts_with(start))
    };
    is(0, b"diff --git ") || (is(0, b"--- ") && is(1, b"+++ "))
}

pub fn parse(reader: &mut PatchReader<'_>) -> Result<FileHeader> {
    let mut header = FileHeader::default();
    let mut names = reader.take_after("diff --git ").map(git_names);
    if names.is_some() {
        while header.take_extended(reader)? {}
    }
    let named =
        names.as_ref().and_then(Option::as_ref).map(|(old, new)| without_prefixes(old, new));
    if starts(reader, 0)
        && let Some((old, new)) =
            reader.take_after("--- ").and_then(|old| Some((old, reader.take_after("+++ ")?)))
    {
        let ((old, was_absent), (new, is_absent)) = (name_and_absence(old), name_and_absence(new));
        header.fate = if was_absent {
            Fate::Created
        } else if is_absent {
            Fate::Removed
        } else {
            header.fate
        };
        names = Some(Some((old, new)));
    }
    if !matches!(header.fate, Fate::Renamed | Fate::Copied) {
        let path = named.or(names.flatten().map(|(old, new)| without_prefixes(&old, &new)));
        (header.new, header.fallback) =
            path.ok_or_else(|| reader.unexpected("--- and +++ lines that name the file"))?;
        header.old = header.new.clone();
    }
    if reader.ahead(0).is_some_and(is_binary_notice) {
        fail!(
            INVAL,
            "{}: a binary patch cannot be applied; send that file as content_b64",
            show_path(&header.new)
        );
    }
    Ok(header)
}

pub fn is_binary_notice(line: &[u8]) -> bool {
    line == b"GIT binary patch"
        || (line.starts_with(b"Binary files ") && line.ends_with(b" differ"))
}

impl FileHeader {
    /// Takes one of git's lines between `diff --git` and `---`, if one is next.
    fn take_extended(&mut self, reader: &mut PatchReader<'_>) -> Result<bool> {
        let mode = |text: &[u8]| match u32::from_str_radix(&text.trim_ascii().to_str_lossy(), 8) {
            Ok(mode) if matches!(mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFLNK) => {
                Ok(Some(mode))
            }
            _ => fail!(
                INVAL,
                "a diff can change files and symbolic links, but not a submodule or any other mode"
            ),
        };
        if let Some(text) = reader.take_after("old mode ") {
            self.old_mode = mode(text)?;
        } else if let Some(text) = reader.take_after("new mode ") {
            self.new_mode = mode(text)?;
        } else if let Some(text) = reader.take_after("new file mode ") {
            (self.fate, self.new_mode) = (Fate::Created, mode(text)?);
        } else if let Some(text) = reader.take_after("deleted file mode ") {
            (self.fate, self.old_mode) = (Fate::Removed, mode(text)?);
        } else if let Some(text) = reader.take_after("rename from ") {
            (self.fate, self.old) = (Fate::Renamed, unquote(text));
        } else if let Some(text) = reader.take_after("copy from ") {
            (self.fate, self.old) = (Fate::Copied, unquote(text));
        } else if let Some(text) =
            reader.take_after("rename to ").or_else(|| reader.take_after("copy to "))
        {
            self.new = unquote(text);
        } else if let Some(text) = reader.take_after("index ") {
            self.was_empty = text.split_once_str("..").is_some_and(|(hash, _)| {
                hash.len() >= 4 && EMPTY_BLOBS.iter().any(|blob| blob.starts_with(hash))
            });
            if let Some((_, text)) = text.split_once_str(" ") {
                self.old_mode = mode(text)?;
            }
        } else {
            return Ok(reader
                .take_after("similarity index ")
                .or_else(|| reader.take_after("dissimilarity index "))
                .is_some());
        }
        Ok(true)
    }
}

/// Names with spaces are not quoted, so the line is cut where its halves name one file.
fn git_names(text: &[u8]) -> Option<(PathBuf, PathBuf)> {
    let middle = split_quoted(text).map_or(text.len() / 2, |(_, rest)| text.len() - rest.len());
    let (old, new) = (unquote(&text[..middle]), unquote(text[middle..].strip_prefix(b" ")?));
    (old == new || below_first(&old) == below_first(&new)).then_some((old, new))
}

/// After a tab comes a time, and `diff -N` gives the start of 1970 for a missing file.
fn name_and_absence(text: &[u8]) -> (PathBuf, bool) {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?-u)\s+(\d{4}-\d\d-\d\d) (\d\d):(\d\d):([\d.]+)(?: ([-+])(\d\d):?(\d\d))?$";
        Regex::new(pattern).expect("a constant pattern")
    });
    let time = TIME.captures(text);
    let name = match text.split_once_str("\t") {
        Some((name, _)) => name,
        // A terminal or a mailer has made spaces of the tab.
        None => {
            text[..time.as_ref().map_or(text.len(), |time| time.get_match().start())].trim_ascii()
        }
    };
    let name = unquote(name);
    let is_absent = name == Path::new(NO_FILE) || time.is_some_and(|time| is_epoch(&time));
    (name, is_absent)
}

fn is_epoch(time: &Captures<'_>) -> bool {
    let number = |group: usize| time.get(group)?.as_bytes().to_str().ok()?.parse::<i32>().ok();
    let minutes = |group: usize| Some(60 * number(group)? + number(group + 1)?);
    let (Some(local), Some(zone)) = (minutes(2), minutes(6)) else { return false };
    let is_midnight = match (&time[1], &time[5]) {
        (b"1970-01-01", sign) => local == zone && (sign == b"+" || zone == 0),
        (b"1969-12-31", b"-") => local + zone == 24 * 60,
        _ => false,
    };
    is_midnight && time[4].iter().all(|digit| b"0.".contains(digit))
}

fn below_first(path: &Path) -> Option<PathBuf> {
    Some(path.components().skip(1).collect::<PathBuf>())
        .filter(|rest| path.is_relative() && rest.file_name().is_some())
}

/// The one file that two names stand for: `a/x b/x`, `old/x new/x`, `x.orig x` or `/dev/null b/x`.
/// As in git, that is the new name, unless it is the old one with something added: `x x.fixed`.
/// Then the new name is the fallback, as `a.c a.cpp` looks the same.
fn without_prefixes(old: &Path, new: &Path) -> (PathBuf, Option<PathBuf>) {
    let stripped = |path: &Path, prefix| path.strip_prefix(prefix).unwrap_or(path).to_owned();
    let extends = |long: &Path, short: &Path| {
        long.parent() == short.parent()
            && long.as_os_str().as_encoded_bytes().starts_with(short.as_os_str().as_encoded_bytes())
    };
    let (old, new) = match (below_first(old), below_first(new)) {
        _ if old == Path::new(NO_FILE) => return (stripped(new, "b"), None),
        _ if new == Path::new(NO_FILE) => return (stripped(old, "a"), None),
        (Some(old_rest), Some(new_rest))
            if old.iter().next() != new.iter().next()
                && (extends(&old_rest, &new_rest)
                    || extends(&new_rest, &old_rest)
                    || (old.starts_with("a") && new.starts_with("b"))) =>
        {
            (old_rest, new_rest)
        }
        _ => (old.to_owned(), new.to_owned()),
    };
    if old != new && extends(&new, &old) { (old, Some(new)) } else { (new, None) }
}

#[cfg(test)]
mod tests {
    use crate::formats::testing::check;

    #[test]
    fn two_names_stand_for_one_file() {
        for (old, new, file) in [
            ("a.txt", "a.txt.fixed", "a.txt"),
            ("a/d/f", "b/d/f~", "d/f"),
            ("d/f", "d/f.new", "d/f"),
            ("old/f.orig", "new/f", "f"),
            ("f.orig", "f", "f"),
            ("f", "g", "g"),
            ("a/f g\t", "b/f g\t", "f g"),
            ("f   2020-01-02 03:04:05 +0100", "f   2020-01-02 03:04:06 +0100", "f"),
            ("f\t1970-01-01 00:01:00.000000000 +0000", "f", "f"),
        ] {
            check(&format!("--- {old}\n+++ {new}\n@@\n-a\n"), &format!("{file}: [-a]"));
        }
    }

    #[test]
    fn the_start_of_1970_is_no_file() {
        for time in ["1970-01-01 01:00:00 +0100", "1969-12-31 19:00:00.000000000 -0500"] {
            check(&format!("--- a/f\n+++ b/f\t{time}\n@@\n-a\n"), "f: remove");
        }
    }

    #[test]
    fn extended_headers() {
        let rest = "old mode 100644\nnew mode 100755\nrename from f\nrename to g\n";
        check(&format!("diff --git a/f b/g\n{rest}"), "f: move g\nf: executable true");
        check("diff --git a/f b/g\ncopy from f\ncopy to g\n", "f: copy g");
        check("diff --git a/f b/f\nnew file mode 160000\n", "refused: submodule");
    }
}
