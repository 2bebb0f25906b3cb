//! Histories as released versions wrote them. These fixtures never change; a new format adds its own.

use crate::support::{Project, REPOSITORY, contents};

/// Sets `old` to the directory in which version 1 kept the workspace's history, and makes it.
fn old_directory(project: &Project) -> String {
    let hash = xxhash_rust::xxh3::xxh3_64(project.source.as_os_str().as_encoded_bytes());
    format!(
        "old=$XDG_STATE_HOME/lensfs/{hash:016x} fixtures={REPOSITORY}/tests/fixtures/records; mkdir -p $old"
    )
}

/// The record is of: `a` from "old\n" to "new\n", `gone` removed, and `made/b` created.
const RECORD: &str =
    "echo new > a; mkdir made; echo b > made/b; cp $fixtures/version-1 $old/edit-1";
/// The same edit, killed when all its files had arrived.
const JOURNAL: &str = r#"echo new > a; mkdir made; echo b > made/b; cp $fixtures/version-1 $old/journal.placing
    staged=.lensfs-staged-1-$(sed -n '2s/.*"process":\([0-9]*\).*/\1/p' $fixtures/version-1)
    echo old > $staged-0; echo gone > $staged-1.aside"#;
/// A checkpoint `first`, `a` from "old\n" to "new\n", and `d` with a file of 20,000 bytes removed;
/// then, in a spool of a killed daemon, `b` removed.
const TIMELINE: &str = "echo new > a; tar -C $old -xf $fixtures/timeline-1.tar.gz";

fn after(set_up: &str, script: &str) -> String {
    let project = Project::new();
    project.sh(&format!("{}; {set_up}\n{script}", old_directory(&project)))
}

#[test]
fn a_version_1_edit_is_listed_and_undone() {
    let script = "lensfs cat .@history | cut -d ' ' -f 1,4-8; echo 1 | lensfs edit .@undo > /dev/null; cat a gone; ls; [ ! -e $old ]";
    assert_eq!(after(RECORD, script), "1 +2 -2 a gone made/b\nold\ngone\na\ngone\n");
}

#[test]
fn a_version_1_journal_is_rolled_back() {
    assert_eq!(after(JOURNAL, "lensfs cat a gone; ls -A"), "old\ngone\na\ngone\n");
}

#[test]
fn a_version_1_timeline_is_listed_seen_and_undone() {
    let script = "lensfs run -- sh -ec 'grep -c ago .@timeline; cat .@at/first/a; echo since first > .@undo'; cat a b; wc -c < d/large";
    assert_eq!(after(TIMELINE, script), "3\nold\nold\nb\n20000\n");
}

#[test]
fn a_later_record_is_refused_and_a_damaged_one_is_set_aside() {
    let later = "sed -i 1s/1/2/ $old/edit-1; echo x | lensfs edit a.@lines/1 2>&1 | grep -c 'from a later lensfs' || ls $old; cat a";
    assert_eq!(after(RECORD, later), "2\nedit-1\nnew\n");
    let damaged = "sed -i 3s/old/odd/ $old/edit-1; lensfs undo 1 2>&1 | grep -c 'set aside' || ls $old; cat a";
    assert_eq!(after(RECORD, damaged), "1\ndamaged-edit-1\nnew\n");
}

#[test]
fn nothing_is_migrated_under_an_older_process() {
    let script = "exec 3< $old/timeline/counters; lensfs run -- rm a 2>&1 3<&- | grep -c 'an older lensfs' || cat a
        exec 3<&-; lensfs cat .@timeline | grep -c ago";
    assert_eq!(after(TIMELINE, script), "1\nnew\n3\n");
}

#[test]
fn an_older_lensfs_that_is_used_again_adds_its_steps_at_the_end() {
    let script = format!(
        "echo x | lensfs edit x.@lines/1 > /dev/null; {RECORD}; lensfs undo 2 > /dev/null; cat a x"
    );
    assert_eq!(after("echo 1 > x", &script), "old\nx\n");
}

#[test]
fn a_kill_at_any_point_of_a_migration_loses_nothing() {
    let (project, mut kills) = (Project::new(), 0);
    for (set_up, undo) in
        [(RECORD, "lensfs undo 1"), (JOURNAL, ":"), (TIMELINE, "lensfs undo since first")]
    {
        let outcome = |first: &str| {
            let listed = project.sh(&format!(
                "rm -rf ./* ../state; {}; {set_up}\n{first} > /dev/null 2>&1 || true
                lensfs cat .@timeline | sed 's/ .* ago//'; {undo} > /dev/null; ls $old/{{edit,journal,timeline}}* 2> /dev/null || true",
                old_directory(&project)
            ));
            (listed, contents(&project.source))
        };
        let whole = outcome(":");
        for call in "write pwrite64 fsync ?rename,?renameat renameat2 ?link,linkat ?unlink unlinkat"
            .split(' ')
        {
            for nth in 1.. {
                let killed = format!(
                    "strace -o ../trace -e inject={call}:signal=KILL:when={nth} lensfs cat .@ls"
                );
                assert_eq!(outcome(&killed), whole, "{set_up}: {call} {nth}");
                if !String::from_utf8_lossy(&project.get("../trace")).contains("killed by") {
                    break;
                }
                kills += 1;
            }
        }
    }
    assert!(kills > 60, "{kills}");
}

/// A checkpoint `first`; `a` from "old\n" to "new\n" by an edit; `b` removed; `d` moved to `e`; and
/// `log` from "1\n" to "1\n2\n".
#[test]
fn a_version_2_history_is_listed_seen_and_undone() {
    let set_up =
        "echo new > a; mkdir e; echo f > e/f; seq 2 > log; lensfs cat .@ls > /dev/null; rmdir $old
        tar -C $XDG_STATE_HOME/lensfs/* -xmf $fixtures/history-2.tar.gz";
    let script = "lensfs cat .@timeline | grep -c ago; lensfs cat .@at/first/b; lensfs undo since first > /dev/null; cat a b d/f log";
    assert_eq!(after(set_up, script), "4\nb\nold\nb\nf\n1\n");
}

#[test]
fn a_later_history_is_refused_and_kept() {
    let script = "echo x | lensfs edit f.@lines/1 > /dev/null; format=$(echo ../state/lensfs/*/history/format); echo lensfs-history 3 > $format
        lensfs undo 1 2>&1 | grep -c 'from a later lensfs' || cat f $format";
    assert_eq!(Project::new().with("f", "f\n").sh(script), "1\nx\nlensfs-history 3\n");
}
