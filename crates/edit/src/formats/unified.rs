//! Unified diffs. A hunk's body rules, and its header is only a hint.

use std::path::Path;

use bstr::ByteSlice;

use super::blocks::opening;
use super::file_header::{self, Fate, FileHeader};
use super::{PatchReader, sign_of, starts_a_change};
use crate::change::{LINK, REGULAR};
use crate::operation::{
    EditAction, EditRequest, FileSelection, Hint, Hunk, LineSign, Operation, Order,
};
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::failure::{Failure, Result, fail};

pub fn parse(request: &[u8]) -> Result<EditRequest> {
    let (mut reader, mut transaction) = (PatchReader::new(request), EditRequest::default());
    // Above a diff may stand a commit message, with lines of any kind.
    let (mut in_message, mut has_commits) = (true, false);
    while let Some(line) = reader.ahead(0) {
        if file_header::starts(&reader, 0) {
            transaction.is_from_git |= line.starts_with(b"diff --git ");
            let header = file_header::parse(&mut reader)?;
            let hunks = hunks(&mut reader, &mut transaction.warnings)?;
            let order = if in_message { Order::AfterAll } else { Order::AfterSameFile };
            add_file(&mut transaction, header, hunks, order)?;
            in_message = false;
        } else if line.starts_with(b"@@") && transaction.operations.is_empty() {
            let hunks = hunks(&mut reader, &mut transaction.warnings)?;
            transaction
                .operations
                .push(Operation::new(FileSelection::Implied, EditAction::Patch(hunks)));
            in_message = false;
        } else if file_header::is_binary_notice(line) {
            fail!(
                INVAL,
                "{}; a diff cannot say how, so send that file as content_b64",
                show_line(line)
            );
        } else if line.starts_with(b"@@")
            || (!in_message
                && line != b"-- "
                && sign_of(line).is_some_and(|sign| sign != LineSign::Same))
        {
            fail!(
                INVAL,
                "request line {} is outside any hunk; a line above it lacks its leading space, - or +",
                reader.next + 1
            );
        } else if opening(line).is_some() || (starts_a_change(line) && !(in_message && has_commits))
        {
            return Err(reader.unexpected("a diff alone, with no change in another format"));
        } else {
            let starts_commit = line.starts_with(b"From ") || line.starts_with(b"commit ");
            has_commits |= starts_commit;
            in_message |= starts_commit || line == b"-- ";
            if line.starts_with(b"Only in ") {
                transaction.warnings.push(format!("not_in_diff: {}; use diff -N", show_line(line)));
            } else if is_type_notice(line) {
                transaction
                    .warnings
                    .push(format!("not_in_diff: {}; use git diff", show_line(line)));
            }
            reader.take();
        }
    }
    Ok(transaction)
}

/// What `diff -r` says in place of a diff, where the two sides are not both regular files.
fn is_type_notice(line: &[u8]) -> bool {
    (line.starts_with(b"File ") && line.contains_str(" while file "))
        || (line.starts_with(b"Symbolic links ") && line.ends_with(b" differ"))
}

fn add_file(
    transaction: &mut EditRequest,
    header: FileHeader,
    hunks: Vec<Hunk>,
    order: Order,
) -> Result<()> {
    let FileHeader { old, new, fallback, was_empty, fate, old_mode, new_mode } = header;
    let is_link = old_mode.or(new_mode) == Some(LINK);
    let files = match fallback {
        _ if is_link => FileSelection::Unfollowed(old.clone()),
        Some(fallback) if fate == Fate::Changed => {
            FileSelection::Either { path: old.clone(), fallback }
        }
        _ => FileSelection::Named(old.clone()),
    };
    let whole = |other: LineSign| {
        hunks.iter().flat_map(|hunk| hunk.without(other)).flatten().copied().collect::<Vec<u8>>()
    };
    let executable = new_mode.map(|mode| mode & 0o100 != 0);
    let actions = match fate {
        Fate::Created if !whole(LineSign::Added).trim_ascii().is_empty() => {
            return Err(Failure::invalid("every line of a new file starts with +").in_file(&new));
        }
        Fate::Removed if !whole(LineSign::Removed).trim_ascii().is_empty() => {
            return Err(
                Failure::invalid("every line of a deleted file starts with -").in_file(&old)
            );
        }
        Fate::Created => {
            vec![EditAction::create(whole(LineSign::Removed), new_mode.unwrap_or(REGULAR))]
        }
        Fate::Removed => {
            // `git diff -D` leaves out the hunks of a file that did have content.
            let is_known = was_empty || !hunks.is_empty();
            vec![EditAction::Remove { expected: is_known.then(|| whole(LineSign::Added)) }]
        }
        Fate::Copied => vec![EditAction::Copy { to: new, hunks, executable }],
        Fate::Changed if hunks.is_empty() && executable.is_none() => fail!(
            INVAL,
            "{}: the diff has no hunk for it; it may have been cut short",
            show_path(&new)
        ),
        Fate::Changed | Fate::Renamed => {
            let (patch, moved) = (
                (!hunks.is_empty()).then_some(EditAction::Patch(hunks)),
                (old != new).then_some(EditAction::Move { to: new }),
            );
            [moved, patch, executable.map(EditAction::SetExecutable)]
                .into_iter()
                .flatten()
                .collect()
        }
    };
    if matches!(fate, Fate::Removed | Fate::Renamed) {
        transaction.prune.extend(old.ancestors().skip(1).map(Path::to_owned));
    }
    transaction.operations.extend(Operation::section(files, actions, order));
    Ok(())
}

/// From `-12,3 +12,4 @@`: the first old line, and the counts of old and new lines.
pub fn ranges(header: &[u8]) -> Option<(usize, usize, usize)> {
    let mut words = header.fields().map(ByteSlice::to_str_lossy);
    let mut range = |sign: char| {
        let word = words.next()?;
        let range = word.strip_prefix(sign)?;
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse::<usize>().ok()?, count.parse::<usize>().ok()?))
    };
    let ((start, old), (_, new)) = (range('-')?, range('+')?);
    Some((start, old, new))
}

fn hunks(reader: &mut PatchReader<'_>, warnings: &mut Vec<String>) -> Result<Vec<Hunk>> {
    let mut hunks = Vec::new();
    while let Some(header) = reader.take_after("@@") {
        let ranges = ranges(header);
        let counted = ranges.and_then(|(_, old, new)| counted_length(reader, old, new));
        let end = reader.next + counted.unwrap_or_else(|| apparent_length(reader));
        let mut hunk = Hunk { is_unified: true, ..Hunk::default() };
        while reader.next < end {
            match reader.take_signed() {
                Some(line) => hunk.lines.push(line),
                // `\ No newline at end of file`
                None => {
                    hunk.at_end = reader
                        .take()
                        .and(hunk.lines.last_mut())
                        .and_then(|(_, text)| text.pop_if(|byte| *byte == b'\n'))
                        .is_some()
                }
            }
        }
        if hunk.lines.is_empty() {
            return Err(reader.unexpected("a line that starts with a space, - or +"));
        }
        let (old, new) =
            (hunk.without(LineSign::Added).count(), hunk.without(LineSign::Removed).count());
        hunk.hint = ranges.map_or(Hint::InOrder, |(start, ..)| {
            Hint::Near(start.saturating_sub(usize::from(old > 0)))
        });
        reader.next += blank_lines(reader, 0);
        if reader.ahead(0).is_none()
            && hunk.lines.last().is_some_and(|(sign, _)| *sign != LineSign::Same)
            && ranges.is_some_and(|(_, _, promised)| new < promised)
        {
            warnings.push("short_hunk: the last hunk has fewer lines than its header says; check that the diff was whole".into());
        }
        hunks.push(hunk);
    }
    Ok(hunks)
}

fn blank_lines(reader: &PatchReader<'_>, skip: usize) -> usize {
    let is_blank = |line: &[u8]| line.trim_ascii().is_empty();
    (skip..).take_while(|&ahead| reader.ahead(ahead).is_some_and(is_blank)).count()
}

fn is_body(reader: &PatchReader<'_>, ahead: usize) -> bool {
    reader.ahead(ahead).is_some_and(|line| sign_of(line).is_some() || line.starts_with(b"\\ "))
        && !file_header::starts(reader, ahead)
}

/// The hunk's length if its counts are right, which settles lines such as `--- x` in its body.
fn counted_length(reader: &PatchReader<'_>, mut old: usize, mut new: usize) -> Option<usize> {
    let mut length = 0;
    while old > 0 || new > 0 || reader.ahead(length).is_some_and(|line| line.starts_with(b"\\ ")) {
        let line = reader.ahead(length)?;
        // Counts that are too high would swallow the next file's header.
        if file_header::starts(reader, length)
            && reader.ahead(length + 2).is_some_and(|next| next.starts_with(b"@@"))
            && line.contains(&b'/')
        {
            return None;
        }
        if !line.starts_with(b"\\ ") {
            let sign = sign_of(line)?;
            old = old.checked_sub(usize::from(sign != LineSign::Added))?;
            new = new.checked_sub(usize::from(sign != LineSign::Removed))?;
        }
        length += 1;
    }
    let next = length + blank_lines(reader, length);
    let is_signature = reader.ahead(next) == Some(b"-- ")
        && !is_body(reader, next + 1)
        && reader.ahead(next + 1).is_some();
    (is_signature || !is_body(reader, next)).then_some(length)
}

fn apparent_length(reader: &PatchReader<'_>) -> usize {
    let body = (0..).take_while(|&ahead| is_body(reader, ahead));
    // One space is an empty line of context. Other blank lines at the end only set the hunk apart.
    let is_kept = |line: &[u8]| line == b" " || !line.trim_ascii().is_empty();
    body.filter(|&ahead| reader.ahead(ahead).is_some_and(is_kept)).last().map_or(0, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use crate::formats::testing::check;

    #[test]
    fn a_commit_message_may_resemble_a_marker() {
        let message = "From 1\nSubject: Add --- search\n\n<<<<<<< HEAD\n---\n";
        check(&format!("{message}--- f\n+++ f\n@@\n-a\n"), "f: [-a]");
        check(&format!("@@\n-a\n{message}<<<<<<< SEARCH\n"), "refused: another format");
    }

    #[test]
    fn a_change_of_type_is_not_in_the_diff() {
        let diff = b"@@\n-a\nFile a/t is a regular file while file b/t is a directory\n";
        assert!(super::parse(diff).unwrap().warnings[0].starts_with("not_in_diff: File a/t"));
    }

    #[test]
    fn blank_lines_after_a_hunk_are_not_context() {
        for (header, tail) in [("@@ -1 +1 @@", " \n"), ("@@ -1 +1 @@", "   \n\t\n"), ("@@", "   ")]
        {
            check(&format!("--- f\n+++ f\n{header}\n-a\n+b\n{tail}"), "f: [-a|+b]");
        }
        check("@@ -1,2 +1 @@\n-a\n   \n", "Implied: [-a|   ]");
    }

    #[test]
    fn right_counts_settle_lines_that_look_like_headers() {
        check("--- f\n+++ f\n@@ -1 +1 @@\n--- a\n+++ b\n", "f: [--- a|+++ b]");
        check("--- f\n+++ f\n@@ -1,9 +1,9 @@\n-a\n--- a/g\n+++ b/g\n@@\n-b\n", "f: [-a]\ng: [-b]");
    }

    #[test]
    fn nothing_like_a_change_is_passed_over() {
        check("@@\n a\nb\n-c\n", "refused: outside any hunk");
        check("@@\n-a\ng\n<<<<<<< SEARCH\n", "refused: another format");
        check("@@\n-a\n*** Begin Patch\n", "refused: another format");
        check("@@\n-a\n{\n  \"file\": \"f\"\n}\n", "refused: another format");
        let context = "*** f\n--- f\n***************\n*** 1 ****\n! a\n--- 1 ----\n! b\n";
        check(&format!("{context}--- g\n+++ g\n@@\n-a\n"), "refused: another format");
    }
}
