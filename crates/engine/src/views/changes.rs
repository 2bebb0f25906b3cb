//! `.@changes`, `.@changes/POINT` and `.@changes/A..B`: what differs, by file and by symbol.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use lensfs_history::START;
use serde_json::Value;

use super::past::changed_files::{ChangedFiles, Showing, is_main_code};
use super::{Context, Output, View};
use crate::changes::{self, HunkStyle};
use crate::point::Point;
use lensfs_text::scan::show_line;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::{Globs, Listing, Scope};

const BUDGET: usize = 4000;
const BUDGET_WITH_DIFF: usize = 20_000;

pub struct ChangesView {
    with_diff: bool,
    context: usize,
    all: bool,
    is_brief: bool,
    globs: Vec<String>,
    caller: Option<String>,
    tokens: Option<usize>,
}

impl View for ChangesView {
    const SPEC: Spec = Spec {
        name: "changes",
        subject: Subject::Directory,
        argument: Some("[POINT or A..B]"),
        cost: Cost::Walk,
        writable: false,
        help: "by symbol, from HEAD; ,diff",
    };

    type Found = ChangedFiles;

    fn parse(options: &mut Options) -> ChangesView {
        options.conflict("brief", &["all"]);
        ChangesView {
            is_brief: options.flag("brief"),
            with_diff: options.flag("diff"),
            context: options.number("context").unwrap_or(1),
            all: options.flag("all"),
            globs: options.texts("glob"),
            caller: options.text("caller"),
            tokens: options.cap("budget"),
        }
    }

    fn find(&self, context: &Context<'_>) -> Result<ChangedFiles> {
        let globs = Globs::new(self.globs.iter().map(String::as_str))?;
        let (caller, Context { path, state, budget, .. }) = (self.caller.as_deref(), context);
        let [old, new] = ends(context, caller)?;
        let theirs = caller.map(|caller| changed_by(caller, &old, context)).transpose()?;
        let admits = |file: &Path| {
            globs.admit(file, false) && theirs.as_ref().is_none_or(|all| all.contains(file))
        };
        let found = changes::Changes::of_files([&old, &new], path, &admits, state, budget)?;
        let usual = match (context.is_json, self.with_diff) {
            (true, _) => usize::MAX,
            (false, true) => BUDGET_WITH_DIFF,
            (false, false) => BUDGET,
        };
        let style = HunkStyle {
            context: self.context,
            is_lean: !self.all,
            folds_comments: self.is_brief,
            mask_secrets: context.workspace.secrets,
        };
        let (since, remark) = match (&old, context.argument) {
            (Point::Git(head), b"") if head.id().is_none() => {
                (String::new(), Some("no commit yet"))
            }
            (Point::Git(head), b"") => {
                (" since HEAD".into(), head.repo.merging().first().map(|_| "a merge is under way"))
            }
            (_, b"") if caller.is_some() => (" since start".into(), None),
            (_, b"") => (String::new(), Some("since start, with no git")),
            (_, range) if range.contains_str("..") => (format!(" in {}", show_line(range)), None),
            (_, point) => (format!(" since {}", show_line(point)), None),
        };
        let since =
            if globs.is_empty() { since } else { since + " in the files that fit the glob" };
        let since = match caller {
            Some(name) => {
                format!("{since} in the files that {} changed", show_line(name.as_bytes()))
            }
            None => since,
        };
        let changes = found.with_symbols(budget);
        let showing = Showing {
            keeps_to_code: self.is_brief && changes.files.iter().any(is_main_code),
            hunks: self.with_diff.then_some(style),
            all: self.all,
            tokens: self.tokens.unwrap_or(usual),
            since,
            remark,
        };
        Ok(ChangedFiles { changes, showing })
    }

    fn text(&self, files: &ChangedFiles) -> Result<Output> {
        Ok(files.text().into())
    }

    fn json(&self, files: &ChangedFiles) -> Value {
        files.json()
    }

    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        super::at::point_names(context)
    }
}

/// The files that a caller's steps have changed since a point or, for a revision, since its start.
fn changed_by(caller: &str, old: &Point, context: &Context<'_>) -> Result<BTreeSet<PathBuf>> {
    let Context { state, budget, .. } = *context;
    let past = match old {
        Point::Timeline(past) => past.clone(),
        _ => state.history.past(state.history.require_point(
            START,
            Some(caller),
            context.caller,
        )?)?,
    };
    let live = Listing::walked(&*state.tree, &Scope::default(), budget);
    Ok(past.touched(&live.files, Some(caller))?.into_iter().collect())
}

/// As in git, an omitted side is `HEAD`, and `A...B` starts at the merge base.
fn ends(context: &Context<'_>, caller: Option<&str>) -> Result<[Point; 2]> {
    let Context { path, state, budget, argument, .. } = *context;
    let point = |name: &[u8]| match name {
        b"" if caller.is_none() => Point::usual(path, state, budget),
        b"" => Point::named((caller, context.caller), START.as_bytes(), path, state, budget),
        name => Point::named((caller, context.caller), name, path, state, budget),
    };
    let Some((old, new)) = argument.split_once_str("..") else {
        return Ok([point(argument)?, context.point.clone()]);
    };
    let Some(new) = new.strip_prefix(b".") else { return Ok([point(old)?, point(new)?]) };
    match [point(old)?, point(new)?] {
        [Point::Git(one), Point::Git(other)] => {
            Ok([Point::Git(one.merge_base(&other, budget)?), Point::Git(other)])
        }
        _ => fail!(INVAL, "A...B takes two git revisions; between other points, write A..B"),
    }
}
