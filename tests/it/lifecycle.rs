//! A mount from its start to its end, however that comes.

use crate::support::{Project, eventually, is_running};

#[test]
fn the_main_job_works_from_bash_and_dash() {
    let script = r#"
        git init -q "$SOURCE" && mkdir -p ../m && lensfs mount "$SOURCE" ../m && cd ../m
        [ "$(ls -lR)" = "$(cd "$SOURCE" && ls -lR)" ]
        grep -c fn src/auth.rs.@outline; cat src/auth.rs.@warnings .@search,files/validate
        cat > .@edit <<'END'
{"file":"src/auth.rs","old":"3600","content":"60 /* it's \\n */"}
END
        grep -o '60 .*/' src/auth.rs "$SOURCE/src/auth.rs" -h
        git apply -R .@diff; grep -c 3600 src/auth.rs
        if echo '{"file":"src/auth.rs","after":-1,"content":""}' > .@edit; then exit 1; fi
        cd /; daemon=$(lensfs list | grep "$SOURCE" | cut -f 3); lensfs unmount "$SOURCE/../m"
        ! grep -q . /proc/$daemon/cmdline 2> /dev/null"#;
    for shell in ["bash", "dash"] {
        let project = Project::from_fixture("project");
        assert_eq!(
            project.shell(shell, script),
            "3\nsrc/auth.rs\nsrc/main.rs\n60 /* it's \\n */\n60 /* it's \\n */\n1\n"
        );
        assert!(project.mountpoints().is_empty());
    }
}

#[test]
fn every_ending_leaves_no_mount_and_no_process() {
    for ending in [
        "lensfs unmount $M",
        "fusermount3 -uz $M",
        "kill -TERM $P",
        "kill -INT $P",
        "kill -HUP $P",
        "kill -KILL $P",
        "kill -STOP $P; lensfs unmount $M",
    ] {
        for is_busy in [false, true] {
            let project = Project::new().with("f", "x").mounted();
            let (daemon, _held) = (
                project.daemon(),
                is_busy.then(|| std::fs::File::open(project.root.join("f")).unwrap()),
            );
            let children = project.sh(&format!(
                "cat /proc/{daemon}/task/*/children; cd /; M={:?} P={daemon}; {ending}",
                project.root
            ));
            let processes: Vec<u32> =
                children.split_whitespace().map(|id| id.parse().unwrap()).chain([daemon]).collect();
            assert_eq!(processes.len(), 2, "the daemon and its supervisor");
            eventually(|| {
                project.mountpoints().is_empty() && !processes.iter().any(|id| is_running(*id))
            });
        }
    }
}

#[test]
fn a_dead_mount_is_cleared_by_mount_and_by_unmount() {
    let project = Project::new().with("f", "x");
    let script = "cd ..; mkdir m
        die() { daemon=$(lensfs list | grep $SOURCE | cut -f 3); kill -KILL $(cat /proc/$daemon/task/*/children); kill -KILL $daemon; while stat -f m > /dev/null; do :; done; }
        lensfs mount source m; die; lensfs mount source m 2>&1 | cut -c 1-28; cat m/f; die; lensfs unmount m; ls m";
    assert_eq!(project.sh(script), "lensfs: cleared a dead mount\nx");
}

#[test]
fn a_foreground_mount_ends_on_a_signal() {
    let script = "cd ..; mkdir m; lensfs mount --foreground source m & until [ -e m/f ]; do sleep 0.01; done; grep log m/.@status; kill $!; wait $!; ls m";
    assert_eq!(Project::new().with("f", "x").sh(script), "log: standard error\n");
}

#[test]
fn a_failed_mount_names_the_cause_and_the_fix() {
    let script = "mkdir ../m; unshare -Urm sh -c 'mount -t tmpfs none /dev; touch /dev/null; lensfs mount . ../m' 2>&1 || true";
    let message = Project::new().sh(script);
    assert!(
        message.contains("cannot open /dev/fuse") && message.contains("--device /dev/fuse"),
        "{message}"
    );
}

#[test]
fn descriptors_stay_bounded() {
    let project = Project::new();
    (0..1500).for_each(|n| project.put(&format!("{}/{n}", n % 500), "needle\n"));
    let script = "ulimit -n 256; lensfs run -- sh -c 'grep -r needle . | wc -l; wc -l < .@search,files/needle; rm -r ./*; [ $(ls /proc/$PPID/fd | wc -l) -lt 128 ]'";
    assert_eq!(project.sh(script), "1500\n1500\n");
}

#[test]
fn lost_events_are_made_up_for() {
    let project = Project::new().with("d/old", "before").with("a", "").with("b", "").mounted();
    let script = format!(
        "cat d/old .@search,count/after > /dev/null; ls d > /dev/null; [ ! -e d/new ]; limit=$(cat /proc/sys/fs/inotify/max_queued_events)
        kill -STOP {0}; cd $SOURCE; while grep -qv ') T' /proc/{0}/task/*/stat; do :; done
        for ((n = 0; n < limit / 2 + 9; n++)); do echo > a; echo > b; done
        echo after > d/old; echo after > d/new; kill -CONT {0}; cd - > /dev/null
        cat .@search,files/after; until [ -e d/new ]; do sleep 0.01; done; cat d/*",
        project.daemon()
    );
    assert_eq!(project.sh(&script), "d/new\nd/old\nafter\nafter\n");
    assert_ne!(project.json(".@status,json")["watcher"]["overflows"], 0);
}

#[test]
fn running_out_of_watches_is_slower_and_still_right() {
    let project = Project::new();
    (0..9).for_each(|n| project.put(&format!("{n}/f"), "before\n"));
    let script = "mkdir ../m; unshare -Urm bash -ec 'echo 3 > /proc/sys/user/max_inotify_watches; lensfs mount . ../m; trap \"cd /; lensfs unmount $SOURCE/../m\" EXIT
        cat ../m/*/f ../m/.@search/before > /dev/null; [ ! -e ../m/8/new ]; for n in *; do echo afterwards > $n/f; done; echo afterwards > 8/new; cd ../m
        wc -l < .@search,files/afterwards; cat */* | uniq -c; grep -o \"watcher: [a-z]*\" .@status'";
    assert_eq!(project.sh(script), "10\n     10 afterwards\nwatcher: degraded\n");
}
