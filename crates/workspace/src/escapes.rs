//! `%2F` and the like, which let any text stand in a file name.

const ESCAPES: [(&str, u8); 4] = [("%2F", b'/'), ("%2C", b','), ("%2E", b'.'), ("%25", b'%')];

fn escape_at(text: &[u8]) -> Option<u8> {
    let head = text.get(..3)?;
    ESCAPES
        .iter()
        .find(|(escape, _)| head.eq_ignore_ascii_case(escape.as_bytes()))
        .map(|(_, byte)| *byte)
}

pub fn decode(mut text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(text.len());
    while let Some(&first) = text.first() {
        let escaped = escape_at(text);
        decoded.push(escaped.unwrap_or(first));
        text = &text[if escaped.is_some() { 3 } else { 1 }..];
    }
    decoded
}

/// An argument as a file name.
pub fn encode(text: &str) -> String {
    let one = |(at, c): (usize, char)| match c {
        '/' => "%2F".to_owned(),
        '%' if escape_at(&text.as_bytes()[at..]).is_some() => "%25".to_owned(),
        _ => c.to_string(),
    };
    text.char_indices().map(one).collect()
}
