//! What is known of a view from its name alone.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    File,
    Directory,
}

/// What answering takes, which decides on which threads a mount does it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// It is in memory, and short.
    Instant,
    /// It reads or parses a few files.
    Files,
    /// It shows a directory as it is now, so the mount first catches up with outside changes.
    Directory,
    /// As `Directory`, and it may read the whole tree.
    Walk,
    /// As `Walk`, and it may wait for a language server.
    Server,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub subject: Subject,
    /// What follows the `/`, if anything does, as `.@help` calls it. Brackets make it optional.
    pub argument: Option<&'static str>,
    pub cost: Cost,
    pub writable: bool,
    /// Its line in `.@help/views`.
    pub help: &'static str,
}

impl Spec {
    /// Whether its argument is free text, which is sought in a whole tree.
    pub fn is_query(&self) -> bool {
        matches!(self.cost, Cost::Walk | Cost::Server)
            && self.subject == Subject::Directory
            && self.argument.is_some()
    }

    /// Whether its name is a file by itself, and a directory before an argument.
    pub fn may_take_argument(&self) -> bool {
        self.argument.is_some_and(|argument| argument.starts_with('['))
    }
}

/// Every view, in the order of listings.
#[derive(Clone, Copy)]
pub struct Specs(pub &'static [Spec]);

impl Specs {
    pub fn all(self) -> impl Iterator<Item = &'static Spec> {
        self.0.iter()
    }

    pub fn of(self, subject: Subject) -> impl Iterator<Item = &'static Spec> {
        self.all().filter(move |spec| spec.subject == subject)
    }
}
