//! `<<<<<<< SEARCH` blocks, each under the name of its file.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::{PatchReader, is_fence, starts_a_change};
use crate::change::REGULAR;
use crate::operation::{EditAction, EditRequest, FileSelection, Hunk, LineSign, Operation, Order};
use lensfs_text::quoting::unquote;
use lensfs_text::scan::show_path;
use lensfs_workspace::failure::{Result, fail};

#[derive(Clone, Copy)]
pub struct Marker<'a> {
    indent: &'a [u8],
    length: usize,
}

/// A run of one of the `marks`, with `word` alone after it. A run of 3 would be a diff's header.
fn marker<'a>(line: &'a [u8], marks: &[u8], word: &str) -> Option<Marker<'a>> {
    let text = line.trim_ascii_start();
    let mark = text.first().filter(|mark| marks.contains(mark))?;
    let length = text.iter().take_while(|byte| *byte == mark).count();
    let rest = text[length..].trim_ascii();
    let is_marker = match word {
        "" => (4..=9).contains(&length) && rest.is_empty(),
        _ => length >= 4 && rest.strip_suffix(b">").unwrap_or(rest) == word.as_bytes(),
    };
    is_marker.then_some(Marker { indent: &line[..line.len() - text.len()], length })
}

pub fn opening(line: &[u8]) -> Option<Marker<'_>> {
    marker(line, b"<-", "SEARCH")
}

/// Whether the line may be meant as a block's first or last, however it is misspelt.
pub fn resembles_marker(line: &[u8]) -> bool {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"(<<|---)\s*(search|original|find)|(>>|\+\+\+)\s*(replace|updated)";
        let pattern = format!(r"(?i-u)^\s*(<{{5}}|>{{5}})|^[\s<>+-]*({words})\b|({words})\W*$");
        Regex::new(&pattern).expect("a constant pattern")
    });
    line.find_byteset(b"<>+-").is_some() && MARKER.is_match(line)
}

pub fn parse(request: &[u8]) -> Result<EditRequest> {
    let (mut reader, mut operations) = (PatchReader::new(request), Vec::new());
    let (mut heading, mut previous) = (Heading::default(), None);
    while let Some(line) = reader.ahead(0) {
        if let Some(marker) = opening(line) {
            reader.take();
            let Heading { name, may_be_prose, mentioned } = std::mem::take(&mut heading);
            let action = block(&mut reader, marker)?;
            // Any other block is refused for want of such a file.
            if let (Some(name), true, EditAction::Create { .. }) = (&name, may_be_prose, &action) {
                fail!(
                    INVAL,
                    "`{}` may be words and not a new file's name; put the name in backticks, on the last line above its block",
                    show_path(name)
                );
            }
            let files = match (&name, previous.clone()) {
                (Some(name), _) => FileSelection::Named(name.clone()),
                (None, Some(path)) => FileSelection::Previous { path, mentioned },
                (None, None) => FileSelection::Implied,
            };
            previous = name.or(previous);
            let operation = Operation::new(files, action);
            operations.push(Operation { order: Order::AfterIfAbsent, ..operation });
        } else if starts_a_change(line) || marker(line, b"=", "").is_some_and(|m| m.length == 7) {
            return Err(reader.unexpected("<<<<<<< SEARCH"));
        } else {
            heading.read(line.trim_ascii());
            reader.take();
        }
    }
    Ok(EditRequest { operations, ..EditRequest::default() })
}

/// What the lines since the last block say of the next one's file.
#[derive(Default)]
struct Heading {
    name: Option<PathBuf>,
    may_be_prose: bool,
    /// The words of its sentences, any of which may be a file's name.
    mentioned: Vec<PathBuf>,
}

impl Heading {
    fn read(&mut self, line: &[u8]) {
        if is_fence(line) {
            return self.read_fence(line.trim_with(|c| c == '`' || c == '~'));
        }
        let name = plain(line.strip_suffix(b":").unwrap_or(line));
        let name = match name.split_once_str(":") {
            Some((label, rest)) if is_label(plain(label)) && plain(rest) != rest => plain(rest),
            _ => name,
        };
        if name.contains(&b' ') && (line.ends_with(b":") || line.ends_with(b".")) {
            self.mention(name);
        } else if name.iter().any(|byte| !b".-_".contains(byte)) {
            let is_quoted = name.starts_with(b"\"")
                || (line.contains_str([b"`", name, b"`"].concat()) && !name.contains(&b'`'));
            let follows_name = self.name.as_deref().is_some_and(is_one_word_with_extension);
            let path = unquote(name);
            self.may_be_prose = !is_quoted
                && match (name.fields().count(), path.extension()) {
                    (1, Some(_)) => false,
                    (1, None) | (2..=3, Some(_)) => follows_name,
                    _ => true,
                };
            self.name = Some(path);
        }
    }

    fn mention(&mut self, text: &[u8]) {
        let words = text.fields_with(|c| c.is_whitespace() || "`*\"'(),:;".contains(c));
        for word in words.chain([text]) {
            // Brackets may be part of a name, as in `[id].tsx`, or stand around it.
            let parts = word.fields_with(|c| "[]{}<>=".contains(c)).filter(|part| *part != word);
            let words = parts.chain([word]).map(|word| word.trim_end_with(|c| c == '.'));
            self.mentioned.extend(words.map(unquote));
        }
    }

    /// As in `a.py`, `python a.py`, `python:a.py` or `python title="a.py"`.
    fn read_fence(&mut self, info: &[u8]) {
        let is_path = |text: &[u8]| text.find_byteset(b"./").is_some();
        let info = info.trim_ascii();
        let (first, rest) = info.split_at(info.find_byteset(b" \t:").unwrap_or(info.len()));
        let rest = plain(rest.strip_prefix(b":").unwrap_or(rest));
        let labelled = rest.find_iter("=").find_map(|at| {
            let value = &rest[at + 1..];
            let value = match value.first()? {
                quote @ (b'"' | b'\'') => value[1..].split(|byte| byte == quote).next()?,
                _ => value.split(|byte| b" }".contains(byte)).next()?,
            };
            let key = rest[..at].rsplit(|byte| b" {".contains(byte)).next()?;
            // These may also label an example.
            let is_loose = matches!(key, b"name" | b"src") && is_path(value);
            (is_label(key) || is_loose).then_some(value)
        });
        let is_bare = |text: &[u8]| !text.is_empty() && text.find_byteset(b"={").is_none();
        match labelled.or([first, rest].into_iter().find(|text| is_bare(text) && is_path(text))) {
            Some(name) => (self.name, self.may_be_prose) = (Some(unquote(name)), false),
            // `Makefile` may be a language or a file.
            None => [first, rest].into_iter().for_each(|text| self.mention(text)),
        }
    }
}

fn is_one_word_with_extension(name: &Path) -> bool {
    name.extension().is_some() && !name.as_os_str().as_encoded_bytes().contains(&b' ')
}

fn is_label(word: &[u8]) -> bool {
    ["file", "filename", "filepath", "path", "title"]
        .iter()
        .any(|own| word.eq_ignore_ascii_case(own.as_bytes()))
}

/// Without Markdown's heading, code and emphasis marks.
fn plain(text: &[u8]) -> &[u8] {
    text.trim_start_with(|c| c == '#').trim_with(|c| matches!(c, '`' | '*' | ' '))
}

fn block(reader: &mut PatchReader<'_>, start: Marker<'_>) -> Result<EditAction> {
    let (first, mut texts, mut dividers) = (reader.next, Vec::new(), Vec::new());
    // A whole block at another indentation is text, such as an example in a document.
    let mut in_example = false;
    loop {
        let is_own = |marker: Marker<'_>| marker.indent == start.indent;
        let Some(line) = reader.ahead(0).filter(|line| !opening(line).is_some_and(is_own)) else {
            return Err(reader.unexpected(">>>>>>> REPLACE"));
        };
        match marker(line, b">+", "REPLACE") {
            Some(_) if !in_example => break,
            Some(end) if is_own(end) => fail!(
                INVAL,
                "request line {first}: the block holds the start of another, and one of them lacks its >>>>>>> REPLACE; if that line is text, send JSON or a diff"
            ),
            Some(_) => in_example = false,
            None => in_example |= opening(line).is_some(),
        }
        let divider = marker(line, b"=", "").filter(|marker| is_own(*marker) || !in_example);
        let divider = divider.filter(|marker| marker.length >= start.length.min(5));
        let likeness = |marker: Marker<'_>| (is_own(marker), marker.length == start.length);
        dividers.extend(divider.map(|marker| (texts.len(), likeness(marker))));
        texts.push(reader.take_text(0));
    }
    reader.take();
    let best = dividers.iter().map(|(_, likeness)| *likeness).max();
    dividers.retain(|(_, likeness)| Some(*likeness) == best);
    let [(divider, _)] = dividers[..] else {
        fail!(
            INVAL,
            "request line {first}: the block needs exactly one ======= line; if the text itself has one, send JSON or a diff"
        );
    };
    texts.remove(divider);
    let sign = |index| if index < divider { LineSign::Removed } else { LineSign::Added };
    let lines = texts.into_iter().enumerate().map(|(index, text)| (sign(index), text)).collect();
    let mut hunk = Hunk { lines, ..Hunk::default() };
    // The indentation of the markers may be that of the whole block, as in a Markdown list.
    if let Some(outdented) = outdented(&hunk, start.indent) {
        hunk = Hunk { other_reading: Some(Box::new(hunk)), ..outdented };
    }
    Ok(match divider {
        0 => EditAction::create(
            hunk.without(LineSign::Removed).flatten().copied().collect(),
            REGULAR,
        ),
        _ => EditAction::Patch(vec![hunk]),
    })
}

fn outdented(hunk: &Hunk, indent: &[u8]) -> Option<Hunk> {
    let outdent = |(sign, text): &(LineSign, Vec<u8>)| {
        let blank = text.trim_ascii().is_empty().then_some(&b"\n"[..]);
        Some((*sign, text.strip_prefix(indent).or(blank)?.to_vec()))
    };
    if indent.is_empty() {
        return None;
    }
    Some(Hunk { lines: hunk.lines.iter().map(outdent).collect::<Option<_>>()?, ..Hunk::default() })
}

#[cfg(test)]
mod tests {
    use crate::formats::testing::check;

    const BLOCK: &str = "<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE\n";

    #[test]
    fn every_spelling_of_the_markers_is_a_block_first_or_later() {
        for block in [
            "------- SEARCH\na\n=======\nb\n+++++++ REPLACE\n",
            "<<<<<<< SEARCH>\na\n======= \nb\n>>>>>>> REPLACE \n",
            "<<<< SEARCH\na\n====\nb\n>>>> REPLACE\n",
            "  <<<<<<< SEARCH\na\n  =======\nb\n  >>>>>>> REPLACE\n",
            "\t<<<<<<< SEARCH\n\ta\n\t=======\n\tb\n\t>>>>>>> REPLACE\n",
            "<<<<<<< SEARCH\na\n =======\nb\n >>>>>>> REPLACE",
        ] {
            check(&format!("f\n{block}"), "f: [-a|+b]");
            check(&format!("f\n{BLOCK}g\n{block}"), "f: [-a|+b]\ng: [-a|+b]");
        }
    }

    #[test]
    fn nothing_like_a_change_is_passed_over() {
        for rest in [
            "<<< search\na\n===\nb\n>>> replace\n",
            "g <<<<<<< SEARCH\n",
            "> <<<<<<< SEARCH\n",
            "--- SEARCH\n",
            "<<<<<<< ORIGINAL\n",
            "a\n=======\nb\n",
            "  +++++++ REPLACE\n",
            "--- g\n+++ g\n@@\n-a\n",
            "*** Delete File: g\n",
            "{\n  \"file\": \"g\"\n}\n",
            "[\n {\n  \"op\": \"delete\", \"glob\" : \"*\"}\n]\n",
            "{\"file\":\"g\",\"op\":\"remove\"}\n",
        ] {
            check(&format!("f\n{BLOCK}{rest}"), "refused: expected <<<<<<< SEARCH");
        }
    }

    #[test]
    fn a_name_may_stand_above_on_or_below_the_fence() {
        for heading in [
            "d/g.py\n```python",
            "```python\nd/g.py",
            "```d/g.py",
            "```python d/g.py",
            "```python:d/g.py",
            "  ~~~py title=\"d/g.py\"",
            "### `d/g.py`:\n```js showLineNumbers",
            "**File:** `d/g.py`",
            "```py name=d/g.py",
            "```py src=d/g.py",
            "```py filepath=\"d/g.py\"",
        ] {
            check(&format!("f\n{BLOCK}{heading}\n{BLOCK}```\n"), "f: [-a|+b]\nd/g.py: [-a|+b]");
        }
        check(&format!("f\n{BLOCK}And then:\n```c++\n{BLOCK}"), "f: [-a|+b]\nf: [-a|+b]");
    }

    #[test]
    fn words_do_not_name_a_new_file() {
        let create = "<<<<<<< SEARCH\n=======\n>>>>>>> REPLACE\n";
        for words in ["n.py\nHere is the content", "n.py\nContent:", "Here is the new n.py"] {
            check(&format!("{words}\n```py\n{create}"), "refused: may be words");
        }
        for (words, name) in
            [("my notes.txt", "my notes.txt"), ("`my notes`", "my notes"), ("Sure\nNEWS", "NEWS")]
        {
            check(&format!("{words}\n{create}"), &format!(r#"{name}: create """#));
        }
    }

    #[test]
    fn a_block_with_no_end_does_not_swallow_the_next() {
        let next = "  <<<<<<< SEARCH\nb\n  =======\nB\n>>>>>>> REPLACE\n";
        check(&format!("f\n<<<<<<< SEARCH\na\n=======\nA\n{next}"), "refused: start of another");
    }

    #[test]
    fn markers_that_are_text_stay_text() {
        check("<<<<<<< SEARCH\na\n=====\n=======\n>>>>>>> REPLACE\n", "Implied: [-a|-=====]");
        check(
            "f\n<<<<<<< SEARCH\n=======\n <<<<<<< SEARCH\n =======\n >>>>>>> REPLACE\n>>>>>>> REPLACE\n",
            r#"f: create " <<<<<<< SEARCH\n =======\n >>>>>>> REPLACE\n""#,
        );
        check("<<<<<<< SEARCH\n=======\n=======\n>>>>>>> REPLACE\n", "refused: exactly one");
    }
}
