//! What words are made of. Each byte outside ASCII counts as a letter, so no text needs decoding.

/// A letter, a digit or `_`.
#[inline]
pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The same or `$`, which many languages allow in a name. It takes a reference, as slices give one.
#[inline]
pub fn is_name_byte(byte: &u8) -> bool {
    is_word_byte(*byte) || *byte == b'$'
}
