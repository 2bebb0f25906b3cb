//! Random git commands, with undos held to the files and the repository as they were.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;

use super::search::{Case, Model, pick, simpler_lists};
use crate::support::git::{Format, expect_state};
use crate::support::{Project, request};

/// Each is one step. `$F` is a file, `$B` a branch, `$T` a tag and `$N` a number.
const COMMANDS: [&str; 34] = [
    "echo $N >> $F",
    "echo $N >> $F",
    "echo $N > $F",
    "rm $F",
    "git add -A",
    "git add $F",
    "git rm -f $F",
    "git rm --cached $F",
    "git commit -am $N",
    "git commit --allow-empty -m $N",
    "git commit --amend -am $N",
    "git reset --hard HEAD~",
    "git reset --hard $B",
    "git reset --soft HEAD~",
    "git reset $B",
    "git checkout $B",
    "git checkout -f --detach $B",
    "git checkout -B $B",
    "git checkout $B -- $F",
    "git branch -f $B",
    "git branch -D $B",
    "git branch -M $B",
    "git tag -fam $N $T",
    "git tag -d $T",
    "git stash push -u",
    "git stash pop",
    "git stash drop",
    "git merge $B",
    "git merge $B",
    "git merge --abort",
    "git pack-refs --all",
    "git gc --prune=now",
    "git gc --prune=now",
    "git reflog expire --expire=now --all",
];

#[derive(Clone)]
pub struct Session {
    format: Format,
    actions: Vec<Action>,
}

/// A checkpoint follows each.
#[derive(Clone)]
enum Action {
    Run(String),
    /// Runs it and, if that changed anything, takes it `back`.
    Regret(String),
    /// Goes back this many checkpoints, or to the first.
    Since(usize),
}

impl Case for Session {
    fn random(random: &mut Rng) -> Session {
        let (format, mut actions) = (pick(random, &Format::ALL), Vec::new());
        for number in 0..random.usize(2..=10) {
            let command = pick(random, &COMMANDS)
                .replace("$F", pick(random, &["a", "b", "dir/c", "new"]))
                .replace("$B", pick(random, &["main", "topic", "clash", "side/new"]))
                .replace("$T", pick(random, &["light", "v1", "v2"]))
                .replace("$N", &number.to_string());
            actions.push(match random.u8(..10) {
                0..7 => Action::Run(command),
                7..9 => Action::Regret(command),
                _ => Action::Since(random.usize(1..5)),
            });
        }
        actions.push(Action::Since(actions.len()));
        actions.push(Action::Since(random.usize(1..=actions.len())));
        Session { format, actions }
    }

    fn simpler(&self) -> Vec<Session> {
        let lists = simpler_lists(&self.actions, |_| Vec::new()).into_iter();
        let loose = (self.format != Format::Loose)
            .then(|| Session { format: Format::Loose, ..self.clone() });
        lists.map(|actions| Session { actions, format: self.format }).chain(loose).collect()
    }
}

impl Display for Session {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "   in the repository of support/git.rs, as {:?}:", self.format)?;
        (1usize..).zip(&self.actions).try_for_each(|(number, action)| match action {
            Action::Run(command) => writeln!(out, "{number:2} {command}"),
            Action::Regret(command) => writeln!(out, "{number:2} {command}; then `back`"),
            Action::Since(ago) => {
                writeln!(out, "{number:2} undo since p{}", (number - 1).saturating_sub(*ago))
            }
        })
    }
}

pub struct Rig {
    project: Project,
    played: usize,
}

impl Model for Rig {
    type Case = Session;

    fn mount() -> Rig {
        let project = Project::new();
        for format in Format::ALL {
            let (prelude, history) = (format.prelude(), format.history());
            project.sh(&format!("{prelude} mkdir ../{format:?}; cd ../{format:?}; {history}"));
        }
        Rig { project: project.mounted(), played: 0 }
    }

    fn check(&mut self, session: &Session) -> Result<(), String> {
        self.played += 1;
        let (format, dir) = (session.format, format!("$SOURCE/s{}", self.played));
        self.project.sh(&format!("cp -a ../{format:?} {dir}"));
        let result = self.play(session).map_err(|failure| {
            format!("{failure}\n{}", self.project.read(".@timeline,since=p0,limit=0"))
        });
        self.project.sh(&format!("rm -rf {dir}"));
        result
    }
}

impl Rig {
    fn play(&self, Session { format, actions }: &Session) -> Result<(), String> {
        let (prelude, dir) = (format.prelude(), format!("s{}", self.played));
        let sh = |script: &str| self.project.try_sh(&format!("{prelude} cd {dir}; {script}"));
        let look = |with: &str| sh(&format!("cd $SOURCE/{dir}; {with}"));
        // Git also stops at conflicts, and refuses much.
        let run = |command: &str| sh(&format!("{command} || true")).and_then(|_| look("state"));
        let undo = |what: &str, now: &str, wanted: &str| {
            match sh(&format!("echo {what} > ../.@undo || {{ cat ../.@error; exit 1; }}")) {
                Err(why) if !(why.contains("nothing") && now == wanted) => {
                    return Err(format!("`{what}` was refused: {why}"));
                }
                _ => {}
            }
            let state = look("state")?;
            expect_state(&state, wanted).map_err(|wrong| format!("after `{what}`, {wrong}"))?;
            look("sound").map(|_| state).map_err(|why| format!("after `{what}`, git fsck: {why}"))
        };
        let mut states = vec![look("state")?];
        for (index, action) in actions.iter().enumerate() {
            request(&self.project.root, ".@checkpoint", &format!("p{index}\n"))?;
            let before = &states[index];
            let state = match action {
                Action::Run(command) => run(command),
                Action::Regret(command) => run(command).and_then(|state| {
                    if state == *before { Ok(state) } else { undo("back", &state, before) }
                }),
                Action::Since(ago) => {
                    let moment = index.saturating_sub(*ago);
                    undo(&format!("since p{moment}"), before, &states[moment])
                }
            };
            states.push(state.map_err(|failure| format!("at {}: {failure}", index + 1))?);
        }
        Ok(())
    }
}
