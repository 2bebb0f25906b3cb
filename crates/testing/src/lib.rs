//! The seed of every random test, so that a run can be repeated or varied from the environment.
//!
//! `FUZZ_SEED` is the seed, 1 by default. `FUZZ_ROUNDS` is how many rounds a test of [`seeds`] runs.

use std::ops::Range;

use proptest::test_runner::{Config, RngSeed};

pub fn seed() -> u64 {
    number("FUZZ_SEED", 1)
}

/// One seed for each round, counting up from [`seed`].
pub fn seeds(default_rounds: u64) -> Range<u64> {
    seed()..seed() + number("FUZZ_ROUNDS", default_rounds)
}

/// proptest's settings, with [`seed`] and no file of past failures.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(seed()), failure_persistence: None, ..Config::default() }
}

/// As [`seeded`], with that many cases.
pub fn cases(cases: u32) -> Config {
    Config { cases, ..seeded() }
}

fn number(variable: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} is no number"));
    std::env::var(variable).map_or(default, parse)
}
