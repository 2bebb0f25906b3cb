//! The cache of documents, keyed by content.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_syntax::{Language, LanguageFamily, Parser};
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use rustc_hash::FxBuildHasher;

use super::Document;
use crate::limits::{IDLE_CACHE_BYTES, MIB, PARSE_BYTES};
use lensfs_text::lines::count_newlines;
use lensfs_text::scan::Encoding;

const CACHE_BYTES: u64 = 128 * MIB as u64;
/// The file as it is, as an edit would leave it, and as an undo would.
const VERSIONS_PER_PATH: usize = 3;
const TRACKED_PATHS: usize = 4096;
/// About what a document takes for each byte of source, and with its facts for each line too.
const BYTE_WEIGHT: u64 = 3;
const LINE_WEIGHT: u64 = 200;
/// What a data file's keys take for each of its bytes.
const KEY_WEIGHT: u64 = 24;
/// The most that a data file's keys take in memory, since their number is capped.
const MOST_KEY_BYTES: u64 = 40 * MIB as u64;

/// The hash, and all that the path decides: the language, and whether it is a dotenv file.
type DocumentKey = (u128, Option<&'static str>, bool);

/// Keyed by content, so no entry can be stale: a file is read again at each use, and only the
/// work on its bytes is saved.
pub struct Documents {
    parser: Arc<dyn Parser>,
    roots: Arc<[PathBuf]>,
    by_content: Cache<DocumentKey, Arc<Document>, DocumentWeigher, FxBuildHasher>,
    /// Each path's latest versions, newest first. Older ones would only fill the cache.
    versions: Cache<PathBuf, [DocumentKey; VERSIONS_PER_PATH]>,
}

#[derive(Clone)]
struct DocumentWeigher;

impl Weighter<DocumentKey, Arc<Document>> for DocumentWeigher {
    fn weight(&self, _: &DocumentKey, document: &Arc<Document>) -> u64 {
        let parsed = document.language.is_some() && document.text().len() <= PARSE_BYTES;
        let is_data =
            document.language.is_some_and(|language| language.family == LanguageFamily::Data);
        let length = document.text().len() as u64;
        let keys = if is_data { (length * KEY_WEIGHT).min(MOST_KEY_BYTES) } else { 0 };
        let lines = if parsed { count_newlines(document.text()) as u64 } else { 0 };
        // Facts have a size even if they lie on one line, and it has a limit even if lines are short.
        let facts = if parsed {
            (lines * LINE_WEIGHT).clamp(5 * length, (5 * length).max(MIB as u64))
        } else {
            0
        };
        size_of::<Document>() as u64 + keys.max(length * BYTE_WEIGHT + facts)
    }
}

impl Documents {
    pub fn new(parser: Arc<dyn Parser>) -> Documents {
        let mut options = OptionsBuilder::new();
        options.shards(1).estimated_items_capacity(2048).weight_capacity(CACHE_BYTES);
        let options = options.build().expect("the options are constants");
        let by_content = Cache::with_options(
            options,
            DocumentWeigher,
            FxBuildHasher,
            DefaultLifecycle::default(),
        );
        Documents { parser, roots: Arc::default(), by_content, versions: Cache::new(TRACKED_PATHS) }
    }

    /// Names the project's directories, in which no checker is looked for.
    pub fn with_roots(self, roots: &[PathBuf]) -> Documents {
        Documents { roots: roots.into(), ..self }
    }

    pub fn uncached(&self, path: &Path, bytes: Vec<u8>) -> Arc<Document> {
        let mut document = Document::unparsed(path, bytes);
        if document.encoding != Encoding::Binary {
            document.language = Language::detect(path, document.text());
            document.parser = Some(self.parser.clone());
            document.roots = self.roots.clone();
        }
        Arc::new(document)
    }

    pub fn get(&self, path: &Path, bytes: Vec<u8>) -> Arc<Document> {
        let fresh = self.uncached(path, bytes);
        let key = (fresh.hash, fresh.language.map(|language| language.id), fresh.is_dotenv);
        self.note_version(path, key);
        self.by_content.get(&key).filter(|cached| cached.bytes == fresh.bytes).unwrap_or_else(
            || {
                self.by_content.insert(key, fresh.clone());
                fresh
            },
        )
    }

    pub fn drop_if_large(&self) {
        if self.by_content.weight() > IDLE_CACHE_BYTES {
            self.by_content.clear();
        }
    }

    fn note_version(&self, path: &Path, key: DocumentKey) {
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
    fn only_a_large_cache_is_dropped_at_rest() {
        let documents = Documents::new(Arc::new(lensfs_syntax::InProcess::default()));
        for (lines, kept) in [(100, 1), (MIB, 0)] {
            documents.get(Path::new("a.py"), "x = 1\n".repeat(lines).into());
            documents.drop_if_large();
            assert_eq!(documents.by_content.len(), kept);
        }
    }

    #[test]
    fn only_the_latest_versions_of_a_path_are_kept() {
        let documents = Documents::new(Arc::new(lensfs_syntax::InProcess::default()));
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
