//! Following a file through the later steps that an undo keeps: where they moved it, and which
//! files they put in its place.

use super::draft::Bytes;
use crate::StepId;
use crate::replay::{DentryId, NodeId, Rebind, Replay, Selection, Time};

/// It ends at the present, or where a selected step next takes the file.
pub struct Trail {
    pub dentry: DentryId,
    pub node: NodeId,
    /// The step that removed it, if it is gone.
    pub removed_by: Option<StepId>,
    pub moved_by: Vec<StepId>,
    /// Each file that has had its place, from when on, and by which step.
    holders: Vec<(NodeId, Time, StepId)>,
}

impl Trail {
    /// Of the node that had a name just after that time.
    pub fn follow(
        replay: &Replay,
        selection: &Selection,
        (dentry, node): (DentryId, NodeId),
        time: Time,
    ) -> Trail {
        let mut trail = Trail {
            dentry,
            node,
            removed_by: None,
            moved_by: Vec::new(),
            holders: vec![(node, time, StepId::NONE)],
        };
        let after = |dentry: DentryId, time: Time| {
            let rebinds = &replay[dentry].rebinds;
            let first = rebinds.partition_point(|it| it.cause.time <= time);
            (first, rebinds[first..].iter().take_while(|it| !selection.contains(&it.cause.step)))
        };
        let (mut places, mut next) = (Vec::new(), after(dentry, time).0);
        while let Some(left) =
            replay[trail.dentry].rebinds.get(next).filter(|it| !selection.contains(&it.cause.step))
        {
            places.push((trail.dentry, next));
            // A file that is saved is made anew, and so is one that an undo brings back.
            let is_successor = |rebind: &Rebind| {
                rebind.node.is_some_and(|it| match replay[trail.node].is_dir() {
                    true => it == trail.node,
                    false => {
                        !replay[it].is_dir()
                            && (trail.holders.iter().any(|(earlier, ..)| *earlier == it)
                                || replay[it].born.is_some_and(|born| born.time > time))
                    }
                })
            };
            let successor = |(dentry, index): (DentryId, usize)| {
                let later = replay[dentry].rebinds[index..]
                    .iter()
                    .take_while(|it| !selection.contains(&it.cause.step));
                later
                    .enumerate()
                    .find(|(_, it)| is_successor(it))
                    .map(|(offset, it)| (dentry, index + offset, *it))
            };
            // An edit or an undo moves a file only if it means to.
            let is_own_move = left.moved_to.is_some()
                && replay.steps.get(&left.cause.step).is_some_and(|step| step.command.is_none());
            let saved = successor((trail.dentry, next))
                .filter(|(.., it)| it.cause.step == left.cause.step && !is_own_move);
            let found = match (saved, left.moved_to) {
                (None, Some(to)) => {
                    trail.moved_by.push(left.cause.step);
                    (trail.dentry, next) = (to, after(to, left.cause.time).0);
                    continue;
                }
                _ => saved.or_else(|| std::iter::from_fn(|| places.pop()).find_map(successor)),
            };
            let Some((dentry, index, Rebind { cause, node: Some(node), .. })) = found else {
                trail.removed_by = Some(left.cause.step);
                break;
            };
            (trail.dentry, trail.node, next) = (dentry, node, index + 1);
            trail.holders.push((node, cause.time, cause.step));
            places.clear();
        }
        if trail.dentry == dentry {
            trail.moved_by.clear();
        }
        trail
    }

    /// The changes of other steps to its bytes, oldest first: each step, with the bytes before and after.
    pub fn rewrites(&self, replay: &Replay, selection: &Selection) -> Vec<(StepId, Bytes, Bytes)> {
        let (mut all, mut last): (Vec<(StepId, Bytes, Bytes)>, Option<Bytes>) = (Vec::new(), None);
        for &(node, since, step) in &self.holders {
            let first = replay[node].version_at(since);
            let later = replay[node]
                .modifications
                .iter()
                .enumerate()
                .skip(first)
                .filter(|(_, it)| it.is_of_bytes());
            for (step, version) in [(step, first)]
                .into_iter()
                .chain(later.map(|(index, it)| (it.cause.step, index + 1)))
            {
                let after = Bytes::of(replay, node, version);
                match (last.replace(after.clone()), all.last_mut()) {
                    (Some(_), Some((same, _, end))) if *same == step => *end = after,
                    (Some(before), _) if !selection.contains(&step) => {
                        all.push((step, before, after))
                    }
                    _ => {}
                }
            }
        }
        all
    }

    /// The other steps that have changed it in any way, oldest first.
    pub fn steps(&self, replay: &Replay, selection: &Selection) -> Vec<StepId> {
        let of_holder = |(nth, &(node, since, step)): (usize, &(NodeId, Time, StepId))| {
            let later = replay[node].modifications[replay[node].version_at(since)..].iter();
            (nth > 0).then_some(step).into_iter().chain(later.map(|it| it.cause.step))
        };
        self.holders
            .iter()
            .enumerate()
            .flat_map(of_holder)
            .filter(|step| !selection.contains(step))
            .collect()
    }
}
