//! Bringing one side's commits and staged changes to the other, so that no commit is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use lensfs_git::index::Index;
use lensfs_git::refs::{Key, Value};
use lensfs_history::{Action, Attributes, Body, NewFile};
use lensfs_text::scan::{show_line, show_path};
use lensfs_tree::{Tree, fd_path};
use lensfs_workspace::failure::{InFile, Result, fail};
use rustix::fs::OFlags;

use super::Sides;
use super::actions::existing;
use crate::git_dir::{GitState, IndexBytes, Repository, STASH, other_repositories};
use crate::place::Listing;

/// Any of these shows that git is in the middle of something.
const UNFINISHED: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

#[derive(Default)]
pub struct GitMerge {
    pub actions: Vec<Action>,
    /// What the next base is to know.
    pub next: GitState,
    /// The branch that the commits have arrived as, if the current one could not follow.
    pub branch: Option<String>,
    pub notes: Vec<String>,
    /// Some ref would move.
    pub brings_commits: bool,
    /// The fork's other repositories that hold commits of their own.
    pub left_behind: Vec<PathBuf>,
    /// The two git directories, if objects must go from one to the other.
    objects: Option<[PathBuf; 2]>,
}

impl GitMerge {
    /// `home` is the project's path, and `name` that of the side which the changes come from.
    pub fn of(sides: Sides<'_>, home: &Path, name: &str) -> Result<GitMerge> {
        let mut merge = GitMerge { next: sides.base.git.clone(), ..GitMerge::default() };
        let both = Repository::main(&sides.from.tree, home)?
            .zip(Repository::main(&sides.into.tree, home)?);
        if !sides.is_update {
            merge.find_left_behind(sides, both.as_ref().map(|(from, _)| &*from.files.dir))?;
        }
        let Some((from, into)) = both else { return Ok(merge) };
        let (mut wanted, mut writes) = (BTreeMap::new(), Vec::new());
        let (base, head) = (&sides.base.git, from.head());
        // A side that has gone over to an older branch is not followed there.
        let is_own_line = from.branch() == into.branch()
            || head == base.head
            || (!sides.is_update
                && !base.refs.contains_key(&from.branch())
                && from.branch() != "HEAD");
        let is_at_rest = |side: &Repository<'_>| !UNFINISHED.iter().any(|name| side.has(name));
        if (into.head() == base.head || into.head() == head)
            && is_own_line
            && is_at_rest(&into)
            && is_at_rest(&from)
        {
            if let Some(id) = head.clone().filter(|_| head != into.head()) {
                merge.notes.push(format!(
                    "git: {} is now at {}",
                    short(&into.branch()),
                    &id[..id.len().min(8)]
                ));
                merge.next.refs.extend(sides.is_update.then(|| (into.branch(), id.clone())));
                wanted.insert(into.branch(), id);
            }
            let (theirs, own) = (from.index()?, into.index()?);
            if let Ok(old) = Index::read(&IndexBytes(&base.index))
                && !old.same_entries(&theirs)
                && !own.same_entries(&theirs)
            {
                let Ok(bytes) = own.take_back(&theirs, &old, true) else {
                    fail!(
                        INVAL,
                        "the fork's repository has another kind of hash than the project's"
                    );
                };
                writes.push((PathBuf::from("index"), Some(bytes)));
            }
            (merge.next.head, merge.next.index) =
                (head.clone().or(base.head.clone()), from.index_bytes()?);
        } else if let Some(id) = head.clone().filter(|_| head != base.head && head != into.head()) {
            let branch = merge.deliver(&into, format!("refs/heads/lensfs/{name}"), id, &mut wanted);
            merge.branch = branch.map(|branch| short(&branch).into());
        }
        if !sides.is_update {
            let (work, known) = (from.work(), into.work());
            let is_new = |(full, id): &(&String, &String)| {
                let is_current = **full == from.branch()
                    && (from.branch() == into.branch() || merge.branch.is_some());
                base.refs.get(*full) != Some(id)
                    && known.get(*full) != Some(id)
                    && *full != "HEAD"
                    && !is_current
            };
            for (full, id) in work.iter().filter(is_new).collect::<Vec<_>>() {
                let arrived = merge.deliver(&into, prefixed(full, name), id.clone(), &mut wanted);
                merge.notes.extend(
                    arrived.map(|arrived| {
                        format!("git: {} arrives as {}", short(full), short(&arrived))
                    }),
                );
            }
            merge.next.refs = work;
        }
        merge.brings_commits = !wanted.is_empty();
        // The other side's own value may also say what an annotated tag leads to.
        let value = |id: &String| {
            let mut theirs = from.refs.iter().filter(|(key, _)| matches!(key, Key::Ref(_)));
            let same = theirs.find(|(_, value)| value.object().as_ref() == Some(id));
            same.map(|(_, value)| value.clone()).or_else(|| Value::direct(id))
        };
        let keyed = wanted.iter().map(|(name, id)| (Key::Ref(name.as_str().into()), value(id)));
        match into.refs.writes(&keyed.collect()) {
            Ok(of_refs) => writes.extend(of_refs),
            Err(name) => {
                fail!(EXIST, "the ref {} is in the way of the commits; rename it", show_line(&name))
            }
        }
        merge.objects =
            (!writes.is_empty()).then(|| [from.files.dir.clone(), into.files.dir.clone()]);
        merge.actions = actions(&into, writes)?;
        Ok(merge)
    }

    /// Gives the ref's name, unless an earlier merge has brought that commit already. A ref that
    /// somebody else has made or moved stays as it is.
    fn deliver(
        &mut self,
        into: &Repository<'_>,
        name: String,
        id: String,
        wanted: &mut BTreeMap<String, String>,
    ) -> Option<String> {
        let numbered =
            (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}-{nth}") });
        let mut free = numbered.filter(|name| {
            let (now, last) = (into.value(name), self.next.delivered.get(name));
            let is_ours = now.is_none() || (now.as_ref() == last && *name != into.branch());
            !wanted.contains_key(name)
                && (is_ours || last == Some(&id) || now.as_ref() == Some(&id))
        });
        let name = free.next()?;
        let is_new = self.next.delivered.insert(name.clone(), id.clone()).as_ref() != Some(&id);
        is_new.then(|| wanted.insert(name.clone(), id)).map(|_| name)
    }

    fn find_left_behind(&mut self, sides: Sides<'_>, main: Option<&Path>) -> Result<()> {
        let own = other_repositories(&sides.from.tree, &sides.from.git_dirs, main)?;
        let theirs = other_repositories(&sides.into.tree, &sides.into.git_dirs, main)?;
        for (dir, refs) in own {
            let known =
                sides.base.git.others.iter().chain(&theirs).filter(|(other, _)| *other == dir);
            let commits: BTreeSet<&String> = known.flat_map(|(_, refs)| refs.values()).collect();
            if refs.values().any(|id| !commits.contains(id)) {
                self.notes.push(format!(
                    "left_behind: the commits in {} are not merged, and stay in the fork",
                    show_path(&dir)
                ));
                self.left_behind.push(dir.0);
            }
        }
        Ok(())
    }

    /// Copies the objects that `into` lacks. They do no harm if the merge then fails.
    pub fn copy_objects(&self, [from, into]: [&Tree; 2]) -> Result<()> {
        let Some([from_dir, into_dir]) = &self.objects else { return Ok(()) };
        let (mut pending, mut has_copied) =
            (vec![PathBuf::from("objects"), "lfs/objects".into()], false);
        while let Some(dir) = pending.pop() {
            let Ok(Listing { mut entries, .. }) = Listing::of(from, &from_dir.join(&dir)) else {
                continue;
            };
            let known =
                Listing::of(into, &into_dir.join(&dir)).map(|it| it.entries).unwrap_or_default();
            let known: BTreeSet<_> = known.into_iter().map(|(name, _)| name).collect();
            // Git finds a pack by its index, so that comes last.
            entries.sort_by_key(|(name, _)| name.as_encoded_bytes().ends_with(b".idx"));
            for (name, kind) in entries {
                let text = name.to_string_lossy();
                let is_derived = ["tmp_", "multi-pack", "info", "incoming"]
                    .iter()
                    .any(|it| text.starts_with(it))
                    || [".lock", ".keep", ".bitmap"].iter().any(|it| text.ends_with(it));
                if kind.is_dir() && !is_derived {
                    pending.push(dir.join(name));
                } else if kind.is_file() && !is_derived && !known.contains(&name) {
                    let path = dir.join(name);
                    let copied = from
                        .open(&from_dir.join(&path), OFlags::RDONLY)
                        .map_err(|_| crate::snapshot::raced());
                    copy_object(copied?.into(), &fd_path(into.root()).join(into_dir).join(&path))
                        .in_file(&path)?;
                    has_copied = true;
                }
            }
        }
        Ok(if has_copied { rustix::fs::syncfs(into.root()) } else { Ok(()) }?)
    }
}

fn copy_object(mut source: File, path: &Path) -> std::io::Result<()> {
    // Git itself clears away files with such names.
    let unfinished = path.with_file_name(format!("tmp_obj_lensfs{}", crate::now_ns()));
    path.parent().map(std::fs::create_dir_all).transpose()?;
    let mut copy = File::options().write(true).create_new(true).mode(0o444).open(&unfinished)?;
    let copied = std::io::copy(&mut source, &mut copy).and_then(|_| copy.sync_data());
    copied
        .and_then(|()| std::fs::rename(&unfinished, path))
        .inspect_err(|_| drop(std::fs::remove_file(&unfinished)))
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
fn actions(into: &Repository<'_>, writes: Vec<(PathBuf, Option<Vec<u8>>)>) -> Result<Vec<Action>> {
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
