//! `<<<<<<< SEARCH` blocks, each under the name of its file.

use bstr::ByteSlice;

use super::{Reader, is_fence};
use crate::edit::change::REGULAR;
use crate::edit::operation::{Action, Files, Hunk, Operation, Sign, Transaction};
use crate::edit::quoting::unquote;
use crate::failure::{Result, fail};

/// The length of the line's run of `mark`, if `word` alone follows it.
fn marker(line: &[u8], mark: u8, word: &str) -> Option<usize> {
    let length = line.iter().take_while(|byte| **byte == mark).count();
    ((5..=9).contains(&length) && line[length..].trim_ascii() == word.as_bytes()).then_some(length)
}

pub fn opening(line: &[u8]) -> Option<usize> {
    marker(line, b'<', "SEARCH")
}

pub fn parse(request: &[u8]) -> Result<Transaction> {
    let (mut reader, mut operations, mut files) =
        (Reader::new(request), Vec::new(), Files::Implied);
    while let Some(line) = reader.ahead(0) {
        if marker(line, b'>', "REPLACE").is_some()
            || line.starts_with(b"<<<<<") && opening(line).is_none()
        {
            return Err(reader.unexpected("<<<<<<< SEARCH"));
        }
        reader.take();
        match opening(line) {
            Some(length) => {
                operations.push(Operation::new(files.clone(), block(&mut reader, length)?))
            }
            None => files = file_name(line).unwrap_or(files),
        }
    }
    Ok(Transaction { operations, ..Transaction::default() })
}

/// A line between blocks names a file, unless it is a fence or reads as a sentence.
fn file_name(line: &[u8]) -> Option<Files> {
    let line = line.trim_ascii();
    let name = line.strip_suffix(b":").unwrap_or(line);
    let name = name.trim_start_with(|c| c == '#').trim_with(|c| matches!(c, '`' | '*' | ' '));
    let is_sentence = name.contains(&b' ') && (line.ends_with(b":") || line.ends_with(b"."));
    (!name.is_empty() && !is_fence(line) && !is_sentence).then(|| Files::Named(unquote(name)))
}

fn block(reader: &mut Reader<'_>, marker_length: usize) -> Result<Action> {
    let (first, mut texts, mut dividers) = (reader.next, Vec::new(), Vec::new());
    loop {
        match reader.ahead(0).filter(|line| opening(line).is_none()) {
            None => return Err(reader.unexpected(">>>>>>> REPLACE")),
            Some(line) if marker(line, b'>', "REPLACE").is_some() => break,
            Some(line) => {
                dividers.extend(marker(line, b'=', "").map(|length| (texts.len(), length)))
            }
        }
        texts.push(reader.take_text(0));
    }
    reader.take();
    if dividers.len() > 1 {
        dividers.retain(|(_, length)| *length == marker_length);
    }
    let [(divider, _)] = dividers[..] else {
        fail!(
            INVAL,
            "request line {first}: the block needs exactly one ======= line; if the text itself has one, send JSON or a diff"
        );
    };
    let added = texts.split_off(divider).split_off(1);
    if texts.is_empty() {
        return Ok(Action::create(added.concat(), REGULAR));
    }
    let removed = texts.into_iter().map(|text| (Sign::Removed, text));
    let lines = removed.chain(added.into_iter().map(|text| (Sign::Added, text))).collect();
    Ok(Action::Patch(vec![Hunk { lines, ..Hunk::default() }]))
}
