//! Code without its layout, to tell a formatter's work from a change.
//!
//! Where it is in doubt, it keeps the text as it is, so that a change is never taken for layout.

use bstr::ByteSlice;
use lensfs_syntax::Language;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Text(&'a [u8]),
    /// What is between quotes, in a language where either kind means the same.
    Quoted(&'a [u8]),
    /// The start of a statement of Python, with how many blocks it is in.
    Indent(usize),
}

const END: Token<'static> = Token::Text(b";");
const COMMA: Token<'static> = Token::Text(b",");
/// A bracket after one of these starts a value, and not a call.
const KEYWORDS: [&str; 16] = [
    "return", "yield", "in", "if", "elif", "else", "while", "for", "and", "or", "not", "assert",
    "match", "case", "await", "let",
];
/// Brackets around all that follows one of these change nothing.
const BEFORE_WHOLE_VALUE: [&str; 6] = ["=", "return", "if", "elif", "while", "assert"];

/// `code` has no comments in it.
pub fn tokens<'a>(code: &'a [u8], language: Option<&Language>) -> Vec<Token<'a>> {
    let has_any = |marks: &[&str]| marks.iter().any(|mark| code.contains_str(mark));
    let lines = |keeps_blank: bool| {
        let lines = code.lines().map(|line| line.trim_ascii_end());
        lines.filter(|line| keeps_blank || !line.is_empty()).map(Token::Text).collect()
    };
    let has_block_scalar = || {
        code.lines().filter_map(|line| line.fields().last()).any(|last| b"|>".contains(&last[0]))
    };
    // These hold strings that only their parser can find the end of.
    match language.map_or("", |language| language.name) {
        "" => code.lines().map(Token::Text).collect(),
        "yaml" => lines(has_block_scalar()),
        "shell" => lines(has_any(&["<<"])),
        "ruby" if has_any(&["<<", "%", "/", "`", "#{"]) => lines(has_any(&["<<"])),
        "php" if has_any(&["<<<", "?>"]) => lines(true),
        "lua" if has_any(&["[[", "[="]) => lines(true),
        "zig" if has_any(&["\\\\"]) => lines(false),
        "cpp" | "csharp" if has_any(&["R\"", "@\"", "@$\""]) => lines(true),
        "markdown" if has_any(&["```", "~~~", "\n  ", "\n\t"]) => lines(false),
        "markdown" => code.fields().map(Token::Text).collect(),
        name => Lexer::new(code, name).run(),
    }
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

struct Lexer<'a> {
    code: &'a [u8],
    at: usize,
    language: &'static str,
    is_script: bool,
    tokens: Vec<Token<'a>>,
    open: Vec<Bracket>,
    /// The last one to be closed, while nothing has followed it.
    closed: Option<Bracket>,
    /// The widths of the blocks that Python is in.
    indents: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Bracket {
    mark: u8,
    /// Among the tokens.
    place: usize,
    commas: usize,
}

impl Token<'_> {
    fn is_any(self, words: &[&str]) -> bool {
        words.iter().any(|word| self == Token::Text(word.as_bytes()))
    }

    /// Whether a value can end with it.
    fn ends_value(self) -> bool {
        match self {
            Token::Text([.., last]) if is_word_byte(*last) => !self.is_any(&KEYWORDS),
            Token::Text([_, _, ..]) => !self.is_any(&["&&", "||", "**"]),
            Token::Text(text) => matches!(text, b")" | b"]" | b"}"),
            Token::Quoted(_) => true,
            Token::Indent(_) => false,
        }
    }
}

impl<'a> Lexer<'a> {
    fn new(code: &'a [u8], language: &'static str) -> Lexer<'a> {
        Lexer {
            code,
            at: crate::lines::bom_length(code),
            language,
            is_script: matches!(language, "javascript" | "typescript" | "tsx"),
            tokens: Vec::new(),
            open: Vec::new(),
            closed: None,
            indents: Vec::new(),
        }
    }

    fn run(mut self) -> Vec<Token<'a>> {
        while let Some(indent) = self.skip_space() {
            let rest = &self.code[self.at..];
            if let Some(width) = indent {
                self.start_line(width, rest[0]);
            }
            let length = self.length(rest, indent.is_some()).min(rest.len());
            self.at += length;
            self.push(&rest[..length]);
        }
        self.end_statement();
        // A member of a list or an object gains a comma when another comes after it.
        let is_spare_comma = |last: Token<'_>| last == COMMA && self.language != "python";
        self.tokens.pop_if(|last| is_spare_comma(*last) || (self.is_script && *last == END));
        self.tokens
    }

    /// `None` at the end. Gives the indentation, if the next token is the first on its line.
    fn skip_space(&mut self) -> Option<Option<usize>> {
        let mut indent = self.tokens.is_empty().then_some(0);
        loop {
            match &self.code[self.at..] {
                [] => return None,
                [b'\\', b'\n', ..] | [b'\\', b'\r', b'\n', ..] => {
                    self.at = crate::lines::line_end(self.code, self.at) - 1;
                }
                [b'\n', ..] => indent = Some(0),
                [byte, ..] if byte.is_ascii_whitespace() => indent = indent.map(|width| width + 1),
                _ => return Some(indent),
            }
            self.at += 1;
        }
    }

    /// Marks what a line break means, where it means something.
    fn start_line(&mut self, width: usize, next: u8) {
        if self.language == "python" && self.open.is_empty() {
            self.end_statement();
            self.indents.retain(|outer| *outer < width);
            self.tokens.push(Token::Indent(self.indents.len()));
            return self.indents.push(width);
        }
        let may_end = match self.language {
            "go" | "kotlin" | "swift" | "ruby" => !b".{})]?:&|".contains(&next),
            _ => self.is_script && is_word_byte(next),
        };
        let Some(&last) = self.tokens.last() else { return };
        let ends_condition = self.closed.is_some_and(|bracket| {
            self.before(bracket).is_some_and(|word| word.is_any(&["if", "while", "for"]))
        });
        if (may_end && self.is_in_block() && last.ends_value() && !ends_condition)
            || (self.language != "rust" && last.is_any(&["return", "yield"]))
        {
            self.push(b";");
        }
    }

    fn length(&self, rest: &[u8], starts_line: bool) -> usize {
        let word = rest.iter().take_while(|byte| is_word_byte(**byte)).count();
        let hashes = rest[word..].iter().take(255).take_while(|byte| **byte == b'#').count();
        let line = || rest.find_byte(b'\n').unwrap_or(rest.len());
        let past = |from: usize, end: &[u8]| {
            rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
        };
        let has_single_quotes =
            self.is_script || matches!(self.language, "python" | "ruby" | "php" | "lua");
        match rest {
            _ if matches!((self.language, &rest[..word]), ("rust", b"r" | b"br" | b"cr"))
                && rest.get(word + hashes) == Some(&b'"') =>
            {
                past(word + hashes + 1, &[b"\"", &rest[word..word + hashes]].concat())
            }
            _ if word > 0 => word,
            [b'\'', b'\'', b'\'', ..] if self.language == "toml" => past(3, b"'''"),
            [b'\'', ..] if self.language == "toml" => past(1, b"'"),
            [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => string_end(rest, 3),
            [b'\'', ..] if self.is_script => string_end(rest, 1).min(line()),
            [b'\'', ..] if has_single_quotes => string_end(rest, 1),
            [b'"', ..] | [b'\'', b'\\', ..] => string_end(rest, 1),
            [b'\'', _, b'\'', ..] => 3,
            [b'`', ..] if self.is_script => template_end(rest),
            [b'`', ..] => past(1, b"`"),
            [b'/', ..] if self.is_script && self.starts_pattern() => {
                rest[1..line()].rfind_byte(b'/').map_or(1, |at| at + 2)
            }
            [b'#', ..] if starts_line && matches!(self.language, "c" | "cpp" | "csharp") => {
                let goes_on = |line: &&[u8]| line.trim_ascii_end().ends_with(b"\\");
                let start: usize =
                    crate::lines::split(rest).take_while(goes_on).map(<[u8]>::len).sum();
                rest[..crate::lines::line_end(rest, start)].trim_ascii_end().len()
            }
            [one @ (b'+' | b'-' | b'&' | b'|' | b'*'), other, ..] if one == other => 2,
            _ => 1,
        }
    }

    /// Whether a `/` here starts a regular expression.
    fn starts_pattern(&self) -> bool {
        self.tokens.last().is_none_or(|last| !last.ends_value() && !last.is_any(&["<"]))
    }

    fn push(&mut self, text: &'a [u8]) {
        if text == b";" || (text == b":" && self.language == "python" && self.open.is_empty()) {
            self.end_statement();
        }
        self.closed = None;
        match *text {
            [mark @ (b'(' | b'[' | b'{')] => {
                self.open.push(Bracket { mark, place: self.tokens.len(), commas: 0 });
            }
            [b')' | b']' | b'}'] => self.close(),
            [b','] => self.open.last_mut().into_iter().for_each(|bracket| bracket.commas += 1),
            [b';'] if self.is_script && self.tokens.last() == Some(&END) && self.is_in_block() => {
                return;
            }
            [b'"' | b'\'', ref inside @ .., last]
                if last == text[0] && (self.is_script || self.language == "python") =>
            {
                return self.tokens.push(Token::Quoted(inside));
            }
            _ => {}
        }
        self.tokens.push(Token::Text(text));
    }

    fn is_in_block(&self) -> bool {
        self.open.last().is_none_or(|bracket| bracket.mark == b'{')
    }

    fn before(&self, bracket: Bracket) -> Option<Token<'a>> {
        self.tokens.get(bracket.place.checked_sub(1)?).copied()
    }

    /// Drops a last comma, unless it makes a tuple or leaves a hole.
    fn close(&mut self) {
        let Some(mut bracket) = self.open.pop() else { return };
        let follows_value = self.before(bracket).is_some_and(Token::ends_value);
        let makes_tuple = bracket.commas == 1
            && match (self.language, bracket.mark) {
                ("python" | "rust", b'(') => !follows_value,
                ("python", b'[') => follows_value,
                _ => false,
            };
        match self.tokens[bracket.place..] {
            [_, .., item, COMMA] if item != COMMA && !makes_tuple => {
                self.tokens.pop();
                bracket.commas -= 1;
            }
            [_, .., END] if self.is_script && bracket.mark == b'{' => drop(self.tokens.pop()),
            _ => {}
        }
        self.closed = Some(bracket);
    }

    /// Drops the brackets that a formatter puts around a long value.
    fn end_statement(&mut self) {
        let Some(bracket) = self.closed.take() else { return };
        let is_spare = self.before(bracket).is_some_and(|before| match self.language {
            "python" if before.is_any(&["import"]) => true,
            "python" => bracket.commas == 0 && before.is_any(&BEFORE_WHOLE_VALUE),
            _ => self.is_script && bracket.commas == 0 && before.is_any(&["=", "return"]),
        });
        if is_spare && bracket.mark == b'(' && self.tokens.len() > bracket.place + 2 {
            self.tokens.pop();
            self.tokens.remove(bracket.place);
        }
    }
}

/// For a string that starts with `quotes` equal marks.
fn string_end(text: &[u8], quotes: usize) -> usize {
    let mut at = quotes;
    while at < text.len() && !text[at..].starts_with(&text[..quotes]) {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    at + quotes
}

/// For a template of JavaScript, whose `${…}` may hold others.
fn template_end(text: &[u8]) -> usize {
    let (mut at, mut depth) = (1, 0usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'\\' => at += 1,
            b'{' if depth > 0 || text[at - 1] == b'$' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            b'`' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at + 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_layout(extension: &str, old: &str, new: &str) -> bool {
        let language = Language::by_name(format!("a.{extension}").as_ref());
        tokens(old.as_bytes(), language) == tokens(new.as_bytes(), language)
    }

    #[test]
    fn what_formatters_do_is_layout() {
        for (extension, old, new) in [
            (
                "rs",
                "fn f<'a>(a:&'a u8)->u8{g(a,b)}",
                "fn f<'a>(a: &'a u8) -> u8 {\n g(\n a,\n b,\n )\n}",
            ),
            (
                "py",
                "def f(a):\n  x = 'y'\n  g(a)\n",
                "def f(\n    a,\n):\n    x = \"y\"\n\n    g(\n a,\n)\n",
            ),
            (
                "py",
                "x = a + \\\n b\nif c and d:\n e\n",
                "x = (\n a + b\n)\nif (\n c\n and d\n):\n e\n",
            ),
            ("py", "from a import b, c\n", "from a import (\n    b,\n    c,\n)\n"),
            ("ts", "const a = 'x'\nif (a) f(a)\n", "const a = \"x\";\nif (a)\n  f(a);\n"),
            ("js", "function f() { return 1 }", "function f() {\n  return (\n 1\n );\n}\n"),
            ("go", "func f(a int){\nx:=1\ng(x)\n}", "func f(a int) {\n\tx := 1\n\n\tg(x)\n}"),
            ("c", "int f(){return 1;}\n", "int f()\n{\n  return 1;\n}\n"),
            ("json", "{\"a\":[1,2]}", "{\n  \"a\": [\n 1,\n 2\n ]\n}\n"),
            ("md", "one two\nthree\n", "one\ntwo three\n"),
            ("txt", "a\r\nb\r\n", "a\nb\n"),
        ] {
            assert!(is_layout(extension, old, new), "{old}");
        }
    }

    #[test]
    fn space_that_means_something_is_no_layout() {
        for (extension, old, new) in [
            ("py", "if a:\n  b\n  c\n", "if a:\n  b\nc\n"),
            ("py", "x = 'a b'", "x = 'a  b'"),
            ("py", "x = '''a\n\nb'''", "x = '''a\nb'''"),
            ("py", "x = (a,)", "x = (a)"),
            ("py", "x = y[a,]", "x = y[a]"),
            ("py", "x = a,\ny = 1", "x = a\ny = 1"),
            ("py", "x = a,", "x = a"),
            ("py", "x = (a + b) * c", "x = a + b * c"),
            ("py", "assert (a, b)", "assert a, b"),
            ("rs", "f::<'a>(\"a b\")", "f::<'a>(\"ab\")"),
            ("rs", "r#\"a\" b\"#", "r#\"a\"  b\"#"),
            ("rs", "g('\"', \"a b\")", "g('\"', \"a  b\")"),
            ("rs", "{ f(); }", "{ f() }"),
            ("rs", "a && b", "a & &b"),
            ("js", "return a", "return\na"),
            ("js", "if (a) b()", "if (a);\nb()"),
            ("js", "a\n(b)", "a;\n(b)"),
            ("js", "x = /a b/", "x = /ab/"),
            ("js", "x = /a  b/", "x = /a b/"),
            ("js", "`${a ? `b c` : d}`", "`${a ? `b  c` : d}`"),
            ("js", "[a,,]", "[a,]"),
            ("c", "#define A (x)\n", "#define A(x)\n"),
            ("c", "#define A 1\nint b;", "#define A 1 int b;"),
            ("c", "a - -b", "a--b"),
            ("kt", "a\n-b", "a - b"),
            ("yaml", "a:\n  b: 1\n", "a:\nb: 1\n"),
            ("sh", "a b\n", "a\nb\n"),
            ("mk", "\ta\n", "  a\n"),
        ] {
            assert!(!is_layout(extension, old, new), "{old}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_text_loses_a_letter(
            code in r#"([a(){}\[\],;:=/#r`'"\\$ \n]|return|import){0,40}"#,
            extension in "py|js|rs|c|go|toml",
        ) {
            let language = Language::by_name(format!("a.{extension}").as_ref());
            let letters = |token| match token {
                Token::Text(text) | Token::Quoted(text) => text.find_iter("a").count(),
                Token::Indent(_) => 0,
            };
            let found: usize = tokens(code.as_bytes(), language).into_iter().map(letters).sum();
            prop_assert_eq!(found, code.matches('a').count());
        }
    }
}
