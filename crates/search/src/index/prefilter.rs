//! What a file must hold for a regex to match in it.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::grams::{Gram, ODD_CASES, each_gram};

/// The most literal strings that one stretch of a regex is expanded into. Then a new stretch
/// begins.
const MOST_SPELLINGS: usize = 16;
/// More grams of one string would add nothing but time.
const MOST_GRAMS: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prefilter {
    None,
    Grams(Vec<Gram>),
    All(Vec<Prefilter>),
    Any(Vec<Prefilter>),
}

type Spellings = Vec<Vec<u8>>;

impl Prefilter {
    pub fn of(hir: &Hir) -> Prefilter {
        if let Some(spellings) = spellings(hir) {
            return Prefilter::one_of(&spellings);
        }
        match hir.kind() {
            HirKind::Repetition(repeat) if repeat.min > 0 => Prefilter::of(&repeat.sub),
            HirKind::Capture(capture) => Prefilter::of(&capture.sub),
            HirKind::Alternation(branches) => {
                Prefilter::any(branches.iter().map(Prefilter::of).collect())
            }
            HirKind::Concat(parts) => Prefilter::in_sequence(parts),
            _ => Prefilter::None,
        }
    }

    fn in_sequence(parts: &[Hir]) -> Prefilter {
        let (mut prefilters, mut run) = (Vec::new(), vec![Vec::new()]);
        for part in parts {
            let next = spellings(part);
            if let Some(longer) = next.as_ref().and_then(|next| product(&run, next)) {
                run = longer;
                continue;
            }
            prefilters.push(Prefilter::one_of(&run));
            prefilters.extend(next.is_none().then(|| Prefilter::of(part)));
            run = next.unwrap_or_else(|| vec![Vec::new()]);
        }
        prefilters.push(Prefilter::one_of(&run));
        prefilters.retain(|prefilter| *prefilter != Prefilter::None);
        if prefilters.is_empty() { Prefilter::None } else { Prefilter::All(prefilters) }
    }

    fn one_of(spellings: &Spellings) -> Prefilter {
        let of_text = |text: &Vec<u8>| {
            let mut grams = Vec::new();
            each_gram(text, |gram| grams.push(gram));
            let step = grams.len().div_ceil(MOST_GRAMS).max(1);
            if grams.is_empty() {
                Prefilter::None
            } else {
                Prefilter::Grams(grams.into_iter().step_by(step).collect())
            }
        };
        Prefilter::any(spellings.iter().map(of_text).collect())
    }

    /// One branch with nothing to index makes every file a candidate.
    fn any(branches: Vec<Prefilter>) -> Prefilter {
        if branches.is_empty() || branches.contains(&Prefilter::None) {
            Prefilter::None
        } else {
            Prefilter::Any(branches)
        }
    }
}

/// Every string that `hir` can match, in folded case, if they are few.
fn spellings(hir: &Hir) -> Option<Spellings> {
    let mut all = match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => vec![Vec::new()],
        HirKind::Literal(literal) => vec![literal.0.to_ascii_lowercase()],
        HirKind::Class(Class::Unicode(class)) => {
            let chars = class
                .iter()
                .flat_map(|range| range.start()..=range.end())
                .filter(|c| !ODD_CASES.contains(c));
            chars
                .take(2 * MOST_SPELLINGS + 1)
                .map(|c| c.to_ascii_lowercase().to_string().into_bytes())
                .collect()
        }
        HirKind::Class(Class::Bytes(class)) => {
            let bytes = class.iter().flat_map(|range| range.start()..=range.end());
            bytes.map(|byte| vec![byte.to_ascii_lowercase()]).collect()
        }
        HirKind::Capture(capture) => spellings(&capture.sub)?,
        HirKind::Repetition(repeat) if (repeat.min, repeat.max) == (0, Some(1)) => {
            [spellings(&repeat.sub)?, vec![Vec::new()]].concat()
        }
        HirKind::Repetition(_) => return None,
        HirKind::Concat(parts) => {
            parts.iter().try_fold(vec![Vec::new()], |run, part| product(&run, &spellings(part)?))?
        }
        HirKind::Alternation(branches) => {
            branches.iter().map(spellings).collect::<Option<Vec<_>>>()?.concat()
        }
    };
    all.sort_unstable();
    all.dedup();
    (all.len() <= MOST_SPELLINGS).then_some(all)
}

fn product(heads: &Spellings, tails: &Spellings) -> Option<Spellings> {
    let joined = heads
        .iter()
        .flat_map(|head| tails.iter().map(move |tail| [head.as_slice(), tail].concat()));
    (heads.len() * tails.len() <= MOST_SPELLINGS).then(|| joined.collect())
}
