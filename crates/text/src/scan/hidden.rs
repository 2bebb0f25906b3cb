//! Characters that a reader does not see, or sees as something else.
//!
//! Many of them are ordinary in some script or emoji. Each is excused by its immediate neighbours
//! alone, so that one Persian word cannot vouch for a whole file.

use icu_properties::props::{BidiClass, DefaultIgnorableCodePoint, Emoji, Ideographic, Script};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::ascii::plain_prefix;
use super::{Finding, FindingKind, confusable, show_line};
use crate::lines::bom_length;

const PREVIEW_BYTES: usize = 120;
const BLACK_FLAG: char = '\u{1F3F4}';
const SUBDIVISION_FLAGS: [&[u8]; 3] = [b"gbeng\x7f", b"gbsct\x7f", b"gbwls\x7f"];

pub fn hidden(text: &[u8]) -> impl Iterator<Item = Finding> {
    let mut at = bom_length(text);
    std::iter::from_fn(move || {
        loop {
            at += plain_prefix(&text[at..]);
            if at == text.len() {
                return None;
            }
            let finding;
            (at, finding) = examine(text, at);
            if finding.is_some() {
                return finding;
            }
        }
    })
}

/// What hidden text says, safe to print.
pub fn decoded_preview(finding: &Finding, text: &[u8]) -> Option<String> {
    let found = &text[finding.span.clone()];
    let decoded = match finding.kind {
        FindingKind::Tag => payload(found),
        FindingKind::VariationSelector if finding.withheld => payload(found),
        FindingKind::Ansi => found.to_vec(),
        FindingKind::Confusable => {
            confusable::apparent(&String::from_utf8_lossy(found)).into_bytes()
        }
        _ => return None,
    };
    // Masked whole, since a secret that is cut short is no longer found.
    let decoded = super::mask(&decoded, &super::secrets(&decoded));
    let more = if decoded.len() > PREVIEW_BYTES { "…" } else { "" };
    Some(show_line(&decoded[..decoded.len().min(PREVIEW_BYTES)]) + more)
}

fn payload(run: &[u8]) -> Vec<u8> {
    let byte = |c: char| match c as u32 {
        code @ 0xE0100.. => (code - 0xE0100 + 16) as u8,
        code => code as u8,
    };
    String::from_utf8_lossy(run).chars().map(byte).collect()
}

/// Looks at the character at `at`. Gives where to go on, and what was found.
fn examine(text: &[u8], at: usize) -> (usize, Option<Finding>) {
    let (c, length) = bstr::decode_utf8(&text[at..]);
    let next = at + length;
    let Some(c) = c else { return (next, None) };
    let found = |end: usize, kind, withheld| (end, Some(Finding { span: at..end, kind, withheld }));
    let run = |belongs: fn(char) -> bool| run_end(text, next, belongs);
    let before = || bstr::decode_last_utf8(&text[..at]).0.unwrap_or(' ');
    let after = || bstr::decode_utf8(&text[next..]).0.unwrap_or(' ');
    match c {
        '\r' if after() == '\n' => (next, None),
        // A page break, as GNU and Python sources use it.
        '\x0c' => (next, None),
        '\x1b' | '\u{9b}' => found(escape_end(text, next, c), FindingKind::Ansi, false),
        '\r' => found(next, FindingKind::Control, false),
        _ if is_control(c) => found(run(is_control), FindingKind::Control, false),
        _ if is_reordering(c) => found(run(is_reordering), FindingKind::Bidi, true),
        '\u{200E}' | '\u{200F}' | '\u{61C}' if is_beside_right_to_left(text, at, next) => {
            (next, None)
        }
        '\u{200E}' | '\u{200F}' | '\u{61C}' => found(next, FindingKind::Bidi, false),
        _ if is_tag(c) => {
            let end = run(is_tag);
            let is_flag =
                before() == BLACK_FLAG && SUBDIVISION_FLAGS.contains(&&*payload(&text[at..end]));
            if is_flag { (end, None) } else { found(end, FindingKind::Tag, true) }
        }
        _ if is_selector(c) => match run(is_selector) {
            end if end == next && takes_selector(before(), c, after()) => (next, None),
            // A stray emoji selector is a slip of the keyboard; it cannot spell anything.
            end => found(end, FindingKind::VariationSelector, end > next || c != '\u{FE0F}'),
        },
        _ if is_invisible(c) && joins(text, at, c, after()) => (next, None),
        _ if is_invisible(c) => found(run(is_invisible), FindingKind::Invisible, false),
        _ if confusable::is_foreign_letter(c) => match confusable::examine_word(text, at) {
            (span, true) => {
                (span.end, Some(Finding { span, kind: FindingKind::Confusable, withheld: false }))
            }
            (span, false) => (span.end.max(next), None),
        },
        _ => (next, None),
    }
}

fn run_end(text: &[u8], mut at: usize, belongs: fn(char) -> bool) -> usize {
    while let (Some(c), length) = bstr::decode_utf8(&text[at..])
        && belongs(c)
    {
        at += length;
    }
    at
}

/// The end of a control sequence; any other escape is its first character alone.
fn escape_end(text: &[u8], next: usize, introducer: char) -> usize {
    let start = match text.get(next) {
        Some(b'[') if introducer == '\x1b' => next + 1,
        _ if introducer == '\x1b' => return next,
        _ => next,
    };
    let parameters = text[start..].iter().take_while(|byte| (0x20..0x40).contains(*byte)).count();
    let end = start + parameters;
    end + usize::from(text.get(end).is_some_and(|byte| (0x40..0x7f).contains(byte)))
}

fn is_control(c: char) -> bool {
    c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\x0c' | '\x1b' | '\u{9b}')
}

fn is_reordering(c: char) -> bool {
    matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn is_tag(c: char) -> bool {
    matches!(c, '\u{E0000}'..='\u{E007F}')
}

fn is_selector(c: char) -> bool {
    matches!(c, '\u{FE00}'..='\u{FE0F}' | '\u{E0100}'..='\u{E01EF}')
}

fn is_invisible(c: char) -> bool {
    let unseen = matches!(c, '\u{2028}' | '\u{2029}' | '\u{FFF9}'..='\u{FFFB}')
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c);
    unseen && !is_reordering(c) && !is_tag(c) && !is_selector(c)
}

fn is_emoji(c: char) -> bool {
    !c.is_ascii() && CodePointSetData::new::<Emoji>().contains(c)
}

fn script(c: char) -> Script {
    CodePointMapData::<Script>::new().get(c)
}

fn takes_selector(base: char, selector: char, after: char) -> bool {
    let is_symbol =
        !base.is_ascii() && !base.is_alphabetic() && !base.is_whitespace() && !is_invisible(base);
    match selector {
        // No ideograph has more than 32 registered variants, so higher selectors are data.
        ..='\u{E011F}' if CodePointSetData::new::<Ideographic>().contains(base) => true,
        '\u{FE0E}' | '\u{FE0F}' => {
            is_emoji(base) || is_symbol || (after == '\u{20E3}' && "0123456789#*".contains(base))
        }
        '\u{FE00}' => is_symbol && !is_emoji(base) || script(base) == Script::Myanmar,
        _ => false,
    }
}

/// Whether the nearest letter on either side, past a little punctuation, runs right to left.
fn is_beside_right_to_left(text: &[u8], at: usize, next: usize) -> bool {
    use bstr::ByteSlice;
    let is_leftward = |c| {
        matches!(
            CodePointMapData::<BidiClass>::new().get(c),
            BidiClass::RightToLeft | BidiClass::ArabicLetter
        )
    };
    let stops = |c: &char| c.is_alphabetic() || *c == '\n';
    text[..at].chars().rev().take(4).find(stops).is_some_and(is_leftward)
        || text[next..].chars().take(4).find(stops).is_some_and(is_leftward)
}

/// Whether an invisible character is part of how its neighbours are written.
fn joins(text: &[u8], at: usize, c: char, after: char) -> bool {
    use bstr::ByteSlice;
    // Marks that any script may use say nothing about the script.
    let is_base = |c: &char| script(*c) != Script::Inherited || is_invisible(*c);
    let before = text[..at].chars().rev().take(4).find(is_base).unwrap_or(' ');
    let shapes = |c: char| {
        use Script as S;
        !matches!(
            script(c),
            S::Common
                | S::Inherited
                | S::Unknown
                | S::Latin
                | S::Greek
                | S::Cyrillic
                | S::Han
                | S::Hiragana
                | S::Katakana
                | S::Hangul
        )
    };
    let has_no_spaces = |c| {
        matches!(
            script(c),
            Script::Thai | Script::Lao | Script::Khmer | Script::Myanmar | Script::Tibetan
        )
    };
    match c {
        '\u{200D}' if is_emoji(before) && is_emoji(after) => true,
        '\u{200C}' | '\u{200D}' => {
            shapes(before) && !is_invisible(after)
                || shapes(after) && !before.is_ascii_alphanumeric()
        }
        '\u{200B}' => {
            has_no_spaces(before) && !is_invisible(after)
                || has_no_spaces(after) && !before.is_ascii_alphanumeric()
        }
        '\u{180B}'..='\u{180F}' => script(before) == Script::Mongolian && !is_invisible(before),
        '\u{34F}' => shapes(before) && !is_invisible(after),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(text: &str) -> Vec<&'static str> {
        hidden(text.as_bytes()).map(|finding| finding.kind.name()).collect()
    }

    fn tags(text: &str) -> String {
        text.chars().map(|c| char::from_u32(0xE0000 + c as u32).unwrap()).collect()
    }

    #[test]
    fn ordinary_text_is_clean() {
        for text in [
            "\u{FEFF}a\r\n\tb\x0c\n",
            "👩\u{200D}👩\u{200D}👧 ❤\u{FE0F}\u{200D}🔥 👍🏽 1\u{FE0F}\u{20E3} 🏳\u{FE0F}\u{200D}🌈",
            &format!("🏴{}", tags("gbsct\x7f")),
            "می\u{200C}خواهم क्\u{200D}ष അവന്\u{200D} ภาษา\u{200B}ไทย שלום!\u{200F}",
            "葛\u{E0100} 日本語のtext Привет, κόσμε \\nсор %sсор 5μs Δt dσ café",
        ] {
            assert_eq!(kinds(text), [""; 0], "{text}");
        }
        assert_eq!(hidden(b"caf\xe9 \x85").count(), 0);
    }

    #[test]
    fn each_kind_is_found() {
        assert_eq!(kinds("a\u{202E}b\u{200F}"), ["bidi", "bidi"]);
        assert_eq!(kinds(&format!("🏴{}", tags("gbxyz\x7f"))), ["tag"]);
        assert_eq!(kinds("😀\u{FE0F}\u{FE0F} a\u{E0141}"), ["variation-selector"; 2]);
        assert_eq!(kinds("a\u{200B}b x\u{200D}y \u{FEFF} \u{3164}"), ["invisible"; 4]);
        assert_eq!(kinds("می ad\u{200C}min"), ["invisible"]);
        assert_eq!(kinds("p\u{430}ypal \u{441}lass"), ["confusable"; 2]);
        assert_eq!(kinds("\x1b[31mred\x07\ra"), ["ansi", "control", "control"]);
    }

    #[test]
    fn payloads_are_decoded() {
        let selectors: String =
            "hi".bytes().map(|b| char::from_u32(0xE0100 + b as u32 - 16).unwrap()).collect();
        let text = format!("x{} 😀{selectors} p\u{430}y", tags("run me"));
        let previews: Vec<_> =
            hidden(text.as_bytes()).filter_map(|f| decoded_preview(&f, text.as_bytes())).collect();
        assert_eq!(previews, ["run me", "hi", "pay"]);
    }
}
