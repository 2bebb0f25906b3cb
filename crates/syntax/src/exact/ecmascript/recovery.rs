//! A broken file, cut down until it parses. Oxc gives no tree at all after most errors.
//!
//! Indentation divides the text into blocks, and each is parsed by itself within the heads of the
//! blocks around it. One that fails keeps its head, and has its body divided in the same way.

use std::ops::Range;

use lensfs_text::lines::line_end;

use crate::facts::SyntaxError;
use crate::layout::{Line, code_lines};

/// Each level parses its text again.
const DEEPEST: usize = 8;
/// A head is parsed again with each block of its body.
const LONGEST_HEAD: usize = 2000;

pub struct Repair {
    pub text: String,
    /// One for each place that was cut, at its offset in the original.
    pub errors: Vec<SyntaxError>,
    /// Each replacement's span in the repaired text, and in the original.
    moves: Vec<(Range<usize>, Range<usize>)>,
}

impl Repair {
    pub fn original_offset(&self, at: usize) -> usize {
        match self.moves[..self.moves.partition_point(|(new, _)| new.start < at)].last() {
            Some((new, old)) => old.end + at.saturating_sub(new.end),
            None => at,
        }
    }
}

type Judge<'a> = &'a dyn Fn(&str) -> Option<SyntaxError>;

pub fn repair(text: &str, fatal_error: Judge<'_>) -> Repair {
    let code = without_literals(text.as_bytes());
    let mut repairer =
        Repairer { text, code: &code, fatal_error, edits: Vec::new(), errors: Vec::new() };
    repairer.mend_all(&code_lines(&code), &Around::default());
    let (text, moves) = repairer.render(0..text.len());
    Repair { text, errors: repairer.errors, moves }
}

/// The heads of the blocks around, and what closes them.
#[derive(Default)]
struct Around {
    before: String,
    after: String,
    depth: usize,
}

struct Repairer<'a> {
    text: &'a str,
    code: &'a [u8],
    fatal_error: Judge<'a>,
    /// In order.
    edits: Vec<(Range<usize>, String)>,
    errors: Vec<SyntaxError>,
}

impl Repairer<'_> {
    fn line(&self, line: &Line) -> &[u8] {
        &self.code[line.code.clone()]
    }

    fn error_in(&self, piece: &str, around: &Around) -> Option<SyntaxError> {
        (self.fatal_error)(&[&around.before, piece, "\n", &around.after].concat())
    }

    fn mend_all(&mut self, lines: &[Line], around: &Around) {
        let mut rest = lines;
        while let Some(first) = rest.first() {
            let is_same_block = |pair: &[Line]| {
                pair[1].indent > first.indent
                    || self.line(&pair[0]).starts_with(b"@")
                    || matches!(self.line(&pair[1]), [b'}' | b')' | b']' | b'{' | b'>' | b'.', ..])
                    || [&b"else "[..], b"catch ", b"finally "]
                        .iter()
                        .any(|word| self.line(&pair[1]).starts_with(word))
            };
            let block;
            (block, rest) =
                rest.split_at(1 + rest.windows(2).take_while(|pair| is_same_block(pair)).count());
            self.mend(block, around);
        }
    }

    fn mend(&mut self, block: &[Line], around: &Around) {
        let (first, last) = (&block[0], &block[block.len() - 1]);
        let whole = first.code.start..last.code.end;
        let Some(mut error) = self.error_in(&self.text[whole.clone()], around) else { return };
        let at =
            (whole.start + error.span.start.saturating_sub(around.before.len())).min(whole.end);
        error.span = at..at;
        let (edits, errors) = (self.edits.len(), self.errors.len());
        let is_kept = around.depth < DEEPEST && self.keep_head(block, around).is_some();
        if !is_kept {
            self.edits.truncate(edits);
            self.errors.truncate(errors);
            self.edits.push((whole, String::new()));
        }
        if self.errors.len() == errors {
            self.errors.push(error);
        }
    }

    fn keep_head(&mut self, block: &[Line], around: &Around) -> Option<()> {
        let (first, last) = (&block[0], &block[block.len() - 1]);
        let opens = |line: &Line| line.indent <= first.indent && self.line(line).ends_with(b"{");
        let head_lines = 1 + block.iter().position(opens).unwrap_or(0);
        let span = first.code.start..block[head_lines - 1].code.end;
        let written = (span.len(), "", closers(&self.code[span.clone()]));
        let (kept, added, closers) = std::iter::once(written)
            .chain(simpler_heads(&self.text[span.clone()]))
            .filter(|(kept, ..)| *kept <= LONGEST_HEAD)
            .find(|(kept, added, closers)| {
                let piece = [&self.text[span.start..span.start + kept], added, "\n", closers];
                self.error_in(&piece.concat(), around).is_none()
            })?;
        self.edits.push((span.start + kept..span.end, added.into()));
        let head = &self.text[span.start..span.start + kept];
        let inside = Around {
            before: [&around.before, head, added, "\n"].concat(),
            after: [&closers, "\n", &around.after].concat(),
            depth: around.depth + 1,
        };
        let has_tail = block.len() > head_lines
            && last.indent <= first.indent
            && matches!(self.line(last), [b'}' | b')' | b']', ..]);
        self.mend_all(&block[head_lines..block.len() - usize::from(has_tail)], &inside);
        let whole = span.start..last.code.end;
        if self.error_in(&self.render(whole.clone()).0, around).is_some() {
            let tail = if has_tail { last.code.clone() } else { whole.end..whole.end };
            self.edits.push((tail, closers));
            return self.error_in(&self.render(whole).0, around).is_none().then_some(());
        }
        Some(())
    }

    /// A part of the text as it is after the edits so far, and where each of them went.
    #[expect(clippy::type_complexity)]
    fn render(&self, part: Range<usize>) -> (String, Vec<(Range<usize>, Range<usize>)>) {
        let (mut text, mut moves, mut at) = (String::new(), Vec::new(), part.start);
        let first = self.edits.partition_point(|(span, _)| span.start < part.start);
        for (span, replacement) in &self.edits[first..] {
            text += &self.text[at..span.start];
            moves.push((text.len()..text.len() + replacement.len(), span.clone()));
            text += replacement;
            at = span.end;
        }
        (text + &self.text[at..part.end], moves)
    }
}

/// For a broken head, ways to keep its name: how much of it stays, what is added, and its closer.
fn simpler_heads(head: &str) -> impl Iterator<Item = (usize, &'static str, String)> {
    let name_end = |keyword: &str| {
        let start = head.find(keyword)? + keyword.len();
        let is_past = |c: char| !c.is_alphanumeric() && !"_$".contains(c);
        Some(start + head[start..].find(is_past).unwrap_or(head.len() - start))
    };
    let assigned = head.find(" =").filter(|equals| !head[..*equals].contains('('));
    let is_function = head.contains("=>") || head.contains("function");
    let ways = [
        (name_end("class ").or(name_end("interface ")).or(name_end("enum ")), "{"),
        (assigned.filter(|_| is_function), "=()=>{"),
        (assigned, "={"),
        (head.find(['(', '<']), "(){"),
    ];
    ways.into_iter().filter_map(|(kept, added)| Some((kept?, added, "}".to_owned())))
}

fn closers(code: &[u8]) -> String {
    let mut due = Vec::new();
    for byte in code {
        match byte {
            b'{' => due.push('}'),
            b'(' => due.push(')'),
            b'[' => due.push(']'),
            b'}' | b')' | b']' => drop(due.pop()),
            _ => {}
        }
    }
    due.iter().rev().collect()
}

/// Has blanks for comments, and for each string one long word, even where it spans lines.
fn without_literals(text: &[u8]) -> Vec<u8> {
    let (mut code, mut at) = (text.to_vec(), 0);
    while at < text.len() {
        let (end, filler) = match &text[at..] {
            [b'\\', ..] => (None, b'\\'),
            [b'/', b'/', ..] => (Some(line_end(text, at)), b' '),
            [b'/', b'*', rest @ ..] => (
                Some(
                    memchr::memmem::find(rest, b"*/")
                        .map_or(line_end(text, at), |end| at + end + 4),
                ),
                b' ',
            ),
            [quote @ (b'"' | b'\'' | b'`'), rest @ ..] => {
                let mut is_escaped = false;
                let stop = rest.iter().position(|byte| {
                    let stops =
                        !is_escaped && (byte == quote || (*byte == b'\n' && *quote != b'`'));
                    is_escaped = !is_escaped && *byte == b'\\';
                    stops
                });
                (stop.filter(|stop| rest[*stop] == *quote).map(|stop| at + stop + 2), b'x')
            }
            _ => (None, 0),
        };
        match (end, filler) {
            (Some(end), b' ') => crate::layout::blank(&mut code[at..end]),
            (Some(end), _) => code[at..end].fill(filler),
            (None, _) => {}
        }
        at = end.unwrap_or(at + 1 + usize::from(filler == b'\\'));
    }
    code
}
