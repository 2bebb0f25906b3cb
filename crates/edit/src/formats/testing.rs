//! A parsed request as short text, for the parsers' tests.

use bstr::ByteSlice;

use crate::operation::{EditAction, FileSelection, Hunk, LineSign, Operation};

/// `expected` has a line for each operation, or is `refused: ` and a part of the message.
/// The request must read the same when it is saved with CRLF and a byte-order mark.
#[track_caller]
pub fn check(request: &str, expected: &str) {
    for request in [request.to_owned(), format!("\u{feff}{}", request.replace('\n', "\r\n"))] {
        match (super::parse(request.as_bytes()), expected.strip_prefix("refused: ")) {
            (Ok(parsed), _) => {
                let lines: Vec<String> = parsed.operations.iter().map(operation).collect();
                assert_eq!(lines.join("\n"), expected, "{request}");
            }
            (Err(failure), part) => {
                assert!(part.is_some_and(|part| failure.to_string().contains(part)), "{failure}")
            }
        }
    }
}

fn operation(operation: &Operation) -> String {
    let file = match &operation.files {
        FileSelection::Named(path)
        | FileSelection::Either { path, .. }
        | FileSelection::Previous { path, .. } => path.display().to_string(),
        other => format!("{other:?}"),
    };
    let action = match &operation.action {
        EditAction::Patch(hunks) => hunks.iter().map(hunk).collect(),
        EditAction::Put(put) => format!("{:?} {:?}", put.how, put.content.bytes().as_bstr()),
        EditAction::Create { content, .. } => format!("create {:?}", content.bytes().as_bstr()),
        EditAction::Remove { .. } => "remove".into(),
        EditAction::Move { to } => format!("move {}", to.display()),
        EditAction::Copy { to, .. } => format!("copy {}", to.display()),
        EditAction::SetExecutable(on) => format!("executable {on}"),
        EditAction::MoveSymbol { symbol, to } => format!("move {symbol} {}", to.display()),
        EditAction::Rename(it) => format!("rename {} {} {:?}", it.symbol, it.to, it.via),
        EditAction::Replace(_) => unreachable!("only gathering makes this"),
    };
    format!("{file}: {action}")
}

fn hunk(hunk: &Hunk) -> String {
    let anchors = hunk.anchors.iter().map(|anchor| format!("@{}", anchor.as_bstr()));
    let lines = hunk.lines.iter().map(|(sign, text)| {
        let sign = match sign {
            LineSign::Same => ' ',
            LineSign::Removed => '-',
            LineSign::Added => '+',
        };
        format!("{sign}{}", text.strip_suffix(b"\n").unwrap_or(text).as_bstr())
    });
    let parts: Vec<String> = anchors.chain(lines).chain(hunk.at_end.then(|| "$".into())).collect();
    format!("[{}]", parts.join("|"))
}
