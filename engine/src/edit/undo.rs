//! An undo is an edit: a past record, turned into operations.

use super::change::Change;
use super::history::History;
use super::operation::{Action, Content, Files, Operation, Transaction};
use super::record::Header;
use crate::failure::{Result, fail};
use crate::lines::bom_length;

/// `request` is `last` or an id.
pub fn undoing(history: History<'_>, request: &[u8], caller: &str) -> Result<Transaction> {
    let word = String::from_utf8_lossy(request[bom_length(request)..].trim_ascii());
    let id = match (&*word, word.parse()) {
        (_, Ok(id)) => id,
        ("last", _) => match history.latest(caller, None)? {
            Some(own) if own.caller == caller => own.id,
            Some(Header { id: latest, .. }) => fail!(
                NOENT,
                "this caller has made no edit. The latest is edit {latest}, by another; write its id to undo it"
            ),
            None => fail!(NOENT, "there is no edit to undo"),
        },
        _ => fail!(INVAL, "write `last`, or one id from .@history"),
    };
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
