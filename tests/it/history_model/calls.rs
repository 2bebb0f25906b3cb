//! The calls that a sequence is made of. Many fail, as they would for a user.

use std::fmt::{self, Debug, Formatter};
use std::io::Write;

use fastrand::Rng;

use super::search::pick;

/// So few that calls meet. Any of them may come to be a file, a directory or a symbolic link.
pub type Name = &'static str;
const FILES: [Name; 12] =
    ["a", "a", "a", "b", "b", "c", "d/a", "d/a", "d/x y", "d/e/a", "e/a", "e/x y"];
const DIRS: [Name; 6] = ["d", "d", "d/e", "e", "e", "e/e"];

const KIB: usize = 1024;
pub const SLOTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Texture {
    Text,
    Noise,
    Zeros,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Data {
    texture: Texture,
    /// One of a few, so that equal contents recur.
    salt: u8,
    size: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Mode(pub u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    Append,
    /// Shared and writable, with its descriptor closed.
    Map,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Write(Name, Data),
    Append(Name, Data),
    WriteAt(Name, usize, Data),
    /// Maps, writes and unmaps.
    WriteMapped(Name, usize, Data),
    /// Writes a temporary file, and renames it over this one.
    Save(Name, Data),
    Copy(Name, Name),
    Truncate(Name, usize),
    Allocate(Name, usize, usize),
    PunchHole(Name, usize, usize),
    Touch(Name),
    Chmod(Name, Mode),
    Unlink(Name),
    RemoveAll(Name),
    MakeDir(Name),
    Rename(Name, Name),
    Exchange(Name, Name),
    /// Renames, and makes a directory at the old name.
    MoveAndRemake(Name, Name),
    Link(Name, Name),
    /// As `ln -f`.
    LinkOver(Name, Name),
    /// The target, then the link.
    Symlink(Name, Name),
    /// Keeps the file in a slot, across steps.
    Hold(usize, Name, Access),
    WriteHeld(usize, usize, Data),
    TruncateHeld(usize, usize),
    Release(usize),
    Edit(Edit),
}

/// A request to `.@edit`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Replace(Name, Data),
    FirstLine(Name, Data),
    Create(Name, Data),
    Remove(Name),
    Move(Name, Name),
    /// Two files in one transaction.
    AppendAndRemove(Name, Data, Name),
}

/// Mostly small, or else just below, at or above a threshold of the store.
fn size(random: &mut Rng) -> usize {
    let threshold = match random.u8(..100) {
        0..8 => return 0,
        8..50 => return random.usize(1..200),
        50..58 => return random.usize(200..40 * KIB),
        58..76 => pick(random, &[4 * KIB, 4 * KIB, 8 * KIB]),
        76..89 => 16 * KIB,
        89..96 => 64 * KIB,
        96..99 => 256 * KIB,
        _ => 1024 * KIB,
    };
    threshold - 1 + pick(random, &[0, 1, 2, 2, 5000])
}

fn file(random: &mut Rng) -> Name {
    if random.u8(..12) == 0 { pick(random, &DIRS) } else { pick(random, &FILES) }
}

fn dir(random: &mut Rng) -> Name {
    if random.u8(..8) == 0 { pick(random, &FILES) } else { pick(random, &DIRS) }
}

impl Data {
    const PLAIN: Data = Data { texture: Texture::Text, salt: 0, size: 8 };

    fn random(random: &mut Rng) -> Data {
        use Texture::{Noise, Text, Zeros};
        let texture = pick(random, &[Text, Text, Text, Text, Noise, Noise, Zeros]);
        Data { texture, salt: random.u8(..4), size: size(random) }
    }

    fn text(random: &mut Rng) -> Data {
        Data { texture: Texture::Text, ..Data::random(random) }
    }

    pub fn bytes(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size);
        match self.texture {
            Texture::Zeros => bytes.resize(self.size, 0),
            Texture::Noise => {
                bytes.resize(self.size, 0);
                Rng::with_seed(self.salt.into()).fill(&mut bytes);
            }
            Texture::Text => {
                while bytes.len() < self.size {
                    let at = bytes.len();
                    writeln!(bytes, "{} is the salt of the line at {at}", self.salt).unwrap();
                }
                bytes.truncate(self.size);
            }
        }
        bytes
    }
}

impl Debug for Data {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{} bytes of {:?}#{}", self.size, self.texture, self.salt)
    }
}

impl Debug for Mode {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{:o}", self.0)
    }
}

impl Call {
    /// Calls that make a tree to start from.
    pub fn first_tree(random: &mut Rng) -> Vec<Call> {
        let mut calls = vec![Call::MakeDir("d"), Call::MakeDir("d/e")];
        calls
            .extend(["a", "b", "d/a", "d/e/a"].map(|name| Call::Write(name, Data::random(random))));
        let extras = [
            Call::Link(pick(random, &["a", "d/a"]), pick(random, &["c", "d/x y"])),
            Call::Symlink("a", pick(random, &["c", "d/x y"])),
            Call::Chmod(pick(random, &["b", "d"]), Mode(0o750)),
            Call::MakeDir("e"),
        ];
        calls.extend(extras.into_iter().filter(|_| random.bool()));
        calls
    }

    /// Anything but an edit.
    pub fn random(random: &mut Rng) -> Call {
        use Access::{Append, Map, Read, Write};
        let (name, other, data) = (file(random), file(random), Data::random(random));
        let (at, slot) = (size(random), random.usize(..SLOTS));
        let either = if random.bool() { name } else { dir(random) };
        match random.u8(..100) {
            0..8 => Call::Write(name, data),
            8..14 => Call::Append(name, data),
            14..20 => Call::WriteAt(name, at, data),
            20..23 => Call::WriteMapped(name, at, data),
            23..27 => Call::Save(name, data),
            27..29 => Call::Copy(name, other),
            29..33 => Call::Truncate(name, at),
            33..35 => Call::Allocate(name, at, size(random)),
            35..38 => Call::PunchHole(name, at, size(random)),
            38..39 => Call::Touch(name),
            39..43 => {
                Call::Chmod(either, Mode(pick(random, &[0o444, 0o600, 0o644, 0o755, 0o2750])))
            }
            43..49 => Call::Unlink(name),
            49..52 => Call::RemoveAll(dir(random)),
            52..55 => Call::MakeDir(dir(random)),
            55..61 => Call::Rename(name, other),
            61..64 => Call::Rename(dir(random), dir(random)),
            64..68 => Call::Exchange(either, if random.bool() { other } else { dir(random) }),
            68..71 => Call::MoveAndRemake(dir(random), dir(random)),
            71..75 => Call::Link(name, other),
            75..78 => Call::LinkOver(name, other),
            78..80 => Call::Symlink(either, other),
            80..88 => Call::Hold(
                slot,
                name,
                pick(random, &[Read, Write, Write, Append, Append, Map, Map]),
            ),
            88..97 => Call::WriteHeld(slot, at, data),
            97..99 => Call::TruncateHeld(slot, at),
            _ => Call::Release(slot),
        }
    }

    pub fn random_edit(random: &mut Rng) -> Call {
        let (name, other, text) = (file(random), file(random), Data::text(random));
        let edits = [
            Edit::Replace(name, text),
            Edit::FirstLine(name, text),
            Edit::Create(name, text),
            Edit::Remove(name),
            Edit::Move(name, other),
            Edit::AppendAndRemove(name, text, other),
        ];
        Call::Edit(pick(random, &edits))
    }

    pub fn simpler(&self) -> Vec<Call> {
        let plain = |data: Data| Data { salt: data.salt, ..Data::PLAIN };
        let mut calls = match *self {
            Call::Write(name, data) => vec![Call::Write(name, plain(data))],
            Call::Append(name, data) => vec![Call::Append(name, plain(data))],
            Call::Save(name, data) => vec![Call::Save(name, plain(data))],
            Call::WriteAt(name, at, data) => {
                vec![Call::WriteAt(name, 0, data), Call::WriteAt(name, at, plain(data))]
            }
            Call::WriteMapped(name, at, data) => {
                vec![Call::WriteAt(name, at, data), Call::WriteMapped(name, at, plain(data))]
            }
            Call::WriteHeld(slot, at, data) => {
                vec![Call::WriteHeld(slot, 0, data), Call::WriteHeld(slot, at, plain(data))]
            }
            Call::MoveAndRemake(from, to) => vec![Call::Rename(from, to)],
            Call::LinkOver(from, to) => vec![Call::Link(from, to)],
            _ => Vec::new(),
        };
        calls.retain(|call| call != self);
        calls
    }
}
