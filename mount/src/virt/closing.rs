//! When is a write finished?
//!
//! `release` comes late and cannot fail, so a request must be applied at a `flush`. But one comes
//! at every close of every duplicate: before any data (a shell setting up a redirection), in the
//! middle (`{ a; /bin/b; c; } > f`), and from a writer that was killed halfway.

use rustix::io::Errno;

/// The facts about processes that the decision needs. They come from `/proc`.
pub trait Processes {
    fn process_of(&self, thread: u32) -> Option<u32>;
    fn is_dying_of_signal(&self, thread: u32) -> bool;
    /// False if unknown. The request is then applied, and later writes to the handle fail.
    fn holds_handle(&self, process: u32) -> bool;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Empty,
    Written,
    /// Checked since the last write, with this outcome.
    Checked(Option<Errno>),
    Applied,
    Failed(Errno),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushAction {
    Nothing,
    /// More may come: report a refusal, change nothing.
    Check,
    Commit,
    Discard,
    Repeat(Errno),
}

#[derive(Default)]
pub struct Closing {
    pub stage: Stage,
    /// The processes that opened or wrote the handle.
    writers: Vec<u32>,
    last_thread: Option<u32>,
}

impl Closing {
    pub fn note_writer(&mut self, thread: u32, processes: &impl Processes) {
        if self.last_thread.replace(thread) != Some(thread)
            && let Some(process) =
                processes.process_of(thread).filter(|p| !self.writers.contains(p))
        {
            self.writers.push(process);
        }
    }

    pub fn at_flush(&self, thread: u32, processes: &impl Processes) -> FlushAction {
        let refusal = match self.stage {
            Stage::Empty | Stage::Applied => return FlushAction::Nothing,
            Stage::Failed(errno) => return FlushAction::Repeat(errno),
            Stage::Written => None,
            Stage::Checked(refusal) => refusal,
        };
        let is_writer = processes.process_of(thread).is_some_and(|p| self.writers.contains(&p));
        if is_writer && processes.is_dying_of_signal(thread) {
            return FlushAction::Discard;
        }
        // A writer that was told of a refusal must not find the request applied after all.
        if let Some(errno) = refusal {
            return FlushAction::Repeat(errno);
        }
        if !self.writers.iter().any(|&writer| processes.holds_handle(writer)) {
            FlushAction::Commit
        } else if self.stage == Stage::Written {
            FlushAction::Check
        } else {
            FlushAction::Nothing
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHELL: u32 = 1;
    const CAT: u32 = 2;
    const BYSTANDER: u32 = 3;

    #[derive(Default)]
    struct World {
        holding: Vec<u32>,
        dying: Vec<u32>,
    }

    impl Processes for World {
        fn process_of(&self, thread: u32) -> Option<u32> {
            (thread != 0).then_some(thread)
        }
        fn is_dying_of_signal(&self, thread: u32) -> bool {
            self.dying.contains(&thread)
        }
        fn holds_handle(&self, process: u32) -> bool {
            self.holding.contains(&process)
        }
    }

    fn verdict(stage: Stage, flusher: u32, holding: &[u32], dying: &[u32]) -> FlushAction {
        let world = World { holding: holding.into(), dying: dying.into() };
        let mut closing = Closing { stage, ..Closing::default() };
        closing.note_writer(SHELL, &world);
        closing.note_writer(CAT, &world);
        closing.at_flush(flusher, &world)
    }

    #[test]
    fn only_the_last_writer_to_close_commits() {
        assert_eq!(verdict(Stage::Empty, SHELL, &[], &[]), FlushAction::Nothing);
        assert_eq!(verdict(Stage::Written, CAT, &[SHELL], &[]), FlushAction::Check);
        assert_eq!(verdict(Stage::Checked(None), SHELL, &[], &[]), FlushAction::Commit);
        assert_eq!(verdict(Stage::Written, CAT, &[BYSTANDER], &[]), FlushAction::Commit);
        assert_eq!(verdict(Stage::Applied, BYSTANDER, &[], &[]), FlushAction::Nothing);
    }

    #[test]
    fn only_a_killed_writer_discards() {
        assert_eq!(verdict(Stage::Written, CAT, &[SHELL], &[CAT]), FlushAction::Discard);
        assert_eq!(verdict(Stage::Written, BYSTANDER, &[SHELL], &[BYSTANDER]), FlushAction::Check);
    }

    #[test]
    fn a_reported_refusal_stands() {
        let refused = Stage::Checked(Some(Errno::INVAL));
        assert_eq!(verdict(refused, SHELL, &[], &[]), FlushAction::Repeat(Errno::INVAL));
    }

    #[test]
    fn an_unseen_writer_commits_at_its_first_flush() {
        let mut closing = Closing { stage: Stage::Written, ..Closing::default() };
        closing.note_writer(0, &World::default());
        assert_eq!(closing.at_flush(0, &World::default()), FlushAction::Commit);
    }
}
