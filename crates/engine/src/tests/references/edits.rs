//! Renames, moves, and the warnings about what an edit leaves.

use std::path::Path;

use super::{files, forms};
use crate::testing::Scratch;
use lensfs_references::{Certainty, Spot, uses_of};
use lensfs_search::Query;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::limits::QUERY_TIME;
use lensfs_workspace::source::Scope;

/// `expected` has the files that change, as they must be. Gives the brief receipt.
#[track_caller]
pub fn check(project: &str, request: &str, expected: &str) -> String {
    let receipts = forms(project).into_iter().zip(["\n", "\r\n"]).map(|(scratch, ending)| {
        let receipt = scratch.write(".@edit,brief", request).unwrap();
        let changed = files(expected);
        let same = files(project).into_iter().filter(|it| changed.iter().all(|new| new.0 != it.0));
        for (path, text) in same.chain(changed.iter().copied()) {
            let found = std::fs::read_to_string(scratch.tree.path().join(path)).unwrap();
            assert_eq!(found.trim_start_matches('\u{feff}'), text.replace('\n', ending), "{path}");
        }
        receipt
    });
    receipts.collect::<Vec<_>>().remove(0)
}

#[track_caller]
pub fn refused(project: &str, request: &str, words: &str) {
    let failure = Scratch::new(&files(project)).write(".@edit", request).unwrap_err();
    assert!(failure.to_string().contains(words), "{failure}");
}

pub fn rename(file: &str, symbol: &str, to: &str) -> String {
    serde_json::json!({ "op": "rename", "file": file, "symbol": symbol, "to": to }).to_string()
}

pub fn warnings(project: &str, request: &str) -> String {
    let receipt = Scratch::new(&files(project)).write(".@edit,brief", request).unwrap();
    receipt.lines().filter_map(|line| line.strip_prefix("warning: ")).collect::<Vec<_>>().join("\n")
}

#[test]
fn shorthands_imports_and_exports_keep_their_meaning() {
    check(
        "== a.ts\nexport function f() {}\nexport const o = { f }\n\
         == b.ts\nexport { f, f as h } from './a'\n\
         == c.ts\nimport { f, h } from './b'\nf(h)\n",
        &rename("a.ts", "f", "g"),
        "== a.ts\nexport function g() {}\nexport const o = { f: g }\n\
         == b.ts\nexport { g, g as h } from './a'\n\
         == c.ts\nimport { g, h } from './b'\ng(h)\n",
    );
    check(
        "== a.ts\nclass A { n = 1 }\nconst { n = 2 } = new A()\nuse(n)\n",
        &rename("a.ts", "A.n", "m"),
        "== a.ts\nclass A { m = 1 }\nconst { m: n = 2 } = new A()\nuse(n)\n",
    );
    check(
        "== a.rs\nstruct S { n: u8 }\nfn f(n: u8) { let S { ref mut n } = S { n }; }\n",
        &rename("a.rs", "S.n", "m"),
        "== a.rs\nstruct S { m: u8 }\nfn f(n: u8) { let S { m: ref mut n } = S { m: n }; }\n",
    );
    check(
        "== a.rs\nconst N: u8 = 1;\nfn f() { println!(\"N {N}\"); }\n",
        &rename("a.rs", "N", "M"),
        "== a.rs\nconst M: u8 = 1;\nfn f() { println!(\"N {M}\"); }\n",
    );
    check(
        "== a.go\npackage a\ntype T struct{}\ntype U struct{ T }\nfunc f(u U) { _ = U{T: u.T} }\n",
        &rename("a.go", "T", "V"),
        "== a.go\npackage a\ntype V struct{}\ntype U struct{ V }\nfunc f(u U) { _ = U{V: u.V} }\n",
    );
    check(
        "== a.py\n@dataclass\nclass A:\n    n: int\ndef f(n): return A(n=n).n + f(n=1)\n",
        &rename("a.py", "A.n", "m"),
        "== a.py\n@dataclass\nclass A:\n    m: int\ndef f(n): return A(m=n).m + f(n=1)\n",
    );
}

#[test]
fn overloads_and_overrides_change_too_and_are_named() {
    let project = "== a.py\nclass A:\n    @overload\n    def go(self): ...\n    @overload\n    \
        def go(self, x): ...\n    def go(self, x=1): pass\nclass B(A):\n    def go(self): pass\n";
    let receipt = check(project, &rename("a.py", "A.go", "run"), &project.replace("go", "run"));
    assert!(receipt.contains("renamed A.go to run in 4 places; with it B.go\n"), "{receipt}");
}

#[test]
fn via_takes_groups_or_lines() {
    let project = "== a.py\nclass A:\n    def go(self): pass\ndef f(x, y):\n    x.go()\n    y.go()\n    y.go()\n";
    let with = |via: &str| rename("a.py", "A.go", "run").replace('}', &format!(",\"via\":{via}}}"));
    refused(
        project,
        &rename("a.py", "A.go", "run"),
        "y 2\n a.py:5:y.go()\n 6:y.go()\nx 1 a.py:4:x.go()\n",
    );
    refused(project, &with(r#"["z"]"#), "`via` names `z`");
    let receipt = check(project, &with("[]"), &project.replacen("go", "run", 1));
    assert!(receipt.contains("left: 3 doubtful (y 2, x 1)\n"), "{receipt}");
    check(project, &with(r#"["x","a.py:5"]"#), &project.replacen("go", "run", 3));
}

#[test]
fn a_clash_is_refused() {
    for (project, symbol) in [
        ("== a.py\ndef f(): pass\ndef new(): pass\n", "f"),
        ("== a.py\ndef f(): pass\ndef g(new): f()\n", "f"),
        ("== a.py\ndef f(): pass\nnew(1)\n", "f"),
        ("== a.py\ndef f(): pass\n== b.py\nfrom a import f\nfrom os import new\n", "f"),
        ("== a.py\nclass A:\n    def new(s): pass\nclass B(A):\n    def f(s): pass\n", "f"),
        (
            "== a.py\nclass A:\n    def f(s): pass\n== b.py\nimport a\nclass B(a.A):\n    new = 1\n",
            "f",
        ),
        ("== a.go\npackage a\nfunc f() {}\n== b.go\npackage a\nvar new = 1\n", "f"),
        ("== a.rs\nstruct S;\nimpl S { fn f() {} }\nimpl S { fn new() {} }\n", "f"),
        (
            "== a.py\ndef f(): pass\n== b.py\ndef new(): pass\n== c.py\nfrom b import *\nfrom a import *\nnew()\n",
            "f",
        ),
        (
            "== a.ts\nexport const f = 1\n== b.ts\nexport const new2 = 1\nexport { new2 as new }\n== i.ts\nexport * from './a'\nexport * from './b'\n== m.ts\nimport { f } from './i'\n",
            "f",
        ),
        (
            "== a.go\npackage a\ntype A struct{ f int }\ntype B struct{ new int }\ntype D struct{ A; B }\nvar _ = D{}.f\n",
            "A.f",
        ),
        (
            "== a.go\npackage a\nfunc f() {}\n== b.go\npackage a\nimport \"x/new\"\nvar _ = new.X\n",
            "f",
        ),
        ("== a.rb\nclass A\n  def f\n  end\n  def new\n  end\nend\n", "f"),
    ] {
        refused(project, &rename(files(project)[0].0, symbol, "new"), "`new` clashes");
    }
    let project = "== a.py\ndef f(): pass\ndef g(new): pass\nclass A:\n    def new(s): f()\n";
    check(project, &rename("a.py", "f", "new"), &project.replace(" f(", " new("));
    refused(project, &(rename("a.py", "f", "h") + &rename("a.py", "g", "h")), "two renames");
}

#[test]
fn a_spelling_that_means_something_is_refused() {
    for (project, symbol, to, why) in [
        ("== a.tsx\nconst Box = 1\nconst a = <Box />\n", "Box", "box", "HTML tag"),
        ("== a.py\nclass A:\n    def f(s): pass\nA().f()\n", "f", "__f", "private"),
        ("== a.py\ndef f(): pass\n== b.py\nfrom a import *\nf()\n", "f", "_f", "import *"),
        ("== a.py\nclass A:\n    def __len__(s): pass\n", "__len__", "size", "itself calls"),
        ("== a.go\npackage a\nfunc f() {}\n", "f", "init", "itself calls"),
    ] {
        refused(project, &rename(files(project)[0].0, symbol, to), why);
    }
    let project = "== a.tsx\ntype Box = 1\nlet a: Array<Box>\n";
    check(project, &rename("a.tsx", "Box", "box"), &project.replace("Box", "box"));
}

#[test]
fn a_path_in_a_request_means_one_file() {
    let project = "== a.py\nx.go('go')\nclass A:\n    def go(s): pass\n== sub/a.py\nx.go('go')\n";
    let request = rename("a.py", "A.go", "run").replace('}', r#","via":["a.py:1"]}"#)
        + r#"{"file":"a.py","old":"'go'","content":"'run'"}"#;
    let receipt = check(project, &request, &project.replacen("go", "run", 3));
    assert!(receipt.ends_with("look it up:\n sub/a.py:1:x.go('go')\n"), "{receipt}");
}

#[test]
fn a_move_keeps_what_the_code_means() {
    let to = |symbol: &str, path: &str| {
        format!(r#"{{"op":"move","file":"a.{}","symbol":"{symbol}","to":"{path}"}}"#, &path[2..])
    };
    check(
        "== a.py\nclass A:\n    x = 1\n    def f():\n        return '''a\n        b'''\n",
        &to("f", "b.py"),
        "== a.py\nclass A:\n    x = 1\n== b.py\ndef f():\n    return '''a\n        b'''\n",
    );
    refused("== a.go\npackage a\nconst (\n\tA = iota\n\tB = 2\n)\n", &to("B", "b.go"), "a group");
}

#[test]
fn a_name_that_is_still_declared_but_out_of_reach_warns() {
    let old = |file: &str, old: &str, new: &str| {
        serde_json::json!({ "file": file, "old": old, "content": new }).to_string()
    };
    let project = "== a.ts\nexport function f() {}\n== i.ts\nexport { f } from './a'\n== m.ts\nimport { f } from './i'\n\
        == p/__init__.py\nimport os\nfrom .a import A\n== m.py\nimport os\nfrom p import A\nA().go()\n\
        == p/a.py\nclass A:\n    def go(s): pass\n    a = 1\n    b = 2\nclass B:\n    c = 3\n";
    assert_eq!(warnings(project, &old("a.ts", "export ", "")), "still_used: f at i.ts:1 m.ts:1");
    assert_eq!(warnings(project, &old("i.ts", "{ f }", "{}")), "still_used: f at m.ts:1");
    assert_eq!(warnings(project, &old("p/__init__.py", "import os", "")), "");
    assert_eq!(
        warnings(project, &old("p/__init__.py", "import A", "import B")),
        "still_used: A at m.py:2,3"
    );
    let moved =
        old("p/a.py", "    def go(s): pass", "") + &old("p/a.py", "c = 3", "def go(s): pass");
    assert_eq!(warnings(project, &moved), "still_used: A.go at m.py:3");
}

#[test]
fn what_cannot_be_renamed_says_why() {
    let project = "== a.rs\nmod b;\nstruct S;\nimpl std::fmt::Debug for S { fn fmt() {} }\nfn f() {}\n\
        == b.rs\n== a.json\n{\"k\": 1}\n== go.mod\nmodule m\n== a.go\npackage m\nfunc F() {}\n\
        == c/c.go\npackage c\nimport \"m\"\nvar _ = m.F\n";
    refused(project, &rename("a.rs", "fmt", "x"), "implements `Debug`");
    refused(project, &rename("a.rs", "b", "x"), "is a file's name too");
    refused(project, &rename("a.rs", "f", "S.x"), "the new name alone");
    refused(project, &rename("a.rs", "f", "f"), "already");
    refused(project, &rename("a.rs", "f", "match"), "would break it");
    refused(project, &rename("a.json", "k", "x"), "a name that code declares");
    refused(project, &rename("a.go", "F", "f"), "would not be exported");
}

#[test]
fn a_name_in_a_string_is_left_and_shown() {
    let project = "== a.py\ndef go(): pass\npatch('a.go')\n# go on\n";
    let expected = "named_in_string: these were left, and may look it up:";
    assert_eq!(warnings(project, &rename("a.py", "go", "run")), expected);
}

#[test]
fn text_that_means_the_name_is_quoted_and_other_text_is_counted() {
    let project = "== a.py
class A:
    def go(self): pass
    def b(self): 'Like `go`.'
class B:
    def go(self): 'Not `go`.'
def f(a: A, b: B):
    a.go()  # go on
    b.go()  # as b.go() does
    exec('make().go()')
    # see a.go
    # or c.go()
== a.md
Call pkg.A.go. Then go.
== a.go
package p
// Go starts it.
// Go on.
func Go() {}
";
    let receipt = |file, symbol| {
        Scratch::new(&files(project)).write(".@edit,brief", &rename(file, symbol, "Run")).unwrap()
    };
    let expected = "text that seems to mean it:
 a.py:9:exec('make().go()')
 a.py:3:def b(self): 'Like `go`.'
 a.py:10:# see a.go
 a.md:1
a.py +2 -2: 2 A.Run; 7 f
 2:def Run(self): pass
 7:a.Run()  # go on
";
    let python = receipt("a.py", "A.go");
    assert!(python.ends_with(expected), "{python}");
    assert!(receipt("a.go", "Go").contains("mean it:\n a.go:2:// Go starts it.\na.go +1"));
}

#[test]
fn a_refusal_quotes_the_comments_and_the_next_request_can_mend_them() {
    let project = "== a.py\nclass A:\n    def go(self): pass\ndef f(x):\n    x.go()\n# See A.go.\n";
    let request = rename("a.py", "A.go", "run");
    refused(project, &request, "seems to mean it:\n a.py:5:# See A.go.");
    let mend = r#"{"file":"a.py","old":"See A.go","content":"See A.run"}"#;
    let request = format!("{}\n{mend}", request.replace('}', r#","via":["x"]}"#));
    let receipt = check(project, &request, &project.replace("go", "run"));
    assert!(receipt.contains("left: nothing\na.py"), "{receipt}");
}

#[test]
fn moves_leave_tidy_files() {
    let to = |symbol: &str, to: &str| {
        let file = format!("a.{}", Path::new(to).extension().unwrap().display());
        serde_json::json!({ "op": "move", "file": file, "symbol": symbol, "to": to }).to_string()
    };
    let project = "== a.py\nimport os\n\n\n# Doc.\n@cache\ndef f():\n    os.x(g)\n\n\ndef g(): pass\n\n\n\
        def h(): pass\n== b.py\nX = 1\n\n";
    let receipt = check(
        project,
        &to("f", "b.py"),
        "== a.py\nimport os\n\n\ndef g(): pass\n\n\ndef h(): pass\n\
         == b.py\nX = 1\n\n\n# Doc.\n@cache\ndef f():\n    os.x(g)\n",
    );
    assert!(receipt.ends_with("warning: needs_import: b.py lacks os, g\n"), "{receipt}");
    check(
        project,
        &(to("h", "c.py") + &to("g", "c.py")),
        "== a.py\nimport os\n\n\n# Doc.\n@cache\ndef f():\n    os.x(g)\n== c.py\ndef h(): pass\n\n\ndef g(): pass\n",
    );
    let receipt = check(
        "== a.go\npackage a\n\n// F is.\nfunc F() { G() }\n\nfunc G() { F() }\n",
        &to("F", "b.go"),
        "== a.go\npackage a\n\nfunc G() { F() }\n== b.go\npackage a\n\n// F is.\nfunc F() { G() }\n",
    );
    assert!(!receipt.contains("warning"), "{receipt}");
    check(
        "== a.rs\nfn f() {}\n\nfn g() {}\n",
        &to("f", "a.rs"),
        "== a.rs\nfn g() {}\n\nfn f() {}\n",
    );
    refused("== a.rs\nfn f() {}\n== b.rs\nfn f() {}\n", &to("f", "b.rs"), "declares `f` already");
    refused("== a.rs\nfn f() {} fn g() {}\n", &to("f", "b.rs"), "shares its lines");
    refused("== a.ts\nclass A {\n  f() {}\n}\n", &to("f", "b.ts"), "would not parse");
}

#[test]
fn an_edit_that_leaves_uses_dangling_warns() {
    let project = "== a.py\ndef f(): pass\nclass A:\n    def go(self): pass\nclass B(A):\n    def go(self): pass\n\
        \x20   def stop(self): pass\n== b.py\nfrom a import f, B\nf()\nB().go()\ndef g(x): x.stop()\n";
    let delete = |symbol: &str| format!(r#"{{"file":"a.py","symbol":"{symbol}","op":"delete"}}"#);
    let by_hand = r#"{"file":"a.py","old":"def f(","content":"def e("}"#;
    assert_eq!(warnings(project, &delete("f")), "still_used: f at b.py:1,2");
    assert_eq!(warnings(project, by_hand), "still_used: f at b.py:1,2");
    assert_eq!(warnings(project, &delete("B.stop")), "still_used: B.stop, maybe at b.py:4");
    assert_eq!(warnings(project, &delete("B.go")), "", "it is inherited now");
    assert_eq!(warnings(project, r#"{"file":"a.py","op":"remove"}"#).lines().count(), 2);
    let everywhere = r#"{"glob":"*.py","old":"f","word":true,"all":true,"content":"e"}"#;
    assert_eq!(warnings(project, everywhere), "");
    let moved = r#"{"op":"move","file":"a.py","symbol":"f","to":"c.py"}"#;
    assert_eq!(warnings(project, moved), "still_used: f at b.py:1,2");
    let import = r#"{"file":"b.py","old":"from a import f, B","content":"from a import B\nfrom c import f"}"#;
    assert_eq!(warnings(project, &[moved, import].concat()), "");
    let java = "== A.java\nclass A {\n  void go() {}\n  void f() { go(); }\n}\n";
    let request = r#"{"file":"A.java","symbol":"go","op":"delete"}"#;
    assert_eq!(warnings(java, request), "still_used: A.go, maybe at A.java:2");
}

#[test]
fn a_server_settles_only_what_it_knows() {
    let text = "class A:\n    def go(s): pass\nclass B:\n    def go(s): pass\na.go(); b.go(); c.go(); d.go()\n";
    let scratch = Scratch::new(&[("a.py", text)]);
    let (scope, budget) = (Scope::default(), Budget::of(QUERY_TIME));
    let query =
        Query { workspace: scratch.workspace(), finder: None, scope: &scope, budget: &budget };
    let at =
        |path: &str, offset| Ok(vec![lensfs_lsp::Declared { path: path.into(), line: 1, offset }]);
    let declared = |nth| at("a.py", text.match_indices("go").nth(nth).map(|it| it.0));
    let oracle = |_: &[&Spot]| vec![declared(0), declared(1), at("/lib.py", None), Ok(vec![])];
    let sorted = uses_of(query, "A.go", &oracle).unwrap();
    let found: Vec<Certainty> = sorted.uses[2..].iter().map(|it| it.certainty).collect();
    use Certainty::*;
    assert_eq!(found, [Sure, Anothers, Anothers, Doubtful]);
}
