//! Random commands in a project, in two forks and from outside. Each side has a plain copy as its
//! model, which gets the same commands and no others.

use fastrand::Rng;

use crate::support::{Project, seeds};

const SIDES: [&str; 3] = ["project", "one", "two"];
const FILES: [&str; 7] =
    ["a", "twin", "d/b", "node_modules/p/x", "node_modules/p/y", "target/large", "target/small"];
/// `$f` and `$g` are files, and `$n` is a number that no other command has.
const COMMANDS: [&str; 21] = [
    "echo $n >> $f",
    "echo $n > $f",
    "echo $n | dd of=$f conv=notrunc",
    "python3 -SEc \"import mmap; f = open('$f', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = $n % 256\"",
    "truncate -s $n $f",
    "fallocate -l 9$n $f",
    "chmod $((600 + n % 8)) $f",
    "chmod -R go-r node_modules .git",
    "touch -d @$n $f",
    "sed -i 1s/^/$n/ $f",
    "rm $f",
    "mv $f $g",
    "mv $f $g; echo $n >> $g",
    "ln -f $f $g; echo $n >> $g",
    // The descriptor stays on the shared file, so this way may be refused.
    "exec 3< $f && { echo $n >> /proc/self/fd/3 || echo $n >> $f; }",
    "python3 -SEc \"import os; os.chmod('/proc/self/fd/%d' % os.open('$f', os.O_PATH), 0o700)\"",
    "python3 -SEc \"import os; os.utime(os.open('$f', os.O_RDONLY), (1, $n))\"",
    "git commit -q --allow-empty -m $n",
    "git gc -q --prune=now",
    "for file in .git/objects/*/*; do chmod u+w $file; echo $n >> $file; done; rm -rf .git",
    "rm -rf .git",
];
/// The two names of a shared file may become two files, so none is made here.
const SET_UP: &str = r#"mkdir -p d node_modules/p target; echo a > a; ln a twin; echo b > d/b
    echo x > node_modules/p/x; echo y > node_modules/p/y; seq 20000 > target/large; echo s > target/small
    echo 'Signature: 8a477f597d28d172789f06886806bc55' > target/CACHEDIR.TAG
    printf 'node_modules\ntarget\n' > .gitignore; git init -q --template=; git add .; git commit -qm first
    find . -type f -exec touch -d @1 {} +; cd ..; mkdir project one two model
    for side in project one two; do cp -a source model/$side; done
    lensfs mount source project; lensfs mount --fork one source one; lensfs mount --fork two source two"#;
/// `on DIR SIDE F G N COMMAND` runs a command in a directory, and in the side's model.
const FUNCTIONS: &str = r#"
    export GIT_CEILING_DIRECTORIES=$PWD:$PWD/model
    on() { for dir in $1 model/$2; do (cd $dir; f=$3 g=$4 n=$5; eval "$6") > /dev/null 2>&1 || true; done; }
    state() (
        cd $1; find . -path ./.git -prune -o -type f -printf '%p %m ' -exec cksum {} \; -o -printf '%p %m\n' | sort
        find . -path ./.git -prune -o -type f ! -newermt @9999 -printf '%p %T@\n' | sort
        [ ! -d .git ] || { git log --format=%s; git fsck --no-dangling; find .git/objects -type f -perm -004 | head -1 | wc -l; }
    )
    same() { diff <(state $1 2>&1) <(state model/$2 2>&1); }
"#;

#[test]
fn no_side_sees_the_changes_of_another() {
    for seed in seeds(6) {
        let (project, mut random) = (Project::new(), Rng::with_seed(seed));
        let mut script = format!("{SET_UP}{FUNCTIONS}");
        for number in 100..125 {
            let [file, other] = [(); 2].map(|()| FILES[random.usize(..FILES.len())]);
            let (side, command) =
                (SIDES[random.usize(..3)], COMMANDS[random.usize(..COMMANDS.len())]);
            // From outside, all that replaces a file is safe. The next test has the rest.
            let replaces = ["sed ", "rm ", "git "].iter().any(|start| command.starts_with(start));
            let dir = if side == "project" && replaces && random.bool() { "source" } else { side };
            let command = command.replace('\'', r"'\''");
            script += &format!("on {dir} {side} {file} {other} {number} '{command}'\n");
        }
        script += "same source project; same one one; same two two";
        project.try_sh(&script).unwrap_or_else(|why| panic!("FUZZ_SEED={seed}\n{script}\n{why}"));
    }
}

#[test]
fn edits_and_undos_change_no_shared_file() {
    let script = format!(
        "{SET_UP}{FUNCTIONS}
        echo one > one/node_modules/p/x.@lines/1; echo project | lensfs edit -C source node_modules/p/y.@lines/1 >&2
        same two two; cat one/node_modules/p/* source/node_modules/p/*
        rm two/target/large; echo back > two/.@undo; echo more >> two/target/large
        rm project/target/large; echo back > project/.@undo; echo more >> project/target/large; cmp one/target/large model/one/target/large"
    );
    assert_eq!(Project::new().sh(&script), "one\ny\nx\nproject\n");
}

#[test]
fn a_shared_file_that_is_changed_from_outside_is_never_read_as_the_forks() {
    for change in ["echo X 1<> $f", "echo more >> $f", ": > $f"] {
        let script = format!(
            r#"{SET_UP}
            f=node_modules/p/x; cat one/$f > /dev/null; (cd source; {change})
            for read in 'cat $f' 'cat $f.@lines/1-' ': >> $f; cat $f' 'ln $f other; cat other' 'chmod 600 $f; cat $f'; do
                if text=$(cd one; eval "$read" 2> /dev/null); then [ "$text" = x ]; fi
            done
            echo new > one/$f; cat one/$f; rm two/$f; grep -c new source/$f || true"#
        );
        assert_eq!(Project::new().sh(&script), "new\n0\n", "{change}");
    }
}
