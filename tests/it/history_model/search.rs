//! Tries random cases, and shrinks the first that fails.

use std::fmt::Display;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::seeds;

/// Well within the time that the watchdog gives a daemon.
const MOUNT_LIFE: Duration = Duration::from_secs(60);
const SHRINK_TIME: Duration = Duration::from_secs(60);

pub trait Case: Display + Sized {
    fn random(random: &mut Rng) -> Self;

    /// Variants with one part left out or made plainer, the boldest first.
    fn simpler(&self) -> Vec<Self>;
}

/// Mounts that serve one case after another.
pub trait Model {
    type Case: Case;

    fn mount() -> Self;

    fn check(&mut self, case: &Self::Case) -> Result<(), String>;
}

pub fn search<M: Model>(default_rounds: u64) {
    let (start, seeds) = (Instant::now(), seeds(default_rounds));
    let (mut model, mut mounted) = (M::mount(), Instant::now());
    for seed in seeds.clone() {
        if mounted.elapsed() > MOUNT_LIFE {
            (model, mounted) = (M::mount(), Instant::now());
        }
        let case = M::Case::random(&mut Rng::with_seed(seed));
        if let Err(failure) = model.check(&case) {
            eprintln!("FUZZ_SEED={seed} fails, and is being shrunk: {failure}");
            let (case, failure) = shrink(&mut model, case, failure);
            panic!("FUZZ_SEED={seed} FUZZ_ROUNDS=1 shrinks to:\n\n{case}\n{failure}");
        }
    }
    eprintln!("seeds {seeds:?} passed in {:.1?}", start.elapsed());
}

fn shrink<M: Model>(model: &mut M, mut case: M::Case, mut failure: String) -> (M::Case, String) {
    let (start, mut next, mut has_shrunk) = (Instant::now(), 0, false);
    while start.elapsed() < SHRINK_TIME {
        match case.simpler().into_iter().nth(next) {
            Some(variant) => match model.check(&variant) {
                Ok(()) => next += 1,
                Err(its_failure) => (case, failure, has_shrunk) = (variant, its_failure, true),
            },
            None if has_shrunk => (next, has_shrunk) = (0, false),
            None => break,
        }
    }
    (case, failure)
}

/// The list without each item in turn, then with each item made simpler.
pub fn simpler_lists<T: Clone>(list: &[T], simpler: impl Fn(&T) -> Vec<T>) -> Vec<Vec<T>> {
    let with = |at: usize, items: &[T]| [&list[..at], items, &list[at + 1..]].concat();
    let mut lists: Vec<_> = (0..list.len()).rev().map(|at| with(at, &[])).collect();
    for (at, item) in list.iter().enumerate() {
        lists.extend(simpler(item).into_iter().map(|item| with(at, &[item])));
    }
    lists
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
