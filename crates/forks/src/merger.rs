//! Merging, updating, listing and dropping a fork.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_history::{Filter, PathFilter, Step, StoredPath, Transaction};
use lensfs_text::scan::{counted, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Documents;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::{Listing, Scope};
use rustix::io::Errno;

use crate::base::{Base, BaseBytes};
use crate::landing::{Landed, Landing};
use crate::merge::git::{GitMerge, only_staged};
use crate::merge::objects::copy_objects;
use crate::merge::{Merge, Sides};
use crate::now_ns;
use crate::record::ForkRecord;
use crate::report::{ListedFork, MergeReport};
use crate::snapshot::{Files, Reach, TreeSnapshot, differing};
use crate::store::{Fork, InUse};

/// For when a program changes a file between its being read and the commit.
const ATTEMPTS: usize = 8;

/// Tools write these among dependencies as they run, which installs nothing.
const TOOL_CACHES: [&str; 5] = ["__pycache__", ".cache", ".tmp", ".vite", ".vite-temp"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From the fork into the project.
    Merge,
    Update,
}

pub struct Merger<'a> {
    pub fork: &'a Fork,
    pub documents: Arc<Documents>,
    pub caller: &'a str,
    pub budget: &'a Budget<'a>,
}

/// A merge that has landed in a scratch fork, to be checked there. If it is never ended, the next
/// command on forks removes that.
pub struct Trial {
    pub scratch: Fork,
    in_use: InUse,
    pub report: MergeReport,
    tried: Tried,
}

/// The fork's files and the project's, as a trial had them.
pub struct Tried([Files; 2]);

impl Trial {
    /// Removes the scratch fork.
    pub fn end(self) -> (MergeReport, Tried) {
        drop(self.in_use);
        let _ = self.scratch.remove();
        (self.report, self.tried)
    }
}

/// All that a merge or an update reads.
struct MergeInputs {
    record: ForkRecord,
    base: Base,
    base_bytes: BaseBytes,
    from: TreeSnapshot,
    into: TreeSnapshot,
    is_update: bool,
    git: lensfs_revisions::Git,
}

pub(crate) fn retrying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for nth in 1..ATTEMPTS {
        match attempt() {
            Err(failure) if failure.errno() == Errno::STALE => {
                std::thread::sleep(std::time::Duration::from_millis(10 * nth as u64))
            }
            outcome => return outcome,
        }
    }
    attempt()
}

impl Merger<'_> {
    /// What it would do.
    pub fn plan(&self, direction: Direction) -> Result<MergeReport> {
        retrying(|| {
            let inputs = self.inputs(direction, None, Reach::Own)?;
            let (merge, git) = self.merge(&inputs)?;
            Ok(self.report(&inputs, merge, git))
        })
    }

    /// Lands it, unless it is a merge with conflicts. With `checked`, only if both sides are still
    /// as they were for [`Merger::try_out`].
    pub fn land(&self, direction: Direction, checked: Option<&Tried>) -> Result<MergeReport> {
        let _turn = self.fork.take_turn()?;
        let history = self.fork.history_of(direction == Direction::Update);
        retrying(|| {
            let locked = history.lock(&|| self.budget.patience())?;
            let inputs = self.inputs(direction, None, Reach::Own)?;
            if checked.is_some_and(|tried| self.has_changed_since(tried, &inputs)) {
                fail!(
                    BUSY,
                    "the project or the fork changed during the check, so nothing was merged; run it again"
                );
            }
            let (merge, git) = self.merge(&inputs)?;
            if !inputs.is_update && !merge.conflicts.is_empty() {
                return Ok(self.report(&inputs, merge, git));
            }
            let dependencies = self.changed_dependencies(&inputs);
            let (token, transaction) = (now_ns() as u64, self.transaction(&inputs, &merge, &git)?);
            let transaction = Transaction {
                step: Step { process: Some((0, token)), ..transaction.step },
                ..transaction
            };
            let position = (!transaction.actions.is_empty()).then(|| history.now());
            self.prepare_base(&inputs, (&merge, &git), token, position)?;
            let committed = position
                .map(|_| {
                    locked.commit(&transaction, &history.gate().exclusive(transaction.paths()))
                })
                .transpose()?;
            let landed = Landed {
                step: committed.as_ref().map(|it| it.id).unwrap_or_default(),
                ended_ns: now_ns(),
            };
            // Without this, the step is found by its token.
            let _ = self
                .fork
                .set_record(&ForkRecord { latest: Some((token, landed)), ..inputs.record });
            let mut report =
                MergeReport { has_landed: true, dependencies, ..self.report(&inputs, merge, git) };
            report.step = committed.as_ref().map(|it| it.id);
            report.notes.extend(committed.into_iter().flat_map(|it| it.warnings));
            Ok(report)
        })
    }

    /// Makes a scratch fork of the project, and merges into that if there is no conflict.
    pub fn try_out(&self) -> Result<Trial> {
        let name = format!("check-{}-{}", std::process::id(), now_ns() % 1_000_000);
        let (scratch, in_use) = self.fork.forks.create(&name, true, self.budget)?;
        let (report, tried) = retrying(|| {
            let inputs = self.inputs(Direction::Merge, Some(&scratch), Reach::Own)?;
            let (merge, git) = self.merge(&inputs)?;
            if merge.conflicts.is_empty() {
                let (history, transaction) =
                    (scratch.history_of(true), self.transaction(&inputs, &merge, &git)?);
                let locked = history.lock(&|| self.budget.patience())?;
                locked.commit(&transaction, &history.gate().exclusive(transaction.paths()))?;
            }
            Ok((self.report(&inputs, merge, git), Tried([inputs.from.files, inputs.into.files])))
        })?;
        Ok(Trial { scratch, in_use, report, tried })
    }

    pub fn listed(&self) -> Result<ListedFork> {
        retrying(|| {
            let inputs = self.inputs(Direction::Merge, None, Reach::Own)?;
            Ok(ListedFork {
                name: self.fork.name.clone(),
                created_ns: inputs.record.created_ns,
                is_in_use: self.fork.is_in_use()?,
                files: differing([&inputs.base.files, &inputs.from.files]).count(),
                bytes: own_bytes(self.fork),
                conflicts: self.merge(&inputs)?.0.conflicts.len(),
            })
        })
    }

    /// Unless `force` is given, it is refused if the fork holds anything that the project lacks.
    pub fn drop_fork(&self, force: bool) -> Result<()> {
        let (_turn, claim) = (self.fork.take_turn()?, self.fork.claim()?);
        if !force {
            let inputs = self.inputs(Direction::Merge, None, Reach::Everything)?;
            let (merge, git) = self.merge(&inputs)?;
            let files = merge.outcomes.len().max(merge.conflicts.len());
            let held = [
                (files > 0).then(|| format!("changes to {}", counted(files, "file"))),
                git.brings_commits.then(|| "commits".into()),
                git.left_behind.first().map(|dir| format!("commits in {}", show_path(dir))),
                only_staged(self.sides(&inputs), self.fork.forks.project.path())?
                    .map(|path| format!("staged changes to {path}")),
            ];
            if let Some(held) =
                held.into_iter().flatten().reduce(|all, more| format!("{all} and {more}"))
            {
                fail!(
                    NOTEMPTY,
                    "fork {} holds {held} that are not merged; merge it, or give --force to lose them",
                    self.fork.name
                );
            }
        }
        self.fork.remove_claimed(claim)
    }

    /// `scratch` stands in for the project.
    fn inputs(
        &self,
        direction: Direction,
        scratch: Option<&Fork>,
        reach: Reach,
    ) -> Result<MergeInputs> {
        let (record, base) = (self.fork.record()?, Base::load(self.fork)?);
        let project = scratch.map_or(&self.fork.forks.project, |it| &it.tree);
        let mut own = TreeSnapshot::of(&self.fork.tree, &base.files, reach, self.budget)?;
        let mut project = TreeSnapshot::of(project, &base.files, Reach::Readable, self.budget)?;
        let is_update = direction == Direction::Update;
        project.take_in(&own, &base.files)?;
        if is_update {
            own.take_in(&project, &base.files)?;
        }
        let (from, into) = if is_update { (project, own) } else { (own, project) };
        let (base_bytes, git) =
            (BaseBytes::open(self.fork)?, lensfs_revisions::Git::new(into.tree.clone()));
        Ok(MergeInputs { record, base, base_bytes, from, into, is_update, git })
    }

    fn sides<'s>(&'s self, inputs: &'s MergeInputs) -> Sides<'s> {
        let MergeInputs { base, base_bytes, from, into, is_update, git, .. } = inputs;
        Sides {
            base,
            base_bytes,
            from,
            into,
            is_update: *is_update,
            documents: &self.documents,
            git,
        }
    }

    /// The project's ignored files do not count, so that a server's log spoils no check.
    fn has_changed_since(&self, Tried([own, project]): &Tried, inputs: &MergeInputs) -> bool {
        let is_ignored = self.ignored_in(&inputs.into);
        differing([own, &inputs.from.files]).next().is_some()
            || differing([project, &inputs.into.files]).any(|path| !is_ignored(path))
    }

    fn ignored_in(&self, side: &TreeSnapshot) -> impl Fn(&Path) -> bool {
        let walked = std::cell::LazyCell::new(|| -> rustc_hash::FxHashSet<Arc<Path>> {
            Listing::walked(&*side.tree, &Scope::default(), self.budget).files.into_iter().collect()
        });
        move |path| {
            side.files.get(path).is_some_and(|it| it.kind().is_file()) && !walked.contains(path)
        }
    }

    fn merge(&self, inputs: &MergeInputs) -> Result<(Merge, GitMerge)> {
        let sides = self.sides(inputs);
        let mut merge = Merge::of(sides)?;
        for landing in inputs.base.landings.iter().filter(|_| !inputs.is_update) {
            let ended_ns = landing.landed.map_or(i64::MAX, |it| it.ended_ns);
            let is_untouched = |path: &Path| {
                self.fork
                    .tree
                    .lstat(path)
                    .is_ok_and(|now| lensfs_tree::Stamp::of(&now).changed_ns <= ended_ns)
            };
            for (path, symbol, reason) in
                landing.unsettled.iter().filter(|(path, ..)| is_untouched(path))
            {
                let detail = "it is left from an update; mend or remove it in the fork, or touch it there to keep it as it is";
                merge.refuse(path, symbol.clone(), *reason, detail);
            }
        }
        let source = if inputs.is_update { "project" } else { &self.fork.name };
        Ok((merge, GitMerge::of(sides, self.fork.forks.project.path(), source)?))
    }

    fn transaction(
        &self,
        inputs: &MergeInputs,
        merge: &Merge,
        git: &GitMerge,
    ) -> Result<Transaction> {
        let actions = [merge.actions(self.sides(inputs))?, git.actions.clone()].concat();
        git.changed
            .iter()
            .try_for_each(|dir| copy_objects(dir, [&inputs.from.tree, &inputs.into.tree]))?;
        let command = format!(
            "lensfs fork {} {}",
            if inputs.is_update { "update" } else { "merge" },
            self.fork.name
        );
        let step = Step { caller: self.caller.into(), command: Some(command), ..Step::default() };
        Ok(Transaction { step, actions, force: false })
    }

    /// Writes down the next base, which counts once the step with this token has landed.
    fn prepare_base(
        &self,
        inputs: &MergeInputs,
        (merge, git): (&Merge, &GitMerge),
        token: u64,
        position: Option<lensfs_history::Position>,
    ) -> Result<()> {
        let unmarked =
            merge.conflicts.iter().filter(|it| !it.has_markers && !merge.held.contains(&it.path));
        let unsettled =
            unmarked.map(|it| (StoredPath::from(&it.path), it.symbol.clone(), it.reason)).collect();
        let (is_update, files, repositories) = (inputs.is_update, Vec::new(), Vec::new());
        let landed =
            position.is_none().then(|| Landed { step: Default::default(), ended_ns: now_ns() });
        let landing =
            Landing { token, is_update, position, landed, unsettled, files, repositories };
        let mut bytes = BaseBytes::open(self.fork)?;
        let repositories = git.next(&mut bytes)?;
        let next = inputs.base.next(
            [&inputs.from, &inputs.into],
            (&merge.held, repositories),
            landing,
            &mut bytes,
        )?;
        next.save(self.fork, bytes)
    }

    fn report(&self, inputs: &MergeInputs, merge: Merge, git: GitMerge) -> MergeReport {
        let is_ignored = self.ignored_in(&inputs.from);
        let files = merge
            .outcomes
            .iter()
            .map(|it| (it.path().to_owned(), it.status(), is_ignored(it.path())))
            .collect();
        MergeReport {
            fork: self.fork.name.clone(),
            is_update: inputs.is_update,
            has_landed: false,
            step: None,
            files,
            conflicts: merge.conflicts,
            notes: merge.notes.into_iter().chain(git.notes).collect(),
            dependencies: self.changed_dependencies(inputs),
            branch: git.branch,
        }
    }

    /// The timeline tells, so that they need not be searched.
    fn changed_dependencies(&self, inputs: &MergeInputs) -> Vec<PathBuf> {
        let history = self.fork.history_of(!inputs.is_update);
        let earlier = inputs.base.landings.iter().rfind(|it| it.is_update == inputs.is_update);
        let since_ns = earlier.map_or(inputs.record.created_ns, |it| it.token as i64);
        let has_changed = |dir: &&PathBuf| {
            let is_inside = |path: &Path| {
                path.starts_with(dir)
                    && !path.iter().any(|name| TOOL_CACHES.iter().any(|it| name == *it))
            };
            let latest = history.rows(
                &Filter { paths: PathFilter::Fitting(&is_inside), ..Filter::default() },
                1,
                false,
            );
            let step = latest.ok().and_then(|(rows, _)| history.step(*rows.first()?.first()?).ok());
            step.is_some_and(|step| step.started_ns > since_ns)
                || inputs.into.tree.lstat(dir).is_err()
        };
        inputs.from.dependencies.iter().filter(has_changed).cloned().collect()
    }
}

/// What dropping the fork would free, but for blocks that its filesystem shares between clones.
fn own_bytes(fork: &Fork) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let (mut bytes, mut pending) = (0, vec![fork.path("")]);
    while let Some(dir) = pending.pop() {
        for entry in std::fs::read_dir(dir).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            bytes += if found.is_dir() || found.nlink() == 1 { found.blocks() * 512 } else { 0 };
            pending.extend(found.is_dir().then(|| entry.path()));
        }
    }
    bytes
}
