//! A line that ends in the comment `S` has a sure use, and one with `D` a doubtful one. No other has.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{files, forms};

#[track_caller]
fn check(name: &str, project: &str) {
    let mut expected = BTreeSet::new();
    for (path, text) in files(project) {
        for (number, line) in (1..).zip(text.lines()) {
            let mark =
                line.rsplit_once(['#', '/']).map(|it| it.1).filter(|it| ["S", "D"].contains(it));
            expected.extend(mark.map(|mark| format!("{path}:{number} {mark}")));
        }
    }
    for scratch in forms(project) {
        let answer = scratch.read(&format!(".@refs,json,limit=0/{name}")).unwrap();
        let (answer, mut found): (Value, _) =
            (serde_json::from_str(&answer).unwrap(), BTreeSet::new());
        for one in answer["declarations"].as_array().unwrap() {
            found.insert(format!("{}:{} S", one["path"].as_str().unwrap(), one["line"]));
        }
        for file in answer["files"].as_array().unwrap() {
            for one in file["matches"].as_array().unwrap() {
                let mark = if one["certainty"] == "sure" { "S" } else { "D" };
                found.insert(format!("{}:{} {mark}", file["path"].as_str().unwrap(), one["line"]));
            }
        }
        let (missing, extra): (Vec<_>, Vec<_>) =
            (expected.difference(&found).collect(), found.difference(&expected).collect());
        assert!(missing.is_empty() && extra.is_empty(), "expected {missing:?}, found {extra:?}");
    }
}

#[test]
fn a_python_method() {
    check(
        "Job.run",
        r#"
== src/pkg/__init__.py
from .core import Job as Job
== src/pkg/core.py
import subprocess, sys, typing as t
class Base:
    def run(self): pass  #S
class Job(Base):
    parent: "Job | None"
    def run(self):  #S
        super().run()  #S
        self.parent.run()  #S
    @classmethod
    def make(cls) -> t.Self: return cls.run  #S
class Timer:
    def run(self): self.run()
class Clock:
    def run(self): pass  #D
class Runs(t.Protocol):
    def run(self): ...  #D
def run(run): run()
def f(a: t.Optional[Job], b: Timer, c, d: list[Job], e: t.Any, p: Runs, u: Job | Clock):
    a.run()  #S
    b.run()
    c.run()  #D
    d[0].run()  #S
    [x.run() for x in d]  #S
    e.run()  #D
    p.run()  #D
    u.run()  #D
    subprocess.run(run=1)
    sys.stdout.run()  #D
    y = Timer()
    y = c
    y.run()  #D
== src/pkg/mixin.py
class Mixin:
    def run(self): pass  #S
class Needs:
    def go(self): self.run()  #D
== src/pkg/joined.py
from .mixin import Mixin
from .core import *
class Both(Mixin, Job): pass
== tests/test_it.py
import pkg
from pkg import Job as Task
from pkg.core import Timer
class Sub(Task): pass
Sub().run()  #S
pkg.Job.make().run()  #S
Timer().run()
class Lost(make_base()):
    def run(self): pass  #D
"#,
    );
}

#[test]
fn a_python_function_by_its_module() {
    check(
        "util.load",
        r#"
== util.py
__all__ = ["load"]  #S
def load(): pass  #S
def f(load): return load
def g():
    global load  #S
    return [load for load in ()]
== other.py
def load(): load()
== main.py
import json, util as u
from util import load as read  #S
read()  #S
u.load()  #S
json.load()
def h(module): module.load()  #D
"#,
    );
}

#[test]
fn a_typescript_method() {
    check(
        "Store.get",
        r#"
== package.json
{"name": "app", "dependencies": {"outside": "1"}}
== src/store.ts
export interface Source { get(): number }  //S
export class Store implements Source {
  get() { return [1].map(() => this.get()).length }  //S
}
export class Cache { size = 0; get() { this.get() } }  //D
export class Disk implements Source { get() { return 1 } }  //S
== src/index.ts
export * from './store.js'
export { Store as default } from './store'
== src/use.ts
import Shop, { Cache, type Source } from '.'
import { Store } from '@/store'
import { get } from 'outside'
async function f(a: Shop | undefined, b: Cache, c: any, m: Map<string, Shop>, p: Promise<Shop>) {
  a?.get()  //S
  b.get()  //D
  c.get()  //D
  m.get('')
  ;(await p)['get']()  //S
  new Store().get()  //S
  const { get: g } = new Shop()  //S
  const s: Source = { get: () => 1 }  //S
  take({ get() {} })  //D
  get()
}
"#,
    );
}

#[test]
fn a_class_with_another_shape_is_anothers() {
    check(
        "A.get",
        "
== a.ts
class A { a = 1; get() {} }  //S
class B { b = 1; get() { this.get() } }
interface C { c: 1; get(): void }
const c: C = { c: 1, get() {} }
",
    );
}

#[test]
fn a_module_is_foreign_only_if_it_cannot_be_the_workspaces() {
    // The scratch tree's root is called `source`.
    check(
        "a.f",
        "== __init__.py\n== a.py\ndef f(): pass  #S\n== b.py\nfrom source.a import f  #S\n",
    );
    check(
        "types.f",
        r#"
== package.json
{"types": "a.d.ts", "dependencies": {"own": "file:lib"}}
== src/types.ts
export function f() {}  //S
== src/b.ts
import { f } from 'types'  //S
import { f as g } from 'own'  //D
"#,
    );
}

#[test]
fn commonjs_exports() {
    check(
        "lib.parse",
        "
== lib.js
function parse() {}  //S
module.exports = { parse }  //S
== main.js
const { parse } = require('./lib')  //S
const lib = require('./lib')
lib.parse(JSON.parse(''))  //S
JSON.parse('')
function f(parse) { parse() }
",
    );
}

#[test]
fn a_rust_method() {
    check(
        "Walk.len",
        r#"
== Cargo.toml
[package]
name = "my-walk"
== src/lib.rs
mod walk;
mod more;
pub use crate::walk::Walk;
pub struct Other { len: usize }
impl Other { pub fn len(&self) -> usize { self.len } }
== src/walk.rs
pub struct Walk { len: usize }
impl Walk {
    pub fn new() -> Result<Self, ()> { todo!() }
    pub fn len(&self) -> usize { 0 }  //S
}
== src/more.rs
use std::sync::{Arc, MutexGuard};
use super::*;
impl Walk { fn f(&self) { self.len(); } }  //S
fn g(a: Arc<Walk>, b: &[Walk], c: Other, d: Option<Walk>, e: std::pin::Unknown<Walk>) {
    a.len();  //S
    b.len();
    c.len();
    if let Some(w) = d { assert_eq!(w.len(), 0); }  //S
    e.len();  //D
    let len = Walk { len: 1 }.len;
    b.iter().map(|w| w.len());  //D
}
macro_rules! m { ($w:expr) => { $w.len() } }  //D
macro_rules! n { ($len:expr) => { let w = Walk::new().unwrap();
    assert!(w.len() > $len);  //S
} }
== tests/it.rs
use my_walk::Walk as W;
fn t() -> Result<(), ()> { W::new()?.len(); Ok(()) }  //S
"#,
    );
}

#[test]
fn a_rust_trait_method() {
    check(
        "A.name",
        "
== lib.rs
trait Named { fn name(&self) {} }  //S
struct A; struct B; struct C;
impl Named for A { fn name(&self) {} }  //S
impl Named for B {}
impl Named for String { fn name(&self) {} }  //S
impl C { fn name(&self) {} }
fn f<T: Named>(t: T, d: &dyn Named, s: String) {
    t.name();  //S
    d.name();  //S
    B.name();  //S
    C.name();
    s.name();  //D
}
",
    );
}

const GO: &str = r#"
== go.mod
module example.com/m
== a/a.go
package a
import "os"
type Cmd struct{ subs []*Cmd }
type Flag struct{ Name string }
type List []*Cmd
func (l List) First() { l[0].Name() }  //S
type Big struct{ *Cmd }
func New() (*Cmd, error) { return nil, nil }
func (c *Cmd) Name() string { return "" }  //S
func f(c *Cmd, g Flag, b Big, file *os.File) {
	for _, s := range c.subs { s.Name() }  //S
	_ = Flag{Name: g.Name}
	b.Name()  //S
	file.Name()
	os.Open().Name()  //D
}
== main.go
package main
import x "example.com/m/a"
type Namer interface{ Name() string }  //D
func g(n Namer) {
	c, _ := x.New()
	c.Name()  //S
	n.Name()  //D
}
"#;

#[test]
fn a_go_method_and_the_interface_that_it_fits() {
    check("Cmd.Name", GO);
    check("Namer.Name", &GO.replace("}  //D", "}  //S").replace("n.Name()  //D", "n.Name()  //S"));
}

#[test]
fn other_languages_are_only_grouped() {
    check(
        "A.size",
        "
== A.java
class A {
  int size() { return 0; }  //S
  int f(B b) { return b.size(); }  //D
}
class B { int size() { return 1; } }  //D
",
    );
}

#[test]
fn a_file_with_errors_proves_nothing_anothers() {
    check(
        "A.go",
        "
== a.py
class A:
    def go(self): pass  #S
== b.py
class B:
    def go(self): pass  #D
def broken(:
",
    );
}

#[test]
fn circles_and_long_chains_end() {
    let chain = ".next()".repeat(150);
    check(
        "A.go",
        &format!(
            "
== a.py
from b import B, loop
class A(B):
    def next(self) -> 'A': pass
    def go(self): pass  #S
loop.go()  #D
A(){chain}.go()  #D
== b.py
from a import A, loop
class B(A): pass
"
        ),
    );
}

#[test]
fn a_stub_is_one_with_its_file() {
    check(
        "a.run",
        "== a.py\ndef run(): pass  #S\n== a.pyi\ndef run(): ...  #S\n== b.pyi\ndef run(): ...\n",
    );
    check(
        "A.run",
        "== a.js\nexport class A { run() {} } //S\n== a.d.ts\nexport class A { run(): void } //S\n",
    );
}

#[test]
fn what_an_annotation_does_not_settle_is_in_doubt() {
    check(
        "A.size",
        "== a.py
class Base:
    def __init__(self, size=0): pass
class A(Base):
    size: int  #S
class D:
    size = 1  #D
    def __get__(self, *_): return A()
class H:
    d: D = D()
def f(x: D):
    x = A()
    x.size  #D
H().d.size  #D
A(size=1)  #D
",
    );
}

#[test]
fn ties_that_no_declaration_states_are_in_doubt() {
    check(
        "A.size",
        "== a.go\npackage a\ntype A struct{ size int } //S\ntype B struct{ size int } //D\ntype C struct{ size, c int }\n",
    );
    check("E.A", "== a.ts\nenum E { A } //S\nconst r: Record<keyof typeof E, 1> = { A: 1 } //D\n");
    check(
        "T.run",
        "== a.rs\ntrait T { fn run(self); } //S\nstruct A;\nimpl A { fn run(&self) {} }\n\
        impl T for A { fn run(self) {} } //S\nfn f(a: A) { a.run() } //D\n",
    );
    check("a.W", "== a.rs\nconst W: usize = 1; //S\nfn f() { println!(\"{:.W$}\", 1.0) } //S\n");
}

#[test]
fn a_components_script_has_doubtful_uses() {
    check(
        "a.run",
        "== a.js\nexport function run() {} //S\n== m.vue\n<script>\nimport { run } from './a' //D\n// run\n</script>\n",
    );
}
