//! Whatever stops a commit, the tree ends up all old or all new, with no stray files.

use std::os::unix::process::ExitStatusExt;

use crate::support::{Project, contents};

const SET_UP: &str = "rm -rf ./* ../state; mkdir dir; for f in a b linked gone x y dir/f; do echo $f > $f; done; ln linked twin";
const MANY: &str = r#"{"file":"a","content":"A\n"} {"file":"linked","content":"LINKED, longer\n"} {"file":"gone","op":"remove"}
    {"file":"b","content":"B\n"} {"file":"b","op":"move","to":"new/deep/b"} {"file":"x","op":"move","to":"y"} {"file":"y","op":"move","to":"x"}
    {"file":"dir/f","op":"remove"} {"file":"dir","op":"create","content":"dir\n"}"#;
const ONE: &str = r#"{"file":"a","content":"A\n"}"#;

/// Has strace spoil each call of a commit in turn. Gives how many edits that stopped.
fn spoil_each(request: &str, calls: &[&str], fault: &str) -> usize {
    let project = Project::new().with("../request", request);
    let state = |script: &str| (project.sh(script), contents(&project.source)).1;
    let (old, new, mut stopped) = (state(SET_UP), state("lensfs edit < ../request"), 0);
    for call in calls {
        for nth in 1.. {
            let script = format!(
                "{SET_UP}; strace -o ../trace -e trace={call} -e inject={call}:{fault}:when={nth} lensfs edit < ../request > ../said 2>&1 || true; lensfs cat .@history; cat ../trace"
            );
            let (trace, now) = (project.sh(&script), contents(&project.source));
            let (said, is_recorded) =
                (String::from_utf8(project.get("../said")).unwrap(), trace.starts_with("1 "));
            assert!(
                now == if is_recorded { new.clone() } else { old.clone() },
                "{call} {nth}: {said}\n{trace}\n{now:?}"
            );
            assert!(is_recorded || !said.starts_with("ok"), "{call} {nth}: {said}");
            stopped += usize::from(!is_recorded);
            if !trace.contains("INJECTED") && !trace.contains("killed by") {
                break;
            }
        }
    }
    stopped
}

const STEPS: [&str; 10] = [
    "write",
    "pwrite64",
    "fsync",
    "fdatasync",
    "renameat2",
    "?rename,?renameat",
    "unlinkat",
    "mkdirat",
    "ftruncate",
    "fchmod",
];

#[test]
fn a_failure_at_any_step_changes_all_or_nothing() {
    assert!(spoil_each(MANY, &STEPS, "error=ENOSPC") > 30);
    assert!(spoil_each(MANY, &["openat2"], "error=EIO") > 30);
    assert!(spoil_each(ONE, &STEPS, "error=EIO") > 4);
}

#[test]
fn a_kill_at_any_step_changes_all_or_nothing() {
    assert!(spoil_each(MANY, &STEPS, "signal=KILL") > 30);
    assert!(spoil_each(ONE, &STEPS, "signal=KILL") > 4);
}

#[test]
fn kills_at_random_moments_change_all_or_nothing() {
    let (project, mut random) =
        (Project::new().with("../request", MANY), fastrand::Rng::with_seed(lensfs_testing::seed()));
    let state = |script: &str| (project.sh(script), contents(&project.source)).1;
    let (old, new, mut kills) = (state(SET_UP), state("lensfs edit < ../request"), 0);
    let mut latest = 40_000;
    while kills < 200 {
        project.sh(SET_UP);
        let mut edit = std::process::Command::new(crate::support::BINARY);
        edit.arg("edit")
            .current_dir(&project.source)
            .envs(project.command("").get_envs().filter_map(|(key, value)| Some((key, value?))));
        let mut edit = edit
            .stdin(std::fs::File::open(project.home().join("request")).unwrap())
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(std::time::Duration::from_micros(random.u64(latest / 4..latest)));
        edit.kill().unwrap();
        let was_killed = edit.wait().unwrap().signal().is_some();
        // Keeps the moments within the edit's own time, whatever the machine's speed.
        (kills, latest) =
            if was_killed { (kills + 1, latest * 51 / 50) } else { (kills, latest * 9 / 10) };
        let now = state("lensfs cat .@ls");
        assert!(now == old || now == new, "{now:?}");
    }
}

#[test]
fn recovery_spares_and_reports_what_has_changed_since() {
    let project = Project::new().with("../request", MANY);
    let script = format!(
        "{SET_UP}; strace -o /dev/null -e inject=renameat2:signal=KILL:when=9 lensfs edit < ../request 2> /dev/null || true
        echo later >> a; echo taken > gone; lensfs cat .@history 2>&1 | sed 's/[0-9]*s ago //'; echo 1 | lensfs edit .@undo > /dev/null; cat a b gone lensfs-recovered-* twin; ls -A | xargs"
    );
    assert_eq!(
        project.sh(&script),
        "lensfs: recovered: an interrupted edit of 9 files was rolled back
lensfs: spared: gone has been taken since; the old file is now lensfs-recovered-1-5
lensfs: spared: a has changed since and is left as it is; see .@diff,id=1
1 +1 -1 a (left by an interrupted edit)
a\nlater\nb\ntaken\ngone\nlinked\na b dir gone lensfs-recovered-1-5 linked twin x y\n"
    );
}

#[test]
fn a_filesystem_that_cannot_swap_is_written_in_place() {
    let script = "before=$(stat -c %i a); strace -o /dev/null -e inject=renameat2:error=EINVAL lensfs edit < ../request > /dev/null; cat a; ls -A; [ $before = $(stat -c %i a) ]";
    assert_eq!(Project::new().with("a", "a\n").with("../request", ONE).sh(script), "A\na\n");
}

#[test]
fn a_full_disk_leaves_every_file_as_it_was() {
    let request = format!(
        r#"{{"file":"a","content":"A"}} {{"file":"b","content":"{}"}}"#,
        "b".repeat(200_000)
    );
    let script = "unshare -Urm bash -ec 'mount -t tmpfs -o size=64k none .; cd $PWD; echo a > a; echo b > b
        for round in staged in-place; do lensfs edit < ../request 2>&1 || cat a b; ln -f b c; done; ls -A'";
    assert_eq!(
        Project::new().with("../request", request).sh(script),
        "lensfs: b: No space left on device\na\nb\n".repeat(2) + "a\nb\nc\n"
    );
}
