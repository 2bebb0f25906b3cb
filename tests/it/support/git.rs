//! Shell for making a repository in each format, and for printing all that an undo must put back.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Loose,
    Packed,
    Reftable,
    Sha256,
}

/// `state` prints the files below here and what each repository among them holds, and writes
/// nothing. It leaves out remote-tracking refs, which no undo moves. `sound` fails if fsck objects.
const FUNCTIONS: &str = r#"
export GIT_CONFIG_NOSYSTEM=1 GIT_EDITOR=true GIT_TEMPLATE_DIR= GIT_CONFIG_COUNT=3
export GIT_CONFIG_KEY_0=maintenance.auto GIT_CONFIG_VALUE_0=false
export GIT_CONFIG_KEY_1=protocol.file.allow GIT_CONFIG_VALUE_1=always
export GIT_CONFIG_KEY_2=init.defaultBranch GIT_CONFIG_VALUE_2=main
checkouts() { find . -name .git -prune -printf '%h\n' | sort; }
outside_git() { find . -mindepth 1 -type d \( -name .git -o -name '*.repo' \) -prune -o "$@"; }
files() { { outside_git -printf '%p %y %m %l\n'; outside_git -type f -exec cksum {} +; } | sort; }
repository() {
    git symbolic-ref -q HEAD || echo detached
    for name in HEAD MERGE_HEAD CHERRY_PICK_HEAD; do echo $name $(git rev-parse -q --verify $name); done
    git for-each-ref | sed '\|refs/remotes/|d'
    git stash list --format='%gd %H %gs'
    git ls-files -s
    git --no-optional-locks status --porcelain
    git config --local --list
    git worktree list --porcelain
    local dir=$(git rev-parse --git-dir)
    for name in rebase-merge rebase-apply sequencer; do [ ! -e $dir/$name ] || echo in $name; done
}
state() { files; for dir in $(checkouts); do (cd $dir; repository 2>&1 | sed "s|^|$dir: |"); done; }
sound() { for dir in $(checkouts); do git -C $dir fsck --no-dangling 2>&1 | { ! grep .; }; done; }
"#;

/// On `main`: `a`, `b` and `dir/c`, in two commits. `topic` merges cleanly, and `clash` does not.
/// There are two tags and two stashes, and nothing is uncommitted.
const HISTORY: &str = "
git init -q; mkdir dir; seq 9 > a; echo b > b; echo c > dir/c; echo '*.log' > .gitignore
git add -A; git commit -qm first; git tag light
git checkout -qb topic; echo t > t; git add t; git commit -qm topic
git checkout -qb clash main; sed -i 1s/.*/clash/ a; git commit -qam clash
echo u > u; git add u; git commit -qm more
git checkout -q main; sed -i 1s/.*/main/ a; chmod +x b; git commit -qam second; git tag -am note v1
for n in 1 2; do echo stashed $n >> dir/c; git stash push -qm stash$n; done
";

impl Format {
    pub const ALL: [Format; 4] = [Format::Loose, Format::Packed, Format::Reftable, Format::Sha256];

    /// The start of every script.
    pub fn prelude(self) -> String {
        let refs = if self == Format::Reftable { "reftable" } else { "files" };
        let hash = if self == Format::Sha256 { "sha256" } else { "sha1" };
        format!("export GIT_DEFAULT_REF_FORMAT={refs} GIT_DEFAULT_HASH={hash}{FUNCTIONS}")
    }

    /// Makes the repository here. A git that lacks the format fails.
    pub fn history(self) -> String {
        let last = match self {
            Format::Loose => "[ -f .git/refs/heads/main ]",
            Format::Packed => "git gc -q; [ ! -e .git/refs/heads/main ]",
            Format::Reftable => {
                "[ -d .git/reftable ] || { echo 'reftable needs git 2.45'; exit 1; }"
            }
            Format::Sha256 => "[ $(git rev-parse --show-object-format) = sha256 ]",
        };
        format!("{HISTORY}{last}\n")
    }
}

/// Fails with the lines that only one of two states has.
pub fn expect_state(found: &str, wanted: &str) -> Result<(), String> {
    let only = |label: &str, one: &str, other: &str| -> String {
        let lines = one.lines().filter(|line| !other.lines().any(|other| other == *line));
        lines.map(|line| format!("  {label} {line}\n")).collect()
    };
    if found == wanted {
        return Ok(());
    }
    Err(format!(
        "the state differs:\n{}{}",
        only("lacks", wanted, found),
        only("has  ", found, wanted)
    ))
}
