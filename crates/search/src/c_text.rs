//! Telling from the text around a name in C that it is only used there, and not declared.
//!
//! A search for the declaration of `kfree` or `EINVAL` then need not parse thousands of files. Each
//! test looks only a short way, and what is in doubt is parsed.

use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use lensfs_syntax::Language;
use lensfs_text::lines::{self, count_newlines, line_end, line_start};
use lensfs_text::words::is_name_byte;
use memchr::{memchr_iter, memrchr_iter};

use super::Pattern;

/// The furthest that a test looks back.
const REACH: usize = 16 << 10;
const TAGS: [&[u8]; 3] = [b"struct", b"union", b"enum"];

/// The places at which a file may declare the name. `None` if it is not C, so that any may.
pub fn places_in_doubt(path: &Path, text: &[u8], pattern: &Pattern) -> Option<Vec<usize>> {
    let doubtful = pattern.possible_matches(text).filter(|it| !is_only_used(text, it.clone()));
    Language::detect(path, text)
        .filter(|it| it.id == "c")
        .map(|_| doubtful.map(|it| it.start).collect())
}

/// The declarations at the top level that hold these places, without their `#if` lines. A wrong cut
/// shows as a syntax error.
pub fn excerpt(text: &[u8], places: &[usize]) -> Vec<u8> {
    let ends_declaration = |line: &[u8]| {
        let is_at_margin = line.first().is_some_and(|it| is_name_byte(it) || *it == b'}');
        is_at_margin && matches!(line.trim_ascii_end(), [.., b';'] | b"}")
    };
    let is_conditional = |line: &[u8]| {
        let name =
            line.trim_ascii_start().strip_prefix(b"#").unwrap_or_default().trim_ascii_start();
        [&b"if"[..], b"el", b"endif"].iter().any(|start| name.starts_with(start))
    };
    let (mut kept, mut start, mut at) = (Vec::new(), 0, 0);
    for line in lines::split(text) {
        at += line.len();
        if ends_declaration(line) || at == text.len() {
            if places.get(places.partition_point(|it| *it < start)).is_some_and(|it| *it < at) {
                kept.extend(
                    lines::split(&text[start..at]).filter(|it| !is_conditional(it)).flatten(),
                );
            }
            start = at;
        }
    }
    kept
}

fn is_only_used(text: &[u8], name: Range<usize>) -> bool {
    let before = &text[name.start.saturating_sub(REACH)..name.start];
    let after = &text[name.end..text.len().min(name.end + REACH)];
    let line = line_start(before, before.len());
    // A line so long that its start is out of reach could be anything.
    if line == 0 && before.len() == REACH {
        return false;
    }
    let head = &before[line..];
    if is_in_directive(before) {
        return last_word(before.trim_end_with(|c| c.is_whitespace() || c == '\\')) != b"define"
            && !before.trim_ascii_end().ends_with(b"*/");
    }
    let previous = match code_before(before) {
        // The start of a file is as the end of a declaration.
        Some([]) if name.start <= REACH => b";",
        code => code.unwrap_or_default(),
    };
    let next = after.trim_ascii_start();
    is_operand(previous, next)
        || is_call(head, previous, next)
        || is_type(before, previous, next)
        || is_argument(before, next)
        || is_in_comment_or_string(before, head)
        || is_in_list(before, previous)
        || (is_in_body(before) && !may_declare_type(head, previous, next))
}

/// Where a mark of two bytes first stands. A search for a string costs more to set up than these take.
fn find_mark(text: &[u8], mark: &[u8; 2]) -> Option<usize> {
    memchr_iter(mark[0], text).find(|at| text[*at..].starts_with(mark))
}

/// Where a comment's mark last stands.
fn rfind_mark(text: &[u8], mark: &[u8; 2]) -> Option<usize> {
    let slash = usize::from(mark[0] != b'/');
    let mut starts = memrchr_iter(b'/', text).filter_map(|at| at.checked_sub(slash));
    starts.find(|at| text[*at..].starts_with(mark))
}

fn is_in_directive(before: &[u8]) -> bool {
    directive_start(before).is_some()
}

fn directive_start(before: &[u8]) -> Option<usize> {
    let mut start = line_start(before, before.len());
    while before[..start].ends_with(b"\\\n") || before[..start].ends_with(b"\\\r\n") {
        start = line_start(before, start - 1);
    }
    before[start..].trim_ascii_start().starts_with(b"#").then_some(start)
}

/// Up to the token before a name, past comments and directives. `None` if that is in doubt.
fn code_before(mut before: &[u8]) -> Option<&[u8]> {
    loop {
        let code = before.trim_ascii_end();
        let line = line_start(code, code.len());
        let end = match (directive_start(code), find_mark(&code[line..], b"//")) {
            (Some(start), _) => start,
            (_, Some(at)) => is_plain(&code[line..line + at]).then_some(line + at)?,
            // Of two openers, either may be the true one.
            _ if code.ends_with(b"*/") => {
                let since = rfind_mark(&code[..code.len() - 2], b"*/").map_or(0, |end| end + 2);
                let first = since + find_mark(&code[since..], b"/*")?;
                find_mark(&code[first + 2..], b"/*").is_none().then_some(first)?
            }
            _ => return Some(code),
        };
        before = &code[..end];
    }
}

/// Whether no string or comment can have begun in it.
fn is_plain(code: &[u8]) -> bool {
    code.find_byteset(b"\"'/").is_none()
}

fn last_word(text: &[u8]) -> &[u8] {
    text.rsplit(|byte| !is_name_byte(byte)).next().unwrap_or_default()
}

fn is_operand(previous: &[u8], next: &[u8]) -> bool {
    previous.last().is_some_and(|last| b"=!?:&|+-/%<>~^[.".contains(last))
        || matches!(last_word(previous), b"return" | b"case" | b"goto" | b"sizeof")
        || next.first().is_some_and(|first| b"*-+.&|<>%^?!]".contains(first))
        || next.starts_with(b"==")
}

/// A function's name follows its type, or starts its line.
fn is_call(head: &[u8], previous: &[u8], next: &[u8]) -> bool {
    let is_indented = |line: &[u8]| line.first().is_some_and(u8::is_ascii_whitespace);
    let ends_condition = || {
        let line = &previous[line_start(previous, previous.len())..];
        is_indented(line)
            && !line.contains_str("__")
            && !line.trim_ascii_start()[0].is_ascii_uppercase()
    };
    let starts_statement = match previous.last() {
        Some(b'(' | b';' | b'{' | b'}') => true,
        Some(b')') => ends_condition(),
        _ => matches!(last_word(previous), b"else" | b"do"),
    };
    next.starts_with(b"(*") || (next.starts_with(b"(") && is_indented(head) && starts_statement)
}

/// A word that opens a declaration is its type. Elsewhere only an attribute may follow the name that
/// is declared, and few of those are in lower case.
fn is_type(before: &[u8], previous: &[u8], next: &[u8]) -> bool {
    let word = next.split(|byte| !is_name_byte(byte)).next().unwrap_or_default();
    let rest = next[word.len()..].trim_ascii_start();
    if TAGS.contains(&last_word(previous)) {
        return rest.first().is_some_and(|first| b";,=[)*".contains(first));
    }
    let unqualified = match last_word(previous) {
        word @ (b"const" | b"volatile") => previous[..previous.len() - word.len()].trim_ascii_end(),
        _ => previous,
    };
    let opens_declaration = unqualified.last().is_some_and(|last| b";({".contains(last))
        || matches!(last_word(unqualified), b"extern" | b"inline" | b"static" | b"typedef")
        || (previous.ends_with(b"\n}") && count_newlines(&before[previous.len()..]) > 1);
    let follows_no_type = unqualified.len() < previous.len()
        || previous.last().is_some_and(|last| b",}".contains(last));
    let is_plain_name = word.first().is_some_and(u8::is_ascii_lowercase) && word != b"asm";
    // An enum's first constant may have an attribute.
    let may_open_enum = || {
        let line = &previous[line_start(previous, previous.len())..];
        line.ends_with(b"{") && (line.contains_str("enum") || line.trim_ascii() == b"{")
    };
    (!word.is_empty() && opens_declaration && (is_plain_name || !may_open_enum()))
        || (is_plain_name && (follows_no_type || rest.starts_with(b"(")))
}

/// Whether the name is a later argument, lies in a cast among arguments, or is in an initializer.
fn is_in_list(before: &[u8], previous: &[u8]) -> bool {
    let ends_statement =
        |at: &usize| matches!(before[*at..], [b';' | b'\n', b'\n' | b'\r', ..] | [b'\n', b'}', ..]);
    let start = memchr::memrchr2_iter(b';', b'\n', before).find(ends_statement);
    let statement = &before[start.map_or(0, |at| at + 2)..];
    let (mut open, mut at) = (Vec::new(), 0);
    while let Some(plain) = statement[at..].iter().position(|byte| b"\"'#/*(){}".contains(byte)) {
        at += plain;
        let skip_to = |end: &str| statement[at + 1..].find(end).map(|it| it + end.len());
        let skipped = match (statement[at], statement.get(at + 1)) {
            (b'"', _) => skip_to("\""),
            (b'/', Some(b'*')) => skip_to("*/"),
            // These may hide a bracket, or show that the statement began in a comment.
            (b'\'' | b'#', _) | (b'/', Some(b'/')) | (b'*', Some(b'/')) => None,
            (b'(' | b'{', _) => {
                open.push(at);
                Some(0)
            }
            (b')' | b'}', _) => open.pop().map(|_| 0),
            _ => Some(0),
        };
        match skipped.filter(|count| find_mark(&statement[at..=at + count], b"\\\"").is_none()) {
            Some(count) => at += count + 1,
            None => return false,
        }
    }
    let starts_initializer =
        |&at: &usize| statement[at] == b'{' && statement[..at].trim_ascii_end().ends_with(b"=");
    let is_in_call = open.last().is_some_and(|&at| statement[at] == b'(');
    open.iter().any(starts_initializer)
        || previous.ends_with(b")(")
        || (is_in_call && (previous.ends_with(b",") || previous.ends_with(b", const")))
        || (previous.ends_with(b"(") && open.len() > 1 && statement[open[open.len() - 2]] == b'(')
}

/// Or a parameter. But `(name)` and `(*name)` may be declarators.
fn is_argument(before: &[u8], next: &[u8]) -> bool {
    let mark = before.iter().rposition(|byte| b"(){};/\"'#".contains(byte));
    let Some(inside) = mark.and_then(|at| before[at..].strip_prefix(b"(")) else { return false };
    match next.first() {
        Some(b',') => true,
        Some(b')') => {
            inside.contains(&b',')
                || is_operand(before[..before.len() - inside.len() - 1].trim_ascii_end(), b"")
        }
        _ => false,
    }
}

fn is_in_comment_or_string(before: &[u8], head: &[u8]) -> bool {
    let opens = |mark: Option<usize>| mark.filter(|at| is_plain(&head[..*at]));
    let since_comment = &before[rfind_mark(before, b"*/").map_or(0, |end| end + 2)..];
    let opens_comment = |at: usize| is_plain(&since_comment[line_start(since_comment, at)..at]);
    opens(find_mark(head, b"//")).is_some()
        || opens(head.find_byte(b'"')).is_some_and(|at| !head[at + 1..].contains(&b'"'))
        || rfind_mark(since_comment, b"/*").is_some_and(opens_comment)
}

/// Whether the line lies among the statements of a function, or in an initializer, going by the
/// nearest line above that is not indented. A local variable is no symbol.
fn is_in_body(before: &[u8]) -> bool {
    let mut lines = before.rsplit(|byte| *byte == b'\n');
    let is_indented = |line: &[u8]| line.first().is_none_or(u8::is_ascii_whitespace);
    let opens_type = |line: &[u8]| {
        let code = line.trim_ascii();
        code.find_byte(b'{').is_some_and(|at| {
            let (head, rest) = (&code[..at], &code[at + 1..]);
            (head.is_empty() && rest.is_empty())
                || (!head.contains(&b'=') && TAGS.iter().any(|tag| line.contains_str(tag)))
        })
    };
    if !lines.next().is_some_and(|head| !head.is_empty() && is_indented(head) && !opens_type(head))
    {
        return false;
    }
    while let Some(line) = lines.next() {
        let code = line.trim_ascii_end();
        let is_label = code.strip_suffix(b":").is_some_and(|name| name.iter().all(is_name_byte));
        match code {
            _ if is_indented(line) && opens_type(line) => return false,
            _ if is_indented(line) || is_label || matches!(code, [b'#' | b'/', ..]) => {}
            b"{" => return lines.next().is_some_and(ends_function_head),
            _ => {
                return code.strip_suffix(b"{").is_some_and(|head| {
                    head.trim_ascii_end().ends_with(b"=") || ends_function_head(head)
                });
            }
        }
    }
    false
}

/// Not `struct __aligned(8)`, nor a macro in capitals, which may open anything.
fn ends_function_head(line: &[u8]) -> bool {
    let head = line.trim_ascii_end();
    let name = head.find_byte(b'(').map(|open| last_word(head[..open].trim_ascii_end()));
    let starts_type = TAGS.iter().any(|tag| head.starts_with(tag)) || head.starts_with(b"typedef");
    head.ends_with(b")")
        && !(starts_type && head.split_str("(").next().is_some_and(|it| it.fields().count() < 3))
        && name.is_none_or(|name| name.iter().any(u8::is_ascii_lowercase))
}

fn may_declare_type(head: &[u8], previous: &[u8], next: &[u8]) -> bool {
    let rest = &next[..line_end(next, 0)];
    head.contains_str("typedef")
        || (TAGS.contains(&last_word(previous)) && rest.contains(&b'{'))
        || (previous.ends_with(b"}") && !next.starts_with(b"("))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Syntax;

    const USES: &str = "/*\n See f.\n*/\n#define G(x) \\\n\tf(x)\nstatic f *p = f; // f\nstruct f one;\nstruct s {\n\tf a; /* A. */\n\tconst f b[sizeof(f)];\n\tf (*c)();\n};\n\
        int h(int f, char f);\nstruct t all[] = {\n\t{ 1, f },\n};\nint g(void)\n{\n\tint f;\n#if A\n\tf();\n#endif\n\
        \tstruct t u[] = { 0, f };\n\th(g(\"(\"),\n\t  f(2), h((f)3));\n\
        out:\n\tif (!f(1))\n\t\tf(\"f\");\n\treturn f();\n}\n\nf __i();\nstatic const f J[] = { 1, f };\nK(l(), f);\n";

    fn may(path: &str, text: &str) -> bool {
        let pattern = Pattern::new(b"f", Syntax { word: true, ..Syntax::default() }).unwrap();
        places_in_doubt(Path::new(path), text.as_bytes(), &pattern).is_none_or(|it| !it.is_empty())
    }

    #[test]
    fn only_c_that_merely_uses_a_name_goes_unparsed() {
        assert!(!may("a.c", USES) && !may("a.h", USES) && !may("a.c", &USES.replace('\n', "\r\n")));
        assert!(may("a.cc", USES) && may("a.h", &format!("namespace n {{\n}}\n{USES}")));
    }

    #[test]
    fn an_excerpt_has_whole_declarations() {
        let text =
            "int a;\n#if B\nint b(void)\n{\n\tf;\n}\n#endif\nint c;\nenum {\n\tf,\n};\nint d;";
        let places: Vec<usize> = text.match_indices("\tf").map(|(at, _)| at + 1).collect();
        let wanted = "int b(void)\n{\n\tf;\n}\nenum {\n\tf,\n};\n";
        assert_eq!(excerpt(text.as_bytes(), &places).as_bstr(), wanted);
    }

    #[test]
    fn every_kind_of_declaration_is_parsed() {
        for declaration in [
            "int *f();",
            "int\n\tf();",
            "int\n* f();",
            "/* A. */ int f();",
            "int /* A. */ f;",
            "int // a =\n\tf;",
            "#include <a>\nf() {}",
            "A(x)\nf() {}",
            "A(x)\n\tf() {}",
            " #define f(x)",
            "#define \\\n\tf 1",
            " int (*f)();",
            "int (*const f)(int, int);",
            " no_return f();",
            "int a, f;",
            "int /* a = /* b */ f;",
            "int\n#if A\n#endif\n\tf();",
            "  API(int)\n\tf();",
            "static const int f;",
            "typedef struct s *f;",
            "int f __read_mostly;",
            "int f asm(\"g\");",
            "char *s = \"/*\";\nint f;",
            "char c = '\"', f;",
            "static DEFINE_LOCK(f);",
            "struct f {};",
            "struct f\n{};",
            "struct s {\n\tint f;\n};",
            "struct __aligned(8) {\n\tint f;\n};",
            "enum {\n\tA,\n\tf,\n};",
            "enum { f };",
            "enum { f OLD };",
            "enum { A = (1), f };",
            "int a[] = { 1 }, f;",
            "char *s = \"(\", f;",
            "char *s = \"\\\"(\", f;",
            "char c = '(', f;",
            "int a /* ( */, f;",
            "char *const f ATTRIBUTE;",
            "typedef struct {\n} f;",
            "void g()\n{ }\nextern\n\tint f;",
            "void g() {\n\tstruct f { int a; } b;\n}",
            "void g() {\n\tenum {\n\t\tf,\n\t};\n}",
            "void g()\n{\n\tstruct s\n\t{\n\t\tint f;\n\t};\n}",
            "void g()\n{\n\ttypedef int f;\n}",
        ] {
            assert!(may("a.c", &format!("{USES}{declaration}")), "{declaration}");
        }
    }
}
