//! The real binary, on real mounts. One executable, so that it links once.

mod support;

mod transcripts;
