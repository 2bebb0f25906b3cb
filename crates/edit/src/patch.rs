//! Changes as a patch that `git apply` takes.

use std::io::Write;
use std::path::Path;

use super::change::{Change, REGULAR, Version};
use lensfs_text::line_diff::Run;
use lensfs_text::lines;
use lensfs_text::quoting::quote;
use lensfs_text::scan::Encoding;

#[derive(Clone, Copy)]
pub struct Style {
    pub context: usize,
    pub mask_secrets: bool,
    /// Whether a binary file gets hunks too.
    pub binary: bool,
    /// Whether to leave out the `diff --git` lines where a plain diff says all.
    pub terse: bool,
}

/// For a workspace that is `prefix` in a repository.
///
/// There, `git apply` reads the paths of a plain diff from the working directory, as `patch` does.
/// Those under `diff --git` it reads from the top, and it skips in silence what is not below.
pub fn patch_below(prefix: &Path, changes: &[&Change], style: Style) -> Vec<u8> {
    let is_plain = |change: &&Change| {
        let keeps_name_and_mode = match (&change.before, &change.after) {
            (Some(old), Some(new)) => {
                old.path == new.path && old.metadata.git_mode() == new.metadata.git_mode()
            }
            (_, new) => new.as_ref().is_none_or(|new| new.metadata.git_mode() == REGULAR),
        };
        let has_link = change.before.iter().any(|old| old.metadata.is_link());
        // git would take such a path to start at the top.
        let repeats_prefix = change.path().starts_with(prefix);
        keeps_name_and_mode && !has_link && !repeats_prefix && !change.runs().is_empty()
    };
    match changes.iter().all(is_plain) {
        true => write(changes, style, Path::new(""), false),
        false => write(changes, style, prefix, true),
    }
}

pub fn patch(changes: &[&Change], style: Style) -> Vec<u8> {
    let is_plain = |change: &&Change| {
        change.rewrites().is_some_and(|(old, new)| {
            old.path == new.path
                && old.metadata.mode == new.metadata.mode
                && !old.metadata.is_link()
        })
    };
    write(changes, style, Path::new(""), !style.terse || !changes.iter().all(is_plain))
}

fn write(changes: &[&Change], style: Style, root: &Path, is_git: bool) -> Vec<u8> {
    let mut out = Vec::new();
    // A file that gives way to a link or a directory must go before those come.
    let (removed, others): (Vec<&Change>, Vec<&Change>) =
        changes.iter().partition(|change| change.after.is_none());
    for change in removed.into_iter().chain(others) {
        if is_git {
            git_header(&mut out, change, root);
        }
        if !change.runs().is_empty() {
            body(&mut out, change, style, root);
        }
    }
    out
}

fn git_header(out: &mut Vec<u8>, change: &Change, root: &Path) {
    let old_path = &root.join(change.before.as_ref().map_or(change.path(), |old| &old.path));
    let new_path = &root.join(change.path());
    let mode = |side: &Option<Version>| side.as_ref().map(|version| version.metadata.git_mode());
    let modes = match (mode(&change.before), mode(&change.after)) {
        (None, Some(new)) => format!("new file mode {new:o}\n"),
        (Some(old), None) => format!("deleted file mode {old:o}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => String::new(),
    };
    let _ = write!(out, "diff --git {} {}\n{modes}", quote("a/", old_path), quote("b/", new_path));
    if old_path != new_path {
        let _ =
            write!(out, "rename from {}\nrename to {}\n", quote("", old_path), quote("", new_path));
    }
}

fn body(out: &mut Vec<u8>, change: &Change, style: Style, root: &Path) {
    let name = |prefix, side: &Option<Version>| {
        side.as_ref().map_or("/dev/null".into(), |version| quote(prefix, &root.join(&version.path)))
    };
    let (old_name, new_name) = (name("a/", &change.before), name("b/", &change.after));
    let is_text = |version: &Version| version.document.encoding == Encoding::Plain;
    if !style.binary && !change.before.iter().chain(&change.after).all(is_text) {
        let _ = writeln!(out, "Binary files {old_name} and {new_name} differ");
        return;
    }
    // A tab tells `patch` where a name with spaces ends.
    let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
    let _ = write!(out, "--- {old_name}{}\n+++ {new_name}{}\n", end(&old_name), end(&new_name));
    // Only the lines that the hunks reach are split. The rest are left empty.
    let (first, last) = (&change.runs()[0], &change.runs()[change.runs().len() - 1]);
    let (above, end) =
        (first.0.start.saturating_sub(style.context), last.0.end.max(last.1.end) + style.context);
    let [old, new] = [&change.before, &change.after].map(|side| {
        let text = side.as_ref().map(|version| {
            if is_text(version) {
                version.document.shown(style.mask_secrets)
            } else {
                version.bytes()
            }
        });
        let reached = lines::split(lines::skip(text.unwrap_or_default(), above)).take(end - above);
        std::iter::repeat_n(&[][..], above).chain(reached).collect::<Vec<&[u8]>>()
    });
    for runs in
        change.runs().chunk_by(|(one, _), (next, _)| next.start - one.end <= 2 * style.context)
    {
        hunk(out, runs, (&old, &new), style.context);
    }
}

/// One hunk for these runs of the two sides' lines.
pub fn hunk(out: &mut Vec<u8>, runs: &[Run], (old, new): (&[&[u8]], &[&[u8]]), context: usize) {
    let (first, last) = (&runs[0], &runs[runs.len() - 1]);
    let (above, below) = (context.min(first.0.start), context.min(old.len() - last.0.end));
    let range = |start: usize, end: usize| match end + below + above - start {
        0 => format!("{start},0"),
        1 => format!("{}", start - above + 1),
        count => format!("{},{count}", start - above + 1),
    };
    let _ = writeln!(
        out,
        "@@ -{} +{} @@",
        range(first.0.start, last.0.end),
        range(first.1.start, last.1.end)
    );
    let mut put = |sign: u8, lines: &[&[u8]]| {
        for line in lines {
            out.push(sign);
            out.extend_from_slice(line);
            if !line.ends_with(b"\n") {
                out.extend_from_slice(b"\n\\ No newline at end of file\n");
            }
        }
    };
    let mut at = first.0.start - above;
    for (removed, added) in runs {
        put(b' ', &old[at..removed.start]);
        put(b'-', &old[removed.clone()]);
        put(b'+', &new[added.clone()]);
        at = removed.end;
    }
    put(b' ', &old[at..at + below]);
}
