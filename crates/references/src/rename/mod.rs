//! What a rename changes.
//!
//! The rule is that no name may come to mean something else. `recheck` holds a plan to that by
//! resolving again. `clash` and `spelling` know what resolving cannot see: names from outside the
//! workspace, and spellings that a language acts on. `unchecked` names what none of them can see.

mod clash;
mod components;
mod leftovers;
mod recheck;
mod spelling;
mod unchecked;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_syntax::bindings::{BindingKind, Ecosystem, Separator, Term};
use lensfs_text::words::is_name_byte;

pub use leftovers::ReplacedText;

use super::candidates::{Candidates, is_code, spots};
use super::groups::{describe, groups, places, sample};
use super::oracle::settle;
use super::resolve::{PlannedFiles, Program};
use super::sort::{declaration_at, sort};
use super::{Certainty, Oracle, Sorted, Spot, Use, full_name, is_declaration};
use lensfs_search::Query;
use lensfs_text::scan::{counted, show_line, show_path};
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::outline::Symbol;

/// A refusal shows lines of so many groups.
const SHOWN_GROUPS: usize = 40;
const SAMPLES: usize = 3;
const MOST_LISTED: usize = 12;

#[derive(Clone)]
pub struct Renaming {
    pub symbol: String,
    pub to: String,
    /// The doubtful uses to take, by receiver or as `PATH:LINE`. With `None`, there may be none.
    pub via: Option<Vec<String>>,
}

/// The new text for spans of each file, and the version that the spans are of.
type Replacements = BTreeMap<Arc<Path>, (Arc<Document>, Vec<(Range<usize>, Vec<u8>)>)>;

pub struct Renamed {
    /// The name as it was.
    pub word: String,
    /// With its owners.
    pub new_name: String,
    pub files: Replacements,
    /// Where the declaration's file must go.
    pub new_path: Option<PathBuf>,
    /// For the receipt.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Renaming {
    /// `force` skips the checks for clashes.
    pub fn plan(
        &self,
        query: Query<'_>,
        (path, document): (&Path, &Arc<Document>),
        oracle: Oracle<'_>,
        replaced: &[ReplacedText],
        force: bool,
    ) -> Result<Renamed> {
        let (program, path) = (Program::new(query, PlannedFiles::new()), Arc::from(path));
        program.adopt(&path, document.clone());
        let (symbol, targets) = self.targets(&path, document)?;
        let (name, word) = (show_line(full_name(symbol).as_bytes()), targets[0].word());
        self.check_names(&program, &targets[0])?;
        let mut candidates = Candidates::with_word(&program, query, &word)?;
        // An ignored file is not searched, but may be named.
        if let Err(place) = candidates.files.binary_search_by(|it| it.0.cmp(&path)) {
            candidates.files.insert(place, (path.clone(), document.clone()));
        }
        let (mut sorted, family) = sort(&program, &targets, &candidates);
        let proven = sorted.uses.chunk_by(|a, b| a.spot.is_at(&b.spot));
        let proven =
            proven.filter(|halves| halves.iter().all(|it| it.certainty != Certainty::Doubtful));
        let proven: Vec<Spot> = proven.map(|halves| halves[0].spot.clone()).collect();
        let has_doubts = sorted.with(Certainty::Doubtful).next().is_some();
        settle(&mut sorted, &family, oracle);
        sorted.mentions.retain(|it| !replaced.iter().any(|text| text.removes(it)));
        check_time(query)?;
        if !sorted.with(Certainty::Sure).any(|it| it.spot.is_at(&targets[0])) {
            fail!(INVAL, "the name of `{name}` is no plain word; use `old`");
        }
        let is_rust = family.sure.iter().any(|it| it.file.ecosystem == Ecosystem::Rust);
        if let Some(base) = family.foreign_bases.first().filter(|_| is_rust && !force) {
            fail!(INVAL, "`{name}` implements `{base}`, which is declared outside the workspace");
        }
        let new = self.new_word();
        let refuse = |fault: Option<(Spot, &str)>| -> Result<()> {
            let Some((spot, why)) = fault else { return Ok(()) };
            fail!(
                EXIST,
                "`{new}` {why}:\n{}:{}:{}\nChoose another name, or give force.",
                show_path(&spot.path),
                spot.line(),
                sample(&spot, query.workspace.secrets)
            );
        };
        // What no answer could save is not asked about.
        if !force && has_doubts {
            refuse(spelling::fault(&program, &sorted, &targets[0], new))?;
        }
        let taken = self.take(&mut sorted, &name, query.workspace.secrets)?;
        let files = replacements(&program, &sorted, &targets[0], new)?;
        let namesakes = Candidates::with_word(&program, query, new)?.files;
        let existing: Vec<Spot> =
            namesakes.iter().flat_map(|(path, it)| spots(path, it, new)).collect();
        let fault = || {
            spelling::fault(&program, &sorted, &targets[0], new)
                .or_else(|| clash::find(&program, &family, &sorted, &targets[0], (new, &existing)))
                .or_else(|| {
                    recheck::changed_meaning(
                        &program,
                        &files,
                        proven.iter().chain(&existing),
                        has_doubts,
                    )
                })
        };
        let fault = (!force).then(fault).flatten();
        check_time(query)?;
        refuse(fault)?;
        let count = files.values().map(|(_, spans)| spans.len()).sum();
        let mut notes = vec![self.summary(&sorted, &name, (count, taken))];
        let rename = unchecked::Rename {
            program: &program,
            family: &family,
            sorted: &sorted,
            target: &targets[0],
            new,
        };
        notes.extend(leftovers::notes(
            &sorted,
            &rename.unchecked(taken > 0),
            query.workspace.secrets,
        ));
        let mut warnings = leftovers::warnings(&sorted, &family, &name, query.workspace.secrets);
        let rivals = places(existing.iter().filter(|it| rename.may_be_rival(it)), MOST_LISTED);
        warnings.extend((!rivals.is_empty()).then(|| {
            format!(
                "name_in_use: `{new}` was in use already, and one may now hide the other: {rivals}"
            )
        }));
        let new_name = [name.strip_suffix(&word).unwrap_or(&name), self.new_word()].concat();
        let new_path = spelling::new_path(&targets[0], new);
        Ok(Renamed { word, new_name, files, new_path, notes, warnings })
    }

    /// The mark of a private name stays where it is.
    fn new_word(&self) -> &str {
        self.to.strip_prefix('#').unwrap_or(&self.to)
    }

    /// The symbol, and the names in it, in its overloads and in its constructors.
    fn targets<'d>(
        &self,
        path: &Arc<Path>,
        document: &'d Arc<Document>,
    ) -> Result<(&'d Symbol, Vec<Spot>)> {
        let outline = document.outline()?;
        let symbol = match outline.overloads(&self.symbol) {
            Some((first, _)) => first,
            None => outline.resolve(&self.symbol, document.lines())?,
        };
        let own = Spot::naming(path, document, symbol);
        let word = own.word();
        if !is_code(document)
            || !is_declaration(symbol)
            || !word.bytes().any(|it| is_name_byte(&it))
        {
            fail!(INVAL, "`rename` is for a name that code declares; use `old` for other text");
        }
        let has_bindings = document.language.is_some_and(|it| it.ecosystem().is_some());
        let (name, constructor) = (full_name(symbol), format!("{}.{word}", full_name(symbol)));
        let is_same = |it: &&Symbol| {
            let is_overload = it.is_member == symbol.is_member && it.parent == symbol.parent;
            !has_bindings
                && (full_name(it) == name && is_overload
                    || constructor.ends_with(full_name(it)) && it.depth > symbol.depth)
        };
        let others =
            outline.named(&word).filter(is_same).map(|it| Spot::naming(path, document, it));
        Ok((symbol, std::iter::once(own).chain(others).collect()))
    }

    fn check_names(&self, program: &Program<'_>, target: &Spot) -> Result<()> {
        let (new, word) = (self.new_word(), target.word());
        // Ruby's names may end in a mark.
        let letters =
            new.strip_suffix(['?', '!']).filter(|_| word.ends_with(['?', '!'])).unwrap_or(new);
        if letters.starts_with(|c: char| c.is_ascii_digit())
            || letters.is_empty()
            || !letters.chars().all(|c| c.is_alphanumeric() || "_$".contains(c))
        {
            fail!(
                INVAL,
                "`to` is the new name alone, and `{}` is none",
                show_line(self.to.as_bytes())
            );
        }
        if new == word {
            fail!(INVAL, "it is called `{new}` already");
        }
        let Some(declared) = declaration_at(program, target) else { return Ok(()) };
        match (declared.binding().kind, &declared.file.bindings[declared.binding().value]) {
            (BindingKind::Import, _) => {
                fail!(INVAL, "`{word}` is only imported here; rename it where it is declared")
            }
            (_, Term::Submodule(..)) => {
                fail!(
                    INVAL,
                    "`{word}` is a file's name too; move the file, and use `old` with `glob`"
                )
            }
            _ => Ok(()),
        }
    }

    /// Makes the uses that `via` names sure, and counts them.
    fn take(&self, sorted: &mut Sorted, name: &str, mask_secrets: bool) -> Result<usize> {
        let paths: BTreeSet<Arc<Path>> =
            sorted.uses.iter().map(|it| it.spot.path.clone()).collect();
        // The end of a path will do, if it is that of only one.
        let is_file = |path: &str, own: &Path| {
            own == Path::new(path)
                || own.ends_with(path) && paths.iter().filter(|it| it.ends_with(path)).count() == 1
        };
        let names = |entry: &str, found: &Use| {
            entry == found.receiver
                || entry.rsplit_once(':').is_some_and(|(path, line)| {
                    line.parse() == Ok(found.spot.line()) && is_file(path, &found.spot.path)
                })
        };
        let (groups, via) = (groups(sorted), self.via.as_deref().unwrap_or_default());
        let listed =
            || describe(&groups, SHOWN_GROUPS, SAMPLES, mask_secrets) + &sorted.why_unasked();
        if self.via.is_none() && !groups.is_empty() {
            let text = leftovers::likely_text(sorted, mask_secrets)
                .map(|text| format!("\nThe same request can mend, with `old`, the {text}"));
            fail!(
                INVAL,
                "`{name}` has {} and these doubtful ones, by receiver:\n{}Send it again with \"via\":[…], naming the receivers (or PATH:LINE) that are `{name}`; [] takes none.{}",
                counted(
                    sorted.with(Certainty::Sure).filter(|it| !it.is_declaration).count(),
                    "sure use"
                ),
                listed(),
                text.unwrap_or_default()
            );
        }
        // One whose uses are all proven is no slip: a language server may have settled them since.
        if let Some(unknown) =
            via.iter().find(|entry| !sorted.uses.iter().any(|it| names(entry, it)))
        {
            let there = if groups.is_empty() {
                "none is doubtful".into()
            } else {
                format!("the doubtful ones:\n{}", listed())
            };
            fail!(
                INVAL,
                "`via` names `{}`, which no use has; {}",
                show_line(unknown.as_bytes()),
                there.trim_end()
            );
        }
        let is_taken = |it: &&mut Use| {
            it.certainty == Certainty::Doubtful && via.iter().any(|entry| names(entry, it))
        };
        let taken = sorted.uses.iter_mut().filter(is_taken);
        Ok(taken.map(|it| it.certainty = Certainty::Sure).count())
    }

    fn summary(&self, sorted: &Sorted, name: &str, (count, taken): (usize, usize)) -> String {
        let declared = sorted.with(Certainty::Sure).filter(|it| it.is_declaration);
        let mut others: Vec<String> = Vec::new();
        for other in declared.filter_map(|it| it.spot.declared()).map(full_name) {
            let other = show_line(other.as_bytes());
            if other != name && !others.contains(&other) {
                others.push(other);
            }
        }
        let mut text = format!("renamed {name} to {} in {}", self.to, counted(count, "place"));
        if taken > 0 {
            text += &format!(", {taken} by via");
        }
        if !others.is_empty() {
            text += &format!("; with it {}", listed(others));
        }
        text
    }
}

fn check_time(query: Query<'_>) -> Result<()> {
    match query.budget.cut() {
        Some(_) => fail!(FBIG, "finding its uses took too long; use `old` with `word` and `glob`"),
        None => Ok(()),
    }
}

fn listed(mut items: Vec<String>) -> String {
    if items.len() > MOST_LISTED {
        let more = items.split_off(MOST_LISTED).len();
        items.push(format!("{more} more"));
    }
    items.join(", ")
}

fn replacements(
    program: &Program<'_>,
    sorted: &Sorted,
    target: &Spot,
    new: &str,
) -> Result<Replacements> {
    let (mut files, old) = (Replacements::new(), target.word());
    let mut add = |Spot { path, document, .. }: &Spot, replacement| {
        files.entry(path.clone()).or_insert_with(|| (document.clone(), vec![])).1.push(replacement)
    };
    let is_member = match declaration_at(program, target) {
        Some(declaration) => declaration.is_member(),
        None => target.declared().is_some_and(|it| full_name(it).contains('.')),
    };
    for halves in sorted.uses.chunk_by(|a, b| a.spot.is_at(&b.spot)) {
        let Some(plain) = replacement(halves, &old, new) else { continue };
        let spelled = components::spelled_out(&halves[0].spot, new, is_member);
        add(&halves[0].spot, spelled.map_or(plain, |(span, text)| (span, text.into())));
    }
    for (spot, text) in spelling::other_forms(program, sorted, new)? {
        add(&spot, (spot.span.clone(), text.into()));
    }
    files.values_mut().for_each(|(_, spans)| spans.sort_by_key(|it| it.0.start));
    Ok(files)
}

/// Where only one half of a shorthand changes, both are spelled out.
fn replacement(halves: &[Use], old: &str, new: &str) -> Option<(Range<usize>, Vec<u8>)> {
    let changed = halves.iter().find(|it| it.certainty == Certainty::Sure)?;
    let (text, span) = (changed.spot.document.text(), changed.spot.span.clone());
    let is_split = halves.iter().any(|it| it.certainty != Certainty::Sure);
    let Some(shorthand) = changed.shorthand.filter(|_| is_split) else {
        return Some((span, new.into()));
    };
    let (left, right) = if shorthand.is_left { (new, old) } else { (old, new) };
    if shorthand.separator == Separator::As {
        return Some((span, format!("{left} as {right}").into()));
    }
    // In Rust's `S { ref mut a }`, the field's name goes before the modifiers.
    let mut start = span.start;
    for modifier in [&b"mut "[..], b"ref "] {
        let rest = text[..start].strip_suffix(modifier);
        start = rest.filter(|it| !it.last().is_some_and(is_name_byte)).map_or(start, <[u8]>::len);
    }
    let modifiers = text[start..span.start].to_str_lossy();
    Some((start..span.end, format!("{left}: {modifiers}{right}").into()))
}
