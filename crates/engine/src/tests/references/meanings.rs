//! No rename or move makes a name mean something else in silence.

use super::edits::{check, refused, rename, warnings};
use super::files;
use crate::testing::Scratch;

fn with_via(request: String, via: &str) -> String {
    request.replace('}', &format!(r#","via":[{via}]}}"#))
}

fn moving(symbol: &str, from: &str, to: &str) -> String {
    serde_json::json!({ "op": "move", "file": from, "symbol": symbol, "to": to }).to_string()
}

#[test]
fn a_rust_pattern_that_names_a_constant_is_a_use() {
    let project = "== Cargo.toml\n[package]\nname = \"p\"\n== src/a.rs\npub const low: u8 = 1;\n\
        == src/lib.rs\nmod a;\nuse a::*;\nfn f(n: u8) -> u8 { match n { low => low, other => other } }\n";
    check(project, &rename("src/a.rs", "low", "LOW"), &project.replace("low", "LOW"));
    let project = "== a.rs\nconst LOW: u8 = 1;\nfn f(n: u8) { match n { other => {} } }\n";
    refused(project, &rename("a.rs", "LOW", "other"), "mean something else:\na.rs:2:");
}

#[test]
fn a_default_does_not_see_the_variables_of_the_body() {
    let project = "== a.js\nconst size = 1\nfunction f(n = size) { var size = 2; return size }\n";
    check(project, &rename("a.js", "size", "most"), &project.replacen("size", "most", 2));
}

#[test]
fn a_mangled_name_changes_with_its_member() {
    let project = "== a.py\nclass _A:\n    def __go(s): pass\nclass B:\n    def __go(s): pass\n\
        == b.py\nx._A__go(), y._B__go()\n";
    for (to, mangled) in [("__run", "_A__run"), ("run", "run")] {
        let expected = project.replacen("__go", to, 1).replace("_A__go", mangled);
        check(project, &rename("a.py", "_A.__go", to), &expected);
    }
}

#[test]
fn a_member_that_stands_in_for_the_renamed_one_is_asked_about() {
    let classes = "== a.py\nclass A:\n    def go(s): pass\nclass B:\n    def go(s): pass\n\
        class C:\n    def go(s): pass\nclass App:\n    def __init__(self): self.out = A()\n\
        \x20   def run(self): self.out.go()\n";
    for store in ["App().out = B()", "def f(app): app.out = B()"] {
        let project = format!("{classes}== b.py\nfrom a import *\n{store}\n");
        let request = rename("a.py", "A.go", "start");
        refused(&project, &request, "receiver:\nB 1 a.py:4:def go(s): pass\nSend");
        let expected = classes.replacen("go", "start", 2).replace("out.go", "out.start");
        check(&project, &with_via(request, r#""B""#), &expected);
    }
    let either = format!("{classes}(A() if x else B()).go()\n");
    refused(&either, &rename("a.py", "A.go", "start"), "B 1 a.py:4:");
    let project = "== a.js\nclass A { go() {} a() {} }\nclass B { go() {} b() {} }\n\
        class App { out = new A(); run() { this.out.go() } }\nnew App().out = new B()\n";
    refused(project, &rename("a.js", "A.go", "start"), "B 1 a.js:2:");
}

#[test]
fn a_field_that_a_spread_copies_is_asked_about() {
    let types = "== a.ts\nexport interface A { id: string; a: 1 }\nexport interface B { id: string; b: 1 }\n";
    let spread = "== b.ts\nimport { A, B } from './a'\nconst f = (a: A): B => ({ ...a, b: 1 })\n";
    let request = rename("a.ts", "A.id", "key");
    refused(&[types, spread].concat(), &request, "B 1 a.ts:2:");
    refused(&[types, spread].concat(), &rename("a.ts", "B.id", "key"), "A 1 a.ts:1:");
    check(types, &request, &types.replacen("id", "key", 1));
}

#[test]
fn the_short_forms_of_a_component_are_spelled_out() {
    let svelte = |[n, pair, attribute, bound]: [&str; 4]| {
        format!(
            "== a.svelte\n<script>\nconst {n} = 1;\nconst o = {{ a, {pair} }}, s = `${{{n}}}`;\nf(a, {n}, ${n});\n</script>\n\
             <p title=\"a {{{n}}}\" on:click={{() => f({{ {pair} }})}} id={{{n}}} {attribute}>{{{n}}}</p>\n\
             <Cell use:x={{{{ {pair} }}}} bind:{bound} />\n"
        )
    };
    let request = with_via(rename("a.svelte", "size", "most"), r#""-""#);
    let expected = svelte(["most", "size: most", "size={most}", "size={most}"]);
    let receipt = check(&svelte(["size", "size", "{size}", "size"]), &request, &expected);
    assert!(receipt.contains("left: unchecked: scopes and types in svelte\n"), "{receipt}");
    let vue = |[n, pair, bound, dashed]: [&str; 4]| {
        format!(
            "== a.js\nexport const {n} = 1\n== a.vue\n<script setup>\nimport {{ {n} }} from './a.js'\n</script>\n\
             <template><{n} :a=\"{{ {pair} }}\" :{bound}>{{{{ {n} }}}}</{n}><{dashed}></{dashed}><my-row-b/></template>\n"
        )
    };
    let request = with_via(rename("a.js", "MyRow", "Line"), r#""-""#);
    let expected = vue(["Line", "MyRow: Line", "MyRow=\"Line\"", "Line"]);
    check(&vue(["MyRow", "MyRow", "MyRow", "my-row"]), &request, &expected);
}

#[test]
fn a_java_file_follows_its_type() {
    let project = "== p/A.java\npublic class A {\n  A() {}\n  class Inner {}\n}\n";
    let by_hand = r#"{"op":"move","file":"p/A.java","to":"p/B.java"}"#;
    for request in [rename("p/A.java", "A", "B"), rename("p/A.java", "A", "B") + by_hand] {
        let scratch = Scratch::new(&files(project));
        scratch.write(".@edit", &request).unwrap();
        let text = std::fs::read_to_string(scratch.tree.path().join("p/B.java")).unwrap();
        assert_eq!(text, files(project)[0].1.replace('A', "B"));
        assert!(!scratch.tree.path().join("p/A.java").exists());
    }
    check(project, &rename("p/A.java", "Inner", "In"), &project.replace("Inner", "In"));
    refused(&format!("{project}== p/B.java\n"), &rename("p/A.java", "A", "B"), "p/B.java");
}

#[test]
fn what_could_not_be_resolved_is_told() {
    let project = "== A.java\nclass A {\n  int n;\n  int f(int m) { return n; }\n}\n";
    let request = with_via(rename("A.java", "A.n", "m"), r#""-""#);
    let told = "name_in_use: `m` was in use already, and one may now hide the other: A.java:3";
    assert_eq!(warnings(project, &request), told);
    let project = "== a.py\ndef f(): pass\n== b.py\nfrom a import f\nf()\ndef (\n";
    let receipt = Scratch::new(&files(project)).write(".@edit", &rename("a.py", "f", "g")).unwrap();
    assert!(receipt.contains("left: unchecked: what does not parse in b.py\n"), "{receipt}");
    let told = warnings("== a.ts\nconst o: Ambient = { go() {} }\n", &rename("a.ts", "go", "run"));
    assert!(told.contains("at a.ts:1 overrides a member of a type that was not found"), "{told}");
    let told = warnings(
        "== A.java\nclass A {\n  @Override\n  void go() {}\n}\n",
        &rename("A.java", "go", "run"),
    );
    assert_eq!(told, "outside_base: what is overridden at A.java:3 must have the new name too");
    let project = "== a.go\npackage a\ntype T struct{}\nfunc (T) Close() {}\n";
    let receipt =
        check(project, &rename("a.go", "T.Close", "End"), &project.replace("Close", "End"));
    assert!(receipt.contains("left: unchecked: interfaces outside the workspace\n"), "{receipt}");
    let told = warnings("== a.rb\ndef f\nend\n", &moving("f", "a.rb", "b.rb"));
    assert_eq!(told, "uses_unchecked: what the moved code needs in b.rb cannot be told in ruby");
}

#[test]
fn ordinary_variables_have_names_and_no_rows() {
    let project = "== a.py\ntry:\n    app, db = make()\nexcept E:\n    app = None\n== b.py\nfrom a import app\n";
    check(project, &rename("a.py", "app", "site"), &project.replace("app", "site"));
    let script = "== a.js\nexport const { HOST, ports: [port] } = process.env\nlet count\n== b.js\nimport { HOST } from './a'\n";
    let expected = script.replace("{ HOST,", "{ HOST: NAME,").replace("{ HOST }", "{ NAME }");
    check(script, &rename("a.js", "HOST", "NAME"), &expected);
    for (project, path, rows) in [(project, "a.py", 2), (script, "a.js", 3)] {
        let scratch = Scratch::new(&files(project));
        let count =
            |view: &str| scratch.read(&format!("{path}.@{view}")).unwrap().lines().count() - 1;
        assert_eq!((count("outline"), count("outline,fields")), (0, rows));
    }
}

#[test]
fn a_move_that_changes_a_meaning_is_refused() {
    let request = moving("f", "a.py", "b.py");
    for (project, why) in [
        ("== a.py\nN = 1\ndef f(): return N\n== b.py\nN = 2\n", "uses `N`, which means"),
        ("== a.py\ndef f(): return len\n== b.py\ndef len(): pass\n", "uses `len`"),
        ("== a.py\nfrom x import y\ndef f(): y()\n== b.py\nfrom z import y\n", "uses `y`"),
        ("== a.py\ndef f(): pass\n== b.py\ndef g(): f()\n", "`f` at b.py:1 would come to mean it"),
        (
            "== a.py\nn = 1\ndef f():\n    global n\n    n += 1\n== b.py\nfrom a import n\n",
            "global `n`",
        ),
        ("== a.py\nn = 1\ndef f():\n    global n\n    n = 2\n== b.py\n", "global `n`"),
    ] {
        refused(project, &request, why);
        let told = warnings(project, &request.replace('}', r#","force":true}"#));
        assert!(told.starts_with("changed_meaning: ") && told.contains(why), "{told}");
    }
    for (project, told) in [
        ("== a.py\nimport os\nN = 1\ndef f(): os, N, f\n== b.py\nimport os\nfrom a import N\n", ""),
        ("== a.py\ndef f():\n    global n\n    n = 1\n", ""),
        (
            "== a.py\ndef f(): __file__\n",
            "changed_meaning: in b.py, these depend on the file: __file__",
        ),
        (
            "== a.py\nfrom __future__ import annotations\ndef f() -> int: pass\n",
            "needs_import: b.py lacks annotations (of __future__)",
        ),
    ] {
        assert_eq!(warnings(project, &request), told);
    }
    let told =
        warnings("== p/a.py\ndef f():\n    from . import c\n", &moving("f", "p/a.py", "b.py"));
    assert_eq!(told, "changed_meaning: in b.py, these depend on the file: c");
}

#[test]
fn a_go_type_that_loses_a_method_names_the_interface_that_it_fitted() {
    let project = "== a.go\npackage a\ntype I interface{ Go() }\ntype J interface{ Go(); Stop() }\n\
        type T struct{}\nfunc (T) Go() {}\nvar _ I = T{}\n";
    let told = warnings(project, r#"{"file":"a.go","symbol":"T.Go","op":"delete"}"#);
    assert_eq!(told, "still_used: T.Go, maybe for the interface at a.go:2");
}
