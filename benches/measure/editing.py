"""The speed of an edit, beside sed."""

from common import PYTHON_LIBRARY, commit_all, mounted, report, scratch, sh, side_by_side

# Each script makes a change and takes it back, so that every run does the same work.
SED_AND_DIFF = """cd {root}
sed -i 's/self._width = width/self._width = width + '$$/ argparse.py; git diff argparse.py
sed -i 's/self._width = width + '$$/'self._width = width'/ argparse.py; git diff argparse.py
"""
SED_SYNC_AND_DIFF = SED_AND_DIFF.replace("; git diff", "; sync argparse.py; git diff")
EDIT_AND_DIFF = """cd {root}
cat > argparse.py.@edit <<END
{{"old":"self._width = width","content":"self._width = width + $$"}}
END
cat argparse.py.@diff
cat > argparse.py.@edit <<END
{{"old":"self._width = width + $$","content":"self._width = width"}}
END
cat argparse.py.@diff
"""
SED_AND_SYNC = """cd {root}
sed -i s/needle/thread/g text; sync text
sed -i s/thread/needle/g text; sync text
"""
REPLACE_ALL = """cd {root}
cat > text.@edit <<END
{{"old":"needle","all":true,"count":1667,"content":"thread"}}
END
cat > text.@edit <<END
{{"old":"thread","all":true,"count":1667,"content":"needle"}}
END
"""


def main() -> None:
    with scratch() as home:
        native = home / "native"
        sh(f"mkdir native; cp {PYTHON_LIBRARY}/argparse.py native", home)
        lines = (
            f"line {n} has a {'needle' if n % 3 == 0 else 'word'} in it\n" for n in range(5000)
        )
        (native / "text").write_text("".join(lines))
        commit_all(native)
        sh("cp -a native source; sync", home)
        with mounted(home / "source") as mount:
            for label, theirs, ours in [
                ("two guarded edits, each with its diff", SED_AND_DIFF, EDIT_AND_DIFF),
                ("the same, with a peer that also syncs", SED_SYNC_AND_DIFF, EDIT_AND_DIFF),
                ("twice 1,667 replacements", SED_AND_SYNC, REPLACE_ALL),
            ]:
                (home / "theirs").write_text(theirs.format(root=native))
                (home / "ours").write_text(ours.format(root=mount))
                sed, lensfs = side_by_side([f"sh -e {home}/theirs", f"sh -e {home}/ours"], 20)
                report(label, sed=sed, lensfs=lensfs)


main()
