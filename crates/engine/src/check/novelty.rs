//! Telling new diagnostics from old ones, though their lines have moved.
//!
//! Each old diagnostic excuses one that says the same: on its own line, wherever that is now; else
//! on a changed line with the same text, in any file; else in the lines that took the place of its own.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

use super::{Changed, Checked};
use lensfs_lsp::Diagnostic;
use lensfs_text::line_diff::changed_in;
use lensfs_workspace::source::module_name;

/// As in "first declared at a.go:12:3" and "defined on line 12".
static PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(:|\bline )\d+").expect("a constant pattern"));

/// Where a diagnostic is, in terms that both versions share.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Anchor<'a> {
    /// An unchanged line, by its number in the old version, and the offset in it.
    Kept(&'a Path, usize, Option<usize>),
    /// A changed line, by its text.
    Text(&'a [u8]),
    /// A run of changed lines, by its place among the file's runs.
    Run(&'a Path, usize),
}

/// For each round of matching, its anchor and what it says.
type MatchKeys<'a> = [Option<(Anchor<'a>, String)>; 3];

/// Gives how many it has left out.
pub fn leave_out_old(now: &mut [Checked], before: &[Checked], changed: &[Changed]) -> usize {
    let is_new = {
        let removed = changed.iter().filter(|change| matches!(change.new, Ok(None)));
        let removed: Vec<&str> = removed.filter_map(|change| module_name(&change.path)).collect();
        let mut old: Vec<MatchKeys<'_>> = Vec::new();
        for checked in before {
            // Some servers cannot be shown a removed file, and miss it in the past too.
            let is_trusted = |it: &Diagnostic| {
                let mut words =
                    it.message.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
                let is_of_import = ["import", "module", "file"]
                    .iter()
                    .any(|word| it.message.to_lowercase().contains(word));
                !(is_of_import && words.any(|word| removed.contains(&word)))
            };
            let all = checked.diagnostics.iter().zip(keys(checked, changed, true));
            old.extend(all.filter(|(it, _)| is_trusted(it)).map(|(_, keys)| keys));
        }
        let new: Vec<MatchKeys<'_>> =
            now.iter().flat_map(|checked| keys(checked, changed, false)).collect();
        let (mut is_spent, mut is_new) = (vec![false; old.len()], vec![true; new.len()]);
        for round in 0..3 {
            let mut excuses: FxHashMap<_, Vec<usize>> = FxHashMap::default();
            for (index, keys) in old.iter().enumerate().rev().filter(|(index, _)| !is_spent[*index])
            {
                keys[round].iter().for_each(|key| excuses.entry(key).or_default().push(index));
            }
            for (keys, is_new) in new.iter().zip(&mut is_new).filter(|(_, is_new)| **is_new) {
                if let Some(index) =
                    keys[round].as_ref().and_then(|key| excuses.get_mut(key)?.pop())
                {
                    (is_spent[index], *is_new) = (true, false);
                }
            }
        }
        is_new
    };
    let mut verdicts = is_new.iter();
    now.iter_mut()
        .for_each(|checked| checked.diagnostics.retain(|_| verdicts.next() == Some(&true)));
    is_new.iter().filter(|is_new| !**is_new).count()
}

fn keys<'a>(checked: &'a Checked, changed: &[Changed], is_old: bool) -> Vec<MatchKeys<'a>> {
    let (path, document) = (&*checked.file.path, &checked.file.document);
    let change = changed
        .binary_search_by(|it| (*it.path).cmp(path))
        .ok()
        .filter(|_| !checked.diagnostics.is_empty());
    let runs = change.map_or(Vec::new(), |index| {
        let [old, new] =
            changed[index].versions().map(|it| it.map_or(&[][..], |document| document.text()));
        changed_in(old, new)
    });
    let each = |diagnostic: &Diagnostic| {
        let (lines, Diagnostic { offset, severity, message, source, code }) =
            (document.lines(), diagnostic);
        let says = format!("{severity:?} {source} {code:?} {}", PLACE.replace_all(message, "$1"));
        let line = lines.line_at(*offset) - 1;
        let span = lines.after(line)..lines.after(lines.count().min(line + 1));
        let own = |(old, new): &(std::ops::Range<usize>, std::ops::Range<usize>)| {
            if is_old { old.clone() } else { new.clone() }
        };
        let place = runs.partition_point(|run| own(run).end <= line);
        let anchors = if runs.get(place).is_some_and(|run| own(run).contains(&line)) {
            [
                None,
                Some(Anchor::Text(document.text()[span].trim_ascii())),
                Some(Anchor::Run(path, place)),
            ]
        } else {
            let line = runs[..place].last().map_or(line, |run| run.0.end + line - own(run).end);
            [
                Some(Anchor::Kept(path, line, offset.checked_sub(span.start))),
                None,
                Some(Anchor::Kept(path, line, None)),
            ]
        };
        anchors.map(|anchor| Some((anchor?, says.clone())))
    };
    checked.diagnostics.iter().map(each).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use lensfs_lsp::{AskedFile, Severity};
    use lensfs_workspace::document::Document;

    /// Each file is a name, and its lines before and after with commas between them. Every `x` in
    /// them is a fault, which names its own line.
    fn check(files: &[(&str, &str, &str)], expected: &str) {
        let version = |path: &str, text: &str| {
            let document = Arc::new(Document::opaque((text.replace(',', "\n") + "\n").into()));
            let fault = |(offset, _)| {
                let message = format!("bad, see line {}", document.lines().line_at(offset));
                Diagnostic {
                    offset,
                    severity: Severity::Error,
                    message,
                    source: "test".into(),
                    code: None,
                }
            };
            let diagnostics = text.match_indices('x').map(fault).collect();
            Checked {
                file: AskedFile { path: Path::new(path).into(), document },
                diagnostics,
                doubt: None,
            }
        };
        let (before, mut now): (Vec<_>, Vec<_>) =
            files.iter().map(|(path, old, new)| (version(path, old), version(path, new))).unzip();
        let change = |(old, new): (&Checked, &Checked)| {
            let [old_version, new_version] =
                [old, new].map(|it| Ok(Some(it.file.document.clone())));
            Changed { path: old.file.path.clone(), old: old_version, new: new_version }
        };
        let changed: Vec<Changed> = before.iter().zip(&now).map(change).collect();
        leave_out_old(&mut now, &before, &changed);
        let place = |AskedFile { path, document }: &AskedFile, at| {
            format!("{}:{}", path.display(), document.lines().line_at(at))
        };
        let places = now
            .iter()
            .flat_map(|it| it.diagnostics.iter().map(|fault| place(&it.file, fault.offset)));
        assert_eq!(places.collect::<Vec<_>>().join(" "), expected);
    }

    #[test]
    fn a_fault_stays_old_when_its_line_is_shifted_edited_or_moved() {
        check(&[("a", "1,x,2", "0,0,1,x,2")], "");
        check(&[("a", "1,x = 1,2", "1,  x = 2,2")], "");
        check(&[("a", "x,1,2,3", "1,2,3,x")], "");
        check(&[("a", "1,x()", "1"), ("b", "2", "2,  x()")], "");
    }

    #[test]
    fn a_copy_is_new_and_a_mended_fault_excuses_no_other() {
        check(&[("a", "1,x,2", "x,0,1,x,2")], "a:1");
        check(&[("a", "x(),1,2,3", "y(),1,2,3,4 + x")], "a:5");
        check(&[("a", "x", "x"), ("b", "2", "2,x")], "b:2");
        check(&[("a", "1,x", "1,x x")], "a:2");
    }
}
