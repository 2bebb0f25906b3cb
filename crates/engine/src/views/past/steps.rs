//! Steps of the timeline, as rows.

use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::views::Context;
use lensfs_history::StepId;
use lensfs_history::{Described, FileRow, FileStatus, Filter, Loss, Noted, PathFilter, RefRow};
use lensfs_revisions::{short_ref, short_value};
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::Options;

const LIMIT: usize = 20;
const NAMES_PER_ROW: usize = 3;
const COMMAND_BYTES: usize = 100;
/// A row that stands for a repeated command looks into at most this many of its latest steps.
const STEPS_PER_ROW: usize = 200;
/// Counting lines and parsing is done once for each step. What is left waits for the next read.
const COUNTING_TIME: Duration = Duration::from_secs(8);

pub struct StepOptions {
    limit: usize,
    since: Option<String>,
    caller: Option<String>,
    /// Whether to say which prompt each step followed.
    prompts: bool,
}

pub struct StepRows {
    rows: Vec<StepRow>,
    more: usize,
    limit: usize,
    caller: String,
    /// By step, if they were asked for.
    prompts: Option<FxHashMap<StepId, Option<Noted>>>,
    /// With prompts: the program and process id of each run, by its caller.
    runs: FxHashMap<String, String>,
}

struct StepRow {
    /// The oldest step's, and how many there are.
    first_id: StepId,
    count: usize,
    /// Newest first.
    steps: Vec<Described>,
}

impl StepOptions {
    pub fn parse(options: &mut Options) -> StepOptions {
        StepOptions {
            limit: options.cap("limit").unwrap_or(LIMIT),
            since: options.text("since"),
            caller: options.text("caller"),
            prompts: options.flag("prompts"),
        }
    }

    pub fn find(&self, paths: PathFilter<'_>, context: &Context<'_>) -> Result<StepRows> {
        let (history, caller) = (&context.state.history, self.caller.as_deref());
        let since = self
            .since
            .as_ref()
            .map(|name| history.require_point(name, caller, context.caller))
            .transpose()?;
        require_caller(caller.filter(|_| self.prompts), context)?;
        let filter = Filter {
            since: since.map(|point| point.position).unwrap_or_default(),
            caller,
            edits_only: false,
            paths,
        };
        let (ids, more) = history.rows(&filter, self.limit, !context.is_json)?;
        let mut steps = described(
            &ids.iter().flat_map(|ids| ids.iter().take(STEPS_PER_ROW)).copied().collect::<Vec<_>>(),
            context,
        )?
        .into_iter();
        let row = |ids: Vec<StepId>| StepRow {
            first_id: ids[ids.len() - 1],
            count: ids.len(),
            steps: steps.by_ref().take(ids.len().min(STEPS_PER_ROW)).collect(),
        };
        let rows: Vec<StepRow> = ids.into_iter().map(row).collect();
        let newest: Vec<StepId> = rows.iter().map(|row| row.steps[0].step.id).collect();
        let prompts = self.prompts.then(|| history.prompts_of(&newest)).transpose()?;
        let prompts = prompts.map(|prompts| newest.into_iter().zip(prompts).collect());
        let runs = if self.prompts { history.runs()? } else { Vec::new() };
        let label = |run: &Noted| {
            Some((run.caller.clone(), format!("{} ({})", run.program(), run.process?.0)))
        };
        let runs = runs.iter().filter_map(label).collect();
        Ok(StepRows { rows, more, limit: self.limit, caller: (context.caller)(), prompts, runs })
    }
}

/// A name that is mistyped would otherwise seem to have changed nothing.
pub fn require_caller(name: Option<&str>, context: &Context<'_>) -> Result<()> {
    match name {
        Some(name) if !context.state.history.has_caller(name)? => {
            fail!(
                NOENT,
                "no caller is named `{name}`; `lensfs status` and .@timeline give their names"
            )
        }
        _ => Ok(()),
    }
}

/// With their counts, as far as there is time.
pub fn described(ids: &[StepId], context: &Context<'_>) -> Result<Vec<Described>> {
    let mut steps = context.state.history.describe(ids)?;
    crate::review::count(&mut steps, context.state, &Budget::of(COUNTING_TIME)).map(|()| steps)
}

impl StepRows {
    pub fn text(&self) -> String {
        let mut above = None;
        let rows = self.rows.iter().map(|row| {
            let prompt = self.prompt(row);
            let heading = match (std::mem::replace(&mut above, prompt) == prompt, prompt) {
                (true, _) => String::new(),
                (false, Some(prompt)) => format!("> {}\n", prompt.text),
                (false, None) => "> (no prompt)\n".into(),
            };
            heading + &row.text(self)
        });
        let cut = format!("cut at limit={} (0 lifts it)", self.limit);
        rows.chain((self.more > 0).then(|| format!("+{} more, {cut}\n", self.more))).collect()
    }

    fn prompt(&self, row: &StepRow) -> Option<&Noted> {
        self.prompts.as_ref()?.get(&row.steps[0].step.id)?.as_ref()
    }

    pub fn json(&self) -> Value {
        let file = |file: &FileRow| {
            let (path, from) = (show_path(&file.path), file.from.as_deref().map(show_path));
            json!({ "path": path, "status": file.status.word(), "from": from, "directory": file.is_dir })
        };
        let lost = |(path, loss): &(std::path::PathBuf, Loss)| json!({ "path": show_path(path), "reason": loss.reason() });
        let moved = |RefRow { repository, name, before, after }: &RefRow| json!({ "repository": show_path(repository), "ref": name, "before": before, "after": after });
        let step =
            |Described { step, files, refs, counts, not_kept, is_undone, .. }: &Described| {
                json!({
                    "id": step.id,
                    "time": step.seconds(),
                    "caller": show_line(step.caller.as_bytes()),
                    "own": step.caller == self.caller,
                    "command": step.command,
                    "undoes": step.undoes.map(|(first, _)| first),
                    "undoes_through": step.undoes.map(|(_, last)| last),
                    "undone": is_undone,
                    "files": files.iter().map(file).collect::<Value>(),
                    "lines_added": counts.as_ref().map(|counts| counts.total().0),
                    "lines_removed": counts.as_ref().map(|counts| counts.total().1),
                    "broken": counts.iter().flat_map(|counts| &counts.broken).collect::<Vec<_>>(),
                    "git": refs.iter().map(moved).collect::<Value>(),
                    "not_kept": not_kept.iter().map(lost).collect::<Value>(),
                })
            };
        let mut steps: Vec<Value> = self.rows.iter().flat_map(|row| &row.steps).map(step).collect();
        // In JSON each step has a row of its own.
        for (step, row) in steps.iter_mut().zip(&self.rows).filter(|_| self.prompts.is_some()) {
            step["prompt"] = self.prompt(row).map(prompt_json).into();
            step["text"] = row.text(self).into();
        }
        json!({ "steps": steps, "more": self.more })
    }
}

pub fn prompt_json(prompt: &Noted) -> Value {
    json!({ "time": prompt.point.time_ns / 1_000_000_000, "text": prompt.text })
}

impl StepRow {
    fn text(&self, all: &StepRows) -> String {
        format!("{}\n {}\n", self.title(all), self.effects())
    }

    fn title(&self, all: &StepRows) -> String {
        let step = &self.steps[0].step;
        let ids = if self.count > 1 {
            format!("{}-{}", self.first_id, step.id)
        } else {
            step.id.to_string()
        };
        // A generated caller name would mean nothing to that caller itself.
        let is_made_up = ["session-", "run-"].iter().any(|start| step.caller.starts_with(start));
        let who = match all.runs.get(&step.caller) {
            _ if is_made_up && step.caller == all.caller => "you".into(),
            Some(run) if is_made_up => run.clone(),
            _ => show_line(step.caller.as_bytes()),
        };
        let mut what = step.summary(COMMAND_BYTES);
        if self.count > 1 {
            what = format!("{} commands, the last: {what}", self.count);
        }
        let undone = if self.steps.iter().all(|step| step.is_undone) { " (undone)" } else { "" };
        format!("{ids} {} ago {who}: {what}{undone}", age(step.seconds()))
    }

    fn effects(&self) -> String {
        let counts: Option<Vec<_>> = self.steps.iter().map(|step| step.counts.as_ref()).collect();
        let mut clauses = Vec::new();
        let mut add = |label: &str, names: Vec<String>| {
            clauses.extend((!names.is_empty()).then(|| format!("{label} {}", some(names))))
        };
        for status in FileStatus::ALL {
            let files = self.steps.iter().rev().flat_map(|step| &step.files);
            add(
                status.word(),
                files.filter(|file| file.status == status).map(FileRow::name).collect(),
            );
        }
        let refs = self.steps.iter().rev().flat_map(|step| &step.refs).map(moved_ref);
        add(
            "git:",
            refs.chain(self.steps.iter().flat_map(|step| step.git_parts.clone())).collect(),
        );
        add(
            "no longer parses:",
            counts.iter().flatten().flat_map(|counts| counts.broken.clone()).collect(),
        );
        let lost = self.steps.iter().flat_map(|step| &step.not_kept);
        add(
            "not kept:",
            lost.map(|(path, loss)| format!("{} ({})", show_path(path), loss.reason())).collect(),
        );
        let lines = counts.map(|all| {
            all.iter()
                .fold((0, 0), |sum, counts| (sum.0 + counts.total().0, sum.1 + counts.total().1))
        });
        match lines {
            _ if clauses.is_empty() => clauses.push("no change".into()),
            Some((0, 0)) => {}
            Some((added, removed)) => clauses[0].insert_str(0, &format!("+{added} -{removed} ")),
            None => clauses.push("lines and syntax not looked at yet; read this again".into()),
        }
        clauses.extend(
            (self.count > self.steps.len())
                .then(|| format!("that is of its last {} steps", self.steps.len())),
        );
        clauses.join("; ")
    }
}

fn moved_ref(RefRow { name, before, after, .. }: &RefRow) -> String {
    match (short_ref(name), before.as_deref().map(short_value), after.as_deref().map(short_value)) {
        (name, Some(before), Some(after)) => format!("{name} {before} to {after}"),
        (name, Some(before), None) => format!("{name} removed (was {before})"),
        (name, None, _) => format!("{name} created"),
    }
}

/// The first few, each once, and how many more there are.
fn some(mut names: Vec<String>) -> String {
    let mut seen = rustc_hash::FxHashSet::default();
    names.retain(|name| seen.insert(name.clone()));
    let more = names.len().saturating_sub(NAMES_PER_ROW);
    names.truncate(NAMES_PER_ROW);
    names.join(", ") + &if more > 0 { format!(" +{more} more") } else { String::new() }
}

/// The age of a time that is given in seconds since 1970.
pub fn age(time: u64) -> String {
    match std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(time) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
