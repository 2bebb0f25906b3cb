//! A fork's record, and the format of its small files.

use std::fs::File;
use std::io::Write;

use lensfs_workspace::failure::{Result, fail};
use minicbor::{Decode, Encode};

use crate::landing::Landed;
use crate::store::Fork;

const SIGNATURE: &str = "lensfs-fork ";
const VERSION: u32 = 1;
const RECORD_NAME: &str = "record";

#[derive(Clone, Encode, Decode)]
pub(crate) struct ForkRecord {
    #[n(0)]
    pub created_ns: i64,
    /// It is only for a check, and goes when that has ended.
    #[n(1)]
    pub is_scratch: bool,
    /// The token of the latest merge or update that has landed, with its step.
    #[n(2)]
    pub latest: Option<(u64, Landed)>,
}

impl Fork {
    pub(crate) fn record(&self) -> Result<ForkRecord> {
        self.load(RECORD_NAME)
    }

    pub(crate) fn set_record(&self, record: &ForkRecord) -> Result<()> {
        self.save(RECORD_NAME, record)
    }

    pub(crate) fn load<T: for<'a> Decode<'a, ()>>(&self, name: &str) -> Result<T> {
        let bytes = std::fs::read(self.path(name))?;
        let split = || {
            let (line, rest) = bstr::ByteSlice::split_once_str(&bytes[..], "\n")?;
            let version: u32 = str::from_utf8(line).ok()?.strip_prefix(SIGNATURE)?.parse().ok()?;
            let (payload, checksum) = rest.split_last_chunk()?;
            Some((version, payload, xxhash_rust::xxh3::xxh3_64(payload).to_le_bytes() == *checksum))
        };
        match split() {
            Some((version, ..)) if version > VERSION => {
                fail!(
                    NOTSUP,
                    "fork {} has format {version}, from a later lensfs; use that one",
                    self.name
                )
            }
            Some((_, payload, true)) if let Ok(value) = minicbor::decode(payload) => Ok(value),
            _ => fail!(
                BADMSG,
                "the {name} of fork {} is damaged; its files are still in {}",
                self.name,
                self.tree.path().display()
            ),
        }
    }

    /// Replaces a file of the fork's, whole and durably.
    pub(crate) fn save(&self, name: &str, value: impl Encode<()>) -> Result<()> {
        let payload = minicbor::to_vec(value).unwrap_or_default();
        let checksum = xxhash_rust::xxh3::xxh3_64(&payload).to_le_bytes();
        let mut file = File::create(self.path("unfinished"))?;
        file.write_all(
            &[format!("{SIGNATURE}{VERSION}\n").as_bytes(), &payload, &checksum].concat(),
        )?;
        file.sync_all()?;
        std::fs::rename(self.path("unfinished"), self.path(name))?;
        Ok(self.dir.sync_all()?)
    }
}
