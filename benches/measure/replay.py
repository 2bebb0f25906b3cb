"""Replays the diffs between releases of real crates through .@edit, beside git apply."""

import shutil
from itertools import pairwise
from pathlib import Path

from common import mounted, scratch, sh

RELEASES = {
    "anyhow": [f"1.0.{patch}" for patch in range(60, 100, 3)],
    "semver": ["0.9.0", "0.11.0", "1.0.0", "1.0.10", "1.0.20", "1.0.26"],
    "log": ["0.3.9", "0.4.8", "0.4.14", "0.4.20", "0.4.27"],
    "itertools": ["0.8.2", "0.9.0", "0.10.5", "0.12.1", "0.14.0"],
    "memchr": ["2.3.4", "2.4.1", "2.5.0", "2.6.4", "2.7.4"],
    "smallvec": ["0.6.14", "1.6.1", "1.11.2", "1.15.0"],
}


def fetch(name: str, version: str) -> Path:
    sh(f"cargo info -q {name}@{version}", Path("/"))
    return Path(
        sh(f'echo "${{CARGO_HOME:-$HOME/.cargo}}"/registry/src/*/{name}-{version}').split()[0]
    )


def main() -> None:
    steps = files = forced = 0
    for name, versions in RELEASES.items():
        with scratch() as home:
            releases = [fetch(name, version) for version in versions]
            for copy in ["ours", "theirs"]:
                shutil.copytree(releases[0], home / copy)
            git = f"git --git-dir={home}/git"
            sh(f"git init -q --bare {home}/git")
            trees = [
                sh(f"{git} --work-tree=. add -Af; {git} write-tree", release).strip()
                for release in releases
            ]
            with mounted(home / "ours") as mount:
                for old, new in pairwise(trees):
                    sh(
                        f"{git} diff -M --text {old} {new} > patch; cd theirs; git apply ../patch",
                        home,
                    )
                    if refusal := sh(f"cat {home}/patch > .@edit || cat .@error", mount):
                        print(f"{name}: {refusal.splitlines()[0]}")
                        sh(f"cat {home}/patch > .@edit,force", mount)
                        forced += 1
                    sh(
                        "diff -r ours theirs && diff <(cd ours; find -printf '%p %m\\n' | sort) <(cd theirs; find -printf '%p %m\\n' | sort)",
                        home,
                    )
                    steps, files = steps + 1, files + int(sh("grep -ac '^diff --git' patch", home))
    print(f"{steps} diffs of {files} files gave the same trees as git apply; {forced} needed force")


main()
