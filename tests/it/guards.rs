//! `--hide` and `--protect`, by every way to a file.

use serde_json::json;

use crate::support::{Project, REPOSITORY, contents, eventually};

/// Is in every version of every hidden file, and in no name or request.
const SECRET: &str = "swordfish";
const FLAGS: &str = "--hide '.env*' --hide '!.env.example' --hide vault/ --hide keys.py --protect 'lock*' --protect /vendor";
const HELPERS: &str = r#"
    py() { python3 -c "import ctypes, mmap, os; $1"; }
    reopen() { py "fd = os.open('$1', os.O_PATH); path = f'/proc/self/fd/{fd}'; $2"; }
    exchange() { py "c = ctypes.CDLL(None, use_errno=True); exit(c.renameat2(-100, b'$1', -100, b'$2', 2) and os.strerror(ctypes.get_errno()))"; }
    edit() { echo "$1" | lensfs edit; }
"#;

/// Each shows the secret where nothing is hidden.
const READS: &[&str] = &[
    "cat .env",
    "cat app/.env.local",
    "cat vault/deep/token",
    "cp .env ../copy && cat ../copy",
    "tar cf - app",
    "grep -r fish app",
    "./vault/script",
    "py \"print(mmap.mmap(os.open('.env', 0), 0, prot=1)[:])\"",
    "cat hard",
    "cat soft",
    "cat soft-dir/deep/token",
    "cat .env.linked",
    "cat conf/production",
    "cat .env.outside",
    "cat /proc/self/cwd/.env",
    "reopen .env 'print(open(path).read())'",
    "reopen hard 'print(open(path).read())'",
    "reopen app 'print(open(path + \"/.env.local\").read())'",
    "cat .env.@lines/1",
    "cat .env.@lines,force/1-",
    "cat hard.@full",
    "cat soft.@full,json",
    "cat conf/production.@compact",
    "cat app/keys.py.@outline",
    "ls app/keys.py.@symbol/",
    "cat app/keys.py.@symbol/1",
    "cat app/keys.py.@diff",
    "cat app/keys.py.@show/1",
    "cat .env.@search/KEY",
    "cat hard.@search,bodies/KEY",
    "cat soft.@search,json/KEY",
    "cat .@at/early/.env.@search/KEY",
    "cat .@at/early/app/keys.py.@show/2",
    "cat 0<> .env.@lines/1",
    "cat .@at/start/.env",
    "cat .@at/start/hard",
    "cat .@at/start/soft",
    "cat .@at/early/.env.@full",
    "cat .@at/early/.env.gone",
    "cat .@at/early/draft",
    "cat vault/.@at/early/deep/token",
    "lensfs cat .env",
    "lensfs cat soft",
    "lensfs cat -C app keys.py.@full",
    "lensfs run -- sh -c 'cat .env || ! cat .@error'",
    r#"echo '{"op":"create","file":"new","content_file":".env"}' | lensfs edit .@edit,dry-run,json"#,
    r#"echo '{"file":"main.py","range":"1","content_file":"hard","force":true}' | lensfs edit .@edit,dry-run"#,
    r#"edit '{"file":".env","old":"KEY=sword-fish 2","content":""}'"#,
    r#"edit '{"file":"app/keys.py","within":"sword_fish","old":"1","content":""}'"#,
    r#"edit '{"file":"app/keys.py","symbol":"sword_fish","content":""}'"#,
    r"printf 'diff --git a/.env b/new\ncopy from .env\ncopy to new\n' | lensfs edit .@edit,dry-run,json",
    "lensfs undo --dry-run 1",
    "lensfs undo --dry-run --force since early",
    "lensfs undo --dry-run --force --glob .env.gone since early",
];

/// Each reads past hidden files, and shows the secret where nothing is hidden.
const SWEEPS: &[&str] = &[
    "cat .@search/sword",
    "cat .@search,no-ignore,regex,json/s.*h",
    "cat vault/.@search/sword",
    "cat .@at/early/.@search/sword",
    "cat .@search,bodies/helper",
    "cat .@show/sword_fish",
    "cat .@show,json/sword",
    "cat .@at/early/.@show/sword_fish",
    "cat .@outline",
    "cat .@refs/helper",
    "cat .@diff",
    "cat .@diff,id=2,force",
    "cat .@diff,id=3,json",
    "cat .@diff,id=4",
    "cat .@timeline",
    "cat .@timeline,json",
    r#"echo '{"glob":"**","old":"helper","content":"aide"}' | lensfs edit .@edit,dry-run"#,
    r#"echo '{"glob":"**","old":"helper","content":"aide"}' | lensfs edit .@edit,dry-run,brief"#,
];

/// `$F` is a guarded file in the directory `$D`, and `$L` a hard link to it.
const CHANGES: &[&str] = &[
    "echo x > $F",
    "echo x >> $F",
    "echo x > $L",
    "ln -sf $F pointer; echo x > pointer",
    "truncate -s 0 $F",
    "py \"os.truncate('$F', 0)\"",
    "py \"os.open('$F', os.O_RDONLY | os.O_TRUNC)\"",
    "reopen $F 'open(path, \"w\")'",
    "reopen $F 'os.chmod(path, 0)'",
    "chmod 600 $F",
    "chown $(id -u) $F",
    "touch $F",
    "py \"os.setxattr('$F', 'user.a', b'b')\"",
    "sed -i s/a/b/ $F",
    "rm -f $F",
    "rm -f $L",
    "mv $F moved",
    "mv $L moved",
    "mv main.py $F",
    "mv $D moved",
    "mv $F main.py.@lines/1",
    "exchange main.py $F",
    "exchange conf2 $D",
    "ln $F linked",
    "ln $L linked",
    "touch $F.new",
    "mkdir $F.new",
    "mkfifo $F.new",
    "ln -s main.py $F.new",
    "ln main.py $F.new",
    "mv main.py $F.new",
    "echo x | tee $F.@lines/1",
    r#"edit '{"file":"'$F'","content":"x"}'"#,
    r#"edit '{"file":"'$L'","content":"x"}'"#,
    r#"edit '{"file":"main.py","content":"x"} {"op":"remove","file":"'$F'"}'"#,
    r#"edit '{"op":"create","file":"'$F'.new","content":"x"}'"#,
    r"printf '*** Begin Patch\n*** Update File: %s\n*** Move to: moved\n*** End Patch\n' $F | lensfs edit",
    "lensfs undo --force --glob $F since early",
];

/// A repository with links of every kind, an index, and a history of changes to its secrets.
fn project() -> Project {
    let text = format!("KEY={SECRET} 1\n");
    let project = Project::new()
        .with("main.py", "def helper():\n    pass\n")
        .with("app/keys.py", format!("def {SECRET}():\n    return helper('{SECRET}', 1)\n"))
        .with("vault/script", format!("#!/bin/sh\necho {SECRET}\n"))
        .with(".env.example", "KEY=\n")
        .with("conf2/plain", "plain\n")
        .with("deps/lock", "lock 1\n")
        .with("vendor/lib/a", "a\n");
    for path in
        [".env", ".env.gone", "app/.env.local", "vault/deep/token", "conf/production", "../far"]
    {
        project.put(path, &text);
    }
    project.sh(&format!(
        r#"ln .env hard; ln app/.env.local hard-local; ln deps/lock hard-lock; chmod +x vault/script
        ln -s .env soft; ln -s vault soft-dir; ln -s conf/production .env.linked; ln -s ../far .env.outside
        git init -q; git add .; git commit -qm first; echo KEY={SECRET} > ../text; echo draft > draft
        cat > ../history <<'END'
            cp ../text draft; echo early > .@checkpoint
            sed -i 's/{SECRET} 1/{SECRET} 2/' vault/deep/token
            rm .env.gone
            tee -a draft .env app/.env.local < ../text > /dev/null
            mv draft .env.draft
            echo '{{"file":"app/keys.py","old":", 1","content":", 2"}}' > .@edit
            echo more >> deps/lock
END
        LENSFS_CALLER=test lensfs run -- bash -e ../history; echo 'lock 2' > deps/lock"#
    ));
    project
}

/// Whether it succeeded, and all that it and `.@error` said.
fn attempt(project: &Project, way: &str) -> (bool, String) {
    let script = format!(
        "exec 2>&1; {HELPERS}\ncat nothing.@full 2> /dev/null; ({way}); status=$?; cat .@error; exit $status"
    );
    let output = project.command("bash").args(["-c", &script]).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
}

fn wait_for_index(project: &Project) {
    eventually(|| project.json(".@status,json")["index"]["state"] == "ready");
}

#[test]
fn no_way_reads_a_hidden_file_or_changes_a_guarded_one() {
    let mut project = project().mounted();
    let mut faults = Vec::new();
    for way in READS.iter().chain(SWEEPS) {
        let (_, said) = attempt(&project, way);
        faults.extend((!said.contains(SECRET)).then(|| format!("proves nothing: {way}\n{said}")));
    }
    wait_for_index(&project);
    project.root = project.source.clone();
    project.sh("lensfs unmount ../mount");
    let project = project.mounted_with(FLAGS);
    wait_for_index(&project);
    let before = contents(&project.source);

    let mut refuse = |way: &str, flag: &str| {
        let (succeeded, said) = attempt(&project, way);
        let is_refused = !succeeded && said.contains(&format!("by {flag} '"));
        faults.extend((!is_refused || said.contains(SECRET)).then(|| format!("{way}\n{said}")));
    };
    READS.iter().for_each(|way| refuse(way, "--hide"));
    for way in CHANGES {
        refuse(&format!("F=app/.env.local D=app L=hard-local; {way}"), "--hide");
        refuse(&format!("F=deps/lock D=deps L=hard-lock; {way}"), "--protect");
    }
    for way in ["rm -r vendor", "mv vendor moved", "touch vendor/lib/new", "mv conf2 vendor/lib"] {
        refuse(way, "--protect");
    }
    refuse("exec 3< deps/lock; echo x > /proc/self/fd/3", "--protect");
    refuse(r#"edit '{"glob":"deps/*","old":"lock","content":"x"}'"#, "--protect");
    refuse("mv conf moved", "--hide");
    for way in SWEEPS {
        let (succeeded, said) = attempt(&project, way);
        faults.extend((!succeeded || said.contains(SECRET)).then(|| format!("{way}\n{said}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    project.sh("rm -f pointer deps/sed*");
    assert_eq!(contents(&project.source), before);

    every_view_keeps_the_secret(&project);
    the_index_tells_nothing(&project);
    mcp_is_refused_alike(&project);
    later_names_are_guarded(&project);
    the_rest_works(&project);
}

/// Takes the views from the menus, so that a new one is tried too.
fn every_view_keeps_the_secret(project: &Project) {
    let said = project.sh(
        "exec 2>&1; set +e
        for subject in '' .env hard app/keys.py .@at/early/ .@at/early/app/keys.py; do
            for view in $(ls $subject.@); do
                for options in '' ,json ,force ,diff; do
                    name=$subject.@$view$options
                    if [ -d $name ]; then cat $name/{1,1-2,sword,helper,1:helper,early,HEAD}; else cat $name; fi
                    cat .@error
                done
            done
        done",
    );
    assert!(said.contains("def helper") && !said.contains(SECRET), "{said}");
}

/// The index was built with nothing hidden, and must not tell a right guess from a wrong one.
fn the_index_tells_nothing(project: &Project) {
    let skipped = |word| project.json(&format!(".@search,json/{word}"))["skipped"].clone();
    assert_eq!(skipped(SECRET), skipped("marlinspike"));
    let hidden = json!({ "path": "app/keys.py", "reason": "hidden" });
    assert!(skipped(SECRET).as_array().unwrap().contains(&hidden));
    assert!(project.read(".@diff").starts_with("# left out: app/keys.py (hidden)\n"));
}

fn mcp_is_refused_alike(project: &Project) {
    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let calls = [
        ("read", json!({ "paths": [".env"] })),
        ("read", json!({ "paths": ["hard.@full"] })),
        ("read", json!({ "paths": ["soft.@search/KEY"] })),
        ("read", json!({ "paths": [".@at/early/.env.@show/1"] })),
        (
            "edit",
            json!({ "request": { "file": ".env", "old": "KEY=sword-fish 2", "content": "" } }),
        ),
        ("edit", json!({ "request": "x", "path": ".env.@lines/1" })),
        ("edit", json!({ "request": "since early", "path": ".@undo,force,glob=.env.gone" })),
        ("edit", json!({ "request": { "op": "create", "file": "new", "content_file": ".env" } })),
    ];
    for (name, arguments) in calls {
        let messages = [
            json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello }),
            json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } }),
        ];
        project.put("../messages", messages.map(|message| format!("{message}\n")).concat());
        let said = project.sh("lensfs mcp < ../messages");
        assert!(said.contains("by --hide '.env*'") && !said.contains(SECRET), "{said}");
    }
}

/// What is done outside, while the mount is up.
fn later_names_are_guarded(project: &Project) {
    for way in [
        "cp ../text $SOURCE/.env.late; ln $SOURCE/.env.late $SOURCE/late; cat .@status; cat late",
        "cp ../text $SOURCE/aim; ln -s aim $SOURCE/.env.aimed; cat .@status; cat .env.aimed",
        "reopen .env.late 'os.system(\"cp ../text $SOURCE/t; mv $SOURCE/t $SOURCE/.env.late; rm $SOURCE/late\"); print(open(path).read())'",
        "mkdir $SOURCE/made; cp ../text $SOURCE/made/.env; cat .@status; mv made moved",
    ] {
        let (succeeded, said) = attempt(project, way);
        let is_named = said.contains("hidden by --hide") || said.contains("Stale file handle");
        assert!(!succeeded && is_named && !said.contains(SECRET), "{way}\n{said}");
    }
}

fn the_rest_works(project: &Project) {
    let said = project.sh(
        "ls -lR . > /dev/null 2> ../errors || test $(wc -l < ../errors) = 1
        ls -A app; stat -c %s vault/script; cat .@find/keys | head -1; cat .env.example deps/lock deps/lock.@lines/1
        echo '# more' >> main.py; git status --short main.py; git status > /dev/null; git diff main.py | tail -1
        ln main.py twin; echo '# twin' >> twin; rm twin; mv conf2 conf3; cp deps/lock copy
        lensfs undo --glob main.py --glob 'conf[23]' since start > /dev/null; cat conf2/plain; git diff main.py",
    );
    assert_eq!(
        said,
        ".env.local\nkeys.py\n25\napp/keys.py\nKEY=\nlock 2\nlock 2\n M main.py\n+# more\nplain\n"
    );
}

/// Such a file is read by windows, and not as the others are.
#[test]
fn a_hidden_file_past_the_size_limit_is_not_searched() {
    let project = Project::new().with("huge.log", format!("{SECRET}\n").repeat(1 << 20));
    let said = project.sh("truncate -s 300M huge.log; ln huge.log twin
        lensfs run --hide '*.log' -- sh -c 'for name in huge.log twin .@at/start/twin; do
            cat $name.@search/sword 2> /dev/null || cat .@error
        done'");
    assert_eq!(said.matches("hidden by --hide '*.log'").count(), 3, "{said}");
}

#[test]
fn guards_that_cannot_hold_stop_the_command() {
    let project = Project::new().with("a", "");
    let said =
        project.sh("exec 2>&1; mkdir ../mount; lensfs mount --hide '[a' . ../mount || echo $?
        lensfs run --protect ../a -- touch ran || echo $?
        lensfs run --hide a -- lensfs run --hide b -- touch ran 2> /dev/null || echo $?
        lensfs run --hide a -- lensfs run --hide a -- ls");
    assert_eq!(
        said,
        "lensfs: --hide '[a': unclosed character class; missing ']'\n1\n\
        lensfs: --protect '../a': it holds `..`; write it from the root\n125\n125\na\n"
    );
    assert!(project.mountpoints().is_empty());
}

#[test]
fn the_manuals_recipe_hides_secrets_and_leaves_templates() {
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/guards.md")).unwrap();
    let recipe = manual.split("```sh\n").nth(1).unwrap().split("\n```").next().unwrap();
    let hidden = [".env", "a/.env.local", "prod.env", "tls/a.key", "id_rsa"];
    let shown = [".env.example", ".venv/lib/cacert.pem", "env.py", "id_rsa.pub"];
    let project = Project::new();
    hidden.iter().chain(&shown).for_each(|path| project.put(path, format!("{path}\n")));
    let all = [hidden.join(" "), shown.join(" ")].join(" ");
    let said = project.sh(&format!("{recipe} -c 'cat {all}; cat .env; cat .@error' 2> /dev/null"));
    let (read, error) = said.trim_end().rsplit_once('\n').unwrap();
    assert_eq!(read, shown.join("\n"));
    assert!(error.starts_with(".env: hidden by --hide '{.env,"), "{error}");
}
