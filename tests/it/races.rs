//! Plain reads and writes beside edits and saves, inside the mount and outside it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::fs::{Mode, OFlags, XattrFlags, getxattr, setxattr};

use crate::support::{Project, contents, eventually};

/// Runs each of `others` over and over, with a rising number, until `main` is done. Gives how often
/// each ran.
fn beside(others: &[&(dyn Fn(usize) + Sync)], main: impl FnOnce()) -> Vec<usize> {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let finish = Finish(done);
        let repeat = |other: &(dyn Fn(usize) + Sync)| {
            (0..).take_while(|_| !done.load(Relaxed)).map(other).count()
        };
        let threads: Vec<_> =
            others.iter().map(|other| scope.spawn(move || repeat(*other))).collect();
        main();
        drop(finish);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn append(path: &Path, line: String) {
    File::options().append(true).open(path).unwrap().write_all(line.as_bytes()).unwrap();
}

/// Makes the first line longer and shorter in turn.
fn heading(round: usize) -> String {
    format!("heading {}\n", "x".repeat(round % 3 * 5))
}

fn numbers(count: usize) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_change_of_attributes_or_a_link_outlasts_the_edit_of_another_process() {
    let project = Project::new().with("f", "heading\n").mounted();
    let (file, twin) = (project.root.join("f"), project.root.join("twin"));
    let edits = std::sync::atomic::AtomicUsize::new(0);
    let editor = |round| {
        let request = format!(r#"{{"file":"f","range":"1","content":"{round}"}}"#);
        project.sh(&format!("echo '{request}' | lensfs edit -C $SOURCE > /dev/null 2>&1 || true"));
        edits.fetch_add(1, Relaxed);
    };
    beside(&[&editor], || {
        for round in 0..45u32 {
            std::thread::sleep(Duration::from_micros(u64::from(round) * 911 % 20_000));
            let (mode, value) = (0o100600 + round, round.to_string());
            match round % 3 {
                0 => rustix::fs::chmod(&file, Mode::from_raw_mode(mode)).unwrap(),
                1 => setxattr(&file, "user.a", value.as_bytes(), XattrFlags::empty()).unwrap(),
                _ => fs::hard_link(&file, &twin).unwrap(),
            }
            let under_way = edits.load(Relaxed);
            eventually(|| edits.load(Relaxed) > under_way);
            let (source, mut found) = (project.source.join("f"), [0; 8]);
            let now = source.metadata().unwrap();
            let is_kept = match round % 3 {
                0 => now.mode() == mode,
                1 => getxattr(&source, "user.a", &mut found)
                    .is_ok_and(|n| found[..n] == *value.as_bytes()),
                _ => now.nlink() == 2 && fs::remove_file(&twin).is_ok(),
            };
            assert!(is_kept, "round {round}");
        }
    });
}

/// The writer closes the file while the edit waits to see whether it will.
#[test]
fn a_last_write_to_a_file_that_is_being_removed_is_kept() {
    let project =
        Project::new().with("f", "old\n").with("../request", r#"{"file":"f","op":"remove"}"#);
    // A file that has just been written is compared byte by byte, which would hide a slip.
    project.sh("touch -d yesterday f; sleep 0.1");
    let (path, mut writer) = (
        project.source.join("f"),
        File::options().append(true).open(project.source.join("f")).unwrap(),
    );
    std::thread::scope(|scope| {
        let edit = scope.spawn(|| project.sh("lensfs edit < ../request"));
        while path.exists() && !edit.is_finished() {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(20));
        writer.write_all(b"late\n").unwrap();
        drop(writer);
        assert!(edit.join().unwrap().contains("kept: another program"));
    });
    assert_eq!(project.sh("cat lensfs-recovered-*"), "old\nlate\n");
}

#[test]
fn appends_through_the_mount_and_edits_all_land() {
    for (set_up, appended) in [("", "f"), ("ln f twin", "twin")] {
        let project = Project::new().with("f", "heading\n").mounted();
        project.sh(set_up);
        let appender = |number| append(&project.root.join(appended), format!("{number}\n"));
        let counts = beside(&[&appender], || {
            (0..60).for_each(|round| drop(project.write("f.@lines/1", heading(round)).unwrap()));
        });
        assert!(project.get("f") == (heading(59) + &numbers(counts[0])).as_bytes(), "{set_up}");
        assert_eq!(project.sh("ls -A | grep -vx twin"), "f\n");
    }
}

#[test]
fn an_append_from_outside_is_in_the_file_or_kept_and_announced() {
    for set_up in ["", "ln f twin"] {
        let (project, mut said) = (Project::new().with("f", "heading\n").mounted(), String::new());
        project.sh(set_up);
        let appender = |number| {
            append(&project.source.join("f"), format!("{number}\n"));
            std::thread::sleep(Duration::from_micros(number as u64 % 40 * 200));
        };
        let counts = beside(&[&appender], || {
            for round in 0..80 {
                said += &project.write("f.@lines/1", heading(round)).unwrap_or_else(|why| why);
            }
        });
        let mut found = BTreeSet::new();
        for (path, (_, bytes)) in contents(&project.source) {
            let name = path.to_str().unwrap();
            assert!(name == "f" || name == "twin" || said.contains(name), "{name}");
            found.extend(
                bytes.to_string().lines().skip(1).map(|line| line.parse::<usize>().unwrap()),
            );
        }
        assert!(found.into_iter().eq(0..counts[0]), "{set_up}");
        assert!(said.contains("ok: edit"), "{said}");
    }
}

#[test]
fn a_descriptor_opened_through_the_mount_still_writes_to_the_file_after_an_edit() {
    let script =
        "exec 3>> f; echo before >&3; echo b > f.@lines/1; echo after >&3; cat f $SOURCE/f; ls -A";
    let project = Project::new().with("f", "a longer line\n").mounted();
    assert_eq!(project.sh(script), "b\nbefore\nafter\n".repeat(2) + "f\n");
}

#[test]
fn a_file_that_stays_open_outside_is_kept_or_left_alone() {
    let script = r#"exec 3>> $SOURCE/f 4>> $SOURCE/gone 5>> $SOURCE/linked; ln $SOURCE/linked $SOURCE/twin
        echo '{"file":"f","content":"new\n"} {"file":"gone","op":"remove"}' | cat > .@edit; grep kept .@edit
        echo late >&3; echo late >&4; cat f $SOURCE/lensfs-recovered-1-{0,1}
        echo s | cat > linked.@lines/1 2> /dev/null || cat .@error
        echo longer | cat > linked.@lines/1 2> /dev/null || tr a-z A-Z < linked | cat > linked.@lines/1; echo late >&5; cat $SOURCE/twin"#;
    let project = Project::new().with("f", "f\n").with("gone", "gone\n").with("linked", "old\n");
    assert_eq!(
        project.mounted().sh(script),
        "warning: kept: another program has f open for writing; its version is now lensfs-recovered-1-0
warning: kept: another program has gone open for writing; its version is now lensfs-recovered-1-1
new\nf\nlate\ngone\nlate
linked: it must be written in place, and another program has it open for writing; try again once that has closed it
OLD\nlate\n"
    );
}

#[test]
fn recovery_keeps_what_was_written_to_a_swapped_out_file() {
    let script = r#"echo '{"file":"f","content":"new\n"}' > ../request
        strace -o /dev/null -e inject=unlinkat:signal=KILL lensfs edit < ../request 2> /dev/null || true
        echo late >> $(ls -A | grep staged); lensfs cat .@ls 2>&1 > /dev/null; cat f lensfs-recovered-1-0"#;
    assert_eq!(
        Project::new().with("f", "old\n").sh(script),
        "lensfs: kept: another program wrote to f during the edit; its version is now lensfs-recovered-1-0\nnew\nold\nlate\n"
    );
}

#[test]
fn an_edit_that_loses_a_race_is_planned_again() {
    let script = r#"echo '{"file":"f","old":"old","content":"new"}' > ../request
        strace -o /dev/null -e inject=fsync:signal=STOP:when=1 sh -c 'echo $$ > ../pid; exec lensfs edit' < ../request > /dev/null &
        until ls -A | grep -q staged; do sleep 0.01; done; echo added >> f
        while kill -CONT $(cat ../pid) 2> /dev/null; do sleep 0.01; done; wait $!; cat f; ls -A"#;
    assert_eq!(Project::new().with("f", "old\n").sh(script), "new\nadded\nf\n");
}

#[test]
fn reads_never_fail_while_files_are_saved_by_rename() {
    let project = Project::new().with("a", "a").with("b", "b").mounted();
    let read = |round: usize| {
        let name = ["a", "b"][round % 2];
        let (mut file, mut text) = (File::open(project.root.join(name)).unwrap(), String::new());
        let size = file.metadata().unwrap().len() as usize;
        file.read_to_string(&mut text).unwrap();
        assert!(size > 0 && text == name.repeat(size), "{name}: {size} bytes, {text:?}");
        fs::metadata(project.root.join(name)).unwrap();
    };
    let (inside, outside) = (&project.root, &project.source);
    for roots in [[inside, inside], [outside, outside], [inside, outside]] {
        beside(&[&read, &read, &read], || {
            for round in 0..500 {
                let (root, name) = (roots[round / 2 % 2], ["a", "b"][round % 2]);
                let temporary = root.join(format!("saved{}", round % 4));
                fs::write(&temporary, name.repeat(1 + round % 7)).unwrap();
                fs::rename(temporary, root.join(name)).unwrap();
                std::thread::sleep(Duration::from_micros(round as u64 % 5 * 50));
            }
        });
    }
}

/// An open asks for the attributes first, and an error there would use up its one retry.
#[test]
fn a_file_that_was_moved_aside_and_replaced_still_has_attributes() {
    let project = Project::new().with("f", "old").mounted();
    let in_flight = rustix::fs::open(project.root.join("f"), OFlags::PATH, Mode::empty()).unwrap();
    fs::rename(project.source.join("f"), project.source.join("aside")).unwrap();
    project.put("f", "new");
    project.read(".@status");
    fs::remove_file(project.source.join("aside")).unwrap();
    project.read(".@status");
    assert_eq!(rustix::fs::fstat(in_flight).unwrap().st_size, 3);
}

/// Its inode number then stays taken, so no other file can turn up under a call in flight.
#[test]
fn a_file_in_use_is_held_for_a_moment_and_then_let_go() {
    let project = Project::new().with("f", "old").mounted();
    let is_held = || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", project.daemon())).unwrap().flatten();
        descriptors
            .filter_map(|fd| fd.path().read_link().ok())
            .any(|to| to.ends_with("f (deleted)"))
    };
    // A listing gives the kernel the name, so the read makes no lookup.
    eventually(|| {
        project.put("f", "old");
        project.sh("cat .@status; ls -l");
        assert_eq!(project.read("f"), "old");
        project.read(".@status");
        fs::remove_file(project.source.join("f")).unwrap();
        is_held()
    });
    eventually(|| !is_held());
}

#[test]
fn appends_from_both_sides_stay_whole() {
    let project = Project::new().with("f", "").mounted();
    let (long, mut reader) = ("i".repeat(3000), File::open(project.root.join("f")).unwrap());
    beside(&[&|_| append(&project.source.join("f"), "o\n".into())], || {
        (0..200).for_each(|_| append(&project.root.join("f"), format!("{long}\n")));
    });
    let (whole, mut seen) = (String::from_utf8(project.get("f")).unwrap(), String::new());
    assert_eq!(whole.lines().filter(|line| *line == long).count(), 200);
    project.read(".@status");
    reader.read_to_string(&mut seen).unwrap();
    assert!(seen == whole);
}

#[test]
fn an_edit_is_refused_beside_a_writer_with_an_offset() {
    let script = "exec 3> log; echo a >&3; echo longer | cat > log.@lines/1 2> /dev/null || grep -c 'write over' .@error
        echo b >&3; exec 3>&-; echo longer > log.@lines/1; cat log";
    assert_eq!(Project::new().mounted().sh(script), "1\nlonger\nb\n");
}

#[test]
fn a_rename_takes_a_use_that_is_added_between_its_write_and_its_close() {
    let project = Project::new().with("a.py", "def f(): pass\n").with("b.py", "").mounted();
    let script = r#"until grep -q '"ready"' .@status,json; do sleep 0.05; done
        python3 -c '
import os, sys
request = os.open(".@edit", os.O_WRONLY | os.O_TRUNC)
os.write(request, sys.argv[1].encode())
with open(os.environ["SOURCE"] + "/b.py", "w") as file: file.write("from a import f\n")
os.close(request)' '{"op":"rename","file":"a.py","symbol":"f","to":"g"}'; cat b.py"#;
    assert_eq!(project.sh(script), "from a import g\n");
}
