//! What merges and updates make of files.

use super::run;

/// Makes the files, changes them in a fork and in the project, and goes on with `then`.
fn after(base: &str, fork: &str, project: &str, then: &str) -> String {
    run(&format!(
        "{base}\nscript=$(cat <<'END'\n{fork}\nEND\n); within f \"$script\"\n{project}\n{then}"
    ))
}

#[test]
fn a_merge_is_one_step_and_brings_only_what_is_new() {
    let then = "lensfs fork merge --dry-run f > /dev/null; cat b; lensfs fork merge f; paste -s d/moved; stat -c %a b; ls
        lensfs fork merge f; lensfs undo > /dev/null; ls; lensfs fork merge f | head -1
        echo mine > b; within f 'echo n > n'; lensfs fork merge f | tail -1; cat b";
    assert_eq!(
        after(
            "git init -q; echo .env > .gitignore; seq 9 > a; echo b > b; echo c > c",
            "mkdir d; sed 1s/1/one/ a > d/moved; rm a c; echo B > b; chmod 700 b; echo key > .env",
            "sed -i s/9/nine/ a",
            then
        ),
        "b\nok: merged 4 files from fork f as step 1\ncreated .env (ignored)\nchanged b\nremoved c\nmoved d/moved
one\t2\t3\t4\t5\t6\t7\t8\tnine\n700\nb\nd\nok: fork f has nothing new\na\nb\nc\nok: merged 4 files from fork f as step 3\ncreated n\nmine\n"
    );
}

#[test]
fn each_kind_of_conflict_is_named_and_changes_nothing() {
    let functions = r"printf 'def one():\n    return 1\n\n\ndef two():\n    return 2\n' > m.py";
    for (base, fork, project, wanted) in [
        (functions, "sed -i s/1/3/ m.py", "sed -i s/1/4/ m.py", "m.py one overlap"),
        ("echo a > a", "rm a", "echo b > a", "a - removed"),
        ("echo a > a", "echo b > a", "rm a", "a - removed"),
        (r"printf '\0a' > a", r"printf '\0b' > a", r"printf '\0c' > a", "a - binary"),
        (":", "echo a > a", "mkdir a; echo b > a/b", "a - overlap"),
        (
            functions,
            r"sed -i '1i def new():\n    return 3\n\n' m.py",
            r"printf '\n\ndef new():\n    return 4\n' >> m.py",
            "m.py new duplicate",
        ),
        (
            functions,
            "sed -i s/one/first/ m.py",
            r"printf 'from m import one\n\none()\n' > user.py",
            "user.py one still_used",
        ),
        (
            functions,
            r"printf '\n\ndef three():\n    return one()\n' >> m.py",
            "sed -i s/one/first/ m.py",
            "m.py one still_used",
        ),
        (
            r"printf 'def f():\n    a = 1\n    # b\n    # c\n    d = 2\n' > m.py",
            "sed -i /a.=/d m.py",
            "sed -i /d.=/d m.py",
            "m.py - syntax",
        ),
        (
            functions,
            "mv m.py n.py",
            r"printf 'from m import one\n\none()\n' > user.py",
            "user.py one still_used",
        ),
        (
            &format!("{functions}; sed -i '1i import os' m.py"),
            "sed -i 1d m.py",
            r"printf '\n\ndef three():\n    return os.sep\n' >> m.py",
            "m.py os still_used",
        ),
        (
            "echo 'use a::A;' > m.rs",
            "echo 'use b::B;' >> m.rs",
            "echo 'use b::{B, C};' >> m.rs",
            "m.rs B duplicate",
        ),
        (
            r#"printf 'package p\n\nimport (\n\t"fmt"\n)\n' > m.go"#,
            r#"sed -i '4a "math/rand"' m.go"#,
            r#"sed -i '4a "crypto/rand"' m.go"#,
            "m.go rand duplicate",
        ),
        (
            ":",
            r"printf 'package p\nfunc F() {}\n' > a.go",
            r"printf 'package p\nfunc F() {}\n' > b.go",
            "a.go F duplicate",
        ),
        (
            r"printf 'class A {\n}\n' > A.java",
            "sed -i '1a void n(int x) {}' A.java",
            "sed -i '1a void n(int y) {}' A.java",
            "A.java A.n duplicate",
        ),
        (
            "git init -q; echo 'a -merge' > .gitattributes; seq 9 > a",
            "sed -i s/1/x/ a",
            "sed -i s/9/y/ a",
            "a - binary",
        ),
    ] {
        let (fork, then) = (
            format!("{fork}; echo x > unrelated"),
            "cp -a . ../before; fails lensfs fork merge f > /dev/null; diff -r . ../before; conflicts f",
        );
        assert_eq!(after(base, &fork, project, then), format!("{wanted}\n"), "{fork}");
    }
}

#[test]
fn an_update_leaves_markers_that_bar_a_merge_until_they_are_settled() {
    let then = r"fails lensfs fork update f > /dev/null; within f 'cat a new'; conflicts f
        lensfs undo --fork f > /dev/null; within f 'cat a'; fails lensfs fork update f > /dev/null
        within f 'echo both > a'; conflicts f; within f 'rm b'; lensfs fork merge f > /dev/null; cat a; ls";
    assert_eq!(
        after(
            "echo a > a; echo b > b",
            "echo fork > a; echo B > b",
            "echo project > a; rm b; echo new > new",
            then
        ),
        "<<<<<<< the fork\nfork\n=======\nproject\n>>>>>>> the project\nnew\na - overlap\nb - removed\nfork\nb - removed\nboth\na\nnew\n"
    );
}

#[test]
fn eight_forks_that_add_to_the_same_places_all_merge() {
    for (ending, last) in [("", ""), (r"s/$/\r/", ""), ("", "truncate -s -1 m.py test_m.py")] {
        let script = format!(
            r#"printf 'import os\n\n\ndef zero():\n    return os.sep\n' > m.py
            printf 'import unittest\n\nfrom m import zero\n\n\nclass T(unittest.TestCase):\n    def test_zero(self):\n        assert zero()\n' > test_m.py
            as_saved() {{ sed -i 's/\r//; {ending}' m.py test_m.py; {last}
            }}; export -f as_saved; as_saved; modules='abc csv io json math re sys time'
            for name in $modules; do name=$name within $name '
                sed -i -e "1a import $name" -e "\$a \\\n\ndef f_$name():\n    return $name.__name__" m.py
                sed -i -e "3a from m import f_$name" -e "\$a \\\n    def test_$name(self):\n        assert f_$name()" test_m.py; as_saved'
            done
            for name in $modules; do lensfs fork merge $name >&2; done
            python3 -B -m unittest 2>&1 | grep -o -e 'Ran . tests' -e OK; cat *.py | grep -c $'\r' || true"#
        );
        let carriage_returns = if ending.is_empty() { 0 } else { 85 };
        assert_eq!(
            run(&script),
            format!("Ran 9 tests\nOK\n{carriage_returns}\n"),
            "{ending}{last}"
        );
    }
}

#[test]
fn what_breaks_nothing_is_no_conflict() {
    for (base, fork, project, wanted) in [
        (
            r"printf 'class A:\n    x = 1\n' > f.py",
            r"printf '\n    def m(self):\n        pass\n' >> f.py",
            r"printf '\n\ndef top():\n    pass\n' >> f.py",
            "class A:\n    x = 1\n\n    def m(self):\n        pass\n\n\ndef top():\n    pass\n",
        ),
        (
            "echo 'import a' > f.py",
            "echo 'from b import B' >> f.py",
            "echo 'from b import B, C' >> f.py",
            "import a\nfrom b import B, C\nfrom b import B\n",
        ),
        (
            "echo 'import a' > f.py",
            "echo 'def _(x): pass' >> f.py",
            "echo 'def _(y): pass' >> f.py",
            "import a\ndef _(y): pass\ndef _(x): pass\n",
        ),
        (
            r"printf 'class A {\n}\n' > f.java",
            "sed -i '1a void n(int x) {}' f.java",
            "sed -i '1a void n(long x) {}' f.java",
            "class A {\nvoid n(long x) {}\nvoid n(int x) {}\n}\n",
        ),
        (
            "git init -q; echo '*.md merge=union' > .gitattributes; echo a > f.md",
            "echo fork >> f.md",
            "echo project >> f.md",
            "a\nproject\nfork\n",
        ),
    ] {
        assert_eq!(
            after(base, fork, project, "lensfs fork merge f >&2; cat f.*"),
            wanted,
            "{fork}"
        );
    }
}

#[test]
fn what_an_undo_has_taken_back_is_merged_again_and_nothing_else() {
    let (base, fork) = ("echo a > a; echo b > b", "echo A > a; echo B > b");
    let in_part = "lensfs fork merge f >&2; lensfs undo --glob a >&2; echo mine > b
        fails lensfs fork drop f 2> /dev/null; lensfs fork merge f >&2; cat a b";
    assert_eq!(after(base, fork, "", in_part), "A\nmine\n");
    let of_update = "lensfs fork update f >&2; lensfs undo --fork f --glob c >&2; lensfs fork merge f >&2; cat c
        lensfs fork update f | tail -n +2";
    assert_eq!(after(base, fork, "echo c > c; echo d > d", of_update), "c\ncreated c\n");
    let before_update = "lensfs fork merge f >&2; echo c > c; lensfs fork update f >&2; rm c
        lensfs undo 1 >&2; lensfs fork merge f >&2; cat *";
    assert_eq!(after(base, fork, "", before_update), "A\nB\n");
    let forgotten = "lensfs fork merge f >&2; lensfs undo --glob a >&2
        rm -r $(lensfs cat .@status | sed -n 's/^history: //p')/history
        within f 'echo again > b'; lensfs fork merge f >&2; cat a b";
    assert_eq!(after(base, fork, "", forgotten), "A\nagain\n");
}

#[test]
fn a_change_that_an_update_could_not_bring_is_not_taken_for_removed() {
    for (fork, project, settle, wanted) in [
        ("echo fork > t", "mkdir t; echo project > t/x", "mv t u", "1\n2\n3\nproject\nfork\n"),
        ("mv a b", "mv a c; echo 4 >> c", "mv b c", "1\n2\n3\n4\n"),
    ] {
        let then = format!(
            "fails lensfs fork update f >&2; within f 'touch *'; fails lensfs fork merge f >&2
            within f '{settle}'; lensfs fork update f >&2; lensfs fork merge f >&2; find * -type f | xargs cat"
        );
        assert_eq!(after("seq 3 > a", fork, project, &then), wanted, "{fork}");
    }
}

#[test]
fn an_overlap_does_not_hide_a_lost_declaration() {
    assert_eq!(
        after(
            r"printf 'def one():\n    pass\n\n\nx = 1\n' > m.py",
            "sed -i s/1/2/ m.py; echo 'from m import one' > user.py",
            "sed -i 's/1/3/; s/one/first/' m.py",
            "fails lensfs fork update f >&2; within f \"sed -i '/^[<=>]/d; /2/d' m.py\"; conflicts f"
        ),
        "user.py one still_used\n"
    );
}

#[test]
fn tracked_files_are_merged_wherever_they_lie() {
    assert_eq!(
        after(
            "git init -q; git init -q --bare fixture; touch fixture/{objects,refs}/.keep; git add .
            mkdir node_modules; echo x > node_modules/x",
            "echo more >> fixture/description; git add node_modules/x",
            "",
            "lensfs fork merge f | tail -n +2; git ls-files node_modules"
        ),
        "changed fixture/description\nnode_modules/x\n"
    );
}

#[test]
fn statements_added_at_one_place_conflict_since_their_order_matters() {
    assert_eq!(
        after(
            r"printf 'def f():\n    a()\n' > m.py",
            "echo '    b = 1' >> m.py",
            "echo '    c = 1' >> m.py",
            "conflicts f"
        ),
        "m.py f overlap\n"
    );
}

#[test]
fn dependencies_are_not_merged_and_the_receipt_says_so() {
    assert_eq!(
        after(
            "mkdir -p node_modules/p; echo 1 > node_modules/p/i.js",
            "echo 2 > node_modules/p/i.js; mkdir __pycache__; echo x > __pycache__/m.pyc; echo a > a",
            "",
            "lensfs fork merge f | tail -n +2; cat node_modules/p/i.js; ls"
        ),
        "created a\ndependencies: node_modules has changed, and is not merged; install them again\n1\na\nnode_modules\n"
    );
}

#[test]
fn a_check_runs_on_the_merged_result_and_decides() {
    let then = r#"fails lensfs fork merge f --check 'cat a b; touch litter; false' 2>&1; ls
        fails lensfs fork merge f --check "echo > ../now; read line < ../done" 2> ../said &
        read < ../now; echo late > b; echo > ../done; wait $!; grep -o 'changed during the check' ../said
        lensfs fork merge f --json --check 'echo > ../now; read line < ../done; echo noise; test $PWD = $SOURCE; touch litter' 2> /dev/null &
        read < ../now; echo ignored > .log; echo > ../done; wait $!; ls; lensfs fork list | cut -d : -f 1"#;
    assert_eq!(
        after(
            "mkfifo ../now ../done; git init -q; echo .log > .gitignore",
            "echo a > a",
            "echo b > b",
            then
        ),
        r#"a
b
lensfs: not merged: the check has failed on the merged result
b
changed during the check
{"merged":true,"files":[{"path":"a","status":"created"}],"conflicts":[],"branch":null,"warnings":[]}
a
b
f
"#
    );
}

/// Both agents append numbered lines, to a file that is merged and to one of their own.
#[test]
fn a_merge_waits_for_a_file_that_another_mount_has_open_for_writing() {
    let script = r#"seq 9 > f; within a 'sed -i 1d f'
        lensfs run -- bash -ec 'exec 3>> f; touch ../open; until [ -e ../tried ]; do sleep 0.01; done; echo 10 >&3' &
        until [ -e ../open ]; do sleep 0.01; done
        fails lensfs fork merge a 2>&1 | grep -o 'f: another program has it open' || true
        touch ../tried; wait $!; lensfs fork merge a >&2; xargs < f; ls -A"#;
    assert_eq!(run(script), "f: another program has it open\n2 3 4 5 6 7 8 9 10\nf\n");
}

#[test]
fn a_merge_beside_running_agents_loses_none_of_their_writes() {
    let script = r#"seq 9 > both; within f true
        agent() { for n in $(seq 150); do eval "$2"; echo $n >> $1; sleep 0.01; done; touch ../$1.done; }; export -f agent
        lensfs run -- bash -ec 'agent project "echo p\$n >> both"' & one=$!
        within f 'agent fork "sed -i \"1i f\$n\" both"' & other=$!
        until [ -e ../project.done -a -e ../fork.done ]; do lensfs fork merge f >&2 || true; done
        wait $one $other; lensfs fork merge f >&2
        { seq -f f%g 150 -1 1; seq 9; seq -f p%g 150; } | diff - both; seq 150 | diff - project; seq 150 | diff - fork
        ls -A"#;
    assert_eq!(run(script), "both\nfork\nproject\n");
}
