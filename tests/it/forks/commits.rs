//! What merges and updates make of git's state.

use crate::support::git::Format;

/// In a repository of each format.
fn each_gives(script: &str, wanted: &str) {
    for format in Format::ALL {
        let script = format!("{}{}{script}\nsound", format.prelude(), format.history());
        assert_eq!(super::run(&script), wanted, "{format:?}");
    }
}

#[test]
fn the_branch_and_the_index_follow_and_an_undo_takes_them_back() {
    each_gives(
        "state > ../before; within f 'echo 1 > one; git add one; git commit -qm one; git gc -q; echo 2 > two; git add two; echo 3 >> b'
        state | diff ../before -; lensfs fork merge f >&2; git log -1 --format=%s; git status -s
        lensfs undo >&2; state | diff ../before -; lensfs fork merge f >&2; git log -1 --format=%s; lensfs fork drop f",
        "one\n M b\nA  two\none\n",
    );
}

#[test]
fn commits_arrive_as_a_branch_if_the_project_has_moved_on() {
    each_gives(
        "within f 'echo 1 > one; git add one; git commit -qm one'; echo 2 > two; git add two; git commit -qm two
        fails lensfs fork drop f 2> /dev/null; lensfs fork merge f --json | grep -o '\"branch\":\"[^\"]*'
        git status -s; within f 'git commit -q --allow-empty -m more'; fails lensfs fork drop f 2> /dev/null
        lensfs fork merge f >&2; lensfs fork drop f; git log -1 --format=%s; git log -2 --format=%s lensfs/f",
        "\"branch\":\"lensfs/f\n?? one\ntwo\nmore\none\n",
    );
}

#[test]
fn other_branches_tags_and_stashes_arrive_under_the_prefix() {
    each_gives(
        "within f 'git checkout -qb side; git commit -q --allow-empty -m side; git tag t; git checkout -q main
            echo x >> b; git stash -q; git branch -qD topic'
        git stash list | wc -l; fails lensfs fork drop f 2> /dev/null; lensfs fork merge f >&2; lensfs fork drop f
        git for-each-ref --format='%(refname)' | grep -e lensfs -e topic | sed 's/stash-.*/stash/'",
        "2\nrefs/heads/lensfs/f-side\nrefs/heads/lensfs/f-stash\nrefs/heads/topic\nrefs/tags/lensfs/f-t\n",
    );
}

#[test]
fn an_update_brings_commits_to_a_fork_that_has_made_none() {
    each_gives(
        "within f 'echo mine > mine'; echo 2 > two; git add two; git commit -qm two; lensfs fork update f >&2
        within f 'git log -1 --format=%s; git status -s; git add mine; git commit -qm mine'
        lensfs fork merge f >&2; git log -2 --format=%s; git status -s",
        "two\n?? mine\nmine\ntwo\n",
    );
}

#[test]
fn no_commit_of_the_project_loses_its_ref() {
    each_gives(
        "within old 'git checkout -qb fix light; git commit -q --allow-empty -m fix'; within amend 'git commit -q --amend -m amended'
        lensfs fork merge old >&2; git checkout -q .; git log -1 --format=%s; lensfs fork merge amend >&2
        for name in main lensfs/old lensfs/amend-replaced; do git log -1 --format=%s $name; done",
        "second\namended\nfix\nsecond\n",
    );
}

#[test]
fn a_new_branch_of_the_project_follows_and_an_update_does_not_come_back() {
    each_gives(
        "within f 'git commit -q --allow-empty -m work'; within g 'git commit -q --allow-empty -m other'
        git checkout -qb new; lensfs fork merge f >&2; git log -1 --format=%s
        lensfs fork update g >&2; git commit -q --allow-empty -m more; lensfs fork merge g >&2; git branch --list 'lensfs/*'",
        "work\n  lensfs/g\n",
    );
}

#[test]
fn what_only_an_index_holds_is_not_lost() {
    each_gives(
        "within f 'echo kept > new; git add new; rm new'; fails lensfs fork drop f 2>&1 | grep -o 'staged changes to new'
        lensfs fork merge f >&2; lensfs fork drop f; git show :new
        within g 'echo g >> b; git commit -qm g b'; echo staged >> b; git add b; git show HEAD:b > b
        lensfs fork merge g >&2; git show :b; lensfs fork drop g",
        "staged changes to new\nkept\nb\nstaged\n",
    );
}

#[test]
fn a_submodule_follows_too_and_a_new_one_breaks_nothing() {
    each_gives(
        "git clone -q . ../origin; git submodule -q add $PWD/../origin sub; git commit -qm sub; within f true
        (cd sub; echo more >> b; git commit -qam more); git commit -qam bump; lensfs fork update f >&2
        within f 'git status -s; cd sub; echo again >> b; git commit -qam again; cd ..; git commit -qam work'
        lensfs fork merge f >&2; git status -s; git -C sub log -1 --format=%s
        within f 'git submodule -q add $PWD/../origin new'; lensfs fork merge f | grep -o left_behind; git status -s",
        "again\nleft_behind\nM  .gitmodules\nA  new\n",
    );
}

#[test]
fn commits_in_an_inner_repository_keep_the_fork() {
    each_gives(
        "within f 'git init -q inner; git -C inner commit -q --allow-empty -m work'
        lensfs fork merge f | grep -o left_behind; fails lensfs fork drop f 2>&1 | grep -o 'commits in inner/.git'",
        "left_behind\ncommits in inner/.git\n",
    );
}
