//! The syntax guard: an edit may not break what was sound.

use std::ops::Range;

use lensfs_syntax::{Language, LanguageFamily, SymbolKind, SyntaxError, Verdict};

use super::splice::Splice;
use lensfs_search::Hit;
use lensfs_text::lines::{self, count_newlines, line_end, line_start};
use lensfs_text::scan::show_line;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::outline::Symbol;

pub struct Edited<'a> {
    pub old: &'a Document,
    pub new: &'a Document,
    /// Sorted, and applied.
    pub splices: &'a [Splice],
}

pub struct Fault {
    /// In the new text.
    at: usize,
    cause: String,
    /// Only a grammar objects, and it may be wrong.
    is_unsure: bool,
}

impl Fault {
    pub fn new(at: usize, cause: String) -> Fault {
        Fault { at, cause, is_unsure: false }
    }
}

impl Edited<'_> {
    /// A `pattern` stands for a whole declaration, which a fragment must not replace by mistake.
    pub fn check_declarations(&self) -> Result<()> {
        for splice in self.splices.iter().filter(|splice| splice.must_declare) {
            if first_symbol(self.new, &splice.landed)?.is_none() {
                let (first, last) = self.old.lines().lines_of(&splice.span);
                fail!(
                    INVAL,
                    "`pattern` replaces the whole declaration around it (lines {first}-{last}), but the content declares nothing; use `old` to change just that text"
                );
            }
        }
        Ok(())
    }

    /// Gives a warning if the file could not be checked.
    pub fn check_syntax(&self, mask_secrets: bool) -> Result<Option<String>> {
        // A header is C or C++ by what it holds.
        let is_c = |language: &Language| matches!(language.id, "c" | "cpp");
        let language = self.new.language.filter(|new| {
            self.old.language.is_some_and(|old| old == *new || (is_c(old) && is_c(new)))
        });
        let Some(language) = language else { return Ok(None) };
        if self.old.hash == self.new.hash || self.old.bytes.is_empty() {
            return Ok(None);
        }
        let failure = match self.fault(language, mask_secrets) {
            Ok(None) => return Ok(self.unpaired(language)),
            Ok(Some(fault)) => return Err(self.refusal(fault, language, mask_secrets)),
            Err(failure) if failure.is_parser_busy() => return Err(failure),
            Err(failure) => failure,
        };
        match self.old.validity() {
            Err(failure) if failure.is_parser_busy() => Err(failure),
            Err(_) => Ok(Some(
                "unguarded: it is past the limits of parsing, so its syntax was not checked".into(),
            )),
            Ok(_) => {
                let cause = failure.message();
                fail!(
                    INVAL,
                    "it parses now, and would not after the edit: {cause}\nMend the content, or give force to skip this check."
                )
            }
        }
    }

    /// A scanner cannot call a text broken, but it can tell that it has lost its way.
    fn unpaired(&self, language: &Language) -> Option<String> {
        let is_lost = language.is_scanned() && self.new.outline().ok()?.partial;
        (is_lost && !self.old.outline().ok()?.partial).then(|| {
            "unguarded: it now parses only in part; check its brackets, quotes and tags".into()
        })
    }

    /// Most edits need one parse: the old text matters only if the new one has an error.
    fn fault(&self, language: &Language, mask_secrets: bool) -> Result<Option<Fault>> {
        if !language.is_judged() {
            return self.lost_declaration();
        }
        let is_indented = language.family == LanguageFamily::Indented;
        // Finding a file's symbols costs more than all the rest of an edit.
        let may_renest = self.splices.iter().any(|splice| {
            let (old, new) = (self.old.text(), self.new.text());
            match is_indented {
                true => {
                    may_hold_next_line(old, &splice.span) || may_hold_next_line(new, &splice.landed)
                }
                false => brace_depths(&old[splice.span.clone()]) != brace_depths(&splice.text),
            }
        });
        if may_renest || self.is_by_name() {
            self.new.outline()?;
        }
        let new = self.new.validity()?;
        if !new.errors.is_empty() {
            return self.judge_errors(language, mask_secrets);
        }
        if is_indented && let Some(fault) = self.reindented_symbol()? {
            return Ok(Some(fault));
        }
        if may_renest
            && !self.old.outline()?.partial
            && let Some(fault) = self.displaced_symbol(is_indented)?
        {
            return Ok(Some(fault));
        }
        match &new.broken_rule {
            Some(rule) if self.old.validity()?.is_clean() => {
                Ok(Some(Fault::new(rule.span.start, cause_of(rule, mask_secrets))))
            }
            _ => self.lost_declaration(),
        }
    }

    /// Where the grammar objects and the language's own checker is installed, that decides.
    fn judge_errors(&self, language: &Language, mask_secrets: bool) -> Result<Option<Fault>> {
        match self.new.verdict() {
            Some(Verdict::Valid) => return Ok(None),
            Some(Verdict::Invalid { program, line, message })
                if self.old.verdict() == Some(Verdict::Valid) =>
            {
                let lines = self.new.lines();
                let at = lines.after(line.saturating_sub(1).min(lines.count()));
                let words = if mask_secrets {
                    "syntax error".into()
                } else {
                    show_line(message.as_bytes())
                };
                return Ok(Some(Fault::new(at, format!("{program} says: {words}"))));
            }
            _ => {}
        }
        let (old, new) = (&self.old.validity()?.errors, &self.new.validity()?.errors);
        let Some((at, error)) = self.new_error(old, new, language.is_exact()) else {
            return self.lost_declaration();
        };
        Ok(Some(Fault {
            at,
            cause: cause_of(error, mask_secrets),
            is_unsure: !language.is_exact(),
        }))
    }

    fn new_error<'e>(
        &self,
        old: &[SyntaxError],
        new: &'e [SyntaxError],
        is_exact: bool,
    ) -> Option<(usize, &'e SyntaxError)> {
        let was_here = old
            .iter()
            .filter(|error| self.touches(self.old, &error.span, |splice| &splice.span))
            .count();
        let here: Vec<&SyntaxError> = new
            .iter()
            .filter(|error| self.touches(self.new, &error.span, |splice| &splice.landed))
            .collect();
        if is_exact {
            // It may come upon the fault only lines later, and its first error is the true one.
            let is_worse = here.len() > was_here || (was_here == 0 && new.len() > old.len());
            let known: Vec<usize> =
                old.iter().filter_map(|error| self.moved(&error.span)).collect();
            let first = new
                .iter()
                .filter(|error| !known.contains(&error.span.start))
                .min_by_key(|error| error.span.start);
            return first.filter(|_| is_worse).map(|error| (error.span.start, error));
        }
        if !old.is_empty() && here.len() <= was_here {
            return None;
        }
        let error = here.into_iter().min_by_key(|error| error.span.len()).or(new.first())?;
        // An error that starts far above says less than the edit's own place.
        let edit = self
            .splices
            .iter()
            .map(|splice| splice.landed.start)
            .find(|start| error.span.contains(start));
        let at = edit
            .filter(|&start| count_newlines(&self.new.text()[error.span.start..start]) > 0)
            .unwrap_or(error.span.start);
        Some((at, error))
    }

    /// Whether `span` reaches a line that is edited.
    fn touches(
        &self,
        document: &Document,
        span: &Range<usize>,
        side: impl Fn(&Splice) -> &Range<usize>,
    ) -> bool {
        let lines = document.lines();
        let (first, last) = lines.lines_of(span);
        let next = self.splices.partition_point(|splice| lines.lines_of(side(splice)).1 < first);
        self.splices.get(next).is_some_and(|splice| lines.lines_of(side(splice)).0 <= last)
    }

    /// Where an old span starts now, if no splice has touched it.
    pub fn moved(&self, span: &Range<usize>) -> Option<usize> {
        let next = self.splices.partition_point(|splice| splice.span.end <= span.start);
        if self.splices.get(next).is_some_and(|splice| splice.span.start < span.end) {
            return None;
        }
        let above = next.checked_sub(1).map(|index| &self.splices[index]);
        Some(above.map_or(span.start, |splice| splice.landed.end + span.start - splice.span.end))
    }

    fn displaced_symbol(&self, is_indented: bool) -> Result<Option<Fault>> {
        let (old, new) = (self.old.outline()?, self.new.outline()?);
        let named_at =
            |at: usize| new.enclosing(&(at..at + 1)).filter(|symbol| symbol.name_span.start == at);
        let is_displaced = |symbol: &Symbol| {
            let owner = &old.symbols[symbol.parent?];
            let at = self.moved(&symbol.declaration)? + symbol.name_span.start
                - symbol.declaration.start;
            let around = new.enclosing(&(at..at + 1));
            let holder = if named_at(at).is_some() {
                around?.parent.map(|parent| &new.symbols[parent])
            } else {
                around
            };
            let stays = match (holder, self.moved(&owner.name_span).and_then(named_at)) {
                (None, _) => false,
                // A slip of the indentation can move a symbol to another holder. It may also go
                // into a new class that lies within its old holder, which nobody does by a slip.
                (Some(holder), Some(same)) if is_indented => {
                    holder.name == same.name
                        || (holder.kind != SymbolKind::Fn && same.declaration.contains(&at))
                }
                // Braces are deliberate: only a member that has become a function's local is a slip.
                (Some(holder), _) => {
                    (holder.kind == SymbolKind::Fn) == (owner.kind == SymbolKind::Fn)
                }
            };
            (!stays
                && !matches!(
                    owner.kind,
                    SymbolKind::Fn
                        | SymbolKind::Key
                        | SymbolKind::Table
                        | SymbolKind::Test
                        | SymbolKind::Element
                        | SymbolKind::Rule
                ))
            .then(|| {
                Fault::new(
                    at,
                    format!(
                        "`{}` would no longer be directly in `{}`; check the indentation",
                        symbol.name, owner.name
                    ),
                )
            })
        };
        Ok(old.symbols.iter().find_map(is_displaced))
    }

    /// A symbol that is written back at another indentation can parse well, in another holder.
    fn reindented_symbol(&self) -> Result<Option<Fault>> {
        let first_indent = |text: &[u8]| lines::split(text).find_map(code_indent);
        for splice in self.splices.iter().filter(|splice| splice.replaces_symbol) {
            let was = first_indent(&self.old.text()[splice.span.clone()]);
            if first_indent(&splice.text) == was {
                continue;
            }
            let (Some((_, old_holder)), Some((symbol, holder))) =
                (first_symbol(self.old, &splice.span)?, first_symbol(self.new, &splice.landed)?)
            else {
                continue;
            };
            if holder != old_holder {
                let place = old_holder
                    .map_or("at the top level".into(), |name| format!("directly in `{name}`"));
                let cause =
                    format!("`{}` would not be {place}; check the indentation", symbol.name);
                return Ok(Some(Fault::new(symbol.name_span.start, cause)));
            }
        }
        Ok(None)
    }

    fn refusal(
        &self,
        Fault { at, cause, is_unsure }: Fault,
        language: &Language,
        mask_secrets: bool,
    ) -> Failure {
        let text = self.new.shown(mask_secrets);
        let at = at.min(text.len().saturating_sub(1));
        let (start, line) = (line_start(text, at), self.new.lines().line_at(at));
        let column = bstr::ByteSlice::chars(&text[start..at]).count() + 1;
        let quoted = show_line(
            &Hit::at(line, &text[start..line_end(text, at)], at - start..at - start).text,
        );
        let advice = match is_unsure {
            true => format!(
                "This rests on a grammar alone, which does not know all of {}. Mend the content, or if it is right give force.",
                language.name
            ),
            false => "Mend the content, or give force to skip this check.".into(),
        };
        Failure::invalid(format!(
            "the edit would break it at line {line}, column {column}: {cause}\n{line}\t{quoted}\n{advice}"
        ))
    }
}

/// A parser's words may quote the text.
fn cause_of(error: &SyntaxError, mask_secrets: bool) -> String {
    let general = error.message.split(':').next().filter(|_| mask_secrets);
    show_line(general.unwrap_or(&error.message).as_bytes())
}

/// The first symbol that is named in a span, and the name of what holds it.
fn first_symbol<'a>(
    document: &'a Document,
    span: &Range<usize>,
) -> Result<Option<(&'a Symbol, Option<&'a str>)>> {
    let symbols = &document.outline()?.symbols;
    let first = symbols.iter().find(|symbol| span.contains(&symbol.name_span.start));
    Ok(first.map(|symbol| (symbol, symbol.parent.map(|parent| symbols[parent].name.as_str()))))
}

/// The lowest and the last depth of braces. While both stay the same, so does the nesting around.
fn brace_depths(text: &[u8]) -> (isize, isize) {
    let step = |(lowest, depth): (isize, isize), at: usize| {
        let depth = if text[at] == b'{' { depth + 1 } else { depth - 1 };
        (lowest.min(depth), depth)
    };
    memchr::memchr2_iter(b'{', b'}', text).fold((0, 0), step)
}

/// Whether one of the span's lines is indented less than the next line of code.
fn may_hold_next_line(text: &[u8], span: &Range<usize>) -> bool {
    let (start, end) =
        (line_start(text, span.start), line_end(text, span.end.saturating_sub(1).max(span.start)));
    let next = lines::split(&text[end..]).find_map(code_indent).unwrap_or(0);
    lines::split(&text[start..end]).filter_map(code_indent).any(|own| own < next)
}

fn code_indent(line: &[u8]) -> Option<usize> {
    let code = line.trim_ascii_start();
    code.first().filter(|first| **first != b'#').map(|_| line.len() - code.len())
}
