//! The commands of the person who watches: `log`, `diff`, `status`, `checkpoint`, `undo --patch`.

use crate::support::{Project, contents, eventually, seeds};

/// `waits NAME` holds a run until the test makes that file beside the project.
const TWO_AGENTS: &str = r#"
    seq 30 > shared; echo old > mine; echo old > yours
    cat > ../one <<'END'
echo 'earlier work' | lensfs checkpoint --prompt; echo early > early
echo '{"prompt":"spell\nout"}' | lensfs checkpoint --prompt
sed -i 's/^2$/two/; s/^28$/twenty-eight/' shared; rm mine
touch ../ready-one; until [ -e ../end ]; do sleep 0.05; done
END
    cat > ../two <<'END'
until [ -e ../ready-one ]; do sleep 0.05; done
echo 'the middle' | lensfs checkpoint --prompt
sed -i 's/^15$/fifteen/' shared; echo new > yours
touch ../ready-two; until [ -e ../end ]; do sleep 0.05; done
END
    trap 'touch ../end' EXIT
    lensfs run -- bash ../one & one=$!
    lensfs run -- sh ../two & two=$!
    until [ -e ../ready-two ]; do sleep 0.05; done
    changed() { lensfs diff "$@" | grep -E '^[-+][^-+]' | xargs -r -d '\n'; }
"#;

fn with_two_agents(script: &str) -> String {
    let project = Project::new();
    let end = "touch ../end; wait $one $two";
    project.sh(&format!("{TWO_AGENTS}\n{script}\n{end}\nlensfs status | sed -n 2p"))
}

#[test]
fn a_second_terminal_tells_two_runs_apart_and_takes_back_one() {
    let said = with_two_agents(
        r#"lensfs status --json | python3 -c 'import json, sys
for run in sorted(json.load(sys.stdin)["runs"], key=lambda run: run["command"]):
    print(run["command"], run["pid"] in map(int, sys.argv[1:]), run["fork"], run["steps"], *run["files"])' $one $two
        lensfs log | grep '^>'
        changed --caller bash prompt; changed --caller $two prompt; changed prompt
        lensfs undo --caller bash since prompt > /dev/null
        grep '[a-z]' shared mine yours early"#,
    );
    assert_eq!(
        said,
        "bash ../one True None 3 early mine shared\nsh ../two True None 2 shared yours\n\
         > the middle\n> spell out\n> earlier work\n\
         -old -2 +two -28 +twenty-eight\n-15 +fifteen -old +new\n-15 +fifteen -old +new\n\
         shared:fifteen\nmine:old\nyours:new\nearly:early\nNothing is running here under `lensfs run`.\n"
    );
}

#[test]
fn one_hunk_of_one_run_is_undone_as_one_step() {
    let said = with_two_agents(
        r#"printf 'n\nn\ny\n' | lensfs undo --patch --caller bash since prompt | tail -2 | cut -d' ' -f1-3
        ls; grep '[a-z]' shared
        lensfs undo 6 > /dev/null; grep '[a-z]' shared | xargs"#,
    );
    assert_eq!(
        said,
        "ok: edit 6,\nshared +1 -1\nearly\nshared\nyours\ntwo\nfifteen\ntwo fifteen twenty-eight\n\
         Nothing is running here under `lensfs run`.\n"
    );
}

#[test]
fn a_patch_removes_only_what_it_has_asked_about_or_is_in_the_way() {
    let said = Project::new().sh(
        r#"echo a > a; echo f > f; lensfs run -- sh -c 'echo 1 >> a; mkdir empty; mkfifo pipe'
        echo y | lensfs undo -p since start > /dev/null; cat a; ls | xargs
        lensfs run -- sh -c 'rm f; mkdir -p f/g; echo q > f/q'
        printf 'y\nn\n' | lensfs undo -p since start 2>&1 | grep -c 'f: the chosen changes' || true
        printf 'y\ny\n' | lensfs undo -p since start > /dev/null; cat f"#,
    );
    assert_eq!(said, "a\na empty f pipe\n1\nf\n");
}

#[test]
fn a_diff_leaves_out_a_move_to_a_hidden_name() {
    let said = Project::new()
        .sh("echo old > a; lensfs run -- sh -c 'echo new >> a; mv a private; echo shown > z'
        lensfs run --hide private -- lensfs diff before:1");
    assert!(said.contains("+shown") && !said.contains("old") && !said.contains("+new"), "{said}");
}

#[test]
fn each_exit_line_is_true_of_its_own_run() {
    let said = Project::new().sh(
        r#"on_terminal() { LENSFS_CALLER=$1 python3 -c 'import pty, sys; pty.spawn(["lensfs", "run", "--", "sh", "-c", sys.argv[1]])' "$2" | tr -d '\r' > ../$1; }
        on_terminal one 'echo > a; echo > b; until [ -e ../done ]; do sleep 0.05; done' & one=$!
        until [ -e b ]; do sleep 0.05; done
        on_terminal two 'echo > c'; on_terminal idle true; touch ../done; wait $one; cat ../one ../idle
        eval "$(cut -d'`' -f4 ../one)" > /dev/null; ls; cut -d';' -f1 ../two"#,
    );
    assert_eq!(
        said,
        "lensfs: 2 files changed in 2 steps; see `lensfs log --caller 'one'`, or take it back with `lensfs undo --caller 'one' 1-2`\n\
         lensfs: nothing changed\nc\nlensfs: 1 file changed in 1 step\n"
    );
}

#[test]
fn an_exit_line_still_takes_only_its_own_steps_after_another_run_has_worked() {
    for other in ["other", "same"] {
        let said = Project::new().sh(&format!(
            r#"await() {{ until [ -e $1 ]; do sleep 0.05; done; }}; export -f await
            LENSFS_CALLER={other} lensfs run -- bash -c 'touch ../begun; await ../ended; echo > later' & await ../begun
            LENSFS_CALLER=same python3 -c 'import pty; pty.spawn(["lensfs", "run", "--", "sh", "-c", "echo > a; echo > b"])' > ../line
            touch ../ended; wait $!; eval "$(cut -d'`' -f4 ../line)" > /dev/null; ls"#
        ));
        assert_eq!(said, "later\n");
    }
}

#[test]
fn a_diff_masks_a_secret_in_a_name_and_takes_a_number_for_a_checkpoint_that_has_it() {
    let token = ["ghp", "_aB3dE5fG7hI9jK1lM3nO5pQ7rS9tU1vW3xY5"].concat();
    let said = Project::new().sh(&format!(
        "lensfs run -- touch early; lensfs checkpoint 1 > /dev/null; lensfs run -- touch {token}
        lensfs diff --secrets 1; lensfs diff 1-1"
    ));
    assert!(!said.contains(&token) && said.contains("# secrets are masked"), "{said}");
    assert_eq!(said.matches("a/early").count(), 1, "{said}");
}

#[test]
fn an_ended_run_goes_by_its_program_and_its_rest_is_undone_after_one_hunk() {
    let said = Project::new().sh(
        r#"seq 30 > f; lensfs diff 2>&1 | grep -c 'lensfs run' || true
        lensfs run -- sed -i s/^9$/nine/ f; lensfs run -- sed -i 's/^2$/two/; s/^28$/late/' f
        lensfs run -- perl -pi -e s/15/fifteen/ f
        lensfs log | sed -n 's/.* ago \(\w*\) ([0-9]*): .*/\1/p' | xargs
        lensfs diff f 2>&1 | grep -c -e --glob || true
        printf 'n\ny\n' | lensfs undo -p --caller sed since start > /dev/null; grep '[a-z]' f | xargs
        lensfs diff --caller sed | grep '^[#+][^+]'
        lensfs undo --caller sed since start > /dev/null; grep '[a-z]' f | xargs"#,
    );
    assert_eq!(said, "1\nperl sed sed\n1\ntwo nine fifteen\n+two\nnine fifteen\n");
}

#[test]
fn prompt_is_never_anothers_to_a_run_and_a_checkpoint_of_that_name_wins() {
    let project = Project::new().mounted();
    let said = project.sh(
        r#"lensfs run -- sh -c 'echo first | lensfs checkpoint --prompt; echo > a'
        lensfs run -- sh -c 'echo > b; lensfs undo since prompt 2>&1 | cut -c-33; lensfs status --json | grep -c steps.:1,'
        lensfs run -- sh -c 'echo > c; echo second | lensfs checkpoint --prompt; echo > d
            LENSFS_CALLER=other sh -c "echo third | lensfs checkpoint --prompt"; ls .@at/prompt | xargs'
        ls .@at/prompt | xargs; rm a; lensfs checkpoint prompt; rm b; ls .@at/prompt | xargs
        lensfs checkpoint | cut -d' ' -f1"#,
    );
    assert_eq!(
        said,
        "lensfs: no prompt has been marked\n1\na b c\na b c d\nok: checkpoint prompt\nb c d\nprompt\n"
    );
}

const EVERY_KIND: &str = r#"mkdir -p d/e gone; seq 20 > d/text; seq 5 > d/e/deep; echo x > gone/x; : > empty
    head -c 3000 /dev/urandom > bin; printf '\0a' > bin2; printf 'a\r\nb\xe9' > 'odd "name'; echo x > run; echo t > type
    ln -s run link; ln -s run d/link; seq 9 > moved; printf '\xff\xfea\0' > wide; echo 1 > one; echo 2 > two
    echo x > tool; chmod +x tool; ln -s tool alias; seq 30 > saved; mkdir set; seq 3 > set/f"#;
const CHANGES: [&str; 16] = [
    "sed -i s/7/seven/ d/text",
    "mv d renamed",
    "echo more >> renamed/e/deep",
    "rm -r gone empty bin2",
    r"printf '\0\1' >> bin",
    r#"printf 'a\r\nc\xe9\033[2J' > 'odd "name'"#,
    "chmod +x run",
    "ln -sfn bin link",
    "rm type; ln -s run type",
    "mkdir new; mv moved new/é; echo 10 >> new/é",
    r"printf '\0new' > new/bin; : > new/empty",
    r"printf '\xff\xfeb\0' > wide",
    "mv one three; mv two one; mv three two",
    "rm tool alias",
    "mv saved saved.old; echo new > saved",
    "mv set set.old; mkdir set; echo new > set/f",
];

#[test]
fn a_diff_applied_in_reverse_restores_the_tree() {
    for (init, what) in [("", "start"), ("", "1-$last"), ("--object-format=sha256", "--caller me")]
    {
        let project = Project::new();
        project.sh(&format!("git init -q {init}; {EVERY_KIND}"));
        let before = contents(&project.source);
        project.put("../script", CHANGES.join("\n"));
        project.sh(&format!(
            "LENSFS_CALLER=me lensfs run -- bash -e ../script; last=$(lensfs log --json -n1 | grep -o '\"id\":[0-9]*' | cut -d: -f2)
            lensfs diff {what} > ../patch; git apply -R ../patch || {{ cat ../patch; false; }}"
        ));
        assert_eq!(contents(&project.source), before, "{what}");
        project
            .sh("test -x tool; git apply ../patch; test ! -e tool -a ! -L alias -a -e saved.old");
    }
}

#[test]
fn hunks_undone_in_any_rounds_add_up_to_the_whole() {
    for seed in seeds(3) {
        let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(seed));
        project.sh(EVERY_KIND);
        let before = contents(&project.source);
        project.put("../script", CHANGES[..12].join("\n"));
        project.sh("lensfs run -- bash -e ../script; lensfs checkpoint changed");
        let changed = contents(&project.source);
        let answers: String = (0..30).map(|_| if random.bool() { "y\n" } else { "n\n" }).collect();
        project.put("../answers", answers);
        project.sh("lensfs undo -p since start < ../answers");
        let between = contents(&project.source);
        assert!(between != before && between != changed, "{seed}");
        project.sh("lensfs undo since changed");
        assert_eq!(contents(&project.source), changed, "{seed}");
        project.sh("lensfs undo -p since start < ../answers; lensfs undo -p since start < <(yes)");
        assert_eq!(contents(&project.source), before, "{seed}");
    }
}

#[test]
fn a_choice_holds_past_other_changes_and_is_refused_after_its_own() {
    let project = Project::new().with("f", "a\n1\n2\nb\n3\n4\n5\n6\n7\n8\n9\nc\n").mounted();
    let said = project.sh(
        r#"sed -i 'y/ab/AB/' f; chmod +x f
        ask() { : > ../asked; { until grep -q 'Undo' ../asked; do sleep 0.05; done; sed -i "$1" f; printf "$2"; } | lensfs undo -p since start > ../asked; }
        ask 1i0 'n\ns\nn\ny\n'; xargs < f; test -x f
        ask s/A/Z/ 'n\ny\n' 2>&1 || xargs < f"#,
    );
    assert_eq!(
        said,
        "0 A 1 2 b 3 4 5 6 7 8 9 c\n\
         lensfs: a chosen hunk has changed since it was shown, so nothing was undone; choose again\n\
         0 Z 1 2 b 3 4 5 6 7 8 9 c\n"
    );
}

#[test]
fn secrets_and_hidden_files_stay_out() {
    let key = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    let project =
        Project::new().with("private", "old word\n").with("code", format!("key = '{key}'\n"));
    project.sh(&format!(
        "lensfs run -- bash -c 'echo use {key} | lensfs checkpoint --prompt; echo new word > private; echo x >> code; printf \"\\0{key}\" > bin'"
    ));
    let all = "lensfs diff before:1; lensfs log; lensfs status; lensfs undo -p --glob code since before:1 < /dev/null";
    let said = project
        .sh(&format!("export LENSFS_SECRETS=1; lensfs run --hide private -- sh -ec '{all}'"));
    assert!(
        !said.contains(&key) && !said.contains("word\n") && !said.contains("GIT binary"),
        "{said}"
    );
    for shown in ["# left out: private", "# secrets are masked", "+x\n", "> use ", "Undo this hunk"]
    {
        assert!(said.contains(shown), "{shown}: {said}");
    }
}

#[test]
fn the_workspace_is_the_work_tree_and_paths_start_here() {
    let project = Project::new()
        .with("a/f", "1\n")
        .with("a/.env", "A\n")
        .with("f", "2\n")
        .with(".env", "B\n");
    let said = project.sh(r#"git init -q; cd a
        lensfs run --hide .env -- sh -c 'cat .env 2>&1; cat ../.env; basename $PWD; rm f ../f'
        lensfs log f | tail -1; lensfs diff --glob f | head -1
        lensfs undo --glob f > /dev/null; lensfs cat f.@lines/1; test ! -e ../f
        echo '{"file":"f","old":"1","content":"3"}' | lensfs edit > /dev/null; cat f
        lensfs log -C . | wc -l; HOME=$SOURCE lensfs log | wc -l; lensfs log -C .. | wc -l"#);
    assert_eq!(
        said,
        "cat: .env: Permission denied\nB\na\n +0 -2 removed a/f, f\ndiff --git a/a/f b/a/f\n1\n3\n0\n0\n6\n"
    );
}

/// A tmux of its own, with bash in it.
struct Terminal<'a>(&'a Project);

impl Terminal<'_> {
    fn tmux(&self, words: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        let output = tmux
            .args(["-f", "/dev/null", "-S"])
            .arg(self.0.home().join("tmux"))
            .args(words)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// Types keys, and gives the screen with its colours once that shows `awaited`.
    #[track_caller]
    fn press(&self, keys: &[&str], awaited: &str) -> String {
        self.tmux(&[&["send-keys"], keys].concat());
        eventually(|| self.tmux(&["capture-pane", "-p"]).contains(awaited));
        self.tmux(&["capture-pane", "-p", "-e"])
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        eprintln!("{}", self.tmux(&["capture-pane", "-p"]));
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn a_terminal_gets_colour_a_pager_questions_and_completions() {
    let project = Project::new().with("f.py", "def total(a, b):\n    return a + b\n");
    project.sh(r"lensfs run -- sh -c 'sed -i s/total/sum/ f.py; printf \\033[2Jx\\n > g; seq 99 > long'; lensfs checkpoint green");
    let terminal = Terminal(&project);
    let shell = format!(
        "env -u NO_COLOR -u PAGER -u GIT_PAGER -u LESS HISTFILE= PATH='{}' bash --norc",
        project.sh("printf %s \"$PATH\"")
    );
    terminal.tmux(&["new-session", "-d", "-x100", "-y30", &shell]);
    let screen = terminal.press(&["lensfs diff", "Enter"], "+5\n");
    assert!(
        screen.contains("\x1b[7msum") && screen.contains(r"+\u{1b}[2Jx") && !screen.contains("+99"),
        "{screen}"
    );
    terminal.press(&["G"], "(END)");
    terminal.press(&["q"], "\nbash-");
    let screen =
        terminal.press(&["clear; NO_COLOR=1 lensfs diff 1; echo done$?", "Enter"], "done0");
    assert!(screen.contains("+def sum") && !screen.contains('\x1b'), "{screen}");

    terminal.press(&["clear; lensfs undo -p since start", "Enter"], "Undo this hunk");
    terminal.press(&["y", "Enter"], "Undo making this file");
    terminal.press(&["C-c"], "\nbash-");
    assert!(project.get("f.py").starts_with(b"def sum"));
    terminal.press(&["clear; lensfs undo -p since start", "Enter"], "Undo this hunk");
    terminal.press(&["?", "Enter", "y", "Enter", "q", "Enter"], "ok: edit 4");
    assert_eq!(project.sh("ls; head -c 9 f.py"), "f.py\ng\nlong\ndef total");

    terminal.press(&["clear; source <(lensfs completions bash); echo done$?", "Enter"], "done0");
    terminal.press(&["lensfs undo since gr", "Tab"], "since green");
    terminal.press(&["C-u", "lensfs cat f.py.@outl", "Tab"], "cat f.py.@outline");
    terminal.press(&["C-u", "lensfs cat f.py.@symbol/t", "Tab"], "cat f.py.@symbol/total");
    terminal.press(&["C-u", "lensfs diff ", "Tab", "Tab"], "green");

    terminal.press(&["C-u", "clear; lensfs log --follow", "Enter"], "undo of 1-3");
    project.sh("lensfs run -- sh -c 'echo tidy up | lensfs checkpoint --prompt; rm long'");
    let screen = terminal.press(&[], "removed long");
    assert!(screen.contains("> tidy up") && screen.matches("rm long").count() == 1, "{screen}");
}
