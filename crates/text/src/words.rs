//! Which bytes make up a word. Every byte of a character beyond ASCII counts as a letter.

/// A letter, a digit or `_`.
pub const fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

/// A byte of a word, or the `$` that names may hold in several languages.
pub const fn is_name_byte(byte: &u8) -> bool {
    is_word_byte(byte) || *byte == b'$'
}
