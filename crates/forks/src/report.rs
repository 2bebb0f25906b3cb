//! What a merge or an update did, and a fork's row in a list: as text and as JSON.

use std::fmt::Write;
use std::path::PathBuf;

use lensfs_history::FileStatus;
use lensfs_history::StepId;
use lensfs_text::scan::{counted, show_line, show_path};
use serde_json::{Value, json};

use crate::merge::MergeConflict;

pub struct MergeReport {
    pub(crate) fork: String,
    pub(crate) is_update: bool,
    pub(crate) has_landed: bool,
    pub(crate) step: Option<StepId>,
    /// Each with whether it is ignored.
    pub(crate) files: Vec<(PathBuf, FileStatus, bool)>,
    pub(crate) conflicts: Vec<MergeConflict>,
    pub(crate) branch: Option<String>,
    pub(crate) notes: Vec<String>,
    /// The directories of dependencies that the other side has changed.
    pub(crate) dependencies: Vec<PathBuf>,
}

pub struct ListedFork {
    pub(crate) name: String,
    pub(crate) created_ns: i64,
    pub(crate) is_in_use: bool,
    pub(crate) files: usize,
    pub(crate) bytes: u64,
    pub(crate) conflicts: usize,
}

impl MergeReport {
    pub fn has_conflicts(&self) -> bool {
        !self.conflicts.is_empty()
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let note = |dir: &PathBuf| {
            format!(
                "dependencies: {} has changed, and is not merged; install them again",
                show_path(dir)
            )
        };
        self.notes.iter().cloned().chain(self.dependencies.iter().map(note))
    }

    pub fn text(&self) -> String {
        let (name, files, conflicts) = (
            &self.fork,
            counted(self.files.len(), "file"),
            counted(self.conflicts.len(), "conflict"),
        );
        let is_empty = self.files.is_empty()
            && self.branch.is_none()
            && !self.notes.iter().any(|it| it.starts_with("git: "));
        let step = self.step.map(|id| format!(" as step {id}")).unwrap_or_default();
        let mut text = match (self.is_update, self.has_landed, self.has_conflicts()) {
            (true, true, true) => {
                format!("updated fork {name}{step}, with {conflicts} to settle there")
            }
            (true, true, false) if is_empty => {
                format!("ok: fork {name} has all of the project's changes")
            }
            (true, true, false) => format!("ok: updated {files} in fork {name}{step}"),
            (_, _, true) => format!(
                "not merged: {conflicts}; `lensfs fork update {name}` brings them into the fork to be settled"
            ),
            _ if is_empty && self.step.is_none() => format!("ok: fork {name} has nothing new"),
            (_, true, false) => format!("ok: merged {files} from fork {name}{step}"),
            (_, false, false) => {
                format!("ok: dry run, nothing changed; {files} from fork {name} would merge")
            }
        } + "\n";
        for MergeConflict { path, symbol, reason, detail, .. } in &self.conflicts {
            let symbol = symbol
                .as_ref()
                .map(|it| format!(" {}", show_line(it.as_bytes())))
                .unwrap_or_default();
            let _ = writeln!(
                text,
                "conflict: {}{symbol} ({}): {detail}",
                show_path(path),
                reason.name()
            );
        }
        if self.has_landed || !self.has_conflicts() {
            for (path, status, is_ignored) in &self.files {
                let _ = writeln!(
                    text,
                    "{} {}{}",
                    status.word(),
                    show_path(path),
                    if *is_ignored { " (ignored)" } else { "" }
                );
            }
            let branch = self.branch.iter().map(|it| {
                format!("git: the changes arrive uncommitted, and the commits as the branch {it}")
            });
            text.extend(branch.chain(self.notes()).map(|note| note + "\n"));
        }
        text
    }

    pub fn json(&self) -> Value {
        let files = self
            .files
            .iter()
            .map(|(path, status, _)| json!({ "path": show_path(path), "status": status.word() }));
        let conflicts = self.conflicts.iter().map(|it| json!({ "path": show_path(&it.path), "symbol": it.symbol, "reason": it.reason.name() }));
        json!({
            "merged": self.has_landed && !self.has_conflicts(),
            "files": files.collect::<Value>(),
            "conflicts": conflicts.collect::<Value>(),
            "branch": self.branch,
            "warnings": self.notes().collect::<Value>(),
        })
    }
}

impl ListedFork {
    pub fn text(&self) -> String {
        let seconds = (crate::now_ns() - self.created_ns).max(0) / 1_000_000_000;
        let age = [(86_400, "d"), (3600, "h"), (60, "m")]
            .into_iter()
            .find(|(unit, _)| seconds >= *unit)
            .unwrap_or((1, "s"));
        let state = match (self.conflicts, self.files) {
            (0, 0) => "no changes".into(),
            (0, files) => format!("{} changed, would merge", counted(files, "file")),
            (conflicts, files) => {
                format!("{} changed, {}", counted(files, "file"), counted(conflicts, "conflict"))
            }
        };
        let (size, in_use) =
            (self.bytes as f64 / f64::from(1 << 20), if self.is_in_use { ", in use" } else { "" });
        format!("{}: {}{} old, {size:.1} MiB, {state}{in_use}\n", self.name, seconds / age.0, age.1)
    }

    pub fn json(&self) -> Value {
        let ListedFork { name, created_ns, is_in_use, files, bytes, conflicts } = self;
        json!({ "name": name, "created": created_ns / 1_000_000_000, "in_use": is_in_use, "files": files, "bytes": bytes, "conflicts": conflicts })
    }
}
