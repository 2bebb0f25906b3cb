//! Merging the text of a file that both sides have changed.

use std::path::Path;

use bstr::ByteSlice;
use lensfs_revisions::MergeDriver;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;

use super::files::SideFile;
use super::lines::{Region, Texts};
use super::{Merge, MergeConflict, MergedContent, Reason, Sides, unions};
use crate::base::KEPT_BYTES;

/// As git judges.
fn is_binary(text: &[u8]) -> bool {
    text[..text.len().min(8000)].contains(&0)
}

/// Two additions to a text with no final newline have both changed its last line. With one, they
/// have not.
fn closed(base: Vec<u8>, sides: [&[u8]; 2]) -> Vec<u8> {
    let last = base.lines().next_back().unwrap_or_default();
    let adds_to_end = |text: &&[u8]| {
        !last.is_empty()
            && text.lines().next_back() != Some(last)
            && text.lines().any(|it| it == last)
    };
    let ending: &[u8] = if sides[0].contains_str("\r\n") { b"\r\n" } else { b"\n" };
    if !base.ends_with(b"\n") && sides.iter().all(adds_to_end) {
        [&base, ending].concat()
    } else {
        base
    }
}

fn overlap(path: &Path, own: &Document, region: &Region) -> MergeConflict {
    let lines = region.sides[0].start..region.sides[0].end.min(own.lines().count());
    let outline = own.outline().ok().filter(|_| lines.start <= lines.end);
    let symbol =
        outline.and_then(|it| Some(it.enclosing(&own.span_of_lines(&lines))?.address.clone()));
    let detail = format!("both have changed it at line {}", lines.start + 1);
    MergeConflict { path: path.into(), symbol, reason: Reason::Overlap, detail, has_markers: true }
}

impl Merge {
    /// What it is to hold in `into`, and what it would in `from`. `None` if it cannot be merged by lines.
    pub(super) fn text(
        &mut self,
        sides: Sides<'_>,
        path: &Path,
        old: Option<SideFile<'_>>,
        [from, into]: [SideFile<'_>; 2],
    ) -> Result<Option<[MergedContent; 2]>> {
        let driver = sides
            .git
            .around(Path::new(""))
            .map(|repo| repo.live_attributes(path).merge)
            .unwrap_or_default();
        let base =
            old.map_or(Ok(Some(Vec::new())), |(path, entry)| sides.base_bytes.read(path, entry))?;
        let is_small = [from, into]
            .iter()
            .all(|(_, entry)| entry.kind().is_file() && entry.size <= KEPT_BYTES);
        let all = match base.filter(|_| is_small && driver != MergeDriver::Binary) {
            Some(base) => Some([base, sides.into.read(into.0)?, sides.from.read(from.0)?]),
            None => None,
        };
        let Some([base, own, other]) = all.filter(|all| !all.iter().any(|text| is_binary(text)))
        else {
            self.refuse(
                path,
                None,
                Reason::Binary,
                "both have changed it, and it cannot be merged by lines",
            );
            return Ok(None);
        };
        let base = closed(base, [&own, &other]);
        let documents = [own, other].map(|bytes| sides.documents.uncached(path, bytes));
        let documents = documents.each_ref().map(|it| &**it);
        let texts = Texts::new(&base, documents.map(|it| &it.bytes[..]));
        let (regions, count) = (texts.regions(), self.conflicts.len());
        // With markers, then with each side's lines in the place of a conflict.
        let (mut merged, mut done, mut is_united) = ([const { Vec::new() }; 3], 0, false);
        for (index, region) in regions.iter().enumerate() {
            let room =
                done..regions.get(index + 1).map_or(texts.base.len(), |next| next.base.start);
            let (replaced, versions) = if let Some(lines) = texts.settled(region) {
                (region.base.clone(), vec![lines.concat()])
            } else if driver == MergeDriver::Union {
                (region.base.clone(), vec![texts.both(region, false)])
            } else if let Some((line, both)) = unions::union(&texts, region, room, documents) {
                is_united = true;
                (line..line, vec![both])
            } else {
                self.conflicts.push(overlap(path, documents[0], region));
                let [own, other] = [0, 1].map(|side| texts.of(side, region).concat());
                (region.base.clone(), vec![texts.both(region, true), own, other])
            };
            let unchanged =
                texts.base[std::mem::replace(&mut done, replaced.end)..replaced.start].concat();
            for (text, version) in merged.iter_mut().zip(versions.iter().cycle()) {
                text.extend(unchanged.iter().chain(version));
            }
        }
        let [marked, own, other] = merged.map(|text| [text, texts.base[done..].concat()].concat());
        let (has_conflicts, other) =
            (self.conflicts.len() > count, sides.documents.uncached(path, other));
        self.check_file(path, documents, &other, (has_conflicts, is_united))?;
        Ok(Some(match has_conflicts {
            true => [other, sides.documents.uncached(path, own)]
                .map(|it| MergedContent::Marked(marked[..].into(), it)),
            false => [MergedContent::Merged(other.clone()), MergedContent::Merged(other)],
        }))
    }
}
