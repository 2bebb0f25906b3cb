//! A kill or a full disk, while recording, editing or undoing, leaves all or nothing.
//!
//! `FUZZ_ROUNDS` is the number of kills or full disks in each test, and `FUZZ_SEED` the first seed.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::thread::{self, sleep};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::history_model::{calls::Call, hands::Hands};
use crate::support::{BINARY, Project, Snapshot, eventually, is_running, request, seeds};

const TREE: &str = "mkdir -p d/e m; for f in a gone linked x y d/e/f m/g; do echo $f > $f; done
    ln linked twin; ln -s a soft; seq 4000 > medium; seq 20000 > large; seq 2 20000 > d/large";
const CHANGES: &str = "echo A > a; echo more >> linked; rm -r d gone; mv m n; echo new > d; chmod 700 n
    mkdir p; ln -sf x soft; ln -f x y; truncate -s 5000 medium; seq 9000 | dd of=large conv=notrunc status=none";

#[derive(Clone, Copy, Debug)]
enum Work {
    Edit,
    Undo,
}

impl Work {
    /// A script that makes the tree, and the history, for this work.
    fn set_up(self) -> String {
        match self {
            Work::Edit => TREE.into(),
            Work::Undo => {
                format!("{TREE}; lensfs run -- sh -ec 'echo p > .@checkpoint; {CHANGES}'")
            }
        }
    }

    fn view(self) -> &'static str {
        match self {
            Work::Edit => ".@edit",
            Work::Undo => ".@undo",
        }
    }

    fn request(self) -> String {
        let edit = r#"[{"file":"a","content":"A\n"}, {"file":"linked","content":"LINKED, longer\n"},
            {"file":"gone","op":"remove"}, {"file":"large","range":"2","content":"two\n"},
            {"file":"medium","op":"move","to":"new/deep/medium"}, {"file":"made","op":"create","content":"made\n"},
            {"file":"x","op":"move","to":"y"}, {"file":"y","op":"move","to":"x"}]"#;
        match self {
            Work::Edit => edit.into(),
            Work::Undo => "since p\n".into(),
        }
    }

    /// The same request, with no mount.
    fn arguments(self) -> &'static [&'static str] {
        match self {
            Work::Edit => &["edit"],
            Work::Undo => &["undo", "since", "p"],
        }
    }

    fn command(self) -> String {
        format!("lensfs {} < $SOURCE/../request", self.arguments().join(" "))
    }

    fn project(self) -> Project {
        Project::new().with("../request", self.request())
    }

    /// The tree before and after, when nothing goes wrong.
    fn trees(self) -> [Snapshot; 2] {
        let project = self.project();
        let trees = [self.set_up(), self.command()].map(|script| tree_after(&project, &script));
        assert!(trees[0] != trees[1]);
        trees
    }
}

fn tree_after(project: &Project, script: &str) -> Snapshot {
    project.sh(script);
    Snapshot::of(&project.source)
}

/// A staged file that was left behind is a difference too.
#[track_caller]
fn assert_tree(found: &Snapshot, wanted: &Snapshot, when: &str) {
    found.expect(wanted).unwrap_or_else(|wrong| panic!("{when}:\n{wrong}"));
}

fn kill(daemon: u32) {
    kill_process(Pid::from_raw(daemon as i32).unwrap(), Signal::KILL).unwrap();
}

fn leave_dead_mount(project: &mut Project) {
    eventually(|| !is_running(project.daemon()) && project.mountpoints().is_empty());
    project.root = project.source.clone();
}

#[test]
fn a_daemon_killed_while_recording_loses_nothing() {
    for seed in seeds(12) {
        let (mut project, random) = (Project::new(), &mut Rng::with_seed(seed));
        // Once the mount is gone its point lacks this directory, so later calls reach nothing.
        let dir = project.source.join("work");
        fs::create_dir(&dir).unwrap();
        let mut outside = Hands::new(&project.source, "work");
        Call::first_tree(random).into_iter().for_each(|call| outside.call(call));
        let before = Snapshot::of(&dir);
        project = project.mounted();
        project.write(".@checkpoint", "p\n").unwrap();

        let (calm, delay) = (random.usize(..30), Duration::from_micros(random.u64(..3000)));
        let (daemon, mut hands, mut calls) =
            (project.daemon(), Hands::new(&project.root, "work"), Vec::new());
        let mut call = || {
            let call =
                if random.u8(..15) == 0 { Call::random_edit(random) } else { Call::random(random) };
            calls.push(call);
            hands.call(call);
        };
        (0..calm).for_each(|_| call());
        let killer = thread::spawn(move || {
            sleep(delay);
            kill(daemon);
        });
        while !killer.is_finished() {
            call();
        }
        drop(hands);
        leave_dead_mount(&mut project);

        if random.bool() {
            project = project.mounted();
        }
        let said = project.try_sh("lensfs undo since p");
        let when = format!("FUZZ_SEED={seed}: {calls:?}\n{said:?}");
        assert_tree(&Snapshot::of(&dir), &before, &when);
        assert!(said.err().is_none_or(|why| why.contains("nothing")), "{when}");
        assert_eq!(fs::read_dir(&project.source).unwrap().count(), 1, "{when}");
    }
}

/// Starts the work, kills its process after the delay, and tells whether that cut it short.
type Killer = fn(Project, Work, Duration) -> (Project, bool);

fn kill_command(project: Project, work: Work, delay: Duration) -> (Project, bool) {
    let mut child = Command::new(BINARY)
        .args(work.arguments())
        .current_dir(&project.source)
        .envs(project.command("").get_envs().filter_map(|(key, value)| Some((key, value?))))
        .stdin(File::open(project.home().join("request")).unwrap())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    sleep(delay);
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(status.success() || status.signal() == Some(libc::SIGKILL), "{status}");
    (project, !status.success())
}

fn kill_daemon(project: Project, work: Work, delay: Duration) -> (Project, bool) {
    let mut project = project.mounted();
    let mount = project.root.clone();
    let writer = thread::spawn(move || request(&mount, work.view(), &work.request()));
    sleep(delay);
    let has_ended = writer.is_finished();
    kill(project.daemon());
    let result = writer.join().unwrap();
    leave_dead_mount(&mut project);
    assert!(result.is_ok() || !has_ended, "{result:?}");
    (project, result.is_err())
}

fn kills_leave_all_or_nothing(work: Work, killer: Killer) {
    let ([old, new], mut longest) = (work.trees(), 40_000);
    let steps = |project: &Project| -> Vec<u64> {
        let timeline: Value =
            serde_json::from_str(&project.sh("lensfs cat .@timeline,json,limit=0")).unwrap();
        timeline["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| step["id"].as_u64().unwrap())
            .collect()
    };
    for seed in seeds(6) {
        let (mut random, mut was_cut_short) = (Rng::with_seed(seed), false);
        while !was_cut_short {
            let (mut project, delay) =
                (work.project(), Duration::from_micros(random.u64(longest / 8..longest)));
            project.sh(&work.set_up());
            let earlier = steps(&project);
            (project, was_cut_short) = killer(project, work, delay);
            // Keeps the moments within the work's own time, whatever the machine's speed.
            longest = if was_cut_short { longest * 21 / 20 } else { longest * 4 / 5 + 8 };

            // This listing is the next command, so it recovers.
            let mut added = steps(&project);
            added.retain(|id| !earlier.contains(id));
            let when =
                format!("FUZZ_SEED={seed}, killed after {delay:?}, with new steps {added:?}");
            let now = Snapshot::of(&project.source);
            if let [id] = added[..] {
                assert_tree(&now, &new, &when);
                let undone = tree_after(&project, &format!("lensfs undo {id}"));
                assert_tree(&undone, &old, &format!("{when}, then undone"));
            } else {
                assert!(added.is_empty() && was_cut_short, "{when}");
                assert_tree(&now, &old, &when);
                assert_tree(
                    &tree_after(&project, &work.command()),
                    &new,
                    &format!("{when}, then repeated"),
                );
            }
        }
    }
}

#[test]
fn a_killed_edit_is_whole_or_absent() {
    kills_leave_all_or_nothing(Work::Edit, kill_command);
}

#[test]
fn a_killed_undo_is_whole_or_absent() {
    kills_leave_all_or_nothing(Work::Undo, kill_command);
}

#[test]
fn an_edit_whose_daemon_is_killed_is_whole_or_absent() {
    kills_leave_all_or_nothing(Work::Edit, kill_daemon);
}

#[test]
fn an_undo_whose_daemon_is_killed_is_whole_or_absent() {
    kills_leave_all_or_nothing(Work::Undo, kill_daemon);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Full {
    Project,
    Store,
    Both,
}

/// What a script saw, with the project or the store on a small disk.
struct SmallDisk {
    project: Project,
    when: String,
}

impl SmallDisk {
    /// In the script, `fill` leaves a random bit of room and `free` gives the rest back. `see NAME`
    /// keeps a copy of the tree, and `try NAME COMMAND` the outcome of a command.
    fn run(project: Project, full: Full, seed: u64, script: &str) -> SmallDisk {
        let mut random = Rng::with_seed(seed);
        let most_pages = [0, 8, 40, 120][random.usize(..4)];
        let room = 4 * random.u32(..=most_pages);
        let dir = if full == Full::Store { "$SOURCE" } else { "$home/small/project" };
        let state = if full == Full::Project { "$home/state" } else { "$home/small/state" };
        project.put("../script", format!(
            r#"export home=${{SOURCE%/*}}; mkdir $home/small; mount -t tmpfs -o size=8m none $home/small
            export XDG_STATE_HOME={state}; mkdir -p {dir}; cd {dir}
            fill() {{ cat /dev/zero > $home/small/filler 2> /dev/null || truncate -s -{room}K $home/small/filler; }}
            free() {{ rm $home/small/filler; }}
            see() {{ cp -a . $home/$1; }}
            try() {{ if eval "$2" > /dev/null 2> $home/$1.said; then touch $home/$1.ok; fi; }}
            {script}"#
        ));
        let when = format!("FUZZ_SEED={seed}, {full:?} with {room} KiB left");
        if let Err(why) = project.try_sh("unshare -Urm bash -e ../script") {
            panic!("{when}: {why}");
        }
        SmallDisk { project, when }
    }

    fn tree(&self, name: &str) -> Snapshot {
        Snapshot::of(&self.project.home().join(name))
    }

    fn is_ok(&self, name: &str) -> bool {
        self.project.home().join(format!("{name}.ok")).exists()
    }

    fn said(&self, name: &str) -> String {
        String::from_utf8(self.project.get(&format!("../{name}.said"))).unwrap()
    }
}

fn full_disks_leave_all_or_nothing(work: Work) {
    let [old, new] = work.trees();
    for seed in seeds(6) {
        let full = [Full::Project, Full::Store, Full::Both][seed as usize % 3];
        let (set_up, command) = (work.set_up(), work.command());
        let first = match (seed % 2, work) {
            (0, _) => &command,
            (_, Work::Edit) => "lensfs run -- tee .@edit < $home/request",
            // A builtin sees only what `write()` returns, and not `close()`.
            (_, Work::Undo) => r#"lensfs run -- bash -c "echo since p > .@undo""#,
        };
        let script = format!(
            "{set_up}; fill; try first '{first}'; free; lensfs cat .@timeline; see first
            [ -e $home/first.ok ] || {command}; see last"
        );
        let disk = SmallDisk::run(work.project(), full, seed, &script);
        let when = format!(
            "{}, `{first}` ok: {}, said: {}",
            disk.when,
            disk.is_ok("first"),
            disk.said("first")
        );
        assert_tree(&disk.tree("first"), if disk.is_ok("first") { &new } else { &old }, &when);
        assert_tree(&disk.tree("last"), &new, &format!("{when}, then repeated with room"));
    }
}

#[test]
fn an_edit_on_a_full_disk_is_whole_or_absent() {
    full_disks_leave_all_or_nothing(Work::Edit);
}

#[test]
fn an_undo_on_a_full_disk_is_whole_or_absent() {
    full_disks_leave_all_or_nothing(Work::Undo);
}

#[test]
fn what_a_full_disk_keeps_from_being_recorded_is_told_and_never_half_undone() {
    let [changed, _] = Work::Undo.trees();
    for seed in seeds(6) {
        let full = [Full::Project, Full::Store, Full::Both][seed as usize % 3];
        let script = format!(
            "{TREE}; lensfs run -- sh -c 'echo p > .@checkpoint'; see before; fill
            try run 'lensfs run -- sh $home/changes'; free; see changed; try undo 'lensfs undo since p'; see after"
        );
        let project = Project::new().with("../changes", format!("exec 2> /dev/null; {CHANGES}"));
        let disk = SmallDisk::run(project, full, seed, &script);
        let when = format!(
            "{}\nrun said: {}\nundo said: {}",
            disk.when,
            disk.said("run"),
            disk.said("undo")
        );
        if full == Full::Store {
            assert_tree(&disk.tree("changed"), &changed, &format!("a write failed: {when}"));
        }
        if disk.is_ok("undo") || full == Full::Project {
            assert_tree(&disk.tree("after"), &disk.tree("before"), &when);
        } else {
            assert_tree(&disk.tree("after"), &disk.tree("changed"), &when);
            assert!(!disk.said("run").is_empty(), "lost in silence: {when}");
        }
    }
}
