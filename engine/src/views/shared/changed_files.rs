//! Changed files as rows, within a budget of tokens.

use lensfs_syntax::Family;
use serde_json::{Value, json};

use crate::changes::{Changes, Extent, FileChange, Status, Style, SymbolChange};
use crate::name::encode;
use crate::scan::{counted, show_path};
use crate::views::shared::tokens::tokens;

const LAST_LINE_TOKENS: usize = 50;
/// A data file's further keys are only counted.
const MOST_KEYS: usize = 10;
/// More symbols than this with only a new layout are only counted.
const MOST_LAID_OUT: usize = 3;
const STATUSES: [Status; 5] =
    [Status::Changed, Status::Added, Status::Removed, Status::Renamed, Status::Moved];

pub struct Showing {
    pub hunks: Option<Style>,
    /// Nothing is folded, and every file has its hunks.
    pub all: bool,
    pub tokens: usize,
    /// What follows "no changes".
    pub since: String,
    pub remark: Option<&'static str>,
}

pub struct ChangedFiles {
    pub changes: Changes,
    pub showing: Showing,
}

/// A file's text, at each depth that it has: its name alone, with symbols, and with hunks.
struct Depths {
    texts: Vec<String>,
    symbols: usize,
}

impl ChangedFiles {
    /// Every file is named before any gets its symbols, and those come before any hunks.
    pub fn text(&self) -> String {
        let (files, showing) = (&self.changes.files, &self.showing);
        let is_folded = |file: &FileChange| {
            file.is_only_layout && !showing.all && file.from.is_none() && file.notes.is_empty()
        };
        let (folded, listed): (Vec<usize>, Vec<usize>) =
            (0..files.len()).partition(|at| is_folded(&files[*at]));
        let mut room = showing.tokens.saturating_sub(LAST_LINE_TOKENS);
        let mut fits = |cost: usize| room.checked_sub(cost).map(|left| room = left).is_some();
        let listed = listed.into_iter().map(|index| self.depths(index));
        let listed: Vec<Depths> = listed.take_while(|file| fits(tokens(&file.texts[0]))).collect();
        let folded = folded.into_iter().map(|index| show_path(&files[index].path));
        let folded: Vec<String> = folded.take_while(|path| fits(tokens(path) + 1)).collect();
        let mut chosen = vec![0; listed.len()];
        for depth in 1..=2 {
            let step = |at: usize| {
                let texts =
                    listed[at].texts.get(depth - 1..=depth).filter(|_| chosen[at] + 1 == depth)?;
                Some((tokens(&texts[1]).saturating_sub(tokens(&texts[0])), at))
            };
            let mut steps: Vec<(usize, usize)> = (0..listed.len()).filter_map(step).collect();
            steps.sort_unstable();
            steps
                .into_iter()
                .filter(|(cost, _)| fits(*cost))
                .for_each(|(_, at)| chosen[at] = depth);
        }
        let mut text = showing.remark.map(|remark| format!("{remark}\n")).unwrap_or_default();
        text.extend(listed.iter().zip(&chosen).map(|(file, depth)| &*file.texts[*depth]));
        if !folded.is_empty() {
            text += &format!("layout only: {}\n", folded.join(", "));
        } else if files.is_empty() {
            text += &format!("no changes{}\n", showing.since);
        }
        let at_depth = || listed.iter().zip(&chosen);
        let symbols =
            at_depth().filter(|(_, depth)| **depth == 0).map(|(file, _)| file.symbols).sum();
        let hunks = at_depth().filter(|(file, depth)| file.texts.len() > 2 && **depth < 2).count();
        text + &self.last_lines([files.len() - listed.len() - folded.len(), symbols, hunks])
    }

    fn last_lines(&self, [files, symbols, hunks]: [usize; 3]) -> String {
        let parts = [
            (files, counted(files, "file")),
            (symbols, counted(symbols, "symbol")),
            (hunks, format!("the hunks of {}", counted(hunks, "file"))),
        ];
        let parts: Vec<String> =
            parts.into_iter().filter(|part| part.0 > 0).map(|part| part.1).collect();
        let mut text = String::new();
        if !parts.is_empty() {
            let (parts, tokens) = (parts.join(", "), self.showing.tokens);
            text +=
                &format!("left out: {parts} at budget={tokens} (0 lifts it; ,glob=G narrows)\n");
        }
        let lacks_hunks = |file: &FileChange| {
            self.omits_hunks(file)
                || file.symbols.iter().any(is_cosmetic)
                || file.outside.as_ref().is_some_and(|(extent, _)| *extent != Extent::Code)
        };
        if self.showing.hunks.is_some()
            && !self.showing.all
            && self.changes.files.iter().any(lacks_hunks)
        {
            text += ",all adds the hunks left out\n";
        }
        if self.changes.ignored > 0 {
            text += &format!("+{}, in .@timeline\n", counted(self.changes.ignored, "ignored file"));
        }
        text
    }

    fn omits_hunks(&self, file: &FileChange) -> bool {
        let is_noise = file.is_generated || file.is_only_layout || file.status == Status::Removed;
        is_noise && !self.showing.all && !file.runs.is_empty()
    }

    fn depths(&self, index: usize) -> Depths {
        let file = &self.changes.files[index];
        let (head, rows) = (head(file), self.rows(index));
        let symbols = rows.len();
        let mut texts = vec![head.clone(), head.clone() + &self.listing(index, &rows)];
        if let Some(style) =
            self.showing.hunks.filter(|_| !self.omits_hunks(file) && !file.runs.is_empty())
        {
            let is_moved = |symbol: &SymbolChange| symbol.status == Status::Moved;
            let is_all_new = file.status != Status::Changed
                && file.from.is_none()
                && !file.symbols.iter().any(is_moved)
                && file.moved_out.is_empty();
            let hunks = match is_all_new
                || is_data(file)
                || (rows.is_empty() && file.moved_out.is_empty() && file.outside.is_none())
            {
                true => file.whole().text("", style),
                false => self.hunks_by_symbol(index, style),
            };
            texts.push(head + &hunks);
        }
        Depths { texts, symbols }
    }

    /// The symbols that get a row.
    fn rows(&self, index: usize) -> Vec<&SymbolChange> {
        let (file, all) = (&self.changes.files[index], self.showing.all);
        let is_whole = matches!(file.status, Status::Added | Status::Removed);
        if !all && (file.is_only_layout || (is_whole && is_data(file))) {
            return Vec::new();
        }
        file.symbols.iter().filter(|symbol| all || !symbol.is_implied).collect()
    }

    /// A line for each status.
    fn listing(&self, index: usize, rows: &[&SymbolChange]) -> String {
        let (file, all) = (&self.changes.files[index], self.showing.all);
        let (cosmetic, rows) = self.without_cosmetic(rows);
        let shown = if is_data(file) && !all { rows.len().min(MOST_KEYS) } else { rows.len() };
        let mut lines = Vec::new();
        for status in STATUSES {
            let rows = rows[..shown].iter().filter(|it| it.status == status);
            let titles: Vec<String> = rows.map(|it| self.title(index, it)).collect();
            lines.extend(
                (!titles.is_empty()).then(|| format!("{} {}", status.name(), titles.join(", "))),
            );
        }
        if shown < rows.len() {
            lines.push(format!("+{} (,all)", counted(rows.len() - shown, "more key")));
        }
        lines.extend(summaries(file, &cosmetic));
        let is_whole = matches!(file.status, Status::Added | Status::Removed);
        if let Some((extent, _)) =
            file.outside.as_ref().filter(|_| !is_whole && !file.is_only_layout)
        {
            let (counts, word) = (counts(file.lines_outside(index)), extent_word(*extent));
            lines.push(format!("outside symbols{counts}{}", bracketed(word)));
        }
        lines.iter().map(|line| format!(" {line}\n")).collect()
    }

    fn hunks_by_symbol(&self, index: usize, style: Style) -> String {
        let file = &self.changes.files[index];
        let rows: Vec<&SymbolChange> = file.symbols.iter().filter(|it| !it.is_implied).collect();
        let (cosmetic, rows) = self.without_cosmetic(&rows);
        let titled = |symbol: &&SymbolChange| {
            let title = match (symbol.status, self.title(index, symbol)) {
                (Status::Changed, title) => title,
                (status, title) => format!("{} {title}", status.name()),
            };
            match symbol.hunks.text(&title, style) {
                text if text.is_empty() => format!("@{} {title}\n", symbol.lines.start + 1),
                text => text,
            }
        };
        let mut text = match &file.outside {
            Some((extent, _)) if *extent != Extent::Code && !self.showing.all => {
                format!("@ outside symbols{}\n", bracketed(extent_word(*extent)))
            }
            Some((_, hunks)) => hunks.text("", style),
            None => String::new(),
        };
        text.extend(rows.iter().map(titled));
        text.extend(summaries(file, &cosmetic).map(|summary| format!("@ {summary}\n")));
        text
    }

    /// Those that get only a mention, and the others.
    fn without_cosmetic<'s>(
        &self,
        rows: &[&'s SymbolChange],
    ) -> (Vec<&'s SymbolChange>, Vec<&'s SymbolChange>) {
        rows.iter().partition(|it| is_cosmetic(it) && !self.showing.all)
    }

    fn title(&self, index: usize, symbol: &SymbolChange) -> String {
        let name = encode(&symbol.name);
        let origin = symbol.origin.as_ref().filter(|_| symbol.status != Status::Changed);
        let path =
            origin.filter(|origin| origin.file != index).map(|origin| self.old_path(origin.file));
        let old_name = origin.map(|origin| encode(&origin.name)).filter(|old| *old != name);
        let from: Vec<String> = path.into_iter().chain(old_name).collect();
        let from =
            if from.is_empty() { String::new() } else { format!(" from {}", from.join(" ")) };
        let mark = match (symbol.status, symbol.extent) {
            _ if symbol.has_new_signature => Some("signature"),
            (Status::Moved | Status::Renamed, Extent::Code) => Some("changed"),
            (Status::Moved | Status::Renamed, Extent::Layout) => None,
            (_, extent) => extent_word(extent),
        };
        format!("{name}{from}{}", bracketed(mark))
    }

    fn old_path(&self, index: usize) -> String {
        let file = &self.changes.files[index];
        show_path(file.from.as_ref().unwrap_or(&file.path))
    }

    /// A budget keeps the first files, each whole.
    pub fn json(&self) -> Value {
        let (files, mut room) = (&self.changes.files, self.showing.tokens);
        let is_unlimited = room == usize::MAX;
        let fits = |file: &Value| {
            is_unlimited
                || room.checked_sub(tokens(&file.to_string())).map(|left| room = left).is_some()
        };
        let shown: Vec<Value> =
            (0..files.len()).map(|index| self.file_json(index)).take_while(fits).collect();
        let more = files.len() - shown.len();
        json!({ "files": shown, "more": more, "ignored": self.changes.ignored })
    }

    fn file_json(&self, index: usize) -> Value {
        let file = &self.changes.files[index];
        let ((added, removed), outside) = (file.line_counts(), file.lines_outside(index));
        let mut value = json!({
            "path": show_path(&file.path),
            "status": file.status.name(),
            "from": file.from.as_deref().map(show_path),
            "symbols": file.symbols.iter().map(|symbol| self.symbol_json(index, symbol)).collect::<Value>(),
            "lines_added": added,
            "lines_removed": removed,
            "outside": { "lines_added": outside.0, "lines_removed": outside.1 },
            "cosmetic": file.is_only_layout,
            "notes": notes(file),
        });
        if let Some(style) = self.showing.hunks.filter(|_| !self.omits_hunks(file)) {
            let has_symbols = !(file.symbols.is_empty() && file.moved_out.is_empty());
            let hunks = file.outside.as_ref().map(|(_, hunks)| hunks.text("", style));
            value["outside"]["diff"] =
                if has_symbols { hunks.unwrap_or_default() } else { file.whole().text("", style) }
                    .into();
        }
        value
    }

    fn symbol_json(&self, index: usize, symbol: &SymbolChange) -> Value {
        let from =
            symbol.origin.as_ref().filter(|_| symbol.status != Status::Changed).map(|origin| {
                if origin.file == index { encode(&origin.name) } else { self.old_path(origin.file) }
            });
        let mut value = json!({
            "name": encode(&symbol.name),
            "kind": symbol.kind.name(),
            "status": symbol.status.name(),
            "from": from,
            "start": symbol.lines.start + 1,
            "end": symbol.lines.end,
            "signature_changed": symbol.has_new_signature,
            "cosmetic": matches!(symbol.extent, Extent::Layout | Extent::Comments),
        });
        if let Some(origin) = &symbol.origin {
            let (path, name, lines) =
                (self.old_path(origin.file), encode(&origin.name), &origin.lines);
            value["old"] =
                json!({ "path": path, "name": name, "start": lines.start + 1, "end": lines.end });
        }
        if let Some(style) =
            self.showing.hunks.filter(|_| !self.omits_hunks(&self.changes.files[index]))
        {
            value["diff"] = symbol.hunks.text("", style).into();
        }
        value
    }
}

fn is_data(file: &FileChange) -> bool {
    let language = file.new.as_ref().or(file.old.as_ref()).and_then(|document| document.language);
    language.is_some_and(|language| language.family == Family::Data)
}

fn notes(file: &FileChange) -> Vec<&str> {
    file.notes.iter().map(String::as_str).chain(file.is_generated.then_some("generated")).collect()
}

fn head(file: &FileChange) -> String {
    let status = match (&file.from, file.status) {
        (Some(from), _) => format!(" renamed from {}", show_path(from)),
        (None, Status::Changed) => String::new(),
        (None, status) => format!(" {}", status.name()),
    };
    let mut notes = notes(file);
    notes.extend(file.is_only_layout.then_some("layout"));
    let notes = bracketed(Some(&*notes.join("; ")).filter(|notes| !notes.is_empty()));
    format!("{}{status}{}{notes}\n", show_path(&file.path), counts(file.line_counts()))
}

fn is_cosmetic(symbol: &SymbolChange) -> bool {
    symbol.status == Status::Changed && symbol.extent != Extent::Code
}

fn summaries(file: &FileChange, cosmetic: &[&SymbolChange]) -> impl Iterator<Item = String> {
    let only = |extent| {
        let symbols = cosmetic.iter().filter(|it| it.extent == extent);
        let names: Vec<String> = symbols.map(|it| encode(&it.name)).collect();
        let names = match names.len() {
            0 => return None,
            count if count > MOST_LAID_OUT && extent == Extent::Layout => counted(count, "symbol"),
            _ => names.join(", "),
        };
        Some(format!("{} only: {names}", extent_word(extent)?))
    };
    let moved = Some(file.moved_out.len()).filter(|count| *count > 0);
    let moved = moved.map(|count| format!("moved out: {}", counted(count, "symbol")));
    [only(Extent::Comments), only(Extent::Layout), moved].into_iter().flatten()
}

fn counts((added, removed): (usize, usize)) -> String {
    let parts = [('+', added), ('-', removed)].into_iter().filter(|(_, count)| *count > 0);
    parts.map(|(sign, count)| format!(" {sign}{count}")).collect()
}

fn extent_word(extent: Extent) -> Option<&'static str> {
    match extent {
        Extent::Layout => Some("layout"),
        Extent::Comments => Some("comments"),
        Extent::Nothing | Extent::Code => None,
    }
}

fn bracketed(words: Option<&str>) -> String {
    words.map(|words| format!(" ({words})")).unwrap_or_default()
}
