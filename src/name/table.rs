//! The one table of views. The parser, the listings and `.@help` all read it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Outline,
    Symbol,
    Lines,
    Full,
    Compact,
    FileWarnings,
    FileDiff,
    FileEdit,
    Help,
    Ls,
    Tree,
    Map,
    Search,
    Find,
    Def,
    Refs,
    Warnings,
    Edit,
    Diff,
    History,
    Undo,
    Error,
    Status,
}

pub struct Spec {
    pub view: View,
    pub of_file: bool,
    pub name: &'static str,
    /// What follows the `/`, if anything does.
    pub argument: Option<&'static str>,
    /// Besides `json`; those that end in `=` take a value.
    options: &'static str,
    pub walks: bool,
    pub writable: bool,
    pub help: &'static str,
}

const fn of_directory(
    view: View,
    name: &'static str,
    options: &'static str,
    help: &'static str,
) -> Spec {
    Spec {
        view,
        of_file: false,
        name,
        argument: None,
        options,
        walks: false,
        writable: false,
        help,
    }
}

const fn of_file(
    view: View,
    name: &'static str,
    options: &'static str,
    help: &'static str,
) -> Spec {
    Spec { of_file: true, ..of_directory(view, name, options, help) }
}

impl Spec {
    const fn taking(self, argument: &'static str) -> Spec {
        Spec { argument: Some(argument), ..self }
    }

    const fn walking(self) -> Spec {
        Spec { walks: true, ..self }
    }

    const fn writable(self) -> Spec {
        Spec { writable: true, ..self }
    }

    pub fn options(&self) -> impl Iterator<Item = &'static str> {
        let shared = [
            (self.walks, "glob= no-ignore"),
            (self.writable, "rev= dry-run force"),
            (true, "json"),
        ];
        let shared = shared.into_iter().filter_map(|(applies, options)| applies.then_some(options));
        std::iter::once(self.options).chain(shared).flat_map(str::split_whitespace)
    }
}

#[rustfmt::skip]
pub static VIEWS: [Spec; 23] = [
    of_file(View::Outline, "outline", "sig", "symbols with line ranges; ,sig adds signatures"),
    of_file(View::Symbol, "symbol", "n", "one declaration: parse, Parser.parse, parse@2, or a line number").taking("NAME").writable(),
    of_file(View::Lines, "lines", "n", "those lines; .@lines,n/A-B numbers them").taking("A-B").writable(),
    of_file(View::Full, "full", "", "all lines, numbered"),
    of_file(View::Compact, "compact", "", "the same without comments"),
    of_file(View::FileWarnings, "warnings", "secrets", "hidden Unicode; ,secrets adds keys"),
    of_file(View::FileDiff, "diff", "force", ""),
    of_file(View::FileEdit, "edit", "", "").writable(),
    of_directory(View::Help, "help", "", ""),
    of_directory(View::Ls, "ls", "", "names and sizes"),
    of_directory(View::Tree, "tree", "depth= limit=", "recursive; ,depth=N").walking(),
    of_directory(View::Map, "outline", "budget=", "map of the main code; ,budget=N").walking(),
    of_directory(View::Search, "search", "regex i word smart context= scope files count limit= per-file=", "literal; options regex i word smart context=N scope files count limit=N glob=G no-ignore").taking("TEXT").walking(),
    of_directory(View::Find, "find", "limit=", "paths, fuzzy or glob").taking("QUERY").walking(),
    of_directory(View::Def, "def", "limit=", "where it is declared").taking("NAME").walking(),
    of_directory(View::Refs, "refs", "limit= per-file=", "where it is used").taking("NAME").walking(),
    of_directory(View::Warnings, "warnings", "secrets", "").walking(),
    of_directory(View::Edit, "edit", "", "write a request; read its receipt").writable(),
    of_directory(View::Diff, "diff", "id= force", "the last edit's patch"),
    of_directory(View::History, "history", "limit=", "past edits"),
    of_directory(View::Undo, "undo", "", "write last or an id").writable(),
    of_directory(View::Error, "error", "", "why the last read or write failed"),
    of_directory(View::Status, "status", "", ""),
];

pub fn views(of_file: bool) -> impl Iterator<Item = &'static Spec> {
    VIEWS.iter().filter(move |spec| spec.of_file == of_file)
}
