//! Telling from the text of a C file that it only calls a function, and does not declare it.
//!
//! A search for the declaration of a name such as `kfree` then need not parse thousands of files.

use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;

use super::Pattern;
use lensfs_text::lines::line_start;

pub fn may_declare(path: &Path, text: &[u8], pattern: &Pattern) -> bool {
    let is_no_declaration =
        |span: Range<usize>| is_in_comment(text, span.start) || is_call(text, span);
    path.extension().is_none_or(|extension| extension != "c")
        || !pattern.matcher.find_iter(text).all(|found| is_no_declaration(found.range()))
}

fn is_in_comment(text: &[u8], at: usize) -> bool {
    let head = &text[line_start(text, at)..at];
    let code = head.trim_ascii_start();
    let goes_on = code.starts_with(b"* ") && code.len() < head.len();
    (goes_on || code.starts_with(b"/*") || code.starts_with(b"//")) && !code.contains_str("*/")
}

/// A declaration's name follows its type, or starts its line.
fn is_call(text: &[u8], span: Range<usize>) -> bool {
    let (line, before) = (line_start(text, span.start), text[..span.start].trim_ascii_end());
    let last_word = before.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    let follows_directive =
        before.len() < line && before[line_start(before, before.len())..].starts_with(b"#");
    let follows_no_type = before.last().is_some_and(|last| b"=(!?:;{})|&+-/".contains(last))
        || matches!(last_word, b"return" | b"else")
        || follows_directive;
    text[span.end..].starts_with(b"(") && text[line].is_ascii_whitespace() && follows_no_type
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Syntax;

    #[test]
    fn only_a_c_file_of_plain_calls_goes_unparsed() {
        let pattern = Pattern::new(b"f", Syntax { word: true, ..Syntax::default() }).unwrap();
        let may = |path: &str, text: &str| may_declare(Path::new(path), text.as_bytes(), &pattern);
        let calls = "/*\n * See f.\n */\nint g() {\n#if A\n\tf();\n#endif\n\tif (!f(1))\n\t\tf(2);\n\treturn f();\n}\n";
        assert!(!may("a.c", calls) && may("a.cc", calls));
        for declaration in [
            "int *f();",
            "int\n\tf();",
            "int\n* f();",
            "/* A. */ int f();",
            "A(x)\nf() {}",
            " #define f(x)",
            " int (*f)();",
            " no_return f();",
        ] {
            assert!(may("a.c", &format!("{calls}{declaration}")), "{declaration}");
        }
    }
}
