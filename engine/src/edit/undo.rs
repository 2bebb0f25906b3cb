//! An undo is an edit: a past record, turned into operations.

use super::change::Change;
use super::history::History;
use super::operation::{Action, Content, Files, Operation, Transaction};

use crate::failure::Result;

pub fn undoing(history: History<'_>, id: u64) -> Result<Transaction> {
    let record = history.record(id)?;
    Ok(Transaction {
        operations: record.changes.iter().flat_map(reversed).collect(),
        prune: record.header.made_dirs.into_iter().map(|dir| dir.0).collect(),
        undoes: Some(id),
        ..Transaction::default()
    })
}

fn reversed(change: &Change) -> Vec<Operation> {
    let actions = match (&change.before, &change.after) {
        (None, new) => {
            vec![Action::Remove { expected: new.as_ref().map(|new| new.bytes().to_vec()) }]
        }
        (Some(old), None) => vec![Action::Create {
            content: Content::Bytes(old.bytes().to_vec()),
            metadata: old.metadata.clone(),
        }],
        (Some(old), Some(new)) => {
            let text = change.rewrites().map(|_| Action::Revert {
                before: old.document.clone(),
                after: new.document.clone(),
            });
            let mode = (old.metadata.mode != new.metadata.mode)
                .then_some(Action::SetMode(old.metadata.mode));
            [text, mode, change.leaves().map(|_| Action::Move { to: old.path.clone() })]
                .into_iter()
                .flatten()
                .collect()
        }
    };
    // The old text may be just what the guard would refuse.
    let operation = |action| Operation {
        force: true,
        ..Operation::new(Files::Unfollowed(change.path().into()), action)
    };
    actions.into_iter().map(operation).collect()
}
