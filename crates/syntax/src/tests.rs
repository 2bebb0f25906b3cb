//! Whole parses: what is valid, what is not, and the symbols that come out.

use std::path::Path;

use proptest::prelude::*;

use crate::{Detail, Facts, InProcess, Job, Language, Parser};

pub fn facts(file: &str, text: impl AsRef<[u8]>) -> Facts {
    let language = Language::by_name(Path::new(file)).unwrap();
    let job = Job { language, text: text.as_ref(), detail: Detail::Uses };
    InProcess::default().parse(job, &|| false).unwrap()
}

/// Each symbol with its lines, and `?` if its span is in doubt.
pub fn outline(file: &str, text: impl AsRef<[u8]>) -> String {
    let (text, facts) = (text.as_ref(), facts(file, text.as_ref()));
    let line = |at: usize| 1 + lensfs_text::lines::count_newlines(&text[..at]);
    let rows = facts.symbols.iter().map(|symbol| {
        let doubt = if symbol.doubt.is_some() { "?" } else { "" };
        format!("{} {}-{}{doubt}", symbol.name, line(symbol.span.start), line(symbol.span.end - 1))
    });
    rows.chain(facts.gap.as_ref().map(|_| "partial".into())).collect::<Vec<_>>().join(", ")
}

/// Each member after its holder.
pub fn members(file: &str, text: &str) -> String {
    let Facts { symbols, members, .. } = facts(file, text);
    let paths = members.iter().map(|member| {
        let holder = member.within.map(|it| &members[it]).or(member.parent.map(|it| &symbols[it]));
        holder.map_or(member.name.clone(), |holder| format!("{}.{}", holder.name, member.name))
    });
    paths.collect::<Vec<_>>().join(" ")
}

#[rustfmt::skip]
const VALID: &[(&str, &str)] = &[
    ("a.py", "def f(n):\n    return (n +\n  1)\n"),
    ("a.py", "type A[T] = list[T]\nx = f'{a!r:{w}} {d['k']}'\nasync def f():\n    return [await x async for x in y]\n"),
    ("a.jsx", "export const a = <a>Help & advice</a>;\n"),
    ("a.js", "if (!module.parent) return;\nvar await = 010;\n"),
    ("a.js", "await import('a');\n"),
    ("a.ts", "interface I {\n  <T>(a: T): T\n  <T>(a: T, b: T): T\n}\nexport type * from 'a';\nlet n: import('b').B<1>;\n"),
    ("a.d.ts", "export const a: number;\n"),
    ("a.rs", "unsafe extern \"C\" { pub safe fn f(); }\nfn g() { let gen = c\"a\"; if let A(b) = c && d {} }\n"),
    ("a.rs", "m! {\n    /// Doc.\n}\nfn f() { r = a..b + 1; g((a < b) == c && d > 1, ..e); }\n"),
    ("a.rs", "fn f() { let async = try!(g()); }\n"),
    ("a.rs", "static A: &str = \"a \\\n    b\nc\";\nstatic B: &[u8] = b\"a\\\n\";\nstatic C: &str = r\"a\nb\";\n"),
    ("a.py", "a = 'a \\\nb' + \\\n    f'{c} \\\n'\n"),
    ("a.js", "let a = 'a \\\nb' + `\\\n`;\n"),
    ("a.toml", "a = \"\"\"a \\\n  b\"\"\"\n"),
    ("a.c", "#define A \\\n  1\nchar *a = \"a \\\nb\";\n"),
    ("a.cc", "char *a = \"a \\\nb\";\n"),
    ("a.php", "<?php $a = \"a \\\nb\";\n"),
    ("a.swift", "let a = \"\"\"\n  a \\\n  b\n  \"\"\"\n"),
    ("a.rb", "a = \"a \\\nb\" \\\n  'c'\n"),
    ("a.lua", "a = \"a \\\nb\"\n"),
    ("A.java", "class A { String a = \"\"\"\n  a \\\n  b\"\"\"; }\n"),
    ("a.yaml", "a: \"a \\\n  b\"\n"),
    ("a.json", "{\"a\": [1e+21, {}, []]}\n"),
    ("tsconfig.json", "{\n  // a\n  \"a\": [1,],\n}\n"),
    ("a.toml", "a = {\n  b = 1,\n}\n"),
    ("a.h", "#ifdef __cplusplus\nextern \"C\" {\n#endif\nint f(void);\n#ifdef __cplusplus\n}\n#endif\n"),
    ("a.c", "void f(void) {\n  each(p, l) {\n    g(va_arg(ap, char *));\n  }\n  list_for_each(p, l)\n    g(p);\n}\n"),
    ("a.c", "void f(void) {\n  if (a) {\n  }\n#ifdef B\n  else {\n  }\n#endif\n}\n"),
    ("a.c", "API const char * CALL f(int a UNUSED) NONNULL(1);\n"),
    ("a.c", "int f(int a) {\n  switch (a) {\n  case 1 ... 5:\n    return 1;\n  }\n}\n"),
    ("a.cc", "API void f(int n, Opts o = {}) {\n  Node** all = new Node*[n];\n}\n"),
    ("a.cc", "class A {\n  Q_OBJECT\n public slots:\n  void f() const LOCKS(mu_) override;\n};\n"),
    ("a.c", "typedef void (CALL *fn)(int);\nstruct s { int a; int : 3; };\nvoid f(void) {\n  g(va_arg(ap, void (*)(int)));\n  goto *p;\n}\n"),
    ("a.cc", "namespace API a {\nstruct A { API ~A(); };\nAPI std::vector<int> f() {\n  TRY { g(); } CATCH(x) { h(); }\n}\n}\n"),
    ("a.kt", "class A {val a = 1}\n"),
    ("a.zig", "const A = struct {\n    // None yet.\n};\n"),
    ("a.yaml", "{% if a %}\nb: {{ c }}:{{ d }}\n{% endif %}\n"),
    ("a.rb", "def f(r)\n  g(r.\n    end,\n    end: 1)\n  ending\nend\n"),
    ("a.go", "package a\n\nvar n = new(size(3))\n"),
    ("a.go", "package a\n\ntype T struct {\n\tA int\n}"),
    ("A.java", "class A { int f(Object o) { return switch (o) { case final String s -> 1; case S.Dot(int x) -> 2; default -> 0; }; } }\n"),
    ("a.kt", "class Pin { val code = 4 }\n\nfun f(x: Any) = when (x) {\n  is A if x.ok -> 1\n  else -> 0\n}\n"),
    ("a.kt", "fun f() {\n  val open = true\n  open.let { }\n}\n"),
    ("a.swift", "func f() -> R {\n    return .success(())\n}\n"),
    ("a.zig", "const A = opaque {};\nconst B = struct {};\n"),
    ("a.sh", "echo $((10#$n + 1))\nsort <<'L' 2>&1 | head -1\nb\nL\n"),
    ("a.yaml", "kind: Pod\n{{- if .Values.open }}\nport: {{ .Values.port }}\n{{- end }}\n"),
];

#[rustfmt::skip]
const BROKEN: &[(&str, &str)] = &[
    ("a.py", "def f():\n    n =\n    g(n)\n"),
    ("a.py", "for a in b:\n    pass\nelse:\n    break\n"),
    ("a.py", "class A:\n    return 1\n"),
    ("a.py", "if a:\n        b\n\tc\n"),
    ("a.js", "let a;\nlet a;\n"),
    ("a.js", "const a: number = 1;\n"),
    ("a.js", "import a from 'a';\nreturn;\n"),
    ("a.ts", "const a;\n"),
    ("a.tsx", "const a = <a></b>;\n"),
    ("a.rs", "fn f() { let a = 1 let b = 2; }\n"),
    ("a.rs", "fn f() { g(\"\\q\"); }\n"),
    ("a.rs", "fn f() {\n    let a =\n    let b = 2;\n}\n"),
    ("a.rs", "fn f() { a < b < c; }\n"),
    ("a.rs", "fn f() { a..0 = b; }\n"),
    ("a.rs", "impl A {\n    /// Doc.\n}\n"),
    ("a.json", "{\"a\": 1,}\n"),
    ("a.json", "// a\n{}\n"),
    ("a.json", "{\"a\": 01}\n"),
    ("tsconfig.json", "{\"a\": [,]}\n"),
    ("a.rb", "class A\n    g\n  end\nend\n"),
    ("a.toml", "a = 1\na = 2\n"),
    ("a.c", "void f(void) {\n  g(1)\n  h(2);\n}\n"),
    ("a.c", "void f(void) {\n  g(a b);\n}\n"),
    ("a.c", "#ifdef A\nint a;\n#else\nint b = ;\n#endif\n"),
    ("a.cs", "class A {\n#if B\n  int b;\n#else\n  void f( {}\n#endif\n}\n"),
    ("a.yaml", "a: {{ .b }}\nc: [1\n"),
];

#[test]
fn valid_code_is_clean_however_it_is_saved() {
    let is_refused = |(file, text): &&(&str, &str)| {
        let crlf =
            if file.ends_with(".sh") { text.to_string() } else { text.replace('\n', "\r\n") };
        let forms = [text.to_string(), format!("\u{feff}{crlf}")];
        forms.iter().any(|form| !facts(file, form).validity.is_clean())
    };
    assert_eq!(VALID.iter().filter(is_refused).collect::<Vec<_>>(), [&("", ""); 0]);
}

#[test]
fn broken_code_is_not_clean() {
    let passes = |(file, text): &&(&str, &str)| facts(file, text).validity.is_clean();
    assert_eq!(BROKEN.iter().filter(passes).collect::<Vec<_>>(), [&("", ""); 0]);
}

#[rustfmt::skip]
const OUTLINES: &[(&str, &str, &str)] = &[
    ("a.ts", "declare const a: 1;\nexport default f({\n  b: 1,\n})\n", "a 1-1, default 2-4"),
    ("a.ts", "describe.each(t)('sum', () => {\n  it(\"isn't\", async () => {})\n})\nre.test('a', () => {})\n", "sum 1-3, isn't 2-2"),
    ("a.js", "const a = () => {}\n\n// Next.\n;[a].map(b)\n", "a 1-1"),
    ("a.rb", "RSpec.describe Sum do\n  it 'adds' do\n  end\nend\nlist.describe 'a' do\nend\n", "Sum 1-4, adds 2-3"),
    ("A.java", "@interface Hook {\n  Class<?> target();\n}\n", "Hook 1-3, target 2-2"),
    ("a.kt", "package p\n\n@Retention(BINARY)\n@Target(CLASS, FUNCTION)\nannotation class Shaky\n", "Shaky 3-5"),
    ("a.kt", "class Blob\ninternal constructor(\n  val a: A,\n) : Base {\n  val size: Int\n    get() = 1\n}\n", "Blob 1-7, size 5-6"),
    ("a.cs", "class A\n{\n#if B\n  void F() { }\n#else\n  void G() { }\n#endif\n}\n", "A 1-8, F 4-4, G 6-6"),
    ("a.cc", "class A {\n  void f()\n      LOCKS(mu_);\n  int n_ GUARDED_BY(mu_);\n};\n// Doc.\nAPI void g() {}\n", "A 1-5, f 2-3, g 6-7"),
    ("a.c", "#if A\nint f(int a) {\n#else\nint f(long a) {\n#endif\n  return a;\n}\nint g;\n", "f 2-7?, f 4-7?, g 8-8"),
    ("a.c", "static __inline __pure u32 __f(u32 x)\n{\n}\n__api u32 __g(void);\n__api u32 __h(item *p);\n__type v __aligned(A * B);\n", "__f 1-3, __g 4-4, __h 5-5, v 6-6"),
    // Broken in mid-edit.
    ("a.js", "function a() {\n  let x = ;\n}\nclass B {\n  c( {\n  }\n  d() {}\n}\n", "a 1-3, B 4-8, c 5-6, d 7-7, partial"),
    ("a.ts", "function a() {\n  if (b) {\n    c()\n\nexport function d() {\n}\n", "a 1-3?, d 5-6, partial"),
    ("a.rs", "fn a() {\n    if b {\n}\n\nfn c() {\n}\n", "a 1-6?, c 5-6, partial"),
    ("a.go", "package a\n\nfunc a() {\n\t}\n\tb()\n}\n\nfunc c() {\n}\n", "a 3-4?, c 8-9?, partial"),
    ("a.cc", "namespace n {\nvoid a() {\n  if (b) {\n    c();\n}\n\n}\n", "n 1-7?, a 2-7?, partial"),
    ("a.cc", "namespace n {\nvoid a() {\n  if (b)\n    c();\n  }\n}\nint d;\n}\n", "n 1-6?, a 2-5?, d 7-7?, partial"),
    ("a.py", "def a():\n    b = = 1\n    c()\n\ndef d():\n    pass\n", "a 1-3, d 5-6, partial"),
    ("a.json", "{\n  \"a\": 1\n  \"b\": 2\n}\n", "a 2-2, b 3-3, partial"),
];

#[test]
fn outlines_have_the_right_spans() {
    let wrong = OUTLINES.iter().map(|(file, text, right)| (*file, outline(file, text), *right));
    assert_eq!(wrong.filter(|(_, found, right)| found != right).collect::<Vec<_>>(), []);
}

#[rustfmt::skip]
const FIELDS: &[(&str, &str, &str)] = &[
    ("a.rs", "struct S { a: u8 }\nenum E { A { b: u8 }, B(u8) }\n", "S.a E.A A.b E.B"),
    ("a.py", "class A:\n  a: int\n  b = c = 1\n  def __init__(self):\n    self.a = x = 1\n    if x:\n      self.d = 2\n  def f(self):\n    self.e = 1\n", "A.a A.b A.c A.d"),
    ("a.ts", "class A { a = 1; f = () => {}; constructor(private b: B, o: { no: 1 }) { this.a = 1; this.b = b; this.c = 2; this.c = 3 } }\ntype T = { d: { 'e': 1 } }\nenum E { F }\nfunction g(): { no: 1 } {}\n", "A.a A.b A.c T.d d.e E.F"),
    ("a.go", "package a\ntype T struct {\n\ta, b int\n\t*io.Reader\n}\nfunc f() { _ = struct{ no int }{} }\n", "T.a T.b T.Reader"),
    ("a.c", "typedef struct { int a, *b; int (*f)(void); struct { int c; } in; } T;\nenum { A };\n", "T.a T.b T.f T.in in.c A"),
    ("a.cc", "class A { int a = 1; void f(); enum E { B } e; };\n", "A.a A.e E.B"),
    ("A.java", "class A { int a; static final int B = 1, C = 2; record R(int d) {} enum E { F { void g() {} } } }\n", "A.a A.C R.d E.F"),
    ("a.cs", "class A { int a, b; event H c; record R(int D); enum E { F } }\n", "A.a A.b A.c R.D E.F"),
    ("a.kt", "class A(val a: Int, no: Int)\nenum class E {\n  B, C\n}\n", "A.a E.B E.C"),
    ("a.swift", "struct A {\n  let a: Int\n}\nenum E {\n  case b, c\n}\nprotocol P {\n  var d: Int { get }\n}\n", "A.a E.b E.c P.d"),
    ("a.rb", "class A\n  attr_reader :a, :b\nend\n", "A.a A.b"),
    ("a.php", "<?php class A { public $a; function __construct(private int $b, $no) {} } enum E { case C; }\n", "A.a A.b E.C"),
    ("a.zig", "const A = struct { a: u8 };\nconst E = enum { b };\nconst F = error{C};\nconst N = struct {};\n", "A.a E.b F.C"),
    ("a.json", "{\"a\": [1, {\"b\": []}], \"c\": {\"d\": {\"e\": 1}}}", "a.0 a.1 1.b d.e"),
    ("a.toml", "a = [1, { b.c = [2] }]\n", "a.0 a.1 1.b.c b.c.0"),
    ("a.yaml", "a:\n- 1\n- b: [x, {c: 1}]\n", "a.0 a.1 1.b b.0 b.1 1.c"),
];

#[test]
fn members_have_the_right_holders() {
    let wrong = FIELDS.iter().map(|(file, text, right)| (*file, members(file, text), *right));
    assert_eq!(wrong.filter(|(_, found, right)| found != right).collect::<Vec<_>>(), []);
}

#[test]
fn latin_1_and_a_bom_move_no_span() {
    assert_eq!(outline("a.py", b"# caf\xe9\ndef f():\n    return '\xe9\xe8'\n"), "f 2-3");
    assert_eq!(outline("a.rs", b"\xef\xbb\xbf/// \xe9\nfn f() {\n}\nfn g() {}"), "f 1-3, g 4-4");
    assert_eq!(outline("a.js", "\u{feff}#!/bin/node\r\nfunction f() {\r\n}\r\n"), "f 2-3");
}

proptest! {
    #![proptest_config(lensfs_testing::cases(1500))]

    #[test]
    fn damaged_text_gives_spans_that_lie_within_it(
        (file, text) in prop::sample::select(
            VALID.iter().copied().chain(OUTLINES.iter().chain(FIELDS).map(|case| (case.0, case.1))).collect::<Vec<_>>()
        ),
        at in any::<prop::sample::Index>(),
        removed in 0..12usize,
        added in prop::sample::select(vec!["", "}", "{", "(", "\"", "`", "/*", "\\", "é", "\n#else\n", "\r"]),
    ) {
        let at = at.index(text.len());
        let text = [&text[..at], added, &text[(at + removed).min(text.len())..]].concat();
        let facts = facts(file, &text);
        for symbol in facts.symbols.iter().chain(&facts.members) {
            prop_assert!(symbol.span.start <= symbol.name_span.start && symbol.span.end <= text.len());
            prop_assert!(symbol.signature(text.as_bytes()).len() <= text.len() * 8);
        }
    }
}
