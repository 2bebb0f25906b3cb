//! Every way of writing lands once, whole, before the writer goes on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::Project;

const WAYS: [&str; 15] = [
    "cat > $V <<'END'\na\nb\nc\nEND",
    r"printf 'a\nb\nc\n' > $V",
    "{ echo a; /bin/echo b; echo c; } > $V",
    "( echo a; /bin/echo b; /bin/echo c ) > $V",
    "for x in a b c; do /bin/echo $x; done > $V",
    "exec 3> $V; echo a >&3; /bin/echo b >&3; echo c >&3; exec 3>&-",
    "cat ../abc | tee $V > /dev/null",
    "cp ../abc $V",
    "dd if=../abc of=$V bs=1 status=none",
    r"sed -i 's/old/a\nb\nc/' $V",
    r#"python3 -c 'import sys; f = open(sys.argv[1], "w"); f.write("a\n"); f.flush(); f.write("b\nc\n"); f.close()' $V"#,
    r#"python3 -c 'import os, sys, tempfile; fd, name = tempfile.mkstemp(dir="f.@lines"); os.write(fd, b"a\nb\nc\n"); os.close(fd); os.replace(name, sys.argv[1])' $V"#,
    r#"node -e 'fs.writeFileSync(process.argv[1], "a\nb\nc\n")' $V"#,
    r#"node -e 'fs.promises.open(process.argv[1], "w").then(async f => { await f.write("a\n"); await f.write("b\nc\n"); await f.close() })' $V"#,
    r#"node -e 'const v = process.argv[1]; fs.writeFileSync(v + ".tmp.1", "a\nb\nc\n"); fs.renameSync(v + ".tmp.1", v)' $V"#,
];

#[test]
fn each_way_of_writing_is_one_edit() {
    let project = Project::new().with("../abc", "a\nb\nc\n").mounted();
    let cases = ["bash", "dash", "zsh"].into_iter().flat_map(|shell| WAYS.map(|way| (shell, way)));
    for ((shell, way), id) in cases.zip(1..) {
        project.put("f", "1\nold\n3\n");
        let seen = project
            .shell(shell, &format!("V=f.@lines/2\n{way}\ncat $SOURCE/f f; head -n 1 .@edit"));
        assert_eq!(
            seen,
            format!("{}ok: edit {id}\n", "1\na\nb\nc\n3\n".repeat(2)),
            "{shell}: {way}"
        );
    }
}

#[test]
fn a_refusal_reaches_every_kind_of_writer() {
    let bad = r#"'{"file":"f","old":"absent","content":""}'"#;
    let project = Project::new().with("f", "old\n").mounted();
    for shell in ["bash", "dash", "zsh"] {
        for (way, cause) in [
            (format!("echo {bad} > .@edit"), "`old` is not in the file"),
            (format!("printf %s {bad} > .@edit"), "`old` is not in the file"),
            (format!("echo {bad} | cat > .@edit"), "`old` is not in the file"),
            ("echo '{\"half' | tee .@edit > /dev/null".into(), "bad JSON"),
            (
                r"printf '*** Begin Patch\n*** Delete File: absent\n*** End Patch\n' > .@edit"
                    .into(),
                "absent: No such file",
            ),
            (r"printf '@@\n-absent\n' | cat > f.@edit".into(), "its lines are not in the file"),
            ("echo 7 > .@undo".into(), " 7"),
            (
                r#"python3 -c 'from pathlib import Path; Path(".@edit").write_text("half")'"#
                    .into(),
                "not a request",
            ),
            (r#"node -e 'fs.writeFileSync(".@edit", "half")'"#.into(), "not a request"),
        ] {
            // A dry run that passes clears the error of the case before.
            let script = format!(
                "echo x > f.@lines,dry-run/1; [ ! -s .@error ]; if {way}; then exit 1; fi; cat .@error"
            );
            let error = project.shell(shell, &script);
            assert!(error.contains(cause), "{shell}: {way}: {error}");
        }
    }
    assert_eq!(project.read(".@history"), "");
}

#[test]
fn a_killed_writer_applies_nothing() {
    let project = Project::new().with("f", "old\n").mounted();
    for shell in ["bash", "dash", "zsh"] {
        for writer in [format!("{shell} -c '{{ echo half; kill -KILL $$; }} > f.@lines/1'"), r#"python3 -c 'import os; os.write(1, b"half"); os.kill(os.getpid(), 15)' > f.@lines/1"#.into()] {
            assert_eq!(project.shell(shell, &format!("{writer} || true; cat f .@error")), "old\nthe writer was killed by a signal, so nothing was applied\n");
        }
    }
}

#[test]
fn parallel_writers_all_land_and_no_reader_sees_half() {
    let lines: String = (1..=32).map(|n| format!("old {n:02} {}\n", "x".repeat(4000))).collect();
    let (project, done) = (Project::new().with("f", &lines).mounted(), AtomicBool::new(false));
    let script = r#"for n in $(seq -w 32); do
        LENSFS_CALLER=$n bash -ec 'echo "{\"old\":\"old $0\",\"content\":\"new $0\"}" | cat > f.@edit; grep -c "^+new $0" .@edit .@diff -h' $n &
    done; wait"#;
    std::thread::scope(|scope| {
        for path in
            [project.root.join("f"), project.source.join("f"), project.root.join("f.@lines/1-")]
        {
            let (done, lines) = (&done, &lines);
            scope.spawn(move || {
                while !done.load(Relaxed) {
                    assert!(
                        std::fs::read_to_string(&path).unwrap().replace("new", "old") == *lines,
                        "{path:?}"
                    );
                }
            });
        }
        let receipts = project.command("bash").args(["-c", script]).output();
        done.store(true, Relaxed);
        assert_eq!(String::from_utf8_lossy(&receipts.unwrap().stdout), "1\n".repeat(64));
    });
    assert!(project.read("f") == lines.replace("old", "new"));
}
