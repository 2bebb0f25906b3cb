//! What differs between two points, by file and then by symbol. It prints nothing but hunks.

mod files;
mod hunks;
mod matching;
mod paths;
mod symbols;
mod tokens;
mod units;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use hunks::{HunkStyle, Hunks};
pub use paths::differences;
pub use symbols::SymbolChange;
pub use units::Extent;

use crate::point::Point;
use crate::state::State;
use lensfs_revisions::{Difference, Id};
use lensfs_text::line_diff::{Run, changed_in};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::parallel::find_in_order;
use units::FileText;

/// With more changed files than this, their outlines are not kept until all are printed.
const MOST_KEPT_PARSED: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Added,
    Removed,
    Changed,
    Renamed,
    /// Only of a symbol.
    Moved,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Status::Added => "added",
            Status::Removed => "removed",
            Status::Changed => "changed",
            Status::Renamed => "renamed",
            Status::Moved => "moved",
        }
    }
}

pub struct FileChange {
    pub path: PathBuf,
    pub from: Option<PathBuf>,
    pub status: Status,
    /// A few words each, such as `binary`.
    pub notes: Vec<String>,
    /// A lock file, or one that a program wrote. Its symbols are not looked at.
    pub is_generated: bool,
    pub is_only_layout: bool,
    /// A version has syntax errors, so its symbols may end in the wrong places.
    pub is_partial: bool,
    /// Its text, where that was compared.
    pub old: Option<Arc<Document>>,
    pub new: Option<Arc<Document>>,
    pub runs: Vec<Run>,
    pub symbols: Vec<SymbolChange>,
    /// The old lines of the symbols that are now in other files.
    pub moved_out: Vec<Range<usize>>,
    /// What changed between its symbols, other than blank lines.
    pub outside: Option<(Extent, Hunks)>,
    is_parsed: bool,
    /// Its symbols were compared as soon as it was parsed.
    is_compared: bool,
    /// Of its old and new content, as far as they are known.
    ids: [Option<Id>; 2],
    hashes: [Option<u128>; 2],
}

pub struct Changes {
    /// By path.
    pub files: Vec<FileChange>,
    /// Ignored files that the timeline knows to have changed.
    pub ignored: usize,
}

impl Changes {
    /// The files below `dir`, with renames found and symbols not yet.
    pub fn of_files(
        points: [&Point; 2],
        dir: &Path,
        admits: &dyn Fn(&Path) -> bool,
        state: &State,
        budget: &Budget<'_>,
    ) -> Result<Changes> {
        let (mut differences, ignored) = paths::differences(points, dir, state, budget)?;
        differences.retain(|difference| admits(&difference.path));
        differences.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        let workspaces = points.map(|point| point.stored(state));
        let reader = files::ChangeReader { points, workspaces, budget };
        let read =
            find_in_order(&differences, budget, || false, |(): &mut (), it| Some(reader.read(it)));
        // With the budget spent, the others are still listed.
        let unread = differences[read.len()..].iter().map(|difference| reader.read(difference));
        let mut files = read.into_iter().chain(unread).flatten().collect();
        files::join_renames(&mut files);
        Ok(Changes { files, ignored })
    }

    pub fn with_symbols(mut self, budget: &Budget<'_>) -> Changes {
        let is_large = self.files.len() > MOST_KEPT_PARSED;
        let files: Vec<_> = self.files.iter_mut().map(Mutex::new).enumerate().collect();
        let examine = |(): &mut (), (index, file): &(usize, Mutex<&mut FileChange>)| {
            let file = &mut **file.lock();
            file.examine(budget);
            if symbols::keeps_its_symbols(file) {
                symbols::compare(std::slice::from_mut(file), *index);
                file.is_compared = true;
                if is_large {
                    file.drop_facts();
                }
            }
            Some(())
        };
        let examined = find_in_order(&files, budget, || false, examine).len();
        for file in &mut self.files[examined..] {
            if let Some(cut) = file.old.take().or(file.new.take()).and(budget.cut()) {
                file.new = None;
                file.notes.push(format!("not compared: {cut}"));
            }
        }
        symbols::compare(&mut self.files, 0);
        for file in self.files.iter_mut().filter(|file| file.is_only_layout) {
            for symbol in &mut file.symbols {
                (symbol.extent, symbol.has_new_signature) = (Extent::Layout, false);
            }
        }
        self
    }
}

impl FileChange {
    fn new(difference: &Difference) -> FileChange {
        FileChange {
            path: difference.path.clone(),
            from: None,
            status: match (difference.old, difference.new) {
                (None, _) => Status::Added,
                (_, None) => Status::Removed,
                _ => Status::Changed,
            },
            notes: difference.is_in_conflict.then(|| "in conflict".into()).into_iter().collect(),
            is_generated: false,
            is_only_layout: false,
            is_partial: false,
            old: None,
            new: None,
            runs: Vec::new(),
            symbols: Vec::new(),
            moved_out: Vec::new(),
            outside: None,
            is_parsed: false,
            is_compared: false,
            ids: [difference.old, difference.new].map(|version| version?.id),
            hashes: [None; 2],
        }
    }

    fn noting(mut self, note: String) -> FileChange {
        self.notes.push(note);
        self
    }

    /// Finds its changed lines, and parses both versions.
    fn examine(&mut self, budget: &Budget<'_>) {
        let versions = [&self.old, &self.new].map(Option::as_ref);
        let [old, new] = versions.map(|it| it.map_or(&[][..], |document| document.text()));
        self.runs = changed_in(old, new);
        if self.runs.is_empty() || self.is_generated {
            return;
        }
        let has_language = versions.iter().flatten().all(|document| document.language.is_some());
        let outlines =
            versions.map(|it| it.filter(|_| has_language).map(|it| it.outline_within(budget)));
        match outlines.iter().flatten().find_map(|outline| outline.as_ref().err()) {
            Some(failure) => self.notes.push(format!("not parsed: {failure}")),
            None => self.is_parsed = has_language,
        }
        let outlines = outlines.map(|outline| outline?.ok().filter(|_| self.is_parsed));
        self.is_partial = outlines.iter().flatten().any(|outline| outline.partial);
        if self.is_partial {
            self.notes.push("parsed only in part".into());
        }
        if let [Some(old), Some(new)] = versions {
            let [old, new] = [(old, outlines[0]), (new, outlines[1])]
                .map(|(document, outline)| FileText { document, outline });
            self.is_only_layout = is_only_layout(old, new, &self.runs);
        }
    }

    /// Keeps only the text of both versions. An outline takes many times as much.
    fn drop_facts(&mut self) {
        let [old, new] =
            [&self.old, &self.new].map(|it| Some(Arc::new(it.as_ref()?.without_facts())));
        let symbols = self.symbols.iter_mut().map(|symbol| &mut symbol.hunks);
        for hunks in symbols.chain(self.outside.iter_mut().map(|(_, hunks)| hunks)) {
            hunks.old = hunks.old.take().and(old.clone());
            hunks.new = hunks.new.take().and(new.clone());
        }
        self.symbols.shrink_to_fit();
        (self.old, self.new) = (old, new);
    }

    /// The lines added and removed.
    pub fn line_counts(&self) -> (usize, usize) {
        let sum = |length: fn(&Run) -> usize| self.runs.iter().map(length).sum();
        (sum(|run| run.1.len()), sum(|run| run.0.len()))
    }

    /// The same, of those that lie in none of its changed symbols. `index` is the file's own.
    pub fn lines_outside(&self, index: usize) -> (usize, usize) {
        let (gone, here): (Vec<_>, Vec<_>) =
            self.symbols.iter().partition(|it| it.status == Status::Removed);
        let origins = here.iter().filter_map(|it| it.origin.as_ref()).filter(|it| it.file == index);
        let old = gone
            .iter()
            .map(|it| &it.lines)
            .chain(origins.map(|it| &it.lines))
            .chain(&self.moved_out);
        (
            count_outside(self.runs.iter().map(|run| &run.1), here.iter().map(|it| &it.lines)),
            count_outside(self.runs.iter().map(|run| &run.0), old),
        )
    }

    /// All its changed lines, whatever symbols they are in.
    pub fn whole(&self) -> Hunks {
        let count = self.new.as_ref().map_or(0, |new| new.lines().count());
        Hunks::of_runs([self.old.clone(), self.new.clone()], &self.runs, 0..count)
    }
}

fn is_only_layout(old: FileText<'_>, new: FileText<'_>, runs: &[Run]) -> bool {
    // Most changes are told by their letters, which saves reading both files through.
    let letters = |text: FileText<'_>, side: fn(&Run) -> &Range<usize>| -> Vec<u8> {
        let lines = runs.iter().flat_map(|run| side(run).clone()).flat_map(|line| text.line(line));
        let mut letters: Vec<u8> = lines.copied().filter(u8::is_ascii_alphanumeric).collect();
        letters.sort_unstable();
        letters
    };
    let all =
        |text: FileText<'_>| std::iter::once(0..text.document.text().len()).collect::<Vec<_>>();
    letters(old, |run| &run.0) == letters(new, |run| &run.1)
        && old.extent(&all(old), new, &all(new)) == Extent::Layout
}

/// `runs` are in order.
fn count_outside<'a>(
    runs: impl Iterator<Item = &'a Range<usize>>,
    spans: impl Iterator<Item = &'a Range<usize>>,
) -> usize {
    let mut spans: Vec<&Range<usize>> = spans.collect();
    spans.sort_unstable_by_key(|span| span.start);
    let (mut spans, mut covered_until) = (spans.into_iter().peekable(), 0);
    let is_outside = |line: &usize| {
        while let Some(span) = spans.next_if(|span| span.start <= *line) {
            covered_until = covered_until.max(span.end);
        }
        *line >= covered_until
    };
    runs.flat_map(Range::clone).filter(is_outside).count()
}
