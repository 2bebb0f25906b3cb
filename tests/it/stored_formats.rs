//! Records as released versions wrote them. These fixtures never change; a new format adds its own.

use crate::support::{Project, REPOSITORY};

/// The record is of: `a` from "old\n" to "new\n", `gone` removed, and `made/b` created.
fn with_version_1(name: &str, script: &str) -> String {
    let place = format!(
        "lensfs cat .@ls > /dev/null; record=$(echo ../state/lensfs/*)/{name}; cp {REPOSITORY}/tests/fixtures/records/version-1 $record"
    );
    Project::new().with("a", "new\n").with("made/b", "b\n").sh(&format!("{place}\n{script}"))
}

#[test]
fn version_1_history_is_listed_and_undone() {
    let script = "lensfs cat .@history | cut -d ' ' -f 1,4-8; echo 1 | lensfs edit .@undo > /dev/null; cat a gone; ls";
    assert_eq!(with_version_1("edit-1", script), "1 +2 -2 a gone made/b\nold\ngone\na\ngone\n");
}

#[test]
fn a_version_1_journal_is_rolled_back() {
    let script = "staged=.lensfs-staged-1-$(sed -n '2s/.*\"process\":\\([0-9]*\\).*/\\1/p' $record); echo old > $staged-0; echo gone > $staged-1.aside; lensfs cat a gone; ls -A";
    assert_eq!(with_version_1("journal.placing", script), "old\ngone\na\ngone\n");
}

#[test]
fn a_later_or_damaged_record_is_refused_and_kept() {
    let later = "sed -i 1s/1/2/ $record; echo x | lensfs edit a.@lines/1 2>&1 | grep -c 'from a later lensfs' || [ -s $record ]; cat a";
    assert_eq!(with_version_1("journal", later), "2\nnew\n");
    assert_eq!(
        with_version_1(
            "edit-1",
            "sed -i 3s/old/odd/ $record; echo 1 | lensfs edit .@undo 2>&1 || cat a"
        ),
        "lensfs: edit 1: its record is damaged\nnew\n"
    );
}

#[test]
fn history_is_bounded_in_age() {
    let script = "touch -d '40 days ago' $record; echo x | lensfs edit a.@lines/1 > /dev/null; lensfs cat .@history | cut -d ' ' -f 1";
    assert_eq!(with_version_1("edit-1", script), "2\n");
}
