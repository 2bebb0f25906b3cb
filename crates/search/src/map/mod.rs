//! Ranking a tree's code by how much of the rest refers to it.

mod mentions;
mod score;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bstr::ByteSlice;
use lensfs_syntax::{Language, SymbolKind};
use rustc_hash::FxHashSet;

use self::mentions::{Mentions, WordHash};
use super::{Query, is_aside};
use lensfs_workspace::document::Document;
use lensfs_workspace::outline::{Outline, Symbol, counted};
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::Skip;

/// How much code is parsed for one map, the shallowest files first.
const MOST_BYTES: usize = 24 << 20;
/// A larger file is generated, and would use up the room of many written ones.
const LARGEST_FILE: u64 = 1 << 20;
/// A generator says so within so many bytes.
const NOTICE_BYTES: usize = 1000;

pub struct MappedFile {
    pub path: Arc<Path>,
    /// By position.
    pub symbols: Vec<MappedSymbol>,
    /// A test, a benchmark, an example or generated code.
    pub is_aside: bool,
    pub is_partial: bool,
    score: f64,
    mentions: Mentions,
    /// In its language, a name that is not imported is not another file's.
    must_import: bool,
    sees_only_its_package: bool,
}

#[derive(Clone)]
pub struct MappedSymbol {
    pub line: usize,
    pub kind: SymbolKind,
    pub address: String,
    pub score: f64,
    word: WordHash,
    /// The name of the type that it is a member of.
    owner: Option<WordHash>,
    size: usize,
    is_private: bool,
    is_file_local: bool,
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
    score::score(&mut ranked.files);
    ranked.files.sort_by(|a, b| a.is_aside.cmp(&b.is_aside).then(b.score.total_cmp(&a.score)));
    ranked.unread = paths.len() - ranked.files.len() - ranked.unparsed.len();
    ranked
}

fn map_file(path: &Arc<Path>, document: &Document, outline: &Outline) -> MappedFile {
    let language = document.language.map_or("", |language| language.name);
    let mut code = document.text().to_vec();
    outline.comments.iter().for_each(|comment| code[comment.clone()].fill(b' '));
    let first_comments = outline.comments.iter().take_while(|it| it.start < NOTICE_BYTES);
    let is_generated =
        first_comments.map(|it| document.text()[it.clone()].to_ascii_lowercase()).any(|comment| {
            ["@generated", "do not edit", "auto-generated"]
                .iter()
                .any(|it| comment.contains_str(it))
        });
    let is_local = |parent: usize| {
        matches!(outline.symbols[parent].kind, SymbolKind::Fn | SymbolKind::Test)
            || outline.symbols[parent].name == "tests"
    };
    let mut seen = FxHashSet::default();
    let listed = outline.symbols.iter().filter(|symbol| {
        !symbol.is_block()
            && !matches!(symbol.kind, SymbolKind::Mod | SymbolKind::Test)
            && !symbol.parent.is_some_and(is_local)
            && seen.insert(counted(&symbol.address).map_or(&*symbol.address, |(name, _)| name))
    });
    MappedFile {
        path: path.clone(),
        symbols: listed.map(|symbol| map_symbol(symbol, language, document, outline)).collect(),
        is_aside: is_generated || is_aside(path),
        is_partial: outline.partial,
        score: 0.0,
        mentions: Mentions::of(path, &code),
        must_import: matches!(language, "python" | "javascript" | "typescript" | "tsx" | "rust"),
        sees_only_its_package: matches!(language, "go" | "java"),
    }
}

fn map_symbol(
    symbol: &Symbol,
    language: &str,
    document: &Document,
    outline: &Outline,
) -> MappedSymbol {
    let word =
        |name: &str| mentions::word(name.rsplit([' ', '.']).next().unwrap_or(name).as_bytes());
    let before_name = document.text().get(symbol.declaration.start..symbol.name_span.start);
    let has = |keyword: &str| {
        before_name.unwrap_or_default().fields().any(|word| word == keyword.as_bytes())
    };
    let is_in_header = matches!(language, "c" | "cpp") && has("inline");
    let is_file_local = has("private") || (has("static") && !is_in_header);
    let overloads = counted(&symbol.address).filter(|(name, _)| outline.overloads(name).is_some());
    MappedSymbol {
        line: document.lines().line_at(symbol.span.start),
        kind: symbol.kind,
        address: overloads.map_or(&*symbol.address, |(name, _)| name).to_owned(),
        score: 0.0,
        word: word(symbol.leaf()),
        owner: match symbol.parent.map(|parent| &outline.symbols[parent]) {
            Some(parent) if !matches!(parent.kind, SymbolKind::Namespace | SymbolKind::Mod) => {
                Some(word(&parent.name))
            }
            _ => symbol.name.rsplit_once('.').map(|(receiver, _)| word(receiver)),
        },
        size: symbol.span.len(),
        is_private: has("private")
            || symbol.leaf().starts_with(['_', '#'])
            || (language == "go" && symbol.leaf().starts_with(char::is_lowercase)),
        is_file_local,
    }
}
