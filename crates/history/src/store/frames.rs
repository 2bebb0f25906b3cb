//! Frames: the checksummed units in which the log and the journal are written.

use minicbor::{Decode, Encode};

/// It starts each frame, so that a reader finds the next one after damage.
const MAGIC: &[u8; 4] = b"\xF5lf2";
/// The magic, the checksum, the payload's length, the position and the time.
const HEAD: usize = 4 + 4 + 8 + 8 + 8;

pub struct LogFrame<'a> {
    pub position: u64,
    pub time_ns: i64,
    payload: &'a [u8],
}

impl<'a> LogFrame<'a> {
    pub fn decode<T: Decode<'a, ()>>(&self) -> Option<T> {
        minicbor::decode(self.payload).ok()
    }
}

pub fn encode(value: impl Encode<()>) -> Vec<u8> {
    // Only the writer could fail, and a vector does not.
    minicbor::to_vec(value).unwrap_or_default()
}

pub fn append(out: &mut Vec<u8>, position: u64, time_ns: i64, payload: impl Encode<()>) {
    let start = out.len();
    out.resize(start + HEAD, 0);
    let _ = minicbor::encode(payload, &mut *out);
    let length = (out.len() - start - HEAD) as u64;
    let numbers = [length, position, time_ns as u64].map(u64::to_le_bytes);
    out[start + 8..start + HEAD].copy_from_slice(numbers.as_flattened());
    let checksum = checksum(&out[start + 8..]);
    out[start..start + 8].copy_from_slice([*MAGIC, checksum].as_flattened());
}

/// Each frame in turn, with one `None` for each stretch of bytes that is no frame.
pub fn read(mut bytes: &[u8]) -> impl Iterator<Item = Option<LogFrame<'_>>> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let frame = first(bytes);
        let is_start = |at: &usize| first(&bytes[*at..]).is_some();
        let next = match &frame {
            Some(frame) => HEAD + frame.payload.len(),
            None => bstr::ByteSlice::find_iter(bytes, MAGIC).find(is_start).unwrap_or(bytes.len()),
        };
        bytes = &bytes[next..];
        Some(frame)
    })
}

fn first(bytes: &[u8]) -> Option<LogFrame<'_>> {
    let (head, rest) = bytes.split_first_chunk::<HEAD>()?;
    let number = |index: usize| u64::from_le_bytes(head.as_chunks().0[index]);
    let payload = rest.get(..usize::try_from(number(1)).ok()?)?;
    let is_whole =
        head.starts_with(MAGIC) && head[4..8] == checksum(&bytes[8..HEAD + payload.len()]);
    is_whole.then_some(LogFrame { position: number(2), time_ns: number(3) as i64, payload })
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (xxhash_rust::xxh3::xxh3_64(bytes) as u32).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_to_any_byte_costs_one_frame_and_is_noticed() {
        let mut whole = Vec::new();
        (0..3).for_each(|number| append(&mut whole, number, 7, "payload"));
        for at in 0..whole.len() {
            let mut bytes = whole.clone();
            bytes[at] ^= 0x10;
            let found: Vec<_> = read(&bytes).map(|frame| Some(frame?.position)).collect();
            let mut expected = [Some(0), Some(1), Some(2)];
            expected[at / (whole.len() / 3)] = None;
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_new_field_is_read_by_old_and_new_code() {
        #[derive(Encode, Decode)]
        struct Old(#[n(0)] u8);
        #[derive(Encode, Decode)]
        struct New(#[n(0)] u8, #[n(1)] Option<String>);
        assert_eq!(minicbor::decode::<Old>(&encode(New(1, Some("more".into())))).unwrap().0, 1);
        assert_eq!(minicbor::decode::<New>(&encode(Old(1))).unwrap().1, None);
    }
}
