//! The table of languages. A language is one row here and one file in `grammar/queries/`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::Regex;
use tree_sitter::Query;

use crate::grammar::Guarded;
use lensfs_text::lines::{bom_length, line_end};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Code,
    /// Code whose blocks are set by indentation, which its grammar does not check.
    Indented,
    Data,
    /// Any text is valid, so there is nothing to guard.
    Prose,
}

pub struct Language {
    pub name: &'static str,
    pub family: Family,
    /// The token that ends a body, if one does.
    pub closer: Option<&'static str>,
    /// Extensions and whole file names, then after `!` the interpreters of shebang lines.
    files: &'static str,
    pub(super) grammar: LazyLock<Guarded>,
    query_source: &'static str,
    /// Macros that the grammar cannot know. What the pattern's groups match is parsed as blanks.
    noise_source: Option<&'static str>,
    query: OnceLock<Query>,
    noise: OnceLock<Option<Regex>>,
}

macro_rules! language {
    ($name:literal, $family:ident, $closer:expr, $files:literal, $grammar:expr, [$($query:literal),+], $noise:expr) => {
        Language {
            name: $name,
            family: Family::$family,
            closer: $closer,
            files: $files,
            grammar: LazyLock::new(|| Guarded::new($grammar.into())),
            query_source: concat!($(include_str!(concat!("grammar/queries/", $query, ".scm"))),+),
            noise_source: $noise,
            query: OnceLock::new(),
            noise: OnceLock::new(),
        }
    };
}

const BRACE: Option<&str> = Some("}");
const END: Option<&str> = Some("end");
const C_NOISE: &str = r"(?-u)\b(__(?:init(?:data|const)?|exit|user|iomem|rcu|percpu|force|cold|sched|weak|ref|meminit|net_init|net_exit|must_check|maybe_unused|always_inline|always_unused|read_mostly|ro_after_init|packed)|asmlinkage|noinline|notrace|noinstr)\b|\b(__(?:acquires|releases|must_hold|printf|aligned)\([^()\n]*\))";
const CPP_NOISE: &str = r"(?-u)\b(?:class|struct) +([A-Z][A-Z0-9_]+(?:\([^()\n]*\))?) +(?:[A-Za-eg-z_]\w*)\s*(?:final\s*)?(?::[^:]|\{)|(?m)^[ \t]*(Q_OBJECT|Q_GADGET|[A-Z_]+_(?:BEGIN|END)_NAMESPACE\w*|[A-Z_]+_NAMESPACE_(?:BEGIN|END))[ \t\r]*$";

#[rustfmt::skip]
static LANGUAGES: [Language; 21] = [
    language!("rust", Code, BRACE, "rs ! rust-script", tree_sitter_rust::LANGUAGE, ["rust"], None),
    language!("python", Indented, None, "py pyi pyw ! python pypy uv", tree_sitter_python::LANGUAGE, ["python"], None),
    language!("javascript", Code, BRACE, "js jsx mjs cjs ! node nodejs bun", tree_sitter_javascript::LANGUAGE, ["ecmascript", "javascript"], None),
    language!("typescript", Code, BRACE, "ts mts cts ! deno ts-node tsx", tree_sitter_typescript::LANGUAGE_TYPESCRIPT, ["ecmascript", "typescript"], None),
    language!("tsx", Code, BRACE, "tsx", tree_sitter_typescript::LANGUAGE_TSX, ["ecmascript", "typescript"], None),
    language!("go", Code, BRACE, "go", tree_sitter_go::LANGUAGE, ["go"], None),
    language!("c", Code, BRACE, "c h", tree_sitter_c::LANGUAGE, ["c"], Some(C_NOISE)),
    language!("cpp", Code, BRACE, "cc cpp cxx c++ C hh hpp hxx h++ ipp tcc inl cu cuh", tree_sitter_cpp::LANGUAGE, ["c", "cpp"], Some(CPP_NOISE)),
    language!("java", Code, BRACE, "java", tree_sitter_java::LANGUAGE, ["java"], None),
    language!("csharp", Code, BRACE, "cs csx", tree_sitter_c_sharp::LANGUAGE, ["csharp"], None),
    language!("kotlin", Code, BRACE, "kt kts ! kotlin", tree_sitter_kotlin_ng::LANGUAGE, ["kotlin"], None),
    language!("swift", Code, BRACE, "swift ! swift", tree_sitter_swift::LANGUAGE, ["swift"], None),
    language!("ruby", Code, END, "rb rake gemspec Rakefile Gemfile ! ruby", tree_sitter_ruby::LANGUAGE, ["ruby"], None),
    language!("php", Code, BRACE, "php phtml ! php", tree_sitter_php::LANGUAGE_PHP, ["php"], None),
    language!("zig", Code, BRACE, "zig", tree_sitter_zig::LANGUAGE, ["zig"], None),
    language!("lua", Code, END, "lua ! lua luajit", tree_sitter_lua::LANGUAGE, ["lua"], None),
    language!("shell", Code, BRACE, "sh bash zsh ksh .bashrc .profile .zshrc ! sh bash dash zsh ksh ash", tree_sitter_bash::LANGUAGE, ["shell"], None),
    language!("markdown", Prose, None, "md markdown mdx", tree_sitter_md::LANGUAGE, ["markdown"], None),
    language!("toml", Data, None, "toml Cargo.lock", tree_sitter_toml_ng::LANGUAGE, ["toml"], None),
    language!("yaml", Data, None, "yaml yml", tree_sitter_yaml::LANGUAGE, ["yaml"], None),
    language!("json", Data, BRACE, "json jsonc", tree_sitter_json::LANGUAGE, ["json"], None),
];

static CPP_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m-u)^(?:class \w+[\w ]*(?:[:{;]|\r?$)|namespace [\w:]* ?(?:\{|\r?$)|template ?<|[ \t]*(?:public|private):)";
    Regex::new(pattern).expect("a constant pattern")
});

impl PartialEq for Language {
    fn eq(&self, other: &Language) -> bool {
        self.name == other.name
    }
}

impl Language {
    pub(crate) fn named(name: &str) -> Option<&'static Language> {
        LANGUAGES.iter().find(|language| language.name == name)
    }

    pub fn by_name(path: &Path) -> Option<&'static Language> {
        let (name, extension) =
            (path.file_name()?.as_bytes(), path.extension().map(OsStrExt::as_bytes));
        let is_whole_name =
            |word: &str| word.len() > 1 && !word.starts_with(|c: char| c.is_ascii_lowercase());
        let fits = |word: &str| {
            Some(word.as_bytes()) == if is_whole_name(word) { Some(name) } else { extension }
        };
        LANGUAGES
            .iter()
            .find(|language| language.files.split(' ').take_while(|word| *word != "!").any(fits))
    }

    pub fn detect(path: &Path, text: &[u8]) -> Option<&'static Language> {
        if path.extension().is_some_and(|extension| extension == "h") && CPP_HEADER.is_match(text) {
            return Language::by_name(Path::new("header.hpp"));
        }
        Language::by_name(path)
            .or_else(|| Language::by_shebang(&text[bom_length(text)..text.len().min(256)]))
    }

    fn by_shebang(head: &[u8]) -> Option<&'static Language> {
        let line = String::from_utf8_lossy(head[..line_end(head, 0)].strip_prefix(b"#!")?);
        let mut programs = line.split_whitespace().filter_map(|word| word.rsplit('/').next());
        let program = programs
            .find(|word| *word != "env" && !word.starts_with('-') && !word.contains('='))?;
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        LANGUAGES.iter().find(|language| {
            language.files.split(' ').skip_while(|word| *word != "!").any(|word| word == program)
        })
    }

    pub fn is_code(&self) -> bool {
        matches!(self.family, Family::Code | Family::Indented)
    }

    /// Does now the slow set-up that the first outline would.
    pub(crate) fn prepare(&'static self) {
        self.query();
        self.noise();
    }

    pub(super) fn query(&'static self) -> &'static Query {
        self.query.get_or_init(|| {
            Query::new(&self.grammar.grammar, self.query_source)
                .unwrap_or_else(|error| panic!("the {} query: {error}", self.name))
        })
    }

    pub(super) fn noise(&self) -> Option<&Regex> {
        self.noise
            .get_or_init(|| {
                self.noise_source.map(|source| Regex::new(source).expect("a constant pattern"))
            })
            .as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_compiles() {
        let compile = |language: &Language| {
            Query::new(&language.grammar.grammar, language.query_source)
                .err()
                .map(|error| format!("{}: {error}", language.name))
        };
        assert_eq!(LANGUAGES.iter().filter_map(compile).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn every_kind_in_a_query_is_known() {
        let captures =
            LANGUAGES.iter().flat_map(|language| language.query_source.split("@def.").skip(1));
        for kind in captures.filter_map(|rest| rest.split(|c: char| !c.is_alphabetic()).next()) {
            assert!(crate::SymbolKind::named(kind).is_some(), "{kind}");
        }
    }

    #[test]
    fn names_shebangs_and_headers_tell_the_language() {
        let detect = |path: &str, text: &str| {
            Language::detect(Path::new(path), text.as_bytes()).map(|language| language.name)
        };
        assert_eq!(detect("run", "#!/usr/bin/env -S python3.11 -u\r\n"), Some("python"));
        assert_eq!(detect("Rakefile", ""), Some("ruby"));
        assert_eq!(detect("a.h", "int f(void);\n"), Some("c"));
        assert_eq!(detect("a.h", "namespace x {\n}\n"), Some("cpp"));
        assert_eq!(detect("go", "text"), None);
    }
}
