//! Undo takes back what a git command did to the repository, along with the files.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::git::{Format, expect_state};

/// Something staged, something changed, and something untracked.
const DIRTY: &str =
    "echo staged >> b; git add b; echo unstaged >> b; echo 10 >> a; echo u > untracked";
const UPSTREAM: &str = "git clone -q . ../up; git remote add origin ../up; git fetch -q
    git branch -qu origin/main; echo up > ../up/up; git -C ../up add up; git -C ../up commit -qm up";
const SUBMODULE: &str =
    "git clone -q . ../lib; git submodule -q add $PWD/../lib lib; git commit -qm lib";
const WORKTREE: &str = "git worktree add -q tree topic; echo edit >> tree/a; git -C tree add a";

/// A set-up, and the command that one `back` must undo. One that starts with `!` stops at a conflict.
const COMMANDS: [(&str, &str); 30] = [
    (DIRTY, "git reset --hard HEAD~"),
    (DIRTY, "git reset HEAD~"),
    ("", "git reset --soft HEAD~"),
    ("", "git checkout clash"),
    (DIRTY, "git checkout -b side/new"),
    (DIRTY, "git checkout -f --detach light"),
    (DIRTY, "git restore --staged --worktree ."),
    (DIRTY, "git commit -m third"),
    (DIRTY, "git commit -a --amend -m amended"),
    (DIRTY, "git stash push -u"),
    ("", "git stash pop"),
    ("", "git stash drop stash@{1}"),
    ("", "git stash clear"),
    ("git config branch.topic.description mine", "git branch -D topic"),
    ("", "git tag -d light v1"),
    ("", "git merge topic"),
    ("", "! git merge clash"),
    ("fails git merge clash; echo settled > a", "git merge --abort"),
    ("", "git rebase topic"),
    ("", "! git rebase main clash"),
    ("fails git rebase main clash; echo settled > a; git add a", "git rebase --continue"),
    ("", "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/drop/' git rebase -i light"),
    ("", "git cherry-pick topic"),
    ("", "! git cherry-pick light..clash"),
    (UPSTREAM, "git pull"),
    ("echo x > x.log; git clone -q . nested; mkdir empty", "git clean -ffdx -e earlier.log"),
    ("git clone -q . ../up", "git clone ../up copy"),
    (SUBMODULE, "git mv lib dir/lib"),
    (WORKTREE, "git worktree remove --force tree"),
    ("", "git worktree add tree topic"),
];

/// Commands that `since` must undo together.
const DISASTERS: [(&str, &str); 2] = [
    (
        DIRTY,
        "old=$(git rev-parse clash); git reset --hard light; git branch -D clash; git tag -d v1; git stash clear
        git reflog expire --expire=now --all; git gc --prune=now; if git cat-file -e $old; then exit 1; fi",
    ),
    (DIRTY, "rm -rf .git; git init; git add a; git commit -m anew"),
];

/// `undo WHAT [OPTIONS]` prints the receipt, and fails with the reason.
const UNDO: &str = r#"undo() { if echo "$1" > ".@undo${2-}"; then cat .@undo,json; else cat .@error >&2; return 1; fi; }"#;

struct Repository {
    project: Project,
    format: Format,
}

impl Repository {
    fn new(format: Format, set_up: &str) -> Repository {
        let repository = Repository { project: Project::new(), format };
        repository.outside(&format!("{}{set_up}", format.history()));
        repository
    }

    fn copy(&self, set_up: &str) -> Repository {
        let copy = Repository { project: Project::new(), format: self.format };
        let source = self.project.source.display();
        copy.outside(&format!("cp -a {source}/. .; git update-index -q --refresh\n{set_up}\n:"));
        copy
    }

    fn outside(&self, script: &str) -> String {
        self.project.sh(&(self.format.prelude() + script))
    }

    /// Under one `lensfs run`. The last line keeps the shell from becoming its last command.
    fn try_inside(&self, script: &str) -> Result<String, String> {
        self.project.put("../script", format!("{}{UNDO}\n{script}\n:", self.format.prelude()));
        self.project.try_sh("lensfs run -C . -- bash -eo pipefail $SOURCE/../script")
    }

    fn inside(&self, script: &str) -> String {
        self.try_inside(script).unwrap_or_else(|why| panic!("{script}\n{why}"))
    }

    /// What a script has put beside the workspace.
    fn note(&self, name: &str) -> String {
        String::from_utf8(self.project.get(&format!("../{name}"))).unwrap()
    }

    /// Newest first.
    fn steps(&self) -> Vec<Value> {
        let timeline = parse(&self.outside("lensfs cat .@timeline,json,limit=0"));
        timeline["steps"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn assert_state(&self, wanted: &str) {
        expect_state(&self.outside("sound; state"), wanted)
            .unwrap_or_else(|wrong| panic!("{wrong}"));
    }

    /// The undo puts everything back, and spares the step before.
    fn check(&self, command: &str, undo: &str) -> Result<(), String> {
        let command = match command.strip_prefix('!') {
            Some(stopping) => format!("{stopping} || [ -n \"$(git ls-files --unmerged)\" ]"),
            None => command.into(),
        };
        self.try_inside(&format!(
            "echo earlier > earlier.log; state > ../before; {}
            {command}
            state > ../changed; undo '{undo}' > ../receipt",
            if undo == "back" { "" } else { "echo p > .@checkpoint" }
        ))?;
        assert_ne!(self.note("changed"), self.note("before"), "`{command}` did nothing");
        let sh = |script: &str| self.project.try_sh(&(self.format.prelude() + script));
        expect_state(&sh("state")?, &self.note("before"))?;
        sh("sound").map(drop).map_err(|why| format!("git fsck: {why}"))
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn warns(receipt: &str, warning: &str) -> bool {
    let receipt = parse(receipt);
    receipt["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .any(|it| it.as_str().unwrap().starts_with(warning))
}

fn every_command_is_undone(format: Format) {
    let original = Repository::new(format, "");
    let rows = COMMANDS
        .iter()
        .map(|row| (row, "back"))
        .chain(DISASTERS.iter().map(|row| (row, "since p")));
    let failures: Vec<String> = rows
        .filter_map(|((set_up, command), undo)| {
            let failure = original.copy(set_up).check(command, undo).err()?;
            Some(format!("== {command}\n{failure}"))
        })
        .collect();
    assert!(failures.is_empty(), "{} were not undone:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn every_command_is_undone_with_loose_refs() {
    every_command_is_undone(Format::Loose);
}

#[test]
fn every_command_is_undone_with_packed_refs() {
    every_command_is_undone(Format::Packed);
}

#[test]
fn every_command_is_undone_with_reftable() {
    every_command_is_undone(Format::Reftable);
}

#[test]
fn every_command_is_undone_with_sha256() {
    every_command_is_undone(Format::Sha256);
}

#[test]
fn refreshing_the_index_is_no_step() {
    let repository = Repository::new(Format::Loose, "touch -d yesterday a b");
    let index = repository.project.get(".git/index");
    repository.inside("git status; git diff; git log");
    assert!(repository.project.get(".git/index") != index);
    assert_eq!(repository.steps(), [Value::Null; 0]);
}

#[test]
fn a_refreshed_index_is_not_in_the_way() {
    let repository = Repository::new(Format::Loose, DIRTY);
    let before = repository.outside("state");
    repository
        .inside("git commit -qam third; git update-index --index-version 4; git status; undo back");
    repository.assert_state(&before);
}

#[test]
fn a_rebase_that_comes_back_can_go_on() {
    let repository =
        Repository::new(Format::Loose, "fails git rebase main clash; echo settled > a; git add a");
    let log = repository.inside(
        "{ git rebase --abort; undo back; git rebase --continue; } > /dev/null
        git log --format=%s clash; git show clash:a",
    );
    assert_eq!(log, "more\nclash\nsecond\nfirst\nsettled\n");
}

#[test]
fn a_ref_that_has_moved_since_refuses_and_names_that_step() {
    for format in Format::ALL {
        let repository = Repository::new(format, "");
        // Ids of two digits are not met by chance in the message.
        repository.inside(
            "for n in {1..20}; do mkdir empty$n; done; git branch -f topic main; git branch -f topic clash
            state > ../before; if undo 21 2> ../refusal; then exit 1; fi",
        );
        let (refusal, steps) = (repository.note("refusal"), repository.steps());
        assert_eq!(
            (&steps[0]["id"], &steps[0]["command"]),
            (&json!(22), &json!("git branch -f topic clash"))
        );
        let mut words = refusal.split(|letter: char| !letter.is_alphanumeric());
        assert!(
            refusal.contains("topic") && words.any(|word| word == "22"),
            "{format:?}: {refusal}"
        );
        repository.assert_state(&repository.note("before"));
    }
}

#[test]
fn other_refs_stay_as_they_are() {
    let later = "git branch -f clash light; git tag -d light; git branch side; git pack-refs --all";
    for format in Format::ALL {
        let wanted = Repository::new(format, "");
        let repository = wanted.copy("");
        repository.inside(&format!("git branch -D topic; {later}; undo 1"));
        wanted.outside(later);
        let refs = "sound; git for-each-ref";
        assert_eq!(repository.outside(refs), wanted.outside(refs), "{format:?}");
    }
}

#[test]
fn objects_and_remote_tracking_refs_stay() {
    let repository = Repository::new(Format::Loose, UPSTREAM);
    let before = repository.outside("state");
    repository.inside("git pull -q; undo back");
    repository.assert_state(&before);
    assert_eq!(repository.outside("git show origin/main:up"), "up\n");

    let script =
        "git commit -q --allow-empty -m mine; id=$(git rev-parse HEAD); undo back > /dev/null
        git show -s --format=%s HEAD $id";
    assert_eq!(repository.inside(script), "second\nmine\n");
}

#[test]
fn taking_a_branch_off_a_pushed_commit_warns() {
    let set_up = "git clone -q --bare . ../up; git remote add origin ../up; git fetch -q";
    let (repository, commit) =
        (Repository::new(Format::Loose, set_up), "git commit -q --allow-empty -m third");
    let before = repository.outside("state");
    let receipt = repository.inside(&format!("{commit}; undo back"));
    assert!(!warns(&receipt, "pushed"), "{receipt}");
    let receipt = repository.inside(&format!(
        "echo p > .@checkpoint; {commit}; git push -q origin main; undo 'since p'"
    ));
    assert!(warns(&receipt, "pushed"), "{receipt}");
    repository.assert_state(&before);
    assert_eq!(repository.outside("git show -s --format=%s origin/main"), "third\n");
}

#[test]
fn a_git_directory_outside_the_workspace_is_left_with_a_warning() {
    let set_up = "mkdir ../main; mv .git ../main; git -C ../main checkout -qf topic; find . -mindepth 1 -delete
        git -C ../main worktree add -q $PWD main; echo unsaved >> a";
    let repository = Repository::new(Format::Loose, set_up);
    let before = repository.outside("files");
    let receipt = repository.inside("git reset -q --hard HEAD~; undo back");
    assert_eq!(repository.outside("files"), before);
    assert_eq!(repository.outside("sound; git log --format=%s"), "first\n");
    assert!(warns(&receipt, "git_outside"), "{receipt}");
    let receipt = repository.inside("rm a; undo back");
    assert!(!warns(&receipt, "git_outside"), "{receipt}");
}

#[test]
fn a_glob_restores_the_files_alone() {
    let (repository, held) =
        (Repository::new(Format::Loose, DIRTY), "git for-each-ref; git ls-files -s");
    let before = repository.outside("files");
    repository.inside(&format!(
        "git reset -q --hard HEAD~; {{ {held}; }} > ../held; undo back ',glob=!.git'"
    ));
    assert_eq!(repository.outside("files"), before);
    assert_eq!(repository.outside(&format!("sound; {held}")), repository.note("held"));
}

#[test]
fn a_git_directory_of_another_name_is_a_repository_too() {
    let set_up = format!(
        "git init -q --separate-git-dir store.repo; git config core.excludesFile $PWD/../ignored
        echo store.repo > ../ignored; {DIRTY}"
    );
    let repository = Repository::new(Format::Loose, &set_up);
    let before = repository.outside("state");
    // Only an undo by ref, which keeps objects, leaves `keep` sound.
    repository.inside("git commit -qam third; git branch keep; undo 1");
    assert_eq!(repository.outside("sound; git show -s --format=%s main keep"), "second\nthird\n");
    assert_eq!(repository.steps()[1]["git"][0]["repository"], "store.repo");
    repository.outside("git branch -D keep");
    repository.assert_state(&before);
}

#[test]
fn a_step_lists_the_refs_that_it_moved() {
    for format in Format::ALL {
        let repository = Repository::new(format, "git clone -q . dir/inner");
        let id =
            |name: &str| repository.outside(&format!("git rev-parse {name}")).trim().to_owned();
        let (main, topic, clash) = (id("main"), id("topic"), id("clash"));
        repository.inside(
            "git branch -f topic clash; git branch -D clash; git -C dir/inner tag new; rm a",
        );
        let moved = |repository: &str, name: &str, before: Option<&str>, after: Option<&str>| json!([{ "repository": repository, "ref": name, "before": before, "after": after }]);
        let wanted = [
            moved(".git", "refs/heads/topic", Some(&topic), Some(&clash)),
            moved(".git", "refs/heads/clash", Some(&clash), None),
            moved("dir/inner/.git", "refs/tags/new", None, Some(&main)),
            json!([]),
        ];
        let found: Vec<Value> =
            repository.steps().iter().rev().map(|step| step["git"].clone()).collect();
        assert_eq!(found, wanted, "{format:?}");
    }
}
