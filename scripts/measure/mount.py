"""Real files through lensfs, bindfs and fuse-overlayfs, beside the native filesystem."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from common import commit_all, crate, linux_tree, mounted, report, scratch, sh, side_by_side

CHURN = """
import os, sys
names = [f"{sys.argv[1]}/churn/{n // 100}/{n}" for n in range(10_000)]
for n in range(100):
    os.makedirs(f"{sys.argv[1]}/churn/{n}")
for name in names:
    with open(name, "wb") as file:
        file.write(b"small")
os.execvp("rm", ["rm", "-r", f"{sys.argv[1]}/churn"])
"""


@contextmanager
def peer(command: str, mountpoint: Path) -> Iterator[Path]:
    mountpoint.mkdir()
    sh(f"{command} {mountpoint} > /dev/null 2>&1")
    try:
        yield mountpoint
    finally:
        sh(f"fusermount3 -uz {mountpoint}")


def main() -> None:
    with scratch() as home, ExitStack() as stack:
        # Each has its own copy, or git would find another's inode numbers in its index.
        native = home / "native"
        sh(f"mkdir {native} && cp -r fs net kernel mm include {native}", linux_tree())
        sh(f"cp -r {crate('regex-syntax')} {native}/crate")
        sh("cargo generate-lockfile -q", native / "crate")
        commit_all(native)
        (home / "churn.py").write_text(CHURN)
        sh("for copy in a b c; do cp -a native $copy; done; mkdir lower work; sync", home)
        overlay = f"fuse-overlayfs -o lowerdir={home}/lower,upperdir={home}/c,workdir={home}/work"
        roots = {
            "native": native,
            "lensfs": stack.enter_context(mounted(home / "a")),
            "bindfs": stack.enter_context(peer(f"bindfs {home}/b", home / "bindfs")),
            "fuse-overlayfs": stack.enter_context(peer(overlay, home / "overlay")),
        }
        for root in roots.values():
            sh("git status", root)
        time.sleep(3)
        print(sh("git ls-files | wc -l", native).strip(), "files")
        build = "rm -rf target; cargo build -q --offline --target-dir target"
        for label, command, runs in [
            ("find with stat", "find {} -name .git -prune -o -printf %s", 5),
            ("git status", "git -C {} status", 5),
            ("rg over every file", "rg -c return {}", 2),
            ("create and delete 10,000 files", f"python3 {home}/churn.py {{}}", 1),
            ("clean cargo build", f"sh -c 'cd {{}}/crate; {build}'", 1),
        ]:
            commands = [command.format(root) for root in roots.values()]
            times = side_by_side(commands, runs, rounds=5 if runs > 1 else 3)
            report(label, **dict(zip(roots, times, strict=True)))


main()
