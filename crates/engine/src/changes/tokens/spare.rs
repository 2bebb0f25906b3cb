//! The brackets and commas that formatters add and take away.

use super::{COMMA, END, LayoutLexer, LayoutToken, OpenBracket};

/// How far back to look for the start of a closure or of a `where` clause.
const REACH: usize = 200;

impl<'a> LayoutLexer<'a> {
    /// Drops the brackets around a whole value, which `next` follows.
    pub(super) fn end_statement(&mut self, next: &[u8]) {
        let Some(bracket) = self.closed.take().filter(|bracket| bracket.mark == b'(') else {
            return;
        };
        let is_spare = match self.language {
            "python" => self.is_spare_in_python(bracket, next),
            _ => self.is_script && bracket.commas == 0 && self.starts_value(bracket),
        };
        if is_spare && self.tokens.len() > bracket.place + 2 {
            self.drop_brackets(bracket);
        }
    }

    fn drop_brackets(&mut self, bracket: OpenBracket) {
        self.tokens.pop();
        self.tokens.remove(bracket.place);
    }

    fn follows(&self, bracket: OpenBracket, marks: [&str; 2]) -> bool {
        self.tokens[..bracket.place]
            .ends_with(&marks.map(|mark| LayoutToken::Text(mark.as_bytes())))
    }

    /// After `return`, or an `=` that ends no comparison.
    fn starts_value(&self, bracket: OpenBracket) -> bool {
        self.before(bracket).is_some_and(|before| before.is_any(&["=", "return"]))
            && !["=", "!", "<", ">"].iter().any(|mark| self.follows(bracket, [mark, "="]))
    }

    fn is_spare_in_python(&self, bracket: OpenBracket, next: &[u8]) -> bool {
        let statement = self.tokens[..bracket.place]
            .rsplit(|it| matches!(it, LayoutToken::Indent(_)) || *it == END);
        let Some(statement @ [first, ..]) = statement.into_iter().next() else { return false };
        let follows = |words| statement[statement.len() - 1].is_any(words);
        let is_one = bracket.commas == 0;
        // An `=` may be the start of `==`, or follow a lambda's `:`.
        let is_annotation = follows(&[":"]) && statement.len() == 2;
        match next {
            b"=" => {
                is_one
                    && is_annotation
                    && !first.is_any(&["else", "try", "finally", "except", "lambda"])
            }
            b":" if first.is_any(&["for"]) => {
                follows(&["in"]) && statement.iter().filter(|it| it.is_any(&["in"])).count() == 1
            }
            b":" => {
                is_one && (follows(&["if", "elif", "while"]) || self.follows(bracket, ["-", ">"]))
            }
            _ if first.is_any(&["assert"]) => is_one && follows(&["assert", ","]),
            _ => {
                let has_lambda = statement.iter().any(|it| it.is_any(&["lambda"]));
                follows(&["import"])
                    || (is_one && is_annotation)
                    || (self.starts_value(bracket) && (is_one || !has_lambda))
            }
        }
    }

    /// Drops what `next` shows to be spare, and says whether it is so itself.
    pub(super) fn is_spare_in_rust(&mut self, next: &[u8]) -> bool {
        if let Some(block) = self.closed.filter(|_| matches!(next, b"," | b")" | b";" | b"}"))
            && block.mark == b'{'
            && self.follows_parameters(block)
        {
            self.unwrap_block(block);
        }
        if self.tokens.last() != Some(&COMMA) {
            return false;
        }
        let mut clause =
            self.tokens.iter().rev().take(REACH).take_while(|it| !it.is_any(&["{", "}", ";"]));
        if next == b">" || (matches!(next, b"{" | b";") && clause.any(|it| it.is_any(&["where"]))) {
            self.tokens.pop();
        }
        next == b"," && std::mem::take(&mut self.has_added_comma)
    }

    /// Gives an arm of a `match` its comma, and takes the braces from around one expression.
    pub(super) fn end_arm(&mut self) {
        let Some(block) = self.closed.filter(|block| self.follows(*block, ["=", ">"])) else {
            return;
        };
        let rest = self.code[self.at..].trim_ascii_start();
        // The expression goes on, or it is a macro's rule.
        if !rest.first().is_some_and(|next| b".?;".contains(next)) {
            self.unwrap_block(block);
            self.tokens.push(COMMA);
            (self.closed, self.has_added_comma) = (None, true);
        }
    }

    /// Those of a closure, and not an operator's left side.
    fn follows_parameters(&self, block: OpenBracket) -> bool {
        let mut before = self.tokens[..block.place].iter().rev().take(REACH);
        let is_closure = match before.next() {
            Some(LayoutToken::Text(b"|")) => before.any(|it| it.is_any(&["|"])),
            last => last == Some(&LayoutToken::Text(b"||")),
        };
        is_closure && before.next().is_some_and(|it| it.is_any(&["(", ",", "=", "move", ":"]))
    }

    fn unwrap_block(&mut self, block: OpenBracket) {
        let inside = &self.tokens[block.place + 1..self.tokens.len() - 1];
        let leaves = inside.first().is_some_and(|it| it.is_any(&["return", "break", "continue"]));
        let has_spare_end = leaves && block.statements == 1 && inside.last() == Some(&END);
        if inside.first().is_some_and(|it| !it.is_any(&["{"]))
            && (block.statements == 0 || has_spare_end)
        {
            self.drop_brackets(block);
            self.tokens.pop_if(|_| has_spare_end);
        }
        self.closed = None;
    }
}
