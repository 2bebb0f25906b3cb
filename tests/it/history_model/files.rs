//! Plays a sequence, and holds each undo to the snapshots taken on the way.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::calls::Call;
use super::hands::Hands;
use super::search::Model;
use super::sequence::{Action, Sequence, Undo};
use crate::support::{Project, Snapshot, request};

/// A burst that takes longer, on a loaded machine, may hold a pause that ends its step.
const ONE_BURST: Duration = Duration::from_secs(1);

pub struct Rig {
    project: Project,
    second_mount: PathBuf,
    played: usize,
}

impl Model for Rig {
    type Case = Sequence;

    fn mount() -> Rig {
        let mut project = Project::new().mounted();
        Rig { second_mount: project.mount_again("second"), project, played: 0 }
    }

    fn check(&mut self, sequence: &Sequence) -> Result<(), String> {
        self.played += 1;
        let dir = format!("s{}", self.played);
        let source = self.project.source.join(&dir);
        fs::create_dir(&source).unwrap();
        let mut outside = Hands::new(&self.project.source, &dir);
        sequence.first_tree.iter().for_each(|call| outside.call(*call));
        let hands = [&self.project.root, &self.second_mount].map(|mount| Hands::new(mount, &dir));
        let play = Play {
            source: &source,
            dir: &dir,
            hands,
            moments: Vec::new(),
            walked_to: None,
            has_unseen_write: false,
        };
        let result = play.all(&sequence.actions).map_err(|failure| {
            let timeline =
                fs::read_to_string(self.project.root.join(".@timeline,since=p0,limit=0"));
            format!("{failure}\n\n{}", timeline.unwrap_or_else(|error| error.to_string()))
        });
        fs::remove_dir_all(&source).unwrap();
        result
    }
}

/// The checkpoint `pN`, where N is its index.
struct Moment {
    tree: Snapshot,
    /// How many steps may lie between the one before and this.
    allowed: RangeInclusive<usize>,
    /// Their ids in order, once they have been asked for.
    steps: Option<Vec<u64>>,
}

struct Play<'a> {
    source: &'a Path,
    dir: &'a str,
    hands: [Hands; 2],
    moments: Vec<Moment>,
    /// The moment that the latest action, a `back`, has returned to.
    walked_to: Option<usize>,
    /// Since the tree last changed, a held file that has no name may have been written. That is a
    /// later change, which is not listed, and which the undo of a step by its id keeps.
    has_unseen_write: bool,
}

impl Play<'_> {
    fn all(mut self, actions: &[Action]) -> Result<(), String> {
        self.mark(Snapshot::of(self.source), 0..=0)?;
        self.moments[0].steps = Some(Vec::new());
        for (number, action) in (1..).zip(actions) {
            self.act(action).map_err(|failure| format!("at {number}: {failure}"))?;
        }
        self.list_steps()?;
        (0..2).try_for_each(|mount| self.expect_shown(mount))
    }

    fn act(&mut self, action: &Action) -> Result<(), String> {
        let walked_to = self.walked_to.take();
        let is_held = |call: &Call| matches!(call, Call::WriteHeld(..) | Call::TruncateHeld(..));
        self.has_unseen_write |= match action {
            Action::Burst(_, calls) | Action::Regret(_, calls) => calls.iter().any(is_held),
            Action::Race(bursts) => bursts.iter().flatten().any(is_held),
            Action::Undo(..) => false,
        };
        match action {
            Action::Burst(mount, calls) => {
                let is_one_step = self.burst(*mount, calls);
                self.mark_changes(is_one_step)
            }
            Action::Regret(mount, calls) => {
                let is_one_step = self.burst(*mount, calls);
                if !is_one_step || Snapshot::of(self.source) == *self.tree() {
                    return self.mark_changes(is_one_step);
                }
                self.undo(*mount, "back").map_err(|why| format!("`back` was refused: {why}"))?;
                let tree = Snapshot::of(self.source);
                tree.expect(self.tree()).map_err(|wrong| format!("after `back`:\n{wrong}"))?;
                self.mark(tree, 2..=2)
            }
            Action::Race(bursts) => {
                let start = &Barrier::new(2);
                std::thread::scope(|scope| {
                    for (hands, calls) in self.hands.iter_mut().zip(bursts) {
                        scope.spawn(move || {
                            start.wait();
                            calls.iter().for_each(|call| hands.call(*call));
                        });
                    }
                });
                self.mark_changes(false)
            }
            Action::Undo(mount, Undo::SinceFirst) => {
                self.undo_exactly(*mount, "since p0", 0).map(drop)
            }
            Action::Undo(mount, Undo::Since { checkpoints_ago }) => {
                let moment = self.now().saturating_sub(*checkpoints_ago);
                self.undo_exactly(*mount, &format!("since p{moment}"), moment).map(drop)
            }
            Action::Undo(mount, Undo::Back) => self.back(*mount, walked_to),
            Action::Undo(mount, Undo::Steps { steps_ago, count }) => {
                let ids = self.list_steps()?;
                let Some(latest) = ids.len().checked_sub(1) else { return Ok(()) };
                let end = latest.saturating_sub(*steps_ago);
                let (first, last) = (ids[end.saturating_sub(count - 1)], ids[end]);
                let what =
                    if first == last { first.to_string() } else { format!("{first}-{last}") };
                match self.moment_before(first).filter(|_| end == latest && !self.has_unseen_write)
                {
                    Some(moment) => self.undo_exactly(*mount, &what, moment).map(drop),
                    None => self.undo_older(*mount, &what),
                }
            }
        }
    }

    /// Whether these calls must be no more than one step.
    fn burst(&mut self, mount: usize, calls: &[Call]) -> bool {
        let (start, has_edit) =
            (Instant::now(), calls.iter().any(|call| matches!(call, Call::Edit(_))));
        if has_edit {
            self.hands[1 - mount].release_writers();
        }
        calls.iter().for_each(|call| self.hands[mount].call(*call));
        !has_edit && start.elapsed() < ONE_BURST
    }

    fn back(&mut self, mount: usize, walked_to: Option<usize>) -> Result<(), String> {
        let (ids, steps) = (self.list_steps()?, self.timeline(0)?);
        let stands = |step: &&Value| step["undoes"].is_null() && step["undone"] == false;
        // With none here, `back` would reach into the sequence before.
        let Some(step) = steps.iter().find(stands).map(id) else { return Ok(()) };
        let is_next = match walked_to {
            Some(moment) => self.ids(..=moment).last() == Some(&step),
            None => ids.last() == Some(&step),
        };
        let Some(moment) = self.moment_before(step).filter(|_| is_next) else {
            return self.undo_older(mount, "back");
        };
        if let Some(receipt) = self.undo_exactly(mount, "back", moment)? {
            if receipt["undoes"] != step {
                return Err(format!("`back` undid {}, and not {step}", receipt["undoes"]));
            }
            self.walked_to = Some(moment);
        }
        Ok(())
    }

    /// The undo must give the tree of that moment. There is no receipt if it had nothing to do.
    fn undo_exactly(
        &mut self,
        mount: usize,
        what: &str,
        moment: usize,
    ) -> Result<Option<Value>, String> {
        let receipt = match self.undo(mount, what) {
            Ok(receipt) => Some(receipt),
            Err(why) if why.contains("nothing") && *self.tree() == self.moments[moment].tree => {
                None
            }
            Err(why) => return Err(format!("`{what}` was refused: {why}")),
        };
        let tree = Snapshot::of(self.source);
        tree.expect(&self.moments[moment].tree)
            .map_err(|wrong| format!("`{what}` did not give p{moment}:\n{wrong}"))?;
        if let Some(receipt) = &receipt {
            self.expect_named(what, receipt, &tree)?;
        }
        let least = usize::from(tree != *self.tree());
        self.mark(tree, least..=1)?;
        self.expect_shown(mount).map(|()| receipt)
    }

    /// The undo may be refused. If it lands it is undone, and that is undone in turn.
    fn undo_older(&mut self, mount: usize, what: &str) -> Result<(), String> {
        let (before, result) = (self.now(), self.undo(mount, what));
        let tree = Snapshot::of(self.source);
        let receipt = match result {
            Ok(receipt) => receipt,
            Err(why) => {
                tree.expect(self.tree())
                    .map_err(|wrong| format!("`{what}` wrote, though refused: {why}\n{wrong}"))?;
                return self.mark(tree, 0..=0);
            }
        };
        if tree == *self.tree() {
            return self.mark(tree, 0..=1);
        }
        self.expect_named(what, &receipt, &tree)?;
        self.mark(tree, 1..=1)?;
        let redo = self.undo_exactly(mount, &id(&receipt).to_string(), before)?.unwrap();
        self.undo_exactly(mount, &id(&redo).to_string(), before + 1).map(drop)
    }

    fn undo(&mut self, mount: usize, what: &str) -> Result<Value, String> {
        self.hands.iter_mut().for_each(Hands::release_writers);
        let receipt = request(&self.hands[mount].root, ".@undo,json", &format!("{what}\n"))?;
        let receipt: Value = serde_json::from_str(&receipt).unwrap();
        assert_eq!(receipt["ok"], true, "the write of `{what}` succeeded: {receipt}");
        Ok(receipt)
    }

    /// A name stands for the other names of its file too, and for the directories made or removed
    /// above it. A directory that comes, goes or moves stands for what it holds.
    fn expect_named(&self, what: &str, receipt: &Value, after: &Snapshot) -> Result<(), String> {
        let before = self.tree();
        let stays = |dir: &Path| before.is_dir(dir) && after.is_dir(dir);
        let covers = |file: &Value, path: &Path| {
            let names = ["path", "from"].into_iter().filter_map(|key| file[key].as_str());
            names.filter_map(|name| Path::new(name).strip_prefix(self.dir).ok()).any(|name| {
                name == path
                    || path.starts_with(name) && (!stays(name) || !file["from"].is_null())
                    || name.starts_with(path) && !stays(path)
                    || before.are_linked(name, path)
                    || after.are_linked(name, path)
            })
        };
        let files = receipt["files"].as_array().unwrap();
        let mut unnamed = after.changed(before);
        unnamed.retain(|path| !files.iter().any(|file| covers(file, path)));
        if unnamed.is_empty() {
            return Ok(());
        }
        Err(format!(
            "`{what}` changed {unnamed:?}, which its receipt leaves out: {}",
            receipt["files"]
        ))
    }

    fn expect_shown(&self, mount: usize) -> Result<(), String> {
        let root = &self.hands[mount].root;
        // This returns once the mount shows what went through the other.
        fs::read(root.join(".@status")).unwrap();
        Snapshot::of(&root.join(self.dir))
            .expect(self.tree())
            .map_err(|wrong| format!("mount {mount} differs from its source:\n{wrong}"))
    }

    fn now(&self) -> usize {
        self.moments.len() - 1
    }

    /// As at the latest checkpoint.
    fn tree(&self) -> &Snapshot {
        &self.moments[self.now()].tree
    }

    fn mark(&mut self, tree: Snapshot, allowed: RangeInclusive<usize>) -> Result<(), String> {
        request(&self.hands[0].root, ".@checkpoint", &format!("p{}\n", self.moments.len()))?;
        self.has_unseen_write &= self.moments.last().is_some_and(|last| last.tree == tree);
        self.moments.push(Moment { tree, allowed, steps: None });
        Ok(())
    }

    fn mark_changes(&mut self, is_one_step: bool) -> Result<(), String> {
        let tree = Snapshot::of(self.source);
        // A command that writes the same bytes again is a step too, so that `back` stops at it.
        let most = if is_one_step { 1 } else { usize::MAX };
        let least = usize::from(tree != *self.tree());
        self.mark(tree, least..=most)
    }

    /// The steps since a moment, newest first.
    fn timeline(&self, moment: usize) -> Result<Vec<Value>, String> {
        let view = format!(".@timeline,json,limit=0,since=p{moment}");
        let text =
            fs::read(self.hands[0].root.join(&view)).map_err(|error| format!("{view}: {error}"))?;
        Ok(serde_json::from_slice::<Value>(&text).unwrap()["steps"].as_array().unwrap().clone())
    }

    /// All ids, oldest first. Listing is put off until it is needed, since it may settle steps that
    /// an undo would otherwise have to.
    fn list_steps(&mut self) -> Result<Vec<u64>, String> {
        let mut later = Vec::new();
        for index in (1..self.moments.len()).rev() {
            if self.moments[index].steps.is_some() {
                break;
            }
            let since: Vec<u64> = self.timeline(index - 1)?.iter().rev().map(id).collect();
            let steps: Vec<u64> = since.iter().copied().filter(|id| !later.contains(id)).collect();
            let moment = &mut self.moments[index];
            if !moment.allowed.contains(&steps.len()) {
                let (allowed, from) = (&moment.allowed, index - 1);
                return Err(format!(
                    "from p{from} to p{index} lie steps {steps:?}; wanted {allowed:?} of them"
                ));
            }
            (moment.steps, later) = (Some(steps), since);
        }
        Ok(self.ids(..=self.now()))
    }

    fn ids(&self, moments: std::ops::RangeToInclusive<usize>) -> Vec<u64> {
        self.moments[moments].iter().flat_map(|moment| &moment.steps).flatten().copied().collect()
    }

    /// `None` if another step lies between the checkpoint and this one.
    fn moment_before(&self, step: u64) -> Option<usize> {
        let starts = |moment: &Moment| moment.steps.iter().flatten().next() == Some(&step);
        Some(self.moments.iter().position(starts)? - 1)
    }
}

fn id(step: &Value) -> u64 {
    step["id"].as_u64().unwrap()
}
