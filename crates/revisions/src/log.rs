//! The commits that changed a file, or some of its lines.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use lensfs_syntax::shorten;
use rustix::io::Errno;

use super::{Id, Repo, Revision};
use lensfs_text::quoting::unquote;
use lensfs_text::scan::show_line;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, Result};

/// No line of a patch starts with a NUL, and no field holds one.
const FORMAT: &str = "--format=%x00%H%x00%h%x00%at%x00%as%x00%P%x00%aN%x00%s";
const PLAIN: [&str; 8] = [
    "log",
    FORMAT,
    "--encoding=UTF-8",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-notes",
    "--no-show-signature",
];
/// Once the commits to show are found, git has this long to count the others.
const COUNTING_TIME: Duration = Duration::from_millis(300);
const LONGEST_SUBJECT: usize = 300;

pub struct Commit {
    pub id: Id,
    /// As many digits as tell it from all other objects.
    pub short_id: String,
    /// When it was authored, in seconds, and the day that was for the author.
    pub time: i64,
    pub date: String,
    pub parent: Option<Id>,
    /// These two may still hold a secret.
    pub author: String,
    subject: String,
    /// A shallow clone lacks its parents, so it seems to have added everything.
    pub ends_shallow_clone: bool,
    pub touch: Touch,
}

/// Where a commit changed what was asked for. Paths are as git names them.
#[derive(Default)]
pub struct Touch {
    pub old: Option<PathBuf>,
    pub new: Option<PathBuf>,
    pub is_copy: bool,
    /// Old and new lines, counted from 0. Empty for a whole file.
    pub lines: Vec<(Range<usize>, Range<usize>)>,
    /// The `---` and `+++` lines of a patch. `-L` does not quote names, which may hold line breaks.
    header: Vec<u8>,
}

#[derive(Default)]
pub struct CommitLog {
    /// Newest first.
    pub commits: Vec<Commit>,
    pub more: usize,
    /// There may be more than `more`.
    pub is_uncounted: bool,
    /// Why git did not come to the end.
    pub failure: Option<Failure>,
}

impl Commit {
    fn parse(line: &[u8], shallow_ends: &[Id]) -> Option<Commit> {
        let fields: Vec<&[u8]> = line.strip_prefix(b"\0")?.splitn_str(7, "\0").collect();
        let [id, short_id, time, date, parents, author, subject] = fields[..] else { return None };
        let id = Id::parse(id)?;
        Some(Commit {
            id,
            short_id: show_line(short_id),
            time: time.to_str_lossy().parse().unwrap_or(0),
            date: show_line(date),
            parent: parents.fields().next().and_then(Id::parse),
            author: show_line(author),
            subject: show_line(subject),
            ends_shallow_clone: shallow_ends.contains(&id),
            touch: Touch::default(),
        })
    }

    /// `mask` sees it whole, since a cut could leave the start of a secret.
    pub fn subject(&self, mask: impl FnOnce(String) -> String) -> String {
        shorten(&mask(self.subject.clone()), LONGEST_SUBJECT)
    }
}

impl Touch {
    /// Takes in a line of `--raw`, or of the patch that `-L` prints.
    fn note(&mut self, line: &[u8]) {
        let in_patch = |name: &[u8]| {
            let path = unquote(name.strip_suffix(b"\t").unwrap_or(name));
            path.is_relative().then(|| path.iter().skip(1).collect())
        };
        if line.starts_with(b":") {
            let mut fields = line.split_str("\t");
            let status = fields.next().and_then(|head| head.fields().last()?.first());
            let (first, second) = (fields.next().map(unquote), fields.next().map(unquote));
            self.new = second.or(first.clone()).filter(|_| status != Some(&b'D'));
            self.is_copy = status == Some(&b'C');
            self.old = first.filter(|_| status != Some(&b'A'));
        } else if let Some(ranges) = line.strip_prefix(b"@@ ") {
            let mut ranges = ranges.fields().map_while(range_in_hunk);
            self.lines.extend(ranges.next().zip(ranges.next()));
            let header = std::mem::take(&mut self.header);
            if let Some((old, new)) = header.split_once_str("\n+++ ") {
                (self.old, self.new) = (in_patch(&old[b"\n--- ".len()..]), in_patch(new));
            }
        } else if self.lines.is_empty() && (line.starts_with(b"--- ") || !self.header.is_empty()) {
            self.header.extend([b"\n", line].concat());
        }
    }
}

/// `-3,2` is lines 3 and 4.
fn range_in_hunk(word: &[u8]) -> Option<Range<usize>> {
    let word = word.get(1..)?.to_str().ok()?;
    let (first, count) = word.split_once(',').unwrap_or((word, "1"));
    let start = first.parse::<usize>().ok()?.saturating_sub(1);
    Some(start..start.checked_add(count.parse().ok()?)?)
}

impl Revision {
    /// Up to `limit` commits for a file, or for `lines` of it, counted from 0. It follows renames.
    pub fn log(
        &self,
        path: &Path,
        lines: Option<Range<usize>>,
        limit: usize,
        with_touches: bool,
        budget: &Budget<'_>,
    ) -> Result<CommitLog> {
        let (Some(id), Some(path)) = (self.id(), self.repo.git_path(path)) else {
            return Ok(CommitLog::default());
        };
        let mut words: Vec<OsString> = PLAIN.map(Into::into).into();
        let form = match (with_touches, &lines) {
            (false, _) => "--no-patch",
            (true, None) => "--raw",
            (true, Some(_)) => "--patch",
        };
        let options = [form, "--root", "--find-renames", "--src-prefix=a/", "--dst-prefix=b/"];
        words.extend(options.map(Into::into));
        words.push(id.to_string().into());
        match lines {
            None => words.extend(["--follow".into(), "--".into(), path.into()]),
            Some(lines) => {
                let range = format!("-L{},{}:", lines.start + 1, lines.end);
                let word = [range.as_bytes(), path.as_os_str().as_bytes()].concat();
                words.extend([OsStr::from_bytes(&word).into(), "--".into()]);
            }
        }
        let history = self.repo.history(words, b"", limit, budget)?;
        match history.failure {
            Some(failure) if history.commits.is_empty() => Err(failure),
            _ => Ok(history),
        }
    }
}

impl Repo {
    /// In the order given.
    pub fn commits(&self, ids: &[Id], budget: &Budget<'_>) -> Result<Vec<Commit>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let words = PLAIN.into_iter().chain(["--no-patch", "--no-walk=unsorted", "--stdin"]);
        let input: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let history =
            self.history(words.map(Into::into).collect(), input.as_bytes(), usize::MAX, budget)?;
        history.failure.map_or(Ok(history.commits), Err)
    }

    fn history(
        &self,
        words: Vec<OsString>,
        input: &[u8],
        limit: usize,
        budget: &Budget<'_>,
    ) -> Result<CommitLog> {
        let process = self.launcher.start(words, Some(input))?;
        let (mut history, shallow_ends) = (CommitLog::default(), self.shallow_ends());
        let (mut output, mut counting_since) = (process.output(budget), None::<Instant>);
        let outcome = loop {
            output.deadline(counting_since.map(|since| since + COUNTING_TIME));
            let line = match output.line() {
                Ok(Some(line)) => line,
                Ok(None) => break process.finish(budget),
                Err(failure) => break Err(failure),
            };
            match Commit::parse(&line, &shallow_ends) {
                Some(commit) if history.commits.len() < limit => {
                    budget.charge(line.len() + size_of::<Commit>());
                    history.commits.push(commit);
                }
                Some(_) => {
                    history.more += 1;
                    counting_since.get_or_insert_with(Instant::now);
                }
                None if history.more > 0 => {}
                None => history.commits.last_mut().into_iter().for_each(|it| it.touch.note(&line)),
            }
        };
        match outcome {
            Err(failure) if history.more > 0 && failure.errno() != Errno::IO => {
                history.is_uncounted = true;
            }
            outcome => history.failure = outcome.err(),
        }
        Ok(history)
    }
}
