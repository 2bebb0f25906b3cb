//! Python's rules of indentation, which its tree-sitter grammar does not enforce.

use lensfs_text::lines::{bom_length, line_end};

/// A line's indentation with tabs as 8 columns and as 1. Python wants both to order lines alike.
type Indent = (usize, usize);

/// The offset and cause of the first error.
pub fn indentation_error(text: &[u8]) -> Option<(usize, &'static str)> {
    let (mut open, mut block_due, mut at): (Vec<Indent>, Option<usize>, usize) =
        (vec![(0, 0)], None, bom_length(text));
    while at < text.len() {
        let (indent, code) = measure(text, at);
        if text.get(code).is_none_or(|byte| matches!(byte, b'#' | b'\n' | b'\r')) {
            at = line_end(text, code);
            continue;
        }
        let outer = *open.last()?;
        if indent.0.cmp(&outer.0) != indent.1.cmp(&outer.1) {
            return Some((code, "tabs and spaces are mixed"));
        }
        match (block_due.is_some(), indent > outer) {
            (true, true) => open.push(indent),
            (true, false) => return Some((code, "expected an indented block")),
            (false, true) => return Some((code, "unexpected indent")),
            (false, false) => {
                open.truncate(open.partition_point(|level| level.0 <= indent.0));
                if open.last() != Some(&indent) {
                    return Some((code, "the indent matches no outer level"));
                }
            }
        }
        let last;
        (at, last) = statement_end(text, code);
        block_due = (last == b':').then_some(code);
    }
    block_due.map(|header| (header, "expected an indented block after this line"))
}

fn measure(text: &[u8], mut at: usize) -> (Indent, usize) {
    let mut indent = (0, 0);
    loop {
        indent = match text.get(at) {
            Some(b' ') => (indent.0 + 1, indent.1 + 1),
            Some(b'\t') => (indent.0 / 8 * 8 + 8, indent.1 + 1),
            Some(b'\x0c') => (0, 0),
            _ => return (indent, at),
        };
        at += 1;
    }
}

/// Where the logical line ends, and its last byte of code.
fn statement_end(text: &[u8], mut at: usize) -> (usize, u8) {
    let (mut depth, mut last) = (0usize, b' ');
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b'\n' if depth == 0 => break,
            b'#' => {
                at = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline)
            }
            b'\\' => at = line_end(text, at),
            b'"' | b'\'' => (at, last) = (string_end(text, at - 1), byte),
            b'(' | b'[' | b'{' => (depth, last) = (depth + 1, byte),
            b')' | b']' | b'}' => (depth, last) = (depth.saturating_sub(1), byte),
            _ if byte.is_ascii_whitespace() => {}
            _ => last = byte,
        }
    }
    (at, last)
}

fn string_end(text: &[u8], start: usize) -> usize {
    let triple = [text[start]; 3];
    let quote = if text[start..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let mut at = start + quote.len();
    while at < text.len() {
        match text[at] {
            b'\\' => at += if text[at..].starts_with(b"\\\r\n") { 3 } else { 2 },
            b'\n' if quote.len() == 1 => return at,
            _ if text[at..].starts_with(quote) => return at + quote.len(),
            _ => at += 1,
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    fn cause(text: &str) -> Option<&'static str> {
        super::indentation_error(text.as_bytes()).map(|(_, cause)| cause)
    }

    #[test]
    fn each_indentation_error_is_named() {
        assert_eq!(
            cause(
                "def f(a,\n  b):  # c\n    '''x\ny:\n'''\n # d\n    return {1:\n 2} \\\n + 1\nz = 1"
            ),
            None
        );
        assert_eq!(cause("a = 1\n  b = 2\n"), Some("unexpected indent"));
        assert_eq!(cause("if a:\nb\n"), Some("expected an indented block"));
        assert_eq!(cause("if a:\n"), Some("expected an indented block after this line"));
        assert_eq!(cause("if a:\n    b\n  c\n"), Some("the indent matches no outer level"));
        assert_eq!(cause("if a:\n        b\n\tc\n"), Some("tabs and spaces are mixed"));
    }
}
