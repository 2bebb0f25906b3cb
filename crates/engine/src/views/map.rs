//! `.@outline`: the most referenced code of a tree, within a budget of tokens.

use serde_json::{Value, json};

use super::tokens::tokens;
use super::walks::WalkOptions;
use super::walks::skipped::Omissions;
use super::{Context, Output, View};
use lensfs_search::{MappedFile, MappedSymbol, rank_code};
use lensfs_text::scan::{counted, show_path};
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject, encode};

const BUDGET: usize = 2000;
const LAST_LINE_TOKENS: usize = 50;

pub struct MapPage {
    files: Vec<(String, Vec<MappedSymbol>)>,
    more_symbols: usize,
    more_files: usize,
    unread: usize,
    omissions: Omissions,
}

pub struct MapView {
    tokens: usize,
    walk: WalkOptions,
}

impl View for MapView {
    const SPEC: Spec = Spec {
        name: "outline",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Walk,
        writable: false,
        help: "map of the main code; ,budget=N",
    };

    type Found = MapPage;

    fn parse(options: &mut Options) -> MapView {
        MapView {
            tokens: options.cap("budget").unwrap_or(BUDGET),
            walk: WalkOptions::parse(options),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<MapPage> {
        let ranked = rank_code(&context.query(&self.walk.scope(context)?));
        let chosen = choose(&ranked.files, self.tokens.saturating_sub(LAST_LINE_TOKENS));
        let files: Vec<(String, Vec<MappedSymbol>)> = (ranked.files.iter().zip(chosen))
            .filter(|(_, symbols)| !symbols.is_empty())
            .map(|(file, symbols)| (show_path(&file.path), symbols.into_iter().cloned().collect()))
            .collect();
        let all_symbols: usize = ranked.files.iter().map(|file| file.symbols.len()).sum();
        let partial =
            ranked.files.iter().filter(|file| file.is_partial).map(|file| file.path.clone());
        Ok(MapPage {
            more_symbols: all_symbols
                - files.iter().map(|(_, symbols)| symbols.len()).sum::<usize>(),
            more_files: ranked.files.len() - files.len(),
            unread: ranked.unread,
            omissions: Omissions::new(ranked.unparsed, context.budget)
                .with_partial(partial.collect()),
            files,
        })
    }

    fn text(&self, map: &MapPage) -> Result<Output> {
        let mut text = String::new();
        for (path, symbols) in &map.files {
            text += &format!("{path}\n");
            text.extend(symbols.iter().map(row));
        }
        text += &format!(
            "left out: {} and {}",
            counted(map.more_symbols, "symbol"),
            counted(map.more_files, "code file")
        );
        if map.more_symbols > 0 {
            text += &format!(" at budget={}", self.tokens);
        }
        if map.unread > 0 {
            text += &format!("; {} more were not read, so ask a subdirectory", map.unread);
        }
        Ok((text + &map.omissions.clauses(false) + "\n").into())
    }

    fn json(&self, map: &MapPage) -> Value {
        let symbol = |symbol: &MappedSymbol| {
            let (name, kind) = (encode(&symbol.address), symbol.kind.name());
            json!({ "name": name, "kind": kind, "start": symbol.line })
        };
        let file = |(path, symbols): &(String, Vec<MappedSymbol>)| {
            let symbols: Value = symbols.iter().map(symbol).collect();
            json!({ "path": path, "symbols": symbols })
        };
        map.omissions.add_partial(json!({
            "files": map.files.iter().map(file).collect::<Value>(),
            "more_symbols": map.more_symbols,
            "more_files": map.more_files,
            "unread_files": map.unread + map.omissions.count(),
        }))
    }
}

fn row(symbol: &MappedSymbol) -> String {
    format!(" {} {}\n", symbol.kind, encode(&symbol.address))
}

/// For each file, its symbols that fit. Each further one of a file counts for less.
fn choose(files: &[MappedFile], mut room: usize) -> Vec<Vec<&MappedSymbol>> {
    let mut ranked = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let mut best: Vec<&MappedSymbol> = file.symbols.iter().collect();
        best.sort_by(|a, b| b.score.total_cmp(&a.score));
        ranked.extend(
            best.into_iter()
                .enumerate()
                .map(|(place, symbol)| (symbol.score / (1.0 + place as f64 / 4.0), index, symbol)),
        );
    }
    ranked.sort_by(|a, b| files[a.1].is_aside.cmp(&files[b.1].is_aside).then(b.0.total_cmp(&a.0)));
    let mut chosen = vec![Vec::new(); files.len()];
    for (_, index, symbol) in ranked {
        let header =
            if chosen[index].is_empty() { tokens(&show_path(&files[index].path)) + 1 } else { 0 };
        let Some(left) = room.checked_sub(header + tokens(&row(symbol))) else { break };
        room = left;
        chosen[index].push(symbol);
    }
    chosen.iter_mut().for_each(|symbols| symbols.sort_by_key(|symbol| symbol.line));
    chosen
}
