//! What one `back` brings back, whatever a file's size, names, directory or users.

use crate::support::{Project, Snapshot};

/// On both sides of the sizes at which files are copied whole, copied in part, or held.
const SIZES: [usize; 4] = [100, 20_000, 300_000, 3_000_000];
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55";

/// After a good step, one command and one undo must give the tree from before that command.
#[track_caller]
fn assert_undone(project: &Project, command: &str) -> String {
    project.sh("echo good >> good");
    let before = Snapshot::of(&project.source);
    project.sh(command);
    assert!(Snapshot::of(&project.source) != before, "{command} has changed nothing");
    let receipt = project.sh("echo latest > .@undo || cat .@error >&2; cat .@undo");
    Snapshot::of(&project.source).expect(&before).unwrap_or_else(|it| panic!("{command}\n{it}"));
    receipt
}

fn python(code: &str) -> String {
    format!("python3 -c 'import os, shutil\n{code}'")
}

#[test]
fn a_file_that_one_command_changes_and_then_destroys_comes_back() {
    let project = Project::new().mounted();
    for size in SIZES {
        project.put("f", "line\n".repeat(size / 5));
        for first in
            [r#"open("f", "a").write("more")"#, r#"os.utime("f")"#, r#"os.chmod("f", 0o600)"#]
        {
            for then in [r#"os.remove("f")"#, r#"open("t", "w").write("t"); os.rename("t", "f")"#] {
                assert_undone(&project, &python(&format!("{first}; {then}")));
            }
        }
    }
}

#[test]
fn hard_links_are_parted_and_joined_as_they_were() {
    let project = Project::new().with("a", "a\n").with("b", "b\n").with("one", "1\n").mounted();
    project.sh("ln one two");
    assert_undone(&project, "ln -f a b");
    assert_undone(&project, "sed -i s/1/2/ one");
    assert_undone(&project, &python(r#"open("one", "w").write("new"); os.remove("one")"#));
}

#[test]
fn since_crosses_a_directory_that_is_made_again_and_two_runs_at_once() {
    let project = Project::new().with("d/a", "a\n").with("d/b", "b\n").with("f", "0\n");
    let before = Snapshot::of(&project.source);
    project.sh("echo p | lensfs edit .@checkpoint; lensfs run -- sh -c 'rm d/a; mv d e; mkdir d; echo new > d/a'
        for n in 1 2; do lensfs run -- sh -c 'for i in $(seq 30); do echo $i >> f; sed -i 1d f; done' & done; wait
        lensfs undo since p");
    Snapshot::of(&project.source).expect(&before).unwrap();
}

#[test]
fn what_is_kept_does_not_depend_on_the_name_of_a_directory() {
    let project = Project::new()
        .with("pkg/a.py", "a\n")
        .with("pkg/__pycache__/a.pyc", "\0a")
        .with("node_modules/m/index.js", "m\n")
        .with("tagged/CACHEDIR.TAG", TAG)
        .with("tagged/tracked", "t\n")
        .with("unsigned/CACHEDIR.TAG", "")
        .with("unsigned/notes", "n\n")
        .with("app/pyvenv.cfg", "home = /usr/bin\n")
        .with("app/main.py", "m\n");
    project.sh("git init -q; git add tagged/tracked");
    let project = project.mounted();
    for command in [
        "rm -r pkg",
        "rm -rf node_modules",
        "sed -i s/m/n/ node_modules/m/index.js",
        "sed -i s/t/u/ tagged/tracked",
        "rm -r tagged",
        "echo over > unsigned/notes",
        "rm app/main.py",
        "python3 -m venv --clear --without-pip pkg",
    ] {
        assert_undone(&project, command);
    }
}

#[test]
fn a_removed_file_is_kept_past_every_limit_for_copies() {
    let project = Project::new();
    project.sh("truncate -s 3G sparse; echo end >> sparse; head -c 3M /dev/urandom > dense");
    let script = "sum=$(md5sum dense); lensfs run --keep-file-size 1M -- rm sparse dense
        lensfs undo > /dev/null; tail -c 4 sparse; echo \"$sum\" | md5sum -c";
    assert_eq!(project.sh(script), "end\ndense: OK\n");
}

#[test]
fn a_rebuildable_file_that_was_not_kept_never_refuses_an_undo() {
    let project = Project::new().with("a", "a\n").with("t/CACHEDIR.TAG", TAG);
    let project = project.with("t/big", vec![1; 1 << 20]).mounted();
    let command = python(r#"open("t/big", "w"); os.remove("a")"#);
    let receipt = project.sh(&format!("{command}; echo back > .@undo; cat .@undo a"));
    assert!(
        receipt.contains("warning: not_kept: some files in t ") && receipt.ends_with("a\n"),
        "{receipt}"
    );
}

#[test]
fn a_file_that_a_program_is_writing_is_refused_until_forced() {
    let script = "echo new > f; coproc python3 -c 'f = open(\"f\", \"r+\"); print(flush=True); input()'; read -r <&${COPROC[0]}
        echo back 2> /dev/null > .@undo || grep -o 'python3.* has it mapped' .@error | cut -c 1-7; cat f
        echo back > .@undo,force; cat f; echo >&${COPROC[1]}; wait";
    assert_eq!(Project::new().with("f", "old\n").mounted().sh(script), "python3\nnew\nold\n");
}

#[test]
fn a_removed_database_comes_back_though_its_program_had_pages_to_flush() {
    let app = "import sqlite3; db = sqlite3.connect('app.db', isolation_level=None)
db.executescript('pragma journal_mode = wal; create table t(a); insert into t values (7)'); print(flush=True); input()";
    let script = "coproc python3 ../app.py; read -r <&${COPROC[0]}; echo p > .@checkpoint; rm app.db*; echo back > .@undo
        kill $COPROC_PID; wait; python3 -c 'import sqlite3; print(*sqlite3.connect(\"app.db\").execute(\"select a from t\"))'";
    assert_eq!(Project::new().with("../app.py", app).mounted().sh(script), "(7,)\n");
}

#[test]
fn back_stops_at_what_was_not_recorded() {
    let script = "export LENSFS_CALLER=me; lensfs run -- sh -c 'echo good > a'; lensfs run --no-record -- rm b
        lensfs undo back 2>&1 || lensfs undo 1 > /dev/null; ls";
    assert_eq!(
        Project::new().with("b", "b\n").sh(script),
        "lensfs: after step 1 came changes by rm that were not recorded (recording was off), which cannot be undone; write 1 to undo that step all the same\n"
    );
}

#[test]
fn a_caller_confines_listings_changes_and_undo() {
    let script = "LENSFS_CALLER=ann sed -i s/1/2/ a; LENSFS_CALLER=bob sed -i s/1/2/ b; grep -c ago .@timeline,caller=ann
        grep -o '\"path\":\"[ab]\"' .@changes,json,caller=bob; echo since start > .@undo,caller=ann; cat a b";
    assert_eq!(
        Project::new().with("a", "1\n").with("b", "1\n").mounted().sh(script),
        "1\n\"path\":\"b\"\n1\n2\n"
    );
}

#[test]
fn a_run_tells_what_it_lost_and_offers_no_undo_for_it() {
    let run = r#"["lensfs", "run", "--keep-file-size", "1K", "--", "truncate", "-s", "0", "big"]"#;
    for start in ["pty.spawn", "subprocess.run"] {
        let project = Project::new().with("big", vec![b'x'; 5000]);
        let said = project.sh(&format!("python3 -c 'import pty, subprocess; {start}({run})' 2>&1"));
        assert!(
            said.contains("big (over the limit for one file)") && !said.contains("lensfs undo"),
            "{said}"
        );
    }
}

#[test]
fn walking_back_passes_through_each_earlier_tree_beside_another_caller() {
    for commands in [
        "echo new > a|mv a b",
        "chmod 600 large|sed -i 1d large",
        "rm twin|echo more >> a|rm a",
        "ln b x|sed -i s/b/c/ x",
        "sed -i s/a/c/ a|chmod 600 twin|rm twin",
        "git init -q r|git -C r commit -q --allow-empty -m m|git -C r gc -q|rm -rf r",
        "git clone -q ../up r",
    ] {
        let project =
            Project::new().with("a", "a\n").with("b", "b\n").with("large", "l\n".repeat(200_000));
        project.sh("ln a twin; git init -q ../up; git -C ../up commit -q --allow-empty -m m");
        let (project, mut trees) = (project.mounted(), Vec::new());
        let run = |command: &str| {
            project.sh(&format!("{command}; LENSFS_CALLER=other mkdir p; rmdir $SOURCE/p"))
        };
        for command in commands.split('|') {
            trees.push(Snapshot::of(&project.source));
            run(&format!("{command}; [ ! -d r/.git/refs/remotes ] || git -C r fetch -q"));
        }
        while let Some(tree) = trees.pop() {
            run("echo back > .@undo || cat .@error >&2");
            let now = Snapshot::of(&project.source);
            let is_in_repository = project.source.join("r").exists();
            assert!(is_in_repository || now == tree, "{commands}: {:?}", now.expect(&tree));
        }
    }
}

#[test]
fn a_plain_user_gets_back_what_they_have_locked() {
    let project = Project::new().with("a", "a\n").with("d/b", "b\n");
    project.sh("chmod 555 d");
    let before = Snapshot::of(&project.source);
    for command in
        ["chmod u+w d; echo n > d/n", "rm a; chmod -R a-w .", "echo more >> a; chmod 000 a"]
    {
        project.sh(&format!(
            "lensfs run -- sh -c '{command}'; unshare -U --map-user=1000 lensfs undo since start"
        ));
        Snapshot::of(&project.source)
            .expect(&before)
            .unwrap_or_else(|it| panic!("{command}\n{it}"));
    }
}

#[test]
fn a_held_file_comes_back_with_its_old_extended_attributes() {
    let script =
        "setfattr -n user.a -v old f; lensfs run -- sh -c 'setfattr -n user.a -v new f; rm f'
        lensfs undo since start > /dev/null; getfattr --only-values -n user.a f";
    assert_eq!(Project::new().with("f", vec![1; 1 << 20]).sh(script), "old");
}

#[test]
fn the_advice_of_a_refusal_works() {
    let script = r#"lensfs run --keep-file-size 1K -- sh -c ': > "a b,c"; rm d' 2> /dev/null
        flags=$(lensfs undo since start 2>&1 | sed -n 's/^Run it with \(.*\) to restore.*/\1/p') || eval "lensfs undo $flags since start" > /dev/null; cat d"#;
    assert_eq!(Project::new().with("a b,c", vec![1; 5000]).with("d", "d\n").sh(script), "d\n");
}

#[test]
fn what_is_appended_to_a_file_that_an_undo_removed_comes_back_with_it() {
    for (what, expected) in [("2", "early\nlate\n"), ("since before", "early\n")] {
        let output = Project::new().mounted().sh(&python(&format!(
            r#"def write(view, text):
    with open(view, "w") as file: file.write(text + "\n")
log = open("log", "a", buffering=1); log.write("early\n"); write(".@checkpoint", "before")
write(".@undo", "back"); assert not os.path.exists("log")
log.write("late\n"); write(".@undo", "{what}"); print(open("log").read(), end="")"#
        )));
        assert_eq!(output, expected);
    }
}
