//! Random real commands, with kills of the daemon: every point can be seen, and gone back to.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::BString;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Project, contents, eventually};

const PATHS: [&str; 9] = ["a", "b", "big", "d", "d/a", "d/e", "d/e/b", "f", "$'f/\\xe9 x'"];
const SET_UP: &str = "mkdir -p d/e; seq 9 > a; printf 'b\\r\\n' > b; seq 70000 > big; seq 5000 > d/a; : > d/e/b; chmod 750 d/e/b";

/// `$1` and `$2` are paths, and `$3` a number. Many fail, as they would for a user.
const COMMANDS: [&str; 26] = [
    "echo $3 > $1",
    "echo $3 >> $1",
    "seq $3 > $1",
    "seq $3 >> $1",
    "sed -i s/1/x$3/ $1",
    "truncate -s $3 $1",
    "dd if=/dev/zero of=$1 bs=1 count=3 seek=$3 conv=notrunc",
    "fallocate --punch-hole --offset 2 --length $3 $1",
    "cp -P $1 $2",
    "cp -a $1 $2",
    "mv -T $1 $2",
    "mv $1 $2",
    "rm $1",
    "rm -rf $1",
    "mkdir -p $1",
    "ln -s $2 $1",
    "ln -P $1 $2",
    "chmod 7$(($3 % 8))$(($3 % 5)) $1",
    "touch -h $1",
    "find . -type f -name a -exec sed -i s/2/y/ {} +",
    "rm -rf ./*",
    r#"python3 -c 'import ctypes, os, sys; ctypes.CDLL(None).renameat2(-100, os.fsencode(sys.argv[1]), -100, os.fsencode(sys.argv[2]), 2)' $1 $2"#,
    r#"python3 -c 'import mmap, sys; f = open(sys.argv[1], "r+b"); m = mmap.mmap(f.fileno(), 0); f.close(); m[0:1] = b"m"; m.close()' $1"#,
    "echo edit $3 | lensfs edit $1.@lines/1",
    "lensfs undo",
    "cat .@timeline",
];

#[derive(Clone, Debug)]
enum Action {
    Run(String),
    /// The daemon is killed this many microseconds into the command.
    Kill(String, u32),
}

fn action() -> impl Strategy<Value = Action> {
    let path = || prop::sample::select(&PATHS[..]);
    let number = prop::sample::select(vec![1, 7, 12, 3000, 60_001]);
    (
        prop::sample::select(&COMMANDS[..]),
        path(),
        path(),
        number,
        prop::option::weighted(0.1, 0..6000u32),
    )
        .prop_map(|(command, one, other, number, kill)| {
            let command =
                command.replace("$1", one).replace("$2", other).replace("$3", &number.to_string());
            match kill.filter(|_| !command.contains("lensfs")) {
                Some(micros) => Action::Kill(command, micros),
                None => Action::Run(command),
            }
        })
}

type Snapshot = (BTreeMap<PathBuf, (u32, BString)>, Vec<Vec<PathBuf>>);

/// Each path's mode and bytes, and the names that are hard links to one file.
fn snapshot(root: &Path) -> Snapshot {
    let (all, mut by_inode) = (contents(root), BTreeMap::<u64, Vec<PathBuf>>::new());
    for path in all.keys().filter(|path| root.join(path).symlink_metadata().unwrap().is_file()) {
        by_inode.entry(root.join(path).metadata().unwrap().ino()).or_default().push(path.clone());
    }
    let mut linked: Vec<Vec<PathBuf>> =
        by_inode.into_values().filter(|names| names.len() > 1).collect();
    linked.sort();
    (all, linked)
}

fn difference(now: &Snapshot, wanted: &Snapshot) -> Option<String> {
    let describe = |side: &Snapshot, path| {
        side.0.get(path).map(|(mode, bytes)| {
            format!(
                "{mode:o}, {} bytes, {:?}",
                bytes.len(),
                BString::from(&bytes[..bytes.len().min(30)])
            )
        })
    };
    let path =
        now.0.keys().chain(wanted.0.keys()).find(|path| now.0.get(*path) != wanted.0.get(*path));
    let links = (now.1 != wanted.1).then(|| format!("links {:?}, not {:?}", now.1, wanted.1));
    path.map(|path| {
        format!("{path:?} is {:?}, not {:?}", describe(now, path), describe(wanted, path))
    })
    .or(links)
}

fn check(actions: &[Action], points: &[prop::sample::Index]) -> Result<(), TestCaseError> {
    let mut project = Project::new();
    project.sh(SET_UP);
    project = project.mounted();
    let mut moments = Vec::new();
    for (number, action) in actions.iter().enumerate() {
        moments.push(snapshot(&project.source));
        let mark = format!("echo p{number} > .@checkpoint");
        match action {
            Action::Run(command) => drop(project.sh(&format!("{mark}; {command} || true"))),
            Action::Kill(command, micros) => {
                let kill =
                    format!("sleep {}; kill -KILL {}", f64::from(*micros) / 1e6, project.daemon());
                project.sh(&format!("{mark}; ({command}) & cd /; {kill}; wait"));
                eventually(|| project.mountpoints().is_empty());
                project.root = project.source.clone();
                project = project.mounted();
            }
        }
    }
    for point in points.iter().map(|point| point.index(moments.len())) {
        let (wanted, timeline) = (&moments[point], project.read(".@timeline,limit=0"));
        project.sh(&format!("rm -rf ../past; cp -rP --preserve=mode .@at/p{point} ../past || {{ cat .@error .@timeline; exit 1; }}"));
        let past = (contents(&project.home().join("past")), wanted.1.clone());
        prop_assert_eq!(difference(&past, wanted), None, "at p{}\n{}", point, timeline);
        let receipt = project.write(".@undo", format!("since p{point}\n"));
        prop_assert!(
            receipt.as_ref().map_or_else(|error| error.contains("nothing has changed"), |_| true),
            "since p{point}: {receipt:?}\n{timeline}"
        );
        prop_assert_eq!(
            difference(&snapshot(&project.source), wanted),
            None,
            "since p{}: {:?}\n{}",
            point,
            receipt,
            timeline
        );
        prop_assert!(contents(&project.root) == wanted.0, "the mount is behind its source");
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("FUZZ_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap()),
        rng_seed: RngSeed::Fixed(std::env::var("FUZZ_SEED").map_or(1, |seed| seed.parse().unwrap())),
        max_shrink_time: 30_000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn undoing_to_any_point_gives_the_tree_of_that_moment(
        actions in prop::collection::vec(action(), 1..30),
        points in prop::collection::vec(any::<prop::sample::Index>(), 1..5),
    ) {
        check(&actions, &points)?;
    }
}
