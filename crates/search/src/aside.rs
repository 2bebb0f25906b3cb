//! Telling a project's main code from its tests, examples and vendored code, by path.

use std::path::Path;

const DIRECTORIES: [&str; 26] = [
    "__mocks__",
    "__tests__",
    "bench",
    "benches",
    "benchmark",
    "benchmarks",
    "demo",
    "demos",
    "dist",
    "doc",
    "docs",
    "e2e",
    "example",
    "examples",
    "fixtures",
    "fuzz",
    "gen",
    "generated",
    "samples",
    "spec",
    "test",
    "testdata",
    "tests",
    "third_party",
    "vendor",
    "vendored",
];
const WORDS: [&str; 12] = [
    "bench",
    "benchmark",
    "conftest",
    "gen",
    "generated",
    "min",
    "pb",
    "pb2",
    "spec",
    "test",
    "tests",
    "unittest",
];

/// Whether a file is a test, a benchmark, an example, or generated or vendored code.
pub fn is_aside(path: &Path) -> bool {
    let is_directory = |name: &std::ffi::OsStr| {
        let name = name.to_string_lossy().to_lowercase();
        DIRECTORIES.contains(&&*name)
            || [".tests", "-tests", "_tests"].iter().any(|end| name.ends_with(end))
    };
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let words: Vec<&str> = stem.split(['_', '.', '-']).collect();
    path.parent().is_some_and(|dir| dir.iter().any(is_directory))
        || ["test", "tests", "conftest", "bench"].contains(&words[0])
        || (words.len() > 1 && WORDS.contains(&words[words.len() - 1]))
        || ["Test", "Tests", "Spec"].iter().any(|end| stem.ends_with(end))
}

/// Whether a symbol's qualified name marks it as a test, for tests that share a file with the code.
pub fn is_test_scope(name: &str) -> bool {
    name == "tests" || name.starts_with("tests.") || name.starts_with("test_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_layouts_are_known() {
        for path in [
            "tests/a.py",
            "a/test_b.py",
            "b_test.go",
            "c.test.ts",
            "benchmarks/d.ts",
            "e.pb.go",
            "FTest.java",
        ] {
            assert!(is_aside(Path::new(path)), "{path}");
        }
        for path in ["src/testing.py", "src/spec.rs", "min.c", "latest.go", "src/contest/a.rs"] {
            assert!(!is_aside(Path::new(path)), "{path}");
        }
    }
}
