//! The index is read as git reads it, and git reads what is written.

use lensfs_git::index::{GitIndex, tracked};

use crate::repo::{Repo, Snapshot};

const ENTRIES: &str = "git ls-files --stage -v; git diff --cached --name-status";
const SPARSE: &str = "git sparse-checkout set --sparse-index in";

/// Runs a command and then `meanwhile`, and takes the command back. `Err` is the refused path, in
/// which case it was forced.
fn take_back(repo: &Repo, command: &str, meanwhile: &str) -> Result<(), String> {
    let before = repo.index();
    repo.sh(command);
    let after = repo.index();
    assert!(!before.same_entries(&after), "{command}");
    repo.sh(meanwhile);
    let now = repo.index();
    repo.write(vec![("index".into(), Some(now.take_back(&before, &after, true).unwrap()))]);
    repo.sh("git fsck");
    now.take_back(&before, &after, false).map(drop).map_err(|path| path.to_string())
}

fn round_trip(repo: &Repo, command: &str) {
    let (before, seen) = (repo.index(), repo.sh(ENTRIES));
    assert_eq!(take_back(repo, command, ""), Ok(()), "{command}");
    assert!(repo.index().same_entries(&before), "{command}");
    assert_eq!(repo.sh(ENTRIES), seen, "{command}");
}

#[test]
fn every_format_is_taken_back() {
    for hash in ["sha1", "sha256"] {
        for format in [
            "git update-index --index-version 2",
            "git update-index --skip-worktree b; echo > n; git add -N n",
            "git update-index --index-version 4",
            "git config index.skipHash true; git update-index --force-write-index",
            "git config splitIndex.maxPercentChange 100; git update-index --split-index",
            SPARSE,
        ] {
            let repo = Repo::new(&format!("--object-format={hash}")).into_linked_worktree();
            repo.sh(format);
            for command in [
                "echo new > a; echo > in/new; git add a in; git rm --cached in/c",
                "git update-index --chmod=+x a",
                "git update-index --assume-unchanged a",
                "git add -N in/new",
                "git read-tree --empty",
                "rm $(git rev-parse --git-path index)",
            ] {
                repo.sh(format);
                round_trip(&repo, command);
            }
        }
    }
}

#[test]
fn long_paths_are_kept() {
    for version in [2, 4] {
        let repo = Repo::new("");
        repo.sh(&format!(
            "for n in 200 4094 4095 5000; do
                 git update-index --add --cacheinfo 100644,$(git rev-parse :a),$(printf %0${{n}}d 1)
             done; git update-index --index-version {version}"
        ));
        round_trip(&repo, "git rm --cached a");
    }
}

#[test]
fn a_refresh_is_no_change() {
    let repo = Repo::new("");
    let before = repo.index();
    repo.sh("touch -d 2001-01-01 a; git status; git update-index --index-version 4 --split-index");
    assert!(before.same_entries(&repo.index()));
}

#[test]
fn conflicts_come_and_go_with_all_stages() {
    let repo = Repo::new("");
    repo.sh("git checkout -b side; echo 1 > a; git commit -am 1; git checkout main
             echo 2 > a; git commit -am 2");
    round_trip(&repo, "! git merge side");
    repo.sh("git reset --hard; ! git merge side");
    round_trip(&repo, "git add a");
    assert_eq!(repo.sh("git ls-files -u").lines().count(), 3);
}

#[test]
fn later_changes_stay_or_are_refused() {
    let staged = "git diff --cached --name-only";
    for (command, meanwhile, refused, left) in [
        ("echo 1 > a; git add a", "echo 2 > b; git add b", None, "b\n"),
        ("echo 1 > a; git add a", "git reset a", None, ""),
        ("echo 1 > a; git add a", "echo 2 > a; git add a", Some("a"), ""),
        ("git rm a", "mkdir a; echo > a/x; echo > a.x; git add .", Some("a/x"), "a.x\n"),
        ("git rm -r out", "echo > out; git add out", Some("out"), ""),
        ("git rm a; mkdir a; echo > a/x; git add a", "", None, ""),
        (SPARSE, "", None, ""),
        ("echo 1 > out/d; git add out", SPARSE, Some("out/d"), ""),
        ("echo > out/new; git add out", SPARSE, Some("out/"), ""),
    ] {
        let repo = Repo::new("");
        assert_eq!(take_back(&repo, command, meanwhile).err().as_deref(), refused, "{command}");
        assert_eq!(repo.sh(staged), left, "{command}");
    }
}

#[test]
fn a_sparse_directory_comes_back() {
    let repo = Repo::new("");
    repo.sh(SPARSE);
    let before = repo.index();
    assert_eq!(take_back(&repo, "git sparse-checkout disable", ""), Ok(()));
    assert!(repo.index().same_entries(&before));
    assert!(repo.snapshot().0[std::path::Path::new("index")].windows(4).any(|it| it == b"sdir"));
}

#[test]
fn a_racy_entry_is_not_made_clean() {
    let repo = Repo::new("");
    // Only the time of the index tells git that `b` may differ from its entry.
    let race = "git config core.trustCtime false; touch -d 2001-01-01 in/c; git status
        touch -d '+1 hour' b; touch -r b .git/time; git add b; echo x > b; touch -r .git/time b";
    take_back(&repo, "git rm a", race).unwrap();
    repo.sh("touch -d '+2 hours' .git/index");
    let all = tracked(&std::fs::read(repo.git_dir.join("index")).unwrap(), 20, |_| None).unwrap();
    let cached = all.iter().filter(|entry| entry.stamp.size != 0).map(|entry| &*entry.path);
    assert_eq!(cached.collect::<Vec<_>>(), [b"in/c"]);
    assert_eq!(repo.sh("git status --porcelain"), " D a\n M b\n");
}

#[test]
fn blobs_that_another_index_lacks() {
    let repo = Repo::new("--object-format=sha256");
    let before = repo.index();
    repo.sh("git mv a moved; echo new | tee x > y; git add .
             git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module");
    assert_eq!(repo.index().objects_not_in(&before), [repo.sh("git rev-parse :x").trim()]);
    assert_eq!(before.objects_not_in(&GitIndex::read(&Snapshot::default()).unwrap()).len(), 5);
}
