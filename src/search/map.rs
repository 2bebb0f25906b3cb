//! Ranking a tree's code by how much of the rest refers to it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::Query;
use crate::parallel::find_in_order;
use crate::syntax::Language;

/// How much code is parsed for one map, the shallowest files first.
const MOST_BYTES: usize = 24 << 20;
/// A larger file is generated, and would use up the room of many written ones.
const LARGEST_FILE: usize = 1 << 20;

pub struct MappedFile {
    pub path: Arc<Path>,
    /// By position.
    pub symbols: Vec<MappedSymbol>,
    pub score: f64,
    words: FxHashSet<u64>,
}

pub struct MappedSymbol {
    pub line: usize,
    pub kind: &'static str,
    pub address: String,
    pub score: f64,
    word: u64,
    /// The name of the type that it is a member of.
    owner: Option<u64>,
}

/// The code files, most referenced first, and how many more there are that were not read.
pub fn rank_code(query: &Query<'_>) -> (Vec<MappedFile>, usize) {
    let mut paths = query.finder.files(query.scope, query.budget).files;
    paths.retain(|path| Language::by_name(path).is_some_and(Language::is_code));
    paths.sort_by_cached_key(|path| (is_test(path), path.components().count()));
    let bytes = AtomicUsize::new(0);
    let read = |(): &mut (), path: &Arc<Path>| {
        let (file, size) = map_file(query, path)?;
        bytes.fetch_add(size, Relaxed);
        Some((file, size))
    };
    let mut total = 0;
    let fits = |(_, size): &(MappedFile, usize)| {
        total += size;
        total <= MOST_BYTES
    };
    let read = find_in_order(&paths, query.budget, || bytes.load(Relaxed) > MOST_BYTES, read);
    let mut files: Vec<MappedFile> =
        read.into_iter().take_while(fits).map(|(file, _)| file).collect();
    score(&mut files);
    files.sort_by(|a, b| b.score.total_cmp(&a.score));
    let unread = paths.len() - files.len();
    (files, unread)
}

fn is_test(path: &Path) -> bool {
    let is_aside = |word: &str| {
        matches!(word, "test" | "tests" | "spec" | "testdata" | "examples" | "benches" | "vendor")
    };
    path.to_string_lossy().split(['/', '_', '.', '-']).any(is_aside)
}

fn map_file(query: &Query<'_>, path: &Arc<Path>) -> Option<(MappedFile, usize)> {
    let document = query
        .workspace
        .passing_document(path)
        .ok()
        .filter(|document| document.bytes.len() <= LARGEST_FILE)?;
    let (outline, text) = (document.outline().ok()?, document.text());
    let word = |name: &str| xxh3_64(name.rsplit([' ', '.']).next().unwrap_or(name).as_bytes());
    let is_local = |parent: usize| {
        outline.symbols[parent].kind == "fn" || outline.symbols[parent].name == "tests"
    };
    let listed = outline.symbols.iter().filter(|symbol| {
        !symbol.is_block() && symbol.kind != "mod" && !symbol.parent.is_some_and(is_local)
    });
    let symbols = listed.map(|symbol| MappedSymbol {
        line: document.lines().line_at(symbol.span.start),
        kind: symbol.kind,
        address: symbol.address.clone(),
        score: 0.0,
        word: word(symbol.leaf()),
        owner: match symbol.parent.map(|parent| &outline.symbols[parent]) {
            Some(parent) if !matches!(parent.kind, "namespace" | "mod") => Some(word(&parent.name)),
            _ => symbol.name.rsplit_once('.').map(|(receiver, _)| word(receiver)),
        },
    });
    let mut words = FxHashSet::default();
    let comments = outline.comments.iter().cloned().chain(std::iter::once(text.len()..text.len()));
    let mut at = 0;
    for comment in comments {
        let code = &text[at..comment.start.max(at)];
        words.extend(
            code.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
                .filter(|word| word.len() > 2)
                .map(xxh3_64),
        );
        at = comment.end.max(at);
    }
    Some((
        MappedFile { path: path.clone(), symbols: symbols.collect(), score: 0.0, words },
        text.len(),
    ))
}

/// A symbol scores for each other file that names it, shared among all that bear its name. A
/// member scores only where its type is named too, or every `get` and `len` would come first.
fn score(files: &mut [MappedFile]) {
    let mut bearers: FxHashMap<u64, (usize, Vec<usize>)> = FxHashMap::default();
    files
        .iter()
        .flat_map(|file| &file.symbols)
        .for_each(|symbol| bearers.entry(symbol.word).or_default().0 += 1);
    for (index, file) in files.iter().enumerate() {
        file.words.iter().for_each(|word| {
            bearers.get_mut(word).into_iter().for_each(|(_, users)| users.push(index))
        });
    }
    for index in 0..files.len() {
        let mut symbols = std::mem::take(&mut files[index].symbols);
        let weight = if is_test(&files[index].path) { 0.05 } else { 1.0 };
        for symbol in &mut symbols {
            let (count, users) = &bearers[&symbol.word];
            let refers = |user: &&usize| {
                **user != index
                    && symbol.owner.is_none_or(|owner| files[**user].words.contains(&owner))
            };
            let references = users.iter().filter(refers).count() as f64;
            // A plain lowercase word is more often some variable than this symbol.
            let is_plain_word = symbol
                .address
                .rsplit('.')
                .next()
                .is_some_and(|leaf| leaf.bytes().all(|byte| byte.is_ascii_lowercase()));
            let doubt = if is_plain_word { 0.3 } else { 1.0 }
                * if symbol.owner.is_some() { 0.5 } else { 1.0 };
            symbol.score = weight * doubt * (references + 0.1) / *count as f64;
        }
        files[index].score = symbols.iter().map(|symbol| symbol.score * symbol.score).sum();
        files[index].symbols = symbols;
    }
}
