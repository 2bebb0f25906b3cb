//! `F.@check`: what is wrong in one file.

use serde_json::Value;

use super::diagnostics::{CheckOptions, CheckResults};
use super::{Context, Output, View};
use crate::check::Check;
use lensfs_lsp::AskedFile;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::source::Scope;

pub struct FileCheckView(CheckOptions);

impl View for FileCheckView {
    const SPEC: Spec = Spec {
        name: "check",
        subject: Subject::File,
        argument: None,
        cost: Cost::Server,
        writable: false,
        help: "errors",
    };

    type Found = CheckResults;

    fn parse(options: &mut Options) -> FileCheckView {
        let mut options = CheckOptions::parse(options);
        // For one file, naming a point implies `,new`.
        options.only_new |= options.names_point();
        FileCheckView(options)
    }

    fn find(&self, context: &Context<'_>) -> Result<CheckResults> {
        let (path, scope) = (context.workspace.resolve(context.path, true)?, Scope::default());
        let file = AskedFile {
            document: context.workspace.load(&path, context.budget)?.document,
            path: path.into(),
        };
        let check = Check::new(context.query(&scope), context.state.servers.as_ref());
        let (point, past) = self.0.only_new.then(|| self.0.past(context)).transpose()?.unzip();
        let changed = past
            .map(|past| check.changed_since(&past, context.state, Some(&file.path)))
            .transpose()?;
        Ok(self.0.found(check.files(vec![file], changed.as_deref()), point, context))
    }

    fn text(&self, found: &CheckResults) -> Result<Output> {
        Ok(found.text().into())
    }

    fn json(&self, found: &CheckResults) -> Value {
        found.json()
    }
}
