//! What is asked of a parser, and the one that answers in this process.

use parking_lot::Mutex;

use crate::collectors::collect;
use crate::error::ParseError;
use crate::facts::{Detail, Facts};
use crate::grammar::RecentTrees;
use crate::languages::{Language, LanguageReader};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub language: &'static Language,
    pub text: &'a [u8],
    pub detail: Detail,
}

pub trait Parser: Send + Sync {
    /// Asks `give_up` from time to time while it waits.
    fn parse(&self, job: Job<'_>, give_up: &dyn Fn() -> bool) -> Result<Facts, ParseError>;

    /// Starts the slow set-up that the language's first outline would otherwise wait for.
    fn prepare(&self, _language: &'static Language) {}
}

/// Parses on the calling thread, with no caps: for a worker itself, and for tests.
#[derive(Default)]
pub struct InProcess(Mutex<RecentTrees>);

impl Parser for InProcess {
    fn parse(&self, job: Job<'_>, _: &dyn Fn() -> bool) -> Result<Facts, ParseError> {
        let parsed = match &job.language.reader {
            LanguageReader::Exact(parser) => parser.parse(job.text, job.detail),
            LanguageReader::Grammar(grammar) => {
                grammar.parse(job.text, job.detail, &mut self.0.lock())?
            }
            LanguageReader::Scanner(scan) => scan(job.text, job.detail),
            LanguageReader::Markup(markup) => markup.scan(job.text, job.detail),
            LanguageReader::Notebook => return Ok(crate::notebook::facts(job.text, job.detail)),
        };
        let mut facts = crate::symbols::facts(parsed, job.language, job.text, job.detail);
        if job.detail == Detail::Bindings {
            facts.bindings = collect(job.language, job.text);
        }
        Ok(facts)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;

    fn facts(parser: &InProcess, file: &str, text: &str) -> Facts {
        let language = Language::by_name(Path::new(file)).unwrap();
        let job = Job { language, text: text.as_bytes(), detail: Detail::Uses };
        parser.parse(job, &|| false).unwrap()
    }

    #[test]
    fn uses_are_code_and_not_comments_or_strings() {
        let text = "#define M x + 1\nint f() { /* x */ return g(\"x\", x); }\n";
        let uses = facts(&InProcess::default(), "a.c", text).uses;
        let is_use = text.match_indices('x').map(|(at, _)| uses.contains(&(at..at + 1)));
        assert_eq!(is_use.collect::<Vec<_>>(), [true, false, false, true]);
    }

    proptest! {
        #![proptest_config(lensfs_testing::seeded())]

        #[test]
        fn facts_do_not_depend_on_what_was_parsed_before(
            at in 0..60usize,
            removed in 0..9usize,
            added in prop::sample::select(vec!["", "}", "{", "func g() {}\n", "//", "\"", "x"]),
        ) {
            let old = "package a\n\n// Doc.\nfunc f(x int) int {\n\treturn x\n}\n\ntype T struct{ a int }\n";
            let (new, used) = ([&old[..at], added, &old[at + removed..]].concat(), InProcess::default());
            facts(&used, "a.go", old);
            prop_assert_eq!(facts(&used, "a.go", &new), facts(&InProcess::default(), "a.go", &new));
        }
    }
}
