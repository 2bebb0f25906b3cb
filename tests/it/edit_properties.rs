//! What holds for every edit, on seeded random files and requests.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs;

use bstr::{BString, ByteSlice};
use lensfs_testing::cases;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::{Project, contents};

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Numbered lines, saved in one of the ways that people save them.
fn some_lines() -> impl Strategy<Value = Vec<BString>> {
    const TAILS: &[&[u8]] = &[b"", b" \xe9", b" \xc3\xa9", b"\t ", b" -- x"];
    let endings = select(&[["\n", "\n"], ["\r\n", "\r\n"], ["\n", "\r\n"]][..]);
    let lines = prop::collection::vec((select(TAILS), 0..2usize), 20);
    (endings, lines, any::<bool>()).prop_map(|(endings, lines, lacks_last_newline)| {
        let line = |((tail, ending), n): ((&[u8], usize), usize)| {
            BString::new([format!("<{n}>").as_bytes(), tail, endings[ending].as_bytes()].concat())
        };
        let mut lines: Vec<BString> = lines.into_iter().zip(1..).map(line).collect();
        if lacks_last_newline {
            lines[19] = "<20>".into();
        }
        lines
    })
}

/// Operations on lines apart from each other, and the file that they must give.
/// Each line has a kind of operation, which shrinks to none, and an end for its content.
fn some_edit(choices: &[(u8, &str)], lines: &[BString]) -> (Vec<Value>, Vec<u8>) {
    let (mut operations, mut expected) = (Vec::new(), Vec::new());
    for (line, n) in lines.iter().map(|line| line.as_slice()).zip(1..) {
        let ending = |line: &[u8]| if line.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        let own = ending(if line.ends_with(b"\n") { line } else { &lines[n - 2] });
        let (new, last) =
            (format!("new {n}{own}more"), if line.ends_with(b"\n") { own } else { "" });
        let (kind, end) = choices[n - 1];
        let content = format!("new {n}\nmore{end}");
        let (mut operation, result) = match (13 - kind) % if n == 20 { 7 } else { 14 } {
            0 => (
                json!({ "range": n.to_string(), "content": content }),
                format!("{new}{last}").into(),
            ),
            1 => (json!({ "range": n.to_string(), "op": "delete" }), Vec::new()),
            2 => (
                json!({ "after": n - 1, "content": content }),
                [format!("{new}{own}").as_bytes(), line].concat(),
            ),
            3 => (
                json!({ "old": format!("<{n}>"), "content": content.trim_end() }),
                line.replace(format!("<{n}>"), new),
            ),
            _ => (Value::Null, line.to_vec()),
        };
        expected.extend(result);
        if operation.is_object() {
            operation["file"] = "f".into();
            operations.push(operation);
        }
    }
    (operations, expected)
}

#[test]
fn only_spans_change_in_any_order_and_the_diff_and_undo_agree() {
    let project = Project::new().mounted();
    let choices = prop::collection::vec((0..14u8, select(&["", "\n"][..])), 20);
    let order = || Just(Vec::from_iter(0..20usize)).prop_shuffle();
    let case = (some_lines(), any::<bool>(), choices, [order(), order()]);
    let outcome = TestRunner::new(cases(120)).run(&case, |(lines, has_bom, choices, orders)| {
        let (operations, expected) = some_edit(&choices, &lines);
        let bom = if has_bom { BOM } else { b"" };
        let [old, new] = [bstr::concat(&lines), expected].map(|text| BString::new([bom, &text].concat()));
        project.put("f", &old);
        project.put("../copy/f", &old);
        project.sh("chmod 640 f; setfattr -n user.a -v 1 f");
        for order in orders.iter().filter(|_| !operations.is_empty()) {
            let operations: Vec<_> = order.iter().filter_map(|at| operations.get(*at)).collect();
            project.write(".@edit", json!(operations).to_string()).unwrap();
            assert_eq!(project.get("f").as_bstr(), new);
            let diff = fs::read(project.root.join(".@diff")).unwrap();
            project.write(".@undo", "last").unwrap();
            assert_eq!(project.get("f").as_bstr(), old);
            project.put("../diff", diff);
        }
        if !operations.is_empty() {
            assert_eq!(project.sh("stat -c %a f; getfattr --only-values -n user.a f; cd ../copy; git apply ../diff"), "640\n1");
            project.write(".@edit", project.get("../diff")).unwrap();
            assert_eq!(
                [project.get("../copy/f"), project.get("f")].map(BString::new),
                [new.clone(), new]
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn undo_brings_back_a_removed_file_with_its_metadata() {
    let script = r#"chmod 2750 f; setfattr -n user.a -v 1 f; echo '{"file":"f","op":"remove"}' > .@edit; [ ! -e f ]; echo last > .@undo; stat -c %a f; getfattr --only-values -n user.a f; cat f"#;
    assert_eq!(Project::new().with("f", "x").mounted().sh(script), "2750\n1x");
}

#[test]
fn every_listed_symbol_resolves_and_writes_back_unchanged() {
    let project = Project::from_fixture("languages");
    for (path, (_, text)) in contents(&project.source) {
        project.put(&format!("windows/{}", path.display()), text.trim_end().replace("\n", "\r\n"));
    }
    let (before, project, mut count) = (contents(&project.source), project.mounted(), 0);
    for path in
        before.keys().filter(|path| *path != OsStr::new("windows")).map(|path| path.display())
    {
        let outline = project.json(&format!("{path}.@outline,json"));
        let clean = project.json(&format!("{path}.@outline,json").replace("windows/", ""));
        assert_eq!(outline["symbols"], clean["symbols"], "{path}");
        for symbol in outline["symbols"].as_array().unwrap() {
            let view = format!("{path}.@symbol/{}", symbol["name"].as_str().unwrap());
            assert_eq!(
                project.json(&view.replacen("@symbol", "@symbol,json", 1))["start"],
                symbol["start"],
                "{view}"
            );
            assert!(
                project.write(&view, project.read(&view)).unwrap().contains(" unchanged"),
                "{view}"
            );
            count += 1;
        }
    }
    assert!(count > 300 && contents(&project.source) == before);
}

const REQUESTS: [&str; 5] = [
    r#"[{"file":"f.py","symbol":"A.f","op":"append","content":"        é"},{"file":"f.py","old":"(b)\\n","regex":true,"nth":1,"content":"$1\n"},{"file":"g","range":"1-2","content_b64":"eA=="}]"#,
    r#"{"file":"f.py","pattern":"def f","content":"    def h(): 1\n"} {"glob":"g","old":"a","all":true,"content":""} {"file":"g","op":"move","to":"d/h"}"#,
    "diff --git a/g \"b/\\303h\"\nold mode 100644\nnew mode 100755\nrename from g\nrename to \"\\303h\"\n--- a/g\n+++ \"b/\\303h\"\n@@ -1,3 +1,2 @@\n a\n-b\n-c\n\\ No newline at end of file\n+d\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n",
    "*** Begin Patch\n*** Update File: f.py\n@@ class A\n-        a\n+        c\n*** Update File: g\n*** Move to: h\n b\n-c\n*** End of File\n*** Add File: n\n+n\n*** End Patch\n",
    "g\n```\n<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE\n```\n",
];

/// `FUZZ_ROUNDS` makes it run longer.
#[test]
fn mangled_requests_are_refused_or_can_be_undone() {
    let project = Project::new()
        .with("f.py", "class A:\n    def f():\n        a\n\nb\n")
        .with("g", "a\nb\nc")
        .mounted();
    let (before, landed) = (contents(&project.source), Cell::new(0));
    let pieces: [&[u8]; 12] = [
        b"\n",
        b"\r\n",
        b"\0",
        b"\xff",
        BOM,
        b"0",
        b"18446744073709551615",
        b"-",
        b"@@",
        b"\\",
        b"\"",
        b"../",
    ];
    let lines = REQUESTS.iter().flat_map(|request| request.as_bytes().lines_with_terminator());
    let [lines, pieces] = [lines.collect(), pieces.to_vec()]
        .map(|texts: Vec<&[u8]>| select(Vec::from_iter(texts.into_iter().map(BString::from))));
    let text = prop_oneof![Just(BString::default()), lines, pieces];
    let mangling = (any::<Index>(), select(&[0, 1, 1, 2, 9, 999][..]), text);
    let case = (select(&REQUESTS[..]), prop::collection::vec(mangling, 1..4));
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(2500, |rounds| rounds.parse().unwrap());
    let outcome = TestRunner::new(cases(rounds)).run(&case, |(request, manglings)| {
        let mut request = request.as_bytes().to_vec();
        for (start, length, text) in manglings {
            let start = start.index(request.len() + 1);
            request.splice(start..request.len().min(start + length), text.iter().copied());
        }
        match project.write(".@edit", &request) {
            Ok(_) if request.is_empty() => {}
            Ok(_) => landed.set(landed.get() + project.write(".@undo", "last").map(|_| 1).unwrap()),
            Err(error) => {
                assert!(!error.contains("Input/output"), "{:?}: {error}", request.as_bstr())
            }
        }
        assert!(contents(&project.source) == before, "{:?}", request.as_bstr());
        Ok(())
    });
    outcome.unwrap();
    assert!(landed.get() > 100);
}
