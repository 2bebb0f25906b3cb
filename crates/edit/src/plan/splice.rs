//! Replacing sorted, disjoint ranges of bytes.

use std::ops::Range;

use super::endings::ending_at;
use lensfs_text::lines::{BOM, bom_length, count_newlines, without_ending};
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::check_size;

#[derive(Clone, Debug, Default)]
pub struct Splice {
    pub span: Range<usize>,
    pub text: Vec<u8>,
    /// The text is kept off its neighbours' lines, and adds no final newline to a file without one.
    pub is_lines: bool,
    pub rank: InsertionOrder,
    pub must_declare: bool,
    pub replaces_symbol: bool,
    /// Where the name is of the symbol whose end it rests on.
    pub symbol_at: Option<usize>,
    /// Where the text is in the new file, once it is applied.
    pub landed: Range<usize>,
}

/// The order of insertions at one point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum InsertionOrder {
    /// It belongs with what is above. The deeper that is, the lower the number.
    Following(isize),
    #[default]
    Between,
    /// It belongs with what is below, at this depth.
    Leading(usize),
}

impl Splice {
    pub fn new(span: Range<usize>, text: Vec<u8>) -> Splice {
        Splice { span, text, ..Splice::default() }
    }
}

/// Sorts the splices, and notes where each lands.
pub fn apply(old: &[u8], splices: &mut [Splice]) -> Result<Vec<u8>> {
    splices.sort_by_key(|splice| (splice.span.start, splice.span.end, splice.rank));
    check_disjoint(old, splices)?;
    let (removed, added) = splices
        .iter()
        .fold((0, 0), |sum, splice| (sum.0 + splice.span.len(), sum.1 + splice.text.len()));
    check_size((old.len() - removed + added) as u64)?;
    let (mut new, mut at, bom) =
        (Vec::with_capacity(old.len() - removed + added + 2), 0, bom_length(old));
    let mut ends_in_lines = false;
    for splice in &mut *splices {
        new.extend_from_slice(&old[at..splice.span.start]);
        at = splice.span.end;
        let text = splice.text.strip_prefix(BOM).filter(|_| new == BOM).unwrap_or(&splice.text);
        let end_line = |new: &mut Vec<u8>| {
            if splice.is_lines && !text.is_empty() && new.len() > bom && !new.ends_with(b"\n") {
                new.extend_from_slice(ending_at(old, splice.span.start).unwrap_or(b"\n"));
            }
        };
        end_line(&mut new);
        let start = new.len();
        new.extend_from_slice(text);
        end_line(&mut new);
        ends_in_lines |= splice.is_lines && !text.is_empty() && at == old.len();
        splice.landed = start..new.len();
    }
    new.extend_from_slice(&old[at..]);
    if ends_in_lines && old.len() > bom && !old.ends_with(b"\n") {
        new.truncate(without_ending(&new).len());
        for splice in splices {
            splice.landed = splice.landed.start.min(new.len())..splice.landed.end.min(new.len());
        }
    }
    Ok(new)
}

fn check_disjoint(old: &[u8], splices: &[Splice]) -> Result<()> {
    let line = |at: usize| count_newlines(&old[..at]) + 1;
    for pair in splices.windows(2) {
        let (one, next) = (&pair[0], &pair[1]);
        if next.span.start < one.span.end {
            fail!(
                INVAL,
                "two changes overlap at line {}; every position refers to the file as it was, so make them one",
                line(next.span.start)
            );
        }
        if next.span.is_empty() && (&one.span, one.rank) == (&next.span, next.rank) {
            fail!(
                INVAL,
                "two insertions at one point of line {} have no order; join their content",
                line(next.span.start)
            );
        }
    }
    Ok(())
}
