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

const DUCKS: &str = "== a.py\nclass A:\n    def go(s): pass\nclass B:\n    def go(s): pass\n";

/// The `left:` line of a rename's receipt.
fn left(project: &str, request: &str) -> String {
    let receipt = Scratch::new(&files(project)).write(".@edit,brief", request).unwrap();
    receipt.lines().find_map(|it| it.strip_prefix("left: ")).unwrap().into()
}

#[test]
fn a_stand_in_is_followed_through_subclasses_modules_and_calls() {
    let request = rename("a.py", "A.go", "start");
    for code in [
        "class P:\n    def __init__(self): self.o = A()\n    def f(self): self.o.go()\nclass Q(P):\n    def __init__(self): self.o = B()\n",
        "class P:\n    def make(self): return A()\n    def f(self): self.make().go()\nclass Q(P):\n    def make(self): return B()\n",
        "out = A()\ndef f(): out.go()\n== b.py\nimport a\na.out = a.B()\n",
        "def f(n, o: A): o.go()\nf(1, B())\n",
        "class P:\n    def __init__(self, o: A): o.go()\nP(o=B())\n",
    ] {
        refused(&[DUCKS, code].concat(), &request, "receiver:\nB 1 a.py:4:");
    }
    assert_eq!(
        left(&[DUCKS, "def f(a: A): a.go()\ndef g(x): f(x)\ng([B()][0])\n"].concat(), &request),
        "1 another's; unchecked: whether a use also reaches a.py:4"
    );
    assert_eq!(left(&DUCKS.replacen("(s): pass", "(self): self.go()", 1), &request), "1 another's");
    assert_eq!(
        left(&[DUCKS, "def f(o): o.go()\n"].concat(), &with_via(request, r#""o""#)),
        "1 another's; unchecked: whether a use also reaches a.py:4"
    );
}

#[test]
fn a_rename_names_the_ignored_files_that_may_use_it() {
    let project = "== .gitignore\ngen.py\nout\nnode_modules\n== a.py\ndef f(): pass\n\
        == gen.py\nfrom a import f\n== out/deep/b.py\nf()\n== out/c.py\nff()\n== out/d.txt\nf\n\
        == node_modules/x/e.py\nf()\n";
    assert_eq!(
        left(project, &rename("a.py", "f", "g")),
        "unchecked: uses in ignored gen.py, out/deep/b.py"
    );
}

#[test]
fn every_way_to_copy_fields_counts_as_a_spread() {
    let types = "== a.ts\nexport interface A { id: 1; a: 1 }\nexport interface B { id: 1; b: 1 }\n";
    for code in ["(x: A): B => Object.assign({ b: 1 }, x)", "({ a, ...rest }: A) => rest"] {
        refused(&[types, code, "\n"].concat(), &rename("a.ts", "A.id", "key"), "B 1 a.ts:2:");
    }
    let classes = "== a.py\nclass A:\n    x: int\nclass B:\n    x: int\n";
    for code in ["B(**asdict(A()))", "B(**A().__dict__)", "B(**A().model_dump())"] {
        refused(&[classes, code, "\n"].concat(), &rename("a.py", "A.x", "y"), "B 1 a.py:4:");
    }
}

#[test]
fn a_class_takes_its_mangled_names_with_it() {
    let project = "== a.py\nclass A:\n    __x = 1\nA._A__x\n";
    check(project, &rename("a.py", "A", "C"), &project.replace('A', "C"));
}

#[test]
fn a_new_name_that_acts_at_a_distance_is_refused() {
    for (project, symbol, to, why) in [
        (
            "== a.py\ndef f(): pass\nclass A:\n    def g(s): f()\n",
            "f",
            "__f",
            "mangled within a class:\na.py:3:",
        ),
        ("== p/__init__.py\ndef f(): pass\n== p/sub.py\n", "f", "sub", "clashes"),
        (
            "== a.py\ndef f(): pass\n== c.py\nfrom b import g\nfrom a import *\n",
            "f",
            "g",
            "c.py:1:",
        ),
        (
            "== a.py\nclass A:\n    x = 1\nclass B:\n    y = 2\nclass C(A, B): pass\n",
            "A.x",
            "y",
            "a.py:4:",
        ),
        (
            "== a.go\npackage a\ntype A struct{ x int }\ntype B struct{ y int }\ntype C struct{ A; B }\n",
            "A.x",
            "y",
            "a.go:3:",
        ),
        (
            "== a.go\npackage a\ntype T int\nfunc (T) String() string\n",
            "T.String",
            "Text",
            "itself calls",
        ),
        ("== A.java\nclass A { static void main(String[] a) {} }\n", "main", "run", "itself calls"),
        ("== a.rs\nextern \"C\" {\n    fn abs(x: i32);\n}\n", "abs", "mine", "linker"),
        (
            "== a.py\nclass A:\n    def __len__(s): pass\nx.__len__()\n",
            "__len__",
            "size",
            "itself calls",
        ),
        (
            "== A.java\nclass A { void readObject(ObjectInputStream s) {} }\n",
            "readObject",
            "load",
            "itself calls",
        ),
        ("== a.rs\n#[no_mangle]\nfn f() {}\n", "f", "g", "linker"),
        ("== a.ts\ninterface A { a: 1 }\n== b.ts\ninterface A { b: 1 }\n", "A", "C", "b.ts:1:"),
    ] {
        refused(project, &rename(files(project)[0].0, symbol, to), why);
    }
    let parser = "== A.java\nclass A { void readObject() {} }\n";
    check(parser, &rename("A.java", "readObject", "load"), &parser.replace("readObject", "load"));
    let later = "== a.py\ndef f(): pass\n== c.py\nfrom a import *\nfrom b import g\n";
    assert_eq!(left(later, &rename("a.py", "f", "g")), "nothing");
}

#[test]
fn what_may_go_by_the_name_unseen_is_told() {
    for (project, symbol, told) in [
        (
            "== a.py\ndef cmd_go(): pass\nglobals()['cmd_' + n]\n",
            "cmd_go",
            "names put together at a.py:2",
        ),
        (
            "== a.py\ndef go_hook(): pass\ngetattr(m, f'{n}_hook')\n",
            "go_hook",
            "names put together at a.py:2",
        ),
        (
            "== a.js\nclass A { onOpen() {} f(n) { this[`on${n}`]() } }\n",
            "onOpen",
            "names put together at a.js:1",
        ),
        (
            "== a.rs\nfn get_a() {}\npaste! { [<get_ $n>]() }\n",
            "get_a",
            "names put together at a.rs:2",
        ),
        ("== a.py\nclass A:\n    def write(s): pass\n", "write", "callers outside the workspace"),
        ("== a.js\nconst n = 1\nwith (o) { f(n) }\n", "n", "the scope of `with` at a.js:2"),
        ("== a.js\nclass A { then() {} }\n", "then", "callers outside the workspace"),
        (
            "== a.js\nconst traps = { get() {} }\nnew Proxy({}, traps)\n",
            "get",
            "readers outside the workspace",
        ),
        (
            "== a.py\n@click.command()\ndef sync(): pass\n",
            "sync",
            "what `command` makes of the name",
        ),
        (
            "== a.rs\n#[derive(\n  Debug,\n  serde::Serialize,\n)]\nstruct A { x: u8 }\n",
            "A.x",
            "what `Serialize` makes of the name",
        ),
        (
            "== a.go\npackage a\nimport \"encoding/json\"\ntype T struct{ N int }\n",
            "T.N",
            "encoders, which go by a field's name",
        ),
    ] {
        assert_eq!(
            left(project, &rename(files(project)[0].0, symbol, "Other")),
            format!("unchecked: {told}")
        );
    }
    for (project, symbol) in [
        ("== a.py\ndef cmd_go(): pass\nx = 'cmd_', 'my_cmd_' + n\n", "cmd_go"),
        ("== a.py\n@functools.cache\ndef f(): pass\n", "f"),
        ("== a.rs\n#[derive(Clone, Debug)]\nstruct A { x: u8 }\n", "A.x"),
    ] {
        assert_eq!(left(project, &rename(files(project)[0].0, symbol, "other")), "nothing");
    }
    for (project, symbol, to, place) in [
        (
            "== a.rs\nstruct A;\nimpl A { fn dup(&self) {} }\nfn f() { |a| a.clone(); }\n",
            "A.dup",
            "clone",
            "a.rs:3",
        ),
        ("== a.rs\ntrait T { fn a(&self); }\ntrait U { fn b(&self); }\n", "T.a", "b", "a.rs:2"),
        ("== a.js\nfunction f() {}\n== b.js\nfunction g() {}\n", "f", "g", "b.js:1"),
    ] {
        let told = warnings(project, &rename(files(project)[0].0, symbol, to));
        assert!(told.starts_with("name_in_use: ") && told.ends_with(place), "{told}");
    }
}

#[test]
fn a_keyword_or_a_function_of_the_language_is_no_doubtful_use() {
    for (project, symbol, rest) in [
        ("== a.js\nclass A { delete() {} }\nnew A().delete(); delete x.y\n", "delete", "nothing"),
        ("== a.js\nclass A { get() {} get size() {} }\nnew A().get()\n", "get", "nothing"),
        (
            "== a.js\nclass A extends Map { keys() {} }\nnew A().keys(); Object.keys(x)\n",
            "keys",
            "1 another's",
        ),
        ("== a.py\ndef match(): pass\nmatch match():\n    case _: pass\n", "match", "nothing"),
    ] {
        let request = rename(files(project)[0].0, symbol, "other");
        assert_eq!(left(project, &request), rest);
        let receipt = Scratch::new(&files(project)).write(".@edit,brief", &request).unwrap();
        assert!(receipt.contains(" in 2 places\n"), "{receipt}");
    }
    let class = "== a.py\nimport re, mock\nclass A:\n    def __init__(self): self.flags = 1\n";
    let request = rename("a.py", "A.flags", "bits");
    assert_eq!(left(&[class, "re.compile(p, flags=1)\n"].concat(), &request), "1 another's");
    refused(&[class, "mock.Mock(flags=1)\n"].concat(), &request, "- 1 a.py:4:");
    refused(
        "== a.js\nclass A { delete() {} }\nx.delete()\n",
        &rename("a.js", "delete", "drop"),
        "x 1 a.js:2:",
    );
}

#[test]
fn a_move_that_parts_a_variable_from_its_writer_is_refused() {
    let counter = "== a.py\nn = 0\ndef bump():\n    global n\n    n += 1\ndef get(): return n\n";
    for symbol in ["get", "n"] {
        refused(counter, &moving(symbol, "a.py", "b.py"), "`n` is assigned at a.py:4");
    }
    let all = ["n", "bump", "get"].map(|it| moving(it, "a.py", "b.py")).concat();
    assert_eq!(warnings(counter, &all), "");
    let counter = "== a.js\nexport let n = 0\nfunction bump() { n++ }\nfunction get() { n }\n== b.js\nimport { n } from './a'\n";
    refused(counter, &moving("bump", "a.js", "b.js"), "`n` is assigned at a.js:2");
    assert_eq!(warnings(counter, &moving("get", "a.js", "b.js")), "");
    let starred = "== a.py\ndef f(): pass\n== b.py\n== c.py\nfrom x import f\nfrom b import *\n";
    refused(starred, &moving("f", "a.py", "b.py"), "`f` mean it in c.py");
}

#[test]
fn what_moved_code_had_from_its_place_is_told() {
    for (project, to, told) in [
        (
            "== a.py\ndef f(): pass\nx = f()\n",
            "a.py",
            "changed_meaning: it is now declared after it is needed at a.py:1",
        ),
        (
            "== a.js\nconst f = () => {}\nf()\n",
            "a.js",
            "changed_meaning: it is now declared after it is needed at a.js:1",
        ),
        ("== a.js\nfunction f() {}\nf()\n", "a.js", ""),
        (
            "== a.py\ndef f(): pass\n== t.py\npatch('p.a.f')\n",
            "b.py",
            "named_in_string: these look for it in a.py: t.py:1",
        ),
        (
            "== a.py\nimport xml.dom\ndef f(): xml.dom\n== b.py\nimport xml\n",
            "b.py",
            "needs_import: b.py lacks xml.dom",
        ),
        (
            "== a.ts\nexport class C {}\nfunction f() { new C() }\n== b.ts\nimport type { C } from './a'\n",
            "b.ts",
            "needs_import: b.ts lacks C (as a value)",
        ),
        (
            "== a.js\nfunction f() { import('./x') }\n",
            "d/b.js",
            "changed_meaning: in d/b.js, these depend on the file: import",
        ),
        ("== a.js\nfunction f() { import('./x') }\n", "b.js", ""),
        ("== lib.rs\nfn f() {}\n", "b.rs", "needs_import: no `mod` declares b.rs"),
        (
            "== lib.rs\nfn f() { 1.flush() }\nmod b;\n",
            "b.rs",
            "uses_unchecked: privacy and the traits in scope, for the code moved to b.rs",
        ),
        (
            "== a.go\npackage a\nfunc f() {}\n",
            "b_test.go",
            "changed_meaning: b_test.go is built under other conditions than a.go",
        ),
        (
            "== a.go\npackage a\nimport \"os\"\nfunc f() { os.Exit(1) }\n== b.go\npackage a\nimport \"os\"\n",
            "b.go",
            "unused_import: a.go must drop os",
        ),
    ] {
        assert_eq!(warnings(project, &moving("f", files(project)[0].0, to)), told);
    }
}

#[test]
fn each_target_of_an_unpacking_has_a_name() {
    let project = "== a.py\na, (b, *more) = make()\nprint(more)\n";
    check(project, &rename("a.py", "more", "rest"), &project.replace("more", "rest"));
}

#[test]
fn a_name_that_a_class_binds_only_sometimes_may_be_the_modules() {
    let request = rename("a.py", "N", "K");
    refused(
        "== a.py\nN = 1\nclass A:\n    if x:\n        N = 2\n    M = N\n",
        &request,
        "- 1 a.py:5:",
    );
    assert_eq!(left("== a.py\nN = 1\nclass A:\n    N = 2\n    M = N\n", &request), "2 another's");
}
