//! Telling a credential from a placeholder, a variable or a name.

use base64::prelude::*;
use bstr::ByteSlice;

const STAND_INS: [&str; 7] =
    ["example", "xxxxxx", "placeholder", "redacted", "changeme", "your_", "your-"];
/// What manuals and throwaway databases have where a URL's password goes.
const SAMPLE_PASSWORDS: [&str; 11] = [
    "pass", "passwd", "password", "pwd", "basic", "secret", "token", "test", "postgres", "admin",
    "guest",
];

/// What makes `key` a sample. Many a real word ends in it.
const KINDS_OF_KEY: [&str; 12] = [
    "api", "access", "secret", "private", "auth", "app", "account", "master", "license", "my",
    "your", "test",
];

/// Also after an escape that ends in a letter or a digit: `\n`, `%3D`, `\x3d`, `\u003d`.
pub fn starts_word(text: &[u8], at: usize) -> bool {
    match &text[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] => true,
        [.., b'\\', b'x', _, _] | [.., b'\\', b'u', _, _, _, _] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric() && *last != b'_',
    }
}

/// `xxxxxxxx`, `00000000` and the like.
pub fn is_repeated(key: &[u8]) -> bool {
    let tail = &key[key.len().saturating_sub(16).min(key.len() / 2)..];
    tail.iter().all(|byte| *byte == tail[0])
}

/// In a long key, a short word may stand by chance, so only the ends count.
pub fn is_placeholder(key: &[u8]) -> bool {
    let ends = [&key[..key.len().min(24)], &key[key.len().saturating_sub(24)..]];
    let has_stand_in = |end: &[u8]| {
        let end = end.to_ascii_lowercase();
        STAND_INS.iter().any(|word| end.contains_str(word))
    };
    is_repeated(key) || ends.into_iter().any(has_stand_in)
}

/// `put-the-key-here`, `API_KEY_2`
pub fn is_words(key: &[u8]) -> bool {
    let is_word = |word: &[u8]| {
        let letters = word.trim_end_with(|c| c.is_ascii_digit());
        let tail = letters.get(1..).unwrap_or_default();
        word.len() < 16
            && word.len() - letters.len() <= 4
            && (tail.iter().all(u8::is_ascii_lowercase) || tail.iter().all(u8::is_ascii_uppercase))
    };
    key.split(|byte| !byte.is_ascii_alphanumeric()).all(is_word)
}

/// Random text changes between digits, small letters and capitals at about two places in five,
/// and a name at far fewer. The capital that starts a word does not count.
pub fn looks_random(key: &[u8]) -> bool {
    let is_change = |pair: &&[u8]| match (pair[0], pair[1]) {
        (b'a'..=b'z', b'A'..=b'Z') => true,
        (one, next) if one.is_ascii_digit() => next.is_ascii_alphabetic(),
        (one, next) => one.is_ascii_alphabetic() && next.is_ascii_digit(),
    };
    let places = if key.iter().any(u8::is_ascii_digit) { 5 } else { 4 };
    key.windows(2).filter(is_change).count() * places >= key.len().min(100) && !is_words(key)
}

/// Where a secret goes in base64, manuals put a few words.
pub fn is_encoded_prose(key: &[u8]) -> bool {
    BASE64_STANDARD.decode(key).is_ok_and(|text| {
        text.find_iter(" ").count() > 1
            && text.iter().all(|byte| byte.is_ascii_alphabetic() || b" :".contains(byte))
    })
}

/// For a password that is known by its place alone.
pub fn is_real_password(password: &[u8]) -> bool {
    let lower = password.to_ascii_lowercase();
    let is_escaped_byte = |hex: &[u8]| {
        // `%DB_PASS%` is a variable on Windows.
        hex.iter().all(u8::is_ascii_hexdigit)
            && (hex[0].is_ascii_digit() || !password.ends_with(b"%"))
    };
    let is_variable = match password {
        [b'$' | b':' | b'*' | b'.' | b'(', ..] => true,
        [b'%', rest @ ..] => !rest.get(..2).is_some_and(is_escaped_byte),
        _ => password.contains_str("$("),
    };
    let stem = lower.trim_end_with(|c| c.is_ascii_digit());
    let is_name = stem.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte));
    let is_key = stem.strip_suffix(b"key").is_some_and(|start| {
        !start.last().is_some_and(u8::is_ascii_alphabetic)
            || password[start.len()] == b'K'
            || KINDS_OF_KEY.iter().any(|word| start.ends_with_str(word))
    });
    let is_sample =
        is_name && (is_key || SAMPLE_PASSWORDS.iter().any(|word| stem.ends_with_str(word)));
    let shortest = if password.iter().all(u8::is_ascii_alphabetic) { 8 } else { 6 };
    password.len() >= shortest && !is_variable && !is_sample && !is_placeholder(password)
}
