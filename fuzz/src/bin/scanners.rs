//! Any text gives spans that lie within it, in each language that lensfs scans itself.
//!
//! The input's first line is the file's name.
#![no_main]

use std::path::Path;

use lensfs_syntax::{Detail, InProcess, Job, Language, Parser};

const FILES: &str = "a.css a.scss a.proto a.tf a.sql a.dart a.ex a.scala a.html a.vue a.svelte \
    a.ipynb a.json Makefile Dockerfile yarn.lock go.sum Gemfile.lock";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let named = |file| Some((file, input.strip_prefix(str::as_bytes(file))?.strip_prefix(b"\n")?));
    let Some((file, text)) = FILES.split(' ').find_map(named) else { return };
    let language = Language::by_name(Path::new(file)).unwrap();
    let job = Job { language, text, detail: Detail::Uses };
    let Ok(facts) = InProcess::default().parse(job, &|| false) else { return };
    for symbol in facts.symbols.iter().chain(&facts.members) {
        let (span, name) = (&symbol.span, &symbol.name_span);
        let ends = [span.start, name.start, name.end, span.end, text.len()];
        assert!(ends.is_sorted(), "{ends:?}");
        symbol.signature(text);
    }
});
