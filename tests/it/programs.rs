//! What real programs do, inside a mount.

use crate::support::Project;

#[test]
fn git_clones_commits_rebases_and_collects() {
    let project = Project::from_fixture("project").mounted();
    let script = "git init -qb main; git add -A; git commit -qm 1; git clone -q . clone; cd clone
        git checkout -qb side; echo a > a; git add a; git commit -qm a; git checkout -q main; echo b > b; git add b; git commit -qm b
        git rebase -q main side; git gc -q; git fsck --strict; git status --short; git log --format=%s";
    assert_eq!(project.sh(script), "a\nb\n1\n");
}

#[test]
fn compilers_editors_and_copiers_work() {
    let project = Project::from_fixture("project").mounted();
    let script = "vim -u NONE -es -c %s/guest// -c wq src/main.rs; rustc -Awarnings src/main.rs; ./main
        ln main hard; ln -s main soft; touch -d '2001-02-03 04:05:06.123456789' main; setfattr -n user.a -v 1 main
        mkdir in; mv main hard soft src in; cp -a in copy; rsync -aHX in/ synced; rsync -aHXni --delete copy/ synced
        stat -c '%h %y' {copy,$SOURCE/synced}/main | cut -d ' ' -f 1,3; getfattr --only-values -n user.a synced/main; rm -r in copy synced; ls $SOURCE";
    assert_eq!(
        project.sh(script),
        "valid: false\n2 04:05:06.123456789\n2 04:05:06.123456789\n1tools\n"
    );
}

#[test]
fn rarer_calls_reach_the_source() {
    let script = r#"
import fcntl, mmap, os, sqlite3, subprocess, sys
source = os.environ["SOURCE"] + "/"
def succeeds(code): return subprocess.run([sys.executable, "-c", code], stderr=subprocess.DEVNULL).returncode == 0

gone = os.open("gone", os.O_CREAT | os.O_RDWR, 0o444); os.unlink("gone"); os.write(gone, b"kept")
assert (os.pread(gone, 9, 0), os.fstat(gone).st_nlink, os.listdir(source)) == (b"kept", 0, [])
unnamed = os.open(".", os.O_TMPFILE | os.O_RDWR); os.copy_file_range(gone, unnamed, 4, 0)
os.link(f"/proc/self/fd/{unnamed}", "f", dst_dir_fd=os.open(".", os.O_RDONLY))
os.posix_fallocate(unnamed, 0, 8192); os.pwrite(unnamed, b"x", 1 << 20); os.fsync(unnamed)
assert os.lseek(unnamed, 9000, os.SEEK_DATA) == os.lseek(os.open(source + "f", os.O_RDONLY), 9000, os.SEEK_DATA)
with mmap.mmap(unnamed, 8192) as pages: pages[4:7] = b"map"; pages.flush()
assert open(source + "f", "rb").read(7) == b"keptmap"
assert os.statvfs(".").f_blocks == os.statvfs(source).f_blocks
os.rename("f", "g"); assert os.stat("g").st_ino == os.stat(source + "g").st_ino

for lock in ("flock", "lockf"):
    attempts = [f"import fcntl; f = open('{root}g', 'r+'); fcntl.{lock}(f, fcntl.LOCK_EX | fcntl.LOCK_NB)" for root in ("", source)]
    with open("g", "r+") as held:
        getattr(fcntl, lock)(held, fcntl.LOCK_EX)
        assert not any(map(succeeds, attempts)), lock
        waiters = [subprocess.Popen([sys.executable, "-c", attempts[0].replace(" | fcntl.LOCK_NB", "")]) for _ in range(10)]
        assert open("g", "rb").read(4) == b"kept" if lock == "flock" else os.listdir(".")
    assert [waiter.wait() for waiter in waiters] == [0] * 10 and all(map(succeeds, attempts)), lock

database = sqlite3.connect("db"); database.executescript("pragma journal_mode=wal; create table t(n)")
fill = "import sqlite3; d = sqlite3.connect('db', 99, isolation_level=None); [d.execute('insert into t values(1)') for _ in range(50)]"
assert [writer.wait() for writer in [subprocess.Popen([sys.executable, "-c", fill]) for _ in range(4)]] == [0] * 4
print(*database.execute("select count(*) from t"), *database.execute("pragma integrity_check"))
"#;
    assert_eq!(
        Project::new().mounted().sh(&format!("python3 - <<'END'{script}END")),
        "(200,) ('ok',)\n"
    );
}

#[test]
fn a_watcher_on_the_mount_sees_an_edit() {
    let script = "exec 3< <(inotifywait -t 30 -e close_write --format %f . 2>&1); read <&3; read <&3; echo b > f.@lines/1; cat <&3";
    assert_eq!(Project::new().with("f", "a\n").mounted().sh(script), "f\n");
}

#[test]
fn a_watcher_on_the_mount_sees_files_made_moved_and_removed() {
    let script = r#"exec 3< <(exec inotifywait -m -t 30 -e create,delete --format '%e %f' . 2>&1); watcher=$!; read <&3; read <&3
        events() { for _ in $(seq $1); do read -r event <&3; echo "$event"; done; }
        [ ! -e new ]; cat gone > /dev/null
        echo '{"file":"kept","content":"2"} {"file":"new","op":"create","content":"n"} {"file":"gone","op":"remove"}
            {"file":"from","op":"move","to":"to"} {"file":"dir/f","op":"create","content":"f"}' | cat > .@edit
        [ ! -e gone ]; events 5; ls | xargs; echo last | cat > .@undo; events 5; kill $watcher; ls | xargs; ls $SOURCE | xargs"#;
    let project = Project::new().with("kept", "1").with("gone", "g").with("from", "m").mounted();
    assert_eq!(
        project.sh(script),
        "DELETE from\nDELETE gone\nCREATE,ISDIR dir\nCREATE new\nCREATE to\ndir kept new to
DELETE,ISDIR dir\nDELETE new\nDELETE to\nCREATE from\nCREATE gone\nfrom gone kept\nfrom gone kept\n"
    );
}

#[test]
fn vim_saves_a_request_with_no_question() {
    let script = r#"before=$(stat -c %y .@edit f.@edit)
        vim -Nu NONE -i NONE -es -c 'set fsync' -c %d -c "call setline(1, '{\"old\":\"one\",\"content\":\"two\"}')" -c 'sleep 20m' -c 'let s = system("stat -c %y .@edit f.@edit") | call writefile(split(s, "\n"), "../during")' -c wq f.@edit
        [ "$before" = "$(cat ../during)" ]; cat $SOURCE/f"#;
    assert_eq!(Project::new().with("f", "one\n").mounted().sh(script), "two\n");
}

#[test]
fn times_of_birth_are_the_sources() {
    let project = Project::new().with("dir/old", "").mounted();
    project.sh("touch new; ls -l . dir");
    let births = |root: &std::path::Path| {
        ["", "dir", "dir/old", "new"]
            .map(|name| root.join(name).metadata().unwrap().created().unwrap())
    };
    assert_eq!(births(&project.root), births(&project.source));
}

#[test]
fn any_close_ends_a_read_lock() {
    let script = r#"
import fcntl, os, subprocess, sys
def is_free():
    attempt = "import fcntl; fcntl.lockf(open('f', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return subprocess.run([sys.executable, "-c", attempt], stderr=subprocess.DEVNULL).returncode == 0
held, earlier = os.open("f", os.O_RDONLY), os.open("f", os.O_RDONLY)
for other in (os.dup(held), earlier):
    fcntl.lockf(held, fcntl.LOCK_SH); before = is_free(); os.close(other); print(before, is_free())
"#;
    let project = Project::new().with("f", "").mounted();
    assert_eq!(project.sh(&format!("python3 - <<'END'{script}END")), "False True\n".repeat(2));
}

#[test]
fn a_deleted_state_directory_is_made_again() {
    let edits = "echo b > f.@lines/1; rm -rf $XDG_STATE_HOME; echo c | cat > f.@lines/1; cat f; echo last | cat > .@undo; cat f; wc -l < .@history";
    let script = format!("lensfs run -- bash -ec '{edits}'");
    assert_eq!(Project::new().with("f", "a\n").sh(&script), "c\nb\n2\n");
}
