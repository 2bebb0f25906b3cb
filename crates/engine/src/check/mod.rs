//! What is wrong with files, by their parsers and their language servers, and what of that is new.

mod changed;
mod novelty;
mod syntax;
mod users;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use lensfs_syntax::Language;

pub use changed::Changed;

use crate::point::Point;
use crate::state::State;
use lensfs_lsp::{AskedFile, Asking, Diagnosed, Diagnostic, Former, Servers};
use lensfs_search::Query;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::Skip;

const NO_OLD_VERSION: &str = "servers cannot be shown its old version, so what it broke may pass for old; read this without ,new";

/// A server is sent the old text of each changed file.
const MOST_FORMER: usize = 1000;

pub struct Check<'a> {
    query: Query<'a>,
    servers: Option<(&'a Servers, Asking<'a>)>,
}

/// A file, with its diagnostics in order.
pub struct Checked {
    pub file: AskedFile,
    pub diagnostics: Vec<Diagnostic>,
    /// Why its server has not answered, or not in full.
    doubt: Option<String>,
}

#[derive(Default)]
pub struct Report {
    pub files: Vec<Checked>,
    /// With the reason. What is known of such a file is still among `files`.
    pub unchecked: BTreeMap<Arc<Path>, String>,
    /// How many diagnostics were left out for being old.
    pub old: usize,
}

impl<'a> Check<'a> {
    pub fn new(query: Query<'a>, servers: Option<&'a Servers>) -> Check<'a> {
        Check { query, servers: servers.map(|servers| (servers, servers.asking(query))) }
    }

    /// Every file of the workspace that differs from `point`. `also` is compared even if it is ignored.
    pub fn changed_since(
        &self,
        point: &Point,
        state: &State,
        also: Option<&Arc<Path>>,
    ) -> Result<Vec<Changed>> {
        let sets_up = |path: &Path| {
            self.servers.as_ref().is_some_and(|(servers, _)| servers.sets_up(path, None))
        };
        changed::since(point, state, self.query.budget, also, |path| {
            Language::by_name(path).is_some() || path.extension().is_none() || sets_up(path)
        })
    }

    /// The changed files in the query's directory, and there those that use what changed anywhere.
    pub fn directory(&self, changed: &[Changed], only_new: bool) -> Report {
        let (mut files, mut unreadable) = (Vec::new(), Vec::new());
        let is_checked = |language: &Language| language.is_judged() || !language.is_scanned();
        for Changed { path, new, .. } in
            changed.iter().filter(|it| it.path.starts_with(&self.query.scope.dir))
        {
            match new {
                Ok(Some(document)) if document.language.is_some_and(is_checked) => {
                    files.push(AskedFile { path: path.clone(), document: document.clone() })
                }
                Err(failure) if Language::by_name(path).is_some_and(is_checked) => {
                    unreadable.push((path.clone(), failure.to_string()))
                }
                _ => {}
            }
        }
        if let Some((servers, _)) = &self.servers {
            let (users, skipped) = users::of(changed, self.query, servers);
            files.extend(users);
            unreadable.extend(
                skipped.into_iter().map(|(path, skip): (_, Skip)| (path, skip.reason().into())),
            );
            if let Some(cut) = self.query.budget.cut() {
                unreadable.push((
                    self.query.scope.dir.as_path().into(),
                    format!("the search for users was {cut}"),
                ));
            }
        }
        let mut report = self.files(files, only_new.then_some(changed));
        report.unchecked.extend(unreadable);
        // What such a file does to others cannot be found by names.
        report.unchecked.extend(self.changed_setup(changed, None).map(|path| {
            (path, "it sets up the build, so files that did not change may have broken; check those by name".into())
        }));
        report
    }

    /// With `changed`, only what was not already wrong before those changes.
    pub fn files(&self, files: Vec<AskedFile>, changed: Option<&[Changed]>) -> Report {
        let mut report = Report { files: self.examine(files, &[]), ..Report::default() };
        let doubts =
            report.files.iter_mut().filter_map(|it| Some((it.file.path.clone(), it.doubt.take()?)));
        report.unchecked = doubts.collect();
        if let Some(changed) =
            changed.filter(|_| report.files.iter().any(|it| !it.diagnostics.is_empty()))
        {
            self.leave_out_old(&mut report, changed);
        }
        report
    }

    fn leave_out_old(&self, report: &mut Report, changed: &[Changed]) {
        let change_of = |path: &Path| {
            changed.binary_search_by(|it| (*it.path).cmp(path)).ok().map(|index| &changed[index])
        };
        let faulty: Vec<&AskedFile> = report
            .files
            .iter()
            .filter(|it| !it.diagnostics.is_empty())
            .map(|it| &it.file)
            .collect();
        let mut languages: Vec<&Language> =
            faulty.iter().filter_map(|file| file.document.language).collect();
        languages.sort_unstable_by_key(|language| language.id);
        languages.dedup();
        let are_akin = |one: &Language, other: &Language| {
            one == other
                || self.servers.as_ref().is_some_and(|(servers, _)| servers.serves_both(one, other))
        };
        let (mut past, mut before) = (Vec::new(), Vec::new());
        // Faulty code may have come from any changed file, if some of it is in one now.
        let may_have_moved = faulty.iter().any(|file| change_of(&file.path).is_some());
        for change in changed {
            let Some(language) =
                change.language().filter(|it| languages.iter().any(|other| are_akin(it, other)))
            else {
                continue;
            };
            let (path, is_faulty) =
                (change.path.clone(), || faulty.iter().any(|file| file.path == change.path));
            match &change.old {
                Ok(document) => {
                    before.extend(
                        document
                            .clone()
                            .filter(|_| may_have_moved)
                            .map(|document| AskedFile { path: path.clone(), document }),
                    );
                    past.push(Former { path, language, document: document.clone() });
                }
                Err(failure) if (self.servers.is_some() && language.is_code()) || is_faulty() => {
                    report.unchecked.insert(
                        path,
                        format!(
                            "{failure}, so what it broke may pass for old; read this without ,new"
                        ),
                    );
                }
                Err(_) => {}
            }
        }
        for data in changed.iter().filter(|it| it.language().is_some_and(|it| it.name == "json")) {
            let name = data.path.file_name().unwrap_or_default().as_encoded_bytes();
            let imports = |file: &&AskedFile| {
                file.path != data.path && memchr::memmem::find(file.document.text(), name).is_some()
            };
            if self.servers.is_some() && faulty.iter().any(imports) {
                report.unchecked.insert(data.path.clone(), NO_OLD_VERSION.into());
            }
        }
        let unchanged = faulty.iter().filter(|file| change_of(&file.path).is_none());
        before.extend(unchanged.map(|file| (*file).clone()));
        for language in languages {
            report.unchecked.extend(
                self.changed_setup(changed, Some(language))
                    .map(|path| (path, NO_OLD_VERSION.into())),
            );
        }
        let mut before = self.examine(before, &past);
        for Checked { file, doubt, .. } in &mut before {
            if let Some(doubt) =
                doubt.take().filter(|_| faulty.iter().any(|now| now.path == file.path))
            {
                report
                    .unchecked
                    .entry(file.path.clone())
                    .or_insert(format!("old faults may be shown: {doubt}"));
            }
        }
        report.old = novelty::leave_out_old(&mut report.files, &before, changed);
    }

    fn changed_setup(
        &self,
        changed: &[Changed],
        language: Option<&Language>,
    ) -> impl Iterator<Item = Arc<Path>> {
        let sets_up = move |path: &Arc<Path>| {
            self.servers.as_ref().is_some_and(|(servers, _)| servers.sets_up(path, language))
        };
        changed.iter().map(|change| change.path.clone()).filter(sets_up)
    }

    /// Parses while the servers work, since they may take all the time there is.
    fn examine(&self, files: Vec<AskedFile>, past: &[Former]) -> Vec<Checked> {
        let parse = || syntax::check_each(files.clone(), self.query);
        let Some((servers, asking)) = &self.servers else { return parse() };
        // For data and prose the parser is enough, unless the user has named a server.
        let needs_server = |file: &AskedFile| {
            file.document.language.is_some_and(|language| {
                language.is_code() || servers.serves_both(language, language)
            })
        };
        let asked: Vec<AskedFile> =
            files.iter().filter(|file| needs_server(file)).cloned().collect();
        let (mut all, answers) = std::thread::scope(|scope| {
            let parsing = std::thread::Builder::new().spawn_scoped(scope, parse);
            let answers = match self.can_ask(past) {
                Ok(()) => asking.diagnose(&asked, past),
                Err(failure) => vec![Err(failure); asked.len()],
            };
            let parsed = parsing.map_or_else(|_| Ok(parse()), |thread| thread.join());
            (parsed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)), answers)
        });
        let served = all.iter_mut().filter(|it| needs_server(&it.file));
        for (checked, answer) in served.zip(answers) {
            match answer {
                Ok(Diagnosed { diagnostics, doubt }) => {
                    syntax::join(checked, diagnostics, doubt.is_none());
                    checked.doubt = doubt;
                }
                Err(failure) => checked.doubt = Some(failure.to_string()),
            }
        }
        for notebook in all.iter_mut().filter(|it| it.file.document.is_notebook()) {
            notebook.doubt.get_or_insert_with(|| "no server is shown a notebook's cells".into());
        }
        all
    }

    fn can_ask(&self, past: &[Former]) -> Result<()> {
        if self.query.finder.is_none() {
            fail!(NOTSUP, "servers see only the live files");
        }
        if past.len() > MOST_FORMER {
            fail!(FBIG, "over {MOST_FORMER} files have changed; give a later point");
        }
        Ok(())
    }
}
