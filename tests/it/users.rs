//! Plain users, and other users.

use crate::support::{BINARY, Project};

/// `/dev/fuse` may be for root alone, so the script gets one of its own.
fn with_nobody(project: &Project, script: &str) -> String {
    std::fs::write(project.home().join("script"), script).unwrap();
    project.sh(&format!(
        "cd ..; chmod 755 .; mkdir dev bin m; cp {BINARY} bin; export PATH=$PWD/bin:/usr/bin:/bin; nobody() {{ setpriv --reuid=65534 --regid=65534 --clear-groups \"$@\"; }}; export -f nobody
        unshare -m bash -ec 'mount -t tmpfs none dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse; . ./script'"
    ))
}

#[test]
#[ignore = "needs root"]
fn a_plain_user_runs_mounts_and_edits() {
    let script = r#"mkdir state cache; chown -R 65534:65534 source m state cache; mkdir source/locked; echo a > source/locked/f; echo a > source/shared; chmod 666 source/shared; chown 65534 source/locked/f
        nobody lensfs run -C source -- bash -c 'echo b > f.@lines/1; echo b > shared.@lines/1; cat f shared; id -u; chmod 444 f; echo c | tee f.@lines/1 > /dev/null; cat .@error; chmod 644 f
            echo "{\"file\":\"f\",\"content\":\"c\"} {\"file\":\"locked/f\",\"content\":\"c\"}" > .@edit; cat .@error f'
        stat -c %u source/f source/shared
        nobody lensfs mount source m; nobody cat m/f.@lines/1; nobody lensfs unmount m
        nobody lensfs mount source m; kill -KILL $(nobody lensfs list | grep $SOURCE | cut -f 3); while grep -q "$PWD/m " /proc/self/mounts; do sleep 0.01; done
        mount --bind /dev/null $(command -v fusermount3); nobody lensfs mount source m 2>&1 | grep -o 'install the fuse3 package'"#;
    assert_eq!(
        with_nobody(&Project::new().with("f", "a\n"), script),
        "b\nb\n65534\ncannot write: f: Permission denied\ncannot write: locked: Permission denied\nb\n65534\n0\nb\ninstall the fuse3 package\n"
    );
}

#[test]
#[ignore = "needs root"]
fn a_plain_user_forks_and_merges_beside_files_of_others() {
    let script = r#"mkdir state cache source/node_modules; echo x > source/node_modules/x; chown -R 65534:65534 source state cache
        mkdir -m 700 source/volume; cd source
        nobody lensfs run --fork one -- sh -c 'id -u; echo b >> f; echo y >> node_modules/x' 2>&1
        nobody lensfs fork merge one --check 'grep -q b f' > /dev/null; cat f node_modules/x; stat -c %a volume
        nobody lensfs run -- lensfs fork list 2>&1 | grep -o 'in a terminal outside'
        nobody bash -ec 'trap "cd /; lensfs unmount $SOURCE" EXIT; lensfs mount . 2> /dev/null; cd $PWD
            lensfs run --fork one -- cat node_modules/x; lensfs fork drop one'"#;
    assert_eq!(
        with_nobody(&Project::new().with("f", "a\n"), script),
        "lensfs: the fork lacks what belongs to another user, and cannot be read: volume\n65534\na\nb\nx\n700\nin a terminal outside\nx\ny\n"
    );
}

#[test]
#[ignore = "needs root"]
fn other_users_get_real_files_by_their_own_rights_and_no_views() {
    let script = "chmod 1777 source; chmod 600 source/private; lensfs mount --allow-other source m; trap 'cd /; lensfs unmount $SOURCE/../m' EXIT; cd m
        cat private.@lines/1; nobody touch own; stat -c %u:%g $SOURCE/own
        for path in private private.@lines/1 private.@full .@search/secret .@diff; do nobody cat $path 2> /dev/null || echo no; done
        echo x > own.@lines/1-; stat -c %u own";
    assert_eq!(
        with_nobody(&Project::new().with("private", "secret\n"), script),
        "secret\n65534:65534\nno\nno\nno\nno\nno\n65534\n"
    );
}
