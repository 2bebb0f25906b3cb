//! The outline of a directory.

use crate::testing::Scratch;

/// The map's first path and symbol.
fn first(files: &[(&str, &str)]) -> String {
    let map = Scratch::new(files).read(".@outline").unwrap();
    map.lines().take(2).collect()
}

#[test]
fn an_import_says_which_namesake_is_meant() {
    for (extension, declaration, user) in [
        ("ts", "export class Ctx {}\n", "import { Ctx } from './z/main.js'\nnew Ctx()\n"),
        ("js", "class Ctx {}\n", "const { Ctx } = require('./z/main')\nnew Ctx()\n"),
        ("py", "class Ctx: pass\n", "from .z.main import (\n    Ctx,\n)\nCtx()\n"),
        ("py", "class Ctx: pass\n", "import z\nz.Ctx()\n"),
        ("rs", "pub struct Ctx;\n", "use crate::z::main::Ctx;\nfn f(_: Ctx) {}\n"),
        ("go", "package z\ntype Ctx struct{}\n", "package p\nfunc f(c z.Ctx) {}\n"),
        ("java", "class Ctx {}\n", "import z.Ctx;\nclass U { Ctx c; }\n"),
    ] {
        let [other, main, using] = ["a/other", "z/main", "u"].map(|it| format!("{it}.{extension}"));
        let found = first(&[(&other, declaration), (&main, declaration), (&using, user)]);
        assert!(found.starts_with(&main) && found.ends_with("Ctx"), "{user}: {found}");
    }
}

#[test]
fn a_word_that_is_not_imported_is_no_reference() {
    let user = "import { real } from './b'\nlet x = real(src, src, src)\n";
    let files =
        [("a.ts", "const src = 1\n"), ("b.ts", "export function real() {}\n"), ("c.ts", user)];
    assert_eq!(first(&files), "b.ts fn real");
}

#[test]
fn tests_and_generated_code_come_last_however_much_they_are_used() {
    let user = "from gen import made\nfrom helper import aid\nmade(aid(), aid(), made())\n";
    let files = [
        ("gen.py", "# Generated. DO NOT EDIT.\ndef made(): pass\n"),
        ("tests/helper.py", "def aid(): pass\n"),
        ("tests/user.py", user),
        ("z.py", "def own(): pass\n"),
    ];
    assert_eq!(first(&files), "z.py fn own");
}

#[test]
fn overloads_are_listed_once_by_a_name_that_reads() {
    let scratch = Scratch::new(&[("a.py", "@overload\ndef f(a): ...\ndef f(a, b): pass\n")]);
    assert!(scratch.read(".@outline").unwrap().starts_with("a.py\n fn f\nleft out: 0"));
    assert!(scratch.read("a.py.@symbol/f").is_ok());
}
