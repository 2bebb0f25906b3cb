//! A file's signature: a Bloom filter of its n-grams.
//!
//! Trigrams serve short queries. But source code has few distinct trigrams, so most large files
//! hold all those of a long identifier. Five-grams within words tell such files apart. ASCII case
//! is folded.

/// Filters are powers of two in bits, so that halving one is an OR of its halves.
pub const SMALLEST_LOG: u32 = 8;
pub const LARGEST_LOG: u32 = 20;
/// A filter is halved for as long as no more than this share of its bits would be set.
const FULLEST: f64 = 0.46;

/// The Kelvin sign and the long s, which match `k` and `s` when case is ignored. A file with one
/// gets a full filter, so queries need not allow for them.
pub const ODD_CASES: [char; 2] = ['\u{212A}', '\u{17F}'];

/// For each byte: its folded value, and above that a bit if it is part of a word.
static CLASSES: [u16; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        let value = byte as u8;
        let in_word = lensfs_text::words::is_word_byte(&value);
        classes[byte] = value.to_ascii_lowercase() as u16 | (in_word as u16) << 8;
        byte += 1;
    }
    classes
};

/// Two bit positions, to be masked to a filter's size.
pub type Gram = [u32; 2];

fn gram(bytes: u64) -> Gram {
    let product = u128::from(bytes ^ 0x2d35_8dcc_aa6c_78a5) * 0x9e37_79b9_7f4a_7c15;
    let mixed = (product >> 64) as u64 ^ product as u64;
    [(mixed >> 40) as u32, (mixed >> 16) as u32]
}

#[inline]
pub fn each_gram(text: &[u8], mut visit: impl FnMut(Gram)) {
    let (mut window, mut in_word) = (0u64, 0u32);
    for (at, &byte) in text.iter().enumerate() {
        let class = CLASSES[usize::from(byte)];
        window = window << 8 | u64::from(class as u8);
        in_word = in_word << 1 | u32::from(class >> 8);
        if at >= 2 {
            visit(gram(window & 0xff_ffff));
            // Outside a word this repeats the trigram, which costs less than a branch would.
            visit(gram(
                window
                    & std::hint::select_unpredictable(
                        in_word & 31 == 31,
                        0xff_ffff_ffff,
                        0xff_ffff,
                    ),
            ));
        }
    }
}

/// Fills `filter` with the signature of `text`, and gives the log of its size in bits.
pub fn signature(text: &[u8], filter: &mut Vec<u64>) -> u32 {
    let is_odd =
        |c: &char| memchr::memmem::find(text, c.encode_utf8(&mut [0; 4]).as_bytes()).is_some();
    filter.clear();
    if !text.is_ascii() && ODD_CASES.iter().any(is_odd) {
        filter.resize(1 << (SMALLEST_LOG - 6), u64::MAX);
        return SMALLEST_LOG;
    }
    let mut log = (text.len() * 6).next_power_of_two().ilog2().clamp(SMALLEST_LOG, LARGEST_LOG);
    filter.resize(1 << (log - 6), 0);
    let (words, last) = (&mut filter[..], (1 << (log - 6)) - 1);
    each_gram(text, |gram| {
        gram.into_iter().for_each(|bit| words[(bit as usize >> 6) & last] |= 1 << (bit & 63))
    });
    while log > SMALLEST_LOG {
        let half = filter.len() / 2;
        let (low, high) = filter.split_at_mut(half);
        let set: u32 = low.iter().zip(&*high).map(|(a, b)| (a | b).count_ones()).sum();
        if f64::from(set) > FULLEST * (half * 64) as f64 {
            break;
        }
        low.iter_mut().zip(&*high).for_each(|(a, b)| *a |= b);
        filter.truncate(half);
        log -= 1;
    }
    log
}
