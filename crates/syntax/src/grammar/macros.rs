//! Macros in C and C++, known by their spelling and by where they stand.

use std::sync::LazyLock;

use lensfs_text::lines::line_start;
use rustc_hash::FxHashSet;

use super::blind_spots::{Rewrite, When};
use super::c_tokens::{CToken, CTokenKind, tokens, word_length};
use crate::facts::SymbolKind;

const QUALIFIERS: &str = "const volatile static extern inline virtual explicit constexpr friend \
    typedef register mutable thread_local restrict struct class union enum typename";
const BUILT_IN_TYPES: &str = "void char short int long float double signed unsigned bool auto";
const STATEMENT_WORDS: &str = "if else for while do switch case default return goto sizeof new delete \
    throw catch using namespace template operator decltype noexcept co_await co_return co_yield";
const AFTER_PARAMETERS: &str = "const noexcept override final";
const TYPE_OPERATORS: &str = "typeof __typeof __typeof__ typeof_unqual _Atomic _BitInt";
const ANNOTATIONS: &str = "alignas _Alignas asm";

pub fn find(text: &[u8]) -> Vec<Rewrite> {
    let (directives, code): (Vec<_>, Vec<_>) =
        tokens(text).into_iter().partition(|token| token.kind == CTokenKind::Directive);
    let mut finder = MacroFinder {
        text,
        partners: partners(&code),
        code: &code,
        kept: Vec::new(),
        blocks: Vec::new(),
        found: directives.iter().filter_map(directive).collect(),
    };
    let mut at = 0;
    while at < code.len() {
        at = finder.step(at);
    }
    finder.found
}

/// Grammars take these only between declarations, and stumble on a comment within one.
fn directive(token: &CToken<'_>) -> Option<Rewrite> {
    let (name, rest) = token.directive();
    let is_conditional = name.starts_with(b"if") || name.starts_with(b"el") || name == b"endif";
    let (start, length) = (token.span.end - rest.len(), word_length(rest));
    let declares = (name == b"define" && 0 < length && length < rest.len()).then_some((
        SymbolKind::Macro,
        start..start + length,
        token.span.end,
    ));
    (!is_conditional).then(|| Rewrite { declares, ..Rewrite::new(token.span.clone(), "") })
}

/// For each bracket, the index of the one that pairs with it.
fn partners(code: &[CToken<'_>]) -> Vec<Option<usize>> {
    let (mut partners, mut open) = (vec![None; code.len()], Vec::<usize>::new());
    for (index, token) in code.iter().enumerate() {
        let opener: &[u8] = match token.text {
            b"(" | b"{" => {
                open.push(index);
                continue;
            }
            b")" => b"(",
            b"}" => b"{",
            _ => continue,
        };
        if let Some(start) = open.pop().filter(|start| code[*start].text == opener) {
            (partners[start], partners[index]) = (Some(index), Some(start));
        }
    }
    partners
}

fn is_among(word: &[u8], words: &str) -> bool {
    !word.is_empty() && words.as_bytes().split(|byte| *byte == b' ').any(|known| known == word)
}

/// In capitals, or reserved: `API`, `__init`, `_In_`, `PRIu64`.
fn looks_like_macro(word: &[u8]) -> bool {
    let is_capital = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    matches!(word, [b'_', b'_' | b'A'..=b'Z', ..])
        || (matches!(word, [b'A'..=b'Z' | b'_', _, ..]) && word.iter().all(is_capital))
        || matches!(word, [b'P', b'R', b'I', ..] | [b'S', b'C', b'N', ..])
        || is_among(word, ANNOTATIONS)
}

fn is_word(text: &[u8]) -> bool {
    text.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_')
}

fn is_name(text: &[u8]) -> bool {
    static KEYWORDS: LazyLock<FxHashSet<&[u8]>> = LazyLock::new(|| {
        let lists = [QUALIFIERS, BUILT_IN_TYPES, STATEMENT_WORDS];
        lists.iter().flat_map(|list| list.split(' ')).map(str::as_bytes).collect()
    });
    is_word(text) && !KEYWORDS.contains(text)
}

struct MacroFinder<'a> {
    text: &'a [u8],
    code: &'a [CToken<'a>],
    partners: Vec<Option<usize>>,
    /// The tokens so far that are not written over.
    kept: Vec<usize>,
    /// For each open brace, whether it is in a function.
    blocks: Vec<bool>,
    found: Vec<Rewrite>,
}

impl<'a> MacroFinder<'a> {
    fn at(&self, index: usize) -> &'a [u8] {
        self.code.get(index).map_or(b"", |token| token.text)
    }

    /// The `back`th kept token before this one, counted from 1.
    fn before(&self, back: usize) -> &'a [u8] {
        self.kept.len().checked_sub(back).map_or(b"", |index| self.at(self.kept[index]))
    }

    /// The index after a word and its arguments, if it has any.
    fn after_use(&self, word: usize) -> usize {
        let close =
            self.partners.get(word + 1).copied().flatten().filter(|_| self.at(word + 1) == b"(");
        close.unwrap_or(word) + 1
    }

    /// Looks at one token, and gives the next to look at.
    fn step(&mut self, at: usize) -> usize {
        let (word, next) = (self.at(at), self.after_use(at));
        match word {
            b"{" => {
                let mut head = (1..5).map(|back| self.before(back));
                let is_body = head.find(|word| !is_among(word, AFTER_PARAMETERS)) == Some(b")");
                self.blocks.push(is_body || self.is_in_function());
            }
            b"}" => drop(self.blocks.pop()),
            _ if !is_name(word) => {}
            _ => {
                if let Some(rewrite) = self.whole_use(at, next) {
                    self.kept.extend((!rewrite.replacement.is_empty()).then_some(next - 1));
                    self.found.push(rewrite);
                    return next;
                }
                self.arguments(at, next);
            }
        }
        self.kept.push(at);
        at + 1
    }

    fn is_in_function(&self) -> bool {
        self.blocks.last() == Some(&true)
    }

    fn follows_condition(&self) -> bool {
        let open = self
            .kept
            .last()
            .and_then(|close| self.partners[*close])
            .filter(|_| self.before(1) == b")");
        open.is_some_and(|open| is_among(self.at(open.wrapping_sub(1)), "if for while"))
            || is_among(self.before(1), "else do")
    }

    fn indent(&self, index: usize) -> usize {
        let start = self.code[index].span.start;
        let line = &self.text[line_start(self.text, start)..start];
        line.len() - line.trim_ascii_start().len()
    }

    /// What is to stand for the word at `at` and its arguments, which end before `next`.
    fn whole_use(&self, at: usize, next: usize) -> Option<Rewrite> {
        let (word, after, has_arguments) = (self.at(at), self.at(next), next > at + 1);
        let span = self.code[at].span.start..self.code[next - 1].span.end;
        let with = |replacement| Some(Rewrite::new(span.clone(), replacement));
        let starts_statement = matches!(self.before(1), b"" | b";" | b"{" | b"}")
            || (self.before(1) == b":" && self.before(2) != b":" && self.code[at].starts_line)
            || self.follows_condition()
            || (self.before(1) == b")" && self.code[at].starts_line && self.is_in_function());
        let ends_line = self.code.get(next).is_none_or(|token| token.starts_line);
        let starts_more = is_word(after) || matches!(after, b"" | b"}" | b"~" | b"[");
        if has_arguments && is_among(word, TYPE_OPERATORS) {
            return with("int");
        }
        if has_arguments && starts_statement && self.is_in_function() && span.len() >= "if(1)".len()
        {
            let spelling = String::from_utf8_lossy(word).to_ascii_lowercase().replace('_', "");
            let has_body = after == b"{"
                || (spelling.contains("foreach") && after != b";")
                || (ends_line && is_word(after) && self.indent(next) > self.indent(at));
            if has_body {
                return with("if(1)");
            }
        }
        // `module_init(start)`, last in its file or before another of its kind.
        let is_lone_call = has_arguments && starts_statement && ends_line && self.blocks.is_empty();
        if is_lone_call
            && next == at + 4
            && is_name(self.at(at + 2))
            && starts_more
            && word.contains(&b'_')
        {
            return with("");
        }
        if !looks_like_macro(word) {
            return None;
        }
        let is_string = |index: Option<&usize>| {
            index
                .and_then(|index| self.code.get(*index))
                .is_some_and(|token| token.kind == CTokenKind::String)
        };
        if is_string(self.kept.last()) || is_string(Some(&next)) {
            return with("");
        }
        if starts_statement && has_arguments && after == b"{" {
            // The body of a function that the macro declares.
            let end = self.code[self.partners[next]?].span.end;
            let declares = Some((SymbolKind::Fn, self.code[at].span.clone(), end));
            return Some(Rewrite { declares, ..with("int f()")? });
        }
        if is_among(word, "__attribute__ __declspec") {
            return with("");
        }
        if starts_statement
            && ends_line
            && starts_more
            && (has_arguments || !self.is_last_name(next))
        {
            return with(if self.follows_condition() { ";" } else { "" });
        }
        let is_annotation = self.precedes_type(next)
            || (starts_statement && matches!(after, b"__attribute__" | b"~"))
            || (starts_statement && after == b"{" && self.is_in_function())
            || (is_word(after) && self.follows_type() && !self.is_trailing(next))
            || (self.follows_declarator() && self.is_trailing(at))
            || (after == b"*" && self.follows_type());
        is_annotation.then(|| with(""))?
    }

    /// Whether the token is the name that a declaration declares, so that a type must precede it.
    fn is_last_name(&self, index: usize) -> bool {
        let is_constructor = || self.at(index + 1) == b":" && self.at(index + 2) == b":";
        is_name(self.at(index))
            && !is_constructor()
            && (matches!(self.at(index + 1), b"(" | b";" | b"," | b"=" | b"[" | b")" | b"{" | b":")
                || self.is_trailing(index + 1))
            && !(looks_like_macro(self.at(index))
                && self.code[index].starts_line
                && self.at(self.after_use(index)) != b"{")
    }

    fn precedes_type(&self, next: usize) -> bool {
        let first =
            (next..).take(6).find(|index| !is_among(self.at(*index), QUALIFIERS)).unwrap_or(next);
        let word = self.at(first);
        is_among(word, BUILT_IN_TYPES)
            || is_among(
                self.at(next),
                "struct class union enum static extern inline virtual explicit template typedef using namespace",
            )
            || (is_name(word) && !self.is_last_name(first) && self.at(first + 1) != b":")
            || (is_name(word) && self.at(first + 1) == b":" && self.starts_qualified_type(first))
    }

    /// Whether a name such as `std::vector<int>` is followed by a declarator.
    fn starts_qualified_type(&self, first: usize) -> bool {
        let mut head =
            (first..).take(24).take_while(|index| !matches!(self.at(*index), b"(" | b";"));
        head.any(|index| {
            is_word(self.at(index + 1))
                && (is_word(self.at(index)) || matches!(self.at(index), b">" | b"*" | b"&"))
        })
    }

    fn follows_type(&self) -> bool {
        let word = self.before(1);
        is_name(word) || is_among(word, BUILT_IN_TYPES) || matches!(word, b"*" | b"&")
    }

    fn follows_declarator(&self) -> bool {
        let (word, earlier) = (self.before(1), self.before(2));
        let open = self.kept.last().and_then(|close| self.partners[*close]);
        match word {
            b"]" => true,
            b"}" => !self.is_in_function(),
            b")" => open.is_some_and(|open| {
                let callee = self.at(open.wrapping_sub(1));
                is_name(callee) || callee == b")" || !self.is_in_function()
            }),
            _ if is_among(word, AFTER_PARAMETERS) => {
                earlier == b")" || is_among(earlier, AFTER_PARAMETERS)
            }
            _ => {
                let is_type = is_name(earlier)
                    || is_among(earlier, BUILT_IN_TYPES)
                    || (earlier == b"const" && (self.before(3) == b"*" || is_name(self.before(3))));
                is_name(word)
                    && (is_type || matches!(earlier, b"*" | b"&" | b">" | b"}" | b"," | b"{"))
            }
        }
    }

    /// Whether only macros lie between here and the end of a declarator.
    fn is_trailing(&self, mut at: usize) -> bool {
        for _ in 0..4 {
            if !looks_like_macro(self.at(at)) || self.has_parameters(at) {
                break;
            }
            at = self.after_use(at);
            if matches!(self.at(at), b";" | b"," | b"=" | b"{" | b"}" | b")" | b":" | b"-")
                || is_among(self.at(at), AFTER_PARAMETERS)
            {
                return true;
            }
        }
        false
    }

    /// Whether a parameter list follows the word, which is then a function's name, however it looks.
    fn has_parameters(&self, word: usize) -> bool {
        let [open, first, second, third] = [1, 2, 3, 4].map(|ahead| self.at(word + ahead));
        let is_pointer = second == b"*" && third.first().is_some_and(u8::is_ascii_lowercase);
        open == b"("
            && is_word(first)
            && (is_word(second) || is_pointer || (first, second) == (b"void", b")"))
    }

    /// A macro's argument may be a type or an operator, or indeed anything.
    fn arguments(&mut self, at: usize, next: usize) {
        if next <= at + 3 {
            return;
        }
        let mut start = at + 2;
        let mut index = start;
        while index < next {
            if self.at(index) == b"," || index == next - 1 {
                let span = self.code[start - 1].span.end..self.code[index].span.start;
                if !span.is_empty()
                    && is_no_expression(&self.code[start..index], looks_like_macro(self.at(at)))
                {
                    let first = self.code[start].span.start.min(span.end - 1).max(span.start);
                    self.found.push(Rewrite::new(first..span.end, "_"));
                }
                start = index + 1;
            }
            index = self.partners[index].filter(|close| *close > index).unwrap_or(index) + 1;
        }
        if looks_like_macro(self.at(at)) {
            let inside = self.code[at + 2].span.start..self.code[next - 2].span.end;
            self.found.push(Rewrite { when: When::LastResort, ..Rewrite::new(inside, "_") });
        }
    }
}

/// A type such as `struct node *`, or for a sure macro also a bare operator or nothing.
fn is_no_expression(argument: &[CToken<'_>], is_macro: bool) -> bool {
    let words = argument.iter().take_while(|token| token.kind == CTokenKind::Word).count();
    let (words, marks) = argument.split_at(words);
    let names = words.iter().filter(|word| is_name(word.text)).count();
    let is_type = marks.iter().all(|mark| matches!(mark.text, b"*" | b"const"))
        && names <= 1
        && (words.len() > names || !marks.is_empty())
        && !(names == 1 && words.iter().any(|word| is_among(word.text, BUILT_IN_TYPES)));
    let is_operator = marks
        .iter()
        .all(|mark| mark.text[0].is_ascii_punctuation() && mark.kind == CTokenKind::Other);
    if words.is_empty() {
        is_operator && marks.len() <= 2 && (is_macro || !marks.is_empty())
    } else {
        is_type
    }
}
