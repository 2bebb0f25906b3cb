//! What every request format is turned into.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use super::change::Metadata;
use lensfs_references::{Renaming, ReplacedText};
use lensfs_workspace::line_range::LineRange;

/// All that one write asks for.
#[derive(Clone, Default)]
pub struct EditRequest {
    pub operations: Vec<Operation>,
    pub dry_run: bool,
    /// Directories to remove if they end up empty.
    pub prune: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// Its paths may start at the top of a repository, as `git diff` writes them.
    pub is_from_git: bool,
}

#[derive(Clone)]
pub struct Operation {
    pub files: FileSelection,
    pub action: EditAction,
    pub rev: Option<String>,
    pub force: bool,
    pub order: Order,
}

impl Operation {
    /// `None` unless it replaces every match of a literal text in a file that it names.
    pub fn replaced_text(&self) -> Option<ReplacedText> {
        let (FileSelection::Named(path), EditAction::Put(put)) = (&self.files, &self.action) else {
            return None;
        };
        let (Place::Old(needle), How::Replace, NewContent::Bytes(new)) =
            (&put.place, put.how, &put.content)
        else {
            return None;
        };
        (!needle.regex && needle.nth.is_none() && needle.within.is_none()).then(|| ReplacedText {
            path: path.clone(),
            old: needle.text.clone(),
            new: new.clone(),
        })
    }
}

/// Whether an operation sees what those before it did. Those of one step do not see each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// It is in the step of the operation before.
    #[default]
    Together,
    /// It begins a step if the lines that it replaces are not in its file yet.
    AfterIfAbsent,
    /// It begins a step if the current one works on its file.
    AfterSameFile,
    /// It begins a step, as a commit of a series does.
    AfterAll,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileSelection {
    /// The file of `F.@edit`.
    Implied,
    Named(PathBuf),
    /// `path`, unless only `fallback` exists.
    Either {
        path: PathBuf,
        fallback: PathBuf,
    },
    /// The file of the block before, unless the words above this block name another.
    Previous {
        path: PathBuf,
        mentioned: Vec<PathBuf>,
    },
    /// A symbolic link there is itself the file.
    Unfollowed(PathBuf),
    Globs(Vec<String>),
}

#[derive(Clone)]
pub enum EditAction {
    Put(Put),
    Patch(Vec<Hunk>),
    Create {
        content: NewContent,
        metadata: Metadata,
    },
    /// If `expected` is given, the file must hold just that.
    Remove {
        expected: Option<Vec<u8>>,
    },
    Move {
        to: PathBuf,
    },
    /// A new file made from this one by the hunks.
    Copy {
        to: PathBuf,
        hunks: Vec<Hunk>,
        executable: Option<bool>,
    },
    /// Moves a declaration to the end of a file.
    MoveSymbol {
        symbol: String,
        to: PathBuf,
    },
    /// Gathering finds the uses, and makes an [`EditAction::Replace`] of it.
    Rename(Renaming),
    Replace(Spans),
    SetExecutable(bool),
}

/// New text for spans of each file.
pub type Spans = BTreeMap<PathBuf, Vec<(Range<usize>, Vec<u8>)>>;

#[derive(Clone)]
pub struct Put {
    pub place: Place,
    pub how: How,
    pub content: NewContent,
    /// The hash of the span as the writer read it.
    pub as_read: Option<u128>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Replace,
    Before,
    After,
    Append,
    Delete,
}

#[derive(Clone, Debug)]
pub enum Place {
    File,
    Lines(LineRange),
    LastLines(usize),
    AfterLine(usize),
    Symbol(String),
    /// The declaration around this text.
    Pattern(Needle),
    Old(Needle),
}

#[derive(Clone, Debug, Default)]
pub struct Needle {
    pub text: String,
    pub word: bool,
    pub regex: bool,
    pub all: bool,
    pub nth: Option<usize>,
    pub count: Option<usize>,
    /// The symbol that is all that is looked in.
    pub within: Option<String>,
}

#[derive(Clone, Debug)]
pub enum NewContent {
    Bytes(Vec<u8>),
    File(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Hunk {
    pub lines: Vec<(LineSign, Vec<u8>)>,
    pub hint: Hint,
    /// Lines that come before the hunk, in order, such as a class's and then a method's first.
    pub anchors: Vec<Vec<u8>>,
    pub at_end: bool,
    /// Whether it is a unified diff's, where a side with no context suggests the file's edge.
    pub is_unified: bool,
    /// What else the request may mean, if these lines are not in the file.
    pub other_reading: Option<Box<Hunk>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineSign {
    Same,
    Removed,
    Added,
}

/// Which to take of several places that fit a hunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hint {
    /// There must be only one.
    #[default]
    None,
    /// The only one after the hunk before.
    InOrder,
    /// The one nearest to having this many lines above it.
    Near(usize),
}

impl Operation {
    pub fn new(files: FileSelection, action: EditAction) -> Operation {
        Operation { files, action, rev: None, force: false, order: Order::Together }
    }

    /// The actions of one file's section of a patch. They are in one step.
    pub fn section(
        files: FileSelection,
        actions: impl IntoIterator<Item = EditAction>,
        mut order: Order,
    ) -> impl Iterator<Item = Operation> {
        actions.into_iter().map(move |action| Operation {
            order: std::mem::take(&mut order),
            ..Operation::new(files.clone(), action)
        })
    }
}

impl EditAction {
    pub fn create(bytes: Vec<u8>, mode: u32) -> EditAction {
        EditAction::Create { content: NewContent::Bytes(bytes), metadata: Metadata::new(mode) }
    }
}

impl NewContent {
    /// Empty for a file that has not been read yet.
    pub fn bytes(&self) -> &[u8] {
        match self {
            NewContent::Bytes(bytes) => bytes,
            NewContent::File(_) => &[],
        }
    }
}

impl Hunk {
    /// The lines before or after the change: all but those with the `other` sign.
    pub fn without(&self, other: LineSign) -> impl Iterator<Item = &[u8]> {
        self.lines.iter().filter(move |(sign, _)| *sign != other).map(|(_, line)| &line[..])
    }
}
