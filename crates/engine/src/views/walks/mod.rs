//! For views that walk a tree: their options, and the ways to print what a walk found or skipped.

pub mod listing;
pub mod matches;
pub mod skipped;

use crate::views::Context;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::Options;
use lensfs_workspace::source::{Globs, Ignoring, Scope};

pub struct WalkOptions {
    globs: Vec<String>,
    no_ignore: bool,
}

impl WalkOptions {
    pub fn parse(options: &mut Options) -> WalkOptions {
        WalkOptions { globs: options.texts("glob"), no_ignore: options.flag("no-ignore") }
    }

    pub fn scope(&self, context: &Context<'_>) -> Result<Scope> {
        Ok(Scope {
            dir: context.path.into(),
            ignoring: if self.no_ignore { Ignoring::Nothing } else { Ignoring::Everything },
            globs: Globs::new(self.globs.iter().map(String::as_str))?,
        })
    }
}
