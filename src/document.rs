//! One version of a file's bytes, with all that is worked out from them, and their cache.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use rustc_hash::FxBuildHasher;
use tree_sitter::Tree;

use crate::failure::{Failure, Result, fail};
use crate::limits::{FINDINGS_PER_FILE, MIB, PARSE_BYTES};
use crate::lines::LineIndex;
use crate::scan::{self, Encoding, Finding};
use crate::syntax::{Language, Outline};

const CACHE_BYTES: u64 = 256 * MIB as u64;
/// The file as it is, as an edit would leave it, and as an undo would.
const VERSIONS_PER_PATH: usize = 3;
const TRACKED_PATHS: usize = 4096;
/// About what a syntax tree and its symbols take for each byte of source.
const PARSED_WEIGHT: u64 = 30;

pub struct Document {
    pub bytes: Vec<u8>,
    pub hash: u128,
    pub encoding: Encoding,
    pub language: Option<&'static Language>,
    decoded: Option<Vec<u8>>,
    lines: OnceLock<LineIndex>,
    tree: OnceLock<Result<Tree>>,
    outline: OnceLock<Result<Outline>>,
    misindented: OnceLock<Option<(usize, &'static str)>>,
    hidden: OnceLock<Vec<Finding>>,
    secrets: OnceLock<Vec<Finding>>,
    masked: OnceLock<Vec<u8>>,
    is_utf8: OnceLock<bool>,
    /// The rows of its plain outline, which is read far more often than it changes.
    pub outline_rows: OnceLock<String>,
}

pub fn hash(bytes: &[u8]) -> u128 {
    xxhash_rust::xxh3::xxh3_128(bytes)
}

pub fn rev(hash: u128) -> String {
    format!("{:08x}", hash as u32)
}

impl Document {
    pub fn new(path: &Path, bytes: Vec<u8>) -> Document {
        let encoding = Encoding::of(&bytes);
        let decoded = encoding.decode(&bytes);
        let text = decoded.as_deref().unwrap_or(&bytes);
        Document {
            language: Language::detect(path, text).filter(|_| encoding != Encoding::Binary),
            hash: hash(&bytes),
            bytes,
            encoding,
            decoded,
            lines: OnceLock::new(),
            tree: OnceLock::new(),
            outline: OnceLock::new(),
            misindented: OnceLock::new(),
            hidden: OnceLock::new(),
            secrets: OnceLock::new(),
            masked: OnceLock::new(),
            is_utf8: OnceLock::new(),
            outline_rows: OnceLock::new(),
        }
    }

    pub fn rev(&self) -> String {
        rev(self.hash)
    }

    /// The refusal for a request that was made for another rev.
    pub fn stale(&self, rev: &str) -> Failure {
        Failure::new(
            rustix::io::Errno::STALE,
            format!("its rev is {}, not {rev}; it has changed, so read it again", self.rev()),
        )
    }

    /// What offsets refer to: the bytes, or for UTF-16 the same text in UTF-8.
    pub fn text(&self) -> &[u8] {
        self.decoded.as_deref().unwrap_or(&self.bytes)
    }

    /// The text to show. Masking keeps every offset.
    pub fn shown(&self, mask_secrets: bool) -> &[u8] {
        if !mask_secrets || self.secrets().is_empty() {
            return self.text();
        }
        self.masked.get_or_init(|| scan::mask(self.text(), self.secrets()))
    }

    pub fn is_utf8(&self) -> bool {
        *self.is_utf8.get_or_init(|| std::str::from_utf8(self.text()).is_ok())
    }

    pub fn lines(&self) -> &LineIndex {
        self.lines.get_or_init(|| LineIndex::new(self.text()))
    }

    /// One more than [`FINDINGS_PER_FILE`] if there are more.
    pub fn hidden(&self) -> &[Finding] {
        self.hidden.get_or_init(|| scan::hidden(self.text()).take(FINDINGS_PER_FILE + 1).collect())
    }

    pub fn secrets(&self) -> &[Finding] {
        self.secrets.get_or_init(|| scan::secrets(self.text()))
    }

    pub fn tree(&self) -> Result<&Tree> {
        self.tree_after(None)
    }

    /// The tree, reusing that of an earlier version of the file.
    pub fn tree_after(&self, earlier: Option<&Document>) -> Result<&Tree> {
        let parse = || {
            let earlier = earlier.filter(|earlier| earlier.language == self.language);
            let earlier = earlier.and_then(|earlier| Some((earlier.text(), earlier.tree().ok()?)));
            self.require_language()?.parse(self.text(), earlier)
        };
        self.tree.get_or_init(parse).as_ref().map_err(Clone::clone)
    }

    pub fn outline(&self) -> Result<&Outline> {
        let extract = || Outline::new(self.require_language()?, self.tree()?, self.text());
        self.outline.get_or_init(extract).as_ref().map_err(Clone::clone)
    }

    /// The offset and cause of the first break of Python's rules.
    pub fn indentation_error(&self) -> Option<(usize, &'static str)> {
        *self.misindented.get_or_init(|| crate::syntax::indentation_error(self.text()))
    }

    /// Refuses what has no exact text to give or to splice.
    pub fn require_plain(&self) -> Result<()> {
        match self.encoding {
            Encoding::Plain => Ok(()),
            Encoding::Binary => fail!(INVAL, "it is a binary file (it holds a NUL byte)"),
            Encoding::Utf16 => {
                fail!(
                    INVAL,
                    "it is UTF-16, which formatted views read (.@full, or ,n) but exact views and edits do not; convert it with iconv"
                )
            }
        }
    }

    fn require_language(&self) -> Result<&'static Language> {
        match self.language {
            Some(language) => Ok(language),
            None if self.encoding == Encoding::Binary => {
                fail!(INVAL, "it is a binary file (it holds a NUL byte)")
            }
            None => fail!(NOENT, "no outline for this kind of file; use .@lines/A-B or .@full"),
        }
    }
}

type Key = (u128, Option<&'static str>);

/// Keyed by content, so no entry can be stale: a file is read again at each use, and only the
/// work on its bytes is saved.
pub struct Documents {
    by_content: Cache<Key, Arc<Document>, Weight, FxBuildHasher>,
    /// Each path's latest versions, newest first. Older ones would only fill the cache.
    versions: Cache<PathBuf, [Key; VERSIONS_PER_PATH]>,
}

#[derive(Clone)]
struct Weight;

impl Weighter<Key, Arc<Document>> for Weight {
    fn weight(&self, _: &Key, document: &Arc<Document>) -> u64 {
        let parsed = document.language.is_some() && document.text().len() <= PARSE_BYTES;
        1024 + document.text().len() as u64 * if parsed { PARSED_WEIGHT } else { 3 }
    }
}

impl Default for Documents {
    fn default() -> Documents {
        let mut options = OptionsBuilder::new();
        options.shards(1).estimated_items_capacity(2048).weight_capacity(CACHE_BYTES);
        let options = options.build().expect("the options are constants");
        let by_content =
            Cache::with_options(options, Weight, FxBuildHasher, DefaultLifecycle::default());
        Documents { by_content, versions: Cache::new(TRACKED_PATHS) }
    }
}

impl Documents {
    pub fn get(&self, path: &Path, bytes: Vec<u8>) -> Arc<Document> {
        let fresh = Document::new(path, bytes);
        let key = (fresh.hash, fresh.language.map(|language| language.name));
        self.note_version(path, key);
        self.by_content.get(&key).filter(|cached| cached.bytes == fresh.bytes).unwrap_or_else(
            || {
                let fresh = Arc::new(fresh);
                self.by_content.insert(key, fresh.clone());
                fresh
            },
        )
    }

    fn note_version(&self, path: &Path, key: Key) {
        let mut versions = match self.versions.get(path) {
            Some([newest, ..]) if newest == key => return,
            known => known.unwrap_or([key; VERSIONS_PER_PATH]),
        };
        let place = versions.iter().position(|known| *known == key).unwrap_or(versions.len() - 1);
        versions[..=place].rotate_right(1);
        let displaced = std::mem::replace(&mut versions[0], key);
        if !versions.contains(&displaced) {
            self.by_content.remove(&displaced);
        }
        self.versions.insert(path.into(), versions);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_versions_of_a_path_are_kept() {
        let documents = Documents::default();
        let get = |path: &str, text: String| documents.get(Path::new(path), text.into());
        let (other, on_disk) = (get("b.py", "other".into()), get("a.py", "on disk".into()));
        for number in 0..100 {
            get("a.py", format!("dry run {number}"));
            assert!(Arc::ptr_eq(&on_disk, &get("a.py", "on disk".into())));
        }
        assert!(Arc::ptr_eq(&other, &get("b.py", "other".into())));
        assert_eq!(documents.by_content.len(), 1 + VERSIONS_PER_PATH);
    }
}
