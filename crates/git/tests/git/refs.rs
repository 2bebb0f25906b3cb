//! Refs are read as git reads them, and git reads what is written.

use std::collections::BTreeMap;

use lensfs_git::refs::{RefKey, RefValue, Refs};

use crate::repo::Repo;

const FILES: [&str; 2] = ["--ref-format=files", "--ref-format=files --object-format=sha256"];
const REFTABLE: [&str; 2] =
    ["--ref-format=reftable", "--ref-format=reftable --object-format=sha256"];
const REFS: &str = "git for-each-ref --format='%(refname) %(objectname) %(symref)'
    git show-ref --head -d; git rev-parse --symbolic-full-name HEAD";
const REFS_AND_LOGS: &str = "git for-each-ref --include-root-refs; git show-ref -d; git stash list
    git reflog list; git log -g --all --date=raw --format='%H %gD %gn %ge %gs'";

fn key(name: &str) -> RefKey {
    RefKey::Ref(name.into())
}

fn undoing(before: &Refs, after: &Refs) -> BTreeMap<RefKey, Option<RefValue>> {
    before.changes_to(after).into_iter().map(|change| (change.key, change.before)).collect()
}

/// Runs a command and then `meanwhile`, and takes the command back. `view` must be as it was.
fn round_trip(repo: &Repo, command: &str, meanwhile: &str, view: &str) {
    let (before, seen) = (repo.refs(), repo.sh(view));
    repo.sh(command);
    let wanted = undoing(&before, &repo.refs());
    assert!(!wanted.is_empty(), "{command}");
    repo.sh(meanwhile);
    repo.write(repo.refs().writes(&wanted).unwrap());
    assert_eq!(repo.sh(view), seen, "{command}");
    assert_eq!(before.changes_to(&repo.refs()), [], "{command}");
}

fn assert_read_as_by_git(repo: &Repo) {
    let refs = repo.refs();
    let format = "%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
    for line in repo.sh(&format!("git for-each-ref --format='{format}'")).lines() {
        let (name, value) = line.split_once(' ').unwrap();
        assert_eq!(refs.get(&key(name)).unwrap().to_string(), value);
    }
}

#[test]
fn changes_to_refs_are_taken_back() {
    for options in FILES.into_iter().chain(REFTABLE) {
        let repo = Repo::new(options);
        repo.sh("git branch x; git branch y/z; git tag -am note v1; git tag -am note v2
                 git symbolic-ref refs/remotes/o/HEAD refs/heads/x; git pack-refs --all");
        assert_read_as_by_git(&repo);
        for meanwhile in ["", "git pack-refs --all"] {
            for command in [
                "git commit --allow-empty -m more",
                "git checkout --detach",
                "git tag -d v1",
                "git tag -am note v1.5",
                "git branch -D x; git branch x/below",
                "git branch -D y/z; git branch y",
                "git symbolic-ref -d refs/remotes/o/HEAD",
            ] {
                round_trip(&repo, command, meanwhile, REFS);
                // With the files backend, these are the caller's to take back.
                repo.sh("rm -rf .git/logs");
            }
        }
        repo.sh("git fsck; git refs verify");
    }
}

#[test]
fn packing_is_no_change() {
    for options in [FILES[0], REFTABLE[0]] {
        let repo = Repo::new(options);
        repo.sh("git tag -am note v1; git branch x");
        let before = repo.refs();
        repo.sh("git pack-refs --all");
        assert_eq!(before.changes_to(&repo.refs()), []);
        let same = [(key("HEAD"), before.get(&key("HEAD")).cloned()), (key("refs/no"), None)];
        assert_eq!(repo.refs().writes(&same.into()), Ok(Vec::new()));
    }
}

#[test]
fn stashes_and_reflogs_come_back_in_a_reftable() {
    for options in REFTABLE {
        let repo = Repo::new(options);
        round_trip(&repo, "echo new > a; git stash", "", REFS_AND_LOGS);
        repo.sh("git branch x; git commit --allow-empty -m more; git branch -f x
                 for n in 1 2 3; do echo $n > a; git stash push -m $n; done");
        for meanwhile in ["", "git pack-refs"] {
            for command in [
                "echo new > a; git stash",
                "git stash pop; git reset --hard",
                "git stash drop",
                "git stash drop stash@{1}",
                "git stash clear",
                "git reflog expire --expire=all --all",
                "git reflog delete HEAD@{1}",
                "git branch -D x",
                "git branch -m x renamed",
                "git update-ref CHERRY_PICK_HEAD HEAD",
            ] {
                round_trip(&repo, command, meanwhile, REFS_AND_LOGS);
            }
        }
        let stashes = "git stash list --format=%s";
        let all = "On main: 4\nOn main: 3\nOn main: 2\nOn main: 1\n";
        assert_eq!(repo.sh(&format!("echo 4 > a; git stash push -qm 4; {stashes}")), all);
        assert_eq!(repo.sh(&format!("git gc -q; git fsck >&2; {stashes}")), all);
    }
}

#[test]
fn thousands_of_refs() {
    let create = "id=$(git rev-parse HEAD)
        seq 3000 | sed \"s,.*,create refs/heads/topic/& $id,\" | git update-ref -m made --stdin
        git pack-refs --all";
    let delete = "seq 2 3000 | sed 's,.*,delete refs/heads/topic/&,' | git update-ref --stdin";
    let view = "git for-each-ref; for n in 1 1500 2 999; do git rev-parse topic/$n; done";
    let logs = format!("{view}; git reflog list; git reflog topic/1500; git reflog topic/999");
    for (options, block_size) in [(FILES[0], 0), (REFTABLE[0], 256), (REFTABLE[1], 4096)] {
        let repo = Repo::new(options);
        repo.sh(&format!("git config reftable.blockSize {block_size}"));
        round_trip(&repo, create, "", "git for-each-ref");
        repo.sh(create);
        assert_read_as_by_git(&repo);
        round_trip(&repo, delete, "", if block_size == 0 { view } else { &logs });
        if block_size != 0 {
            let expire = "git reflog expire --expire=all $(seq -f refs/heads/topic/%g 1450 1550)";
            round_trip(&repo, expire, "git pack-refs", &logs);
        }
        let before = repo.refs();
        repo.sh("git branch new; git branch -D new; git pack-refs --all");
        assert_eq!(before.changes_to(&repo.refs()), []);
    }
}

#[test]
fn a_linked_worktree_has_its_own_refs() {
    for options in [FILES[1], REFTABLE[0], REFTABLE[1]] {
        let repo = Repo::new(options).into_linked_worktree();
        assert_eq!(repo.refs().get(&key("HEAD")).unwrap().to_string(), "ref: refs/heads/linked");
        assert_eq!(repo.refs().get(&key("refs/heads/main")), None);
        round_trip(&repo, "git checkout --detach; git update-ref refs/bisect/bad HEAD", "", REFS);
        repo.sh("git commit --allow-empty -m more; git pack-refs; git fsck");
    }
}

#[test]
fn a_ref_in_the_way_is_named() {
    for options in [FILES[0], REFTABLE[0]] {
        for (old, new) in [("x", "x/y"), ("x/y", "x")] {
            let repo = Repo::new(options);
            repo.sh(&format!("git branch {old}; git branch x-z; git branch x0"));
            let before = repo.refs();
            repo.sh(&format!("git branch -D {old}"));
            let wanted = undoing(&before, &repo.refs());
            repo.sh(&format!("git branch {new}; git pack-refs --all"));
            assert_eq!(repo.refs().writes(&wanted), Err(format!("refs/heads/{new}").into()));
        }
    }
}

#[test]
fn garbage_comes_back_and_locks_are_ignored() {
    let repo = Repo::new(FILES[0]);
    repo.sh("printf 'no\\377 ref' > .git/refs/heads/bad; : > .git/refs/heads/empty");
    let view = "cksum .git/refs/heads/bad .git/refs/heads/empty";
    round_trip(&repo, "cd .git/refs/heads; rm bad empty; cp main x.lock", "", view);
    assert_eq!(repo.refs().get(&key("refs/heads/bad")).unwrap().object(), None);
    assert!(repo.git_dir.join("refs/heads/x.lock").exists());
}

#[test]
fn what_a_backend_cannot_hold_is_refused() {
    let [files, sha1, sha256] = [FILES[0], REFTABLE[0], REFTABLE[1]].map(|it| Repo::new(it).refs());
    assert!(sha1.is_like(&sha1) && !sha1.is_like(&sha256) && !sha1.is_like(&files));
    let value = sha1.get(&key("refs/heads/main")).cloned();
    for (refs, key) in [
        (&sha256, key("refs/heads/x")),
        (&sha1, RefKey::Log("HEAD".into(), 9)),
        (&files, RefKey::Log("HEAD".into(), 9)),
        (&files, key("refs/../config")),
        (&files, key("config")),
    ] {
        assert_eq!(refs.writes(&[(key.clone(), value.clone())].into()), Err(key.name().into()));
    }
}
