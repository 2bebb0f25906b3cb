//! What the timeline keeps, how it tells commands apart, and its limits.

use serde_json::Value;

use crate::support::{Project, contents, eventually};

/// Oldest first: each step's program, and its files.
fn steps(project: &Project) -> Vec<String> {
    let step = |step: &Value| {
        let program =
            step["command"].as_str().map_or("edit", |line| line.split(' ').next().unwrap());
        let file = |file: &Value| {
            format!(" {}:{}", file["status"].as_str().unwrap(), file["path"].as_str().unwrap())
        };
        program.to_owned() + &step["files"].as_array().unwrap().iter().map(file).collect::<String>()
    };
    project.json(".@timeline,limit=0,json")["steps"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(step)
        .collect()
}

#[test]
fn a_command_is_one_step_however_it_is_run() {
    let workers = "import multiprocessing, pathlib\ndef f(n): pathlib.Path(n).write_text('w')\nmultiprocessing.Pool(2).map(f, 'ab')";
    for shell in ["bash", "dash", "zsh"] {
        let project = Project::new()
            .with("a", "1\n")
            .with("b", "1\n")
            .with("../workers.py", workers)
            .mounted();
        let script = r#"find . -type f -exec sed -i s/1/2/ {} \;
            ls | xargs -n 1 -P 2 sh -c 'sed -i s/2/3/ $0; :'
            python3 ../workers.py
            echo x > a; echo y >> a
            sort a > b
            cp a t; rm t
            python3 -c 'import os; open("t", "w").write("saved"); os.rename("t", "a"); open("u", "w"); os.remove("u")'
            touch a; :"#;
        project.shell(shell, script);
        let expected = [
            "find changed:a changed:b",
            "xargs changed:a changed:b",
            "python3 changed:a changed:b",
            &format!("{shell} changed:a"),
            &format!("{shell} changed:a"),
            "sort changed:b",
            "cp created:t",
            "rm removed:t",
            "python3 changed:a",
            "touch changed:a",
        ];
        let found: Vec<String> =
            steps(&project).iter().map(|step| step.rsplit('/').next().unwrap().into()).collect();
        assert_eq!(found, expected, "{shell}");
    }
}

#[test]
fn a_long_lived_writer_makes_a_step_for_each_burst() {
    let script = r#"python3 -c 'import pathlib, time
for name in "ab": pathlib.Path(name).write_text("x")
time.sleep(2)
pathlib.Path("a").write_text("y")'"#;
    let project = Project::new().mounted();
    project.sh(script);
    let files: Vec<String> =
        steps(&project).iter().map(|step| step.split_once(' ').unwrap().1.into()).collect();
    assert_eq!(files, ["created:a created:b", "changed:a"]);
}

#[test]
fn the_usual_disasters_in_a_repository_are_undone() {
    let project = Project::from_fixture("project");
    project.sh("git init -q; echo .env > .gitignore; git add -A; git commit -qm first
        echo '// uncommitted' >> src/main.rs; echo untracked > notes; echo KEY=1 > .env; mkdir empty; ln -s src link");
    let (project, work) = (project.mounted(), |project: &Project| {
        contents(&project.source)
            .into_iter()
            .filter(|(path, _)| !path.starts_with(".git"))
            .collect::<Vec<_>>()
    });
    let before = work(&project);
    for disaster in [
        "sed -i s/self/this/ src/*.rs",
        "git reset -q --hard",
        "git clean -qfdx",
        "rm -rf ./* .env",
    ] {
        project.sh(disaster);
        assert!(work(&project) != before, "{disaster}");
        project.sh("git status > /dev/null; echo back > .@undo");
        assert!(work(&project) == before, "{disaster}");
    }
    let all = contents(&project.source);
    project.sh("rm -rf .git; echo back > .@undo");
    assert!(contents(&project.source) == all);
    assert_eq!(
        project.sh("git fsck; git log --format=%s; git status --short"),
        "first\n M src/main.rs\n?? link\n?? notes\n"
    );
}

#[test]
fn a_ref_comes_back_whichever_program_moved_it() {
    let script = "git init -q -b main; git commit -q --allow-empty -m one; cp .git/refs/heads/main ../one; git commit -q --allow-empty -m two
        cp ../one .git/refs/heads/main; echo back > .@undo; git log --format=%s";
    assert_eq!(Project::new().mounted().sh(script), "two\none\n");
}

#[test]
fn a_daemon_killed_in_the_middle_of_a_removal_loses_nothing() {
    let mut project = Project::new();
    (0..1500)
        .for_each(|n| project.put(&format!("d/{}/{n}", n % 30), format!("{n}\n").repeat(n * 3)));
    let before = contents(&project.source);
    project = project.mounted();
    let watch = "until [ $(ls $SOURCE/d | wc -l) -lt 28 ]; do :; done";
    project.sh(&format!("rm -rf d & cd /; {watch}; kill -KILL {}; wait", project.daemon()));
    eventually(|| project.mountpoints().is_empty());
    project.root = project.source.clone();
    assert!(contents(&project.source).len() < before.len());
    project.sh("lensfs undo");
    assert!(contents(&project.source) == before);
}

#[test]
fn an_undo_that_fails_or_is_killed_changes_all_or_nothing() {
    let project = Project::new();
    let set_up = "rm -rf ./* ../state; mkdir -p d/e m; for f in a linked d/e/x m/y; do echo $f > $f; done; ln linked twin
        lensfs run -- sh -c 'echo A > a; echo more >> linked; rm -r d; mv m n; echo new > d; chmod 700 n; mkdir p'";
    let state = |script: &str| (project.sh(script), contents(&project.source)).1;
    let (changed, undone, mut stopped) = (state(set_up), state("lensfs undo since start"), 0);
    for fault in [
        "renameat2:error=ENOSPC",
        "renameat2:signal=KILL",
        "mkdirat:signal=KILL",
        "fsync:signal=KILL",
        "unlinkat:signal=KILL",
    ] {
        for nth in 1.. {
            let undo = format!(
                "strace -o ../trace -e inject={fault}:when={nth} lensfs undo since start > ../said 2>&1 || true"
            );
            let now = state(&format!("{set_up}; {undo}; lensfs cat .@history > ../history"));
            let is_recorded = !project.get("../history").is_empty();
            assert!(now == *if is_recorded { &undone } else { &changed }, "{fault} {nth}: {now:?}");
            assert!(is_recorded || !project.get("../said").starts_with(b"ok"));
            stopped += usize::from(!is_recorded);
            let trace = String::from_utf8(project.get("../trace")).unwrap();
            if !trace.contains("INJECTED") && !trace.contains("killed by") {
                break;
            }
        }
    }
    assert!(stopped > 15);
}

#[test]
fn a_file_that_can_still_change_is_copied_and_shows_no_link() {
    let text = "old\n".repeat(100_000);
    let script = r#"ln linked twin; exec 3>> open; rm open linked; stat -L -c %h /proc/self/fd/3
        echo later >&3; echo later | dd of=twin conv=notrunc status=none; echo since before:2 > .@undo"#;
    let project = Project::new().with("open", &text).with("linked", &text).mounted();
    assert_eq!(project.sh(script), "0\n");
    assert!([project.get("open"), project.get("linked")] == [text.as_bytes(); 2]);
}

#[test]
fn the_cost_follows_what_is_written() {
    let project = Project::new();
    let mut noise = vec![0; 4 << 20];
    fastrand::Rng::with_seed(lensfs_testing::seed()).fill(&mut noise);
    ["d/one", "same", "again"].iter().for_each(|path| project.put(path, &noise));
    let project = project.mounted();
    let stored = || project.json(".@status,json")["timeline"]["bytes"].as_u64().unwrap() >> 20;
    project.sh("mv d e; chmod 600 e/one; echo line >> e/one");
    assert_eq!(stored(), 0);
    project.sh("rm same again");
    assert_eq!(stored(), 8);
    project.sh("echo since start > .@undo");
    assert!(["d/one", "same", "again"].iter().all(|path| project.get(path) == noise));
}

#[test]
fn output_never_pushes_text_out_of_a_full_store() {
    let project = Project::new()
        .with("source.txt", "mine\n")
        .with("huge", vec![b'x'; 2 << 20])
        .mounted_with("--keep-size 4M --keep-file-size 1500K");
    project.sh("rm source.txt; : > huge; for n in $(seq 12); do head -c 1200K /dev/urandom > out; cat .@timeline > /dev/null; done");
    let status = project.json(".@status,json")["timeline"].clone();
    assert!(status["bytes"].as_u64().unwrap() <= 4 << 20);
    assert!(status["note"].as_str().unwrap().ends_with("2 destroyed files that were not kept"));
    assert!(
        project.write(".@undo", "2").unwrap_err().contains("huge (over the limit for one file)")
    );
    assert!(
        project.write(".@undo,force", "4").unwrap_err().contains("out (past the timeline's limit)")
    );
    assert_eq!(
        project.sh("cat .@at/start/huge 2>&1 || echo 1 > .@undo; cat source.txt"),
        "cat: .@at/start/huge: Stale file handle\nmine\n"
    );
}

#[test]
fn a_full_or_foreign_disk_never_fails_a_write() {
    let script = r#"mkdir ../small; head -c 600K /dev/urandom > big; cp big ../copy; unshare -Urm bash -ec 'mount -t tmpfs -o size=3m none ../small
        export XDG_STATE_HOME=$PWD/../small LENSFS_KEEP_FREE=5
        lensfs run -- sh -ec "rm big; echo back > .@undo; cmp big ../copy; cat /dev/zero > ../small/filler || true
            echo new > big; echo more >> big; rm ../small/filler; cat big; grep -o \"destroyed files.*\" .@status; echo 3 > .@undo,force || cat .@error"' 2> /dev/null"#;
    assert_eq!(
        Project::new().sh(script),
        "new\nmore\ndestroyed files that were not kept\nnot kept, so it cannot be brought back: big (the disk was nearly full)\nEarlier steps can still be undone, by their ids in .@timeline\n"
    );
}

#[test]
fn the_store_is_private_never_recorded_and_forgotten() {
    let script = r#"export XDG_STATE_HOME=$PWD/state; lensfs run -- sh -ec 'rm secret; ls -A state; grep -r hunter[2] . || wc -l < .@timeline'
        find state/lensfs/* -type d -perm /077; grep -rl hunter2 state | wc -l; lensfs forget; grep -rl hunter2 state || echo gone"#;
    assert_eq!(Project::new().with("secret", "hunter2").sh(script), "2\n1\ngone\n");
}

#[test]
fn a_running_mount_starts_afresh_after_forget() {
    let script = "rm f; lensfs forget $SOURCE; cat .@timeline; echo new > f; head -c 2 .@timeline";
    assert_eq!(Project::new().with("f", "old").mounted().sh(script), "1 ");
}

#[test]
fn two_daemons_share_one_timeline() {
    let script = "mkdir ../second; lensfs mount $SOURCE ../second; echo 2 > f; echo 3 > ../second/f; echo 4 > f.@lines/1
        cat .@at/before:{1,2,3}/f; for n in 1 2 3; do echo back > ../second/.@undo; cat $SOURCE/f; done";
    assert_eq!(Project::new().with("f", "1\n").mounted().sh(script), "1\n2\n3\n3\n2\n1\n");
}

#[test]
fn run_ends_with_one_line_on_a_terminal() {
    let script = r#"python3 -c 'import pty; pty.spawn(["lensfs", "run", "--", "rm", "a", "b"])'; lensfs undo since start | head -n 1; lensfs run -- cat a b"#;
    assert_eq!(
        Project::new().with("a", "a\n").with("b", "b\n").sh(script),
        "lensfs: 2 files changed in 1 step; see `lensfs log`, or take it back with `lensfs undo since start`\r\nok: edit 2, undo of 1: rm a b\na\nb\n"
    );
}

#[test]
fn secrets_are_masked_in_the_past_too() {
    let key = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    let project = Project::new().with("a.py", format!("key = '{key}'\n")).mounted_with("--secrets");
    let script = format!(
        "sed -i s/{key}/x/ a.py; cat .@timeline .@timeline,json .@diff,id=1,json .@at/start/a.py.@full; cat .@at/start/a.py .@diff,id=1 2>&1 || echo back > .@undo; cat .@edit"
    );
    let shown = project.sh(&script);
    assert!(shown.contains("key = '****") && !shown.contains("aB3dE6"), "{shown}");
}

#[test]
fn a_stale_write_is_refused_without_a_mount_too() {
    let script = "export LENSFS_CALLER=one; lensfs cat f.@lines/2 > /dev/null; echo theirs | LENSFS_CALLER=two lensfs edit f.@lines/2 > /dev/null
        for try in 1 2; do echo mine | lensfs edit f.@lines/2 2>&1 | head -n 1 || true; done";
    assert_eq!(
        Project::new().with("f", "1\n2\n").sh(script),
        "lensfs: f: since you read that span, step 1 (two: edit) has changed or moved it. Write again to replace it as it is now:\nok: edit 2\n"
    );
}

#[test]
fn a_stale_write_by_rename_is_not_retried_unseen() {
    let script = r#"cat f.@lines/1; echo theirs > $SOURCE/f
        python3 -c 'import os; open("f.@lines/1.tmp", "w").write("mine"); os.rename("f.@lines/1.tmp", "f.@lines/1")' 2>&1 | grep -c Stale || true; cat f"#;
    assert_eq!(Project::new().with("f", "old\n").mounted().sh(script), "old\n1\ntheirs\n");
}

#[test]
fn a_redirection_is_one_step_however_slow_and_whoever_writes() {
    let project = Project::new()
        .with("f", "old\n")
        .with("../gen.sh", "echo a; /bin/echo b; echo c")
        .mounted();
    for command in [
        "python3 -c 'import time; time.sleep(2); print(1)' > f",
        "python3 -c 'import time; f = open(\"f\", \"w\"); time.sleep(2); f.write(\"new\")'",
        "sh ../gen.sh > f",
        "{ /bin/echo a; /bin/echo b; echo c; } > f",
    ] {
        assert_eq!(
            project.sh(&format!("{command}; echo back > .@undo; cat f")),
            "old\n",
            "{command}"
        );
    }
}

#[test]
fn an_undo_that_could_not_be_undone_fails_at_the_write() {
    let script = "lensfs run --keep-size 1M -- bash -c 'head -c 2000000 /dev/zero > made
        echo back 2> /dev/null > .@undo || grep -c force .@error; echo back > .@undo,force; ls'";
    assert_eq!(Project::new().sh(script), "1\n");
}

#[test]
fn a_file_moved_among_dependencies_and_removed_there_comes_back() {
    let project = Project::new().with("src/a", "a\n").with("node_modules/b", "b\n").mounted();
    let script = "echo p > .@checkpoint; mv src node_modules; rm node_modules/src/a
        cat .@at/p/src/a; echo since p > .@undo; cat src/a";
    assert_eq!(project.sh(script), "a\na\n");
}

#[test]
fn a_write_is_undone_under_all_of_many_hard_links() {
    let script =
        "for n in {1..20}; do ln f $n; done; echo p > .@checkpoint; echo new > 20; cat .@at/p/19
        echo since p > .@undo; cat f {1..20} | uniq -c | xargs";
    assert_eq!(Project::new().with("f", "old\n").mounted().sh(script), "old\n21 old\n");
}

#[test]
fn back_passes_over_the_mount_points_of_a_sandbox() {
    let project = Project::new().with("a.txt", "kept\n").mounted();
    let text = project.sh(
        "(exec -a bwrap mkdir .agents .codex); rm a.txt; (exec -a codex rmdir .agents .codex)
        (exec -a bwrap mkdir .agents .codex); echo back > .@undo; cat a.txt
        mkdir .aws; echo back > .@undo; ls -A",
    );
    assert_eq!(text, "kept\n.agents\n.codex\na.txt\n");
}
