//! `*** Begin Patch` envelopes.

use super::Reader;
use crate::edit::change::REGULAR;
use crate::edit::operation::{Action, Files, Hint, Hunk, Operation, Sign, Transaction};
use crate::edit::quoting::unquote;
use crate::failure::Result;

pub const BEGIN: &[u8] = b"*** Begin Patch";
pub const END: &[u8] = b"*** End Patch";

pub fn parse(request: &[u8]) -> Result<Transaction> {
    let (mut reader, mut operations) = (Reader::new(request), Vec::new());
    while let Some(line) = reader.ahead(0) {
        if line.trim_ascii() == BEGIN {
            reader.take();
            envelope(&mut reader, &mut operations)?;
        } else if line.starts_with(b"*** ") || line.starts_with(b"@@") {
            return Err(reader.unexpected("*** Begin Patch"));
        } else {
            reader.take();
        }
    }
    Ok(Transaction { operations, ..Transaction::default() })
}

fn envelope(reader: &mut Reader<'_>, operations: &mut Vec<Operation>) -> Result<()> {
    let path = |text: &[u8]| unquote(text.trim_ascii());
    loop {
        let mut push =
            |file: &[u8], action| operations.push(Operation::new(Files::Named(path(file)), action));
        if let Some(file) = reader.take_after("*** Add File:") {
            push(file, Action::create(added_text(reader)?, REGULAR));
        } else if let Some(file) = reader.take_after("*** Delete File:") {
            push(file, Action::Remove { expected: None });
        } else if let Some(file) = reader.take_after("*** Update File:") {
            let to = reader.take_after("*** Move to:").map(path);
            match hunks(reader)? {
                hunks if !hunks.is_empty() => push(file, Action::Patch(hunks)),
                _ if to.is_none() => return Err(reader.unexpected("a change to that file")),
                _ => {}
            }
            to.into_iter().for_each(|to| push(file, Action::Move { to }));
        } else if reader
            .ahead(0)
            .is_some_and(|line| line.trim_ascii().is_empty() || line.trim_ascii() == END)
        {
            if reader.take().is_some_and(|line| line.trim_ascii() == END) {
                return Ok(());
            }
        } else {
            return Err(reader
                .unexpected("*** Add File:, *** Update File:, *** Delete File: or *** End Patch"));
        }
    }
}

/// The lines up to the next marker. Empty ones just before it only set it apart.
fn body(reader: &mut Reader<'_>) -> Result<Vec<(Sign, Vec<u8>)>> {
    let (mut lines, mut kept) = (Vec::new(), 0);
    while let Some(line) =
        reader.ahead(0).filter(|line| !line.starts_with(b"*** ") && !line.starts_with(b"@@"))
    {
        lines.push(
            reader
                .take_signed()
                .ok_or_else(|| reader.unexpected("a line that starts with a space, - or +"))?,
        );
        kept = if line.is_empty() { kept } else { lines.len() };
    }
    lines.truncate(kept);
    Ok(lines)
}

fn added_text(reader: &mut Reader<'_>) -> Result<Vec<u8>> {
    let (first, lines) = (reader.next, body(reader)?);
    if let Some(odd) = lines.iter().position(|(sign, text)| *sign != Sign::Added && text != b"\n") {
        reader.next = first + odd;
        return Err(reader.unexpected("a line that starts with +"));
    }
    Ok(lines.into_iter().flat_map(|(_, text)| text).collect())
}

fn hunks(reader: &mut Reader<'_>) -> Result<Vec<Hunk>> {
    let (mut hunks, mut anchors) = (Vec::new(), Vec::new());
    loop {
        let lines = body(reader)?;
        if !lines.is_empty() {
            let is_unplaced =
                anchors.is_empty() && lines.iter().all(|(sign, _)| *sign == Sign::Added);
            let at_end = reader.take_after("*** End of File").is_some() || is_unplaced;
            hunks.push(Hunk {
                lines,
                hint: Hint::InOrder,
                anchors: std::mem::take(&mut anchors),
                at_end,
            });
        }
        let Some(header) = reader.take_after("@@") else { return Ok(hunks) };
        let anchor = header.trim_ascii();
        // Models slip into the headers of unified diffs, whose numbers are no text of the file.
        if !anchor.is_empty() && anchor != b"@@" && super::unified::ranges(anchor).is_none() {
            anchors.push(anchor.strip_suffix(b" @@").unwrap_or(anchor).to_vec());
        }
    }
}
