//! What `gitattributes(5)` say of a file, and the line endings that follow from that.

use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;

use super::Repo;
use lensfs_text::lines::bom_length;
use lensfs_text::quoting::split_quoted;
use lensfs_text::scan::show_line;
use lensfs_workspace::document::hash;
use lensfs_workspace::failure::Result;
use lensfs_workspace::source::{Checkout, Rules};

pub const FILE_NAME: &str = ".gitattributes";
const MACRO_DEPTH: usize = 4;

#[derive(Clone, Default)]
pub struct GitAttributes {
    text: Option<TextAttribute>,
    writes_crlf: bool,
    /// What converts it on its way into git, which lensfs does not: a filter, or an encoding.
    pub filter: Option<String>,
    /// Its lines are not for reading.
    pub is_generated: bool,
    pub merge: MergeDriver,
}

/// Of those that are built into git. A program that a repository names is never run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum MergeDriver {
    #[default]
    Text,
    Union,
    Binary,
}

#[derive(Clone, Copy, PartialEq)]
enum TextAttribute {
    Always,
    IfItLooksSo,
}

struct AttributeLine {
    subject: LineSubject,
    words: Vec<Vec<u8>>,
}

enum LineSubject {
    Paths(Rules),
    Macro(Vec<u8>),
}

/// Files that have been parsed, by their content.
pub struct AttributeCache(quick_cache::sync::Cache<u128, Arc<[AttributeLine]>>);

impl AttributeCache {
    pub fn new() -> AttributeCache {
        AttributeCache(quick_cache::sync::Cache::new(64))
    }

    fn parsed(&self, file: &[u8]) -> Arc<[AttributeLine]> {
        let key = hash(file);
        self.0.get(&key).unwrap_or_else(|| {
            let lines: Arc<[AttributeLine]> =
                file[bom_length(file)..].lines().filter_map(parse).collect();
            self.0.insert(key, lines.clone());
            lines
        })
    }
}

fn parse(line: &[u8]) -> Option<AttributeLine> {
    let line = line.trim_ascii();
    let (pattern, rest) = split_quoted(line).or_else(|| {
        let (pattern, rest) = line.split_at(line.find_byteset(b" \t")?);
        Some((pattern.into(), rest))
    })?;
    let subject = match pattern.strip_prefix(b"[attr]") {
        _ if matches!(pattern.first(), Some(b'#' | b'!')) => return None,
        Some(name) => LineSubject::Macro(name.into()),
        None => LineSubject::Paths(Rules::default().with_gitignore(&pattern, Path::new(""))),
    };
    Some(AttributeLine { subject, words: rest.fields().map(Into::into).collect() })
}

/// The words for one path, the one that wins last.
#[derive(Default)]
struct Words<'a>(Vec<&'a [u8]>);

impl<'a> Words<'a> {
    fn add(&mut self, words: &'a [Vec<u8>], macros: &[&'a AttributeLine], depth: usize) {
        for word in words {
            self.0.push(word);
            let is_it = |line: &&&AttributeLine| matches!(&line.subject, LineSubject::Macro(name) if name == word);
            match macros.iter().rfind(is_it) {
                Some(line) if depth < MACRO_DEPTH => self.add(&line.words, macros, depth + 1),
                _ if word == b"binary" => self.0.extend([&b"-text"[..], b"-diff", b"-merge"]),
                _ => {}
            }
        }
    }

    /// `true` and `false` stand for set and unset.
    fn value(&self, name: &str) -> Option<&'a [u8]> {
        let value = |word: &&'a [u8]| match word.split_once_str("=") {
            Some((key, value)) => (key == name.as_bytes()).then_some(Some(value)),
            None => match word.strip_suffix(name.as_bytes())? {
                b"" => Some(Some(&b"true"[..])),
                b"-" => Some(Some(&b"false"[..])),
                b"!" => Some(None),
                _ => None,
            },
        };
        self.0.iter().rev().find_map(value).flatten()
    }

    fn attributes(&self, checkout: &Checkout) -> GitAttributes {
        let (text, eol) = (self.value("text").or(self.value("crlf")), self.value("eol"));
        let named = |name| self.value(name).filter(|value| *value != b"false");
        GitAttributes {
            text: match (text, eol) {
                (Some(b"false"), _) => None,
                (Some(b"auto"), _) => Some(TextAttribute::IfItLooksSo),
                (Some(b"true" | b"input"), _) | (_, Some(b"lf" | b"crlf")) => {
                    Some(TextAttribute::Always)
                }
                _ => checkout.guesses_text.then_some(TextAttribute::IfItLooksSo),
            },
            writes_crlf: match (text, eol) {
                (_, Some(b"crlf")) => true,
                (Some(b"input"), _) | (_, Some(b"lf")) => false,
                _ => checkout.writes_crlf,
            },
            filter: named("filter").or(named("working-tree-encoding")).map(show_line),
            merge: match self.value("merge") {
                Some(b"union") => MergeDriver::Union,
                Some(b"false" | b"binary") => MergeDriver::Binary,
                _ => MergeDriver::Text,
            },
            is_generated: named("linguist-generated").is_some()
                || self.value("diff") == Some(b"false"),
        }
    }
}

impl Repo {
    /// `path` is as git names it, and so is what `read` is asked for.
    pub(super) fn attributes(
        &self,
        path: &Path,
        read: impl Fn(&Path) -> Result<Option<Vec<u8>>>,
    ) -> Result<GitAttributes> {
        let (checkout, top) = (&self.settings().checkout, Path::new(""));
        let [first, last] = &checkout.attributes;
        let mut files = vec![(top, self.attribute_files.parsed(last))];
        for dir in path.ancestors().skip(1) {
            let file = read(&dir.join(FILE_NAME))?;
            files.extend(file.map(|file| (dir, self.attribute_files.parsed(&file))));
        }
        files.push((top, self.attribute_files.parsed(first)));
        let lines = || {
            files.iter().rev().flat_map(|(dir, lines)| lines.iter().map(move |line| (*dir, line)))
        };
        let is_macro = |line: &&AttributeLine| matches!(line.subject, LineSubject::Macro(_));
        let macros: Vec<&AttributeLine> = lines().map(|(_, line)| line).filter(is_macro).collect();
        let mut words = Words::default();
        for (dir, line) in lines() {
            if let (LineSubject::Paths(pattern), Ok(below)) =
                (&line.subject, path.strip_prefix(dir))
                && pattern.git_ignores(below, false)
            {
                words.add(&line.words, &macros, 0);
            }
        }
        Ok(words.attributes(checkout))
    }

    /// Of a path from the root, by the files that are there now.
    pub fn live_attributes(&self, path: &Path) -> GitAttributes {
        let top = &self.settings().places.work_tree;
        let read =
            |file: &Path| Ok(super::read_file(&self.tree, &top.join(file)).map(|(bytes, _)| bytes));
        self.git_path(path).and_then(|path| self.attributes(&path, read).ok()).unwrap_or_default()
    }
}

impl GitAttributes {
    pub fn is_lfs(&self) -> bool {
        self.filter.as_deref() == Some("lfs")
    }

    pub fn normalizes_endings(&self) -> bool {
        self.text.is_some()
    }

    pub fn may_write_crlf(&self) -> bool {
        self.text.is_some() && self.writes_crlf
    }

    /// A blob as a checkout has it, if that differs.
    pub fn checked_out(&self, blob: &[u8]) -> Option<Vec<u8>> {
        let is_plain_text = || !blob.contains(&b'\r') && !looks_binary(blob);
        (self.may_write_crlf() && (self.text == Some(TextAttribute::Always) || is_plain_text()))
            .then(|| blob.replace("\r\n", "\n").replace("\n", "\r\n"))
    }

    /// A file as git would store it over `committed`, if that differs.
    pub fn checked_in(&self, file: &[u8], committed: &[u8]) -> Option<Vec<u8>> {
        let converts = file.contains_str("\r\n")
            && (self.text? == TextAttribute::Always
                || !(looks_binary(file) || committed.contains_str("\r\n")));
        converts.then(|| file.replace("\r\n", "\n"))
    }
}

/// As git judges before it converts: a NUL, a lone CR, or over one control character in 128.
fn looks_binary(bytes: &[u8]) -> bool {
    let text = bytes.strip_suffix(b"\x1a").unwrap_or(bytes);
    let is_odd = |byte: &&u8| byte.is_ascii_control() && !b"\x08\t\n\x0c\r\x1b".contains(byte);
    let odd = text.iter().filter(is_odd).count();
    let printable = text.iter().filter(|byte| !matches!(byte, b'\r' | b'\n')).count() - odd;
    text.contains(&0)
        || text.find_iter("\r").any(|at| text.get(at + 1) != Some(&b'\n'))
        || printable >> 7 < odd
}
