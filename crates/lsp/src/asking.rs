//! One view's questions: each goes to the server for its file's language and root.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_syntax::Language;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::config::Profile;
use super::connection::ServerPatience;
use super::names::NameInFile;
use super::pool::{ServerKey, ServerLease};
use super::session::Session;
use super::survey::Survey;
use super::{AskedFile, Declared, Diagnosed, Former, Servers};
use lensfs_search::Query;
use lensfs_workspace::failure::{Failure, Result, fail};
use lensfs_workspace::limits::{MIB, PARSE_BYTES};

pub struct Asking<'a> {
    servers: &'a Servers,
    query: Query<'a>,
    patience: ServerPatience<'a>,
}

/// The questions for one server, by their places among all.
struct ServerQuestions {
    key: ServerKey,
    language: &'static Language,
    indexes: Vec<usize>,
}

impl<'a> Asking<'a> {
    pub(super) fn new(
        servers: &'a Servers,
        query: Query<'a>,
        patience: ServerPatience<'a>,
    ) -> Asking<'a> {
        Asking { servers, query, patience }
    }

    /// The diagnostics of each file, in the live tree but for the files of `past`.
    pub fn diagnose(&self, files: &[AskedFile], past: &[Former]) -> Vec<Result<Diagnosed>> {
        self.by_server(&files.iter().collect::<Vec<_>>(), |session, indexes| {
            let files: Vec<&AskedFile> = indexes.iter().map(|&index| &files[index]).collect();
            session.diagnose(&files, past, self.query.workspace, self.patience)
        })
    }

    /// Where the name that starts at each offset is declared. For one that the server does not
    /// know the list is empty, and with `only_whole` also if it may be declared elsewhere too.
    pub fn declarations(
        &self,
        names: &[(&AskedFile, usize)],
        only_whole: bool,
    ) -> Vec<Result<Vec<Declared>>> {
        self.by_server(
            &names.iter().map(|(file, _)| *file).collect::<Vec<_>>(),
            |session, indexes| {
                let names: Vec<NameInFile<'_>> =
                    indexes.iter().map(|&index| names[index]).collect();
                session.declarations(&names, only_whole, self.query.workspace, self.patience)
            },
        )
    }

    /// The type and the docs of the name that starts at an offset.
    pub fn hover(&self, file: &AskedFile, offset: usize) -> Result<String> {
        let hover = |session: &mut Session, _: &[usize]| {
            vec![session.hover((file, offset), self.query.workspace, self.patience)]
        };
        self.by_server(&[file], hover).remove(0)
    }

    /// Has `work` answer for the files of each server. Servers work side by side, so that a slow
    /// one leaves the others their time.
    fn by_server<T: Send>(
        &self,
        files: &[&AskedFile],
        work: impl Fn(&mut Session, &[usize]) -> Vec<Result<T>> + Sync,
    ) -> Vec<Result<T>> {
        let (groups, answers) = self.groups(files);
        let most = self.servers.running.as_ref().map_or(1, |(config, _)| config.max_servers);
        let helpers = groups.len().min(most).saturating_sub(1);
        let (groups, answers) = (Mutex::new(groups.into_iter()), Mutex::new(answers));
        let next = || groups.lock().next();
        let serve = || {
            for group in std::iter::from_fn(next) {
                let found = self.with_server(&group, |session| work(session, &group.indexes));
                let found = found.unwrap_or_else(|failure| {
                    group.indexes.iter().map(|_| Err(failure.clone())).collect()
                });
                let mut answers = answers.lock();
                group
                    .indexes
                    .iter()
                    .zip(found)
                    .for_each(|(&index, answer)| answers[index] = answer);
            }
        };
        std::thread::scope(|scope| {
            // What a helper that cannot be started would have done, this thread does.
            (0..helpers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, serve)));
            serve();
        });
        answers.into_inner()
    }

    /// Also gives an answer for each file, which stands for those that are in no group.
    fn groups<T>(&self, files: &[&AskedFile]) -> (Vec<ServerQuestions>, Vec<Result<T>>) {
        let (mut groups, mut answers) = (BTreeMap::<ServerKey, ServerQuestions>::new(), Vec::new());
        let (mut preferred, mut roots) = (FxHashMap::default(), FxHashMap::default());
        for (index, AskedFile { path, document }) in files.iter().enumerate() {
            let mut place = || {
                let Some(language) = document.language else {
                    fail!(NOTSUP, "it is in no known language")
                };
                let profile = preferred
                    .entry(language.id)
                    .or_insert_with(|| self.preferred(language))
                    .clone()?;
                if document.text().len() > PARSE_BYTES {
                    fail!(FBIG, "over {} MiB, the limit for servers", PARSE_BYTES / MIB);
                }
                let dir = path.parent().unwrap_or(path);
                let root =
                    roots.entry((language.id, dir)).or_insert_with(|| self.root(dir, &profile));
                let key = (profile.name.clone(), root.clone());
                groups
                    .entry(key.clone())
                    .or_insert(ServerQuestions { key, language, indexes: Vec::new() })
                    .indexes
                    .push(index);
                fail!(IO, "no server was asked")
            };
            answers.push(place());
        }
        // The largest first, in case time runs out.
        let mut groups: Vec<ServerQuestions> = groups.into_values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.indexes.len()));
        (groups, answers)
    }

    fn preferred(&self, language: &Language) -> Result<Arc<Profile>> {
        self.servers.running.as_ref().map_err(Clone::clone)?;
        let all = || self.servers.profiles().filter(|profile| profile.serves(language));
        if let Some(profile) =
            all().find(|profile| self.servers.programs.find(&profile.command[0]).is_some())
        {
            return Ok(profile.clone());
        }
        match &all().map(|profile| &*profile.command[0]).collect::<Vec<_>>()[..] {
            [] => fail!(NOTSUP, "no server for {} is named in config.toml", language.name),
            programs => {
                fail!(NOTSUP, "no {} is installed outside the project", programs.join(" or "))
            }
        }
    }

    fn root(&self, dir: &Path, profile: &Profile) -> PathBuf {
        let nearest = |name: &String| {
            dir.ancestors().find(|dir| self.query.workspace.is_file(&dir.join(name)))
        };
        profile.roots.iter().find_map(nearest).map(Path::to_owned).unwrap_or_default()
    }

    /// Runs `work` with a server that knows of every change so far.
    fn with_server<T>(
        &self,
        group: &ServerQuestions,
        work: impl FnOnce(&mut Session) -> Vec<Result<T>>,
    ) -> Result<Vec<Result<T>>> {
        let pool = &self.servers.running.as_ref().map_err(Clone::clone)?.1;
        let mut lease = pool
            .lease(&group.key, self.patience)
            .map_err(|failure| failure.within(&group.key.0))?;
        let session = self.current(&mut lease, group)?;
        let answers = work(session).into_iter();
        Ok(answers
            .map(|answer| answer.map_err(|failure| failure.within(&session.profile.name)))
            .collect())
    }

    fn current<'l>(
        &self,
        lease: &'l mut ServerLease<'_>,
        group: &ServerQuestions,
    ) -> Result<&'l mut Session> {
        let Asking { servers, query, patience } = self;
        let survey = || Survey::take(&servers.tree, query.finder);
        let named = |session: &Session, failure: Failure| failure.within(&session.profile.name);
        if let Some(session) = &mut lease.session {
            let now = survey();
            let changes = session.changes_in(&now);
            if session.can_follow(&changes) {
                session.get_ready(*patience).map_err(|failure| named(session, failure))?;
                session.catch_up(now, changes, query.workspace);
            } else {
                lease.session = None;
            }
        }
        // One may be installed and not start, as a `tsc` before version 7 does not.
        let mut profiles = servers.profiles().filter(|profile| profile.serves(group.language));
        let mut failure = Failure::new(Errno::NOTSUP, "its server is no longer installed");
        while lease.session.is_none() {
            let installed =
                profiles.find_map(|profile| Some((profile.clone(), servers.command(profile)?)));
            let (profile, command) = installed.ok_or(failure)?;
            let place = (servers.base(), &*group.key.1);
            let session = Session::start(profile, command, place, survey(), &servers.sessions)?;
            let session = lease.install(session);
            let Err(cause) = session.get_ready(*patience) else { break };
            failure = named(session, cause);
            if failure.errno() != Errno::IO {
                return Err(failure);
            }
            lease.session = None;
        }
        lease.session.as_mut().ok_or_else(|| Errno::IO.into())
    }
}
