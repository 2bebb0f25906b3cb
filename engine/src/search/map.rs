//! Ranking a tree's code by how much of the rest refers to it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lensfs_syntax::{Language, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::{Query, is_aside};
use crate::document::Document;
use crate::outline::Outline;
use crate::parallel::find_in_order;
use crate::source::Skip;

/// How much code is parsed for one map, the shallowest files first.
const MOST_BYTES: usize = 24 << 20;
/// A larger file is generated, and would use up the room of many written ones.
const LARGEST_FILE: u64 = 1 << 20;

pub struct MappedFile {
    pub path: Arc<Path>,
    /// By position.
    pub symbols: Vec<MappedSymbol>,
    pub score: f64,
    pub is_partial: bool,
    words: FxHashSet<u64>,
}

#[derive(Clone)]
pub struct MappedSymbol {
    pub line: usize,
    pub kind: SymbolKind,
    pub address: String,
    pub score: f64,
    word: u64,
    /// The name of the type that it is a member of.
    owner: Option<u64>,
}

#[derive(Default)]
pub struct RankedCode {
    /// The most referenced first.
    pub files: Vec<MappedFile>,
    /// How many more code files there are, which were not read.
    pub unread: usize,
    pub unparsed: Vec<(Arc<Path>, Skip)>,
}

pub fn rank_code(query: &Query<'_>) -> RankedCode {
    let mut paths = query.files().files;
    paths.retain(|path| Language::by_name(path).is_some_and(Language::is_code));
    paths.sort_by_cached_key(|path| (is_aside(path), path.components().count()));
    let bytes = AtomicUsize::new(0);
    let read = |(): &mut (), path: &Arc<Path>| {
        let loaded = query.workspace.load_uncached(path, query.budget).ok()?;
        let size = Some(loaded.document.text().len())
            .filter(|_| loaded.info.size <= LARGEST_FILE && loaded.document.language.is_some())?;
        bytes.fetch_add(size, Relaxed);
        let outline = loaded.document.outline_within(query.budget);
        Some((
            outline
                .map(|outline| map_file(path, &loaded.document, outline))
                .map_err(|_| path.clone()),
            size,
        ))
    };
    let (mut ranked, mut total) = (RankedCode::default(), 0);
    for (file, size) in
        find_in_order(&paths, query.budget, || bytes.load(Relaxed) > MOST_BYTES, read)
    {
        total += size;
        match file {
            _ if total > MOST_BYTES => break,
            Ok(file) => ranked.files.push(file),
            Err(path) => ranked.unparsed.push((path, Skip::Unparsed)),
        }
    }
    score(&mut ranked.files);
    ranked.files.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked.unread = paths.len() - ranked.files.len() - ranked.unparsed.len();
    ranked
}

fn map_file(path: &Arc<Path>, document: &Document, outline: &Outline) -> MappedFile {
    let text = document.text();
    let word = |name: &str| xxh3_64(name.rsplit([' ', '.']).next().unwrap_or(name).as_bytes());
    let is_local = |parent: usize| {
        matches!(outline.symbols[parent].kind, SymbolKind::Fn | SymbolKind::Test)
            || outline.symbols[parent].name == "tests"
    };
    let listed = outline.symbols.iter().filter(|symbol| {
        !symbol.is_block()
            && !matches!(symbol.kind, SymbolKind::Mod | SymbolKind::Test)
            && !symbol.parent.is_some_and(is_local)
    });
    let symbols = listed.map(|symbol| MappedSymbol {
        line: document.lines().line_at(symbol.span.start),
        kind: symbol.kind,
        address: symbol.address.clone(),
        score: 0.0,
        word: word(symbol.leaf()),
        owner: match symbol.parent.map(|parent| &outline.symbols[parent]) {
            Some(parent) if !matches!(parent.kind, SymbolKind::Namespace | SymbolKind::Mod) => {
                Some(word(&parent.name))
            }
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
    MappedFile {
        path: path.clone(),
        symbols: symbols.collect(),
        score: 0.0,
        is_partial: outline.partial,
        words,
    }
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
        let weight = if is_aside(&files[index].path) { 0.05 } else { 1.0 };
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
