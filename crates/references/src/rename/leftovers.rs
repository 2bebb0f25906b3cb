//! What a rename leaves, told so that its writer need not search for it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bstr::ByteSlice;

use super::{MOST_LISTED, listed};
use crate::candidates::is_code;
use crate::family::Family;
use crate::groups::{groups, places, sample};
use crate::receiver::{BARE, receiver};
use crate::{Certainty, Sorted, Spot, full_name};
use lensfs_text::scan::{counted, show_path};
use lensfs_text::words::is_name_byte;

const MOST_QUOTED: usize = 5;
/// Each of these is another object in every class.
pub const OWN: [&str; 5] = ["self", "this", "cls", "Self", "super()"];

pub fn notes(sorted: &Sorted, unchecked: &[String], mask_secrets: bool) -> Vec<String> {
    let mut parts = Vec::new();
    let anothers = sorted.anothers();
    parts.extend((anothers > 0).then(|| format!("{anothers} another's")));
    let groups = groups(sorted);
    if !groups.is_empty() {
        let count: usize = groups.iter().map(|it| it.spots.len()).sum();
        let each = groups.iter().map(|it| format!("{} {}", it.receiver, it.spots.len()));
        parts.push(format!("{count} doubtful ({})", listed(each.collect())));
    }
    let count = sorted.mentions.len();
    if count > 0 {
        let which = match count <= MOST_LISTED {
            true => format!(" ({})", places(&sorted.mentions, MOST_LISTED)),
            false => String::new(),
        };
        parts.push(format!("{count} in comments, strings and other files{which}"));
    }
    let unread = sorted.skipped.iter().filter(|(_, skip)| skip.is_cut()).count();
    parts.extend((unread > 0).then(|| format!("any in {}", counted(unread, "skipped file"))));
    parts.extend(unchecked.iter().map(|it| format!("unchecked: {it}")));
    let left = if parts.is_empty() { "nothing".into() } else { parts.join("; ") };
    std::iter::once(format!("left: {left}")).chain(likely_text(sorted, mask_secrets)).collect()
}

/// The comments and strings that a reader would take for the name.
pub fn likely_text(sorted: &Sorted, mask_secrets: bool) -> Option<String> {
    let clues = Clues::of(sorted);
    let likely = sorted.mentions.iter().filter(|it| !is_quoted_name(it) && clues.point_at(it));
    let (mut in_code, elsewhere): (Vec<&Spot>, Vec<&Spot>) =
        likely.partition(|it| is_code(&it.document));
    // A string may be run, and a comment can only mislead.
    in_code.sort_by_key(|it| !is_call_in_string(it));
    let lines = lines(&in_code, &elsewhere, mask_secrets);
    (!lines.is_empty()).then(|| format!("text that seems to mean it:{lines}"))
}

/// A literal text that another operation of the request replaces.
pub struct ReplacedText {
    pub path: PathBuf,
    pub old: String,
    pub new: Vec<u8>,
}

impl ReplacedText {
    pub(super) fn removes(&self, mention: &Spot) -> bool {
        let (text, span) = (mention.document.text(), &mention.span);
        let length = self.old.len();
        let around = span.end.saturating_sub(length)..text.len().min(span.start + length);
        *mention.path == self.path
            && text.get(around).is_some_and(|text| text.contains_str(&self.old))
            && !self.new.split(|byte| !is_name_byte(byte)).any(|word| *word == text[span.clone()])
    }
}

/// The first of `quoted` with their text, and then the places of all the rest.
fn lines(quoted: &[&Spot], others: &[&Spot], mask_secrets: bool) -> String {
    let mut quoted = quoted.to_vec();
    quoted.dedup_by(|a, b| a.path == b.path && a.line() == b.line());
    let (first, rest) = quoted.split_at(MOST_QUOTED.min(quoted.len()));
    let line = |it: &&Spot| {
        format!("\n {}:{}:{}", show_path(&it.path), it.line(), sample(it, mask_secrets))
    };
    let rest = places(rest.iter().chain(others).copied(), MOST_LISTED);
    first.iter().map(line).chain((!rest.is_empty()).then(|| format!("\n {rest}"))).collect()
}

/// How the code spells the renamed name, which comments and strings are likely to copy.
struct Clues<'a> {
    declarations: Vec<&'a Spot>,
    /// Its owners, and the receivers of its uses that no namesake has.
    qualifiers: BTreeSet<&'a str>,
    /// The receivers of the uses that were left.
    others: BTreeSet<&'a str>,
}

impl<'a> Clues<'a> {
    fn of(sorted: &'a Sorted) -> Clues<'a> {
        let sure = || sorted.with(Certainty::Sure);
        let declarations: Vec<&Spot> =
            sure().filter(|it| it.is_declaration).map(|it| &it.spot).collect();
        let owners =
            declarations.iter().filter_map(|it| full_name(it.declared()?).rsplit('.').nth(1));
        let with = |certainty| sorted.with(certainty).map(|it| &*it.receiver);
        let anothers: BTreeSet<&str> = with(Certainty::Anothers).collect();
        let receivers = with(Certainty::Sure)
            .filter(|it| *it != BARE && !OWN.contains(it) && !anothers.contains(it));
        let qualifiers = owners.chain(receivers).collect();
        Clues {
            qualifiers,
            others: with(Certainty::Doubtful).chain(anothers).collect(),
            declarations,
        }
    }

    fn point_at(&self, mention: &Spot) -> bool {
        let text = mention.document.text();
        let before = &text[..mention.span.start];
        // A full stop and a space end a sentence.
        if !before.ends_with(b".") && !before.ends_with(b"::") {
            return self.declarations.iter().any(|it| is_named_beside(it, mention));
        }
        let receiver = receiver(text, &[], mention.span.start);
        let last = receiver.rsplit(['.', ':']).next().unwrap_or_default();
        self.qualifiers.contains(&*receiver)
            || (self.qualifiers.contains(last) && last.starts_with(char::is_uppercase))
            || (is_call_in_string(mention) && !self.others.contains(&*receiver))
    }
}

/// Whether the mention opens the declaration's own comment, as Go has it, or is marked as code
/// within the declaration's owner.
fn is_named_beside(declaration: &Spot, mention: &Spot) -> bool {
    let Some(symbol) = declaration.declared().filter(|_| declaration.path == mention.path) else {
        return false;
    };
    let (text, start) = (mention.document.text(), mention.span.start);
    let owner = symbol.parent.and_then(|it| mention.document.outline().ok()?.symbols.get(it));
    let opens_comment =
        symbol.span.contains(&start) && !text[symbol.span.start..start].iter().any(is_name_byte);
    opens_comment
        || (text[..start].ends_with(b"`") && owner.is_none_or(|it| it.span.contains(&start)))
}

pub fn warnings(sorted: &Sorted, family: &Family, name: &str, mask_secrets: bool) -> Vec<String> {
    let cuts = sorted.skipped.iter().filter(|(_, skip)| skip.is_cut());
    let mut warnings: Vec<String> = cuts
        .map(|(path, skip)| format!("skipped: {} ({})", show_path(path), skip.reason()))
        .collect();
    warnings.extend(sorted.unasked.iter().map(|cause| format!("unasked: {cause}")));
    if !family.foreign_bases.is_empty() {
        warnings.push(format!(
            "outside_base: if {name} at {} overrides a member of {}, it no longer does",
            places(
                sorted.with(Certainty::Sure).filter(|it| it.is_declaration).map(|it| &it.spot),
                MOST_QUOTED
            ),
            family.foreign_bases.join(" or ")
        ));
    }
    let overriding =
        sorted.with(Certainty::Sure).map(|it| &it.spot).filter(|it| is_marked_override(it));
    let overriding = places(overriding, MOST_LISTED);
    if !overriding.is_empty() {
        warnings.push(format!(
            "outside_base: what is overridden at {overriding} must have the new name too"
        ));
    }
    let mut quoted: Vec<&Spot> = sorted.mentions.iter().filter(|it| is_quoted_name(it)).collect();
    // A lookup by name is likeliest beside the declaration.
    quoted.sort_by_key(|it| !family.sure.iter().any(|own| own.file.path == it.path));
    if !quoted.is_empty() {
        let lines = lines(&quoted, &[], mask_secrets);
        warnings.push(format!("named_in_string: these were left, and may look it up:{lines}"));
    }
    warnings
}

/// In a language with no bindings, where the overridden member cannot be found.
fn is_marked_override(spot: &Spot) -> bool {
    let is_unresolved = spot.document.language.is_some_and(|it| it.ecosystem().is_none());
    spot.declared().filter(|_| is_unresolved).is_some_and(|symbol| {
        let (text, end) = (spot.document.text(), symbol.signature_span().end);
        text[symbol.span.start..symbol.declaration.start].contains_str("@Override")
            || text[symbol.declaration.start..end]
                .split(|it| !is_name_byte(it))
                .any(|it| it.eq_ignore_ascii_case(b"override"))
    })
}

/// `"name"` or `"a.b.name"` in code, as reflection and mocks take.
fn is_quoted_name(spot: &Spot) -> bool {
    let text = spot.document.text();
    let is_path = |byte: &&u8| is_name_byte(byte) || b".:".contains(byte);
    let opening = text[..spot.span.start].iter().rev().find(|byte| !is_path(byte));
    matches!(opening, Some(b'"' | b'\''))
        && opening == text.get(spot.span.end)
        && is_code(&spot.document)
        && !is_in_comment(spot)
}

fn is_call_in_string(spot: &Spot) -> bool {
    let text = spot.document.text();
    let is_call =
        text[..spot.span.start].ends_with(b").") || text[spot.span.end..].starts_with(b"(");
    is_call && is_code(&spot.document) && !is_in_comment(spot)
}

fn is_in_comment(spot: &Spot) -> bool {
    let comments = spot.document.outline().map_or(&[][..], |it| &it.comments);
    comments.iter().any(|it| it.contains(&spot.span.start))
}
