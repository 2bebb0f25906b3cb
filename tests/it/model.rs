//! Random operations, some of them outside the mount, against a mount and a plain directory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::Config;
use rustix::fs::{CWD, RenameFlags, XattrFlags};

use crate::support::{Project, contents};

/// A byte, and how many of it.
type Data = (u8, usize);

#[derive(Clone, Debug)]
enum Operation {
    Write(Data),
    Append(Data),
    WriteAt(Data, u64),
    SetLength(u64),
    MakeDirectory,
    Remove,
    RemoveAll,
    Rename(PathBuf, RenameFlags),
    Link(PathBuf),
    Symlink(PathBuf),
    SetMode(u32),
    SetAttribute(Data),
    GetAttribute,
}

#[derive(Clone, Debug)]
struct Step {
    path: PathBuf,
    operation: Operation,
    is_outside: bool,
    is_compared: bool,
}

fn some_name() -> impl Strategy<Value = PathBuf> {
    let names: Vec<&[u8]> = vec![b"a", b"b", b"c.@2x", b"\xe9 d"];
    select(names).prop_map(|name| OsStr::from_bytes(name).into())
}

fn some_path() -> impl Strategy<Value = PathBuf> {
    (select(vec![1, 1, 1, 2, 2, 3]), [some_name(), some_name(), some_name()])
        .prop_map(|(depth, names)| names[..depth].iter().collect())
}

fn some_step() -> impl Strategy<Value = Step> {
    let data = || (any::<u8>(), select(vec![0, 1, 10, 10, 5000, 70_000]));
    let (plain, exchange) = (RenameFlags::empty(), RenameFlags::EXCHANGE);
    let flags = select(vec![plain, plain, exchange, RenameFlags::NOREPLACE]);
    let operation = prop_oneof![
        3 => data().prop_map(Operation::Write),
        1 => data().prop_map(Operation::Append),
        1 => (data(), 0..9000u64).prop_map(|(data, at)| Operation::WriteAt(data, at)),
        1 => (0..9000u64).prop_map(Operation::SetLength),
        2 => Just(Operation::MakeDirectory),
        1 => Just(Operation::Remove),
        1 => Just(Operation::RemoveAll),
        2 => (some_path(), flags).prop_map(|(to, flags)| Operation::Rename(to, flags)),
        1 => some_path().prop_map(Operation::Link),
        1 => some_name().prop_map(Operation::Symlink),
        1 => (0o700..0o1000u32).prop_map(Operation::SetMode),
        1 => (any::<u8>(), 0..10usize).prop_map(Operation::SetAttribute),
        1 => Just(Operation::GetAttribute),
    ];
    (some_path(), operation, prop::bool::weighted(0.33), prop::bool::weighted(0.25)).prop_map(
        |(path, operation, is_outside, is_compared)| Step {
            path,
            operation,
            is_outside,
            is_compared,
        },
    )
}

/// What the operation saw.
fn operate(step: &Step, root: &Path) -> io::Result<Vec<u8>> {
    let (path, bytes) = (root.join(&step.path), |&(byte, count): &Data| vec![byte; count]);
    let writer = || File::options().write(true).open(&path);
    match &step.operation {
        Operation::Write(data) => fs::write(&path, bytes(data))?,
        Operation::Append(data) => {
            File::options().append(true).open(&path)?.write_all(&bytes(data))?
        }
        Operation::WriteAt(data, at) => writer()?.write_all_at(&bytes(data), *at)?,
        Operation::SetLength(length) => writer()?.set_len(*length)?,
        Operation::MakeDirectory => fs::create_dir(&path)?,
        Operation::Remove => fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?,
        Operation::RemoveAll => fs::remove_dir_all(&path)?,
        Operation::Rename(to, flags) => {
            rustix::fs::renameat_with(CWD, &path, CWD, root.join(to), *flags)?
        }
        Operation::Link(to) => fs::hard_link(&path, root.join(to))?,
        Operation::Symlink(target) => std::os::unix::fs::symlink(target, &path)?,
        Operation::SetMode(mode) => fs::set_permissions(&path, fs::Permissions::from_mode(*mode))?,
        Operation::SetAttribute(data) => {
            rustix::fs::setxattr(&path, "user.a", &bytes(data), XattrFlags::empty())?
        }
        Operation::GetAttribute => {
            return Ok(vec![rustix::fs::getxattr_query(&path, "user.a")? as u8]);
        }
    }
    fs::read(path).or(Ok(Vec::new()))
}

proptest! {
    #![proptest_config(Config {
        cases: 8,
        max_shrink_iters: 2000,
        max_shrink_time: 120_000,
        ..lensfs_testing::seeded()
    })]

    #[test]
    fn a_mount_behaves_as_a_plain_directory(steps in prop::collection::vec(some_step(), 1..800)) {
        let (project, plain) = (Project::new().mounted(), Project::new());
        for step in &steps {
            let outcome = |root| operate(step, root).map_err(|error| error.raw_os_error());
            let root = if step.is_outside { &project.source } else { &project.root };
            prop_assert_eq!(outcome(root), outcome(&plain.root), "{:?}", step);
            // A loaded machine may run this thread before the watcher's, so that is waited for.
            if step.is_outside {
                project.read(".@status");
            }
            if step.is_compared {
                prop_assert!(contents(&project.root) == contents(&plain.root), "after {:?}", step);
            }
        }
        prop_assert!(contents(&project.source) == contents(&plain.root));
    }
}

/// With no wait for the watcher. The new file takes the number that the replaced one gave up.
#[test]
fn a_name_replaced_outside_never_reaches_another_file() {
    let project = Project::new().mounted();
    let names = || (0..1000).map(|number| format!("old{number}"));
    for name in names() {
        project.put(&name, "old");
        assert_eq!(project.read(&name), "old");
    }
    // Birth times are only as fine as the clock's tick.
    std::thread::sleep(std::time::Duration::from_millis(20));
    for name in names() {
        project.put("saved", "new");
        fs::rename(project.source.join("saved"), project.source.join(&name)).unwrap();
        project.put(&format!("{name}.other"), "other");
        fs::metadata(project.root.join(format!("{name}.other"))).unwrap();
        assert_eq!(project.read(&name), "new");
    }
}
