//! A sequence of bursts and undos, through two mounts.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;

use super::calls::Call;
use super::search::{Case, pick, simpler_lists};

#[derive(Clone)]
pub struct Sequence {
    /// Made in the source before the first checkpoint, so lensfs has never seen these files.
    pub first_tree: Vec<Call>,
    pub actions: Vec<Action>,
}

/// A checkpoint follows each. The number is that of a mount.
#[derive(Clone)]
pub enum Action {
    Burst(usize, Vec<Call>),
    /// A burst and then `back`, with no checkpoint to end the step.
    Regret(usize, Vec<Call>),
    /// A burst through each mount, at once.
    Race([Vec<Call>; 2]),
    Undo(usize, Undo),
}

/// Counts run back from the latest checkpoint or step, and stop at the first.
#[derive(Clone, Copy, Debug)]
pub enum Undo {
    Since { checkpoints_ago: usize },
    SinceFirst,
    Back,
    Steps { steps_ago: usize, count: usize },
}

fn calls(random: &mut Rng) -> Vec<Call> {
    (0..pick(random, &[1, 1, 2, 3, 4, 6, 9])).map(|_| Call::random(random)).collect()
}

impl Case for Sequence {
    fn random(random: &mut Rng) -> Sequence {
        let (first_tree, mounts) = (Call::first_tree(random), pick(random, &[1, 1, 2]));
        let mut actions = Vec::new();
        for index in 0..random.usize(1..=10) {
            let mount = random.usize(..mounts);
            let undo = |undo| Action::Undo(mount, undo);
            // Nothing can be undone at first.
            match random.u8(..if index == 0 { 68 } else { 100 }) {
                0..15 if mounts == 2 => actions.push(Action::Race([calls(random), calls(random)])),
                0..50 => actions.push(Action::Burst(mount, calls(random))),
                50..57 => actions.push(Action::Burst(mount, vec![Call::random_edit(random)])),
                57..62 => {
                    let parts = [calls(random), vec![Call::random_edit(random)], calls(random)];
                    actions.push(Action::Burst(mount, parts.concat()));
                }
                62..68 => actions.push(Action::Regret(mount, calls(random))),
                68..75 => actions.push(undo(Undo::Since { checkpoints_ago: random.usize(1..6) })),
                75..82 => actions.extend(vec![undo(Undo::Back); random.usize(1..=3)]),
                _ => {
                    let steps_ago = pick(random, &[0, 0, 1, 1, 2, 3, 4]);
                    let count = pick(random, &[1, 1, 1, 2, 3]);
                    actions.push(undo(Undo::Steps { steps_ago, count }));
                }
            }
        }
        actions.push(Action::Undo(random.usize(..mounts), Undo::SinceFirst));
        if random.bool() {
            let checkpoints_ago = random.usize(1..=actions.len());
            actions.push(Action::Undo(random.usize(..mounts), Undo::Since { checkpoints_ago }));
        }
        Sequence { first_tree, actions }
    }

    fn simpler(&self) -> Vec<Sequence> {
        let actions = simpler_lists(&self.actions, Action::simpler).into_iter();
        let trees = simpler_lists(&self.first_tree, Call::simpler).into_iter();
        let with_actions = actions.map(|actions| Sequence { actions, ..self.clone() });
        with_actions
            .chain(trees.map(|first_tree| Sequence { first_tree, ..self.clone() }))
            .collect()
    }
}

impl Action {
    fn simpler(&self) -> Vec<Action> {
        let fewer = |calls: &[Call]| simpler_lists(calls, Call::simpler).into_iter();
        match self {
            Action::Burst(mount, calls) => {
                let moved = (*mount != 0).then(|| Action::Burst(0, calls.clone()));
                fewer(calls).map(|calls| Action::Burst(*mount, calls)).chain(moved).collect()
            }
            Action::Regret(mount, calls) => {
                let fewer = fewer(calls).map(|calls| Action::Regret(*mount, calls));
                fewer.chain([Action::Burst(*mount, calls.clone())]).collect()
            }
            Action::Race([one, other]) => [Action::Burst(0, [&one[..], other].concat())]
                .into_iter()
                .chain(fewer(one).map(|one| Action::Race([one, other.clone()])))
                .chain(fewer(other).map(|other| Action::Race([one.clone(), other])))
                .collect(),
            Action::Undo(0, _) => Vec::new(),
            Action::Undo(_, undo) => vec![Action::Undo(0, *undo)],
        }
    }
}

impl Display for Sequence {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let list = |out: &mut Formatter, title: String, calls: &[Call]| {
            writeln!(out, "{title}")?;
            calls.iter().try_for_each(|call| writeln!(out, "       {call:?}"))
        };
        list(out, "   in the source:".into(), &self.first_tree)?;
        for (number, action) in (1..).zip(&self.actions) {
            match action {
                Action::Burst(mount, calls) => {
                    list(out, format!("{number:2} mount {mount}:"), calls)?
                }
                Action::Regret(mount, calls) => {
                    list(out, format!("{number:2} mount {mount}, then `back` at once:"), calls)?;
                }
                Action::Race([one, other]) => {
                    list(out, format!("{number:2} mount 0:"), one)?;
                    list(out, "   and meanwhile mount 1:".into(), other)?;
                }
                Action::Undo(mount, undo) => {
                    writeln!(out, "{number:2} mount {mount}: undo {undo:?}")?
                }
            }
        }
        Ok(())
    }
}
