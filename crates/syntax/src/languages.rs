//! The table of languages. One that a grammar reads also has a file in `grammar/queries/`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use lensfs_text::lines::{bom_length, line_end, line_start};
use regex::bytes::Regex;
use rustc_hash::FxHashMap;

use crate::bindings::Ecosystem;
use crate::exact::{Dialect, Exact};
use crate::facts::Detail;
use crate::grammar::{Grammar, blind_spots};
use crate::parsed::Parsed;
use crate::scanners::{self, markup::Markup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LanguageFamily {
    Code,
    /// Code whose blocks are set by indentation.
    Indented,
    /// Pages, styles and build files. They declare names, but are no part of a program's map.
    Support,
    Data,
    /// Any text is valid, so there is nothing to guard.
    Prose,
}

pub struct Language {
    /// Its name, and after a slash its dialect if it is one.
    pub id: &'static str,
    pub name: &'static str,
    pub family: LanguageFamily,
    /// The token that ends a body, if one does.
    pub closer: Option<&'static str>,
    /// Extensions and whole file names, then after `!` the interpreters of shebang lines.
    files: &'static str,
    pub(crate) reader: LanguageReader,
}

pub(crate) enum LanguageReader {
    Exact(Exact),
    Grammar(&'static Grammar),
    /// Finds declarations, and judges nothing.
    Scanner(fn(&[u8], Detail) -> Parsed),
    /// The same, but a component's script has an exact parser.
    Markup(Markup),
    Notebook,
}

macro_rules! language {
    ($name:literal $(/ $dialect:literal)?, $family:ident, $closer:expr, $files:literal, $reader:expr) => {
        Language {
            id: concat!($name $(, "/", $dialect)?),
            name: $name,
            family: LanguageFamily::$family,
            closer: $closer,
            files: $files,
            reader: $reader,
        }
    };
}

macro_rules! grammar {
    ($tables:expr, [$($query:literal),+], $blind_spots:ident) => {{
        static GRAMMAR: Grammar = Grammar::new(
            || $tables.into(),
            concat!($(include_str!(concat!("grammar/queries/", $query, ".scm"))),+),
            &blind_spots::$blind_spots,
        );
        LanguageReader::Grammar(&GRAMMAR)
    }};
}

const BRACE: Option<&str> = Some("}");
const END: Option<&str> = Some("end");

const fn ecmascript(dialect: Dialect) -> LanguageReader {
    LanguageReader::Exact(Exact::EcmaScript(dialect))
}

#[rustfmt::skip]
static LANGUAGES: &[Language] = &[
    // Whole names come before the extensions that they end in.
    language!("toml" / "lock", Data, None, "Cargo.lock poetry.lock uv.lock pdm.lock", LanguageReader::Exact(Exact::Toml)),
    language!("json" / "lock", Data, BRACE, "package-lock.json npm-shrinkwrap.json composer.lock", LanguageReader::Exact(Exact::Json { is_strict: true })),
    language!("yaml" / "lock", Data, None, "pnpm-lock.yaml", YAML),
    language!("yarn" / "lock", Data, None, "yarn.lock", LanguageReader::Scanner(scanners::locks::yarn)),
    language!("go.sum" / "lock", Data, None, "go.sum go.work.sum", LanguageReader::Scanner(scanners::locks::go)),
    language!("bundler" / "lock", Data, None, "Gemfile.lock gems.locked", LanguageReader::Scanner(scanners::locks::bundler)),
    language!("rust", Code, BRACE, "rs ! rust-script", LanguageReader::Exact(Exact::Rust)),
    language!("python", Indented, None, "py pyi pyw ! python pypy uv", LanguageReader::Exact(Exact::Python)),
    language!("javascript", Code, BRACE, "js jsx mjs cjs ! node nodejs bun", ecmascript(Dialect::JavaScript)),
    language!("typescript", Code, BRACE, "ts mts cts ! deno ts-node tsx", ecmascript(Dialect::TypeScript)),
    language!("typescript" / "declarations", Code, BRACE, "", ecmascript(Dialect::Declarations)),
    language!("tsx", Code, BRACE, "tsx", ecmascript(Dialect::Tsx)),
    language!("go", Code, BRACE, "go", grammar!(tree_sitter_go::LANGUAGE, ["go"], GO)),
    language!("c", Code, BRACE, "c h", grammar!(tree_sitter_c::LANGUAGE, ["c"], C)),
    language!("cpp", Code, BRACE, "cc cpp cxx c++ C H hh hpp hxx h++ ipp tcc inl cu cuh", grammar!(tree_sitter_cpp::LANGUAGE, ["c", "cpp"], CPP)),
    language!("java", Code, BRACE, "java", grammar!(tree_sitter_java_orchard::LANGUAGE, ["java"], JAVA)),
    language!("csharp", Code, BRACE, "cs csx", grammar!(tree_sitter_c_sharp::LANGUAGE, ["csharp"], CSHARP)),
    language!("kotlin", Code, BRACE, "kt kts ! kotlin", grammar!(tree_sitter_kotlin_ng::LANGUAGE, ["kotlin"], KOTLIN)),
    language!("swift", Code, BRACE, "swift ! swift", grammar!(tree_sitter_swift::LANGUAGE, ["swift"], SWIFT)),
    language!("ruby", Code, END, "rb rake gemspec Rakefile Gemfile ! ruby", grammar!(tree_sitter_ruby::LANGUAGE, ["ruby"], RUBY)),
    language!("php", Code, BRACE, "php phtml ! php", grammar!(tree_sitter_php::LANGUAGE_PHP, ["php"], NONE)),
    language!("zig", Code, BRACE, "zig", grammar!(tree_sitter_zig::LANGUAGE, ["zig"], ZIG)),
    language!("lua", Code, END, "lua ! lua luajit", grammar!(tree_sitter_lua::LANGUAGE, ["lua"], LUA)),
    language!("shell", Code, BRACE, "sh bash ksh .bashrc .profile ! sh bash dash ksh ash", SHELL),
    language!("shell" / "zsh", Code, BRACE, "zsh .zshrc ! zsh", SHELL),
    language!("scala", Code, BRACE, "scala sc sbt ! scala", LanguageReader::Scanner(scanners::scala::scan)),
    language!("elixir", Code, END, "ex exs ! elixir", LanguageReader::Scanner(scanners::elixir::scan)),
    language!("dart", Code, BRACE, "dart ! dart", LanguageReader::Scanner(scanners::dart::scan)),
    language!("protobuf", Code, BRACE, "proto", LanguageReader::Scanner(scanners::protobuf::scan)),
    language!("hcl", Code, BRACE, "tf tfvars tofu hcl nomad", LanguageReader::Scanner(scanners::hcl::scan)),
    language!("vue", Code, BRACE, "vue", LanguageReader::Markup(Markup::Vue)),
    language!("svelte", Code, BRACE, "svelte", LanguageReader::Markup(Markup::Svelte)),
    language!("html", Support, BRACE, "html htm xhtml", LanguageReader::Markup(Markup::Html)),
    language!("css", Support, BRACE, "css", LanguageReader::Scanner(scanners::css::css)),
    language!("scss", Support, BRACE, "scss", LanguageReader::Scanner(scanners::css::scss)),
    language!("sql", Support, BRACE, "sql ddl psql pgsql", LanguageReader::Scanner(scanners::sql::scan)),
    language!("make", Support, None, "mk mak GNUmakefile Kbuild ! make", LanguageReader::Scanner(scanners::make::scan)),
    language!("dockerfile", Support, None, "dockerfile containerfile", LanguageReader::Scanner(scanners::docker::scan)),
    language!("markdown", Prose, None, "md markdown mdx", grammar!(tree_sitter_md::LANGUAGE, ["markdown"], NONE)),
    language!("toml", Data, None, "toml", LanguageReader::Exact(Exact::Toml)),
    language!("yaml", Data, None, "yaml yml", YAML),
    language!("json", Data, BRACE, "json", LanguageReader::Exact(Exact::Json { is_strict: true })),
    language!("json" / "comments", Data, BRACE, "jsonc", LanguageReader::Exact(Exact::Json { is_strict: false })),
    language!("notebook", Data, None, "ipynb", LanguageReader::Notebook),
];

const YAML: LanguageReader = grammar!(tree_sitter_yaml::LANGUAGE, ["yaml"], YAML);
const SHELL: LanguageReader = grammar!(tree_sitter_bash::LANGUAGE, ["shell"], SHELL);

/// Words of the paths whose JSON is read by tools that take comments and trailing commas.
const COMMENTED_JSON: &str = "tsconfig jsconfig vscode devcontainer zed eslintrc babelrc oxlintrc \
    markdownlint deno turbo tslint typedoc api-extractor rush nx wrangler cspell pyrightconfig \
    appsettings launchSettings language-configuration";

/// A search for the words alone is many times quicker than one for lines that begin with them.
fn is_cpp_header(text: &[u8]) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let line = r"(?m-u)\A(?:class \w+[\w ]*(?:[:{;]|\r?$)|namespace [\w:]* ?(?:\{|\r?$)|template ?<|[ \t]*(?:public|private):)";
        let words = r"(?-u)(?:class |namespace |template ?<|public:|private:)[^\n]*";
        [words, line].map(|pattern| Regex::new(pattern).expect("a constant pattern"))
    });
    let [words, line] = &*PATTERNS;
    words.find_iter(text).any(|it| line.is_match(&text[line_start(text, it.start())..it.end()]))
}

/// The place in `LANGUAGES` of the first that has a word among its files, by whether that word is a
/// whole name and no extension.
static BY_FILE: LazyLock<FxHashMap<(&[u8], bool), usize>> = LazyLock::new(|| {
    let is_whole_name = |word: &str| {
        word.contains('.')
            || (word.len() > 1 && !word.starts_with(|c: char| c.is_ascii_lowercase()))
    };
    let of_language = |(place, language): (usize, &'static Language)| {
        let words = language.files.split_ascii_whitespace().take_while(|word| *word != "!");
        words.map(move |word| ((word.as_bytes(), is_whole_name(word)), place))
    };
    LANGUAGES.iter().enumerate().rev().flat_map(of_language).collect()
});

impl PartialEq for Language {
    fn eq(&self, other: &Language) -> bool {
        self.id == other.id
    }
}

impl Language {
    pub(crate) fn by_id(id: &str) -> Option<&'static Language> {
        LANGUAGES.iter().find(|language| language.id == id)
    }

    pub fn by_name(path: &Path) -> Option<&'static Language> {
        let name = path.file_name()?.as_bytes();
        let extension = path.extension().unwrap_or_default().as_bytes();
        let with = |extension: &[u8]| {
            let places = [(name, true), (extension, false)].map(|key| BY_FILE.get(&key).copied());
            places.into_iter().flatten().min().map(|place| &LANGUAGES[place])
        };
        let has_capitals = extension.iter().any(u8::is_ascii_uppercase);
        let language = with(extension)
            .or_else(|| has_capitals.then(|| with(&extension.to_ascii_lowercase())).flatten())
            .or_else(|| Language::by_stem(name, extension))?;
        Some(language.dialect_at(path).and_then(Language::by_id).unwrap_or(language))
    }

    /// `Makefile.am` and `Dockerfile.dev` are what they are without their extensions.
    fn by_stem(name: &[u8], extension: &[u8]) -> Option<&'static Language> {
        match &name.split(|byte| *byte == b'.').next()?.to_ascii_lowercase()[..] {
            _ if matches!(extension, b"PL" | b"dockerignore") => None,
            b"makefile" => Language::by_id("make"),
            b"dockerfile" | b"containerfile" => Language::by_id("dockerfile"),
            _ => None,
        }
    }

    fn dialect_at(&self, path: &Path) -> Option<&'static str> {
        let words = |count: usize| {
            let names = path.iter().rev().take(count);
            names.flat_map(|name| name.as_bytes().split(|byte| *byte == b'.'))
        };
        let is_commented =
            |word: &[u8]| COMMENTED_JSON.split(' ').any(|known| known.as_bytes() == word);
        match self.id {
            "typescript" if words(1).skip(1).any(|word| word == b"d") => {
                Some("typescript/declarations")
            }
            // npm reads its own files strictly, in whatever directory they are.
            "json" if words(1).any(|word| word.starts_with(b"package")) => None,
            "json" if words(2).any(is_commented) => Some("json/comments"),
            _ => None,
        }
    }

    pub fn detect(path: &Path, text: &[u8]) -> Option<&'static Language> {
        if path.extension().is_some_and(|extension| extension == "h") && is_cpp_header(text) {
            return Language::by_id("cpp");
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
        matches!(self.family, LanguageFamily::Code | LanguageFamily::Indented)
    }

    /// Whether its symbols are names that other files may use.
    pub fn has_names(&self) -> bool {
        self.is_code() || self.family == LanguageFamily::Support
    }

    /// Whether its parser is the language's own, and not a grammar that only comes close.
    pub fn is_exact(&self) -> bool {
        matches!(
            self.reader,
            LanguageReader::Exact(_)
                | LanguageReader::Notebook
                | LanguageReader::Markup(Markup::Vue | Markup::Svelte)
        )
    }

    /// Whether its reader can tell a broken text from a sound one.
    pub fn is_judged(&self) -> bool {
        self.family != LanguageFamily::Prose
            && !matches!(
                self.reader,
                LanguageReader::Scanner(_) | LanguageReader::Markup(Markup::Html)
            )
    }

    /// Whether a scanner reads it, or all of it but its scripts.
    pub fn is_scanned(&self) -> bool {
        matches!(self.reader, LanguageReader::Scanner(_) | LanguageReader::Markup(_))
    }

    /// Whether its members include packages.
    pub fn is_lock(&self) -> bool {
        self.id.ends_with("/lock")
    }

    /// Whether its symbols' spans lie inside JSON strings. See the module `notebook`.
    pub fn is_notebook(&self) -> bool {
        matches!(self.reader, LanguageReader::Notebook)
    }

    /// `None` for a language that has no [`Bindings`].
    pub fn ecosystem(&self) -> Option<Ecosystem> {
        match self.name {
            "javascript" | "typescript" | "tsx" => Some(Ecosystem::EcmaScript),
            "go" => Some(Ecosystem::Go),
            "python" => Some(Ecosystem::Python),
            "rust" => Some(Ecosystem::Rust),
            _ => None,
        }
    }

    /// Does now the slow set-up that the first outline would.
    pub(crate) fn prepare(&self) {
        if let LanguageReader::Grammar(grammar) = self.reader {
            grammar.prepare();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_query_and_pattern_compiles_and_names_known_kinds() {
        for language in LANGUAGES {
            let LanguageReader::Grammar(grammar) = language.reader else { continue };
            grammar.prepare();
            let kinds =
                grammar.query().capture_names().iter().filter_map(|name| name.strip_prefix("def."));
            kinds.for_each(|kind| assert!(crate::SymbolKind::named(kind).is_some(), "{kind}"));
        }
    }

    #[test]
    fn names_shebangs_and_headers_tell_the_language() {
        let detect = |path: &str, text: &str| {
            Language::detect(Path::new(path), text.as_bytes()).map(|language| language.id)
        };
        assert_eq!(detect("run", "#!/usr/bin/env -S python3.11 -u\r\n"), Some("python"));
        assert_eq!(detect("Rakefile", ""), Some("ruby"));
        assert_eq!(detect("a.h", "int f(void);\n"), Some("c"));
        assert_eq!(detect("a.h", "namespace x {\n}\n"), Some("cpp"));
        assert_eq!(detect("go", "text"), None);
        assert_eq!(detect("README.MD", ""), Some("markdown"));
        assert_eq!(detect("Makefile", ""), Some("make"));
        assert_eq!(detect("Makefile.PL", ""), None);
        assert_eq!(detect("Dockerfile.dev", ""), Some("dockerfile"));
        assert_eq!(detect("api.Dockerfile", ""), Some("dockerfile"));
        assert_eq!(detect("dockerfile.go", ""), Some("go"));
        assert_eq!(detect("a.C", ""), Some("cpp"));
        assert_eq!(detect("a.d.mts", ""), Some("typescript/declarations"));
        assert_eq!(detect("d.ts", ""), Some("typescript"));
        assert_eq!(detect("app/tsconfig.build.json", ""), Some("json/comments"));
        assert_eq!(detect(".vscode/tasks.json", ""), Some("json/comments"));
        assert_eq!(detect("deno/package.json", ""), Some("json"));
    }
}
