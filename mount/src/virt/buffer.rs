//! Bytes on their way to a view, bounded for each write and for all of them together.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::io::{Errno, Result};

/// How many requests of the largest size may be in the making at once.
const LARGEST_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Buffers {
    limit: usize,
    total: Arc<AtomicUsize>,
}

pub struct Buffer {
    bytes: Vec<u8>,
    all: Buffers,
    /// Why some bytes were dropped, if any were. What is left must then never be applied.
    pub overflow: Option<Errno>,
}

impl Buffers {
    pub fn new(limit: usize) -> Buffers {
        Buffers { limit, total: Arc::default() }
    }

    pub fn holding(&self, bytes: Vec<u8>) -> Buffer {
        self.total.fetch_add(bytes.len(), Relaxed);
        Buffer { bytes, all: self.clone(), overflow: None }
    }
}

impl Buffer {
    /// Writes as into a file, at its end if there is no offset.
    pub fn put(&mut self, offset: Option<u64>, data: &[u8]) -> Result<()> {
        let start = offset.unwrap_or(self.bytes.len() as u64);
        self.resize(start.saturating_add(data.len() as u64).max(self.bytes.len() as u64))?;
        self.bytes[start as usize..][..data.len()].copy_from_slice(data);
        Ok(())
    }

    /// `EFBIG` past the limit of one request, and `ENOMEM` past that of all.
    pub fn resize(&mut self, size: u64) -> Result<()> {
        let (Buffers { limit, total }, old) = (&self.all, self.bytes.len());
        if size > *limit as u64 {
            return Err(*self.overflow.insert(Errno::FBIG));
        }
        let new = size as usize;
        let with_new = |total: usize| {
            Some(total - old + new).filter(|all| new <= old || *all <= LARGEST_AT_ONCE * limit)
        };
        if total.fetch_update(Relaxed, Relaxed, with_new).is_err() {
            return Err(*self.overflow.insert(Errno::NOMEM));
        }
        self.bytes.resize(new, 0);
        Ok(())
    }

    pub fn clear(&mut self) {
        *self = self.all.holding(Vec::new());
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.all.total.fetch_sub(self.bytes.len(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_buffer_and_all_together_are_bounded() {
        let buffers = Buffers::new(4);
        let mut full: Vec<Buffer> =
            (0..LARGEST_AT_ONCE).map(|_| buffers.holding(b"full".into())).collect();
        assert_eq!(full[0].put(Some(u64::MAX), b"x"), Err(Errno::FBIG));
        let mut late = buffers.holding(Vec::new());
        assert_eq!((late.put(None, b"x"), late.overflow), (Err(Errno::NOMEM), Some(Errno::NOMEM)));
        full.pop();
        late.clear();
        assert_eq!((late.put(Some(1), b"x"), &*late, late.overflow), (Ok(()), &b"\0x"[..], None));
    }
}
