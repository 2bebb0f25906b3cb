//! A file's import statements, known by their form, in any language and with no parse.
//!
//! That is enough to rank files, and to widen a check. `lensfs-references` must be exact, and so
//! follows the bindings that a parser has found.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

/// A pattern to search for an import of a directory's own module, which need not spell its name.
pub const OWN_PACKAGE_IMPORT: &str = r#"from \.+ import|["'][./]*\.(/|/index[.\w]*)?["']"#;

static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"(?:import|export)\b[\w\s,{}*$]*?\bfrom\s*['"]([^'"\n]+)['"]"#,
        r#"(?:const|let|var)\b[\w\s,{}:$]*=\s*require\(['"]([^'"\n]+)['"]"#,
        r"from[ ]+([\w.]+)[ ]+import[ ]*(?:\([^)]*\)|.*)",
        r"(?:pub(?:\([\w :]+\))?[ ]+)?use[ ]+[\w\s:,{}*\\#]+;",
        r"(?:import|using)[ ]+[\w .,{}*]+",
    ];
    let forms = forms.join("|").replace(r"[\w", r"[\x80-\xff\w");
    Regex::new(&format!(r"(?m-u)^(?:\xef\xbb\xbf)?[ \t]*(?:{forms})")).expect("a fixed pattern")
});

pub struct ImportStatement<'a> {
    pub text: &'a [u8],
    /// `None` where the module is not written apart from the names, as in Rust and Java.
    pub module: Option<&'a [u8]>,
    pub is_quoted: bool,
}

pub fn import_statements(code: &[u8]) -> impl Iterator<Item = ImportStatement<'_>> {
    STATEMENT.captures_iter(code).map(|found| {
        let (text, quoted) = (found.get_match().as_bytes(), found.get(1).or(found.get(2)));
        ImportStatement {
            text: text[lensfs_text::lines::bom_length(text)..].trim_ascii_start(),
            module: quoted.or(found.get(3)).map(|module| module.as_bytes()),
            is_quoted: quoted.is_some(),
        }
    })
}

impl ImportStatement<'_> {
    /// Whether this file's own importers get all of that module's names.
    pub fn passes_on_all(&self) -> bool {
        let is_public = ["export", "from", "pub"].iter().any(|it| self.text.starts_with_str(it));
        is_public && self.text.contains(&b'*')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn star_imports_that_pass_names_on_are_told_from_others() {
        for (code, passes_on) in [
            ("\u{feff}export * from './a'", true),
            ("export * as a from \"./a\"", true),
            ("  from .größe import *\r\n", true),
            ("pub(in crate::a) use r#b::{\n    c::*,\n};", true),
            ("import * as a from './a'", false),
            ("export { a } from './a'", false),
            ("from a import b", false),
            ("use a::*;", false),
        ] {
            let found = import_statements(code.as_bytes()).map(|it| it.passes_on_all());
            assert_eq!(found.collect::<Vec<_>>(), [passes_on], "{code}");
        }
    }
}
