//! Diffs against `git apply`, and requests in and around repositories.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::support::{Project, contents};

/// A version of a file: lines from so few that hunks fit in several places, and its last newline.
fn text(lines: &[u8], has_last_newline: bool) -> String {
    let text: String = lines.iter().map(|line| format!("line {line}\n")).collect();
    if has_last_newline { text } else { text.trim_end().into() }
}

/// Where some lines are taken out, how many, and what is put there.
type Splice = (usize, usize, Vec<u8>);

fn spliced(mut lines: Vec<u8>, splices: &[Splice]) -> Vec<u8> {
    for (at, count, new) in splices {
        let at = (*at).min(lines.len());
        lines.splice(at..lines.len().min(at + count), new.iter().copied());
    }
    lines
}

#[test]
fn a_series_lands_as_with_git_and_is_repeated_only_where_git_would() {
    let place = prop_oneof![Just(0), Just(99), 0..20usize];
    let splice = (place, 0..3usize, prop::collection::vec(0..9u8, 0..3));
    let version = (prop::collection::vec(splice, 1..3), prop::bool::weighted(0.85));
    let case = (
        prop::collection::vec(prop_oneof![0..3u8, 0..99u8], 0..20),
        prop::collection::vec(version, 1..3),
        1..4,
    );
    let project = Project::new().mounted();
    let refused = std::cell::Cell::new(0);
    let outcome =
        TestRunner::new(lensfs_testing::cases(150)).run(&case, |(mut lines, versions, context)| {
            let (mut old, mut diffs) = (text(&lines, true), Vec::new());
            project.put("f", &old);
            project.put("../git/f", &old);
            for (splices, has_last_newline) in &versions {
                lines = spliced(lines, splices);
                project.put("../a/f", std::mem::replace(&mut old, text(&lines, *has_last_newline)));
                project.put("../b/f", &old);
                let diff = format!("git diff --no-index --no-prefix -U{context} a/f b/f");
                diffs.push(project.sh(&format!("cd ..; {diff} || [ $? = 1 ]")));
            }
            let last = diffs.last().unwrap();
            prop_assume!(!last.is_empty());
            let git_applies = |diff: &str| {
                project.put("../diff", diff);
                project.sh("cd ../git; git apply ../diff 2> /dev/null || echo no").is_empty()
            };
            assert!(git_applies(&diffs.concat()));
            project.write(".@edit", diffs.concat()).unwrap();
            assert_eq!([project.get("f"), project.get("../git/f")], [old.as_bytes(); 2]);
            if !git_applies(last) {
                assert!(project.write(".@edit", last).is_err(), "twice on {old:?}:\n{last}");
                refused.set(refused.get() + 1);
            }
            Ok(())
        });
    outcome.unwrap();
    assert!(refused.get() > 100);
}

#[test]
fn a_series_of_commits_gives_the_last_tree_and_can_be_undone() {
    let project = Project::new();
    project.sh("seq 20 > a; seq 50 90 > b; ln -s b link; cp -a . ../repo");
    let (before, project) = (contents(&project.source), project.mounted());
    project.sh("cd ../repo; git init -q; save() { git add -A; git commit -qm x; }; save
        echo 21 >> a; mkdir d; seq 100 120 > d/new; rm link; echo real > link; save
        git mv a c; echo 22 >> c; echo 121 >> d/new; echo more >> link; echo x > brief; save
        cp c copy; echo 23 >> c; git mv b a; chmod +x d/new; rm brief; save
        git format-patch -C -3 --stdout > ../series; rm -rf .git");
    project.write(".@edit", project.get("../series")).unwrap();
    assert_eq!(contents(&project.source), contents(&project.home().join("repo")));
    project.write(".@undo", "last").unwrap();
    assert_eq!(contents(&project.source), before);
}

#[test]
fn no_request_writes_into_a_git_directory() {
    let project = Project::new().with(".git/config", "a\n").with("n/.git", "a\n").with("f", "a\n");
    project.sh("ln -s .git door; ln -s .git/config link");
    let (before, project) = (contents(&project.source), project.mounted());
    let refuses = |view: &str, request: &str| {
        let refusal = project.write(view, request).unwrap_err();
        assert!(refusal.contains("cannot write into .git"), "{request}: {refusal}");
    };
    for path in [".git/hook", ".GiT/hook", "deep/.git/hook", "door/hook", "d/../.git/x", "m/.git"] {
        refuses(".@edit", &format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+a\n"));
        refuses(".@edit", &format!("diff --git a/f b/{path}\ncopy from f\ncopy to {path}\n"));
        refuses(".@edit", &format!("*** Begin Patch\n*** Add File: {path}\n+a\n*** End Patch\n"));
        refuses(".@edit", &format!("{path}\n<<<<<<< SEARCH\n=======\na\n>>>>>>> REPLACE\n"));
        refuses("f.@edit", &format!(r#"{{"op":"move","to":"{path}"}}"#));
    }
    for path in [".git/config", "link", "n/.git"] {
        refuses(".@edit", &format!(r#"{{"file":"{path}","old":"a","content":"b"}}"#));
        refuses(&format!("{path}.@lines/1"), "b\n");
    }
    assert_eq!(contents(&project.source), before);
    project.write(".@edit", r#"{"file":".github/.gitkeep","op":"create","content":""}"#).unwrap();
}

#[test]
fn a_workspace_below_the_top_of_its_repository_trades_diffs_with_git() {
    let project = Project::new().with("f", "a\n").with("../top", "a\n");
    let output = project.sh(
        r#"git init -q ..; git add f ../top; git commit -qm 1; lensfs() { command lensfs $1 -C . "${@:2}"; }
        for flag in '' --relative; do
            echo b > f; git diff $flag > ../diff; git checkout -q f; lensfs edit < ../diff > /dev/null; cat f
        done
        lensfs cat .@diff > ../ours; git apply -R ../ours; cat f; patch -sp1 < ../ours; cat f
        echo '{"file":"f","op":"move","to":"g"}' | lensfs edit > /dev/null
        lensfs cat .@diff > ../ours; git apply -R ../ours; ls; lensfs edit < ../ours > /dev/null; ls
        mv g f; echo b > ../top; git diff > ../both; git checkout -q f
        fails lensfs edit < ../both 2>&1
        mkdir source; echo other > source/f; lensfs edit < ../diff > /dev/null; git diff f > ../diff
        git checkout -q f; lensfs edit < ../diff > /dev/null; cat f source/f"#,
    );
    assert!(output.starts_with("b\nb\na\nb\nf\ng\n"), "{output}");
    assert!(output.contains("top is outside the workspace") && output.ends_with("b\nother\n"));
}

#[test]
fn a_new_file_for_a_folder_beside_the_workspace_is_refused() {
    let output = Project::new().with("f", "a\n").with("../tools/old", "a\n").sh(
        r#"git init -q ..; echo b > ../tools/new; git add -N ../tools/new; git diff > ../diff
        fails lensfs edit -C . < ../diff 2>&1 | grep -o 'tools/new is outside'; ls
        sed s/tools/fresh/g ../diff | lensfs edit -C . > /dev/null; cat fresh/new"#,
    );
    assert_eq!(output, "tools/new is outside\nf\nb\n");
}

#[test]
fn a_block_under_words_that_name_another_file_is_refused() {
    let project = Project::new().with("f", "a\nb\n").with("g.py", "b\n").mounted();
    let block = |old| format!("<<<<<<< SEARCH\n{old}\n=======\nx\n>>>>>>> REPLACE\n");
    let request = |words| format!("f\n{}{words}\n{}", block("a"), block("b"));
    assert!(project.write(".@edit", request("Now in `g.py`:")).unwrap_err().contains("for g.py"));
    project.write(".@edit", request("Now self.b too:")).unwrap();
    assert_eq!(project.get("f"), b"x\nx\n");
}
