//! Text or binary?

/// How much is sampled at a file's head, middle and tail.
const SAMPLE: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Bytes that are taken as they are: UTF-8, or anything else that extends ASCII.
    Plain,
    /// With a byte-order mark.
    Utf16,
    Binary,
}

impl Encoding {
    pub fn of(bytes: &[u8]) -> Encoding {
        let has_nul = |start: usize| {
            memchr::memchr(0, &bytes[start..bytes.len().min(start + SAMPLE)]).is_some()
        };
        let tail = bytes.len().saturating_sub(SAMPLE);
        if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
            let has_wide_nul = bytes.chunks_exact(2).take(SAMPLE).any(|unit| unit == [0, 0]);
            if has_wide_nul { Encoding::Binary } else { Encoding::Utf16 }
        } else if has_nul(0) || (tail > 0 && (has_nul(tail / 2) || has_nul(tail))) {
            Encoding::Binary
        } else {
            Encoding::Plain
        }
    }

    /// The text in UTF-8, if that differs from the bytes.
    pub fn decode(self, bytes: &[u8]) -> Option<Vec<u8>> {
        // `decode` takes the byte order from the mark.
        (self == Encoding::Utf16)
            .then(|| encoding_rs::UTF_16LE.decode(bytes).0.into_owned().into_bytes())
    }
}
