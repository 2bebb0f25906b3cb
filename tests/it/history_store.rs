//! The store: whose it is, what it costs, what it drops first, and what damage to it does.

use crate::support::Project;

const HISTORY: &str = "../state/lensfs/*/history";

/// So many commands, each of which changes a few bytes in the middle of `db`.
fn updates(count: usize) -> String {
    format!(
        "for n in $(seq {count}); do dd if=/dev/urandom of=db bs=16 count=1 seek=$((n * 997 % 100000)) conv=notrunc status=none; done"
    )
}

fn with_database() -> Project {
    let project = Project::new().with("notes", "mine\n");
    project.sh("head -c 8M /dev/zero > db");
    project
}

#[test]
fn a_large_file_that_is_changed_in_place_costs_what_changed() {
    let project = with_database().mounted();
    project.sh(&updates(100));
    assert!(project.json(".@status,json")["timeline"]["bytes"].as_u64().unwrap() < 1 << 20);
    assert_eq!(
        project.sh("for n in {1..100}; do echo latest > .@undo; done; tr -d '\\0' < db | wc -c"),
        "0\n"
    );
}

#[test]
fn a_full_store_keeps_removed_text_and_the_latest_step() {
    let script = format!(
        "lensfs run --keep-size 1M -- bash -c 'rm notes; {}; md5sum db > ../sum; {}; :'
        lensfs undo > /dev/null; md5sum -c ../sum; lensfs undo 1 > /dev/null; cat notes; du -sk {HISTORY} | cut -f 1
        lensfs undo since start 2>&1 | grep -c 'the full timeline has dropped' || true",
        updates(1000),
        updates(1)
    );
    let said = with_database().sh(&script);
    let lines: Vec<&str> = said.lines().collect();
    assert_eq!([lines[0], lines[1], lines[3]], ["db: OK", "mine", "1"]);
    assert!(lines[2].parse::<u32>().unwrap() < 1200, "{said}");
}

#[test]
fn builds_do_not_push_removed_text_out() {
    let build = r#"mkdir -p out; echo "Signature: 8a477f597d28d172789f06886806bc55" > out/CACHEDIR.TAG
        head -c 3M /dev/urandom | split -b 20K - out/o; rm -r out"#;
    let script =
        "lensfs run --keep-size 2M -- bash -c 'rm notes; for n in {1..20}; do sh ../build; done'
        lensfs undo 1 > /dev/null; cat notes";
    assert_eq!(Project::new().with("notes", "mine\n").with("../build", build).sh(script), "mine\n");
}

#[test]
fn removing_a_cache_from_a_full_disk_frees_its_room() {
    let script = r#"unshare -Urm bash -ec 'mount -t tmpfs -o size=40m none .; cd $PWD; mkdir -p p/out; cd p
        export XDG_STATE_HOME=$PWD/../state LENSFS_KEEP_FREE=5
        echo "Signature: 8a477f597d28d172789f06886806bc55" > out/CACHEDIR.TAG; head -c 34M /dev/zero | split -b 1M - out/o
        lensfs run -- sh -ec "rm -r out; head -c 34M /dev/zero > data; wc -c < data"'"#;
    assert_eq!(Project::new().sh(script), "35651584\n");
}

#[test]
fn damaged_bytes_are_reported_and_never_restored() {
    for size in [1000, 1_000_000] {
        let script = format!(
            "lensfs run -- rm f; for kept in {HISTORY}/kept/*; do
                touch -r $kept ../time; dd if=/dev/zero of=$kept bs=100 count=1 conv=notrunc status=none; touch -r ../time $kept
            done; lensfs undo 2>&1 || ls"
        );
        assert_eq!(
            Project::new().with("f", vec![b'x'; size]).sh(&script),
            "lensfs: not kept, so it cannot be brought back: f (the kept copy is damaged)\nEarlier steps can still be undone, by their ids in .@timeline\n"
        );
    }
}

#[test]
fn a_damaged_index_is_set_aside_and_made_again() {
    let script = format!(
        "lensfs run -- rm f; lensfs cat .@timeline > /dev/null; head -c 9000 /dev/urandom | tee {HISTORY}/index-1 > /dev/null
        lensfs run -- sh -c 'echo latest > .@undo' 2>&1 | grep -c 'set aside'; cat f"
    );
    assert_eq!(Project::new().with("f", "f\n").sh(&script), "1\nf\n");
}

#[test]
fn recording_goes_on_after_damage_to_the_log() {
    let script = format!(
        "lensfs run -- rm a; truncate -s -9 {HISTORY}/log/*; lensfs run -- rm b 2>&1 | grep -c damaged
        lensfs undo > /dev/null; lensfs undo 2>&1 | grep -c damaged || ls"
    );
    assert_eq!(Project::new().with("a", "a\n").with("b", "b\n").sh(&script), "1\n1\nb\n");
}

#[test]
fn history_follows_its_directory_and_not_its_path() {
    let script = "mkdir old; echo secret > old/f; lensfs run -C old -- rm f; mv old new; mkdir old
        lensfs cat -C old .@timeline; lensfs undo -C new > /dev/null; cat new/f
        rmdir old; lensfs forget old; lensfs cat -C new .@timeline";
    assert_eq!(Project::new().sh(script), "secret\n");
}

#[test]
fn steps_are_dropped_once_they_are_too_old() {
    let script = format!(
        "lensfs run -- sh -c 'rm a; for n in $(seq 2000); do echo > b; done'; touch -d '40 days ago' {HISTORY}/log/*
        lensfs run -- rm b; lensfs undo 1 2>&1 || lensfs undo > /dev/null; ls"
    );
    assert_eq!(
        Project::new().with("a", "a\n").sh(&script),
        "lensfs: step 1 is not in .@timeline\nb\n"
    );
}
