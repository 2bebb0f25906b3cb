//! `.@outline`: the most referenced code of a tree, within a budget of tokens.

use serde_json::{Value, json};

use super::{Reading, Rendered, counted, skipped};
use crate::failure::Result;
use crate::name::encode;
use crate::scan::show_path;
use crate::search::{MappedFile, MappedSymbol, rank_code};

const BUDGET: usize = 2000;
const LAST_LINE_TOKENS: usize = 50;

pub(super) fn render(reading: &Reading<'_>) -> Result<Rendered> {
    let (scope, budget) = (reading.scope()?, reading.request.options.cap("budget", BUDGET));
    let (files, unread) = rank_code(&reading.query(&scope));
    let chosen = choose(&files, budget.saturating_sub(LAST_LINE_TOKENS));
    let shown = || files.iter().zip(&chosen).filter(|(_, symbols)| !symbols.is_empty());
    let more_symbols = files.iter().map(|file| file.symbols.len()).sum::<usize>()
        - chosen.iter().map(Vec::len).sum::<usize>();
    let more_files = files.len() - shown().count();
    let text = || {
        let file = |(file, symbols): (&MappedFile, &Vec<&MappedSymbol>)| {
            show_path(&file.path)
                + "\n"
                + &symbols.iter().map(|symbol| row(symbol)).collect::<String>()
        };
        let mut last = format!(
            "left out: {} and {}",
            counted(more_symbols, "symbol"),
            counted(more_files, "code file")
        );
        if more_symbols > 0 {
            last += &format!(" at budget={budget}");
        }
        if unread > 0 {
            last += &format!("; {unread} more were not read, so ask a subdirectory");
        }
        shown().map(file).collect::<String>()
            + &last
            + &skipped::clauses(&[], reading.budget, false)
            + "\n"
    };
    let file = |(file, symbols): (&MappedFile, &Vec<&MappedSymbol>)| {
        let symbols = symbols.iter().map(|symbol| json!({ "name": encode(&symbol.address), "kind": symbol.kind, "start": symbol.line }));
        json!({ "path": show_path(&file.path), "symbols": symbols.collect::<Value>() })
    };
    let json = || json!({ "files": shown().map(file).collect::<Value>(), "more_symbols": more_symbols, "more_files": more_files, "unread_files": unread });
    Ok(reading.either(text, json))
}

fn row(symbol: &MappedSymbol) -> String {
    format!(" {} {}\n", symbol.kind, encode(&symbol.address))
}

/// On the high side for the usual tokenizers: one for each mark, and for each four letters of a word.
fn tokens(text: &str) -> usize {
    let marks = text.bytes().filter(|byte| !byte.is_ascii_alphanumeric() && *byte != b' ').count();
    marks
        + text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .map(|word| word.len().div_ceil(4))
            .sum::<usize>()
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
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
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
