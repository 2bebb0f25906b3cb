//! Changed files as rows, within a budget of tokens.

mod json;

use lensfs_syntax::{Language, LanguageFamily};

use crate::changes::{Changes, Extent, FileChange, HunkStyle, Status, SymbolChange};
use crate::views::tokens::tokens;
use lensfs_search::{is_aside, is_test_scope};
use lensfs_text::scan::{counted, show_path};
use lensfs_workspace::name::encode;

const LAST_LINE_TOKENS: usize = 50;
/// A data file's further keys are only counted.
const MOST_KEYS: usize = 10;
/// If more symbols than this were only reformatted, they are counted and not listed.
const MOST_LAID_OUT: usize = 3;
const STATUSES: [Status; 5] =
    [Status::Changed, Status::Added, Status::Removed, Status::Renamed, Status::Moved];

pub struct Showing {
    pub hunks: Option<HunkStyle>,
    /// Nothing is folded, and every file has its hunks.
    pub all: bool,
    /// Tests, docs and data are only counted.
    pub keeps_to_code: bool,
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
            self.is_noise(file)
                || file.symbols.iter().any(is_cosmetic)
                || file.outside.as_ref().is_some_and(|(extent, _)| *extent != Extent::Code)
        };
        let has_aside = |file: &FileChange| {
            !is_main_code(file) || file.symbols.iter().any(|it| is_test_scope(&it.name))
        };
        if self.showing.keeps_to_code && self.changes.files.iter().any(has_aside) {
            text += ",brief only counts tests, docs and data\n";
        }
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
        self.is_noise(file) || self.is_set_aside(file)
    }

    fn is_set_aside(&self, file: &FileChange) -> bool {
        self.showing.keeps_to_code && !is_main_code(file)
    }

    fn is_noise(&self, file: &FileChange) -> bool {
        let is_noise = file.is_generated || file.is_only_layout || file.status == Status::Removed;
        is_noise && !self.showing.all && !file.runs.is_empty()
    }

    fn depths(&self, index: usize) -> Depths {
        let file = &self.changes.files[index];
        let (head, rows) = (head(file), self.rows(index));
        if self.is_set_aside(file) {
            return Depths { texts: vec![head], symbols: 0 };
        }
        let symbols = rows.len();
        let mut texts = vec![head.clone(), head.clone() + &self.listing(index, &rows)];
        if let Some(style) =
            self.showing.hunks.filter(|_| !self.omits_hunks(file) && !file.runs.is_empty())
        {
            let is_moved = |symbol: &SymbolChange| symbol.status == Status::Moved;
            let is_all_new = file.status != Status::Changed
                && file.from.is_none()
                && !file.symbols.iter().any(is_moved)
                && file.moved_out.is_empty()
                && !file.symbols.iter().any(|it| self.is_counted_test(it));
            let hunks = match is_all_new
                || is_data(file)
                || file.is_partial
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
        let (mentions, rows) = self.part_mentions(rows);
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
        lines.extend(summaries(file, &mentions));
        let is_whole = matches!(file.status, Status::Added | Status::Removed);
        if let Some((extent, _)) =
            file.outside.as_ref().filter(|_| !is_whole && !file.is_only_layout)
        {
            let (counts, word) = (counts(file.lines_outside(index)), extent_word(*extent));
            lines.push(format!("outside symbols{counts}{}", bracketed(word)));
        }
        lines.iter().map(|line| format!(" {line}\n")).collect()
    }

    fn hunks_by_symbol(&self, index: usize, style: HunkStyle) -> String {
        let file = &self.changes.files[index];
        let rows: Vec<&SymbolChange> = file.symbols.iter().filter(|it| !it.is_implied).collect();
        let (mentions, rows) = self.part_mentions(&rows);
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
        text.extend(summaries(file, &mentions).map(|summary| format!("@ {summary}\n")));
        text
    }

    /// Those that get only a mention, and the others.
    fn part_mentions<'s>(
        &self,
        rows: &[&'s SymbolChange],
    ) -> (Vec<&'s SymbolChange>, Vec<&'s SymbolChange>) {
        rows.iter()
            .partition(|it| (is_cosmetic(it) && !self.showing.all) || self.is_counted_test(it))
    }

    fn is_counted_test(&self, symbol: &SymbolChange) -> bool {
        self.showing.keeps_to_code && is_test_scope(&symbol.name)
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
}

pub fn is_main_code(file: &FileChange) -> bool {
    let language = file.new.as_ref().or(file.old.as_ref()).and_then(|document| document.language);
    language.is_some_and(Language::is_code) && !is_aside(&file.path)
}

fn is_data(file: &FileChange) -> bool {
    let language = file.new.as_ref().or(file.old.as_ref()).and_then(|document| document.language);
    language.is_some_and(|language| language.family == LanguageFamily::Data)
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

fn summaries(file: &FileChange, mentions: &[&SymbolChange]) -> impl Iterator<Item = String> {
    let only = |extent| {
        let symbols = mentions.iter().filter(|it| is_cosmetic(it) && it.extent == extent);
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
    let tests = Some(mentions.iter().filter(|it| !is_cosmetic(it)).count()).filter(|it| *it > 0);
    let tests = tests.map(|count| format!("tests: {}", counted(count, "symbol")));
    [only(Extent::Comments), only(Extent::Layout), tests, moved].into_iter().flatten()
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
