//! `.@error`: why the caller's last read or write failed.

use serde_json::{Value, json};

use super::{Context, Output, View};
use crate::callers::LastError;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct ErrorView;

impl View for ErrorView {
    const SPEC: Spec = Spec {
        name: "error",
        subject: Subject::Directory,
        argument: None,
        cost: Cost::Instant,
        writable: false,
        help: "why the last read or write failed",
    };

    type Found = Option<LastError>;

    fn parse(_: &mut Options) -> ErrorView {
        ErrorView
    }

    fn find(&self, context: &Context<'_>) -> Result<Option<LastError>> {
        Ok(context.state.callers.error(&(context.caller)()))
    }

    fn text(&self, error: &Option<LastError>) -> Result<Output> {
        Ok(error.iter().map(|error| format!("{}\n", error.message)).collect::<String>().into())
    }

    fn json(&self, error: &Option<LastError>) -> Value {
        let (message, errno) = error.as_ref().map(|error| (&error.message, error.errno)).unzip();
        json!({ "error": message, "errno": errno })
    }
}
