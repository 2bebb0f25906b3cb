//! The scanners' spans, on what is most apt to mislead each.

use proptest::prelude::*;

use crate::tests::{facts, members, outline};

#[rustfmt::skip]
const OUTLINES: &[(&str, &str, &str)] = &[
    ("a.css", "/* Doc. */\na:hover,\n.b::after {\n  content: \"}\";\n  background: url(//x/{.png);\n}\n@media (min-width: 1px) {\n  .c\\{ { top: 0 }\n}\n@keyframes spin {\n  to { top: 0 }\n}\n", "a:hover, .b::after 1-6, media (min-width: 1px) 7-9, .c\\{ 8-8, keyframes spin 10-12"),
    ("a.scss", "$m: (\n  a: 1, // don't\n);\n@mixin pad($n) {\n  $local: 1;\n  @if $n { .a-#{$n} { top: #{$n}px } }\n}\n.card {\n  font: { size: 1px; }\n  &:hover {\n    top: 0\n  }\n}\n", "$m 1-3, pad 4-7, .a-#{$n} 6-6, .card 8-13, &:hover 10-12"),
    ("a.proto", "option (a) = { b: 1 };\n// Doc.\nmessage A {\n  enum B { C = 0; }\n  string message = 1 [(v) = { a: \"}\" }];\n};\nservice S {\n  rpc Get(A) returns (A);\n  rpc Put(A) returns (A) {\n    option x = 1;\n  }\n}\n", "A 2-6, B 4-4, S 7-12, Get 8-8, Put 9-11"),
    ("a.tf", "variable \"n\" {}\nlocals {\n  a = [\n    \"${f(\"}\")} $${\",\n  ]\n}\n# Doc.\nresource \"vpc\" \"main\" {\n  text = <<-END\n    } \"\n  END\n  tags {\n  }\n}\ndata \"ami\" \"x\" {\n}\n", "var.n 1-1, local.a 3-5, vpc.main 7-14, data.ami.x 15-16"),
    ("a.sql", "-- Doc.\nCREATE TABLE IF NOT EXISTS app.\"user\" (\n  a text DEFAULT ';\\'\n);\ncreate function f() returns int as $x$\nbegin return 1; end;\n$x$ language plpgsql;\nALTER TABLE ONLY t\n  ADD b int;\nCOPY t FROM stdin;\nit's\n\\.\nCREATE UNIQUE INDEX i ON t (a);\n", "app.user 1-4, f 5-7, t 8-9, i 13-13"),
    ("a.sql", "CREATE TRIGGER t AFTER INSERT ON a BEGIN\n  SELECT CASE WHEN 1 THEN 2 END;\n  SELECT 1;\nEND;\nCREATE VIEW v AS SELECT 1;\n", "t 1-4, v 5-5"),
    ("a.sql", "DELIMITER $$\nCREATE DEFINER=`a`@`b` PROCEDURE p()\nBEGIN\n  SELECT 'it\\'s'; # don't\nEND$$\nDELIMITER ;\nCREATE TABLE `t` (a int);\n", "p 2-5, t 7-7"),
    ("a.sql", "CREATE PROC [dbo].[p] AS\nSELECT 1;\nSELECT 2;\nGO\nCREATE TABLE t (a int)\nGO\n", "dbo.p 1-3, t 5-5"),
    ("Makefile", "A := 1 \\\n  2\n# Doc.\n.PHONY: all\nall: $(B:.c=.o)\n\ta\n\n# Still.\nifdef X\n\tb\nendif\n\nall: C = 1\ndefine run\nx: y\nendef\n%.o a.d: %.c ; cc\nexport D ?= a:b\n", "A 1-2, all 3-11, run 14-16, %.o a.d 17-17, D 18-18"),
    ("Dockerfile", "# syntax=x\nARG V=1\n# Doc.\nFROM --platform=a b:1 AS build\nRUN a \\\n# note\n from b\nRUN <<END\nFROM no\nEND\n\nfrom alpine:3.1\nCMD a\n", "V 2-2, build 3-10, alpine:3.1 12-13"),
    ("a.dart", "import 'a' show b;\n/// Doc.\n@A.b(1)\nfinal class A<T> {\n  A.of(this.a) : b = {}, c = 1 {\n  }\n  int get n => {'${m['}']}': r'\\'}.length;\n  @override\n  bool operator ==(Object o) {\n  }\n  (int, int) Function(int) f<U>(U u) async {\n  }\n}\ntypedef F = void Function();\nvoid main() {\n  test('adds', () {\n  });\n}\n", "A 2-13, of 5-6, n 7-7, operator== 8-10, f 11-12, F 14-14, main 15-18, adds 16-17"),
    ("a.ex", "defmodule A.B do\n  @moduledoc \"\"\"\n  def no do\n  \"\"\"\n  @doc \"Doc.\"\n  @spec f!(a) ::\n          b\n  def f!(<<?\", b>>), do: :end\n  def f!(a) when a > 1 do\n    fn -> ~r/\"#{a.end}/ end\n  end\n\n  defp f!(a, b),\n    do:\n      a\n      |> g(<<b>>)\n  test \"adds\" do\n  end\nend\n", "A.B 1-19, f! 5-11, f! 13-16, adds 17-18"),
    ("a.scala", "package a\n/** Doc. */\n@A(1)\nsealed class A(a: Int)\n    extends B {\n  def f(a: Char = '}')\n      (b: B): C =\n    s\"${a + \"}\"}\"\n      .trim\n  def g: Int\n    def n_=(n: Int) = ???\n  type <:< = Int\n}\n", "A 2-13, f 6-9, g 10-10, n_= 11-11, <:< 12-12"),
    ("a.scala", "object A:\n  def f =\n    val a = 1\n    a\n  end f\n\n  given Ord[Int] with\n    def g = 1\n  extension (a: B)\n    def h = 2\nend A\nval v = 1\n", "A 1-11, f 2-5, Ord[Int] 7-8, g 8-8, extension B 9-10, h 10-10, v 12-12"),
    ("a.scala", "class A {\n  def f = g(start, end)\n\n  {\n  }\n}\n", "A 1-6, f 2-2"),
    ("a.sql", "CREATE CAST (a AS b) WITH FUNCTION f(a);\nCREATE PUBLICATION p FOR TABLE t;\ncreate view v as select case when a then b end;\n", "v 3-3"),
    ("a.html", "<!doctype html>\n<BODY>\n<!-- <nav> -->\n<div id=app title=\"a > b\">\n  <h1>One <b>two</b></h1><p>a<br>\n  <div></div>\n</div>\n<script>\nfunction f() { return '</div>' }\n</script>\n</body>\n", "body 2-11, #app 4-7, h1 One two 5-5, script 8-10, f 9-9"),
    ("a.vue", "<template>\n  <template v-if=\"a > b\">{{ a <b }}</template>\n  <Foo id=\"x\" />\n</template>\n<script setup lang=\"ts\" generic=\"T extends A<B>\">\n// Doc.\nfunction f(a: T) {\n}\n</script>\n<style lang=\"scss\">\n.a { // b\n}\n</style>\n<docs>\n<nav>\n</docs>\n", "template 1-4, #x 3-3, script 5-9, f 6-8, style 10-13, .a 11-12, docs 14-16"),
    ("a.svelte", "<script>\n  export let a;\n</script>\n<form on:submit={() => a > '}'}>\n  {#if a <b}{`</form>`}{/if}\n</form>\n{#snippet row(a)}\n{/snippet}\n", "script 1-3, a 2-2, form 4-6, row 7-8"),
    ("a.sql", "-- +goose Up\n-- Doc.\nCREATE TABLE a (b int);\n", "a 2-3"),
    ("a.sql", "CREATE FUNCTION f() AS $$ a; $$;\nCREATE VIEW v AS\nWITH a AS (b)\n\nSELECT 1\n/\n2;\n", "f 1-1, v 2-5"),
    ("a.sql", "CREATE VIEW v AS\nSELECT 1\nUNION ALL\nSELECT 2;\nCREATE POLICY p ON t FOR\nUPDATE USING (a);\n", "v 1-4, p 5-6"),
    ("a.ex", "@spec a() :: 1\n@spec b() :: 2\ndef a, do: 1\n@doc \"B.\"\n@limit 3\ndef b, do: 2\n", "a 3-3, b 6-6"),
    ("a.scala", "object A:\n  def f = x match\n  case 1 => 2\n  case _ =>\n    3\n    // b()\n  def g = 1\n", "A 1-7, f 2-5, g 7-7"),
    // An end that had to be guessed.
    ("a.sql", "CREATE PROC p AS SELECT 1\nGO\nCREATE PROC f AS BEGIN RETURN 1 END;\nCREATE TABLE t (a int);\n", "p 1-1, f 3-3?, t 4-4, partial"),
    ("a.sql", "CREATE TABLE t (a int)\nUPDATE u SET x = 1\nCREATE VIEW v AS\nSELECT 1\n\nSELECT 2;\n", "t 1-1?, v 3-4?, partial"),
    ("a.css", ".a {\n  top: 0;\n.b {\n}\n", ".a 1-2?, .b 3-4?, partial"),
    ("a.ex", "defmodule A do\n  def f do\n    if a do\n  end\nend\n", "A 1-5?, f 2-4?, partial"),
    ("a.sql", "CREATE TABLE a (b int)\nCREATE PROCEDURE p AS\n  n int;\nBEGIN NULL; END;\n", "a 1-1?, p 2-3?, partial"),
    ("a.html", "<main>\n<div id=a>\n{% if b %}<div>{% else %}<div class=c>{% endif %}</div>\n</div>\n</main>\n", "main 1-5, #a 2-4?, partial"),
    ("Makefile", "ifdef A\na: b\nelse\na: c\nendif\n\trun\n", "a 2-2?, a 4-6?, partial"),
];

#[test]
fn outlines_have_the_right_spans_however_they_are_saved() {
    let forms = OUTLINES.iter().flat_map(|(file, text, right)| {
        let windows = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
        [text.to_string(), windows].map(|form| (*file, outline(file, form), *right))
    });
    assert_eq!(forms.filter(|(_, found, right)| found != right).collect::<Vec<_>>(), []);
}

#[rustfmt::skip]
const FIELDS: &[(&str, &str, &str)] = &[
    ("a.css", ":root { --gap: 1px; top: 0 }", ":root.--gap"),
    ("a.proto", "message A { map<a, b> c = 1; oneof d { int32 e = 2; } reserved 3; enum E { F = 0; } }", "A.c A.e E.F"),
    ("a.tf", "module \"m\" {\n  a = 1\n  dynamic \"b\" {\n    c = 2\n  }\n}\n", "module.m.a module.m.b b.c"),
    ("a.sql", "CREATE TABLE t (\"a\" int, key varchar(9), PRIMARY KEY (a), KEY i (a));", "t.a t.key"),
    ("Dockerfile", "FROM a AS b\nENV C=\"d e=f\" G=1\n", "b.C b.G"),
    ("a.dart", "class A { int x = 0, y = 0; }", "A.x A.y"),
    ("a.scala", "enum E:\n  case F, G\n", "E.F E.G"),
    ("a.dart", "class A { final Map<B, C> a = {}; void Function()? b; }\nenum E { c(1), d; }\n", "A.a A.b E.c E.d"),
    ("a.ex", "defmodule A do\n  @limit 3\nend\n", "A.limit"),
    ("a.scala", "case class A(a: Map[B, C]) {\n  val b = 1\n}\nenum E:\n  case F\n  case G(h: H)\n", "A.a A.b E.F E.G"),
];

#[test]
fn members_have_the_right_holders() {
    let all = FIELDS.iter().map(|(file, text, right)| (*file, members(file, text), *right));
    assert_eq!(all.filter(|(_, found, right)| found != right).collect::<Vec<_>>(), []);
}

/// Each `x` is code and each `y` is not.
#[rustfmt::skip]
const USES: &[(&str, &str)] = &[
    ("a.vue", "<template><a :b=\"x('y')\" c=\"y\" @d=\"x\">y {{ x }}</a></template><script>x // y\n</script><style>a { y: 0 }</style>"),
    ("a.svelte", "<a b=\"y {x}\" use:x {x}>y {#if x}{/if}</a><!-- y -->"),
    ("a.dart", "var a = 'y $x ${x('y')}' + r'$y'; // y"),
    ("a.ex", "x(\"y #{x}\", :x) # y"),
    ("a.tf", "a = \"y ${b.x}\" # y"),
];

#[test]
fn uses_are_found_in_templates_and_in_the_holes_of_strings() {
    for (file, text) in USES {
        let uses = facts(file, text).uses;
        for (at, letter) in text.match_indices(['x', 'y']) {
            assert_eq!(uses.contains(&(at..at + 1)), letter == "x", "{file} at {at}");
        }
    }
}

proptest! {
    #![proptest_config(lensfs_testing::cases(5000))]

    #[test]
    fn damaged_text_gives_spans_that_lie_within_it(
        (file, text, _) in prop::sample::select([OUTLINES, FIELDS].concat()),
        at in any::<prop::sample::Index>(),
        removed in prop_oneof![0..12usize, Just(1000)],
        added in prop::sample::select(vec!["", "}", "{", "(", ")", "\"", "<", "/*", "\\", "é", "\n", "\r", ":", "=", "@", ";", ".", ","]),
    ) {
        let at = at.index(text.len());
        let text = [&text[..at], added, &text[(at + removed).min(text.len())..]].concat();
        let facts = facts(file, &text);
        prop_assert!(facts.validity.is_clean() || file.ends_with(".vue") || file.ends_with(".svelte"));
        for symbol in facts.symbols.iter().chain(&facts.members) {
            prop_assert!(symbol.span.start <= symbol.name_span.start && symbol.name_span.end <= symbol.span.end);
            prop_assert!(symbol.span.end <= text.len());
            prop_assert!(symbol.signature(text.as_bytes()).len() <= text.len() * 8);
        }
    }
}
