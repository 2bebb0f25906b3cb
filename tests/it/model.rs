//! Random operations, some of them outside the mount, against a mount and a plain directory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::fs::{CWD, RenameFlags, XattrFlags};

use crate::support::{Project, contents};

fn some_path(random: &mut Rng, root: &Path) -> PathBuf {
    let names: [&[u8]; 4] = [b"a", b"b", b"c.@2x", b"\xe9 d"];
    let depth = random.choice([1, 1, 1, 2, 2, 3]).unwrap();
    (0..depth)
        .fold(root.into(), |path, _| path.join(OsStr::from_bytes(random.choice(names).unwrap())))
}

/// What the operation saw.
fn operate(mut random: Rng, root: &Path) -> io::Result<Vec<u8>> {
    let (path, other) = (some_path(&mut random, root), some_path(&mut random, root));
    let data = vec![random.u8(..); random.choice([0, 1, 10, 10, 5000, 70_000]).unwrap()];
    let rename = |flags| rustix::fs::renameat_with(CWD, &path, CWD, &other, flags);
    match random.u8(..17) {
        0..=2 => fs::write(&path, data)?,
        3 => File::options().append(true).open(&path)?.write_all(&data)?,
        4 => File::options().write(true).open(&path)?.write_all_at(&data, random.u64(..9000))?,
        5 => File::options().write(true).open(&path)?.set_len(random.u64(..9000))?,
        6 | 7 => fs::create_dir(&path)?,
        8 => fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?,
        9 => fs::remove_dir_all(&path)?,
        10 => fs::rename(&path, &other)?,
        11 => rename(if random.bool() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE })?,
        12 => fs::hard_link(&path, &other)?,
        13 => std::os::unix::fs::symlink(other.file_name().unwrap(), &path)?,
        14 => fs::set_permissions(&path, fs::Permissions::from_mode(0o700 | random.u32(..0o100)))?,
        15 => {
            rustix::fs::setxattr(&path, "user.a", &data[..data.len().min(9)], XattrFlags::empty())?
        }
        _ => return Ok(vec![rustix::fs::getxattr_query(&path, "user.a")? as u8]),
    }
    fs::read(path).or(Ok(Vec::new()))
}

#[test]
fn a_mount_behaves_as_a_plain_directory() {
    for seed in 0..6 {
        let (project, plain, mut random) =
            (Project::new().mounted(), Project::new(), Rng::with_seed(seed));
        for step in 0..500 {
            let (is_outside, choices) = (random.u8(..3) == 0, random.fork());
            let outcome =
                |root| operate(choices.clone(), root).map_err(|error| error.raw_os_error());
            let root = if is_outside { &project.source } else { &project.root };
            assert_eq!(outcome(root), outcome(&plain.root), "seed {seed}, step {step}");
            // A loaded machine may run this thread before the watcher's, so that is waited for.
            if is_outside {
                project.read(".@status");
            }
            if random.u8(..4) == 0 {
                assert!(
                    contents(&project.root) == contents(&plain.root),
                    "seed {seed}, step {step}"
                );
            }
        }
        assert!(contents(&project.source) == contents(&plain.root), "seed {seed}");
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
