//! The names that a file mentions, with the imports and qualifiers that show where each comes from.

use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use lensfs_text::words::is_word_byte;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use crate::imports::{ImportStatement, import_statements};

pub type WordHash = u64;

const KEYWORDS: [&str; 9] =
    ["as", "const", "export", "from", "import", "let", "require", "type", "var"];

#[derive(Default)]
pub struct Mentions {
    pub words: FxHashMap<WordHash, WordUses>,
    pub imports: Vec<Import>,
}

#[derive(Default)]
pub struct WordUses {
    /// How often it stands alone, and how often after `.`, `->` or `::`.
    pub alone: u32,
    pub qualified: u32,
    /// The first few words that qualify it, such as `a` in `a.name`.
    pub qualifiers: Vec<WordHash>,
}

pub struct Import {
    pub names: FxHashSet<WordHash>,
    pub origin: ImportSource,
}

pub enum ImportSource {
    /// A file without its extension, or a directory.
    Path(PathBuf),
    /// The parts of a module's name, which need not be a path.
    Module(FxHashSet<WordHash>),
}

pub fn word(text: &[u8]) -> WordHash {
    xxh3_64(text)
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !is_word_byte(byte)).filter(|word| !word.is_empty())
}

/// Each word, and each of its parts: the crate `grep_searcher` may live in `searcher`.
pub fn module_parts(text: &[u8]) -> impl Iterator<Item = WordHash> {
    words(text).flat_map(|whole| whole.split_str("_").chain([whole])).map(word)
}

impl Mentions {
    /// `code` has its comments blanked.
    pub fn of(path: &Path, code: &[u8]) -> Mentions {
        const MOST_QUALIFIERS: usize = 4;
        let (mut mentions, mut at, mut before) = (Mentions::default(), 0, (0, 0));
        for run in code.chunk_by(|a, b| is_word_byte(a) == is_word_byte(b)) {
            let start = at;
            at += run.len();
            if !is_word_byte(&run[0]) {
                continue;
            }
            let mention = mentions.words.entry(word(run)).or_default();
            let gap = &code[before.1..start];
            if [&b"."[..], b"::", b"->"].iter().any(|mark| gap.ends_with(mark)) {
                mention.qualified += 1;
                let is_new = !mention.qualifiers.contains(&before.0);
                if gap.len() <= 2 && is_new && mention.qualifiers.len() < MOST_QUALIFIERS {
                    mention.qualifiers.push(before.0);
                }
            } else {
                mention.alone += 1;
            }
            before = (word(run), at);
        }
        for ImportStatement { text: whole, module, is_quoted } in import_statements(code) {
            let module = module.unwrap_or(whole);
            let origin = match module.first() {
                Some(b'.') if is_quoted => ImportSource::Path(beside(path, module)),
                Some(b'.') => ImportSource::Path(beside(path, &dotted_as_path(module))),
                _ => ImportSource::Module(module_parts(module).collect()),
            };
            let names = if module == whole { whole.to_vec() } else { whole.replace(module, "") };
            let names =
                words(&names).filter(|name| !KEYWORDS.iter().any(|it| it.as_bytes() == *name));
            mentions.imports.push(Import { names: names.map(word).collect(), origin });
        }
        mentions
    }
}

/// Python's `..a.b` is `../a/b`.
fn dotted_as_path(module: &[u8]) -> Vec<u8> {
    let name = module.trim_start_with(|mark| mark == '.');
    [b"../".repeat(module.len() - name.len() - 1), name.replace(".", "/")].concat()
}

fn beside(file: &Path, relative: &[u8]) -> PathBuf {
    let mut path = file.parent().unwrap_or(file).to_owned();
    for part in relative.to_path_lossy().components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            Component::Normal(name) => path.push(name),
            _ => {}
        }
    }
    match lensfs_syntax::Language::by_name(&path) {
        Some(_) => path.with_extension(""),
        None => path,
    }
}
