use proptest::prelude::*;

use super::*;

fn is_layout(extension: &str, old: &str, new: &str) -> bool {
    let language = Language::by_name(format!("a.{extension}").as_ref());
    tokens(old.as_bytes(), language) == tokens(new.as_bytes(), language)
}

#[test]
fn what_formatters_do_is_layout() {
    for (extension, old, new) in [
        (
            "rs",
            "fn f<'a>(a:&'a u8)->u8{g(a,b)}",
            "fn f<'a>(a: &'a u8) -> u8 {\n g(\n a,\n b,\n )\n}",
        ),
        (
            "py",
            "def f(a):\n  x = 'y'\n  g(a)\n",
            "def f(\n    a,\n):\n    x = \"y\"\n\n    g(\n a,\n)\n",
        ),
        ("py", "x = a + \\\n b\nif c and d:\n e\n", "x = (\n a + b\n)\nif (\n c\n and d\n):\n e\n"),
        (
            "py",
            "def f() -> a | b:\n x: a = c, d\n assert x, y",
            "def f() -> (\n a | b\n):\n x: (\na\n) = (\nc,\nd,\n)\n assert x, (\ny\n)",
        ),
        ("py", "for a in b + c:\n d", "for a in (\n b + c\n):\n d"),
        ("rs", "fn f<A, B>() where A: B {}", "fn f<\nA,\nB,\n>()\nwhere\n A: B,\n{}"),
        ("rs", "f(|a| g(a), || b)", "f(|a| {\n g(a)\n}, || { b })"),
        (
            "rs",
            "match a { 1 => b(), 2 => return c, _ => d }",
            "match a { 1 => { b() } 2 => { return c; }, _ => { d } }",
        ),
        ("py", "from a import b, c\n", "from a import (\n    b,\n    c,\n)\n"),
        ("ts", "const a = 'x'\nif (a) f(a)\n", "const a = \"x\";\nif (a)\n  f(a);\n"),
        ("js", "function f() { return 1 }", "function f() {\n  return (\n 1\n );\n}\n"),
        ("go", "func f(a int){\nx:=1\ng(x)\n}", "func f(a int) {\n\tx := 1\n\n\tg(x)\n}"),
        ("c", "int f(){return 1;}\n", "int f()\n{\n  return 1;\n}\n"),
        ("json", "{\"a\":[1,2]}", "{\n  \"a\": [\n 1,\n 2\n ]\n}\n"),
        ("md", "one two\nthree\n", "one\ntwo three\n"),
        ("txt", "a\r\nb\r\n", "a\nb\n"),
    ] {
        assert!(is_layout(extension, old, new), "{old}");
    }
}

#[test]
fn space_that_means_something_is_no_layout() {
    for (extension, old, new) in [
        ("py", "if a:\n  b\n  c\n", "if a:\n  b\nc\n"),
        ("py", "x = 'a b'", "x = 'a  b'"),
        ("py", "x = '''a\n\nb'''", "x = '''a\nb'''"),
        ("py", "x = (a,)", "x = (a)"),
        ("py", "x = y[a,]", "x = y[a]"),
        ("py", "x = a,\ny = 1", "x = a\ny = 1"),
        ("py", "x = a,", "x = a"),
        ("py", "x = (a + b) * c", "x = a + b * c"),
        ("py", "x = a == (b or c)", "x = a == b or c"),
        ("py", "if a != (b or c):\n d", "if a != b or c:\n d"),
        ("py", "if (a or b) == c:\n d", "if a or b == c:\n d"),
        ("py", "x = (a or b) == c", "x = a or b == c"),
        ("py", "if a in (b or c):\n d", "if a in b or c:\n d"),
        ("py", "f = lambda a=(b, c): a", "f = lambda a=b, c: a"),
        ("js", "x = a >= (b || c);", "x = a >= b || c;"),
        ("rs", "f(|a| { g(a); })", "f(|a| g(a))"),
        ("rs", "f(|a| { a + b } * c)", "f(|a| a + b * c)"),
        ("rs", "f(a | { b || c })", "f(a | b || c)"),
        ("rs", "match a { _ => { b(); } }", "match a { _ => b() }"),
        ("rs", "m! { () => {{ a }} }", "m! { () => { a } }"),
        ("py", "assert (a, b)", "assert a, b"),
        ("rs", "f::<'a>(\"a b\")", "f::<'a>(\"ab\")"),
        ("rs", "r#\"a\" b\"#", "r#\"a\"  b\"#"),
        ("rs", "g('\"', \"a b\")", "g('\"', \"a  b\")"),
        ("rs", "{ f(); }", "{ f() }"),
        ("rs", "a && b", "a & &b"),
        ("js", "return a", "return\na"),
        ("js", "if (a) b()", "if (a);\nb()"),
        ("js", "a\n(b)", "a;\n(b)"),
        ("js", "x = /a b/", "x = /ab/"),
        ("js", "x = /a  b/", "x = /a b/"),
        ("js", "`${a ? `b c` : d}`", "`${a ? `b  c` : d}`"),
        ("js", "[a,,]", "[a,]"),
        ("c", "#define A (x)\n", "#define A(x)\n"),
        ("c", "#define A 1\nint b;", "#define A 1 int b;"),
        ("c", "a - -b", "a--b"),
        ("go", "if a < -b {}", "if a <-b {}"),
        ("go", "x := f(a)", "x := f(a\n)"),
        ("go", "func f() {}", "func f()\n{}"),
        ("rs", "m!(a => b)", "m!(a = > b)"),
        ("rs", "m!(b\"x\", 1.5)", "m!(b \"x\", 1.5)"),
        ("java", "x = a >> b;", "x = a > > b;"),
        ("c", "x = 1e-3;", "x = 1e -3;"),
        ("kt", "a\n-b", "a - b"),
        ("yaml", "a:\n  b: 1\n", "a:\nb: 1\n"),
        ("sh", "a b\n", "a\nb\n"),
        ("mk", "\ta\n", "  a\n"),
        ("css", "a .b {}", "a.b {}"),
        ("sql", "select 'a b'", "select 'a  b'"),
        ("dart", "f('a b')", "f('a  b')"),
        ("scala", "if a then\n  b\n  c\n", "if a then\n  b\nc\n"),
    ] {
        assert!(!is_layout(extension, old, new), "{old}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_text_loses_a_letter(
        code in r#"([a(){}\[\],;:=/#r`'"\\$|> \n]|=>|return|import|where){0,40}"#,
        extension in "py|js|rs|c|go|toml",
    ) {
        let language = Language::by_name(format!("a.{extension}").as_ref());
        let letters = |token| match token {
            LayoutToken::Text(text) | LayoutToken::Quoted(text) => text.find_iter("a").count(),
            LayoutToken::Indent(_) | LayoutToken::Gap => 0,
        };
        let found: usize = tokens(code.as_bytes(), language).into_iter().map(letters).sum();
        prop_assert_eq!(found, code.matches('a').count());
    }
}
