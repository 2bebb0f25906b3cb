//! The receipt that reading `.@edit` gives.

mod brief;

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use brief::Brief;
use lensfs_edit::patch::{Style, patch};
use lensfs_edit::{Change, Outcome};
use lensfs_history::StepId;
use lensfs_history::undo_label;
use lensfs_search::Hit;
use lensfs_text::lines;
use lensfs_text::scan::{Encoding, counted, show, show_path};

const DIFF_LINES: usize = 120;
/// A diff that is cut anyway is cut at this size too.
const CUT_DIFF_BYTES: usize = 1750;
const PREVIEW_LINES: usize = 40;
const PREVIEW_CONTEXT: usize = 3;
const MOST_ROWS: usize = 40;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub ok: bool,
    id: Option<StepId>,
    dry_run: bool,
    error: Option<String>,
    matches: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    warnings: Vec<String>,
    files: Vec<ReceiptFile>,
    diff: String,
    diff_elided_lines: usize,
    undoes: Option<StepId>,
    /// The last of the steps that it takes back, if they are several.
    #[serde(default)]
    #[serde(skip_serializing_if = "Option::is_none")]
    undoes_through: Option<StepId>,
    /// That of the step that it takes back, if that is one command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    undone_command: Option<String>,
    /// For a dry run, numbered lines as they would stand.
    preview: Option<String>,
    /// The reader has made no edit, and this is the latest caller's receipt.
    pub other_caller: bool,
    #[serde(default)]
    brief: Brief,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct ReceiptFile {
    path: String,
    /// `None` for a removed file.
    rev: Option<String>,
    lines_added: usize,
    lines_removed: usize,
    /// `changed`, `unchanged`, `created`, `removed` or `moved`.
    status: String,
    from: Option<String>,
    /// It is a directory, or too large to read for a receipt.
    #[serde(default, rename = "uncounted", skip_serializing_if = "std::ops::Not::not")]
    is_uncounted: bool,
}

/// What an undo did, or for a dry run would do.
#[derive(Default)]
pub struct Restored {
    pub id: Option<StepId>,
    pub undoes: (StepId, StepId),
    /// That of the step, if it is one command.
    pub command: Option<String>,
    pub changes: Vec<Change>,
    /// Directories, and files that are not shown as changes.
    pub others: Vec<lensfs_history::FileRow>,
    /// Every path that it changed, and those that are new, outermost first.
    pub changed: Vec<std::path::PathBuf>,
    pub made: Vec<std::path::PathBuf>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Receipt {
    pub fn refusal(error: String, dry_run: bool) -> Receipt {
        Receipt { error: Some(error), dry_run, ..Receipt::default() }
    }

    pub fn of(outcome: &Outcome, mask_secrets: bool) -> Receipt {
        let changes: Vec<&Change> = outcome.changes.iter().collect();
        let (diff, diff_elided_lines) = capped(&patch(
            &changes,
            Style { context: 2, mask_secrets, binary: false, terse: true },
        ));
        Receipt {
            ok: true,
            id: outcome.id,
            dry_run: outcome.id.is_none(),
            matches: outcome.matches,
            notes: outcome.notes.clone(),
            warnings: outcome.warnings.clone(),
            files: outcome.changes.iter().chain(&outcome.unchanged).map(ReceiptFile::of).collect(),
            diff,
            diff_elided_lines,
            undoes: outcome.undoes,
            preview: outcome.id.is_none().then(|| preview(&changes, mask_secrets)),
            brief: Brief::of(outcome, mask_secrets),
            ..Receipt::default()
        }
    }

    pub fn of_restore(restored: Restored, mask_secrets: bool) -> Receipt {
        let Restored {
            id, undoes: (first, last), command, changes, others, notes, warnings, ..
        } = restored;
        let outcome =
            Outcome { id, undoes: Some(first), notes, warnings, changes, ..Outcome::default() };
        let mut receipt = Receipt {
            undoes_through: (last > first).then_some(last),
            undone_command: command,
            ..Receipt::of(&outcome, mask_secrets)
        };
        receipt.files.extend(others.into_iter().map(|file| ReceiptFile {
            path: show_path(&file.path) + if file.is_dir { "/" } else { "" },
            status: file.status.word().into(),
            from: file.from.as_deref().map(show_path),
            is_uncounted: true,
            ..ReceiptFile::default()
        }));
        receipt
    }

    /// Needed before a brief form is made.
    pub fn name_symbols(&mut self) {
        self.brief.name_symbols();
    }

    pub fn json(&self, is_brief: bool) -> Value {
        let mut value = json!(self);
        value.as_object_mut().map(|keys| keys.shift_remove("brief"));
        if is_brief {
            let elided = self.diff.lines().count() + self.diff_elided_lines;
            (value["diff"], value["diff_elided_lines"]) = (json!(""), json!(elided));
            (value["preview"], value["changes"]) = (Value::Null, self.brief.json());
        }
        value
    }

    pub fn text(&self, is_brief: bool) -> String {
        let mut text =
            String::from(if self.other_caller { "(another caller's receipt)\n" } else { "" });
        if let Some(error) = &self.error {
            return text + &format!("refused: {error}\n");
        }
        let mut status = vec![
            self.id.map_or("ok: dry run, nothing changed".into(), |id| format!("ok: edit {id}")),
        ];
        status.extend(
            self.undoes.map(|first| undo_label((first, self.undoes_through.unwrap_or(first)))),
        );
        status.extend(self.matches.map(|matches| counted(matches, "match")));
        let command = self.undone_command.as_ref().map(|line| format!(": {line}"));
        let _ = writeln!(text, "{}{}", status.join(", "), command.unwrap_or_default());
        self.notes.iter().for_each(|note| text += &format!("{note}\n"));
        let row = |file: &ReceiptFile| match is_brief {
            true => file.text(false) + &self.brief.text(&file.path),
            false => file.text(true),
        };
        let rows = [
            self.files.iter().map(row).collect(),
            self.warnings.iter().map(|warning| format!("warning: {warning}")).collect::<Vec<_>>(),
        ];
        for (rows, noun) in rows.iter().zip(["file", "warning"]) {
            rows.iter().take(MOST_ROWS).for_each(|row| text += &format!("{row}\n"));
            if rows.len() > MOST_ROWS {
                let _ = writeln!(
                    text,
                    "+{} in .@edit,json",
                    counted(rows.len() - MOST_ROWS, &format!("more {noun}"))
                );
            }
        }
        if is_brief {
            return text;
        }
        // With one file, its row has named it already.
        let is_header = |line: &&str| {
            self.files.len() == 1 && !line.starts_with("@@") && !line.starts_with("Binary")
        };
        text.extend(self.diff.split_inclusive('\n').skip_while(is_header));
        if self.diff_elided_lines > 0 {
            let _ = writeln!(
                text,
                "({} left out{})",
                counted(self.diff_elided_lines, "diff line"),
                if self.dry_run { "" } else { "; see .@diff" }
            );
        }
        text + self.preview.as_deref().unwrap_or_default()
    }
}

impl ReceiptFile {
    fn of(change: &Change) -> ReceiptFile {
        let (lines_added, lines_removed) = change.line_counts();
        let status = match (change.leaves(), change.arrives()) {
            (Some(_), Some(_)) => "moved",
            (Some(_), None) => "removed",
            (None, Some(_)) => "created",
            (None, None) if change.is_nothing() => "unchanged",
            (None, None) => "changed",
        };
        ReceiptFile {
            path: show_path(change.path()),
            rev: change.after.as_ref().map(|new| new.document.rev()),
            lines_added,
            lines_removed,
            status: status.into(),
            is_uncounted: false,
            from: change
                .leaves()
                .filter(|_| change.after.is_some())
                .map(|old| show_path(&old.path)),
        }
    }

    fn text(&self, with_rev: bool) -> String {
        let mut words = vec![self.path.clone()];
        words.extend(
            (!self.is_uncounted).then(|| format!("+{} -{}", self.lines_added, self.lines_removed)),
        );
        words.extend(self.rev.as_ref().filter(|_| with_rev).map(|rev| format!("rev {rev}")));
        words.extend((self.status != "changed").then(|| self.status.clone()));
        words.extend(self.from.as_ref().map(|from| format!("from {from}")));
        words.join(" ")
    }
}

fn shortened(line: &[u8]) -> String {
    show(&Hit::at(0, line, 0..0).text) + if line.ends_with(b"\r\n") { "\r\n" } else { "\n" }
}

/// The start of a patch, and the number of lines after it.
fn capped(patch: &[u8]) -> (String, usize) {
    let (total, mut text, mut kept) = (lines::count_newlines(patch), String::new(), 0);
    for line in lines::split(patch).take(DIFF_LINES).map(shortened) {
        if total > DIFF_LINES && text.len() + line.len() > CUT_DIFF_BYTES {
            break;
        }
        (text, kept) = (text + &line, kept + 1);
    }
    (text, total - kept)
}

fn preview(changes: &[&Change], mask_secrets: bool) -> String {
    let (mut text, mut room) = (String::new(), PREVIEW_LINES);
    for (change, new) in changes.iter().filter_map(|change| Some((change, change.after.as_ref()?)))
    {
        let (document, mut next) = (&new.document, 0);
        let around = change.runs().iter().flat_map(|(_, added)| {
            added.start.saturating_sub(PREVIEW_CONTEXT)
                ..(added.end + PREVIEW_CONTEXT).min(document.lines().count())
        });
        for index in around.filter(|_| document.encoding == Encoding::Plain) {
            if room == 0 {
                return text + &format!("(cut at {PREVIEW_LINES} lines)\n");
            }
            if next == 0 {
                let _ = writeln!(text, "{} would read:", show_path(&new.path));
            }
            if index >= next {
                let line =
                    &document.shown(mask_secrets)[document.lines().span(index + 1, index + 1)];
                let _ = write!(text, "{}\t{}", index + 1, shortened(lines::without_ending(line)));
                (next, room) = (index + 1, room - 1);
            }
        }
    }
    text
}
