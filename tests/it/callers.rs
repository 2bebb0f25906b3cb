//! Who counts as one caller, and which command a step is named after.

use std::collections::BTreeMap;

use crate::support::Project;

/// A project of files that are each named by a letter, with `../script`.
fn project(script: &str) -> Project {
    let project = Project::new().with("../script", script);
    ('a'..='h').fold(project, |project, name| project.with(&name.to_string(), "old\n"))
}

/// Each step from the oldest, as its caller, its command and its paths.
fn steps(project: &Project) -> Vec<[String; 3]> {
    let timeline: serde_json::Value =
        serde_json::from_str(&project.sh("lensfs cat .@timeline,json")).unwrap();
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let steps = timeline["steps"].as_array().unwrap().iter().rev().map(|step| {
        let paths = step["files"].as_array().unwrap().iter().map(|file| text(&file["path"]));
        [text(&step["caller"]), text(&step["command"]), paths.collect()]
    });
    steps.collect()
}

/// The files that each caller changed, as in `ac b`.
fn by_caller(project: &Project) -> String {
    let mut files = BTreeMap::<String, String>::new();
    for [caller, _, paths] in steps(project) {
        *files.entry(caller).or_default() += &paths;
    }
    let mut groups: Vec<String> = files.into_values().collect();
    groups.sort();
    groups.join(" ")
}

fn commands(project: &Project) -> Vec<String> {
    steps(project).into_iter().map(|[_, command, _]| command).collect()
}

const RUN: &str = "lensfs run -- bash -e ../script";

/// Each way to lose the variable, on the files from `a` to `e`. The last also loses its parent.
const DISGUISES: &str = r#"rm a
    env -i /bin/rm b
    perl -e '$0 = "x" x 100000; unlink "c"'
    env -i setsid -w unshare -Urpf /bin/rm d
    (env -i setsid sh -c 'sleep 0.2; rm e' &) | cat
"#;

#[test]
fn a_run_is_one_caller_whatever_its_programs_do() {
    let project = project(DISGUISES);
    project.sh(RUN);
    assert_eq!(by_caller(&project), "abcde");
}

#[test]
fn so_is_a_run_that_uses_a_mount() {
    let project = project(DISGUISES).mounted();
    project.sh(&format!("{RUN}; rm f; lensfs run -- env -i /bin/rm g"));
    assert_eq!(by_caller(&project), "abcde f g");
}

#[test]
fn back_takes_a_command_that_had_a_clean_environment() {
    let project = project("echo new > a; env -i /bin/rm b; echo back > .@undo; cat a b");
    assert_eq!(project.sh(RUN), "new\nold\n");
}

#[test]
fn a_run_inside_a_run_is_another_caller_unless_it_is_named() {
    let project = project(
        "rm a; lensfs run -- sh -c 'rm b; env -i /bin/rm c'; lensfs run -- env -i /bin/rm d; rm e
        LENSFS_CALLER=bob lensfs run -- env -i /bin/rm f; LENSFS_CALLER=bob sh -c 'env -i /bin/rm g; :'",
    );
    project.sh(&format!("LENSFS_CALLER=ann {RUN}"));
    assert_eq!(by_caller(&project), "ae bc d fg");
    let steps = steps(&project);
    assert_eq!([&steps[0][0], &steps[3][1], &steps[5][0]], ["ann", "/bin/rm d", "bob"]);
}

#[test]
fn a_run_that_uses_a_mount_passes_on_signals_and_the_status_and_leaves_no_zombie() {
    let project = project(
        r#"(sleep 0.1 &) | cat; until [ "$(cat /proc/$PPID/task/*/children)" = "$$ " ]; do sleep 0.05; done
        trap 'exit 3' TERM; kill $PPID; while :; do sleep 0.1; done"#,
    );
    let script = format!("{RUN} || echo $?; lensfs run -- absent 2> /dev/null || echo $?");
    assert_eq!(project.mounted().sh(&script), "3\n127\n");
}

#[test]
fn the_commands_of_lensfs_are_the_caller_that_started_them() {
    let project = project(
        r#"bare() { env -u LENSFS_CALLER -u LENSFS_RUN setsid -w "$@"; }
        rm a; echo new | bare lensfs edit b.@lines/1 > /dev/null; LENSFS_CALLER=bob rm c
        bare lensfs undo back > /dev/null; bare lensfs undo back > /dev/null; cat a b; [ ! -e c ]
        mkdir ../other; cd ../other; echo old > f; echo new | bare lensfs edit f.@lines/1 > /dev/null
        bare lensfs cat .@history | grep -c 'another caller' || lensfs undo last > /dev/null; cat f"#,
    );
    assert_eq!(project.sh(RUN), "old\nold\n0\nold\n");
}

#[test]
fn an_agent_that_starts_each_command_in_a_new_session_is_one_caller() {
    let project = project("").mounted();
    let script = "rm a; setsid -w rm b; setsid -w sh -c 'rm c; :'; setsid -w sh -c 'echo back > .@undo'; cat c";
    assert_eq!(project.sh(script), "old\n");
    assert_eq!(by_caller(&project), "abcc");
}

#[test]
fn two_agents_are_two_callers_in_terminals_or_without() {
    let project = project("setsid -w rm $1; rm $2").mounted();
    project.sh(r#"terminal() { python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$@"; }
        terminal bash -c 'rm a; setsid -w rm b; :'; terminal bash -c 'rm c; setsid -w rm d; :'
        setsid -w bash ../script e f; setsid -w bash ../script g h"#);
    assert_eq!(by_caller(&project), "ab cd ef gh");
}

#[test]
fn a_session_that_is_older_than_the_mount_is_its_own_caller() {
    let project = project("");
    project.sh("mkdir ../m; mkfifo ../up ../go
        setsid -w sh -c 'echo > ../up; read line < ../go; rm ../m/a' & read < ../up
        lensfs mount . ../m; echo > ../go; wait; rm ../m/b; lensfs unmount ../m");
    assert_eq!(by_caller(&project), "a b");
}

/// Runs its arguments as bubblewrap does: a copy of itself makes a mount point in new namespaces,
/// and then starts the command in a new session.
const WRAPPER: &str = r#"
import ctypes, os, sys
if os.fork() == 0:
    assert ctypes.CDLL(None).unshare(0x10020000) == 0  # CLONE_NEWUSER | CLONE_NEWNS
    os.mkdir(sys.argv[1])
    if sys.argv[1] == "session":
        os.setsid()
    if sys.argv[1] != "init" or os.fork() == 0:
        os.execvp(sys.argv[2], sys.argv[2:])
os.wait()
"#;

#[test]
fn a_command_in_a_sandbox_bears_its_own_name_and_its_agent_s_caller() {
    let project = project("").with("../wrap", WRAPPER).mounted();
    project.sh("python3 ../wrap exec rm a; python3 ../wrap init rm b; unshare -Urpf rm c
        setsid -w python3 ../wrap session rm d
        (exec -a own-sandbox timeout --foreground -- 60 rm e)");
    let mut commands = commands(&project);
    commands.retain(|command| !command.contains("../wrap"));
    assert_eq!(commands, ["rm a", "rm b", "rm c", "rm d", "rm e"]);
    assert!(!by_caller(&project).contains(' '));
}

#[test]
fn commands_are_known_where_proc_is_that_of_an_outer_pid_namespace() {
    let project = project("rm a; echo b c | xargs -n 1 rm; LENSFS_CALLER=bob rm d");
    project.sh(&format!("unshare -Urpf {RUN}"));
    assert_eq!(commands(&project), ["rm a", "xargs -n 1 rm", "rm d"]);
    assert_eq!(by_caller(&project), "abc d");
}

#[test]
#[ignore = "needs root, to mount in one pid namespace for another"]
fn commands_from_outside_the_pid_namespace_are_told_apart() {
    let project = project(
        "mkdir ../m; mkfifo ../up ../down
        unshare -pf sh -c 'lensfs mount . ../m; echo > ../up; read line < ../down; lensfs unmount ../m' &
        read < ../up; cd ../m; rm a b; cat c > /dev/null; rm d; sleep 0.5; sed -i s/old/new/ e; cd /; echo > $SOURCE/../down; wait",
    );
    project.sh("unshare -m bash ../script");
    let paths: Vec<String> = steps(&project).into_iter().map(|[_, _, paths]| paths).collect();
    assert_eq!(paths, ["ab", "d", "e"]);
}
