//! Skipping plain ASCII, which is most of any source file, a block at a time.

const BLOCK: usize = 128;

/// The length of the leading run of printable ASCII, tabs and line feeds.
pub fn plain_prefix(text: &[u8]) -> usize {
    // In text that is not ASCII, the next stop is seldom far.
    let near = text.len().min(16);
    if let Some(stop) = text[..near].iter().position(|&byte| !is_plain(byte)) {
        return stop;
    }
    let skipped = plain_blocks(text) * BLOCK;
    skipped + text[skipped..].iter().take_while(|&&byte| is_plain(byte)).count()
}

fn is_plain(byte: u8) -> bool {
    (byte.wrapping_sub(b' ') < 0x5f) | (byte.wrapping_sub(b'\t') < 2)
}

fn plain_blocks(text: &[u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just been found to have AVX2.
        return unsafe { plain_blocks_avx2(text) };
    }
    plain_blocks_portable(text)
}

/// Free of branches within a block, so it compiles to NEON on aarch64 and SSE2 on x86-64.
fn plain_blocks_portable(text: &[u8]) -> usize {
    let is_clean = |block: &&[u8; BLOCK]| {
        block.iter().fold(0, |stop, &byte| stop | u8::from(!is_plain(byte))) == 0
    };
    text.as_chunks::<BLOCK>().0.iter().take_while(is_clean).count()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn plain_blocks_avx2(text: &[u8]) -> usize {
    use std::arch::x86_64::*;
    // Flipping bit 4 swaps the two rows of control codes, which puts tab and line feed just under
    // the printable range. Each low nibble then has one floor, and bytes over 127 are negative.
    let floors = _mm256_broadcastsi128_si256(_mm_setr_epi8(
        32, 32, 32, 32, 32, 32, 32, 32, 32, 16, 16, 32, 32, 32, 32, 32,
    ));
    let (row_bit, delete) = (_mm256_set1_epi8(0x10), _mm256_set1_epi8(0x7f));
    let mut clean = 0;
    for block in text.as_chunks::<BLOCK>().0 {
        let (mut low, mut highest) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for lane in block.as_chunks::<32>().0 {
            // SAFETY: `lane` is 32 readable bytes, and this load needs no alignment.
            let bytes = unsafe { _mm256_loadu_si256(lane.as_ptr().cast()) };
            let floor = _mm256_shuffle_epi8(floors, bytes);
            low = _mm256_or_si256(low, _mm256_cmpgt_epi8(floor, _mm256_xor_si256(bytes, row_bit)));
            highest = _mm256_max_epi8(highest, bytes);
        }
        if _mm256_movemask_epi8(_mm256_or_si256(low, _mm256_cmpeq_epi8(highest, delete))) != 0 {
            break;
        }
        clean += 1;
    }
    clean
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_byte_at_every_place_stops_the_run_or_not() {
        for byte in 0..=255u8 {
            let plain = matches!(byte, b' '..=b'~' | b'\t' | b'\n');
            for at in 0..300 {
                let mut text = [b'a'; 300];
                text[at] = byte;
                assert_eq!(
                    super::plain_prefix(&text),
                    if plain { 300 } else { at },
                    "{byte} at {at}"
                );
                assert_eq!(super::plain_blocks_portable(&text), super::plain_blocks(&text));
            }
        }
    }
}
