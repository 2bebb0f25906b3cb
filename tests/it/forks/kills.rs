//! A kill or a full disk, during a fork, a merge or an update, leaves all or nothing.

use fastrand::Rng;

use super::FUNCTIONS;
use crate::support::{Project, seeds};

/// `sides` prints both trees, and `state` the one here. `work` leaves a fork with changes to merge.
const SET_UP: &str = r#"
state() { find . -path ./.git -prune -o -type f -printf '%p %m ' -exec cksum {} \; -o -print | sort; git log --all --format=%s; git status -s; }
export -f state
sides() { lensfs fork list > /dev/null; lensfs log > /dev/null; state; lensfs fork list | cut -d : -f 1 | while read name; do within $name state; done; }
git init -q --template=; mkdir -p node_modules d; echo x > node_modules/x; seq 9 > a; seq 20000 > large; echo b > d/b
git add a large d; git commit -qm first
work() {
    within f 'sed -i s/1/one/ a; rm -r d; seq 30000 > new; git add -u; git commit -qm work'
    sed -i s/9/nine/ a; echo more >> large; mkdir e; echo e > e/e
}
"#;
const COMMANDS: [(&str, &str); 3] =
    [(":", "run --fork f -- true"), ("work", "fork merge f"), ("work", "fork update f")];

/// `upset` runs `$command` so that it may fail. Afterwards it is run again in peace.
fn all_or_nothing(seed: u64, start: &str, upset: &str) -> bool {
    let (before, command) = COMMANDS[seed as usize % 3];
    let script = format!(
        r#"home=${{SOURCE%/*}}; {start}
        {FUNCTIONS}{SET_UP}{before}; command='lensfs {command}'; sides > $home/old
        {upset}
        sides > $home/now; $command >&2; sides > $home/new; if cmp -s $home/old $home/new; then exit 1; fi
        if cmp -s $home/now $home/old && [ $status != 0 ]; then echo nothing; else diff $home/now $home/new; fi
        [ -z "$(find $XDG_STATE_HOME -path '*/.new-*/lock')" ]"#
    );
    let project = Project::new().with("../script", &script);
    let said = project.try_sh("unshare -Urm bash -eo pipefail ../script");
    said.unwrap_or_else(|why| panic!("FUZZ_SEED={seed}\n{script}\n{why}")) == "nothing\n"
}

#[test]
fn a_kill_leaves_all_or_nothing() {
    let mut longest = [0.1; 3];
    for seed in seeds(9) {
        let longest = &mut longest[seed as usize % 3];
        let delay = *longest * (0.1 + Rng::with_seed(seed).f64());
        let upset = format!("status=0; timeout -s KILL {delay} $command >&2 || status=$?");
        // Keeps the moments near the commit, whatever the machine's speed.
        *longest *= if all_or_nothing(seed, "", &upset) { 1.4 } else { 0.7 };
    }
}

#[test]
fn a_full_disk_leaves_all_or_nothing() {
    for seed in seeds(9) {
        let mut random = Rng::with_seed(seed);
        let start = [
            "export XDG_STATE_HOME=$home/small/state",
            "export XDG_STATE_HOME=$home/small/state; mkdir $home/small/project; cd $home/small/project",
            "mkdir $home/small/project; cd $home/small/project",
        ][seed as usize / 3 % 3];
        let start =
            format!("mkdir $home/small; mount -t tmpfs -o size=8m none $home/small; {start}");
        let upset = format!(
            "cat /dev/zero > $home/small/filler 2> /dev/null || truncate -s -{}K $home/small/filler
            status=0; $command >&2 || status=$?; rm $home/small/filler",
            4 * random.u32(..150)
        );
        all_or_nothing(seed, &start, &upset);
    }
}
