//! Messages between the pool and a worker. Both are one executable, so there are no versions.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::ParseError;
use crate::facts::{Detail, Facts};

#[derive(Serialize, Deserialize)]
pub enum WorkerRequest {
    /// The text follows as a frame of its own. The answer is a [`WorkerReply`].
    Parse { language: String, detail: Detail },
    /// Has no answer.
    Prepare { language: String },
}

pub type WorkerReply = Result<Facts, ParseError>;

/// A frame is a length and that many bytes.
pub fn send_frame(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u64).to_le_bytes())?;
    out.write_all(bytes)
}

pub fn receive_frame(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    // The length is not trusted with an allocation: a worker's memory may be corrupt.
    let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
    match input.take(length).read_to_end(&mut bytes)? as u64 == length {
        true => Ok(bytes),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

pub fn send(out: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    send_frame(out, &postcard::to_stdvec(message).map_err(io::Error::other)?)
}

pub fn receive<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    postcard::from_bytes(&receive_frame(input)?).map_err(io::Error::other)
}
