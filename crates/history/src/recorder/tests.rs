//! A change is logged before it is made, so a kill can leave the record of one that never was.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fastrand::Rng;
use lensfs_tree::{Aspect, NameInDir};
use rustix::fs::{CWD, FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::*;
use crate::testing::ScratchHistory;
use crate::{Error, Patience, UndoOptions, UndoRequest};

const NAMES: [&str; 5] = ["a", "b", "d", "d/a", "e"];

#[derive(Clone, Copy, Debug)]
enum Call {
    Create,
    MakeDir,
    Remove,
    Rename,
    Exchange,
    Link,
    Write,
    Chmod,
}

/// Each call is a step. With `is_killed`, the recorder ends between the record and the change.
fn make(scratch: &ScratchHistory, (call, names): (Call, [&str; 2]), nth: u32, is_killed: bool) {
    let (tree, paths) = (&scratch.history.tree, names.map(PathBuf::from));
    let [Ok((first, _)), Ok((second, _))] = paths.each_ref().map(|it| tree.parent(it)) else {
        return;
    };
    let from = NameInDir { dir: first.as_fd(), path: &paths[0] };
    let to = NameInDir { dir: second.as_fd(), path: &paths[1] };
    let (known, [one, other]) = (&paths[..1], names.map(|name| scratch.path(name)));
    let file = tree.open(&paths[0], OFlags::RDONLY).ok().filter(|_| one.is_file());
    // The kernel passes on no call that its own checks refuse.
    let is_apart = !one.starts_with(&other) && !other.starts_with(&one);
    let change = match (call, file.as_ref().map(AsFd::as_fd)) {
        (Call::Create, _) => PlainChange::Create(from, FileType::RegularFile),
        (Call::MakeDir, _) => PlainChange::Create(from, FileType::Directory),
        (Call::Remove, _) => PlainChange::Remove(from),
        (Call::Rename, _) if is_apart && (!other.exists() || one.is_dir() == other.is_dir()) => {
            PlainChange::Rename { from, to }
        }
        (Call::Exchange, _) if is_apart => PlainChange::Exchange(from, to),
        (Call::Link, Some(fd)) if !other.exists() => PlainChange::Link { paths: known, fd, to },
        (Call::Write, Some(fd)) => {
            let aspect = Aspect::Content { from: 0, to: u64::MAX };
            PlainChange::Node { aspect, paths: known, fd }
        }
        (Call::Chmod, Some(fd)) => {
            PlainChange::Node { aspect: Aspect::Attributes, paths: known, fd }
        }
        _ => return,
    };
    let apply = &mut || {
        let outcome = match call {
            _ if is_killed => resume_unwind(Box::new(())),
            Call::Create => fs::write(&one, ""),
            Call::MakeDir => fs::create_dir(&one),
            Call::Remove if one.is_dir() => fs::remove_dir(&one),
            Call::Remove => fs::remove_file(&one),
            Call::Rename => fs::rename(&one, &other),
            Call::Exchange => {
                return rustix::fs::renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE);
            }
            Call::Link => fs::hard_link(&one, &other),
            Call::Write => fs::write(&one, format!("written by {nth}\n")),
            Call::Chmod => fs::set_permissions(&one, fs::Permissions::from_mode(0o600 + nth)),
        };
        outcome.map_err(|error| Errno::from_io_error(&error).unwrap())
    };
    let command = Command {
        process: (nth + 2, 0),
        parent: None,
        ancestors: Vec::new(),
        kind: CommandKind::Program,
        line: format!("{call:?}"),
        caller: "you".into(),
        is_sandbox: false,
    };
    let recorder = &scratch.history.recorder;
    let outcome = catch_unwind(AssertUnwindSafe(|| recorder.record(change, &command, None, apply)));
    if let (Ok(Ok(())), Ok(file)) = (outcome, File::open(&one)) {
        recorder.closed(known, file.as_fd());
    }
}

/// The mode, number of links and bytes of everything in a directory.
fn files(dir: &Path) -> BTreeMap<PathBuf, (u32, u64, String)> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let (found, text) = (path.metadata().unwrap(), fs::read_to_string(&path));
        if found.is_dir() {
            all.extend(files(&path));
        }
        all.insert(path, (found.mode(), found.nlink(), text.unwrap_or_default()));
    }
    all
}

#[test]
fn a_change_that_was_logged_and_never_made_does_not_hinder_an_undo() {
    use Call::*;
    for seed in lensfs_testing::seeds(300) {
        let (scratch, mut random) = (ScratchHistory::new(), Rng::with_seed(seed));
        fs::create_dir(scratch.path("d")).unwrap();
        scratch.write("a", "a\n");
        scratch.write("d/a", &"large enough to be held\n".repeat(1000));
        let (history, before) = (&scratch.history, files(&scratch.path("")));
        history.checkpoint(b"p", "you", false).unwrap();
        let (mut calls, mut next) = (Vec::new(), || {
            let call =
                random.choice([Create, MakeDir, Remove, Rename, Exchange, Link, Write, Chmod]);
            (call.unwrap(), [(); 2].map(|()| random.choice(NAMES).unwrap()))
        });
        // Calls that come to nothing are not counted.
        for nth in 0..=seed as u32 % 5 {
            let end = history.now();
            while history.now() == end {
                calls.truncate(nth as usize);
                calls.push(next());
                make(&scratch, calls[nth as usize], nth, nth == seed as u32 % 5);
            }
        }
        let options = UndoOptions { caller: "you", only_caller: None, admits: None, force: false };
        let history = scratch.reopened();
        let locked = history.lock(&|| Patience::Lasts).unwrap();
        let outcome = history.plan_undo(&UndoRequest::Since("p".into()), &options, false);
        let outcome = outcome.and_then(|plan| {
            let hold = history.gate().exclusive(plan.transaction.paths());
            locked.commit(&plan.transaction, &hold).map(drop)
        });
        let said = outcome.err().as_ref().map(Error::to_string);
        assert!(files(&scratch.path("")) == before, "FUZZ_SEED={seed}: {calls:?}: {said:?}");
    }
}

#[test]
fn a_change_that_was_reversed_from_outside_stays_in_the_log() {
    for (call, names) in [(Call::MakeDir, ["b", "b"]), (Call::Rename, ["a", "b"])] {
        let scratch = ScratchHistory::new();
        scratch.write("a", "a\n");
        make(&scratch, (call, names), 0, false);
        let (end, made) = (scratch.history.now(), scratch.path("b"));
        // Times of change are only as fine as the clock's tick.
        std::thread::sleep(Duration::from_millis(20));
        fs::remove_dir(&made).or_else(|_| fs::rename(&made, scratch.path("a"))).unwrap();
        assert_eq!(scratch.reopened().now(), end, "{call:?}");
    }
}
