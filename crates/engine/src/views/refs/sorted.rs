//! The uses of a qualified name: the sure ones, the doubtful ones by receiver, and a count of the rest.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::views::Context;
use crate::views::walks::matches::{MatchingLines, capped};
use lensfs_references::{Certainty, Sorted, Use, describe, full_name, groups, places};
use lensfs_search::{FileHits, Found, Hit, is_aside};
use lensfs_text::scan::{counted, show_line, show_path};
use lensfs_workspace::failure::{Result, fail};

const SHOWN_GROUPS: usize = 8;
const SAMPLES: usize = 2;
const MOST_DECLARATIONS: usize = 12;
/// With no limit given, certain uses past this many are shown as line numbers alone.
const SPELLED_OUT: usize = 20;
const MOST_NUMBERED: usize = 500;

pub struct SortedUses {
    sorted: Sorted,
    listed: MatchingLines,
    /// For each file of `listed`, the use that each of its hits is.
    uses: BTreeMap<Arc<Path>, Vec<usize>>,
    /// The sure uses that are not spelled out.
    numbered: Vec<usize>,
    is_one_group: bool,
    mask_secrets: bool,
}

impl SortedUses {
    pub fn new(
        sorted: Sorted,
        via: &[String],
        caps: (Option<usize>, Option<usize>),
        context: &Context<'_>,
    ) -> Result<SortedUses> {
        let (mask_secrets, groups) = (context.workspace.secrets, groups(&sorted));
        if let Some(unknown) =
            via.iter().find(|it| !groups.iter().any(|group| group.receiver == *it))
        {
            let there = describe(&groups, 0, 0, mask_secrets);
            let there = if there.is_empty() { "none" } else { there.trim_end() };
            fail!(
                NOENT,
                "no doubtful use has the receiver `{}`; there is {there}",
                show_line(unknown.as_bytes())
            );
        }
        let is_listed = |it: &Use| match it.certainty {
            Certainty::Sure => via.is_empty() && !it.is_declaration,
            Certainty::Doubtful if via.is_empty() => context.is_json,
            Certainty::Doubtful => via.contains(&it.receiver),
            Certainty::Anothers => false,
        };
        let mut wanted: Vec<usize> =
            (0..sorted.uses.len()).filter(|it| is_listed(&sorted.uses[*it])).collect();
        let row = |index: &usize| {
            let found = &sorted.uses[*index];
            let group = (found.certainty == Certainty::Doubtful).then_some(&found.receiver);
            (found.certainty, &found.spot.path, found.spot.line(), group)
        };
        // The limits keep certain uses first, and among those the ones in main code.
        wanted.sort_by_cached_key(|it| (row(it).0, is_aside(row(it).1), row(it)));
        wanted.dedup_by_key(|it| row(it));
        let is_summary = caps == (None, None) && via.is_empty() && !context.is_json;
        let mut numbered =
            wanted.split_off(if is_summary { SPELLED_OUT.min(wanted.len()) } else { wanted.len() });
        numbered.sort_unstable();
        let shape = capped(caps.0, caps.1);
        let (mut files, mut room, mut limited) = (BTreeMap::new(), shape.limit, false);
        for index in wanted {
            let path = &sorted.uses[index].spot.path;
            if room == 0 && !files.contains_key(path) {
                limited = true;
                continue;
            }
            let (kept, all): &mut (Vec<usize>, usize) = files.entry(path.clone()).or_default();
            *all += 1;
            limited |= room == 0 && kept.len() < shape.per_file;
            if room > 0 && kept.len() < shape.per_file {
                kept.push(index);
                room -= 1;
            }
        }
        files.values_mut().for_each(|(kept, _)| kept.sort_unstable());
        let hit = |index: &usize| {
            let spot = &sorted.uses[*index].spot;
            let around = spot.document.outline().ok().and_then(|it| it.enclosing(&spot.span));
            // The name of a test costs more than it tells.
            let around = around.filter(|_| context.is_json || !is_aside(&spot.path));
            Hit { scope: around.map(|symbol| symbol.address.clone()), ..spot.hit(mask_secrets) }
        };
        let found = Found {
            files: (files.iter())
                .map(|(path, (kept, all))| FileHits {
                    path: path.clone(),
                    hits: kept.iter().map(hit).collect(),
                    matches: *all,
                })
                .collect(),
            limited,
            skipped: sorted.skipped.clone(),
            partial: sorted.partial.clone(),
        };
        Ok(SortedUses {
            listed: MatchingLines::new(found, shape, context),
            uses: files.into_iter().map(|(path, (kept, _))| (path, kept)).collect(),
            numbered,
            is_one_group: !via.is_empty(),
            sorted,
            mask_secrets,
        })
    }

    fn declarations(&self) -> impl Iterator<Item = &Use> {
        self.sorted.with(Certainty::Sure).filter(|it| it.is_declaration)
    }

    pub fn text(&self) -> String {
        if self.is_one_group {
            return self.listed.text("doubtful use", "");
        }
        let (mut text, groups) = (String::new(), groups(&self.sorted));
        if self.declarations().next().is_some() {
            let spots = self.declarations().map(|it| &it.spot);
            text += &format!("declared at {}\n", places(spots, MOST_DECLARATIONS));
        }
        text += &self.listed.lines();
        let mut rest = String::new();
        if !self.numbered.is_empty() {
            let spots = self.numbered.iter().map(|it| &self.sorted.uses[*it].spot);
            text += &format!("also (,limit=0 shows them) {}\n", places(spots, MOST_NUMBERED));
        }
        if !groups.is_empty() {
            text += "doubtful, by receiver (,via=R lists one):\n";
            text += &describe(&groups, SHOWN_GROUPS, SAMPLES, self.mask_secrets);
            text += &self.sorted.why_unasked();
            rest +=
                &format!(", {} doubtful", groups.iter().map(|it| it.spots.len()).sum::<usize>());
        }
        if let count @ 1.. = self.sorted.anothers() {
            rest += &format!(", {count} another's");
        }
        if let count @ 1.. = self.sorted.mentions.len() {
            rest += &format!(", {count} in text");
        }
        let is_empty = self.listed.files.is_empty() && groups.is_empty();
        let listed: usize = self.listed.files.iter().map(|file| file.matches).sum();
        let sure = counted(listed + self.numbered.len(), "sure use");
        text + &self.listed.last_line(&sure, &rest, is_empty)
    }

    pub fn json(&self) -> Value {
        let mut value = self.listed.json(|file, row| {
            for (place, index) in self.uses[&file.path].iter().enumerate() {
                let (found, one) = (&self.sorted.uses[*index], &mut row["matches"][place]);
                let is_sure = found.certainty == Certainty::Sure;
                one["certainty"] = json!(if is_sure { "sure" } else { "doubtful" });
                one["receiver"] = json!(found.receiver);
            }
        });
        let groups = groups(&self.sorted).into_iter();
        value["doubtful"] =
            groups.map(|it| json!({ "receiver": it.receiver, "count": it.spots.len() })).collect();
        value["anothers"] = self.sorted.anothers().into();
        value["unasked"] = json!(self.sorted.unasked);
        value["mentions"] = self.sorted.mentions.len().into();
        let declaration = |Use { spot, .. }: &Use| json!({ "path": show_path(&spot.path), "line": spot.line(), "name": spot.declared().map(full_name) });
        value["declarations"] = self.declarations().map(declaration).collect();
        value
    }
}
