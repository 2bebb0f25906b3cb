//! The planner, from a request's text to the files that it gives.

use std::cell::Cell;

use super::*;

thread_local! {
    static WORK: Cell<usize> = const { Cell::new(0) };
}

/// Counts the lines or bytes that searches look at, so that cost is tested with no clock.
pub fn note_work(amount: usize) {
    WORK.set(WORK.get() + amount);
}

/// Plans a request on the file `f`.
fn planned(text: &str, request: &str) -> Result<Plan> {
    let documents = Documents::new(std::sync::Arc::new(lensfs_syntax::InProcess::default()));
    let path = PathBuf::from("f");
    let document = documents.get(&path, text.into());
    let file = Version { path: path.clone(), document, metadata: Metadata::new(0o100644) };
    let on_file = |operation| (operation, vec![path.clone()]);
    let operations = crate::parse(request.as_bytes())?.operations;
    let operations = operations.into_iter().map(on_file).collect();
    plan(
        &Inputs { operations, files: [(path, file)].into(), ..Inputs::default() },
        &documents,
        false,
    )
}

/// `expected` is the new text, or `refused: ` and a part of the message.
#[track_caller]
fn check(text: &str, request: &str, expected: &str) {
    match (planned(text, request), expected.strip_prefix("refused: ")) {
        (Ok(plan), _) => {
            let new = plan.changes[0].after.as_ref().unwrap();
            assert_eq!(String::from_utf8_lossy(new.bytes()), expected);
        }
        (Err(failure), part) => {
            assert!(part.is_some_and(|part| failure.to_string().contains(part)), "{failure}")
        }
    }
}

fn envelope(hunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n")
}

fn block(old: &str, new: &str) -> String {
    format!("<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n")
}

#[test]
fn an_anchor_is_whole_words_and_prefers_its_own_indentation() {
    let under = |anchors: &str| envelope(&format!("{anchors}\n-  x\n+  y\n"));
    let text = "def dry_run():\n  x\ndef run():\n  x\n";
    check(text, &under("@@ run()"), "def dry_run():\n  x\ndef run():\n  y\n");
    check(text, &under("@@ un()"), "refused: no line has `un()`");
    check(text, &under("@@ def"), "refused: in 2 places");
    for anchor in ["@@ def run():", "@@ def run"] {
        let text = " def run():\n  x\ndef run():\n  x\n";
        check(text, &under(anchor), " def run():\n  x\ndef run():\n  y\n");
    }
    check("A\n f\n  x\nf\n  x\n", &under("@@ A\n@@ f"), "A\n f\n  y\nf\n  x\n");
    check("  x\nA\n", &under("@@ A"), "refused: not below its @@ line");
    check("x\nx\n", &envelope("@@ x\n-x\n+y\n"), "refused: in 2 places");
}

#[test]
fn end_of_file_is_only_the_end() {
    let request = envelope("-a\n+b\n*** End of File\n");
    check("a\nc\na", &request, "a\nc\nb");
    check("a\nc\n", &request, "refused: not the end of the file");
    check("a\na\n", &envelope("-a\n+b\n \n*** End of File\n"), "a\nb\n");
    check("a\n\n", &envelope("-a\n+b\n\n*** End of File\n"), "b\n\n");
}

#[test]
fn a_diff_at_an_edge_applies_once() {
    for (old, diff, new) in [
        ("a\nb\n", "@@ -1,2 +1,3 @@\n+n\n a\n b\n", "n\na\nb\n"),
        ("a\nb\nc\n", "@@ -2,2 +2,3 @@\n b\n c\n+n\n", "a\nb\nc\nn\n"),
        ("a\n", "@@\n a\n+n\n", "a\nn\n"),
        ("", "@@ -0,0 +1 @@\n+n\n", "n\n"),
        ("a\nb\na\nb\n", "@@ -3,2 +3,2 @@\n a\n-b\n+n\n", "a\nb\na\nn\n"),
        ("a", "@@ -1 +1,2 @@\n-a\n\\ No newline at end of file\n+n\n+a\n", "n\na\n"),
    ] {
        check(old, diff, new);
        check(new, diff, "refused: applied already");
    }
    check("a\nb\nc\n", "@@ -2 +2,2 @@\n b\n+n\n", "a\nb\nn\nc\n");
    check("a\nb\nc\n", "@@ -1 +1,2 @@\n+n\n b\n", "a\nn\nb\nc\n");
}

#[test]
fn later_parts_see_what_earlier_ones_did() {
    let section = |hunk: &str| format!("--- f\n+++ f\n{hunk}");
    let series = section("@@ -1 +1 @@\n-a\n+b\n") + &section("@@ -1 +1 @@\n-b\n+c\n");
    check("a\nb\n", &series, "c\nb\n");
    check("a\n", &envelope("-a\n+b\n*** Update File: f\n-b\n+c\n"), "c\n");
    check("a\nm\nb\n", &envelope("-a\n+b\n*** Update File: f\n-b\n+c\n"), "refused: in 2 places");
    check("a\nlast\n", &(block("a", "b\nc") + &block("last ", "d")), "refused: line 2 differs");
    check("a\n", &(block("a", "b") + &block("b", "c")), "c\n");
    check("a\nb\n", &(block("a", "b") + &block("b", "a")), "b\na\n");
    check("a\n", &(block("a", "b") + &block("a", "c")), "refused: overlap");
    check("a\n", &envelope("-a\n*** Delete File: f\n*** Update File: f\n+b\n"), "refused: removes");
}

#[test]
fn an_indented_block_is_read_the_one_way_that_fits() {
    let request = "  <<<<<<< SEARCH\n  a\n  =======\n  b\n  >>>>>>> REPLACE\n";
    check("a\n", request, "b\n");
    check("  a\n", request, "  b\n");
    check("a\n  a\n", request, "refused: in 2 places");
}

#[test]
fn nth_counts_what_it_changes() {
    let request = r#"{"old":"a","nth":2,"count":3,"content":"b"}"#;
    check("a a a", request, "a b a");
    assert_eq!(planned("a a a", request).unwrap().matches, Some(1));
}

#[test]
fn many_operations_cost_in_proportion() {
    let json = |keys: String| format!("{{{keys},\"content\":\"x\"}}\n");
    let kinds: [(&dyn Fn(usize) -> String, bool); 7] = [
        (&|n| format!("--- f\n+++ f\n@@ -{0} +{0} @@\n-line {n};\n+x\n", 2 * n + 2), false),
        (&|n| block(&format!("line {n};"), "x"), false),
        (&|n| format!("@@ -1 +1 @@\n-line {n};\n+x\n"), false),
        (&|n| format!("@@ fn f{n}\n-line {n};\n+x\n"), true),
        (&|n| json(format!(r#""old":"line {n};""#)), false),
        (&|n| json(format!(r#""old":"line {n};","word":true"#)), false),
        (&|n| json(format!(r#""old":"line \\d+;","regex":true,"nth":{}"#, n + 1)), false),
    ];
    for (index, (operation, is_envelope)) in kinds.into_iter().enumerate() {
        let work = |count: usize| {
            let text: String = (0..count).map(|n| format!("fn f{n}()\r\nline {n};\r\n")).collect();
            let new: String = (0..count).map(|n| format!("fn f{n}()\r\nx\r\n")).collect();
            let request: String = (0..count).map(operation).collect();
            WORK.set(0);
            check(&text, &if is_envelope { envelope(&request) } else { request }, &new);
            WORK.get()
        };
        let (few, many) = (work(50), work(200));
        assert!(many < 6 * few, "kind {index}: {few}, then {many}");
    }
}

#[test]
fn anchored_sections_cost_in_proportion() {
    let section = |n, old, new| format!("*** Update File: f\n@@ fn f{n}()\n-{old}\n+{new}\n");
    let request = |sections: String| format!("*** Begin Patch\n{sections}*** End Patch\n");
    let work = |count: usize| {
        let text = |body| (0..count).map(|n| format!("fn f{n}()\n{body}\n\n")).collect::<String>();
        WORK.set(0);
        check(&text("v"), &request((0..count).map(|n| section(n, "v", "w")).collect()), &text("w"));
        WORK.get()
    };
    let (few, many) = (work(50), work(200));
    assert!(many < 6 * few, "{few}, then {many}");
    let dependent = request(section(0, "a", "b") + &section(0, "b", "c"));
    check("fn f0()\na\n\nb\n", &dependent, "fn f0()\nc\n\nb\n");
}
