//! What stands before a name, as a short word to group its uses by. It reads text, of any language.

use std::ops::Range;

use lensfs_text::scan::show_line;
use lensfs_text::words::is_name_byte;

/// The group of the uses that have no receiver.
pub const BARE: &str = "-";
/// The group of the keys of object literals, and of the members of types with no name.
pub const UNNAMED: &str = "{}";
/// How far back a bracket's partner is looked for.
const REACH: usize = 4000;
const LONGEST_PART: usize = 60;

/// The last one or two parts of the expression, without arguments: `ctx`, `self.ctx`, `find()`.
pub fn receiver(text: &[u8], comments: &[Range<usize>], name_start: usize) -> String {
    let reader = Backwards { text, comments };
    let Some((dot, _)) = reader.accessor(name_start) else { return BARE.into() };
    let (start, last) = reader.part(dot);
    let earlier = reader.accessor(start).map(|(dot, accessor)| (reader.part(dot).1, accessor));
    match earlier {
        _ if last.is_empty() => BARE.into(),
        Some((first, accessor)) if first.bytes().last().is_some_and(|it| is_name_byte(&it)) => {
            [&first, accessor, &last].concat()
        }
        _ => last,
    }
}

struct Backwards<'a> {
    text: &'a [u8],
    comments: &'a [Range<usize>],
}

impl Backwards<'_> {
    /// Where the code before an offset ends.
    fn code_end(&self, mut at: usize) -> usize {
        loop {
            at = self.text[..at].trim_ascii_end().len();
            match self.comments.get(self.comments.partition_point(|it| it.end < at)) {
                Some(comment) if comment.start < at => at = comment.start,
                _ => return at,
            }
        }
    }

    /// The dot, or its like, before a name, and where it starts.
    fn accessor(&self, name_start: usize) -> Option<(usize, &'static str)> {
        let is_private = self.text[..name_start].ends_with(b"#");
        let before = &self.text[..self.code_end(name_start - usize::from(is_private))];
        // An arrow with a blank after it leads to a result.
        let is_other =
            before.ends_with(b"..") || (before.ends_with(b"->") && before.len() < name_start);
        let accessor = [".", "::", "->"].into_iter().find(|it| before.ends_with(it.as_bytes()));
        accessor.filter(|_| !is_other).map(|it| (before.len() - it.len(), it))
    }

    /// The word that ends at an offset, with its brackets emptied, and where it starts.
    fn part(&self, end: usize) -> (usize, String) {
        let (mut at, mut brackets) = (self.code_end(end), "");
        while let Some(last) = self.text[..at].last() {
            let pair = match last {
                b'?' | b'!' | b'&' | b':' => {
                    at -= 1;
                    continue;
                }
                b'"' | b'\'' | b'`' => return (0, "\"\"".into()),
                b')' => "()",
                b']' => "[]",
                b'}' => "{}",
                b'>' => "<>",
                _ => break,
            };
            let Some(open) = self.opening(at, pair.as_bytes()) else { return (0, pair.into()) };
            at = open;
            if brackets.is_empty() && pair != "<>" {
                brackets = pair;
            }
        }
        let length =
            self.text[..at].iter().rev().take(LONGEST_PART).take_while(|it| is_name_byte(it));
        let start = at - length.count();
        let word = show_line(&self.text[start..at]);
        (start - usize::from(self.text[..start].ends_with(b"#")), word + brackets)
    }

    fn opening(&self, end: usize, pair: &[u8]) -> Option<usize> {
        let (mut depth, mut is_quoted) = (0, false);
        (end.saturating_sub(REACH)..end).rev().find(|at| {
            let byte = self.text[*at];
            is_quoted = byte != b'\n' && is_quoted != (byte == b'"');
            depth +=
                if is_quoted { 0 } else { i32::from(byte == pair[1]) - i32::from(byte == pair[0]) };
            depth == 0
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_receiver_is_its_last_parts_without_arguments() {
        for (code, expected) in [
            ("ctx.X", "ctx"),
            ("a.self.ctx?.X", "self.ctx"),
            ("a.b(c(1), 2)\n  .find(\"(\" ).X", "find()"),
            ("a.b(c(1))\n  .find(x)?\n  .X", "find()"),
            ("Vec::<u8>::new().X", "Vec::new()"),
            ("rows[0]->X", "rows[]"),
            ("this.#a.#X", "this.a"),
            ("'a'.X", "\"\""),
            ("f(...X", "-"),
            ("fn f() -> X", "-"),
            ("X", "-"),
        ] {
            let found = super::receiver(code.as_bytes(), &[], code.len() - 1);
            assert_eq!(found, expected, "{code}");
        }
        let comment = 2..10;
        assert_eq!(super::receiver(b"a // done.\nX", &[comment], 11), "-");
    }
}
