//! The one parser of virtual names: `[FILE].@VIEW[,OPTION[=VALUE]]…[/ARGUMENT]`.

mod options;
mod table;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use options::Options;
pub use table::{Spec, VIEWS, View, views};

use crate::failure::{Failure, Result, fail};
use crate::scan::show_line;

pub const MARKER: &[u8] = b".@";

/// One file name, cut at its marker.
pub struct Parts<'a> {
    pub file: &'a OsStr,
    pub view: &'a [u8],
    options: &'a [u8],
}

/// A virtual path, understood.
#[derive(Clone)]
pub struct Name {
    /// The file or directory that the view is of.
    pub subject: PathBuf,
    pub of_file: bool,
    pub target: Target,
}

#[derive(Clone)]
pub enum Target {
    /// `.@`
    Menu,
    /// `.@/outline`, a link to the view.
    MenuItem(&'static Spec),
    /// `.@search`, which wants an argument.
    Arguments(&'static Spec),
    View(Request),
}

#[derive(Clone)]
pub struct Request {
    pub spec: &'static Spec,
    pub options: Options,
    pub argument: Vec<u8>,
}

impl<'a> Parts<'a> {
    /// A file's name and an option's value may hold the marker too, so it is the last one that
    /// is followed by a view's name, or else simply the last.
    pub fn of(name: &'a OsStr) -> Option<Parts<'a>> {
        let name = name.as_bytes();
        let cut = |marker: usize| {
            let rest = &name[marker + MARKER.len()..];
            let (view, options) = rest.split_at(rest.find_byte(b',').unwrap_or(rest.len()));
            Parts { file: OsStr::from_bytes(&name[..marker]), view, options }
        };
        let is_known =
            |parts: &Parts<'_>| VIEWS.iter().any(|spec| spec.name.as_bytes() == parts.view);
        name.rfind_iter(MARKER).map(cut).find(is_known).or_else(|| name.rfind(MARKER).map(cut))
    }

    pub fn spec(&self) -> Option<&'static Spec> {
        views(!self.file.is_empty()).find(|spec| spec.name.as_bytes() == self.view)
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
        VIEWS.iter().any(|spec| spec.writable && spec.argument.is_none() && extends(spec))
    }

    /// The view that the name is a slip of the fingers away from.
    pub fn resembles(&self) -> Option<&'static Spec> {
        let typed = self.view.to_str().ok()?.to_ascii_lowercase();
        let distance = |spec: &&Spec| strsim::damerau_levenshtein(&typed, spec.name);
        let nearest = views(!self.file.is_empty()).chain(&VIEWS).min_by_key(distance)?;
        (distance(&nearest) <= nearest.name.len() / 3).then_some(nearest)
    }
}

impl Request {
    /// A span is writable only in its exact form.
    pub fn is_writable(&self) -> bool {
        let is_formatted =
            self.options.has("n") || (self.spec.argument.is_some() && self.options.has("json"));
        self.spec.writable && !is_formatted
    }
}

impl Name {
    /// Parses `name` in the real directory `dir`, with what follows it in the path.
    pub fn parse(dir: &Path, parts: &Parts<'_>, argument: Option<&[u8]>) -> Result<Name> {
        let of_file = !parts.file.is_empty();
        let subject = if of_file { dir.join(parts.file) } else { dir.to_owned() };
        let target = match (parts.spec(), argument) {
            (None, None) if parts.is_menu() => Target::Menu,
            (None, Some(item)) if parts.is_menu() => {
                let item = Parts { view: item, ..*parts };
                Target::MenuItem(item.spec().ok_or_else(|| unknown_view(&item))?)
            }
            (None, _) => return Err(unknown_view(parts)),
            (Some(spec), argument) => {
                let options = Options::parse(spec, parts.options.split_str(",").skip(1))?;
                match (spec.argument, argument) {
                    (Some(_), None) => Target::Arguments(spec),
                    (None, Some(_)) => fail!(NOTDIR, "{} takes no argument", spec.name),
                    _ => Target::View(Request {
                        spec,
                        options,
                        argument: decode(argument.unwrap_or_default()),
                    }),
                }
            }
        };
        Ok(Name { subject, of_file, target })
    }

    /// The name of one of the subject's views, as it stands in a directory.
    pub fn sibling(&self, spec: &Spec) -> PathBuf {
        let mut name =
            self.subject.file_name().filter(|_| self.of_file).unwrap_or_default().to_owned();
        name.push(format!(".@{}", spec.name));
        name.into()
    }
}

fn unknown_view(parts: &Parts<'_>) -> Failure {
    let of_file = !parts.file.is_empty();
    let hint = match parts.resembles() {
        Some(spec) if spec.of_file == of_file => format!("Did you mean .@{}? ", spec.name),
        Some(spec) if spec.of_file => format!("{0} is a view of a file: FILE.@{0}. ", spec.name),
        Some(spec) if spec.walks => format!(
            "{0} is a view of a directory: DIR/.@{0}, with ,glob=NAME for one file. ",
            spec.name
        ),
        Some(spec) => format!("{0} is a view of a directory: DIR/.@{0}. ", spec.name),
        None => String::new(),
    };
    let offered: Vec<&str> = views(of_file).map(|spec| spec.name).collect();
    let subject = if of_file { "file" } else { "directory" };
    let message = format!(
        "no view `{}`. {hint}A {subject} has: {}",
        show_line(parts.view),
        offered.join(" ")
    );
    Failure::new(rustix::io::Errno::NOENT, message)
}

const ESCAPES: [(&str, u8); 4] = [("%2F", b'/'), ("%2C", b','), ("%2E", b'.'), ("%25", b'%')];

fn escape_at(text: &[u8]) -> Option<u8> {
    let head = text.get(..3)?;
    ESCAPES
        .iter()
        .find(|(escape, _)| head.eq_ignore_ascii_case(escape.as_bytes()))
        .map(|(_, byte)| *byte)
}

pub fn decode(mut text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(text.len());
    while let Some(&first) = text.first() {
        let escaped = escape_at(text);
        decoded.push(escaped.unwrap_or(first));
        text = &text[if escaped.is_some() { 3 } else { 1 }..];
    }
    decoded
}

/// An argument as a file name.
pub fn encode(text: &str) -> String {
    let one = |(at, c): (usize, char)| match c {
        '/' => "%2F".to_owned(),
        '%' if escape_at(&text.as_bytes()[at..]).is_some() => "%25".to_owned(),
        _ => c.to_string(),
    };
    text.char_indices().map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_round_trip_and_other_percents_stay() {
        assert_eq!(decode(b"a%2Fb%2c%2E%25 %d%2"), b"a/b,.% %d%2");
        for text in ["a/b", "100%", "%2F", "%%25/"] {
            assert_eq!(decode(encode(text).as_bytes()), text.as_bytes());
        }
    }

    #[test]
    fn the_marker_may_stand_in_a_file_name_or_a_value() {
        let cut = |name: &'static str| {
            Parts::of(name.as_ref())
                .map(|parts| (parts.file.to_str().unwrap(), parts.view.to_str().unwrap()))
        };
        assert_eq!(cut("a.@b.rs.@outline,sig"), Some(("a.@b.rs", "outline")));
        assert_eq!(cut(".@search,glob=*.@x"), Some(("", "search")));
        assert_eq!(cut("icon.@2x.png"), Some(("icon", "2x.png")));
        assert_eq!(cut("a@b"), None);
    }
}
