//! Code without its layout, to tell a formatter's work from a change.
//!
//! Where it is in doubt, it keeps the text as it is, so that a change is never taken for layout.

mod spare;
#[cfg(test)]
mod tests;

use bstr::ByteSlice;
use lensfs_syntax::Language;
use lensfs_text::words::is_name_byte;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayoutToken<'a> {
    Text(&'a [u8]),
    /// What is between quotes, in a language where either kind means the same.
    Quoted(&'a [u8]),
    /// The start of a statement of Python, with how many blocks it is in.
    Indent(usize),
    /// Space between two tokens that would be one without it.
    Gap,
}

const END: LayoutToken<'static> = LayoutToken::Text(b";");
const COMMA: LayoutToken<'static> = LayoutToken::Text(b",");
/// A bracket after one of these starts a value, and not a call.
const KEYWORDS: [&str; 16] = [
    "return", "yield", "in", "if", "elif", "else", "while", "for", "and", "or", "not", "assert",
    "match", "case", "await", "let",
];

/// Two marks in a row that some language reads as one operator, or as the start of one.
const JOINED: [&str; 29] = [
    ".=", "</", "==", "!=", "<=", ">=", "=>", "->", "<-", "::", "..", "<<", ">>", "+=", "-=", "*=",
    "/=", "%=", "&=", "|=", "^=", ":=", "??", "?.", "//", "/*", "&^", "~=", "!!",
];
const GO_KEYWORDS: [&str; 21] = [
    "case",
    "chan",
    "const",
    "default",
    "defer",
    "else",
    "for",
    "func",
    "go",
    "goto",
    "if",
    "import",
    "interface",
    "map",
    "package",
    "range",
    "select",
    "struct",
    "switch",
    "type",
    "var",
];

/// The languages whose strings and line breaks the lexer knows.
const LEXED: [&str; 20] = [
    "rust",
    "python",
    "javascript",
    "typescript",
    "tsx",
    "go",
    "c",
    "cpp",
    "java",
    "csharp",
    "kotlin",
    "swift",
    "ruby",
    "php",
    "zig",
    "lua",
    "toml",
    "json",
    "dart",
    "protobuf",
];

/// `code` has no comments in it.
pub fn tokens<'a>(code: &'a [u8], language: Option<&Language>) -> Vec<LayoutToken<'a>> {
    let has_any = |marks: &[&str]| marks.iter().any(|mark| code.contains_str(mark));
    let has_block_scalar = || {
        code.lines().filter_map(|line| line.fields().last()).any(|last| b"|>".contains(&last[0]))
    };
    // Space at the end of a line may be within a string.
    let may_span_lines = || {
        let is_open =
            |line: &[u8]| ["\"", "'", "`"].iter().any(|it| line.find_iter(it).count() % 2 == 1);
        has_any(&["<<", "[[", "[=", "$$", "\\ ", "<pre"]) || code.lines().any(is_open)
    };
    let exact = || code.lines().map(LayoutToken::Text).collect();
    let lines = |keeps_blank: bool| {
        if keeps_blank && may_span_lines() {
            return exact();
        }
        let lines = code.lines().map(|line| line.trim_ascii_end());
        lines.filter(|line| keeps_blank || !line.is_empty()).map(LayoutToken::Text).collect()
    };
    // These hold strings that only their parser can find the end of.
    match language.map_or("", |language| language.name) {
        "" | "make" => exact(),
        "yaml" if has_block_scalar() => exact(),
        "yaml" => lines(false),
        // Two spaces at the end of a line break it.
        "markdown" if has_any(&["  \n", "  \r\n"]) => exact(),
        "shell" => lines(has_any(&["<<"])),
        "ruby" if has_any(&["<<", "%", "/", "`", "#{"]) => lines(has_any(&["<<"])),
        "php" if has_any(&["<<<", "?>"]) => lines(true),
        "lua" if has_any(&["[[", "[="]) => lines(true),
        "zig" if has_any(&["\\\\"]) => lines(false),
        "cpp" | "csharp" if has_any(&["R\"", "@\"", "@$\""]) => lines(true),
        "markdown" if has_any(&["```", "~~~", "\n  ", "\n\t"]) => lines(false),
        "markdown" => code.fields().map(LayoutToken::Text).collect(),
        "dart" if has_any(&["${", "r'", "r\""]) => lines(true),
        name if LEXED.contains(&name) => LayoutLexer::new(code, name).run(),
        _ => lines(true),
    }
}

struct LayoutLexer<'a> {
    code: &'a [u8],
    at: usize,
    language: &'static str,
    is_script: bool,
    tokens: Vec<LayoutToken<'a>>,
    open: Vec<OpenBracket>,
    /// The last one to be closed, while nothing has followed it.
    closed: Option<OpenBracket>,
    /// The last token is a comma that the code may have next.
    has_added_comma: bool,
    /// The widths of the blocks that Python is in.
    indents: Vec<usize>,
}

#[derive(Clone, Copy)]
struct OpenBracket {
    mark: u8,
    /// Among the tokens.
    place: usize,
    commas: usize,
    statements: usize,
}

impl LayoutToken<'_> {
    fn is_any(self, words: &[&str]) -> bool {
        words.iter().any(|word| self == LayoutToken::Text(word.as_bytes()))
    }

    /// Whether a value can end with it.
    fn ends_value(self) -> bool {
        match self {
            LayoutToken::Text([.., last]) if is_name_byte(last) => !self.is_any(&KEYWORDS),
            LayoutToken::Text([_, _, ..]) => !self.is_any(&["&&", "||", "**"]),
            LayoutToken::Text(text) => matches!(text, b")" | b"]" | b"}"),
            LayoutToken::Quoted(_) => true,
            LayoutToken::Indent(_) | LayoutToken::Gap => false,
        }
    }
}

impl<'a> LayoutLexer<'a> {
    fn new(code: &'a [u8], language: &'static str) -> LayoutLexer<'a> {
        LayoutLexer {
            code,
            at: lensfs_text::lines::bom_length(code),
            language,
            is_script: matches!(language, "javascript" | "typescript" | "tsx"),
            tokens: Vec::new(),
            open: Vec::new(),
            closed: None,
            has_added_comma: false,
            indents: Vec::new(),
        }
    }

    fn run(mut self) -> Vec<LayoutToken<'a>> {
        let mut last: &[u8] = &[];
        let mut end = self.at;
        while let Some(indent) = self.skip_space() {
            let rest = &self.code[self.at..];
            if self.at > end && would_join(last, rest[0], indent.is_some()) {
                self.tokens.push(LayoutToken::Gap);
            }
            // In Swift, space on one side only makes an operator a prefix or a suffix.
            if self.language == "swift" && self.tokens.last().is_some_and(|it| it.ends_value()) {
                let marks = rest.iter().take_while(|it| b"+-*/%&|^~=".contains(it)).count();
                let is_spaced = rest.get(marks).is_none_or(u8::is_ascii_whitespace);
                self.tokens.extend(
                    (marks > 0 && is_spaced != (self.at > end)).then_some(LayoutToken::Gap),
                );
            }
            if let Some(width) = indent {
                self.start_line(width, rest[0]);
            }
            let length = self.length(rest, indent.is_some()).min(rest.len());
            self.at += length;
            (last, end) = (&rest[..length], self.at);
            self.push(last);
        }
        self.end_statement(b";");
        // A member of a list or an object gains a comma when another comes after it.
        let is_spare_comma = |last: LayoutToken<'_>| last == COMMA && self.language != "python";
        self.tokens.pop_if(|last| is_spare_comma(*last) || (self.is_script && *last == END));
        self.tokens
    }

    /// `None` at the end. Gives the indentation, if the next token is the first on its line.
    fn skip_space(&mut self) -> Option<Option<usize>> {
        let mut indent = self.tokens.is_empty().then_some(0);
        loop {
            match &self.code[self.at..] {
                [] => return None,
                [b'\\', b'\n', ..] | [b'\\', b'\r', b'\n', ..]
                    if self.language == "python" || self.language == "ruby" =>
                {
                    self.at = lensfs_text::lines::line_end(self.code, self.at) - 1;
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
            self.end_statement(b";");
            self.indents.retain(|outer| *outer < width);
            self.tokens.push(LayoutToken::Indent(self.indents.len()));
            return self.indents.push(width);
        }
        if self.language == "go" {
            let ends = |last: &LayoutToken<'_>| match last {
                LayoutToken::Text([.., end]) if is_name_byte(end) => !last.is_any(&GO_KEYWORDS),
                _ => last.ends_value(),
            };
            if self.tokens.last().is_some_and(ends) {
                self.push(b";");
            }
            return;
        }
        let may_end = match self.language {
            "kotlin" | "swift" | "ruby" => !b".{})]?:&|".contains(&next),
            _ => self.is_script && is_name_byte(&next),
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
        let word = rest.iter().take_while(|byte| is_name_byte(byte)).count();
        let hashes = rest[word..].iter().take(255).take_while(|byte| **byte == b'#').count();
        let line = || rest.find_byte(b'\n').unwrap_or(rest.len());
        let past = |from: usize, end: &[u8]| {
            rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
        };
        let has_single_quotes = self.is_script
            || matches!(self.language, "python" | "ruby" | "php" | "lua" | "dart" | "protobuf");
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
                    lensfs_text::lines::split(rest).take_while(goes_on).map(<[u8]>::len).sum();
                rest[..lensfs_text::lines::line_end(rest, start)].trim_ascii_end().len()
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
        if self.language == "rust" && self.is_spare_in_rust(text) {
            return;
        }
        match self.language {
            "python" if self.open.is_empty() && matches!(text, b":" | b"=") => {
                self.end_statement(text)
            }
            _ if text == b";" => self.end_statement(text),
            _ => {}
        }
        (self.closed, self.has_added_comma) = (None, false);
        match *text {
            [mark @ (b'(' | b'[' | b'{')] => {
                self.open.push(OpenBracket {
                    mark,
                    place: self.tokens.len(),
                    commas: 0,
                    statements: 0,
                });
            }
            [b')' | b']' | b'}'] => self.close(),
            [b','] => self.open.last_mut().into_iter().for_each(|bracket| bracket.commas += 1),
            [b';'] if self.is_script && self.tokens.last() == Some(&END) && self.is_in_block() => {
                return;
            }
            [b';'] => self.open.last_mut().into_iter().for_each(|bracket| bracket.statements += 1),
            [b'"' | b'\'', ref inside @ .., last]
                if last == text[0] && (self.is_script || self.language == "python") =>
            {
                return self.tokens.push(LayoutToken::Quoted(inside));
            }
            _ => {}
        }
        self.tokens.push(LayoutToken::Text(text));
        if self.language == "rust" && text == b"}" {
            self.end_arm();
        }
    }

    fn is_in_block(&self) -> bool {
        self.open.last().is_none_or(|bracket| bracket.mark == b'{')
    }

    fn before(&self, bracket: OpenBracket) -> Option<LayoutToken<'a>> {
        self.tokens.get(bracket.place.checked_sub(1)?).copied()
    }

    /// Drops a last comma, unless it makes a tuple or leaves a hole.
    fn close(&mut self) {
        let Some(mut bracket) = self.open.pop() else { return };
        let follows_value = self.before(bracket).is_some_and(LayoutToken::ends_value);
        let makes_tuple = bracket.commas == 1
            && match (self.language, bracket.mark) {
                ("python" | "rust", b'(') => !follows_value,
                ("python", b'[') => follows_value,
                _ => false,
            };
        match self.tokens[bracket.place..] {
            [_, .., item, COMMA] if item != COMMA && !makes_tuple => {
                self.tokens.pop();
                bracket.commas = bracket.commas.saturating_sub(1);
            }
            [_, .., END] if self.is_script && bracket.mark == b'{' => drop(self.tokens.pop()),
            _ => {}
        }
        self.closed = Some(bracket);
    }
}

/// Whether a token and the start of the next would read otherwise with no space between them.
fn would_join(last: &[u8], next: u8, is_across_lines: bool) -> bool {
    match (last, next) {
        // Formatters put the `>` that closes a long list on a line of its own.
        (b">", b'>' | b'=') if is_across_lines => false,
        ([b'0'..=b'9', ..], b'.') | (b".", b'0'..=b'9') => true,
        ([b'0'..=b'9', .., b'e' | b'E' | b'p' | b'P'], b'+' | b'-') => true,
        (b"'" | b"\\", _) | (b"r", b'#') => true,
        (_, b'"' | b'\'')
            if last.len() <= 2 && last.iter().all(|it| b"bBrRfFuUtcL8".contains(it)) =>
        {
            true
        }
        ([.., mark], _) => JOINED.iter().any(|pair| pair.as_bytes() == [*mark, next]),
        _ => false,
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
