//! Recognising a wrapper, such as `bwrap`, that runs a command in namespaces of its own.

use std::path::Path;

use crate::lineage::Lineage;

const NAMESPACES: [&str; 3] = ["mnt", "pid", "user"];

/// Whether two processes are seen to be in different namespaces.
fn is_apart(one: &Lineage, other: &Lineage) -> bool {
    NAMESPACES.iter().any(|kind| {
        let both = one.process.namespace(kind).zip(other.process.namespace(kind));
        both.is_some_and(|(one, other)| one != other)
    })
}

/// Whether a process is a wrapper's copy of itself in the new namespaces. That copy makes the
/// mount points, and then turns into the command or stays as its init.
pub fn is_inner_half(process: &Lineage) -> bool {
    process.parent.as_deref().is_some_and(|parent| {
        process.process.shares_image_with(&parent.process) && is_apart(process, parent)
    })
}

/// Whether a process is `bwrap`, or is called as in `some-sandbox … -- COMMAND`. Before and after its command
/// runs, nothing else tells a wrapper from another program.
pub fn is_launcher(process: &Lineage) -> bool {
    let [program, words @ .., _] = process.arguments() else { return false };
    let name = Path::new(program).file_name().unwrap_or_default();
    name == "bwrap"
        || (name.as_encoded_bytes().ends_with(b"sandbox") && words.iter().any(|word| word == "--"))
}

/// Whether `parent` only wraps `child`.
pub fn wraps(parent: &Lineage, child: &Lineage) -> bool {
    is_launcher(parent) || is_inner_half(parent) || is_apart(parent, child)
}
