//! The short forms of Vue and Svelte, whose files have no bindings to tell of them.

use bstr::ByteSlice;

use crate::Spot;
use lensfs_text::words::is_name_byte;

/// How far back to look for the bracket or the tag around a name.
const REACH: usize = 4000;

/// What replaces a name that stands for both a key and a value. `is_key` says which is renamed.
pub fn spelled_out(
    spot: &Spot,
    new: &str,
    is_key: bool,
) -> Option<(std::ops::Range<usize>, String)> {
    let language = spot.document.language?.name;
    if !matches!(language, "vue" | "svelte" | "html") {
        return None;
    }
    let (text, span, old) = (spot.document.text(), spot.span.clone(), spot.word());
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let (key, value) = if is_key { (new, &*old) } else { (&*old, new) };
    let is_script = before.rfind("<script") > before.rfind("</script");
    let ends_attribute =
        after.first().is_some_and(|it| it.is_ascii_whitespace() || b"/>".contains(it));
    if !is_script && ends_attribute && before.ends_with(b":") && is_in_tag(before) {
        let directive = before.rsplit(u8::is_ascii_whitespace).next()?;
        let is_bare = !after.trim_ascii_start().starts_with(b"=");
        match (language, directive) {
            ("vue", b":" | b"v-bind:") if is_bare => {
                return Some((span, format!("{key}=\"{value}\"")));
            }
            ("svelte", b"bind:" | b"class:" | b"style:") if is_bare => {
                return Some((span, format!("{key}={{{value}}}")));
            }
            _ => {}
        }
    }
    let open = opening(before).filter(|at| text[*at] == b'{')?;
    if !matches!(before.trim_ascii_end().last(), Some(b'{' | b','))
        || !matches!(after.trim_ascii_start().first(), Some(b'}' | b','))
    {
        return None;
    }
    let outer = &text[..open];
    let keyword = outer.trim_ascii_end().rsplit(|it| !is_name_byte(it)).next()?;
    let line = &outer[outer.rfind_byteset(b"\n;>").map_or(0, |at| at + 1)..];
    let is_list = matches!(keyword, b"import" | b"export" | b"type")
        || line.trim_ascii_start().starts_with(b"import ");
    let is_hole = match language {
        _ if is_script => false,
        "svelte" => opening(outer).is_none_or(|at| text[at] != b'{' && !is_in_hole(&text[..at])),
        _ => outer.ends_with(b"{"),
    };
    if is_hole && language == "svelte" && is_in_tag(outer) && !is_in_value(outer) {
        let close = span.end + after.find_byte(b'}')?;
        return Some((open..close + 1, format!("{key}={{{value}}}")));
    }
    (!(is_hole || outer.ends_with(b"$") || is_script && is_list))
        .then(|| (span, format!("{key}: {value}")))
}

/// The innermost bracket that is open at the end.
fn opening(text: &[u8]) -> Option<usize> {
    let mut depth = 0;
    (text.len().saturating_sub(REACH)..text.len()).rev().find(|at| {
        depth += i32::from(b")]}".contains(&text[*at])) - i32::from(b"([{".contains(&text[*at]));
        depth < 0
    })
}

/// Whether a brace is open at the end.
fn is_in_hole(text: &[u8]) -> bool {
    std::iter::successors(opening(text), |at| opening(&text[..*at])).any(|at| text[at] == b'{')
}

/// The text from the start of the last tag, without its holes and with its quoted values emptied.
fn last_tag(text: &[u8]) -> Vec<u8> {
    let (mut outside, mut depth) = (Vec::new(), 0usize);
    for byte in text[text.len().saturating_sub(REACH)..].iter().rev() {
        depth += usize::from(*byte == b'}');
        outside.extend((depth == 0).then_some(*byte));
        depth = depth.saturating_sub(usize::from(*byte == b'{'));
        if matches!(outside[..], [.., letter, b'<'] if letter.is_ascii_alphabetic()) {
            break;
        }
    }
    let mut is_quoted = false;
    let is_kept = |byte: &u8| {
        is_quoted ^= *byte == b'"';
        !is_quoted || *byte == b'"'
    };
    outside.into_iter().rev().filter(is_kept).collect()
}

fn is_in_tag(text: &[u8]) -> bool {
    let tag = last_tag(text);
    tag.starts_with(b"<") && !tag.contains(&b'>')
}

/// After an attribute's `=`, or within its quotes.
fn is_in_value(text: &[u8]) -> bool {
    text.trim_ascii_end().ends_with(b"=") || last_tag(text).find_iter("\"").count() % 2 == 1
}
