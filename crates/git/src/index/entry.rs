//! An entry of the index, with all that git stores of it.

pub const ASSUMED_UNCHANGED: u16 = 0x8000;
pub const HAS_MORE_FLAGS: u16 = 0x4000;
const STAGE: u16 = 0x3000;
pub const NAME_LENGTH: u16 = 0x0fff;
/// One of the extended flags.
pub const SKIPS_WORK_TREE: u16 = 0x4000;
pub const IS_ONLY_INTENDED: u16 = 0x2000;

pub struct FullIndexEntry {
    pub path: Box<[u8]>,
    pub mode: u32,
    /// The object's name, followed by zeros.
    pub id: [u8; 32],
    /// Without the bits that only describe the layout.
    pub flags: u16,
    pub more_flags: u16,
    pub stat: Stat,
}

impl FullIndexEntry {
    pub fn stage(&self) -> u16 {
        (self.flags & STAGE) >> 12
    }

    /// What the index is sorted by.
    pub fn key(&self) -> (&[u8], u16) {
        (&self.path, self.stage())
    }

    /// A regular file or a symbolic link.
    pub fn is_blob(&self) -> bool {
        matches!(self.mode & 0o170000, 0o100000 | 0o120000)
    }
}

/// Stat data is only a cache, and does not count.
impl PartialEq for FullIndexEntry {
    fn eq(&self, other: &FullIndexEntry) -> bool {
        let meaning = |it: &FullIndexEntry| (it.mode, it.id, it.flags, it.more_flags);
        self.path == other.path && meaning(self) == meaning(other)
    }
}

/// The file when git last found it equal to the object. With all zeros, git reads the file again.
#[derive(Clone, Copy, Default)]
pub struct Stat {
    /// Seconds and nanoseconds.
    pub changed: [u32; 2],
    pub modified: [u32; 2],
    device_and_inode: [u32; 2],
    user_and_group: [u32; 2],
    pub size: u32,
}

impl Stat {
    /// Also gives the mode, which git stores among these fields.
    pub fn parse(bytes: &[u8; 40]) -> (Stat, u32) {
        let field = |number: usize| u32::from_be_bytes(bytes.as_chunks().0[number]);
        let pair = |number| [field(number), field(number + 1)];
        let stat = Stat {
            changed: pair(0),
            modified: pair(2),
            device_and_inode: pair(4),
            user_and_group: pair(7),
            size: field(9),
        };
        (stat, field(6))
    }

    pub fn put(&self, mode: u32, out: &mut Vec<u8>) {
        let first = [self.changed, self.modified, self.device_and_inode].into_iter().flatten();
        let fields = first.chain([mode]).chain(self.user_and_group).chain([self.size]);
        out.extend(fields.flat_map(u32::to_be_bytes));
    }
}
