//! `*** Begin Patch` envelopes.

use super::{PatchReader, starts_a_change};
use crate::change::REGULAR;
use crate::operation::{
    EditAction, EditRequest, FileSelection, Hint, Hunk, LineSign, Operation, Order,
};
use lensfs_text::quoting::unquote;
use lensfs_workspace::failure::Result;

pub const BEGIN: &[u8] = b"*** Begin Patch";
pub const END: &[u8] = b"*** End Patch";
const END_OF_FILE: &str = "*** End of File";

pub fn parse(request: &[u8]) -> Result<EditRequest> {
    let (mut reader, mut operations) = (PatchReader::new(request), Vec::new());
    while let Some(line) = reader.ahead(0) {
        if line.trim_ascii() == BEGIN {
            reader.take();
            envelope(&mut reader, &mut operations)?;
        } else if line.starts_with(b"*** ") || starts_a_change(line) {
            return Err(reader.unexpected("*** Begin Patch"));
        } else {
            reader.take();
        }
    }
    Ok(EditRequest { operations, ..EditRequest::default() })
}

fn envelope(reader: &mut PatchReader<'_>, operations: &mut Vec<Operation>) -> Result<()> {
    let path = |text: &[u8]| unquote(text.trim_ascii());
    loop {
        let mut push = |file: &[u8], actions: Vec<EditAction>| {
            let files = FileSelection::Named(path(file));
            operations.extend(Operation::section(files, actions, Order::AfterSameFile))
        };
        if let Some(file) = reader.take_marked("*** Add File:") {
            push(file, vec![EditAction::create(added_text(reader)?, REGULAR)]);
        } else if let Some(file) = reader.take_marked("*** Delete File:") {
            push(file, vec![EditAction::Remove { expected: None }]);
        } else if let Some(file) = reader.take_marked("*** Update File:") {
            let to = reader.take_marked("*** Move to:").map(path);
            let mut actions = Vec::from_iter(to.map(|to| EditAction::Move { to }));
            match hunks(reader)? {
                hunks if !hunks.is_empty() => actions.push(EditAction::Patch(hunks)),
                _ if actions.is_empty() => return Err(reader.unexpected("a change to that file")),
                _ => {}
            }
            push(file, actions);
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
fn body(reader: &mut PatchReader<'_>) -> Result<Vec<(LineSign, Vec<u8>)>> {
    let is_marker = |line: &[u8]| {
        let is_last = line.trim_ascii() == END && !line.starts_with(b" *");
        line.starts_with(b"*** ") || line.starts_with(b"@@") || is_last
    };
    let (mut lines, mut kept) = (Vec::new(), 0);
    while let Some(line) = reader.ahead(0).filter(|line| !is_marker(line)) {
        lines.push(
            reader
                .take_signed()
                .ok_or_else(|| reader.unexpected("a line that starts with a space, - or +"))?,
        );
        kept = if line.is_empty() { kept } else { lines.len() };
    }
    if kept == 0 || reader.ahead(0).is_none_or(|line| !line.starts_with(END_OF_FILE.as_bytes())) {
        lines.truncate(kept);
    }
    Ok(lines)
}

/// Without the blank context at their end, which may only set the next marker apart.
fn trimmed(lines: &[(LineSign, Vec<u8>)]) -> &[(LineSign, Vec<u8>)] {
    let is_text = |(sign, text): &(LineSign, Vec<u8>)| {
        *sign != LineSign::Same || !text.trim_ascii().is_empty()
    };
    &lines[..lines.iter().rposition(is_text).map_or(0, |last| last + 1)]
}

fn added_text(reader: &mut PatchReader<'_>) -> Result<Vec<u8>> {
    let (first, lines) = (reader.next, body(reader)?);
    let lines = trimmed(&lines).to_vec();
    if let Some(odd) =
        lines.iter().position(|(sign, text)| *sign != LineSign::Added && text != b"\n")
    {
        reader.next = first + odd;
        return Err(reader.unexpected("a line that starts with +"));
    }
    Ok(lines.into_iter().flat_map(|(_, text)| text).collect())
}

fn hunks(reader: &mut PatchReader<'_>) -> Result<Vec<Hunk>> {
    let (mut hunks, mut anchors) = (Vec::new(), Vec::new());
    loop {
        let lines = body(reader)?;
        if !trimmed(&lines).is_empty() {
            let is_marked = reader.take_after(END_OF_FILE).is_some();
            hunks.push(hunk(&lines, std::mem::take(&mut anchors), is_marked));
            while reader.ahead(0).is_some_and(|line| line.trim_ascii().is_empty()) {
                reader.take();
            }
        }
        let Some(header) = reader.take_after("@@") else { return Ok(hunks) };
        let anchor = header.trim_ascii_end();
        let anchor = anchor.strip_suffix(b" @@").unwrap_or(anchor);
        let anchor = anchor.strip_prefix(b" ").unwrap_or(anchor).trim_ascii_end();
        // Models slip into the headers of unified diffs, whose numbers are no text of the file.
        if !anchor.is_empty() && anchor != b"@@" && super::unified::ranges(anchor).is_none() {
            anchors.push(anchor.to_vec());
        }
    }
}

fn hunk(lines: &[(LineSign, Vec<u8>)], anchors: Vec<Vec<u8>>, is_marked_end: bool) -> Hunk {
    let only_adds =
        |lines: &[(LineSign, Vec<u8>)]| lines.iter().all(|(sign, _)| *sign == LineSign::Added);
    let shorter = trimmed(lines);
    // Blank context that is all there is to place a hunk cannot be done without.
    let may_shorten = shorter.len() < lines.len() && (is_marked_end || !only_adds(shorter));
    Hunk {
        lines: lines.to_vec(),
        hint: Hint::InOrder,
        at_end: is_marked_end || (anchors.is_empty() && only_adds(lines)),
        other_reading: may_shorten.then(|| Box::new(hunk(shorter, anchors.clone(), is_marked_end))),
        anchors,
        is_unified: false,
    }
}

#[cfg(test)]
mod tests {
    #[track_caller]
    fn check(body: &str, expected: &str) {
        let request = format!("*** Begin Patch\n{body}*** End Patch\n");
        crate::formats::testing::check(&request, expected);
    }

    #[test]
    fn sections() {
        check("*** Add File: f\n+a\n\n+b\n   \n", r#"f: create "a\n\nb\n""#);
        check("*** Delete File: f\n  *** Delete File: g\n", "f: remove\ng: remove");
        check("*** Update File: f\n*** Move to: g\n-a\n", "f: move g\nf: [-a]");
        check("*** Update File: f\n", "refused: a change to that file");
        check("*** Add File: f\na\n", "refused: request line 3");
    }

    #[test]
    fn anchors_keep_their_indentation() {
        check("*** Update File: f\n@@ A\n@@   b @@\n-a\n@@ -1 +1 @@\n-c\n", "f: [@A|@  b|-a][-c]");
    }

    #[test]
    fn the_end_of_the_file() {
        check("*** Update File: f\n-a\n\n*** End of File\n\n", "f: [-a| |$]");
        check("*** Update File: f\n+a\n", "f: [+a|$]");
    }

    #[test]
    fn a_block_after_the_envelope_is_not_passed_over() {
        check("*** Delete File: f\n*** End Patch\ng\n<<<<<<< SEARCH\n", "refused: request line 5");
    }
}
