//! Bringing one side's commits and staged changes to the other, so that no commit is lost.
//!
//! Each repository that both sides have is merged by itself, submodules too.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use lensfs_git::refs::{RefKey, RefValue};
use lensfs_history::{Action, Attributes, Body, NewFile};
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Result, fail};

use super::actions::existing;
use super::{CHECK_TIME, Sides};
use crate::base::BaseBytes;
use crate::git_dir::{self, ForkRepositories, ForkRepository, GitState, STASH};

/// Any of these shows that git is in the middle of something.
const UNFINISHED: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

#[derive(Default)]
pub struct GitMerge {
    pub actions: Vec<Action>,
    next: ForkRepositories,
    /// The indexes that both sides will then have in common.
    next_indexes: Vec<(PathBuf, Vec<u8>)>,
    /// The branch that the commits have arrived as, if the current one could not follow.
    pub branch: Option<String>,
    pub notes: Vec<String>,
    /// Some ref would move.
    pub brings_commits: bool,
    /// The repositories with commits that cannot be brought, since the other side lacks them.
    pub left_behind: Vec<PathBuf>,
    /// The repositories whose objects must go to the other side.
    pub changed: Vec<PathBuf>,
}

/// The merge of one repository.
struct Pair<'a> {
    from: &'a ForkRepository<'a>,
    into: &'a ForkRepository<'a>,
    base: &'a GitState,
    /// That of the side which the changes come from.
    name: &'a str,
    is_update: bool,
    next: GitState,
    /// The refs to set, with their commits.
    wanted: BTreeMap<String, String>,
    notes: Vec<String>,
}

impl GitMerge {
    /// `home` is the project's path, and `name` that of the side which the changes come from.
    pub fn of(sides: Sides<'_>, home: &Path, name: &str) -> Result<GitMerge> {
        let mut merge = GitMerge { next: sides.base.repositories.clone(), ..GitMerge::default() };
        let (main, unknown) = (git_dir::main_dir(&sides.from.tree, home).ok(), GitState::default());
        let others = git_dir::repositories(&sides.into.tree, &sides.into.git_dirs)?;
        for from in &git_dir::repositories(&sides.from.tree, &sides.from.git_dirs)? {
            let dir = &from.files.dir;
            let base = sides.base.repositories.get(dir).unwrap_or(&unknown);
            match others.iter().find(|it| it.files.dir == *dir) {
                Some(into) if !from.has("commondir") => {
                    let (next, wanted, notes) = (base.clone(), BTreeMap::new(), Vec::new());
                    let pair = Pair {
                        from,
                        into,
                        base,
                        name,
                        is_update: sides.is_update,
                        next,
                        wanted,
                        notes,
                    };
                    merge.add(pair, sides.base_bytes, main.as_ref() == Some(dir))?;
                }
                into => {
                    let theirs = into.map(ForkRepository::work).unwrap_or_default();
                    let known: BTreeSet<&String> =
                        base.refs.values().chain(theirs.values()).collect();
                    if from.work().values().any(|id| !known.contains(id)) {
                        let (shown, side) = (show_path(dir), sides.names()[0]);
                        merge.notes.push(format!(
                            "left_behind: the commits in {shown} are not merged, and stay in {side}"
                        ));
                        merge.left_behind.push(dir.clone());
                    }
                }
            }
        }
        Ok(merge)
    }

    fn add(&mut self, mut pair: Pair<'_>, bytes: &BaseBytes, is_main: bool) -> Result<()> {
        let (Pair { from, into, base, .. }, mut writes) = (&pair, Vec::new());
        let (from, into, base, dir) = (*from, *into, *base, from.files.dir.clone());
        let (old, theirs, own) = (base.index(bytes)?, from.index()?, into.index()?);
        let is_restaged = !old.same_entries(&theirs);
        // It is refused if it would overwrite what the other side has staged.
        let index = (is_restaged && !own.same_entries(&theirs))
            .then(|| own.take_back(&theirs, &old, false));
        let mut branch = None;
        if index.as_ref().is_none_or(|it| it.is_ok()) && pair.follow() {
            writes.extend(
                index.and_then(|it| it.ok()).map(|bytes| (PathBuf::from("index"), Some(bytes))),
            );
            self.next_indexes.extend(
                is_restaged.then(|| from.index_bytes()).transpose()?.map(|it| (dir.clone(), it)),
            );
        } else if let Some(id) =
            from.head().filter(|_| ![&base.head, &into.head()].contains(&&from.head()))
        {
            branch = Some(pair.deliver(format!("refs/heads/lensfs/{}", pair.name), id));
        }
        if !pair.is_update {
            pair.bring_other_refs(branch.is_some());
        }
        let place = if is_main { String::new() } else { format!("in {}, ", show_path(&dir)) };
        match branch.flatten().map(|full| short(&full).to_owned()) {
            Some(branch) if is_main => self.branch = Some(branch),
            branch => {
                pair.notes.extend(branch.map(|it| format!("the commits arrive as the branch {it}")))
            }
        }
        self.notes.extend(pair.notes.iter().map(|note| format!("git: {place}{note}")));
        self.brings_commits |= !pair.wanted.is_empty();
        writes.extend(pair.writes()?);
        self.changed.extend((!writes.is_empty()).then(|| dir.clone()));
        self.actions.extend(actions(into, writes)?);
        self.next.insert(dir, pair.next);
        Ok(())
    }

    /// What the next base is to know.
    pub fn next(&self, bytes: &mut BaseBytes) -> Result<ForkRepositories> {
        let mut next = self.next.clone();
        for (dir, index) in &self.next_indexes {
            next.entry(dir.clone()).or_default().index = Some(bytes.keep(index)?);
        }
        Ok(next)
    }
}

/// A file whose staged version is in the fork's index, and nowhere else.
pub fn only_staged(sides: Sides<'_>, home: &Path) -> Result<Option<String>> {
    let (tree, Ok(dir)) = (&sides.from.tree, git_dir::main_dir(&sides.from.tree, home)) else {
        return Ok(None);
    };
    let [own, theirs] =
        [tree, &sides.into.tree].map(|tree| ForkRepository::at(tree, dir.clone())?.index());
    let base =
        sides.base.repositories.get(&dir).cloned().unwrap_or_default().index(sides.base_bytes)?;
    let (own, theirs) = (own?, theirs?);
    let staged = own.only_staged([&base, &theirs], |path| {
        sides.from.read(OsStr::from_bytes(path).as_ref()).ok()
    });
    let list =
        || lensfs_revisions::ask(tree, &dir, &["ls-tree", "-r", "HEAD"], &Budget::of(CHECK_TIME));
    let rows = if staged.is_empty() { Vec::new() } else { list().unwrap_or_default() };
    let committed: BTreeSet<&[u8]> = rows.iter().filter_map(|row| row.fields().nth(2)).collect();
    Ok(staged
        .iter()
        .find(|(_, id)| !committed.contains(id.as_bytes()))
        .map(|(path, _)| show_line(path)))
}

impl Pair<'_> {
    /// Moves the current branch to the other side's commit. False if it may not.
    fn follow(&mut self) -> bool {
        let Pair { from, into, base, .. } = *self;
        let (head, own) = (from.head(), into.head());
        let is_at_rest = |side: &ForkRepository<'_>| !UNFINISHED.iter().any(|name| side.has(name));
        if !is_at_rest(from) || !is_at_rest(into) || (own != base.head && own != head) {
            return false;
        }
        if let Some(id) = head.clone().filter(|_| head != own) {
            let is_same_branch = [&into.branch(), &base.branch].contains(&&from.branch());
            let is_new_branch = !self.is_update && !base.refs.contains_key(&from.branch());
            let common = |own: &String| {
                let words = ["merge-base", own, &id];
                lensfs_revisions::ask(
                    from.files.tree,
                    &from.files.dir,
                    &words,
                    &Budget::of(CHECK_TIME),
                )
                .ok()?
                .pop()
            };
            match own.map(|own| (common(&own), own)) {
                // A side that has gone over to an older branch is not followed there.
                _ if !is_same_branch && !is_new_branch => return false,
                None => {}
                Some((Some(common), own)) if common == own.as_bytes() => {}
                // It has amended or rebased. After an update, the project's reflog has the old commit.
                Some((Some(_), own)) if is_same_branch => {
                    let name = format!("refs/heads/lensfs/{}-replaced", self.name);
                    let kept = (!self.is_update).then(|| self.deliver(name, own)).flatten();
                    self.notes.extend(kept.map(|it| {
                        format!("the commits that were rewritten stay as {}", short(&it))
                    }));
                }
                Some(_) => return false,
            }
            self.notes.push(format!(
                "{} is now at {}",
                short(&into.branch()),
                &id[..id.len().min(8)]
            ));
            self.next.refs.extend(self.is_update.then(|| (into.branch(), id.clone())));
            self.wanted.insert(into.branch(), id);
        }
        self.next.head = head.or(base.head.clone());
        true
    }

    fn bring_other_refs(&mut self, has_delivered_head: bool) {
        let Pair { from, into, base, .. } = *self;
        let (work, known) = (from.work(), into.work());
        let has_head =
            has_delivered_head || from.branch() == into.branch() || from.branch() == base.branch;
        let is_new = |(full, id): &(&String, &String)| {
            let is_known = [&base.refs, &base.delivered, &known]
                .iter()
                .any(|refs| refs.get(*full) == Some(id));
            !is_known && *full != "HEAD" && !(has_head && **full == from.branch())
        };
        for (full, id) in work.iter().filter(is_new) {
            let arrived = self.deliver(prefixed(full, self.name), id.clone());
            self.notes.extend(
                arrived.map(|arrived| format!("{} arrives as {}", short(full), short(&arrived))),
            );
        }
        self.next.refs = work;
    }

    /// Gives the ref's name, unless an earlier merge has brought that commit already. A ref that
    /// somebody else has made or moved stays as it is.
    fn deliver(&mut self, name: String, id: String) -> Option<String> {
        let mut numbered =
            (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}-{nth}") });
        let name = numbered.find(|name| {
            let (now, last) = (self.into.value(name), self.next.delivered.get(name));
            let may_move =
                now.as_ref() == last && *name != self.into.branch() && !name.contains("-replaced");
            !self.wanted.contains_key(name)
                && (now.is_none() || may_move || last == Some(&id) || now.as_ref() == Some(&id))
        })?;
        let is_new = self.next.delivered.insert(name.clone(), id.clone()).as_ref() != Some(&id);
        is_new.then(|| self.wanted.insert(name.clone(), id)).map(|_| name)
    }

    fn writes(&self) -> Result<Vec<(PathBuf, Option<Vec<u8>>)>> {
        // The other side's own value may also say what an annotated tag leads to.
        let value = |id: &String| {
            let mut theirs = self.from.refs.iter().filter(|(key, _)| matches!(key, RefKey::Ref(_)));
            let same = theirs.find(|(_, value)| value.object().as_ref() == Some(id));
            same.map(|(_, value)| value.clone()).or_else(|| RefValue::direct(id))
        };
        let lengths: BTreeSet<usize> =
            self.wanted.values().chain(&self.into.head()).map(String::len).collect();
        if lengths.len() > 1 {
            fail!(INVAL, "the fork's repository has another kind of hash than the project's");
        }
        let keyed =
            self.wanted.iter().map(|(name, id)| (RefKey::Ref(name.as_str().into()), value(id)));
        match self.into.refs.writes(&keyed.collect()) {
            Ok(writes) => Ok(writes.into_iter().collect()),
            Err(name) => {
                fail!(EXIST, "the ref {} is in the way of the commits; rename it", show_line(&name))
            }
        }
    }
}

fn short(name: &str) -> &str {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/")).unwrap_or(name)
}

/// `lensfs/NAME` is a branch, and so can be no directory of others.
fn prefixed(full: &str, fork: &str) -> String {
    match (full.strip_prefix("refs/tags/"), full.strip_prefix(STASH)) {
        (Some(tag), _) => format!("refs/tags/lensfs/{fork}-{tag}"),
        (_, Some(id)) if id.len() > 9 => format!("refs/heads/lensfs/{fork}-stash-{}", &id[1..9]),
        _ if full.starts_with("refs/heads/") => format!("refs/heads/lensfs/{fork}-{}", short(full)),
        _ => format!("refs/lensfs/{fork}/{}", full.trim_start_matches("refs/")),
    }
}

/// `None` removes a file.
fn actions(
    into: &ForkRepository<'_>,
    writes: Vec<(PathBuf, Option<Vec<u8>>)>,
) -> Result<Vec<Action>> {
    let (tree, top) = (into.files.tree, &into.files.dir);
    let plain = |mode| Attributes { mode, ..Attributes::default() };
    let (mut actions, mut dirs) = (Vec::new(), BTreeSet::new());
    for (name, bytes) in writes {
        let path = top.join(&name);
        if tree.lstat(&path.with_added_extension("lock")).is_ok() {
            fail!(
                BUSY,
                "{}.lock: a git command may be at work; try again when it has ended",
                show_path(&path)
            );
        }
        let old = into
            .files
            .seen
            .borrow()
            .get(&name)
            .map(|hash| existing(tree, &path, Some(*hash)))
            .transpose()?;
        actions.extend(match (old, bytes.map(Body::of)) {
            (Some(file), Some(body)) => {
                Some(Action::Update { attributes: file.attributes.clone(), file, body: Some(body) })
            }
            (old, None) => old.map(Action::Remove),
            (None, Some(body)) => {
                dirs.extend(
                    path.ancestors()
                        .skip(1)
                        .filter(|dir| tree.lstat(dir).is_err())
                        .map(Path::to_owned),
                );
                Some(Action::Create(
                    vec![path],
                    NewFile { attributes: plain(libc::S_IFREG | 0o666), body, device: None },
                ))
            }
        });
    }
    let made = |dir| {
        Action::Create(
            vec![dir],
            NewFile { attributes: plain(libc::S_IFDIR | 0o777), ..NewFile::default() },
        )
    };
    Ok(actions.into_iter().chain(dirs.into_iter().map(made)).collect())
}
