//! Git's points in every kind of repository, with git itself as the judge.

use crate::support::{Project, contents};

/// `same_files` holds if `.@changes` names just the files that git does. `same_tree REV` holds if
/// `.@at/REV` equals a checkout, and `same_blame FILE` if each line has the commit that git gives it.
const HELPERS: &str = r#"
commit() { git add -A; git commit -qm "${1:-change}"; }
same_files() {
    diff <(cat .@changes,json | python3 -c 'import json, sys
for file in json.load(sys.stdin)["files"]: print(*filter(None, [file["path"], file["from"]]), sep="\n")' | sort) \
        <({ git diff HEAD --name-only --no-renames --relative; git ls-files -o --exclude-standard; } | sort -u)
}
same_tree() {
    local out; out=$(mktemp -d -p "$SOURCE/..")
    GIT_INDEX_FILE=$out.index git -C "$(git rev-parse --show-toplevel)" --work-tree="$out" checkout -q "$1" -- .
    diff -r --no-dereference ".@at/$1" "$out/$(git rev-parse --show-prefix)"
}
same_blame() {
    diff <(cat "$1.@blame,json/1-" | python3 -c 'import json, sys
for run in json.load(sys.stdin)["runs"]: print(((run["id"] or "0" * 40) + "\n") * (run["end"] - run["start"] + 1), end="")') \
        <(git blame -p -- "$1" | grep -aoE '^[0-9a-f]{40}')
}
refused() { if cat "$1" > /dev/null 2>&1; then echo "$1 was read"; else cat .@error; fi; }
"#;

/// Two commits, each of which wrote one function of `src/a.py`.
const HISTORY: &str = r"
git init -q -b main; mkdir src; echo top > top.txt; ln -s src/a.py link
printf 'def one():\n    return 1\n' > src/a.py; commit first
printf '\n\ndef two():\n    return 2\n' >> src/a.py; commit second
";

fn run(project: &Project, script: &str) -> String {
    project.sh(&format!("{HELPERS}{script}"))
}

fn repository(more: &str) -> Project {
    let project = Project::new();
    run(&project, &format!("{HISTORY}{more}"));
    project
}

/// Runs a script in `dir` of the source, mounted in place.
fn in_place(project: &Project, dir: &str, flags: &str, script: &str) -> String {
    project.put("../script", format!("set -eo pipefail\n{HELPERS}{script}"));
    project.sh(&format!(r#"cd {dir}; lensfs run -C . {flags} -- bash "$SOURCE/../script""#))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
fn it_works_in_place_in_a_subdirectory_and_in_a_linked_worktree() {
    let project = repository("git worktree add -q ../linked");
    for (dir, file) in [(".", "src/a.py"), ("src", "a.py"), ("../linked", "src/a.py")] {
        let script = format!(
            "sed -i 's/return 2/return 3/' {file}; echo new > new.txt
            same_files; same_tree HEAD; same_tree HEAD~; same_blame {file}
            cat .@changes; cat {file}.@log,diff/two | cut -d: -f2; git checkout -q .; rm new.txt"
        );
        let text = in_place(&project, dir, "", &script);
        let changed = format!("{file} +1 -1\n changed two\n");
        assert_has(&text, &[&changed, "new.txt added +1\n", " second\n", "+    return 2\n"]);
        assert!(!text.contains("first"), "{text}");
    }
}

#[test]
fn it_works_with_no_mount_and_in_every_format() {
    for init in ["--object-format=sha256", "--template="] {
        let project = Project::new();
        run(&project, &HISTORY.replace("git init", &format!("git init {init}")));
        for index in ["--index-version 4", "--split-index"] {
            let script = format!(
                "git update-index {index}; git gc -q; touch top.txt; echo new > b.txt
                lensfs cat .@changes .@changes/HEAD~..HEAD .@at/HEAD~/src/a.py.@symbol/one"
            );
            let expected = "b.txt added +1\nsrc/a.py +4\n added two\ndef one():\n    return 1\n";
            assert_eq!(run(&project, &script), expected);
        }
    }
}

#[test]
fn a_subdirectory_shows_nothing_from_outside_it() {
    let project = repository("seq 20 >> top.txt; commit; git mv top.txt src; commit moved");
    let text = in_place(&project, "src", "", "cat top.txt.@log,diff; ls .@at/HEAD~");
    assert_has(&text, &["moved\n@ no diff: it lay outside the workspace\n", "\na.py\n"]);
    assert!(!text.contains("+top"), "{text}");
}

#[test]
fn the_repository_is_never_changed_and_its_programs_never_run() {
    let project = repository(
        r#"printf '#!/bin/sh\ntouch "%s/ran"; cat\n' "$PWD" > ../program; chmod +x ../program
        echo '*.py diff=odd filter=odd' | tee .gitattributes > .git/info/attributes; commit
        for key in core.fsmonitor core.pager diff.external diff.odd.textconv diff.odd.command \
            filter.odd.clean filter.odd.smudge gpg.program; do git config $key "$PWD/../program"; done
        git config log.showSignature true; touch top.txt; echo '# more' >> src/a.py"#,
    );
    let (before, project) = (contents(&project.source), project.mounted());
    let views = ".@changes,diff .@changes/HEAD~2..HEAD src/a.py.@log,diff src/a.py.@log,diff/two \
        .@at/HEAD/src/a.py.@blame/1- .@at/HEAD/src/a.py";
    let text = run(&project, &format!("cat {views}; refused .@changes/--output=ran"));
    assert_has(&text, &["git stores it through odd", "second", "no such revision"]);
    assert_eq!(contents(&project.source), before);
}

#[test]
fn a_shallow_clone_says_where_it_ends() {
    let project = repository("git clone -q --depth 1 file://$PWD ../shallow");
    let script = "same_tree HEAD; same_blame src/a.py; cat src/a.py.@log; refused .@changes/HEAD~
        git fetch -q --unshallow; cat .@changes/HEAD~";
    let parts =
        ["this shallow clone ends here", "no such revision in this shallow clone", " added two"];
    assert_has(&in_place(&project, "../shallow", "", script), &parts);
}

#[test]
fn a_partial_clone_says_what_it_lacks_and_fetches_nothing() {
    let project = repository(
        "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../partial",
    );
    let before = contents(&project.home().join("partial/.git"));
    let script = "ls .@at/HEAD~/src; cat .@changes/HEAD~
        for view in .@at/HEAD~/src/a.py src/a.py.@blame/one src/a.py.@log/one; do refused $view; done";
    let text = in_place(&project, "../partial", "", script);
    assert_has(&text, &["a.py\nsrc/a.py (not compared: git lacks an object"]);
    assert_eq!(text.matches("as a partial clone does").count(), 4, "{text}");
    assert_eq!(contents(&project.home().join("partial/.git")), before);
}

#[test]
fn files_outside_a_sparse_checkout_are_not_removed() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let project = repository(&format!("git sparse-checkout set {index} other"));
        let text = in_place(&project, ".", "", "cat .@changes; ls . .@at/HEAD/src");
        assert_eq!(text, "no changes since HEAD\n.:\nlink\ntop.txt\n\n.@at/HEAD/src:\na.py\n");
    }
}

#[test]
fn a_merge_under_way_shows_its_conflicts_and_both_sides_commits() {
    let project = repository(
        "git checkout -qb side; sed -i 's/return 1/return 10/' src/a.py; echo theirs > top.txt; commit theirs
        git checkout -q main; echo ours > top.txt; commit ours; fails git merge -q side",
    );
    let script = "same_files; same_blame src/a.py; same_blame top.txt; cat .@changes";
    let expected = "a merge is under way\nsrc/a.py +1 -1\n changed one\ntop.txt +4 (in conflict)\n";
    assert_eq!(in_place(&project, ".", "", script), expected);
}

#[test]
fn a_submodule_is_one_row_and_has_views_of_its_own() {
    let project = repository(
        "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib; commit",
    );
    let script = "same_tree HEAD; cat .@changes; sed -i 's/return 1/return 5/' lib/src/a.py
        same_files; cat .@changes $(cat .@changes | grep -o 'lib/.@[^)]*') lib/src/a.py.@log/two
        git -C lib commit -qam inner; same_files; cat $(cat .@changes | grep -o 'lib/.@[^)]*')";
    let text = in_place(&project, ".", "", script);
    assert_has(&text, &["no changes since HEAD\nlib (submodule, see lib/.@changes/", ": second\n"]);
    assert_eq!(text.matches("lib/src/a.py +1 -1\n changed one\n").count(), 2, "{text}");
}

#[test]
fn converted_line_endings_are_no_change() {
    for setting in ["git config core.autocrlf true", "echo '* text=auto eol=crlf' > .gitattributes"]
    {
        let project = repository(&format!(
            r"printf 'a\0\n' > binary; printf 'a\r\nb\n' > mixed; commit; {setting}; git add .; git commit -qm x --allow-empty
            rm top.txt src/a.py; git checkout -q ."
        ));
        assert_eq!(project.get("top.txt"), b"top\r\n");
        let script = "same_tree HEAD; touch top.txt mixed; sed -i 's/return 2/return 3/' src/a.py
            same_blame src/a.py; cat .@changes,diff";
        let expected = "src/a.py +1 -1\n@5 two\n def two():\n-    return 2\n+    return 3\n";
        assert_eq!(in_place(&project, ".", "", script), expected);
    }
}

#[test]
fn a_file_in_lfs_is_compared_by_its_pointer() {
    let project = repository(
        r"echo '*.bin filter=lfs -text' > .gitattributes; seq 100 > ../large
        printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' \
            $(sha256sum < ../large | cut -c1-64) $(wc -c < ../large) > a.bin; commit; cp ../large a.bin",
    );
    let script = "cat .@changes; echo more >> a.bin; cat .@changes,diff; head -c 7 .@at/HEAD/a.bin";
    assert_eq!(in_place(&project, ".", "", script), "no changes since HEAD\na.bin (LFS)\nversion");
}

#[test]
fn odd_names_and_encodings_are_followed() {
    for name in [r"$'caf\xe9.py'", r"$'a\nb \x22c\x22.py'", "'-x:*,[1].py'"] {
        let script = format!(
            r#"name=./{name}; printf '\xef\xbb\xbfdef f():\r\n    return "\xc3\xa9"' > "old.py"; commit made
            git mv old.py "$name"; commit moved; printf ' + 1' >> "$name"; same_tree HEAD; same_blame "$name"
            cat .@changes "$name.@log,diff" "$name.@log,diff/f""#
        );
        let text = in_place(&repository(""), ".", "", &script);
        assert_has(&text, &[".py +1 -1\n changed f\n", "moved\n@ renamed from old.py\n"]);
        assert_eq!(text.matches("+    return \"é\"").count(), 2, "{text}");
    }
}

#[test]
fn a_file_may_become_a_directory_or_a_link() {
    let script = "rm top.txt link; mkdir top.txt; echo in > top.txt/in; echo file > link
        mv src other; ln -s other src; same_files; cat .@changes; commit; cat .@changes/HEAD~..HEAD";
    let text = in_place(&repository(""), ".", "", script);
    let (live, committed) = text.split_at(text.len() / 2);
    assert_eq!(live, committed);
    assert_has(live, &["(was a link)", "other/a.py renamed from src/a.py", "(link to other)"]);
}

#[test]
fn with_no_git_checkpoints_still_work() {
    let project = repository("");
    let script = r#"PATH=/nowhere "$(which lensfs)" run -- /usr/bin/env PATH="$PATH" bash -c '
        echo mark > .@checkpoint; echo more >> top.txt; cat .@changes .@changes/mark .@at/mark/top.txt
        for view in .@at/HEAD/top.txt top.txt.@log; do cat $view 2> /dev/null || cat .@error; done'"#;
    let text = project.sh(script);
    assert_has(&text, &["since start, with no git\ntop.txt +1\ntop.txt +1\ntop\n"]);
    assert_eq!(text.matches("there is no git on lensfs's PATH").count(), 2, "{text}");
}

#[test]
fn messages_and_comments_show_their_hidden_characters() {
    let project = repository(
        r"printf '    # \342\200\256\n    pass\n' >> src/a.py; git add -A
        git commit -qm $'fix \342\200\256 \e[2J' --author $'a\342\200\213b <a@example.com>'
        sed -i $'s/return 1/return 1  # \342\200\256/' src/a.py",
    );
    let views = "cat src/a.py.@log,diff src/a.py.@log,json src/a.py.@blame/two .@changes,diff";
    let text = in_place(&project, ".", "", views);
    assert_has(&text, &[r"a\u{200b}b: fix \u{202e} \u{1b}[2J", r"+    return 1  # \u{202e}"]);
    assert!(text.is_ascii() && !text.contains('\x1b'), "{text}");
}

#[test]
fn secrets_are_masked_in_the_past() {
    let token = format!("gh{}_{}", 'p', "Zq8Lm3Xv7Kd2Rt9Bw4Hs6Nc1Yf5Gj0PaUe3T");
    let project = repository(&format!(
        r#"echo 'KEY = "{token}"' >> src/a.py; echo 'WORD=swordfish' > .env; commit 'add {token}'
        sed -i '$d' src/a.py; git mv .env settings; commit; echo 'WORD=tuna' > .env"#
    ));
    let script = "cat .@changes,diff,all/HEAD~2..HEAD~ .@changes,diff,json/HEAD~ src/a.py.@log,diff
        cat .@at/HEAD~/src/a.py.@blame/1- .@at/HEAD~/.env.@log,diff .@at/HEAD~/.@search/KEY
        refused .@at/HEAD~/src/a.py; refused .@at/HEAD~/.env";
    let open = in_place(&project, ".", "", script);
    assert_has(&open, &[&token, "swordfish", "tuna"]);
    let text =
        in_place(&project, ".", "--secrets", &script.replace(",json/", ",json,glob=!settings/"));
    assert_has(&text, &["+KEY = \"", "+WORD=*", "it holds a secret"]);
    assert!(!["Zq8Lm3Xv7K", "swordfish", "tuna"].iter().any(|it| text.contains(it)), "{text}");
}

#[test]
fn hidden_files_stay_hidden_in_every_revision() {
    let project = repository(
        r"cd src; for name in keys gone renamed; do printf 'def classified():\n    return 1\n' > $name.key.py; echo $name >> $name.key.py; done
        ln -s keys.key.py alias.py; commit; rm gone.key.py; git mv renamed.key.py open.py; commit
        echo public > open.py; commit; echo 'classified = 2' | tee -a keys.key.py > new.key.py",
    );
    for (dir, at) in [(".", "src/"), ("src", "")] {
        let script = format!(
            "for view in .@at/HEAD/{at}{{keys.key.py,alias.py}}{{,.@full,.@log,.@blame/1}} .@at/HEAD~2/{at}gone.key.py \
                {at}{{keys.key.py,alias.py}}.@{{log,log\\,diff,log/classified,blame/1-}}; do refused $view; done
            echo views; ls .@at/HEAD/{at}; cat .@at/HEAD~2/.@search/return
            cat .@changes,diff,all{{,\\,json}}{{,/HEAD~3,/HEAD~3..HEAD~2,/HEAD~2..HEAD}}"
        );
        let text = in_place(&project, dir, &format!("--hide '/{at}*.key.py'"), &script);
        let (refusals, views) = text.split_once("views\n").unwrap();
        assert_eq!(refusals.matches("hidden by --hide").count(), 17, "{refusals}");
        assert_has(views, &["keys.key.py\n", "keys.key.py (hidden)", "new.key.py added (hidden)"]);
        assert!(!views.contains("classified"), "{views}");
        let log =
            in_place(&project, dir, "--hide '*.key.py'", &format!("cat {at}open.py.@log,diff"));
        assert_eq!(log.matches("@ no diff: ").count(), 2, "{log}");
    }
}

#[test]
fn a_name_follows_its_revision_at_once() {
    let script = r"for n in $(seq 20); do
            mkdir d$n; echo $n | tee top.txt > d$n/f; rm -rf d$((n - 1)); commit
            test $(cat .@at/HEAD/top.txt) = $n -a -f .@at/HEAD/d$n/f -a ! -d .@at/HEAD/d$((n - 1))
        done; cd .@at/main/src; git -C $SOURCE reset -q --hard HEAD~21; cat a.py";
    assert_eq!(run(&repository("").mounted(), script), "def one():\n    return 1\n");
}

#[test]
fn only_the_directories_visited_are_read() {
    let project = repository("rm -f .git/objects/$(git rev-parse HEAD:src | sed 's,..,&/,')");
    let script =
        "ls .@at/HEAD; cat .@at/HEAD/top.txt; ls .@at/HEAD/src 2> /dev/null || cat .@error";
    let text = in_place(&project, ".", "", script);
    assert_has(&text, &["link\nsrc\ntop.txt\ntop\n", "git lacks an object"]);
}

#[test]
fn a_program_need_not_name_the_path_in_its_command_line() {
    let script = r#"python3 - <<'END'
for path in ".@changes", ".@changes/HEAD~", ".@changes,of=HEAD~", "src/a.py.@log/two", "src/a.py.@log":
    print(open(path).read().split()[-1])
END"#;
    assert_eq!(in_place(&repository(""), ".", "", script), "HEAD\ntwo\ntwo\nsecond\nfirst\n");
}

#[test]
fn a_log_reaches_lines_that_are_being_changed_copies_and_what_a_merge_brings() {
    let project = repository(
        "cp src/a.py copy.py; commit copy
        git checkout -qb other; echo 'def new(): pass' > new.py; commit brought; git checkout -q main
        git merge -q --no-ff --no-commit other 2> /dev/null; sed -i 's/return 2/return 3/' src/a.py",
    );
    let text = in_place(&project, ".", "", "cat src/a.py.@log/6 new.py.@log copy.py.@log,diff");
    assert_has(&text, &[": second\n", ": brought\n", "@ copied from src/a.py\n"]);
    assert!(!text.contains("not committed"), "{text}");
    let text = in_place(&project, ".", "", "lensfs cat none.py.@log 2>&1 || true");
    assert!(text.starts_with("lensfs: none.py.@log: "), "{text}");
}

#[test]
fn a_dotenv_file_and_a_hidden_link_of_the_past_are_withheld() {
    let project = repository(
        "echo DB=swordfish | tee .env > plain; ln -s plain .env.link; commit secrets
        rm .env.link; echo 'def (:' >> src/a.py",
    );
    let text = project.sh("fails lensfs cat --secrets .@at/HEAD/.env .@at/HEAD/.env.link 2>&1");
    assert_eq!(text.matches("it holds a secret").count(), 2, "{text}");
    let script = "refused .@at/HEAD/.env.link; cat .@check,since=HEAD";
    let text = in_place(&project, ".", "--hide .env.link --hide a.py", script);
    assert_has(&text, &["hidden by --hide '.env.link'", "unchecked", "src/a.py"]);
}

#[test]
fn what_differs_only_in_the_index_is_listed() {
    let project = repository(
        "git rm -q --cached top.txt; echo new > new; git add new; rm new
        cp src/a.py ../a; echo >> src/a.py; git add src; cp ../a src/a.py",
    );
    let rows =
        ["new", "src/a.py", "top.txt"].map(|it| format!("{it} (differs only in the index)\n"));
    assert_eq!(run(&project, "lensfs cat .@changes"), rows.concat());
    assert!(!run(&project, "lensfs cat .@changes/HEAD~").contains("index"));
}

#[test]
fn a_file_that_a_sparse_checkout_leaves_out_counts_if_it_is_there() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let project = repository(&format!("git sparse-checkout set {index} other"));
        let script = "cat .@changes; mkdir src; echo x > src/a.py; cat .@changes; same_files";
        assert_has(
            &in_place(&project, ".", "", script),
            &["no changes since HEAD\nsrc/a.py +1 -6"],
        );
    }
}

#[test]
fn a_bare_repository_has_revisions_and_no_changes_of_its_own() {
    let project = repository(
        "mkdir ../top; cd ../top; git clone -q --bare \"$SOURCE\" .bare
        echo 'gitdir: ./.bare' > .git; git worktree add -q main main; echo more >> main/top.txt",
    );
    let script = "cat .@changes .@at/HEAD/top.txt; refused .@changes/HEAD; cat main/.@changes";
    let said = in_place(&project, "../top", "", script);
    assert_has(&said, &["no changes\ntop\n", "no work tree", "main/top.txt +1"]);
}

#[test]
fn settings_count_wherever_git_takes_them_from() {
    let project = Project::new();
    let script = r#"git init -q -b main --ref-format=reftable; git commit -q --allow-empty -m one
        echo x > a.log; echo '*.log' > "../it's"; list=$(realpath "../it's"); lensfs cat .@changes
        GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=Core.ExcludesFile GIT_CONFIG_VALUE_0=$list lensfs cat .@changes
        git -c core.excludesFile="$list" -c 'alias.see=!lensfs cat .@changes' see
        git config -f ../more core.excludesFile "$list"
        git config includeIf.onbranch:main.path "$(realpath ../more)"; lensfs cat .@changes
        mv .git ../apart; export GIT_DIR=$(realpath ../apart) GIT_WORK_TREE=$PWD; lensfs cat .@changes"#;
    let said = run(&project, script);
    assert_eq!(said.split_once('\n').unwrap().1, "no changes since HEAD\n".repeat(4));
    assert!(said.starts_with("a.log"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn a_repository_of_another_user_counts_only_if_it_is_called_safe() {
    let project =
        repository("echo '*.txt' > .git/info/exclude; echo x > src/b.txt; chown -R 65534 .git");
    let script = r#"git config -f .git/config safe.directory '*'
        top=$PWD; cd src; export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory
        for safe in /elsewhere "$top" "${top%/*}/*" '*'; do
            export GIT_CONFIG_VALUE_0=$safe
            lensfs cat .@search,files/x | grep -c '^b.txt' || true
        done"#;
    assert_eq!(run(&project, script), "1\n0\n0\n0\n");
}

#[test]
fn a_replaced_object_is_followed_at_once() {
    let script = "cat .@at/HEAD/src/a.py > /dev/null; blob=$(git rev-parse HEAD:src/a.py)
        git replace $blob HEAD:top.txt; cat .@at/HEAD/src/a.py
        git pack-refs --all; cat .@at/HEAD/src/a.py
        git replace -d $blob > /dev/null; cmp .@at/HEAD/src/a.py src/a.py";
    assert_eq!(in_place(&repository(""), ".", "", script), "top\ntop\n");
}

#[test]
fn a_submodule_counts_as_its_settings_say() {
    let project = repository(
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add \"$SOURCE/../lib\" lib; commit",
    );
    let script = r#"for change in 'echo > lib/new' 'echo > lib/top.txt' 'git -C lib commit -qam more'; do
            eval "$change"
            for level in none untracked dirty all; do
                git config submodule.lib.ignore $level
                [ "$(git status -s | wc -l)" = "$(cat .@changes | grep -c ^lib)" ] || echo "$change: $level"
            done
        done"#;
    assert_eq!(in_place(&project, ".", "", script), "");
}

#[test]
fn a_blame_heeds_each_list_and_does_not_guess_through_a_filter() {
    let project = repository(
        "for n in 1 2; do
            sed -i \"s/return $n/return  $n/\" src/a.py; commit format; git rev-parse HEAD | tr -d '\\n' > ../list$n
            git config --add blame.ignoreRevsFile ../list$n
        done
        git config filter.rot.clean 'tr a-z n-za-m'; echo 'b.py filter=rot' > .gitattributes
        echo 'x = 1' > b.py; commit",
    );
    let said = in_place(&project, ".", "", "same_blame src/a.py; refused b.py.@blame/1-");
    assert_has(&said, &["git stores it through rot"]);
}
