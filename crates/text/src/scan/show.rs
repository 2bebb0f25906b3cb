//! Turning any bytes into text that hides nothing and cannot drive a terminal.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{FindingKind, hidden};

/// Hidden characters become `\u{202e}`, and bytes that are not UTF-8 become `\xe9`.
pub fn show(text: &[u8]) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut at = 0;
    for finding in hidden(text).filter(|finding| finding.kind != FindingKind::Confusable) {
        push_bytes(&mut shown, &text[at..finding.span.start]);
        for c in String::from_utf8_lossy(&text[finding.span.clone()]).chars() {
            if c.is_ascii_graphic() || c == ' ' {
                shown.push(c)
            } else {
                shown.extend(c.escape_unicode())
            }
        }
        at = finding.span.end;
    }
    push_bytes(&mut shown, &text[at..]);
    shown
}

/// As [`show`], on one line.
pub fn show_line(text: &[u8]) -> String {
    let shown = show(text);
    if shown.contains('\n') { shown.replace('\n', "\\n").replace('\r', "\\r") } else { shown }
}

pub fn show_path(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".into() } else { show_line(path.as_os_str().as_bytes()) }
}

fn push_bytes(shown: &mut String, bytes: &[u8]) {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return shown.push_str(text);
    }
    for chunk in bytes.utf8_chunks() {
        shown.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
}

/// `1 line`, `2 lines`, `2 matches`.
pub fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ if noun.ends_with("ch") => format!("{count} {noun}es"),
        _ => format!("{count} {noun}s"),
    }
}
