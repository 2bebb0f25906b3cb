//! Real language servers: ty, TypeScript's own and gopls, as `scripts/install-servers` installs them.
//! A test that needs gopls has that word in its name, for `scripts/test`.

use serde_json::{Value, json};

use crate::support::{Project, contents, eventually, is_running};

/// The fixture has the same program in each language, with an old error in each file.
struct Program {
    server: &'static str,
    library: &'static str,
    caller: &'static str,
    /// The line and the column of the call's name.
    call: (usize, usize),
    name: &'static str,
    /// For `sed`: gives the function a second parameter, and moves the lines below.
    change: &'static str,
    comment: &'static str,
}

const PYTHON: Program = Program {
    server: "ty",
    library: "shop.py",
    caller: "till.py",
    call: (4, 13),
    name: "total",
    change: r"s/^def total(price: int/\n\n&, tax: int/",
    comment: "#",
};

const TYPESCRIPT: Program = Program {
    server: "tsc",
    library: "shop.ts",
    caller: "till.ts",
    call: (4, 19),
    name: "total",
    change: r"s/price: number/\n&,\ntax: number/",
    comment: "//",
};

const GO: Program = Program {
    server: "gopls",
    library: "shop/shop.go",
    caller: "till/till.go",
    call: (6, 23),
    name: "Total",
    change: r"s/price int/\n&,\ntax int/",
    comment: "//",
};

pub fn configured(project: Project, more: &str) -> Project {
    project.with("../config/lensfs/config.toml", format!("timeout_seconds = 15\n{more}"))
}

fn shop() -> Project {
    configured(Project::from_fixture("servers"), "")
}

/// `path:line` of each diagnostic. A server that starts on a loaded machine may need several reads.
#[track_caller]
pub fn places(project: &Project, view: &str) -> Vec<String> {
    let is_late = |found: &Value| found["unchecked"].to_string().contains("try again");
    let mut reads = std::iter::repeat_with(|| project.json(&format!("{view},json"))).take(10);
    let found = reads.find(|found| !is_late(found)).expect("no server answered");
    assert_eq!(found["unchecked"], json!([]), "scripts/install-servers installs the servers");
    let place = |row: &Value| format!("{}:{}", row["path"].as_str().unwrap(), row["line"]);
    found["diagnostics"].as_array().unwrap().iter().map(place).collect()
}

pub fn server(project: &Project, name: &str) -> Value {
    let status = project.json(".@status,json");
    status["servers"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

fn new_errors_are_told_from_old(program: &Program) {
    let Program { library, caller, call: (line, column), name, change, comment, .. } = program;
    let project = shop().mounted_with("--lsp");
    assert_eq!(server(&project, program.server)["state"], "unused");
    assert_eq!(places(&project, &format!("{library}.@check")).len(), 1);

    project.sh(&format!("sed -i '{change}' {library}"));
    assert_eq!(places(&project, ".@check,new"), [format!("{caller}:{line}")]);
    assert_eq!(places(&project, ".@check").len(), 3, "the unrelated file is left alone");
    assert_eq!(places(&project, &format!("{library}.@check,new")), [""; 0]);

    // The server is back in the present, and lines move in the caller too.
    project.sh(&format!("echo broken > .@checkpoint; sed -i '2i {comment} more' {caller}"));
    assert_eq!(places(&project, ".@check,new"), [format!("{caller}:{}", line + 1)]);
    assert_eq!(places(&project, ".@check,new,since=broken"), [""; 0]);

    project.sh("echo since start > .@undo");
    assert_eq!(places(&project, &format!("{caller}.@check")).len(), 1);
    let found = project.json(&format!("{caller}.@type,json/{line}:{name}"));
    let text = found["text"].as_str().unwrap();
    assert!(
        text.contains("price") && text.contains("to be paid") && !text.contains("tax"),
        "{text}"
    );
    assert_eq!(found["declared"][0]["path"], *library);

    // A write behind the mount's back, and columns in characters whatever the server counts in.
    project.sh(&format!("sed -i '{line}s/{name}/missing/' \"$SOURCE/{caller}\""));
    let found = project.json(&format!("{caller}.@check,json"));
    let last = found["diagnostics"].as_array().unwrap().last().unwrap().clone();
    assert_eq!([&last["line"], &last["column"]], [line, column], "{found}");
    assert_eq!([&last["severity"], &last["source"]], ["error", program.server]);
    assert_eq!(server(&project, program.server)["state"], "ready");
}

fn files_that_come_and_go_are_followed(program: &Program) {
    let Program { library, caller, .. } = program;
    let project = shop().mounted_with("--lsp");
    let old = places(&project, &format!("{caller}.@check"));
    let (stem, extension) = library.split_once('.').unwrap();
    project.sh(&format!("mv {library} moved.{extension}"));
    let new = places(&project, ".@check,new");
    assert!(
        !new.is_empty() && new.iter().all(|it| it.starts_with(caller) && !old.contains(it)),
        "{new:?}"
    );
    project.sh(&format!("mv moved.{extension} {stem}.{extension}"));
    assert_eq!(places(&project, &format!("{caller}.@check")), old);
}

macro_rules! in_each_language {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn ty() {
                super::$test(&super::PYTHON)
            }

            #[test]
            fn tsc() {
                super::$test(&super::TYPESCRIPT)
            }

            #[test]
            fn gopls() {
                super::$test(&super::GO)
            }
        }
    )*};
}

in_each_language!(new_errors_are_told_from_old, files_that_come_and_go_are_followed);

#[test]
fn in_place_ty_tsc_and_gopls_leave_no_file_and_no_step() {
    let project = configured(Project::from_fixture("servers"), "max_servers = 2");
    let before = contents(&project.source);
    let script = "sed -i 's/(3)/()/' till.py till.ts till/till.go
        for try in 1 2 3 4 5; do cat .@check,new > ../found; grep -q unchecked ../found || break; done
        cut -d: -f1,2 ../found | cut -d';' -f1; grep -o ', ready' .@status | wc -l; grep -c ago .@timeline; echo back > .@undo";
    project.put("../script", script);
    assert_eq!(
        project.sh("LENSFS_LSP=1 lensfs run -- bash -e ../script"),
        "till/till.go:6\ntill.py:4\ntill.ts:4\n3 new errors since start\n2\n1\n"
    );
    assert_eq!(contents(&project.source), before);
}

#[test]
fn commands_and_mcp_need_no_mount() {
    let project = Project::from_fixture("servers")
        .with("../config/lensfs/config.toml", "timeout_seconds = 90");
    assert!(project.sh("lensfs cat till.py.@check").ends_with("syntax only, without --lsp\n"));
    assert!(project.sh("lensfs cat --lsp till.py.@check").starts_with("till.py:3:17: error: "));
    let client = json!({ "name": "test", "version": "1" });
    let greeting =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let call = json!({ "name": "read", "arguments": { "paths": ["till.py.@type/4:total"] } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
    ];
    project.put("../messages", messages.map(|message| format!("{message}\n")).concat());
    let said = project.sh("{ cat ../messages; until grep -qs '\"id\":2' ../said; do sleep 0.05; done; } | lensfs mcp --lsp > ../said; cat ../said");
    assert!(said.contains("declared at shop.py:1"), "{said}");
}

#[test]
fn files_as_users_save_them_give_the_same_places() {
    let text = "x = 1\ny: int = 'a'";
    let project = configured(Project::new(), "")
        .with("a b#é%41.py", text)
        .with("crlf.py", format!("\u{feff}{}", text.replace('\n', "\r\n")))
        .with("latin.py", b"x = 1 # \xE9\xE9\ny: int = '\xE9'\n")
        .with("script", text.replace("x = 1", "#!/usr/bin/python3"))
        .mounted_with("--lsp");
    for name in ["a b#é%41.py", "crlf.py", "latin.py", "script"] {
        assert_eq!(places(&project, &format!("{name}.@check")), [format!("{name}:2")]);
        assert!(project.read(&format!("{name}.@check")).contains(":2:10: error: "));
    }
}

#[test]
fn users_are_found_through_aliases_types_and_ignored_files() {
    let project = configured(Project::new(), "")
        .with(".ignore", "made.py\n")
        .with("made.py", "SIZE = 1\n")
        .with("sized.py", "from made import SIZE\nx: int = SIZE\n")
        .with("model.py", "class Cart:\n    size: int = 0\n\ndef price(a: int) -> None: ...\n")
        .with(
            "api.py",
            "from model import Cart, price as cost\n\ndef open_one() -> Cart:\n    return Cart()\n",
        )
        .with("one.py", "from api import cost\ncost(1)\n")
        .with("two.py", "from api import open_one\nx: int = open_one().size\n")
        .mounted_with("--lsp");
    assert_eq!(places(&project, "sized.py.@check"), [""; 0]);
    project.sh("echo 'SIZE = \"\"' > made.py");
    assert_eq!(places(&project, "sized.py.@check"), ["sized.py:2"]);
    project.sh("sed -i 's/size: int = 0/size: str = \"\"/; s/a: int//' model.py");
    assert_eq!(places(&project, ".@check,new"), ["one.py:2", "two.py:2"]);
}

#[test]
fn users_are_found_through_packages_stars_subtypes_and_data() {
    let project = configured(Project::new(), "")
        .with("log.py", "def error(a): ...\nclass A:\n    def __init__(self): ...\n")
        .with("use.py", "from log import error as e\ne(1)\n")
        .with("b.py", "from log import A\nclass B(A): ...\n")
        .with("c.py", "from b import B\nclass C(B): ...\n")
        .with("d.py", "from c import C\nC()\n")
        .with("pkg/__init__.py", "from .core import *\n")
        .with("pkg/core.py", "def run(): ...\n")
        .with("pkg/main.py", "from . import run\n")
        .with("tsconfig.json", r#"{"compilerOptions":{"module":"preserve"}}"#)
        .with("one.ts", "export const go = 1\n")
        .with("two.ts", "export * from './one'\nexport {}\n")
        .with("three.ts", "export * from './two'\n")
        .with("four.ts", "import { go } from './three'\n")
        .with("data.json", r#"{"key":1}"#)
        .with("five.ts", "import it from './data.json'\nit.key\n")
        .mounted_with("--lsp");
    project.sh("sed -i 's/(a)/(a, b)/; s/(self)/(self, b)/' log.py; sed -i 1d pkg/__init__.py two.ts; echo {} > data.json");
    let broken = ["d.py:2", "five.ts:2", "four.ts:1", "pkg/main.py:1", "use.py:2"];
    assert_eq!(places(&project, ".@check"), broken);
    assert_eq!(project.json(".@check,new,json")["unchecked"][0]["path"], "data.json");
}

#[test]
fn a_changed_function_has_only_its_callers_checked_unless_it_has_no_name_to_them() {
    let project = configured(Project::new(), "")
        .with("lib/tools.ts", "export function one() {}\nexport function two() {}\n")
        .with("lib/main.ts", "export default function run() {}\n")
        .with("a.ts", "import { one } from './lib/tools'\none()\n")
        .with("b.ts", "import { two } from './lib/tools'\ntwo()\n")
        .with("c.ts", "import start from './lib/main'\nstart()\n")
        .mounted_with("--lsp");
    project.sh("sed -i 's/one()/one(_: 1)/; s/run()/run(_: 1)/; 1i // Tools.\\n' lib/*");
    assert_eq!(places(&project, ".@check,new"), ["a.ts:2", "c.ts:2"]);
    assert_eq!(project.json(".@check,new,json")["checked"], 4);
}

#[test]
fn a_revision_is_a_point_also_in_a_repository_below_the_root() {
    let project = configured(Project::new(), "")
        .with("app/pyproject.toml", "")
        .with("app/shop.py", "def total(): ...\n")
        .with("app/till.py", "from shop import total\nx: int = ''\ntotal()\n");
    project
        .sh("cd app; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm all
        sed -i 's/()/(a)/' shop.py");
    let project = project.mounted_with("--lsp");
    for view in ["app/.@check,new,since=HEAD", "app/till.py.@check,since=HEAD"] {
        assert_eq!(places(&project, view), ["app/till.py:3"]);
    }
}

#[test]
fn what_cannot_be_compared_is_unchecked() {
    let project = shop().mounted_with("--lsp");
    places(&project, "till.py.@check");
    project.sh("sed -i 's/price: int//' \"$SOURCE/shop.py\"; echo '[project]' > pyproject.toml");
    let unchecked = project.json(".@check,new,json")["unchecked"].to_string();
    assert!(
        unchecked.contains("\"shop.py\"") && unchecked.contains("\"pyproject.toml\""),
        "{unchecked}"
    );
    assert!(project.read(".@at/start/till.py.@check").contains("servers see only the live files"));
}

#[test]
fn a_secret_is_masked_in_a_type_and_in_another_files_error() {
    let secret = ["q8Zr", "T3vLx9", "Wm2KpN7d", "Hs5Bc1", "Ye6Uj4Fa", "Gt0RwD3k"].concat() + "Vn";
    let project =
        configured(Project::new(), "").with("keys.py", format!("aws_secret_key = \"{secret}\"\n"));
    let project = project
        .with("a.py", "from keys import aws_secret_key\nx: int = aws_secret_key\n")
        .mounted_with("--lsp --secrets");
    places(&project, "a.py.@check");
    for view in ["a.py.@type/2:aws_secret_key", "a.py.@check", "a.py.@check,json"] {
        let said = project.read(view);
        assert!(said.contains("Literal[") && !said.contains(&secret[8..]), "{said}");
    }
}

#[test]
fn a_hidden_file_is_not_shown_through_a_server() {
    let project = || {
        configured(Project::new(), "")
            .with("keys.py", "KEY = 'swordfish'\nx: int = KEY\n")
            .with("keys.ts", "export const KEY = 'swordfish'\n")
            .with("a.py", "from keys import KEY\nx: int = KEY\n")
            .with("a.ts", "import { KEY } from './keys'\nconst x: 1 = KEY\n")
    };
    let script = "ln -s keys.py soft.py; echo y = 1 >> a.py; echo '// more' >> a.ts
        for view in {a.py,a.ts,keys.py,soft.py}.@{check,type/2:KEY} .@check{,\\,new} .@at/start/keys.py.@check; do
            cat $view 2>&1 || cat .@error
        done";
    let said = |flags: &str| {
        let project = project().mounted_with(flags);
        for view in ["a.py.@check", "a.ts.@check"] {
            places(&project, view);
        }
        project.sh(script)
    };
    let open = said("--lsp");
    assert!(open.contains("Literal[\"swordfish") && open.contains("'\"swordfish"), "{open}");
    let hidden = said("--lsp --hide 'keys.*'");
    assert!(!hidden.contains("swordfish"), "{hidden}");
    assert!(hidden.contains("unchecked: keys.py, keys.ts: hidden\n"), "{hidden}");
}

#[test]
fn an_idle_or_killed_server_is_started_again() {
    let project =
        configured(Project::from_fixture("servers"), "idle_seconds = 2").mounted_with("--lsp");
    let started = || {
        let mut pid = None;
        eventually(|| {
            assert_eq!(places(&project, "till.py.@check"), ["till.py:3"]);
            pid = server(&project, "ty")["pid"].as_u64();
            pid.is_some()
        });
        pid.unwrap() as u32
    };
    let first = started();
    eventually(|| !is_running(first));
    assert_eq!(server(&project, "ty")["note"], "idle");
    let second = started();
    project.sh(&format!("kill -KILL {second} || true"));
    eventually(|| server(&project, "ty")["pid"].is_null());
    assert_ne!(started(), second);
}
