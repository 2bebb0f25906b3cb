//! What a review calls layout, and what it says of symbols that share a line.

use serde_json::{Value, json};

use crate::testing::Scratch;

fn review(path: &str, old: &str, new: &str) -> Value {
    let scratch = Scratch::new(&[(path, old)]);
    scratch.write(".@checkpoint", "before").unwrap();
    let request = json!({ "file": path, "old": old, "content": new, "force": true });
    scratch.write(".@edit", &request.to_string()).unwrap();
    let changes = scratch.read(".@changes,json/before").unwrap();
    serde_json::from_str::<Value>(&changes).unwrap()["files"][0].take()
}

#[test]
fn only_space_that_leaves_the_tree_alone_is_layout() {
    for (path, old, new, is_layout) in [
        ("a.jsx", "x = <p><b/> <i/></p>", "x = <p><b/><i/></p>", false),
        ("a.jsx", "x = <p><b/> <i/></p>", "x = <p><b/>\n<i/></p>", false),
        ("a.tsx", "x = <p>a, b</p>", "x = <p>a,b</p>", false),
        ("a.jsx", "x = <p a='1'><b/>c d</p>", "x = <p a='1'>\n  <b />\n  c d\n</p>", true),
        ("a.tsx", "x = <>a</>", "x = <>a< />", false),
        ("a.js", "a\n++b", "a++\nb", false),
        ("a.js", "if (a) /b c/.exec(d)", "if (a) /b  c/.exec(d)", false),
        ("a.ts", "function f(a:B){return a}", "function f(a: B) {\n  return a;\n}", true),
        ("a.py", "x = f\"{a[\"b, c\"]}\"", "x = f\"{a[\"b,c\"]}\"", false),
        ("a.py", "def f(a,b):\n  return 'c'", "def f(a, b):\n    return \"c\"", true),
        ("a.rs", "fn f() -> u8 { 1 }", "fn f() - > u8 { 1 }", false),
        ("a.go", "package a\nfunc f(){g(1,2)}", "package a\n\nfunc f() { g(1, 2) }", true),
        (
            "A.java",
            "class A{int f(){return 1;}}",
            "class A {\n  int f() {\n    return 1;\n  }\n}",
            true,
        ),
        ("a.go", "//go:build x\n\npackage a", "// go:build x\n\npackage a", false),
        (
            "a.go",
            "package a\n// int n;\nimport \"C\"",
            "package a\n// int n;\n\nimport \"C\"",
            false,
        ),
        (
            "a.go",
            "package a\n//go:noinline\nfunc f(){}",
            "package a\n//go:noinline\nfunc f() {\n}",
            true,
        ),
        ("a.ts", "// @ts-ignore\nf(a, b)", "// @ts-ignore\nf(a,\n  b)", false),
        ("a.ts", "// @ts-ignore\nf(a,b)", "// @ts-ignore\nf(a, b);", true),
        ("a.py", "#!/bin/python\nx = 1", "\n#!/bin/python\nx = 1", false),
        ("a.rs", "m!(a..=b);", "m!(a.. =b);", false),
        ("a.swift", "let x = a - b", "let x = a -b", false),
        ("a.swift", "let x = a-b", "let x = a - b", true),
        ("a.yaml", "a: |\n  b \nc: 1", "a: |\n  b\nc: 1", false),
        ("a.sql", "select 'a \nb';", "select 'a\nb';", false),
        ("a.md", "a  \nb", "a\nb", false),
        ("a.rb", "f -1", "f - 1", false),
        ("a.sh", "echo 'a \nb'", "echo 'a\nb'", false),
        ("a.md", "a\nb", "a\n\nb", false),
    ] {
        let file = review(path, &format!("{old}\n"), &format!("{new}\n"));
        assert_eq!(file["cosmetic"], is_layout, "{new}: {file}");
    }
}

#[test]
fn of_two_symbols_on_a_line_only_the_one_that_differs_is_listed() {
    let (one, two) = ("function keep() {}\n", "function keep() {} function more() {}\n");
    for (old, new, status) in [(two, one, "removed"), (one, two, "added")] {
        let file = review("a.js", old, new);
        let rows = file["symbols"].as_array().unwrap().iter();
        let rows: Vec<Value> = rows.map(|it| json!([it["name"], it["status"]])).collect();
        assert_eq!(rows, [json!(["more", status])]);
    }
}
