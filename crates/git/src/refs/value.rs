//! What a ref or a reflog entry holds.

use std::fmt;

use bstr::{BString, ByteSlice};

use crate::bytes::{hex, is_zero};

/// Equal by meaning: loose or packed, with or without a peeled id, whatever its update index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefValue(pub(super) RefContent);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RefContent {
    Direct {
        id: Vec<u8>,
        peeled: Peeled,
    },
    Symbolic(BString),
    /// A loose file that is not a ref.
    Garbage(BString),
    /// `rest` is the committer, the time and the message, as a reftable encodes them.
    Log {
        old: Vec<u8>,
        new: Vec<u8>,
        rest: BString,
    },
}

/// What an annotated tag leads to. It follows from the id, so it does not count in comparisons.
/// It is kept because git takes a tag without it in a reftable for a lightweight one.
#[derive(Clone, Debug, Default, Eq)]
pub(super) struct Peeled(pub Option<Vec<u8>>);

impl PartialEq for Peeled {
    fn eq(&self, _: &Peeled) -> bool {
        true
    }
}

impl RefValue {
    /// A ref to the object with this hex id.
    pub fn direct(id: &str) -> Option<RefValue> {
        Some(RefValue(RefContent::Direct {
            id: crate::bytes::id_from_hex(id.as_bytes())?,
            peeled: Peeled(None),
        }))
    }

    /// The hex id that a direct ref names, or the new id of a log entry. Zeros name no object.
    pub fn object(&self) -> Option<String> {
        match &self.0 {
            RefContent::Direct { id, .. } | RefContent::Log { new: id, .. } if !is_zero(id) => {
                Some(hex(id))
            }
            _ => None,
        }
    }
}

impl fmt::Display for RefValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            RefContent::Direct { id, .. } | RefContent::Log { new: id, .. } => {
                f.write_str(&hex(id))
            }
            RefContent::Symbolic(target) => write!(f, "ref: {target}"),
            RefContent::Garbage(bytes) => write!(f, "{:?}", bytes[..bytes.len().min(80)].as_bstr()),
        }
    }
}
