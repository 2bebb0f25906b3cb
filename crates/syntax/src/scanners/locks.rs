//! The lock files that have formats of their own.

use std::ops::Range;

use crate::facts::{Detail, SymbolKind};
use crate::layout::{Line, code_lines};
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

fn package(line: &Line, name: Range<usize>, version: Option<Range<usize>>) -> ParsedDeclaration {
    ParsedDeclaration {
        scope: version,
        ..ParsedDeclaration::new(SymbolKind::Package, line.code.clone(), name)
    }
}

/// Past any of `skipped`, and then up to any of `ends`.
fn word(text: &[u8], within: Range<usize>, skipped: &[u8], ends: &[u8]) -> Range<usize> {
    let count = |from: usize, is_in: &dyn Fn(&u8) -> bool| {
        from + text[from..within.end].iter().take_while(|byte| is_in(byte)).count()
    };
    let start = count(within.start, &|byte| skipped.contains(byte));
    start..count((start + 1).min(within.end), &|byte| !ends.contains(byte))
}

/// `"name@^1", "name@^1.2":`, and indented lines below it.
pub fn yarn(text: &[u8], _: Detail) -> Parsed {
    let mut parsed = Parsed::default();
    for line in code_lines(text) {
        let code = &text[line.code.clone()];
        if code.starts_with(b"#") {
            parsed.add_comment(line.code, Remark::Comment);
        } else if line.indent == 0 {
            let name = word(text, line.code.clone(), b"\"", b"@:\"");
            parsed.declarations.push(package(&line, name, None));
        } else if let Some(above) = parsed.declarations.last_mut() {
            above.statement.end = line.code.end;
            let key = word(text, line.code.clone(), b"", b": ");
            if above.scope.is_none() && &text[key.clone()] == b"version" {
                above.scope = Some(word(text, key.end..line.code.end, b": \"", b"\""));
            }
        }
    }
    parsed.declarations.retain(|found| &text[found.name.clone()] != b"__metadata");
    parsed
}

/// A module is all its lines. Its version is the last whose code is summed, and not only its `go.mod`.
pub fn go(text: &[u8], _: Detail) -> Parsed {
    let mut parsed = Parsed::default();
    for line in code_lines(text) {
        let name = word(text, line.code.clone(), b"", b" ");
        let version = word(text, name.end..line.code.end, b" ", b" /");
        let is_used = |version: &Range<usize>| text.get(version.end) == Some(&b' ');
        match parsed.declarations.last_mut() {
            Some(above) if text[above.name.clone()] == text[name.clone()] => {
                above.statement.end = line.code.end;
                if is_used(&version) || !above.scope.as_ref().is_some_and(is_used) {
                    above.scope = Some(version);
                }
            }
            _ => parsed.declarations.push(package(&line, name, Some(version))),
        }
    }
    parsed
}

/// Under `specs:`, `name (1.0)` with what it needs below it.
pub fn bundler(text: &[u8], _: Detail) -> Parsed {
    let (mut parsed, mut is_in_specs) = (Parsed::default(), false);
    for line in code_lines(text) {
        match (line.indent, parsed.declarations.last_mut()) {
            (..4, _) => is_in_specs = &text[line.code.clone()] == b"specs:",
            (4, _) if is_in_specs => {
                let name = word(text, line.code.clone(), b"", b" ");
                let version = word(text, name.end..line.code.end, b" (", b")");
                parsed.declarations.push(package(&line, name, Some(version)));
            }
            (_, Some(above)) if is_in_specs => above.statement.end = line.code.end,
            _ => {}
        }
    }
    parsed
}
