//! Forks: making, entering, listing and dropping them.

mod commits;
mod isolation;
mod kills;
mod merges;

use crate::support::{Project, REPOSITORY};

/// `within FORK SCRIPT` runs a script in a fork, and `conflicts FORK` lists those of a merge.
const FUNCTIONS: &str = r#"within() { lensfs run --fork "$1" -- bash -ec "$2"; }
conflicts() { { lensfs fork merge --dry-run --json "$1" || true; } | python3 -c '
import json, sys
for it in json.load(sys.stdin)["conflicts"]: print(it["path"], it["symbol"] or "-", it["reason"])'; }
"#;

fn run(script: &str) -> String {
    Project::new().sh(&format!("{FUNCTIONS}{script}"))
}

#[test]
fn a_fork_has_everything_at_the_same_path_and_outlives_its_run() {
    let script = r#"git init -q; printf '.env\nnode_modules\n' > .gitignore; mkdir -p node_modules/p sub empty
        echo key > .env; echo dep > node_modules/p/i.js; echo a > a; ln a twin; ln -s a soft; mkfifo pipe
        printf x > $'odd\n\xff'; chmod 751 a; touch -d 2001-01-01 a
        list() { find . -path ./.git -prune -o -printf '%p %y %m %l\n' -type f -printf '%s %T@\n' | sort | cksum; }
        export -f list; [ "$(within f list)" = "$(list)" ]
        cd sub; within f '[ $PWD = $SOURCE/sub ]; echo more >> $SOURCE/a; cat ../.env ../node_modules/p/i.js'
        cat ../a; within f 'cat ../twin'; lensfs cat --fork f ../a.@lines/2"#;
    assert_eq!(run(script), "key\ndep\na\na\nmore\nmore\n");
}

#[test]
fn a_bad_name_or_a_missing_fork_is_named() {
    let script = "for name in '' ../x 'a b' .a; do fails lensfs run --fork \"$name\" -- true 2>&1 | grep -c 'cannot name a fork'; done
        for command in 'fork merge' 'fork update' 'fork drop' 'log --fork' 'cat .@ls --fork'; do fails lensfs $command x 2>&1 | grep -c 'no fork `x`'; done
        lensfs fork list";
    assert_eq!(run(script), "1\n".repeat(9));
}

#[test]
fn log_diff_undo_and_views_work_in_a_fork() {
    let script = r#"printf 'def f():\n    return 1\n' > m.py; echo gone > gone; within f 'sed -i s/1/2/ m.py'; within f 'rm gone; ln -s m.py soft'
        lensfs log --fork f | grep -c -e 'sed -i' -e 'rm gone'; lensfs log | grep -c 'sed -i' || true
        cp -a . ../copy; lensfs diff --fork f | (cd ../copy; git apply; tail -1 m.py; ls)
        lensfs diff --fork f --symbols | grep -c '^m.py'
        within f 'cat .@at/base/m.py.@symbol/f; lensfs diff | grep -c ^diff; head -1 .@merge; echo x 2> /dev/null > .@merge || exit 0; false'
        fails lensfs cat .@merge 2>&1 | grep -c 'no fork'
        lensfs undo --fork f since before:1 > /dev/null; lensfs diff --fork f"#;
    assert_eq!(
        run(script),
        "2\n0\n    return 2\nm.py\nsoft\n1\ndef f():\n    return 1\n3\nok: dry run, nothing changed; 3 files from fork f would merge\n1\n"
    );
}

#[test]
fn a_fork_in_use_or_with_unmerged_work_is_not_dropped_or_forgotten() {
    let script = r#"echo a > a; mkfifo ../go ../there; within f 'echo b > a; echo > ../there; read < ../go' &
        read < ../there; lensfs status --json | grep -o '"fork":"f"'; lensfs fork list | grep -o '1 file changed, would merge, in use'
        for command in 'fork drop f' 'fork drop --force f' 'forget --force'; do fails lensfs $command 2>&1 | grep -o 'in use'; done
        echo > ../go; wait $!
        fails lensfs fork drop f 2>&1 | grep -o 'changes to 1 file'; fails lensfs forget 2>&1 | grep -o 'nothing was erased'
        LENSFS_KEEP_SIZE=1M lensfs run -- sh -c 'for n in 1 2 3 4 5; do head -c 900K /dev/urandom > big; done; rm big' 2> /dev/null
        lensfs fork merge f > /dev/null; lensfs fork drop f; lensfs fork list; cat a
        within g 'echo c > a'; cd ..; rm -r source; fails lensfs forget source 2> /dev/null; lensfs forget --force source
        find state -name a"#;
    assert_eq!(
        run(script),
        "\"fork\":\"f\"\n1 file changed, would merge, in use\nin use\nin use\nin use\nchanges to 1 file\nnothing was erased\nb\n"
    );
}

#[test]
fn forks_follow_a_project_that_moves() {
    let script = "echo a > a; within f 'echo b > a'; cd ..; mv source moved; mkdir source; lensfs fork list -C source
        cd moved; within f 'basename $PWD'; lensfs fork merge f > /dev/null; cat a";
    assert_eq!(run(script), "moved\nb\n");
}

#[test]
fn a_fork_is_mounted_elsewhere_and_reached_from_inside_mounts() {
    let script = r#"echo a > a; mkdir ../m; fails lensfs mount --fork f . . 2> /dev/null
        lensfs mount --fork f . ../m; echo b > ../m/a; cat a; fails lensfs fork list -C ../m 2>&1 | grep -o 'inside the fork f'
        lensfs unmount ../m; lensfs mount . 2> /dev/null; cd $PWD; cat a
        within f 'cat a'; within g 'echo g > g'; lensfs fork merge f > /dev/null; cat a; echo back > .@undo; cat a
        cd /; lensfs unmount $SOURCE; cd $SOURCE
        fails lensfs run --hide a -- lensfs cat --fork f a.@full 2>&1 | grep -o 'with --hide'
        lensfs run --fork f --hide a -- sh -c 'cat a .@at/base/a; lensfs diff' 2> /dev/null"#;
    assert_eq!(
        run(script),
        "a\ninside the fork f\na\nb\nb\na\nwith --hide\n# left out: a (hidden)\n"
    );
}

#[test]
fn git_state_that_lies_outside_is_refused() {
    let script = "git init -q; mkdir sub; echo a > sub/a; git add .; git commit -qm a; git worktree add -q ../linked
        fails lensfs run -C ../linked --fork f -- true 2>&1 | grep -o 'fork the main checkout'
        fails lensfs run -C sub --fork f -- true 2>&1 | grep -o 'fork the top'
        lensfs fork list -C sub; find $XDG_STATE_HOME -name tree";
    assert_eq!(run(script), "fork the main checkout\nfork the top\n");
}

/// The fixture has `a` changed and merged, and then `b` changed and not yet merged.
#[test]
fn a_fork_of_version_1_opens_and_one_of_a_later_version_is_kept() {
    let script = format!(
        r#"echo two > a; echo b > b; store=$(lensfs cat .@status | sed -n 's/^history: //p')
        tar -C $store -xf {REPOSITORY}/tests/fixtures/records/fork-1.tar.gz
        cp $store/forks/f/record ..; sed -i 1s/1/2/ $store/forks/f/record
        fails lensfs fork merge f 2>&1 | grep -o 'from a later lensfs'; cp ../record $store/forks/f
        lensfs fork merge f | tail -n +2; cat a b"#
    );
    assert_eq!(run(&script), "from a later lensfs\nchanged b\ntwo\nb\nmore\n");
}
