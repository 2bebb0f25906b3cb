//! The refs of `git replace`, which give an id another content than the one that it names.

use std::path::Path;
use std::time::SystemTime;

use bstr::ByteSlice;
use lensfs_tree::{Stamp, Tree};

use super::process::Launcher;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::limits::QUERY_TIME;

/// Git changes one of these whenever it changes such a ref.
const PLACES: [&str; 3] = ["refs/replace", "reftable/tables.list", "packed-refs"];

pub struct ReplacedObjects {
    /// As git lists them.
    refs: Vec<Vec<u8>>,
    /// Of the [`PLACES`]. `None` if one could change again and keep its stamp.
    stamps: Option<[Option<Stamp>; 3]>,
}

impl ReplacedObjects {
    pub fn read(tree: &Tree, common_dir: &Path, launcher: &Launcher) -> Result<ReplacedObjects> {
        let (now, stamps) = (SystemTime::now(), stamps(tree, common_dir));
        let is_packed = || {
            let packed = super::read_file(tree, &common_dir.join(PLACES[2]));
            packed.is_some_and(|(text, _)| text.contains_str(" refs/replace/"))
        };
        let mut refs = Vec::new();
        if stamps[0].is_some() || stamps[1].is_some() || is_packed() {
            let words = ["for-each-ref", "--format=%(refname) %(objectname)", PLACES[0]];
            let (process, budget) = (launcher.start(words, None)?, Budget::of(QUERY_TIME));
            let mut output = process.output(&budget);
            while let Some(line) = output.line()? {
                refs.push(line);
            }
            process.finish(&budget)?;
        }
        let is_settled = stamps.iter().flatten().all(|stamp| stamp.was_settled_at(now));
        Ok(ReplacedObjects { refs, stamps: is_settled.then_some(stamps) })
    }

    pub fn is_empty(&self) -> bool {
        self.refs.is_empty()
    }

    pub fn still_hold(&mut self, tree: &Tree, common_dir: &Path, launcher: &Launcher) -> bool {
        if self.stamps == Some(stamps(tree, common_dir)) {
            return true;
        }
        let now = ReplacedObjects::read(tree, common_dir, launcher).ok();
        now.filter(|now| now.refs == self.refs).map(|now| *self = now).is_some()
    }
}

fn stamps(tree: &Tree, common_dir: &Path) -> [Option<Stamp>; 3] {
    PLACES.map(|name| Some(Stamp::of(&tree.find_anywhere(&common_dir.join(name)).ok()?.stat)))
}
