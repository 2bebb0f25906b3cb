//! `.@warnings`: hidden text and secrets in a tree.

use std::path::Path;
use std::sync::Arc;

use lensfs_syntax::Language;
use serde_json::{Value, json};

use super::viewed_file::findings::{self, FindingRow, unscanned};
use super::walks::WalkOptions;
use super::{Context, Output, View};
use lensfs_text::scan::Encoding;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::{Ignoring, Workspace};

/// About what a finding takes, as a row and printed.
const ROW_BYTES: usize = 512;

pub struct WarningsView {
    secrets: bool,
    walk: WalkOptions,
}

impl View for WarningsView {
    const SPEC: Spec = Spec {
        name: "warnings",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Walk,
        writable: false,
        help: "hidden Unicode in any file",
    };

    type Found = Vec<FindingRow>;

    fn parse(options: &mut Options) -> WarningsView {
        WarningsView { secrets: options.flag("secrets"), walk: WalkOptions::parse(options) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Vec<FindingRow>> {
        let mut scope = self.walk.scope(context)?;
        if self.secrets && scope.ignoring == Ignoring::Everything {
            scope.ignoring = Ignoring::OnlyRebuildable;
        }
        let listing = context.query(&scope).files();
        let (workspace, budget) = (context.workspace, context.budget);
        let scan = |(): &mut (), path: &Arc<Path>| {
            let rows = self.scan(workspace, path, budget)?;
            budget.charge(rows.len() * ROW_BYTES);
            Some(rows)
        };
        let mut found: Vec<FindingRow> =
            find_in_order(&listing.files, budget, || false, scan).into_iter().flatten().collect();
        let cuts = listing.skipped.iter().filter(|(_, skip)| skip.is_cut());
        found.extend(cuts.map(|(path, skip)| unscanned(path, 1, skip.reason())));
        found.extend(
            budget
                .cut()
                .map(|cut| unscanned(context.path, 1, &format!("{cut}; ask smaller directories"))),
        );
        Ok(found)
    }

    fn text(&self, rows: &Vec<FindingRow>) -> Result<Output> {
        Ok(findings::text(rows).into())
    }

    fn json(&self, rows: &Vec<FindingRow>) -> Value {
        json!({ "warnings": rows })
    }
}

impl WarningsView {
    fn scan(
        &self,
        workspace: &Workspace,
        path: &Path,
        budget: &Budget<'_>,
    ) -> Option<Vec<FindingRow>> {
        match workspace.load_uncached(path, budget) {
            // An image has no text to hide anything in, but a script with a NUL in it has.
            Ok(file) if file.document.encoding == Encoding::Binary => {
                let is_text =
                    Language::by_name(path).is_some() || file.document.bytes.starts_with(b"#!");
                is_text.then(|| {
                    vec![unscanned(path, 1, "it holds a NUL byte, so it counts as binary")]
                })
            }
            Ok(file) => {
                let secrets = self.secrets || workspace.secrets;
                Some(findings::rows(path, &file.document, secrets, 0..usize::MAX))
                    .filter(|rows| !rows.is_empty())
            }
            Err(failure) => {
                let skip = workspace.skip_for(path, &failure).filter(|skip| skip.is_cut())?;
                Some(vec![unscanned(path, 1, skip.reason())])
            }
        }
    }
}
