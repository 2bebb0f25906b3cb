//! Language servers settle the uses that syntax leaves doubtful, for `.@refs` and `rename`.

use serde_json::{Value, json};

use crate::bad_servers::fake;
use crate::servers::{configured, places};
use crate::support::Project;

/// In each program, only types tell that the use marked `own` is a `Cart`'s and `other` a `Bill`'s.
/// Nothing tells whose those marked `open` are.
const PYTHON: &str = "\
from typing import TypeVar
T = TypeVar('T')
class Cart:
    def total(self): ...
class Bill:
    def total(self): ...
def first(items: list[T]) -> T:
    return items[0]
def pay(carts: list[Cart], bills: list[Bill], thing):
    print('é😀', first(carts).total())  # own
    first(bills).total()  # other
    thing.total()  # open
    either = first(bills) if carts else thing
    either.total()  # open
";

const TYPESCRIPT: &str = "\
export class Cart { items = 0; total() {} }
export class Bill { owed = 0; total() {} }
const first = <T,>(items: T[]) => items[0]
export function pay(carts: Cart[], bills: Bill[], thing: any) {
  console.log('é😀', first(carts).total()) // own
  first(bills).total() // other
  thing.total() // open
}
";

const GO: &str = "\
package shop
type Cart struct{}
func (Cart) total() int { return 0 }
type Bill struct{}
func (Bill) total() int { return 0 }
func first[T any](items []T) T { return items[0] }
func pay(carts []Cart, bills []Bill) {
	println(\"é😀\", first(carts).total()) // own
	first(bills).total() // other
	unknown().total() // open
}
";

fn rename(file: &str, more: &str) -> String {
    let request =
        format!(r#""op":"rename","file":"{file}","symbol":"Cart.total","to":"sum"{more}"#);
    format!("echo '{{{request}}}' | lensfs edit 2>&1 || true")
}

/// The marks of the sure uses, and of the doubtful ones.
fn marks(found: &Value) -> [Vec<&str>; 2] {
    ["sure", "doubtful"].map(|certainty| {
        let files = found["files"].as_array().unwrap().iter();
        let uses = files.flat_map(|file| file["matches"].as_array().unwrap());
        let uses = uses.filter(|it| it["certainty"] == certainty);
        uses.map(|it| it["text"].as_str().unwrap().rsplit(' ').next().unwrap()).collect()
    })
}

fn settles(file: &str, text: &str) {
    let project =
        configured(Project::new(), "").with(file, text).with("go.mod", "module shop\ngo 1.21\n");
    let open = vec!["open"; text.matches(" open").count()];
    let alone = serde_json::from_str(&project.sh("lensfs cat .@refs,json/Cart.total")).unwrap();
    assert_eq!(marks(&alone), [vec![], [&["own", "other"], &open[..]].concat()]);

    let project = project.mounted_with("--lsp");
    places(&project, &format!("{file}.@check"));
    project.sh(&format!("sed -i 1G {file}"));
    let found = project.json(".@refs,json/Cart.total");
    assert_eq!(marks(&found), [vec!["own"], open], "{found}");
    assert_eq!(found["unasked"], json!(null));

    assert!(project.sh(&rename(file, "")).contains("1 sure use and these doubtful ones"));
    let before = project.read(file);
    assert!(project.sh(&rename(file, r#","via":[]"#)).starts_with("ok"));
    assert_eq!(
        project.read(file),
        before.replacen("total", "sum", 1).replace("(carts).total", "(carts).sum")
    );
}

#[test]
fn ty() {
    settles("shop.py", PYTHON);
}

#[test]
fn tsc() {
    settles("shop.ts", TYPESCRIPT);
}

#[test]
fn gopls() {
    settles("shop.go", GO);
}

#[test]
fn a_use_of_an_installed_copy_is_not_anothers() {
    let project = Project::new();
    let installed = project.home().join("installed");
    let config = format!("[[server]]\nname = 'ty'\nenv.PYTHONPATH = {installed:?}");
    let uses = "from shop import Cart\nfrom tax import Bill\ndef pay(carts: list[Cart], bills: list[Bill]):
    next(iter(carts)).total()  # open\n    next(iter(bills)).total()  # other\n";
    let project = configured(project, &config)
        .with("../installed/shop.py", "class Cart:\n    def total(self): ...\n")
        .with("../installed/tax.py", "class Bill:\n    def total(self): ...\n")
        .with("code/shop.py", "class Cart:\n    def total(self): ...\n")
        .with("tests/pay.py", uses)
        .mounted_with("--lsp");
    assert_eq!(places(&project, "tests/pay.py.@check"), [""; 0]);
    assert_eq!(marks(&project.json(".@refs,json/Cart.total")), [vec![], vec!["open"]]);
}

#[test]
fn a_failing_server_leaves_uses_doubtful_and_a_rename_possible() {
    for (fault, words) in [("hangs", "; try again"), ("stalls", "in 1 s"), ("crashes", "it ended")]
    {
        let config = format!("timeout_seconds = 1\n{}", fake(&[fault]));
        let project = Project::new()
            .with("../config/lensfs/config.toml", config)
            .with("shop.py", PYTHON)
            .mounted_with("--lsp");
        let found = project.json(".@refs,json/Cart.total");
        assert_eq!(marks(&found), [vec![], vec!["own", "other", "open", "open"]]);
        let said = [
            found["unasked"].to_string(),
            project.read(".@refs/Cart.total"),
            project.sh(&rename("shop.py", "")),
            project.sh(&rename("shop.py", r#","via":["shop.py:10"]"#)),
        ];
        for said in &said {
            assert!(
                said.contains("fake: ") && (said.contains(words) || said.contains("in 1 s")),
                "{said}"
            );
        }
        assert!(said[3].starts_with("ok") && project.read("shop.py").contains("(carts).sum"));
    }
}

#[test]
fn the_renames_of_one_request_share_one_timeout() {
    let project = Project::new();
    let log = project.home().join("log");
    let config = format!("timeout_seconds = 2\n{}", fake(&["dawdles", log.to_str().unwrap()]));
    let project = project
        .with("../config/lensfs/config.toml", config)
        .with("a.py", "def one(): ...\ndef two(): ...\ndef f(x):\n    x.one(); x.two()\n")
        .mounted_with("--lsp");
    let one = |name| json!({ "op": "rename", "file": "a.py", "symbol": name, "to": format!("{name}_"), "via": [] });
    let request = json!([one("one"), one("two")]);
    assert!(project.sh(&format!("echo '{request}' > .@edit; cat .@edit")).starts_with("ok"));
    // The request is planned at its write, and again at its close.
    assert!(std::fs::read_to_string(log).unwrap_or_default().lines().count() <= 2);
}
