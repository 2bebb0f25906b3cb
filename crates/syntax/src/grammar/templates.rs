//! The directives of Go and Jinja templates, as Helm and Ansible put them in YAML.

use std::sync::LazyLock;

use lensfs_text::lines::{line_end, line_start};
use regex::bytes::Regex;

use super::blind_spots::{Rewrite, When};

static DIRECTIVES: LazyLock<Regex> = LazyLock::new(|| {
    let one = r"(?:\{\{-?\s*/\*.*?\*/\s*-?\}\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\})";
    Regex::new(&format!(r"(?s-u){one}(?:[ \t]*{one})*")).expect("a constant pattern")
});

/// Directives that have a line to themselves vanish, and the others become a word.
pub fn find(text: &[u8]) -> Vec<Rewrite> {
    let rewrite = |found: regex::bytes::Match<'_>| {
        let (span, written) = (found.range(), found.as_bytes());
        let before = text[line_start(text, span.start)..span.start].trim_ascii();
        let after = text[span.end..line_end(text, span.end)].trim_ascii();
        // GitHub's `${{ … }}` is a plain string, so an error near it is real.
        if before.ends_with(b"$") {
            return None;
        }
        // It gives the lines of a block, which more lines may follow.
        let is_block = matches!(before, [.., b':' | b'|' | b'-'])
            && (text[..span.start].ends_with(b" ") || written.starts_with(b"{{-"));
        let ends_line = after.is_empty() || after.starts_with(b"#");
        let first_line = line_end(written, 0).saturating_sub(1).min(written.trim_ascii_end().len());
        Some(match ends_line && (before.is_empty() || is_block) {
            true => Rewrite::new(span, ""),
            false => {
                Rewrite::new(span, "x".repeat(first_line + usize::from(!written.contains(&b'\n'))))
            }
        })
    };
    DIRECTIVES
        .find_iter(text)
        .filter_map(rewrite)
        .map(|one| Rewrite { when: When::AnyError, ..one })
        .collect()
}
