//! Where `openat2` and `close_range` are missing, as in gVisor, or refused, as by systemd.

use std::os::unix::process::CommandExt;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

use crate::support::Project;

/// Runs a script with both calls failing, with each of the two errors.
fn assert_without_calls(script: &str, expected: &str) {
    for errno in [libc::ENOSYS, libc::EPERM] {
        let project =
            Project::new().with("a/b/f.py", "def old():\n    pass\n").with("../outside", "x");
        project.sh("ln -s .. up");
        let step = |code: u32, k: u32, jt| libc::sock_filter { code: code as u16, jt, jf: 0, k };
        let mut filter = [
            step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_openat2 as u32, 2),
            step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_close_range as u32, 1),
            step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
            step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
        ];
        let install = move || {
            let program =
                libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            // SAFETY: the kernel copies the program, which outlives the call.
            let failed = unsafe {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                    || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) != 0
            };
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        };
        let mut shell = project.command("bash");
        // SAFETY: the hook makes two system calls and allocates nothing.
        let output = unsafe { shell.pre_exec(install) }.args(["-ec", script]).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!((&*out, output.status.success()), (expected, true), "{errno}: {errors}");
    }
}

const THROUGH_MOUNT: &str = "echo 'def new(): pass' > a/b/f.py.@symbol/old; mkdir a/c; cp a/b/f.py a/c/g.py; cat a/c/g.py.@symbol/new .@search,files/new; ! cat up/source/../outside.@full > /dev/null || echo escaped";
const ANSWERS: &str = "def new(): pass\na/b/f.py\na/c/g.py\n";

#[test]
fn cat_and_edit_work_and_stay_inside() {
    assert_without_calls(
        r#"strace -o ../trace -e trace=openat2 lensfs cat a/b/f.py.@symbol/old; grep -c '= -1 E[NP]' ../trace
        echo '[{"file":"a/b/f.py","old":"old","content":"new"},{"op":"create","file":"c/d/g","content":"new"}]' | lensfs edit > /dev/null
        lensfs cat .@search,files/new
        for path in up/outside ../outside; do lensfs cat $path 2>&1 | grep -c 'outside the workspace'; done"#,
        "def old():\n    pass\n1\na/b/f.py\nc/d/g\n1\n1\n",
    );
}

#[test]
fn run_works_and_its_parsers_hold_no_inherited_descriptor() {
    let parsers = "for parser in $(cat /proc/$PPID/task/*/children); do [ $parser = $$ ] || ls -l /proc/$parser/fd; done > ../held";
    assert_without_calls(
        &format!(
            "cat > ../script <<'END'\n{THROUGH_MOUNT}\n{parsers}\nEND
            lensfs run -- bash -e ../script 9> ../inherited; grep -q ' 0 -> ' ../held; ! grep inherited ../held"
        ),
        ANSWERS,
    );
}

#[test]
#[ignore = "needs root, since fusermount3 gains no rights under a filter"]
fn mount_returns_serves_and_holds_no_inherited_descriptor() {
    assert_without_calls(
        &format!(
            r#"mkdir ../m; timeout 30 lensfs mount . ../m 9> ../inherited; cd ../m; {THROUGH_MOUNT}
            daemon=$(grep -o '"pid":[0-9]*' .@status,json | cut -d : -f 2); cd /
            ls -l /proc/$daemon/task/*/fd > $SOURCE/../held 2> /dev/null || true; lensfs unmount $SOURCE/../m
            grep -q /dev/fuse $SOURCE/../held; ! grep inherited $SOURCE/../held"#
        ),
        ANSWERS,
    );
}
