//! Walks find what `git ls-files -co --exclude-standard` lists, with an index and without.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::support::{Project, eventually, few_cases};

/// The user's files are in `../user`. `put` makes files, and `by_git` also looks in the
/// repositories that git lists as one entry.
const PRELUDE: &str = r#"export HOME=$(dirname "$SOURCE")/user GIT_DISCOVERY_ACROSS_FILESYSTEM=1
set -o pipefail
unset GIT_CONFIG_GLOBAL XDG_CONFIG_HOME
put() { for file; do mkdir -p "$(dirname "$file")"; echo text > "$file"; done; }
by_git() {
    git -C "${1:-.}" ls-files -zco --exclude-standard | while IFS= read -rd '' file; do
        if [ -d "$1$file" ]; then by_git "$1${file%/}/"; elif [ -s "$1$file" ]; then echo "$1$file"; fi
    done
}
"#;
const ALL: &str = "'.@search,files,regex/.+'";

fn sh(project: &Project, script: &str) -> String {
    let text =
        project.command("bash").args(["-ec", &format!("{PRELUDE}{script}")]).output().unwrap();
    assert!(text.status.success(), "{script}\n{}", String::from_utf8_lossy(&text.stderr));
    String::from_utf8_lossy(&text.stdout).into()
}

fn lines(project: &Project, script: &str) -> BTreeSet<String> {
    sh(project, script).lines().map(String::from).collect()
}

/// With no daemon, and with one on `dir` in place, after `set_up` and after each of the changes.
/// Each must change what git lists.
fn assert_follows_git(set_up: &str, dir: &str, changes: &[&str]) {
    let project = Project::new();
    sh(&project, &format!("mkdir -p ~/.config/git; {set_up}"));
    let mut before = lines(&project, &format!("cd {dir}; by_git"));
    assert_eq!(lines(&project, &format!("lensfs cat -C {dir} {ALL}")), before);
    sh(&project, &format!("lensfs mount {dir}"));
    eventually(|| sh(&project, &format!("cat {dir}/.@status,json")).contains(r#""ready""#));
    assert_eq!(lines(&project, &format!("cat {dir}/{ALL}")), before);
    for change in changes {
        sh(&project, &format!("cd $SOURCE; {change}"));
        let now = lines(&project, &format!("cd {dir}; by_git"));
        assert_ne!(now, before, "{change}");
        assert_eq!(lines(&project, &format!("cat {dir}/{ALL}")), now, "{change}");
        before = now;
    }
}

#[test]
fn each_source_of_excludes_is_read_and_followed() {
    assert_follows_git(
        "git init -q; put a.1 a.2 a.3 a.4 a.5 a.6 A.7 sub/b.1; echo '*.1' > ~/.config/git/ignore",
        "$SOURCE",
        &[
            "printf '*.2\\n!a.1' > .git/info/exclude",
            "echo '!a.2' > .gitignore",
            "echo '*.3' >> ~/.config/git/ignore",
            "echo '*.4' > ~/mine; git config --global core.excludesFile '~/mine'",
            "echo '*.5' > listed; ln -sf $SOURCE/listed ~/mine",
            "echo '*.6' > listed",
            r#"printf '[core]\nexcludesfile=' > ~/work; git config --global "includeIf.gitdir:source/.path" work"#,
            "echo a.7 >> listed; git config core.excludesFile listed",
            "git config core.ignoreCase true",
            r#"git config includeIf.onbranch:topic/.path '~/work'; git checkout -qb topic/a"#,
            r#"printf '[core]\nexcludesfile=listed' > ~/remote; git config 'includeIf.hasconfig:remote.*.url:/far/**.path' '~/remote'; git remote add origin /far/away"#,
        ],
    );
}

#[test]
fn what_git_tracks_is_found_whatever_ignores_it() {
    for init in [
        "git init -q",
        "git init -q --object-format=sha256",
        "git init -q; git config index.version 4",
        "git init -q; git config core.splitIndex true; git config splitIndex.maxPercentChange 100",
    ] {
        assert_follows_git(
            &format!(
                "{init}; printf '*.log\\nout/\\n' > .gitignore; put a.log b.log out/{{x,y,deep/z,deep/w}} out-b; git add -f a.log out-b out/x"
            ),
            "$SOURCE",
            &[
                "git add -fN b.log; git add -f out/deep/z; put out/deep/new",
                "git rm -q --cached a.log out/x",
                "git rm -q --cached out/deep/z",
            ],
        );
    }
}

/// After each script, a walk finds exactly these of the files from `put`, and says the same of what it
/// skips with an index and without.
fn assert_finds(steps: &[(&str, &str)]) {
    let project = Project::new();
    sh(&project, "git init -q; mkdir ../m; lensfs mount . ../m");
    eventually(|| sh(&project, "cat ../m/.@status,json").contains(r#""ready""#));
    let sign = "sign() { echo 'Signature: 8a477f597d28d172789f06886806bc55' > $1/CACHEDIR.TAG; }";
    for (script, files) in steps {
        sh(&project, &format!("{sign}; {script}"));
        let found = sh(&project, "cat ../m/.@search,files/text | xargs");
        assert_eq!(found.trim_end(), *files, "{script}");
        let views = "find . -name .git -prune -o -type d -printf '%p/.@search/text\\n%p/.@search/absent\\n'";
        assert_eq!(
            sh(&project, &format!("views=$({views}); cd ../m; cat $views")),
            sh(&project, &format!("XDG_CACHE_HOME=$SOURCE/../none lensfs cat $({views})")),
            "{script}"
        );
    }
}

#[test]
fn what_git_tracks_is_found_among_dependencies_and_in_caches() {
    assert_finds(&[
        ("put f node_modules/{a,b}/f cache/{f,g} a/__pycache__/f; sign cache", "f"),
        ("git add node_modules/a cache/f", "cache/f f node_modules/a/f"),
        ("put node_modules/a/new; git add a", "a/__pycache__/f cache/f f node_modules/a/f"),
        ("git rm -qr --cached cache a", "f node_modules/a/f"),
        (
            "echo node_modules > .gitignore; git add -f node_modules/b",
            "f node_modules/a/f node_modules/b/f",
        ),
        ("git rm -qr --cached node_modules", "f"),
    ]);
}

#[test]
fn only_a_signed_tag_and_what_an_environment_makes_are_skipped() {
    assert_finds(&[
        (
            "put d/{f,bin/f,lib/f,lib/python3/f}; touch d/CACHEDIR.TAG",
            "d/bin/f d/f d/lib/f d/lib/python3/f",
        ),
        ("sign d", ""),
        ("touch d/pyvenv.cfg", "d/f d/lib/f"),
        ("git add d/bin", "d/bin/f d/f d/lib/f"),
        ("rm d/pyvenv.cfg", "d/bin/f"),
        (": > d/CACHEDIR.TAG", "d/bin/f d/f d/lib/f d/lib/python3/f"),
    ]);
}

#[test]
fn a_checkout_among_dependencies_is_source_unless_it_is_ignored() {
    assert_finds(&[
        ("put node_modules/{a,b}/f node_modules/a/node_modules/f", ""),
        ("git init -q node_modules/a", "node_modules/a/f"),
        ("rm -rf node_modules/a/.git", ""),
        ("put node_modules/c/f", ""),
        ("git init -q node_modules/c", "node_modules/c/f"),
        ("git init -q node_modules/b", "node_modules/b/f node_modules/c/f"),
        ("mv node_modules/b b; rm -rf node_modules/c", "b/f"),
        ("mv b node_modules; echo node_modules > .gitignore", ""),
    ]);
}

#[test]
fn a_rename_reaches_a_tracked_file_among_dependencies() {
    let project = Project::new().with("shop.js", "export function total() {}\n");
    for package in ["own", "installed"] {
        let user = "import { total } from '../../shop.js'\ntotal()\n";
        project.put(&format!("node_modules/{package}/till.js"), user);
    }
    let script = r#"git init -q; git add shop.js node_modules/own
        echo '{"op":"rename","file":"shop.js","symbol":"total","to":"amount"}' | lensfs edit > /dev/null
        grep -rl amount node_modules"#;
    assert_eq!(sh(&project, script), "node_modules/own/till.js\n");
}

#[test]
fn a_subdirectory_has_the_rules_above_it() {
    assert_follows_git(
        "git init -q; put a/b/{x.log,y.log,one,two,three,sub/one}; printf '*.log\\n/a/b/one' > .gitignore; echo a/b/two > .git/info/exclude",
        "a/b",
        &[
            "git add -f a/b/x.log",
            "printf 'b/three\\n!y.log' > a/.gitignore",
            "git init -q a/b",
            "rm -rf a/b/.git",
        ],
    );
}

#[test]
fn a_linked_worktree_shares_excludes_and_has_its_own_index() {
    assert_follows_git(
        "git init -q main; git -C main commit -qm a --allow-empty; git -C main worktree add -q ../linked; put linked/{a,b,c}; echo a > main/.git/info/exclude",
        "linked",
        &[
            "git -C linked add -f a",
            "echo b >> main/.git/info/exclude",
            "echo c > ~/own; git -C main config extensions.worktreeConfig true; git -C linked config --worktree core.excludesFile ~/own",
        ],
    );
}

#[test]
fn nested_repositories_and_submodules_have_their_own_rules() {
    assert_follows_git(
        "git init -q ../lib; put ../lib/{a.log,b}; git -C ../lib add .; git -C ../lib commit -qm a
        git init -q; printf '*.log\\nvendor/\\n' > .gitignore; put a.log inner/{a.log,b} later/a.log vendor/other
        git init -q inner; git -c protocol.file.allow=always submodule -q add -f $SOURCE/../lib vendor/lib",
        "$SOURCE",
        &[
            "echo b > inner/.git/info/exclude",
            "git -C inner add -f b",
            "put vendor/lib/{c,d}; echo c > .git/modules/vendor/lib/info/exclude",
            "git init -q later",
            "rm -rf inner/.git",
        ],
    );
}

#[test]
fn patterns_mean_what_they_do_to_git() {
    assert_follows_git(
        r"git init -q; put '{a,b}' a 1.n x.n '[c' 'd ' e café $'caf\xe9'
        printf '\xef\xbb\xbf{a,b}\r\n[[:digit:]].n\n[c\nd\\ \ne  \ncaf\xe9' > .gitignore",
        "$SOURCE",
        &[],
    );
}

#[test]
fn classes_and_runs_of_stars_mean_what_they_do_to_git() {
    assert_follows_git(
        r"git init -q; put 'x]' 'x\' ya yb y- yz 'z!' za 'p,' pa n1 na a/ab a/b/c/ab a/b/b
        printf '%s\n' 'x[\]]' 'y[a\-z]' 'z[\!]' 'p[[:punct:]]' 'n[^a-z]' 'a/***/ab' > .gitignore",
        "$SOURCE",
        &[],
    );
}

#[test]
fn ripgreps_files_beat_gits_and_a_glob_edit_keeps_to_the_walk() {
    let project = Project::new();
    sh(
        &project,
        r#"git init -q; put a b c d e; git add a; echo d > .git/info/exclude; echo c > .gitignore
        printf 'b\ne\n!c' > .ignore; printf 'a\n!b' > .rgignore
        echo '{"glob":"?","old":"text","content":"new"}' | lensfs edit"#,
    );
    assert_eq!(sh(&project, "grep -l new ?"), "b\nc\n");
}

#[test]
fn a_workspace_that_the_repository_above_ignores_is_on_its_own() {
    let project = Project::new();
    let script = format!("git init -q; echo '*' > .gitignore; put own/a; lensfs cat -C own {ALL}");
    assert_eq!(sh(&project, &script), "a\n");
}

/// A request from the daemon to itself would be logged with the name that it looks up.
#[test]
fn the_daemon_neither_enters_its_mount_nor_runs_a_program_for_gits_settings() {
    for (mountpoint, home) in [("$SOURCE", "$SOURCE"), ("$SOURCE/../m", "$SOURCE/../m")] {
        let project = Project::new();
        let script = format!(
            r#"mkdir ../m; git init -q; put a b; echo a > excluded; mkfifo pipe; git add excluded
            git config core.fsmonitor "touch $SOURCE/../ran"; git config include.path ../pipe
            printf '[core]\nexcludesFile=~/excluded' > .gitconfig; cd /
            HOME={home} strace -fyo $SOURCE/../trace -e trace=execve,read -s 300 lensfs mount --foreground $SOURCE {mountpoint} &> /dev/null &
            until [ -e {mountpoint}/.@status ]; do sleep 0.02; done
            cat {mountpoint}/{ALL}; lensfs unmount {mountpoint}; wait"#
        );
        assert_eq!(sh(&project, &script), ".gitconfig\nb\nexcluded\n");
        let trace = String::from_utf8_lossy(&project.get("../trace")).into_owned();
        let asked = |name: &str| trace.contains(&format!(r#"{name}\0""#));
        assert!(asked(".@status") && !asked(".gitconfig") && !asked("excluded"), "{trace}");
        assert!(!trace.contains("/git\"") && !project.home().join("ran").exists());
    }
}

fn change() -> impl Strategy<Value = String> {
    let dir = || prop::sample::select(vec![".", "a", "a/b", "c"]);
    let file = (dir(), "[xy](\\.o)?").prop_map(|(dir, name)| format!("{dir}/{name}"));
    let patterns = "(!?(/|\\*\\*/|a/)?(a|b|c|x|\\*|\\*\\.o|y\\.\\?)(/|/\\*\\*)?\n){1,3}";
    let list = prop_oneof![
        dir().prop_map(|dir| format!("{dir}/.gitignore")),
        Just(".git/info/exclude".into()),
        Just("~/.config/git/ignore".into()),
    ];
    prop_oneof![
        (patterns, list).prop_map(|(patterns, list)| format!("printf '{patterns}' > {list}")),
        file.clone().prop_map(|file| format!("git add -f {file}")),
        file.prop_map(|file| format!("git rm -qf --cached --ignore-unmatch {file}")),
    ]
}

proptest! {
    #![proptest_config(few_cases(6))]

    #[test]
    fn random_rules_give_gits_files(changes in prop::collection::vec(change(), 1..25)) {
        let project = Project::new();
        sh(&project, "mkdir -p ~/.config/git ../m; git init -q; put {.,a,a/b,c}/{x,y}{,.o}; lensfs mount . ../m");
        for change in changes {
            let by_git = lines(&project, &format!("{change}; by_git"));
            prop_assert_eq!(&lines(&project, &format!("cat ../m/{ALL}")), &by_git);
            prop_assert_eq!(&lines(&project, &format!("lensfs cat {ALL}")), &by_git);
        }
    }
}
