//! The one parser of virtual names: `[FILE].@VIEW[,OPTION[=VALUE]]…[/ARGUMENT]`.

mod classify;
mod options;
mod spec;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

pub use classify::{Claim, Namespace, Split};
pub use options::Options;
pub use spec::{Cost, Spec, Specs, Subject};

pub use crate::escapes::{decode, encode};
use crate::failure::{Failure, Result, fail};
use lensfs_text::scan::show_line;

pub const MARKER: &[u8] = b".@";

/// One file name, cut at its marker.
pub struct Parts<'a> {
    pub file: &'a OsStr,
    pub view: &'a [u8],
    options: &'a [u8],
    specs: Specs,
}

/// A virtual path, understood but for its options, which are the view's to read.
pub struct ViewName {
    /// The file or directory that the view is of.
    pub path: PathBuf,
    pub subject: Subject,
    pub target: Target,
    /// Empty, or from the first comma on.
    pub options: Vec<u8>,
}

pub enum Target {
    /// `.@`
    Menu,
    /// `.@/outline`, a link to the view.
    MenuItem(&'static Spec),
    /// `.@search`, which wants an argument.
    Arguments(&'static Spec),
    /// With its argument, still escaped, which is empty if it takes none.
    View(&'static Spec, Vec<u8>),
}

impl<'a> Parts<'a> {
    /// A file's name and an option's value may hold the marker too, so it is the last one that
    /// is followed by a view's name, or else simply the last.
    pub fn of(name: &'a OsStr, specs: Specs) -> Option<Parts<'a>> {
        let name = name.as_bytes();
        let cut = |marker: usize| {
            let rest = &name[marker + MARKER.len()..];
            let (view, options) = rest.split_at(rest.find_byte(b',').unwrap_or(rest.len()));
            Parts { file: OsStr::from_bytes(&name[..marker]), view, options, specs }
        };
        let is_known =
            |parts: &Parts<'_>| specs.all().any(|spec| spec.name.as_bytes() == parts.view);
        name.rfind_iter(MARKER).map(cut).find(is_known).or_else(|| name.rfind(MARKER).map(cut))
    }

    fn subject(&self) -> Subject {
        if self.file.is_empty() { Subject::Directory } else { Subject::File }
    }

    /// Whether it names a view, or the list of them.
    pub fn is_view(&self) -> bool {
        self.spec().is_some() || self.is_menu()
    }

    pub fn spec(&self) -> Option<&'static Spec> {
        self.specs.of(self.subject()).find(|spec| spec.name.as_bytes() == self.view)
    }

    pub fn is_menu(&self) -> bool {
        self.view.is_empty() && self.options.is_empty()
    }

    /// Whether it is a writable view's name with a suffix, as temporary files have.
    pub fn extends_writable(&self) -> bool {
        let extends = |spec: &Spec| match self.view.strip_prefix(spec.name.as_bytes()) {
            Some([]) => self.options.contains_str(".tmp"),
            suffix => suffix.is_some_and(|suffix| !suffix[0].is_ascii_alphanumeric()),
        };
        self.specs.all().any(|spec| spec.writable && spec.argument.is_none() && extends(spec))
    }

    /// The view that the name is a slip of the fingers away from.
    pub fn resembles(&self) -> Option<&'static Spec> {
        let typed = self.view.to_str().ok()?.to_ascii_lowercase();
        let distance = |spec: &&Spec| strsim::damerau_levenshtein(&typed, spec.name);
        let nearest = self.specs.of(self.subject()).chain(self.specs.all()).min_by_key(distance)?;
        (distance(&nearest) <= nearest.name.len() / 3).then_some(nearest)
    }
}

impl ViewName {
    /// Parses `name` in the real directory `dir`, with what follows it in the path.
    pub fn parse(dir: &Path, parts: &Parts<'_>, argument: Option<&[u8]>) -> Result<ViewName> {
        let subject = parts.subject();
        let path = if subject == Subject::File { dir.join(parts.file) } else { dir.to_owned() };
        if let Some(spec) = parts.spec().filter(|spec| spec.may_take_argument()) {
            return ViewName::with_optional_argument(path, spec, parts.options, argument);
        }
        let target = match (parts.spec(), argument) {
            (None, None) if parts.is_menu() => Target::Menu,
            (None, Some(item)) if parts.is_menu() => {
                let item = Parts { view: item, ..*parts };
                Target::MenuItem(item.spec().ok_or_else(|| unknown_view(&item))?)
            }
            (None, _) => return Err(unknown_view(parts)),
            (Some(spec), None) if spec.argument.is_some() => Target::Arguments(spec),
            (Some(spec), Some(_)) if spec.argument.is_none() => {
                fail!(NOTDIR, "{} takes no argument", spec.name)
            }
            (Some(spec), argument) => Target::View(spec, argument.unwrap_or_default().into()),
        };
        Ok(ViewName { path, subject, target, options: parts.options.into() })
    }

    /// `,of=ARGUMENT` says the same as `/ARGUMENT`, in a name that is always a file.
    fn with_optional_argument(
        path: PathBuf,
        spec: &'static Spec,
        options: &[u8],
        argument: Option<&[u8]>,
    ) -> Result<ViewName> {
        let (mut arguments, mut others) = (Vec::from_iter(argument), Vec::new());
        for option in options.split_str(",").skip(1) {
            match option.strip_prefix(b"of=") {
                Some(argument) => arguments.push(argument),
                None => others.extend([b",", option].concat()),
            }
        }
        if arguments.len() > 1 {
            fail!(INVAL, "`of` stands for what follows the `/`; give only one");
        }
        let target = Target::View(spec, arguments.concat());
        Ok(ViewName { path, subject: spec.subject, target, options: others })
    }

    /// The name of one of the subject's views, as it stands in a directory.
    pub fn sibling(&self, spec: &Spec) -> PathBuf {
        let mut name = self
            .path
            .file_name()
            .filter(|_| self.subject == Subject::File)
            .unwrap_or_default()
            .to_owned();
        name.push(format!(".@{}", spec.name));
        name.into()
    }
}

fn unknown_view(parts: &Parts<'_>) -> Failure {
    let hint = match parts.resembles() {
        Some(spec) if spec.subject == parts.subject() => format!("Did you mean .@{}? ", spec.name),
        Some(spec) if spec.subject == Subject::File => {
            format!("{0} is a view of a file: FILE.@{0}. ", spec.name)
        }
        Some(spec) if spec.cost == Cost::Walk || spec.is_query() => format!(
            "{0} is a view of a directory: DIR/.@{0}, with ,glob=NAME for one file. ",
            spec.name
        ),
        Some(spec) => format!("{0} is a view of a directory: DIR/.@{0}. ", spec.name),
        None => String::new(),
    };
    let offered: Vec<&str> = parts.specs.of(parts.subject()).map(|spec| spec.name).collect();
    let subject = if parts.subject() == Subject::File { "file" } else { "directory" };
    let message = format!(
        "no view `{}`. {hint}A {subject} has: {}",
        show_line(parts.view),
        offered.join(" ")
    );
    Failure::new(rustix::io::Errno::NOENT, message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OUTLINE: Spec = Spec {
        name: "outline",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "",
    };
    const SEARCH: Spec = Spec {
        name: "search",
        subject: Subject::Directory,
        argument: Some("TEXT"),
        cost: Cost::Walk,
        ..OUTLINE
    };
    const SPECS: Specs = Specs(&[OUTLINE, SEARCH]);

    /// The subject, then what is meant or wrong.
    fn check(path: &str, expected: &str) {
        let (name, argument) =
            path.split_once('/').map_or((path, None), |(name, rest)| (name, Some(rest.as_bytes())));
        let found = match ViewName::parse(
            Path::new("d"),
            &Parts::of(name.as_ref(), SPECS).unwrap(),
            argument,
        ) {
            Err(failure) => failure.message(),
            Ok(ViewName { path, target, options, .. }) => {
                let target = match target {
                    Target::Menu => "menu".into(),
                    Target::MenuItem(spec) => format!("link to {}", spec.name),
                    Target::Arguments(spec) => format!("arguments of {}", spec.name),
                    Target::View(spec, argument) => {
                        format!("{}({})", spec.name, decode(&argument).as_bstr())
                    }
                };
                format!("{} {target}{}", path.display(), options.as_bstr())
            }
        };
        assert_eq!(found, expected);
    }

    #[test]
    fn each_form_of_name_is_understood() {
        check("a.rs.@outline,sig", "d/a.rs outline(),sig");
        check(".@", "d menu");
        check("a.@/outline", "d/a link to outline");
        check(".@search,i", "d arguments of search,i");
        check(".@search/a%2Fb/c", "d search(a/b/c)");
    }

    #[test]
    fn a_wrong_name_gets_the_nearest_right_one() {
        check("a.@outline/x", "outline takes no argument");
        check(".@serach", "no view `serach`. Did you mean .@search? A directory has: search");
        check(
            ".@outline",
            "no view `outline`. outline is a view of a file: FILE.@outline. A directory has: search",
        );
        check(
            "a.@search",
            "no view `search`. search is a view of a directory: DIR/.@search, with ,glob=NAME for one file. A file has: outline",
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_argument_survives_as_one_file_name(text in "[a/%2FfCE5.,é]{0,12}") {
            prop_assert!(!encode(&text).contains('/'));
            prop_assert_eq!(decode(encode(&text).as_bytes()), text.as_bytes());
        }

        #[test]
        fn a_name_is_cut_into_its_very_parts(name in r"(\.@|\.|@|,|=|a|é|outline|search){0,8}") {
            let Some(parts) = Parts::of(name.as_ref(), SPECS) else {
                prop_assert!(!name.contains(".@"));
                return Ok(());
            };
            prop_assert_eq!([parts.file.as_bytes(), MARKER, parts.view, parts.options].concat(), name.as_bytes());
        }
    }

    #[test]
    fn other_percent_signs_stay() {
        assert_eq!(decode(b"a%2Fb%2c%2E%25 %d%2"), b"a/b,.% %d%2");
    }

    #[test]
    fn the_marker_may_stand_in_a_file_name_or_a_value() {
        let cut = |name: &'static str| {
            Parts::of(name.as_ref(), SPECS)
                .map(|parts| (parts.file.to_str().unwrap(), parts.view.to_str().unwrap()))
        };
        assert_eq!(cut("a.@b.rs.@outline,sig"), Some(("a.@b.rs", "outline")));
        assert_eq!(cut(".@search,glob=*.@x"), Some(("", "search")));
        assert_eq!(cut("icon.@2x.png"), Some(("icon", "2x.png")));
        assert_eq!(cut("a@b"), None);
    }
}
